"""Counts, ranges and estimated times, in words."""

from collections.abc import Iterable
from itertools import groupby


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def spans(numbers: Iterable[int], dash: str = "-") -> str:
    """As an axis is typed: [1, 2, 3, 8] gives "1-3, 8"."""
    parts = []
    for _, group in groupby(enumerate(sorted(set(numbers))), lambda item: item[1] - item[0]):
        row = [str(number) for _, number in group]
        parts += [f"{row[0]}{dash}{row[-1]}"] if len(row) > 2 else row
    return ", ".join(parts)


def roughly(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
