"""Which rows belong together, and what each fold does with each row: one small file beside the shards.

The file is named by the hash of its bytes, and so vouches for itself.
"""

import hashlib
import io
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qtlbench.atomic import write_atomically
from qtlbench.errors import FeaturesMissing
from qtlbench.featurize.fingerprints import digest_of
from qtlbench.featurize.settings import SPLITS

TRAIN, VALIDATION, TEST = range(len(SPLITS))


def numbered(values: Iterable[Hashable]) -> np.ndarray:
    """A number for each value, from 0 in the order of first appearance. Equal values share one."""
    numbers: dict[Hashable, int] = {}
    return np.fromiter((numbers.setdefault(value, len(numbers)) for value in values), np.int64)


def connected(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` things. Those that these pairs link, directly or not, share one."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]


def equal_vectors(shards: Iterable[np.ndarray], rounded: bool) -> np.ndarray:
    """Groups for format 1, where equal vectors are the only sign of a copy.

    A network's vectors are `rounded` differently in each batch, so theirs are compared with a tolerance,
    along a few random directions.
    """
    if not rounded:
        return numbered(digest_of(row.tobytes()) for shard in shards for row in shard + 0)
    from scipy.spatial import KDTree

    sketches = np.vstack(
        [shard @ np.random.default_rng(0).normal(size=(shard.shape[1], 8)) for shard in shards]
    )
    points, which = np.unique(sketches.astype(np.float32), axis=0, return_inverse=True)
    rounding = 5e-6 * np.median(np.linalg.norm(points, axis=1))
    first, second = KDTree(points).query_pairs(rounding, output_type="ndarray").T
    return connected(first, second, len(points))[which].astype(np.int64)


@dataclass(frozen=True)
class Layout:
    groups: np.ndarray  # (rows,)
    roles: np.ndarray  # (folds, rows) of TRAIN, VALIDATION or TEST

    @classmethod
    def of_splits(cls, groups: np.ndarray, sizes: Sequence[int]) -> Layout:
        """For rows that lie split after split."""
        return cls(groups, np.repeat(np.arange(len(SPLITS), dtype=np.int8), sizes)[None])

    def rows(self, split: str | None = None, fold: int | None = None) -> np.ndarray:
        """The rows of a split, in one fold or in any. Without a split, every row."""
        if split is None:
            return np.arange(len(self.groups))
        chosen = self.roles == SPLITS.index(split)
        return np.flatnonzero(chosen.any(axis=0) if fold is None else chosen[fold])

    def test_folds(self) -> np.ndarray:
        return (self.roles[:, self.rows("test")] == TEST).argmax(axis=0)

    @property
    def name(self) -> str:
        return _name(self._content())

    def save(self, folder: Path) -> None:
        write_atomically(folder / self.name, self._content())

    @classmethod
    def load(cls, path: Path) -> Layout:
        if not path.is_file() or _name(content := path.read_bytes()) != path.name:
            raise FeaturesMissing(f"The file {path} is missing or damaged. `qtl features` makes it again.")
        stored = np.load(io.BytesIO(content))
        return cls(stored[0].astype(np.int64), stored[1:].astype(np.int8))

    def _content(self) -> bytes:
        np.save(content := io.BytesIO(), np.vstack([self.groups, self.roles]).astype("<i4"))
        return content.getvalue()


def _name(content: bytes) -> str:
    return f"groups-{hashlib.sha256(content).hexdigest()[:16]}.npy"
