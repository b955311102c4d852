"""CSV, TSV and their kin. A stray quotation mark must never merge rows."""

import csv
import io
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.labels import label_key
from qtlbench.featurize.readers.sheets import MOST_TITLE_ROWS, Record, named_columns, to_table
from qtlbench.featurize.readers.table import Table, positions
from qtlbench.featurize.settings import DataSettings

_SEPARATORS = "\t,;|"
_SAMPLE = 20_000  # characters that the dialect is judged by

csv.field_size_limit(2**31 - 1)


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """A file's text, with \\n for line ends, and a note if its encoding was a guess."""
    import chardet

    raw = path.read_bytes()
    era = chardet.EncodingEra.MODERN_WEB
    found = encoding or chardet.detect(raw, encoding_era=era, max_bytes=len(raw) + 1)["encoding"]
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), found or "utf-8").read()
    except (UnicodeError, LookupError) as error:
        raise FeatureError(
            f"{path} is not text in {found or 'a known encoding'}. Save it as UTF-8."
        ) from error
    sure = encoding or str(found).lower().startswith(("utf", "ascii"))
    notes = [] if sure else [f"{path.name} was read as {found}; data.encoding names another encoding."]
    return text.removeprefix("\ufeff").replace("\0", ""), notes


def read_delimited(path: Path, data: DataSettings) -> Table:
    text, notes = read_text(path, data.encoding)
    lines = io.StringIO(text).readlines()
    separator = data.separator or _separator(lines, data, "\t" if path.suffix.lower() == ".tsv" else ",")
    records = _records(path.name, lines, separator, data.quote)
    table = to_table(path.name, records, data, separator)
    table.notes += notes
    if data.quote is None and data.label is not None and table.has(data.label):
        _check_spans(table, table.position(data.label, "label"), records, lines, separator)
    return table


def _dialect(lines: list[str], separators: str) -> Any:
    import clevercsv

    sample = "".join(line for line in lines[:MOST_TITLE_ROWS] if line.strip())[:_SAMPLE]
    return clevercsv.Detector().detect(sample, delimiters=list(separators))


def _separator(lines: list[str], data: DataSettings, usual: str) -> str:
    """The one that parts a header into the study's columns; without names, the one that fits the rows."""
    names = named_columns(data)
    for line in lines[:MOST_TITLE_ROWS] if names else []:
        for separator in filter(line.__contains__, _SEPARATORS):
            cells = [cell.strip().strip("\"'") for cell in line.split(separator)]
            if all(positions(cells, name) for name in names):
                return separator
    dialect = _dialect(lines, _SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter else usual


def _records(name: str, lines: list[str], separator: str, quote: str | None) -> list[Record]:
    if quote == "":
        return _unquoted(lines, separator)
    dialect = None if quote else _dialect(lines, separator)
    mark = quote or ("'" if dialect and dialect.quotechar == "'" else '"')
    # Where every separator has a space after it, the space is layout, and a quote may follow it.
    padded = _mostly(
        lines, lambda line: separator in line and separator not in line.replace(separator + " ", "")
    )
    records, broken = _quoted(lines, delimiter=separator, quotechar=mark, skipinitialspace=padded)
    if broken is None:
        return records
    if f"\\{mark}" in lines[broken - 1]:
        records, still = _quoted(
            lines, delimiter=separator, quotechar=mark, skipinitialspace=padded, escapechar="\\"
        )
        if still is None:
            return records
    if quote is None and _is_unquoted(lines, separator, mark):
        return _unquoted(lines, separator)
    raise FeatureError(
        f"{name} line {broken}: a cell opens with {mark} and is not closed properly. "
        "Put the cell in quotes and "
        'double those inside it, or set data.quote = "" if quotes mean nothing in this file.'
    )


def _quoted(lines: list[str], **dialect: Any) -> tuple[list[Record], int | None]:
    """The records, and the line of the first that breaks the rules of quoting."""
    reader = csv.reader(lines, strict=True, **dialect)
    records, start = [], 1
    try:
        for cells in reader:
            records.append(Record(start, cells))
            start = reader.line_num + 1
    except csv.Error:
        return records, start
    return records, None


def _unquoted(lines: list[str], separator: str) -> list[Record]:
    return [Record(number, line.rstrip("\n").split(separator)) for number, line in enumerate(lines, 1)]


def _mostly(lines: list[str], test: Callable[[str], object]) -> bool:
    found = [bool(test(line)) for line in lines[:1000] if line.strip()]
    return 2 * sum(found) > len(found)


def _is_unquoted(lines: list[str], separator: str, mark: str) -> bool:
    """Whether each line is a whole row, and quotes are too rare to be the file's way of marking cells."""
    parts = re.escape(separator)
    enclosed = re.compile(f"(^|{parts}) *{mark}[^{parts}]*{mark} *({parts}|$)")
    counts = [line.count(separator) for line in lines if line.strip()]
    rows = counts[counts.index(statistics.mode(counts)) :]  # from below any title
    return len(set(rows)) == 1 and not _mostly(lines, enclosed.search)


def _check_spans(table: Table, label: int, records: list[Record], lines: list[str], separator: str) -> None:
    """Two stray quotes can pass for one cell of several lines. Then each of those lines has a label."""
    labels = {label_key(cell) for cell in set(table.columns[label])} - {""}
    labels |= {f'"{key}"' for key in labels}

    def is_row(line: str) -> bool:
        cells = line.split(separator)
        ends = label, label - len(table.columns)  # the text may hold separators on either side of it
        return len(cells) >= len(table.columns) and any(label_key(cells[i]) in labels for i in ends)

    spans = []
    for record, end in zip(records, [*(r.number - 1 for r in records[1:]), len(lines)], strict=True):
        joined = list(filter(str.strip, lines[record.number - 1 : end]))
        if len(joined) > 1 and all(map(is_row, joined)):
            raise FeatureError(
                f"{table.name} lines {record.number} to {end} look like separate rows, but quotes join them. "
                """Set data.quote = "" if quotes mean nothing in this file, or to '"' if it is one row."""
            )
        if len(joined) > 1:
            spans.append(f"{record.number} to {end}")
    if spans:
        table.notes.append(f"{table.name} has rows of several lines, held by quotes: lines {some(spans, 3)}.")
