"""Pauli strings as bits, and the frame that makes Clifford gates cost nothing.

A Clifford gate is never applied. Each later rotation, channel and read-out is conjugated by it instead, and
stays a matter of Pauli strings.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from qtlbench.heads.circuits.description import (
    Channel,
    Circuit,
    Clifford,
    Formula,
    Gate,
    Probabilities,
    Readout,
    Rotation,
)


def odd(bits: int) -> int:
    return bits.bit_count() & 1


class Pauli(NamedTuple):
    """i^power X^x Z^z. Bit w is wire w."""

    x: int = 0
    z: int = 0
    power: int = 0

    def times(self, other: Pauli) -> Pauli:
        power = self.power + other.power + 2 * odd(self.z & other.x)
        return Pauli(self.x ^ other.x, self.z ^ other.z, power % 4)

    def by_i(self, power: int) -> Pauli:
        return Pauli(self.x, self.z, (self.power + power) % 4)


class Span:
    """A space of bit vectors under exclusive or, with the basis in the order in which it was given."""

    def __init__(self, vectors: Iterable[int] = ()) -> None:
        self.basis: list[int] = []
        self._echelon: list[tuple[int, int]] = []  # vectors with different leading bits, and coordinates
        for vector in vectors:
            self.add(vector)

    def _reduce(self, vector: int) -> tuple[int, int]:
        coordinates = 0
        for other, its in self._echelon:
            if vector ^ other < vector:
                vector, coordinates = vector ^ other, coordinates ^ its
        return vector, coordinates

    def add(self, vector: int) -> None:
        rest, coordinates = self._reduce(vector)
        if rest:
            self._echelon.append((rest, coordinates | 1 << len(self.basis)))
            self.basis.append(vector)

    def __contains__(self, vector: int) -> bool:
        return not self._reduce(vector)[0]

    def __len__(self) -> int:
        return len(self.basis)

    def coordinates(self, vector: int) -> int:
        return self._reduce(vector)[1]

    def dual(self, row: int) -> int:
        """The row whose parity with a vector's coordinates is that of `row` with the vector."""
        return sum(odd(vector & row) << bit for bit, vector in enumerate(self.basis))

    @property
    def pivots(self) -> int:
        """Each coset has one member in which these bits are 0."""
        return sum(1 << vector.bit_length() - 1 for vector, _ in self._echelon)


class Frame:
    """What X and Z of each wire have become, seen from before the Clifford gates so far."""

    def __init__(self, qubits: int) -> None:
        self.x = [Pauli(x=1 << wire) for wire in range(qubits)]
        self.z = [Pauli(z=1 << wire) for wire in range(qubits)]

    def apply(self, gate: Clifford) -> None:
        x, z, a, b = self.x, self.z, gate.wires[0], gate.wires[-1]
        match gate.name:
            case "H":
                x[a], z[a] = z[a], x[a]
            case "S":
                x[a] = x[a].times(z[a]).by_i(3)
            case "CNOT":
                x[a], z[b] = x[a].times(x[b]), z[a].times(z[b])
            case "CZ":
                x[a], x[b] = x[a].times(z[b]), x[b].times(z[a])
            case "SWAP":
                x[a], x[b], z[a], z[b] = x[b], x[a], z[b], z[a]
            case pauli:
                x[a], z[a] = x[a].by_i(2 * (pauli != "X")), z[a].by_i(2 * (pauli != "Z"))

    def string(self, paulis: str, wires: Iterable[int]) -> Pauli:
        factors = (
            self.x[wire].times(self.z[wire]).by_i(1)
            if pauli == "Y"
            else (self.x if pauli == "X" else self.z)[wire]
            for pauli, wire in zip(paulis, wires, strict=True)
        )
        return reduce(Pauli.times, factors, Pauli())


Framed = tuple[Rotation | Channel, tuple[Pauli, ...]]  # with a rotation's string, or a channel's X, Y and Z


def in_frame(circuit: Circuit) -> tuple[list[Framed], Frame]:
    """The rotations and channels that can change a read-out, and the frame at the end."""
    frame = Frame(circuit.qubits)
    framed: list[Framed] = []
    for gate in circuit.gates:
        if isinstance(gate, Clifford):
            frame.apply(gate)
        else:
            strings = [gate.paulis] if isinstance(gate, Rotation) else ["X", "Y", "Z"]
            framed.append((gate, tuple(frame.string(paulis, gate.wires) for paulis in strings)))

    # A gate that commutes with the read-outs and with every later gate that matters does not matter.
    shift = circuit.qubits
    read = (frame.string(*string) for readout in circuit.readouts for string in _generators(readout))
    later, kept = Span(pauli.x << shift | pauli.z for pauli in read), []
    for gate, paulis in reversed(framed):
        if any(odd(other & (pauli.z << shift | pauli.x)) for pauli in paulis for other in later.basis):
            kept.append((gate, paulis))
            for pauli in paulis:
                later.add(pauli.x << shift | pauli.z)
    return kept[::-1], frame


def _generators(readout: Readout) -> Iterator[tuple[str, tuple[int, ...]]]:
    if isinstance(readout, Probabilities):
        return (("Z", (wire,)) for wire in readout.wires)
    return ((term.paulis, term.wires) for term in readout.terms)


class Rewriter:
    """Builds a circuit from another, gate by gate, with room for new constant angles."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.formulas = circuit, list(circuit.formulas)

    def rotation(self, axis: str, wires: tuple[int, ...], angle: float) -> Rotation:
        self.formulas.append(Formula("constant", k=angle))
        return Rotation(axis, wires, self.circuit.inputs + self.circuit.weights + len(self.formulas) - 1)

    def finish(self, gates: Iterable[Gate]) -> Circuit:
        return replace(self.circuit, gates=tuple(gates), formulas=tuple(self.formulas))
