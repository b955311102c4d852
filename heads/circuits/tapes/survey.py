"""Traces a head's circuit, and notes all else that a study must know of it."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from inspect import getattr_static
from math import prod
from pathlib import Path

import torch
from pennylane.operation import Channel

from qtlbench.errors import HeadError
from qtlbench.heads.circuits import tracing
from qtlbench.heads.circuits.cache import Facts, digest, unchanged
from qtlbench.heads.circuits.description import Circuit, Rotation
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.circuits.source import Layer, PythonFile
from qtlbench.heads.circuits.tapes.layers import initial_weights
from qtlbench.heads.circuits.tapes.programs import (
    load,
    output_counts,
    probed,
    program_of,
    seeded,
    transform_of,
)
from qtlbench.heads.circuits.tapes.separable import entangles
from qtlbench.heads.circuits.tapes.sketching import sketch

_NOT_USERS = ("/proc", "/sys", sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]))
_watchers: list[set[Path]] = []
_files_of: dict[PythonFile, dict[str, str]] = {}


def survey(circuit: SizedCircuit) -> Facts:
    origin = circuit.source.origin
    if isinstance(origin, Layer):
        return _of_users(circuit)._replace(initialisation=_initialisation(origin, circuit.qubits))
    if not isinstance(origin, PythonFile):
        return _of_builtin(circuit) if circuit.source.is_builtin else _of_users(circuit)
    with _noting_files(origin) as files:
        facts = _of_users(circuit)
    return facts._replace(files=dict(files))


def _of_builtin(circuit: SizedCircuit) -> Facts:
    """One pass is enough for a function that is known to be sound."""
    function, inputs, shapes, wires, _ = program_of(circuit)
    found = tracing.record(function, inputs, shapes, wires, transform_of(circuit)).circuit
    sizes = inputs, found.outputs, shapes, circuit.qubits, found.qubits, len(found.gates)
    return Facts(found, "", *sizes, circuit.entangles, found.is_noisy, sketch(circuit))


@seeded()
def _of_users(circuit: SizedCircuit) -> Facts:
    function, inputs, shapes, wires, _ = program = program_of(circuit)
    with program.running(circuit.source.name):
        try:
            found, reason = tracing.trace(function, inputs, shapes, wires, transform_of(circuit)), ""
        except tracing.Untraceable as error:
            found, reason = None, str(error)
    with torch.no_grad():
        tape, *_ = probed(circuit)
    if found and not _reads_inputs(found) and (circuit.depth or not circuit.source.is_layered):
        raise HeadError(
            f"No gate of {circuit.source.name} depends on its inputs, so it gives every example the same "
            "outputs. Encode them, as with qml.AngleEmbedding(inputs, wires)."
        )
    if found:
        sizes, is_noisy = (found.qubits, len(found.gates)), found.is_noisy
    else:
        sizes = max(tape.wires) + 1, len(tape.operations) + sum(map(prod, shapes.values()))
        is_noisy = any(isinstance(gate, Channel) for gate in tape.operations)
    width = circuit.source.width or (len(wires) if wires else circuit.qubits)
    outputs = found.outputs if found else sum(output_counts(tape))
    return Facts(
        found, reason, inputs, outputs, shapes, width, *sizes, entangles(tape), is_noisy, sketch(circuit)
    )


@seeded()
def _initialisation(layer: Layer, qubits: int) -> str:
    """Names an init_method by what it draws, however it is written."""
    drawn = [value.double().round(decimals=4).tolist() for value in initial_weights(layer, qubits).values()]
    return hashlib.sha256(repr(drawn).encode()).hexdigest() if drawn else ""


def _reads_inputs(circuit: Circuit) -> bool:
    """A trace keeps only the formulas that its gates need."""
    slots = [gate.angle for gate in circuit.gates if isinstance(gate, Rotation)]
    slots += circuit.start.slots[:1] if circuit.start else []
    slots += [slot for formula in circuit.formulas for slot in formula.operands]
    return any(slot < circuit.inputs for slot in slots)


@contextmanager
def _noting_files(file: PythonFile) -> Iterator[dict[str, str]]:
    """Gives the digests of the files besides its own text on which the user's circuit may depend: what it
    has opened, and every module that is not installed. If one has changed, the file is run afresh."""
    _install_watcher()
    files = _files_of.setdefault(file, {})
    if not unchanged(files):
        files.clear()
        load.cache_clear()
        program_of.cache_clear()
    _watchers.append(opened := set())
    try:
        yield files
    finally:
        _watchers.pop()
        modules = [module for name, module in list(sys.modules.items()) if not name.startswith("qtlbench")]
        opened |= {Path(path) for module in modules if (path := getattr_static(module, "__file__", None))}
        files |= {str(path.absolute()): digest(path) for path in opened if _is_users(path)}


@cache
def _install_watcher() -> None:
    def hook(event: str, arguments: tuple) -> None:
        if _watchers and event == "open" and isinstance(arguments[0], str | Path):
            _watchers[-1].add(Path(arguments[0]))

    sys.addaudithook(hook)


def _is_users(path: Path) -> bool:
    if not {"site-packages", "dist-packages", "__pycache__"}.isdisjoint(path.parts):
        return False
    return not any(map(path.is_relative_to, _NOT_USERS)) and path.is_file()
