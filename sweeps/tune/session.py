"""Where a stage runs: on this machine, on a Ray cluster that exists, or inside a scheduler's head job."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

from qtlbench.console import say, waiting
from qtlbench.sweeps import machine
from qtlbench.sweeps.launch import Launch, State
from qtlbench.sweeps.machine import Node
from qtlbench.sweeps.tune.ray_setup import LOOPBACK, joined_cluster, own_cluster


@dataclass(frozen=True)
class Session:
    launch: Launch
    state: State
    workers: int | None = None
    join: str | None = None  # the address of a running cluster
    job: Node | None = None  # what the scheduler granted
    address: str = LOOPBACK  # of a head that we start
    deadline: float = math.inf

    @property
    def memory_limit(self) -> float:
        """For one trial. A running cluster's limit is known only once it is joined."""
        if self.join:
            return math.inf
        return self.job.memory if self.job else machine.memory_limit()

    @contextlib.contextmanager
    def ray(self, tasks: int, largest: int = 0) -> Iterator[None]:
        """Ray, for this many tasks, of which the largest takes this many bytes."""
        node = self.job or Node(
            min(self.workers or machine.cores(), tasks), max(machine.memory_limit(free=True), largest)
        )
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
