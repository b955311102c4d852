"""Opens a file as a table."""

import json
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qtlbench.errors import FeatureError, first_line, some
from qtlbench.featurize.examples import plain
from qtlbench.featurize.files import read_text
from qtlbench.featurize.readers.delimited import read_delimited, split_rows
from qtlbench.featurize.readers.sheets import MOST_TITLE_ROWS, to_table
from qtlbench.featurize.readers.table import Format, Roles, Table, as_column, count_names

VOLUMES = "Volumes (3-D images) are not supported. Save one slice of each as an image."
_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\S)""")
_UNREADABLE = (".zip", ".gz", ".bz2", ".xz", ".tar", ".7z", ".pdf", ".docx", ".npy", ".pkl", ".pt", ".h5")


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz", ".mha", ".mhd", ".nrrd"))


def open_table(path: Path, roles: Roles, form: Format) -> Table:
    if is_volume(path):
        raise FeatureError(f"{path}: {VOLUMES}")
    if path.suffix.lower() in _UNREADABLE:
        raise FeatureError(
            f"{path}: {path.suffix} files are not read. Unpack it, or save it as CSV, TSV, JSON Lines, "
            "Parquet, xlsx, ARFF or npz."
        )
    return READERS.get(path.suffix.lower(), _plain_text)(path, roles, form)


def _plain_text(path: Path, roles: Roles, form: Format) -> Table:
    """lambeq's lines of the form "1 some words", or else a delimited table."""
    text, notes = read_text(path, form.encoding)
    lines = pl.DataFrame({"line": text.split("\n")}).with_row_index("number", 1)
    lines = lines.filter(pl.col("line").str.contains(r"\S"))
    labels = lines["line"].str.extract(r"^\s*(-?\d{1,3})[\s--\t]+[^\t]*\p{L}{2}[^\t]*$").drop_nulls()
    if form.separator or len(labels) < 0.8 * len(lines) or labels.is_unique().all():
        return read_delimited(path, roles, form)
    cells = lines["line"].str.extract_groups(r"(\S+)\s*(.*)").struct.unnest()
    return Table(path.name, ["", ""], cells.get_columns(), lines["number"].to_list(), "line", notes)


def _parquet(path: Path, roles: Roles, form: Format) -> Table:
    try:
        frame = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise FeatureError(f"{path} is damaged or not Parquet: {first_line(error)}") from error
    return Table(path.name, frame.columns, frame.get_columns(), range(1, frame.height + 1))


