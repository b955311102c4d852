"""Made-up vectors that a circuit labels: a task on which a circuit should win, as a positive control."""

from typing import Any

import numpy as np

QUBITS, DEPTH, ROWS = 6, 2, 1200
_SPREAD = 0.5  # of the teacher's angles


def planted(seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Vectors (ROWS, QUBITS), and whether a random sum of the teacher's outputs is above its median."""
    rng = np.random.default_rng(seed)
    vectors = rng.uniform(-np.pi, np.pi, (ROWS, QUBITS)).astype(np.float32)
    score = teacher(vectors, rng.normal(0, _SPREAD, (DEPTH, QUBITS))) @ rng.normal(size=QUBITS)
    return vectors, (score > np.median(score)).astype(np.int64)


def teacher(vectors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The circuit of the head `ry`, on PennyLane's own simulator: the task owes nothing to ours."""
    import pennylane as qml

    wires = range(QUBITS)

    def circuit() -> list[Any]:
        for wire in wires:
            qml.Hadamard(wire)
        qml.AngleEmbedding(vectors.astype(np.float64), wires, rotation="Y")
        for layer in angles:
            for wire in [*wires[:-1:2], *wires[1:-1:2]]:
                qml.CNOT([wire, wire + 1])
            qml.AngleEmbedding(layer, wires, rotation="Y")
        return [qml.expval(qml.Z(wire)) for wire in wires]

    return np.stack(qml.QNode(circuit, qml.device("default.qubit"))(), axis=1)
