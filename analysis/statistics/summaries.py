"""Means and standard errors over runs, the cells that validation picks, and learning curves."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from qtlbench.analysis.statistics.results import Results, Row, Variant, shared_runs
from qtlbench.heads.training.metrics import METRICS, scores
from qtlbench.heads.training.protocol import cell_merit

SCORES = [metric.column for metric in METRICS.values()]
MOVES = ["angle_shift", "reset_accuracy", "reset_loss"]
_AVERAGED = [*SCORES, *MOVES, "seconds", "best_epoch", "kept_accuracy", "kept_loss"]


class Group(NamedTuple):
    """Some runs of one variant."""

    variant: Variant
    widths: list[int]
    n: int
    collapsed: int
    unconverged: int
    unchecked: int
    mean: dict[str, float | None]
    se: dict[str, float | None]  # None for one run


def _groups(results: Results, variants: list[Variant], keep: pl.Expr, by_width: bool = False) -> list[Group]:
    owners = np.full(len(results.table), -1)
    for position, variant in enumerate(variants):
        owners[list(variant.rows.values())] = position
    runs = results.table.with_columns(
        owner=owners,
        reset_loss=pl.col("reset_test_loss") - pl.col("test_loss"),
        reset_accuracy=pl.col("reset_test_accuracy") - pl.col("test_accuracy"),
    )
    keys = ["owner", "qubits"] if by_width else ["owner"]
    values = pl.col(_AVERAGED).cast(pl.Float64)
    table = runs.filter(keep, pl.col("owner") >= 0).group_by(keys).agg(
        widths=pl.col("qubits").unique().sort(),
        n=pl.len(),
        collapsed=pl.col("collapsed").sum(),
        unconverged=pl.col("converged").not_().sum(),
        unchecked=pl.col("unchecked").sum(),
        mean=pl.struct(values.mean()),
        se=pl.struct(values.std() / values.count().sqrt()),
    )  # fmt: skip
    fields = table.sort(keys).select("owner", *Group._fields[1:])
    return [Group(variants[owner], *rest) for owner, *rest in fields.rows()]


def by_cell(results: Results, variants: list[Variant]) -> list[Group]:
    return _groups(results, variants, pl.lit(True), by_width=True)


def over_all_widths(results: Results) -> list[Group]:
    return _groups(results, results.variants, pl.lit(True))


def over_shared_widths(results: Results) -> list[Group]:
    """Over the widths and seeds that every head has, so that the means can be compared."""
    shared = shared_runs(results.variants)
    rows = [row for variant in results.variants for pair, row in variant.rows.items() if pair in shared]
    return _groups(results, results.variants, pl.col("row").is_in(rows))


def up_to_width(results: Results, widest: int) -> list[Group]:
    return _groups(results, results.variants, pl.col("qubits") <= widest)


def best_of(groups: Sequence[Group]) -> Group:
    """The best on validation."""
    most = max(group.n for group in groups)
    return max(
        groups,
        key=lambda g: cell_merit(g.mean["kept_accuracy"] or 0.0, g.mean["kept_loss"] or 0.0, g.n, most),
    )


def best_of_each_head(groups: Sequence[Group]) -> list[Group]:
    heads = dict.fromkeys(group.variant.head for group in groups)
    return [best_of([group for group in groups if group.variant.head == head]) for head in heads]


def majority_baseline(results: Results) -> Row:
    """Always predict the commonest training class, with the training shares as probabilities."""
    train, labels = np.asarray(results.given.train_counts, float), results.examples.labels
    shares = np.broadcast_to(train / train.sum(), (len(labels), len(train)))
    return {"class": results.given.classes[int(train.argmax())], **scores(shares, labels)}


def mean_curve(runs: pl.DataFrame, curve: str) -> np.ndarray:
    """Without collapsed runs, if there are others. A run that has stopped keeps its last value."""
    intact = runs.filter(~pl.col("collapsed"))
    curves: Iterable[list[float]] = (runs if intact.is_empty() else intact)[curve].to_list()
    epochs = max(map(len, curves))
    return np.mean([np.pad(values, (0, epochs - len(values)), "edge") for values in curves], axis=0)
