"""The features stage: read the data, run the backbone once, write the shards.

`make_features` is `prepare`, `write_shard` for each missing shard, and `finish`. A cluster runs the middle
step on many nodes.
"""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np

from qtlbench.console import Advance, progress, show, unobserved, waiting
from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize.backbones.fetch import Backbone, fetch_backbone, load_encoder
from qtlbench.featurize.backbones.pictures import check_pictures
from qtlbench.featurize.cache.manifest import FeatureSet, find_features, last_features, save_manifest
from qtlbench.featurize.cache.shards import FORMAT_VERSION, is_intact, save_shard, shard_facts, shard_path
from qtlbench.featurize.files import OUTPUT_MARK
from qtlbench.featurize.fingerprints import Fingerprint, short_hash
from qtlbench.featurize.readers.builtin import publishers_folder
from qtlbench.featurize.readers.sources import read_source
from qtlbench.featurize.settings import SPLITS, BackboneSettings, DataSettings
from qtlbench.featurize.splits import OPTIMISTIC, Partition, Row, split_corpus

# An interruption costs at most one shard, and memory holds the tokens of one.
SHARD_ROWS = {"text": 1000, "pair": 1000, "image": 256, "vector": 20_000}
_DIGITS_SIZE = 64  # the digits have 8 x 8 pixels, so 224 would cost twelve times as much for nothing

_cached_encoder = lru_cache(maxsize=1)(load_encoder)


@dataclass(frozen=True)
class Extraction:
    features: FeatureSet  # as it will be, but for what only the backbone can tell: `finish` adds that
    asked: BackboneSettings
    backbone: Backbone
    rows: dict[str, list[Row]]  # of each shard

    def missing_shards(self) -> list[str]:
        return [path.stem for path in self.features.damaged_shards()]


def make_features(
    data: DataSettings, backbone: BackboneSettings, out: Path, sources: Path | None = None
) -> FeatureSet:
    if features := up_to_date(data, backbone, out, sources):
        show(f"The features of {features.provenance['data']} are up to date in {features.folder}")
        if features.optimistic:
            show(f"  {OPTIMISTIC}")
        return features
    extraction = prepare(data, backbone, out, sources)
    if missing := extraction.missing_shards():
        with progress(f"Running {backbone.model}", sum(len(extraction.rows[s]) for s in missing)) as advance:
            for shard in missing:
                write_shard(extraction, shard, advance)
    return finish(extraction)


def up_to_date(
    data: DataSettings, backbone: BackboneSettings, out: Path, sources: Path | None
) -> FeatureSet | None:
    """The finished features, if nothing is left to do."""
    try:
        features = find_features(data, backbone, out)
    except FeaturesMissing:
        return None
    # Other sources than last time may hold other data.
    if data.path is None and (folder := publishers_folder(data.source, sources)):
        before = features.fingerprints.get("data")
        if before is None or before.differs_from(folder):
            return None
    return None if features.damaged_shards() or not (features.folder / "manifest.json").exists() else features


def prepare(data: DataSettings, backbone: BackboneSettings, out: Path, sources: Path | None) -> Extraction:
    """Does all the reading and downloading, and prints what it read."""
    root = out.absolute() / "features"
    root.mkdir(parents=True, exist_ok=True)
    (root / OUTPUT_MARK).touch()
    name = data.path.name if data.path else data.source
    local = {"data": data.path or publishers_folder(data.source, sources), "backbone": backbone.path}
    try:
        with waiting(f"Reading {name}"):
            # Taken first, so that an edit made while we read is noticed next time.
            fingerprints = {
                role: Fingerprint.of(path) for role, path in local.items() if path and path.exists()
            }
            corpus = read_source(data, backbone.model == "none", sources, root / "downloads")
            partition = split_corpus(corpus, data)
    except (PermissionError, FileNotFoundError) as error:
        raise FeatureError(f"Could not open {error.filename}: {error.strerror}.") from error
    if corpus.inputs == "image":
        check_pictures([cast(Path, row.example.content) for rows in partition.rows.values() for row in rows])
    pinned = fetch_backbone(_as_last_time(data, backbone, out), corpus.inputs, fingerprints.get("backbone"))
    key = _key(partition, pinned)
    size = SHARD_ROWS[corpus.inputs]
    rows = {
        f"{split}-{start // size:05}": partition.rows[split][start : start + size]
        for split in SPLITS
        for start in range(0, len(partition.rows[split]), size)
    }
    slug = re.sub(r"[^a-z0-9]+", "-", Path(name).stem.lower())[:40].strip("-") or "data"
    first = partition.rows["train"][0].example.content
    features = FeatureSet(
        key=key,
        folder=min(root.glob(f"*-{key}"), default=root / f"{slug}-{key}"),  # a renamed file costs nothing
        dimension=len(first) if isinstance(first, np.ndarray) else pinned.stated_dimension(),
        classes=partition.classes,
        counts={split: partition.counts(split) for split in SPLITS},
        notes=partition.notes,
        optimistic=corpus.optimistic,
        provenance={"data": name, "backbone": backbone.path.name if backbone.path else backbone.model}
        | pinned.recipe(),
        shards={shard: len(members) for shard, members in rows.items()},
        data=data,
        backbone=pinned.settings,
        inputs=corpus.inputs,
        fingerprints=fingerprints,
    )
    _describe(features)
    return Extraction(features, backbone, pinned, rows)


