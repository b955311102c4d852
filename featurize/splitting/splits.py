"""Splits a corpus into train, validation and test, or into folds."""

from collections.abc import Hashable, Sequence

import numpy as np

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.cache.layout import TEST, TRAIN, VALIDATION, numbered
from qtlbench.featurize.examples import Corpus, Example, dropped
from qtlbench.featurize.settings import SPLITS, SplitSettings
from qtlbench.featurize.splitting.allocation import TooRare, carve, fold, too_large
from qtlbench.featurize.splitting.copies import Row, group_rows
from qtlbench.featurize.splitting.partition import Partition, label_rows, thin, those
from qtlbench.wording import counted

OPTIMISTIC = "The epoch is chosen on the test split, as published, so these figures are optimistic."
FEWEST_TEST_EXAMPLES = 4  # of a test split that the user gives


def split_corpus(corpus: Corpus, settings: SplitSettings) -> Partition:
    """Both steps at once, where no backbone has a say in what is a copy."""
    return split_rows(label_rows(corpus, settings.classes), settings)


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
        partition.rows |= {SPLITS[role]: those(pool, roles == role) for role in (TRAIN, *fractions)}
        partition.notes += [
            f"The {SPLITS[role]} split is carved from the training rows (stratified, seed {settings.seed})."
            for role in fractions
        ]
        large = too_large(numbered(row.group for row in pool), max(fractions.values()))
        partition.notes += _on_large_groups(those(pool, large & (roles == TRAIN)), "a held-out split")
    _check_classes(partition)
    thin(partition, settings)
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
    thin(partition, settings)
    pool = partition.rows["train"]
    roles = fold(pool, folds, settings.validation_fraction, seed)
    tested = (roles == TEST).any(axis=0)
    partition.rows = {"train": those(pool, ~tested), "validation": [], "test": those(pool, tested)}
    partition.roles = np.hstack([roles[:, ~tested], roles[:, tested]])
    partition.notes += _on_large_groups(partition.rows["train"], "a fold")


def _unit(rows: Sequence[Row]) -> str:
    return "group" if rows[0].example.group else "example"


def _different(rows: Sequence[Row]) -> str:
    return counted(len({row.group for row in rows}), f"different {_unit(rows)}")


def _on_groups(rows: Sequence[Row]) -> list[str]:
    groups = len({row.group for row in rows})
    if rows[0].example.group:
        notes = [
            f"The {len(rows):,} rows are in {counted(groups, 'group')}. Each counts as one in intervals."
        ]
        owner = {row.identity: row.group for row in reversed(rows)}
        if equal := [row.example.place for row in rows if row.group != owner[row.identity]]:
            notes.append(f"These equal a row of another group, and count as different: {some(equal, 3)}.")
        return notes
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
