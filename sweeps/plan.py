"""Trials, which are the seeds of a cell that train together, and what they cost."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qtlbench.errors import SweepError
from qtlbench.featurize.cache.manifest import FeatureSet
from qtlbench.featurize.settings import SPLITS
from qtlbench.heads.catalogue import coded_width
from qtlbench.heads.circuits.sized import trace_all
from qtlbench.heads.costs import estimate, seeds_per_trial
from qtlbench.heads.training.protocol import Problem
from qtlbench.sweeps.grid import Cell, Run
from qtlbench.sweeps.machine import GIB
from qtlbench.wording import spans

if TYPE_CHECKING:
    from qtlbench.heads.training.dataset import Dataset

START_SECONDS = 10  # of Ray and its workers on one machine, once the kernels are compiled


@dataclass(frozen=True, eq=False)
class Trial:
    cell: Cell
    runs: tuple[Run, ...]
    first_seed: int  # of its group, which may be trained in part
    seconds: float
    memory: int

    @property
    def label(self) -> str:
        return f"{self.cell.label} seeds={spans(run.seed for run in self.runs).replace(' ', '')}"


def _categories(features: FeatureSet) -> list[int] | None:
    return [len(column.categories or ()) for column in features.columns] or None


def problem_of(features: FeatureSet) -> Problem:
    train, validation, test = (sum(features.counts[split]) for split in SPLITS)
    width = coded_width(features.dimension, _categories(features))
    return Problem(width, len(features.classes), train, validation, test // features.folds, features.folds)


def data_of(features: FeatureSet) -> Dataset:
    from qtlbench.heads.training.dataset import Dataset, Fold

    vectors, labels, _, folds = features.partitions()
    classes = len(features.classes)
    return Dataset(vectors, labels, classes, [Fold(*rows) for rows in folds], _categories(features))


def plan_trials(runs: Sequence[Run], problem: Problem) -> list[Trial]:
    """The runs in their fixed groups, the longest first."""
    specs = {run.cell.spec for run in runs}
    trace_all([circuit for spec in specs if spec.is_quantum and (circuit := spec.circuit)])
    sizes: dict[Cell, int] = {}
    groups: dict[tuple[Cell, int], list[Run]] = defaultdict(list)
    for run in runs:
        if run.cell not in sizes:
            sizes[run.cell] = seeds_per_trial(run.cell.spec, run.cell.settings, problem)
        groups[run.cell, run.seed - run.seed % sizes[run.cell]].append(run)
    trials = []
    for (cell, first_seed), group in groups.items():
        cost = estimate(cell.spec, cell.settings, problem, len(group))
        trials.append(Trial(cell, tuple(group), first_seed, cost.seconds, int(cost.memory)))
    return sorted(trials, key=lambda trial: -trial.seconds)


def check_memory(trials: Sequence[Trial], limit: float, place: str) -> None:
    """Refuse a trial that cannot fit even alone, and name the widest of its head that does."""
    too_large = [trial for trial in trials if trial.memory > limit]
    if not too_large:
        return
    trial = min(too_large, key=lambda trial: trial.cell.spec.qubits)
    spec = trial.cell.spec
    narrower = [
        other.cell.spec.qubits
        for other in trials
        if other.cell.spec.head == spec.head and other.cell.spec.qubits < spec.qubits
    ]
    cure = f"Keep {spec.head} to {max(narrower)} qubits" if narrower else "Use fewer qubits"
    raise SweepError(
        f"{trial.cell.label} needs about {trial.memory / GIB:,.1f} GiB of memory, and {place} has "
        f"{limit / GIB:,.1f} GiB for it. {cure}, or use a larger machine."
    )


def finish_time(waiting: Iterable[float], cores: int, running: Sequence[float] = ()) -> float:
    """Seconds until the last trial ends, when each in turn takes the first free core."""
    free_at = sorted([*running, *[0.0] * (max(cores, 1) - len(running))])
    for seconds in waiting:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)
