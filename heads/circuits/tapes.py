"""A circuit's description as PennyLane operations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml

from qtlbench.heads.circuits.ansatzes import Circuit, Cnot, Gate

_ROTATIONS = {"X": qml.RX, "Y": qml.RY, "Z": qml.RZ}


def unit_state(amplitudes: np.ndarray, qubits: int) -> np.ndarray:
    """Padded with zeros at the end and normalised. A zero vector has no direction and is read as |0...0>."""
    state = np.zeros(2**qubits)
    state[: len(amplitudes)] = amplitudes
    norm = np.linalg.norm(state)
    state[0] += norm == 0
    return state / (norm or 1)


def operation(gate: Gate, angles: Sequence[Any] | np.ndarray) -> qml.operation.Operator:
    if isinstance(gate, Cnot):
        return qml.CNOT(list(gate))
    return _ROTATIONS[gate.axis](angles[gate.angle], gate.wire)


def preparation(circuit: Circuit, state: Any) -> list:
    """`state` is the unit vector that an amplitude circuit starts from."""
    wires = range(circuit.qubits)
    if circuit.start == "amplitudes":
        return [qml.StatePrep(state, wires, validate_norm=False)]
    return [qml.Hadamard(wire) for wire in wires if circuit.start == "plus"]


def operations(circuit: Circuit, angles: Sequence[Any] | np.ndarray, state: Any = None) -> list:
    return [*preparation(circuit, state), *(operation(gate, angles) for gate in circuit.gates)]


def measurements(qubits: int) -> list:
    return [qml.expval(qml.Z(wire)) for wire in range(qubits)]
