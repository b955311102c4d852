"""Trains a group of seeds on every fold, then scores and checks each seed's kept models."""

import json
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import BinaryIO

import numpy as np
import torch

from qtlbench.errors import HeadError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.circuits.sized import CHECKED_EXAMPLES, TOLERANCE
from qtlbench.heads.costs import choose_simulator
from qtlbench.heads.models import fold_prefix, restore_head
from qtlbench.heads.training.dataset import Dataset, Fold, Task, stratified_subset
from qtlbench.heads.training.fitting import Fitted, fit_fold
from qtlbench.heads.training.loop import Training
from qtlbench.heads.training.metrics import ACCURACY, LOSS, scores
from qtlbench.heads.training.protocol import FailedRun, Problem, Split, TrainedRun, TrainingSettings

MAX_STORED_WEIGHTS = 2**22
_NARROW = 20  # qubits


class Progress:
    """How far `train` has come. It fits each fold in turn, and with a train_size each seed in turn."""

    def __init__(
        self, settings: TrainingSettings, seeds: Sequence[int], on_epoch: Callable[[Progress], None] | None
    ) -> None:
        self.settings, self.seeds, self.on_epoch = settings, [int(seed) for seed in seeds], on_epoch
        self.finished: list[list[Fitted]] = []
        self.epoch = 0  # of the fit in hand
        self._resumed: tuple | None = None
        self._started = time.thread_time()  # processor time, which other work on the machine does not inflate

    @property
    def seconds(self) -> float:
        return time.thread_time() - self._started

    def run(self, training: Training) -> None:
        if self._resumed:
            training.load(self._resumed)
        self._training, self._resumed = training, None
        while not training.finished:
            training.run_epoch()
            self.epoch = training.epoch
            if self.on_epoch:
                self.on_epoch(self)

    def save(self, file: BinaryIO) -> None:
        finished = [[tuple(fit) for fit in fits] for fits in self.finished]
        torch.save([self.seeds, self.seconds, finished, self._training.state()], file)

    def resume(self, path: Path) -> None:
        """A checkpoint only saves time, so one that is missing, damaged or for other seeds is passed over."""
        try:
            seeds, seconds, finished, state = torch.load(path, weights_only=True)
        except OSError, RuntimeError, EOFError, ValueError, pickle.UnpicklingError:
            return
        if seeds == self.seeds:
            self.finished = [[Fitted(*fit) for fit in fits] for fits in finished]
            self._resumed, self._started = state, self._started - seconds


def train(
    spec: HeadSpec,
    settings: TrainingSettings,
    data: Dataset,
    seeds: Sequence[int],
    checkpoint: Path | None = None,
    on_epoch: Callable[[Progress], None] | None = None,
) -> list[TrainedRun | FailedRun]:
    """One result a seed. `on_epoch` may save the progress, and may stop it by raising. Given that file as
    `checkpoint`, the same call goes on from there, to the same result."""
    progress = Progress(settings, seeds, on_epoch)
    if checkpoint:
        progress.resume(checkpoint)
    to_make = list(_fits_to_make(data, progress.seeds, settings.train_size))
    for fold, group in to_make[len(progress.finished) :]:
        progress.finished.append(fit_fold(spec, settings, data, fold, group, progress.run))
    fits, share = [fit for group in progress.finished for fit in group], progress.seconds / len(seeds)
    numbered = enumerate(progress.seeds)
    return [_join(spec, settings, data, seed, fits[at :: len(seeds)], share) for at, seed in numbered]


def rehearse(spec: HeadSpec, problem: Problem) -> None:
    """A tiny epoch. It compiles the kernels once for all workers, and finds a mistake in a user's circuit."""
    if spec.is_baseline:
        return
    # A batch of 5 and a batch of 1 take different kernels, but a wide circuit has room for few examples.
    rows = 2 if spec.is_quantum and spec.qubits > _NARROW else 6
    vectors = np.random.default_rng(0).normal(size=(rows, spec.components or problem.features))
    split = Split(vectors.astype(np.float32), np.arange(rows) % 2)
    task = Task(split, Split(split.vectors[:1], split.labels[:1]), problem.classes, balanced=False)
    training = Training(spec, TrainingSettings(protocol="thesis", batch_size=5), task, problem.features, [0])
    training.run_epoch()
    if spec.custom and training.records[0].diverged:
        raise HeadError(f"Your circuit in {spec.custom.name} gives NaN.")


