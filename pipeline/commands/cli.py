"""The `qtl` command. Each command imports what it needs, so that `--help` stays quick."""

import atexit
import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from qtlbench.pipeline.commands.trained_heads import evaluate, export, predict
from qtlbench.pipeline.options import ClusterOptions, StudyName, StudyNames, StudyOptions, with_options

app = typer.Typer(
    help="Does a quantum circuit on a frozen BERT or ResNet help? Start with `qtl run demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"qtlbench {version('qtlbench')}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", metavar="", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def _stages(wanted: list[str], names: list[str], options: StudyOptions, where: ClusterOptions) -> None:
    from qtlbench.pipeline.dispatch import carry_out
    from qtlbench.pipeline.study import load_studies

    raise typer.Exit(carry_out(wanted, load_studies(names, options), where))


@app.command()
@with_options
def run(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Make the features, sweep the grid and write the report."""
    _stages(["features", "sweep", "report"], studies, options, where)


@app.command()
@with_options
def features(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Run the frozen backbone once, and write Parquet shards."""
    _stages(["features"], studies, options, where)


@app.command()
@with_options
def sweep(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Train, on Ray Tune, the runs that are not yet stored."""
    _stages(["sweep"], studies, options, where)


@app.command()
@with_options
def report(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Analyse the stored runs of the grid."""
    _stages(["report"], studies, options, where)


@app.command()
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


@app.command()
@with_options
def status(studies: StudyNames, options: StudyOptions) -> None:
    """Show progress, failures and the dashboard's address."""
    from qtlbench.pipeline.commands.status import status_lines
    from qtlbench.pipeline.study import load_studies

    for study in load_studies(studies, options):
        print(*status_lines(study), sep="\n")


@app.command()
@with_options
def cancel(studies: StudyNames, options: StudyOptions) -> None:
    """End a study's jobs, and no others. What is stored stays."""
    from qtlbench.pipeline.study import load_studies
    from qtlbench.sweeps.clusters import watch

    ended = watch.cancel(options.folder, [study.id for study in load_studies(studies, options)])
    print(*ended or [f"Nothing is queued or running for {', '.join(studies)} in {options.folder}."], sep="\n")


@app.command("list")
def list_choices() -> None:
    """List the presets, heads and clusters."""
    from qtlbench.pipeline.commands.plan import print_choices

    print_choices()


@app.command()
def new(
    path: Annotated[
        Path, typer.Argument(help="A table, a file of vectors, or a folder of images or splits.")
    ],
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, the data's name here.")] = None,
) -> None:
    """Look at your data, and write a commented study file for it."""
    import shlex

    from qtlbench.console import waiting
    from qtlbench.errors import StudyError
    from qtlbench.featurize.draft import draft_study

    if not path.exists():
        raise StudyError(f"There is no file or folder {path}.")
    target = to or Path(f"{path.resolve().stem}.toml")
    if target.suffix.lower() != ".toml":
        raise StudyError(f"A study file's name ends in .toml, and {target} does not.")
    if target.exists():
        raise StudyError(f"{target} exists. Name another file with --to, or remove it.")
    with waiting(f"Reading {path}"):
        draft = draft_study(path, target.absolute().parent)
    target.write_text(draft, encoding="utf-8")
    print(f"Wrote {target}. Read it through, then: qtl run {shlex.quote(str(target))}")


for _command in (predict, evaluate, export):
    app.command()(_command)


def main() -> None:
    # Libraries make a million objects and free none. Searching those for garbage, as they load and again
    # at the exit, takes about a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` tidies up as Ctrl-C does
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # batch nodes often have an ASCII locale
    try:
        app()
    except BrokenPipeError:
        os._exit(1)
    except Exception:
        from qtlbench.pipeline.result import Result

        result = Result()
        with result.watching():
            raise
        sys.exit(result.status)
