"""What is stored of a run. A new column is one entry here, and a field of `TrainedRun` with its name."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from qtlbench.heads.training.metrics import METRICS
from qtlbench.heads.training.protocol import CURVES


@dataclass(frozen=True)
class Column:
    name: str
    kind: Any  # polars' type
    old: Any = None  # for a file without this column: a value, or an expression over the others


def _at_kept_epoch(curve: str) -> pl.Expr:
    return pl.col(curve).list.get(pl.col("best_epoch") - 1, null_on_oob=True)


COLUMNS = (
    Column("seed", pl.Int64),
    Column("simulator", pl.String),
    Column("best_epoch", pl.Int64),
    Column("converged", pl.Boolean),
    Column("collapsed", pl.Boolean),
    Column("seconds", pl.Float64),
    Column("kept_loss", pl.Float64, _at_kept_epoch("validation_loss")),
    Column("kept_accuracy", pl.Float64, _at_kept_epoch("validation_accuracy")),
    # An older run's scores are computed from its probabilities.
    *(Column(metric.column, pl.Float64) for metric in METRICS.values()),
    Column("chosen_learning_rate", pl.Float64),
    Column("chosen_weight_decay", pl.Float64),
    Column("tuned", pl.String),
    Column("on_edge", pl.String),
    Column("reset_test_loss", pl.Float64),
    Column("reset_test_accuracy", pl.Float64),
    Column("lightning_error", pl.Float64),
    Column("angle_shift", pl.Float64),
    *(Column(curve, pl.List(pl.Float64)) for curve in CURVES),
    Column("versions", pl.String),
    Column("key", pl.String),
)
