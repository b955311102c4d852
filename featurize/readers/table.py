"""Columns of cells, from whatever format, and how a study's settings pick among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import polars as pl

from qtlbench.errors import FeatureError, did_you_mean, some
from qtlbench.featurize.examples import clean_text, plain
from qtlbench.featurize.settings import Column


@dataclass(frozen=True)
class Roles:
    """What a study says of a table's columns, under the names of the [data] keys."""

    text: tuple[Column, ...] = ()
    label: Column | None = None
    split: Column | None = None
    group: Column | None = None
    image: str | None = None
    features: tuple[Column, ...] = ()
    categorical: tuple[Column, ...] = ()

    def columns(self) -> list[Column]:
        named = (*self.text, self.label, self.split, self.group, self.image, *self.features)
        return [column for column in named if column is not None]

    def names(self) -> list[str]:
        """The headings that a header must hold."""
        return [column for column in self.columns() if isinstance(column, str)]


@dataclass(frozen=True)
class Format:
    """How to read a file that does not speak for itself, under the names of the [data] keys."""

    header: bool | None = None
    separator: str | None = None
    quote: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass
class Table:
    name: str
    headings: list[str]  # empty strings where there are none
    columns: list[pl.Series]
    numbers: Sequence[int]  # of each row, as the user's editor shows them
    unit: str = "row"  # or "line"
    notes: list[str] = field(default_factory=list)
    ragged: list[int] = field(default_factory=list)  # rows whose cells do not line up with the columns

    def place(self, row: int) -> str:
        return f"{self.name} {self.unit} {self.numbers[row]}"

    @cached_property
    def _namesakes(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for position, heading in enumerate(self.headings):
            found.setdefault(plain(heading), []).append(position)
        return found

    def _find(self, name: str) -> list[int]:
        """Case and spacing count only between headings that differ in nothing else."""
        alike = self._namesakes.get(plain(name), [])
        return [position for position in alike if self.headings[position] == name] or alike

    def has(self, column: Column) -> bool:
        return column < len(self.columns) if isinstance(column, int) else bool(self._find(column))

    def column_at(self, position: int) -> Column:
        """What a study file calls this column: its heading, if that is its own."""
        heading = self.headings[position]
        return heading if heading and self._find(heading) == [position] else position

    def position(self, column: Column, setting: str) -> int:
        if isinstance(column, int):
            if column >= len(self.columns):
                raise FeatureError(
                    f"data.{setting} is {column}, but {self.name} has only the columns 0 to "
                    f"{len(self.columns) - 1}. Check it, and data.separator."
                )
            return column
        found = self._find(column)
        if len(found) > 1:
            raise FeatureError(
                f"{self.name} has {len(found)} columns named {column!r}. "
                f"Set data.{setting} to the position of one: {some(found)}."
            )
        if not found and not any(self.headings):
            raise FeatureError(f"{self.name} has no header, so set data.{setting} to a position from 0.")
        if not found:
            raise FeatureError(
                f"{self.name} has no column {column!r} (data.{setting})."
                f"{did_you_mean(column, self.headings)} Its columns are "
                f"{some(map(repr, self.headings), 12)}. "
                "If it has no header, give positions from 0."
            )
        return found[0]

    def matching(self, pattern: Column, setting: str) -> list[int]:
        """The positions of a column, or of all that fit a pattern such as "marker *"."""
        if isinstance(pattern, int) or self.has(pattern):
            return [self.position(pattern, setting)]
        found = [i for i, heading in enumerate(self.headings) if fnmatchcase(plain(heading), plain(pattern))]
        return found or [self.position(pattern, setting)]

    def cells(self, column: Column, setting: str) -> list[str]:
        """A column as text. Only a cell with nothing in it is empty: "NA" is a word like any other."""
        cells = []
        for row, value in enumerate(self.columns[self.position(column, setting)].to_list()):
            if isinstance(value, bytes):
                value = value.decode(errors="replace")
            if not isinstance(value, str) and hasattr(value, "__len__"):
                raise FeatureError(
                    f"{self.place(row)}: data.{setting} must be one value, not a list or object."
                    + (f" {MULTI_LABEL}" if setting == "label" else "")
                )
            cells.append("" if value is None or value != value else clean_text(str(value)))
        return cells


MULTI_LABEL = (
    "Multi-label data, with several labels an example, is not supported: keep one label, "
    "or give one-hot labels as the class's number."
)


def count_names(cells: Sequence[str], names: Sequence[str]) -> int:
    """How many of the names a row holds, as a header would."""
    return len(set(map(plain, cells)) & set(map(plain, names)))


def is_nested(column: pl.Series) -> bool:
    """Whether its cells are lists or objects, and not single values."""
    return column.dtype.is_nested() or column.dtype == pl.Object


def as_column(values: Sequence[object] | np.ndarray) -> pl.Series:
    """An array, or Python values of any mix of types."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    values = values.tolist() if isinstance(values, np.ndarray) else values
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({float}, {int, float}):
        return pl.Series(values, dtype=pl.Float64)
    if any(hasattr(kind, "__len__") and not issubclass(kind, str | bytes) for kind in kinds):
        return pl.Series(values, dtype=pl.Object)
    texts = (value.decode(errors="replace") if isinstance(value, bytes) else value for value in values)
    return pl.Series([None if text is None else clean_text(str(text)) for text in texts], dtype=pl.String)
