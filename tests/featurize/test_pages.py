"""The examples of docs/splits.md and docs/backbones.md run, and the pages name every setting."""

import tomllib

import numpy as np
import pytest
from manual import blocks, page

from qtlbench.featurize.extract import make_features
from qtlbench.featurize.settings import BackboneSettings, DataSettings, SplitSettings, read_backbones


@pytest.mark.parametrize(
    ("name", "section"), [("splits.md", SplitSettings), ("backbones.md", BackboneSettings)]
)
def test_every_setting_is_described(name, section):
    assert [key for key in section.model_fields if f"`{key}`" not in page(name)] == []


def test_the_examples_of_splits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (
        f"p{n // 3},{age:.1f},{n // 3 % 2}\n"
        for n, age in enumerate(np.random.default_rng(0).normal(50, 9, 90))
    )
    (tmp_path / "visits.csv").write_text("patient,age,outcome\n" + "".join(rows))
    exec(*blocks("splits.md", "python"), names := {})
    assert names["vectors"].shape == (90, 1)
    assert len(set(zip(names["patients"], names["folds"], strict=True))) == 30
    study = tomllib.loads(*blocks("splits.md", "toml"))
    data = DataSettings(**study["data"]).resolved(tmp_path)
    assert make_features(data, BackboneSettings(**study["backbone"]), tmp_path / "data") == names["features"]


@pytest.mark.slow
def test_the_examples_of_backbones(reviews_csv, tmp_path):
    data = DataSettings(source=str(reviews_csv), text="text", label="label")
    sections = [tomllib.loads(block)["backbone"] for block in blocks("backbones.md", "toml")]
    backbones = [backbone for section in sections for backbone in read_backbones(section, tmp_path, "")]
    assert [make_features(data, backbone, tmp_path).dimension for backbone in backbones] == [384, 128, 384]
