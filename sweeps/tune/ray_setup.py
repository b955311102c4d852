"""Starting Ray so that it tells nobody outside, admits only its owner, and leaves nothing behind."""

import contextlib
import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from qtlbench.errors import SweepError
from qtlbench.sweeps.machine import ONE_THREAD, Node
from qtlbench.sweeps.running.launch import Launch, State
from qtlbench.sweeps.tune.ray_internals import MULTI_NODE

LOOPBACK = "127.0.0.1"
REAL_HOME = "QTL_REAL_HOME"
OBJECT_STORE_BYTES = 80 * 2**20  # Ray's minimum: data and results travel through files
_DRIVER = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the working folder
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it prints a stack trace on SIGTERM
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # a sweep resumes from the store, not from Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the queue decides how many to hand out
}


def node_environment(scratch: Path, token: Path, stage: str) -> dict[str, str]:
    """The variables for Ray's processes on a node of ours."""
    # Without this file in its home, Ray asks three cloud metadata services where it runs.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return {
        **_DRIVER,
        **ONE_THREAD,
        "HOME": str(scratch),
        "TMPDIR": str(scratch),  # the dashboard puts a socket there, whose path must be short
        REAL_HOME: str(Path.home()),
        "XDG_CACHE_HOME": cache,  # numba's and Hugging Face's caches, which would move with HOME
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE") or str(Path.home() / ".local"),
        "RAY_USAGE_STATS_REPORT_URL": f"http://{LOOPBACK}:1",
        MULTI_NODE: "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(token),
        "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "0",  # it comes up while the workers load
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
        "RAY_preload_python_modules": "qtlbench.sweeps.tune.preload" if stage == "sweep" else "ray",
        "RAY_idle_worker_killing_time_threshold_ms": "120000",  # loaded workers wait to become actors
        # Ray would kill workers for the memory that other people use on a shared node.
        "RAY_memory_monitor_refresh_ms": "0",
    }


def gpus_for(stage: str) -> int | None:
    """Only a backbone uses GPUs. None stands for all that this process may see."""
    return None if stage == "features" else 0


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder with a path short enough for the sockets that Ray puts in it."""
    usual = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="qtl-", dir=usual if len(os.fsencode(usual)) <= 20 else "/tmp")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextlib.contextmanager
def _quiet_driver() -> Iterator[None]:
    hook = sys.excepthook
    logging.disable(logging.CRITICAL)  # Tune logs each failure with its traceback; we report them once
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                yield
            finally:
                if ray := sys.modules.get("ray"):
                    ray.shutdown()
    finally:
        logging.disable(logging.NOTSET)
        sys.excepthook = hook


def _refuse_if_connected() -> None:
    """A process has one connection to Ray, and ours would end the user's."""
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        raise SweepError("This process is connected to Ray already. Call ray.shutdown() first.")


def _init(**options: Any) -> Any:
    import ray

    ours = signal.getsignal(signal.SIGTERM)
    try:
        return ray.init(log_to_driver=False, configure_logging=False, **options)
    finally:
        if signal.getsignal(signal.SIGTERM) != ours:  # Ray puts in a handler that exits without a word
            signal.signal(signal.SIGTERM, ours)


def _free_port(address: str) -> int:
    with socket.create_server((address, 0)) as probe:
        return probe.getsockname()[1]


@cache
def _import_ray() -> None:
    """Ray reads some of our settings only as it is imported."""
    if "ray" in sys.modules:
        raise SweepError(
            "Ray was imported before qtlbench could keep it private. Start Python again without importing "
            'it, or pass cluster="none".'
        )
    import_module("ray")


@contextlib.contextmanager
def own_cluster(launch: Launch, state: State, node: Node, address: str) -> Iterator[None]:
    """Start a Ray head whose processes die with this one. Others can join unless it is on loopback."""
    _refuse_if_connected()
    with (
        scratch_folder() as scratch,
        _environment(node_environment(scratch, launch.token, launch.order.stage)),
        contextlib.ExitStack() as last,
        _quiet_driver(),
    ):
        os.environ.pop("RAY_AUTH_TOKEN", None)  # it would take precedence over our file
        _import_ray()
        import ray

        state.scratch, port = str(scratch), _free_port(address)
        others = psutil.Process().children(recursive=True)
        try:
            _init(
                address="local",
                num_cpus=node.cores,
                num_gpus=gpus_for(launch.order.stage),
                object_store_memory=OBJECT_STORE_BYTES,
                dashboard_host=address,
                dashboard_port=port,
                _memory=node.memory,
                _node_ip_address=address,
                _temp_dir=str(scratch),
            )
            state.address, state.dashboard = ray.get_runtime_context().gcs_address, f"{address}:{port}"
            yield
        finally:
            # Listed before Ray's shutdown, which orphans some of them for several seconds.
            ours = [process for process in psutil.Process().children(True) if process not in others]
            last.callback(end_processes, ours)
            end_processes(list(filter(_is_monitor, ours)))  # or the shutdown waits a second for it


def _is_monitor(process: psutil.Process) -> bool:
    """The autoscaler's, which holds no state of ours."""
    with contextlib.suppress(psutil.Error):
        return any(Path(word).name == "monitor.py" for word in process.cmdline())
    return False


@contextlib.contextmanager
def joined_cluster(state: State, address: str) -> Iterator[None]:
    """Join a running Ray cluster, with the user's own settings for it."""
    _refuse_if_connected()
    with _environment(_DRIVER), _quiet_driver():
        import ray

        try:
            context = _init(address=address)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise SweepError(f"Cannot join the Ray cluster at {address}: {error}") from error
        state.dashboard = context.dashboard_url or None
        yield


def end_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
