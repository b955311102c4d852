"""Every head: its layers, valid widths, parameter counts and controls. Imports no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Literal, NamedTuple, get_args

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.ansatzes import ANSATZES

DEFAULT_DEPTH = 6
DEFAULT_INIT_SCALE = 0.01
MAX_QUBITS = 1000
MAX_DEPTH = 1000
NO_SIMULATOR = "none"
THESIS_CONTROLS = ("encoding-only", "classical")

InputLayer = Literal["trained", "pca", "none"]
INPUT_LAYERS = get_args(InputLayer)
# The controls that are derived from a circuit NAME, as the heads NAME-twin and so on.
DERIVED = {
    "twin": "with a classical network in the circuit's place",
    "separable": "without its entangling gates",
    "frozen": "with its angles never trained",
}
DEFAULT_CONTROLS = ("twin", "separable")
BASELINES = {
    "logistic": "logistic regression",
    "svm": "a support vector machine with an RBF kernel",
    "trees": "gradient-boosted trees",
    "mlp": "a network with one wide hidden layer",
}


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


def split_name(head: str) -> tuple[str, str | None]:
    """ "ry-twin" is ("ry", "twin"), and "ry" is ("ry", None)."""
    base, _, suffix = head.rpartition("-")
    return (base, suffix) if base and suffix in DERIVED else (head, None)


def coded_width(features: int, categories: Sequence[int] | None) -> int:
    """The numbers that a head reads. A table's column gives one for each of its categories."""
    return sum(max(count, 1) for count in categories) if categories else features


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
    input_layer: InputLayer = "trained"
    noise: float = 0.0

    def __post_init__(self) -> None:
        if self.custom is None and not self.is_baseline:
            if self.base not in HEADS or (self.derived and not HEADS[self.base].circuit):
                raise HeadError(unknown("head", self.head, [*HEADS, *BASELINES]))

    @property
    def base(self) -> str:
        """The head from which this control is derived, or else the head itself."""
        return split_name(self.head)[0]

    @property
    def derived(self) -> str | None:
        """Which of DERIVED this head is."""
        return split_name(self.head)[1]

    @property
    def is_baseline(self) -> bool:
        return self.head in BASELINES

    @property
    def kind(self) -> HeadKind:
        if self.is_baseline:
            return HeadKind(BASELINES[self.head], activation=None)
        return CUSTOM if self.custom else HEADS.get(self.head) or HEADS[self.base]

    @property
    def is_quantum(self) -> bool:
        return bool(self.custom or self.kind.circuit) and self.derived != "twin"

    def derived_controls(self, wanted: Iterable[str] = DEFAULT_CONTROLS) -> list["HeadSpec"]:
        """Those of DERIVED that are wanted, but for any that equals the circuit. A control has none."""
        if self.derived or not self.kind.controls:
            return []
        return [replace(self, head=f"{self.head}-{name}").canonical() for name in DERIVED if name in wanted]

    def canonical(self) -> "HeadSpec":
        """The same head with 0 (or "none") for each setting that does not affect it."""
        if self.custom:
            layered = any("depth" in shape for _, shape in self.custom.weights)
            has_angles = bool(self.custom.weights)
        else:
            layered = has_angles = bool(self.kind.circuit and ANSATZES[self.kind.circuit].rotations)
        has_circuit = bool(self.custom or self.kind.circuit)
        fixed = self.kind.activation and (has_circuit or self.input_layer == "pca")
        return replace(
            self,
            input_layer=self.input_layer if fixed else "trained",
            noise=float(self.noise) if self.is_quantum else 0.0,
            qubits=self.qubits if has_circuit or self.kind.activation else 0,
            depth=self.depth if layered else 0,
            init_scale=float(self.init_scale) if has_angles and self.is_quantum else 0.0,
            simulator=self.simulator if self.is_quantum else NO_SIMULATOR,
        )

    def why_impossible(self, features: int) -> str | None:
        """The reason why no such head exists for this many features, if there is one."""
        if self.head != "linear" and not self.is_baseline and not 1 <= self.qubits <= MAX_QUBITS:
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
