"""`--cluster none`, with a child process beside the caller."""

import os
import signal

import psutil
import pytest
from studies import finished, wait_for

pytestmark = pytest.mark.slow
NO_RAY = ["--cluster", "none", "--workers", 2]


def children(sweep):
    return psutil.Process(sweep.pid).children()


def waiting_for_locks(project, trials):
    def stalled():
        state = project.state()
        return state and len(state.running) == trials

    wait_for(stalled, "each process to wait for a trial")


def test_a_child_shares_the_work_and_is_replaced_when_it_dies(classical, classical_done):
    with classical.stalled(trials=6):
        sweep = classical.start("sweep", *NO_RAY)
        waiting_for_locks(classical, 2)
        assert "0 of 12 runs done, 4 running" in classical.call("status")
        (child,) = children(sweep)
        child.kill()
        (second,) = wait_for(lambda: [one for one in children(sweep) if one != child], "another child")
    output = finished(sweep)
    assert "its worker died" in output
    assert "Ray" not in output
    assert not second.is_running()
    classical.assert_equals(classical_done)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill -9"])
def test_a_stopped_sweep_leaves_no_process_and_loses_nothing(classical, how):
    with classical.stalled(trials=2):
        sweep = classical.start("sweep", *NO_RAY, start_new_session=True)
        wait_for(lambda: len(classical.stored()) == 8, "the other trials")
        (child,) = children(sweep)
        os.killpg(sweep.pid, how)
        output = finished(sweep, status=1 if how == signal.SIGINT else -how)
        assert how == signal.SIGKILL or "The same command continues" in output
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "its end", 60)
    assert "8 of 12 runs done, 0 running, 0 failed, 4 left" in classical.call("status")


def test_truncated_files_are_named_and_made_again(classical_swept, classical_done):
    result = classical_swept.stored()[3]
    shard = next(classical_swept.out.glob("features/*/train-00000.parquet"))
    for path in (result, shard):
        path.write_bytes(path.read_bytes()[:200])
    output = classical_swept.qtl("sweep", "--cluster", "none")
    assert f"{result} is damaged" in output
    assert f"{shard} is missing or damaged" in output
    classical_swept.assert_equals(classical_done)
