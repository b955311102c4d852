"""New, unlabelled examples, read as the study's own were and put through its backbone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from qtlbench.console import say
from qtlbench.errors import FeatureError, some
from qtlbench.featurize.cache.manifest import FeatureSet
from qtlbench.featurize.examples import Content, clean_text, dropped
from qtlbench.featurize.extract import encode
from qtlbench.featurize.files import is_utf8, read_text, visible_files
from qtlbench.featurize.labels import label_key
from qtlbench.featurize.readers.arrays import image_arrays, image_contents
from qtlbench.featurize.readers.builtin import TEXT_SETS
from qtlbench.featurize.readers.columns import contents
from qtlbench.featurize.readers.folders import is_image, printable_name
from qtlbench.featurize.readers.formats import READERS, load_arrays, open_table, plain_array
from qtlbench.featurize.readers.measurements import holds_vectors, read_measurements, read_vectors
from qtlbench.featurize.readers.memory import is_frame, memory_table
from qtlbench.featurize.readers.numbers import words
from qtlbench.featurize.readers.sources import format_in, roles_in
from qtlbench.featurize.readers.table import Format, Roles, Table
from qtlbench.featurize.settings import Column
from qtlbench.wording import counted

_KINDS = {"text": "texts", "pair": "pairs of texts", "image": "images", "vector": "vectors", "table": "rows"}


def encode_new(
    features: FeatureSet, path: Path | None = None, texts: Sequence[str] = ()
) -> tuple[list[str], np.ndarray]:
    """Ids and vectors (examples, dimension). An id is a file's path, or a row's number from 1."""
    if (path is None) == (not texts):
        raise FeatureError("Give either a file or folder of new examples, or texts.")
    with TemporaryDirectory() as scratch:
        examples = _from_texts(features, texts) if path is None else _from_path(features, path, Path(scratch))
        empty = [name for name, row in examples.items() if isinstance(row, tuple) and not all(row)]
        for note in dropped([f"row {name}" for name in empty], "with an empty text"):
            say(note)
        for name in empty:
            del examples[name]
        if not examples:
            raise FeatureError(f"{path or 'The input'} holds no {_KINDS[features.inputs]} to label.")
        return list(examples), _vectors(features, list(examples.values()))


def encode_memory(features: FeatureSet, examples: Any) -> np.ndarray:
    """Vectors of examples in an array, a frame or a list."""
    with TemporaryDirectory() as scratch:
        numbers = features.inputs in ("vector", "table")
        table = memory_table(examples, "X", numbers, Path(scratch), features.inputs == "table")
        if features.inputs == "image":
            return _vectors(features, contents(table, Roles(image="image")))
        names = _columns(features)
        if not is_frame(examples) or not names:
            if features.inputs != "vector" and names and len(names) != len(table.columns):
                raise FeatureError(f"X has {len(table.columns)} columns, and the study's data {len(names)}.")
            names = list(range(len(table.columns)))
        return _vectors(features, _rows(features, table, names))


def _vectors(features: FeatureSet, examples: Sequence[Content]) -> np.ndarray:
    vectors, truncated = encode(features, examples)
    if vectors.shape[1] != features.dimension:
        raise FeatureError(
            f"These vectors have {vectors.shape[1]} numbers, and the study's {features.dimension}."
        )
    if truncated:
        say(f"{truncated:,} of the texts were truncated to the backbone's maximum length.")
    return vectors


def _numbered(rows: Sequence[Content]) -> dict[str, Content]:
    return {str(number): row for number, row in enumerate(rows, 1)}


def _from_texts(features: FeatureSet, texts: Sequence[str]) -> dict[str, Content]:
    if features.inputs not in ("text", "pair"):
        raise FeatureError(f"This study is of {_KINDS[features.inputs]}, not texts. Give a file or folder.")
    size = 2 if features.inputs == "pair" else 1
    if len(texts) % size:
        raise FeatureError("This study is of pairs of texts. Give two texts for each example.")
    cleaned = [clean_text(text) for text in texts]
    if not all(cleaned):
        raise FeatureError(f"Text {cleaned.index('') + 1} is empty.")
    return _numbered(list(batched(cleaned, size, strict=True)))


def _from_path(features: FeatureSet, path: Path, scratch: Path) -> dict[str, Content]:
    inputs, source = features.inputs, features.data.path
    if inputs in ("image", "vector") and (names := image_arrays(path)):
        arrays, folder = load_arrays(path), scratch if inputs == "image" else None
        found = {name: image_contents(name, plain_array(path, arrays, name), folder) for name in names}
        return {f"{name}[{n}]": image for name in found for n, image in enumerate(found[name])}
    if inputs == "image" and not path.is_dir():
        return {printable_name(Path(path.name)): path}
    if inputs in ("image", "text") and path.is_dir():
        files = {printable_name(file.relative_to(path)): file for file in visible_files(path)}
        if inputs == "image":
            return {name: file for name, file in files.items() if is_image(file)}
        texts = {name: file for name, file in files.items() if file.suffix.lower() == ".txt"}
        return {name: (clean_text(_text(features, file)),) for name, file in texts.items()}
    if path.is_dir() or is_image(path):
        raise FeatureError(f"This study is of {_KINDS[inputs]}, so {path} must be a table or a text file.")
    # How the source was laid out says something only of files like it. A folder's tables have any ending.
    like_ending = source is not None and source.suffix.lower() in (path.suffix.lower(), "")
    alike = like_ending and (inputs == "table" or features.data.label is not None)
    is_table = inputs in ("vector", "table") or path.suffix.lower() in READERS.keys() - {".txt"}
    if not is_table and (lines := _lines(features, path, alike)) is not None:
        return _numbered(lines)
    form = format_in(features.data) if alike else Format()
    form = replace(
        form, encoding=_encoding(features, path), sheet=form.sheet if path.resolve() == source else None
    )
    if (
        form.separator
        and path.suffix.lower() in (".csv", ".tsv", ".txt")
        and form.separator not in _text(features, path)
    ):
        form = replace(form, separator=None)
    columns = _columns(features)
    table = open_table(
        path, Roles(text=tuple(columns)) if features.data.text else Roles(features=tuple(columns)), form
    )
    return _numbered(_rows(features, table, columns)) if table.numbers else {}


def _encoding(features: FeatureSet, path: Path) -> str | None:
    """The study's own, unless the new file is plainly UTF-8."""
    encoding = features.data.encoding
    return None if encoding and is_utf8(path.read_bytes()) else encoding


