"""Optimisers for a `Stack`. No step couples one model to another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qtlbench.heads.training.protocol import Optimizer
from qtlbench.heads.training.stack import Factors, Stack
from qtlbench.heads.training.updates import ADAM_EPSILON, BETA1, BETA2, FUSED_BATCH, adam, adam_layer

ADAMW_DECAY = 0.01  # torch's default


class Adam:
    """torch's Adam and AdamW, as one in-place pass over each tensor and its moments."""

    def __init__(self, stack: Stack, weight_decay: float) -> None:
        self.weight_decay, self.steps = weight_decay, 0
        self.input_layer = stack.layers[0] if stack.spec.kind.activation else None
        self.no_batch = np.empty((stack.models, 0, 0), np.float32)
        self.moments: list[torch.Tensor] = []
        self.layers = [(*self._track(layer.weight), *self._track(layer.bias)) for layer in stack.layers]
        self.angles = [self._track(angles) for angles in stack.trained_angles]
        self.products = [torch.empty_like(layer.weight) for layer in stack.layers]  # for large batches

    def _track(self, tensor: torch.Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A tensor and its two new moments, as the kernels take them."""
        mean, square = torch.zeros_like(tensor), torch.zeros_like(tensor)
        self.moments += [mean, square]
        return _rows(tensor), _rows(mean), _rows(square)

    def step(
        self, rate: float, layers: list[Factors], angles: Sequence[torch.Tensor], upcoming: torch.Tensor
    ) -> None:
        """`upcoming` is the next batch of features, or an empty one."""
        self.steps += 1
        root = math.sqrt(1 - BETA2**self.steps)
        rates = 1 - rate * self.weight_decay, rate * root / (1 - BETA1**self.steps), ADAM_EPSILON * root
        for state, (inputs, outputs), product in zip(self.layers, layers, self.products, strict=True):
            if inputs.shape[1] <= FUSED_BATCH:
                layer = self.input_layer if state is self.layers[0] else None
                ahead = upcoming.numpy() if layer else self.no_batch
                result = adam_layer(state, _array(inputs), _array(outputs), rates, ahead)
                if layer:
                    layer.ahead = {upcoming: torch.from_numpy(result)}
            else:
                torch.bmm(outputs.mT, inputs.detach(), out=product)
                adam(*state[:3], _rows(product), rates)
                adam(*state[3:], _rows(outputs.sum(dim=1)), rates)
        for angle_state, gradient in zip(self.angles, angles, strict=True):
            adam(*angle_state, _rows(gradient), rates)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "moments": self.moments}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.steps = saved["steps"]
        for moment, value in zip(self.moments, saved["moments"], strict=True):
            moment.copy_(value)


class FisherAdam:
    """FAdam (Hwang, arXiv 2405.12807) clips by tensor, so it gets each model's slice as its own tensor."""

    def __init__(self, stack: Stack) -> None:
        from pytorch_optimizer import FAdam  # slow to import

        stacked = [t for layer in stack.layers for t in (layer.weight, layer.bias)] + stack.trained_angles
        self.slices = [tensor.detach().unbind() for tensor in stacked]
        self.optimizer = FAdam([piece for pieces in self.slices for piece in pieces])
        self.state_dict, self.load_state_dict = self.optimizer.state_dict, self.optimizer.load_state_dict

    def step(
        self, rate: float, layers: list[Factors], angles: Sequence[torch.Tensor], upcoming: torch.Tensor
    ) -> None:
        products = [
            g for inputs, outputs in layers for g in (outputs.mT @ inputs.detach(), outputs.sum(dim=1))
        ]
        for pieces, gradient in zip(self.slices, [*products, *angles], strict=True):
            for piece, share in zip(pieces, gradient, strict=True):
                piece.grad = share
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()


def build_optimizer(name: Optimizer, stack: Stack) -> Adam | FisherAdam:
    return FisherAdam(stack) if name == "fadam" else Adam(stack, ADAMW_DECAY if name == "adamw" else 0)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _rows(tensor: torch.Tensor) -> np.ndarray:
    return _array(tensor).reshape(tensor.shape[0], -1)
