"""The built-in data sets: the publishers' files, the Hub's layout and the download."""

import functools
import http.server
import io
import shutil
import tarfile
import threading
import zipfile
from dataclasses import replace

import datasets
import numpy as np
import pandas as pd
import pytest

from qtlbench.errors import FeatureError
from qtlbench.featurize.extract import make_features, up_to_date
from qtlbench.featurize.fingerprints import file_hash
from qtlbench.featurize.readers import builtin
from qtlbench.featurize.readers.downloads import fetch_folder
from qtlbench.featurize.settings import BackboneSettings, DataSettings


def summary(partition):
    return {
        split: [(r.example.id, r.label, r.digest) for r in rows] for split, rows in partition.rows.items()
    }


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Lays a data set out as the Hub does. `datasets` prefers a local folder of a repository's name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def lay_out(repository, config, splits):
        folder = tmp_path / repository
        (folder / config).mkdir(parents=True)
        card = f"---\nconfigs:\n- config_name: {config}\n  data_files:\n"
        for split, rows in splits.items():
            rows = rows if isinstance(rows, datasets.Dataset) else datasets.Dataset.from_dict(rows)
            rows.to_parquet(folder / config / f"{split}-00000-of-00001.parquet")
            card += f"  - split: {split}\n    path: {config}/{split}-*\n"
        (folder / "README.md").write_text(card + "---\n")

    return lay_out


