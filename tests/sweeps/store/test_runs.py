from dataclasses import fields, replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from qtlbench.errors import SweepError
from qtlbench.heads.training.protocol import TrainedRun
from qtlbench.sweeps.plan import data_of
from qtlbench.sweeps.running.trial import carry_out
from qtlbench.sweeps.store.columns import COLUMNS
from qtlbench.sweeps.store.files import FORMAT, write_row
from qtlbench.sweeps.sweep import missing_work

NARROW = {"heads": "classical", "qubits": "3", "epochs": 4}


@pytest.fixture
def assignment(project, tmp_path):
    work = missing_work([project.sweep(**NARROW)])
    return replace(work[0], launch=tmp_path)


def test_what_was_trained_is_what_is_read(project, assignment):
    from qtlbench.heads.training.train import train

    assert carry_out(assignment).failures == {}
    data, cell = data_of(project.sweep().features), assignment.trial.cell
    rows = project.runs(**NARROW).iter_rows(named=True)
    for row, trained in zip(rows, train(cell.spec, cell.settings, data, [0, 1]), strict=True):
        assert (row["head"], row["qubits"], row["depth"], row["seed"]) == ("classical", 3, 0, trained.seed)
        assert (row["test_loss"], row["lightning_error"]) == (trained.scores["test_loss"], None)
        assert row["validation_loss"] == trained.curves["validation_loss"]
        assert row["test_probabilities"] == trained.test_probabilities.ravel().tolist()
        np.testing.assert_equal(assignment.store.weights(row["key"]), trained.weights)


def test_a_run_stopped_at_the_deadline_goes_on_from_its_last_epoch(project, assignment, monkeypatch):
    from qtlbench.heads.training.loop import Training

    carry_out(assignment)
    undisturbed = project.runs(**NARROW).drop("seconds")
    for path in project.stored():
        path.unlink()
    epochs, run_epoch = [], Training.run_epoch
    monkeypatch.setattr(Training, "run_epoch", lambda self: (epochs.append(self.epoch), run_epoch(self)))
    for _ in range(2):
        carry_out(replace(assignment, deadline=0))
        assert project.stored() == []
    carry_out(assignment)
    assert epochs == [0, 1, 2, 3]
    assert project.runs(**NARROW).drop("seconds").equals(undisturbed)
    assert list(assignment.lock_file.parent.glob("*.pt")) == []


def test_a_trial_that_another_sweep_holds_is_not_trained_twice(project, tmp_path):
    with project.stalled():
        assert carry_out(missing_work([project.sweep()])[-1]).busy
    assert project.stored() == []


@pytest.mark.parametrize("kept", [0, 4, 1000, -1])
def test_a_truncated_result_counts_as_missing(project, assignment, kept):
    carry_out(assignment)
    first, second = assignment.trial.runs
    path = assignment.store.path(first.key)
    path.write_bytes(path.read_bytes()[:kept])
    survey = assignment.store.survey([first, second])
    assert (survey.stored, survey.missing, survey.damaged) == ([second], [first], [path])


def test_every_flipped_bit_is_noticed(assignment):
    carry_out(assignment)
    store, run = assignment.store, assignment.trial.runs[0]
    path = store.path(run.key)
    content, rng = path.read_bytes(), np.random.default_rng(0)
    seal = content.rindex(b"qtlbench-crc32")
    for place in [*rng.integers(len(content), size=300), *range(seal, seal + 24), *range(-8, 4)]:
        flipped = bytearray(content)
        flipped[place] ^= 1 << rng.integers(8)
        path.write_bytes(flipped)
        assert store.survey([run]).damaged == [path], place


@pytest.mark.parametrize("damage", [lambda other: bytes(500) + b"PAR1", lambda other: other.read_bytes()])
def test_a_garbled_or_misnamed_result_is_trained_again(project, assignment, damage):
    carry_out(assignment)
    before = project.runs(**NARROW).drop("seconds")
    first, second = (assignment.store.path(run.key) for run in assignment.trial.runs)
    second.write_bytes(damage(first))
    assert project.sweep(**NARROW).survey().damaged == [second]
    carry_out(assignment)
    assert_frame_equal(project.runs(**NARROW).drop("seconds"), before, abs_tol=1e-5)


def test_a_newer_format_is_refused_by_name(project, assignment):
    carry_out(assignment)
    path = assignment.store.path(assignment.trial.runs[1].key)
    write_row(path, {"format": FORMAT + 1, "something": "new"}, {"something": pl.String})
    with pytest.raises(SweepError, match=f"{path.name} has format {FORMAT + 1}"):
        project.runs(**NARROW)


def test_every_field_of_a_trained_run_is_stored():
    arrays_or_tables = {"test_probabilities", "weights", "curves", "scores"}
    assert {field.name for field in fields(TrainedRun)} - arrays_or_tables <= {
        column.name for column in COLUMNS
    }
