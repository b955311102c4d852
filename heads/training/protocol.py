"""The settings of training, and what it gives back. Imports no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from qtlbench.heads.catalogue import HeadSpec

if TYPE_CHECKING:
    import numpy as np

# Part of every run's key. Raise it when a fix changes what training computes.
TRAINING_VERSION = 1

CURVES = ("train_loss", "train_accuracy", "validation_loss", "validation_accuracy")
UNEVEN = 9  # classes are far from even when the commonest has this many times the rows of the rarest
DEFAULT_PROTOCOL: Literal["fair", "thesis"] = "fair"

Optimizer = Literal["adamw", "adam", "fadam"]
Keep = Literal["best", "loss", "last"]
_OWN_DECAY: dict[Optimizer, float] = {"adamw": 0.01, "adam": 0.0, "fadam": 0.1}  # their libraries' defaults
_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def merit(accuracy: float, loss: float) -> tuple[float, float]:
    """The best on validation, of epochs or runs, has the largest merit: by accuracy, then by loss."""
    return round(accuracy, 9), -loss  # means that differ only in rounding are a tie


def cell_merit(accuracy: float, loss: float, runs: int, most_runs: int) -> tuple[bool, float, float]:
    """The same for means over runs. One of few runs comes last: it would win by luck."""
    return 2 * runs > most_runs, *merit(accuracy, loss)


def is_uneven(counts: Sequence[int] | np.ndarray) -> bool:
    """Whether classes with these numbers of training rows are far from even."""
    return bool(max(counts) >= UNEVEN * min(count for count in counts if count))


_Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_Ascending = AfterValidator(lambda values: tuple(sorted(set(values))))


class TuneSettings(BaseModel):
    """The study file's [tune]: the values among which validation chooses, inside each run."""

    model_config = _STRICT

    learning_rate: Annotated[
        tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1, max_length=32), _Listed, _Ascending
    ] = ()
    weight_decay: Annotated[
        tuple[Annotated[float, Field(ge=0)], ...], Field(min_length=1, max_length=32), _Listed, _Ascending
    ] = ()

    def edge(self, choices: Sequence[Mapping[str, float]]) -> str | None:
        """The end of a list that most of these choices fell on. Nothing lies beyond 0, and of two
        values each is an end, so neither counts."""
        for name, values in self:
            for end, place in (("lowest", 0), ("highest", -1)) if len(values) > 2 else ():
                if values[place] and 2 * sum(choice[name] == values[place] for choice in choices) > len(
                    choices
                ):
                    return f"{end} {name}"
        return None


class Candidate(NamedTuple):
    learning_rate: float
    weight_decay: float


# A protocol is a set of defaults. Those of `thesis` are the fields' own.
PROTOCOLS: dict[str, dict[str, Any]] = {
    "thesis": {},
    "fair": {
        "scale": "standard",
        "class_weight": "auto",
        "epochs": 500,
        "patience": 10,
        "patience_steps": 200,
        "batch_size": 32,
        "decay": 1.0,
        "stall_decay": 0.5,
        "weight_decay_on": "weights",
        "keep": "loss",
        "tune": {"learning_rate": (0.003, 0.015, 0.075), "weight_decay": (0.0, 0.1, 1.0)},
    },
}


