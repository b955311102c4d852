"""What a Ray Tune actor does with one trial."""

import contextlib
import hashlib
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from ray import tune
from ray._raylet import setproctitle

from qtlbench.featurize.manifest import open_features
from qtlbench.heads.protocol import FailedRun, Split, Splits
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.pending import Assignment
from qtlbench.sweeps.store import Store

_REPORT_SECONDS = 1.0


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    failures: dict[str, str]  # causes by run key; training them again would fail again
    seconds: float = 0  # spent on training
    busy: bool = False  # another sweep is training these runs


class Trainer(tune.Trainable):
    """One actor trains many trials in turn, so that torch and the features are loaded once."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": 1, "memory": config["assignment"].memory}])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        assignment: Assignment = self.config["assignment"]
        setproctitle(f"ray::{assignment.trial.label}")
        return {"done": True, "outcome": carry_out(assignment)}


def carry_out(assignment: Assignment) -> Outcome:
    trial, store = assignment.trial, assignment.store
    unfinished = store.folder / "unfinished"
    unfinished.mkdir(parents=True, exist_ok=True)
    lock = FileLock(unfinished / f"{trial.cell.key(store.features_key, trial.first_seed)}.lock")
    try:
        with lock.acquire(blocking=assignment.wait):
            runs = [run for run in trial.runs if not store.has(run.key)]
            outcome = _train(assignment, runs, unfinished) if runs else Outcome({})
            Path(lock.lock_file).unlink(missing_ok=True)
            return outcome
    except Timeout:
        return Outcome({}, busy=True)
    except _OutOfTime:
        return Outcome({})


def _train(assignment: Assignment, runs: list[Run], unfinished: Path) -> Outcome:
    import torch

    from qtlbench.heads.training import train

    torch.set_num_threads(1)
    cell, label = assignment.trial.cell, assignment.trial.label
    checkpoint = (
        unfinished / f"{hashlib.sha256(''.join(run.key for run in runs).encode()).hexdigest()[:24]}.pt"
    )
    splits = _splits(assignment.features)
    started = reported = previous = time.time()

    def on_epoch(epoch: int) -> None:
        nonlocal reported, previous
        now = time.time()
        if now - reported > _REPORT_SECONDS:
            reported = now
            print(f"{label}: epoch {epoch} of {cell.settings.epochs}", flush=True)
            with contextlib.suppress(OSError):
                assignment.epoch_file.write_text(str(epoch))
        if epoch < cell.settings.epochs and now + (now - previous) > assignment.deadline:
            raise _OutOfTime
        previous = now

    print(f"{label}: started", flush=True)
    results = train(cell.spec, cell.settings, splits, [run.seed for run in runs], checkpoint, on_epoch)
    failures = _keep(assignment.store, runs, results)
    checkpoint.unlink(missing_ok=True)
    print(f"{label}: {len(runs) - len(failures)} of {len(runs)} runs stored", flush=True)
    return Outcome(failures, time.time() - started)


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
