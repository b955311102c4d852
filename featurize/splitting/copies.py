"""Which examples count as one: copies of each other, or the rows of one value of data.group."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qtlbench.featurize.cache.layout import connected, numbered
from qtlbench.featurize.examples import Example, plain
from qtlbench.featurize.fingerprints import digest_of, file_hash


@dataclass(slots=True)
class Row:
    example: Example
    label: int
    digest: bytes  # of its exact content
    identity: bytes  # of its content, but for a text's case and spacing
    group: int = -1  # shared by the rows that count as one

    @classmethod
    def of(cls, example: Example, label: int) -> Row:
        content = example.content
        if isinstance(content, tuple):
            exact, loose = "\0".join(content), "\0".join(map(plain, content))
            return cls(example, label, digest_of(exact.encode()), digest_of(loose.encode()))
        digest = (
            bytes.fromhex(file_hash(content)) if isinstance(content, Path) else digest_of(content.tobytes())
        )
        return cls(example, label, digest, digest)


def group_rows(rows: Sequence[Row], views: Sequence[Sequence[Hashable]]) -> None:
    """Sets each row's group. `views` has, for each backbone, what it is given of each row."""
    if rows[0].example.group:
        groups = numbered(row.example.group for row in rows)
    else:
        groups = _linked([numbered(row.identity for row in rows), *map(numbered, views)])
    for row, group in zip(rows, groups.tolist(), strict=True):
        row.group = group


def _linked(numberings: list[np.ndarray]) -> np.ndarray:
    """Joins the rows that share a number in any of the numberings, directly or through other rows."""
    if all(np.array_equal(numbers, numberings[0]) for numbers in numberings):
        return numberings[0]
    count = len(numberings[0])
    firsts = np.concatenate([np.unique(numbers, return_index=True)[1][numbers] for numbers in numberings])
    return connected(np.arange(len(firsts)) % count, firsts, count)
