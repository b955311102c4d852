"""The built-in circuits: plain PennyLane functions, traced like a user's. To add one, add a function here.

Each takes one example's inputs. One that returns nothing reads <Z> on every wire.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import combinations, pairwise
from math import pi
from typing import Any

from qtlbench.heads.circuits.sizes import Size
from qtlbench.heads.circuits.source import Builtin, CircuitSource

Array = Any
LIBRARY: dict[str, CircuitSource] = {}

_MARI = "Mari et al. 2020, arXiv:1912.08278"
_THESIS = "Quantum Transfer Learning for Natural Language Classification, MSc thesis, Edinburgh, 2024"


class _PennyLane:
    """PennyLane takes seconds to import, and a list of the circuits does not need it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pennylane"), name)


qml = _PennyLane()


def entry(
    paper: str,
    inputs: Size = "qubits",
    outputs: Size = "qubits",
    entangles_from: int | None = 1,
    pads: bool = False,
    **weights: tuple[Size, ...],
) -> Callable[[Callable], Callable]:
    """Adds a function to the library under its own name, with its docstring's first line as the summary."""

    def add(function: Callable) -> Callable:
        name = function.__name__.replace("_", "-")
        summary = (function.__doc__ or name).splitlines()[0].rstrip(".")
        code = Builtin(function, outputs, entangles_from)
        LIBRARY[name] = CircuitSource(name, code, tuple(weights.items()), inputs, summary, paper, pads)
        return function

    return add


@entry(_MARI, entangles_from=None, weights=(0, "qubits"))
def encoding_only(inputs: Array, weights: Array) -> None:
    """angle encoding, measured at once."""
    _encode_from_plus(inputs)


@entry(_MARI, weights=("depth", "qubits"))
def ry(inputs: Array, weights: Array) -> None:
    """angle encoding, then CNOT and RY layers."""
    _encode_from_plus(inputs)
    for layer in weights:
        _cnot_bricks(len(layer))
        _rotate(qml.RY, layer)


@entry(_THESIS, inputs="2 * qubits", weights=("depth", "qubits", 2))
def ry_rz(inputs: Array, weights: Array) -> None:
    """two angles a wire, then CNOT, RY and RZ layers."""
    qubits = weights.shape[1]
    _encode_from_plus(inputs[:qubits])
    _rotate(qml.RZ, inputs[qubits:])
    for layer in weights:
        _cnot_bricks(qubits)
        _ry_rz(layer)


@entry(_THESIS, inputs="2 ** qubits", pads=True, weights=("depth", "qubits"))
def amplitude(inputs: Array, weights: Array) -> None:
    """amplitude encoding, then CNOT and RY layers."""
    qubits = weights.shape[1]
    needed = max((len(inputs) - 1).bit_length(), 1)  # zeros at the end leave the first wires in |0>
    qml.AmplitudeEmbedding(inputs, range(qubits - needed, qubits), pad_with=0.0, normalize=True)
    for layer in weights:
        _cnot_bricks(qubits)
        _rotate(qml.RY, layer)


@entry("Schuld et al. 2020, arXiv:1804.00633", weights=("depth", "qubits", 3))
def strongly_entangling(inputs: Array, weights: Array) -> None:
    """angle encoding, then Rot layers with rings of CNOTs."""
    _rotate(qml.RX, inputs)
    if len(weights):
        qml.StronglyEntanglingLayers(weights, range(len(inputs)))


@entry("Pérez-Salinas et al. 2020, arXiv:1907.02085", entangles_from=2, weights=("depth", "qubits", 3))
def reupload(inputs: Array, weights: Array) -> None:
    """angle encoding and Rot in every layer, with rings of CZ between the layers."""
    for number, layer in enumerate(weights):
        for pair in _ring(range(len(inputs))) if number else ():
            qml.CZ(pair)
        _rotate(qml.RX, inputs)
        for wire, angles in enumerate(layer):
            qml.Rot(*angles, wire)


@entry("Abbas et al. 2021, arXiv:2011.00027", entangles_from=0, weights=("depth + 1", "qubits"))
def zz_real_amplitudes(inputs: Array, weights: Array) -> None:
    """the ZZ feature map, then RY layers with ladders of CNOTs."""
    wires = range(len(inputs))
    for _ in range(2):
        for wire in wires:
            qml.Hadamard(wire)
        _rotate(qml.RZ, 2 * inputs)
        for one, other in combinations(wires, 2):
            qml.IsingZZ(2 * (pi - inputs[one]) * (pi - inputs[other]), [one, other])
    _rotate(qml.RY, weights[0])
    for layer in weights[1:]:
        _cnot_ladder(len(wires))
        _rotate(qml.RY, layer)


