"""The one training loop: each seed with each candidate in one stack, epoch by epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.training.dataset import Task
from qtlbench.heads.training.optimizers import Adam, build_optimizer
from qtlbench.heads.training.protocol import TrainingSettings
from qtlbench.heads.training.stack import Stack
from qtlbench.heads.training.stopping import Record
from qtlbench.heads.training.updates import FUSED_BATCH, cross_entropy


def example_order(seed: int, epoch: int, rows: int) -> np.ndarray:
    """It depends on nothing else, so heads can be compared in pairs."""
    return np.random.default_rng([seed, epoch]).permutation(rows)


class Training:
    """Model number `s * len(candidates) + c` has seed s and candidate c. One that stops leaves the stack."""

    def __init__(
        self, spec: HeadSpec, settings: TrainingSettings, task: Task, features: int, seeds: Sequence[int]
    ) -> None:
        self.settings, self.task, self.epoch = settings, task, 0
        self.seeds = [seed for seed in seeds for _ in settings.candidates]
        self.candidates = settings.candidates * len(seeds)
        batches = -(-len(task.train.labels) // settings.batch_size)
        self.records = [Record(settings.keep, settings.patience_for(batches), batches) for _ in self.seeds]
        self.active = list(range(len(self.seeds)))
        self.stack = Stack.seeded(spec, features, task.classes, self.seeds)
        self.optimizer = build_optimizer(settings.optimizer, self.stack)
        self.kept = {name: value.clone() for name, value in self.stack.tensors.items()}
        self.initial_angles = {n: v.clone() for n, v in self.kept.items() if n.startswith("angles.")}

    @property
    def finished(self) -> bool:
        return self.epoch >= self.settings.epochs or all(record.stopped for record in self.records)

    def run_epoch(self) -> None:
        self._drop_stopped()
        self._set_rates()
        scores = np.concatenate([self._train(), self._validate()]).T.tolist()
        self.epoch += 1
        places = [place for place, model in enumerate(self.active) if self.records[model].add(scores[place])]
        for name, value in self.stack.tensors.items():
            self.kept[name].numpy()[np.take(self.active, places)] = value.numpy()[places]

    def winners(self) -> list[int]:
        """For each seed, the model that is best on validation."""
        count = len(self.settings.candidates)
        groups = (range(first, first + count) for first in range(0, len(self.records), count))
        return [max(group, key=lambda model: self.records[model].merit) for group in groups]

    def _set_rates(self) -> None:
        settings = self.settings
        rates, decays = np.array([self.candidates[model] for model in self.active]).T
        rates *= settings.decay ** (self.epoch // settings.decay_every)
        rates *= settings.stall_decay ** np.array([self.records[model].stalls for model in self.active])
        self.optimizer.set_rates(rates, (decays, decays * (settings.weight_decay_on == "all")))

    def _train(self) -> np.ndarray:
        """Each active model's running mean of loss and accuracy."""
        stack, optimizer, (vectors, labels) = self.stack, self.optimizer, self.task.train
        seeds = [self.seeds[model] for model in self.active]
        orders = {seed: example_order(seed, self.epoch, len(labels)) for seed in set(seeds)}
        order, size = np.stack([orders[seed] for seed in seeds]), self.settings.batch_size
        weights, sums = self.task.class_weights(self.task.train), np.zeros((2, stack.models))
        fuses = size <= FUSED_BATCH and len(stack.network.layers) > 1

        def batch(first: int) -> torch.Tensor:
            return torch.from_numpy(vectors.take(order[:, first : first + size], axis=0))

        x, first_result = batch(0), None
        for first in range(0, len(labels), size):
            logits, answers = stack.forward(x, first_result), labels.take(order[:, first : first + size])
            cotangents = cross_entropy(logits.numpy(force=True), answers, weights, sums)
            gradients, x = stack.gradients(logits, torch.from_numpy(cotangents)), batch(first + size)
            if fuses and isinstance(optimizer, Adam):
                first_result = optimizer.step_and_apply_first_layer(gradients, x)
            else:
                optimizer.step(gradients)
        return sums / len(labels)

    def _validate(self) -> np.ndarray:
        split, sums = self.task.validation, np.zeros((2, self.stack.models))
        labels = np.tile(split.labels, (self.stack.models, 1))
        cross_entropy(self.stack.logits(split.vectors), labels, self.task.class_weights(split), sums)
        return sums / len(split.labels)

    def _drop_stopped(self) -> None:
        places = [place for place, model in enumerate(self.active) if not self.records[model].stopped]
        if len(places) < len(self.active):
            self._restack(*self._state_of(places))

    def _state_of(self, places: Sequence[int]) -> tuple[list[int], dict[str, torch.Tensor], Any]:
        tensors = {name: value[list(places)] for name, value in self.stack.tensors.items()}
        return [self.active[place] for place in places], tensors, self.optimizer.state_of(places)

    def _restack(self, active: list[int], tensors: dict[str, torch.Tensor], optimizer: Any) -> None:
        self.active, self.stack = active, Stack(self.stack.spec, self.stack.features, tensors)
        self.optimizer = build_optimizer(self.settings.optimizer, self.stack)
        self.optimizer.load(optimizer)

    def state(self) -> tuple:
        """Plain values and tensors, from which `load` goes on to the same result."""
        records = [vars(record) for record in self.records]
        return self.epoch, records, self.kept, self._state_of(range(len(self.active)))

    def load(self, state: tuple) -> None:
        self.epoch, records, self.kept, stacked = state
        self.records = [Record(**record) for record in records]
        self._restack(*stacked)
