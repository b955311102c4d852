"""Torch's reductions as formulas, with torch's own gradient at every tie."""

from collections.abc import Sequence
from functools import reduce
from math import inf

from qtlbench.heads.circuits.tracing.blame import Untraceable
from qtlbench.heads.circuits.tracing.scalars import PREDICATES, Rule, Scalar, clamp, sign_of


def total(row: Sequence[Scalar]) -> Scalar:
    return reduce(Scalar.__add__, row)


def _extreme(row: Sequence[Scalar], sign: int) -> Scalar:
    """Ties share the gradient evenly."""
    best = reduce(lambda a, b: (a * sign < b * sign).choose(b, a), row)
    ties = [a.equals(best) for a in row]
    return total([tie.choose(a, 0) for tie, a in zip(ties, row, strict=True)]) / total(ties)


def first_extreme(row: Sequence[Scalar], sign: int) -> tuple[Scalar, Scalar]:
    """The value and its position. The first of a tie takes the whole gradient."""
    best, position = row[0], row[0].like(0)
    for index, a in enumerate(row):
        better = best * sign < a * sign
        best, position = better.choose(a, best), better.choose(index, position)
    return best, position


def _root(power: Scalar, degree: float) -> Scalar:
    """With no gradient at zero, as torch's norms have none there."""
    empty = power.equals(0)
    safe = empty.choose(1, power)
    return empty.choose(0, safe.apply("sqrt") if degree == 2 else safe ** (1 / degree))


def _norm(row: Sequence[Scalar], ord: float = 2) -> Scalar:
    sizes = row if ord == 2 else [a * sign_of(a) for a in row]
    if ord == inf:
        return _extreme(sizes, 1)
    if ord < 1:
        raise Untraceable(f"a norm of order {ord} has no formula")
    return _root(total([a**ord for a in sizes]), ord)


def _variance(row: Sequence[Scalar], correction: float | None = None) -> Scalar:
    mean = total(row) / len(row)
    return total([(a - mean) ** 2 for a in row]) / (len(row) - (1 if correction is None else correction))


def _deviation(row: Sequence[Scalar], correction: float | None = None) -> Scalar:
    return _root(_variance(row, correction), 2)


def is_unit_vector(row: Sequence[Scalar]) -> bool:
    """Whether its formulas divide a vector by its own length, in one of the usual ways."""
    formulas = row[0].formulas
    quotients = [formulas.made_by(a.slot, "divide") for a in row if a.slot != formulas.zero]
    if not quotients or None in quotients:
        return False
    square = total([Scalar(formulas, q.a) ** 2 for q in quotients if q])
    guarded = clamp(_root(square, 2), square.like(1e-12))  # as torch.nn.functional.normalize does
    lengths = [square.apply("sqrt"), square**0.5, _root(square, 2), guarded]
    return any(all(q and q.b == length.slot for q in quotients) for length in lengths)


REDUCTIONS: dict[str, Rule] = {
    "sum": total,
    "mean": lambda row: total(row) / len(row),
    "prod": lambda row: reduce(Scalar.__mul__, row),
    "amax": lambda row: _extreme(row, 1),
    "amin": lambda row: _extreme(row, -1),
    "linalg_vector_norm": _norm,
    "var": _variance,
    "std": _deviation,
    "any": lambda row: reduce(PREDICATES["logical_or"], row, row[0].like(0)),
    "all": lambda row: reduce(PREDICATES["logical_and"], row, row[0].like(1)),
}
