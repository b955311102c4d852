"""The options that commands share. A command takes each group as one dataclass."""

import functools
import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_STUDY_HELP = "A preset's name (see `qtl list`) or a TOML file."
StudyName = Annotated[str, Argument(metavar="STUDY", help=_STUDY_HELP, show_default=False)]
StudyNames = Annotated[list[str], Argument(metavar="STUDY", help=_STUDY_HELP, show_default=False)]


def _option(help: str, metavar: str, *names: str, panel: str = "The study", **more: Any) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel, **more)


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    out: Annotated[Path, _option("Where features, results and reports go.", "DIR")] = Path("data")
    sources: Annotated[
        Path | None, _option("The publishers' files, in place of downloads.", "DIR", envvar="QTL_SOURCES")
    ] = None
    heads: Annotated[str | None, _option("Only these heads: ry,classical.", "LIST")] = None
    qubits: Annotated[str | None, _option("These widths: 1-18,33.", "LIST")] = None
    seeds: Annotated[str | None, _option("This many seeds, from 0.", "N")] = None
    epochs: Annotated[int | None, _option("This many epochs.", "N")] = None
    simulator: Annotated[
        str | None, _option("auto, statevector, density, mps or a PennyLane device.", "NAME")
    ] = None
    settings: Annotated[
        list[str] | None, _option("Any other setting; may be repeated.", "SECTION.KEY=VALUE", "--set")
    ] = None
    name: Annotated[str | None, _option("The report's folder.", "TEXT")] = None

    @property
    def folder(self) -> Path:
        """The outputs' folder, as workers in other directories need it."""
        return self.out.expanduser().resolve()

    def command(self, verb: str, *studies: str, with_out: bool = False) -> str:
        """The command line with these options. It names a folder of this machine only if asked to."""
        keys = ["heads", "qubits", "seeds", "epochs", "simulator", "name"]
        keys += ["out"] if with_out and self.out != StudyOptions.out else []
        pairs = [
            *((key, getattr(self, key)) for key in keys),
            *(("set", text) for text in self.settings or ()),
        ]
        words = [word for key, value in pairs if value is not None for word in (f"--{key}", str(value))]
        return shlex.join(["qtl", verb, *studies, *words])


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    cluster: Annotated[
        str,
        _option(
            "local, none (without Ray), eddie, slurm, a cluster file, or a running Ray's HOST:PORT.",
            "NAME",
            panel="Where",
        ),
    ] = "local"
    workers: Annotated[int | None, _option("The number of cores to use.", "N", panel="Where", min=1)] = None
    dry_run: Annotated[
        bool, _option("Print the job scripts, and submit nothing.", "", "--dry-run", panel="Where")
    ] = False
    wait: Annotated[
        bool, _option("Follow the jobs, and return their status.", "", "--wait", panel="Where")
    ] = False


def with_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Show typer each dataclass parameter of `command` as that class's fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def flat(**given: Any) -> Any:
        built = {
            name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()
        }
        return command(**given, **built)

    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (members[name].values() if name in groups else [own[name]])
    ]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat
