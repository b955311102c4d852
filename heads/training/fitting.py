"""Fits one fold: prepares its rows, trains, and lets validation choose. Only then are test rows read."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from qtlbench.errors import HeadError
from qtlbench.heads.catalogue import HeadSpec, coded_width
from qtlbench.heads.costs import SEEDED_BASELINES
from qtlbench.heads.preparation import fit_preparation
from qtlbench.heads.simulators.autograd import without_denormals
from qtlbench.heads.training.dataset import Dataset, Fold, Task
from qtlbench.heads.training.loop import Training
from qtlbench.heads.training.protocol import CURVES, Split, TrainingSettings
from qtlbench.heads.training.stack import Stack


class Fitted(NamedTuple):
    """One seed's kept model for one fold. It holds only what a checkpoint can: plain values and tensors."""

    weights: dict[str, torch.Tensor]  # a head's `state_dict`
    logits: torch.Tensor  # of the test rows
    curves: dict[str, list[float]]
    epoch: int  # the kept one, from 1
    converged: bool | None
    chosen: dict[str, float]  # what validation chose
    reset_logits: torch.Tensor | None = None  # with the angles put back to their initial values
    angle_shift: float | None = None
    failure: str | None = None


def fit_fold(
    spec: HeadSpec,
    settings: TrainingSettings,
    data: Dataset,
    fold: Fold,
    seeds: Sequence[int],
    run: Callable[[Training], None] | None = None,
) -> list[Fitted]:
    """One model a seed. `run` may take a training to its end in its own way, to report or to resume."""
    if not len(fold.validation) or len(np.unique(data.labels[fold.train])) < 2:
        raise HeadError("Training needs rows of two classes or more, and validation rows. Give more data.")
    rows = data.vectors[fold.train]
    preparation = fit_preparation(rows, data.categories, settings.scale == "standard", spec.components)
    train, validation = (
        Split(preparation.transform(vectors), data.labels[indices].astype(np.int64))
        for vectors, indices in ((rows, fold.train), (data.vectors[fold.validation], fold.validation))
    )
    del rows
    # All the training rows decide, so that every fold and train_size of a study is weighted alike.
    balanced = settings.weighs_classes(np.bincount(data.labels[data.folds[0].train]))
    task = Task(train, validation, data.classes, balanced)
    test = preparation.transform(data.vectors[fold.test])
    if spec.is_baseline:
        fits = without_denormals(_fit_baselines, spec, task, seeds, test)
    else:
        training = Training(spec, settings, task, coded_width(data.vectors.shape[1], data.categories), seeds)
        without_denormals(run or _run_to_the_end, training)
        fits = _kept_models(training, test)
    return [fit._replace(weights=_named("preparation", preparation) | fit.weights) for fit in fits]


def _named(prefix: str, module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.state_dict(prefix=f"{prefix}."))


def _run_to_the_end(training: Training) -> None:
    while not training.finished:
        training.run_epoch()


def _fit_baselines(spec: HeadSpec, task: Task, seeds: Sequence[int], test: np.ndarray) -> list[Fitted]:
    from qtlbench.heads.training.baselines import fit_baseline, logits_of

    def fit(seed: int) -> Fitted:
        baseline, module, scores = fit_baseline(spec.head, task, seed)
        curves = {name: [score] for name, score in zip(CURVES, scores, strict=True)}
        weights, logits = _named("predictor", module), logits_of(module, test).float()
        return Fitted(weights, logits, curves, 1, baseline.converged, baseline.choice)

    return [fit(seed) for seed in seeds] if spec.head in SEEDED_BASELINES else [fit(0)] * len(seeds)


def _kept_models(training: Training, test: np.ndarray) -> list[Fitted]:
    winners, spec, features = training.winners(), training.stack.spec, training.stack.features
    kept = {name: value[winners] for name, value in training.kept.items()}
    initial = {name: value[winners] for name, value in training.initial_angles.items()}
    logits = torch.from_numpy(Stack(spec, features, kept).logits(test))
    fits = []
    for place, model in enumerate(winners):
        record, chosen = training.records[model], training.candidates[model]._asdict()
        weights = {name: value[place] for name, value in kept.items()}
        tuned = {name: value for name, value in chosen.items() if getattr(training.settings.tune, name)}
        fit = Fitted(weights, logits[place], record.curves, record.kept_epoch, record.converged, tuned)
        if record.diverged:
            cause = f"the loss became NaN in epoch {len(record.epochs)}; try a lower training.learning_rate"
            fit = fit._replace(failure=cause)
        fits.append(fit)
    if not spec.angle_count():
        return fits
    reset = torch.from_numpy(Stack(spec, features, kept | initial).logits(test))
    moves = torch.cat([(kept[name] - value).reshape(len(winners), -1) for name, value in initial.items()], 1)
    return [
        fit._replace(reset_logits=reset[place], angle_shift=float(moves[place].square().mean().sqrt()))
        for place, fit in enumerate(fits)
    ]
