"""The one description of each circuit. Simulators, drawings and OpenQASM all come from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from math import prod
from typing import Literal, NamedTuple

from qtlbench.errors import HeadError, unknown

Start = Literal["zero", "plus", "amplitudes"]


class Rotation(NamedTuple):
    axis: str  # "X", "Y" or "Z"
    wire: int
    angle: int  # a position in the input angles followed by the flattened weights


class Cnot(NamedTuple):
    control: int
    target: int


Gate = Rotation | Cnot


def _chain(qubits: int, layer: int) -> list[Cnot]:
    return [Cnot(wire, wire + 1) for first in (0, 1) for wire in range(first, qubits - 1, 2)]


def _ring(qubits: int, layer: int) -> list[Cnot]:
    if qubits == 1:
        return []
    reach = layer % (qubits - 1) + 1
    return [Cnot(wire, (wire + reach) % qubits) for wire in range(qubits)]


def _no_cnots(qubits: int, layer: int) -> list[Cnot]:
    return []


@dataclass(frozen=True)
class Ansatz:
    """A family of circuits, one for each width and depth."""

    start: Start  # every wire in |0>, every wire in H|0>, or the normalised input
    encoding: str  # the axis of each input angle of a wire
    rotations: str  # the axis of each weight of a wire, in one layer
    cnots: Callable[[int, int], list[Cnot]]
    cnots_first: bool = True

    def inputs(self, qubits: int) -> int:
        return 2**qubits if self.start == "amplitudes" else len(self.encoding) * qubits

    def weight_shape(self, qubits: int, depth: int) -> tuple[int, ...]:
        if len(self.rotations) > 1:
            return (depth, qubits, len(self.rotations))
        return (depth if self.rotations else 0, qubits)

    @property
    def is_real(self) -> bool:
        return set(self.encoding + self.rotations) <= {"Y"}

    @property
    def entangles(self) -> bool:
        return self.cnots is not _no_cnots

    @property
    def is_matrix_product(self) -> bool:
        """Whether a product state meets only CNOTs between neighbours."""
        return self.start != "amplitudes" and self.cnots is not _ring


ANSATZES = {
    "encoding-only": Ansatz("plus", "Y", "", _no_cnots),
    "ry": Ansatz("plus", "Y", "Y", _chain),
    "ry-rz": Ansatz("plus", "YZ", "YZ", _chain),
    "ry-separable": Ansatz("plus", "Y", "Y", _no_cnots),
    "amplitude": Ansatz("amplitudes", "", "Y", _chain),
    "strongly-entangling": Ansatz("zero", "X", "ZYZ", _ring, cnots_first=False),
}


def ansatz_named(name: str) -> Ansatz:
    if name not in ANSATZES:
        raise HeadError(unknown("circuit", name, ANSATZES))
    return ANSATZES[name]


@dataclass(frozen=True, eq=False)
class Circuit:
    """Gates in time order, then <Z> on every wire. Wire 0 is the most significant bit."""

    qubits: int
    start: Start
    gates: tuple[Gate, ...]
    input_angles: int
    weight_shape: tuple[int, ...]

    @property
    def angles(self) -> int:
        return self.input_angles + prod(self.weight_shape)


@lru_cache(maxsize=256)
def describe(name: str, qubits: int, depth: int) -> Circuit:
    ansatz = ansatz_named(name)
    shape = ansatz.weight_shape(qubits, depth)
    gates = tuple(_gates(ansatz, qubits, shape[0]))
    return Circuit(qubits, ansatz.start, gates, len(ansatz.encoding) * qubits, shape)


def _gates(ansatz: Ansatz, qubits: int, depth: int) -> Iterator[Gate]:
    angles = count()
    yield from (Rotation(axis, wire, next(angles)) for axis in ansatz.encoding for wire in range(qubits))
    for layer in range(depth):
        turns = [Rotation(axis, wire, next(angles)) for wire in range(qubits) for axis in ansatz.rotations]
        cnots = ansatz.cnots(qubits, layer)
        yield from cnots if ansatz.cnots_first else turns
        yield from turns if ansatz.cnots_first else cnots


def cnots_cancel(circuit: Circuit) -> bool:
    """Whether the circuit has CNOTs, and they multiply to the identity."""
    untouched = [1 << wire for wire in range(circuit.qubits)]
    parities = untouched.copy()
    cnots = [gate for gate in circuit.gates if isinstance(gate, Cnot)]
    for control, target in cnots:
        parities[target] ^= parities[control]
    return bool(cnots) and parities == untouched
