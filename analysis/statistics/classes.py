"""How a cell's runs treat each class: confusion, recall and ROC curves, as means over its seeds."""

from collections.abc import Iterator

import numpy as np

from qtlbench.analysis.statistics.results import Results
from qtlbench.analysis.statistics.summaries import Group
from qtlbench.heads.training.metrics import confusion, placements, rankings

FALSE_POSITIVE_RATES = np.linspace(0, 1, 401)


def _probabilities(results: Results, cell: Group) -> Iterator[np.ndarray]:
    return map(results.given.probabilities, cell.variant.runs.filter(qubits=cell.widths[0])["key"])


def mean_confusion(results: Results, cell: Group) -> np.ndarray:
    """Test rows by true class, and then by predicted class."""
    return np.mean([confusion(p, results.examples.labels) for p in _probabilities(results, cell)], axis=0)


def row_shares(counts: np.ndarray) -> np.ndarray:
    """Its diagonal is each class's recall. A class without test rows has NaN."""
    rows = counts.sum(axis=1, keepdims=True)
    return counts / np.where(rows, rows, np.nan)


def mean_roc(results: Results, cell: Group) -> np.ndarray | None:
    """The true-positive rate at each of FALSE_POSITIVE_RATES, averaged over what AUROC is."""
    tasks = list(rankings(results.examples.labels, results.examples.folds, len(results.given.classes)))
    rates = []
    for probabilities in _probabilities(results, cell):
        for label, positive, negative in tasks:
            alarms = np.sort(1 - placements(probabilities[positive, label], probabilities[negative, label]))
            rates.append(np.searchsorted(alarms, FALSE_POSITIVE_RATES, "right") / len(alarms))
    return np.mean(rates, axis=0) if rates else None
