"""The commands that come before a run: choosing, writing and sizing a study."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from qtlbench.atomic import write_atomically
from qtlbench.errors import StudyError
from qtlbench.pipeline.options import StudyName, StudyOptions, with_options


def list_choices() -> None:
    """List the presets, heads and clusters."""
    from qtlbench.pipeline.commands.plan import print_choices

    print_choices()


def new(
    path: Annotated[
        Path, typer.Argument(help="A table, an npz file, or a folder of images, texts or splits.")
    ],
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, the data's name here.")] = None,
) -> None:
    """Look at your data, and write a commented study file for it."""
    from qtlbench.console import waiting
    from qtlbench.featurize.draft import draft_study
    from qtlbench.featurize.settings import BUILT_IN

    if not path.exists():
        cure = f' For the built-in data, write source = "{path}" in a study file.' * (str(path) in BUILT_IN)
        raise StudyError(f"There is no file or folder {path}.{cure}")
    target = to or Path(f"{path.resolve().stem}.toml")
    if target.suffix.lower() != ".toml":
        raise StudyError(f"A study file's name ends in .toml, and {target} does not.")
    if target.exists():
        raise StudyError(f"{target} exists. Name another file with --to, or remove it.")
    with waiting(f"Reading {path}"):
        draft = draft_study(path, target.absolute().parent)
    write_atomically(target, draft)
    print(f"Wrote {target}. Read it through, then: qtl run {shlex.quote(str(target))}")


@with_options
def plan(
    study: StudyName,
    options: StudyOptions,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Plan for this many cores.")] = None,
) -> None:
    """Show the grid, with its estimated time and memory."""
    from qtlbench.pipeline.commands.plan import print_plan
    from qtlbench.pipeline.study import load_study

    print_plan(load_study(study, options), workers)
