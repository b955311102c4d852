"""Messages and the progress bar, on stderr. Users' text is never read as markup."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_SECONDS = 30  # between lines of progress in a file

Update = Callable[[float, str], None]  # the fraction done, and a description


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def say(message: str, style: str | None = None) -> None:
    with contextlib.suppress(OSError):  # a log on a full disk must not stop the work
        console.print(message, style=style)


@contextlib.contextmanager
def waiting(description: str) -> Iterator[None]:
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        progress.add_task(description)
        yield


@contextlib.contextmanager
def progress_bar() -> Iterator[Update]:
    """A bar in a terminal; elsewhere, a line now and then."""
    columns = (
        SpinnerColumn(),
        BarColumn(24),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    logged = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=1)

        def update(fraction: float, description: str) -> None:
            nonlocal logged
            progress.update(task, completed=fraction, description=description)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                say(f"{time.strftime('%H:%M:%S')} {description}")

        yield update
