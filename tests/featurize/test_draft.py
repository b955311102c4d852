"""`qtl new` finds the columns, and what it writes can be read."""

import tomllib

import pytest

from qtlbench.errors import FeatureError
from qtlbench.featurize.draft import draft_study
from qtlbench.featurize.extract import make_features
from qtlbench.featurize.settings import BackboneSettings, DataSettings


def drafted(path, folder):
    study = tomllib.loads(draft_study(path, folder))
    return DataSettings(**study["data"]).resolved(folder), BackboneSettings(**study["backbone"])


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("id,review,stars,shop\n", "{n},It was good {n} times,{three},{two}", (("review",), "stars", None)),
        ("", "c{two}\tsome words, number {n}\t{n} March 2024", ((1,), 0, None)),
        (
            "Export\n\nkind;a;b;fold\n",
            "c{two};is it {n} or so;no it is {n};{fold}",
            (("a", "b"), "kind", "fold"),
        ),
        ('"the ""text""",y\n', "word{n},{two}", (('the "text"',), "y", None)),
    ],
)
def test_columns_are_found(tmp_path, dealt_from, header, row, expected):
    folds = ["train", "train", "train", "dev", "test"]
    rows = [row.format(n=n, two=n % 2, three=n % 3, fold=folds[n % 5]) for n in range(30)]
    path = tmp_path / 'my "data".csv'
    path.write_text(header + "\n".join(rows))
    data, _ = drafted(path, tmp_path / "studies")
    assert (data.path, data.text, data.label, data.split) == (path, *expected)
    assert sum(map(len, dealt_from(**data.model_dump()).rows.values())) == 30


def draft_of(tmp_path, header, row, rows=60):
    cells = (
        {"n": n, "x": n * 37 % 101 / 8, "two": n % 2, "third": n // 3, "y": n // 3 % 2} for n in range(rows)
    )
    words = {
        "city": ["Oslo", "New York", "Rome", "Oslo", "Bonn"],
        "part": ["train", "train", "train", "eval", "test"],
    }
    lines = [row.format(**c, **{key: values[c["n"] % 5] for key, values in words.items()}) for c in cells]
    (tmp_path / "a.csv").write_text(header + "\n".join(lines))
    text = draft_study(tmp_path / "a.csv", tmp_path)
    return tomllib.loads(text), text


def test_measurements_are_told_from_texts_and_every_column_is_accounted_for(tmp_path):
    header, row = ",name,patient,a,b,site,sick,outcome\n", "{n},case_{n},P{third},{x},{two},{city},is {y},{y}"
    study, text = draft_of(tmp_path, header, row)
    keys = {"label": "outcome", "group": "patient", "folds": 5}
    assert (study["data"], study["backbone"]) == ({"source": "a.csv", **keys}, {"model": "none"})
    for line in (
        "(row numbers): 0",
        "(an id): name",
        "(restates the label): sick",
        "numbers: a, b",
        "categories: site",
    ):
        assert line in text
    assert "training" not in study


def test_a_table_without_a_header(tmp_path):
    study, text = draft_of(tmp_path, "", "A{two},{x},{city},{x},'{y}'")
    assert study["data"] == {"source": "a.csv", "header": False, "label": 4, "folds": 5}
    assert "Rows by class: 0 30, 1 30." in text


def test_a_split_column_is_never_the_label(tmp_path):
    study, text = draft_of(tmp_path, "text,emotion,split\n", "it was day {n},mood {y}{two},{part}")
    assert study["data"] == {"source": "a.csv", "text": "text", "label": "emotion", "split": "split"}
    assert "reported on your test split" in text and "pooling" not in study["backbone"]


def test_a_stray_word_is_named(tmp_path, capsys):
    draft_of(tmp_path, "a,b,label\nunknown,1,0\n", "{x},{x},{y}")
    assert "line 2, column 'a': 'unknown' is not a number" in capsys.readouterr().err


def test_the_draft_says_that_val_is_not_the_reported_split(tmp_path, save_pictures):
    text = draft_study(save_pictures(tmp_path / "a", "train/a", "train/b", "val/a", "val/b"), tmp_path)
    assert "reported on a test split carved from your training rows" in text and "rename it to test" in text


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("tables/pima-indians-diabetes.csv", "0 500, 1 268"),
        ("tables/german.csv", "1 700, 2 300"),
        ("tables/mammography.csv", "-1 10,923, 1 260"),
        ("medmnist/breastmnist.npz", "1 570, 0 209"),
        ("sms/spam.csv", "ham 4,825, spam 747"),
    ],
)
def test_public_files_need_no_edit(public_data, tmp_path, name, counts):
    text = draft_study(public_data / name, tmp_path)
    assert f"Rows by class: {counts}." in text and "To put right" not in text


def test_vectors_and_images(tmp_path, vectors_npz, save_pictures):
    assert make_features(*drafted(vectors_npz, tmp_path), tmp_path / "out").dimension == 5
    data, backbone = drafted(save_pictures(tmp_path / "digits", "one", "two"), tmp_path)
    assert (data.path, backbone.model) == (tmp_path / "digits", "resnet18")  # not the built-in digits


def test_data_without_labels_or_without_a_file(tmp_path):
    (tmp_path / "notes.csv").write_text("id,text\n" + "".join(f"{n},note {n}\n" for n in range(9)))
    with pytest.raises(FeatureError, match="has no labels"):
        draft_study(tmp_path / "notes.csv", tmp_path)
    with pytest.raises(FeatureError, match=r"Did you mean 'notes\.csv'"):
        draft_study(tmp_path / "note.csv", tmp_path)
