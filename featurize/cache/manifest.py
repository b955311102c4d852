"""Finding and reading features that were made earlier, with neither the raw data nor a network.

A folder of shards is named by its content. A study's settings lead to it through a copy of its manifest
under `features/index/`, which is named by those settings.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtlbench.atomic import write_atomically
from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize.cache.shards import FORMAT_VERSION, is_intact, load_shard, shard_path
from qtlbench.featurize.fingerprints import Fingerprint, short_hash
from qtlbench.featurize.settings import BackboneSettings, DataSettings

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


@dataclass(frozen=True)
class FeatureSet:
    key: str  # of the examples, their splits, the backbone's revision and its settings
    folder: Path
    dimension: int
    classes: list[str]
    counts: dict[str, list[int]]  # for each split, rows by class
    notes: list[str]
    optimistic: bool  # the validation split is a copy of the test split
    provenance: dict[str, str]
    shards: dict[str, int]  # the rows of each
    data: DataSettings
    backbone: BackboneSettings  # with its revision pinned
    inputs: str  # "text", "pair", "image" or "vector"
    fingerprints: dict[str, Fingerprint]  # of the local "data" and "backbone"

    def read(self, split: str) -> tuple["np.ndarray", "np.ndarray"]:
        """Vectors (rows, dimension) in float32, and labels (rows,) in int64."""
        import numpy as np

        vectors = np.empty((sum(self.counts[split]), self.dimension), np.float32)
        start = 0
        for shard, rows in self._shards_of(split).items():
            column = load_shard(shard_path(self.folder, shard), rows, ["features"])["features"]
            values = np.from_dlpack(column.combine_chunks().flatten())
            vectors[start : start + rows] = values.reshape(rows, -1)
            start += rows
        return vectors, self.labels(split)

    def labels(self, split: str) -> "np.ndarray":
        import numpy as np

        return np.from_dlpack(self._column(split, "label").combine_chunks()).copy()

    def ids(self, split: str) -> list[str]:
        return self._column(split, "id").to_pylist()

    def damaged_shards(self) -> list[Path]:
        paths = {shard_path(self.folder, shard): rows for shard, rows in self.shards.items()}
        return [path for path, rows in paths.items() if not is_intact(path, rows)]

    def _shards_of(self, split: str) -> dict[str, int]:
        return {shard: rows for shard, rows in self.shards.items() if shard.startswith(f"{split}-")}

    def _column(self, split: str, name: str) -> "pa.ChunkedArray":
        import pyarrow as pa

        shards = self._shards_of(split).items()
        tables = [load_shard(shard_path(self.folder, shard), rows, [name]) for shard, rows in shards]
        return pa.concat_tables(tables)[name]


def find_features(data: DataSettings, backbone: BackboneSettings, out: Path) -> FeatureSet:
    """The features of these settings. Raises FeaturesMissing if there are none or they are out of date."""
    features = last_features(data, backbone, out)
    if features is None:
        raise FeaturesMissing(
            f"{out} has no features of {data.source} from {backbone.model} with these settings. "
            "Make them with `qtl features`."
        )
    for role, path in (("data", data.path), ("backbone", backbone.path)):
        before = features.fingerprints.get(role)
        if before and before.differs_from(path or Path(before.path)):
            raise FeaturesMissing(
                f"{path or before.path} has changed since its features were made. Run `qtl features` again."
            )
    return features


def last_features(data: DataSettings, backbone: BackboneSettings, out: Path) -> FeatureSet | None:
    """What these settings gave last time, whatever has become of their sources."""
    for entry in _index_entries(data, backbone, out):
        features = _load(entry, out / "features")
        if features and features.folder.is_dir():
            return features
    return None


def open_features(folder: Path) -> FeatureSet:
    features = _load(folder / "manifest.json", folder.parent)
    if features is None:
        raise FeaturesMissing(f"{folder} has no readable manifest.json. Run `qtl features` again.")
    return features


def save_manifest(features: FeatureSet, asked: BackboneSettings) -> None:
    """Describes finished shards, and files them under the settings that asked for them."""
    record = asdict(features) | {
        "format": FORMAT_VERSION,
        "folder": features.folder.name,
        "data": features.data.model_dump(exclude_defaults=True),
        "backbone": features.backbone.model_dump(exclude_defaults=True),
    }
    out = features.folder.parent.parent
    for path in (features.folder / "manifest.json", *_index_entries(features.data, asked, out)):
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, json.dumps(record, indent=1))


def _index_entries(data: DataSettings, backbone: BackboneSettings, out: Path) -> list[Path]:
    # Defaults are left out, so that a setting added in a later release orphans nothing.
    absolute = data.model_dump(exclude_defaults=True), backbone.model_dump(exclude_defaults=True)
    # A second name, with paths as seen from the outputs, still holds when the whole project has moved.
    relative = (
        absolute[0] | ({"source": os.path.relpath(data.path, out.resolve())} if data.path else {}),
        absolute[1] | ({"model": os.path.relpath(backbone.path, out.resolve())} if backbone.path else {}),
    )
    names = [short_hash(absolute)] + ([short_hash([*relative, "relative"])] if relative != absolute else [])
    return [out / "features" / "index" / f"{name}.json" for name in names]


def _load(path: Path, root: Path) -> FeatureSet | None:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if (version := record.pop("format")) > FORMAT_VERSION:
        raise FeatureError(
            f"{path} is in feature format {version}, and this qtlbench reads up to {FORMAT_VERSION}. "
            "Upgrade qtlbench."
        )
    record["folder"] = root.absolute() / record["folder"]
    record["data"] = DataSettings(**record["data"])
    record["backbone"] = BackboneSettings(**record["backbone"])
    record["fingerprints"] = {role: Fingerprint(**seen) for role, seen in record["fingerprints"].items()}
    return FeatureSet(**record)
