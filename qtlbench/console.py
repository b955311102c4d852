"""Messages and progress, for every stage. Users' text is neither markup nor a terminal's control code."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column

Advance = Callable[[int], None]  # told how many more units of work are done
Update = Callable[[float, str], None]  # told the fraction done, and a description

stdout = Console(markup=False, highlight=False, emoji=False)
_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)  # one for all, so that bars nest
_FIRST_LOG_SECONDS, _LOG_SECONDS = 10, 30


def show(message: str) -> None:
    """What a command was asked for, on standard output."""
    stdout.print(_printable(message, stdout), soft_wrap=True)


def say(message: str, style: str | None = None) -> None:
    """How the work is going, on standard error."""
    with contextlib.suppress(OSError):  # a log on a full disk must not stop the work
        _stderr.print(_printable(message, _stderr), style=style, soft_wrap=True)


def _printable(message: str, console: Console) -> str:
    escaped = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in message)
    return escaped.encode(console.encoding, "backslashreplace").decode(console.encoding)


@contextlib.contextmanager
def waiting(doing: str) -> Iterator[Callable[[str], None]]:
    """For work of unknown length. What it gives names the current step."""
    with _shown(doing) as update:
        yield lambda step: update(f"{doing}: {step}")


@contextlib.contextmanager
def progress(doing: str, total: int | None) -> Iterator[Advance]:
    """For work in units that take about the same time."""
    done = 0
    with _shown(doing, BarColumn(24), TimeRemainingColumn()) as update:

        def advance(more: int) -> None:
            nonlocal done
            done += more
            update(f"{doing}: {done:,}" + (f" of {total:,}" if total else ""), completed=done, total=total)

        yield advance


@contextlib.contextmanager
def progress_bar(doing: str) -> Iterator[Update]:
    """For work that estimates its own time."""
    with _shown(doing, BarColumn(24)) as update:
        yield lambda fraction, description: update(description, completed=fraction, total=1)


def unobserved(done: int) -> None:
    """Stands in for a progress bar where there is none."""


@contextlib.contextmanager
def _shown(doing: str, *columns: ProgressColumn) -> Iterator[Callable[..., None]]:
    """A live line in a terminal; elsewhere, a line now and then."""
    display = Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False, table_column=Column()),  # wraps, and spares the rest
        *columns,
        console=_stderr,
        transient=True,
        redirect_stdout=False,
    )
    task = display.add_task(_printable(doing, _stderr), total=None)
    next_log = time.monotonic() + _FIRST_LOG_SECONDS

    def update(description: str, **counts: Any) -> None:
        nonlocal next_log
        display.update(task, description=_printable(description, _stderr), **counts)
        if not _stderr.is_terminal and time.monotonic() > next_log:
            next_log = time.monotonic() + _LOG_SECONDS
            say(f"{time.strftime('%H:%M:%S')} {description}")

    with display if _stderr.is_terminal else contextlib.nullcontext():
        yield update
