"""How many jobs, slots, megabytes and hours to ask a scheduler for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qtlbench.errors import SweepError
from qtlbench.sweeps.clusters.profile import Profile
from qtlbench.sweeps.machine import GIB, HEAD_MEMORY, NODE_MEMORY, Node
from qtlbench.sweeps.plan import finish_time

_WORTH_A_CORE_SECONDS = 900  # less work than this for each core is not worth a place in the queue
_START_SECONDS = 1200  # imports from a shared disk, and compiling
_TIME_MARGIN = 2.5
_MEMORY_MARGIN = 1.5


@dataclass(frozen=True)
class Needs:
    seconds: Sequence[float]  # of each task, the longest first
    memory: Sequence[int]  # of each task


@dataclass(frozen=True)
class Request:
    head: Node
    worker: Node
    worker_jobs: int
    seconds: int

    @property
    def cores(self) -> int:
        return self.head.cores + self.worker_jobs * self.worker.cores


def request_for(needs: Needs, profile: Profile, workers: int | None) -> Request:
    enough = math.ceil(sum(needs.seconds) / max(needs.seconds[0], _WORTH_A_CORE_SECONDS))
    cores = min(workers or enough, len(needs.seconds), profile.slots * profile.jobs)
    worker_jobs = math.ceil(cores / profile.slots) - 1
    head_cores = cores - worker_jobs * profile.slots  # the odd ones, since an array's jobs are all alike
    alone = _TIME_MARGIN * finish_time(needs.seconds, head_cores) + _START_SECONDS
    return Request(
        head=_node(head_cores, HEAD_MEMORY, needs, profile),
        worker=_node(profile.slots, NODE_MEMORY, needs, profile) if worker_jobs else Node(0, 0),
        worker_jobs=worker_jobs,
        seconds=math.ceil(profile.hours * 3600 if profile.hours else min(alone, profile.max_hours * 3600)),
    )


def _node(cores: int, overhead: int, needs: Needs, profile: Profile) -> Node:
    """By default, room for the largest tasks side by side."""
    if profile.memory_gb is None:
        return Node(cores, int(_MEMORY_MARGIN * sum(sorted(needs.memory)[-cores:])))
    memory, largest = int(cores * profile.memory_gb * GIB) - overhead, max(needs.memory)
    if memory < largest:
        raise SweepError(
            f"With memory_gb = {profile.memory_gb:g}, a job of {cores} slots cannot hold Ray and the largest "
            f"task. Set it to {math.ceil((largest + overhead) / cores / GIB)} or more, or leave it out."
        )
    return Node(cores, memory)
