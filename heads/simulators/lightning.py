"""PennyLane's Lightning devices in their fastest configuration.

Tapes go straight to the device, without a QNode. The gradient is one adjoint sweep, with the cotangents
folded into one observable, in the precision of the inputs. kernels/call.py describes the two functions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pennylane as qml
from pennylane.tape import QuantumScript

from qtlbench.heads.circuits.ansatzes import Rotation
from qtlbench.heads.circuits.tapes import measurements, operation, preparation, unit_state
from qtlbench.heads.kernels.call import Call
from qtlbench.heads.simulators.devices import open_device


@dataclass(frozen=True)
class Lightning:
    name: str

    def forward(self, call: Call, keep: bool) -> tuple[np.ndarray, np.ndarray]:
        qubits = call.circuit.qubits
        device = open_device(self.name, qubits, call.angles.itemsize)
        keep = keep and call.circuit.start == "amplitudes"
        measured = [*measurements(qubits), *([qml.state()] if keep else [])]
        values = np.empty((*call.layout[:2], qubits), call.angles.dtype)
        states = np.empty((*call.layout[:2], 2**qubits * keep), call.angles.dtype)
        for sample, start, gates in _tapes(call):
            result = device.execute([QuantumScript(start + gates, measured)])[0]
            if keep:
                *result, final = result
                states[sample] = final.real  # amplitude circuits are real
            values[sample] = result
        return values, states

    def backward(
        self, call: Call, states: np.ndarray, cotangents: np.ndarray, of_amplitudes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        circuit, (models, batch, inputs, _) = call.circuit, call.layout
        device = open_device(self.name, circuit.qubits, call.angles.itemsize)
        order = [gate.angle for gate in circuit.gates if isinstance(gate, Rotation)]
        first = int(circuit.start == "amplitudes")  # the prepared state counts as a parameter
        gradients = np.zeros((models, batch, circuit.angles), call.angles.dtype)
        amplitude_gradients = np.zeros_like(call.amplitudes)
        for sample, start, gates in _tapes(call):
            if order and cotangents[sample].any():
                trainable = list(range(first, first + len(order)))
                tape = QuantumScript(start + gates, measurements(circuit.qubits), trainable_params=trainable)
                gradients[sample][order] = np.ravel(device.compute_vjp([tape], [cotangents[sample].tolist()]))
            if of_amplitudes:
                observed = states[sample] * _diagonal(cotangents[sample])
                amplitude_gradients[sample] = _pull_back(device, gates, observed, call.amplitudes[sample])
        by_angle = [gradients[..., :inputs].ravel(), gradients[..., inputs:].sum(axis=1).ravel()]
        return np.concatenate(by_angle), amplitude_gradients


def _tapes(call: Call) -> Iterator[tuple[tuple[int, int], list, list]]:
    """Each sample's index, preparation and gates. A model's trained gates are built once."""
    circuit, (models, batch, inputs, weights) = call.circuit, call.layout
    by_sample = call.angles[: models * batch * inputs].reshape(models, batch, inputs).tolist()
    by_model = call.angles[models * batch * inputs :].reshape(models, weights).tolist()
    encodes = [isinstance(gate, Rotation) and gate.angle < inputs for gate in circuit.gates]
    for model in range(models):
        gates: list = [None] * len(encodes)
        for example in range(batch):
            angles = by_sample[model][example] + by_model[model]
            gates = [
                operation(gate, angles) if fresh or built is None else built
                for gate, fresh, built in zip(circuit.gates, encodes, gates, strict=True)
            ]
            amplitudes = call.amplitudes[model, example]
            state = unit_state(amplitudes, circuit.qubits) if len(amplitudes) else None
            yield (model, example), preparation(circuit, state), gates


def _diagonal(cotangents: np.ndarray) -> np.ndarray:
    """The diagonal of sum_j cotangent_j Z_j."""
    return reduce(np.add.outer, np.outer(cotangents, [1, -1])).ravel()


def _pull_back(
    device: qml.devices.Device, gates: list, observed: np.ndarray, amplitudes: np.ndarray
) -> np.ndarray:
    """The gradient of the state is 2 U^T (O U state); then through the normalisation."""
    amplitudes = amplitudes.astype(float)
    size, norm = np.linalg.norm(observed), np.linalg.norm(amplitudes)
    if size == 0 or norm == 0:
        return np.zeros_like(amplitudes)
    start = qml.StatePrep(observed / size, device.wires, validate_norm=False)
    undo = [gate.adjoint() for gate in reversed(gates)]
    gradient = (
        2 * size * device.execute([QuantumScript([start, *undo], [qml.state()])])[0].real[: len(amplitudes)]
    )
    return (gradient - amplitudes * (amplitudes @ gradient) / norm**2) / norm
