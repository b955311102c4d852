"""Messages and progress, for every stage. Users' text is neither markup nor a terminal's control code."""

import contextlib
import html
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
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

_IN_NOTEBOOK = Console().is_jupyter
_PLAIN: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "force_jupyter": False}
stdout = Console(**_PLAIN)
_stderr = Console(stderr=not _IN_NOTEBOOK, **_PLAIN)  # one for all, so that bars nest; a notebook's is red
_NOTEBOOK_SECONDS = 0.25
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


def _shown(doing: str, *columns: ProgressColumn) -> AbstractContextManager[Callable[..., None]]:
    return _in_notebook(doing) if _IN_NOTEBOOK else _in_terminal(doing, *columns)


@contextlib.contextmanager
def _in_notebook(doing: str) -> Iterator[Callable[..., None]]:
    """A bar in plain HTML, which needs no widgets, and goes when the work is done."""
    from IPython.display import display

    def bar(description: str, completed: float = 0, total: float | None = None) -> dict[str, str]:
        filled = f' value="{completed / total:.3f}"' if total else ""
        markup = f"<progress{filled}></progress> {html.escape(description)}"
        return {"text/html": markup, "text/plain": description}

    handle, shown = display(bar(doing), raw=True, display_id=True), time.monotonic()

    def update(description: str, **counts: Any) -> None:
        nonlocal shown
        if time.monotonic() - shown > _NOTEBOOK_SECONDS:
            shown = time.monotonic()
            handle.update(bar(description, **counts), raw=True)

    try:
        yield update
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextlib.contextmanager
def _in_terminal(doing: str, *columns: ProgressColumn) -> Iterator[Callable[..., None]]:
    """A live line in a terminal; in a log, a line now and then."""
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
