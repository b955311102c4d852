"""Straight lines against the width: fits, their extrapolation to wide circuits, and crossovers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from qtlbench.analysis.statistics.intervals import (
    ROUNDING,
    Estimate,
    Evidence,
    Interval,
    estimate,
    simultaneous_alpha,
    varying,
)
from qtlbench.analysis.statistics.questions import Question
from qtlbench.analysis.statistics.results import Pair, Results, Variant, widths_of
from qtlbench.analysis.statistics.verdicts import BETTER, NOT_ENOUGH_DATA, WORSE, Comparison, differences
from qtlbench.heads.catalogue import MAX_QUBITS
from qtlbench.heads.training.metrics import Metric

THESIS_WIDTH = 18
ALL_RUNS = "all runs"
INTACT = "not collapsed"
NARROW = f"up to {THESIS_WIDTH} qubits"
NARROW_INTACT = f"{NARROW}, {INTACT}"
NO_TREND = "not established"
NO_CROSSOVER = "none supported"
FEWEST_WIDTHS = 4  # for a crossover: fewer cannot show whether the lines are straight
FURTHEST = 2  # times the widest width: how far out a crossover may lie

_IS_NARROW = pl.col("qubits") <= THESIS_WIDTH
SUBSETS = {
    ALL_RUNS: pl.lit(True),
    INTACT: ~pl.col("collapsed"),
    NARROW: _IS_NARROW,
    NARROW_INTACT: _IS_NARROW & ~pl.col("collapsed"),
}


class Line(NamedTuple):
    slope: float
    intercept: float
    slope_se: float | None
    p_value: float | None


def least_squares(widths: np.ndarray, values: np.ndarray) -> Line | None:
    if len(set(widths)) < 2 or np.isnan(values).any():
        return None
    if np.ptp(values) < ROUNDING:
        return Line(0.0, float(values[0]), None, None)
    from scipy.stats import linregress  # a second to import, which the answer alone does not need

    fit = linregress(widths, values)
    errors = (float(fit.stderr), float(fit.pvalue)) if len(values) > 2 else (None, None)
    return Line(float(fit.slope), float(fit.intercept), *errors)


def _slope_weights(pairs: list[Pair]) -> np.ndarray:
    centred = np.array(pairs)[:, 0] - np.mean(pairs, axis=0)[0]
    return centred / np.square(centred).sum()


def _line_weights(pairs: list[Pair], qubits: float) -> np.ndarray:
    """The weights that give the fitted line's value at this width."""
    return 1 / len(pairs) + (qubits - np.mean(pairs, axis=0)[0]) * _slope_weights(pairs)


def _pairs(runs: pl.DataFrame) -> list[Pair]:
    return list(zip(runs["qubits"], runs["seed"], strict=True))


@dataclass(frozen=True)
class Fit:
    variant: Variant
    metric: Metric
    subset: str
    runs: int
    line: Line | None
    interval: Interval | None  # of the slope
    holds_without_collapsed: bool = True  # its trend

    @property
    def trend(self) -> str:
        if not self.interval:
            return NOT_ENOUGH_DATA
        return ("rises" if self.interval.value > 0 else "falls") if self.interval.excludes_zero else NO_TREND


def fits(results: Results) -> list[Fit]:
    """A subset appears only for the variants whose runs it changes. All slopes are one family."""
    family = []
    for variant in results.variants:
        subsets: dict[tuple[int, ...], tuple[str, pl.DataFrame]] = {}
        for subset, keep in SUBSETS.items() if variant.has_width else ():
            runs = variant.runs.filter(keep)
            subsets.setdefault(tuple(runs["row"]), (subset, runs))
        for metric, (rows, (subset, runs)) in product(results.metrics, subsets.items()):
            line = least_squares(runs["qubits"].to_numpy(), runs[metric.column].to_numpy())
            slope = _slope(
                results.scores_of(metric, list(rows)), _pairs(runs), results.scorers[metric].evidence
            )
            family.append((Fit(variant, metric, subset, len(rows), line, None), slope))
    alpha = simultaneous_alpha(slope for _, slope in family)
    made = [replace(fit, interval=slope.interval(alpha)) if slope else fit for fit, slope in family]
    intact = {(fit.variant, fit.metric): fit.trend for fit in made if fit.subset == INTACT}
    return [
        replace(fit, holds_without_collapsed=intact.get((fit.variant, fit.metric), fit.trend) == fit.trend)
        for fit in made
    ]


def _slope(scores: np.ndarray, pairs: list[Pair], evidence: Evidence) -> Estimate | None:
    if len(widths_of(pairs)) < 2:
        return None
    return varying(estimate(scores, _slope_weights(pairs), pairs, evidence))


class Extrapolation(NamedTuple):
    variant: Variant
    metric: Metric
    qubits: int
    predicted: float
    measured: float
    interval: Interval | None  # of measured minus predicted


