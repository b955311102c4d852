"""Shares whole groups out among splits or folds, so that each gets its share of every class.

Every draw ranks the rows by a seeded hash of their content, or of their value of data.group. So it depends
neither on the order of the rows nor on a library's random numbers, and the same data gives the same features
in every release. That, and unequal shares, is why scikit-learn's StratifiedGroupKFold does not serve.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from qtlbench.featurize.cache.layout import TEST, TRAIN, VALIDATION, numbered
from qtlbench.featurize.fingerprints import digest_of
from qtlbench.featurize.settings import SPLITS
from qtlbench.featurize.splitting.copies import Row


class TooRare(Exception):
    """A class cannot be in every split or fold."""

    def __init__(self, label: int) -> None:
        self.label = label


def ranked(rows: Sequence[Row], purpose: str, seed: int, by_group: bool = False) -> list[int]:
    """The rows' indices, in a seeded order."""
    salt = f"{purpose} {seed} ".encode()
    names = (row.example.group.encode() if by_group and row.example.group else row.identity for row in rows)
    keys = [(digest_of(salt + name), row.label, row.digest) for name, row in zip(names, rows, strict=True)]
    return sorted(range(len(rows)), key=keys.__getitem__)


def carve(rows: Sequence[Row], fractions: Mapping[int, float], seed: int) -> np.ndarray:
    """Each row's role, where these roles get these fractions of the rows and training gets the rest."""
    if not rows[0].example.group and (roles := _draw(rows, fractions, seed)) is not None:
        return roles
    parts = _deal(rows, [1 - sum(fractions.values()), *fractions.values()], max(fractions.values()), seed)
    return np.array([TRAIN, *fractions], np.int8)[parts.clip(0)]


def fold(rows: Sequence[Row], folds: int, validation: float, seed: int) -> np.ndarray:
    """(folds, rows) of roles. Each row is tested once, unless its group is too large for a fold."""
    parts = _deal(rows, [1 / folds] * folds, 1 / folds, seed)
    roles = np.where(parts == np.arange(folds)[:, None], TEST, TRAIN).astype(np.int8)
    for number in range(folds):
        rest = np.flatnonzero((parts != number) & (parts >= 0))
        roles[number, rest] = carve(
            [rows[i] for i in rest.tolist()], {VALIDATION: validation}, seed * folds + number
        )
    return roles


def too_large(groups: np.ndarray, share: float) -> np.ndarray:
    """For each row, whether its group alone would overfill a split with this share of the rows."""
    return np.bincount(groups)[groups] > max(1, np.ceil(share * len(groups)))


def _draw(rows: Sequence[Row], fractions: Mapping[int, float], seed: int) -> np.ndarray | None:
    """Each split in turn takes, from each class, the first groups that fit. None if that goes badly."""
    labels, groups = np.array([row.label for row in rows]), numbered(row.group for row in rows)
    roles, sizes, copied = (
        np.full(len(rows), TRAIN, np.int8),
        np.bincount(labels),
        groups.max() + 1 < len(rows),
    )
    for role, fraction in fractions.items():
        members: dict[int, list[int]] = {}
        left = np.flatnonzero(roles == TRAIN).tolist()
        for index in ranked([rows[i] for i in left], SPLITS[role], seed):
            members.setdefault(rows[left[index]].group, []).append(left[index])
        by_class: list[list[list[int]]] = [[] for _ in sizes]
        for group in members.values():
            found = [rows[i].label for i in group]
            by_class[max(dict.fromkeys(found), key=found.count)].append(group)
        for candidates, wanted in zip(by_class, fraction * sizes, strict=True):
            if len(candidates) < 2:
                return None
            room, chosen = round(wanted), []
            for group in candidates[:-1]:  # one always stays to train on
                if len(group) <= room:
                    room -= len(group)
                    chosen += group
            chosen = chosen or min(candidates, key=len)
            if copied and not 0.75 * wanted - 1 <= len(chosen) <= 1.5 * wanted + 2:
                return None
            roles[chosen] = role
    # Held-out splits of the right size can still take most of the different examples.
    starved = len(np.unique(groups[roles == TRAIN])) < 0.4 * (1 - sum(fractions.values())) * (
        groups.max() + 1
    )
    return None if copied and starved else roles


def _deal(rows: Sequence[Row], shares: Sequence[float], largest: float, seed: int) -> np.ndarray:
    """Each row's part. It is -1 for a group over the `largest` share, unless the parts cannot do without."""
    order = np.array(ranked(rows, "groups", seed, by_group=True))
    labels, groups = np.array([rows[i].label for i in order]), numbered(rows[i].group for i in order)
    free, parts = ~too_large(groups, largest), np.full(len(rows), -1)
    targets = np.outer(shares, np.bincount(labels[free], minlength=labels.max() + 1))
    try:
        parts[order[free]] = _fill(numbered(groups[free].tolist()), labels[free], targets)
    except TooRare:
        parts[order] = _fill(groups, labels, np.outer(shares, np.bincount(labels)))
    return parts


def _fill(groups: np.ndarray, labels: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's part, for `targets` (parts, classes) of rows.

    From large to small, each group goes where it adds least to the sum of filled ** 2 / target.
    """
    from scipy.sparse import coo_array

    if not targets.all():
        raise TooRare(int(targets[0].argmin()))
    sizes, filled = np.bincount(groups), np.zeros(targets.shape)
    table = coo_array((np.ones(len(groups)), (groups, labels))).tocsr()

    def contents(group: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(table.indptr[group], table.indptr[group + 1])
        return table.indices[span], table.data[span]

    parts = np.empty(len(sizes), np.int64)
    # Sizes within a factor of two rank alike, so that the seed has a say.
    for group in np.argsort(-np.log2(sizes).astype(int), kind="stable")[: (sizes > 1).sum()]:
        classes, counts = contents(group)
        parts[group] = ((filled[:, classes] + counts / 2) * counts / targets[:, classes]).sum(1).argmin()
        filled[parts[group], classes] += counts
    for label in range(targets.shape[1]):  # the same rule, for all of a class's lone rows at once
        lone = groups[(sizes[groups] == 1) & (labels == label)]
        costs = (filled[:, [label]] + np.arange(len(lone)) + 0.5) / targets[:, [label]]
        emptiest = np.argsort(filled.sum(1), kind="stable")  # wins a tie
        parts[lone] = emptiest[np.argsort(costs[emptiest], None, "stable")[: len(lone)] // max(len(lone), 1)]
        filled[:, label] += np.bincount(parts[lone], minlength=len(targets))
    for part, label in np.argwhere(filled == 0):  # gets the smallest group that its part can spare
        for group in sorted(np.unique(groups[labels == label]), key=sizes.__getitem__):
            classes, counts = contents(group)
            if not filled[part, label] and (filled[parts[group], classes] > counts).all():
                filled[parts[group], classes] -= counts
                filled[part, classes] += counts
                parts[group] = part
        if not filled[part, label]:
            raise TooRare(int(label))
    return parts[groups]
