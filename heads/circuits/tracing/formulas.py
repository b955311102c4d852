"""Collects a circuit's formulas: each one once, with constants folded and the unused left out."""

import operator
from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import erf

from qtlbench.heads.circuits.description import Formula
from qtlbench.heads.circuits.tracing.blame import Untraceable

_OF_CONSTANTS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": np.divide,
    "less": operator.lt,
    "equal": operator.eq,
    "power": np.power,
    "atan2": np.arctan2,
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "exp", "log", "floor", "sqrt")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    "erf": erf,
    "detach": float,
}


class MixesExamples(Untraceable):
    """An angle of one example depends on the other examples of its batch."""


class Formulas:
    """Its methods take slots and give the slot of the result."""

    def __init__(self, given: int) -> None:
        self.given = given  # the inputs and weights, which take the first slots
        self.constants: dict[int, float] = {}
        self._formulas: list[Formula] = []
        self._slots: dict[Formula, int] = {}
        self.zero, self.one = self.constant(0), self.constant(1)
        self.foreign = self._slot(Formula("foreign"))

    def _slot(self, formula: Formula) -> int:
        slot = self._slots.setdefault(formula, self.given + len(self._formulas))
        if slot == self.given + len(self._formulas):
            self._formulas.append(formula)
        return slot

    def made_by(self, slot: int, operation: str) -> Formula | None:
        formula = self._formulas[slot - self.given] if slot >= self.given else None
        return formula if formula and formula.operation == operation else None

    def constant(self, value: complex) -> int:
        if isinstance(value, complex):
            return self.complex(self.constant(value.real), self.constant(value.imag))
        slot = self._slot(Formula("constant", k=float(value)))
        self.constants[slot] = float(value)
        return slot

    def scale(self, a: int, k: float) -> int:
        if k == 0 or a in self.constants:
            return self.constant(k * self.constants.get(a, 0))
        if inner := self.made_by(a, "scale"):
            a, k = inner.a, k * inner.k
        return a if k == 1 else self._slot(Formula("scale", a, k=float(k)))

    def shift(self, a: int, k: float) -> int:
        if a in self.constants:
            return self.constant(self.constants[a] + k)
        return a if k == 0 else self._slot(Formula("shift", a, k=float(k)))

    def apply(self, operation: str, *slots: int) -> int:
        known = [self.constants.get(slot) for slot in slots]
        if None not in known:
            with np.errstate(all="ignore"):
                return self.constant(_OF_CONSTANTS[operation](*known))
        if operation in ("add", "multiply"):
            for constant, other in zip(known, reversed(slots), strict=True):
                if constant is not None:
                    return (self.shift if operation == "add" else self.scale)(other, constant)
            slots = tuple(sorted(slots))
        elif operation == "subtract" and known != [None, None]:
            return self.apply("add", slots[0], self.scale(slots[1], -1))
        elif operation == "power" and known[1] in (0, 1, 2):
            return (self.one, slots[0], self.apply("multiply", slots[0], slots[0]))[int(known[1])]
        return self._slot(Formula(operation, *slots))

    def where(self, condition: int, a: int, b: int) -> int:
        if condition in self.constants:
            return a if self.constants[condition] else b
        return a if a == b else self._slot(Formula("where", condition, a, b))

    def complex(self, real: int, imaginary: int) -> int:
        return real if imaginary == self.zero else self._slot(Formula("complex", real, imaginary))

    def parts(self, slot: int) -> tuple[int, int]:
        """The real and the imaginary one."""
        pair = self.made_by(slot, "complex")
        return (pair.a, pair.b) if pair else (slot, self.zero)

    def needed_for(self, wanted: Iterable[int]) -> tuple[list[Formula], dict[int, int]]:
        """The formulas that these slots rest on, renumbered, and the new slot of each old one."""
        live = set(wanted)
        for slot in reversed(range(self.given, self.given + len(self._formulas))):
            if slot in live:
                live.update(self._formulas[slot - self.given].operands)
        if self.foreign in live:
            raise MixesExamples("an angle depends on the other examples of the batch")
        kept: list[Formula] = []
        moved = {slot: slot for slot in live if slot < self.given}
        for slot in sorted(live - moved.keys()):
            formula = self._formulas[slot - self.given]
            if formula.operation == "complex":
                raise Untraceable("an angle or an amplitude is a complex number")
            moved[slot] = self.given + len(kept)
            slots = dict(zip("abc", (moved[operand] for operand in formula.operands), strict=False))
            kept.append(Formula(formula.operation, **slots, k=formula.k))
        return kept, moved
