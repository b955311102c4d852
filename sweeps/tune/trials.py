"""Running trials on Ray Tune. Import it only once Ray's environment is set."""

import contextlib
import io
import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import ray
from pyarrow.fs import LocalFileSystem
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from qtlbench.console import Update, progress_bar, say
from qtlbench.errors import SweepFailed
from qtlbench.sweeps.machine import Node
from qtlbench.sweeps.pending import Assignment, Pending, reserve_memory
from qtlbench.sweeps.plan import check_memory
from qtlbench.sweeps.tune.session import Session
from qtlbench.sweeps.tune.worker import Outcome, Trainer
from qtlbench.wording import roughly

RETRIES = 3  # a lost worker counts as a failure
_REFRESH_SECONDS = 0.5
_GRACE_SECONDS = 10  # past the deadline, for the trials to save their state


class _Overdue(Exception):
    pass


def live_nodes() -> list[Node]:
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Node(int(r["CPU"]), int(r.get("memory", 0))) for r in resources if r.get("CPU", 0) >= 1]


class _Feed(Searcher):
    """Tune asks a searcher for its next trial; ours asks the dispatcher."""

    def __init__(self, dispatcher: "_Dispatcher") -> None:
        super().__init__(metric="done", mode="max")
        self.dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        return self.dispatcher.hand_out(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The dispatcher hears of it as a callback."""

    def save(self, checkpoint_path: str) -> None:
        """The store is a sweep's only state."""


class _Dispatcher(tune.Callback):
    """Hands Tune a trial whenever a core is free, and keeps the account of what came back."""

    def __init__(self, pending: Pending, session: Session, update: Update) -> None:
        self.pending, self.state, self.update = pending, session.state, update
        self.workers, self.deadline = session.workers or math.inf, session.deadline
        self.runs = sum(len(assignment.trial.runs) for assignment in pending.waiting)
        self.work = sum(assignment.trial.seconds for assignment in pending.waiting)
        self.handed_out: dict[str, Assignment] = {}
        self.failures: dict[str, str] = {}
        self.nodes_used: set[str] = set()
        self.disk_error: str | None = None
        self.memory = 0
        self.refreshed = -math.inf
        self.refresh()

    def hand_out(self, trial_id: str) -> Any:
        if time.time() < self.deadline and (assignment := self.pending.take(self.state.cores, self.memory)):
            self.handed_out[trial_id] = assignment
            for run in assignment.trial.runs:
                assignment.store.clear_failure(run)
            return {"assignment": assignment}
        return None if self.pending.running else Searcher.FINISHED

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        outcome = trial.last_result["outcome"]
        if outcome.seconds:
            self.nodes_used.add(trial.last_result["node"])
        self._settle(trial, outcome)

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._settle(trial, Outcome({}, error="its worker died (killed, out of memory, or its node left)"))

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        if self.disk_error:  # every other trial would be trained in vain
            raise SweepFailed(
                f"The sweep stopped: {self.disk_error}. Free some space, and repeat the command."
            )
        if time.time() > self.deadline + _GRACE_SECONDS:
            raise _Overdue
        if time.monotonic() - self.refreshed > _REFRESH_SECONDS:
            self.refresh()

    def _settle(self, trial: TuneTrial, outcome: Outcome) -> None:
        assignment = self.handed_out.pop(trial.trial_id)
        self.pending.finish(assignment, outcome.seconds)
        failures, runs = outcome.failures, assignment.trial.runs
        if outcome.disk_full:
            self.disk_error = outcome.error
        elif outcome.busy:
            self.pending.put_off(assignment)
        elif outcome.error and assignment.retries < RETRIES:
            say(f"Retrying {assignment.trial.label}: {outcome.error}")
            self.pending.retry(assignment)
        elif outcome.error:
            failures = {run.key: outcome.error for run in runs if not assignment.store.has(run.key)}
        self.failures |= failures
        for run in runs:
            if run.key in failures:
                assignment.store.record_failure(run, failures[run.key])

    def refresh(self) -> None:
        self.refreshed = time.monotonic()
        nodes, pending, state = live_nodes(), self.pending, self.state
        self.memory = sum(node.memory for node in nodes)
        state.nodes, state.cores = len(nodes), int(min(sum(node.cores for node in nodes), self.workers))
        epochs = {assignment: assignment.epoch() for assignment in pending.running}
        state.seconds_left = pending.seconds_left(state.cores, epochs)
        state.running = {
            f"{a.trial.label}, epoch {epoch} of {a.trial.cell.settings.epochs}": [r.key for r in a.trial.runs]
            for a, epoch in epochs.items()
        }
        rest = {**dict.fromkeys(pending.waiting, 0), **epochs}
        runs = self.runs - sum(len(a.trial.runs) for a in rest) - len(self.failures)
        work = sum(a.trial.seconds * (1 - epoch / a.trial.cell.settings.epochs) for a, epoch in rest.items())
        failed = f", {len(self.failures)} failed" if self.failures else ""
        description = f"{runs} of {self.runs} runs{failed}, about {roughly(state.seconds_left)} left"
        if work >= self.work * (1 - 1e-9):
            description = "The workers are loading and compiling"
        self.update(1 - work / self.work, description)


def run_trials(assignments: Sequence[Assignment], session: Session) -> dict[str, str]:
    """Train until all is done or the deadline comes. Gives each failure's cause by run key."""
    launch, deadline = session.launch, session.deadline
    if nodes := live_nodes():
        check_memory([a.trial for a in assignments], max(node.memory for node in nodes), "the largest node")
    reserved = reserve_memory(assignments, nodes or [Node(1, max(a.trial.memory for a in assignments))])
    pending = Pending([replace(a, launch=launch.folder, deadline=deadline) for a in reserved])
    with (
        progress_bar("Training") as update,
        contextlib.redirect_stdout(io.StringIO()),  # Tune prints even at verbose=0
        contextlib.suppress(_Overdue),
    ):
        dispatcher = _Dispatcher(pending, session, update)
        tune.run(
            Trainer,
            name="tune",
            search_alg=_Feed(dispatcher),
            callbacks=[dispatcher],
            num_samples=-1,
            reuse_actors=True,
            raise_on_failed_trial=False,
            trial_name_creator=lambda trial: trial.config["assignment"].trial.label,
            trial_dirname_creator=lambda trial: trial.trial_id,
            storage_path=str(launch.folder),
            storage_filesystem=LocalFileSystem(),
            verbose=0,
        )
    shutil.rmtree(launch.folder / "tune", ignore_errors=True)
    session.state.running = {}
    if len(dispatcher.nodes_used) > 1:
        say(f"Runs were trained on {len(dispatcher.nodes_used)} Ray nodes.")
    return dispatcher.failures
