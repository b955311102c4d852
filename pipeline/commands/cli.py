"""The `qtl` command. Each command imports what it needs, so that `--help` stays quick."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from qtlbench.pipeline.commands.preparing import list_choices, new, plan
from qtlbench.pipeline.commands.running import cancel, features, report, run, status, sweep
from qtlbench.pipeline.commands.trained_heads import evaluate, export, predict

app = typer.Typer(
    help="Does a quantum circuit help on your data? Start with `qtl run demo`.",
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


app.command("list")(list_choices)
for _command in (new, plan, run, features, sweep, report, status, cancel, predict, evaluate, export):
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
        try:
            app()
        finally:
            sys.stdout.flush()  # here, so that a full disk under it is reported like any other
    except BrokenPipeError:
        os._exit(1)
    except Exception:
        from qtlbench.pipeline.result import Result

        result = Result()
        with result.watching():
            raise
        sys.stdout = None  # or Python flushes it again, and complains again
        sys.exit(result.status)
