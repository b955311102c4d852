"""One Parquet file of ids, labels and vectors. It vouches for itself through its page checksums."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qtlbench.atomic import atomically
from qtlbench.errors import FeaturesMissing

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

SHARD_FORMAT = 1


def shard_path(folder: Path, shard: str) -> Path:
    return folder / f"{shard}.parquet"


def save_shard(
    path: Path, ids: Sequence[str], labels: Sequence[int], vectors: np.ndarray, truncated: int
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    features = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel(), pa.float32()), vectors.shape[1])
    table = pa.table(
        {"id": pa.array(ids, pa.string()), "label": pa.array(labels, pa.int64()), "features": features},
        metadata={"qtlbench.format": str(SHARD_FORMAT), "qtlbench.truncated": str(truncated)},
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as file:
        # Floats of this kind do not compress.
        pq.write_table(table, file, compression="none", use_dictionary=False, write_page_checksum=True)


def load_shard(path: Path, rows: int, columns: Sequence[str] = ("id", "label", "features")) -> pa.Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            # No thread of Arrow's may hold Python's bytes at the exit: it would abort the process.
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            table = parquet.read(columns, use_threads=False)
        if table.num_rows == rows and table.num_columns == len(columns):
            return table
    except OSError, ValueError, pa.ArrowException:
        pass
    raise FeaturesMissing(f"The shard {path} is missing or damaged. `qtl features` makes it again.")


def as_matrix(vectors: pa.Array) -> np.ndarray:
    """A shard's column of vectors, without a copy."""
    import numpy as np

    return np.from_dlpack(vectors.flatten()).reshape(len(vectors), -1)


def is_intact(path: Path, rows: int) -> bool:
    try:
        load_shard(path, rows)
    except FeaturesMissing:
        return False
    return True


def vary(shards: Mapping[Path, int]) -> bool:
    """Whether any two vectors differ by more than rounding."""
    first = None
    for path, rows in shards.items():
        vectors = as_matrix(load_shard(path, rows, ["features"])["features"].combine_chunks())
        first = vectors[0] if first is None else first
        if abs(vectors - first).max() > 1e-5 * abs(first).max():
            return True
    return False


def shard_facts(path: Path) -> tuple[int, int]:
    """The length of a shard's vectors, and how many of its texts were truncated."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        schema = pq.read_schema(file)
    return schema.field("features").type.list_size, int(schema.metadata[b"qtlbench.truncated"])
