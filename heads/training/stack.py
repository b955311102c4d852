"""Several seeds of one head as one model, for training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.models import compute, seeded_head

_EVALUATED_VALUES = 2**22  # activations at a time, which stay in cache


class Factors(NamedTuple):
    """A linear layer's gradient, outputs^T inputs, left unmultiplied: it is far smaller at small batches."""

    inputs: torch.Tensor  # (models, batch, features)
    outputs: torch.Tensor  # (models, batch, units): the gradient of the layer's result


class StackedLinear:
    """Autograd sees its input and its result, which is all that `Factors` needs, and not its weights."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor) -> None:
        self.weight, self.bias = weight, bias
        self._operands = bias[:, None], weight.mT
        self.ahead: dict[torch.Tensor, torch.Tensor] = {}  # the next batch's result, if the optimiser made it

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if x in self.ahead:
            result = self.ahead.pop(x)
        else:
            result = torch.baddbmm(self._operands[0], x, self._operands[1])
        if torch.is_grad_enabled():
            self.input, self.result = x, result.requires_grad_()
        return result


class Stack:
    def __init__(self, spec: HeadSpec, features: int, classes: int, seeds: Sequence[int]) -> None:
        heads = [seeded_head(spec, features, classes, seed) for seed in seeds]
        states = [head.state_dict() for head in heads]
        self.spec, self.simulator, self.models = spec, heads[0].simulator, len(seeds)
        self.tensors = {name: torch.stack([state[name] for state in states]) for name in states[0]}
        self.layers = [
            StackedLinear(self.tensors[f"layers.{index}.weight"], self.tensors[f"layers.{index}.bias"])
            for index in range(len(heads[0].layers))
        ]
        self.angles = {
            name: self.tensors[f"angles.{name}"].detach().requires_grad_(value.requires_grad)
            for name, value in heads[0].angles.items()
        }
        self.trained_angles = [value for value in self.angles.values() if value.requires_grad]

    def load(self, tensors: dict[str, torch.Tensor]) -> None:
        for name, value in self.tensors.items():
            value.copy_(tensors[name])

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """(models, batch, features) to (models, batch, classes)."""
        return compute(self.spec, self.simulator, self.layers, self.angles, x)

    def gradients(
        self, logits: torch.Tensor, cotangents: torch.Tensor
    ) -> tuple[list[Factors], Sequence[torch.Tensor]]:
        """Of each linear layer and of the trained angles, after the call that gave `logits`."""
        inner = [layer.result for layer in self.layers[:-1]]
        wanted = inner + self.trained_angles
        found = torch.autograd.grad(logits, wanted, cotangents, materialize_grads=True) if wanted else ()
        of_layers, of_angles = (*found[: len(inner)], cotangents), found[len(inner) :]
        return [Factors(layer.input, g) for layer, g in zip(self.layers, of_layers, strict=True)], of_angles

    @torch.no_grad()
    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """(rows, features) to (models, rows, classes)."""
        widest = max(max(layer.weight.shape[1:]) for layer in self.layers) + self.spec.qubits
        rows = 16 * max(_EVALUATED_VALUES // (16 * self.models * widest), 1)
        chunks = torch.from_numpy(vectors).split(rows)
        return torch.cat([self(chunk.expand(self.models, -1, -1)) for chunk in chunks], dim=1).numpy()
