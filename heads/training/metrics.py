"""The one table of metrics. Training, the store, the statistics and the report all follow from it.

Every function takes probabilities (rows, classes), labels (rows,) and each row's fold (rows,).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

# A score, or None where these labels do not define it; and each row's influence on it. Influences have
# mean zero, and the score's error is, to first order, the mean of a new sample of them.
Measured = tuple[float | None, np.ndarray | None]


def _mean(values: np.ndarray) -> Measured:
    mean = float(values.mean())
    return mean, values - mean


def _accuracy(probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Measured:
    return _mean(probabilities.argmax(axis=1) == labels)


def _loss(probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Measured:
    right = probabilities[np.arange(len(labels)), labels].astype(np.float64)
    return _mean(-np.log(np.maximum(right, np.finfo(np.float32).tiny)))


def _balanced_accuracy(probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Measured:
    right = probabilities.argmax(axis=1) == labels
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    recall = np.bincount(classes, right) / counts
    return float(recall.mean()), (right - recall[classes]) * len(labels) / (counts[classes] * len(counts))


def _auroc(probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Measured:
    areas, influence = [], np.zeros(len(labels))
    for label, positive, negative in rankings(labels, folds, probabilities.shape[1]):
        hits, others = probabilities[positive, label], probabilities[negative, label]
        beats, beaten = placements(hits, others), 1 - placements(others, hits)
        areas.append(beats.mean())
        influence[positive] += (beats - areas[-1]) / len(positive)
        influence[negative] += (beaten - areas[-1]) / len(negative)
    return (float(np.mean(areas)), influence * len(labels) / len(areas)) if areas else (None, None)


def rankings(
    labels: np.ndarray, folds: np.ndarray, classes: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each class, its rows and the others, fold by fold: different models' scores are not on one scale."""
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        own = labels[rows]
        present = np.unique(own)
        for label in present[1:] if classes == 2 or len(present) == 1 else present:
            yield label, rows[own == label], rows[own != label]


def placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """DeLong's: the share of the others that each score exceeds, a tie counting as half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (
        2 * len(others)
    )


def confusion(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Counts of rows, by true class and then by predicted class."""
    classes = probabilities.shape[1]
    cells = labels.astype(np.int64) * classes + probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


# scikit-learn has these two, but takes a second to import, and milliseconds a call to check its input.
def _f1(probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Measured:
    counts = confusion(probabilities, labels)
    mentions = counts.sum(axis=0) + counts.sum(axis=1)
    by_class = 2 * counts.diagonal() / np.maximum(mentions, 1)
    return float(by_class[1] if len(counts) == 2 else by_class[mentions > 0].mean()), None


def _mcc(probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Measured:
    counts = confusion(probabilities, labels).astype(np.float64)
    true, predicted, rows = counts.sum(axis=1), counts.sum(axis=0), len(labels)
    spread = np.sqrt((rows**2 - true @ true) * (rows**2 - predicted @ predicted))
    return float((counts.trace() * rows - true @ predicted) / spread) if spread else 0.0, None


@dataclass(frozen=True, eq=False)
class Metric:
    name: str  # as in `report.metrics`
    word: str
    sign: int  # +1 where more is better
    measure: Callable[[np.ndarray, np.ndarray, np.ndarray], Measured]
    margin: float | None = None  # the default for equivalence; None: a score only, with no verdicts
    # What a row gives: 0 or 1 (the score is then shown in per cent), a number between them, or any number.
    values: Literal["yes or no", "fraction", "unbounded"] = "fraction"
    # Where classes weigh the same: a row of a class of n rows can move the score by this over classes x n.
    class_reach: int = 0
    within_folds: bool = False

    @property
    def column(self) -> str:
        return f"test_{self.name}"

    def score(
        self, probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray | None = None
    ) -> float | None:
        return self.measure(probabilities, labels, np.zeros(len(labels), int) if folds is None else folds)[0]


LOSS = Metric("loss", "loss", -1, _loss, 0.01, "unbounded")
ACCURACY = Metric("accuracy", "accuracy", +1, _accuracy, 0.01, "yes or no")
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", +1, _balanced_accuracy, 0.01, "yes or no", class_reach=1
)
AUROC = Metric("auroc", "AUROC", +1, _auroc, 0.01, class_reach=2, within_folds=True)
F1 = Metric("f1", "F1", +1, _f1)  # of class 1 with two classes, macro with more
MCC = Metric("mcc", "MCC", +1, _mcc)

METRICS = {metric.name: metric for metric in (LOSS, ACCURACY, BALANCED_ACCURACY, AUROC, F1, MCC)}


def scores(
    probabilities: np.ndarray, labels: np.ndarray, folds: np.ndarray | None = None
) -> dict[str, float | None]:
    """Every metric's score, by its column in the store."""
    return {metric.column: metric.score(probabilities, labels, folds) for metric in METRICS.values()}
