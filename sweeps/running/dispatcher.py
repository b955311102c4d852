"""The account of a sweep: it hands out trials, retries them, records failures and reports progress."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from qtlbench.console import Update, say
from qtlbench.errors import SweepFailed
from qtlbench.sweeps.machine import Node
from qtlbench.sweeps.running.pending import Assignment, Pending
from qtlbench.sweeps.running.session import Session
from qtlbench.sweeps.running.trial import Outcome
from qtlbench.wording import roughly

RETRIES = 3  # a lost worker counts as a failure
REFRESH_SECONDS = 0.5


class Dispatcher:
    def __init__(
        self, assignments: Sequence[Assignment], session: Session, nodes: Sequence[Node], update: Update
    ) -> None:
        self.state, self.update = session.state, update
        self.workers, self.deadline = session.workers or math.inf, session.deadline
        launch = session.launch.folder
        self.pending = Pending([replace(a, launch=launch, deadline=self.deadline) for a in assignments])
        self.runs = sum(len(assignment.trial.runs) for assignment in assignments)
        self.work = sum(assignment.trial.seconds for assignment in assignments)
        self.failures: dict[str, str] = {}  # causes by run key
        self.disk_error: str | None = None
        self.memory = 0
        self.refresh(nodes)

    def hand_out(self) -> Assignment | None:
        """The next trial, if there is a core, memory and time for it."""
        if time.time() < self.deadline and (assignment := self.pending.take(self.state.cores, self.memory)):
            for run in assignment.trial.runs:
                assignment.store.clear_failure(run)
            return assignment
        return None

    def settle(self, assignment: Assignment, outcome: Outcome) -> None:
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

    def check_disk(self) -> None:
        if self.disk_error:  # every other trial would be trained in vain
            raise SweepFailed(
                f"The sweep stopped: {self.disk_error}. Free some space, and repeat the command."
            )

    def refresh(self, nodes: Sequence[Node]) -> None:
        """Take note of the nodes, and publish how far the sweep has come."""
        pending, state = self.pending, self.state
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
