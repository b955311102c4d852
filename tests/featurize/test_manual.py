"""Every example in docs/data.md runs, in order, and the page names every setting."""

import re
import tomllib

import numpy as np
import pytest
from manual import blocks, page, shell

from qtlbench.featurize.extract import make_features
from qtlbench.featurize.settings import BUILT_IN, BackboneSettings, DataSettings, SplitSettings

MANUAL = page("data.md")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", MANUAL, flags=re.DOTALL)


def test_every_setting_and_data_set_is_described():
    names = [*DataSettings.model_fields.keys() - SplitSettings.model_fields.keys(), *BUILT_IN]
    assert [name for name in names if f"`{name}`" not in MANUAL and f"`data.{name}`" not in MANUAL] == []


@pytest.fixture
def visits_csv(tmp_path):
    rows = [f"P{n // 2},{n / 8},{n % 7},{30 + n % 11},{'NSE'[n % 3]},{n // 2 % 2}\n" for n in range(60)]
    (tmp_path / "visits.csv").write_text("patient,marker a,marker b,age,site,outcome\n" + "".join(rows))


def test_the_study_files_and_python_examples(reviews_csv, visits_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"embed": lambda texts: np.random.default_rng(0).normal(size=(len(texts), 20))}
    dimensions = []
    for language, code in BLOCKS:
        if language == "python":
            exec(code, names)
        elif language == "toml":
            study = tomllib.loads(code)
            data, backbone = DataSettings(**study["data"]), BackboneSettings(**study["backbone"])
            dimensions.append(make_features(data.resolved(tmp_path), backbone, tmp_path / "out").dimension)
    assert dimensions == [4, 128, 20]
    assert names["vectors"].shape == (40, 20)


@pytest.mark.slow
def test_the_commands(visits_csv, tmp_path):
    shell(blocks("data.md", "bash"), tmp_path)
    assert len(list(tmp_path.glob("data/features/visits-*/manifest.json"))) == 1
