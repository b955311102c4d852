"""The test examples as independent units: copies, and the rows of one group, count as one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtlbench.analysis.statistics.intervals import Evidence
from qtlbench.heads.training.metrics import Metric


@dataclass(frozen=True, eq=False)
class Examples:
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray

    @cached_property
    def units(self) -> np.ndarray:
        """Each row's unit, numbered from 0."""
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def unit_count(self) -> int:
        return int(self.units.max()) + 1

    @cached_property
    def fold_count(self) -> int:
        return len(np.unique(self.folds))

    def scorer(self, metric: Metric) -> Scorer:
        # The metric's influences are centred within strata: all rows, each class, or each class of a fold.
        classes = np.unique(self.labels, return_inverse=True)[1] * bool(metric.class_reach)
        strata = classes + (classes.max() + 1) * self.folds * metric.within_folds
        share = _alike(strata * self.unit_count + self.units) / _alike(strata)
        # Centring shrinks a unit's residual by its share of the stratum. Bell and McCaffrey undo that.
        restored = np.divide(1, np.sqrt(1 - share), out=np.zeros(len(share)), where=share < 1)

        # Kish's effective number of units in each class: their count, where they are of one size.
        rows = np.bincount(classes)
        rarest = float(np.min(rows**2 / np.bincount(classes, _alike(classes * self.unit_count + self.units))))
        freedom = rarest - (self.fold_count if metric.within_folds else 1)
        enough = freedom > 0 and (len(rows) > 1 or not metric.class_reach)
        evidence = Evidence(
            max(freedom, 1) if enough else 0, (metric.class_reach or 1) / (len(rows) * rarest)
        )
        return Scorer(self, metric, restored, evidence)


def _alike(values: np.ndarray) -> np.ndarray:
    """For each row, the number of rows with its value."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[positions]


@dataclass(frozen=True, eq=False)
class Scorer:
    examples: Examples
    metric: Metric
    restored: np.ndarray
    evidence: Evidence

    def by_unit(self, probabilities: np.ndarray) -> np.ndarray:
        """One number a unit, such that the standard error of their mean is that of the score."""
        examples, count = self.examples, self.examples.unit_count
        _, influence = self.metric.measure(probabilities, examples.labels, examples.folds)
        if influence is None:
            return np.zeros(count)
        sums = np.bincount(examples.units, self.restored * influence)
        return sums * np.sqrt(count * (count - 1)) / len(influence)
