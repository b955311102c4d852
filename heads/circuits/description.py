"""The one description of every circuit. Tracing makes it, and the simulators run it. Imports no torch.

Every number that a circuit uses is in a *slot*: first an example's inputs, then the model's flattened
weights, then the result of each formula in turn.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

# What a formula may compute from the slots a, b and c and its constant k. A comparison gives 0 or 1.
OPERATIONS = {
    "constant": "k",
    "scale": "k * a",
    "shift": "a + k",
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b",
    "where": "b if a else c",
    "less": "a < b",
    "equal": "a == b",
    "power": "a ** b",
    "atan2": "atan2(a, b)",
    **{name: f"{name}(a)" for name in ("sin", "cos", "tanh", "asin", "acos", "exp", "log", "erf", "floor")},
    **{name: f"{name}(a)" for name in ("atan", "sqrt")},
    "detach": "a, with no gradient",
}
# How many slots each takes. Two more exist only while tracing: a complex number, and an input of another
# example of the batch.
_OPERANDS = {name: len(re.findall(r"\b[abc]\b", meaning)) for name, meaning in OPERATIONS.items()}
_OPERANDS |= {"complex": 2, "foreign": 0}

CLIFFORDS = ("H", "S", "X", "Y", "Z", "CNOT", "CZ", "SWAP")


class Formula(NamedTuple):
    operation: str  # a key of OPERATIONS
    a: int = 0  # earlier slots
    b: int = 0
    c: int = 0
    k: float = 0.0

    @property
    def operands(self) -> tuple[int, ...]:
        return (self.a, self.b, self.c)[: _OPERANDS[self.operation]]


class Rotation(NamedTuple):
    """exp(-i angle P / 2), for the string P of Paulis on these wires."""

    paulis: str  # of "X", "Y" and "Z", one a wire
    wires: tuple[int, ...]
    angle: int  # a slot


class Clifford(NamedTuple):
    name: str  # one of CLIFFORDS
    wires: tuple[int, ...]  # a CNOT's control comes first


class Channel(NamedTuple):
    """Noise on one wire. It takes the expectations of (I, X, Y, Z) to `transfer` times them."""

    transfer: tuple[tuple[float, ...], ...]
    wires: tuple[int]


Gate = Rotation | Clifford | Channel


class Term(NamedTuple):
    coefficient: float
    paulis: str  # empty for the identity
    wires: tuple[int, ...]


class Expectation(NamedTuple):
    """One output: the expectation of a sum of Pauli strings."""

    terms: tuple[Term, ...]


class Probabilities(NamedTuple):
    """2^len(wires) outputs. The first wire is the most significant bit."""

    wires: tuple[int, ...]


Readout = Expectation | Probabilities


class Amplitudes(NamedTuple):
    """These wires start in a real state: the slots' values, padded with zeros at the end and normalised.
    The first wire is the most significant bit. A zero vector is read as |0...0>, with no gradient."""

    wires: tuple[int, ...]
    slots: range  # consecutive, so that 2^n inputs can be read where they lie


@dataclass(frozen=True, eq=False)
class Circuit:
    """Wires are numbered from 0, and start in |0> unless `start` names them."""

    qubits: int
    inputs: int  # numbers an example
    weights: int  # numbers a model
    formulas: tuple[Formula, ...]
    gates: tuple[Gate, ...]  # in time order
    readouts: tuple[Readout, ...]
    start: Amplitudes | None = None

    @property
    def outputs(self) -> int:
        return sum(map(_size, self.readouts))

    def numbered_readouts(self) -> Iterator[tuple[int, Readout]]:
        """Each with the place of its first output."""
        return zip(accumulate(map(_size, self.readouts), initial=0), self.readouts, strict=False)

    @property
    def is_noisy(self) -> bool:
        return any(isinstance(gate, Channel) for gate in self.gates)


def _size(readout: Readout) -> int:
    return 2 ** len(readout.wires) if isinstance(readout, Probabilities) else 1
