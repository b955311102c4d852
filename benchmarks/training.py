"""Whole training steps, on random vectors of MRPC's size, against plain torch and against lightning.qubit."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from sklearn.datasets import make_classification
from timing import best_seconds, figure, print_table

from qtlbench.heads.catalogue import BASELINES, HeadSpec
from qtlbench.heads.costs import estimate, seeds_per_trial
from qtlbench.heads.simulators.autograd import without_denormals
from qtlbench.heads.simulators.devices import LIGHTNING
from qtlbench.heads.training.dataset import Dataset, Fold, Task
from qtlbench.heads.training.loop import Training
from qtlbench.heads.training.protocol import Problem, Split, TrainingSettings
from qtlbench.heads.training.train import rehearse, train
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.study import load_study

MRPC = Problem(features=128, classes=2, train=2388, validation=258, test=1156)
SETTINGS = TrainingSettings(protocol="thesis")
SEEDS = 6
STEPS = SETTINGS.epochs * MRPC.train // SETTINGS.batch_size


def random_split(rows: int) -> Split:
    return Split(
        np.random.default_rng(0).uniform(-1, 1, (rows, MRPC.features)).astype(np.float32), np.arange(rows) % 2
    )


def step_seconds(spec: HeadSpec, seeds: int, budget: float) -> float:
    """One step with its share of validation, from short epochs that take about `budget` seconds."""
    steps = int(np.clip(budget * STEPS / estimate(spec, SETTINGS, MRPC, seeds).seconds, 2, 597))
    rows = steps * SETTINGS.batch_size
    validation = random_split(max(rows * MRPC.validation // MRPC.train, 1))
    task = Task(random_split(rows), validation, MRPC.classes, balanced=False)
    training = Training(spec, SETTINGS, task, MRPC.features, range(seeds))
    return best_seconds(lambda: without_denormals(training.run_epoch), budget) / steps


def plain_torch_step() -> float:
    """Six stacked `classical` heads, as one would write them, with torch's fused AdamW."""
    shapes = (MRPC.features, 4), (1, 4), (4, 2), (1, 2)
    first, first_bias, second, second_bias = weights = [
        torch.randn(SEEDS, *s, requires_grad=True) for s in shapes
    ]
    optimizer = torch.optim.AdamW(weights, fused=True)
    vectors, labels = map(torch.from_numpy, random_split(MRPC.train))
    batches = torch.randint(MRPC.train, (200, SEEDS, SETTINGS.batch_size))

    def epoch() -> None:
        for rows in batches:
            optimizer.zero_grad()
            logits = torch.baddbmm(
                second_bias, torch.baddbmm(first_bias, vectors[rows], first).relu(), second
            )
            torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels[rows].flatten()).backward()
            optimizer.step()

    return best_seconds(epoch) / len(batches)


def small_steps() -> None:
    rows = [["plain torch, `classical`", figure(1e3 * plain_torch_step())]]
    for head in ("classical", "encoding-only", "ry", "ry-rz", "amplitude"):
        rows.append([f"`{head}`", figure(1e3 * step_seconds(HeadSpec(head, 4).canonical(), SEEDS, 0.4))])
    print_table("A training step: 4 qubits, six seeds x batch 4", ["head", "ms"], rows)


def tuned_runs() -> None:
    """Whole runs under `fair`, to the stop, beside the estimate that `qtl plan` gives."""
    vectors, labels = make_classification(4000, 384, n_informative=20, random_state=0)
    data = Dataset(vectors, labels, 2, [Fold(*np.split(np.arange(4000), [2600, 3200]))])
    settings, rows = TrainingSettings(protocol="fair"), []
    for head in ("classical", "ry", "ry-twin", "ry-separable", *BASELINES):
        spec = HeadSpec(head, 4).canonical()
        rehearse(spec, problem := Problem(384, 2, *map(len, data.folds[0])))
        seconds = sum(run.seconds for run in train(spec, settings, data, range(SEEDS)))
        rows.append([f"`{head}`", figure(seconds), figure(estimate(spec, settings, problem, SEEDS).seconds)])
    print_table("Six tuned runs: 4 qubits, 4,000 rows of 384 features", ["head", "s", "estimate"], rows)


def thesis_grid() -> None:
    """Projected from a few steps of each cell, with the seeds grouped as a sweep would group them."""
    hours: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    specs = [cell.spec for cell in load_study("mrpc-thesis", StudyOptions()).cells]
    specs = [spec for spec in specs if not spec.why_impossible(MRPC.features)]
    for spec in specs:
        for column, variant in enumerate((spec, replace(spec, simulator=LIGHTNING).canonical())):
            seeds = seeds_per_trial(variant, SETTINGS, MRPC)
            hours[f"`{spec.head}`"][column] += (
                step_seconds(variant, seeds, 0.05) * STEPS * SEEDS / seeds / 3600
            )
    hours["all"] = sum(hours.values(), np.zeros(2))
    rows = (
        [name, figure(ours), figure(theirs), f"{figure(theirs / ours)}x"]
        for name, (ours, theirs) in hours.items()
    )
    title = (
        f"The thesis's {len(specs)} cells x {SEEDS} seeds x {SETTINGS.epochs} epochs, in projected core-hours"
    )
    print_table(title, ["head", "`auto`", LIGHTNING, "ratio"], rows)
