"""What a Ray Tune actor does with one trial."""

import contextlib
import gc
import hashlib
import os
import sys
import time
import traceback
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from ray import get_runtime_context, tune
from ray._raylet import setproctitle  # type: ignore[attr-defined]

from qtlbench.atomic import atomically
from qtlbench.errors import is_disk_full
from qtlbench.featurize.cache.manifest import open_features
from qtlbench.heads.costs import choose_simulator
from qtlbench.heads.training.protocol import FailedRun, Split, Splits
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.pending import OWN_ACTOR_SECONDS, Assignment
from qtlbench.sweeps.store import Store
from qtlbench.sweeps.tune.ray_setup import REAL_HOME

if TYPE_CHECKING:
    from qtlbench.heads.training.loop import Training

_REPORT_SECONDS = 1.0
_CHECKPOINT_SECONDS = 60


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    failures: dict[str, str]  # causes by run key; training them again would fail again
    seconds: float = 0  # spent on training
    busy: bool = False  # another sweep is training these runs
    error: str | None = None  # what went wrong, where another try may succeed
    disk_full: bool = False


class Trainer(tune.Trainable):
    """One actor trains many trials in turn, so that torch and the features are loaded once."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": 1, "memory": config["assignment"].memory}])

    def __repr__(self) -> str:
        """The dashboard reads this once, when the actor starts."""
        assignment = getattr(self, "config", {}).get("assignment")
        if assignment and assignment.trial.seconds >= OWN_ACTOR_SECONDS:
            return assignment.trial.cell.label
        return "short trials"  # the process's title names the current one

    def setup(self, config: dict[str, Any]) -> None:
        if home := os.environ.get(REAL_HOME):  # a user's circuit or device may keep files there
            os.environ["HOME"] = home

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        assignment: Assignment = self.config["assignment"]
        setproctitle(f"ray::{assignment.trial.label}")
        return {"done": True, "outcome": carry_out(assignment), "node": get_runtime_context().get_node_id()}


def carry_out(assignment: Assignment) -> Outcome:
    trial, store = assignment.trial, assignment.store
    lock = FileLock(assignment.lock_file)
    try:
        with lock.acquire(blocking=assignment.wait):
            runs = [run for run in trial.runs if not store.has(run.key)]
            outcome = _train(assignment, runs) if runs else Outcome({})
            assignment.lock_file.unlink(missing_ok=True)
            return outcome
    except Timeout:
        return Outcome({}, busy=True)
    except _OutOfTime:
        return Outcome({})
    except Exception as error:  # Tune would replace the actor, and a new one takes seconds to load
        traceback.print_exc()
        return Outcome({}, error=f"{type(error).__name__}: {error}", disk_full=is_disk_full(error))


def _train(assignment: Assignment, runs: list[Run]) -> Outcome:
    _load_libraries(assignment.trial.cell.spec.is_quantum)
    from qtlbench.heads.training.train import train

    cell = assignment.trial.cell
    digest = hashlib.sha256("".join(run.key for run in runs).encode()).hexdigest()
    checkpoint = assignment.lock_file.with_name(f"{digest[:24]}.pt")
    splits = _splits(assignment.features)
    _compile_once(assignment)
    watch, seeds = _Watch(assignment, checkpoint), [run.seed for run in runs]
    watch.log("started")
    results = train(cell.spec, cell.settings, splits, seeds, checkpoint, watch.on_epoch)
    failures = _keep(assignment.store, runs, results)
    checkpoint.unlink(missing_ok=True)
    watch.log(f"{len(runs) - len(failures)} of {len(runs)} runs stored")
    return Outcome(failures, time.time() - watch.started)


class _Watch:
    """Between epochs: reports, saves now and then, and stops before the deadline."""

    def __init__(self, assignment: Assignment, checkpoint: Path) -> None:
        self.assignment, self.checkpoint = assignment, checkpoint
        self.started = self.reported = self.saved = self.last_epoch = time.time()

    def log(self, line: str) -> None:
        # To the stream that the dashboard opens on.
        print(f"{self.assignment.trial.label}: {line}", file=sys.stderr, flush=True)

    def on_epoch(self, training: "Training") -> None:
        now, epoch, epochs = time.time(), len(training.history), training.settings.epochs
        if now - self.reported > _REPORT_SECONDS:
            self.reported = now
            self.log(f"epoch {epoch} of {epochs}")
            with contextlib.suppress(OSError):
                self.assignment.epoch_file.write_text(str(epoch))
        next_would_end = now + (now - self.last_epoch)
        overdue = epoch < epochs and next_would_end > self.assignment.deadline
        if overdue or now - self.saved > _CHECKPOINT_SECONDS:
            with atomically(self.checkpoint, durable=True) as file:
                training.save(file)
            self.saved = time.time()
        if overdue:
            raise _OutOfTime
        self.last_epoch = now


@cache
def _load_libraries(quantum: bool) -> None:
    """Importing makes a million objects and frees none, so the garbage collector is kept away from them."""
    gc.disable()
    try:
        import_module("torch").set_num_threads(1)
        import_module("qtlbench.heads.training.train")
        if quantum:
            import_module("qtlbench.heads.simulators.lightning")
        gc.freeze()
    finally:
        gc.enable()


def _compile_once(assignment: Assignment) -> None:
    """One worker fills numba's cache for a kind of head while the others wait: it is not safe to share."""
    from qtlbench.heads.training.train import rehearse

    spec = assignment.trial.cell.spec
    done = assignment.launch / f"{spec.head}-{choose_simulator(spec)}.compiled"
    if not done.exists():
        with FileLock(assignment.launch / "compiling.lock"):
            if not done.exists():
                rehearse(spec, assignment.problem)
                done.touch()


def _keep(store: Store, runs: list[Run], results: list[Any]) -> dict[str, str]:
    by_seed = {run.seed: run for run in runs}
    failures = {}
    for result in results:
        if isinstance(result, FailedRun):
            failures[by_seed[result.seed].key] = result.cause
        else:
            store.write(by_seed[result.seed], result)
    return failures


@lru_cache(maxsize=1)
def _splits(folder: Path) -> Splits:
    features = open_features(folder)
    train, validation, test = (Split(*features.read(split)) for split in ("train", "validation", "test"))
    return Splits(train, validation, test, len(features.classes))
