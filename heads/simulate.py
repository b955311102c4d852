"""A circuit's outputs as a differentiable torch function, on any simulator."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from math import prod

import torch
from torch import Tensor

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.catalogue import MAX_DEPTH, MAX_QUBITS
from qtlbench.heads.circuits.library import LIBRARY
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.circuits.sizes import evaluate
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.simulators import autograd, devices
from qtlbench.heads.simulators.choice import OURS, require_memory

_PRECISIONS = (torch.float32, torch.float64)


def expectations(circuit: str, inputs: Tensor, weights: Tensor, simulator: str = "auto") -> Tensor:
    """Run a built-in circuit on your own inputs and weights, with gradients for both.

    ```python
    import torch

    from qtlbench.heads import expectations

    inputs = torch.randn(8, 4)  # batch, inputs
    weights = torch.randn(6, 4, requires_grad=True)  # depth, qubits
    expectations("ry", inputs, weights).sum().backward()
    ```

    - `circuit`: a circuit of the library such as `"ry"`, or its control such as `"ry-separable"`. `qcnn` and
      `tree` have several tensors of weights, and need `build_head`.
    - `inputs`: a tensor `(batch, inputs)`, or `(models, batch, inputs)` for several independent models.
    - `weights`: a tensor of that circuit's shape, such as `(depth, qubits)` for `"ry"`, after the models axis
      if `inputs` has one. Its shape sets the width and the depth.
    - `simulator`: `"auto"`, `"statevector"`, `"mps"`, `"density"` or the name of a PennyLane device.

    It returns `<Z>` of every wire, as `(batch, qubits)` or `(models, batch, qubits)`, in the precision of
    the tensors. It raises `HeadError`, a `ValueError`, for an unknown name, for shapes that do not fit, or if
    the simulator cannot run the circuit.
    """
    if not isinstance(circuit, str):
        raise HeadError(
            f'circuit is a name such as "ry". To run a {type(circuit).__name__}, use QuantumLayer.'
        )
    if not (isinstance(inputs, Tensor) and isinstance(weights, Tensor) and isinstance(simulator, str)):
        raise HeadError("inputs and weights must be torch tensors, and simulator a name.")
    sized, chosen = _prepare(circuit, inputs.shape, weights.shape, simulator)
    if inputs.dim() == 2:
        return _run(sized, chosen, inputs[None], weights.flatten()[None])[0]
    return _run(sized, chosen, inputs, weights.flatten(1))


@lru_cache(maxsize=1024)
def _prepare(name: str, inputs: torch.Size, weights: torch.Size, simulator: str) -> tuple[SizedCircuit, str]:
    if (source := LIBRARY.get(name.removesuffix("-separable"))) is None:
        raise HeadError(unknown("circuit", name, LIBRARY))
    if len(source.weights) > 1:
        raise HeadError(f"{name} has several tensors of weights. Use build_head({name!r}, ...).")
    models, own = weights[: max(len(inputs) - 2, 0)], weights[max(len(inputs) - 2, 0) :]
    if len(inputs) not in (2, 3) or inputs[:-2] != models or not (size := _size(source, own)):
        raise HeadError(
            f"{name} takes inputs (models, batch, k) and weights (models, "
            f"{', '.join(map(str, source.weights[0][1]))}), or both without the models axis, not "
            f"{tuple(inputs)} and {tuple(weights)}."
        )
    qubits, depth = size
    if not (1 <= qubits <= MAX_QUBITS and depth <= MAX_DEPTH):
        raise HeadError(f"{name} takes 1 to {MAX_QUBITS} qubits and a depth of at most {MAX_DEPTH}.")
    most = source.at(qubits, depth).inputs
    least = 1 if source.pads else most
    if not least <= inputs[-1] <= most:
        sizes = f"{least} to {most}" if least < most else str(most)
        raise HeadError(f"{name} on {qubits} qubits takes {sizes} inputs an example, not {inputs[-1]}.")
    sized = source.at(qubits, depth, name not in LIBRARY, inputs=inputs[-1] if inputs[-1] < most else None)
    return sized, sized.simulator(simulator)


def _size(source: CircuitSource, shape: torch.Size) -> tuple[int, int] | None:
    """The qubits and the depth at which the weights have this shape."""
    [(_, sizes)] = source.weights
    for qubits, depth in product(shape[1:2], (shape[0], shape[0] - 1) if shape and shape[0] else (0,)):
        if shape == tuple(evaluate(size, qubits, depth) for size in sizes):
            return qubits, depth
    return None


def run(circuit: SizedCircuit, simulator: str, inputs: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """inputs (models, batch, k), each of the weights (models, ...) -> (models, batch, outputs)."""
    parts = [weights[name].reshape(len(inputs), -1) for name in circuit.weight_shapes]
    flat = parts[0] if len(parts) == 1 else torch.cat([inputs.new_empty(len(inputs), 0), *parts], dim=1)
    return _run(circuit, simulator, inputs, flat)


def _run(circuit: SizedCircuit, simulator: str, inputs: Tensor, weights: Tensor) -> Tensor:
    if not (
        inputs.dtype == weights.dtype and inputs.dtype in _PRECISIONS and inputs.is_cpu and weights.is_cpu
    ):
        if inputs.is_complex() or weights.is_complex():
            raise HeadError("inputs and weights must be real.")
        working = torch.promote_types(torch.promote_types(inputs.dtype, weights.dtype), torch.float32)
        values = _run(circuit, simulator, inputs.to("cpu", working), weights.to("cpu", working))
        return values.to(inputs.device, torch.result_type(inputs.new_zeros(1) * 1.0, weights))
    if simulator in OURS and (description := circuit.description):
        return autograd.run(description, simulator, inputs, weights)
    return _on_device(circuit, simulator, inputs, weights)


def _on_device(circuit: SizedCircuit, name: str, inputs: Tensor, weights: Tensor) -> Tensor:
    # PennyLane takes seconds to import.
    from qtlbench.heads.circuits import fallback
    from qtlbench.heads.circuits.tapes import programs
    from qtlbench.heads.simulators import lightning

    samples = inputs.shape[:2].numel()
    if not samples:
        return inputs.new_empty(*inputs.shape[:2], circuit.outputs)
    what = f"{circuit.source.name} at {circuit.qubits} qubits"
    require_memory(what, circuit.memory(name, samples if torch.is_grad_enabled() else 1))
    if circuit.description and devices.is_lightning(name):
        return lightning.run(circuit.description, name, inputs, weights)
    if circuit.source.pads:
        inputs = lightning.unit_rows(inputs, inputs.shape[-1])
    program, device = programs.program_of(circuit), devices.open_device(name, circuit.wires)
    options = program.wires, programs.transform_of(circuit)
    with program.running(circuit.source.name):
        if not circuit.source.is_builtin:  # it may branch on its weights, so each model runs apart
            calls = zip(inputs, (_named(circuit, flat) for flat in weights), strict=True)
            return torch.stack([fallback.on_device(program.function, device, *c, *options) for c in calls])

        def of_row(row: Tensor) -> object:
            return program.function(row[: circuit.inputs], **_named(circuit, row[circuit.inputs :]))

        rows = torch.cat([inputs, weights[:, None].expand(-1, inputs.shape[1], -1)], dim=2).flatten(0, 1)
        return fallback.on_device(of_row, device, rows, {}, *options).unflatten(0, inputs.shape[:2])


def _named(circuit: SizedCircuit, weights: Tensor) -> dict[str, Tensor]:
    shapes = circuit.weight_shapes
    parts = weights.split([prod(shape) for shape in shapes.values()])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
