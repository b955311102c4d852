"""Paired comparisons of two heads, and the rules that turn an interval into a verdict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtlbench.analysis.report.formats import the_widths
from qtlbench.analysis.statistics.intervals import ROUNDING, Estimate, Interval, estimate, simultaneous_alpha
from qtlbench.analysis.statistics.results import (
    ACCURACY,
    LOSS,
    METRICS,
    Metric,
    Row,
    Study,
    Variant,
    scores_of,
)
from qtlbench.wording import counted, spans

BETTER, WORSE, EQUIVALENT, INCONCLUSIVE = "better", "worse", "equivalent", "inconclusive"
NOT_ENOUGH_DATA = "not enough data"

Pairs = list[tuple[int, int]]  # the (qubits, seed) at which both heads ran


class Question(NamedTuple):
    variant: Variant
    control: str
    against: Variant | None  # None: the control has no runs in this setting
    qubits: int | None = None  # None: all widths


@dataclass(frozen=True)
class Comparison:
    question: Question
    metric: Metric
    pairs: Pairs
    difference: float | None  # head minus control
    interval: Interval | None
    verdict: str
    obstacle: str  # why there is not enough data
    lone_widths: list[int]  # left out, for having one seed
    collapsed_widths: list[int]  # where a run of the control collapsed
    intact: Interval | None  # without those widths
    intact_verdict: str | None
    withheld: bool  # `better` rested on the control's collapse
    input_ratio: float | None  # the head's input layer over the control's, at most

    @property
    def widths(self) -> list[int]:
        return sorted({qubits for qubits, _ in self.pairs})

    @property
    def larger_input(self) -> bool:
        return (self.input_ratio or 0) > 1

    @property
    def would_help(self) -> str | None:
        if self.verdict != INCONCLUSIVE or not self.interval:
            return None
        if self.withheld:
            return "a control that trains"
        if self.interval.seed_share > 2 / 3:
            return "more seeds"
        return "more test data" if self.interval.seed_share < 1 / 3 else "more seeds and test data"

    def notes(self) -> list[str]:
        notes = [self.obstacle] if self.obstacle else []
        if self.larger_input:
            notes.append("its input layer is larger than the control's")
        if self.collapsed_widths:
            rest = f" (elsewhere: {self.intact_verdict})" if self.intact else ""
            notes.append(f"runs of the control collapsed at {the_widths(self.collapsed_widths)}{rest}")
        if self.lone_widths:
            notes.append(f"left out for having one seed: {the_widths(self.lone_widths)}")
        return notes

    def row(self, study: Study) -> Row:
        interval, intact = self.interval, self.intact
        return {
            **study.columns(self.question.variant),
            "qubits": self.question.qubits,
            "control": self.question.control,
            "metric": self.metric.column,
            "difference": self.difference,
            "low": interval and interval.low,
            "high": interval and interval.high,
            "verdict": self.verdict,
            "margin": study.margin(self.metric),
            "detectable": interval and interval.detectable,
            "would_help": self.would_help,
            "pairs": len(self.pairs),
            "seeds": len({seed for _, seed in self.pairs}),
            "widths": spans(self.widths, "..") or None,  # a spreadsheet takes 1-18 for a date
            "input_layer_ratio": self.input_ratio,
            "difference_without_collapsed": intact and intact.value,
            "low_without_collapsed": intact and intact.low,
            "high_without_collapsed": intact and intact.high,
            "note": "; ".join(self.notes()) or None,
        }


def primary_questions(study: Study) -> list[Question]:
    return [
        Question(variant, control, study.counterpart(variant, control))
        for variant in study.variants
        for control in variant.spec.kind.controls
    ]


def by_width(questions: Iterable[Question]) -> list[Question]:
    return [
        question._replace(qubits=qubits)
        for question in questions
        for qubits in sorted({qubits for qubits, _ in paired(question)})
    ]


def paired(question: Question) -> Pairs:
    shared = question.variant.rows.keys() & question.against.rows.keys() if question.against else set()
    return sorted(pair for pair in shared if question.qubits in (None, pair[0]))


def rows_at(variant: Variant | None, pairs: Pairs) -> list[int]:
    return [variant.rows[pair] for pair in pairs] if variant else []


def differences(study: Study, question: Question, metric: Metric, pairs: Pairs) -> np.ndarray:
    """Head minus control: (pairs, test examples)."""
    head, control = (rows_at(variant, pairs) for variant in (question.variant, question.against))
    return scores_of(study, metric, head) - scores_of(study, metric, control)


def judge(interval: Interval, metric: Metric, margin: float) -> str:
    if -margin <= interval.low and interval.high <= margin:
        return EQUIVALENT
    if interval.excludes_zero:
        return BETTER if interval.value * metric.sign > 0 else WORSE
    return INCONCLUSIVE


class _Evidence(NamedTuple):
    question: Question
    metric: Metric
    pairs: Pairs
    difference: float | None
    found: Estimate | None
    obstacle: str


def compare(study: Study, questions: Sequence[Question]) -> list[Comparison]:
    """One family: the intervals of all these questions, on both metrics, hold together."""
    family = [item for question in questions for item in _weigh(study, question, _repeated(paired(question)))]
    alpha = simultaneous_alpha(evidence.found for evidence in family)
    return [_decide(study, evidence, alpha) for evidence in family]


def _repeated(pairs: Pairs) -> Pairs:
    """Without the widths that have one seed, unless there are no others."""
    seeds = Counter(qubits for qubits, _ in pairs)
    return [pair for pair in pairs if seeds[pair[0]] > 1] or pairs


def _weigh(study: Study, question: Question, pairs: Pairs) -> list[_Evidence]:
    if not pairs:
        cause = "has no run at the same width and seed" if question.against else "has no runs"
        return [_Evidence(question, m, [], None, None, f"{question.control} {cause}") for m in METRICS]
    gaps = {metric: differences(study, question, metric, pairs) for metric in METRICS}
    collapsed = study.runs["collapsed"].to_numpy()
    both_collapsed = collapsed[rows_at(question.variant, pairs)] & collapsed[rows_at(question.against, pairs)]
    obstacle = ""
    if np.abs(gaps[LOSS]).max() < ROUNDING:
        obstacle = "the two heads' scores are identical"
    elif both_collapsed.mean() > 0.5:  # two heads that have learnt nothing would pass for equivalent
        obstacle = f"the head and {question.control} both collapsed in most runs"
    evidence = []
    for metric, gap in gaps.items():
        found = None if obstacle else estimate(gap, np.full(len(pairs), 1 / len(pairs)), pairs)
        if found:
            found = found.guarded(np.abs(gap.mean(axis=0)).max(), yes_or_no=metric == ACCURACY)
        too_few = "one seed a width" if gap.shape[1] > 1 else counted(gap.shape[1], "test example")
        cause = "" if found else obstacle or f"there is only {too_few}"
        evidence.append(_Evidence(question, metric, pairs, float(gap.mean()), found, cause))
    return evidence


def _decide(study: Study, evidence: _Evidence, alpha: float) -> Comparison:
    question, metric, pairs = evidence.question, evidence.metric, evidence.pairs
    interval = evidence.found.interval(alpha) if evidence.found else None
    verdict = judge(interval, metric, study.margin(metric)) if interval else NOT_ENOUGH_DATA

    collapsed = study.runs["collapsed"].to_numpy()[rows_at(question.against, pairs)]
    spoiled = sorted({qubits for (qubits, _), dead in zip(pairs, collapsed, strict=True) if dead})
    rest = [pair for pair in pairs if pair[0] not in spoiled]
    found = _weigh(study, question, rest)[METRICS.index(metric)].found if spoiled and interval else None
    intact = found.interval(alpha) if found else None
    intact_verdict = judge(intact, metric, study.margin(metric)) if intact else None
    withheld = verdict == BETTER and bool(spoiled) and intact_verdict != BETTER

    return Comparison(
        question=question,
        metric=metric,
        pairs=pairs,
        difference=evidence.difference,
        interval=interval,
        verdict=INCONCLUSIVE if withheld else verdict,
        obstacle=evidence.obstacle,
        lone_widths=sorted({qubits for qubits, _ in set(paired(question)) - set(pairs)}),
        collapsed_widths=spoiled,
        intact=intact,
        intact_verdict=intact_verdict,
        withheld=withheld,
        input_ratio=_input_ratio(study, question, pairs),
    )


def _input_ratio(study: Study, question: Question, pairs: Pairs) -> float | None:
    def size(variant: Variant, qubits: int) -> int:
        return variant.at(qubits).parameter_counts(study.given.features, len(study.given.classes)).input_layer

    if not question.against:
        return None
    widths = {qubits for qubits, _ in pairs if size(question.against, qubits)}
    return max((size(question.variant, q) / size(question.against, q) for q in widths), default=None)
