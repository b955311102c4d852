"""What `--cluster` names: this machine, a running Ray cluster, or a scheduler's profile."""

import re
import socket
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from qtlbench.errors import SweepError, unknown
from qtlbench.validation import read_toml, table, validated

LOCAL = "local"
NO_CLUSTER = "none"
_PROFILES = Path(__file__).parent / "profiles"

Word = Annotated[str, Field(pattern=r"^[\w.@,+*-]+$")]  # safe on a scheduler's directive line
Lines = Annotated[
    tuple[Annotated[str, Field(pattern=r"^[^\r\n]*$")], ...],
    BeforeValidator(lambda value: value.splitlines() if isinstance(value, str) else value),
]


class Profile(BaseModel):
    """A cluster file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    scheduler: Literal["gridengine", "slurm"]
    slots: int = Field(2, ge=1)  # the most cores of one job
    jobs: int = Field(200, ge=1)  # the most jobs of one launch, the head among them
    memory_gb: float | None = Field(None, gt=0)  # for each slot; by default, from the plan
    hours: float | None = Field(None, gt=0)  # each job's time limit; by default, from the plan
    max_hours: float = Field(24, gt=0)  # the most that a plan may ask for
    project: Word | None = None
    queue: Word | None = None
    parallel_environment: Word = "sharedmem"  # Grid Engine's, for several slots on one node
    memory_resource: Word = "h_rss"  # Grid Engine's
    options: Lines = ()  # further directives
    setup: Lines = ()  # shell lines that each job runs first
    login: Word | None = None  # the host that users reach with ssh
    interface: Word | None = None  # the network between nodes; by default, that of the host's name


def profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PROFILES.glob("*.toml"))}


def cluster_named(name: str) -> Profile | str | None:
    """A profile, a running Ray cluster's address, or None for this machine."""
    if name.lower() in (LOCAL, NO_CLUSTER):
        return None
    if name.lower() in profiles():
        return validated(Profile, _settings(profiles()[name.lower()]), name)
    if name.endswith(".toml") or Path(name).is_file():
        return validated(Profile, _settings(Path(name).expanduser()), name)
    if "://" in name:
        raise SweepError(
            "--cluster takes the HOST:PORT that `ray start --head` printed (port 6379 by default), "
            "and qtl must run on one of that cluster's nodes."
        )
    if name == "auto" or re.fullmatch(r"\S+:\d{1,5}", name):
        return name
    known = [LOCAL, NO_CLUSTER, *profiles()]
    raise SweepError(f"{unknown('cluster', name, known)} Or give a .toml file, or HOST:PORT.")


def _settings(path: Path) -> dict[str, Any]:
    own = table(read_toml(path), str(path), [*Profile.model_fields, "extends"])
    if (base := own.pop("extends", None)) is None:
        return own
    if str(base).lower() not in profiles():
        raise SweepError(f"{path}: {unknown('profile', str(base), profiles())}")
    return read_toml(profiles()[base.lower()]) | own


def check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    try:
        if host:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise SweepError(f"No Ray cluster answers at {address} ({error}).") from error