def write_shard(extraction: Extraction, shard: str, advance: Advance = unobserved) -> None:
    rows = extraction.rows[shard]
    vectors, truncated = _cached_encoder(extraction.backbone).encode(
        [r.example.content for r in rows], advance
    )
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        place = rows[int(finite.argmin())].example.place
        raise FeatureError(f"{extraction.asked.model} gives NaN or infinity for {place}. Check its weights.")
    ids, labels = [row.example.id for row in rows], [row.label for row in rows]
    save_shard(shard_path(extraction.features.folder, shard), ids, labels, vectors, truncated)


def finish(extraction: Extraction) -> FeatureSet:
    features = extraction.features
    if missing := extraction.missing_shards():
        raise FeaturesMissing(
            f"{features.folder} still lacks {len(missing)} shards. Run `qtl features` again."
        )
    facts = [shard_facts(shard_path(features.folder, shard)) for shard in features.shards]
    features = replace(features, dimension=facts[0][0])
    if features.inputs in ("text", "pair"):
        truncated, rows = sum(count for _, count in facts), sum(features.shards.values())
        note = f"{truncated:,} of {rows:,} texts were truncated to the backbone's maximum length."
        show(f"  {note}")
        features = replace(features, notes=features.notes + [note] * bool(truncated))
    save_manifest(features, extraction.asked)
    show(f"Features of length {features.dimension} are in {features.folder}")
    return features


def _as_last_time(data: DataSettings, backbone: BackboneSettings, out: Path) -> BackboneSettings:
    """A new commit to a Hub model must not orphan a study, so the first revision stays until asked for."""
    if before := last_features(data, backbone, out):
        return before.backbone.model_copy(update={"model": backbone.model})
    if data.source == "digits" and backbone.model == "resnet18" and backbone.image_size is None:
        return backbone.model_copy(update={"image_size": _DIGITS_SIZE})
    return backbone


def _key(partition: Partition, backbone: Backbone) -> str:
    """Stored runs are named after this. Changing how it is computed would orphan them all."""
    examples = hashlib.sha256()
    for split in SPLITS:
        for row in partition.rows[split]:
            examples.update(f"{split}\0{row.example.id}\0{row.label}\0".encode() + row.digest)
    return short_hash([FORMAT_VERSION, backbone.inputs, examples.hexdigest(), backbone.recipe()])


def _describe(features: FeatureSet) -> None:
    show(f"Read {features.provenance['data']}:")
    for split, counts in features.counts.items():
        by_class = ", ".join(f"{name}: {n:,}" for name, n in zip(features.classes, counts, strict=True))
        show(f"  {split:<10} {sum(counts):>7,} rows ({by_class})")
    for note in features.notes:
        show(f"  {note}")
    finished = (features.folder / "manifest.json").exists()
    for shard, rows in features.shards.items():
        path = shard_path(features.folder, shard)
        if (finished or path.exists()) and not is_intact(path, rows):
            show(f"  The shard {path} is missing or damaged, and will be made again.")
