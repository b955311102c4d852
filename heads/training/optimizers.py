"""Optimisers for a `Stack`. Each model has its own rate and weight decay, and none affects another."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qtlbench.heads.training.protocol import Optimizer
from qtlbench.heads.training.stack import Gradients, Stack
from qtlbench.heads.training.updates import (
    ADAM_EPSILON,
    BETA1,
    BETA2,
    FUSED_BATCH,
    Schedule,
    adam,
    adam_layer,
)

Decays = tuple[np.ndarray, np.ndarray]  # each model's weight decay for its weights, and for biases and angles


class Adam:
    """torch's Adam and AdamW, as one in-place pass over each tensor and its moments."""

    def __init__(self, stack: Stack) -> None:
        self.steps = 0
        self.no_batch = np.empty((stack.models, 0, 0), np.float32)
        self.moments: list[torch.Tensor] = []
        self.layers = [(*self._track(layer.weight), *self._track(layer.bias)) for layer in stack.linear]
        self.angles = [self._track(angles) for angles in stack.trained_angles]
        self.products = [torch.empty_like(layer.weight) for layer in stack.linear]  # for large batches

    def _track(self, tensor: torch.Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A tensor and its two new moments, as the kernels take them."""
        mean, square = torch.zeros_like(tensor), torch.zeros_like(tensor)
        self.moments += [mean, square]
        return _rows(tensor), _rows(mean), _rows(square)

    def set_rates(self, rates: np.ndarray, decays: Decays) -> None:
        self.rates = [np.stack([1 - rates * decay, rates]) for decay in decays]

    def step(self, gradients: Gradients) -> None:
        self._step(gradients, self._next_rates(), first_layer=0)

    def step_and_apply_first_layer(self, gradients: Gradients, upcoming: torch.Tensor) -> torch.Tensor:
        """`step`, fused with the first layer's result for the next batch of at most FUSED_BATCH examples.
        A huge layer is then read once a step, not twice."""
        rates, (inputs, outputs) = self._next_rates(), gradients.layers[0]
        result = adam_layer(self.layers[0], _array(inputs), _array(outputs), rates, upcoming.numpy())
        self._step(gradients, rates, first_layer=1)
        return torch.from_numpy(result)

    def _next_rates(self) -> tuple[Schedule, ...]:
        self.steps += 1
        root = math.sqrt(1 - BETA2**self.steps)
        return tuple((own, root, 1 - BETA1**self.steps, ADAM_EPSILON * root) for own in self.rates)

    def _step(self, gradients: Gradients, rates: tuple[Schedule, ...], first_layer: int) -> None:
        for index in range(first_layer, len(self.layers)):
            state, (inputs, outputs) = self.layers[index], gradients.layers[index]
            if inputs.shape[1] <= FUSED_BATCH:
                adam_layer(state, _array(inputs), _array(outputs), rates, self.no_batch)
            else:
                product = torch.bmm(outputs.mT, inputs.detach(), out=self.products[index])
                adam(*state[:3], _rows(product), rates[0])
                adam(*state[3:], _rows(outputs.sum(dim=1)), rates[1])
        for angle_state, gradient in zip(self.angles, gradients.angles, strict=True):
            adam(*angle_state, _rows(gradient), rates[1])

    def state_of(self, models: Sequence[int]) -> Any:
        return self.steps, [moment[list(models)] for moment in self.moments]

    def load(self, state: Any) -> None:
        self.steps, moments = state
        for moment, value in zip(self.moments, moments, strict=True):
            moment.copy_(value)


class FisherAdam:
    """FAdam (Hwang, arXiv 2405.12807) clips by tensor, so each model's slices get their own optimiser."""

    def __init__(self, stack: Stack) -> None:
        from pytorch_optimizer import FAdam  # slow to import

        weights = [layer.weight for layer in stack.linear]
        others = [layer.bias for layer in stack.linear] + stack.trained_angles
        self.optimizers = [
            FAdam([{"params": [tensor.detach()[model] for tensor in group]} for group in (weights, others)])
            for model in range(stack.models)
        ]

    def set_rates(self, rates: np.ndarray, decays: Decays) -> None:
        for model, optimizer in enumerate(self.optimizers):
            for group, decay in zip(optimizer.param_groups, decays, strict=True):
                group.update(lr=float(rates[model]), weight_decay=float(decay[model]))

    def step(self, gradients: Gradients) -> None:
        products = [outputs.mT @ inputs.detach() for inputs, outputs in gradients.layers]
        products += [outputs.sum(dim=1) for _, outputs in gradients.layers]
        for model, optimizer in enumerate(self.optimizers):
            pieces = [piece for group in optimizer.param_groups for piece in group["params"]]
            for piece, gradient in zip(pieces, [*products, *gradients.angles], strict=True):
                piece.grad = gradient[model]
            optimizer.step()

    def state_of(self, models: Sequence[int]) -> Any:
        return [self.optimizers[model].state_dict() for model in models]

    def load(self, state: Any) -> None:
        for optimizer, own in zip(self.optimizers, state, strict=True):
            optimizer.load_state_dict(own)


def build_optimizer(name: Optimizer, stack: Stack) -> Adam | FisherAdam:
    return FisherAdam(stack) if name == "fadam" else Adam(stack)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _rows(tensor: torch.Tensor) -> np.ndarray:
    return _array(tensor).reshape(tensor.shape[0], -1)
