"""Listing, hashing and atomically writing local files."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Marks a folder as a study's outputs, so that it is never taken for a class of images.
OUTPUT_MARK = ".qtlbench"
_OUTPUTS = {"features", "results", "reports", "launches"}
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Gives a temporary name, which becomes `path` when the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _holds_outputs(folder: Path) -> bool:
    return (folder / "features" / OUTPUT_MARK).exists()


def visible_files(folder: Path, _above: frozenset[Path] = frozenset()) -> list[Path]:
    """The files under a folder, in order, without hidden ones, systems' clutter or our own outputs."""
    if folder.resolve() in _above:  # a link that leads back up
        return []
    found = []
    ours = _OUTPUTS if _holds_outputs(folder) else set()
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _CLUTTER or entry.name in ours:
            continue
        if not entry.is_dir():
            found.append(path)
        elif not _holds_outputs(path):
            found += visible_files(path, _above | {folder.resolve()})
    return found


def _watched_files(path: Path) -> dict[str, Path]:
    if not path.is_dir():
        return {"": path}
    # A study file or a note may lie beside the data, and editing it changes no example.
    files = (file for file in visible_files(path) if file.suffix not in (".toml", ".md", ".py"))
    return {file.relative_to(path).as_posix(): file for file in files if file.exists()}


def _stamp(files: dict[str, Path]) -> str:
    stats = {name: file.stat() for name, file in files.items()}
    return short_hash(
        {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()}
    )


def _content(files: dict[str, Path]) -> str:
    return short_hash({name: file_hash(file) for name, file in files.items()})


@dataclass(frozen=True)
class Fingerprint:
    """The state of a local file or folder."""

    path: str
    stamp: str  # of sizes and times: quick, but changed by a mere copy
    content: str

    @classmethod
    def of(cls, path: Path) -> "Fingerprint":
        files = _watched_files(path)
        return cls(str(path.resolve()), _stamp(files), _content(files))

    def differs_from(self, path: Path) -> bool:
        """Whether `path` is there and holds something else."""
        if not path.exists():
            return False
        files = _watched_files(path)
        return _stamp(files) != self.stamp and _content(files) != self.content
