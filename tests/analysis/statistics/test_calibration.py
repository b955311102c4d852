"""Error rates on seeded simulated studies. QTL_STUDIES sets their number; `pytest -s` prints the rates."""

import os
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import softmax

from qtlbench.analysis.settings import ReportSettings
from qtlbench.analysis.statistics.examples import Examples
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import arrange
from qtlbench.heads.training.metrics import ACCURACY, AUROC, BALANCED_ACCURACY, LOSS

from ..simulated import grid, simulate

SIGNAL = 0.5  # the mean logit of the right class, whose spread over examples is 1


class Noise(NamedTuple):
    """Standard deviations of the right class's logit. 0.03 is about one point of accuracy."""

    taste: float  # a head's own view of an example
    jitter: float  # a run's own view of an example
    seed: float  # a head's luck with a seed, the same at every width; each run has half as much again

    def truth(self, metric, gain):
        spread = np.sqrt(1 + self.taste**2 + self.jitter**2 + 1.25 * self.seed**2)
        if metric == ACCURACY:
            return stats.norm.cdf((SIGNAL + gain) / spread)
        nodes, weights = np.polynomial.hermite_e.hermegauss(60)
        return weights @ np.logaddexp(0, -(SIGNAL + gain + spread * nodes)) / weights.sum()

    def gain_for(self, metric, improvement):
        def shortfall(gain):
            return metric.sign * (self.truth(metric, gain) - self.truth(metric, 0)) - improvement

        return optimize.brentq(shortfall, -3, 3)


NOISES = {
    "heads nearly agree": Noise(0.002, 0.002, 0.0003),
    "small seed noise": Noise(0.1, 0.1, 0.002),
    "middling seed noise": Noise(0.02, 0.05, 0.01),
    "dominant seed noise": Noise(0.02, 0.05, 0.15),
}
HEADS = ("classical", "encoding-only", "ry")
RAGGED = grid(HEADS, (2,), 6) + grid(HEADS, (4,), 3) + grid(HEADS, (6,), 5) + grid(HEADS, (8,), 1)
DESIGNS = {"six seeds": grid(HEADS), "three seeds": grid(HEADS, seeds=3), "ragged": RAGGED}


def studies(many, design, examples, noise, gain=0.0):
    """Each has a new test set and new seeds; `ry` is ahead of its controls by `gain`."""
    study = arrange(simulate(DESIGNS[design], examples=8), ReportSettings())
    head = study.runs["head"].replace_strict(HEADS, range(3)).to_numpy()
    seed = study.runs["seed"].to_numpy()
    rng = np.random.default_rng(examples)
    tested = Examples(np.zeros(examples, int), np.arange(examples), np.zeros(examples, int))
    study = replace(study, scorers={metric: tested.scorer(metric) for metric in study.metrics})

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    for _ in range(many):
        luck = noise.seed * (normal(3, 6)[head, seed] + normal(len(head)) / 2) + np.float32(gain) * (
            head == 2
        )
        logits = SIGNAL + normal(examples) + noise.taste * normal(3, examples)[head] + luck[:, None]
        logits += noise.jitter * normal(len(head), examples)
        scores = {ACCURACY: (logits > 0).astype(np.float32), LOSS: np.log1p(np.exp(-logits))}
        means = {metric.column: scores[metric].mean(axis=1, dtype=float) for metric in scores}
        yield replace(study, scores=scores, table=study.table.with_columns(**means))


def primary(study):
    return Findings(study).primary


def assert_rare(what, happened):
    """Fails when so many would be a one-in-a-hundred event at a true rate of 5%."""
    print(f"\n{what}: {np.mean(happened):.3f} of {len(happened)}", end=" ")
    assert sum(happened) <= stats.binom.ppf(0.99, len(happened), 0.05)


def check_no_difference(many, design, examples, noise):
    claims = []
    for study in studies(many, design, examples, NOISES[noise]):
        families = primary(study), Findings(study).by_width
        claims.append([any(c.verdict in ("better", "worse") for c in family) for family in families])
        claims[-1].append(any(c.interval.excludes_zero for c in families[0]))
    for family, happened in zip(
        ("all widths", "by width", "zero excluded"), np.transpose(claims), strict=True
    ):
        assert_rare(f"false difference, {family}, {design}, {examples}, {noise}", happened)


def check_at_the_margin(many, design, examples, noise, metric, improvement):
    drawn = studies(many, design, examples, NOISES[noise], NOISES[noise].gain_for(metric, improvement))
    claims = [any(c.verdict == "equivalent" for c in primary(s) if c.metric == metric) for s in drawn]
    assert_rare(f"false equivalence, {metric.word} {improvement:+}, {design}, {examples}, {noise}", claims)


def how_many(examples):
    return int(os.environ.get("QTL_STUDIES", 10 if examples > 2000 else 60))


SIZES = (153, 1156, 25_000)
SCENARIOS = [("six seeds", examples, noise) for examples in SIZES for noise in NOISES] + [
    (design, 1156, noise) for design in ("three seeds", "ragged") for noise in list(NOISES)[1::2]
]


@pytest.mark.parametrize("noise", ["small seed noise", "dominant seed noise"])
def test_errors_are_rare_in_a_few_studies(noise):
    check_no_difference(80, "six seeds", 1156, noise)
    check_at_the_margin(80, "six seeds", 1156, noise, ACCURACY, 0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("design", "examples", "noise"), SCENARIOS)
