"""Heads as torch modules, and the forward pass that they share with training."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from qtlbench.errors import HeadError
from qtlbench.heads.catalogue import DEFAULT_DEPTH, DEFAULT_INIT_SCALE, HeadSpec, InputLayer
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.costs import choose_simulator
from qtlbench.heads.predictors import Predictor
from qtlbench.heads.preparation import Preparation
from qtlbench.heads.simulators.choice import require_memory

_WIDE_LAYER = 256  # from here pi/2 tanh is faster through sigmoid: torch's tanh is slow on some CPUs

Layer = Callable[..., torch.Tensor]


class Network(NamedTuple):
    """The one forward pass, of prepared features. Tensors have a leading models axis."""

    activation: str | None
    layers: Sequence[Layer]  # those before the circuit, then the output layer
    twin: Sequence[Layer]
    circuit: SizedCircuit | None
    simulator: str
    angles: Mapping[str, torch.Tensor]

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        """What the circuit or its twin is given, or without either, the output layer."""
        if len(self.layers) == 1:
            return x
        for layer in self.layers[:-2]:
            x = torch.relu(layer(x))
        x = self.layers[-2](x)
        if self.activation == "relu":
            return torch.relu(x)
        if x.shape[-1] >= _WIDE_LAYER:
            return (2 * x).sigmoid_().sub(0.5).mul_(math.pi)
        return torch.tanh(x) * (math.pi / 2)

    def logits(self, x: torch.Tensor) -> torch.Tensor:
        """(models, batch, features) to (models, batch, classes)."""
        x = self.encode(x)
        for layer in self.twin:
            x = torch.tanh(layer(x))
        if self.circuit:
            x = self.circuit.run(self.simulator, x, self.angles)
        return self.layers[-1](x)


class _Angles(nn.ParameterDict):
    """Its parent keeps each as an attribute, and so refuses a user's weight named `values` or `keys`."""

    def __getitem__(self, key: str) -> Any:
        return self._parameters[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._keys[key], self._parameters[key] = None, value


class Head(nn.Module):
    """Raw features (..., features) to logits (..., classes). A trained head prepares them itself."""

    def __init__(self, spec: HeadSpec, features: int, classes: int) -> None:
        super().__init__()
        if features < 1 or classes < 1:
            raise HeadError(f"A head needs at least one feature and one class, not {features} and {classes}.")
        if reason := spec.why_impossible(features):
            raise HeadError(f"{reason}.")
        self.spec, self.features, self.classes = spec, features, classes
        self.class_names: list[str] | None = None  # of a head loaded from a study
        self.simulator = choose_simulator(spec)
        self.circuit = spec.circuit_for(features) if spec.is_quantum else None
        require_memory(
            f"{spec.head} at {spec.qubits} qubits", 4 * spec.parameter_counts(features, classes).classical
        )
        self.preparation = Preparation()
        self.predictor: Predictor | None = None  # a baseline, in place of all the layers
        # What differs among heads of one size is drawn last, so that a seed gives them the same layers.
        sizes = (
            [] if spec.is_baseline else [*spec.input_layers(features), spec.output_layer(features, classes)]
        )
        self.layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
        self.twin = nn.ModuleList(nn.Linear(*size) for size in spec.twin_layers(features))
        self.angles = _Angles()
        for name, value in (self.circuit.initial_weights(spec.init_scale) if self.circuit else {}).items():
            self.angles[name] = nn.Parameter(value, requires_grad=spec.trains_angles and value.numel() > 0)

    def extra_repr(self) -> str:
        return f"{self.spec.head!r}, qubits={self.spec.qubits}, simulator={self.simulator!r}"

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = self._prepared(x)
        rows = rows.reshape(-1, rows.shape[-1])
        logits = self.predictor(rows).float() if self.predictor else self._network().logits(rows[None])
        return logits.reshape(*x.shape[:-1], self.classes)

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        """Raw features to the circuit's inputs."""
        return self._network().encode(self._prepared(x))

    @torch.no_grad()
    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """(rows, features) to (rows, classes), a few rows at a time."""
        chunks = torch.from_numpy(np.require(vectors, requirements=["C", "W"])).split(256)
        return torch.cat([self(chunk).softmax(-1) for chunk in chunks]).numpy()

    def _prepared(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[-1:] != (self.features,):
            raise HeadError(
                f"This head takes {self.features} features an example, not shape {tuple(x.shape)}."
            )
        return self.preparation(x).to(next((p.dtype for p in self.parameters()), torch.float32))

    def _network(self) -> Network:
        angles = {name: value[None] for name, value in self.angles.items()}
        parts = list(self.layers), list(self.twin), self.circuit
        return Network(self.spec.kind.activation, *parts, self.simulator, angles)


def _whole(name: str, value: Any) -> int:
    if not isinstance(value, Integral):
        raise HeadError(f"Sizes are whole numbers, and {name} is {value!r}.")
    return int(value)


def checked_spec(
    head: str,
    qubits: Any,
    depth: Any,
    init_scale: Any,
    simulator: str,
    custom: CircuitSource | None,
    input_layer: InputLayer,
    noise: Any,
) -> HeadSpec:
    """From a caller's arguments, which no study file has checked."""
    for name, value, most in (("init_scale", init_scale, math.inf), ("noise", noise, 1)):
        if not (isinstance(value, Real) and 0 <= float(value) <= most):
            raise HeadError(f"{name} is a number from 0 to {most}, not {value!r}.")
    sizes = _whole("qubits", qubits), _whole("depth", depth)
    return HeadSpec(head, *sizes, float(init_scale), str(simulator), custom, input_layer, float(noise))


def build_head(
    name: str,
    features: int,
    classes: int,
    qubits: int = 4,
    depth: int = DEFAULT_DEPTH,
    simulator: str = "auto",
    init_scale: float = DEFAULT_INIT_SCALE,
    *,
    input_layer: InputLayer = "trained",
    noise: float = 0.0,
) -> Head:
    """Make an untrained built-in head, for your own torch model or training loop.

    ```python
    import torch

    from qtlbench.heads import build_head

    head = build_head("ry", features=128, classes=2, qubits=4)
    assert head(torch.randn(8, 128)).shape == (8, 2)
    ```

    - `name`: a built-in head such as `"ry"` or `"classical"`, or a control such as `"ry-twin"`.
    - `features`: the number of features of an example.
    - `classes`: the number of classes.
    - `qubits`: the circuit's width, or the hidden units of a classical head.
    - `depth`: the number of layers of the circuit.
    - `simulator`: `"auto"`, `"statevector"`, `"mps"`, `"density"` or the name of a PennyLane device.
    - `init_scale`: the standard deviation of the initial angles.
    - `input_layer`: `"trained"` for a linear layer with tanh before the circuit, or `"none"` to hand it the
      features as they are.
    - `noise`: the probability of a Pauli error on each wire of each gate.

    It returns a `torch.nn.Module` from `(..., features)` to logits `(..., classes)`, with weights drawn from
    torch's global generator. It raises `HeadError`, a `ValueError`, for an unknown name, or for sizes that
    the head, the simulator or the memory cannot take. So it does for a baseline and for `input_layer="pca"`,
    which must be fitted to data: use `HeadClassifier` for those.
    """
    if not isinstance(name, str):
        raise HeadError(
            f'name is that of a head, such as "ry". For a {type(name).__name__}, use QuantumLayer.'
        )
    spec = checked_spec(name, qubits, depth, init_scale, simulator, None, input_layer, noise)
    if spec.is_baseline or spec.components:
        what = name if spec.is_baseline else 'input_layer="pca"'
        raise HeadError(f"{what} exists only once it is fitted to data. Use HeadClassifier.")
    return Head(spec, _whole("features", features), _whole("classes", classes))


def seeded_head(spec: HeadSpec, features: int, classes: int, seed: int) -> Head:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Head(spec, features, classes)


def fold_prefix(fold: int) -> str:
    """Of the names of a fold's weights, among a run's."""
    return f"fold{fold}/" if fold else ""


def restore_head(
    spec: HeadSpec, features: int, classes: int, weights: Mapping[str, np.ndarray], fold: int = 0
) -> Head:
    """A trained head from a run's stored weights. Of a table, `features` counts the columns."""
    prefix = fold_prefix(fold)
    own = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    state = {name: torch.tensor(value) for name, value in own.items() if "/" not in name}
    if not state:
        raise HeadError(f"Only the first fold of {spec.head} is stored: it has too many weights.")
    head = seeded_head(spec, len(state.get("preparation.column", range(features))), classes, seed=0)
    head.features = features
    if spec.is_baseline:
        head.predictor = Predictor(
            {n.split(".")[1]: v for n, v in state.items() if n.startswith("predictor.")}
        )
    head.load_state_dict(state)
    return head.eval()