class TrainingSettings(BaseModel):
    """The settings of one run, with its protocol's defaults filled in."""

    model_config = _STRICT

    protocol: Literal["fair", "thesis"] = DEFAULT_PROTOCOL
    scale: Literal["standard", "none"] = "none"
    class_weight: Literal["auto", "balanced", "none"] = "none"  # auto: balanced where far from even
    epochs: int = Field(default=30, ge=1, le=100_000)  # with patience, the cap
    patience: int = Field(default=0, ge=0)  # epochs without a lower validation loss; 0: never stop early
    patience_steps: int = Field(default=0, ge=0)  # on small data, patience stretches to this many steps
    batch_size: int = Field(default=4, ge=1)
    learning_rate: float | None = Field(default=1e-3, gt=0)  # None: tuned
    weight_decay: float | None = Field(default=None, ge=0)  # None: tuned, or else the optimiser's own
    weight_decay_on: Literal["all", "weights"] = "all"  # weights: not on biases or angles
    optimizer: Optimizer = "adamw"
    decay_every: int = Field(default=10, ge=1)  # epochs; then the learning rate is multiplied by `decay`
    decay: float = Field(default=0.1, gt=0, le=1)
    stall_decay: float = Field(default=1.0, gt=0, le=1)  # multiplies the rate whenever validation stalls
    keep: Keep = "best"  # the epoch with the best `merit`, with the lowest validation loss, or the last
    tune: TuneSettings = TuneSettings()  # only what is really tuned
    train_size: int | None = Field(default=None, ge=1)  # None: all training rows

    @model_validator(mode="before")
    @classmethod
    def _with_protocol(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        defaults = PROTOCOLS.get(str(given.get("protocol", DEFAULT_PROTOCOL)), {})
        tune = {**defaults.get("tune", {}), **{k: v for k, v in dict(given.get("tune", {})).items() if v}}
        tune = {name: values for name, values in tune.items() if given.get(name) is None}
        if given.get("optimizer") == "adam":
            tune.pop("weight_decay", None)
        if "patience" in given:  # it is used as given
            defaults = {**defaults, "patience_steps": 0}
        return {**defaults, **given, **dict.fromkeys(tune), "tune": tune}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.optimizer == "adam" and self.weight_decay:
            raise ValueError('adam has no weight decay; use optimizer = "adamw"')
        if self.learning_rate is None and not self.tune.learning_rate:
            raise ValueError("learning_rate needs a number, or candidates in [tune]")
        return self

    @property
    def recipe(self) -> dict[str, Any]:
        """For a run's key: what differs from `thesis`, so that a new setting orphans no stored run."""
        return self.model_dump(exclude_defaults=True, exclude={"protocol"})

    @property
    def candidates(self) -> list[Candidate]:
        """One, where nothing is tuned."""
        decay = _OWN_DECAY[self.optimizer] if self.weight_decay is None else self.weight_decay
        rates = [self.learning_rate] if self.learning_rate else self.tune.learning_rate
        return [Candidate(*pair) for pair in product(rates, self.tune.weight_decay or [decay])]

    def patience_for(self, batches: int) -> int:
        """An epoch of a few steps shows little, so patience may be up to three times as long there."""
        return min(max(self.patience, -(-self.patience_steps // batches)), 3 * self.patience)

    def canonical(self, spec: HeadSpec) -> TrainingSettings:
        """Without the settings that do not affect this head. A baseline has its own training."""
        if not spec.is_baseline:
            return self
        return TrainingSettings(
            protocol="thesis", scale=self.scale, class_weight=self.class_weight, train_size=self.train_size
        )

    def weighs_classes(self, counts: Sequence[int] | np.ndarray) -> bool:
        return self.class_weight == "balanced" or (self.class_weight == "auto" and is_uneven(counts))


class Problem(NamedTuple):
    """The sizes of a data set. With folds, the rows are those of one fold."""

    features: int  # of a table, after one-hot coding
    classes: int
    train: int
    validation: int
    test: int
    folds: int = 1


class Split(NamedTuple):
    vectors: np.ndarray  # (rows, features)
    labels: np.ndarray  # (rows,), int64


@dataclass(frozen=True)
class TrainedRun:
    """One seed's result. With folds, the curves, the epoch and the chosen values are the first fold's."""

    seed: int
    simulator: str  # the one that trained it; "none" without a circuit
    best_epoch: int  # the kept epoch, from 1
    seconds: float  # this seed's share of its group's time
    curves: dict[str, list[float]]  # each of CURVES, by epoch; a baseline has one epoch
    test_probabilities: np.ndarray  # (rows, classes), float32; with folds, out of fold
    scores: dict[str, float | None]  # on the test rows, by the column of each of METRICS
    collapsed: bool  # one class predicted throughout
    lightning_error: float | None  # None: no circuit, or no output could be checked
    angle_shift: float | None  # root mean square change of the angles; None without angles
    reset_test_loss: float | None  # with the angles put back to their initial values
    reset_test_accuracy: float | None
    weights: dict[str, np.ndarray] | None  # of every fold's model; None when very large
    kept_loss: float  # on validation, weighted as in training; the mean over folds
    kept_accuracy: float
    converged: bool | None  # False: some fold met the cap; None: the number of epochs was fixed
    chosen_learning_rate: float | None  # None: not tuned
    chosen_weight_decay: float | None
    tuned: str | None  # a baseline's choice, as JSON
    on_edge: str | None  # such as "lowest learning_rate", where most folds chose it of three or more


@dataclass(frozen=True)
class FailedRun:
    seed: int
    cause: str
