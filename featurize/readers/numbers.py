"""A column's cells as numbers or as categories, however people and spreadsheets write them."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from qtlbench.errors import FeatureError
from qtlbench.featurize.labels import GAPS

Place = Callable[[int], str]  # names the cell in a row

_TRUTHS = {"false": "0", "true": "1", "no": "0", "yes": "1"}
_FEW = 20  # so few different values may be codes: 1, 2, 3 and "4 or more"
# A number with something about it: $5, (3), 12 mg, 120/80.
QUANTITY = r"^[\p{Sc}(<>~]?\s*[-+\x{2212}]?[\d.,\s]*\d\s*([\p{Sc}%)-]|\s?\p{L}{1,5}|/\d+)?$"
_DATE = r"^(\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d\d?\.\d\d?\.\d{4}|\d\d?[ -]\p{L}{3,9}[ -]\d{2,4})([ T].*)?$"


def words(column: pl.Series) -> pl.Series:
    """The cells as text, the same from every format, and null where they are missing."""
    text = column.cast(pl.String).str.strip_chars().str.normalize("NFC")
    return text.set(text.str.to_lowercase().is_in(GAPS), None).str.replace(r"^(-?\d+)\.0+$", "$1")


def is_dates(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_temporal()
    dates = column.head(1000).str.contains(_DATE).sum()
    return dates > 0 and 2 * dates > words(column.head(1000)).count()


def decimal_mark(columns: Iterable[pl.Series]) -> str | None:
    """The mark that a table's unambiguous numbers use, if it holds commas and they agree."""
    written = [column for column in columns if column.dtype == pl.String]
    marks = set()
    for column in written if any(column.str.contains(",", literal=True).any() for column in written) else []:
        cells = words(column.head(1000))
        point, comma = (_written_with(cells, mark).count() for mark in ".,")
        if point != comma and 2 * max(point, comma) > cells.count():
            marks.add("." if point > comma else ",")
    return marks.pop() if len(marks) == 1 else None


def _written_with(cells: pl.Series, mark: str) -> pl.Series:
    """The numbers, if this is the decimal mark. The other mark, or a space, may part the thousands."""
    other = "," if mark == "." else r"\."
    cells = cells.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-", literal=True)
    grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{other} ']\d{{3}})+([{mark}]\d*)?$")
    cells = cells.str.replace_all(f"[{other} ']", "").zip_with(grouped, cells)
    return cells.set(cells.str.contains(other), None).str.replace(",", ".").cast(pl.Float64, strict=False)


def _parsed(column: pl.Series, mark: str | None, place: Place) -> tuple[pl.Series, pl.Series]:
    """The numbers, and the cells that are neither numbers nor missing; each null elsewhere."""
    numbers = column.cast(pl.Float64, strict=False) if column.dtype == pl.String and mark != "," else None
    if numbers is not None and not (numbers.has_nulls() and words(column.filter(numbers.is_null())).count()):
        return numbers, column.clear(len(column))  # as most columns are
    cells = column.cast(pl.String).str.strip_chars()
    cells = cells.set(cells.str.to_lowercase().is_in(GAPS), None)
    point, comma = _written_with(cells, "."), _written_with(cells, ",")
    unsure = ((point != comma) & cells.str.contains(",")).arg_true()
    if len(unsure) and point.count() == comma.count() and mark is None:
        row = unsure[0]
        raise FeatureError(
            f"{place(row)}: {cells[row]!r} may be {point[row]:g} or {comma[row]:g}. "
            'Set data.decimal to "." or ",".'
        )
    numbers = comma if (comma.count(), mark == ",") > (point.count(), mark != ",") else point
    others = cells.set(numbers.is_not_null(), None)
    truths = others.str.to_lowercase().replace_strict(_TRUTHS, default=None).cast(pl.Float64)
    if truths.count() == others.count() and numbers.drop_nulls().is_in([0.0, 1.0]).all():
        return numbers.fill_null(truths), others.clear(len(others))
    return numbers, others


def read_numbers(column: pl.Series, mark: str | None, place: Place, known: bool = False) -> np.ndarray | None:
    """float32, with NaN for a missing cell. None for categories, unless it is `known` to hold numbers."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        numbers = column.cast(pl.Float64)
    else:
        numbers, others = _parsed(column, mark, place)
        declared = isinstance(column.dtype, pl.Categorical | pl.Enum)
        if declared and not known and (others.count() or numbers.n_unique() > 2 + numbers.has_nulls()):
            return None
        if others.count():
            if not known and not _meant_as_numbers(numbers, others):
                return None
            row = others.is_not_null().arg_true()[0]
            cure = "" if known else ", or list the column in data.categorical if its values are categories"
            raise FeatureError(
                f"{place(row)}: {others[row][:60]!r} is not a number (cells like it: {others.count():,}). "
                f"Correct it or leave it empty{cure}."
            )
    values = numbers.fill_nan(None).cast(pl.Float32).to_numpy() + np.float32(0)  # -0.0 is 0.0
    if (endless := np.isinf(values)).any():
        row = int(endless.argmax())
        raise FeatureError(
            f"{place(row)}: {column[row]} is infinite or too large. Correct it or leave it empty."
        )
    return values


def _meant_as_numbers(numbers: pl.Series, others: pl.Series) -> bool:
    """Whether a column that mixes numbers and words is one of measurements, with mistakes in it."""
    numbers, others = numbers.drop_nulls(), others.drop_nulls()
    kinds, rows = numbers.n_unique() + others.n_unique(), len(numbers) + len(others)
    if kinds <= _FEW and others.is_duplicated().sum() >= max(2, rows / 20):
        return False
    quantities = others.filter(others.str.contains(QUANTITY))
    return 2 * (len(numbers) + len(quantities)) > rows or 2 * numbers.n_unique() > kinds
