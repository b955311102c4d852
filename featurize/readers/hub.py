"""Data sets on the Hugging Face Hub."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from qtlbench.console import waiting
from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import Corpus, Inputs, split_named, splits_of
from qtlbench.featurize.hub import hub_says, quiet_hub
from qtlbench.featurize.readers.arrays import save_image
from qtlbench.featurize.readers.columns import Part, read_tables
from qtlbench.featurize.readers.table import Roles, Table, as_column

if TYPE_CHECKING:
    import datasets


def load_splits(name: str, config: str | None, revision: str | None = None) -> datasets.DatasetDict:
    with waiting(f"Fetching {name}"), quiet_hub():
        import datasets

        datasets.disable_progress_bars()
        try:
            return datasets.load_dataset(name, config, revision=revision)
        except Exception as error:  # it passes on the errors of every library beneath it
            reason = hub_says(error)
            if "Config name is missing" in reason:
                reason = f"set data.config to one of {str(error).splitlines()[1].partition(': ')[2]}"
            raise FeatureError(f"Could not load the data set {name} from the Hub: {reason}.") from error


def read_hub(
    name: str, config: str | None, revision: str | None, roles: Roles, inputs: Inputs, images: Path
) -> Corpus:
    """`images` is the folder that a data set's images are saved in."""
    loaded = load_splits(name, config, revision)
    splits = _our_splits(list(loaded))
    first = loaded[next(iter(splits))]
    parts: list[Part] = [(split, _table(theirs, loaded[theirs])) for theirs, split in splits.items()]
    image = roles.image or next(iter(_image_columns(first)), None)
    if inputs == "text" and not roles.text and image:
        inputs, roles = "image", replace(roles, image=image)
        for _, table in parts:
            _save_images(table, loaded[table.name], image, images)
    corpus = read_tables(parts, roles, inputs)
    table = parts[0][1]
    label = table.headings[table.position("label" if roles.label is None else roles.label, "label")]
    corpus.classes = tuple(getattr(first.features[label], "names", ()))
    if others := [theirs for theirs in loaded if theirs not in splits]:
        corpus.notes.append(f"Passed over the Hub's other splits: {some(others)}.")
    return corpus


def _our_splits(names: list[str]) -> dict[str, str | None]:
    """Which of ours each split is. `test_matched` counts only where there is no plain `test`."""
    if len(names) == 1:
        return {names[0]: None}
    exact = set(map(split_named, names))
    mentioned = splits_of(names, within=True)
    if "train" not in mentioned.values():
        raise FeatureError(f"None of the data set's splits is for training: {some(names, 12)}.")
    return {name: split for name, split in mentioned.items() if split_named(name) or split not in exact}


def _image_columns(rows: datasets.Dataset) -> list[str]:
    import datasets

    return [name for name, kind in rows.features.items() if isinstance(kind, datasets.Image)]


def _table(name: str, rows: datasets.Dataset) -> Table:
    import datasets

    columns: list[pl.Series] = []
    for heading, kind in rows.features.items():
        if isinstance(kind, datasets.Image | datasets.Audio | datasets.Video):
            columns.append(as_column([{}] * len(rows)))  # their bytes stay on disk
        elif isinstance(kind, datasets.ClassLabel):  # -1 stands for a hidden label
            numbers = rows.data[heading].to_pylist()
            columns.append(as_column([None if n is None or n < 0 else kind.names[n] for n in numbers]))
        else:
            columns.append(pl.Series(rows.data[heading]))
    return Table(name, list(rows.features), columns, range(len(rows)))


def _save_images(table: Table, rows: datasets.Dataset, column: str, folder: Path) -> None:
    """Puts files in place of a column of images, so that memory never holds them all."""
    if column not in _image_columns(rows):
        raise FeatureError(
            f"data.image must be a column of images: {some(_image_columns(rows)) or 'it has none'}."
        )
    paths = []
    for row, cell in enumerate(rows.data[column]):
        stored = cell.as_py()
        if not stored:
            raise FeatureError(f"{table.place(row)} has no image.")
        paths.append(save_image(stored["bytes"] or _read_packed(stored["path"]), folder))
    table.columns[table.headings.index(column)] = pl.Series(paths, dtype=pl.Object)


def _read_packed(path: str) -> bytes:
    """`datasets` may point into an archive that it has downloaded."""
    from datasets.utils.file_utils import xopen

    with xopen(path, "rb") as file:
        return file.read()
