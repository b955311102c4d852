"""Deals a corpus into train, validation and test.

Every draw ranks the examples by a seeded hash of their content. So it depends neither on the order of the
rows nor on a library's random numbers, and the same data gives the same features in every release.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import Corpus, Example, digests
from qtlbench.featurize.labels import label_key, name_classes, no_labels
from qtlbench.featurize.settings import SPLITS, DataSettings

OPTIMISTIC = "The epoch is chosen on the test split, as published, so these figures are optimistic."


class Row(NamedTuple):
    example: Example
    label: int
    digest: bytes  # of its exact content
    identity: bytes  # shared with its copies


@dataclass
class Partition:
    rows: dict[str, list[Row]]  # by split, in the source's order
    classes: list[str]
    notes: list[str]

    def counts(self, split: str) -> list[int]:
        found = Counter(row.label for row in self.rows[split])
        return [found[label] for label in range(len(self.classes))]


def dropped(places: list[str], why: str) -> list[str]:
    """A note on rows that were left out, if there are any."""
    rows = "1 row" if len(places) == 1 else f"{len(places):,} rows"
    return [f"Dropped {rows} {why}: {some(places, 3)}."] if places else []


def split_corpus(corpus: Corpus, data: DataSettings) -> Partition:
    partition = _labelled(corpus, data)
    if corpus.optimistic:
        partition.notes.append(OPTIMISTIC)
    _separate(partition, corpus.published)
    _check_classes(partition)
    fractions = {"test": data.test_fraction, "validation": data.validation_fraction}
    sizes = partition.counts("train")
    for split, fraction in fractions.items():
        if split not in partition.rows and not corpus.optimistic:
            _carve(partition, split, [fraction * size for size in sizes], data.seed)
    _check_classes(partition)
    if data.balance:
        _balance(partition, data.seed)
    if data.limit:
        _limit(partition, data.limit, data.seed)
    partition.rows = {split: partition.rows.get(split, partition.rows["test"]) for split in SPLITS}
    return partition


def _labelled(corpus: Corpus, data: DataSettings) -> Partition:
    gaps = no_labels(example.label for example in corpus.examples)
    examples, notes = _without_hidden_test(
        [e._replace(label="") if e.label in gaps else e for e in corpus.examples]
    )
    notes = corpus.notes + notes + dropped([e.place for e in examples if not e.label], "without a label")
    labelled = [example for example in examples if example.label]
    if not labelled:
        raise FeatureError(" ".join([f"{data.source} has no labelled examples.", *notes]))
    classes, merged = name_classes((e.label for e in labelled), corpus.classes, data.classes)
    numbers = {label_key(name): number for number, name in enumerate(classes)}
    rows: dict[str, list[Row]] = {example.split or "train": [] for example in examples}
    others = []
    for example in labelled:
        if (label := numbers.get(label_key(example.label))) is None:
            others.append(example.place)
        else:
            rows[example.split or "train"].append(Row(example, label, *digests(example.content)))
    if "train" not in rows:
        raise FeatureError(f"{data.source} has no training split, only {' and '.join(rows)}.")
    for split in rows:
        if not rows[split]:
            raise FeatureError(f"The {split} split of {data.source} is empty: none of its rows has a class.")
    return Partition(rows, classes, notes + merged + dropped(others, "outside data.classes"))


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


def _separate(partition: Partition, published: bool) -> None:
    """Where the given splits share an example, only the copy nearest to the test split stays."""
    later: set[bytes] = set()
    if published:
        partition.notes.append("The publishers' splits are kept.")
    for split in (split for split in reversed(SPLITS) if split in partition.rows):
        rows = partition.rows[split]
        shared = [row.example.place for row in rows if row.identity in later]
        if published and shared:
            partition.notes.append(
                f"The publishers' {split} split shares {len(shared):,} rows with a later one."
            )
        elif shared:
            partition.rows[split] = [row for row in rows if row.identity not in later]
            partition.notes += dropped(shared, f"from {split} that a held-out split has too")
            if not partition.rows[split]:
                raise FeatureError(
                    f"The {split} split is empty once its copies of held-out examples are dropped. "
                    "Give each split its own examples, or leave the split out to have it carved."
                )
        later.update(row.identity for row in rows)


def _check_classes(partition: Partition) -> None:
    for label, count in enumerate(partition.counts("train")):
        if count == 0:
            raise _too_rare(partition, label, "has no example to train on")


def _too_rare(partition: Partition, label: int, problem: str) -> FeatureError:
    places = [row.example.place for rows in partition.rows.values() for row in rows if row.label == label]
    return FeatureError(
        f"The class {partition.classes[label]!r} ({some(places, 3)}) {problem}. "
        "Correct the label, add examples, or list the classes to keep in data.classes."
    )


def _ranked(rows: Iterable[Row], purpose: str, seed: int) -> list[Row]:
    salt = f"{purpose} {seed} ".encode()
    return sorted(rows, key=lambda row: (hashlib.sha256(salt + row.identity).digest(), row.label, row.digest))


def _carve(partition: Partition, split: str, wanted: list[float], seed: int) -> None:
    """Moves about `wanted` rows of each class out of train. Copies of an example move together."""
    copies: dict[bytes, list[Row]] = defaultdict(list)
    for row in _ranked(partition.rows["train"], split, seed):
        copies[row.identity].append(row)
    by_class: list[list[list[Row]]] = [[] for _ in partition.classes]
    for group in copies.values():
        by_class[Counter(row.label for row in group).most_common(1)[0][0]].append(group)
    moved: set[bytes] = set()
    for label, groups in enumerate(by_class):
        if len(groups) < 2:
            raise _too_rare(partition, label, "has too few different examples to be in every split")
        room = round(wanted[label])
        chosen = []
        for group in groups[:-1]:  # one always stays to train on
            if len(group) <= room:
                room -= len(group)
                chosen.append(group)
        moved.update(group[0].identity for group in chosen or [min(groups, key=len)])
    partition.rows[split] = [row for row in partition.rows["train"] if row.identity in moved]
    partition.rows["train"] = [row for row in partition.rows["train"] if row.identity not in moved]
    partition.notes.append(f"The {split} split is carved from the training rows (stratified, seed {seed}).")


def _keep(partition: Partition, split: str, quotas: list[int], purpose: str, seed: int) -> int:
    """Keeps a seeded draw of so many rows of each class, and returns how many rows went."""
    rows, kept = partition.rows[split], set()
    for row in _ranked(rows, purpose, seed):
        if quotas[row.label] > 0:
            quotas[row.label] -= 1
            kept.add(row.example.id)
    partition.rows[split] = [row for row in rows if row.example.id in kept]
    return len(rows) - len(kept)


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
