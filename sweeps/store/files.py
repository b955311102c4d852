"""A run's file: one row of Parquet, which vouches for itself. Cheap to import.

In format 2, its metadata hold a CRC-32 of its name and of all its other bytes. Format 1 has none.
"""

import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtlbench.atomic import write_atomically
from qtlbench.errors import SweepError

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2
_SEAL = b"qtlbench-crc32:"
_DIGITS = 8
_BATCH_BYTES = 2**25


def write_row(path: Path, row: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
    import polars as pl

    row, schema, file = {"format": FORMAT, **row}, {"format": pl.Int64, **schema}, io.BytesIO()
    frame = pl.DataFrame({name: [row[name]] for name in schema}, schema)
    frame.write_parquet(file, statistics=False, metadata={"checksum": _SEAL.decode() + "0" * _DIGITS})
    content = bytearray(file.getbuffer())
    start = content.rindex(_SEAL) + len(_SEAL)
    content[start : start + _DIGITS] = _checksum(path, content, start)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, bytes(content), durable=True)


def _checksum(path: Path, content: bytes | bytearray, start: int) -> bytes:
    view, value = memoryview(content), zlib.crc32(path.name.encode())
    return b"%08x" % zlib.crc32(view[start + _DIGITS :], zlib.crc32(view[:start], value))


def intact(paths: Sequence[Path]) -> set[Path]:
    """Those of these files that exist and are undamaged."""
    sound, unsealed = set(), []
    for path in paths:
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            continue
        start = content.rfind(_SEAL) + len(_SEAL)
        if start < len(_SEAL):
            unsealed.append(path)
        elif content[start : start + _DIGITS] == _checksum(path, content, start):
            sound.add(path)
    return sound.union(*map(_sound_in_format_1, _batches(unsealed)))


def _batches(paths: Sequence[Path]) -> Iterator[list[Path]]:
    batch, size = [], 0
    for path in paths:
        batch.append(path)
        if (size := size + path.stat().st_size) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield from [batch] if batch else []


def _sound_in_format_1(paths: list[Path]) -> list[Path]:
    """Without a checksum, a file is sound if it can be read and holds what a run could."""
    import polars as pl

    probabilities = pl.col("test_probabilities").list
    possible = pl.all_horizontal(
        pl.col("format") == 1,
        pl.col("key") == pl.Series([path.stem for path in paths]),
        pl.col("test_accuracy", "test_f1").is_between(0, 1),
        pl.col("test_loss").is_between(0, 1e38),
        pl.col("best_epoch").is_between(1, pl.col("validation_loss").list.len()),
        (probabilities.min() >= 0) & (probabilities.max() <= 1),
    )
    try:
        found = pl.scan_parquet(paths, glob=False).collect().select(possible).to_series()
        return [path for path, sound in zip(paths, found, strict=True) if sound]
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError:
        half = len(paths) // 2
        return _sound_in_format_1(paths[:half]) + _sound_in_format_1(paths[half:]) if half else []


def read_rows(paths: Sequence[Path], schema: Mapping[str, Any]) -> pl.DataFrame:
    """These columns of intact files, in their order. A column that a file lacks is null."""
    import polars as pl

    if not paths:
        return pl.DataFrame(schema=dict(schema))
    schema = {"format": pl.Int64, **schema}
    frame = pl.scan_parquet(
        list(paths), glob=False, schema=schema, missing_columns="insert", extra_columns="ignore"
    ).collect()
    for path, version in zip(paths, frame["format"], strict=True):
        if version > FORMAT:
            raise SweepError(
                f"{path} has format {version}, and this qtlbench reads up to {FORMAT}. Upgrade it."
            )
    return frame.drop("format")
