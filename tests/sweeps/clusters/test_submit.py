"""Job scripts and requests. test_schedulers.py sends them through real schedulers."""

import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtlbench.errors import InputError, SweepError
from qtlbench.sweeps.clusters.profile import Profile, cluster_named
from qtlbench.sweeps.clusters.request import Needs, request_for
from qtlbench.sweeps.clusters.submit import Submission
from qtlbench.sweeps.machine import GIB
from qtlbench.sweeps.running.launch import Launch

NEEDS = Needs([3600.0] * 40, [GIB] * 40)


def submission(out, profile, workers=6, after=()):
    return Submission(
        Launch.unwritten(out, "sweep"), profile, request_for(NEEDS, profile, workers), "echo", after
    )


@given(st.integers(1, 60), st.integers(1, 16), st.integers(1, 30))
@settings(derandomize=True)
def test_the_jobs_hold_the_cores_wanted_within_the_limits(workers, slots, jobs):
    request = request_for(NEEDS, Profile(scheduler="slurm", slots=slots, jobs=jobs), workers)
    assert request.cores == min(workers, 40, slots * jobs)
    assert 1 <= request.head.cores <= slots
    assert request.worker_jobs < jobs
    assert request.head.memory >= request.head.cores * GIB


def test_the_head_has_time_to_finish_alone_up_to_the_clusters_limit():
    eddie = cluster_named("eddie")
    assert 5 * 3600 < request_for(Needs([3600] * 10, [GIB] * 10), eddie, 10).seconds < 48 * 3600
    assert request_for(Needs([3600] * 500, [GIB] * 500), eddie, 10).seconds == 48 * 3600


def test_little_work_asks_for_one_core():
    assert request_for(Needs([3] * 100, [GIB] * 100), cluster_named("eddie"), None).cores == 1


def test_too_little_memory_is_refused_with_the_cure():
    with pytest.raises(SweepError, match="Set it to 2 or more"):
        request_for(NEEDS, Profile(scheduler="slurm", memory_gb=1), 2)


@pytest.mark.parametrize("cluster", ["eddie", "slurm"])
@pytest.mark.parametrize("name", ["a b", "it's", 'say "x"', "$HOME", "`touch x`; $(touch x) %j", "é\\"])
def test_a_path_reaches_the_job_as_it_is(tmp_path, monkeypatch, cluster, name):
    (tmp_path / "echo.py").write_text(
        "import json, os, sys; print(json.dumps([sys.argv[1], os.environ['HF_HOME']]))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("HF_HOME", name)
    job = submission(tmp_path / name, cluster_named(cluster))
    job.launch.folder.mkdir(parents=True)
    script = job.scripts()[0]
    subprocess.run(["bash"], input=script, text=True, check=True, env={"PATH": os.defpath}, cwd=tmp_path)
    assert json.loads(job.launch.log.read_text()) == [str(job.launch.folder), name]
    assert not list(tmp_path.rglob("x"))


def test_the_notice_of_a_suspension_ends_no_process_of_a_job(tmp_path, monkeypatch):
    (tmp_path / "echo.py").write_text("import os; os.system('kill -USR1 0; echo child'); print('parent')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    job = submission(tmp_path, cluster_named("eddie"))
    job.launch.folder.mkdir(parents=True)
    subprocess.run(["bash"], input=job.scripts()[0], text=True, check=True, start_new_session=True)
    assert job.launch.log.read_text().split() == ["child", "parent"]


def test_a_path_cannot_add_a_directive(tmp_path):
    with pytest.raises(SweepError, match="line break"):
        submission(tmp_path / "a\n#$ -l gpu=1", cluster_named("eddie")).scripts()


def test_a_cluster_file_extends_a_profile(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'extends = "eddie"\nProject = "physics"\nslots = 32\nsetup = "module load x"'
    )
    head, workers = submission(tmp_path, cluster_named(str(tmp_path / "mine.toml")), 40, ["7"]).scripts()
    assert {"#$ -P physics", "#$ -pe sharedmem 8", "#$ -hold_jid 7", "module load x"} <= {*head.splitlines()}
    assert {"#$ -pe sharedmem 32", "#$ -R y", "#$ -t 1-1"} <= {*workers.splitlines()}
    assert "h_rss" in head
    assert "#$ -R y" not in head


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "edie"', "Did you mean 'eddie'"),
        ('extends = "slurm"\nslot = 4', "Did you mean 'slots'"),
        ("slots = 4", "needs the key scheduler"),
        ('extends = "slurm"\nproject = "a b"', "project = 'a b'"),
    ],
)
def test_a_mistake_in_a_cluster_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        cluster_named(str(tmp_path / "mine.toml"))
