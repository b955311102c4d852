"""A table of text, as the page and LaTeX set it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from qtlbench.analysis.report.formats import axis_value
from qtlbench.analysis.statistics.results import Results, Variant
from qtlbench.sweeps.axes import AXES

Cell = Callable[[Any], object]
Columns = Mapping[str, Cell]


@dataclass(frozen=True)
class TextTable:
    file: str  # the CSV file that holds its numbers
    header: list[str]
    rows: list[list[str]]
    names: int  # the first columns, which say what a row is about
    numeric: list[bool]


def tabulate(
    file: str, items: Iterable[Any], names: Columns, numbers: Columns, remarks: Columns | None = None
) -> TextTable:
    """A column with nothing in it is dropped."""
    rows = list(items)
    columns = [
        (title, kind, ["" if (value := cell(row)) is None else str(value) for row in rows])
        for kind in (names, numbers, remarks or {})
        for title, cell in kind.items()
    ]
    columns = [column for column in columns if any(column[2])]
    return TextTable(
        file,
        [title for title, _, _ in columns],
        [list(row) for row in zip(*(cells for _, _, cells in columns), strict=True)],
        sum(kind is names for _, kind, _ in columns),
        [kind is numbers for _, kind, _ in columns],
    )


def name_columns(results: Results, variant_of: Callable[[Any], Variant]) -> Columns:
    def value(axis: str) -> Cell:
        return lambda item: axis_value(own[axis]) if axis in (own := variant_of(item).setting) else None

    return {"head": lambda item: variant_of(item).head, **{AXES[a].word: value(a) for a in results.axes}}


def scoring_columns(variant_of: Callable[[Any], Variant], noisy: bool) -> Columns:
    def trained(item: Any) -> str | None:
        scoring = variant_of(item).scoring
        return (
            None if not noisy else "without noise" if scoring and scoring.noiseless_training else "under it"
        )

    def shots(item: Any) -> str:
        scoring = variant_of(item).scoring
        return f"{scoring.shots:,}" if scoring and scoring.shots else "exact"

    return {"trained": trained, "shots": shots}
