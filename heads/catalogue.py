"""Every head: its layers, valid widths, parameter counts and controls. Imports no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Literal, NamedTuple, get_args

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.library import LIBRARY
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.circuits.source import CircuitSource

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
    source: CircuitSource | None = None
    controls: tuple[str, ...] = ()  # under the protocol `thesis`
    activation: Literal["relu", "tanh"] | None = "tanh"  # after the input layer; None: there is no such layer
    hidden: tuple[int, ...] = ()  # ReLU layers before the input layer


def _dressed(source: CircuitSource) -> HeadKind:
    return HeadKind(source.summary, source, THESIS_CONTROLS)


HEADS = {
    "linear": HeadKind("one linear layer on all the features", activation=None),
    "classical": HeadKind(
        "a linear layer with one unit for each qubit, ReLU, and a linear layer", activation="relu"
    ),
    "classical-tanh": HeadKind("a linear layer with one unit for each qubit, (π/2) tanh, and a linear layer"),
    **{name: _dressed(source) for name, source in LIBRARY.items()},
    "amplitude-undressed": HeadKind(
        "amplitude, given the features themselves with no input layer",
        LIBRARY["amplitude"],
        THESIS_CONTROLS,
        activation=None,
    ),
    "dense": HeadKind(
        "Baronia's network, with hidden layers of 16 units and of one for each qubit", hidden=(16,)
    ),
}
HEADS["encoding-only"] = replace(HEADS["encoding-only"], controls=())  # it is itself a control
HEADS["strongly-entangling"] = replace(HEADS["strongly-entangling"], controls=("dense",), hidden=(16,))
_BASELINE_KINDS = {name: HeadKind(summary, activation=None) for name, summary in BASELINES.items()}


def split_name(head: str) -> tuple[str, str | None]:
    """The name ry-twin gives ("ry", "twin"), and ry gives ("ry", None)."""
    base, _, suffix = head.rpartition("-")
    return (base, suffix) if base and suffix in DERIVED else (head, None)


def coded_width(features: int, categories: Sequence[int] | None) -> int:
    """The numbers that a head reads. A table's column gives one for each of its categories."""
    return sum(max(count, 1) for count in categories) if categories else features


class ParameterCounts(NamedTuple):
    classical: int  # weights of the linear layers, without biases, as the thesis counts
    biases: int
    quantum: int  # trained angles
    input_layer: int  # the part of `classical` that comes before the circuit


