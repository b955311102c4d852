"""Writing and submitting a launch's jobs: a head that can finish alone, and an array of workers."""

import math
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from qtlbench.console import say
from qtlbench.errors import SweepError, SweepFailed
from qtlbench.sweeps.clusters.profile import Profile
from qtlbench.sweeps.clusters.request import Request
from qtlbench.sweeps.clusters.schedulers import SCHEDULERS
from qtlbench.sweeps.machine import HEAD_MEMORY, NODE_MEMORY
from qtlbench.sweeps.running.launch import Launch, Order
from qtlbench.wording import roughly

# Jobs inherit no variables. These say where code and caches are, and hold no secret.
_PASSED_ON = ("LD_LIBRARY_PATH", "PYTHONPATH", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "NUMBA_CACHE_DIR")


@dataclass(frozen=True)
class _Job:
    name: str
    command: list[str]
    slots: int
    megabytes_per_slot: int
    after: Sequence[str]  # jobs that must have ended
    tasks: int = 0  # of an array
    head: str | None = None  # a job that should have started


@dataclass(frozen=True)
class Submission:
    launch: Launch
    profile: Profile
    request: Request
    module: str  # the head's program
    after: Sequence[str] = ()

    def scripts(self) -> list[str]:
        return [self._script(None), *([self._script("HEAD_JOB_ID")] if self.request.worker_jobs else [])]

    def submit(self, order: Order, files: Mapping[str, bytes]) -> None:
        """Create the launch's folder with these files in it, and queue its jobs."""
        launch, request = self.launch, self.request
        try:
            launch.create(order)
            for name, content in files.items():
                (launch.folder / name).write_bytes(content)
            head = self._queue("head.sh", self._script(None))
        except BaseException:
            shutil.rmtree(launch.folder, ignore_errors=True)
            raise
        after = f", after job {' and '.join(self.after)}" if self.after else ""
        say(f"Submitted the {order.title}{after}:")
        say(f"  head job {head} (cores: {request.head.cores}, limit: {roughly(request.seconds)})")
        if request.worker_jobs:
            try:
                array = self._queue("workers.sh", self._script(head))
                say(f"  worker jobs {array} ({request.worker_jobs} x {request.worker.cores} cores)")
            except SweepFailed as error:
                say(f"  No worker jobs, so the head will work alone. {error}", "red")
        say(f"  log: {launch.log}")

    def _queue(self, filename: str, script: str) -> str:
        (self.launch.folder / filename).write_text(script, encoding="utf-8")
        return SCHEDULERS[self.profile.scheduler].submit(script)

    def _job(self, head: str | None) -> _Job:
        node, overhead = (self.request.worker, NODE_MEMORY) if head else (self.request.head, HEAD_MEMORY)
        module = "qtlbench.sweeps.clusters.node" if head else self.module
        allocation = [
            self.launch.folder,
            node.cores,
            node.memory,
            self.request.seconds,
            self.profile.interface or "",
        ]
        return _Job(
            name=self.launch.job_name + ("-workers" if head else ""),
            command=[sys.executable, "-P", "-u", "-m", module, *map(str, allocation)],
            slots=node.cores,
            megabytes_per_slot=math.ceil((node.memory + overhead) / node.cores / 2**20),
            after=self.after,
            tasks=self.request.worker_jobs if head else 0,
            head=head,
        )

    def _script(self, head: str | None) -> str:
        """The head's script, or, given the head job's id, the workers'."""
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters["quote"] = _quote
        minutes, seconds = divmod(self.request.seconds, 60)
        return templates.get_template(f"{self.profile.scheduler}.sh.j2").render(
            job=self._job(head),
            profile=self.profile,
            folder=str(self.launch.folder),
            clock=f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}",
            environment={name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        )


def _quote(text: str) -> str:
    if "\n" in text or "\r" in text:  # a scheduler reads directives on any line, inside quotes or not
        raise SweepError(f"{text!r} holds a line break, which cannot go into a job script. Use another path.")
    return shlex.quote(text)
