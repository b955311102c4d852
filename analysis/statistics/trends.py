"""Straight lines against the width: fits, their extrapolation to wide circuits, and crossovers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import optimize, stats

from qtlbench.analysis.statistics.intervals import (
    ROUNDING,
    Estimate,
    Interval,
    estimate,
    simultaneous_alpha,
    varying,
)
from qtlbench.analysis.statistics.results import METRICS, Metric, Row, Study, Variant, scores_of
from qtlbench.analysis.statistics.verdicts import (
    NOT_ENOUGH_DATA,
    Pairs,
    Question,
    differences,
    paired,
    rows_at,
)
from qtlbench.heads.catalogue import MAX_QUBITS

THESIS_WIDTH = 18
ALL_RUNS = "all runs"
INTACT = "not collapsed"
NARROW = f"up to {THESIS_WIDTH} qubits"
NARROW_INTACT = f"{NARROW}, {INTACT}"
NO_TREND = "not established"
NO_CROSSOVER = "none supported"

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
    if len(set(widths)) < 2:
        return None
    if np.ptp(values) < ROUNDING:
        return Line(0.0, float(values[0]), None, None)
    fit = stats.linregress(widths, values)
    errors = (float(fit.stderr), float(fit.pvalue)) if len(values) > 2 else (None, None)
    return Line(float(fit.slope), float(fit.intercept), *errors)


def _slope_weights(pairs: Pairs) -> np.ndarray:
    centred = np.array(pairs)[:, 0] - np.mean(pairs, axis=0)[0]
    return centred / np.square(centred).sum()


def _line_weights(pairs: Pairs, qubits: float) -> np.ndarray:
    """The weights that give the fitted line's value at this width."""
    return 1 / len(pairs) + (qubits - np.mean(pairs, axis=0)[0]) * _slope_weights(pairs)


def _pairs(runs: pl.DataFrame) -> Pairs:
    return list(zip(runs["qubits"], runs["seed"], strict=True))


@dataclass(frozen=True)
class Fit:
    variant: Variant
    metric: Metric
    subset: str
    runs: int
    line: Line | None
    interval: Interval | None  # of the slope

    @property
    def trend(self) -> str:
        if not self.interval:
            return NOT_ENOUGH_DATA
        return ("rises" if self.interval.value > 0 else "falls") if self.interval.excludes_zero else NO_TREND

    def row(self, study: Study) -> Row:
        return {
            **study.columns(self.variant),
            "metric": self.metric.column,
            **(self.line._asdict() if self.line else dict.fromkeys(Line._fields)),
            "slope_low": self.interval and self.interval.low,
            "slope_high": self.interval and self.interval.high,
            "trend": self.trend,
            "n": self.runs,
            "subset": self.subset,
        }


def fits(study: Study) -> list[Fit]:
    """A subset appears only for the variants whose runs it changes. All slopes are one family."""
    family = []
    for variant in study.variants:
        subsets: dict[tuple[int, ...], tuple[str, pl.DataFrame]] = {}
        for subset, keep in SUBSETS.items() if variant.widths != [0] else ():
            runs = variant.runs.filter(keep)
            subsets.setdefault(tuple(runs["row"]), (subset, runs))
        for metric, (rows, (subset, runs)) in product(METRICS, subsets.items()):
            line = least_squares(runs["qubits"].to_numpy(), runs[metric.column].to_numpy())
            slope = _slope(scores_of(study, metric, list(rows)), _pairs(runs))
            family.append((Fit(variant, metric, subset, len(rows), line, None), slope))
    alpha = simultaneous_alpha(slope for _, slope in family)
    return [replace(fit, interval=slope.interval(alpha)) if slope else fit for fit, slope in family]


def _slope(scores: np.ndarray, pairs: Pairs) -> Estimate | None:
    if len({qubits for qubits, _ in pairs}) < 2:
        return None
    return varying(estimate(scores, _slope_weights(pairs), pairs))


class Extrapolation(NamedTuple):
    variant: Variant
    metric: Metric
    qubits: int
    predicted: float
    measured: float
    interval: Interval | None  # of measured minus predicted

    def row(self, study: Study) -> Row:
        return {
            **study.columns(self.variant),
            "qubits": self.qubits,
            "metric": self.metric.column,
            "predicted": self.predicted,
            "measured": self.measured,
            "difference": self.measured - self.predicted,
            "low": self.interval and self.interval.low,
            "high": self.interval and self.interval.high,
        }


