"""Finding and reading features that were made earlier, with neither the raw data nor a network.

A folder of shards is named by its content. A study's settings lead to it through a copy of its manifest
under `features/index/`, which is named by those settings.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qtlbench.atomic import write_atomically
from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize.cache.shards import as_matrix, is_intact, load_shard, shard_path
from qtlbench.featurize.fingerprints import Fingerprint, short_hash
from qtlbench.featurize.settings import SPLITS, BackboneSettings, DataSettings

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from qtlbench.featurize.cache.layout import Layout
    from qtlbench.featurize.examples import TableColumn

FORMAT_VERSION = 2


class Partitions(NamedTuple):
    """Every row of a set of features, and what each fold does with it."""

    vectors: "np.ndarray"
    labels: "np.ndarray"
    groups: "np.ndarray"
    folds: list[tuple["np.ndarray", ...]]  # the rows to train, validate and test on, each in rising order


@dataclass(frozen=True)
class FeatureSet:
    """Stored features. With folds, "test" is every row that is tested; the other splits are fold 0's."""

    key: str  # of the examples, their splits, the backbone's revision and its settings
    folder: Path
    dimension: int
    classes: list[str]
    counts: dict[str, list[int]]  # for each split, rows by class
    notes: list[str]
    optimistic: bool  # the validation split is a copy of the test split
    provenance: dict[str, str]
    shards: dict[str, int]  # the rows of each, in the order of the rows
    data: DataSettings
    backbone: BackboneSettings  # with its revision, pooling and length pinned
    inputs: str  # "text", "pair", "image", "vector" or "table"
    fingerprints: dict[str, Fingerprint]  # of the local "data" and "backbone"
    layout: str | None = None  # the name of the file of groups and folds; format 1 has none
    columns: tuple["TableColumn", ...] = ()  # of a table
    levels: tuple[float, float] | None = None  # black and white, of images deeper than 8 bits

    @property
    def folds(self) -> int:
        return self.data.folds or 1

    def read(self, split: str) -> tuple["np.ndarray", "np.ndarray"]:
        """Vectors (rows, dimension) in float32, and labels (rows,) in int64."""
        return self._vectors(self._rows(split)), self.labels(split)

    def labels(self, split: str) -> "np.ndarray":
        return self._labels(self._rows(split))

    def ids(self, split: str) -> list[str]:
        parts = self._parts("id", self._rows(split))
        return [name for column, wanted in parts for name in column.take(wanted).to_pylist()]

    def groups(self, split: str) -> "np.ndarray":
        """A number for each row. Copies share one, or else the rows of one value of data.group."""
        return self._layout.groups[self._rows(split)]

    def test_folds(self) -> "np.ndarray":
        """The fold that tests each row of the test split."""
        return self._layout.test_folds()

    def partitions(self) -> Partitions:
        rows, layout = self._layout.rows(), self._layout
        folds = [tuple(layout.rows(split, fold) for split in SPLITS) for fold in range(self.folds)]
        return Partitions(self._vectors(rows), self._labels(rows), layout.groups, folds)

    def shard_files(self) -> dict[Path, int]:
        return {shard_path(self.folder, shard): rows for shard, rows in self.shards.items()}

    def damaged_shards(self) -> list[Path]:
        """Also names the file of groups and folds."""
        damaged = [path for path, rows in self.shard_files().items() if not is_intact(path, rows)]
        if self.layout:
            from qtlbench.featurize.cache.layout import Layout

            try:
                Layout.load(self.folder / self.layout)
            except FeaturesMissing:
                damaged.append(self.folder / self.layout)
        return damaged

    @cached_property
    def _layout(self) -> "Layout":
        from qtlbench.featurize.cache.layout import Layout, equal_vectors

        if self.layout:
            return Layout.load(self.folder / self.layout)
        tables = (load_shard(path, rows, ["features"]) for path, rows in self.shard_files().items())
        shards = (as_matrix(table["features"].combine_chunks()) for table in tables)
        groups = equal_vectors(shards, rounded=self.inputs != "vector")
        return Layout.of_splits(groups, [sum(self.counts[split]) for split in SPLITS])

    def _rows(self, split: str) -> "np.ndarray":
        import numpy as np

        if self.folds > 1:
            return self._layout.rows(split, None if split == "test" else 0)
        start = sum(sum(self.counts[earlier]) for earlier in SPLITS[: SPLITS.index(split)])
        return np.arange(start, start + sum(self.counts[split]))

    def _parts(self, name: str, rows: "np.ndarray") -> Iterator[tuple["pa.Array", "np.ndarray"]]:
        """One column of each shard that holds any of these rising rows, and their places in it."""
        start = 0
        for path, size in self.shard_files().items():
            wanted = rows[slice(*rows.searchsorted([start, start + size]))] - start
            if len(wanted):
                yield load_shard(path, size, [name])[name].combine_chunks(), wanted
            start += size

    def _vectors(self, rows: "np.ndarray") -> "np.ndarray":
        import numpy as np

        vectors, start = np.empty((len(rows), self.dimension), np.float32), 0
        for column, wanted in self._parts("features", rows):
            vectors[start : start + len(wanted)] = as_matrix(column)[wanted]
            start += len(wanted)
        return vectors

    def _labels(self, rows: "np.ndarray") -> "np.ndarray":
        import numpy as np

        return np.concatenate([np.from_dlpack(part)[wanted] for part, wanted in self._parts("label", rows)])


