"""`qtl new`: looks at the user's data and writes a study file for it."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import plain, split_named
from qtlbench.featurize.labels import MOST_CLASSES, label_key
from qtlbench.featurize.readers.formats import open_table
from qtlbench.featurize.readers.sources import holds_images, read_source, table_files
from qtlbench.featurize.readers.table import Table
from qtlbench.featurize.readers.vectors import as_vector
from qtlbench.featurize.settings import Column, DataSettings
from qtlbench.featurize.splits import split_corpus

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_WORD = re.compile(r"[^\W\d_]{2,}")
_LABEL_NAMES = (
    "label",
    "labels",
    "class",
    "target",
    "y",
    "category",
    "sentiment",
    "rating",
    "stars",
    "quality",
)

_TEMPLATE = """\
# Run this study with `qtl run` and the name of this file.
{found}

[data]
{data}
balance = false  # true: draw the same number of rows from each class
# limit = 1000   # a seeded subset, for a quick look

[backbone]
{backbone}

[grid]
heads = ["linear", "classical", "encoding-only", "ry"]  # `qtl list` shows them all
qubits = "2,4,8"
seeds = 6
depth = 6

[training]
epochs = 30
batch_size = {batch_size}
learning_rate = 1e-3
"""
_BACKBONES = {
    "image": 'model = "resnet18"  # or a Hugging Face image encoder, or a local folder',
    "vector": 'model = "none"  # the data holds its own vectors',
    "text": f'model = "{TEXT_MODEL}"  # any Hugging Face text encoder, or a local folder\n'
    'pooling = "mean"  # or "cls", "pooler"',
}
_COMMENTS = {
    "source": "relative to this file",
    "text": "one column or a pair; names, or positions from 0",
    "label": "the column of classes",
    "split": "the column that holds train / validation / test",
    "features": "the column of vectors",
}


def draft_study(path: Path, relative_to: Path) -> str:
    """The text of a study file that is to lie in the folder `relative_to`."""
    path = path.resolve()
    chosen, headings = _choose_columns(path)
    kind = "vector" if "features" in chosen else "text" if chosen else "image"
    data = DataSettings(source=str(path), **chosen)
    corpus = read_source(data, kind == "vector", None, path)
    found = [f"The columns are {some(headings, 20)}."] if any(headings) else []
    try:
        partition = split_corpus(corpus, data)
    except FeatureError as error:  # the file is still the place to put it right
        found.append(f"To put right first: {error}")
    else:
        totals = Counter(partition.classes[row.label] for rows in partition.rows.values() for row in rows)
        found += [
            f"Rows by class: {some((f'{name} {n:,}' for name, n in totals.most_common()), 10)}.",
            *partition.notes,
        ]
    source = os.path.relpath(path, relative_to.resolve())
    if DataSettings(source=source).path is None or source.startswith("~"):
        source = f"./{source}"
    settings = {"source": source, **chosen}
    return _TEMPLATE.format(
        found="\n".join("# " + "".join(c if c.isprintable() else " " for c in line) for line in found),
        data="\n".join(f"{key} = {_toml(value)}  # {_COMMENTS[key]}" for key, value in settings.items()),
        backbone=_BACKBONES[kind],
        batch_size=4 if len(corpus.examples) <= 5000 else 32,
    )


def _toml(value: object) -> str:
    # JSON's strings, numbers and lists are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _choose_columns(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The [data] settings that name columns (none for images), and the table's headings."""
    if holds_images(path) and any(entry.is_dir() for entry in path.iterdir()):
        return {}, []
    files = table_files(path)
    file = next((file for file, split in files.items() if split == "train"), next(iter(files)))
    table = open_table(file, DataSettings(source=str(path)))
    if not table.numbers:
        raise FeatureError(f"{file} has no rows.")
    chosen: dict[str, Any] = {}
    cells: dict[int, list[str]] = {}
    for position, column in enumerate(table.columns):
        if len(column) and (vector := as_vector(column[0])) is not None and len(vector) > 1:
            if "features" not in chosen or table.headings[position] == "features":
                chosen["features"] = _name(table, position)
            continue
        try:
            values = list(filter(None, table.cells(position, "text")))
        except FeatureError:  # lists or objects, which are neither texts nor labels
            continue
        if values and all(map(split_named, values)) and len(files) == 1:
            chosen["split"] = _name(table, position)
        elif 2 * len(values) > len(table.numbers):
            cells[position] = values
    label = _label_column(table, cells)
    chosen = {"label": _name(table, label), **chosen}
    if "features" not in chosen:
        del cells[label]
        texts = [_name(table, position) for position in _text_columns(table, cells)]
        chosen = {"text": texts if len(texts) == 2 else texts[0], **chosen}
    return chosen, table.headings


def _name(table: Table, position: int) -> Column:
    heading = table.headings[position]
    return heading if heading and table.headings.count(heading) == 1 else position


def _label_column(table: Table, cells: dict[int, list[str]]) -> int:
    """One with a label's usual name, or else the one with the fewest different values."""
    kinds = {
        position: len({label_key(value[:200]) for value in values}) for position, values in cells.items()
    }
    few = [p for p, count in kinds.items() if 2 <= count <= min(MOST_CLASSES, len(cells[p]) // 2)]
    named = [p for name in _LABEL_NAMES for p in few if plain(table.headings[p]) == name]
    if not few:
        raise FeatureError(
            f"No column of {table.name} holds two or more classes that recur, so it has no labels."
        )
    return named[0] if named else min(reversed(few), key=kinds.__getitem__)


def _text_columns(table: Table, cells: dict[int, list[str]]) -> list[int]:
    """The wordiest column, and a second if it reads like prose too."""
    words = {
        position: sum(len(_WORD.findall(value)) for value in values) / len(values)
        + sum(map(len, values)) / len(values) / 1000  # for scripts that have no spaces
        for position, values in cells.items()
        if any(character.isalpha() for value in values[:100] for character in value)
    }
    if not words:
        raise FeatureError(
            f"No column of {table.name} holds text. Ready-made vectors go in one column of lists, "
            "in Parquet or npz."
        )
    first, *others = sorted(words, key=words.__getitem__, reverse=True)
    second = [p for p in others if words[p] >= 3 and 4 * len(set(cells[p])) > len(cells[p])]
    return sorted([first, *second[:1]])
