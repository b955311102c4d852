"""Makes a circuit's sketch from its original function."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import pennylane as qml
import torch
from pennylane.operation import Operator, StatePrepBase
from pennylane.ops import Controlled
from torch import Tensor

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.circuits.sketch import Box, Sketch
from qtlbench.heads.circuits.tapes.programs import probed

_QUBITS, _LAYERS = 4, 2  # enough to show the pattern
_MOST_WIRES, _MOST_GATES = 12, 300
_NAMES = {
    "Hadamard": "H",
    "PauliX": "X",
    "PauliY": "Y",
    "PauliZ": "Z",
    "PhaseShift": "P",
    "QubitUnitary": "U",
}


def sketch(circuit: SizedCircuit) -> Sketch | None:
    """A user's function may work only at the size that they asked for. None where that is too large."""
    source = circuit.source
    sizes = [(_QUBITS, min(circuit.depth, _LAYERS))] * source.declares_sizes
    for qubits, depth in [*sizes, (circuit.qubits, circuit.depth)]:
        with suppress(HeadError):
            return _sketch(source.at(qubits, depth, circuit.separable)) if qubits <= _MOST_WIRES else None
    return None


@lru_cache(maxsize=64)
@torch.inference_mode(False)
@torch.enable_grad()
@qml.QueuingManager.stop_recording()
def _sketch(circuit: SizedCircuit) -> Sketch | None:
    tape, leaves = probed(circuit)
    gates, wires = list(_opened(tape.operations)), range(max(tape.wires) + 1)
    if len(wires) > _MOST_WIRES or len(gates) > _MOST_GATES:
        return None
    read = [dict.fromkeys(_label(m) for m in tape.measurements if wire in m.wires) for wire in wires]
    boxes = tuple(_box(gate, leaves) for gate in gates)
    return Sketch(len(wires), circuit.depth, boxes, tuple(" ".join(labels) for labels in read))


def _opened(gates: list[Operator]) -> Iterator[Operator]:
    for gate in gates:
        is_template = type(gate).__module__.startswith("pennylane.templates")
        if is_template and gate.has_decomposition and not isinstance(gate, StatePrepBase):
            yield from _opened(gate.decomposition())
        elif gate.wires and not isinstance(gate, qml.Barrier | qml.Identity | qml.GlobalPhase):
            yield gate


def _box(gate: Operator, leaves: list[Tensor]) -> Box:
    controls = tuple(gate.control_wires) if isinstance(gate, Controlled) else ()
    base = gate.base if controls else gate
    name = "amplitudes" if isinstance(base, qml.StatePrep) else _NAMES.get(base.name, base.name)
    angles = (_angle(value, leaves) for value in base.data)
    return Box(name.removesuffix("Channel"), tuple(base.wires), controls, tuple(filter(None, angles)))


def _angle(value: Tensor, leaves: list[Tensor]) -> str:
    if not (torch.is_tensor(value) and value.requires_grad):
        return "" if qml.math.ndim(value) else f"{complex(value).real:.3g}"
    first = torch.real(value.flatten()[0])
    gradients = torch.autograd.grad(first, leaves, retain_graph=True, materialize_grads=True)
    names = []
    for letter, part in (("x", slice(1)), ("θ", slice(1, None))):
        numbers = [number for leaf in leaves[part] for number in leaf.flatten().tolist()]
        if not value.ndim and first.item() in numbers:
            return f"{letter}{numbers.index(first.item())}"
        names += [letter] * any(gradient.any() for gradient in gradients[part])
    return ",".join(names) if value.ndim else f"f({','.join(names)})"


def _label(measurement: qml.measurements.MeasurementProcess) -> str:
    if isinstance(measurement, qml.measurements.ProbabilityMP):
        return "p"
    words = getattr(measurement.obs, "pauli_rep", None) or ()
    if isinstance(measurement, qml.measurements.ExpectationMP) and len(words) == 1:
        return f"⟨{''.join(next(iter(words)).values())}⟩"
    return "⟨O⟩"
