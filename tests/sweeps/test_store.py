from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from qtlbench.errors import SweepError
from qtlbench.sweeps.store import FORMAT, read_runs, read_weights
from qtlbench.sweeps.sweep import missing_work
from qtlbench.sweeps.tune.worker import carry_out


@pytest.fixture
def assignment(project, tmp_path):
    work = missing_work([project.study(heads="classical", qubits="3", epochs=4).sweep()])
    return replace(work[0], launch=tmp_path)


def test_what_was_trained_is_what_is_read(project, assignment):
    from qtlbench.heads.training.protocol import Split, Splits
    from qtlbench.heads.training.train import train

    assert carry_out(assignment).failures == {}
    features, cell = project.study().sweep().features, assignment.trial.cell
    splits = Splits(*(Split(*features.read(split)) for split in ("train", "validation", "test")), 2)
    rows = read_runs(assignment.store, assignment.trial.runs).iter_rows(named=True)
    for row, trained in zip(rows, train(cell.spec, cell.settings, splits, [0, 1]), strict=True):
        assert (row["head"], row["qubits"], row["depth"], row["seed"]) == ("classical", 3, 0, trained.seed)
        assert (row["test_loss"], row["lightning_error"]) == (trained.test_loss, None)
        assert row["validation_loss"] == trained.curves["validation_loss"]
        assert row["test_probabilities"] == trained.test_probabilities.ravel().tolist()
        np.testing.assert_equal(read_weights(project.out, row["key"]), trained.weights)


def test_a_run_stopped_at_the_deadline_goes_on_from_its_last_epoch(project, assignment, monkeypatch):
    from qtlbench.heads.training.loop import Training

    carry_out(assignment)
    undisturbed = read_runs(assignment.store, assignment.trial.runs).drop("seconds")
    for path in project.stored():
        path.unlink()
    epochs, run_epoch = [], Training.run_epoch
    monkeypatch.setattr(
        Training, "run_epoch", lambda self: (epochs.append(len(self.history)), run_epoch(self))
    )
    for _ in range(2):
        carry_out(replace(assignment, deadline=0))
        assert project.stored() == []
    carry_out(assignment)
    assert epochs == [0, 1, 2, 3]
    assert read_runs(assignment.store, assignment.trial.runs).drop("seconds").equals(undisturbed)
    assert list(assignment.lock_file.parent.glob("*.pt")) == []


def test_a_trial_that_another_sweep_holds_is_not_trained_twice(project, tmp_path):
    with project.stalled():
        assert carry_out(missing_work([project.study().sweep()])[-1]).busy
    assert project.stored() == []


@pytest.mark.parametrize("kept", [0, 4, 1000, -1])
def test_a_truncated_result_counts_as_missing(project, assignment, kept):
    carry_out(assignment)
    first, second = assignment.trial.runs
    path = assignment.store.path(first.key)
    path.write_bytes(path.read_bytes()[:kept])
    survey = assignment.store.survey([first, second])
    assert (survey.stored, survey.missing, survey.damaged) == ([second], [first], [path])


def test_a_garbled_result_is_named(assignment):
    carry_out(assignment)
    path = assignment.store.path(assignment.trial.runs[1].key)
    path.write_bytes(bytes(500) + b"PAR1")
    with pytest.raises(SweepError, match=f"{path.name} is damaged"):
        read_runs(assignment.store, assignment.trial.runs)


def test_a_newer_format_is_refused_by_name(assignment):
    carry_out(assignment)
    path = assignment.store.path(assignment.trial.runs[1].key)
    pl.DataFrame({"format": [FORMAT + 1], "something": ["new"]}).write_parquet(path)
    with pytest.raises(SweepError, match=f"{path.name} has format {FORMAT + 1}"):
        read_runs(assignment.store, assignment.trial.runs)