def find_features(data: DataSettings, backbone: BackboneSettings, out: Path) -> FeatureSet:
    """The features of these settings. Raises FeaturesMissing if there are none or they are out of date."""
    features = last_features(data, backbone, out)
    if features is None:
        raise FeaturesMissing(
            f"{out} has no features of {data.source} from {backbone.model} with these settings. "
            "Make them with `qtl features`."
        )
    for role, path in local_sources(data, backbone).items():
        before = features.fingerprints.get(role)
        if before and before.differs_from(path or Path(before.path)):
            raise FeaturesMissing(
                f"{path or before.path} has changed since its features were made. Run `qtl features` again."
            )
    return features


def local_sources(data: DataSettings, backbone: BackboneSettings) -> dict[str, Path | None]:
    """The paths that features depend on, by the names of their fingerprints."""
    others = {f"backbone {other.name}": other.path for other in backbone.others}
    return {"data": data.path, "backbone": backbone.path} | others


def last_features(data: DataSettings, backbone: BackboneSettings, out: Path) -> FeatureSet | None:
    """What these settings gave last time, whatever has become of their sources."""
    # An unstated pooling that came out as the mean is the same request, and format 1 filed it so.
    unstated = backbone.model_copy(update={"pooling": None})
    for asked in (backbone, unstated) if backbone.pooling == "mean" else (backbone,):
        for entry in _index_entries(data, asked, out):
            features = _load(entry, out / "features")
            fits = features and (asked is backbone or features.backbone.pooling == "mean")
            if features and fits and features.folder.is_dir():
                return features
    return None


def open_features(folder: Path) -> FeatureSet:
    features = _load(folder / "manifest.json", folder.parent)
    if features is None:
        raise FeaturesMissing(f"{folder} has no readable manifest.json. Run `qtl features` again.")
    return features


def save_manifest(features: FeatureSet, asked: BackboneSettings | None) -> None:
    """Describes finished shards, and files them under the settings that asked for them, if any."""
    record = asdict(features) | {
        "format": FORMAT_VERSION,
        "folder": features.folder.name,
        "data": features.data.model_dump(exclude_defaults=True),
        "backbone": features.backbone.model_dump(exclude_defaults=True),
    }
    text = json.dumps(record | {"checksum": short_hash(record)}, indent=1)
    entries = _index_entries(features.data, asked, features.folder.parent.parent) if asked else []
    for path in (features.folder / "manifest.json", *entries):
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, text)


def _index_entries(data: DataSettings, backbone: BackboneSettings, out: Path) -> list[Path]:
    # Defaults are left out, so that a setting added in a later release orphans nothing.
    sections: list[tuple[DataSettings | BackboneSettings, str]] = [(data, "source")]
    sections += [(one, "model") for one in (backbone, *backbone.others)]
    absolute = [section.model_dump(exclude_defaults=True, exclude={"beside"}) for section, _ in sections]
    # A second name, with paths as seen from the outputs, still holds when the whole project has moved.
    relative = [
        values | ({key: os.path.relpath(section.path, out.resolve())} if section.path else {})
        for values, (section, key) in zip(absolute, sections, strict=True)
    ]
    names = [short_hash(absolute)] + ([short_hash([*relative, "relative"])] if relative != absolute else [])
    return [out / "features" / "index" / f"{name}.json" for name in names]


def _load(path: Path, root: Path) -> FeatureSet | None:
    """None for a manifest that is missing or damaged."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        if (version := record["format"]) <= FORMAT_VERSION:
            return _from_record(record, root)
    except FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError, AttributeError:
        return None
    raise FeatureError(
        f"{path} is in feature format {version}, and this qtlbench reads up to {FORMAT_VERSION}. "
        "Upgrade qtlbench."
    )


def _from_record(record: dict[str, Any], root: Path) -> FeatureSet | None:
    if record["format"] == 1:
        record["backbone"].setdefault("pooling", "mean")
    elif record.pop("checksum") != short_hash(record):
        return None
    del record["format"]
    record["folder"] = root.absolute() / record["folder"]
    record["data"] = DataSettings(**record["data"])
    record["backbone"] = BackboneSettings(**record["backbone"])
    record["fingerprints"] = {role: Fingerprint(**seen) for role, seen in record["fingerprints"].items()}
    record["levels"] = tuple(record.get("levels") or ()) or None
    record["columns"] = _columns(record["columns"]) if record.get("columns") else ()
    return FeatureSet(**record)


def _columns(stored: list[Any]) -> tuple["TableColumn", ...]:
    from qtlbench.featurize.examples import TableColumn  # it loads numpy

    return tuple(TableColumn(name, None if names is None else tuple(names)) for name, names in stored)
