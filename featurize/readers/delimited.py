"""CSV, TSV and their kin: from lines to rows of cells."""

import csv
import re
from itertools import islice
from pathlib import Path

import polars as pl

from qtlbench.errors import FeatureError
from qtlbench.featurize.files import read_text
from qtlbench.featurize.labels import label_key
from qtlbench.featurize.readers.sheets import MOST_TITLE_ROWS, to_table
from qtlbench.featurize.readers.table import Format, Roles, Table, count_names

csv.field_size_limit(2**31 - 1)


def read_delimited(path: Path, roles: Roles, form: Format) -> Table:
    text, notes = read_text(path, form.encoding)
    lines = pl.Series("cells", [text]).str.split("\n").explode()
    del text
    separator = form.separator or _separator(lines, roles.names()) or ("\t" if path.suffix == ".tsv" else ",")
    rows = split_rows(path.name, lines, separator, form.quote)
    table = to_table(path.name, rows, roles, form.header, separator)
    table.notes += notes
    if form.quote is None and roles.label is not None and table.has(roles.label):
        _check_spans(table, table.position(roles.label, "label"), rows, lines, separator)
    return table


def _separator(lines: pl.Series, names: list[str]) -> str | None:
    """The one that sets a study's column apart in the header, or else the one that fits the rows."""
    import clevercsv

    sample = list(filter(str.strip, lines.head(MOST_TITLE_ROWS)))
    for line, separator in ((line, s) for line in sample for s in "\t,;|" if s in line):
        if count_names([cell.strip("\"' ") for cell in line.split(separator)], names):
            return separator
    dialect = clevercsv.Detector().detect("\n".join(sample)[:20_000], delimiters=list("\t,;|"))
    return dialect.delimiter if dialect else None


def split_rows(name: str, lines: pl.Series, separator: str, quote: str | None) -> pl.DataFrame:
    """Each row's first line and cells, in the standard reading unless only another fits the whole file."""
    mark = '"' if quote is None else quote
    standard = _parsed(lines, separator, mark, None)
    others: list[tuple[str, str | None]] = [(mark, "\\")] * lines.str.contains(
        f"\\{mark}", literal=True
    ).any()
    if quote is None:  # where most rows have quotes, they do mean something
        stray = 2 * lines.str.contains(f'(^|{re.escape(separator)}) *"').sum() < len(lines)
        others += [("", None)] * stray + [("'", None)]
    for reading in [None, *others]:
        rows = _parsed(lines, separator, *reading) if reading else standard
        if not isinstance(rows, int) and _even(rows):
            return rows
    if isinstance(standard, int):
        raise FeatureError(
            f"{name} line {standard}: a cell opens with {mark} and is not closed properly. Put the cell in "
            'quotes and double those inside it, or set data.quote = "" if quotes mean nothing in this file.'
        )
    return standard


def _parsed(lines: pl.Series, separator: str, quote: str, escape: str | None) -> pl.DataFrame | int:
    """The rows, or the line of the first that breaks the rules of quoting."""
    if not quote or not lines.str.contains(quote, literal=True).any():
        return lines.str.split(separator).to_frame("cells").with_row_index("number", 1)
    # Where every separator has a space after it, the space is layout, and a quote may follow it.
    padded = 2 * lines.str.contains("^([^{0}]*{0} )+[^{0}]*$".format(re.escape(separator))).sum() > len(lines)
    dialect = {"delimiter": separator, "quotechar": quote, "escapechar": escape, "skipinitialspace": padded}
    reader = csv.reader((f"{line}\n" for line in lines), strict=True, **dialect)  # type: ignore[arg-type]
    starts, batches = [1], []
    try:
        while starts[-1] <= len(lines):  # in batches, so that few cells at a time are Python objects
            batch = []
            for cells in islice(reader, 2000):
                batch.append(cells)
                starts.append(reader.line_num + 1)
            batches.append(pl.Series(batch, dtype=pl.List(pl.String)))
    except csv.Error:
        return starts[-1]
    return pl.DataFrame({"number": starts[:-1], "cells": pl.concat(batches)})


def _even(rows: pl.DataFrame) -> bool:
    """Whether all rows below any title have as many cells as each other."""
    cells = rows["cells"]
    lengths = cells.list.len().filter((cells.list.len() > 1) | cells.list.first().str.contains(r"\S"))
    return lengths.is_empty() or lengths[lengths.index_of(lengths.mode().min()) :].n_unique() == 1


def _check_spans(table: Table, label: int, rows: pl.DataFrame, lines: pl.Series, separator: str) -> None:
    """Two stray quotes can pass for one cell of several lines. Then each of those lines has a label."""
    labels = {
        form.format(label_key(cell))
        for cell in table.columns[label].unique()
        if cell
        for form in ("{}", '"{}"')
    }
    width = len(table.columns)
    bounds = rows.select(first="number", last=pl.col("number").shift(-1, fill_value=len(lines) + 1) - 1)
    for first, last in bounds.filter(pl.col("last") > pl.col("first")).iter_rows():
        joined = [line.split(separator) for line in lines[first - 1 : last] if line.strip()]
        if all(
            len(c) >= width and labels & {label_key(c[label]), label_key(c[label - width])} for c in joined
        ):
            raise FeatureError(
                f"{table.name} lines {first} to {last} look like separate rows, but quotes join them. "
                """Set data.quote = "" if quotes mean nothing in this file, or to '"' if it is one row."""
            )
