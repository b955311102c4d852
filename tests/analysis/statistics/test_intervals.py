import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from qtlbench.analysis.statistics.intervals import Evidence, estimate

seeded = settings(derandomize=True, max_examples=40, deadline=None)


def mean_of(scores, pairs):
    examples = scores.shape[1]
    return estimate(scores, np.full(len(pairs), 1 / len(pairs)), pairs, Evidence(examples - 1, 1 / examples))


@seeded
@given(widths=st.integers(1, 4), seeds=st.integers(2, 8), examples=st.integers(2, 40))
def test_components_are_the_mean_squares_of_a_two_way_anova(widths, seeds, examples):
    scores = np.random.default_rng(examples).normal(size=(widths, seeds, examples))
    found = mean_of(scores.reshape(-1, examples), list(np.ndindex(widths, seeds)))

    table = scores.mean(axis=0)
    residual = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    assert found.value == pytest.approx(table.mean())
    assert found.seed_variance == pytest.approx(stats.sem(table.mean(axis=1)) ** 2)
    assert found.example_variance == pytest.approx(stats.sem(table.mean(axis=0)) ** 2)
    assert found.overlap == pytest.approx((residual**2).sum() / (seeds - 1) / (examples - 1) / table.size)
    assert found.seed_freedom == pytest.approx(seeds - 1)


@pytest.mark.parametrize("shape", [(6, 1), (1, 50)], ids=["only seeds vary", "only examples vary"])
def test_one_source_of_noise_gives_students_interval(shape):
    values = np.random.default_rng(0).normal(size=shape)
    interval = mean_of(np.broadcast_to(values, (6, 50)), [(4, seed) for seed in range(6)]).interval(0.05)
    expected = stats.ttest_1samp(values.ravel(), 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(expected)
    assert interval.seed_share == pytest.approx(float(shape[0] > 1))


@seeded
@given(st.sets(st.tuples(st.integers(1, 4), st.integers(0, 5)), min_size=5))
def test_differences_between_widths_are_not_mistaken_for_seed_noise(design):
    pairs = sorted(design)
    scores = np.random.default_rng(1).normal(size=(len(pairs), 20))
    plain, shifted = (mean_of(scores + step * np.array(pairs)[:, :1], pairs) for step in (0, 10))
    assert shifted.interval(0.05).half_width == pytest.approx(plain.interval(0.05).half_width)


def test_seed_variance_is_unbiased_on_a_ragged_design():
    pairs = [(qubits, seed) for qubits, seeds in enumerate((6, 3, 2, 1)) for seed in range(seeds)]
    rng = np.random.default_rng(2)
    found = [mean_of(np.repeat(rng.normal(size=(12, 1)), 2, axis=1), pairs) for _ in range(2000)]
    assert np.mean([one.seed_variance for one in found]) == pytest.approx(1 / 12, rel=0.06)


def test_one_seed_or_one_example_gives_no_estimate():
    assert mean_of(np.eye(2), [(2, 0), (4, 0)]) is None
    assert mean_of(np.ones((2, 1)), [(2, 0), (2, 1)]) is None
