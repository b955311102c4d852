"""What a report takes: the study file's [report], and the study itself. Cheap to import."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model

from qtlbench.errors import unknown
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.training.metrics import METRICS
from qtlbench.heads.training.protocol import TrainingSettings
from qtlbench.sweeps.values import Distinct, as_list
from qtlbench.validation import spelt

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

Published = Literal["mrpc", "mrpc-bert-tuned", "ants-bees", "imdb", "mrpc-fadam"]
MOST_SHOTS = 10**9
_JUDGED = {name: metric for name, metric in METRICS.items() if metric.margin}


def _metric_name(name: str) -> str:
    if spelt(name) not in _JUDGED:
        raise ValueError(unknown("metric", name, _JUDGED).rstrip("."))
    return spelt(name)


def _metric_names(value: Any) -> Any:
    return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value


# NAME_margin for each metric: two heads are equivalent when the interval of their difference lies within it.
_MARGINS: dict[str, Any] = {
    f"{name}_margin": (float, Field(metric.margin, gt=0, lt=None if metric.values == "unbounded" else 1))
    for name, metric in _JUDGED.items()
}
if TYPE_CHECKING:
    _Margins = BaseModel
else:
    _Margins = create_model("_Margins", **_MARGINS)


class ReportSettings(_Margins):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Those that get verdicts. By default they follow from how even the classes are.
    metrics: Annotated[
        tuple[Annotated[str, AfterValidator(_metric_name)], ...], BeforeValidator(_metric_names), Distinct
    ] = ()
    shots: Annotated[
        tuple[Annotated[int, Field(ge=1, le=MOST_SHOTS)], ...], BeforeValidator(as_list), Distinct
    ] = ()
    published: Published | None = None  # the paper's figures that stand beside ours


class Backbone(NamedTuple):
    features: int  # the length of a feature vector
    provenance: Mapping[str, str]


class MissingRun(NamedTuple):
    cell: str  # its label
    seed: int
    cause: str | None = None  # of its failure; None: it has not been trained


@dataclass(frozen=True, kw_only=True)
class ReportInput:
    name: str
    command: str  # repeats the study
    runs: pl.DataFrame  # one row a stored run: its head, each axis, and the store's COLUMNS
    probabilities: Callable[[str], np.ndarray]  # reads a run's on the test rows, by its key
    specs: Mapping[str, HeadSpec]  # each stored run's head, by its key
    controls: Mapping[str, Sequence[str]]  # each circuit that is judged, and the heads that are its controls
    training: TrainingSettings  # resolved; where it differs by run, `runs` has the values
    backbones: Mapping[str, Backbone]  # by the value in the column `backbone`
    classes: Sequence[str]
    train_counts: Sequence[int]  # rows by class; with folds, of the first
    validation_rows: int
    test_labels: np.ndarray
    test_groups: np.ndarray  # a number a row, the same for copies and for the rows of one `data.group`
    test_folds: np.ndarray  # zeros without folds
    # Kept heads scored again: head, the axes, seed, key, the scores, `trained_noise`, and `shots` (0: exact).
    # Here `noise` is the level while they were scored, and `probabilities` reads these keys too.
    evaluations: pl.DataFrame | None = None
    missing: Sequence[MissingRun] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()  # for the first screen
    optimistic: bool = False  # the epoch was chosen on the reported split
    document: Mapping[str, Any] = field(default_factory=dict)  # the study file, with its options applied
