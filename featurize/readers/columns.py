"""Examples from the columns of tables: a file, a file for each split, or a Hub data set's splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import Content, Corpus, Example, Inputs, dropped, plain, splits_of
from qtlbench.featurize.labels import GAPS
from qtlbench.featurize.readers.guess import choose_features
from qtlbench.featurize.readers.measurements import (
    AN_ID,
    EMPTY,
    ROW_NUMBERS,
    read_measurements,
    read_vectors,
    why_no_feature,
)
from qtlbench.featurize.readers.table import Roles, Table, is_nested
from qtlbench.featurize.settings import Column

Part = tuple[str | None, Table]  # the split that a table's name gives it, and the table


def read_tables(parts: Sequence[Part], roles: Roles, inputs: Inputs, decimal: str | None = None) -> Corpus:
    """`inputs` is "vector" for any data that needs no backbone: the columns tell whether it is a "table"."""
    corpus = Corpus([], inputs, notes=[note for _, table in parts for note in table.notes])
    for split, table in parts:
        if not table.numbers:
            raise FeatureError(
                f"{table.name} has no rows" + (f", so the {split} split is empty." if split else ".")
            )
    train = next((table for split, table in parts if split == "train"), parts[0][1])
    if roles.label is None:
        if inputs in ("text", "pair") or not train.has("label"):
            raise _unset("label" if roles.text or inputs != "text" else "text", train)
        roles = replace(roles, label="label")
    labels = [label for split, table in parts for label in _labels(table, roles, split, train)]
    tables = [table for _, table in parts]
    repeating_id = None
    if inputs == "vector":
        features, repeating_id, notes = choose_features(train, roles)
        corpus.notes += notes
        rows = iter(
            _numbers(corpus, tables, train, replace(roles, features=tuple(features)), decimal, labels)
        )
    else:
        rows = (content for table in tables for content in contents(table, roles))
    labelled = zip(rows, labels, strict=True)
    counted: dict[str | None, int] = {}
    empty = []
    for split, table in parts:
        splits = _splits(table, roles, split)
        groups = _groups(table, roles.group) if repeating_id is None else _groups_by_id(table, repeating_id)
        for row in range(len(table.numbers)):
            content, label = next(labelled)
            number = counted[split] = counted.get(split, 0) + 1
            if isinstance(content, tuple) and not all(content):
                empty.append(table.place(row))
                continue
            if splits[row] == "" and label:
                raise _unknown_split(table, row, "")
            if label and roles.group is not None and groups[row] in GAPS:
                raise FeatureError(f"{table.place(row)} has no {roles.group!r} (data.group). Give it one.")
            name = f"{split}:{number}" if split else str(number)
            corpus.examples.append(
                Example(name, content, label, splits[row] or None, table.place(row), groups[row])
            )
        if lost := set(filter(None, splits)) - {example.split for example in corpus.examples}:
            raise FeatureError(f"The {lost.pop()} split is empty: no row of it in {table.name} has a text.")
    corpus.notes += dropped(empty, "with an empty text")
    return corpus


def contents(table: Table, roles: Roles) -> Sequence[Content]:
    """Each row's texts, or the file that has been put in its cell of the column of images."""
    if roles.image and not roles.text:
        return table.columns[table.position(roles.image, "image")].to_list()
    if not roles.text:
        raise _unset("text", table)
    return list(zip(*(table.cells(column, "text") for column in roles.text), strict=True))


def _numbers(
    corpus: Corpus, tables: list[Table], train: Table, roles: Roles, decimal: str | None, labels: list[str]
) -> np.ndarray:
    """The rows' vectors or measurements. The corpus is told which."""
    features = roles.features
    if len(features) == 1 and is_nested(train.columns[train.position(features[0], "features")]):
        blocks = [read_vectors(table, features[0]) for table in tables]
        lengths = {block.shape[1]: table.name for block, table in zip(blocks, tables, strict=True)}
        if len(lengths) > 1:
            found = some(f"{length} in {name}" for length, name in lengths.items())
            raise FeatureError(f"The vectors differ in length: {found}.")
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    for table in tables:
        if any(isinstance(name, int) for name in features) and len(table.columns) != len(train.columns):
            raise FeatureError(
                f"{table.name} has {len(table.columns)} columns and {train.name} has {len(train.columns)}, "
                "so positions do not mean the same in both. Give them headers, or the same columns."
            )
    unlabelled = [row for row, label in enumerate(labels) if not label]
    matrix, corpus.columns = read_measurements(
        tables, features, decimal, roles.categorical, unused=unlabelled
    )
    corpus.inputs = "table"
    coded = [column.name for column in corpus.columns if column.categories is not None]
    corpus.notes.append(
        f"Of the {len(features):,} columns used, {len(features) - len(coded):,} hold numbers"
        + (f", and these hold categories: {some(coded, 20)}." if coded else ".")
    )
    if missing := int(np.isnan(matrix).sum()) - len(unlabelled) * len(features):
        corpus.notes.append(f"Missing cells: {missing:,}. Their rows are kept.")
    return matrix


def _labels(table: Table, roles: Roles, split: str | None, train: Table) -> list[str]:
    assert roles.label is not None
    if split == "test" and not table.has(roles.label):  # as in a competition, unless it has another name
        for position, heading in enumerate(table.headings):
            if (
                heading
                and not train.has(heading)
                and why_no_feature(table, position) not in (AN_ID, ROW_NUMBERS, EMPTY)
            ):
                raise FeatureError(
                    f"{table.name} has no column {roles.label!r} (data.label), but has {heading!r}, which "
                    f"{train.name} lacks. If those are its labels, rename the column; if not, remove it."
                )
        return [""] * len(table.numbers)
    if table.position(roles.label, "label") in [
        table.position(t, "text") for t in roles.text if table.has(t)
    ]:
        raise FeatureError("data.label and data.text name the same column, which would give the answer away.")
    return table.cells(roles.label, "label")


def _splits(table: Table, roles: Roles, given: str | None) -> list[str | None]:
    if roles.split is None:
        return [given] * len(table.numbers)
    cells = table.cells(roles.split, "split")
    splits = splits_of(set(cells)) | {"": ""}
    for row, cell in enumerate(cells):
        if cell not in splits:
            raise _unknown_split(table, row, cell)
    return [splits[cell] for cell in cells]


def _groups(table: Table, column: Column | None) -> list[str]:
    if column is None:
        return [""] * len(table.numbers)
    # One file's 7.0 is another's 7, and P01 is p01.
    return [plain(cell).removesuffix(".0") for cell in table.cells(column, "group")]


def _groups_by_id(table: Table, column: Column) -> list[str]:
    """The study did not ask for these groups, so a row that lacks the id is no fault. It stands alone."""
    ids = _groups(table, column if table.has(column) else None)
    return [table.place(row) if cell in GAPS else cell for row, cell in enumerate(ids)]


def _unknown_split(table: Table, row: int, cell: str) -> FeatureError:
    return FeatureError(
        f"{table.place(row)}: the split is {cell[:60]!r}, and must be train, validation (val, valid, "
        "dev, eval) or test."
    )


def _unset(setting: str, table: Table) -> FeatureError:
    named = f"one of {some(map(repr, table.headings), 12)}, or " if any(table.headings) else ""
    measured = ' For a table of measurements, set backbone.model = "none".' if setting == "text" else ""
    return FeatureError(
        f"Set data.{setting} to a column of {table.name}: {named}a position from 0.{measured}"
    )
