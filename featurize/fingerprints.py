"""Hashes of values and files, and telling whether a local source has changed."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from qtlbench.featurize.files import visible_files


def digest_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
    def of(cls, path: Path) -> Fingerprint:
        files = _watched_files(path)
        return cls(str(path.resolve()), _stamp(files), _content(files))

    def differs_from(self, path: Path) -> bool:
        """Whether `path` is there and holds something else."""
        if not path.exists():
            return False
        files = _watched_files(path)
        return _stamp(files) != self.stamp and _content(files) != self.content
