"""The cores and memory that this process may use."""

import contextlib
import math
import os
from pathlib import Path
from typing import NamedTuple

import psutil

GIB = 2**30
HEAD_MEMORY = 2 * GIB  # Ray's head, its dashboard and the driver, beside the workers
NODE_MEMORY = GIB // 2  # Ray's own processes on any other node
_THREAD_POOLS = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "POLARS_MAX")
ONE_THREAD = {f"{pool}_THREADS": "1" for pool in _THREAD_POOLS}


class Node(NamedTuple):
    cores: int
    memory: int  # bytes for the workers together


def _cgroup_limit(name: str) -> list[int] | None:
    with contextlib.suppress(OSError, ValueError):  # no such limit, or "max"
        return [int(number) for number in Path("/sys/fs/cgroup", name).read_text().split()]
    return None


def cores() -> int:
    """The least of what the processor, a container and a scheduler's session allow."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if quota := _cgroup_limit("cpu.max"):
        limits.append(math.ceil(quota[0] / quota[1]))
    limits += [int(os.environ[name]) for name in ("NSLOTS", "SLURM_CPUS_ON_NODE") if os.environ.get(name)]
    return min(limits)


def memory_limit(free: bool = False) -> int:
    """Bytes that the workers can have: at most, or (`free`) beside what else runs now."""
    machine = psutil.virtual_memory()
    limit = min([machine.available if free else machine.total, *(_cgroup_limit("memory.max") or [])])
    return max(limit - HEAD_MEMORY, limit // 2)
