"""Heads as torch modules. One module is one model, or several with a leading models axis."""

import math
import operator
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import nn

from qtlbench.errors import HeadError
from qtlbench.heads.catalogue import DEFAULT_DEPTH, DEFAULT_INIT_SCALE, HeadSpec
from qtlbench.heads.costs import choose_simulator, require_memory
from qtlbench.heads.simulate import expectations

_WIDE_LAYER = 256  # from here pi/2 tanh is faster through sigmoid: torch's tanh is slow on some CPUs


def circuit_outputs(
    spec: HeadSpec, simulator: str, inputs: torch.Tensor, angles: Mapping[str, torch.Tensor]
) -> torch.Tensor:
    """inputs (models, batch, k), each of the angles (models, ...) -> (models, batch, qubits)."""
    if spec.custom:
        from qtlbench.heads.circuits.custom import custom_expectations  # PennyLane takes seconds to import

        return custom_expectations(spec.custom, simulator, inputs, angles)
    return expectations(str(spec.kind.circuit), inputs, angles["weights"], simulator)


class Head(nn.Module):
    """Features (..., features) to logits (..., classes)."""

    def __init__(self, spec: HeadSpec, features: int, classes: int) -> None:
        super().__init__()
        if features < 1 or classes < 1:
            raise HeadError(f"A head needs at least one feature and one class, not {features} and {classes}.")
        if reason := spec.why_impossible(features):
            raise HeadError(f"{reason}.")
        self.spec, self.features, self.classes = spec, features, classes
        self.class_names: list[str] | None = None  # of a head loaded from a study
        self.simulator = choose_simulator(spec)
        require_memory(
            f"{spec.head} at {spec.qubits} qubits", 4 * spec.parameter_counts(features, classes).classical
        )
        # The angles are drawn last, so that a seed gives heads of one size the same linear layers.
        sizes = [*spec.input_layers(features), spec.output_layer(features, classes)]
        self.layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
        self.angles = nn.ParameterDict()
        for name, shape in spec.weight_shapes().items():
            trained = spec.kind.trains_angles and math.prod(shape) > 0
            self.angles[name] = nn.Parameter(spec.init_scale * torch.randn(shape), requires_grad=trained)

    def extra_repr(self) -> str:
        return f"{self.spec.head!r}, qubits={self.spec.qubits}, simulator={self.simulator!r}"

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[-1:] != (self.features,):
            raise HeadError(
                f"This head takes {self.features} features an example, not shape {tuple(x.shape)}."
            )
        angles = {name: value[None] for name, value in self.angles.items()}
        logits = compute(
            self.spec, self.simulator, list(self.layers), angles, x.reshape(1, -1, self.features)
        )
        return logits.reshape(*x.shape[:-1], self.classes)

    @torch.no_grad()
    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """(rows, features) to (rows, classes), a few rows at a time."""
        return torch.cat([self(chunk).softmax(-1) for chunk in torch.from_numpy(vectors).split(256)]).numpy()


def encode(spec: HeadSpec, layers: Sequence, x: torch.Tensor) -> torch.Tensor:
    """What a head's circuit is given, or without a circuit, its output layer."""
    if not spec.kind.activation:
        return x
    for layer in layers[:-2]:
        x = torch.relu(layer(x))
    x = layers[-2](x)
    if spec.kind.activation == "relu":
        return torch.relu(x)
    if x.shape[-1] >= _WIDE_LAYER:
        return (2 * x).sigmoid_().sub(0.5).mul_(math.pi)
    return torch.tanh(x) * (math.pi / 2)


def compute(
    spec: HeadSpec, simulator: str, layers: Sequence, angles: Mapping[str, torch.Tensor], x: torch.Tensor
) -> torch.Tensor:
    """The one forward pass: (models, batch, features) to (models, batch, classes)."""
    x = encode(spec, layers, x)
    return layers[-1](circuit_outputs(spec, simulator, x, angles) if spec.is_quantum else x)


def build_head(
    name: str,
    features: int,
    classes: int,
    qubits: int = 4,
    depth: int = DEFAULT_DEPTH,
    simulator: str = "auto",
    init_scale: float = DEFAULT_INIT_SCALE,
) -> Head:
    """A freshly initialised head, drawn from torch's global generator."""
    try:
        spec = HeadSpec(name, operator.index(qubits), operator.index(depth), float(init_scale), simulator)
        sizes = operator.index(features), operator.index(classes)
    except HeadError:
        raise
    except (TypeError, ValueError) as error:
        raise HeadError(f"The sizes must be whole numbers, and init_scale a number: {error}") from error
    return Head(spec, *sizes)


def seeded_head(spec: HeadSpec, features: int, classes: int, seed: int) -> Head:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Head(spec, features, classes)


def restore_head(spec: HeadSpec, features: int, classes: int, weights: Mapping[str, np.ndarray]) -> Head:
    """A trained head from a run's stored weights."""
    head = seeded_head(spec, features, classes, seed=0)
    head.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return head.eval()
