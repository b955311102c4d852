"""Depolarising noise after every gate, as `grid.noise` and `qtl evaluate --noise` mean it."""

import pennylane as qml
from pennylane.operation import Channel, Operator, StatePrepBase
from pennylane.tape import QuantumScript

_ELEMENTARY = {"Hadamard", "PauliX", "PauliY", "PauliZ", "S", "T", "RX", "RY", "RZ", "CNOT", "CZ"}


def elementary(gates: list[Operator]) -> list[Operator]:
    """As rotations, Clifford gates and T, which OpenQASM 2 has too. Channels stay as they are."""
    [tape], _ = qml.transforms.decompose(
        QuantumScript(gates),
        gate_set=_ELEMENTARY | {"GlobalPhase"},
        stopping_condition=lambda gate: isinstance(gate, Channel),
    )
    return [gate for gate in tape.operations if gate.name != "GlobalPhase"]


def depolarised(tape: QuantumScript, noise: float) -> QuantumScript:
    """After each elementary gate, each of its wires gets X, Y or Z with the total probability `noise`.

    A prepared state is taken as exact: its 2^qubits gates would depend on the compiler.
    """
    gates = tape.operations
    prepared = int(bool(gates) and isinstance(gates[0], StatePrepBase))
    channels = {wire: qml.DepolarizingChannel(noise, wire) for wire in tape.wires}
    noisy = gates[:prepared]
    for gate in elementary(gates[prepared:]):
        noisy += [gate] if isinstance(gate, Channel) else [gate, *(channels[wire] for wire in gate.wires)]
    return QuantumScript(noisy, tape.measurements)
