"""Every error that a user may meet, and the pieces of their messages."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user can mend. It is shown as a message, with no traceback."""


class StudyError(InputError):
    """A file of settings or an option that cannot be used as given."""


class FeatureError(InputError):
    """Data or a backbone that cannot be used as asked."""


class FeaturesMissing(FeatureError):
    """The features were never made, or no longer match their source."""


class HeadError(InputError):
    """A head, circuit or simulator that cannot be used as asked."""


class SweepError(InputError):
    """A grid, a store or a cluster that cannot be used as asked."""


class ReportError(InputError):
    """Runs from which no report can be made, or a folder that cannot take one."""


class SweepFailed(RuntimeError):
    """Work that was rightly asked for and did not get done."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def did_you_mean(name: str, choices: Iterable[str], likeness: float = 0.6) -> str:
    nearest = get_close_matches(name, list(choices), n=1, cutoff=likeness)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    """A message for a misspelt name, with the nearest valid choice."""
    valid = list(choices)
    return (
        f"Unknown {what} {name!r}.{did_you_mean(name.lower(), valid, 0.4)} Choose from: {', '.join(valid)}."
    )


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of many names, for a message."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(name if len(name) <= 120 else name[:117] + "..." for name in listed[:most]) + more


def first_line(error: BaseException) -> str:
    """What a library's error says, without the advice that follows it."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".:")
