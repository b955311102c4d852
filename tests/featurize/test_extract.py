"""Shards, keys and manifests. Ready-made vectors keep most of this free of any network."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize import extract
from qtlbench.featurize.cache.manifest import find_features, open_features
from qtlbench.featurize.extract import finish, make_features, prepare, write_shard
from qtlbench.featurize.settings import SPLITS, BackboneSettings, DataSettings

NONE = BackboneSettings(model="none")


@pytest.fixture
def data(vectors_npz):
    return DataSettings(source=str(vectors_npz))


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setitem(extract.SHARD_ROWS, "vector", 16)
    return tmp_path / "out"


def written(out):
    return {path: path.stat().st_mtime_ns for path in out.rglob("*.parquet")}


def test_shards_hold_each_row_once(data, out, capsys):
    features = make_features(data, NONE, out)
    source = np.load(data.source)
    rows = np.array([int(name) - 1 for split in SPLITS for name in features.ids(split)])
    vectors, labels = map(np.concatenate, zip(*map(features.read, SPLITS), strict=True))
    assert sorted(rows) == list(range(60))
    np.testing.assert_array_equal(vectors, source["features"][rows].astype(np.float32))
    np.testing.assert_array_equal(labels, source["label"][rows])
    schema = pl.read_parquet_schema(features.folder / "train-00002.parquet")
    assert dict(schema) == {"id": pl.String, "label": pl.Int64, "features": pl.Array(pl.Float32, 5)}
    assert "39 rows (0: 13, 1: 13, 2: 13)" in capsys.readouterr().out
    assert features == open_features(features.folder) == find_features(data, NONE, out)


def test_the_key_is_the_same_in_every_release(tmp_path, out):
    np.savez(tmp_path / "a.npz", features=np.arange(60.0).reshape(30, 2), label=np.arange(30) // 10)
    data = DataSettings(source=str(tmp_path / "a.npz"), balance=True, limit=20)
    assert make_features(data, NONE, out).key == "7b6ad2cf297b54f3"


def test_parquet_and_npz_are_the_same_features(data, out, tmp_path):
    source = np.load(data.source)
    pl.DataFrame({"y": source["label"], "x": source["features"].tolist()}).write_parquet(
        tmp_path / "a.parquet"
    )
    other = DataSettings(source=str(tmp_path / "a.parquet"), features="x", label="y")
    assert make_features(other, NONE, out).folder == make_features(data, NONE, out).folder


def test_a_second_call_does_nothing(data, out):
    first = make_features(data, NONE, out)
    before = written(out)
    Path(data.source).touch()
    assert make_features(data, NONE, out) == first
    Path(data.source).unlink()
    assert find_features(data, NONE, out) == first
    assert written(out) == before


def test_other_data_or_settings_get_other_shards(data, out):
    keys = {make_features(data, NONE, out).key}
    keys |= {make_features(data.model_copy(update=c), NONE, out).key for c in ({"seed": 1}, {"limit": 30})}
    np.savez(data.source, features=np.load(data.source)["features"] + 1, label=np.arange(60) % 3)
    with pytest.raises(FeaturesMissing, match="has changed"):
        find_features(data, NONE, out)
    assert len(keys | {make_features(data, NONE, out).key}) == 4


def test_features_are_found_after_a_move(data, out, tmp_path, tmp_path_factory):
    key = make_features(data, NONE, out).key
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere") / "project")
    for source in (data.source, str(moved / "vectors.npz")):
        features = find_features(DataSettings(source=source), NONE, moved / "out")
        assert (features.key, features.folder.is_relative_to(moved)) == (key, True)


@pytest.mark.parametrize("harm", ["cut", "flipped", "deleted"])
def test_a_damaged_shard_is_named_and_made_again(data, out, capsys, harm):
    features = make_features(data, NONE, out)
    vectors, _ = features.read("train")
    shard = features.folder / "train-00001.parquet"
    content = shard.read_bytes()
    one = vectors[20, 2].tobytes()
    shard.write_bytes(content[:-9] if harm == "cut" else content.replace(one, bytes([one[0] ^ 1]) + one[1:]))
    if harm == "deleted":
        shard.unlink()
    assert features.damaged_shards() == [shard]
    with pytest.raises(FeaturesMissing, match=shard.name):
        features.read("train")
    others = {path: time for path, time in written(out).items() if path != shard}
    np.testing.assert_array_equal(make_features(data, NONE, out).read("train")[0], vectors)
    assert f"{shard} is missing or damaged" in capsys.readouterr().out
    assert others.items() <= written(out).items()


def test_an_interrupted_run_resumes_at_the_next_shard(data, out):
    extraction = pickle.loads(pickle.dumps(prepare(data, NONE, out, None)))
    first, *rest = extraction.missing_shards()
    write_shard(extraction, first)
    for unfinished in (lambda: finish(extraction), lambda: find_features(data, NONE, out)):
        with pytest.raises(FeaturesMissing):
            unfinished()
    assert prepare(data, NONE, out, None).missing_shards() == rest
    before = written(out)
    assert not make_features(data, NONE, out).damaged_shards()
    assert before.items() < written(out).items()


def test_a_newer_format_is_refused(data, out):
    manifest = make_features(data, NONE, out).folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 3}))
    with pytest.raises(FeatureError, match=r"format 3.*Upgrade"):
        open_features(manifest.parent)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1.0, float("nan")], "row 4: the vector holds NaN"),
        ([1.0, None], "row 4: the vector holds NaN"),
        ([1.0, 1e300], "row 4: the vector holds NaN or infinity"),
        ([1.0], "row 4: the vector has length 1"),
        (None, "row 4: 'features' must be a list of numbers"),
    ],
)
def test_bad_vectors_are_named(tmp_path, out, row, message):
    vectors = [row if n == 3 else [float(n), 1.0] for n in range(12)]
    pl.DataFrame({"features": vectors, "label": [0, 1] * 6}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(FeatureError, match=message):
        make_features(DataSettings(source=str(tmp_path / "a.parquet")), NONE, out)


@pytest.mark.parametrize(
    ("labels", "message"), [(np.array([{}] * 9), "unsafe to load"), (np.arange(8), "differ in length")]
)
def test_bad_archives_are_named(data, out, labels, message):
    np.savez(data.source, features=np.eye(9), label=labels)
    with pytest.raises(FeatureError, match=message):
        make_features(data, NONE, out)


def test_preparing_and_finding_import_no_torch(reviews_csv, out, tiny_bert):
    script = f"""
import sys
from pathlib import Path
from qtlbench.featurize.cache.manifest import BackboneSettings, DataSettings
assert not {{"numpy", "pyarrow", "polars"}} & set(sys.modules)
from qtlbench.featurize.extract import prepare
data = DataSettings(source={str(reviews_csv)!r}, text="text", label="label")
extraction = prepare(data, BackboneSettings(model={tiny_bert!r}), Path({str(out)!r}), None)
assert extraction.features.dimension == 128
assert not {{"torch", "transformers", "datasets", "sklearn"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


def test_paths_are_taken_from_the_study_file(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").touch()
    sources = [
        DataSettings(source=s).resolved(tmp_path).source for s in ("mrpc", "./mrpc", "hf:a/b", "a.csv")
    ]
    assert sources == ["mrpc", str(tmp_path / "mrpc"), "hf:a/b", str(tmp_path / "a.csv")]
    models = [BackboneSettings(model=m).resolved(tmp_path).model for m in ("model", "./gone", "a/b")]
    assert models == [str(tmp_path / "model"), str(tmp_path / "gone"), "a/b"]
