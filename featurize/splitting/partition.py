"""Labelled rows by split: as the source gives them, and as data.balance and data.limit thin them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qtlbench.errors import FeatureError
from qtlbench.featurize.cache.layout import Layout, numbered
from qtlbench.featurize.examples import Corpus, Example, dropped
from qtlbench.featurize.labels import label_key, no_labels, number_classes
from qtlbench.featurize.settings import SPLITS, SplitSettings
from qtlbench.featurize.splitting.allocation import ranked
from qtlbench.featurize.splitting.copies import Row


@dataclass
class Partition:
    # By split, in the source's order. With folds, "test" has every row that is tested, and "train" the rest.
    rows: dict[str, list[Row]]
    classes: list[str]
    notes: list[str]
    published: bool  # its given splits stay as they are
    optimistic: bool  # the test split serves for validation too
    roles: np.ndarray | None = field(default=None, compare=False)  # (folds, rows), with folds

    def every_row(self) -> list[Row]:
        return [row for split in SPLITS for row in self.rows.get(split, ())]

    def counts(self, split: str) -> list[int]:
        """Rows by class. With folds, of all the tested rows, or of the first fold's other splits."""
        rows = self.rows.get(split, [])
        if self.roles is not None and split != "test":
            rows = those(self.every_row(), self.roles[0] == SPLITS.index(split))
        return np.bincount([row.label for row in rows], minlength=len(self.classes)).tolist()

    def layout(self) -> Layout:
        groups = numbered(row.group for row in self.every_row())
        if self.roles is None:
            return Layout.of_splits(groups, [len(self.rows[split]) for split in SPLITS])
        return Layout(groups, self.roles)


def those(rows: Sequence[Row], chosen: np.ndarray) -> list[Row]:
    return [rows[index] for index in np.flatnonzero(chosen).tolist()]


def label_rows(corpus: Corpus, chosen: Sequence[str]) -> Partition:
    """The examples of the chosen classes, or of all, in the splits that the source gives them."""
    gaps = no_labels((example.label for example in corpus.examples), chosen)
    examples, notes = _without_hidden_test(
        [e._replace(label="") if e.label in gaps else e for e in corpus.examples]
    )
    notes = corpus.notes + notes + dropped([e.place for e in examples if not e.label], "without a label")
    labelled = [example for example in examples if example.label]
    if not labelled:
        raise FeatureError(" ".join(["The data has no labelled examples.", *notes]))
    classes = number_classes((e.label for e in labelled), corpus.classes, chosen)
    rows: dict[str, list[Row]] = {example.split or "train": [] for example in examples}
    others = []
    for example in labelled:
        if (label := classes.numbers.get(example.label)) is None:
            others.append(example.place)
        else:
            rows[example.split or "train"].append(Row.of(example, label))
    if "train" not in rows:
        raise FeatureError(f"The data has no training split, only {' and '.join(rows)}.")
    for split in rows:
        if not rows[split]:
            raise FeatureError(f"The {split} split is empty: none of its rows has a class.")
    notes += classes.notes + dropped(others, "outside data.classes")
    return Partition(rows, classes.names, notes, corpus.published, corpus.optimistic)


def _without_hidden_test(examples: list[Example]) -> tuple[list[Example], list[str]]:
    """Competitions publish a test split without labels, or with -1 for each."""
    test = {label_key(example.label) for example in examples if example.split == "test"}
    others = [example for example in examples if example.split != "test"]
    if test != {""} and (test != {"-1"} or any(label_key(example.label) == "-1" for example in others)):
        return examples, []
    note = f"The test split has no labels, so its {len(examples) - len(others):,} rows are left out"
    if any(example.split == "validation" for example in others):
        note += ", and the validation (dev) split serves as the test split"
    return [e._replace(split="test") if e.split == "validation" else e for e in others], [note + "."]


def thin(partition: Partition, settings: SplitSettings) -> None:
    if settings.balance:
        _balance(partition, settings.seed)
    if settings.limit:
        _limit(partition, settings.limit, settings.seed)


def _keep(partition: Partition, split: str, quotas: list[int], purpose: str, seed: int) -> int:
    """Keeps a seeded draw of so many rows of each class, and returns how many rows went."""
    rows = partition.rows[split]
    kept = np.zeros(len(rows), bool)
    for index in ranked(rows, purpose, seed):
        if quotas[rows[index].label] > 0:
            quotas[rows[index].label] -= 1
            kept[index] = True
    partition.rows[split] = those(rows, kept)
    return len(rows) - int(kept.sum())


def _balance(partition: Partition, seed: int) -> None:
    gone = 0
    for split in partition.rows:
        counts = partition.counts(split)
        if min(counts) == 0:
            absent = partition.classes[counts.index(0)]
            raise FeatureError(f"The {split} split has no {absent!r}, so data.balance would leave it empty.")
        gone += _keep(partition, split, [min(counts)] * len(counts), "balance", seed)
    if gone:
        partition.notes.append(f"Dropped {gone:,} rows, drawn with seed {seed}, to balance the classes.")


def _limit(partition: Partition, limit: int, seed: int) -> None:
    """Shares the limit out in proportion, leaving no class out of a split that had it."""
    sizes = {
        (split, label): n for split in partition.rows for label, n in enumerate(partition.counts(split)) if n
    }
    total = sum(sizes.values())
    if limit >= total:
        return
    if limit < len(sizes):
        raise FeatureError(f"data.limit must be at least {len(sizes)}, for each split to have each class.")
    quotas = {cell: max(1, size * limit // total) for cell, size in sizes.items()}
    while surplus := sum(quotas.values()) - limit:
        excess = {cell: quota - sizes[cell] * limit / total for cell, quota in sorted(quotas.items())}
        if surplus > 0:
            quotas[max((cell for cell in excess if quotas[cell] > 1), key=excess.__getitem__)] -= 1
        else:
            quotas[min(excess, key=excess.__getitem__)] += 1
    for split in partition.rows:
        _keep(
            partition,
            split,
            [quotas.get((split, n), 0) for n in range(len(partition.classes))],
            "limit",
            seed,
        )
    partition.notes.append(f"data.limit keeps {limit:,} of {total:,} rows, drawn with seed {seed}.")
