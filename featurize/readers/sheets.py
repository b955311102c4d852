"""From the rows of a CSV file or a spreadsheet to a table: where the header is, and what is not data."""

from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import dropped, plain
from qtlbench.featurize.labels import GAPS, label_key
from qtlbench.featurize.readers.table import Table, positions
from qtlbench.featurize.settings import DataSettings

MOST_TITLE_ROWS = 100
_MOST_SEARCHED = 50  # columns, for one of classes


class Record(NamedTuple):
    number: int  # of its first line, from 1
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def named_columns(data: DataSettings) -> list[str]:
    return [column for column in (*data.text, data.label, data.split) if isinstance(column, str)]


def to_table(name: str, records: list[Record], data: DataSettings, separator: str | None) -> Table:
    """`separator` is None for a spreadsheet."""
    records = [record for record in records if any(map(str.strip, record.cells))]
    if not records:
        raise FeatureError(f"{name} is empty.")
    start, has_header = _find_start(records, data)
    headings = [cell.strip() for cell in records[start].cells] if has_header else []
    table = Table(name, headings, [], [], "line" if separator else "row")
    if start:
        table.notes.append(f"{name}: passed over the title above {table.unit} {records[start].number}.")
    if has_header and not named_columns(data):
        table.notes.append(
            f"{name}: {table.unit} {records[start].number} is taken as the header (data.header)."
        )
    body, repeats = [], []
    for record in records[start + has_header :]:
        if len(headings) > 1 and all(
            record.cell(i).lstrip("\ufeff") == cell for i, cell in enumerate(headings)
        ):
            repeats.append(f"{name} {table.unit} {record.number}")
        else:
            body.append(record)
    table.notes += dropped(repeats, "that repeated the header")
    width = _width(headings, body, data)
    table.headings = (headings + [""] * width)[:width]
    table.numbers = [record.number for record in body]
    table.columns = [[record.cell(column) for record in body] for column in range(width)]
    if all(map(table.has, data.text)):  # otherwise the missing column is the thing to report
        _mend_spills(table, body, data, separator, len(headings))
    return table


def _find_start(records: list[Record], data: DataSettings) -> tuple[int, bool]:
    """The index of the table's first row, below any title, and whether that row is a header."""
    top = records[:MOST_TITLE_ROWS]
    names = named_columns(data)
    matches = [sum(bool(positions(record.cells, name)) for name in names) for record in top]
    if max(matches) and data.header is not False:
        return matches.index(max(matches)), True
    usual = Counter(record.filled() for record in records).most_common(1)[0][0]
    start = next((i for i, record in enumerate(top) if record.filled() >= min(usual, 2)), 0)
    if data.header is not None:
        return start, data.header
    labels = (
        [data.label]
        if isinstance(data.label, int)
        else range(min(max(len(r.cells) for r in top), _MOST_SEARCHED))
    )
    odd = sorted({index for column in labels for index in _odd_labels(records, column, start)})
    if not odd:
        return start, bool(names)
    # The header is the last of them that is made of short names; what is above it is a title.
    brief = [index for index in odd if all(len(cell.split()) <= 3 for cell in records[index].cells)]
    return brief[-1] if brief else odd[0], True


def _odd_labels(records: list[Record], column: int, start: int) -> list[int]:
    """Classes recur. If this column holds classes, these rows at the top have a word that is none of them."""
    keys = [label_key(record.cell(column)[:200]) for record in records]
    recurring = {key: count for key, count in Counter(filter(None, keys)).items() if count > 1}
    if 4 * sum(recurring.values()) < 3 * (len(records) - start - 1):
        return []
    above = takewhile(
        lambda index: keys[index] not in recurring, range(start, len(records))[:MOST_TITLE_ROWS]
    )
    return [index for index in above if any(map(str.isalpha, keys[index])) and keys[index] not in GAPS]


def _width(headings: list[str], body: list[Record], data: DataSettings) -> int:
    """The number of columns, without nameless ones at the end that are mostly empty."""
    needed = max((c + 1 for c in (*data.text, data.label, data.split) if isinstance(c, int)), default=1)
    lengths = [len(record.cells) for record in body]
    enough = [length for length in lengths if length >= max(needed, 2)]
    width = len(headings) or min(enough, default=max(lengths, default=0))
    while width > needed and not any(headings[width - 1 : width]):
        if 2 * sum(bool(record.cell(width - 1)) for record in body) > len(body):
            break
        width -= 1
    return width


def _mend_spills(
    table: Table, body: list[Record], data: DataSettings, separator: str | None, room: int
) -> None:
    """A text with unquoted separators runs on into further cells. Only the last column can be mended."""
    width = len(table.columns)
    spilt = [row for row, record in enumerate(body) if any(map(str.strip, record.cells[width:]))]
    if not spilt or not data.text:
        return
    places = some(map(table.place, spilt), 3)
    if separator is None:
        table.notes.append(f"Passed over cells beyond the last column: {places}.")
        return
    ends_with_text = table.position(data.text[-1], "text") == width - 1
    room = room or min(len(record.cells) for record in body)
    for row in spilt:
        cells = body[row].cells
        # With a third column, the extra separator could belong to that one instead.
        if not ends_with_text or len(data.text) > 1 or (width > 2 and len(cells) > room):
            raise FeatureError(
                f"{table.place(row)} has more cells than the table's {width} columns. "
                f"Put a text that holds {separator!r} in quotes."
            )
        last = max(i for i, cell in enumerate(cells) if plain(cell))
        table.columns[-1][row] = separator.join(cells[width - 1 : last + 1])
    table.notes.append(f"Joined {len(spilt):,} texts that had spilt into further columns: {places}.")
