"""A trained head's circuit for given examples, as PennyLane operations or as OpenQASM."""

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qtlbench.heads.circuits.ansatzes import describe
from qtlbench.heads.circuits.custom import blamed, user_gates
from qtlbench.heads.circuits.tapes import operations, unit_state
from qtlbench.heads.models import Head, encode

_QASM_GATES = {"Hadamard", "PauliX", "PauliY", "PauliZ", "S", "T", "RX", "RY", "RZ", "CNOT", "CZ"}


def openqasm(head: Head, vector: np.ndarray) -> str:
    """OpenQASM 2.0 for one example. q[i] is wire i, and is measured into c[i]."""
    gates = elementary(gates_of(head, vector))
    return qml.to_openqasm(QuantumScript(gates), wires=qml.wires.Wires(range(head.spec.qubits)))


@torch.no_grad()
def gates_of(head: Head, vectors: np.ndarray) -> list:
    """The operations for one example, or broadcast over several."""
    spec = head.spec
    inputs = encode(spec, list(head.layers), torch.from_numpy(vectors)).double()
    angles = {name: value.double() for name, value in head.angles.items()}
    if spec.custom:
        with blamed(spec.custom):
            tape = qml.tape.make_qscript(user_gates(spec.custom))(inputs, **angles)
        return qml.transforms.convert_to_numpy_parameters(tape)[0][0].operations
    circuit = describe(str(spec.kind.circuit), spec.qubits, spec.depth)
    weights = angles["weights"].flatten().tolist()
    if circuit.start == "amplitudes":
        return operations(circuit, weights, np.apply_along_axis(unit_state, -1, inputs.numpy(), spec.qubits))
    return operations(circuit, [*inputs.numpy().T, *weights])


def elementary(gates: list) -> list:
    [tape], _ = qml.transforms.decompose(QuantumScript(gates), gate_set=_QASM_GATES | {"GlobalPhase"})
    return [gate for gate in tape.operations if gate.name != "GlobalPhase"]
