"""A model's learning curves, and from them the epoch that is kept and the moment to stop."""

import math
from dataclasses import dataclass, field

from qtlbench.heads.training.protocol import CURVES, Keep, merit

MIN_GAIN = 1e-3  # a smaller fall in validation loss is no improvement: on separable data it falls for ever
STALL_EPOCHS, STALL_STEPS = 3, 100  # a stall is at least this long without an improvement


@dataclass
class Record:
    keep: Keep
    patience: int  # 0: never stop early
    batches: int  # in an epoch
    epochs: list[list[float]] = field(default_factory=list)  # each of CURVES
    kept_epoch: int = 0  # from 1
    to_beat: float = math.inf
    waited: int = 0  # epochs since the last improvement
    stalls: int = 0

    def add(self, scores: list[float]) -> bool:
        """Note an epoch. True if it is now the one to keep."""
        self.epochs.append(scores)
        if self.diverged:
            return False
        self.waited += 1
        if scores[2] < self.to_beat:
            self.to_beat, self.waited = scores[2] - MIN_GAIN, 0
        elif self.waited % max(STALL_EPOCHS, -(-STALL_STEPS // self.batches)) == 0:
            self.stalls += 1
        if self.keep == "last" or not self.kept_epoch or self._merit(scores) > self.merit:
            self.kept_epoch = len(self.epochs)
        return self.kept_epoch == len(self.epochs)

    def _merit(self, scores: list[float]) -> tuple[float, ...]:
        _, _, loss, accuracy = scores
        return (-loss,) if self.keep == "loss" else merit(accuracy, loss)

    @property
    def merit(self) -> tuple[float, ...]:
        """Of the kept epoch. Candidates are compared as epochs are."""
        return (-math.inf,) if self.diverged else self._merit(self.epochs[self.kept_epoch - 1])

    @property
    def diverged(self) -> bool:
        return bool(self.epochs) and not all(map(math.isfinite, self.epochs[-1]))

    @property
    def converged(self) -> bool | None:
        return self.waited >= self.patience if self.patience else None

    @property
    def stopped(self) -> bool:
        return bool(self.converged) or self.diverged

    @property
    def curves(self) -> dict[str, list[float]]:
        return {name: [epoch[row] for epoch in self.epochs] for row, name in enumerate(CURVES)}
