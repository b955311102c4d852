"""Where a circuit comes from: the library, a user's file or a notebook. Imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qtlbench.heads.circuits.sizes import Shapes, Size, mentions_depth
from qtlbench.heads.circuits.user_modules import Texts, read_text, siblings

if TYPE_CHECKING:
    from qtlbench.heads.circuits.sized import SizedCircuit


class Builtin(NamedTuple):
    """A function of the library, with what a study must know without tracing it. A test compares the two."""

    function: Callable[..., Any]
    outputs: Size
    entangles_from: int | None  # the least depth at which it has an entangling gate


class PythonFile(NamedTuple):
    """It carries its text, and that of the modules beside it that it imports, so workers need no file."""

    path: Path
    siblings: Texts


class QasmFile(NamedTuple):
    path: Path


class Layer(NamedTuple):
    """A QuantumLayer or a TorchLayer, or a function from the number of qubits to one."""

    pickled: bytes
    width: int | None  # of one layer; None for a function


@dataclass(frozen=True)
class CircuitSource:
    """A family of circuits, one for each width and depth. A layer or an OpenQASM file knows its own sizes."""

    name: str  # the library's name, or that of the user's file or layer
    origin: Builtin | PythonFile | QasmFile | Layer
    weights: Shapes = ()
    inputs: Size = "qubits"
    summary: str = "the user's own circuit"
    paper: str = ""
    pads: bool = False  # it takes fewer inputs too, as amplitudes padded with zeros
    text: str = ""  # the user's source
    function: str = "circuit"  # its name in a Python file

    @classmethod
    def from_file(
        cls, path: Path, function: str = "circuit", weights: Shapes = (), inputs: Size = "qubits"
    ) -> CircuitSource:
        path = path.absolute()
        if path.suffix.lower() == ".qasm":
            return cls(path.name, QasmFile(path), text=path.read_text("utf-8-sig"))
        text = read_text(path)
        origin = PythonFile(path, siblings(path.parent, text))
        return cls(path.name, origin, weights, inputs, text=text, function=function)

    @classmethod
    def from_layer(cls, name: str, layer: object) -> CircuitSource:
        """`layer` may also be a function from the number of qubits to a layer."""
        from qtlbench.heads.circuits.tapes.layers import captured

        return captured(name, layer)

    @property
    def is_builtin(self) -> bool:
        return isinstance(self.origin, Builtin)

    @property
    def declares_sizes(self) -> bool:
        return isinstance(self.origin, Builtin | PythonFile)

    @property
    def width(self) -> int | None:
        """The only number of qubits at which one given layer runs."""
        return self.origin.width if isinstance(self.origin, Layer) else None

    @property
    def is_layered(self) -> bool:
        """Whether the depth changes it."""
        return any(map(mentions_depth, [self.inputs, *(size for _, shape in self.weights for size in shape)]))

    @property
    def has_weights(self) -> bool:
        return not self.declares_sizes or any(0 not in shape for _, shape in self.weights)

    def at(
        self, qubits: int, depth: int, separable: bool = False, noise: float = 0.0, inputs: int | None = None
    ) -> SizedCircuit:
        """`inputs` is for a circuit that pads, when it is given fewer than it could take."""
        return _sized(self, qubits, depth, separable, float(noise), inputs)


@lru_cache(maxsize=4096)
def _sized(*arguments: Any) -> SizedCircuit:
    from qtlbench.heads.circuits.sized import SizedCircuit

    return SizedCircuit(*arguments)