@dataclass(frozen=True)
class HeadSpec:
    """One head at one size. Where a method takes `features`, that is their `coded_width`."""

    head: str
    qubits: int
    depth: int = DEFAULT_DEPTH
    init_scale: float = DEFAULT_INIT_SCALE
    simulator: str = "auto"
    custom: CircuitSource | None = None  # a user's circuit
    input_layer: InputLayer = "trained"
    noise: float = 0.0

    def __post_init__(self) -> None:
        known = self.base in HEADS and (HEADS[self.base].source or not self.derived)
        if not (known or self.custom or self.is_baseline):
            raise HeadError(unknown("head", self.head, [*HEADS, *BASELINES]))
        if self.input_layer not in INPUT_LAYERS:
            raise HeadError(unknown("input layer", str(self.input_layer), INPUT_LAYERS))

    @property
    def base(self) -> str:
        """The head from which this control is derived, or else the head itself."""
        return split_name(self.head)[0]

    @property
    def derived(self) -> str | None:
        """Which of DERIVED this head is."""
        return split_name(self.head)[1]

    @property
    def kind(self) -> HeadKind:
        return _dressed(self.custom) if self.custom else _BASELINE_KINDS.get(self.head) or HEADS[self.base]

    @property
    def summary(self) -> str:
        return f"{self.base} {DERIVED[self.derived]}" if self.derived else self.kind.summary

    @property
    def is_baseline(self) -> bool:
        return self.head in BASELINES and not self.custom

    @property
    def is_quantum(self) -> bool:
        return self.source is not None and self.derived != "twin"

    @property
    def trains_angles(self) -> bool:
        return self.is_quantum and self.derived != "frozen"

    @property
    def source(self) -> CircuitSource | None:
        return self.kind.source

    @property
    def circuit(self) -> SizedCircuit | None:
        """Of a twin, the circuit that it replaces."""
        return self.circuit_for(None)

    def circuit_for(self, features: int | None) -> SizedCircuit | None:
        """Given the features as they are, a circuit of amplitudes takes no more inputs than there are."""
        if not (source := self.source):
            return None
        inputs = features if source.pads and self._is_undressed else None
        return source.at(self.qubits, self.depth, self.derived == "separable", self.noise, inputs)

    @property
    def _is_undressed(self) -> bool:
        return self.input_layer == "none" or not self.kind.activation

    def canonical(self) -> HeadSpec:
        """The same head with a blank (0, "none" or "trained") for each setting that does not affect it."""
        source, activation = self.source, self.kind.activation
        has_angles = source and source.has_weights and self.is_quantum
        return replace(
            self,
            qubits=self.qubits if source or activation else 0,
            depth=self.depth if source and source.is_layered else 0,
            init_scale=float(self.init_scale) if has_angles else 0.0,
            simulator=self.simulator if self.is_quantum else NO_SIMULATOR,
            input_layer=self.input_layer
            if activation and (source or self.input_layer == "pca")
            else "trained",
            noise=float(self.noise) if self.is_quantum else 0.0,
        )

    def derived_controls(self, wanted: Iterable[str]) -> list[HeadSpec]:
        """Those of DERIVED that are wanted, but for any that equals the circuit. A control has none."""
        if self.derived or not self.kind.controls or self._why_no_size() or not (circuit := self.circuit):
            return []
        names = [name for name in DERIVED if name in wanted]
        if "separable" in names and not circuit.why_impossible() and not circuit.entangles:
            names.remove("separable")
        if "frozen" in names and not circuit.weight_count:
            names.remove("frozen")
        return [replace(self, head=f"{self.head}-{name}").canonical() for name in names]

    def _why_no_size(self) -> str | None:
        if (self.source or self.kind.activation) and not 1 <= self.qubits <= MAX_QUBITS:
            return f"{self.head} takes 1 to {MAX_QUBITS} qubits"
        if not 0 <= self.depth <= MAX_DEPTH:
            return f"{self.head} takes a depth of 0 to {MAX_DEPTH}"
        return None

    def why_impossible(self, features: int | None = None) -> str | None:
        """The reason why there is no such head, for this many features or for any, if there is one."""
        if reason := self._why_no_size() or (self.circuit and self.circuit.why_impossible()):
            return reason
        if features is None:
            return None
        if (self.components or 0) > features:
            return f'with input_layer = "pca", {self.head} needs more than {features} features'
        if (circuit := self.circuit) and self._is_undressed:
            if circuit.source.pads and circuit.inputs < features:
                return (
                    f"{self.head} needs at least {(features - 1).bit_length()} qubits for {features} features"
                )
            if not circuit.source.pads and circuit.inputs != features:
                return f'with input_layer = "none", {self.head} must have {features} inputs, one a feature'
        return None

    @property
    def components(self) -> int | None:
        """How many principal components take the place of the features."""
        if self.input_layer != "pca" or not self.kind.activation:
            return None
        return self.circuit.inputs if self.circuit else self.qubits

    def angle_count(self) -> int:
        return self.circuit.weight_count if self.circuit and self.is_quantum else 0

    def input_layers(self, features: int) -> list[tuple[int, int]]:
        """(inputs, outputs) of each linear layer before the circuit."""
        circuit = self.circuit
        if not self.kind.activation or (circuit and self.input_layer != "trained"):
            return []
        last = circuit.inputs if circuit else self.qubits
        return list(pairwise([self.components or features, *self.kind.hidden, last]))

    def twin_layers(self, features: int) -> list[tuple[int, int]]:
        """The narrowest network that is as wide as the circuit's outputs and has a weight for each angle."""
        if self.derived != "twin" or not (circuit := self.circuit_for(features)):
            return []
        units = max(circuit.outputs, -(-circuit.weight_count // (circuit.inputs + circuit.outputs)))
        return [(circuit.inputs, units), (units, circuit.outputs)]

    def output_layer(self, features: int, classes: int) -> tuple[int, int]:
        if circuit := self.circuit:
            return circuit.outputs, classes
        return self.qubits if self.kind.activation else features, classes

    def parameter_counts(self, features: int, classes: int) -> ParameterCounts:
        """Zeros for a baseline, whose size follows from its training."""
        if self.is_baseline:
            return ParameterCounts(0, 0, 0, 0)
        before = self.input_layers(features)
        layers = [*before, *self.twin_layers(features), self.output_layer(features, classes)]
        return ParameterCounts(
            classical=sum(map(prod, layers)),
            biases=sum(outputs for _, outputs in layers),
            quantum=self.angle_count() if self.trains_angles else 0,
            input_layer=sum(map(prod, before)),
        )
