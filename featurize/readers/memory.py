"""Arrays, frames and lists in memory, as the tables that a file of them would be."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qtlbench.errors import FeatureError
from qtlbench.featurize.examples import Corpus, Inputs
from qtlbench.featurize.readers.arrays import image_contents
from qtlbench.featurize.readers.columns import Part, read_tables
from qtlbench.featurize.readers.folders import is_image
from qtlbench.featurize.readers.sources import roles_in
from qtlbench.featurize.readers.table import MULTI_LABEL, Roles, Table, as_column
from qtlbench.featurize.settings import DataSettings


def read_memory(
    examples: Any,
    labels: Any,
    data: DataSettings,
    vectors: bool,
    folder: Path,
    groups: Any = None,
    test: Sequence[Any] | None = None,
) -> Corpus:
    """`labels` and `groups` have a value a row, or name a frame's column. `test` is the same three, or two.

    `vectors` says that no backbone follows. Arrays of images are saved in `folder`.
    """
    given = {None: (examples, labels, groups)} if test is None else _with_test(examples, labels, groups, test)
    roles = roles_in(data)
    # Only a table can have missing cells or categories, so an array that needs them is read as one.
    as_table = bool(roles.features or roles.categorical) or any(_has_gaps(x) for x, _, _ in given.values())
    parts: list[Part] = []
    for split, (x, y, of_group) in given.items():
        table = memory_table(x, "the test X" if split == "test" else "X", vectors, folder, as_table)
        if not parts:
            roles = _roles(table, roles, vectors, is_frame(x))
        parts.append((split, _with_column(_with_column(table, y, "y"), of_group, "groups")))
    roles = replace(
        roles, label=_heading(labels, "y") or roles.label, group=_heading(groups, "groups") or roles.group
    )
    inputs: Inputs = "vector" if vectors else "image" if roles.image else "pair" if roles.text[1:] else "text"
    return read_tables(parts, roles, inputs, data.decimal)


def _with_test(
    examples: Any, labels: Any, groups: Any, test: Sequence[Any]
) -> dict[str | None, tuple[Any, ...]]:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise FeatureError("test must be (X_test, y_test), or (X_test, y_test, groups_test).")
    theirs = test[2] if len(test) == 3 else groups if isinstance(groups, str) else None
    if (groups is None) != (theirs is None):
        raise FeatureError("Give groups for both splits or for neither: test=(X_test, y_test, groups_test).")
    return {"train": (examples, labels, groups), "test": (test[0], test[1], theirs)}


def is_frame(values: Any) -> bool:
    return hasattr(values, "columns")


def memory_table(values: Any, name: str, vectors: bool, folder: Path, as_table: bool = False) -> Table:
    """A frame keeps its columns. Anything else gives "features", "image", or columns with no headings."""
    if is_frame(values):
        frame = values.collect() if isinstance(values, pl.LazyFrame) else values
        headings = list(map(str, frame.columns))
        series = frame.get_columns() if isinstance(frame, pl.DataFrame) else [s for _, s in frame.items()]
        return Table(name, headings, list(map(_column, series)), range(len(frame)))
    array = _array(values, name)
    if array.ndim > 2:
        array = np.array(image_contents(name, array, None if vectors else folder))
    if vectors and array.ndim == 2 and array.dtype.kind in "biuf" and not as_table:
        return Table(name, ["features"], [as_column(array)], range(len(array)))
    if not vectors and array.ndim == 1 and all(_is_path(value) for value in array):
        paths = [Path(value).expanduser().absolute() for value in array]
        if missing := next((path for path in paths if not path.is_file()), None):
            raise FeatureError(f"{name} names the image {missing}, and there is no such file.")
        return Table(name, ["image"], [pl.Series(paths, dtype=pl.Object)], range(len(array)))
    if vectors and array.ndim == 1 and array.dtype.kind not in "biuf" and np.ndim(array[0]):
        return Table(name, ["features"], [as_column(array)], range(len(array)))
    columns = [as_column(column) for column in array.reshape(len(array), -1).T]
    return Table(name, [""] * len(columns), columns, range(len(array)))


def _array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor; numpy has no bfloat16
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() and values.element_size() < 4 else values
    if hasattr(values, "toarray"):  # a sparse matrix
        values = values.toarray()
    try:
        # Left to itself, numpy pads every text to the length of the longest.
        wordy = isinstance(values, list | tuple) and any(isinstance(v, str | tuple) for v in values[:1])
        array = np.asarray(values, object if wordy else None)
    except ValueError as error:
        raise FeatureError(f"The rows of {name} differ in length.") from error
    if not array.ndim or not array.size:
        raise FeatureError(f"{name} must be an array, a frame or a list, with an entry for each example.")
    if array.dtype.kind == "c":
        raise FeatureError(f"{name} holds complex numbers. Give their real and imaginary parts as columns.")
    return array


def _column(series: Any) -> pl.Series:
    if isinstance(series, pl.Series):
        return series
    try:
        column = pl.Series(series)
    except TypeError, ValueError:  # cells of several types
        column = as_column(series.astype(object).where(series.notna(), None).tolist())
    return column.cast(pl.String).cast(pl.Categorical) if series.dtype == "category" else column


def _has_gaps(values: Any) -> bool:
    if is_frame(values):
        return False
    array = _array(values, "X")
    return array.ndim == 2 and array.dtype.kind == "f" and bool(np.isnan(array).any())


def _is_path(value: object) -> bool:
    return isinstance(value, Path) or (isinstance(value, str) and is_image(Path(value)))


def _roles(table: Table, roles: Roles, vectors: bool, frame: bool) -> Roles:
    """Which of the columns are the examples, where the settings do not say."""
    every = tuple(range(len(table.columns)))
    if vectors:
        if frame or roles.features or table.has("features"):
            return roles
        if len(every) == 1 and table.columns[0].dtype == pl.String:
            raise FeatureError("Texts and images need a backbone, such as backbone='resnet18' for images.")
        return replace(roles, features=every)
    if table.headings == ["image"] and not frame:
        return replace(roles, image="image")
    if not roles.text and (len(every) > 2 or any(column.dtype != pl.String for column in table.columns)):
        raise FeatureError(
            "A backbone reads texts, pairs of texts or images. Leave it out for numbers, "
            "or name a frame's column of texts in data.text."
        )
    return replace(roles, text=roles.text or every)


def _heading(values: Any, name: str) -> str | None:
    return values if values is None or isinstance(values, str) else f"({name})"


def _with_column(table: Table, values: Any, name: str) -> Table:
    """The table with the values as its last column, unless they name one."""
    if values is None or isinstance(values, str):
        return table
    if hasattr(values, "notna") and not is_frame(values):
        column = _column(values)
    else:
        array = _array(values, name)
        if array.size != len(array):
            raise FeatureError(f"{name} has the shape {array.shape}. " + MULTI_LABEL * (name == "y"))
        column = as_column(array.ravel())
    if len(column) != len(table.numbers):
        raise FeatureError(
            f"{table.name} has {len(table.numbers):,} rows, and its {name} has {len(column):,}."
        )
    return replace(table, headings=[*table.headings, f"({name})"], columns=[*table.columns, column])
