"""Damaged manifests, sources that are gone, and the features that 0.1.0 stored."""

import json
from pathlib import Path

import numpy as np
import pytest

from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize.cache.layout import equal_vectors, numbered
from qtlbench.featurize.cache.manifest import find_features, open_features
from qtlbench.featurize.extract import make_features
from qtlbench.featurize.settings import SPLITS, BackboneSettings, DataSettings

NONE = BackboneSettings(model="none")


@pytest.fixture
def data(vectors_npz):
    return DataSettings(source=str(vectors_npz))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def as_format_1(features, key=None):
    """Rewrites the manifests as 0.1.0 wrote them. With a `key`, it had made other features."""
    (features.folder / features.layout).unlink()
    folder = features.folder.rename(features.folder.with_name(f"old-{key or features.key}"))
    for path in (folder / "manifest.json", *folder.parent.glob("index/*.json")):
        record = json.loads(path.read_text()) | {
            "format": 1,
            "folder": folder.name,
            "key": key or features.key,
        }
        for name in ("checksum", "layout", "columns", "levels"):
            del record[name]
        record["backbone"].pop("pooling", None)
        path.write_text(json.dumps(record))


def test_a_newer_format_is_refused(data, out):
    manifest = make_features(data, NONE, out).folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 3}))
    with pytest.raises(FeatureError, match=r"format 3.*Upgrade"):
        open_features(manifest.parent)


@pytest.mark.parametrize("which", ["*/manifest.json", "index/*.json", "*/*.json"])
@pytest.mark.parametrize(
    "harm", [lambda text: text[:100], lambda text: "[]", lambda text: text.replace("13", "12", 1)]
)
def test_a_damaged_manifest_is_written_again(data, out, which, harm):
    features = make_features(data, NONE, out)
    for path in (out / "features").glob(which):
        path.write_text(harm(path.read_text()))
    assert make_features(data, NONE, out) == features
    assert features == open_features(features.folder) == find_features(data, NONE, out)


def test_damaged_groups_are_named_and_written_again(data, out):
    features = make_features(data, NONE, out)
    path = features.folder / features.layout
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    assert features.damaged_shards() == [path]
    with pytest.raises(FeaturesMissing, match=path.name):
        features.groups("test")
    assert len(set(make_features(data, NONE, out).groups("test"))) == 12


def test_a_source_that_is_gone_is_named(data, out, capsys):
    features = make_features(data, NONE, out)
    Path(data.source).unlink()
    (features.folder / "manifest.json").write_text("{")
    assert make_features(data, NONE, out) == open_features(features.folder)
    assert f"{data.source} is gone" in capsys.readouterr().out


def test_in_format_1_equal_vectors_are_copies(data, out):
    np.savez(data.source, features=np.repeat(np.eye(40), 100, axis=0), label=np.arange(4000) // 2000)
    features = make_features(data, NONE, out)
    groups = [features.groups(split) for split in SPLITS]
    as_format_1(features)
    old = find_features(data, NONE, out)
    np.testing.assert_equal([old.groups(split) for split in SPLITS], groups)
    assert (len(groups[2]), len(set(groups[2])), old.test_folds().any()) == (800, 8, False)


def test_in_format_1_a_networks_copies_may_differ_by_rounding():
    generator, which = np.random.default_rng(0), np.arange(600) % 200
    vectors = (50 + generator.normal(size=(200, 64)))[which] * generator.normal(1, 5e-7, (600, 64))
    assert numbered(equal_vectors(np.split(vectors.astype(np.float32), 3), True).tolist()).tolist() == list(
        which
    )


def test_format_1_without_a_fault_keeps_its_key_and_shards(data, out):
    as_format_1(features := make_features(data, NONE, out))
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*.parquet")}
    again = make_features(data, NONE, out)
    assert (again.key, again.layout) == (features.key, features.layout)
    assert before == {path: path.stat().st_mtime_ns for path in out.rglob("*.parquet")}


def test_format_1_with_a_fault_serves_until_it_is_made_again(reviews_csv, out, tiny_bert, capsys):
    reviews_csv.write_text(reviews_csv.read_text() + "so good!,good\nso good !,good\n")
    data = DataSettings(source=str(reviews_csv), text="text", label="label")
    as_format_1(features := make_features(data, BackboneSettings(model=tiny_bert), out), key="0" * 16)
    stated = BackboneSettings(model=tiny_bert, pooling="mean")  # format 1 filed this under the same name
    assert find_features(data, stated, out).key == "0" * 16
    assert make_features(data, stated, out).key == find_features(data, stated, out).key == features.key
    assert "made again, since copies are now kept in one split" in capsys.readouterr().out
