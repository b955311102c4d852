"""Torch's pointwise operations as formulas, with torch's own gradient at every kink."""

from collections.abc import Callable
from math import frexp, log, pi
from typing import Any

import torch

from qtlbench.heads.circuits.tracing.formulas import Formulas


class Scalar:
    """A slot with arithmetic, so that each rule below reads as its formula. Comparisons give 0 or 1."""

    __slots__ = ("formulas", "slot")

    def __init__(self, formulas: Formulas, slot: int) -> None:
        self.formulas, self.slot = formulas, slot

    def _slot_of(self, other: Number) -> int:
        return other.slot if isinstance(other, Scalar) else self.formulas.constant(other)

    def apply(self, operation: str, *others: Number) -> Scalar:
        return Scalar(self.formulas, self.formulas.apply(operation, self.slot, *map(self._slot_of, others)))

    def choose(self, if_true: Number, if_false: Number) -> Scalar:
        slot = self.formulas.where(self.slot, self._slot_of(if_true), self._slot_of(if_false))
        return Scalar(self.formulas, slot)

    def like(self, value: float) -> Scalar:
        return Scalar(self.formulas, self.formulas.constant(value))

    def __add__(self, other: Number) -> Scalar:
        return self.apply("add", other)

    def __sub__(self, other: Number) -> Scalar:
        return self.apply("subtract", other)

    def __rsub__(self, other: float) -> Scalar:
        return self * -1 + other

    def __mul__(self, other: Number) -> Scalar:
        return self.apply("multiply", other)

    def __truediv__(self, other: Number) -> Scalar:
        known = self.formulas.constants.get(self._slot_of(other))
        if known and abs(frexp(known)[0]) == 0.5:  # only a power of two has an exact reciprocal
            return self * (1 / known)
        return self.apply("divide", other)

    def __pow__(self, other: Number) -> Scalar:
        return self.apply("power", other)

    def __lt__(self, other: Number) -> Scalar:
        return self.apply("less", other)

    def __gt__(self, other: Number) -> Scalar:
        return Scalar(self.formulas, self._slot_of(other)).apply("less", self)

    def equals(self, other: Number) -> Scalar:
        return self.apply("equal", other)


Number = Scalar | float
Rule = Callable[..., Scalar]


def sign_of(a: Scalar) -> Scalar:
    return (a > 0) - (a < 0)


def _truncate(a: Scalar) -> Scalar:
    return (a * sign_of(a)).apply("floor") * sign_of(a)


def _round(a: Scalar) -> Scalar:
    """Halves go to the even neighbour."""
    up = (a + 0.5).apply("floor")
    return (up - a).equals(0.5).choose((up / 2).apply("floor") * 2, up)


def _divide(a: Scalar, b: Scalar, rounding_mode: str | None = None) -> Scalar:
    if rounding_mode is None:
        return a / b
    return (a / b).apply("floor") if rounding_mode == "floor" else _truncate(a / b)


def _share_on_bound(bound: Any) -> float:
    with torch.inference_mode(False), torch.enable_grad():
        value = torch.zeros((), requires_grad=True)
        return float(torch.autograd.grad(value.clamp(min=bound), value)[0])


# How much of the gradient clamp passes to a value that lies on a bound. Torch's releases differ, and so do
# a bound that is a number and one that is a tensor.
SHARES_ON_BOUND = {"default": _share_on_bound(0.0), "Tensor": _share_on_bound(torch.zeros(1))}


def clamp(
    a: Scalar, min: Number | None = None, max: Number | None = None, share: float = SHARES_ON_BOUND["default"]
) -> Scalar:
    if min is not None:
        a = a.equals(min).choose(a * share + min * (1 - share), (a < min).choose(min, a))
    if max is not None:
        a = a.equals(max).choose(a * share + max * (1 - share), (a > max).choose(max, a))
    return a


def _hardtanh(a: Scalar, min_val: Number = -1, max_val: Number = 1) -> Scalar:
    return clamp(a, min_val, max_val, share=0)


def _softplus(a: Scalar, beta: Number = 1, threshold: Number = 20) -> Scalar:
    linear = a * beta > threshold
    return linear.choose(a, (linear.choose(0, a * beta).apply("exp") + 1).apply("log") / beta)


def _sigmoid(a: Scalar) -> Scalar:
    return (a / 2).apply("tanh") / 2 + 0.5  # no exponential to overflow


def _named(operation: str) -> Rule:
    return lambda a, *others: a.apply(operation, *others)


