"""Splits a corpus into train, validation and test, or into folds."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.allocation import TooRare, carve, fold, ranked, too_large
from qtlbench.featurize.cache.layout import TEST, TRAIN, VALIDATION, Layout, numbered
from qtlbench.featurize.copies import Row, group_rows
from qtlbench.featurize.examples import Corpus, Example, dropped
from qtlbench.featurize.labels import label_key, no_labels, number_classes
from qtlbench.featurize.settings import SPLITS, SplitSettings
from qtlbench.wording import counted

OPTIMISTIC = "The epoch is chosen on the test split, as published, so these figures are optimistic."
FEWEST_TEST_EXAMPLES = 4  # of a test split that the user gives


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
            rows = _those(self.every_row(), self.roles[0] == SPLITS.index(split))
        return np.bincount([row.label for row in rows], minlength=len(self.classes)).tolist()

    def layout(self) -> Layout:
        groups = numbered(row.group for row in self.every_row())
        if self.roles is None:
            return Layout.of_splits(groups, [len(self.rows[split]) for split in SPLITS])
        return Layout(groups, self.roles)


def split_corpus(corpus: Corpus, settings: SplitSettings) -> Partition:
    """Both steps at once, where no backbone has a say in what is a copy."""
    return split_rows(label_rows(corpus, settings.classes), settings)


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


def split_rows(
    partition: Partition, settings: SplitSettings, views: Sequence[Sequence[Hashable]] = ()
) -> Partition:
    """Completes the partition. `views` has, for each backbone, what it is given of `every_row()`."""
    group_rows(partition.every_row(), views)
    partition.notes += _on_groups(partition.every_row())
    try:
        (_make_folds if settings.folds else _make_splits)(partition, settings)
    except TooRare as rare:
        where = f"each of {settings.folds} folds" if settings.folds else "every split"
        problem = f"has too few different {_unit(partition.every_row())}s to be in {where}"
        raise _too_rare(
            partition, rare.label, problem, ", or lower data.folds" * bool(settings.folds)
        ) from None
    return partition


def _make_splits(partition: Partition, settings: SplitSettings) -> None:
    if partition.optimistic:
        partition.notes.append(OPTIMISTIC)
    _separate(partition)
    _check_classes(partition)
    if "test" in partition.rows:
        _check_test_size(partition.rows["test"], FEWEST_TEST_EXAMPLES)
    asked = {TEST: settings.test_fraction, VALIDATION: settings.validation_fraction}
    fractions = {role: fraction for role, fraction in asked.items() if SPLITS[role] not in partition.rows}
    if fractions and not partition.optimistic:
        pool = partition.rows["train"]
        roles = carve(pool, fractions, settings.seed)
        partition.rows |= {SPLITS[role]: _those(pool, roles == role) for role in (TRAIN, *fractions)}
        partition.notes += [
            f"The {SPLITS[role]} split is carved from the training rows (stratified, seed {settings.seed})."
            for role in fractions
        ]
        large = too_large(numbered(row.group for row in pool), max(fractions.values()))
        partition.notes += _on_large_groups(_those(pool, large & (roles == TRAIN)), "a held-out split")
    _check_classes(partition)
    _thin(partition, settings)
    _check_test_size(partition.rows["test"], 2)
    _check_test_classes(partition)
    partition.rows = {split: partition.rows.get(split, partition.rows["test"]) for split in SPLITS}


def _make_folds(partition: Partition, settings: SplitSettings) -> None:
    folds, seed = settings.folds or 1, settings.seed
    if "test" in partition.rows:  # its labels may be placeholders, which pooling would hide
        _check_test_classes(partition)
    pooled = " The data's own splits are pooled." if len(partition.rows) > 1 else ""
    partition.notes.append(f"The rows are tested in {folds} folds (stratified, seed {seed}).{pooled}")
    partition.rows, partition.optimistic = {"train": partition.every_row()}, False
    _thin(partition, settings)
    pool = partition.rows["train"]
    roles = fold(pool, folds, settings.validation_fraction, seed)
    tested = (roles == TEST).any(axis=0)
    partition.rows = {"train": _those(pool, ~tested), "validation": [], "test": _those(pool, tested)}
    partition.roles = np.hstack([roles[:, ~tested], roles[:, tested]])
    partition.notes += _on_large_groups(partition.rows["train"], "a fold")


def _those(rows: Sequence[Row], chosen: np.ndarray) -> list[Row]:
    return [rows[index] for index in np.flatnonzero(chosen).tolist()]


def _unit(rows: Sequence[Row]) -> str:
    return "group" if rows[0].example.group else "example"


def _different(rows: Sequence[Row]) -> str:
    return counted(len({row.group for row in rows}), f"different {_unit(rows)}")


def _on_groups(rows: Sequence[Row]) -> list[str]:
    groups = len({row.group for row in rows})
    if rows[0].example.group:
        return [f"The {len(rows):,} rows are in {counted(groups, 'group')}. Each counts as one in intervals."]
    if groups == len(rows):
        return []
    notes = [f"The {len(rows):,} rows are {_different(rows)}. Copies count as one in intervals."]
    first = {row.group: row.identity for row in reversed(rows)}
    if alike := [row.example.place for row in rows if row.identity != first[row.group]]:
        notes.append(
            f"The backbone cannot tell these from another row, so they are copies: {some(alike, 3)}."
        )
    return notes


def _on_large_groups(rows: Sequence[Row], part: str) -> list[str]:
    groups: dict[int, list[Example]] = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row.example)
    named = [
        f"the {len(group):,} "
        + (f"rows of {group[0].group!r}" if group[0].group else f"copies of {group[0].place}")
        for group in groups.values()
    ]
    return [f"These are too many for {part}, so they stay in training: {some(named, 3)}."] if named else []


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


def _separate(partition: Partition) -> None:
    """Where the given splits share a group, only its rows nearest to the test split stay."""
    later: set[int] = set()
    if partition.published:
        partition.notes.append("The publishers' splits are kept.")
    for split in (split for split in reversed(SPLITS) if split in partition.rows):
        rows = partition.rows[split]
        shared = [row.example.place for row in rows if row.group in later]
        if partition.published and shared:
            partition.notes.append(
                f"The publishers' {split} split shares {len(shared):,} rows with a later one."
            )
        elif shared:
            partition.rows[split] = [row for row in rows if row.group not in later]
            what = "whose group" if rows[0].example.group else "that"
            partition.notes += dropped(shared, f"from {split} {what} a held-out split has too")
            if not partition.rows[split]:
                raise FeatureError(
                    f"The {split} split is empty once the {_unit(rows)}s that a held-out split has too are "
                    "dropped. Give each split its own, or leave the split out to have it carved."
                )
        later.update(row.group for row in rows)


def _check_classes(partition: Partition) -> None:
    for label, count in enumerate(partition.counts("train")):
        if count == 0:
            raise _too_rare(partition, label, "has no example to train on")


def _check_test_size(rows: Sequence[Row], fewest: int) -> None:
    if len({row.group for row in rows}) < fewest:
        raise FeatureError(
            f"The test split has {counted(len(rows), 'row')} ({_different(rows)}), too few to score. "
            "Give it more, or set data.folds to test every row."
        )


def _check_test_classes(partition: Partition) -> None:
    rows = partition.rows["test"]
    if len({row.label for row in rows}) == 1:
        raise FeatureError(
            f"The test split ({some((row.example.place for row in rows), 2)}) holds only one class, "
            f"{partition.classes[rows[0].label]!r}, so no score on it means anything. If its labels are "
            "placeholders, empty them or remove that split, and a test split is taken from the other rows."
        )


def _too_rare(partition: Partition, label: int, problem: str, cure: str = "") -> FeatureError:
    rows = [row for row in partition.every_row() if row.label == label]
    copied = len({row.group for row in rows}) < len(rows)
    return FeatureError(
        f"The class {partition.classes[label]!r} ({some((row.example.place for row in rows), 3)}) {problem}. "
        + f"Its {len(rows):,} rows count as {_different(rows)}. " * copied
        + f"Correct the label, add examples, or list the classes to keep in data.classes{cure}."
    )


def _thin(partition: Partition, settings: SplitSettings) -> None:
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
    partition.rows[split] = _those(rows, kept)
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
