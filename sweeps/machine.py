"""The cores and memory that this process may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

GIB = 2**30
HEAD_MEMORY = 2 * GIB  # Ray's head, its dashboard and the driver, beside the workers
NODE_MEMORY = GIB // 2  # Ray's own processes on any other node
_THREAD_POOLS = ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "POLARS_MAX")
ONE_THREAD = {f"{pool}_THREADS": "1" for pool in _THREAD_POOLS}
_ROOT = Path("/")


class Node(NamedTuple):
    cores: int
    memory: int  # bytes for the workers together


def cores(root: Path = _ROOT) -> int:
    """The least of what the processor, a container and a scheduler's session allow."""
    limits = [os.process_cpu_count() or 1]
    for group in _cgroups("cpu", root):
        if quota := _limit(group, "cpu.max") or _limit(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            limits.append(math.ceil(quota[0] / quota[1]))
    limits += [int(os.environ[name]) for name in ("NSLOTS", "SLURM_CPUS_ON_NODE") if os.environ.get(name)]
    return min(limits)


def memory_limit(free: bool = False, root: Path = _ROOT) -> int:
    """Bytes that the workers can have: at most, or (`free`) beside what else runs now."""
    machine = psutil.virtual_memory()
    limits = [machine.available if free else machine.total]
    for group in _cgroups("memory", root):
        limits += _limit(group, "memory.max") or _limit(group, "memory.limit_in_bytes")
    return max(min(limits) - HEAD_MEMORY, min(limits) // 2)


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """This process's control group and each one above it, under version 1 or 2. Any may set a limit."""
    with contextlib.suppress(FileNotFoundError):  # not Linux
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


def _limit(group: Path, *files: str) -> list[int]:
    """The numbers in these files; none where there is no limit, which is "max" or -1."""
    with contextlib.suppress(OSError, ValueError):
        numbers = [int(word) for name in files for word in (group / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []
