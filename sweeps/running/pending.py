"""Which trial goes next, and how long the rest will take. Knows nothing of Ray."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low

from qtlbench.heads.training.protocol import Problem
from qtlbench.sweeps.machine import GIB, Node
from qtlbench.sweeps.plan import Trial, finish_time
from qtlbench.sweeps.store.runs import Store

OWN_ACTOR_SECONDS = 120  # beside a trial this long, an actor's start costs little
_PRIOR_SECONDS = 3  # the weight of the estimates against the first measurements
_TRIAL_OVERHEAD_SECONDS = 0.05
_STEP = GIB // 4


@dataclass(frozen=True, eq=False, repr=False)
class Assignment:
    """A trial, with all that a worker needs for it."""

    trial: Trial
    store: Store
    features: Path
    problem: Problem
    launch: Path = Path()
    memory: int = 0  # what it reserves
    deadline: float = math.inf
    wait: bool = False  # for another sweep that is training the same runs
    retries: int = 0  # so far

    @property
    def lock_file(self) -> Path:
        """Held while this group of seeds is trained, by whichever sweep."""
        group = self.trial.cell.key(self.store.features_key, self.trial.first_seed)
        return self.store.folder / "unfinished" / f"{group}.lock"

    @property
    def epoch_file(self) -> Path:
        return self.launch / f"{self.trial.runs[0].key}.epoch"

    def epoch(self) -> int:
        with contextlib.suppress(OSError, ValueError):
            return int(self.epoch_file.read_text())
        return 0


def reserve_memory(assignments: Sequence[Assignment], nodes: Sequence[Node]) -> list[Assignment]:
    """Tune hands an actor on to the next trial only if that reserves exactly the same.

    So all trials of ordinary size reserve the same, except that the long ones of each cell differ by
    a few bytes: they get actors that bear the cell's name, and that give their memory back.
    """
    share, largest = min(node.memory // node.cores for node in nodes), max(node.memory for node in nodes)
    share = min(share, 2 * median_low(assignment.trial.memory for assignment in assignments))
    common = max((a.trial.memory for a in assignments if a.trial.memory <= share), default=0)
    long_cells = dict.fromkeys(a.trial.cell for a in assignments if a.trial.seconds >= OWN_ACTOR_SECONDS)
    marks = {cell: number for number, cell in enumerate(long_cells, 1)}

    def reservation(trial: Trial) -> int:
        size = common if trial.memory <= share else min(math.ceil(trial.memory / _STEP) * _STEP, largest)
        return size - (marks[trial.cell] if trial.seconds >= OWN_ACTOR_SECONDS else 0)

    return [replace(assignment, memory=reservation(assignment.trial)) for assignment in assignments]


@dataclass
class Pending:
    """The trials that wait, the longest first, and those that were handed out."""

    waiting: list[Assignment]
    running: dict[Assignment, float] = field(default_factory=dict)  # since when
    estimated: float = _PRIOR_SECONDS  # seconds, of the finished trials
    measured: float = _PRIOR_SECONDS

    def take(self, cores: int, memory: float) -> Assignment | None:
        """The longest trial that fits beside those running, if a core is free."""
        if len(self.running) >= max(cores, 1):
            return None
        free = memory - sum(other.memory for other in self.running) if self.running else math.inf
        for place, assignment in enumerate(self.waiting):
            if assignment.memory <= free:
                self.running[self.waiting.pop(place)] = time.monotonic()
                return assignment
        return None

    def finish(self, assignment: Assignment, seconds: float = 0) -> None:
        del self.running[assignment]
        if seconds:
            self.estimated += assignment.trial.seconds
            self.measured += seconds

    def retry(self, assignment: Assignment) -> None:
        self.waiting.insert(0, replace(assignment, retries=assignment.retries + 1))

    def put_off(self, assignment: Assignment) -> None:
        """Another sweep has this trial: come back last, and then wait for it."""
        self.waiting.append(replace(assignment, wait=True))

    def seconds_left(self, cores: int, epochs: dict[Assignment, int]) -> float:
        """The estimates, scaled by how the finished trials and epochs compared with theirs."""
        ages = {a: time.monotonic() - since for a, since in self.running.items()}
        shares = {a: self._share_done(a.trial, epochs[a], age) for a, age in ages.items()}
        estimated = self.estimated + sum(a.trial.seconds * share for a, share in shares.items())
        pace = (self.measured + sum(ages[a] for a, share in shares.items() if share)) / estimated
        return finish_time(
            (a.trial.seconds * pace + _TRIAL_OVERHEAD_SECONDS for a in self.waiting),
            cores,
            [a.trial.seconds * pace * (1 - share) for a, share in shares.items()],
        )

    def _share_done(self, trial: Trial, epoch: int, age: float) -> float:
        if epoch and trial.cell.settings.patience:  # it will stop far short of its cap on epochs
            return min(age / (trial.seconds * self.measured / self.estimated), 1)
        return epoch / trial.cell.settings.epochs
