"""New rows are read as the study's own were."""

import numpy as np
import polars as pl
import pytest

from qtlbench.errors import FeatureError
from qtlbench.featurize.extract import make_features
from qtlbench.featurize.settings import BackboneSettings, DataSettings
from qtlbench.featurize.unlabelled import encode_memory, encode_new

ROWS = [f"{'ab'[n % 2]},{n}.5,{['Köln', 'Łódź', 'Oslo'][n % 3]},{n % 4}\n" for n in range(30)]


@pytest.fixture
def study(tmp_path):
    def features(header="label,dose,site,grade\n", **keys):
        (tmp_path / "old.csv").write_text(header + "".join(ROWS), encoding=keys.get("encoding"))
        data = DataSettings(source=str(tmp_path / "old.csv"), **keys)
        return make_features(data, BackboneSettings(model="none"), tmp_path / "out")

    return features


@pytest.fixture
def new(tmp_path):
    def vectors(features, content, name="new.csv", encoding=None):
        (tmp_path / name).write_text(content, encoding=encoding)
        return encode_new(features, tmp_path / name)[1]

    return vectors


def test_raw_rows_in_another_order_with_unseen_categories(study, new, capsys):
    features = study(categorical="grade")
    expected = [[2.5, 1, 3], [np.nan, 3, 4]]
    np.testing.assert_array_equal(
        new(features, "grade;note;Site;dose\n3.0;x;Oslo;2,5\n7;y;Rome;NA\n"), expected
    )
    said = " ".join(capsys.readouterr().err.split())
    assert "In 1 row, the column 'site' has a value that the study never saw: 'Rome'." in said
    assert "the column 'grade' has a value that the study never saw: '7'." in said
    frame = pl.DataFrame({"site": ["Oslo", "Rome"], "grade": [3, 7], "dose": [2.5, None]})
    np.testing.assert_array_equal(new(features, frame.write_ndjson(), "new.jsonl"), expected)
    np.testing.assert_array_equal(encode_memory(features, frame), expected)
    np.testing.assert_array_equal(encode_memory(features, [(2.5, "Oslo", 3), (None, "Rome", 7)]), expected)
    with pytest.raises(FeatureError, match="no column 'dose'"):
        new(features, "site,grade\nOslo,1\n")
    with pytest.raises(FeatureError, match="line 2, column 'dose': 'high' is not a number"):
        new(features, "site,grade,dose\nOslo,1,high\n")


@pytest.mark.parametrize("row", ["2.5,Oslo,3", "a,2.5,Oslo,3", ",2.5,Oslo,3"])
def test_rows_without_a_header_with_or_without_the_label(study, new, row):
    assert new(study("", label=0), row).tolist() == [[2.5, 1, 3]]


@pytest.mark.parametrize("row", ["17,2.5,30", "2.5"], ids=["an id before them", "too few"])
def test_rows_whose_columns_have_moved_are_refused(tmp_path, new, row):
    (tmp_path / "old.csv").write_text("".join(f"{n}.5,{n % 7},{n % 2}\n" for n in range(30)))
    data = DataSettings(source=str(tmp_path / "old.csv"), label=2)
    features = make_features(data, BackboneSettings(model="none"), tmp_path / "out")
    assert new(features, "2.5,30,1\n").tolist() == new(features, "2.5,30\n").tolist() == [[2.5, 30]]
    with pytest.raises(FeatureError, match="just the columns 0, 1"):
        new(features, f"{row}\n")


def test_a_built_in_table_has_named_columns(tmp_path, new, public_data):
    data = DataSettings(source="pima", features=["glucose", "BMI"])
    features = make_features(data, BackboneSettings(model="none"), tmp_path / "out", public_data)
    assert new(features, "id,BMI,Glucose\n7,33.5,148\n").tolist() == [[148, 33.5]]
    with pytest.raises(FeatureError, match=r"leave out data\.features"):
        make_features(DataSettings(source="planted", features=[1]), features.backbone, tmp_path / "out")


@pytest.mark.parametrize("saved_as", ["cp1250", "utf-8"])
def test_the_studys_encoding_holds_unless_the_file_is_plainly_utf8(study, new, saved_as):
    assert new(study(encoding="cp1250"), "dose,site,grade\n1,Łódź,2\n", encoding=saved_as).tolist() == [
        [1, 2, 2]
    ]
