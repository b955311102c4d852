"""The user's files: which of a folder's are data, and what text one holds."""

import io
import os
from pathlib import Path

from qtlbench.errors import FeatureError

# Marks a folder as a study's outputs, so that it is never taken for a class of images.
OUTPUT_MARK = ".qtlbench"
_OUTPUTS = {"features", "results", "reports", "launches"}
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}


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


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """A file's text, with \\n for line ends, and a note if its encoding was a guess."""
    import chardet

    raw, era = path.read_bytes(), chardet.EncodingEra.MODERN_WEB
    found = encoding or ("utf-8" if is_utf8(raw) else None)
    found = found or chardet.detect(raw, encoding_era=era, max_bytes=len(raw) + 1)["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), found).read()
    except (UnicodeError, LookupError) as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise FeatureError(
            f"{path.name} line {line} is not text in {found}. Correct it, or set data.encoding."
        ) from error
    sure = encoding or found.lower().startswith(("utf", "ascii"))
    notes = [] if sure else [f"{path.name} was read as {found}; data.encoding names another encoding."]
    return text.removeprefix("\ufeff").replace("\0", ""), notes


def is_utf8(raw: bytes) -> bool:
    """Other encodings seldom make valid UTF-8 accents. Where those abound, any other byte is damage."""
    valid = raw.decode(errors="ignore")
    return 2 * (len(valid) - len(valid.encode("ascii", "ignore"))) > len(raw) - len(valid.encode())
