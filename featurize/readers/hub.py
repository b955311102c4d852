"""Data sets on the Hugging Face Hub."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtlbench.atomic import write_atomically
from qtlbench.console import waiting
from qtlbench.errors import FeatureError, first_line, some
from qtlbench.featurize.examples import Corpus, Inputs, split_in, split_named
from qtlbench.featurize.quiet import quiet_hub
from qtlbench.featurize.readers.columns import Part, read_tables
from qtlbench.featurize.readers.table import Table
from qtlbench.featurize.settings import HUB_PREFIX, DataSettings

if TYPE_CHECKING:
    import datasets


def load_splits(name: str, config: str | None, revision: str | None = None) -> "datasets.DatasetDict":
    with waiting(f"Fetching {name}"), quiet_hub():
        import datasets

        datasets.disable_progress_bars()
        try:
            return datasets.load_dataset(name, config, revision=revision)
        except Exception as error:  # it passes on the errors of every library beneath it
            reason = first_line(error)
            if "Config name is missing" in reason:
                reason = f"set data.config to one of {str(error).splitlines()[1].partition(': ')[2]}"
            raise FeatureError(f"Could not load the data set {name} from the Hub: {reason}.") from error


def read_hub(data: DataSettings, inputs: Inputs, downloads: Path) -> Corpus:
    splits = load_splits(data.source.removeprefix(HUB_PREFIX), data.config, data.revision)
    roles = split_roles(list(splits))
    first = splits[next(iter(roles))]
    image = data.image or next(iter(image_columns(first)), None)
    if inputs == "text" and not data.text and image:
        inputs, data = "image", data.model_copy(update={"image": image})
    parts: list[Part] = [(role, hub_table(name, splits[name])) for name, role in roles.items()]
    if inputs == "image":
        for _, table in parts:
            _save_images(table, splits[table.name], str(image), downloads / "images")
    corpus = read_tables(parts, data, inputs)
    table = parts[0][1]
    label = table.headings[table.position("label" if data.label is None else data.label, "label")]
    corpus.classes = tuple(getattr(first.features[label], "names", ()))
    if others := [name for name in splits if name not in roles]:
        corpus.notes.append(f"Passed over the Hub's other splits: {some(others)}.")
    return corpus


def split_roles(names: list[str]) -> dict[str, str | None]:
    """Which of ours each split is. `test_matched` counts only where there is no plain `test`."""
    if len(names) == 1:
        return {names[0]: None}
    exact = set(map(split_named, names))
    roles: dict[str, str | None] = {
        name: role for name in names if (role := split_in(name)) and (split_named(name) or role not in exact)
    }
    if "train" not in roles.values():
        raise FeatureError(f"None of the data set's splits is for training: {some(names, 12)}.")
    return roles


def image_columns(rows: "datasets.Dataset") -> list[str]:
    import datasets

    return [name for name, kind in rows.features.items() if isinstance(kind, datasets.Image)]


def hub_table(name: str, rows: "datasets.Dataset") -> Table:
    import datasets
    import polars as pl

    columns: list[Any] = []
    for heading, kind in rows.features.items():
        if isinstance(kind, datasets.Image | datasets.Audio | datasets.Video):
            columns.append([{}] * len(rows))  # their bytes stay on disk
        elif isinstance(kind, datasets.ClassLabel):  # -1 stands for a hidden label
            numbers = rows.data[heading].to_pylist()
            columns.append([None if n is None or n < 0 else kind.names[n] for n in numbers])
        else:
            columns.append(pl.Series(rows.data[heading]))
    return Table(name, list(rows.features), columns, range(len(rows)))


def _save_images(table: Table, rows: "datasets.Dataset", column: str, folder: Path) -> None:
    """Puts files in place of a column of images, so that memory never holds them all."""
    if column not in image_columns(rows):
        raise FeatureError(
            f"data.image must be a column of images: {some(image_columns(rows)) or 'it has none'}."
        )
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for row, cell in enumerate(rows.data[column]):
        stored = cell.as_py()
        if not stored:
            raise FeatureError(f"{table.place(row)} has no image.")
        image = stored["bytes"] or _read_packed(stored["path"])
        paths.append(folder / hashlib.sha256(image).hexdigest())
        if not paths[-1].exists():
            write_atomically(paths[-1], image)
    table.columns[table.headings.index(column)] = paths


def _read_packed(path: str) -> bytes:
    """`datasets` may point into an archive that it has downloaded."""
    from datasets.utils.file_utils import xopen

    with xopen(path, "rb") as file:
        return file.read()