def extrapolations(study: Study) -> list[Extrapolation]:
    """Each measured wide point beside what the line through the thesis's widths predicts for it."""
    family = []
    for variant in study.variants:
        narrow = _pairs(variant.runs.filter(_IS_NARROW))
        if len({qubits for qubits, _ in narrow}) < 2:
            continue
        for qubits in (width for width in variant.widths if width > THESIS_WIDTH):
            wide = _pairs(variant.runs.filter(qubits=qubits))
            line = _line_weights(narrow, qubits)
            weights = np.concatenate([-line, np.full(len(wide), 1 / len(wide))])
            for metric in METRICS:
                scores = scores_of(study, metric, rows_at(variant, narrow + wide))
                predicted = float(line @ scores[: len(narrow)].mean(axis=1))
                point = Extrapolation(variant, metric, qubits, predicted, scores[len(narrow) :].mean(), None)
                family.append((point, varying(estimate(scores, weights, narrow + wide))))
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

    @property
    def reach(self) -> str:
        low = f"{self.low:.1f}" if self.low else "under 1"
        high = f"{self.high:.1f}" if self.high else f"over {MAX_QUBITS:,}"
        return f"{low} to {high}" if self.qubits else ""

    def row(self, study: Study) -> Row:
        return {
            **study.columns(self.question.variant),
            "control": self.question.control,
            "metric": self.metric.column,
            "subset": self.subset,
            "crossover": self.qubits,
            "low": self.low,
            "high": self.high,
            "finding": self.finding,
        }


def crossovers(study: Study, questions: list[Question]) -> list[Crossover]:
    """Where the line through the paired differences passes zero. Collapsed runs would invent one."""
    collapsed = study.runs["collapsed"].to_numpy()
    family = []
    for question in questions:
        pairs = paired(question)
        dead = collapsed[rows_at(question.variant, pairs)] | collapsed[rows_at(question.against, pairs)]
        intact = [pair for pair, lost in zip(pairs, dead, strict=True) if not lost]
        narrow = [pair for pair in intact if pair[0] <= THESIS_WIDTH]
        subsets = {INTACT: intact} | ({NARROW_INTACT: narrow} if 0 < len(narrow) < len(intact) else {})
        for subset, kept in subsets.items():
            for metric in METRICS:
                slope = _slope(differences(study, question, metric, kept), kept)
                family.append((Crossover(question, metric, subset, NOT_ENOUGH_DATA), kept, slope))
    alpha = simultaneous_alpha(slope for *_, slope in family)
    return [_locate(study, asked, kept, slope, alpha) if slope else asked for asked, kept, slope in family]


def _locate(study: Study, asked: Crossover, pairs: Pairs, slope: Estimate, alpha: float) -> Crossover:
    names = (asked.question, asked.metric, asked.subset)
    if not slope.interval(alpha).excludes_zero:
        return Crossover(*names, NO_CROSSOVER)
    gaps = differences(study, asked.question, asked.metric, pairs)
    widths = [qubits for qubits, _ in pairs]
    crossing = float(np.mean(widths) - gaps.mean() / slope.value)
    if not 1 <= crossing <= MAX_QUBITS:
        return Crossover(*names, NO_CROSSOVER)

    # Fieller's interval: the widths at which the line cannot be told from zero.
    def clearance(qubits: float) -> float:
        line = estimate(gaps, _line_weights(pairs, qubits), pairs) or slope
        return abs(line.value) - line.interval(alpha).half_width

    finding = "ahead above it" if slope.value * asked.metric.sign > 0 else "behind above it"
    if not min(widths) <= crossing <= max(widths):
        finding += " (extrapolated)"
    low, high = (_edge(clearance, crossing, end) for end in (1, MAX_QUBITS))
    return Crossover(*names, finding, crossing, low, high)


def _edge(clearance: Callable[[float], float], inside: float, end: float) -> float | None:
    if clearance(end) <= 0:
        return None
    return inside if clearance(inside) >= 0 else float(optimize.brentq(clearance, inside, end, xtol=1e-3))