# By the name of torch's operation. Parameters have the names of its schema.
POINTWISE: dict[str, Rule] = {
    **{name: _named(name) for name in ("sin", "cos", "tanh", "asin", "acos", "atan", "atan2", "exp", "log")},
    **{name: _named(name) for name in ("erf", "floor", "sqrt", "detach")},
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "mul": lambda a, b: a * b,
    "div": _divide,
    "neg": lambda a: a * -1,
    "reciprocal": lambda a: a.like(1) / a,
    "pow": lambda a, b: a**b,
    "rsqrt": lambda a: a**-0.5,
    "tan": lambda a: a.apply("sin") / a.apply("cos"),
    "sinh": lambda a: (a.apply("exp") - (a * -1).apply("exp")) / 2,
    "cosh": lambda a: (a.apply("exp") + (a * -1).apply("exp")) / 2,
    "asinh": lambda a: (
        (a < 0).choose(-1, 1) * (a * (a < 0).choose(-1, 1) + (a * a + 1).apply("sqrt")).apply("log")
    ),
    "acosh": lambda a: (a + (a * a - 1).apply("sqrt")).apply("log"),
    "atanh": lambda a: ((a + 1) / (1 - a)).apply("log") / 2,
    "hypot": lambda a, b: (a * a + b * b).apply("sqrt"),
    "expm1": lambda a: a.apply("exp") - 1,
    "exp2": lambda a: (a * log(2)).apply("exp"),
    "log1p": lambda a: (a + 1).apply("log"),
    "log2": lambda a: a.apply("log") / log(2),
    "log10": lambda a: a.apply("log") / log(10),
    "erfc": lambda a: 1 - a.apply("erf"),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "abs": lambda a: a * sign_of(a),
    "sign": sign_of,
    "sgn": sign_of,
    "angle": lambda a: (a < 0) * pi,
    "relu": lambda a: clamp(a, 0, share=0),
    "hardtanh": _hardtanh,
    "hardsigmoid": lambda a: _hardtanh(a, -3, 3) / 6 + 0.5,
    "hardswish": lambda a: a * (_hardtanh(a, -3, 3) / 6 + 0.5),
    "clamp": clamp,
    "clamp_min": clamp,
    "clamp_max": lambda a, max, share: clamp(a, None, max, share),
    "maximum": lambda a, b: a.equals(b).choose((a + b) / 2, (a < b).choose(b, a)),
    "minimum": lambda a, b: a.equals(b).choose((a + b) / 2, (a > b).choose(b, a)),
    "ceil": lambda a: (a * -1).apply("floor") * -1,
    "trunc": _truncate,
    "round": _round,
    "floor_divide": lambda a, b: _divide(a, b, "floor"),
    "remainder": lambda a, b: a - b * _divide(a, b, "floor"),
    "fmod": lambda a, b: a - b * _divide(a, b, "trunc"),
    "where": lambda condition, a, b: condition.choose(a, b),
    "masked_fill": lambda a, mask, value: mask.choose(value, a),
}

PREDICATES: dict[str, Rule] = {
    "lt": lambda a, b: a < b,
    "gt": lambda a, b: a > b,
    "le": lambda a, b: (a < b) + a.equals(b),
    "ge": lambda a, b: (a > b) + a.equals(b),
    "eq": lambda a, b: a.equals(b),
    "ne": lambda a, b: 1 - a.equals(b),
    "isnan": lambda a: 1 - a.equals(a),
    "logical_not": lambda a: a.equals(0),
    "logical_and": lambda a, b: (a * b).choose(1, 0),
    "logical_or": lambda a, b: a.choose(1, b.choose(1, 0)),
    "logical_xor": lambda a, b: 1 - a.equals(0).equals(b.equals(0)),
}

Complex = tuple[Scalar, Scalar]


def _product(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _quotient(a: Complex, b: Complex) -> Complex:
    real, imaginary = _product(a, (b[0], b[1] * -1))
    square = b[0] * b[0] + b[1] * b[1]
    return real / square, imaginary / square


# Enough for the coefficients of PennyLane's exponentials, which pass through complex numbers.
COMPLEX: dict[str, Callable[..., Complex]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "neg": lambda a: (a[0] * -1, a[1] * -1),
    "mul": _product,
    "div": _quotient,
    "exp": lambda a: (a[0].apply("exp") * a[1].apply("cos"), a[0].apply("exp") * a[1].apply("sin")),
    "conj": lambda a: (a[0], a[1] * -1),
    "real": lambda a: (a[0], a[0].like(0)),
    "imag": lambda a: (a[1], a[0].like(0)),
}
