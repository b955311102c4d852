import io

import numpy as np
import polars as pl
import pytest
import torch
from qiskit import qasm2
from studies import Project
from typer.testing import CliRunner

from qtlbench.errors import StudyError
from qtlbench.heads.training.protocol import Split, Splits
from qtlbench.heads.training.train import train
from qtlbench.pipeline import load_head
from qtlbench.pipeline.commands.cli import app

NAMES = ["=1+1", "plain"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("trained"))
    path = project.folder / "vectors.parquet"
    pl.read_parquet(path).with_columns(pl.col("label").replace_strict([0, 1], NAMES)).write_parquet(path)
    sweep = project.with_features().study().sweep()
    splits = Splits(*(Split(*sweep.features.read(name)) for name in ("train", "validation", "test")), 2)
    for run in sweep.runs:
        sweep.store.write(run, train(run.cell.spec, run.cell.settings, splits, [run.seed])[0])
    return project


def qtl(project, verb, *options):
    arguments = [verb, str(project.folder / project.file), "--out", str(project.out), *map(str, options)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def stored(project, **which):
    return project.runs().filter(**which).row(0, named=True)


def test_predict_reproduces_the_stored_probabilities(project):
    table = pl.read_csv(io.StringIO(qtl(project, "predict", "--head", "ry", "--qubits", 3, "--seed", 1)))
    expected = np.reshape(stored(project, head="ry", qubits=3, seed=1)["test_probabilities"], (-1, 2))
    np.testing.assert_allclose(table.select("p(=1+1)", "p(plain)"), expected, atol=1e-6)
    assert table["prediction"].to_list() == [["'=1+1", "plain"][index] for index in expected.argmax(axis=1)]


def test_predict_labels_a_new_file_and_overwrites_nothing(project, tmp_path):
    vectors = np.random.default_rng(1).normal(size=(3, 8)).astype(np.float32)
    np.savez(tmp_path / "new.npz", features=vectors)
    qtl(project, "predict", tmp_path / "new.npz", "--to", tmp_path / "labels.csv")
    head = load_head(project.folder / project.file, out=project.out)
    assert isinstance(head, torch.nn.Module) and head.class_names == NAMES
    np.testing.assert_allclose(
        pl.read_csv(tmp_path / "labels.csv")["p(plain)"], head.probabilities(vectors)[:, 1], atol=1e-6
    )
    with pytest.raises(StudyError, match="exists"):
        qtl(project, "predict", "--to", tmp_path / "labels.csv")


def test_the_default_head_is_the_best_on_validation(project):
    at_kept = {
        name: pl.col(name).list.get(pl.col("best_epoch") - 1)
        for name in ("validation_accuracy", "validation_loss")
    }
    best = project.runs().with_columns(**at_kept).sort(*at_kept, descending=[True, False]).row(0, named=True)
    head = load_head(project.folder / project.file, out=project.out)
    vectors, _ = project.study().sweep().features.read("test")
    np.testing.assert_allclose(head.probabilities(vectors).ravel(), best["test_probabilities"], atol=1e-6)


@pytest.mark.parametrize("options", [[], ["--noise", 0], ["--device", "default.mixed", "--noise", 0]])
def test_evaluate_without_noise_or_shots_gives_the_stored_score(project, options):
    printed = qtl(project, "evaluate", "--head", "ry", "--qubits", 2, "--seed", 0, *options)
    row = stored(project, head="ry", qubits=2, seed=0)
    found = [float(word) for word in printed.split("evaluated")[1].split()[:3]]
    assert found == pytest.approx([row["test_loss"], row["test_accuracy"], row["test_f1"]], abs=2e-6)


def test_evaluate_with_shots_is_seeded(project):
    first, again, other = (qtl(project, "evaluate", "--shots", 32, "--shot-seed", seed) for seed in (0, 0, 1))
    assert first == again != other


def test_export_writes_the_chosen_example(project):
    first, second = (qtl(project, "export", "--qubits", 3, "--example", index) for index in (0, 1))
    assert first != second
    assert qasm2.loads(first).count_ops() == {"h": 3, "ry": 21, "cx": 12, "measure": 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "--head", "classical"], "needs a head with a circuit"),
        (["export", "--example", 999], "--example goes from 0"),
        (["predict", "--seed", 5], "qtl sweep .* trains it"),
        (["predict", "--epochs", 9], "add --set training.epochs=2"),
        (["predict", "--text", "hello", "--split", "test"], "Give one of"),
    ],
)
def test_mistakes_are_named(project, arguments, message):
    with pytest.raises(StudyError, match=message):
        qtl(project, *arguments)
