"""Which of a folder's files are the user's data."""

import os
from pathlib import Path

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