@pytest.fixture
def server(tmp_path):
    """The address of a loopback server of the test's folder."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("mrpc", {}, [[1194, 2474], [129, 279], [578, 1147]]),
        ("mrpc", {"balance": True}, [[1194, 1194], [129, 129], [578, 578]]),
        ("ants-bees", {}, [[105, 103], [18, 18], [70, 83]]),
        ("ants-bees-mari", {}, [[123, 121], [70, 83], [70, 83]]),
        ("breastmnist", {}, [[147, 399], [21, 57], [42, 114]]),
        ("pima", {}, [[325, 174], [75, 40], [100, 54]]),
        ("german-credit", {}, [[455, 195], [105, 45], [140, 60]]),
        ("cola", {}, [[2151, 5118], [377, 905], [322, 721]]),
        pytest.param("sst2", {}, [[25314, 31933], [4466, 5636], [428, 444]], marks=pytest.mark.slow),
        pytest.param("imdb", {}, [[10625, 10625], [1875, 1875], [12500, 12500]], marks=pytest.mark.slow),
    ],
)
def test_published_counts(public_data, dealt_from, name, options, counts):
    partition = dealt_from(name, sources=public_data, **options)
    assert [partition.counts(split) for split in partition.rows] == counts
    optimistic = any("optimistic" in note for note in partition.notes)
    assert (
        optimistic == (name == "ants-bees-mari") == (partition.rows["validation"] == partition.rows["test"])
    )


def test_the_real_mrpc_is_the_same_by_both_routes(public_data, publish, dealt_from):
    def read(name, **options):
        return pd.read_csv(public_data / "mrpc" / name, sep="\t", quoting=3, **options)

    train, held_out = (
        read("msr_paraphrase_train.txt"),
        set(read("dev_ids.tsv", header=None).itertuples(False, None)),
    )
    dev = pd.Series([pair in held_out for pair in zip(train["#1 ID"], train["#2 ID"], strict=True)])
    frames = {"train": train[~dev], "validation": train[dev], "test": read("msr_paraphrase_test.txt")}
    columns = {"sentence1": "#1 String", "sentence2": "#2 String", "label": "Quality"}
    publish(
        "nyu-mll/glue", "mrpc", {s: {a: list(f[b]) for a, b in columns.items()} for s, f in frames.items()}
    )
    online, local = (dealt_from("mrpc", sources=sources, balance=True) for sources in (None, public_data))
    assert summary(online) == summary(local)


def sentences(split):
    return {"sentence": [f'"{split} number {n} ' for n in range(8)], "label": [0, 1] * 4}


def save_glue(folder, name):
    (folder / name).mkdir(parents=True)
    for split in ("train", "dev"):
        rows = zip(*sentences(split).values(), strict=True)
        lines = [f"x\t{y}\t\t{text}\n" if name == "cola" else f"{text}\t{y}\n" for text, y in rows]
        (folder / name / f"{split}.tsv").write_text("sentence\tlabel\n" * (name == "sst2") + "".join(lines))
    return folder


@pytest.mark.parametrize("name", ["cola", "sst2"])
def test_dev_is_the_test_split_by_both_routes(tmp_path, publish, dealt_from, name):
    hidden = sentences("test") | {"label": [-1] * 8}
    publish(
        "nyu-mll/glue", name, {"train": sentences("train"), "validation": sentences("dev"), "test": hidden}
    )
    online = dealt_from(name)
    assert summary(online) == summary(dealt_from(name, sources=save_glue(tmp_path / "sources", name)))
    assert [row.example.content for row in online.rows["test"]] == [(f'"dev number {n}',) for n in range(8)]


def test_imdb_is_the_same_by_both_routes_in_any_order(tmp_path, publish, dealt_from):
    (tmp_path / "imdb").mkdir()
    splits = {
        s: {"text": [f"{s} <br />é {n}" for n in range(8)], "label": [0, 1] * 4} for s in ("train", "test")
    }
    with tarfile.open(tmp_path / "imdb/aclImdb_v1.tar.gz", "w:gz") as archive:
        for split, rows in splits.items():
            for n, text in reversed(list(enumerate([*rows["text"], "unlabelled"]))):
                member = tarfile.TarInfo(
                    f"aclImdb/{split}/{'unsup' if n == 8 else ['neg', 'pos'][n % 2]}/{n}.txt"
                )
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
    publish("stanfordnlp/imdb", "plain_text", splits | {"unsupervised": {"text": ["x"], "label": [-1]}})
    assert summary(dealt_from("imdb")) == summary(dealt_from("imdb", sources=tmp_path))


def test_with_neither_route_the_message_lists_the_files(tmp_path, publish, dealt_from):
    with pytest.raises(FeatureError, match=r"mrpc/msr_paraphrase_train\.txt.*dev_ids\.tsv.*--sources"):
        dealt_from("mrpc")
    (tmp_path / "mrpc").mkdir()
    with pytest.raises(FeatureError, match="does not hold the publisher's files"):
        dealt_from("mrpc", sources=tmp_path)


def test_other_sources_are_not_taken_for_the_first(tmp_path, tiny_bert):
    study = DataSettings(source="cola"), BackboneSettings(model=tiny_bert), tmp_path / "out"
    features = make_features(*study, save_glue(tmp_path / "a", "cola"))
    assert up_to_date(*study, None) == up_to_date(*study, save_glue(tmp_path / "b", "cola")) == features
    with (tmp_path / "b/cola/dev.tsv").open("a") as file:
        file.write("x\t1\t\tOne more.\n")
    assert make_features(*study, tmp_path / "b").key != features.key


def test_a_hub_data_set_of_the_users(publish, dealt_from):
    def rows(split, labels):
        kinds = datasets.Features(
            sentence=datasets.Value("string"), label=datasets.ClassLabel(names=["z", "a"])
        )
        return datasets.Dataset.from_dict(sentences(split) | {"label": labels}, kinds)

    known = [0, 1] * 4
    splits = {
        "train": rows("train", known),
        "dev_matched": rows("dev", known),
        "test": rows("test", [-1] * 8),
    }
    publish("someone/things", "short", splits | {"extra": rows("extra", known)})
    partition = dealt_from("hf:someone/things", config="short", text="sentence", label="label")
    assert (partition.classes, [row.label for row in partition.rows["test"]]) == (["z", "a"], known)
    assert "Passed over the Hub's other splits: extra." in partition.notes


def test_hub_data_sets_of_images_and_of_vectors(tmp_path, publish, save_pictures, dealt_from):
    paths = sorted(save_pictures(tmp_path / "pets", "cat", "dog").rglob("*.png"))
    cells = {
        "photo": [{"bytes": path.read_bytes()} for path in paths],
        "label": [p.parent.name for p in paths],
    }
    rows = datasets.Dataset.from_dict(cells).cast_column("photo", datasets.Image())
    publish("someone/pets", "default", {"train": rows.add_column("features", [[n, 1.0] for n in range(8)])})
    from_hub, from_folder = dealt_from("hf:someone/pets"), dealt_from(tmp_path / "pets")
    assert [row.digest for row in from_hub.rows["test"]] == [row.digest for row in from_folder.rows["test"]]
    assert dealt_from("hf:someone/pets", vectors=True).rows["test"][0].example.content.shape == (2,)


def test_ants_and_bees_are_downloaded_checked_and_kept(
    tmp_path, server, save_pictures, dealt_from, monkeypatch
):
    save_pictures(tmp_path / "a/hymenoptera_data", "train/ants", "train/bees", "val/ants", "val/bees")
    shutil.make_archive(tmp_path / "ants", "zip", tmp_path / "a")
    monkeypatch.setattr(builtin, "ANTS_BEES_URL", f"{server}/ants.zip")
    with pytest.raises(FeatureError, match="not the expected file"):
        dealt_from("ants-bees")
    assert not list((tmp_path / "downloads").iterdir())
    monkeypatch.setattr(builtin, "ANTS_BEES_SHA256", file_hash(tmp_path / "ants.zip"))
    online = summary(dealt_from("ants-bees"))
    (tmp_path / "ants.zip").unlink()
    assert (
        online == summary(dealt_from("ants-bees")) == summary(dealt_from("ants-bees", sources=tmp_path / "a"))
    )
    shutil.rmtree(tmp_path / "downloads")
    with pytest.raises(FeatureError, match=r"(?s)404.*hymenoptera_data/train"):
        dealt_from("ants-bees")


def test_an_archive_cannot_write_outside_its_folder(tmp_path, server):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("set/fine", "../../escaped", f"{tmp_path}/escaped"):
            archive.writestr(name, "x")
    fetch_folder(f"{server}/a.zip", file_hash(tmp_path / "a.zip"), tmp_path / "downloads/set")
    assert {path.name for path in tmp_path.rglob("*")} == {"a.zip", "downloads", "set", "fine"}


@pytest.mark.parametrize("name", builtin.FILE_SETS)
def test_a_file_is_downloaded_checked_and_read_as_under_the_sources(
    name, tmp_path, server, dealt_from, monkeypatch
):
    about, rng = builtin.FILE_SETS[name], np.random.default_rng(0)
    file = tmp_path / "sources" / about.file
    file.parent.mkdir(parents=True)
    if not about.headings:
        images, labels = rng.integers(256, size=(40, 8, 8), dtype=np.uint8), np.arange(40) % 2
        np.savez(
            file,
            train_images=images[8:],
            train_labels=labels[8:],
            test_images=images[:8],
            test_labels=labels[:8],
        )
    else:
        columns = len(about.headings.split()) - 1
        np.savetxt(file, np.c_[rng.normal(size=(40, columns)), np.arange(40) % 2], "%g", ",")
    served = replace(about, url=f"{server}/sources/{about.file}")
    monkeypatch.setitem(builtin.FILE_SETS, name, served)
    with pytest.raises(FeatureError, match=rf"(?s)not the expected file.*put {about.file}"):
        dealt_from(name)
    monkeypatch.setitem(builtin.FILE_SETS, name, replace(served, sha256=file_hash(file)))
    local = dealt_from(name, sources=tmp_path / "sources")
    assert len(local.every_row()) == 40 and local.classes == ["0", "1"]
    assert summary(dealt_from(name)) == summary(local)
    file.unlink()
    assert summary(dealt_from(name)) == summary(local)
