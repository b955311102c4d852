"""Opens a file as a table."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from qtlbench.featurize.errors import FeatureError, first_line
from qtlbench.featurize.settings import DataSettings
from qtlbench.featurize.table import Table

# The usual names of arrays, for a file that lacks ours.
_NPZ_NAMES = {"x": "features", "y": "label", "labels": "label"}


def open_table(path: Path, data: DataSettings) -> Table:
    return _npz(path) if path.suffix.lower() == ".npz" else _parquet(path)


def _parquet(path: Path) -> Table:
    import polars as pl

    try:
        frame = pl.read_parquet(path, glob=False)
    except pl.exceptions.PolarsError as error:
        raise FeatureError(f"{path} is damaged or not Parquet: {first_line(error)}") from error
    return Table(path.name, frame.columns, frame.get_columns(), range(1, frame.height + 1))


def _npz(path: Path) -> Table:
    try:
        with np.lib.npyio.NpzFile(path) as arrays:
            found = {name: arrays[name] for name in arrays}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FeatureError(
            f"{path} is damaged, or holds Python objects, which are unsafe to load. "
            "Save plain arrays: labels.astype(str), for one."
        ) from error
    columns = {name: array for name, array in found.items() if array.ndim}
    return Table(
        path.name, list(columns), list(columns.values()), range(max(map(len, columns.values()), default=0))
    )
