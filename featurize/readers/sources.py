"""Chooses the reader for data.source, and hands it the settings that it needs."""

from dataclasses import replace
from pathlib import Path

from qtlbench.errors import FeatureError, did_you_mean, some
from qtlbench.featurize.examples import Corpus, Inputs, splits_of
from qtlbench.featurize.files import visible_files
from qtlbench.featurize.readers.arrays import image_arrays, read_image_arrays
from qtlbench.featurize.readers.builtin import FILE_SETS, read_built_in
from qtlbench.featurize.readers.columns import read_tables
from qtlbench.featurize.readers.folders import check_shards, files_in_classes, read_class_folders
from qtlbench.featurize.readers.formats import READERS, open_table
from qtlbench.featurize.readers.hub import read_hub
from qtlbench.featurize.readers.table import Format, Roles
from qtlbench.featurize.settings import BUILT_IN, HUB_PREFIX, DataSettings


def read_source(data: DataSettings, vectors: bool, sources: Path | None, downloads: Path) -> Corpus:
    """`vectors` says that the examples are numbers already, and need no backbone."""
    path, roles = data.path, roles_in(data)
    inputs: Inputs = "vector" if vectors else "pair" if len(data.text) == 2 else "text"
    if data.source in BUILT_IN:
        is_table = data.source in FILE_SETS and FILE_SETS[data.source].headings
        _refuse_columns(
            replace(roles, features=(), categorical=()) if is_table else roles,
            f"{data.source} is built in and brings its own columns",
            f' For a file or folder of that name, write "./{data.source}".',
        )
        return read_built_in(data.source, sources, downloads, vectors, roles)
    if path is None:
        name = data.source.removeprefix(HUB_PREFIX)
        return read_hub(name, data.config, data.revision, roles, inputs, downloads / "images")
    if not data.text and not data.feature_columns and image_arrays(path):
        _refuse_columns(roles, f"{path.name} holds arrays of images, with their labels and splits")
        return read_image_arrays(path, None if vectors else downloads / "images")
    if not data.text and not vectors and (kind := files_in_classes(path)):
        return read_class_folders(path, kind == "text", data.group, data.encoding)
    files = table_files(path)
    parts = [(split, open_table(file, roles, format_in(data))) for file, split in files.items()]
    corpus = read_tables(parts, roles, inputs, data.decimal)
    if path.is_dir():
        named = some((f"{file.name} ({split or 'to be split'})" for file, split in files.items()), 8)
        corpus.notes.append(f"The files are {named}.")
        if others := [file.name for file in _tables_in(path) if file not in files]:
            corpus.notes.append(f"Passed over files whose names mention no split: {some(others)}.")
    return corpus


def roles_in(data: DataSettings) -> Roles:
    features = () if data.features == "features" else data.feature_columns
    return Roles(data.text, data.label, data.split, data.group, data.image, features, data.categorical)


def format_in(data: DataSettings) -> Format:
    return Format(data.header, data.separator, data.quote, data.decimal, data.encoding, data.sheet)


def _refuse_columns(roles: Roles, reason: str, advice: str = "") -> None:
    keys = ("text", "label", "split", "group", "features", "categorical")
    given = [f"data.{key}" for key in keys if getattr(roles, key) not in (None, ())]
    if given:
        raise FeatureError(f"{reason}: leave out {' and '.join(given)}.{advice}")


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
    splits = splits_of([str(file.relative_to(path)) for file in tables], within=True)
    if not splits and len(tables) == 1:
        return {tables[0]: None}
    if not splits:
        raise FeatureError(
            f"{path} holds neither a folder of images or texts for each class nor a table for each split "
            "(such as train.csv and test.csv). Name one file in data.source."
        )
    check_shards(path, splits)
    return {path / name: split for name, split in splits.items()}


def _tables_in(folder: Path) -> list[Path]:
    return [file for file in visible_files(folder) if file.suffix.lower() in READERS]