def _fits_to_make(data: Dataset, seeds: list[int], size: int | None) -> Iterator[tuple[Fold, list[int]]]:
    """Seeds train together where they have the same rows."""
    for fold in data.folds:
        if size is None or size >= len(fold.train):
            yield fold, seeds
        else:
            for seed in seeds:
                yield fold._replace(train=stratified_subset(fold.train, data.labels, size, seed)), [seed]


def _join(
    spec: HeadSpec, settings: TrainingSettings, data: Dataset, seed: int, fits: list[Fitted], seconds: float
) -> TrainedRun | FailedRun:
    """A seed's models, one a fold, as one run."""
    first = fits[0]
    if cause := next((fit.failure for fit in fits if fit.failure), None):
        return FailedRun(seed, cause)
    if not all(fit.logits.isfinite().all() for fit in fits):
        return FailedRun(seed, "the test scores are NaN; look for extreme values in the test features")
    simulator, error = choose_simulator(spec), _check(spec, data, first) if spec.is_quantum else None
    if error is not None and not error <= TOLERANCE:
        return FailedRun(seed, f"{simulator} differs from PennyLane by {error:.1e}, over {TOLERANCE:g}")

    probabilities, found = _score(data, [fit.logits for fit in fits])
    resets = [fit.reset_logits for fit in fits if fit.reset_logits is not None]
    reset = _score(data, resets)[1] if resets else {}
    return TrainedRun(
        seed=seed,
        simulator=simulator,
        best_epoch=first.epoch,
        seconds=seconds,
        curves=first.curves,
        test_probabilities=probabilities,
        scores=found,
        collapsed=len(np.unique(probabilities.argmax(axis=1))) == 1,
        lightning_error=error,
        angle_shift=fmean(fit.angle_shift or 0 for fit in fits) if resets else None,
        reset_test_loss=reset.get(LOSS.column),
        reset_test_accuracy=reset.get(ACCURACY.column),
        weights=_stored_weights(fits),
        kept_loss=fmean(fit.curves["validation_loss"][fit.epoch - 1] for fit in fits),
        kept_accuracy=fmean(fit.curves["validation_accuracy"][fit.epoch - 1] for fit in fits),
        converged=None if first.converged is None else all(fit.converged for fit in fits),
        chosen_learning_rate=first.chosen.get("learning_rate"),
        chosen_weight_decay=first.chosen.get("weight_decay"),
        tuned=json.dumps(first.chosen) if spec.is_baseline else None,
        on_edge=None if spec.is_baseline else settings.tune.edge([fit.chosen for fit in fits]),
    )


def _score(data: Dataset, logits: list[torch.Tensor]) -> tuple[np.ndarray, dict[str, float | None]]:
    logs = data.in_test_order([part.double().log_softmax(1).numpy() for part in logits])
    labels = data.in_test_order([data.labels[fold.test] for fold in data.folds])
    folds = data.in_test_order([np.full(len(fold.test), index) for index, fold in enumerate(data.folds)])
    probabilities = np.exp(logs).astype(np.float32)
    exact_loss = float(-logs[np.arange(len(labels)), labels].mean())  # float32 probabilities underflow
    return probabilities, scores(probabilities, labels, folds) | {LOSS.column: exact_loss}


def _check(spec: HeadSpec, data: Dataset, fit: Fitted) -> float | None:
    """How far the simulator is from PennyLane, with the trained weights, on a few test examples."""
    head = restore_head(spec, data.vectors.shape[1], data.classes, _arrays(fit))
    with torch.no_grad():
        inputs = head.encode(torch.tensor(data.vectors[data.folds[0].test[:CHECKED_EXAMPLES]]))
    angles = {name: value.detach()[None] for name, value in head.angles.items()}
    return head.circuit.check(head.simulator, inputs[None], angles) if head.circuit else None


def _arrays(fit: Fitted, fold: int = 0) -> dict[str, np.ndarray]:
    return {fold_prefix(fold) + name: value.numpy() for name, value in fit.weights.items()}


def _stored_weights(fits: list[Fitted]) -> dict[str, np.ndarray] | None:
    """Of every fold, or else of the first, if they are not too many."""
    for stored in (fits, fits[:1]):
        weights = {
            name: value for fold, fit in enumerate(stored) for name, value in _arrays(fit, fold).items()
        }
        if sum(value.size for value in weights.values()) <= MAX_STORED_WEIGHTS:
            return weights
    return None
