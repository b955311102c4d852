"""Trains a group of seeds, then scores and checks each one's kept model."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from qtlbench.errors import HeadError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.costs import CHECKED_EXAMPLES
from qtlbench.heads.crosscheck import TOLERANCE, lightning_error
from qtlbench.heads.models import encode
from qtlbench.heads.simulate import without_denormals
from qtlbench.heads.training.dataset import Dataset
from qtlbench.heads.training.loop import Training
from qtlbench.heads.training.protocol import FailedRun, Problem, Split, Splits, TrainedRun, TrainingSettings
from qtlbench.heads.training.scores import score

MAX_STORED_WEIGHTS = 2**22


def train(
    spec: HeadSpec,
    settings: TrainingSettings,
    splits: "Splits | Dataset",
    seeds: Sequence[int],
    checkpoint: Path | None = None,
    on_epoch: Callable[[Training], None] | None = None,
) -> list[TrainedRun | FailedRun]:
    """One result a seed. `on_epoch` may save the training, and may stop it by raising. Given that file as
    `checkpoint`, the same call goes on from there, to the same result."""
    if spec.is_quantum:
        import qtlbench.heads.simulators.lightning  # noqa: F401  # loading PennyLane is no part of a run's time

    if isinstance(splits, Dataset):
        splits = Splits(
            *(Split(splits.vectors[r], splits.labels[r]) for r in splits.folds[0]), splits.classes
        )
    clock = time.thread_time()  # processor time, which other work on the machine does not inflate
    training = Training(
        spec,
        settings,
        Splits(_owned(splits.train), _owned(splits.validation), _owned(splits.test), splits.classes),
        seeds,
    )
    if checkpoint:
        training.resume(checkpoint)
    clock -= training.seconds
    models = range(len(seeds))
    while len(training.history) < settings.epochs and not all(map(training.diverged_at, models)):
        without_denormals(training.run_epoch)
        training.seconds = time.thread_time() - clock
        if on_epoch:
            on_epoch(training)
    runs = _conclude(training)
    share = (time.thread_time() - clock) / len(seeds)
    return [replace(run, seconds=share) if isinstance(run, TrainedRun) else run for run in runs]


def rehearse(spec: HeadSpec, problem: Problem) -> None:
    """One tiny run. It compiles the kernels once for all workers, and finds a mistake in a user's circuit."""
    vectors = np.random.default_rng(0).normal(size=(2, problem.features)).astype(np.float32)
    split = Split(vectors, np.arange(2))
    training = Training(spec, TrainingSettings(), Splits(split, split, split, problem.classes), [0])
    training.run_epoch()
    if spec.custom and training.diverged_at(0):
        raise HeadError(f"Your circuit in {spec.custom.filename} gives NaN.")


def _owned(split: Split) -> Split:
    """The kernels are compiled for writable contiguous arrays."""
    return Split(
        np.require(split.vectors, np.float32, ["C", "W"]), np.require(split.labels, np.int64, ["C", "W"])
    )


def _conclude(training: Training) -> list[TrainedRun | FailedRun]:
    stack, test = training.stack, training.splits.test
    reset = None
    if stack.spec.angle_count():
        stack.load(
            training.kept | {f"angles.{name}": value for name, value in training.initial_angles.items()}
        )
        reset = stack.logits(test.vectors)
    stack.load(training.kept)
    logits = stack.logits(test.vectors)
    with torch.no_grad():
        examples = torch.from_numpy(test.vectors[:CHECKED_EXAMPLES]).expand(stack.models, -1, -1)
        encoded = encode(stack.spec, stack.layers, examples)
    return [
        _result(training, model, logits[model], None if reset is None else reset[model], encoded[[model]])
        for model in range(stack.models)
    ]


def _result(
    training: Training, model: int, logits: np.ndarray, reset_logits: np.ndarray | None, encoded: torch.Tensor
) -> TrainedRun | FailedRun:
    stack, seed, labels = training.stack, training.seeds[model], training.splits.test.labels
    if epoch := training.diverged_at(model):
        return FailedRun(seed, f"the loss became NaN in epoch {epoch}; try a lower training.learning_rate")
    if not np.isfinite(logits).all():
        return FailedRun(seed, "the test scores are NaN; look for extreme values in the test features")
    angles = {name: value.detach()[[model]] for name, value in stack.angles.items()}
    error = lightning_error(stack.spec, stack.simulator, encoded, angles) if stack.spec.is_quantum else None
    if error is not None and not error <= TOLERANCE:
        return FailedRun(
            seed, f"{stack.simulator} differs from lightning.qubit by {error:.1e}, over {TOLERANCE:g}"
        )

    scores = score(logits, labels)
    reset = None if reset_logits is None else score(reset_logits, labels)
    moves = [
        (angles[name][0] - initial[model]).flatten() for name, initial in training.initial_angles.items()
    ]
    weights = {name: value[model].numpy() for name, value in training.kept.items()}
    return TrainedRun(
        seed=seed,
        simulator=stack.simulator,
        best_epoch=training.kept_epochs[model],
        seconds=0,
        curves=training.curves(model),
        test_probabilities=scores.probabilities,
        test_loss=scores.loss,
        test_accuracy=scores.accuracy,
        test_f1=scores.f1,
        test_mcc=scores.mcc,
        collapsed=scores.collapsed,
        lightning_error=error,
        angle_shift=float(torch.cat(moves).square().mean().sqrt()) if reset else None,
        reset_test_loss=reset.loss if reset else None,
        reset_test_accuracy=reset.accuracy if reset else None,
        weights=weights if sum(value.size for value in weights.values()) <= MAX_STORED_WEIGHTS else None,
    )
