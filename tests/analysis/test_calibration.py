"""Error rates on seeded simulated studies. QTL_STUDIES sets their number; `pytest -s` prints the rates."""

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize, stats

from qtlbench.analysis.settings import ReportSettings
from qtlbench.analysis.statistics import trends
from qtlbench.analysis.statistics.results import ACCURACY, LOSS, METRICS, arrange
from qtlbench.analysis.statistics.verdicts import by_width, compare, primary_questions

from .simulated import grid, simulate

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

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    for _ in range(many):
        luck = noise.seed * (normal(3, 6)[head, seed] + normal(len(head)) / 2) + np.float32(gain) * (
            head == 2
        )
        logits = SIGNAL + normal(examples) + noise.taste * normal(3, examples)[head] + luck[:, None]
        logits += noise.jitter * normal(len(head), examples)
        scores = {ACCURACY: (logits > 0).astype(np.float32), LOSS: np.log1p(np.exp(-logits))}
        means = {metric.column: scores[metric].mean(axis=1, dtype=float) for metric in METRICS}
        yield replace(study, scores=scores, runs=study.runs.with_columns(**means))


def primary(study):
    return compare(study, primary_questions(study))


def assert_rare(what, happened):
    """Fails when so many would be a one-in-a-hundred event at a true rate of 5%."""
    print(f"\n{what}: {np.mean(happened):.3f} of {len(happened)}", end=" ")
    assert sum(happened) <= stats.binom.ppf(0.99, len(happened), 0.05)


def check_no_difference(many, design, examples, noise):
    claims = []
    for study in studies(many, design, examples, NOISES[noise]):
        questions = primary_questions(study)
        families = compare(study, questions), compare(study, by_width(questions))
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
    return int(os.environ.get("QTL_STUDIES", 30 if examples > 2000 else 150))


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
        sloped.append(any(fit.trend != "not established" for fit in trends.fits(study)))
        crossed.append(any(found.qubits for found in trends.crossovers(study, primary_questions(study))))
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
