"""What a report takes: the study file's [report], and the study itself. Cheap to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from qtlbench.heads.catalogue import HeadSpec

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

Published = Literal["mrpc", "mrpc-bert-tuned", "ants-bees", "imdb", "mrpc-fadam"]


class ReportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Two heads are equivalent when the interval of their difference lies within the margin.
    accuracy_margin: float = Field(0.01, gt=0, lt=1)  # a fraction: 0.01 is one point
    loss_margin: float = Field(0.01, gt=0)
    published: Published | None = None  # the paper's figures that stand beside ours


@dataclass(frozen=True, kw_only=True)
class ReportInput:
    runs: "pl.DataFrame"  # one row a stored run, as the store's `read_runs` gives them
    name: str
    command: str  # repeats the study
    classes: Sequence[str]
    test_labels: "np.ndarray"  # in the order of each run's `test_probabilities`
    train_counts: Sequence[int]  # rows by class
    features: int  # the length of a feature vector
    specs: Sequence[HeadSpec]  # the grid's heads, trained or not
    missing: int = 0  # runs of the grid that are not stored, the failed ones among them
    failures: Sequence[tuple[str, str]] = ()  # each failed run's label and cause
    notes: Sequence[str] = ()
    optimistic: bool = False  # the epoch was chosen on the reported split
    provenance: Mapping[str, str] = field(default_factory=dict)
    document: Mapping[str, Any] = field(default_factory=dict)  # the study file, with its options applied
