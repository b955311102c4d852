"""Which heads are compared with which."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from qtlbench.analysis.statistics.results import Pair, Results, Variant, widths_of
from qtlbench.analysis.statistics.summaries import best_of, over_all_widths
from qtlbench.heads.catalogue import BASELINES, DERIVED, split_name
from qtlbench.sweeps.axes import AXES

CONTROL, BASELINE = "control", "baseline"


class Question(NamedTuple):
    variant: Variant
    control: str  # the other head
    against: Variant | None  # None: it has no runs in this setting
    role: str = CONTROL  # or BASELINE, or the axis in which the two differ
    qubits: int | None = None  # None: all widths

    @property
    def pairs(self) -> list[Pair]:
        """The head's widths and seeds at which the other has a run too."""
        asked = [pair for pair in sorted(self.variant.rows) if self.qubits in (None, pair[0])]
        return [pair for pair in asked if self.against and self.against.row_for(pair) is not None]

    def rows(self, pairs: list[Pair]) -> tuple[list[int], list[int]]:
        """The head's and the other's."""
        others = (self.against.row_for(pair) for pair in pairs if self.against)
        return [self.variant.rows[pair] for pair in pairs], [row for row in others if row is not None]

    @property
    def part(self) -> str | None:
        """Which of DERIVED the other head is, if it is derived from this one."""
        base, derived = split_name(self.control)
        return derived if base == self.variant.head else None


def verdict_questions(results: Results, variants: Iterable[Variant]) -> list[Question]:
    """Each circuit against each of its controls, and against the baseline that is best on validation."""
    overall = {group.variant: group for group in over_all_widths(results)}
    questions = []
    for variant in (variant for variant in variants if variant.head in results.given.controls):
        controls = results.given.controls[variant.head]
        for control in controls:
            question = Question(variant, control, results.counterpart(variant, control))
            # A derived control that equals its circuit in this setting is never trained.
            if question.against or not question.part or results.given.missing:
                questions.append(question)
        baselines = [overall[other] for name in BASELINES if (other := results.counterpart(variant, name))]
        if baselines and (best := best_of(baselines).variant).head not in controls:
            questions.append(Question(variant, best.head, best, BASELINE))
    return questions


def by_width(questions: Iterable[Question]) -> list[Question]:
    return [question._replace(qubits=width) for question in questions for width in widths_of(question.pairs)]


def further_parts(results: Results) -> list[Question]:
    """Each circuit against the heads derived from it that the grid lists, but not as its controls."""
    return [
        Question(variant, other.head, other)
        for variant in results.variants
        for name in (f"{variant.head}-{kind}" for kind in DERIVED)
        if name not in results.given.controls.get(variant.head, ())
        and (other := results.counterpart(variant, name))
    ]


def setting_questions(results: Results) -> list[Question]:
    """Each variant against the same head with one axis at its reference value."""
    questions = []
    for variant in results.variants:
        for axis, value in variant.setting.items():
            siblings = {
                other.setting[axis]: other
                for other in results.of(variant.head)
                if other.setting | {axis: value} == variant.setting
            }
            reference = _reference(results, axis, list(siblings))
            if reference != value:
                questions.append(Question(variant, variant.head, siblings[reference], axis))
    return questions


def _reference(results: Results, axis: str, values: list[Any]) -> Any:
    """The default if it is there; else the first backbone, all the training rows, or the lowest value."""
    if AXES[axis].default in values:
        return AXES[axis].default
    if AXES[axis].holder == "features":
        return next(name for name in results.given.backbones if name in values)
    return values[-1] if AXES[axis].default is None else values[0]
