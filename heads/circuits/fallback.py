"""Runs a user's own function on a PennyLane device, a batch at a time, with no description of ours."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qtlbench.heads.circuits.tracing.calls import Weights, call, call_on_example, completed, measured

_LARGEST_PROBE = 64


def on_device(
    function: Callable[..., Any],
    device: qml.devices.Device,
    inputs: torch.Tensor,
    weights: Weights,
    wires: Sequence[Hashable] | None = None,
    transform: Callable[[QuantumScript], QuantumScript] | None = None,
) -> torch.Tensor:
    """(batch, inputs) to (batch, outputs), exact and differentiable. Each example is on its own, as in
    `trace`. The device needs no wires of its own: named ones are numbered, and ancillas may be added."""
    doubles = {name: value.double() for name, value in weights.items()}  # matrices are checked for unitarity
    tapes = []
    for tape in _tapes_of_examples(function, inputs.double(), doubles)[0]:
        tape, order = completed(function, tape, wires)
        tape = transform(tape) if transform else tape
        [tape], _ = qml.map_wires(tape, {wire: number for number, wire in enumerate(order)})
        tapes += qml.defer_measurements(tape)[0]
    adjoint = device.name.startswith("lightning.") and all(
        isinstance(m, qml.measurements.ExpectationMP) for m in tapes[0].measurements
    )
    options = {"diff_method": "adjoint", "device_vjp": True} if adjoint else {"diff_method": "best"}

    def values(tapes: list[QuantumScript], device: qml.devices.Device, **options: Any) -> torch.Tensor:
        return side_by_side(_execute(tapes, len(inputs), device, **options)).to(inputs.dtype)

    if _backpropagates(device) or not any(_is_trained_state(op) for op in tapes[0].operations):
        return values(tapes, device, **options)
    # Other devices differentiate a prepared state through angles, whose gradient is NaN at zero amplitudes.
    found = values([_detached(tape, states=True) for tape in tapes], device, **options)
    twin = values(
        [_detached(tape, states=False) for tape in tapes], qml.device("default.qubit"), diff_method="best"
    )
    return found + (twin - twin.detach())


def on_qnode(
    qnode: qml.QNode, inputs: torch.Tensor, weights: Weights, whole_batch: bool
) -> tuple[list[torch.Tensor], Any]:
    """With the QNode's own device, shots, transforms and gradients. Gives each measurement's results, with
    the batch first, and what the function returned."""
    if whole_batch and len(inputs) > 1:
        tape, returned = call(qnode, inputs, weights)
        tapes = [tape]
    else:
        tapes, returned = _tapes_of_examples(qnode, inputs, weights)
    tapes = [tape if tape.measurements else measured(tape, qnode.device.wires)[0] for tape in tapes]
    results = _execute(
        [tape.copy(shots=qnode.shots) for tape in tapes],
        len(inputs),
        qnode.device,
        diff_method=qnode.diff_method,
        transform_program=qnode.compile_pipeline,
        gradient_kwargs=qnode.gradient_kwargs,
        **qnode.execute_kwargs,
    )
    return results, returned


def side_by_side(results: list[torch.Tensor]) -> torch.Tensor:
    return torch.hstack([result.reshape(len(result), -1) for result in results])


def reads_batches(function: Callable[..., Any], example: torch.Tensor, weights: Weights) -> bool:
    """Whether it indexes the last axis. `inputs[i]` would take an example for a number."""
    size = min(len(example), _LARGEST_PROBE) + 1
    size += size == len(example)
    try:
        return call(function, example.expand(size, -1), weights)[0].batch_size == size
    except Exception:  # whatever it is, it comes up again if one example causes it too
        return False


def _tapes_of_examples(
    function: Callable[..., Any], inputs: torch.Tensor, weights: Weights
) -> tuple[list[QuantumScript], Any]:
    """One broadcast tape where the gates are the same for every example, and else a tape for each."""
    with qml.QueuingManager.stop_recording():
        if len(inputs) > 1:
            try:
                return _broadcast(function, inputs, weights)
            except Exception:  # a branch on an input, or a gate that takes no batch
                pass
        calls = [call_on_example(function, example, weights) for example in inputs]
    return [tape for tape, _ in calls], calls[0][1]


def _broadcast(
    function: Callable[..., Any], inputs: torch.Tensor, weights: Weights
) -> tuple[list[QuantumScript], Any]:
    calls = []

    def varies(value: object) -> bool:
        return isinstance(value, torch.Tensor) and torch._C._functorch.is_batchedtensor(value)

    def angles(example: torch.Tensor) -> list[torch.Tensor]:
        calls.append(call_on_example(function, example, weights))
        return [value for op in calls[0][0].operations for value in op.data if varies(value)]

    columns = iter(torch.vmap(angles)(inputs))
    [(tape, returned)] = calls
    if any(varies(value) for observable in tape.observables for value in getattr(observable, "data", ())):
        raise ValueError("An observable takes no batch.")
    operations = []
    for op in tape.operations:
        if any(map(varies, op.data)):
            op = qml.ops.functions.bind_new_parameters(
                op, [next(columns) if varies(a) else a for a in op.data]
            )
            if op.batch_size != len(inputs):
                raise ValueError(f"{op.name} takes no batch.")
        operations.append(op)
    return [tape.copy(operations=operations)], returned


def _backpropagates(device: qml.devices.Device) -> bool:
    return device.supports_derivatives(qml.devices.ExecutionConfig(gradient_method="backprop"))


def _execute(tapes: list[QuantumScript], batch: int, device: Any, **options: Any) -> list[torch.Tensor]:
    """The tapes are one for the batch, or one for each example."""

    def run(tapes: Sequence[QuantumScript]) -> list[list[torch.Tensor]]:
        results = qml.execute(tapes, device, interface="torch", **options)
        leaves = [qml.pytrees.flatten(result)[0] for result in results]
        return [[torch.as_tensor(a if torch.is_tensor(a) else np.asarray(a)) for a in row] for row in leaves]

    first = tapes[0]
    if len(tapes) < batch and first.batch_size:
        # Only backpropagation differentiates a batch, and with a few gates, such as IsingXY, it fails too.
        if options["diff_method"] in ("best", "backprop") and not first.shots and _backpropagates(device):
            with suppress(RuntimeError, TypeError):
                return [result.expand(batch, *result.shape[1:]) for result in run(tapes)[0]]
        tapes = list(qml.transforms.broadcast_expand(first)[0])
    rows = run(tapes)
    columns = [torch.stack(column) for column in zip(*rows, strict=True)]
    return [column.expand(batch, *column.shape[1:]) for column in columns]


def _is_trained_state(op: Any) -> bool:
    return isinstance(op, qml.StatePrep) and isinstance(op.data[0], torch.Tensor) and op.data[0].requires_grad


def _detached(tape: QuantumScript, states: bool) -> QuantumScript:
    """With no gradient through its prepared states, or else through nothing but them."""
    operations = [
        qml.ops.functions.bind_new_parameters(op, [qml.math.detach(value) for value in op.data])
        if op.data and _is_trained_state(op) == states
        else op
        for op in tape.operations
    ]
    return tape.copy(operations=operations)
