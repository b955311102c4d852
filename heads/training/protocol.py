"""What training takes and what it gives back. Imports no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    import numpy as np

# Part of every run's key. Raise it when a fix changes what training computes.
TRAINING_VERSION = 1

CURVES = ("train_loss", "train_accuracy", "validation_loss", "validation_accuracy")

Optimizer = Literal["adamw", "adam", "fadam"]


class TrainingSettings(BaseModel):
    """The protocol of one run. The defaults are the thesis's."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: int = Field(default=30, ge=1, le=100_000)
    batch_size: int = Field(default=4, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    optimizer: Optimizer = "adamw"
    decay_every: int = Field(default=10, ge=1)  # epochs; then the learning rate is multiplied by `decay`
    decay: float = Field(default=0.1, gt=0, le=1)
    keep: Literal["best", "last"] = "best"  # best: on validation accuracy, then on validation loss


class Problem(NamedTuple):
    """The sizes of a data set."""

    features: int
    classes: int
    train: int
    validation: int
    test: int


class Split(NamedTuple):
    vectors: "np.ndarray"  # (rows, features), float32
    labels: "np.ndarray"  # (rows,), int64


class Splits(NamedTuple):
    train: Split
    validation: Split
    test: Split
    classes: int


@dataclass(frozen=True)
class TrainedRun:
    seed: int
    simulator: str  # the one that trained it; "none" without a circuit
    best_epoch: int  # the kept epoch, from 1
    seconds: float  # this seed's share of its group's time
    curves: dict[str, list[float]]  # each of CURVES, by epoch
    test_probabilities: "np.ndarray"  # (rows, classes), float32
    test_loss: float
    test_accuracy: float
    test_f1: float  # of class 1 with two classes, macro with more
    test_mcc: float
    collapsed: bool  # one class predicted throughout
    lightning_error: float | None  # None: no circuit, or no output could be checked
    angle_shift: float | None  # root mean square change of the angles; None without angles
    reset_test_loss: float | None  # with the angles put back to their initial values
    reset_test_accuracy: float | None
    weights: "dict[str, np.ndarray] | None"  # None when very large


@dataclass(frozen=True)
class FailedRun:
    seed: int
    cause: str
