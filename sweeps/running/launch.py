"""A launch is one stage at work for some studies. Its folder is how other processes learn about it."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from qtlbench.atomic import write_atomically

BEAT_SECONDS = 1.0
STALE_SECONDS = 120  # shared file systems may show a change a minute late


class StudyId(NamedTuple):
    origin: str  # a preset's name, or a study file's absolute path
    name: str | None  # None stands for any name that --name gave it


@dataclass(frozen=True)
class Order:
    """What was launched."""

    stage: str
    studies: dict[str, str]  # the origin of each, by name
    scheduler: str | None = None
    login: str | None = None  # the host through which a browser reaches the cluster

    @property
    def title(self) -> str:
        return f"{self.stage} of {', '.join(self.studies)}"

    def matches(self, wanted: Sequence[StudyId]) -> list[bool]:
        """For each of its studies, whether it is among these."""
        return [(origin, name) in wanted or (origin, None) in wanted for name, origin in self.studies.items()]


@dataclass
class State:
    """What the driver last said about itself."""

    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    started: float = field(default_factory=lambda: psutil.Process().create_time())
    beat: float = field(default_factory=time.time)
    address: str | None = None  # where workers join
    dashboard: str | None = None
    scratch: str | None = None  # Ray's folder on the driver's host
    cores: int = 0
    nodes: int = 0
    running: dict[str, list[str]] = field(default_factory=dict)  # each trial's description and run keys
    seconds_left: float | None = None

    def process(self) -> psutil.Process | None:
        """The driver, if it runs on this host. Its start time tells it from a later one with its pid."""
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            same = self.host == socket.gethostname() and abs(process.create_time() - self.started) < 2
            if same and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    @property
    def is_alive(self) -> bool:
        if self.host == socket.gethostname():
            return self.process() is not None
        return time.time() - self.beat < STALE_SECONDS


@dataclass(frozen=True)
class Launch:
    folder: Path

    @classmethod
    def unwritten(cls, out: Path, stage: str) -> Launch:
        moment = f"{datetime.now():%Y%m%d-%H%M%S.%f}"[:-3]
        return cls(out / "launches" / f"{moment}-{stage}-{secrets.token_hex(4)}")

    def create(self, order: Order) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700)
        self.token.touch(mode=0o600)
        self.token.write_text(secrets.token_hex(32))
        write_atomically(self.folder / "order.json", json.dumps(asdict(order)))

    @property
    def token(self) -> Path:
        return self.folder / "token"

    @property
    def log(self) -> Path:
        return self.folder / "head.log"

    @property
    def job_name(self) -> str:
        """Unique, so that the scheduler can be asked by name about these jobs and no others."""
        return "qtl-" + self.folder.name.split("-", 2)[2]

    @cached_property
    def order(self) -> Order:
        return Order(**json.loads((self.folder / "order.json").read_text()))

    def state(self) -> State | None:
        with contextlib.suppress(OSError, ValueError):  # not yet written, or cut short by a power cut
            said = json.loads((self.folder / "state.json").read_text())
            return State(**{key: said[key] for key in said.keys() & State.__dataclass_fields__.keys()})
        return None

    def outcome(self) -> tuple[int, str] | None:
        """The exit status and its reason, once the launch is over."""
        with contextlib.suppress(OSError, ValueError):
            status, reason = json.loads((self.folder / "done.json").read_text())
            return status, reason
        return None

    def finish(self, status: int, reason: str = "") -> None:
        with contextlib.suppress(OSError):  # on a full disk, the stale heartbeat says as much
            write_atomically(self.folder / "done.json", json.dumps([status, reason]))

    @contextlib.contextmanager
    def beating(self) -> Iterator[State]:
        """Publish the state that this gives, and all changes to it, from a thread."""
        state, over = State(), threading.Event()

        def publish() -> None:
            state.beat = time.time()
            with contextlib.suppress(OSError):
                write_atomically(self.folder / "state.json", json.dumps(vars(state)))

        def beat() -> None:
            while not over.wait(BEAT_SECONDS):
                publish()

        publish()
        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield state
        finally:
            over.set()
            thread.join()


def launches(out: Path, studies: Sequence[StudyId] | None = None) -> list[Launch]:
    """The launches that include one of these studies, the oldest first."""
    found = []
    for path in sorted(out.glob("launches/*/order.json")):
        with contextlib.suppress(OSError, ValueError):  # just removed, or another user's
            launch = Launch(path.parent)
            if studies is None or any(launch.order.matches(studies)):
                found.append(launch)
    return found


@contextlib.contextmanager
def foreground_launch(out: Path, order: Order) -> Iterator[Launch]:
    """A launch that this process drives. It leaves no folder, and clears those that a kill left."""
    for old in launches(out):
        if not old.order.scheduler and (state := old.state()) and not state.is_alive:
            shutil.rmtree(old.folder, ignore_errors=True)
            if state.scratch and state.host == socket.gethostname() and Path(state.scratch).match("qtl-*"):
                shutil.rmtree(state.scratch, ignore_errors=True)
    launch = Launch.unwritten(out, order.stage)
    try:
        launch.create(order)
        yield launch
    finally:
        shutil.rmtree(launch.folder, ignore_errors=True)