@entry("Havlíček et al. 2019, arXiv:1804.11326", entangles_from=0, weights=("depth + 1", "qubits", 2))
def iqp(inputs: Array, weights: Array) -> None:
    """the IQP embedding twice, then RY and RZ layers with chains of CZ."""
    wires = range(len(inputs))
    qml.IQPEmbedding(inputs, wires, n_repeats=2)
    _ry_rz(weights[0])
    for layer in weights[1:]:
        for pair in pairwise(wires):
            qml.CZ(pair)
        _ry_rz(layer)


@entry("Bergholm et al. 2018, arXiv:1811.04968", weights=("depth", "qubits"))
def basic_entangler(inputs: Array, weights: Array) -> None:
    """angle encoding, then RX layers with rings of CNOTs."""
    _rotate(qml.RX, inputs)
    qml.BasicEntanglerLayers(weights, range(len(inputs)))


@entry("Kandala et al. 2017, arXiv:1704.05018", weights=("depth + 1", "qubits", 2))
def efficient_su2(inputs: Array, weights: Array) -> None:
    """angle encoding, then RY and RZ layers with ladders of CNOTs."""
    _encode_from_plus(inputs)
    _ry_rz(weights[0])
    for layer in weights[1:]:
        _cnot_ladder(len(inputs))
        _ry_rz(layer)


@entry("circuit 19 of Sim et al. 2019, arXiv:1905.10876", weights=("depth", "qubits", 3))
def controlled_rotations(inputs: Array, weights: Array) -> None:
    """angle encoding, then RX and RZ layers with rings of CRX."""
    qubits = len(inputs)
    _encode_from_plus(inputs)
    for layer in weights:
        _rotate(qml.RX, layer[:, 0])
        _rotate(qml.RZ, layer[:, 1])
        for control in reversed(range(qubits)) if qubits > 1 else ():
            qml.CRX(layer[control, 2], [control, (control + 1) % qubits])


@entry(
    "Hur et al. 2022, arXiv:2108.00661",
    outputs=1,
    entangles_from=0,
    filters=("log2(qubits)", "depth", 3, 2),
    pooling=("log2(qubits)", 2),
)
def qcnn(inputs: Array, filters: Array, pooling: Array) -> Any:
    """angle encoding, then shared two-wire filters and pooling, down to one wire."""
    _encode_from_plus(inputs)
    wires = range(len(inputs))
    for level, (z, x) in zip(filters, pooling, strict=True):
        pairs = _ring(wires)
        for angles in level:
            for pair in pairs[0::2] + pairs[1::2]:
                _rotate(qml.RY, angles[0], pair)
                for later in angles[1:]:
                    qml.CNOT(pair)
                    _rotate(qml.RY, later, pair)
        for kept, dropped in zip(wires[0::2], wires[1::2], strict=False):
            qml.CRZ(z, [dropped, kept])
            qml.X(dropped)
            qml.CRX(x, [dropped, kept])
        wires = wires[0::2]
    return qml.expval(qml.Z(0))


@entry(
    "Grant et al. 2018, arXiv:1804.03680", outputs=1, entangles_from=0, blocks=("qubits - 1", 2), root=(1,)
)
def tree(inputs: Array, blocks: Array, root: Array) -> Any:
    """angle encoding, then a binary tree of RY and CNOT blocks, down to one wire."""
    _encode_from_plus(inputs)
    wires, angles = range(len(inputs)), iter(blocks)
    while len(wires) > 1:
        for kept, dropped in zip(wires[0::2], wires[1::2], strict=False):
            _rotate(qml.RY, next(angles), [kept, dropped])
            qml.CNOT([dropped, kept])
        wires = wires[0::2]
    qml.RY(root[0], 0)
    return qml.expval(qml.Z(0))


def _rotate(gate: Callable, angles: Array, wires: Sequence[int] | None = None) -> None:
    for wire, angle in zip(wires or range(len(angles)), angles, strict=True):
        gate(angle, wire)


def _encode_from_plus(inputs: Array) -> None:
    """<Z> becomes -sin(x). From |0> it would be cos(x), which loses the sign of x."""
    for wire in range(len(inputs)):
        qml.Hadamard(wire)
    _rotate(qml.RY, inputs)


def _ry_rz(layer: Array) -> None:
    for wire, (y, z) in enumerate(layer):
        qml.RY(y, wire)
        qml.RZ(z, wire)


def _cnot_bricks(qubits: int) -> None:
    for wire in [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]:
        qml.CNOT([wire, wire + 1])


def _cnot_ladder(qubits: int) -> None:
    for wire in reversed(range(qubits - 1)):
        qml.CNOT([wire, wire + 1])


def _ring(wires: Sequence[int]) -> list[tuple[int, int]]:
    """Each pair of neighbours on a circle, once."""
    return list(pairwise([*wires, wires[0]] if len(wires) > 2 else wires))
