from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

from qtlbench.analysis.statistics.classes import FALSE_POSITIVE_RATES, mean_roc, row_shares
from qtlbench.analysis.statistics.summaries import mean_curve

from ..simulated import THESIS_HEADS, findings_of, full_grid, grid, simulate


def test_means_and_errors_equal_scipys():
    study = simulate(full_grid(), examples=50)
    findings = findings_of(study)
    assert len(findings.cells) == 109
    for group in findings.cells + findings.overall:
        runs = study.runs.filter(pl.col("qubits").is_in(group.widths), head=group.variant.head)
        assert group.n == len(runs)
        assert group.mean["test_loss"] == pytest.approx(np.mean(runs["test_loss"].to_numpy()))
        assert group.se["test_loss"] == (pytest.approx(stats.sem(runs["test_loss"])) if group.n > 1 else None)
    assert {(group.n, *group.widths) for group in findings.shared} == {(62, *range(7, 19))}


def test_the_best_width_is_chosen_on_validation_and_not_by_a_lone_seed():
    study = simulate(grid(["ry"], (2, 4, 6)) + grid(["ry"], [8], 1), gain=lambda run: run["spec"].qubits / 10)
    validation = {2: 0.6, 4: 0.7, 6: 0.5, 8: 0.9}
    study = replace(
        study, runs=study.runs.with_columns(kept_accuracy=pl.col("qubits").replace_strict(validation))
    )
    (chosen,) = findings_of(study).chosen
    assert chosen.widths == [4]


@pytest.mark.parametrize("counts", [[30, 10], [10, 30], [10, 30, 20]])
def test_the_majority_baseline_equals_scikit_learns(counts):
    study = simulate(grid(["linear"]), classes=len(counts), train_counts=counts)
    labels = study.test_labels
    predicted = np.full_like(labels, np.argmax(counts))
    shares = np.tile(counts / np.sum(counts), (len(labels), 1))
    majority = findings_of(study).majority
    assert majority["test_accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert majority["test_loss"] == pytest.approx(metrics.log_loss(labels, shares))
    average = "binary" if len(counts) == 2 else "macro"
    assert majority["test_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average=average))


def test_parameter_counts_are_the_thesiss():
    results = findings_of(simulate(grid(THESIS_HEADS, [7], 1))).results
    counts = [results.parameter_counts(variant, 7) for variant in results.variants]
    totals = [count.classical + count.quantum for count in counts]
    assert totals == [130 * 7, 130 * 7, 136 * 7, 270 * 7, 128 * 2**7 + 8 * 7, 8 * 7]


def test_recall_averages_to_accuracy():
    findings = findings_of(simulate(grid(["ry"]), classes=10))
    (cell,), counts = findings.chosen, findings.confusions["ry"]
    recall = row_shares(counts).diagonal()
    assert np.average(recall, weights=counts.sum(axis=1)) == pytest.approx(cell.mean["test_accuracy"])
    assert recall.mean() == pytest.approx(cell.mean["test_balanced_accuracy"])


@pytest.mark.parametrize("classes", [2, 3])
def test_the_area_under_the_drawn_curve_is_the_auroc(classes):
    findings = findings_of(simulate(grid(["ry"]), 900, classes, test_folds=np.arange(900) % 3))
    (cell,) = findings.chosen
    area = np.trapezoid(mean_roc(findings.results, cell), FALSE_POSITIVE_RATES)
    assert area == pytest.approx(cell.mean["test_auroc"], abs=0.002)


def test_a_run_that_stopped_early_keeps_its_last_value():
    runs = pl.DataFrame({"loss": [[4.0, 2.0], [4.0, 3.0, 1.0], [9.0]], "collapsed": [False, False, True]})
    assert list(mean_curve(runs, "loss")) == [4, 2.5, 1.5]