def extrapolations(results: Results) -> list[Extrapolation]:
    """Each measured wide point beside what the line through the thesis's widths predicts for it."""
    family = []
    for variant in results.variants:
        narrow = _pairs(variant.runs.filter(_IS_NARROW))
        if len(widths_of(narrow)) < 2:
            continue
        for qubits in (width for width in variant.widths if width > THESIS_WIDTH):
            wide = _pairs(variant.runs.filter(qubits=qubits))
            line = _line_weights(narrow, qubits)
            weights = np.concatenate([-line, np.full(len(wide), 1 / len(wide))])
            for metric in results.metrics:
                scores = results.scores_of(metric, [variant.rows[pair] for pair in narrow + wide])
                predicted = float(line @ scores[: len(narrow)].mean(axis=1))
                point = Extrapolation(variant, metric, qubits, predicted, scores[len(narrow) :].mean(), None)
                gap = estimate(scores, weights, narrow + wide, results.scorers[metric].evidence)
                family.append((point, varying(gap)))
    alpha = simultaneous_alpha(gap for _, gap in family)
    return [point._replace(interval=gap.interval(alpha) if gap else None) for point, gap in family]


@dataclass(frozen=True)
class Crossover:
    question: Question
    metric: Metric
    subset: str
    finding: str
    qubits: float | None = None
    low: float | None = None  # None beside a crossover: the interval passes the end of the valid widths
    high: float | None = None


def crossovers(results: Results, questions: list[Question], by_width: list[Comparison]) -> list[Crossover]:
    """Where the line through the paired differences passes zero. Collapsed runs would invent one."""
    family = []
    for question in questions:
        pairs = question.pairs
        dead = np.logical_or(*(results.values("collapsed", rows) for rows in question.rows(pairs)))
        intact = [pair for pair, lost in zip(pairs, dead, strict=True) if not lost]
        narrow = [pair for pair in intact if pair[0] <= THESIS_WIDTH]
        subsets = {INTACT: intact} | ({NARROW_INTACT: narrow} if 0 < len(narrow) < len(intact) else {})
        for (subset, kept), metric in product(subsets.items(), results.metrics):
            slope = None
            if len(widths_of(kept)) >= FEWEST_WIDTHS:
                gaps = differences(results, question, metric, kept)
                slope = _slope(gaps, kept, results.scorers[metric].evidence)
            family.append((Crossover(question, metric, subset, NOT_ENOUGH_DATA), kept, slope))
    alpha = simultaneous_alpha(slope for *_, slope in family)
    return [
        _locate(results, asked, kept, slope, alpha, by_width) if slope else asked
        for asked, kept, slope in family
    ]


def _locate(
    results: Results,
    asked: Crossover,
    pairs: list[Pair],
    slope: Estimate,
    alpha: float,
    by_width: list[Comparison],
) -> Crossover:
    question, metric = asked.question, asked.metric
    unsupported = replace(asked, finding=NO_CROSSOVER)
    if not slope.interval(alpha).excludes_zero:
        return unsupported
    gaps = differences(results, question, metric, pairs)
    widths = [qubits for qubits, _ in pairs]
    crossing = float(np.mean(widths) - gaps.mean() / slope.value)
    score = _line_weights(pairs, crossing) @ results.values(metric.column, question.rows(pairs)[0])
    possible = score >= 0 and (score <= 1 or metric.values == "unbounded")
    ahead = slope.value * metric.sign > 0
    verdicts = {
        c.question.qubits or 0: c.verdict
        for c in by_width
        if (c.question._replace(qubits=None), c.metric) == (question, metric)
    }
    if not (possible and 1 <= crossing <= FURTHEST * max(widths) and _agrees(verdicts, crossing, ahead)):
        return unsupported

    # Fieller's interval: the widths at which the line cannot be told from zero.
    def clearance(qubits: float) -> float:
        line = estimate(gaps, _line_weights(pairs, qubits), pairs, slope.evidence) or slope
        return abs(line.value) - line.interval(alpha).half_width

    finding = "ahead above it" if ahead else "behind above it"
    if not min(widths) <= crossing <= max(widths):
        finding += " (extrapolated)"
    low, high = (_edge(clearance, crossing, end) for end in (1, MAX_QUBITS))
    return replace(asked, finding=finding, qubits=crossing, low=low, high=high)


def _agrees(verdicts: dict[int, str], crossing: float, ahead: bool) -> bool:
    """Whether, on each side that was measured, some width's verdict bears it out and none goes against it."""
    below = {verdict for qubits, verdict in verdicts.items() if qubits < crossing}
    above = {verdict for qubits, verdict in verdicts.items() if qubits > crossing}
    leading, trailing = (above, below) if ahead else (below, above)
    sides = ((leading, BETTER), (trailing, WORSE))
    return all(side & {BETTER, WORSE} == {expected} for side, expected in sides if side)


def _edge(clearance: Callable[[float], float], inside: float, end: float) -> float | None:
    from scipy.optimize import brentq

    if clearance(end) <= 0:
        return None
    return inside if clearance(inside) >= 0 else float(brentq(clearance, inside, end, xtol=1e-3))
