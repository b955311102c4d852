"""Turns a PennyLane function into a description, or says why it has none.

The function runs on tensors that hold slots in place of numbers (`tensors`). Torch's operations on them
(`operations`, `scalars`, `reductions`) write the formulas, and the tape that it makes (`calls`, `recording`)
becomes the gates and the read-outs. `surroundings` watches whatever else it reads.
"""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from qtlbench.errors import HeadError, first_line
from qtlbench.heads.circuits.description import Circuit, Rotation
from qtlbench.heads.circuits.tracing.blame import Untraceable, ValueRead, failing_line, failure, first_line_of
from qtlbench.heads.circuits.tracing.calls import call_on_example
from qtlbench.heads.circuits.tracing.formulas import MixesExamples
from qtlbench.heads.circuits.tracing.recording import Recording, Shapes, Transform, record
from qtlbench.heads.circuits.tracing.surroundings import Surroundings, shared_generators

__all__ = ["Untraceable", "record", "trace", "verified"]


def trace(
    function: Callable[..., Any],
    inputs: int,
    weight_shapes: Shapes,
    wires: Sequence[Hashable] | None = None,
    transform: Transform | None = None,
) -> Circuit:
    """Describe what `function(inputs, **weights)`, or a QNode's function, does to one example.

    The weights are flattened in the order of `weight_shapes`. `wires` are the circuit's wires in order, by
    default those that it uses. `transform` rewrites the tape first. Raises Untraceable where PennyLane must
    run the function, and HeadError where it is at fault.
    """
    recording = verified(function, inputs, weight_shapes, wires, transform)
    if recording.unnormalised is not None:
        raise Untraceable(f"{recording.unnormalised.name} lacks normalize=True", first_line_of(function))
    return recording.circuit


def verified(
    function: Callable[..., Any],
    inputs: int,
    shapes: Shapes,
    wires: Sequence[Hashable] | None = None,
    transform: Transform | None = None,
    gets_batches: bool = False,
) -> Recording:
    """A recording that holds for every call. With `gets_batches`, PennyLane would hand the function a whole
    batch, so one that then mixes the examples has no recording."""
    attempt = partial(record, function, inputs, shapes, wires, transform)
    try:
        generators = shared_generators()
        first = attempt()
        surroundings = Surroundings(function)
        with surroundings.refusing_entropy():
            second = attempt()
        if name := surroundings.changed():
            raise Untraceable(f"each call changes {name!r}, on which the gates may depend")
        if shared_generators() != generators or vars(second.circuit) != vars(first.circuit):
            raise Untraceable("it draws random numbers, or differs from one call to the next")
        if gets_batches:
            _require_same_in_batch(attempt, first.circuit)
    except HeadError:
        raise
    except (Exception, SystemExit) as error:
        with torch.inference_mode(False), torch.enable_grad():
            raise _diagnosis(error, function, inputs, shapes) from error
    return first


def _require_same_in_batch(attempt: Callable[..., Recording], alone: Circuit) -> None:
    try:
        circuit = attempt(batch=3).circuit
    except MixesExamples:
        raise
    except Exception:  # it is written for one example: inputs[i]
        return
    if _meaning(circuit) != _meaning(alone):
        raise Untraceable("what it does to an example depends on the size of the batch")


def _meaning(circuit: Circuit) -> tuple:
    """The same whatever the order of the formulas."""
    given = circuit.inputs + circuit.weights
    hashes: dict[int, int] = {}
    for slot, formula in enumerate(circuit.formulas, given):
        parts = [hashes.get(part, part) for part in formula.operands]
        parts = sorted(parts) if formula.operation in ("add", "multiply") else parts
        hashes[slot] = hash((formula.operation, formula.k.hex(), *parts))
    gates = [
        g._replace(angle=hashes.get(g.angle, g.angle)) if isinstance(g, Rotation) else g
        for g in circuit.gates
    ]
    start = circuit.start and (circuit.start.wires, [hashes.get(slot, slot) for slot in circuit.start.slots])
    return gates, circuit.readouts, start


def _diagnosis(error: BaseException, function: Callable[..., Any], inputs: int, shapes: Shapes) -> Exception:
    """Real numbers tell a limit of tracing from a fault of the function."""
    place = getattr(error, "place", "") or failing_line(error) or first_line_of(function)
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        if isinstance(error, ValueRead | TypeError):  # torch.tensor([symbol]) gives the second
            with suppress(Exception):
                if _cuts_gradient(function, inputs, shapes):
                    return HeadError(
                        f"Your circuit cuts the gradient ({place}): an angle is made from a plain number, as "
                        "float(), .item(), math or torch.tensor() give. Compute it with torch or qml.math."
                    )
        if isinstance(error, Untraceable):
            return type(error)(error.cause, place)
        try:
            _parameters(function, *_probe(inputs, shapes))
        except (Exception, SystemExit) as real:
            return failure(real, place)
    return Untraceable(f"tracing fails with {type(error).__name__}: {first_line(error)}", place)


def _probe(inputs: int, shapes: Shapes, shift: torch.Tensor | float = 0.0) -> tuple[torch.Tensor, dict]:
    generator = torch.Generator().manual_seed(0)

    def drawn(shape: tuple[int, ...]) -> torch.Tensor:
        start, direction = torch.rand(2, *shape, generator=generator, dtype=torch.float64) * 0.8 + 0.1
        return start + shift * direction

    return drawn((inputs,)), {name: drawn(shape) for name, shape in shapes.items()}


def _parameters(function: Callable[..., Any], example: torch.Tensor, weights: dict) -> torch.Tensor:
    """Every number on the tape."""
    tape, _ = call_on_example(function, example, weights)
    values = [torch.as_tensor(value).flatten() for value in tape.get_parameters(trainable_only=False)]
    return torch.cat([torch.zeros(1, dtype=torch.float64), *values]).real


def _cuts_gradient(function: Callable[..., Any], inputs: int, shapes: Shapes) -> bool:
    """Whether the angles move with the arguments in a way that torch does not see."""

    def at(shift: torch.Tensor | float) -> torch.Tensor:
        return _parameters(function, *_probe(inputs, shapes, shift))

    step = 1e-4
    if not torch.equal(at(0.0), at(0.0)):
        return False
    seen = torch.autograd.functional.jvp(at, torch.zeros((), dtype=torch.float64), torch.ones(()).double())[1]
    return not torch.allclose(seen, (at(step) - at(-step)) / (2 * step), rtol=1e-2, atol=5e-3)
