"""Examples from the columns of tables: a file, a file for each split, or a Hub data set's splits."""

from collections.abc import Sequence

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import Content, Corpus, Example, Inputs, dropped, split_named
from qtlbench.featurize.readers.table import Table
from qtlbench.featurize.readers.vectors import read_vectors
from qtlbench.featurize.settings import DataSettings

Part = tuple[str | None, Table]  # the split that a table's name gives it, and the table


def read_tables(parts: Sequence[Part], data: DataSettings, inputs: Inputs) -> Corpus:
    corpus = Corpus([], inputs)
    counted: dict[str | None, int] = {}
    empty = []
    for split, table in parts:
        if not table.numbers:
            raise FeatureError(
                f"{table.name} has no rows" + (f", so the {split} split is empty." if split else ".")
            )
        corpus.notes += table.notes
        rows = zip(contents(table, data, inputs), _labels(table, data, inputs, split), strict=True)
        splits = _splits(table, data, split)
        for row, (content, label) in enumerate(rows):
            number = counted[split] = counted.get(split, 0) + 1
            if isinstance(content, tuple) and not all(content):
                empty.append(table.place(row))
                continue
            if splits[row] == "":
                raise _unknown_split(table, row, "")
            name = f"{split}:{number}" if split else str(number)
            corpus.examples.append(Example(name, content, label, splits[row], table.place(row)))
        if lost := {name for name in splits if name} - {example.split for example in corpus.examples}:
            raise FeatureError(f"The {lost.pop()} split is empty: no row of it in {table.name} has a text.")
    corpus.notes += dropped(empty, "with an empty text")
    _check_lengths(corpus.examples if inputs == "vector" else [])
    return corpus


def contents(table: Table, data: DataSettings, inputs: str) -> Sequence[Content]:
    if inputs == "vector":
        return list(read_vectors(table, data.features))
    if inputs == "image":
        return table.columns[table.position(data.image or "image", "image")]
    if not data.text:
        raise _unset("text", table)
    return list(zip(*(table.cells(column, "text") for column in data.text), strict=True))


def _labels(table: Table, data: DataSettings, inputs: Inputs, split: str | None) -> list[str]:
    if data.label is None and inputs in ("text", "pair"):
        raise _unset("label", table)
    column = "label" if data.label is None else data.label
    if split == "test" and not table.has(column):  # as in a competition
        return [""] * len(table.numbers)
    if table.position(column, "label") in [
        table.position(text, "text") for text in data.text if table.has(text)
    ]:
        raise FeatureError("data.label and data.text name the same column, which would give the answer away.")
    return table.cells(column, "label")


def _splits(table: Table, data: DataSettings, given: str | None) -> list[str | None]:
    if data.split is None:
        return [given] * len(table.numbers)
    cells = table.cells(data.split, "split")
    for row, cell in enumerate(cells):
        if cell and not split_named(cell):
            raise _unknown_split(table, row, cell)
    return [cell and split_named(cell) for cell in cells]


def _unknown_split(table: Table, row: int, cell: str) -> FeatureError:
    return FeatureError(
        f"{table.place(row)}: the split is {cell[:60]!r}, and must be train, validation (val, valid, "
        "dev) or test."
    )


def _unset(setting: str, table: Table) -> FeatureError:
    named = f"one of {some(map(repr, table.headings), 12)}, or " if any(table.headings) else ""
    return FeatureError(f"Set data.{setting} to a column of {table.name}: {named}a position from 0.")


def _check_lengths(examples: list[Example]) -> None:
    """Each file's vectors agree among themselves; the files must agree too."""
    places = {len(e.content): e.place for e in reversed(examples)}  # type: ignore[arg-type]
    if len(places) > 1:
        found = some(f"{length} in {place}" for length, place in places.items())
        raise FeatureError(f"The vectors differ in length: {found}.")
