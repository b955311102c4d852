"""Recomputes a trained circuit from its original function, on a PennyLane device in float64.

It compares the values and the slope in one random direction. The slope is torch's as far as the gates'
parameters, and a central difference from there, which every device and measurement can give.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import StatePrepBase
from pennylane.tape import QuantumScript
from torch import Tensor

from qtlbench.heads.circuits.sized import CONE_WIRES, MOST_CHECKED_WIRES, SizedCircuit
from qtlbench.heads.circuits.tapes.light_cones import widest_cone
from qtlbench.heads.circuits.tapes.programs import example_tape, output_counts
from qtlbench.heads.simulators.devices import DEFAULT, LIGHTNING, MIXED

_STEP = 1e-6
_USUAL_ANGLE = 10  # float32 rounds a larger angle, and so the outputs, in proportion


def difference(
    circuit: SizedCircuit, simulator: str, inputs: Tensor, weights: Mapping[str, Tensor]
) -> float | None:
    """The largest difference for one model, or None where no check applies.

    inputs is (1, examples, k), and each of the weights (1, ...).
    """
    reference = MIXED if circuit.is_noisy else DEFAULT if simulator == LIGHTNING else LIGHTNING
    if simulator == reference:
        if circuit.description is None or circuit.wires > MOST_CHECKED_WIRES[True]:
            return None
        simulator = circuit.simulator()
    found = [
        _example(
            circuit, simulator, reference, [row, *(weights[name][0] for name in circuit.weight_shapes)], n
        )
        for n, row in enumerate(inputs[0])
    ]
    errors = [error for error in found if error is not None]
    return float(np.max(errors)) if errors else None


@torch.enable_grad()
def _example(
    circuit: SizedCircuit, simulator: str, reference: str, arguments: list[Tensor], number: int
) -> float | None:
    leaves = [argument.detach().double().requires_grad_() for argument in arguments]
    tape = _tape(circuit, leaves)
    if circuit.description is None and not qml.equal(tape, _tape(circuit, leaves)):
        return None  # its gates depend on chance
    if (part := _part(circuit, simulator, tape, from_the_end=number % 2 == 1)) is None:
        return None
    ends = [0, *accumulate(output_counts(tape))]
    tape, measured = part
    outputs = [output for index in measured for output in range(ends[index], ends[index + 1])]

    generator = torch.Generator().manual_seed(number)
    direction = [torch.randn(leaf.shape, generator=generator, dtype=torch.float64) for leaf in leaves]
    length = torch.cat([part.flatten() for part in direction]).norm()
    direction = [part / length for part in direction]
    if (expected := _on_device(reference, tape, leaves, direction)) is None:
        return None
    values, slopes = expected

    mix = np.linspace(1, -0.5, len(outputs))  # unequal, so that swapped wires show
    ours = [argument.detach().requires_grad_() for argument in arguments]
    named = {name: value[None] for name, value in zip(circuit.weight_shapes, ours[1:], strict=True)}
    found = circuit.run(simulator, ours[0][None, None], named)[0, 0, outputs].double()
    gradients = _gradients([found], ours, [torch.from_numpy(mix)])
    slope = sum(float((gradient * part).sum()) for gradient, part in zip(gradients, direction, strict=True))

    steepness = float(torch.cat([gradient.flatten() for gradient in gradients]).norm())
    angles = [abs(float(p.detach())) for p in tape.get_parameters(False) if torch.is_tensor(p) and not p.ndim]
    errors = [*np.abs(found.detach().numpy() - values), abs(slope - slopes @ mix) / max(steepness, 1)]
    return np.max(errors) / max(np.abs(values).max(), 1) / max([1, *np.divide(angles, _USUAL_ANGLE)])


def _tape(circuit: SizedCircuit, leaves: list[Tensor]) -> QuantumScript:
    return example_tape(circuit, leaves[0], dict(zip(circuit.weight_shapes, leaves[1:], strict=True)))


def _part(
    circuit: SizedCircuit, simulator: str, tape: QuantumScript, from_the_end: bool
) -> tuple[QuantumScript, Sequence[int]] | None:
    """The whole, or else a light cone at one end of the chain, where it is narrowest."""
    order, noisy = range(len(tape.measurements)), circuit.is_noisy
    whole = (tape, order) if circuit.wires <= MOST_CHECKED_WIRES[noisy] else None
    is_chain = simulator == "mps" or simulator.endswith(".tensor")
    if whole and (circuit.wires <= CONE_WIRES[noisy] or not is_chain):
        return whole
    [tape], _ = qml.transforms.decompose(
        tape,
        gate_set=set(),
        stopping_condition=lambda gate: (
            len(gate.wires) <= 2 or isinstance(gate, StatePrepBase) or not gate.has_decomposition
        ),
    )
    cone = widest_cone(tape, order[::-1] if from_the_end else order, CONE_WIRES[noisy], reuse=noisy)
    return cone or (whole if noisy else None)


def _on_device(
    name: str, tape: QuantumScript, leaves: list[Tensor], direction: list[Tensor]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The outputs and their slopes; None where PennyLane has none, as for amplitudes that are all 0."""
    parameters = tape.get_parameters(trainable_only=False, operations_only=True)
    places = [
        place for place, value in enumerate(parameters) if torch.is_tensor(value) and value.requires_grad
    ]
    moving = [parameters[place] for place in places]
    # The gradient of a vector-Jacobian product by its vector is the Jacobian times the direction.
    vectors = [torch.zeros_like(value, requires_grad=True) for value in moving]
    speeds = _gradients(_gradients(moving, leaves, vectors, create_graph=True), vectors, direction)
    if not all(value.isfinite().all() for value in (*moving, *speeds)):
        return None

    [plain], _ = qml.transforms.convert_to_numpy_parameters(tape.map_to_standard_wires())
    starts, moves = ([value.detach().resolve_conj().numpy() for value in part] for part in (moving, speeds))
    step = _STEP / max([1, *(np.abs(move).max() for move in moves)])
    moved = [
        plain.bind_new_parameters([a + sign * step * b for a, b in zip(starts, moves, strict=True)], places)
        for sign in (1, -1)
    ]
    try:
        results = qml.execute(moved, qml.device(name, wires=plain.num_wires), diff_method=None)
    except qml.exceptions.DeviceError:
        return None
    ahead, behind = (np.hstack(r if len(tape.measurements) > 1 else [r]) for r in results)
    return (ahead + behind) / 2, (ahead - behind) / (2 * step)


def _gradients(
    outputs: Sequence[Tensor], leaves: Sequence[Tensor], vectors: Sequence[Tensor], create_graph: bool = False
) -> Sequence[Tensor]:
    """A vector-Jacobian product, as the gradient of one number: with `grad_outputs`, torch imports SymPy."""
    pairs = zip(outputs, vectors, strict=True)
    total = sum(((output * vector.conj()).real.sum() for output, vector in pairs), torch.zeros(()))
    if not total.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(total, leaves, create_graph=create_graph, materialize_grads=True)
