"""Comparisons between heads that differ in one part, or in one setting."""

from qtlbench.analysis.statistics.results import Study, describe_value
from qtlbench.analysis.statistics.verdicts import Question
from qtlbench.heads.catalogue import DEFAULT_DEPTH, DEFAULT_INIT_SCALE
from qtlbench.heads.training.protocol import TrainingSettings

# (the head with the part, the head without it)
PARTS = {
    ("classical-tanh", "classical"): "tanh in place of ReLU",
    ("encoding-only", "classical-tanh"): "the angle encoding",
    ("encoding-only", "classical"): "tanh and the encoding together",
    ("ry-separable", "encoding-only"): "trained rotations, no CNOTs",
    ("ry", "ry-separable"): "the CNOTs",
    ("ry-frozen", "encoding-only"): "an untrained circuit",
    ("ry", "ry-frozen"): "training the angles",
    ("ry", "encoding-only"): "the whole trained circuit",
}
_DEFAULTS = {"depth": DEFAULT_DEPTH, "init_scale": DEFAULT_INIT_SCALE} | {
    name: field.default for name, field in TrainingSettings.model_fields.items()
}


def part_questions(study: Study) -> list[Question]:
    return [
        Question(variant, without, other)
        for head, without in PARTS
        for variant in study.of(head)
        if (other := study.counterpart(variant, without))
    ]


def part_of(question: Question) -> str:
    return PARTS[question.variant.head, question.control]


def setting_questions(study: Study) -> list[Question]:
    """Each variant against the same head with one axis at its default or, failing that, its first value."""
    questions = []
    for variant in study.variants:
        for axis, value in variant.setting.items():
            siblings = {
                other.setting[axis]: other
                for other in study.of(variant.head)
                if other.setting | {axis: value} == variant.setting
            }
            reference = _DEFAULTS[axis] if _DEFAULTS.get(axis) in siblings else min(siblings)
            if reference != value:
                questions.append(Question(variant, describe_value(axis, reference), siblings[reference]))
    return questions
