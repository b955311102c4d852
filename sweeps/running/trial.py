"""Carrying out one trial, in a Ray actor or in any other process. Imports no torch until then."""

import contextlib
import gc
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from qtlbench.atomic import atomically
from qtlbench.errors import is_disk_full
from qtlbench.featurize.cache.manifest import open_features
from qtlbench.heads.costs import choose_simulator
from qtlbench.heads.training.protocol import FailedRun
from qtlbench.sweeps.grid import Run, short_key
from qtlbench.sweeps.plan import data_of
from qtlbench.sweeps.running.pending import Assignment
from qtlbench.sweeps.store.runs import Store

if TYPE_CHECKING:
    from qtlbench.heads.training.dataset import Dataset
    from qtlbench.heads.training.train import Progress

_REPORT_SECONDS = 1.0
_CHECKPOINT_SECONDS = 60

Log = Callable[[str], None]


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    failures: dict[str, str]  # causes by run key; training them again would fail again
    seconds: float = 0  # spent on training
    busy: bool = False  # another sweep is training these runs
    error: str | None = None  # what went wrong, where another try may succeed
    disk_full: bool = False


WORKER_DIED = Outcome({}, error="its worker died (killed, out of memory, or its node left)")


def carry_out(assignment: Assignment, log: Log = lambda line: None) -> Outcome:
    trial, store = assignment.trial, assignment.store
    lock = FileLock(assignment.lock_file)
    try:
        with lock.acquire(blocking=assignment.wait):
            runs = [run for run in trial.runs if not store.has(run.key)]
            outcome = _train(assignment, runs, log) if runs else Outcome({})
            assignment.lock_file.unlink(missing_ok=True)
            return outcome
    except Timeout:
        return Outcome({}, busy=True)
    except _OutOfTime:
        return Outcome({})
    except Exception as error:  # the worker goes on, since a new one takes seconds to load
        log(traceback.format_exc())
        return Outcome({}, error=f"{type(error).__name__}: {error}", disk_full=is_disk_full(error))


def _train(assignment: Assignment, runs: list[Run], log: Log) -> Outcome:
    from qtlbench.heads.training.train import train

    cell = assignment.trial.cell
    checkpoint = assignment.lock_file.with_name(short_key("".join(run.key for run in runs)) + ".pt")
    data = read_data(assignment.features)
    _compile_once(assignment)
    watch, seeds = _Watch(assignment, checkpoint, log), [run.seed for run in runs]
    log("started")
    results = train(cell.spec, cell.settings, data, seeds, checkpoint, watch.on_epoch)
    failures = _keep(assignment.store, runs, results)
    checkpoint.unlink(missing_ok=True)
    log(f"{len(runs) - len(failures)} of {len(runs)} runs stored")
    return Outcome(failures, time.time() - watch.started)


class _Watch:
    """Between epochs: reports, saves now and then, and stops before the deadline."""

    def __init__(self, assignment: Assignment, checkpoint: Path, log: Log) -> None:
        self.assignment, self.checkpoint, self.log = assignment, checkpoint, log
        self.started = self.reported = self.saved = self.last_epoch = time.time()

    def on_epoch(self, progress: Progress) -> None:
        now, epoch, epochs = time.time(), progress.epoch, progress.settings.epochs
        if now - self.reported > _REPORT_SECONDS:
            self.reported = now
            self.log(f"epoch {epoch} of {epochs}")
            with contextlib.suppress(OSError):
                self.assignment.epoch_file.write_text(str(epoch))
        next_would_end = now + (now - self.last_epoch)
        overdue = epoch < epochs and next_would_end > self.assignment.deadline
        if overdue or now - self.saved > _CHECKPOINT_SECONDS:
            with atomically(self.checkpoint, durable=True) as file:
                progress.save(file)
            self.saved = time.time()
        if overdue:
            raise _OutOfTime
        self.last_epoch = now


@cache
def prepare_worker(*modules: str) -> None:
    """Load the libraries, in a process that does nothing but train."""
    gc.disable()  # importing makes a million objects and frees none
    try:
        import_module("torch").set_num_threads(1)
        for module in ("qtlbench.heads.training.train", *modules):
            import_module(module)
        gc.freeze()
    finally:
        gc.set_threshold(100_000)  # PennyLane and scikit-learn are loaded only when a trial needs them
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
def read_data(folder: Path) -> Dataset:
    return data_of(open_features(folder))
