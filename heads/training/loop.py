"""The one training loop: a stack of seeds, epoch by epoch, with the state that resumes it."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch

from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.training.optimizers import build_optimizer
from qtlbench.heads.training.protocol import CURVES, Split, Splits, TrainingSettings
from qtlbench.heads.training.stack import Stack
from qtlbench.heads.training.updates import cross_entropy


def example_order(seed: int, epoch: int, rows: int) -> np.ndarray:
    """It depends on nothing else, so heads can be compared in pairs."""
    return np.random.default_rng([seed, epoch]).permutation(rows)


class Training:
    def __init__(
        self, spec: HeadSpec, settings: TrainingSettings, splits: Splits, seeds: Sequence[int]
    ) -> None:
        self.settings, self.splits, self.seeds = settings, splits, [int(seed) for seed in seeds]
        self.stack = Stack(spec, splits.train.vectors.shape[1], splits.classes, self.seeds)
        self.optimizer = build_optimizer(settings.optimizer, self.stack)
        self.initial_angles = {name: value.detach().clone() for name, value in self.stack.angles.items()}
        self.kept = {name: value.clone() for name, value in self.stack.tensors.items()}
        self.kept_epochs = [0] * len(self.seeds)
        self.history: list[list[list[float]]] = []  # epoch, CURVES, model
        self.seconds = 0.0

    def run_epoch(self) -> None:
        settings, stack, (vectors, labels) = self.settings, self.stack, self.splits.train
        epoch = len(self.history)
        rate = settings.learning_rate * settings.decay ** (epoch // settings.decay_every)
        order = np.stack([example_order(seed, epoch, len(labels)) for seed in self.seeds])
        sums = np.zeros((2, stack.models))
        size = settings.batch_size
        upcoming = torch.from_numpy(vectors.take(order[:, :size], axis=0))
        for first in range(0, len(labels), size):
            logits, rows = stack(upcoming), order[:, first : first + size].copy()
            cotangents = torch.from_numpy(cross_entropy(logits.numpy(force=True), labels, rows, sums))
            upcoming = torch.from_numpy(vectors.take(order[:, first + size : first + 2 * size], axis=0))
            self.optimizer.step(rate, *stack.gradients(logits, cotangents), upcoming)
        self.history.append(
            [*(sums / len(labels)).tolist(), *self._evaluate(self.splits.validation).tolist()]
        )
        self._keep_the_best()

    def _evaluate(self, split: Split) -> np.ndarray:
        """Each model's loss and accuracy."""
        sums = np.zeros((2, self.stack.models))
        rows = np.tile(np.arange(len(split.labels)), (self.stack.models, 1))
        cross_entropy(self.stack.logits(split.vectors), split.labels, rows, sums)
        return sums / len(split.labels)

    def _keep_the_best(self) -> None:
        def merit(epoch: int, model: int) -> tuple[float, float]:
            _, _, losses, accuracies = self.history[epoch - 1]
            return accuracies[model], -losses[model]

        now = len(self.history)
        for model, best in enumerate(self.kept_epochs):
            if self.settings.keep == "last" or best == 0 or merit(now, model) > merit(best, model):
                self.kept_epochs[model] = now
                for name, value in self.stack.tensors.items():
                    self.kept[name][model] = value[model]

    def curves(self, model: int) -> dict[str, list[float]]:
        return {name: [epoch[row][model] for epoch in self.history] for row, name in enumerate(CURVES)}

    def diverged_at(self, model: int) -> int | None:
        """The first epoch with a loss that is not finite."""
        finite = np.isfinite(np.array(self.history).reshape(-1, len(CURVES), self.stack.models)[..., model])
        return None if finite.all() else int(finite.all(axis=1).argmin()) + 1

    def save(self, file: BinaryIO) -> None:
        state = {name: getattr(self, name) for name in ("seeds", "kept", "kept_epochs", "history", "seconds")}
        torch.save([state, self.stack.tensors, self.optimizer.state_dict()], file)

    def resume(self, path: Path) -> None:
        """A checkpoint only saves time, so one that is missing, damaged or for other seeds is passed over."""
        try:
            state, tensors, optimizer = torch.load(path, weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            return
        if state["seeds"] == self.seeds:
            vars(self).update(state)
            self.stack.load(tensors)
            self.optimizer.load_state_dict(optimizer)
