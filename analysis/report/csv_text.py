"""CSV in which users' text stays text."""

import polars as pl
import polars.selectors as cs


def csv_text(table: pl.DataFrame) -> str:
    return table.with_columns(_as_text(cs.string())).write_csv()


def _as_text(column: pl.Expr) -> pl.Expr:
    """An apostrophe keeps a spreadsheet from reading a name as a formula. A class called -1 is none."""
    is_number = column.str.contains(r"^[+-]?\d+(\.\d+)?$")
    guarded = column.str.replace(r"^(\s*[=+@-]|[\t\r])", "'${1}")
    return pl.when(is_number).then(column).otherwise(guarded)
