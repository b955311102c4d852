"""Means and standard errors, baselines, the cells that validation picks, and parameter counts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from qtlbench.analysis.statistics.results import ACCURACY, Row, Study, Variant

TEST_SCORES = ("test_loss", "test_accuracy", "test_f1", "test_mcc")
SUMMARISED = (*TEST_SCORES, "seconds")
MOST_DRAWN = 14  # variants in one figure
MOST_DRAWN_OF_A_HEAD = 4  # one a line style


class Group(NamedTuple):
    """Some runs of one variant."""

    variant: Variant
    widths: list[int]
    n: int
    collapsed: int
    unchecked: int
    mean: dict[str, float | None]
    se: dict[str, float | None]  # None for one run

    def rows(self, study: Study, columns: Iterable[str] = SUMMARISED, **extra: object) -> list[Row]:
        return [
            {**study.columns(self.variant), **extra, "metric": column, "n": self.n}
            | {"mean": self.mean[column], "se": self.se[column], "collapsed": self.collapsed}
            for column in columns
        ]


_AVERAGED = (*SUMMARISED, "kept_accuracy", "kept_loss", "angle_shift", "reset_loss", "reset_accuracy")


def _groups(study: Study, rows: Iterable[int] | None, by_width: bool) -> list[Group]:
    owners = np.empty(len(study.runs), np.int64)
    for position, variant in enumerate(study.variants):
        owners[list(variant.rows.values())] = position
    runs = study.runs.with_columns(
        owner=owners,
        reset_loss=pl.col("reset_test_loss") - pl.col("test_loss"),
        reset_accuracy=pl.col("reset_test_accuracy") - pl.col("test_accuracy"),
    )
    keys = ["owner", "qubits"] if by_width else ["owner"]
    scores = pl.col(_AVERAGED).cast(pl.Float64)
    table = (runs if rows is None else runs[sorted(rows)]).group_by(keys).agg(
        widths=pl.col("qubits").unique().sort(),
        n=pl.len(),
        collapsed=pl.col("collapsed").sum(),
        unchecked=pl.col("unchecked").sum(),
        mean=pl.struct(scores.mean()),
        se=pl.struct(scores.std() / scores.count().sqrt()),
    )  # fmt: skip
    fields = table.sort(keys).select("owner", *Group._fields[1:])
    return [Group(study.variants[owner], *rest) for owner, *rest in fields.rows()]


def by_cell(study: Study) -> list[Group]:
    return _groups(study, None, by_width=True)


def over_all_widths(study: Study) -> list[Group]:
    return _groups(study, None, by_width=False)


def over_shared_widths(study: Study) -> list[Group]:
    """Over the widths and seeds that every head has, so that the means can be compared."""
    shared = study.shared_runs(study.variants)
    rows = [row for variant in study.variants for pair, row in variant.rows.items() if pair in shared]
    return _groups(study, rows, by_width=False) if rows else []


def up_to_width(study: Study, widest: int) -> list[Group]:
    rows = study.runs.filter(pl.col("qubits") <= widest)["row"].to_list()
    return _groups(study, rows, by_width=False) if rows else []


def best_on_validation(study: Study, groups: list[Group]) -> list[Group]:
    """Each head's best group. One with few of the head's runs is passed over: it would win by luck."""
    chosen = []
    for head in study.heads:
        own = [group for group in groups if group.variant.head == head]
        most = max(group.n for group in own)
        candidates = [group for group in own if 2 * group.n > most]
        chosen.append(max(candidates, key=_validation_rank))
    return chosen


def _validation_rank(group: Group) -> tuple[float, float]:
    return round(group.mean["kept_accuracy"] or 0.0, 9), -(group.mean["kept_loss"] or 0.0)


def variants_to_draw(study: Study, overall: list[Group]) -> list[Variant]:
    """All of them where they fit in a figure; otherwise each head's best setting on validation."""
    crowded = max(len(study.of(head)) for head in study.heads) > MOST_DRAWN_OF_A_HEAD
    if crowded or len(study.variants) > MOST_DRAWN:
        return [group.variant for group in best_on_validation(study, overall)]
    return study.variants


def majority_baseline(study: Study) -> Row:
    """Always predict the commonest training class, with the training shares as probabilities."""
    train = np.asarray(study.given.train_counts, float)
    labels = np.asarray(study.given.test_labels)
    commonest = int(train.argmax())
    accuracy = float(np.mean(labels == commonest))
    its_f1 = 2 * accuracy / (1 + accuracy)
    shares = np.maximum(train / train.sum(), np.finfo(np.float32).tiny)
    return {
        "class": study.given.classes[commonest],
        "test_loss": float(-np.log(shares[labels]).mean()),
        "test_accuracy": accuracy,
        "test_f1": its_f1 * commonest if len(train) == 2 else its_f1 / len(train),
        "test_mcc": 0.0,
    }


def parameter_counts(study: Study) -> list[Row]:
    sizes = (study.given.features, len(study.given.classes))
    return [
        {**study.columns(variant), "qubits": qubits, **variant.at(qubits).parameter_counts(*sizes)._asdict()}
        for variant in study.variants
        for qubits in variant.widths
    ]


def recall_by_class(study: Study, chosen: list[Group]) -> list[Row]:
    labels = np.asarray(study.given.test_labels)
    classes = study.given.classes
    tested = np.bincount(labels, minlength=len(classes))
    rows = []
    for group in chosen:
        runs = group.variant.runs.filter(qubits=group.widths[0])["row"].to_list()
        right = np.bincount(labels, study.scores[ACCURACY][runs].mean(axis=0), minlength=len(classes))
        rows += [
            {**study.columns(group.variant), "qubits": group.widths[0], "class": name}
            | {"train": int(train), "test": int(test), "recall": float(hits / test) if test else None}
            for name, train, test, hits in zip(classes, study.given.train_counts, tested, right, strict=True)
        ]
    return rows
