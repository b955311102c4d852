"""From errors to short messages and an exit status."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from qtlbench.console import say
from qtlbench.errors import InputError, SweepFailed, is_disk_full


@dataclass
class Result:
    """The exit status so far, and what was said about it."""

    status: int = 0
    reason: str = ""
    raises: bool = False  # for a caller in Python, who gets the error itself

    def fail(self, status: int, reason: str) -> None:
        self.status, self.reason = max(self.status, status), f"{self.reason} {reason}".strip()

    @contextlib.contextmanager
    def watching(self, study: str | None = None) -> Iterator[None]:
        """Turn an error that the user can mend into a message and a status."""
        try:
            yield
        except (InputError, SweepFailed, OSError) as error:
            if self.raises:
                raise
            message = f"{study}: {_explained(error)}" if study else _explained(error)
            say(message, "red")
            self.fail(2 if isinstance(error, InputError) else 1, message)


def _explained(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    cure = " Free some space, and repeat the command." if is_disk_full(error) else ""
    return f"{error.strerror}{f': {error.filename}' if error.filename else ''}.{cure}"
