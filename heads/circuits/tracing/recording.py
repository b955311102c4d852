"""Calls a function once on symbolic tensors, and describes the tape that it makes."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.ops import MeasurementValue, MidMeasure
from pennylane.tape import QuantumScript

from qtlbench.errors import first_line
from qtlbench.heads.circuits.description import Amplitudes, Circuit, Formula, Gate, Rotation
from qtlbench.heads.circuits.tracing.blame import Untraceable
from qtlbench.heads.circuits.tracing.calls import call_in_batch, call_on_example, completed, made_at, numbered
from qtlbench.heads.circuits.tracing.formulas import Formulas
from qtlbench.heads.circuits.tracing.gates import Lowering
from qtlbench.heads.circuits.tracing.readouts import readout
from qtlbench.heads.circuits.tracing.reductions import is_unit_vector
from qtlbench.heads.circuits.tracing.scalars import Scalar
from qtlbench.heads.circuits.tracing.tensors import Symbolic, restoring_buffers, slots_of

Shapes = Mapping[str, tuple[int, ...]]
Transform = Callable[[QuantumScript], QuantumScript]

_lock = RLock()


class Recording(NamedTuple):
    circuit: Circuit
    returned: Any  # the function's measurements, nested as it returned them
    unnormalised: qml.StatePrep | None  # a start that leaves it to the caller to give a unit vector
    has_unit_axis: bool  # an angle of shape (1,) gives a lone measurement a first axis of that size


@contextmanager
def _symbolic_states() -> Iterator[None]:
    """StatePrep reads the norm of its vector when it is made. A symbolic one is left to the simulator."""
    original = qml.StatePrep._preprocess

    def preprocess(state: Any, wires: Any, pad_with: Any, normalize: bool, validate_norm: bool) -> Any:
        if not isinstance(state, Symbolic):
            return original(state, wires, pad_with, normalize, validate_norm)
        original(np.ones(state.shape), wires, pad_with, False, False)  # for its check of the shape
        missing = 2 ** len(qml.wires.Wires(wires)) - state.shape[-1]
        return torch.nn.functional.pad(state, (0, missing), value=pad_with or 0)

    with _lock:
        qml.StatePrep._preprocess = staticmethod(preprocess)
        try:
            yield
        finally:
            qml.StatePrep._preprocess = staticmethod(original)


def record(
    function: Callable[..., Any],
    inputs: int,
    shapes: Shapes,
    wires: Sequence[Hashable] | None = None,
    transform: Transform | None = None,
    batch: int | None = None,
) -> Recording:
    """It takes on trust that the next call would do the same. With `batch`, the example has company."""
    sizes = [prod(shape) for shape in shapes.values()]
    formulas = Formulas(inputs + sum(sizes))
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        _symbolic_states(),
        restoring_buffers(),
        qml.QueuingManager.stop_recording(),
    ):
        parts = torch.arange(formulas.given).split([inputs, *sizes])
        example, *weights = (
            Symbolic(formulas, part.reshape(shape), torch.float64)
            for part, shape in zip(parts, [(inputs,), *shapes.values()], strict=True)
        )
        call = partial(call_in_batch, size=batch) if batch else call_on_example
        tape, returned = call(function, example, dict(zip(shapes, weights, strict=True)))
        tape, order = completed(function, tape, wires)
        if transform:
            tape = transform(tape.copy(operations=[_normalised(op) for op in tape.operations]))
        if any(isinstance(op, MidMeasure) for op in tape.operations):
            [tape], _ = qml.defer_measurements(_in_time_order(tape))
        circuit, start = _describe(tape, formulas, inputs, numbered(tape, order))
        has_unit_axis = isinstance(returned, qml.measurements.MeasurementProcess) and tape.batch_size == 1
        return Recording(
            circuit, returned, None if start is None or _is_unit(start) else start, has_unit_axis
        )


def _in_time_order(tape: QuantumScript) -> QuantumScript:
    """PennyLane sorts the measurements in a condition by random ids, so its gates would come in any order."""
    times = {op.meas_uid: time for time, op in enumerate(tape.operations) if isinstance(op, MidMeasure)}

    def ordered(op: Any) -> Any:
        if not isinstance(op, qml.ops.Conditional):
            return op
        given = op.meas_val
        measurements = sorted(given.measurements, key=lambda m: times[m.meas_uid])
        places = [measurements.index(m) for m in given.measurements]
        value = MeasurementValue(measurements, lambda *bits: given.processing_fn(*(bits[i] for i in places)))
        return qml.ops.Conditional(value, op.base)

    return tape.copy(operations=[ordered(op) for op in tape.operations])


def _is_unit(op: qml.StatePrep) -> bool:
    options = op.hyperparameters
    if isinstance(state := op.data[0], Symbolic):
        if options["normalize"] or options["pad_with"] is not None:
            return True
        return is_unit_vector([Scalar(state.formulas, slot) for slot in state.slots.flatten().tolist()])
    return bool(qml.math.allclose(qml.math.linalg.norm(op.data[0]), 1))


def _normalised(op: Any) -> Any:
    """For a transform that decomposes it."""
    if isinstance(op, qml.StatePrep) and isinstance(op.data[0], Symbolic) and _is_unit(op):
        return type(op)(op.data[0] / op.data[0].norm(), op.wires, normalize=True)
    return op


def _real_state(op: Any, formulas: Formulas) -> Sequence[int] | None:
    """The slots of its amplitudes, less the zeros at the end."""
    if not isinstance(op, qml.StatePrep) or op.is_sparse or qml.math.size(op.data[0]) != 2 ** len(op.wires):
        return None
    slots = slots_of(op.data[0], formulas).flatten().numpy()
    slots = slots[: np.flatnonzero(slots != formulas.zero).max(initial=0) + 1]
    if slots[-1] < formulas.given and (np.diff(slots) == 1).all():
        return range(slots[0], slots[-1] + 1)
    return None if any(formulas.parts(slot)[0] != slot for slot in slots.tolist()) else slots.tolist()


def _describe(
    tape: QuantumScript, formulas: Formulas, inputs: int, wires: dict[Hashable, int]
) -> tuple[Circuit, qml.StatePrep | None]:
    lowering = Lowering(formulas, wires)
    gates: list[Gate] = []
    state: Sequence[int] = ()
    readouts, start = [], None
    for op in tape.circuit:
        try:
            if isinstance(op, qml.measurements.MeasurementProcess):
                readouts.append(readout(op, wires))
            elif (
                start is None
                and (slots := _real_state(op, formulas))
                and {wires[wire] for wire in op.wires}.isdisjoint(w for gate in gates for w in gate.wires)
            ):
                start, state = op, slots
            else:
                gates += lowering.gates(op)
        except Exception as error:  # PennyLane's decompositions raise what they like
            cause = error.cause if isinstance(error, Untraceable) else f"{op} fails: {first_line(error)}"
            raise Untraceable(cause, made_at(op)) from error
    copied = () if isinstance(state, range) else state  # the amplitudes must lie side by side
    kept, moved = formulas.needed_for(
        [*copied, *(gate.angle for gate in gates if isinstance(gate, Rotation))]
    )
    gates = [gate._replace(angle=moved[gate.angle]) if isinstance(gate, Rotation) else gate for gate in gates]
    if not isinstance(state, range):
        state = range(formulas.given + len(kept), formulas.given + len(kept) + len(copied))
        kept += [Formula("scale", moved[slot], k=1.0) for slot in copied]
    amplitudes = None if start is None else Amplitudes(tuple(wires[wire] for wire in start.wires), state)
    weights = formulas.given - inputs
    return Circuit(len(wires), inputs, weights, tuple(kept), tuple(gates), tuple(readouts), amplitudes), start
