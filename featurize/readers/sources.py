"""Chooses the reader for data.source."""

from pathlib import Path

from qtlbench.errors import FeatureError, did_you_mean, some
from qtlbench.featurize.examples import Corpus, Inputs, split_in
from qtlbench.featurize.files import visible_files
from qtlbench.featurize.readers.builtin import read_built_in
from qtlbench.featurize.readers.columns import read_tables
from qtlbench.featurize.readers.formats import READERS, open_table
from qtlbench.featurize.readers.hub import read_hub
from qtlbench.featurize.readers.image_folders import is_image, read_image_folder
from qtlbench.featurize.settings import BUILT_IN, DataSettings


def read_source(data: DataSettings, vectors: bool, sources: Path | None, downloads: Path) -> Corpus:
    """`vectors` says that the examples are ready-made vectors, which need no backbone."""
    if data.source in BUILT_IN:
        if data.text or data.label is not None or data.split is not None:
            raise FeatureError(
                f"{data.source} is built in and brings its own columns: leave out data.text, data.label and "
                f'data.split. For a file or folder of that name, write "./{data.source}".'
            )
        return read_built_in(data.source, sources, downloads)
    inputs: Inputs = "vector" if vectors else "pair" if len(data.text) == 2 else "text"
    if data.path is None:
        return read_hub(data, inputs, downloads)
    if not data.text and not vectors and holds_images(data.path):
        return read_image_folder(data.path)
    files = table_files(data.path)
    corpus = read_tables([(split, open_table(file, data)) for file, split in files.items()], data, inputs)
    if data.path.is_dir():
        roles = some((f"{file.name} ({split or 'to be split'})" for file, split in files.items()), 8)
        corpus.notes.append(f"The files are {roles}.")
        if others := [file.name for file in _tables_in(data.path) if file not in files]:
            corpus.notes.append(f"Passed over files whose names mention no split: {some(others)}.")
    return corpus


def holds_images(path: Path) -> bool:
    return path.is_dir() and any(map(is_image, visible_files(path)))


def table_files(path: Path) -> dict[Path, str | None]:
    """The files of a source, each with the split that its name gives it."""
    if not path.exists():
        nearby = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        raise FeatureError(
            f"There is no file or folder {path}.{did_you_mean(path.name, [*nearby, *BUILT_IN])} "
            "data.source takes "
            f'a path from the study file, "hf:owner/name", or one of {", ".join(BUILT_IN)}.'
        )
    if not path.is_dir():
        return {path: None}
    tables = _tables_in(path)
    files: dict[Path, str | None] = {
        file: split for file in tables if (split := split_in(str(file.relative_to(path))))
    }
    if not files and len(tables) == 1:
        return {tables[0]: None}
    if not files:
        raise FeatureError(
            f"{path} holds neither a folder of images for each class nor a table for each split "
            "(such as train.csv and test.csv). Name one file in data.source."
        )
    if len({file.suffix.lower() for file in files}) > 1 and len(set(files.values())) < len(files):
        raise FeatureError(
            f"{path} has one split in several formats: {some(f.name for f in files)}. Keep one."
        )
    return files


def _tables_in(folder: Path) -> list[Path]:
    return [file for file in visible_files(folder) if file.suffix.lower() in READERS]
