"""The errors of this package."""

from collections.abc import Iterable
from difflib import get_close_matches


class HeadError(ValueError):
    """A head, circuit or simulator that cannot be used as asked."""


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    """A message for a misspelt name, with the nearest valid choice."""
    valid = list(choices)
    nearest = get_close_matches(name.lower(), valid, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(valid)}."
