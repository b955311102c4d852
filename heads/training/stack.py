"""Several models of one head as one, for training: each seed with each candidate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.costs import choose_simulator
from qtlbench.heads.models import Network, seeded_head

_EVALUATED_VALUES = 2**22  # activations at a time, which stay in cache


class Factors(NamedTuple):
    """A linear layer's gradient, outputs^T inputs, left unmultiplied: it is far smaller at small batches."""

    inputs: torch.Tensor  # (models, batch, features)
    outputs: torch.Tensor  # (models, batch, units): the gradient of the layer's result


class Gradients(NamedTuple):
    layers: list[Factors]  # as `Stack.linear`
    angles: Sequence[torch.Tensor]  # as `Stack.trained_angles`


class StackedLinear:
    """Autograd sees its input and its result, which is all that `Factors` needs, and not its weights."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor) -> None:
        self.weight, self.bias = weight, bias
        self._operands = bias[:, None], weight.mT

    def __call__(self, x: torch.Tensor, result: torch.Tensor | None = None) -> torch.Tensor:
        """`result` is the layer's result for x, where that is known already."""
        if result is None:
            result = torch.baddbmm(self._operands[0], x, self._operands[1])
        if torch.is_grad_enabled():
            self.input, self.result = x, result.requires_grad_()
        return result


class Stack:
    """`tensors` are named as in a head's `state_dict`, and have a leading models axis."""

    def __init__(self, spec: HeadSpec, features: int, tensors: Mapping[str, torch.Tensor]) -> None:
        self.spec, self.features, self.tensors = spec, features, dict(tensors)
        layers, twin = self._layers("layers"), self._layers("twin")
        self.linear = [*layers[:-1], *twin, layers[-1]]  # in the order of the forward pass
        self.models = len(layers[0].weight)
        self.angles = {
            name.removeprefix("angles."): value.detach().requires_grad_(
                spec.trains_angles and value.numel() > 0
            )
            for name, value in tensors.items()
            if name.startswith("angles.")
        }
        self.trained_angles = [value for value in self.angles.values() if value.requires_grad]
        circuit = spec.circuit_for(features) if spec.is_quantum else None
        self.network = Network(
            spec.kind.activation, layers, twin, circuit, choose_simulator(spec), self.angles
        )

    @classmethod
    def seeded(cls, spec: HeadSpec, features: int, classes: int, seeds: Sequence[int]) -> Stack:
        states = {seed: seeded_head(spec, features, classes, seed).state_dict() for seed in set(seeds)}
        names = states[seeds[0]]
        return cls(
            spec, features, {name: torch.stack([states[seed][name] for seed in seeds]) for name in names}
        )

    def _layers(self, prefix: str) -> list[StackedLinear]:
        names = [name for name in self.tensors if name.startswith(f"{prefix}.") and name.endswith("weight")]
        return [StackedLinear(self.tensors[n], self.tensors[n.replace("weight", "bias")]) for n in names]

    def forward(self, x: torch.Tensor, first_result: torch.Tensor | None = None) -> torch.Tensor:
        """(models, batch, features) to (models, batch, classes), perhaps given the first layer's result."""
        if first_result is None:
            return self.network.logits(x)
        first, *others = self.network.layers
        return self.network._replace(layers=[lambda x: first(x, first_result), *others]).logits(x)

    def gradients(self, logits: torch.Tensor, cotangents: torch.Tensor) -> Gradients:
        """After the call that gave `logits`."""
        inner = [layer.result for layer in self.linear[:-1]]
        wanted = inner + self.trained_angles
        # As one number, since torch checks a tensor of cotangents slowly, and imports sympy to do it.
        total = logits.view(-1).dot(cotangents.view(-1))
        found = torch.autograd.grad(total, wanted, materialize_grads=True) if wanted else ()
        of_layers = (*found[: len(inner)], cotangents)
        factors = [Factors(layer.input, g) for layer, g in zip(self.linear, of_layers, strict=True)]
        return Gradients(factors, found[len(inner) :])

    @torch.no_grad()
    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """(rows, features) to (models, rows, classes)."""
        widest = max(max(layer.weight.shape[1:]) for layer in self.linear) + self.spec.qubits
        rows = 16 * max(_EVALUATED_VALUES // (16 * self.models * widest), 1)
        chunks = torch.from_numpy(vectors).split(rows)
        return torch.cat([self.forward(chunk.expand(self.models, -1, -1)) for chunk in chunks], 1).numpy()
