"""Copies, groups, folds and the metrics that weigh classes, against textbook formulas."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from qtlbench.analysis.statistics.examples import Examples
from qtlbench.heads.training.metrics import ACCURACY, AUROC, BALANCED_ACCURACY, LOSS

from ..simulated import FAIR_HEADS, THREE, assemble, fair, findings_of, grid, is_head, simulate, stored

EVERY = ["accuracy", "loss", "balanced_accuracy", "auroc"]


def repeated(study, rows):
    return replace(
        study,
        probabilities=lambda key: study.probabilities(key)[rows],
        **{name: getattr(study, name)[rows] for name in ("test_labels", "test_groups", "test_folds")},
    )


@pytest.mark.parametrize("examples", [8, 200])
def test_a_hundred_copies_of_each_example_tell_no_more_than_one(examples):
    study = simulate(grid(THREE), examples, gain=is_head("ry", 0.1))
    once, often = (
        findings_of(s, metrics=EVERY) for s in (study, repeated(study, np.arange(100 * examples) // 100))
    )
    for few, many in zip(once.primary + once.fits, often.primary + often.fits, strict=True):
        assert (many.interval and vars(many.interval)) == pytest.approx(
            few.interval and vars(few.interval), 1e-4
        )
    assert (often.primary[0].interval.detectable > 0.7) == (examples == 8)


def test_the_variance_over_groups_is_the_cluster_robust_one():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), rng.integers(1, 9, 30))
    labels, zeros = rng.integers(2, size=len(groups)), np.zeros(len(groups), int)
    probabilities = rng.dirichlet([1, 1], len(groups))
    losses = -np.log(probabilities[np.arange(len(groups)), labels])
    sums, shares = np.bincount(groups, losses - losses.mean()), np.bincount(groups) / len(groups)
    units = Examples(labels, 7 * groups, zeros).scorer(LOSS).by_unit(probabilities)
    assert stats.sem(units) ** 2 == pytest.approx(np.sum(sums**2 / (1 - shares)) / len(groups) ** 2, rel=1e-3)


def test_one_large_group_counts_for_less_than_its_rows():
    groups = np.concatenate([np.zeros(100, int), np.arange(1, 101)])
    zeros = np.zeros(200, int)
    assert Examples(zeros, groups, zeros).scorer(ACCURACY).evidence.freedom == pytest.approx(
        200**2 / 10100 - 1
    )


def delong_variance(first, second, labels):
    """Of the difference of two areas, from the paper's definition."""
    kernel = [np.heaviside(s[labels == 1, None] - s[labels == 0], 0.5) for s in (first, second)]
    gap = kernel[0] - kernel[1]
    return stats.sem(gap.mean(axis=1)) ** 2 + stats.sem(gap.mean(axis=0)) ** 2


@pytest.mark.parametrize("folds", [1, 4])
def test_with_seeds_that_agree_the_interval_of_auroc_is_delongs(folds):
    rng = np.random.default_rng(0)
    labels, fold = (np.arange(1200) < 400).astype(int), np.arange(1200) % folds
    heads = {head: stats.norm.cdf(labels + rng.normal(size=1200)).round(2).clip(0.01, 0.99) for head in THREE}
    rows = [
        stored(
            run, np.stack([1 - heads[run["spec"].head], heads[run["spec"].head]], axis=1), labels, folds=fold
        )
        for run in grid(THREE, [4])
    ]
    study = assemble(rows, labels, test_folds=fold, controls={"ry": ["classical"]})
    (found,) = findings_of(study, metrics=["auroc"]).primary
    variances = [
        delong_variance(heads["ry"][fold == f], heads["classical"][fold == f], labels[fold == f])
        for f in range(folds)
    ]
    expected = stats.t.isf(0.025, 400 - folds) * np.sqrt(sum(variances)) / folds
    assert found.interval.half_width == pytest.approx(expected, rel=1e-5)


def test_the_error_of_balanced_accuracy_is_that_of_a_mean_of_recalls():
    rng = np.random.default_rng(0)
    labels, probabilities = rng.choice(3, 300, p=[0.7, 0.2, 0.1]), rng.dirichlet([1, 1, 1], 300)
    right = probabilities.argmax(axis=1) == labels
    scorer = Examples(labels, np.arange(300), np.zeros(300, int)).scorer(BALANCED_ACCURACY)
    assert stats.sem(scorer.by_unit(probabilities)) ** 2 == pytest.approx(
        sum(stats.sem(right[labels == label]) ** 2 for label in range(3)) / 9
    )
    assert scorer.evidence.freedom == np.bincount(labels).min() - 1


def test_very_uneven_classes_change_the_default_metrics_but_not_under_the_thesis():
    uneven = {"shares": [0.98, 0.02], "train_counts": [980, 20]}
    findings = findings_of(fair(grid(FAIR_HEADS), 5000, gain=is_head("ry", 0.5), **uneven))
    assert findings.results.metrics == [AUROC, BALANCED_ACCURACY]
    assert findings.conclusion.answer == "Yes."
    assert findings_of(simulate(grid(THREE), **uneven)).results.metrics == [ACCURACY, LOSS]


def test_a_class_with_one_test_example_gives_no_interval_that_weighs_classes():
    study = fair(grid(FAIR_HEADS), 60, train_counts=[980, 20])
    study = replace(study, test_labels=(np.arange(60) == 0).astype(int))
    assert findings_of(study).results.metrics == [ACCURACY, LOSS]
    assert {c.obstacle for c in findings_of(study, metrics="auroc").primary} == {"few examples"}
