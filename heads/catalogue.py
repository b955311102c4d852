"""Every head: its layers, valid widths, parameter counts and controls. Imports no torch."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Literal, NamedTuple

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.ansatzes import ANSATZES

DEFAULT_DEPTH = 6
DEFAULT_INIT_SCALE = 0.01
MAX_QUBITS = 1000
MAX_DEPTH = 1000
NO_SIMULATOR = "none"
THESIS_CONTROLS = ("encoding-only", "classical")


@dataclass(frozen=True)
class HeadKind:
    summary: str
    circuit: str | None = None  # a key of circuits.ANSATZES
    controls: tuple[str, ...] = ()
    activation: Literal["relu", "tanh"] | None = "tanh"  # after the input layer; None: there is no such layer
    hidden: tuple[int, ...] = ()  # ReLU layers before the input layer
    trains_angles: bool = True


HEADS = {
    "linear": HeadKind("one linear layer", activation=None),
    "classical": HeadKind("Linear, ReLU, Linear", activation="relu"),
    "classical-tanh": HeadKind("a dressed head with its circuit taken out"),
    "encoding-only": HeadKind("angle encoding, measured at once", "encoding-only"),
    "ry": HeadKind("angle encoding, then CNOT and RY layers", "ry", THESIS_CONTROLS),
    "ry-frozen": HeadKind("ry with its angles never trained", "ry", THESIS_CONTROLS, trains_angles=False),
    "ry-separable": HeadKind("ry without CNOTs", "ry-separable", THESIS_CONTROLS),
    "ry-rz": HeadKind("two angles a wire, then CNOT, RY and RZ layers", "ry-rz", THESIS_CONTROLS),
    "amplitude": HeadKind("amplitude encoding, then CNOT and RY layers", "amplitude", THESIS_CONTROLS),
    "amplitude-undressed": HeadKind(
        "amplitude without an input layer", "amplitude", THESIS_CONTROLS, activation=None
    ),
    "dense": HeadKind("Baronia's classical head", hidden=(16,)),
    "strongly-entangling": HeadKind("Baronia's hybrid head", "strongly-entangling", ("dense",), hidden=(16,)),
}
CUSTOM = HeadKind("the user's own circuit", controls=THESIS_CONTROLS)

Size = int | Literal["qubits", "depth"]


@dataclass(frozen=True)
class CustomCircuit:
    """A user's PennyLane function. It carries its source, so workers need no file and an edit changes it."""

    source: str
    filename: str  # for messages only
    function: str
    weights: tuple[tuple[str, tuple[Size, ...]], ...]  # each keyword argument and its shape


class ParameterCounts(NamedTuple):
    classical: int  # weights of the linear layers, without biases, as the thesis counts
    biases: int
    quantum: int  # trained angles
    input_layer: int  # the part of `classical` that comes before the circuit


@dataclass(frozen=True)
class HeadSpec:
    """One head at one size."""

    head: str
    qubits: int
    depth: int = DEFAULT_DEPTH
    init_scale: float = DEFAULT_INIT_SCALE
    simulator: str = "auto"
    custom: CustomCircuit | None = None

    def __post_init__(self) -> None:
        if self.custom is None and self.head not in HEADS:
            raise HeadError(unknown("head", self.head, HEADS))

    @property
    def kind(self) -> HeadKind:
        return CUSTOM if self.custom else HEADS[self.head]

    @property
    def is_quantum(self) -> bool:
        return bool(self.custom or self.kind.circuit)

    def canonical(self) -> "HeadSpec":
        """The same head with 0 (or "none") for each setting that does not affect it."""
        if self.custom:
            layered = any("depth" in shape for _, shape in self.custom.weights)
            has_angles = bool(self.custom.weights)
        else:
            layered = has_angles = bool(self.kind.circuit and ANSATZES[self.kind.circuit].rotations)
        return replace(
            self,
            qubits=self.qubits if self.is_quantum or self.kind.activation else 0,
            depth=self.depth if layered else 0,
            init_scale=float(self.init_scale) if has_angles else 0.0,
            simulator=self.simulator if self.is_quantum else NO_SIMULATOR,
        )

    def why_impossible(self, features: int) -> str | None:
        """The reason why no such head exists for this many features, if there is one."""
        if self.head != "linear" and not 1 <= self.qubits <= MAX_QUBITS:
            return f"{self.head} takes 1 to {MAX_QUBITS} qubits"
        if not 0 <= self.depth <= MAX_DEPTH:
            return f"{self.head} takes a depth of 0 to {MAX_DEPTH}"
        if self.is_quantum and not self.kind.activation and 2**self.qubits < features:
            return f"{self.head} needs at least {(features - 1).bit_length()} qubits for {features} features"
        return None

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the circuit's angles, by name."""
        if self.custom:
            sizes: dict[Size, int] = {"qubits": self.qubits, "depth": self.depth}
            return {
                name: tuple(size if isinstance(size, int) else sizes[size] for size in shape)
                for name, shape in self.custom.weights
            }
        if self.kind.circuit:
            return {"weights": ANSATZES[self.kind.circuit].weight_shape(self.qubits, self.depth)}
        return {}

    def angle_count(self) -> int:
        return sum(prod(shape) for shape in self.weight_shapes().values())

    def input_layers(self, features: int) -> list[tuple[int, int]]:
        """(inputs, outputs) of each linear layer before the circuit."""
        if not self.kind.activation:
            return []
        last = ANSATZES[self.kind.circuit].inputs(self.qubits) if self.kind.circuit else self.qubits
        return list(pairwise([features, *self.kind.hidden, last]))

    def output_layer(self, features: int, classes: int) -> tuple[int, int]:
        return (self.qubits if self.is_quantum or self.kind.activation else features, classes)

    def parameter_counts(self, features: int, classes: int) -> ParameterCounts:
        before = self.input_layers(features)
        layers = [*before, self.output_layer(features, classes)]
        return ParameterCounts(
            classical=sum(map(prod, layers)),
            biases=sum(outputs for _, outputs in layers),
            quantum=self.angle_count() if self.kind.trains_angles else 0,
            input_layer=sum(map(prod, before)),
        )
