"""What this stage shows while it works."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Advance = Callable[[int], None]  # told how many more units of work are done
_STDERR = Console(stderr=True)  # one for all, so that bars can nest


def unobserved(done: int) -> None:
    """Stands in for a progress bar where there is none."""


def say(message: str) -> None:
    """Prints users' text as text: never as markup, nor as a terminal's control codes."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    encoding = sys.stdout.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), flush=True)


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Advance]:
    """A bar on a terminal. In a log file, a line now and then."""
    counters = (MofNCompleteColumn(), TimeRemainingColumn()) if total else ()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), *counters
    bar = Progress(*columns, console=_STDERR, transient=True, redirect_stdout=False)
    bar.add_task(doing, total=total)
    task = bar.tasks[0]
    logged = 0.0

    def advance(done: int) -> None:
        nonlocal logged
        bar.advance(task.id, done)
        if not _STDERR.is_terminal and (elapsed := task.elapsed or 0) > 10 + 1.3 * logged:
            logged = elapsed
            _STDERR.print(f"{doing}: {task.percentage:.0f}%", markup=False, highlight=False)

    if not _STDERR.is_terminal:
        yield advance
        if logged:
            _STDERR.print(f"{doing}: done", markup=False, highlight=False)
        return
    with bar:
        yield advance
