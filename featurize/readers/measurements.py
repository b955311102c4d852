"""The numbers of each row, for backbone.model = "none": a ready-made vector, or a table's measurements."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from qtlbench.errors import FeatureError
from qtlbench.featurize.examples import TableColumn
from qtlbench.featurize.readers.numbers import QUANTITY, Place, decimal_mark, is_dates, read_numbers, words
from qtlbench.featurize.readers.table import Table, is_nested
from qtlbench.featurize.settings import Column

MOST_CATEGORIES = 1000
AN_ID, ROW_NUMBERS, FREE_TEXT, EMPTY = "an id", "row numbers", "names or free text", "empty"
_ROW_HEADING = re.compile(r"(index|idx|row ?(no|num|number|names)?|unnamed 0|index level 0)")
_ID_HEADING = re.compile(
    r"(.* )?(id|uuid|guid|mrn)|id .*|(sample|record|case) ?(id|no|nr|number|code( number)?)?"
    r"|(patient|subject|participant|person|user|customer) ?(id|no|nr|num|number|code|name)?"
)


def why_no_feature(table: Table, position: int) -> str | None:
    """What a column is, if it tells rows apart and measures nothing, or cannot be made into numbers."""
    column = table.columns[position]
    if is_nested(column) or column.dtype == pl.Binary:
        return "lists or objects"
    if is_dates(column):
        return "dates"
    heading = re.sub(r"(?<=[a-z])(?=I[dD]$)|[\W_]+", " ", table.headings[position]).strip().lower()
    if _mostly(column.head(1000).cast(pl.String), r"^-?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?$"):
        return None  # fractions are measured
    cells = words(column).drop_nulls()
    rows, kinds = len(cells), cells.n_unique()
    if not rows:
        return EMPTY
    if _ID_HEADING.fullmatch(heading) and kinds > (20 if heading in ("case", "sample", "record") else 2):
        return AN_ID
    if _mostly(cells, r"^-?\d+$"):
        return _why_not_counts(cells, heading, position == 0)
    numbered = (
        _mostly(cells, r"^[\p{L}#]\S* ?\S*\d\S*$|^\p{L}\d")
        and cells.str.replace_all(r"\d+", "").n_unique() == 1
    )
    if kinds >= 15 and (numbered or _mostly(cells, r"^[[:xdigit:]-]{16,}$")):
        return AN_ID
    # Numbers with something about them are not left out: reading them names the first.
    varied = kinds > MOST_CATEGORIES or (2 * kinds > rows and kinds > 10)
    return FREE_TEXT if varied and not _mostly(cells, QUANTITY) else None


def _why_not_counts(cells: pl.Series, heading: str, first: bool) -> str | None:
    """The same for a column that is mostly whole numbers."""
    rows, kinds = len(cells), cells.n_unique()
    if cells.filter(~cells.str.contains(QUANTITY)).n_unique() > max(10, kinds / 20):  # as tickets are
        return FREE_TEXT
    whole = cells.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if kinds == len(whole) == rows >= 10 and (np.ptp(whole) < 1.1 * rows or _ROW_HEADING.fullmatch(heading)):
        return ROW_NUMBERS
    return AN_ID if first and not heading and kinds > 0.9 * rows > 50 and whole.min() >= 1000 else None


def _mostly(cells: pl.Series, pattern: str) -> bool:
    return 2 * cells.head(1000).str.contains(pattern).sum() > len(cells.head(1000))


def read_measurements(
    tables: Sequence[Table],
    features: Sequence[Column],
    decimal: str | None,
    categorical: Sequence[Column] = (),
    known: Sequence[TableColumn] = (),
    unused: Sequence[int] = (),
) -> tuple[np.ndarray, tuple[TableColumn, ...]]:
    """(rows of all the tables, features) in float32, and what each column is: `known`, where that is given.

    The rows `unused`, such as a row of totals with no label, are left empty.
    """
    for table in tables:
        if table.ragged:
            raise FeatureError(
                f"{table.place(table.ragged[0])} does not have the table's {len(table.columns)} cells. "
                "Give a missing value an empty cell, and put a value that holds the separator in quotes."
            )
    first = tables[0]
    codes = {i for pattern in categorical for i in first.matching(pattern, "categorical")}
    mark = decimal or decimal_mark(first.columns[first.position(name, "features")] for name in features)
    matrix = np.empty((len(features), sum(len(table.numbers) for table in tables)), np.float32)
    columns = []
    for index, name in enumerate(features):
        cells, place = _stacked(tables, name)
        if unused:
            cells = cells.set(pl.int_range(len(cells), eager=True).is_in(unused), None)
        categories = known[index].categories if known else None
        coded = categories is not None or first.position(name, "features") in codes
        numbers = None if coded else read_numbers(cells, mark, place, bool(known))
        if numbers is None:
            numbers, categories = _coded(words(cells), name, categories)
        matrix[index] = numbers
        columns.append(TableColumn(str(name), categories))
    return np.ascontiguousarray(matrix.T), tuple(columns)


def _stacked(tables: Sequence[Table], name: Column) -> tuple[pl.Series, Place]:
    """One column of all the tables, and a way to name its cells."""
    parts = [table.columns[table.position(name, "features")] for table in tables]
    if any(is_nested(part) or part.dtype == pl.Binary or is_dates(part) for part in parts):
        raise FeatureError(
            f"The column {name!r} of {tables[0].name} holds dates, lists or objects. Leave it out of "
            "data.features, or turn it into numbers. A column of vectors must be the only one there."
        )

    def place(row: int) -> str:
        for table in tables:
            if row < len(table.numbers):
                break
            row -= len(table.numbers)
        return f"{table.place(row)}, column {name!r}"

    alike = len({part.dtype for part in parts}) == 1 and parts[0].dtype != pl.Null
    return pl.concat(parts if alike else [part.cast(pl.String) for part in parts]), place


def _coded(
    cells: pl.Series, name: Column, categories: tuple[str, ...] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each cell's index among the categories. One that is not among them gets the next index."""
    if categories is None:
        categories = tuple(cells.drop_nulls().unique().sort())
    if len(categories) > MOST_CATEGORIES:
        raise FeatureError(
            f"The column {name!r} has {len(categories):,} categories, and the limit is {MOST_CATEGORIES:,}. "
            "Leave it out of data.features."
        )
    codes = cells.cast(pl.Enum(categories), strict=False).to_physical().cast(pl.Float32)
    return codes.fill_null(len(categories)).set(cells.is_null(), None).to_numpy(), categories


