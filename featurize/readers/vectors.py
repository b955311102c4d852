"""Ready-made vectors, for backbone.model = "none"."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qtlbench.console import Advance
from qtlbench.errors import FeatureError
from qtlbench.featurize.readers.table import Table
from qtlbench.featurize.settings import Column


class Unchanged:
    """The encoder of vectors."""

    def encode(self, contents: Sequence[np.ndarray], advance: Advance) -> tuple[np.ndarray, int]:
        advance(len(contents))
        return np.stack(contents), 0


def read_vectors(table: Table, column: Column) -> np.ndarray:
    """(rows, dimension) in float32, every value finite."""
    cells = table.columns[table.position(column, "features")]
    vectors = np.empty((0, 0), np.float32)
    for row, cell in enumerate(cells):
        vector = as_vector(cell)
        if vector is None:
            raise FeatureError(f"{table.place(row)}: {column!r} must be a list of numbers, one list a row.")
        if row == 0:
            vectors = np.empty((len(cells), len(vector)), np.float32)
        if len(vector) != vectors.shape[1]:
            raise FeatureError(
                f"{table.place(row)}: the vector has length {len(vector)}, "
                f"and the first has {vectors.shape[1]}."
            )
        with np.errstate(over="ignore"):
            vectors[row] = vector
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise FeatureError(
            f"{table.place(int(finite.argmin()))}: the vector holds NaN or infinity "
            f"(rows like it: {(~finite).sum():,}). Correct or remove them."
        )
    return vectors


def as_vector(cell: Any) -> np.ndarray | None:
    try:
        vector = np.asarray(cell)
    except ValueError:
        return None
    return vector if vector.ndim == 1 and vector.size and vector.dtype.kind in "biuf" else None
