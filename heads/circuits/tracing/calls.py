"""The tape that a user's function makes, from real or symbolic tensors, however it indexes its inputs."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qtlbench.errors import HeadError, some
from qtlbench.heads.circuits.tracing.blame import Untraceable, current_line
from qtlbench.heads.circuits.tracing.tensors import Symbolic

Weights = Mapping[str, torch.Tensor]


class _Queue(qml.queuing.AnnotatedQueue):
    def append(self, obj: object, **kwargs: object) -> None:
        super().append(obj, **kwargs)
        if "_made_at" not in vars(obj):
            vars(obj)["_made_at"] = current_line()


def made_at(op: object) -> str:
    """The line of the user's code that made an operation or a measurement."""
    return vars(op).get("_made_at", "")


def wires_of(ops: Iterable[Any]) -> list[Hashable]:
    """In the order of their first use."""
    return list(dict.fromkeys(wire for op in ops for wire in op.wires.labels))


def numbered(tape: QuantumScript, order: Sequence[Hashable]) -> dict[Hashable, int]:
    """The wires as a description numbers them: those in `order`, then any that were added."""
    return {wire: number for number, wire in enumerate(dict.fromkeys([*order, *wires_of(tape.circuit)]))}


def call(function: Callable[..., Any], inputs: torch.Tensor, weights: Weights) -> tuple[QuantumScript, Any]:
    """The tape, and what the function returned."""
    with _Queue() as queue:
        if isinstance(function, qml.QNode):
            names = list(inspect.signature(function.func).parameters)
            first, by_name = ((), {"inputs": inputs}) if "inputs" in names else ((inputs,), {})
            returned = function.func(*first, **by_name, **weights)
        else:
            returned = function(inputs, **weights)
    return QuantumScript.from_queue(queue), returned


def call_on_example(
    function: Callable[..., Any], example: torch.Tensor, weights: Weights
) -> tuple[QuantumScript, Any]:
    try:
        return call(function, example, weights)
    except (IndexError, ValueError, RuntimeError) as error:  # it may be written for batches: inputs[:, i]
        try:
            return call_in_batch(function, example, weights)
        except Untraceable:
            raise
        except Exception as second:
            raise (second if "too many indices" in str(error) else error) from None


def call_in_batch(
    function: Callable[..., Any], example: torch.Tensor, weights: Weights, size: int = 2
) -> tuple[QuantumScript, Any]:
    """The example is the last of a batch of about this size, and the tape is its own."""
    size += 2 * (size == len(example))  # so that the two axes cannot be confused
    other = example
    if isinstance(example, Symbolic):
        other = Symbolic(example.formulas, torch.full(example.shape, example.formulas.foreign), example.dtype)
    tape, returned = call(function, torch.stack([other] * (size - 1) + [example]), weights)
    if tape.batch_size != size:
        raise ValueError(f"A batch of {size} examples does not give its gates {size} angles each.")
    with qml.QueuingManager.stop_recording():
        return tape.copy(operations=[_last(op) for op in tape.operations]), returned


def _last(op: Any) -> Any:
    if op.batch_size is None:
        return op
    pairs = zip(op.data, op.ndim_params, strict=True)
    last = qml.ops.functions.bind_new_parameters(op, [a[-1] if qml.math.ndim(a) > n else a for a, n in pairs])
    vars(last)["_made_at"] = made_at(op)
    return last


def tape_of(function: Callable[..., Any], example: torch.Tensor, weights: Weights) -> QuantumScript:
    """For one example, after a QNode's own transforms. It queues nothing."""
    with qml.QueuingManager.stop_recording():
        return _transformed(function, call_on_example(function, example, weights)[0])


def _transformed(function: Callable[..., Any], tape: QuantumScript) -> QuantumScript:
    if not (isinstance(function, qml.QNode) and function.compile_pipeline):
        return tape
    tapes, finish = function.compile_pipeline([tape])
    if len(tapes) != 1 or not _is_identity(finish):
        raise Untraceable("a transform of the QNode runs several circuits, or changes their results")
    return tapes[0]


def completed(
    function: Callable[..., Any], tape: QuantumScript, wires: Sequence[Hashable] | None
) -> tuple[QuantumScript, list[Hashable]]:
    """The tape after the QNode's own transforms, with every measurement spelt out; and its wires in order."""
    declared = function.device.wires if isinstance(function, qml.QNode) else None
    return measured(_transformed(function, tape), declared, wires)


def measured(
    tape: QuantumScript, declared: Sequence[Hashable] | None, wires: Sequence[Hashable] | None = None
) -> tuple[QuantumScript, list[Hashable]]:
    """`declared` are a device's wires. `wires` take their place, and are kept even where they are idle."""
    used: list[Any] = wires_of(tape.circuit)
    if wires is not None and all(isinstance(wire, str) for wire in used) and not set(used) & set(wires):
        names = dict.fromkeys([*(declared or ()), *used])  # named wires take the places of numbered ones
        if len(names) <= len(wires):
            wires = [*names, *wires[len(names) :]]
    are_numbers = all(isinstance(wire, int | np.integer) for wire in used)
    order = list(wires or declared or (sorted(used, key=int) if are_numbers else used))
    if unknown := set(used) - set(order):
        raise HeadError(
            f"Your circuit uses the wire {some(sorted(map(repr, unknown)))}, but has only {some(order)}."
        )
    gated = set(wires_of(tape.operations))
    standard = wires or declared or gated == set(range(len(gated)))  # else PennyLane goes by first use
    measurements = [
        qml.probs(wires=order if standard else used) if _is_of_all_wires(m) else m for m in tape.measurements
    ]
    tape = tape.copy(measurements=measurements or [qml.expval(qml.Z(wire)) for wire in order])
    touched = set(wires_of(tape.circuit))
    return tape, order if wires else [wire for wire in order if wire in touched]


def _is_of_all_wires(measurement: Any) -> bool:
    return isinstance(measurement, qml.measurements.ProbabilityMP) and not measurement.wires


def _is_identity(finish: Callable) -> bool:
    result = object()
    try:
        return finish((result,))[0] is result
    except TypeError, ValueError, AttributeError:  # it tried to compute with the result
        return False
