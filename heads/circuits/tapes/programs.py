"""A head's circuit in PennyLane's terms: its function, and the tape that this makes for one example."""

import inspect
import random
import sys
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.circuits.source import Builtin, CircuitSource, Layer, PythonFile
from qtlbench.heads.circuits.tapes.noise import depolarised
from qtlbench.heads.circuits.tapes.separable import separated
from qtlbench.heads.circuits.tracing.blame import failure
from qtlbench.heads.circuits.tracing.calls import call_on_example, completed, numbered, wires_of
from qtlbench.heads.circuits.user_modules import Modules, run_text

_OBSERVABLES = (qml.X, qml.Y, qml.Z, qml.Hermitian, qml.ops.Prod, qml.ops.SProd, qml.ops.Sum)
_NO_OUTPUTS = (qml.measurements.SampleMP, qml.measurements.CountsMP, qml.measurements.StateMP)


class Program(NamedTuple):
    function: Callable[..., Any]  # called as function(inputs, **weights)
    inputs: int
    weight_shapes: dict[str, tuple[int, ...]]
    wires: range | None  # None: those of the QNode's device
    modules: Modules | None = None

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        with self.modules.active() if self.modules else nullcontext(), blamed(name):
            yield


@contextmanager
def blamed(name: str) -> Iterator[None]:
    """Turn whatever the user's code raises into one line that points into their file."""
    try:
        yield
    except HeadError:
        raise
    except (Exception, SystemExit) as error:
        raise failure(error, name) from error


@contextmanager
def seeded() -> Iterator[None]:
    """Constants that the user's code draws are the same in every process, and a run's seed is spared."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                seed(0)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@lru_cache(maxsize=256)
def program_of(circuit: SizedCircuit) -> Program:
    source, origin, wires = circuit.source, circuit.source.origin, range(circuit.qubits)
    if isinstance(origin, Builtin):
        return Program(origin.function, circuit.inputs, circuit.weight_shapes, wires)
    if isinstance(origin, PythonFile):
        function, modules = load(source, origin)
        return Program(function, circuit.inputs, circuit.weight_shapes, wires, modules)
    if isinstance(origin, Layer):
        from qtlbench.heads.circuits.tapes.layers import restored

        with blamed(source.name), seeded():
            node, shapes, inputs = restored(origin, circuit.qubits)
        return Program(node, inputs, shapes, None)
    from qtlbench.heads.circuits.imported import from_qasm

    try:
        found = from_qasm(source.text)
    except HeadError as error:
        raise HeadError(f"{source.name}: {error}") from error
    return Program(found, found.inputs, found.weight_shapes, range(found.qubits))


@lru_cache(maxsize=16)
def load(source: CircuitSource, file: PythonFile) -> tuple[Callable[..., Any], Modules]:
    module = ModuleType(f"qtlbench_circuit_{source.function}")
    module.__file__ = str(file.path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    modules = Modules(file.path.parent, file.siblings)
    with modules.active(), blamed(source.name), seeded(), qml.QueuingManager.stop_recording():
        run_text(source.text, module)
    function = getattr(module, source.function, None)
    if not callable(function):
        defined = [name for name, value in vars(module).items() if callable(value)]
        raise HeadError(f"{source.name}: {unknown('function', source.function, defined)}")
    _check_weights(source, function.func if isinstance(function, qml.QNode) else function)
    return function, modules


def _check_weights(source: CircuitSource, function: Callable[..., Any]) -> None:
    # An annotation may name what only a type checker imports.
    signature = inspect.signature(function, follow_wrapped=False, annotation_format=Format.STRING)
    arguments = list(signature.parameters.values())
    known = {"inputs", *dict(source.weights)}
    for p in arguments[1:]:
        if p.name not in known and p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            raise HeadError(
                f"The function of {source.name} takes {p.name!r}, which the study does not give it. Add its "
                f'shape to the circuit\'s `weights`, as in {p.name} = ["qubits"], or give it a default.'
            )


def transform_of(circuit: SizedCircuit) -> Callable[[QuantumScript], QuantumScript] | None:
    """What makes the control `separable`, and adds the noise, on every simulator alike."""
    return partial(_varied, circuit.separable, circuit.noise) if circuit.separable or circuit.noise else None


def _varied(separable: bool, noise: float, tape: QuantumScript) -> QuantumScript:
    wires = wires_of(tape.operations)
    tape = _deferred(tape)
    if separable:
        tape = separated(tape, sorted(wires, key=lambda wire: (isinstance(wire, str), wire)))
    return depolarised(tape, noise) if noise else tape


def _deferred(tape: QuantumScript) -> QuantumScript:
    has_measurements = any(isinstance(gate, qml.ops.MidMeasure) for gate in tape.operations)
    return qml.defer_measurements(tape)[0][0] if has_measurements else tape


def example_tape(circuit: SizedCircuit, example: Tensor, weights: Mapping[str, Tensor]) -> QuantumScript:
    """From the original function, with the wires numbered as in the description."""
    program = program_of(circuit)
    with program.running(circuit.source.name), qml.QueuingManager.stop_recording():
        tape, returned = call_on_example(program.function, example, weights)
        _check_read_outs(circuit.source.name, tape, returned)
        tape, order = completed(program.function, tape, program.wires)
        tape = _varied(circuit.separable, circuit.noise, tape)
        numbers = numbered(tape, order)
        return tape if all(wire == n for wire, n in numbers.items()) else qml.map_wires(tape, numbers)[0][0]


def _check_read_outs(name: str, tape: QuantumScript, returned: object) -> None:
    for part in returned if isinstance(returned, list | tuple) else [returned]:
        if isinstance(part, _OBSERVABLES):
            raise HeadError(f"{name} returns {part}, which would act as a gate. Return qml.expval({part}).")
    for measurement in tape.measurements:
        if isinstance(measurement, _NO_OUTPUTS):
            raise HeadError(
                f"{name} returns {measurement}, which cannot be trained. Return qml.expval or qml.probs."
            )


def numeric_tape(circuit: SizedCircuit, example: Tensor, weights: Mapping[str, Tensor]) -> QuantumScript:
    """With NumPy's doubles for parameters."""
    example = example.double()
    if circuit.source.pads and not example.any():  # a zero vector is read as |0...0>
        example = torch.eye(1, len(example), dtype=torch.float64)[0]
    tape = example_tape(circuit, example, {name: value.double() for name, value in weights.items()})
    return qml.transforms.convert_to_numpy_parameters(tape)[0][0]


def probed(circuit: SizedCircuit) -> tuple[QuantumScript, list[Tensor]]:
    """The tape for made-up numbers, and those: the inputs, then each of the weights."""
    program, generator = program_of(circuit), torch.Generator().manual_seed(0)
    shapes = [(program.inputs,), *program.weight_shapes.values()]
    example, *weights = (0.1 + 0.8 * torch.rand(shape, generator=generator).double() for shape in shapes)
    leaves = [leaf.requires_grad_(torch.is_grad_enabled()) for leaf in (example / example.norm(), *weights)]
    return example_tape(circuit, leaves[0], dict(zip(program.weight_shapes, leaves[1:], strict=True))), leaves


def output_counts(tape: QuantumScript) -> list[int]:
    """How many outputs each measurement gives."""
    is_table = [isinstance(m, qml.measurements.ProbabilityMP) for m in tape.measurements]
    return [2 ** len(m.wires) if table else 1 for m, table in zip(tape.measurements, is_table, strict=True)]