def load_arrays(path: Path) -> dict[str, np.ndarray | None]:
    """The arrays of an npz file. None stands for one of Python objects, which is unsafe to load."""
    arrays: dict[str, np.ndarray | None] = {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            for name in archive:
                try:
                    arrays[name] = np.asarray(archive[name])
                except ValueError:
                    arrays[name] = None
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise FeatureError(f"{path} is damaged or not an npz file: {first_line(error)}.") from error
    return {name: array for name, array in arrays.items() if array is None or array.ndim}


def plain_array(path: Path, arrays: dict[str, np.ndarray | None], name: str) -> np.ndarray:
    if (array := arrays[name]) is None:
        raise FeatureError(
            f"{path}: the array {name!r} is damaged, or holds Python objects, which are unsafe to load. "
            "Save plain arrays, such as labels.astype(str)."
        )
    return array


def _npz(path: Path, roles: Roles, form: Format) -> Table:
    arrays = load_arrays(path)
    usual = ["label"] * (roles.label is None) + ["features"] * (not roles.features and not roles.text)
    lengths = {name: len(plain_array(path, arrays, name)) for name in roles.names() + usual if name in arrays}
    if len(set(lengths.values())) > 1:
        raise FeatureError(
            f"{path}: the arrays differ in length: {some(f'{k} {n}' for k, n in lengths.items())}."
        )
    readable = {name: array for name, array in arrays.items() if array is not None}
    rows = max(lengths.values() or map(len, readable.values()), default=0)
    vectors = roles.features or ("features",)
    columns = {
        name: as_column(array[:, 0] if array.shape[1:] == (1,) and (name,) != vectors else array)
        for name, array in readable.items()
        if len(array) == rows
    }
    table = Table(path.name, list(columns), list(columns.values()), range(1, rows + 1))
    if others := [name for name in arrays if name not in columns]:
        table.notes.append(f"Passed over arrays of Python objects or of another length: {some(others)}.")
    return table


def _json(path: Path, roles: Roles, form: Format) -> Table:
    """A list of objects, or one object a line."""
    text, notes = read_text(path, form.encoding)
    if text.lstrip().startswith("["):
        unit, values = "row", dict(enumerate(_json_value(path.name, text, 1), 1))
    else:
        lines = enumerate((line.strip(" \t,\ufeff") for line in text.split("\n")), 1)
        unit, values = (
            "line",
            {number: _json_value(path.name, line, number) for number, line in lines if line},
        )
    for number, value in values.items():
        if not isinstance(value, dict):
            raise FeatureError(
                f'{path.name} {unit} {number} is not an object like {{"text": ..., "label": ...}}.'
            )
    counts = Counter(key for value in values.values() for key in value)
    wanted = set(map(plain, roles.names()))
    # Objects need not share their keys, so a column is built only where it can matter.
    keys = [
        key
        for i, key in enumerate(counts)
        if i < 100 or plain(key) in wanted or 100 * counts[key] >= len(values)
    ]
    columns = [as_column([value.get(key) for value in values.values()]) for key in keys]
    return Table(path.name, keys, columns, list(values), unit, notes)


def _json_value(name: str, text: str, line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise FeatureError(
            f"{name} line {line + getattr(error, 'lineno', 1) - 1} is not valid JSON: "
            f"{getattr(error, 'msg', first_line(error))} (column {getattr(error, 'colno', 1)}). "
            "It must be a list of objects, or one object a line, with no comments or stray commas."
        ) from error


def _arff(path: Path, roles: Roles, form: Format) -> Table:
    """Declared columns above a CSV file. scipy's reader refuses accents, strings and most quoted values."""
    text, notes = read_text(path, form.encoding)
    top, *below = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    attributes = _ATTRIBUTE.findall(top)
    if not attributes or not below:
        raise FeatureError(f"{path.name} is not ARFF: it lacks @attribute lines or the line @data.")
    if re.search(r"(?m)^\s*\{", below[0]):
        raise FeatureError(
            f"{path.name} is sparse ARFF, which is not supported. Save it as dense ARFF or CSV."
        )
    lines = pl.Series(["\n" * top.count("\n") + below[0]]).str.split("\n")[0].str.replace(r"^\s*%.*", "")
    quote = '"' if lines.str.contains(r'(^|,) *"').any() else "'"
    table = to_table(path.name, split_rows(path.name, lines, ",", quote), Roles(), False, ",")
    if len(table.columns) != len(attributes):
        raise FeatureError(f"{path.name} declares {len(attributes)} columns, and has {len(table.columns)}.")
    for position, (_, kind) in enumerate(attributes):
        column = table.columns[position].replace("?", "")
        table.columns[position] = column.cast(pl.Categorical) if kind == "{" else column
    return replace(table, headings=[name.strip("\"'") for name, _ in attributes], notes=table.notes + notes)


def _workbook(path: Path, roles: Roles, form: Format) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if form.sheet and form.sheet not in book.sheet_names:
            raise FeatureError(f"{path.name} has no sheet {form.sheet!r}, only {some(book.sheet_names, 12)}.")
        sheets = {}
        for name in [form.sheet] if form.sheet else book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.width and sheet.height and (form.sheet or sheet.visible == "visible"):
                cells = sheet.to_polars().select(cells=pl.concat_list(pl.all().fill_null("")))
                sheets[name] = cells.with_row_index("number", 1)
    except fastexcel.FastExcelError as error:
        raise FeatureError(f"{path} is damaged or not a workbook: {first_line(error)}") from error
    if not sheets:
        raise FeatureError(f"{path.name} is empty.")
    fitting = [name for name, rows in sheets.items() if _has_columns(rows, roles.names())] or list(sheets)
    if len(fitting) > 1:
        raise FeatureError(
            f"{path.name} has several sheets. Set data.sheet to one of {some(map(repr, fitting))}."
        )
    return to_table(path.name, sheets[fitting[0]], roles, form.header, "")


def _has_columns(rows: pl.DataFrame, names: list[str]) -> bool:
    """Without names to look for, any sheet of several rows and columns will do."""
    top = rows["cells"].head(MOST_TITLE_ROWS).to_list()
    exact = list({plain(name) for name in names if "*" not in name})
    return len(top) > 1 and any(len(row) > 1 and count_names(row, exact) == len(exact) for row in top)


READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], read_delimited),
    ".txt": _plain_text,
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    ".arff": _arff,
    ".npz": _npz,
}
