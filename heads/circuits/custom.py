"""Runs a user's own PennyLane function as a head's circuit."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import ModuleType

import pennylane as qml
import torch

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.simulators.devices import measured, open_device


@contextmanager
def blamed(custom: CircuitSource) -> Iterator[None]:
    """Turn whatever the user's code raises into one line that points into their file."""
    try:
        yield
    except HeadError:
        raise
    except (Exception, SystemExit) as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == custom.filename]
        place = f"{custom.filename}, line {lines[-1]}" if lines else custom.filename
        raise HeadError(f"Your circuit fails ({place}): {type(error).__name__}: {error}") from error


@lru_cache(maxsize=16)
def user_gates(custom: CircuitSource) -> Callable[..., None]:
    module = ModuleType(f"qtlbench_circuit_{custom.function}")
    module.__file__ = custom.filename
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with blamed(custom), qml.QueuingManager.stop_recording():
        exec(compile(custom.source, custom.filename, "exec"), vars(module))
    function = getattr(module, custom.function, None)
    if not callable(function):
        defined = [name for name, value in vars(module).items() if callable(value)]
        raise HeadError(f"{custom.filename}: {unknown('function', custom.function, defined)}")
    plain = function.func if isinstance(function, qml.QNode) else function

    def gates(inputs: object, **weights: object) -> None:
        with qml.queuing.AnnotatedQueue() as queue:
            plain(inputs, **weights)
        tape = qml.tape.QuantumScript.from_queue(queue)
        if tape.measurements and not _is_z_on_each_wire(tape.measurements, len(inputs)):  # type: ignore[arg-type]
            raise HeadError(
                f"Your circuit in {custom.filename} makes its own measurements. "
                "Apply gates and return nothing: <Z> is measured on every wire."
            )
        for gate in tape.operations:
            qml.apply(gate)

    return gates


def _is_z_on_each_wire(found: list, qubits: int) -> bool:
    with qml.QueuingManager.stop_recording():
        return found == [qml.expval(qml.Z(wire)) for wire in range(qubits)]


def custom_expectations(
    custom: CircuitSource, simulator: str, inputs: torch.Tensor, weights: Mapping[str, torch.Tensor]
) -> torch.Tensor:
    """inputs (models, batch, qubits), each weight (models, ...) -> (models, batch, qubits)."""
    # Double precision whatever the inputs: the user's gates may hold matrices that are checked for unitarity.
    run = measured(user_gates(custom), open_device(simulator, inputs.shape[-1], 8))
    with blamed(custom):
        values = [
            run(example, **{name: angles[model].double() for name, angles in weights.items()})
            for model, batch in enumerate(inputs.double())
            for example in batch
        ]
    return torch.stack(values).reshape(inputs.shape).to(inputs.dtype)
