"""The program of a scheduler's worker job."""

import contextlib
import os
import subprocess
import sys
import time

import psutil

from qtlbench.sweeps.clusters.allocation import Allocation, heed_warnings
from qtlbench.sweeps.running.launch import BEAT_SECONDS, Launch
from qtlbench.sweeps.tune import ray_internals
from qtlbench.sweeps.tune.ray_setup import (
    OBJECT_STORE_BYTES,
    end_processes,
    gpus_for,
    node_environment,
    scratch_folder,
)

_HEAD_WAIT_SECONDS = 900  # a worker whose head stays in the queue gives its slots back


def _head_is_gone(launch: Launch) -> bool:
    state = launch.state()
    return not launch.folder.is_dir() or bool(launch.outcome()) or bool(state and not state.is_alive)


def _wait_for_head(launch: Launch) -> str | None:
    patience = time.monotonic() + _HEAD_WAIT_SECONDS
    while not _head_is_gone(launch):
        state = launch.state()
        if state and state.address:
            return state.address
        if not state and time.monotonic() > patience:
            break
        time.sleep(BEAT_SECONDS)
    return None


def serve(allocation: Allocation) -> int:
    """Lend this job's cores to the head, for as long as it lives."""
    if (head := _wait_for_head(allocation.launch)) is None:
        print("The head job has ended or has not started; leaving.")
        return 0
    address, stage = allocation.address(), allocation.launch.order.stage
    with scratch_folder() as scratch:
        environment = os.environ | node_environment(scratch, allocation.launch.token, stage)
        environment.pop("RAY_AUTH_TOKEN", None)
        options = {
            "address": head,
            "num-cpus": allocation.node.cores,
            "num-gpus": gpus_for(stage),
            "memory": allocation.node.memory,
            "object-store-memory": OBJECT_STORE_BYTES,
            "temp-dir": scratch,
            # Any free ports, since other nodes may share this host.
            **dict.fromkeys(("min-worker-port", "max-worker-port", "dashboard-agent-listen-port"), 0),
        }
        command = [sys.executable, "-P", "-m", ray_internals.__name__, address, "--block"]
        command += [f"--{name}={value}" for name, value in options.items() if value is not None]
        print(f"Joining the head at {head} from {address}.")
        # In the job's process group, so that a scheduler's kill leaves nothing behind.
        ray = subprocess.Popen(command, env=environment)
        try:
            while ray.poll() is None and not _head_is_gone(allocation.launch):
                time.sleep(BEAT_SECONDS)
            return int(not _head_is_gone(allocation.launch))
        finally:
            end_processes(psutil.Process().children(recursive=True))


if __name__ == "__main__":
    heed_warnings()
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(serve(Allocation.read(sys.argv[1:])))
