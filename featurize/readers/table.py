"""Columns of cells, from whatever format, and how the study's settings pick among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qtlbench.errors import FeatureError, did_you_mean, some
from qtlbench.featurize.examples import clean_text, plain
from qtlbench.featurize.settings import Column


@dataclass
class Table:
    name: str
    headings: list[str]  # empty strings where there are none
    columns: list[Any]  # each a list, a polars Series or a numpy array
    numbers: Sequence[int]  # of each row, as the user's editor shows them
    unit: str = "row"  # or "line"
    notes: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.name} {self.unit} {self.numbers[row]}"

    def has(self, column: Column) -> bool:
        return (
            column < len(self.columns) if isinstance(column, int) else bool(positions(self.headings, column))
        )

    def position(self, column: Column, setting: str) -> int:
        if isinstance(column, int):
            if column >= len(self.columns):
                raise FeatureError(
                    f"data.{setting} is {column}, but {self.name} has only the columns 0 to "
                    f"{len(self.columns) - 1}. Check it, and data.separator."
                )
            return column
        found = positions(self.headings, column)
        if len(found) > 1:
            raise FeatureError(
                f"{self.name} has {len(found)} columns named {column!r}. "
                f"Set data.{setting} to the position of one: {some(found)}."
            )
        if not found:
            raise FeatureError(
                f"{self.name} has no column {column!r} (data.{setting})."
                f"{did_you_mean(column, self.headings)} Its columns are "
                f"{some(map(repr, self.headings), 12)}. "
                "If it has no header, give positions from 0."
            )
        return found[0]

    def cells(self, column: Column, setting: str) -> list[str]:
        """A column as text. Only a cell with nothing in it is empty: "NA" is a word like any other."""
        cells = []
        for row, value in enumerate(self.columns[self.position(column, setting)]):
            if isinstance(value, bytes):
                value = value.decode(errors="replace")
            if not isinstance(value, str) and hasattr(value, "__len__"):
                raise FeatureError(
                    f"{self.place(row)}: data.{setting} must be one value, not a list or object."
                )
            cells.append("" if value is None or value != value else clean_text(str(value)))
        return cells


def positions(headings: Sequence[str], name: str) -> list[int]:
    """Where a name stands. Case and spacing count only between headings that differ in nothing else."""
    exact = [i for i, heading in enumerate(headings) if heading == name]
    return exact or [i for i, heading in enumerate(headings) if plain(heading) == plain(name)]
