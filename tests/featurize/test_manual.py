"""Every example in docs/data.md runs, in order, and the page names every setting."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from qtlbench.featurize.extract import make_features
from qtlbench.featurize.settings import BUILT_IN, BackboneSettings, DataSettings

MANUAL = (Path(__file__).parents[2] / "docs" / "data.md").read_text("utf-8")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", MANUAL, flags=re.DOTALL)


def test_every_setting_and_data_set_is_described():
    names = [*DataSettings.model_fields, *BackboneSettings.model_fields, *BUILT_IN]
    assert [name for name in names if f"`{name}`" not in MANUAL and f"`data.{name}`" not in MANUAL] == []


def test_the_study_files_and_python_examples(reviews_csv, tmp_path, monkeypatch):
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
    assert dimensions == [128, 20]
    assert names["vectors"].shape == (26, 20)


@pytest.mark.slow
def test_the_commands(reviews_csv, tmp_path):
    script = "".join(code for language, code in BLOCKS if language == "bash")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert len(list(tmp_path.glob("data/features/reviews-*/*.parquet"))) == 3
