"""Shards, keys and folds. Ready-made vectors keep most of this free of any network."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize import extract
from qtlbench.featurize.cache.manifest import find_features, open_features
from qtlbench.featurize.examples import Corpus, Example, TableColumn
from qtlbench.featurize.extract import features_of, finish, make_features, prepare, write_shard
from qtlbench.featurize.readers.sources import read_source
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


def test_a_corpus_in_memory_gets_the_key_of_its_file(data, out, tmp_path):
    corpus = read_source(data, True, None, tmp_path)
    features = features_of(corpus, DataSettings(source="X"), NONE, tmp_path / "other")
    assert features == open_features(features.folder)
    assert features.key == make_features(data, NONE, out).key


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


def table(rows=90):
    generator = np.random.default_rng(0)
    values = np.column_stack([generator.normal(size=rows), generator.integers(0, 2, rows)]).astype(np.float32)
    values[3, 0], values[60:] = np.nan, values[0]
    examples = [Example(str(n), row, str(n % 2), None, f"row {n}") for n, row in enumerate(values)]
    return Corpus(examples, "table", columns=(TableColumn("age"), TableColumn("site", ("a", "b")))), values


@pytest.mark.parametrize("folds", [None, 4])
def test_a_table_is_stored_raw_with_its_columns_groups_and_folds(out, folds, monkeypatch):
    monkeypatch.setitem(extract.SHARD_ROWS, "table", 16)
    corpus, values = table()
    features = open_features(features_of(corpus, DataSettings(source="X", folds=folds), NONE, out).folder)
    assert features.columns == corpus.columns
    vectors, labels, groups, parts = features.partitions()
    assert (len(vectors), len(set(groups)), len(parts)) == (90, 60, folds or 1)
    tested = np.sort(np.concatenate([test for _, _, test in parts]))
    for split, rows in zip(SPLITS, (*parts[0][:2], tested), strict=True):
        np.testing.assert_array_equal(values[list(map(int, features.ids(split)))], vectors[rows])
        np.testing.assert_equal(
            [*features.read(split), features.groups(split)], [vectors[rows], labels[rows], groups[rows]]
        )
        assert np.bincount(labels[rows]).tolist() == features.counts[split]
    for number, part in enumerate(parts):
        assert sorted(np.concatenate(part)) == list(range(90))
        np.testing.assert_array_equal(tested[features.test_folds() == number], part[2])
    assert not folds or len(tested) == 59  # all but the 31 copies of one row


def test_folds_groups_and_categories_are_in_the_key(out):
    corpus, _ = table()
    numbers = replace(corpus, columns=(TableColumn("age"), TableColumn("site")))
    given = [e._replace(split=SPLITS[n // 30]) for n, e in enumerate(corpus.examples)]
    grouped = [
        replace(corpus, examples=[e._replace(group=str(int(e.id) // n)) for e in given]) for n in (2, 3)
    ]
    cases = [(corpus, None), (corpus, 4), (corpus, 5), (numbers, None), *((one, None) for one in grouped)]
    assert len({features_of(c, DataSettings(source="X", folds=f), NONE, out).key for c, f in cases}) == 6


def test_rows_that_do_not_vary_are_refused(data, out):
    np.savez(data.source, features=np.zeros((40, 3)) * np.resize([1, -1], (40, 1)), label=np.arange(40) % 2)
    with pytest.raises(FeatureError, match="same numbers, so the features do not vary"):
        make_features(data, NONE, out)
