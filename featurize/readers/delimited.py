"""CSV, TSV and their kin: from bytes to rows of cells."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import polars as pl

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.labels import label_key
from qtlbench.featurize.readers.sheets import MOST_TITLE_ROWS, to_table
from qtlbench.featurize.readers.table import Format, Roles, Table, positions

_SEPARATORS = "\t,;|"
_BATCH_ROWS = 2000  # so many at a time are Python objects
_LABELLED_LINE = re.compile(r"(-?\d{1,3}) +([^\t]*[^\W\d_]{2}[^\t]*)")  # lambeq's "1 some words"

csv.field_size_limit(2**31 - 1)


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """A file's text, with \\n for line ends, and a note if its encoding was a guess."""
    import chardet

    raw = path.read_bytes()
    found = encoding or (not raw.isascii() and is_utf8(raw) and "utf-8")
    era = chardet.EncodingEra.MODERN_WEB
    found = found or chardet.detect(raw, encoding_era=era, max_bytes=len(raw) + 1)["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), found).read()
    except (UnicodeError, LookupError) as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise FeatureError(
            f"{path.name} line {line} is not text in {found}. Correct it, or set data.encoding."
        ) from error
    sure = encoding or found.lower().startswith(("utf", "ascii"))
    notes = [] if sure else [f"{path.name} was read as {found}; data.encoding names another encoding."]
    return text.removeprefix("\ufeff").replace("\0", ""), notes


def is_utf8(raw: bytes) -> bool:
    """Other encodings seldom make valid UTF-8 accents. Where those abound, any other byte is damage."""
    valid = raw.decode(errors="ignore")
    return 2 * (len(valid) - len(valid.encode("ascii", "ignore"))) > len(raw) - len(valid.encode())


def read_delimited(path: Path, roles: Roles, form: Format) -> Table:
    text, notes = read_text(path, form.encoding)
    lines = pl.Series([text]).str.split("\n")[0]
    del text
    separator = form.separator or _separator(_sample(lines), roles.names(), path.suffix.lower())
    rows = split_rows(path.name, lines, separator, form.quote)
    table = to_table(path.name, rows, roles, form.header, separator)
    table.notes += notes
    if form.quote is None and roles.label is not None and table.has(roles.label):
        _check_spans(table, table.position(roles.label, "label"), rows, lines, separator)
    return table


def _sample(lines: pl.Series) -> list[str]:
    return lines.filter(lines.str.contains(r"\S")).head(MOST_TITLE_ROWS).to_list()


def _separator(sample: list[str], names: list[str], suffix: str) -> str:
    import clevercsv

    def parts_names(separator: str, line: str) -> bool:
        cells = [cell.strip().strip("\"'") for cell in line.split(separator)]
        return len(cells) > 1 and any(positions(cells, name) for name in names[:10])

    labelled = [match[1] for line in sample if (match := _LABELLED_LINE.fullmatch(line))]
    if suffix not in (".csv", ".tsv") and len(sample) == len(labelled) > len(set(labelled)):
        return " "
    header = next(filter(None, ([s for s in _SEPARATORS if parts_names(s, line)] for line in sample)), None)
    text = "\n".join(sample)[:20_000]
    dialect = clevercsv.Detector().detect(text, delimiters=header or list(_SEPARATORS))
    spaced = " " if re.fullmatch(r"(\S*\d\S*\s+){3,}\S+", " ".join(sample[-1:]).strip()[:200].strip()) else ""
    usual = header[0] if header else spaced or ("\t" if suffix == ".tsv" else ",")
    return (dialect and dialect.delimiter) or usual


def split_rows(name: str, lines: pl.Series, separator: str, quote: str | None) -> pl.DataFrame:
    """Each row's first line and its cells, in the first reading that fits the whole file."""
    mark, sample = '"' if quote is None else quote, _sample(lines)
    if separator == " " and all(map(_LABELLED_LINE.fullmatch, sample)):
        cells = lines.str.strip_chars().str.splitn(" ", 2).struct.unnest().select(pl.concat_list(pl.all()))
        return cells.to_series().alias("cells").to_frame().with_row_index("number", 1)
    if separator == " ":
        lines = lines.str.strip_chars().str.replace_all(" +", " ")
    # Where every separator has a space after it, the space is layout, and a quote may follow it.
    padded = 2 * sum(line.count(separator) == line.count(f"{separator} ") > 0 for line in sample) > len(
        sample
    )
    standard = {"delimiter": separator, "quotechar": mark, "skipinitialspace": padded}
    rows, broken = _parsed(lines, **standard)
    if not broken and _even(rows):
        return rows
    others = [{"escapechar": "\\"}] if lines.str.contains(f"\\{mark}", literal=True).any() else []
    if quote is None:
        enclosing = sum(f'{separator}"' in separator + line.replace(" ", "") for line in sample)
        others += [{"quotechar": ""}] * (2 * enclosing <= len(sample)) + [{"quotechar": "'"}]
    for changes in others:
        other, still = _parsed(lines, **standard | changes)
        if not still and _even(other):
            return other
    if broken:
        raise FeatureError(
            f"{name} line {broken}: a cell opens with {mark} and is not closed properly. Put the cell in "
            'quotes and double those inside it, or set data.quote = "" if quotes mean nothing in this file.'
        )
    return rows


def _parsed(lines: pl.Series, **dialect: Any) -> tuple[pl.DataFrame, int | None]:
    """The rows, and the line of the first that breaks the rules of quoting."""
    if not dialect["quotechar"] or not lines.str.contains(dialect["quotechar"], literal=True).any():
        return lines.str.split(dialect["delimiter"]).alias("cells").to_frame().with_row_index(
            "number", 1
        ), None
    reader = csv.reader((f"{line}\n" for line in lines), strict=True, **dialect)
    starts, batch, batches = [1], [], []
    try:
        for cells in reader:
            starts.append(reader.line_num + 1)
            batch.append(cells)
            if len(batch) == _BATCH_ROWS:
                batches.append(pl.Series(batch, dtype=pl.List(pl.String)))
                batch = []
    except csv.Error:
        return pl.DataFrame(), starts[-1]
    batches.append(pl.Series(batch, dtype=pl.List(pl.String)))
    return pl.DataFrame({"number": starts[:-1], "cells": pl.concat(batches)}), None


def _even(rows: pl.DataFrame) -> bool:
    """Whether all rows below any title have as many cells as each other."""
    lengths = rows["cells"].list.len()
    lengths = lengths.filter((lengths > 1) | (rows["cells"].list.first().str.strip_chars() != ""))
    return lengths.is_empty() or lengths[lengths.index_of(lengths.mode().min()) :].n_unique() == 1


def _check_spans(table: Table, label: int, rows: pl.DataFrame, lines: pl.Series, separator: str) -> None:
    """Two stray quotes can pass for one cell of several lines. Then each of those lines has a label."""
    labels = {label_key(cell) for cell in table.columns[label].unique()} - {""}
    labels |= {f'"{key}"' for key in labels}

    def is_row(line: str) -> bool:
        cells = line.split(separator)
        ends = label, label - len(table.columns)  # the text may hold separators on either side of it
        return len(cells) >= len(table.columns) and any(label_key(cells[i]) in labels for i in ends)

    bounds = rows.select(first="number", last=pl.col("number").shift(-1, fill_value=len(lines) + 1) - 1)
    spans = []
    for first, last in bounds.filter(pl.col("last") > pl.col("first")).iter_rows():
        joined = list(filter(str.strip, lines[first - 1 : last]))
        if len(joined) > 1 and all(map(is_row, joined)):
            raise FeatureError(
                f"{table.name} lines {first} to {last} look like separate rows, but quotes join them. "
                """Set data.quote = "" if quotes mean nothing in this file, or to '"' if it is one row."""
            )
        spans.append(f"{first} to {last}")
    if spans:
        table.notes.append(f"{table.name} has rows of several lines, held by quotes: lines {some(spans, 3)}.")
