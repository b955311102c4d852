"""The features stage: read the data, run the backbone once, write the shards.

`make_features` is `prepare`, `write_shard` for each missing shard, and `finish`. A cluster runs the middle
step on many nodes.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import batched
from pathlib import Path

import numpy as np

from qtlbench.console import Advance, progress, show, unobserved, waiting
from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize.backbones.fetch import Backbone, Encoder, fetch_backbone, load_encoder, open_backbone
from qtlbench.featurize.backbones.pictures import ImageFile
from qtlbench.featurize.backbones.views import views_of
from qtlbench.featurize.cache.layout import Layout
from qtlbench.featurize.cache.manifest import FeatureSet, last_features, local_sources, save_manifest
from qtlbench.featurize.cache.shards import SHARD_FORMAT, is_intact, save_shard, shard_facts, shard_path, vary
from qtlbench.featurize.examples import Content, Corpus
from qtlbench.featurize.files import OUTPUT_MARK
from qtlbench.featurize.fingerprints import Fingerprint, short_hash
from qtlbench.featurize.freshness import up_to_date, why_made_again
from qtlbench.featurize.readers.builtin import publishers_copy
from qtlbench.featurize.readers.sources import read_source
from qtlbench.featurize.settings import SPLITS, BackboneSettings, DataSettings
from qtlbench.featurize.splitting.copies import Row
from qtlbench.featurize.splitting.partition import Partition, label_rows
from qtlbench.featurize.splitting.splits import OPTIMISTIC, split_rows

# An interruption costs at most one shard, and memory holds the tokens of one.
SHARD_ROWS = {"text": 1000, "pair": 1000, "image": 256, "vector": 20_000, "table": 20_000}
_DIGITS_SIZE = 64  # the digits have 8 x 8 pixels, so 224 would cost twelve times as much for nothing


@dataclass(frozen=True)
class Extraction:
    features: FeatureSet  # as it will be, but for what only the backbone can tell: `finish` adds that
    asked: BackboneSettings | None  # what to file it under; None for data that no study can find again
    backbone: Backbone
    rows: dict[str, list[Row]]  # of each shard
    layout: Layout

    def missing_shards(self) -> list[str]:
        return [path.stem for path, rows in self.features.shard_files().items() if not is_intact(path, rows)]


def make_features(
    data: DataSettings, backbone: BackboneSettings, out: Path, sources: Path | None = None
) -> FeatureSet:
    if features := up_to_date(data, backbone, out, sources):
        show(f"The features of {features.provenance['data']} are up to date in {features.folder}")
        if features.optimistic:
            show(f"  {OPTIMISTIC}")
        return features
    return _extract(prepare(data, backbone, out, sources))


def features_of(corpus: Corpus, data: DataSettings, backbone: BackboneSettings, out: Path) -> FeatureSet:
    """For examples in memory, with the key and split that a file of them gets. `data.source` names them."""
    models = {role: path for role, path in local_sources(data, backbone).items() if role != "data"}
    return _extract(replace(_plan(corpus, data, backbone, _root(out), _fingerprints(models)), asked=None))


def prepare(data: DataSettings, backbone: BackboneSettings, out: Path, sources: Path | None) -> Extraction:
    """Does all the reading and downloading, and prints what it read."""
    root, before = _root(out), last_features(data, backbone, out)
    local = local_sources(data, backbone) | {"data": data.path or publishers_copy(data.source, sources)}
    try:
        with waiting(f"Reading {data.name}"):
            # First, so that an edit made while we read is noticed next time.
            fingerprints = _fingerprints(local)
            corpus = read_source(data, backbone.model == "none", sources, root / "downloads")
        # A new commit to a Hub model must not orphan a study, so the first revision stays until asked for.
        pinned = backbone.model_copy(update={"revision": before.backbone.revision}) if before else backbone
        extraction = replace(_plan(corpus, data, pinned, root, fingerprints), asked=backbone)
    except (PermissionError, FileNotFoundError) as error:
        raise FeatureError(f"Could not open {error.filename}: {error.strerror}.") from error
    if before and before.key != extraction.features.key:
        show(f"  {why_made_again(before, extraction.features)}")
    return extraction


def write_shard(extraction: Extraction, shard: str, advance: Advance = unobserved) -> None:
    rows, features = extraction.rows[shard], extraction.features
    contents = [row.example.content for row in rows]
    vectors, truncated = _encoder(extraction.backbone, features.fingerprints.get("backbone")).encode(
        [
            ImageFile(c, row.digest) if isinstance(c, Path) else c
            for c, row in zip(contents, rows, strict=True)
        ],
        advance,
    )
    if features.inputs != "table" and not (finite := np.isfinite(vectors).all(axis=1)).all():
        place = rows[int(finite.argmin())].example.place
        raise FeatureError(f"{features.backbone.model} gives NaN or infinity for {place}. Check its weights.")
    ids, labels = [row.example.id for row in rows], [row.label for row in rows]
    save_shard(shard_path(features.folder, shard), ids, labels, vectors, truncated)


def finish(extraction: Extraction) -> FeatureSet:
    features = extraction.features
    if missing := extraction.missing_shards():
        raise FeaturesMissing(
            f"{features.folder} still lacks {len(missing)} shards. Run `qtl features` again."
        )
    if extraction.backbone.has_network and not vary(features.shard_files()):
        raise FeatureError(
            f"{features.backbone.model} gives one and the same vector for all these different examples, so "
            "the features do not vary. Choose another backbone.pooling, or check the model's weights."
        )
    facts = [shard_facts(path) for path in features.shard_files()]
    features = replace(features, dimension=facts[0][0])
    if features.inputs in ("text", "pair"):
        truncated, rows = sum(count for _, count in facts), sum(features.shards.values())
        note = f"{truncated:,} of {rows:,} texts were truncated to the backbone's maximum length."
        show(f"  {note}")
        features = replace(features, notes=features.notes + [note] * bool(truncated))
    extraction.layout.save(features.folder)
    save_manifest(features, extraction.asked)
    if extraction.asked:  # the folder of data from memory may be a temporary one
        show(f"Features of length {features.dimension} are in {features.folder}")
    return features


def encode(features: FeatureSet, contents: Sequence[Content]) -> tuple[np.ndarray, int]:
    """Vectors of new examples, made just as these features were, and how many examples were truncated."""
    backbone = replace(open_backbone(features.backbone, features.inputs), levels=features.levels)
    if backbone.has_network and backbone.settings.revision != features.backbone.revision:
        raise FeatureError(f"{features.backbone.model} has changed since the heads were trained on it.")
    with progress(f"Running {features.backbone.model}", len(contents)) as advance:
        size, encoder = SHARD_ROWS[features.inputs], load_encoder(backbone)
        parts = [encoder.encode(part, advance) for part in batched(contents, size, strict=False)]
    return np.concatenate([vectors for vectors, _ in parts]), sum(count for _, count in parts)


def _extract(extraction: Extraction) -> FeatureSet:
    if missing := extraction.missing_shards():
        rows = sum(len(extraction.rows[shard]) for shard in missing)
        with progress(f"Running {extraction.features.backbone.model}", rows) as advance:
            for shard in missing:
                write_shard(extraction, shard, advance)
    return finish(extraction)


@lru_cache(maxsize=1)
def _encoder(backbone: Backbone, local: Fingerprint | None) -> Encoder:
    encoder = load_encoder(backbone)
    if local and local.differs_from(Path(local.path)):
        raise FeatureError(f"{local.path} has changed since the data was read. Run `qtl features` again.")
    return encoder


def _root(out: Path) -> Path:
    root = out.absolute() / "features"
    root.mkdir(parents=True, exist_ok=True)
    (root / OUTPUT_MARK).touch()
    return root


def _fingerprints(paths: Mapping[str, Path | None]) -> dict[str, Fingerprint]:
    return {role: Fingerprint.of(path) for role, path in paths.items() if path and path.exists()}


def _plan(
    corpus: Corpus, data: DataSettings, asked: BackboneSettings, root: Path, local: dict[str, Fingerprint]
) -> Extraction:
    partition = label_rows(corpus, data.classes)
    contents = [row.example.content for row in partition.every_row()]
    roles = {"backbone": asked} | {f"backbone {other.name}": other for other in asked.others}
    seen = [
        views_of(fetch_backbone(_sized(settings, data.source), corpus.inputs, local.get(role)), contents)
        for role, settings in roles.items()
    ]
    split_rows(partition, data, [views for views, _ in seen])
    backbone, layout, size = seen[0][1], partition.layout(), SHARD_ROWS[corpus.inputs]
    key = _key(corpus, partition, layout, backbone)
    rows = {
        f"{split}-{start // size:05}": partition.rows[split][start : start + size]
        for split in SPLITS
        for start in range(0, len(partition.rows[split]), size)
    }
    slug = re.sub(r"[^a-z0-9]+", "-", Path(data.name).stem.lower())[:40].strip("-") or "data"
    features = FeatureSet(
        key=key,
        folder=min(root.glob(f"*-{key}"), default=root / f"{slug}-{key}"),  # a renamed file costs nothing
        dimension=len(contents[0]) if isinstance(contents[0], np.ndarray) else backbone.stated_dimension(),
        classes=partition.classes,
        counts={split: partition.counts(split) for split in SPLITS},
        notes=partition.notes,
        optimistic=partition.optimistic,
        provenance={"data": data.name, "backbone": asked.name} | backbone.recipe(),
        shards={shard: len(members) for shard, members in rows.items()},
        data=data,
        backbone=backbone.settings,
        inputs=corpus.inputs,
        fingerprints=local,
        layout=layout.name,
        columns=corpus.columns,
        levels=backbone.levels,
    )
    _describe(features)
    return Extraction(features, asked, backbone, rows, layout)


def _sized(backbone: BackboneSettings, source: str) -> BackboneSettings:
    if source == "digits" and backbone.model == "resnet18" and backbone.image_size is None:
        return backbone.model_copy(update={"image_size": _DIGITS_SIZE})
    return backbone


def _key(corpus: Corpus, partition: Partition, layout: Layout, backbone: Backbone) -> str:
    """Stored runs are named after this. Changing how it is computed would orphan them all."""
    examples = hashlib.sha256()
    for split in SPLITS:
        for row in partition.rows[split]:
            examples.update(f"{split}\0{row.example.id}\0{row.label}\0".encode() + row.digest)
    if len(layout.roles) > 1:
        examples.update(layout.roles.tobytes())
    if corpus.examples[0].group:
        examples.update(layout.groups.astype("<i8").tobytes())
    if corpus.columns:
        examples.update(str([len(column.categories or ()) for column in corpus.columns]).encode())
    return short_hash([SHARD_FORMAT, backbone.inputs, examples.hexdigest(), backbone.recipe()])


def _describe(features: FeatureSet) -> None:
    show(f"Read {features.provenance['data']}:")
    for split, counts in features.counts.items():
        by_class = ", ".join(f"{name}: {n:,}" for name, n in zip(features.classes, counts, strict=True))
        folds = f" in {'all folds' if split == 'test' else 'the first fold'}" if features.folds > 1 else ""
        show(f"  {split:<10} {sum(counts):>7,} rows ({by_class}){folds}")
    for note in features.notes:
        show(f"  {note}")
    finished = (features.folder / "manifest.json").exists()
    for path, rows in features.shard_files().items():
        if (finished or path.exists()) and not is_intact(path, rows):
            show(f"  The shard {path} is missing or damaged, and will be made again.")
