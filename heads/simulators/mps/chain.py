"""A circuit as each wire sees it: one-wire maps, and its halves of CNOTs from a wire to the next.

A map acts on the expectations of I, Z, X and Y, in that order: a Pauli's number is 2 x + z.
"""

from collections import defaultdict
from functools import lru_cache
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

import numpy as np

from qtlbench.heads.circuits.description import Channel, Circuit, Clifford, Expectation, Gate, Rotation

PAULIS = "IZXY"
CONTROL, TARGET = "control", "target"
Matrix = tuple[tuple[float, ...], ...]
Event = str | Matrix  # an axis of rotation, CONTROL, TARGET, or a constant map
String = tuple[tuple[int, str], ...]  # (wire, Pauli) in rising order

_I, _Z, _X, _Y = np.eye(4)
_MAPS = {
    "H": np.array([_I, _X, _Z, -_Y]),
    "S": np.array([_I, _Z, -_Y, _X]),
    "X": np.diag([1.0, -1, 1, -1]),
    "Y": np.diag([1.0, -1, -1, 1]),
    "Z": np.diag([1.0, 1, -1, -1]),
}
_TO_Z = {"X": _MAPS["H"], "Y": _MAPS["H"] @ _MAPS["S"].T, "Z": np.eye(4)}


class Chain(NamedTuple):
    events: list[tuple[Event, ...]]  # of each wire, in time order
    angles: list[list[int]]  # the slots of each wire's rotations
    layers: list[int]  # the CNOTs across each bond


def is_between_neighbours(gate: Gate) -> bool:
    return max(gate.wires) - min(gate.wires) == len(gate.wires) - 1


@lru_cache(maxsize=64)
def chain_of(circuit: Circuit) -> Chain:
    events: list[list] = [[] for _ in range(circuit.qubits)]
    angles: list[list[int]] = [[] for _ in range(circuit.qubits)]
    layers = [0] * circuit.qubits

    def apply(matrix: np.ndarray, *wires: int) -> None:
        for wire in wires:
            last = events[wire] and isinstance(events[wire][-1], np.ndarray)
            merged = matrix @ events[wire].pop() if last else matrix
            events[wire] += [] if np.array_equal(merged, _TO_Z["Z"]) else [merged]

    def cnot(control: int, target: int) -> None:
        turned = (control, target) if control > target else ()
        left = min(control, target)
        apply(_MAPS["H"], *turned)
        events[left].append(CONTROL)
        events[left + 1].append(TARGET)
        layers[left] += 1
        apply(_MAPS["H"], *turned)

    def rotate(gate: Rotation) -> None:
        """A longer string is turned into Z's, whose parity CNOTs gather on its last wire."""
        string = sorted(zip(gate.wires, gate.paulis, strict=True))
        wires, bases = [wire for wire, _ in string], string if len(string) > 1 else []
        for wire, pauli in bases:
            apply(_TO_Z[pauli], wire)
        for pair in pairwise(wires):
            cnot(*pair)
        events[wires[-1]].append("Z" if bases else gate.paulis)
        angles[wires[-1]].append(gate.angle)
        for pair in reversed(list(pairwise(wires))):
            cnot(*pair)
        for wire, pauli in bases:
            apply(_TO_Z[pauli].T, wire)

    for gate in circuit.gates:
        match gate:
            case Rotation():
                rotate(gate)
            case Channel(transfer, (wire,)):
                order = ["IXYZ".index(pauli) for pauli in PAULIS]
                apply(np.array(transfer, float)[np.ix_(order, order)], wire)
            case Clifford("CNOT", (control, target)):
                cnot(control, target)
            case Clifford("CZ", wires):
                apply(_MAPS["H"], max(wires))
                cnot(*sorted(wires))
                apply(_MAPS["H"], max(wires))
            case Clifford("SWAP", (a, b)):
                for pair in ((a, b), (b, a), (a, b)):
                    cnot(*pair)
            case Clifford(name, (wire,)):
                apply(_MAPS[name], wire)
    frozen = [tuple(e if isinstance(e, str) else as_matrix(e) for e in own) for own in events]
    return Chain(frozen, angles, layers)


def as_matrix(values: np.ndarray) -> Matrix:
    """Without what rounding leaves of a zero, since zeros save work."""
    return tuple(map(tuple, np.where(abs(values) < 1e-15, 0, values).tolist()))


def widest(events: tuple[Event, ...], consumed: str) -> int:
    """The most layers of both bonds that are open at once, when the wire is crossed forwards in time."""
    halves = [event for event in events if event in (CONTROL, TARGET)]
    return max(accumulate((-1 if half == consumed else 1 for half in halves), initial=halves.count(consumed)))


@lru_cache(maxsize=64)
def strings_of(circuit: Circuit) -> dict[String, dict[int, float]]:
    """The Pauli strings that the read-outs need, each with its factor in each output."""
    strings: dict[String, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for first, readout in circuit.numbered_readouts():
        if isinstance(readout, Expectation):
            for term in readout.terms:
                strings[tuple(sorted(zip(term.wires, term.paulis, strict=True)))][first] += term.coefficient
            continue
        bits = {wire: 1 << place for place, wire in enumerate(reversed(readout.wires))}
        for wires in (chosen for n in range(len(bits) + 1) for chosen in combinations(sorted(bits), n)):
            for outcome in range(2 ** len(bits)):
                sign = (-1) ** (outcome & sum(bits[wire] for wire in wires)).bit_count()
                strings[tuple((wire, "Z") for wire in wires)][first + outcome] = sign / 2 ** len(bits)
    return strings
