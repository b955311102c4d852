"""`qtl new`: looks at the user's data and writes a study file for it."""

import json
import os
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qtlbench.console import say
from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import Corpus
from qtlbench.featurize.readers.arrays import image_arrays
from qtlbench.featurize.readers.folders import files_in_classes
from qtlbench.featurize.readers.formats import open_table
from qtlbench.featurize.readers.guess import Guess, guess_columns
from qtlbench.featurize.readers.numbers import decimal_mark
from qtlbench.featurize.readers.sources import read_source, table_files
from qtlbench.featurize.readers.table import Format, Roles, Table, is_nested
from qtlbench.featurize.settings import DataSettings
from qtlbench.featurize.splitting.splits import Partition, split_corpus

FOLDS = 5
_ENOUGH_OF_A_CLASS = 500  # so that one test split holds 100 of it

_TEMPLATE = """\
# Run this study with `qtl run` and the name of this file.
{found}

[data]
{data}
# balance = true  # draw the same number of rows from each class
# limit = 1000    # a seeded subset, for a quick look

[backbone]
{backbone}

[grid]
# `qtl list` shows every head. Each circuit also meets its classical twin, and tuned baselines.
heads = ["linear", "classical", "encoding-only", "ry"]
qubits = "2,4,8"
seeds = 6
depth = 6
"""
_BACKBONES = {
    "image": 'model = "resnet18"  # or a Hugging Face image encoder, or a local folder',
    "numbers": 'model = "none"  # the data is numbers already',
    "text": 'model = "sentence-transformers/all-MiniLM-L6-v2"  # or any Hugging Face text encoder',
}
_COMMENTS = {
    "source": "relative to this file",
    "header": "the first row is data, so columns go by position from 0",
    "decimal": "as in 12,5",
    "text": "one column or a pair; names, or positions from 0",
    "label": "the column of classes: a guess, so check it",
    "split": "the column that holds train / validation / test",
    "features": 'columns, or patterns such as "marker *"',
    "group": "an id that repeats: its rows stay in one split, and count as one in intervals",
    "folds": "the data is small, so every example is tested once, in place of one test split",
}


def draft_study(path: Path, relative_to: Path) -> str:
    """The text of a study file that is to lie in the folder `relative_to`."""
    path = path.resolve()
    kind = "image" if image_arrays(path) else files_in_classes(path)
    table, guess, keys, hints = None, None, {}, []
    if kind and path.is_dir():
        hints.append(
            r"# group = 'patient(\d+)'  # a pattern on a file's path, where several are of one subject"
        )
    elif not kind:
        files = table_files(path)
        file = next((file for file, split in files.items() if split == "train"), next(iter(files)))
        table = open_table(file, Roles(), Format())
        if not table.numbers:
            raise FeatureError(f"{file} has no rows.")
        guess = guess_columns(table, may_name_splits=len(files) == 1)
        kind, keys = "text" if guess.text else "numbers", _keys(table, guess)
    corpus = None
    try:
        with TemporaryDirectory() as scratch:
            data = DataSettings(source=str(path), **keys)
            corpus = read_source(data, kind == "numbers", None, Path(scratch))
            found = _on_splits(corpus, data, keys, hints)
    except FeatureError as error:
        if corpus is None and table is None:
            raise
        found = [f"To put right first: {error}"]  # the study file is the place for many a cure
        say(found[0], "yellow")
    if table and guess:
        found = [*_on_columns(table, guess, corpus), *found]
    source = os.path.relpath(path, relative_to.resolve())
    if DataSettings(source=source).path is None or source.startswith("~"):
        source = f"./{source}"
    lines = [
        f"{key} = {_toml(value)}  # {_COMMENTS[key]}" for key, value in {"source": source, **keys}.items()
    ]
    return _TEMPLATE.format(
        found="\n".join("# " + "".join(c if c.isprintable() else " " for c in line) for line in found),
        data="\n".join(lines + hints),
        backbone=_BACKBONES[kind],
    )


def _toml(value: object) -> str:
    # JSON's strings, numbers and lists are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _keys(table: Table, guess: Guess) -> dict[str, Any]:
    """The [data] settings that say how to read the table."""
    keys: dict[str, Any] = {} if any(table.headings) else {"header": False}
    if decimal_mark(table.columns[position] for position in guess.features) == ",":
        keys["decimal"] = ","
    for key in ("label", "split", "group"):
        if (position := getattr(guess, key)) is not None:
            keys[key] = table.column_at(position)
    names = [table.column_at(position) for position in guess.text or guess.features]
    # By default the features are all the columns that fit, so that another label needs no other edit.
    if guess.text or is_nested(table.columns[guess.features[0]]):
        keys["text" if guess.text else "features"] = names if len(names) > 1 else names[0]
    return keys


def _on_columns(table: Table, guess: Guess, corpus: Corpus | None) -> list[str]:
    """What becomes of every column."""
    roles = {"the label": guess.label, "the split": guess.split, "the group": guess.group}
    uses = {position: use for use, position in roles.items() if position is not None}
    uses |= dict.fromkeys(guess.text, "text") | dict.fromkeys(guess.features, "features")
    if corpus and corpus.columns:
        coded = {column.name for column in corpus.columns if column.categories is not None}
        uses |= {i: "categories" if str(table.column_at(i)) in coded else "numbers" for i in guess.features}
    uses |= {position: f"left out ({reason})" for position, reason in guess.left_out.items()}
    columns: dict[str, list[str]] = {}
    for position in range(len(table.columns)):
        columns.setdefault(uses[position], []).append(str(table.column_at(position)))
    return ["The columns:", *(f"  {use}: {some(names, 200)}" for use, names in columns.items())]


def _on_splits(corpus: Corpus, data: DataSettings, keys: dict[str, Any], hints: list[str]) -> list[str]:
    """What the splits will be. Small data gets folds: in `keys`, or in `hints` if it is split already."""
    partition = split_corpus(corpus, data)
    totals = Counter(partition.classes[row.label] for rows in partition.rows.values() for row in rows)
    given = {example.split for example in corpus.examples if example.label}
    if min(totals.values()) < _ENOUGH_OF_A_CLASS and (folded := _folded(corpus, data)):
        if given == {None}:
            keys["folds"], partition = FOLDS, folded
        else:
            hints.append(f"# folds = {FOLDS}  # pools your splits, and tests every example once")
    found = [f"Rows by class: {some((f'{name} {n:,}' for name, n in totals.most_common()), 10)}."]
    found += [note for note in partition.notes if not note.startswith(("Left out the columns", "Of the "))]
    if "test" in given:
        found.append("The results are reported on your test split.")
    elif "validation" in given and all(example.split != "test" for example in corpus.examples):
        found += [
            "The results are reported on a test split carved from your training rows. Your validation (val)",
            "split only steers training. To report on it instead, rename it to test.",
        ]
    return found


def _folded(corpus: Corpus, data: DataSettings) -> Partition | None:
    try:
        return split_corpus(corpus, data.model_copy(update={"folds": FOLDS}))
    except FeatureError:  # a class has too few examples to be in each fold
        return None
