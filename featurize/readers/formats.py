"""Opens a file as a table."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qtlbench.errors import FeatureError, first_line, some
from qtlbench.featurize.readers.delimited import read_delimited, read_text
from qtlbench.featurize.readers.sheets import MOST_TITLE_ROWS, Record, named_columns, to_table
from qtlbench.featurize.readers.table import Table, positions
from qtlbench.featurize.settings import DataSettings

_UNREADABLE = (".zip", ".gz", ".bz2", ".xz", ".tar", ".7z", ".pdf", ".docx", ".npy", ".pkl", ".pt", ".h5")


def open_table(path: Path, data: DataSettings) -> Table:
    if path.suffix.lower() in _UNREADABLE:
        raise FeatureError(
            f"{path}: {path.suffix} files are not read. Unpack it, or save it as CSV, TSV, JSON Lines, "
            "Parquet, xlsx or npz."
        )
    return READERS.get(path.suffix.lower(), read_delimited)(path, data)


def _parquet(path: Path, data: DataSettings) -> Table:
    import polars as pl

    try:
        frame = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FeatureError(f"{path} is damaged or not Parquet: {first_line(error)}") from error
    return Table(path.name, frame.columns, frame.get_columns(), range(1, frame.height + 1))


def _npz(path: Path, data: DataSettings) -> Table:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: array for name in archive if np.ndim(array := archive[name])}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FeatureError(
            f"{path} is damaged, or holds Python objects, which are unsafe to load. "
            "Save plain arrays, such as labels.astype(str)."
        ) from error
    used = [name for name in (data.features, *data.text, data.label or "label", data.split) if name in arrays]
    lengths = {name: len(arrays[name]) for name in used or arrays}
    if used and len(set(lengths.values())) > 1:
        raise FeatureError(
            f"{path}: the arrays differ in length: {some(f'{k} {n}' for k, n in lengths.items())}."
        )
    rows = max(lengths.values(), default=0)
    return Table(path.name, list(arrays), list(arrays.values()), range(1, rows + 1))


def _json(path: Path, data: DataSettings) -> Table:
    """One object after another, or a list of them."""
    text, notes = read_text(path, data.encoding)
    values = list(_json_values(path.name, text))
    unit = "line"
    if len(values) == 1 and isinstance(values[0][1], list):
        values, unit = list(enumerate(values[0][1], 1)), "row"
    for number, value in values:
        if not isinstance(value, dict):
            raise FeatureError(
                f'{path.name} {unit} {number} is not an object like {{"text": ..., "label": ...}}.'
            )
    headings = list(dict.fromkeys(key for _, value in values for key in value))
    wanted = {i for name in named_columns(data) for i in positions(headings, name)}
    # Objects need not share their keys, so a column is built only where it can matter.
    columns = [
        [value.get(key) for _, value in values] if i < 100 or i in wanted else []
        for i, key in enumerate(headings)
    ]
    return Table(path.name, headings, columns, [number for number, _ in values], unit, notes)


def _json_values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(strict=False)
    line, counted, at = 1, 0, 0
    while True:
        while at < len(text) and (text[at].isspace() or text[at] in ",\ufeff"):
            at += 1
        if at == len(text):
            return
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise FeatureError(f"{name} line {line} is not valid JSON: {first_line(error)}.") from error
        yield line, value


def _workbook(path: Path, data: DataSettings) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if data.sheet and data.sheet not in book.sheet_names:
            raise FeatureError(f"{path.name} has no sheet {data.sheet!r}, only {some(book.sheet_names, 12)}.")
        sheets = {}
        for name in [data.sheet] if data.sheet else book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            rows = enumerate(sheet.to_polars().iter_rows(), 1)
            records = [Record(number, [cell or "" for cell in row]) for number, row in rows if any(row)]
            if records and (data.sheet or sheet.visible == "visible"):
                sheets[name] = records
    except fastexcel.FastExcelError as error:
        raise FeatureError(f"{path} is damaged or not a workbook: {first_line(error)}") from error
    fitting = [name for name, records in sheets.items() if _has_columns(records, data)] or list(sheets)
    if len(fitting) > 1:
        raise FeatureError(
            f"{path.name} has several sheets. Set data.sheet to one of {some(map(repr, fitting))}."
        )
    return to_table(path.name, sheets[fitting[0]] if fitting else [], data, None)


def _has_columns(records: list[Record], data: DataSettings) -> bool:
    names = named_columns(data)
    return any(all(positions(record.cells, name) for name in names) for record in records[:MOST_TITLE_ROWS])


READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    ".npz": _npz,
}
