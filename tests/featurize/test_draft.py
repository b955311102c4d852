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
