"""Labelled rows, and their division into folds. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtlbench.errors import HeadError
from qtlbench.heads.training.protocol import Split


class Fold(NamedTuple):
    """Row indices."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Dataset:
    vectors: np.ndarray  # (rows, features), raw: in a table, NaN where missing and a category as its code
    labels: np.ndarray
    classes: int
    folds: Sequence[Fold]  # one, without cross-validation
    categories: Sequence[int] | None = None  # of a table: how many each column has, 0 if it is numeric

    def in_test_order(self, by_fold: Sequence[np.ndarray]) -> np.ndarray:
        """Values for each fold's test rows, joined in the order of the rows."""
        return np.concatenate(by_fold)[np.argsort(np.concatenate([fold.test for fold in self.folds]))]


class Task(NamedTuple):
    """What a model may learn from: one fold's prepared rows, without its test rows."""

    train: Split
    validation: Split
    classes: int
    balanced: bool  # whether every class counts the same in the losses

    def class_weights(self, split: Split) -> np.ndarray:
        """Their mean over the split's rows is 1."""
        if not self.balanced:
            return np.ones(self.classes)
        counts = np.bincount(split.labels, minlength=self.classes)
        return len(split.labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))


def stratified_subset(rows: np.ndarray, labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """`size` of the rows, with every class in proportion. A seed's smaller subsets lie in its larger ones."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    classes, which, counts = np.unique(labels[shuffled], return_inverse=True, return_counts=True)
    if size < len(classes):
        raise HeadError(f"A train_size of {size} cannot hold all {len(classes)} classes. Raise it.")
    # A row's turn is its place within its class, as a share of the class. Each class's first goes first.
    turns = np.empty(len(rows))
    for index, count in enumerate(counts):
        turns[which == index] = np.append(0, np.arange(1.5, count)) / count
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:size]])
