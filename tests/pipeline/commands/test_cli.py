"""The commands, as a user runs them. One real sweep serves them all."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
from studies import QTL, SMALL, Project

from qtlbench.pipeline.study import presets


def qtl(*words, cwd=None):
    return subprocess.run([QTL, *map(str, words)], capture_output=True, text=True, cwd=cwd)


def test_run_goes_from_the_data_to_a_report(undisturbed):
    runs = pl.read_parquet(undisturbed.out / "reports/study/runs.parquet")
    assert len(runs.unique(["head", "qubits", "seed"])) == len(runs) == 12
    assert runs.filter(head="ry")["lightning_error"].max() < 1e-4
    assert list(undisturbed.out.glob("launches/*")) == []

    # One test, because each process of `pytest -n` would repeat the sweep for another.
    assert "12 of 18 runs done, 0 running, 0 failed, 6 left" in undisturbed.qtl("status", "--seeds", 3)
    assert "12 runs are stored; the rest take about" in undisturbed.qtl("plan", "--qubits", "2-5")
    assert heavy_imports(undisturbed, "sweep") == heavy_imports(undisturbed, "status") == set()
    assert heavy_imports(undisturbed, "report", "--heads", "classical", "--name", "part") == set()


def heavy_imports(project, *words):
    output = project.qtl(*words, before=[sys.executable, "-X", "importtime"])
    return set(re.findall(r"\| +(torch|ray|pennylane|transformers|numba)$", output, re.MULTILINE))


@pytest.mark.parametrize("verb", ["features", "sweep"])
def test_a_submission_loads_neither_torch_nor_ray(tmp_path, verb):
    assert heavy_imports(Project.create(tmp_path), verb, "--cluster", "eddie", "--dry-run") == set()
    assert not (tmp_path / "data/launches").exists()


def test_help_loads_next_to_nothing():
    done = subprocess.run([sys.executable, "-X", "importtime", QTL, "--help"], capture_output=True, text=True)
    assert "sweep" in done.stdout
    assert not re.search(r"\| +(numpy|pydantic|polars)$", done.stderr, re.MULTILINE)


def test_the_version_is_the_packages():
    assert qtl("--version").stdout == f"qtlbench {version('qtlbench')}\n"


def test_list_names_the_presets_heads_and_clusters():
    assert {*presets(), "ry-rz", "eddie", "slurm", "local", "none"} <= set(qtl("list").stdout.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sweep"], "qtl features"),
        (["sweep", "--cluster", "eddie"], "qtl features"),
        (["run", "--heads", "[bold]ry"], "'[bold]ry'"),
        (["run", "--cluster", "edie"], "Did you mean 'eddie'"),
        (["run", "--cluster", "127.0.0.1:1"], "No Ray cluster answers"),
        (["run", "--heads", "amplitude", "--qubits", "4,30"], "memory"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, words, message):
    assert message in Project.create(tmp_path).qtl(*words, status=2)
    assert not list(tmp_path.glob("data/*/*"))


def test_a_report_without_runs_says_how_to_get_them(project):
    assert "Run `qtl sweep study.toml --seeds 1`" in project.qtl("report", "--seeds", 1, status=2)


def test_a_study_that_fails_does_not_stop_the_others(tmp_path):
    project = Project.create(tmp_path)
    (tmp_path / "lost.toml").write_text((tmp_path / "study.toml").read_text().replace("vectors.", "lost."))
    done = qtl("features", "lost.toml", "study.toml", cwd=tmp_path)
    assert done.returncode == 2
    assert "lost.parquet" in done.stderr
    assert project.sweep().features.dimension == 8


def test_a_mistake_in_a_circuit_is_reported_once_before_ray_starts(tmp_path):
    project = Project.create(tmp_path, SMALL + '[circuits.mine]\nfile = "my.py"')
    (tmp_path / "my.py").write_text("def circuit(inputs):\n    no_such_gate(inputs[0])\n")
    output = project.qtl("run", "--heads", "mine", status=2)
    assert output.count("no_such_gate") == 1
    assert "dashboard" not in output


def test_new_writes_a_study_and_never_overwrites_one(tmp_path):
    Project.create(tmp_path)
    assert "qtl run vectors.toml" in qtl("new", "vectors.parquet", cwd=tmp_path).stdout
    assert qtl("features", "vectors.toml", cwd=tmp_path).returncode == 0
    again = qtl("new", "vectors.parquet", cwd=tmp_path)
    assert (again.returncode, "exists" in again.stderr) == (2, True)


@pytest.mark.slow
def test_on_a_full_disk_every_command_says_so_and_leaves_nothing_in_its_way(swept, host, tmp_path):
    swept.host, full, saved = host, swept.out, shutil.copytree(swept.out, tmp_path / "saved")
    host.run("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", full)
    host.run("cp", "-a", *(saved / name for name in ("features", "results")), full)
    host.run("dd", "if=/dev/zero", f"of={full}/filler", check=False)
    before = host.run("find", full, "-type", "f")
    commands = [
        ["sweep", "--seeds", 3],
        ["features", "--set", "data.seed=1"],
        ["predict", "--to", full / "labels.csv"],
        ["export", "--to", full / "circuit.qasm"],
    ]
    assert "No space left on device" in swept.qtl("report", status=2)
    for command in commands:
        assert "No space left on device" in swept.qtl(*command, status=1)
    swept.file = "vectors.parquet"
    assert "No space left on device" in swept.qtl("new", "--to", full / "new.toml", status=1)
    assert host.run("find", full, "-type", "f", "-not", "-name", "*.lock") == before
    host.run("rm", full / "filler")
    swept.qtl("new", "--to", full / "new.toml")


def test_output_to_a_full_disk_is_a_message():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([QTL, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.splitlines()) == (1, [done.stderr.strip()])
    assert "No space left on device" in done.stderr


def test_make_passes_awkward_paths_and_gives_the_first_stages_failure(tmp_path):
    folder = tmp_path / 'it\'s $HOME "here"'
    project = Project.create(folder)
    make = ["make", "-s", "-o", "environment", "-C", os.fspath(presets()["demo"].parents[2])]
    make += [f"VENV={sys.prefix}", f"STUDY={folder / project.file}", f"OUT={project.out}", "ARGS="]
    done = subprocess.run([*make, "report", "features"], capture_output=True, text=True)
    assert done.returncode != 0
    assert project.sweep().features.dimension == 8
