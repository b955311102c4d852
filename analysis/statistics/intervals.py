"""Intervals for a weighted sum of runs' scores, with both the seeds and the test examples as random.

A difference, a slope and a line's value at some width are all such sums. The variance is that of a
two-way random-effects model, seeds by examples. Each of its two components gets the t quantile of its own
degrees of freedom (Banerjee's interval): with six seeds, a pooled quantile is too small in the far tails
that simultaneous intervals reach.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from qtlbench.heads.training.metrics import Metric

ALPHA = 0.05
POWER = 0.8
ROUNDING = 1e-12


class Evidence(NamedTuple):
    """How much the test examples can tell about one metric."""

    freedom: float  # 0: they are too few for an interval
    step: float  # the weight of one more example of the rarest kind


@dataclass(frozen=True)
class Interval:
    value: float
    half_width: float
    detectable: float  # the true value that would be told from zero with probability POWER
    seed_share: float  # of the squared half-width; the rest is due to the test examples
    limit: float = inf  # the true value cannot be further from zero

    @property
    def low(self) -> float:
        return max(self.value - self.half_width, -self.limit)

    @property
    def high(self) -> float:
        return min(self.value + self.half_width, self.limit)

    @property
    def excludes_zero(self) -> bool:
        return abs(self.value) > self.half_width


@dataclass(frozen=True)
class Estimate:
    value: float
    seed_variance: float  # over seeds, on this test set
    example_variance: float  # over test sets, with these seeds
    overlap: float  # the seed-by-example interaction, which each of the two contains
    seed_freedom: float
    evidence: Evidence
    unseen: float = 0.0  # what one example of a kind that the test set missed could add
    yes_or_no: bool = False
    limit: float = inf

    def guarded(self, metric: Metric, largest_difference: float) -> Estimate:
        """Allow for disagreements too rare to have been seen, which a claim of equivalence must."""
        # One more disagreement each way, as in Bonett and Price's interval for paired proportions.
        # AUROC keeps DeLong's variance: the rule of three alone guards it.
        size = {"yes or no": 1.0, "fraction": 0.0, "unbounded": largest_difference}[metric.values]
        return replace(
            self,
            example_variance=self.example_variance + 2 * (size * self.evidence.step) ** 2,
            unseen=self.evidence.step,
            yes_or_no=metric.values == "yes or no",
            limit=inf if metric.values == "unbounded" else 1.0,
        )

    def interval(self, alpha: float) -> Interval:
        """Two-sided, at the confidence 1 - alpha."""
        over_seeds = stdtrit(self.seed_freedom, 1 - alpha / 2)
        over_examples = stdtrit(self.evidence.freedom, 1 - alpha / 2)
        seeds = over_seeds**2 * self.seed_variance
        examples = over_examples**2 * max(self.example_variance - self.overlap, 0.0)
        half_width = max(
            sqrt(seeds + examples),
            over_examples * sqrt(self.example_variance),  # the seeds may agree by chance
            self.unseen * (log(2 / alpha) if self.yes_or_no else 3),  # the rule of three
        )
        error = sqrt(max(self.seed_variance - self.overlap, 0.0) + self.example_variance)
        detectable = half_width + stdtrit(self.seed_freedom, POWER) * error
        share = seeds / half_width**2 if half_width else 0.0
        return Interval(
            self.value, float(half_width), min(float(detectable), self.limit), float(share), self.limit
        )


def estimate(
    scores: np.ndarray, weights: np.ndarray, runs: Iterable[tuple[int, int]], evidence: Evidence
) -> Estimate | None:
    """The sum over runs of weight times mean score; None where its uncertainty cannot be known.

    `scores` is (runs, test units), and `runs` holds each one's (qubits, seed). Runs of one width must have
    one weight. Runs of one seed may be correlated in any way, and widths may have different seeds.
    """
    widths, seeds = (np.unique(axis, return_inverse=True)[1] for axis in zip(*runs, strict=True))
    counts = np.bincount(widths)
    repeats = counts[widths]
    examples = scores.shape[1]
    if counts.max() < 2 or not evidence.freedom:
        return None

    # Row s of `pull` is seed s's part in the sum: its runs' departures from their widths' means.
    in_seed = np.arange(seeds.max() + 1)[:, None] == seeds
    in_width = np.arange(len(counts))[:, None] == widths
    departure = in_seed - (in_seed @ in_width.T.astype(float) / counts)[:, widths]
    pull = departure * weights * np.sqrt(repeats / np.maximum(repeats - 1, 1))
    pulls = pull @ scores
    seed_variance = np.square(pulls.mean(axis=1)).sum()

    # A lone run shows no spread of its own, and borrows that of the other widths.
    means = scores.mean(axis=1)
    residuals = means - (np.bincount(widths, means) / counts)[widths]
    spread = np.square(residuals).sum() / (counts - 1).sum()
    seed_variance += spread * np.square(in_seed @ (np.abs(weights) * (repeats == 1))).sum()

    # Bell and McCaffrey's degrees of freedom: seeds - 1 when every width has the same seeds.
    gram = pull @ pull.T
    freedom = np.trace(gram) ** 2 / np.square(gram).sum() if gram.any() else counts.max() - 1
    combined = weights @ scores
    return Estimate(
        value=float(combined.mean()),
        seed_variance=float(seed_variance),
        example_variance=float(combined.var(ddof=1) / examples),
        overlap=float(pulls.var(axis=1, ddof=1).sum() / examples),
        seed_freedom=float(freedom),
        evidence=evidence,
    )


def varying(found: Estimate | None) -> Estimate | None:
    """None for scores without any spread, from which no uncertainty can be read."""
    return found if found and found.seed_variance + found.example_variance > ROUNDING**2 else None


def simultaneous_alpha(family: Iterable[Estimate | None]) -> float:
    """Bonferroni's level, at which all the family's intervals hold together."""
    return ALPHA / max(sum(member is not None for member in family), 1)