def _text(features: FeatureSet, path: Path) -> str:
    return read_text(path, _encoding(features, path))[0]


def _lines(features: FeatureSet, path: Path, alike: bool) -> list[Content] | None:
    """One example a line, a pair parted by a tab. None for a file that is a table, as the source was."""
    lines = _text(features, path).rstrip().split("\n")
    size = 2 if features.inputs == "pair" else 1
    if alike and all(line.count("\t") >= size or _has_label(features, line) for line in lines if line):
        return None
    rows = [tuple(map(clean_text, line.split("\t") if size == 2 else [line])) for line in lines]
    for number, row in enumerate(rows, 1):
        if len(row) != size and any(row):
            raise FeatureError(f"{path.name} line {number}: a pair is two texts with one tab between them.")
    return list(rows)


def _has_label(features: FeatureSet, line: str) -> bool:
    separator = features.data.separator
    return (
        separator in line if separator else line.partition(" ")[0] in features.classes and line[0].isdigit()
    )


def _columns(features: FeatureSet) -> list[Column]:
    """The columns that the study's examples came from, where it has any."""
    data = features.data
    if features.inputs == "table":
        return [int(column.name) if column.name.isdecimal() else column.name for column in features.columns]
    if features.inputs == "vector":
        return list(roles_in(data).features)
    return list(TEXT_SETS[data.source].columns if data.source in TEXT_SETS else data.text)


def _rows(features: FeatureSet, table: Table, columns: list[Column]) -> Sequence[Content]:
    if features.inputs == "vector":
        nested = [position for position, column in enumerate(table.columns) if holds_vectors(column)]
        usual = ["features"] if table.has("features") else nested
        return list(read_vectors(table, (columns or usual or ["features"])[0]))
    columns = _located(features, table, columns or ["text"])
    if features.inputs != "table":
        return contents(table, Roles(text=tuple(columns)))
    rows, _ = read_measurements([table], columns, features.data.decimal, known=features.columns)
    for known, column, codes in zip(features.columns, columns, rows.T, strict=True):
        if known.categories and (unseen := codes == len(known.categories)).any():
            values = words(table.columns[table.position(column, "features")]).filter(unseen)
            say(
                f"In {counted(len(values), 'row')}, the column {known.name!r} has a value that the study "
                f"never saw: {some(map(repr, values.unique(maintain_order=True)), 5)}. It counts as none of "
                f"the known ones, which are {some(map(repr, known.categories), 8)}."
            )
    return list(rows)


def _located(features: FeatureSet, table: Table, columns: list[Column]) -> list[Column]:
    """Where the study's columns stand in a new table, which may lack its others."""
    columns = [str(column) if table.has(str(column)) else column for column in columns]
    if missing := [column for column in columns if isinstance(column, str) and not table.has(column)]:
        lines = ", or save texts as a .txt file with one example a line" * (features.inputs != "table")
        raise FeatureError(
            f"{table.name} has no column {some(map(repr, missing))}, which the study's examples came from. "
            f"Give the new ones that heading{lines}."
        )
    if not all(isinstance(column, int) for column in columns):
        return columns
    order, label = sorted(map(int, columns)), features.data.label
    if len(table.columns) == len(columns):
        return [order.index(int(column)) for column in columns]
    # Without the label's column the others have moved, and a table's may have with one more, such as an id.
    known = {"", "?", *map(label_key, features.classes)}
    if not table.has(order[-1]) or (
        isinstance(label, int)
        and (label < order[-1] or (features.inputs == "table" and table.has(label)))
        and not known & set(map(label_key, table.cells(label, "label")))
    ):
        raise FeatureError(
            f"The study's columns are known by position. Give {table.name} just the columns "
            f"{some(order, 20)}, or all of the source's, where the label's may be empty."
        )
    return columns
