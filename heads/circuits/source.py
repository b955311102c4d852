"""Where a circuit comes from: the library, a user's file or a notebook. Imports no torch."""

import tokenize
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.circuits.sizes import Shapes, Size


@dataclass(frozen=True)
class CircuitSource:
    """A family of circuits, one for each width and depth."""

    name: str  # the library's name, or the user's file or function
    weights: Shapes = ()
    inputs: Size = "qubits"
    summary: str = "the user's own circuit"
    paper: str = ""
    text: str = ""  # of a user's file
    function: str = "circuit"
    is_builtin: bool = False
    pads: bool = False  # takes fewer inputs too, as amplitudes padded with zeros

    @classmethod
    def from_file(
        cls, path: Path, function: str = "circuit", weights: Shapes = (), inputs: Size = "qubits"
    ) -> "CircuitSource":
        with tokenize.open(path) as file:
            return cls(path.name, weights, inputs, text=file.read(), function=function)

    @property
    def filename(self) -> str:
        return self.name

    @property
    def source(self) -> str:
        return self.text

    @property
    def is_layered(self) -> bool:
        """Whether the depth changes it."""
        return any("depth" in str(size) for _, shape in self.weights for size in (*shape, self.inputs))

    @property
    def has_weights(self) -> bool:
        return any(0 not in shape for _, shape in self.weights)

    @lru_cache(maxsize=4096)  # noqa: B019
    def at(
        self, qubits: int, depth: int, separable: bool = False, noise: float = 0.0, inputs: int | None = None
    ) -> SizedCircuit:
        """`inputs` is for a circuit that pads, when it is given fewer than it could take."""
        return SizedCircuit(self, qubits, depth, separable, noise, inputs)