def holds_vectors(column: pl.Series) -> bool:
    vector = _as_vector(column[0]) if is_nested(column) and len(column) else None
    return vector is not None and len(vector) > 1


def read_vectors(table: Table, column: Column) -> np.ndarray:
    """(rows, dimension) in float32, every value finite."""
    cells = table.columns[table.position(column, "features")]
    rows = cells.to_numpy() if isinstance(cells.dtype, pl.Array | pl.List) else cells.to_list()
    if not (isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf"):
        rows = [_as_vector(cell) for cell in rows]
        for row, vector in enumerate(rows):
            if vector is None:
                raise FeatureError(
                    f"{table.place(row)}: {column!r} must be a list of numbers, one list a row."
                )
            if len(vector) != len(rows[0]):
                raise FeatureError(
                    f"{table.place(row)}: the vector has length {len(vector)}, "
                    f"and the first has {len(rows[0])}."
                )
    with np.errstate(over="ignore"):
        vectors = np.array(rows, np.float32, order="C")
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise FeatureError(
            f"{table.place(int(finite.argmin()))}: the vector holds NaN or infinity "
            f"(rows like it: {(~finite).sum():,}). Correct or remove them."
        )
    return vectors


def _as_vector(cell: Any) -> np.ndarray | None:
    try:
        vector = np.asarray(cell)
    except ValueError:
        return None
    return vector if vector.ndim == 1 and vector.size and vector.dtype.kind in "biuf" else None
