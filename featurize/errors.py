"""The errors of this package."""

from collections.abc import Iterable
from difflib import get_close_matches


class FeatureError(ValueError):
    """Data or a backbone that cannot be used as asked."""


class FeaturesMissing(FeatureError):
    """The features were never made, or no longer match their source."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(name, list(choices), n=1, cutoff=0.6)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of many names, for a message."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(name if len(name) <= 120 else name[:117] + "..." for name in listed[:most]) + more


def first_line(error: BaseException) -> str:
    """What a library's error says, without the advice that follows it."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".:")
