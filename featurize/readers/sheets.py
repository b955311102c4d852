"""From the rows of a CSV file or a spreadsheet to a table: where the header is, and what is not data."""

import polars as pl

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import dropped, plain
from qtlbench.featurize.labels import GAPS, LABEL_HEADINGS
from qtlbench.featurize.readers.table import Roles, Table, positions

MOST_TITLE_ROWS = 100
_MOST_SEARCHED = 50  # columns, for signs of a header


def to_table(
    name: str, rows: pl.DataFrame, roles: Roles, header: bool | None, separator: str | None
) -> Table:
    """`rows` has each row's "number" and its list of "cells". `separator` is None for a spreadsheet."""
    rows = rows.filter(pl.col("cells").list.join("").str.contains(r"\S"))
    if rows.is_empty():
        raise FeatureError(f"{name} is empty.")
    start, has_header = _find_start(rows["cells"], roles, header)
    table = Table(name, [], [], [], "line" if separator else "row")
    if start:
        table.notes.append(f"{name}: passed over the title above {table.unit} {rows['number'][start]}.")
    if has_header and not roles.names():
        table.notes.append(
            f"{name}: {table.unit} {rows['number'][start]} is taken as the header (data.header)."
        )
    headings = _top(rows["cells"])[start] if has_header else []
    body = rows[start + has_header :]
    if len(headings) > 1:
        same = (_cell(i).str.strip_chars("\ufeff'") == heading for i, heading in enumerate(headings[:10]))
        repeats = body.select(pl.all_horizontal(same)).to_series()
        places = [f"{name} {table.unit} {number}" for number in body["number"].filter(repeats)]
        table.notes += dropped(places, "that repeated the header")
        body = body.filter(~repeats)
    table.numbers = body["number"].to_list()
    _fill_columns(table, body, headings, roles, separator)
    return table


def _cell(position: int) -> pl.Expr:
    return pl.col("cells").list.get(position, null_on_oob=True).fill_null("").str.strip_chars()


def _top(cells: pl.Series) -> list[list[str]]:
    top = [[(cell or "").strip() for cell in row] for row in cells.head(MOST_TITLE_ROWS).to_list()]
    return [[cell[1:-1] if cell[:1] == cell[-1:] == "'" else cell for cell in row] for row in top]


def _find_start(cells: pl.Series, roles: Roles, header: bool | None) -> tuple[int, bool]:
    """The index of the table's first row, below any title, and whether that row is a header."""
    top, names = _top(cells), roles.names()
    matches = [sum(bool(positions(row, name)) for name in names[:10]) for row in top]
    if max(matches) and header is not False:
        return matches.index(max(matches)), True
    filled = [sum(map(bool, row)) for row in top]
    usual = max(filled[::-1], key=filled.count)
    start = next(i for i, count in enumerate(filled) if count >= max(min(usual, 2), usual // 2))
    if header is not None:
        return start, header
    if len(top[start]) > 3 and top[start] == list(map(str, range(len(top[start])))):  # as pandas writes it
        return start, True
    known = [roles.label] if isinstance(roles.label, int) and roles.text else []
    columns = known or {*range(min(usual, _MOST_SEARCHED)), max(map(len, top)) - 1}
    odd = {i: found for i in columns if (found := _odd_cells(cells[start:], i)) is not None}
    headers = [
        row
        for row in sorted({row for found in odd.values() for row in found})
        if 2 * len(signs := [i for i in odd if row in odd[i]]) >= len(odd)
        or any(plain(top[start + row][i]) in LABEL_HEADINGS for i in signs)
    ]
    if not headers:
        return start, bool(names)
    # The header is the last of them that is made of short names; what is above it is a title.
    brief = [row for row in headers if all(len(cell.split()) <= 3 for cell in top[start + row])]
    return start + (brief[-1] if brief else headers[0]), True


def _odd_cells(cells: pl.Series, position: int) -> list[int] | None:
    """In a column of numbers or of recurring values, the words above the first of those. Otherwise None."""
    column = cells.to_frame().select(_cell(position).str.to_lowercase()).to_series()
    signs = column.is_duplicated() & (column != ""), column.str.contains(r"^[-+\d.,' ]+(e[-+]?\d+)?$")
    usual = next((sign for sign in signs if sign.any() and 4 * sign.sum() >= 3 * (len(column) - 1)), None)
    if usual is None:
        return None
    above = column.head(min(usual.arg_max() or 0, MOST_TITLE_ROWS // 2))
    return [row for row, cell in enumerate(above) if cell not in GAPS and not signs[1][row]]


def _fill_columns(
    table: Table, body: pl.DataFrame, headings: list[str], roles: Roles, separator: str | None
) -> None:
    needed = max((column + 1 for column in roles.columns() if isinstance(column, int)), default=1)
    lengths = body["cells"].list.len()
    enough = lengths.filter(lengths >= max(needed, 2))
    # Separators in a text add cells to most rows, so among texts the shortest row is the truest.
    room = len(headings) or (enough if roles.text else enough.mode()).min() or lengths.max() or 0
    columns = body.select(_cell(i).alias(str(i)) for i in range(room)).get_columns()  # type: ignore[arg-type]
    headings = headings or [""] * len(columns)
    spare = len(body) // 2 if roles.text else 0  # a nameless last column with so few cells is none
    while len(columns) > needed and not headings[len(columns) - 1] and (columns[-1] != "").sum() <= spare:
        columns.pop()
    width = len(columns)
    table.headings, table.columns = headings[:width], list(map(_without_single_quotes, columns))
    spilt = body["cells"].list.slice(width).list.join("").str.contains(r"\S")
    table.ragged = (spilt | ((lengths < width) & (lengths > 1))).arg_true().to_list()
    if not spilt.any() or not roles.text or not all(map(table.has, roles.text)):
        return
    rows = spilt.arg_true().to_list()
    places = some(map(table.place, rows), 3)
    if separator is None:
        table.notes.append(f"Passed over cells beyond the last column: {places}.")
        return
    # A text with unquoted separators runs on into further cells. Only the last column can be mended,
    # and with a third column the extra separator could belong to that one instead.
    mendable = [table.position(column, "text") for column in roles.text] == [width - 1]
    texts = []
    for row, cells in zip(rows, body["cells"].filter(spilt).to_list(), strict=True):
        if not mendable or (width > 2 and len(cells) > len(headings)):
            raise FeatureError(
                f"{table.place(row)} has more cells than the table's {width} columns. "
                f"Put a text that holds {separator!r} in quotes."
            )
        texts.append(separator.join(cells[width - 1 : max(i for i, c in enumerate(cells) if c.strip()) + 1]))
    table.columns[-1].scatter(rows, texts)
    table.notes.append(f"Joined {len(rows):,} texts that had spilt into further columns: {places}.")


def _without_single_quotes(column: pl.Series) -> pl.Series:
    """They are the file's way of marking cells only where they enclose every cell of a column."""
    if (column.str.starts_with("'") | (column == "")).all() and column.str.contains(r"(?s)^('.*')?$").all():
        return column.str.replace(r"(?s)^'(.*)'$", "$1").str.replace_all("''", "'", literal=True)
    return column
