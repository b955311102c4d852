"""The examples and tables of the pages on study files and clusters."""

import tomllib

import pytest
import tomlkit
from manual import blocks, page, shell

from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.study import load_study, presets
from qtlbench.sweeps.axes import GridBlock
from qtlbench.sweeps.clusters.profile import Profile, cluster_named

MINE = """
import pennylane as qml

def circuit(inputs, angles):
    for wire, turn in enumerate(angles[0]):
        qml.Rot(inputs[wire], inputs[wire + len(angles[0])], turn[0], wire)
"""


def test_the_study_files_load(tmp_path):
    whole, *sections = blocks("study-file.md", "toml")
    (tmp_path / "my.py").write_text(MINE)
    sizes = []
    for section in ["", *sections]:
        (tmp_path / "study.toml").write_text(tomlkit.dumps(tomllib.loads(whole) | tomllib.loads(section)))
        sizes.append(len(load_study(str(tmp_path / "study.toml"), StudyOptions()).cells))
    first = 4 * 4 + 4  # two heads and two controls at four widths, and the baselines
    assert sizes == [first, 3 * (3 * 2 + 4), 2 * 3 + 1 + 4, 4 * 19 - 1 + 3 * 11 * 2 + 4, first, first]


def test_the_cluster_file_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(*blocks("clusters.md", "toml"))
    assert cluster_named(str(tmp_path / "mine.toml")).memory_resource == "h_rss"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("study-file.md", [*GridBlock.model_fields, *presets()]),
        ("clusters.md", list(Profile.model_fields)),
    ],
)
def test_every_setting_and_preset_is_described(name, settings):
    assert [setting for setting in settings if f"`{setting}`" not in page(name)] == []


@pytest.mark.slow
def test_the_commands_run(tmp_path):
    output = shell(blocks("study-file.md", "bash") + blocks("clusters.md", "bash"), tmp_path)
    assert "core-hours" in output
    assert "#$ -t 1-2" in output
