"""Where a stage runs: here, with or without Ray; on a running Ray cluster; or in a scheduler's head job."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qtlbench.console import say, waiting
from qtlbench.sweeps import machine
from qtlbench.sweeps.machine import Node
from qtlbench.sweeps.running.launch import Launch, State
from qtlbench.sweeps.running.pending import Assignment
from qtlbench.sweeps.tune.ray_setup import LOOPBACK, joined_cluster, own_cluster

_LOADING_SECONDS = 3  # of a worker


@dataclass(frozen=True)
class Session:
    launch: Launch
    state: State
    workers: int | None = None
    join: str | None = None  # the address of a running cluster
    job: Node | None = None  # what the scheduler allocated
    address: str = LOOPBACK  # of a head that we start
    deadline: float = math.inf
    without_ray: bool = False

    @property
    def memory_limit(self) -> float:
        """For one trial. A running cluster's limit is known only once it is joined."""
        if self.join:
            return math.inf
        return self.job.memory if self.job else machine.memory_limit()

    def train(self, assignments: Sequence[Assignment]) -> dict[str, str]:
        """Train until all is done or the deadline comes. Gives each failure's cause by run key."""
        tasks, largest = len(assignments), max(assignment.trial.memory for assignment in assignments)
        # A further worker pays only if the others would not have finished before it has loaded.
        if not self.workers:
            seconds = sum(assignment.trial.seconds for assignment in assignments)
            tasks = min(tasks, 1 + int(seconds / _LOADING_SECONDS))
        if self.without_ray:
            from qtlbench.sweeps.running.in_process import train_here

            return train_here(assignments, self, self._node(tasks, largest))
        with self.ray(tasks, largest):
            from qtlbench.sweeps.tune.trials import run_trials

            return run_trials(assignments, self)

    @contextlib.contextmanager
    def ray(self, tasks: int, largest: int) -> Iterator[None]:
        """Ray, for this many tasks, of which the largest takes this many bytes."""
        node = self._node(tasks, largest)
        with contextlib.ExitStack() as stack:
            with waiting("Starting Ray"):
                if self.join:
                    stack.enter_context(joined_cluster(self.state, self.join))
                else:
                    stack.enter_context(own_cluster(self.launch, self.state, node, self.address))
            if self.state.dashboard:
                token = "" if self.join else f" (its token is in {self.launch.token})"
                say(f"Ray dashboard: http://{self.state.dashboard}{token}")
            yield

    def _node(self, tasks: int, largest: int) -> Node:
        cores = min(self.workers or machine.cores(), tasks)
        return self.job or Node(cores, max(machine.memory_limit(free=True), largest))
