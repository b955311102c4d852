"""Finding, following and cancelling launches."""

import contextlib
import itertools
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qtlbench.console import say, waiting
from qtlbench.errors import SweepError, SweepFailed
from qtlbench.sweeps.clusters.schedulers import SCHEDULERS, QueuedJob
from qtlbench.sweeps.running.launch import BEAT_SECONDS, Launch, State, StudyId, launches

UNEXPLAINED = "Its head job was killed or could not start. The same command continues the work."
_ASK_EVERY = 10  # beats between questions to the scheduler, which all its users share


@dataclass(frozen=True)
class LaunchStatus:
    """A launch, as it is now."""

    launch: Launch
    state: State | None  # None unless its driver is at work
    jobs: list[QueuedJob] | None  # None where the scheduler cannot be asked

    @property
    def head(self) -> QueuedJob | None:
        return next((job for job in self.jobs or () if job.name == self.launch.job_name), None)

    @property
    def is_live(self) -> bool:
        """Queued or at work, as far as can be told."""
        if self.launch.outcome():
            return False
        if self.jobs is None:
            return bool(self.state) or self.launch.state() is None
        return bool(self.head or self.state)


def statuses_of(found: Sequence[Launch]) -> list[LaunchStatus]:
    """Asks each scheduler once."""
    queues: dict[str | None, list[QueuedJob]] = {None: []}
    for name in {launch.order.scheduler for launch in found if launch.order.scheduler}:
        with contextlib.suppress(SweepError, SweepFailed):
            queues[name] = SCHEDULERS[name].jobs()
    statuses = []
    for launch in found:
        state, queue = launch.state(), queues.get(launch.order.scheduler)
        working = state and state.is_alive and not launch.outcome()
        jobs = None if queue is None else [job for job in queue if job.name.startswith(launch.job_name)]
        statuses.append(LaunchStatus(launch, state if working else None, jobs))
    return statuses


def queued(out: Path, studies: Sequence[StudyId], stages: Sequence[str]) -> list[LaunchStatus]:
    """These studies' launches of these stages that a scheduler has yet to finish."""
    found = [launch for launch in launches(out, studies) if launch.order.stage in stages]
    return [status for status in statuses_of(found) if status.head and status.is_live]


def follow(launch: Launch) -> int:
    """Copy the head's log until it ends, and give its exit status."""
    launch.log.touch()
    with launch.log.open(encoding="utf-8", errors="replace") as log:
        with waiting("Waiting for the head job to start"):
            beats = itertools.count(1)
            while not launch.log.stat().st_size and _goes_on(launch, next(beats)):
                time.sleep(BEAT_SECONDS)
        while _goes_on(launch, next(beats)):
            sys.stderr.write(log.read())
            time.sleep(BEAT_SECONDS)
        sys.stderr.write(log.read())
    status, reason = launch.outcome() or (1, UNEXPLAINED)
    if status:
        say(f"The {launch.order.stage} did not finish. {reason}", "red")
    return status


def _goes_on(launch: Launch, beat: int) -> bool:
    if beat % _ASK_EVERY:
        return not launch.outcome()
    (status,) = statuses_of([launch])
    if status.head and status.head.state.startswith("E"):
        raise SweepFailed(f"Job {status.head.id} is in error. `qstat -j {status.head.id}` says why.")
    return status.is_live


def cancel(out: Path, studies: Sequence[StudyId]) -> list[str]:
    """End these studies' launches, and say what was ended."""
    active = [s for s in statuses_of(launches(out, studies)) if s.is_live or s.jobs]
    for status in active:
        if status.is_live and not all(status.launch.order.matches(studies)):
            together = ", ".join(status.launch.order.studies)
            raise SweepError(f"{together} share their jobs, so nothing was cancelled. Name them all.")
    return [_end(status) for status in reversed(active)]  # the last first, or it would be released


def _end(status: LaunchStatus) -> str:
    launch, order = status.launch, status.launch.order
    what = f"the {order.title}"
    if not order.scheduler:
        if not (status.state and (process := status.state.process())):
            raise SweepFailed(f"Cannot cancel {what} from here: stop it on the machine where it was started.")
        process.terminate()
        return f"Cancelled {what} (process {process.pid})."
    scheduler = SCHEDULERS[order.scheduler]
    ids = list(dict.fromkeys(job.id for job in scheduler.jobs() if job.name.startswith(launch.job_name)))
    if not launch.outcome():
        launch.finish(1, "It was cancelled.")
    if ids:
        try:
            scheduler.cancel(ids)
        except SweepFailed:  # a job may have ended meanwhile
            if any(job.id in ids and not job.state.startswith("d") for job in scheduler.jobs()):
                raise
    return f"Cancelled {what} (jobs {', '.join(ids) or 'already gone'})."
