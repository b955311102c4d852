"""The axes of a grid, as people type them: one value, a list, or text such as "1-4, 8"."""

import math
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from qtlbench.heads.catalogue import DEFAULT_DEPTH, DEFAULT_INIT_SCALE, MAX_DEPTH, MAX_QUBITS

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


def _whole_numbers(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    numbers: list[Any] = []
    for item in as_list([re.sub(_DASH, "-", item) if isinstance(item, str) else item for item in items]):
        numbers += _span(item) if isinstance(item, str) else [item]
    return numbers


def _span(text: str) -> range:
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text)
    if not match:
        raise ValueError(f'{text!r} is not a whole number or a range; write, for example, "1-4, 8"')
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise ValueError(f"the range {text} runs backwards; write {last}-{first}")
    if last - first >= MAX_SEEDS:
        raise ValueError(f"the range {text} holds more than {MAX_SEEDS:,} values")
    return range(first, last + 1)


def _seeds(value: Any) -> list[Any]:
    """A lone number is a count; a list or a range names the seeds."""
    if type(value) is int or (isinstance(value, str) and value.strip().isdecimal()):
        if not 1 <= int(value) <= MAX_SEEDS:
            raise ValueError(f"the number of seeds must be 1 to {MAX_SEEDS:,}")
        return list(range(int(value)))
    return _whole_numbers(value)


def _angles(value: Any) -> list[Any]:
    return [math.pi if str(item).lower() in ("pi", "π") else item for item in as_list(value)]


_Value = TypeVar("_Value")
Axis = Annotated[
    tuple[_Value, ...], Field(min_length=1), AfterValidator(lambda values: tuple(dict.fromkeys(values)))
]
_Ranges = BeforeValidator(_whole_numbers)


class GridBlock(BaseModel):
    """The study file's [grid], or one of its [[grid]] blocks."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    heads: Annotated[Axis[str], BeforeValidator(as_list)] = ("linear", "classical", "encoding-only", "ry")
    qubits: Annotated[Axis[Annotated[int, Field(ge=0, le=MAX_QUBITS)]], _Ranges] = (2, 4, 8)
    seeds: Annotated[Axis[Annotated[int, Field(ge=0, lt=2**31)]], BeforeValidator(_seeds)] = tuple(range(6))
    depth: Annotated[Axis[Annotated[int, Field(ge=0, le=MAX_DEPTH)]], _Ranges] = (DEFAULT_DEPTH,)
    init_scale: Annotated[Axis[Annotated[float, Field(ge=0)]], BeforeValidator(_angles)] = (
        DEFAULT_INIT_SCALE,
    )
    simulator: str = "auto"
