"""Whether stored features still stand, and why not."""

from pathlib import Path

from qtlbench.console import show
from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize.backbones.fetch import fetch_backbone
from qtlbench.featurize.cache.manifest import FeatureSet, find_features, open_features, save_manifest
from qtlbench.featurize.readers.builtin import publishers_copy
from qtlbench.featurize.readers.sources import read_source
from qtlbench.featurize.settings import BackboneSettings, DataSettings

_RECIPE_CHANGES = {
    "revision": "the backbone has changed",
    "pooling": "a sentence-transformers model now gives that library's own vectors",
    "max_length": "texts are now cut at the length that the model states",
    "prefix": "texts now get the model's own prompt",
    "padding": "this model's vectors depended on the rest of their batch",
    "levels": "images of more than 8 bits now use the range that the data has",
}


def up_to_date(
    data: DataSettings, backbone: BackboneSettings, out: Path, sources: Path | None
) -> FeatureSet | None:
    """The finished features, if nothing is left to do. Mends a damaged manifest from its copy."""
    try:
        features = find_features(data, backbone, out)
    except FeaturesMissing:
        return None
    # Other sources than last time may hold other data.
    if data.path is None and (copy := publishers_copy(data.source, sources)):
        before = features.fingerprints.get("data")
        if before is None or before.differs_from(copy):
            return None
    if features.damaged_shards():
        return None
    if gone := [path for path in (data.path, backbone.path) if path and not path.exists()]:
        show(f"{gone[0]} is gone. The features that were made from it are used as they are.")
    elif (
        features.layout is None
    ):  # format 1 missed some copies and misread some data, so it is all read again
        if (reason := _out_of_reach(features, backbone, sources)) is None:
            return None
        show(f"These features are from qtlbench 0.1.0, and are used without being checked again. {reason}")
    try:
        open_features(features.folder)
    except FeaturesMissing:
        save_manifest(features, None)
        show(f"{features.folder / 'manifest.json'} was missing or damaged, and is written again.")
    return features


def why_made_again(before: FeatureSet, now: FeatureSet) -> str:
    """For features whose key has changed under the same settings."""
    contents = [getattr(features.fingerprints.get("data"), "content", None) for features in (before, now)]
    if all(contents) and contents[0] != contents[1]:
        causes = ["the data has changed"]
    else:
        changed = [
            part for part in _RECIPE_CHANGES if before.provenance.get(part) != now.provenance.get(part)
        ]
        causes = [_RECIPE_CHANGES[part] for part in changed]
    if not causes:
        causes = [
            "the rows or labels are now read differently"
            if _totals(before) != _totals(now) or not any("different example" in note for note in now.notes)
            else "copies are now kept in one split, with each split at its right size"
        ]
    return f"The features are made again, since {' and '.join(causes)}. The earlier runs stay stored."


def _totals(features: FeatureSet) -> dict[str, int]:
    return {
        name: sum(counts[n] for counts in features.counts.values()) for n, name in enumerate(features.classes)
    }


def _out_of_reach(features: FeatureSet, backbone: BackboneSettings, sources: Path | None) -> str | None:
    """Why a source on the network cannot be had, if it cannot."""
    try:
        if features.data.path is None:
            read_source(
                features.data, backbone.model == "none", sources, features.folder.parent / "downloads"
            )
        fetch_backbone(backbone.model_copy(update={"revision": features.backbone.revision}), features.inputs)
    except FeatureError as error:
        return str(error)
    return None