def test_no_true_difference_is_rarely_called_better_or_worse(design, examples, noise):
    check_no_difference(how_many(examples), design, examples, noise)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "improvement"), [(ACCURACY, 0.01), (LOSS, -0.01)], ids=["accuracy", "loss"]
)
@pytest.mark.parametrize(("design", "examples", "noise"), SCENARIOS)
def test_a_difference_at_the_margin_is_rarely_called_equivalent(design, examples, noise, metric, improvement):
    check_at_the_margin(how_many(examples), design, examples, noise, metric, improvement)


@pytest.mark.slow
@pytest.mark.parametrize("design", ["six seeds", "ragged"])
@pytest.mark.parametrize("noise", list(NOISES)[1::2])
def test_flat_scores_rarely_show_a_trend_or_a_crossover(design, noise):
    sloped, crossed = [], []
    for study in studies(how_many(1156), design, 1156, NOISES[noise]):
        sloped.append(any(fit.trend != "not established" for fit in Findings(study).fits))
        crossed.append(any(found.qubits for found in Findings(study).crossovers))
    assert_rare(f"false trend, {design}, {noise}", sloped)
    assert_rare(f"false crossover, {design}, {noise}", crossed)


@pytest.mark.parametrize(
    ("examples", "noise", "points"),
    [
        (153, "small seed noise", 10),
        (1156, "small seed noise", 3),
        (25_000, "small seed noise", 2),
        (153, "dominant seed noise", 22),
        (1156, "dominant seed noise", 20),
        (25_000, "dominant seed noise", 20),
    ],
)
def test_a_clear_difference_is_found(examples, noise, points):
    many = int(os.environ.get("QTL_STUDIES", 15))
    drawn = studies(
        many, "six seeds", examples, NOISES[noise], NOISES[noise].gain_for(ACCURACY, points / 100)
    )
    found = np.mean([c.verdict == "better" for s in drawn for c in primary(s) if c.metric == ACCURACY])
    print(f"\nfound {points} points, {examples}, {noise}: {found:.3f} of {many}", end=" ")
    assert found >= 0.8


def test_the_detectable_difference_is_found_about_four_times_in_five():
    noise = NOISES["small seed noise"]
    sizes = [primary(study)[0].interval.detectable for study in studies(20, "six seeds", 1156, noise)]
    drawn = studies(100, "six seeds", 1156, noise, noise.gain_for(ACCURACY, np.mean(sizes)))
    assert 0.65 <= np.mean([primary(study)[0].verdict == "better" for study in drawn]) <= 0.95


class Layout(NamedTuple):
    """Of a test set."""

    rows: int
    shares: tuple = (0.5, 0.5)
    group_rows: float = 1  # on average; the sizes are skewed, and a group's rows have one label
    folds: int = 1


LAYOUTS = {
    "plain": Layout(300),
    "groups": Layout(600, group_rows=10),
    "few groups": Layout(400, group_rows=20),
    "folds": Layout(300, folds=5),
    "groups and folds": Layout(900, (0.7, 0.3), 8, 5),
    "98% negatives, folds": Layout(1500, (0.98, 0.02), folds=5),
    "four classes, groups and folds": Layout(800, (0.4, 0.3, 0.2, 0.1), 4, 5),
}


def null_studies(many, layout):
    """Three heads that are equally good. Each has its own view of each group, which its rows share."""
    template = arrange(simulate(grid(HEADS, [4]), examples=8), ReportSettings())
    head = template.runs["head"].replace_strict(HEADS, range(3)).to_numpy()
    rng, classes = np.random.default_rng(layout.rows), len(layout.shares)
    for _ in range(many):
        count = round(layout.rows / layout.group_rows)
        groups = np.repeat(np.arange(count), rng.geometric(1 / layout.group_rows, count))
        labels = np.searchsorted(np.cumsum(layout.shares), (np.arange(count) + 0.5) / count)[groups]
        tested = Examples(labels, groups, groups % layout.folds)
        views = rng.normal(size=(count, classes)) + 0.5 * rng.normal(size=(3, count, classes))
        logits = views[head][:, groups] + 0.2 * rng.normal(size=(len(head), len(groups), classes))
        logits += (1.2 + 0.02 * rng.normal(size=(len(head), 1, 1))) * np.eye(classes)[labels]
        runs = softmax(logits, axis=2)
        scorers = {metric: tested.scorer(metric) for metric in (AUROC, BALANCED_ACCURACY, ACCURACY, LOSS)}
        scores = {metric: np.array(list(map(scorer.by_unit, runs))) for metric, scorer in scorers.items()}
        means = {m.column: np.array([m.score(run, labels, tested.folds) for run in runs]) for m in scorers}
        table = template.table.with_columns(**means)
        # Each metric alone is the smallest family, whose intervals are the narrowest.
        yield {m: replace(template, scorers={m: scorers[m]}, scores=scores, table=table) for m in scorers}


@pytest.mark.parametrize(
    "layout", [pytest.param(name, marks=[pytest.mark.slow] * (name != "groups")) for name in LAYOUTS]
)
def test_every_metric_keeps_its_level_with_groups_and_folds(layout):
    claims = defaultdict(list)
    for by_metric in null_studies(int(os.environ.get("QTL_STUDIES", 40)), LAYOUTS[layout]):
        for metric, study in by_metric.items():
            claims[metric].append(any(c.interval.excludes_zero for c in primary(study)))
    for metric, happened in claims.items():
        assert_rare(f"false difference, {metric.word}, {layout}", happened)
