"""Lists of values as people type them: one value, a list, or text such as "1-4, 8"."""

import math
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field

MAX_SEEDS = 10_000
_DASH = r"\s*(?:[-\N{EN DASH}]|\.\.)\s*"


def as_list(value: Any) -> list[Any]:
    """One value, a list, or text with commas or spaces between values."""
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, bool) for item in items):
        raise ValueError("true and false are not values of this setting")
    return [
        part
        for item in items
        for part in (re.findall(r"[^\s,;]+", item) if isinstance(item, str) else [item])
    ]


def whole_numbers(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    numbers: list[Any] = []
    for item in as_list([re.sub(_DASH, "-", item) if isinstance(item, str) else item for item in items]):
        numbers += _span(item) if isinstance(item, str) else [item]
    return numbers


def _span(text: str) -> range:
    match = re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", text)
    if not match:
        raise ValueError(f'{text!r} is not a whole number or a range; write, for example, "1-4, 8"')
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise ValueError(f"the range {text} runs backwards; write {last}-{first}")
    if last - first >= MAX_SEEDS:
        raise ValueError(f"the range {text} holds more than {MAX_SEEDS:,} values")
    return range(first, last + 1)


def seed_numbers(value: Any) -> list[Any]:
    """A lone number is a count; a list or a range names the seeds."""
    if type(value) is int or (isinstance(value, str) and value.strip().isdecimal()):
        if not 1 <= int(value) <= MAX_SEEDS:
            raise ValueError(f"the number of seeds must be 1 to {MAX_SEEDS:,}")
        return list(range(int(value)))
    return whole_numbers(value)


def angles(value: Any) -> list[Any]:
    return [math.pi if str(item).lower() in ("pi", "π") else item for item in as_list(value)]


def words(value: Any) -> list[Any]:
    return [item.lower() if isinstance(item, str) else item for item in as_list(value)]


def row_counts(value: Any) -> list[Any]:
    """None stands for all rows."""
    return [None if item == "all" else item for item in words(value)]


_Value = TypeVar("_Value")
Distinct = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
Values = Annotated[tuple[_Value, ...], Field(min_length=1), Distinct]
