"""A folder that 0.1.0 wrote from made-up vectors reports and predicts the same for ever. Never remake it."""

import io
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from studies import Project

from qtlbench.analysis.report import Report
from qtlbench.errors import StudyError
from qtlbench.pipeline.commands.status import status_lines
from qtlbench.pipeline.report_input import report_input

WRITTEN = Path(__file__).with_name("written_by_0_1_0")
UPGRADE = '[training]\nprotocol = "thesis"'


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def untouched(tmp_path):
    folder = Path(shutil.copytree(WRITTEN, tmp_path / "moved"))
    (folder / "out").rename(folder / "data")
    return Project(folder)


@pytest.fixture
def upgraded(untouched):
    edit(untouched.folder / "study.toml", "[training]", UPGRADE)
    return untouched


def test_it_reports_the_same(upgraded):
    study = upgraded.study()
    report = Report(report_input(study), study.report)
    assert report.answer == "Not shown."
    for name, keys, figures in [
        ("verdicts", ["head", "control", "metric", "qubits"], ["difference", "low", "high", "verdict"]),
        ("summary", ["head", "metric"], ["n", "mean", "se"]),
    ]:
        then = pl.read_csv(WRITTEN / "expected" / f"{name}.csv").with_columns(pl.col(keys).cast(str))
        now = (
            report.tables[name]
            .with_columns(pl.col(keys).cast(str))
            .join(then.select(keys), keys, "semi", nulls_equal=True)
        )
        assert_frame_equal(
            *(table.select(*keys, *figures).sort(keys) for table in (now, then)),
            check_dtypes=False,
            abs_tol=1e-6,
        )


@pytest.mark.parametrize("head", ["ry", "reupload"])
def test_it_predicts_the_same(upgraded, head):
    now = pl.read_csv(io.StringIO(upgraded.call("predict", "--head", head)))
    assert_frame_equal(now, pl.read_csv(WRITTEN / "expected" / f"{head}.csv"), abs_tol=1e-5)


def test_another_exact_simulator_is_the_same_experiment(upgraded):
    def verdicts():
        study = upgraded.study()
        return Report(report_input(study), study.report).verdicts

    before = verdicts()
    block = '[[grid]]\nheads = "ry"\nqubits = 3\ndepth = 2\nseeds = 1\nsimulator = "lightning.qubit"\n'
    edit(upgraded.folder / "study.toml", "[grid]", "[[grid]]")
    edit(upgraded.folder / "study.toml", "[training]", block + "[training]")
    assert "lightning.qubit" in upgraded.trained().runs().filter(head="ry")["simulator"]
    assert_frame_equal(verdicts(), before)


def test_newer_columns_have_their_values(upgraded):
    sweep = upgraded.study(heads="ry,classical").sweeps()[0]
    labels = sweep.features.labels("test")
    for row in sweep.read(sweep.runs).iter_rows(named=True):
        stored = sweep.store.probabilities(row["key"], 2)
        assert row["test_auroc"] == pytest.approx(roc_auc_score(labels, stored[:, 1]))
        assert row["test_balanced_accuracy"] == pytest.approx(
            balanced_accuracy_score(labels, stored.argmax(1))
        )
        assert row["kept_loss"] == row["validation_loss"][row["best_epoch"] - 1]
        assert (row["input_layer"], row["noise"], row["train_size"], row["converged"]) == (
            "trained",
            0,
            98,
            None,
        )


def test_status_and_report_name_the_upgrade_step(untouched):
    assert 'protocol = "thesis"' in "\n".join(status_lines(untouched.study()))
    with pytest.raises(StudyError, match=r'None of its .* protocol = "thesis"'):
        report_input(untouched.study())


@pytest.mark.parametrize(
    ("old", "new", "adopted"),
    [("as qml", "as qml  # a remark", 3), ("qml.RX(", "qml.RY(", 0)],
)
def test_an_old_run_of_a_users_circuit_is_adopted_only_if_it_is_reproduced(upgraded, old, new, adopted):
    edit(upgraded.folder / "reupload.py", old, new)
    before = {path: path.read_bytes() for path in upgraded.stored()}
    for _ in range(2):
        assert upgraded.runs()["head"].to_list().count("reupload") == adopted
    assert ("has changed since it was trained: reupload" in upgraded.call("status")) == (not adopted)
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("damage", [lambda content: content[:-1], lambda content: bytes(500) + b"PAR1"])
def test_a_damaged_old_run_counts_as_missing(upgraded, damage):
    sweep = upgraded.study(heads="ry").sweeps()[0]
    path = sweep.store.path(sweep.runs[1].key)
    path.write_bytes(damage(path.read_bytes()))
    survey = sweep.survey()
    assert (survey.missing, survey.damaged) == ([sweep.runs[1]], [path])
