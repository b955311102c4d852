"""The commands of each scheduler: submit a script, list this user's jobs, cancel some."""

import getpass
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

from qtlbench.errors import SweepError, SweepFailed

_TIMEOUT_SECONDS = 120


class QueuedJob(NamedTuple):
    id: str
    name: str
    state: str  # as the scheduler spells it


def _call(command: Sequence[str], script: str = "") -> str:
    try:
        done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
    except FileNotFoundError as error:
        raise SweepError(
            f"This machine has no {command[0]}. Run this on the cluster's login node."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise SweepFailed(f"{command[0]} gave no answer in {_TIMEOUT_SECONDS} s.") from error
    if done.returncode:
        raise SweepFailed(f"{command[0]} refused: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout


def _gridengine_jobs() -> list[QueuedJob]:
    jobs = ElementTree.fromstring(_call(["qstat", "-u", getpass.getuser(), "-xml"])).iter("job_list")
    return [
        QueuedJob(*(job.findtext(tag, "") for tag in ("JB_job_number", "JB_name", "state"))) for job in jobs
    ]


def _slurm_jobs() -> list[QueuedJob]:
    lines = _call(["squeue", "--noheader", "--user", getpass.getuser(), "--format", "%F %T %j"]).splitlines()
    fields = (line.split(" ", 2) for line in lines)
    return [QueuedJob(row[0], row[2], row[1]) for row in fields if len(row) == 3]


@dataclass(frozen=True)
class Scheduler:
    submitter: tuple[str, ...]
    canceller: str
    jobs: Callable[[], list[QueuedJob]]

    def submit(self, script: str) -> str:
        """The job's id. Both schedulers print it first on a line: `2.1-3:1`, `2;cluster`."""
        answer = _call(self.submitter, script)
        if not (ids := re.findall(r"^\d+", answer, re.MULTILINE)):
            raise SweepFailed(f"{self.submitter[0]} printed no job id: {answer.strip()}")
        return ids[-1]

    def cancel(self, ids: Sequence[str]) -> None:
        _call([self.canceller, *ids])


SCHEDULERS = {
    "gridengine": Scheduler(("qsub", "-terse"), "qdel", _gridengine_jobs),
    "slurm": Scheduler(("sbatch", "--parsable"), "scancel", _slurm_jobs),
}
