import io
import resource

import numpy as np
import polars as pl
import pytest
import torch
from qiskit import qasm2
from studies import SMALL, Project

from qtlbench.errors import StudyError
from qtlbench.pipeline import load_head
from qtlbench.pipeline.trained import _best_first

NAMES = ["=1+1", "plain"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("trained"))
    path = project.folder / "vectors.parquet"
    pl.read_parquet(path).with_columns(pl.col("label").replace_strict([0, 1], NAMES)).write_parquet(path)
    return project.trained()


def stored(project, **which):
    return project.runs().filter(**which).row(0, named=True)


def test_predict_reproduces_the_stored_probabilities(project):
    table = pl.read_csv(io.StringIO(project.call("predict", "--head", "ry", "--qubits", 3, "--seed", 1)))
    expected = np.reshape(stored(project, head="ry", qubits=3, seed=1)["test_probabilities"], (-1, 2))
    np.testing.assert_allclose(table.select("p(=1+1)", "p(plain)"), expected, atol=1e-6)
    assert table["prediction"].to_list() == [["'=1+1", "plain"][index] for index in expected.argmax(axis=1)]


def test_predict_labels_a_new_file_and_overwrites_nothing(project, tmp_path):
    vectors = np.random.default_rng(1).normal(size=(3, 8)).astype(np.float32)
    np.savez(tmp_path / "new.npz", features=vectors)
    project.call("predict", tmp_path / "new.npz", "--to", tmp_path / "labels.csv")
    head = load_head(project.folder / project.file, out=project.out)
    assert isinstance(head, torch.nn.Module) and head.class_names == NAMES
    np.testing.assert_allclose(
        pl.read_csv(tmp_path / "labels.csv")["p(plain)"], head.probabilities(vectors)[:, 1], atol=1e-6
    )
    with pytest.raises(StudyError, match="exists"):
        project.call("predict", "--to", tmp_path / "labels.csv")


def test_a_large_seed_is_found(tmp_path):
    project = Project.create(tmp_path, SMALL.replace("seeds = 2", "seeds = [2024, 2000000000]"))
    project.trained(heads="classical", qubits="2")
    vectors, _ = project.sweep().features.read("test")
    for seed in (2024, 2_000_000_000):
        head = load_head(project.folder / project.file, seed=seed, out=project.out)
        expected = stored(project, seed=seed)["test_probabilities"]
        np.testing.assert_allclose(head.probabilities(vectors).ravel(), expected, atol=1e-6)


def test_a_write_that_fails_leaves_no_file_to_block_the_retry(project, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))  # as a full disk, it fails part-way
    try:
        with pytest.raises(OSError, match=r"labels\.csv"):
            project.call("predict", "--head", "classical", "--to", tmp_path / "labels.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


def test_the_default_head_is_the_best_seed_of_the_reports_best_cell(project):
    at_kept = {
        name: pl.col(name).list.get(pl.col("best_epoch") - 1)
        for name in ("validation_accuracy", "validation_loss")
    }
    means = [pl.col(name).mean().over("head", "qubits").round(9) for name in at_kept]
    ranked = project.runs().with_columns(**at_kept).sort(*means, *at_kept, descending=[True, False] * 2)
    best = ranked.row(0, named=True)
    head = load_head(project.folder / project.file, out=project.out)
    vectors, _ = project.sweep().features.read("test")
    np.testing.assert_allclose(head.probabilities(vectors).ravel(), best["test_probabilities"], atol=1e-6)


def test_a_lucky_seed_does_not_choose_the_cell(project):
    sweep = project.sweep()
    runs = [run for run in sweep.runs if run.cell.spec.head == "ry" and run.cell.spec.qubits < 4]
    accuracy = {(2, 0): 1.0, (2, 1): 0.5, (3, 0): 0.8, (3, 1): 0.9}
    rows = [{"kept_accuracy": accuracy[run.cell.spec.qubits, run.seed], "kept_loss": 0.3} for run in runs]
    ranked = _best_first([(row, run, sweep) for row, run in zip(rows, runs, strict=True)])
    assert [row["kept_accuracy"] for row, *_ in ranked] == [0.9, 0.8, 1.0, 0.5]


@pytest.mark.parametrize("options", [[], ["--noise", 0], ["--device", "default.mixed", "--noise", 0]])
def test_evaluate_without_noise_or_shots_gives_the_stored_score(project, options):
    printed = project.call("evaluate", "--head", "ry", "--qubits", 2, "--seed", 0, *options)
    row = stored(project, head="ry", qubits=2, seed=0)
    found = [float(word) for word in printed.split("evaluated")[1].split()[:3]]
    assert found == pytest.approx([row["test_loss"], row["test_accuracy"], row["test_f1"]], abs=2e-6)


def test_evaluate_with_shots_is_seeded(project):
    first, again, other = (project.call("evaluate", "--shots", 32, "--shot-seed", seed) for seed in (0, 0, 1))
    assert first == again != other


def test_export_writes_the_chosen_example(project):
    first, second = (project.call("export", "--qubits", 3, "--example", index) for index in (0, 1))
    assert first != second
    assert qasm2.loads(first).count_ops() == {"h": 3, "ry": 21, "cx": 12, "measure": 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "--head", "classical"], "needs a head with a circuit"),
        (["export", "--example", 999], "--example goes from 0"),
        (["predict", "--seed", 5], "qtl sweep .* trains it"),
        (["predict", "--backbone", "bert"], "Unknown backbone"),
        (["predict", "--epochs", 9], "add --set training.epochs=2"),
        (["predict", "--text", "hello", "--split", "test"], "Give one of"),
    ],
)
def test_mistakes_are_named(project, arguments, message):
    with pytest.raises(StudyError, match=message):
        project.call(*arguments)
