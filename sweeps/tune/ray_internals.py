"""What we need of Ray that it offers in no public way. Tests hold each piece.

As a program, this is `ray start` on a node whose address is the first argument.
"""

import os
import sys

# When 0, Ray never looks for its own address, and `ray start` refuses to join a cluster.
MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


def set_title(title: str) -> None:
    """Name this worker process in `ps` and on the dashboard."""
    from ray._raylet import setproctitle  # type: ignore[attr-defined]

    setproctitle(f"ray::{title}")


def use_started_workers() -> None:
    """Tune gives its actors a variable for PyTorch Lightning, and Ray then starts new processes for them."""
    from ray.tune.execution.class_cache import DEFAULT_ENV_VARS

    DEFAULT_ENV_VARS.clear()


def start_node(address: str, options: list[str]) -> None:
    """Even when told its address, `ray start` looks up the route to a public one, for a message."""
    os.environ[MULTI_NODE] = "1"
    from ray._private import services
    from ray.scripts.scripts import cli

    os.environ[MULTI_NODE] = "0"  # for the processes that it starts
    services.node_ip_address_from_perspective = lambda _: address
    cli(["start", f"--node-ip-address={address}", *options])


if __name__ == "__main__":
    start_node(sys.argv[1], sys.argv[2:])
