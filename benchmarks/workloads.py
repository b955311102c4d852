"""The circuits on which the peers are timed, as lists of gates. Both environments import it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pennylane as qml

Gates = list[tuple[str, list[int], list]]  # PennyLane's name, wires, angles


class Workload(NamedTuple):
    """A start, then a layer for each row of the weights, then <Z> on every wire."""

    start: Callable[[Any, int], Gates]  # of the inputs and the qubits
    layer: Callable[[Any, Any], Gates]  # of the inputs and one row
    depth: int
    angles: tuple[int, ...] = ()  # the shape of a wire's weights in one layer


def queue(gates: Gates) -> None:
    for name, wires, angles in gates:
        getattr(qml, name)(*angles, wires=wires)


def apply(name: str, inputs: Any, weights: Any) -> None:
    queue(WORKLOADS[name].start(inputs, weights.shape[1]))
    for row in weights:
        queue(WORKLOADS[name].layer(inputs, row))


def _each(name: str, angles: Any, qubits: int, first: int = 0) -> Gates:
    return [(name, [wire], [angles[..., first + wire]]) for wire in range(qubits)]


def _ring(qubits: int) -> list[list[int]]:
    return [[wire, (wire + 1) % qubits] for wire in range(qubits)]


def _reupload(x: Any, row: Any) -> Gates:
    turns: Gates = [("Rot", [wire], list(angles)) for wire, angles in enumerate(row)]
    return [*_each("RX", x, len(row)), *turns, *(("CZ", pair, []) for pair in _ring(len(row)))]


def _phases(x: Any, qubits: int) -> Gates:
    pairs: Gates = [("IsingZZ", [i, i + 1], [x[..., i] * x[..., i + 1]]) for i in range(qubits - 1)]
    return [*(("H", [wire], []) for wire in range(qubits)), *_each("RZ", x, qubits), *pairs]


def _controlled(x: Any, row: Any) -> Gates:
    ring: Gates = [("CRX", pair, [row[pair[0], 1]]) for pair in _ring(len(row))]
    return [*_each("RY", row[:, 0], len(row)), *ring]


def _encoding(x: Any, qubits: int) -> Gates:
    turns = _each("RY", x + qml.numpy.pi / 2, qubits)  # H|0> is RY(pi / 2)|0>
    return turns + (_each("RZ", x, qubits, qubits) if x.shape[-1] > qubits else [])


def _chain(x: Any, row: Any) -> Gates:
    controls = [*range(0, len(row) - 1, 2), *range(1, len(row) - 1, 2)]
    columns = zip(("RY", "RZ"), row.reshape(len(row), -1).T, strict=False)
    turns = [gate for name, angles in columns for gate in _each(name, angles, len(row))]
    return [*(("CNOT", [wire, wire + 1], []) for wire in controls), *turns]


def _noisy_chain(x: Any, row: Any) -> Gates:
    return [*_chain(x, row), *(("DepolarizingChannel", [wire], [0.01]) for wire in range(len(row)))]


WORKLOADS = {
    "re-uploading": Workload(lambda x, qubits: [], _reupload, 4, (3,)),
    "controlled": Workload(_phases, _controlled, 3, (2,)),
    "noisy": Workload(_encoding, _noisy_chain, 6),
    "ry": Workload(_encoding, _chain, 6),
    "ry-rz": Workload(_encoding, _chain, 6, (2,)),
    "amplitude": Workload(lambda x, qubits: [], _chain, 6),  # it starts from the normalised inputs
}
