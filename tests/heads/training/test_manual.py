"""The examples and tables of the page on training."""

import pytest
from manual import blocks, page

from qtlbench.heads.catalogue import BASELINES, DERIVED
from qtlbench.heads.training.protocol import PROTOCOLS, TrainingSettings
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.study import load_study


def test_every_setting_control_and_baseline_is_described():
    names = {*TrainingSettings.model_fields, *BASELINES, *(f"NAME-{name}" for name in DERIVED)}
    text = page("training.md")
    assert {name for name in names if f"`{name}`" not in text} == {"protocol", "tune", "train_size"}
    for name, values in PROTOCOLS["fair"]["tune"].items():
        assert f"| `{name}` | {', '.join(f'{value:g}' for value in values)} |" in text


def test_the_study_loads(tmp_path):
    (tmp_path / "study.toml").write_text(*blocks("training.md", "toml"))
    cells = load_study(str(tmp_path / "study.toml"), StudyOptions()).cells
    assert {len(cell.settings.candidates) for cell in cells if not cell.spec.is_baseline} == {9}


@pytest.mark.slow
def test_the_estimator_runs(capsys):
    exec(*blocks("training.md", "python"), {})
    assert min(map(float, capsys.readouterr().out.strip("[]\n").split())) > 0.95
