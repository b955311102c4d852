from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtlbench.errors import SweepError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.training.protocol import Problem, TrainingSettings
from qtlbench.sweeps.axes import GridBlock
from qtlbench.sweeps.grid import Cell, expand, possible_runs
from qtlbench.sweeps.machine import GIB, Node
from qtlbench.sweeps.plan import Trial, check_memory, finish_time, plan_trials
from qtlbench.sweeps.running.pending import Assignment, Pending, reserve_memory

MRPC = Problem(128, 2, 2388, 258, 1156)


def assignment(seconds, memory=GIB, qubits=4):
    trial = Trial(Cell(HeadSpec("ry", qubits), TrainingSettings()), (), 0, seconds, memory)
    return Assignment(trial, None, Path(), MRPC)


def runs_of(**block):
    return possible_runs(
        expand([GridBlock(**block)], [TrainingSettings(protocol="thesis")], {}).cells,
        "key",
        Problem(128, 2, 9, 9, 9),
    )[0]


def test_a_seeds_group_does_not_depend_on_what_is_missing():
    runs = runs_of(heads="ry amplitude", qubits="4, 18", seeds=14)
    whole = {run: trial.first_seed for trial in plan_trials(runs, MRPC) for run in trial.runs}
    some = {run: trial.first_seed for trial in plan_trials(runs[1::3], MRPC) for run in trial.runs}
    assert some == {run: whole[run] for run in runs[1::3]}


def test_a_cell_that_cannot_fit_is_refused_with_the_widest_that_can():
    trials = plan_trials(runs_of(heads="amplitude", qubits="18-24"), MRPC)
    widest = max(trial.cell.spec.qubits for trial in trials if trial.memory <= 8 * GIB)
    with pytest.raises(SweepError, match=f"qubits={widest + 1} needs .* Keep amplitude to {widest} qubits"):
        check_memory(trials, 8 * GIB, "this machine")


@given(
    st.lists(st.tuples(st.floats(1, 500), st.integers(GIB // 2, 8 * GIB)), min_size=1, max_size=25),
    st.integers(1, 6),
    st.randoms(),
)
@settings(derandomize=True, deadline=None)
def test_trials_fit_in_memory_and_no_core_idles_while_one_would_fit(costs, cores, random):
    node = Node(cores, 8 * GIB)
    work = [assignment(*cost, qubits) for qubits, cost in enumerate(sorted(costs, reverse=True), 1)]
    pending, started = Pending(reserve_memory(work, [node])), []
    while pending.waiting or pending.running:
        while taken := pending.take(*node):
            started.append(taken.trial)
        free = node.memory - sum(running.memory for running in pending.running)
        assert sum(running.trial.memory for running in pending.running) <= node.memory + 1000
        assert len(pending.running) == cores or all(waiting.memory > free for waiting in pending.waiting)
        pending.finish(random.choice(list(pending.running)))
    assert started[0] is work[0].trial
    assert len(started) == len(set(started)) == len(work)


def test_short_trials_can_share_actors_and_long_cells_get_their_own():
    work = [assignment(500, qubits=18), assignment(500, qubits=18), assignment(400, qubits=17)]
    work += [assignment(5, GIB), assignment(4, GIB // 2)]
    a, b, c, d, e = (item.memory for item in reserve_memory(work, [Node(4, 16 * GIB)]))
    assert (a, d) == (b, e)
    assert len({a, c, d}) == 3


def test_finish_time_places_each_trial_on_the_first_free_core():
    assert finish_time([5, 4, 3, 3], cores=2) == 8
    assert finish_time([1, 1], cores=2, running=[10]) == 10


def test_the_time_left_follows_the_measured_pace():
    pending = Pending([assignment(1000) for _ in range(5)])
    assert pending.seconds_left(2, {}) == pytest.approx(3000, rel=0.01)
    pending.finish(pending.take(2, 0), seconds=3000)
    assert pending.seconds_left(2, {}) == pytest.approx(6000, rel=0.02)


@pytest.mark.parametrize(("age", "left"), [(400, 4600), (2000, 8000)])
def test_a_trial_that_stops_early_changes_the_pace_only_when_it_is_overdue(age, left):
    pending = Pending([assignment(1000) for _ in range(5)])
    running = pending.take(1, 0)
    pending.running[running] -= age
    assert running.trial.cell.settings.patience
    assert pending.seconds_left(1, {running: 10}) == pytest.approx(left, rel=0.01)
