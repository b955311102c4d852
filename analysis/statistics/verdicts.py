"""Paired comparisons of two heads, and the rules that turn an interval into a verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from qtlbench.analysis.statistics.intervals import Estimate, Interval, estimate, simultaneous_alpha
from qtlbench.analysis.statistics.questions import CONTROL, Question
from qtlbench.analysis.statistics.results import Pair, Results, widths_of
from qtlbench.heads.training.metrics import Metric

BETTER, WORSE, EQUIVALENT, INCONCLUSIVE = "better", "worse", "equivalent", "inconclusive"
NOT_ENOUGH_DATA = "not enough data"
VERDICTS = (BETTER, EQUIVALENT, WORSE, INCONCLUSIVE, NOT_ENOUGH_DATA)

Obstacle = Literal["no runs", "no pairs", "identical", "collapsed", "one seed", "few examples"]


@dataclass(frozen=True)
class Comparison:
    question: Question
    metric: Metric
    pairs: list[Pair]
    difference: float | None  # head minus control
    interval: Interval | None
    verdict: str
    obstacle: Obstacle | None  # why there is not enough data
    lone_widths: list[int]  # left out, for having one seed
    collapsed_widths: list[int]  # where a run of the control collapsed
    unconverged: int  # runs of the control that met the cap on epochs
    intact: Interval | None  # without those widths and those runs
    intact_verdict: str | None
    withheld: bool  # `better` rested on them
    input_ratio: float | None  # the head's input layer over the control's, at most

    @property
    def widths(self) -> list[int]:
        return widths_of(self.pairs)

    @property
    def larger_input(self) -> bool:
        return (self.input_ratio or 0) > 1

    @property
    def changes_when_intact(self) -> bool:
        return self.intact_verdict not in (None, self.verdict)

    @property
    def largest_gain(self) -> float:
        """The kinder end of the interval, as a gain."""
        if not self.interval:
            return np.inf
        return self.interval.high if self.metric.sign > 0 else -self.interval.low

    @property
    def rules_out_nothing(self) -> bool:
        return not self.interval or self.largest_gain >= self.interval.limit

    @property
    def would_help(self) -> str | None:
        if self.verdict != INCONCLUSIVE or not self.interval:
            return None
        if self.withheld:
            return "a control that trains" if self.collapsed_widths else "more epochs"
        if self.interval.seed_share > 2 / 3:
            return "more seeds"
        return "more test data" if self.interval.seed_share < 1 / 3 else "more seeds and test data"


def differences(results: Results, question: Question, metric: Metric, pairs: list[Pair]) -> np.ndarray:
    """Head minus control: (pairs, test units)."""
    head, control = question.rows(pairs)
    return results.scores_of(metric, head) - results.scores_of(metric, control)


def judge(interval: Interval, metric: Metric, margin: float) -> str:
    if -margin <= interval.low and interval.high <= margin:
        return EQUIVALENT
    if interval.excludes_zero:
        return BETTER if interval.value * metric.sign > 0 else WORSE
    return INCONCLUSIVE


class _Weighed(NamedTuple):
    question: Question
    metric: Metric
    pairs: list[Pair]
    difference: float | None
    found: Estimate | None
    obstacle: Obstacle | None


def compare(results: Results, questions: Sequence[Question]) -> list[Comparison]:
    """One family: the intervals of all these questions, on every metric, hold together."""
    family = [_weigh(results, q, metric, _repeated(q.pairs)) for q in questions for metric in results.metrics]
    alpha = simultaneous_alpha(weighed.found for weighed in family)
    return [_decide(results, weighed, alpha) for weighed in family]


def _repeated(pairs: list[Pair]) -> list[Pair]:
    """Without the widths that have one seed, unless there are no others."""
    seeds = Counter(qubits for qubits, _ in pairs)
    return [pair for pair in pairs if seeds[pair[0]] > 1] or pairs


def _weigh(results: Results, question: Question, metric: Metric, pairs: list[Pair]) -> _Weighed:
    def without_estimate(obstacle: Obstacle, difference: float | None = None) -> _Weighed:
        return _Weighed(question, metric, pairs, difference, None, obstacle)

    if not pairs:
        return without_estimate("no pairs" if question.against else "no runs")
    gaps, evidence = differences(results, question, metric, pairs), results.scorers[metric].evidence
    difference, (head, control) = float(gaps.mean()), question.rows(pairs)
    if np.isnan(difference):
        return without_estimate("few examples")
    if np.array_equal(results.values("digest", head), results.values("digest", control)):
        return without_estimate("identical", difference)
    # Two heads that have learnt nothing would pass for equivalent.
    if np.mean(results.values("collapsed", head) & results.values("collapsed", control)) > 0.5:
        return without_estimate("collapsed", difference)
    if not (found := estimate(gaps, np.full(len(pairs), 1 / len(pairs)), pairs, evidence)):
        return without_estimate("one seed" if evidence.freedom else "few examples", difference)
    found = found.guarded(metric, np.abs(gaps.mean(axis=0)).max())
    return _Weighed(question, metric, pairs, difference, found, None)


def _decide(results: Results, weighed: _Weighed, alpha: float) -> Comparison:
    question, metric, pairs = weighed.question, weighed.metric, weighed.pairs
    interval = weighed.found.interval(alpha) if weighed.found else None
    verdict = judge(interval, metric, results.margin(metric)) if interval else NOT_ENOUGH_DATA

    control = dict(zip(pairs, question.rows(pairs)[1], strict=True))
    collapsed, converged = results.table["collapsed"], results.table["converged"]
    spoiled = widths_of(pair for pair, row in control.items() if collapsed[row])
    cut_short = {row for row in control.values() if converged[row] is False}  # None: the epochs were fixed
    rest = [pair for pair, row in control.items() if pair[0] not in spoiled and row not in cut_short]
    doubted = bool(spoiled or cut_short)
    found = _weigh(results, question, metric, rest).found if doubted and interval else None
    intact = found.interval(alpha) if found else None
    intact_verdict = judge(intact, metric, results.margin(metric)) if intact else None
    withheld = verdict == BETTER and doubted and intact_verdict != BETTER

    return Comparison(
        question=question,
        metric=metric,
        pairs=pairs,
        difference=weighed.difference,
        interval=interval,
        verdict=INCONCLUSIVE if withheld else verdict,
        obstacle=weighed.obstacle,
        lone_widths=widths_of(set(question.pairs) - set(pairs)),
        collapsed_widths=spoiled,
        unconverged=len(cut_short),
        intact=intact,
        intact_verdict=intact_verdict,
        withheld=withheld,
        input_ratio=_input_ratio(results, question, pairs),
    )


def _input_ratio(results: Results, question: Question, pairs: list[Pair]) -> float | None:
    if question.role != CONTROL or not question.against or not question.against.has_width:
        return None
    sizes = [
        [results.parameter_counts(v, qubits).input_layer for v in (question.variant, question.against)]
        for qubits in widths_of(pairs)
    ]
    return max((ours / theirs for ours, theirs in sizes if theirs), default=None)
