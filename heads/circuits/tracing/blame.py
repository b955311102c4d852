"""Why a function has no trace, and the line of the user's code that is the cause."""

import inspect
import sys
import traceback
from collections.abc import Callable
from types import FrameType

from qtlbench.errors import HeadError, first_line

_LIBRARIES = {
    "autograd",
    "autoray",
    "numpy",
    "pennylane",
    "scipy",
    "torch",
    "qtlbench",
    *sys.stdlib_module_names,
}


class Untraceable(Exception):
    """PennyLane can run the function, but no one description says what it does."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(cause, place)
        self.cause, self.place = cause, place

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


class ValueRead(Untraceable):
    """The function turned an input or a weight into a plain number or array."""


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _is_users(frame: FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__"))


def current_line() -> str:
    """The line of the user's code that is running now."""
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}" if frame else ""


def failing_line(error: BaseException) -> str:
    """The last line of the user's code that the error passed through, if any."""
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_users(frame)]
    return f"{frames[-1][0].f_code.co_filename}, line {frames[-1][1]}" if frames else ""


def failure(error: BaseException, place: str) -> HeadError:
    """One line for an error of the user's code. `place` stands in where it passed through none of it."""
    where = failing_line(error) or place
    return HeadError(f"Your circuit fails ({where}): {type(error).__name__}: {first_line(error)}")


def first_line_of(function: Callable[..., object]) -> str:
    while hasattr(function, "func"):  # a QNode or a partial
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else type(function).__name__
