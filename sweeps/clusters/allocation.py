"""Inside a job: what the scheduler allocated, and how it announces the end."""

import contextlib
import ipaddress
import signal
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from qtlbench.errors import SweepError
from qtlbench.sweeps.machine import Node
from qtlbench.sweeps.running.launch import Launch
from qtlbench.sweeps.tune.ray_setup import LOOPBACK


@dataclass(frozen=True)
class Allocation:
    launch: Launch
    node: Node
    seconds: int
    interface: str

    @classmethod
    def read(cls, arguments: Sequence[str]) -> Allocation:
        folder, cores, memory, seconds, interface = arguments
        return cls(Launch(Path(folder)), Node(int(cores), int(memory)), int(seconds), interface)

    @property
    def deadline(self) -> float:
        """Early enough to save and stop before the scheduler kills the job."""
        margin = min(max(self.seconds / 10, 30), 300, self.seconds / 2)
        return psutil.Process().create_time() + self.seconds - margin

    def address(self) -> str:
        """Where other nodes reach this one."""
        networks = psutil.net_if_addrs()
        names = [self.interface] if self.interface else networks
        found = [a.address for name in names for a in networks.get(name, ()) if a.family == socket.AF_INET]
        reachable = [address for address in found if not ipaddress.ip_address(address).is_loopback]
        if self.interface and not found:
            raise SweepError(f"This node has no address on {self.interface}. It has {', '.join(networks)}.")
        with contextlib.suppress(OSError):
            if (named := socket.gethostbyname(socket.gethostname())) in reachable:
                return named
        return next(iter(reachable), LOOPBACK)


def heed_warnings(handler: Callable[..., None] = signal.default_int_handler) -> None:
    """A scheduler sends one of these shortly before it kills a job."""
    for warning in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(warning, handler)
