"""From the rows of a CSV file or a spreadsheet to a table: where the header is, and what is not data."""

import polars as pl

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import dropped
from qtlbench.featurize.labels import GAPS
from qtlbench.featurize.readers.table import Roles, Table, count_names

MOST_TITLE_ROWS = 100


def to_table(name: str, rows: pl.DataFrame, roles: Roles, header: bool | None, separator: str) -> Table:
    """`rows` has each row's "number" and its list of "cells". A spreadsheet's `separator` is empty."""
    rows = rows.filter(pl.col("cells").list.join("").str.contains(r"\S"))
    if rows.is_empty():
        raise FeatureError(f"{name} is empty.")
    top = [[_unquoted(cell.strip()) for cell in row] for row in rows["cells"].head(MOST_TITLE_ROWS).to_list()]
    start, has_header = _find_start(rows, top, roles, header)
    headings, body = top[start] * has_header, rows[start + has_header :]
    table = Table(name, headings, [], [], "line" if separator else "row")
    first = f"{table.unit} {rows['number'][start]}"
    table.notes += [f"{name}: passed over the title above {first}."] * bool(start)
    table.notes += [f"{name}: {first} is taken as the header (data.header)."] * (
        has_header and not roles.names()
    )
    if len(headings) > 1:
        repeats = pl.all_horizontal(
            _cell(i).str.strip_chars("\ufeff'") == h for i, h in enumerate(headings[:10])
        )
        places = [f"{name} {table.unit} {number}" for number in body.filter(repeats)["number"]]
        table.notes += dropped(places, "that repeated the header")
        body = body.filter(~repeats)
    table.numbers = body["number"].to_list()
    _fill_columns(table, body, roles, separator)
    return table


def _cell(position: int) -> pl.Expr:
    return (
        pl.col("cells")
        .list.get(position, null_on_oob=True)
        .fill_null("")
        .str.strip_chars()
        .alias(str(position))
    )


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace("''", "'") if cell[:1] == cell[-1:] == "'" else cell


def _find_start(
    rows: pl.DataFrame, top: list[list[str]], roles: Roles, header: bool | None
) -> tuple[int, bool]:
    """The index of the table's first row, below any title, and whether that row is a header."""
    matches = [count_names(row, roles.names()) for row in top]
    if max(matches) and header is not False:
        return matches.index(max(matches)), True
    filled = [sum(map(bool, row)) for row in top]
    width = max(filled[::-1], key=filled.count)
    start = next(i for i, count in enumerate(filled) if count >= max(min(width, 2), width // 2))
    if header is not None:
        return start, header
    if {"label", "class", "target"} & set(map(str.lower, top[start])) or top[start][:4] == list("0123"):
        return start, True  # its other headings may be numbers
    # Data is numbers and values that recur. It begins with the first row that mostly is.
    label = [roles.label] if isinstance(roles.label, int) and roles.text else []
    columns = rows[start:].select(_cell(i).str.to_lowercase() for i in label or range(min(len(top[-1]), 50)))
    usual = (pl.all().is_duplicated() & (pl.all() != "")) | (
        pl.all().str.contains(r"^[-+\d.,'e]*\d'?$") & (not label)
    )
    telling = [
        column.name for column in columns.select(usual) if 4 * column.sum() >= 3 * (len(column) - 1) > 0
    ]
    votes = (
        columns.select(telling).select(pl.mean_horizontal(usual | pl.all().is_in(GAPS)) > 0.5)
        if telling
        else None
    )
    above = top[start:][: votes.to_series().arg_max()] if votes is not None else []
    # The header is the last row above it that is made of short names.
    brief = [i for i, row in enumerate(above) if all(len(cell.split()) <= 3 for cell in row)]
    return start + max(brief, default=0), bool(above or roles.names())


def _fill_columns(table: Table, body: pl.DataFrame, roles: Roles, separator: str) -> None:
    needed = max((column + 1 for column in roles.columns() if isinstance(column, int)), default=1)
    cells, lengths, room = body["cells"], body["cells"].list.len(), len(table.headings)
    enough = lengths.filter(lengths >= max(needed, 2))
    # Separators in a text add cells to most rows, so among texts the shortest row is the truest.
    width = room or min(enough if roles.text else enough.mode(), default=max(lengths, default=0))
    columns, headings = body.select(map(_cell, range(width))).get_columns(), table.headings or [""] * width
    spare = len(body) // 2 if roles.text else 0  # a nameless last column with so few cells is none
    while width > needed and not headings[width - 1] and (columns[width - 1] != "").sum() <= spare:
        width -= 1
    # Single quotes are the file's way of marking cells where they enclose every cell of a column.
    table.columns = [
        pl.Series(map(_unquoted, c), dtype=pl.String) if c.str.contains("^('.*')?$").all() else c
        for c in columns[:width]
    ]
    table.headings, spilt = headings[:width], cells.list.slice(width).list.join("").str.contains(r"\S")
    table.ragged = (spilt | lengths.is_between(2, width - 1)).arg_true().to_list()
    if not (spilt.any() and roles.text and all(map(table.has, roles.text))):
        return
    places = some(map(table.place, spilt.arg_true()), 3)
    if not separator:
        table.notes.append(f"Passed over cells beyond the last column: {places}.")
        return
    # A text with unquoted separators runs on into further cells. Only the last column can be mended,
    # and with a third column the extra separator could belong to that one instead.
    mendable = [table.position(column, "text") for column in roles.text] == [width - 1]
    if (unclear := spilt & (((lengths > room) & (width > 2)) | (not mendable))).any():
        raise FeatureError(
            f"{table.place(unclear.arg_true()[0])} has more cells than the table's {width} columns. "
            f"Put a text that holds {separator!r} in quotes."
        )
    whole = cells.list.slice(width - 1).list.join(separator).str.strip_chars_end(f"{separator} ")
    table.columns[-1] = whole.zip_with(spilt, table.columns[-1])
    table.notes.append(f"Joined {spilt.sum():,} texts that had spilt into further columns: {places}.")
