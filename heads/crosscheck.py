"""Recomputes a trained circuit on lightning.qubit in float64: values, and one gradient."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import torch

from qtlbench.heads.circuits.ansatzes import Circuit, Cnot, Gate, describe
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.simulate import run_circuit
from qtlbench.heads.simulators.resolve import LIGHTNING

TOLERANCE = 1e-4
CHECKED_WIRES = 18


def light_cone(circuit: Circuit, outputs: Iterable[int]) -> tuple[Circuit, list[int]]:
    """The part of a circuit that these outputs depend on, with the same angles, and its wires."""
    reached = set(outputs)
    gates: list[Gate] = []
    for gate in reversed(circuit.gates):
        touched = set(gate) if isinstance(gate, Cnot) else {gate.wire}
        if touched & reached:
            reached |= touched
            gates.append(gate)
    wires = sorted(reached)
    moved = [
        Cnot(*map(wires.index, gate))
        if isinstance(gate, Cnot)
        else gate._replace(wire=wires.index(gate.wire))
        for gate in reversed(gates)
    ]
    return replace(circuit, qubits=len(wires), gates=tuple(moved)), wires


def lightning_error(spec, simulator, inputs, angles):  # type: ignore[no-untyped-def]
    from qtlbench.heads.circuits.library import LIBRARY

    if spec.custom:
        return None
    source = LIBRARY[spec.kind.circuit.removesuffix("-separable")]
    return source.at(spec.qubits, spec.depth, "separable" in spec.head).check(simulator, inputs, angles)


def difference_from_lightning(
    spec: SizedCircuit, simulator: str, inputs: torch.Tensor, angles: dict[str, torch.Tensor]
) -> float | None:
    """The largest difference for one model, or None where no output's light cone fits.

    inputs is (1, examples, k), and each of the angles (1, ...).
    """
    names = list(angles)

    def on(device: str, x: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
        return spec.run(device, x, dict(zip(names, values, strict=True)))

    if spec.source.pads:  # or the gradient, and its rounding, would scale with 1 / norm
        inputs = torch.nn.functional.normalize(inputs, dim=-1)
    if simulator != "mps" or spec.qubits <= CHECKED_WIRES:
        return _difference(partial(on, simulator), partial(on, LIGHTNING), [inputs, *angles.values()])

    circuit = describe(spec._name, spec.qubits, spec.depth)
    errors = []
    # One example at each end of the chain, where the cones are narrowest.
    for example, order in zip((0, -1), (range(spec.qubits), range(spec.qubits)[::-1]), strict=True):
        counts = [
            n
            for n in range(1, CHECKED_WIRES + 1)
            if light_cone(circuit, order[:n])[0].qubits <= CHECKED_WIRES
        ]
        if counts:
            ours, theirs = _on_outputs(partial(on, simulator), circuit, order[: counts[-1]])
            errors.append(_difference(ours, theirs, [inputs[:, [example]], *angles.values()]))
    return max(errors, default=None)


def _on_outputs(whole: Callable, circuit: Circuit, outputs: Sequence[int]) -> tuple[Callable, Callable]:
    cone, wires = light_cone(circuit, outputs)
    places = [wires.index(output) for output in outputs]
    return (
        lambda *args: whole(*args)[..., list(outputs)],
        lambda *args: run_circuit(cone, LIGHTNING, *args)[..., places],
    )


def _difference(ours: Callable, theirs: Callable, arguments: list[torch.Tensor]) -> float:
    found = _values_and_gradients(ours, arguments)
    expected = _values_and_gradients(theirs, [argument.double() for argument in arguments])
    return float((found - expected).abs().max())


@torch.enable_grad()
def _values_and_gradients(function: Callable, arguments: list[torch.Tensor]) -> torch.Tensor:
    leaves = [argument.detach().requires_grad_() for argument in arguments]
    values = function(*leaves)
    # Unequal, so that swapped wires show.
    weights = torch.linspace(1, -0.5, values.shape[-1], dtype=values.dtype)
    gradients = torch.autograd.grad((values @ weights).mean(), leaves, materialize_grads=True)
    return torch.cat([part.detach().flatten() for part in (values, *gradients)])
