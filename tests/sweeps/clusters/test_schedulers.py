"""Real sweeps through Debian's Grid Engine and SLURM, and on a Ray cluster that already runs."""

import contextlib
import re
import shutil
import sys
from pathlib import Path

import psutil
import pytest
from host import NODE_ADDRESS, own_host, start_gridengine, start_slurm
from studies import Project, finished, wait_for

from qtlbench.sweeps.running.launch import launches
from qtlbench.sweeps.tune import ray_internals
from qtlbench.sweeps.tune.ray_setup import node_environment, scratch_folder

pytestmark = pytest.mark.scheduler
AWKWARD = """my "odd" one's $HOME"""
ROOT = Path(__file__).parents[3]


@contextlib.contextmanager
def _cluster(start, queue, *programs):
    with own_host(*programs) as host, scratch_folder() as folder:
        folder.chmod(0o755)
        start(host, folder)
        host.queue = lambda: host.run(*queue).strip()
        yield host


@pytest.fixture(scope="module")
def eddie():
    with _cluster(start_gridengine, ["qstat"], "sge_qmaster", "sge_execd") as host:
        yield host


@pytest.fixture(scope="module")
def slurm():
    with _cluster(start_slurm, ["squeue", "--noheader"], "slurmctld", "slurmd", "munged") as host:
        yield host


def job_ids(host):
    return sorted(set(re.findall(r"^ *(\d+)", host.queue(), re.MULTILINE)), key=int)


def wait_until_empty(host):
    wait_for(lambda: not host.queue(), "every job to end by itself")
    wait_for(lambda: not host.processes("raylet") + host.processes("ray::"), "Ray to end", seconds=180)


def wait_for_nodes(project, nodes, cores):
    """Until a worker has taken its trial up, Tune may give it to any other that falls idle."""

    def busy():
        state = project.state()
        return state and state.nodes == nodes and len(project.host.processes(" seeds=")) == cores

    wait_for(busy, "every node to have a trial")


@pytest.mark.parametrize("cluster", ["eddie", "slurm"])
def test_a_head_and_two_worker_jobs_give_the_local_results(cluster, request, classical_done, tmp_path):
    host = request.getfixturevalue(cluster)
    project = Project.create(tmp_path / AWKWARD, host=host, file=f"{AWKWARD}.toml")
    shutil.copy(classical_done.folder / classical_done.file, project.folder / project.file)
    project.with_features()
    with project.stalled(trials=6):
        sweep = project.start("sweep", "--cluster", cluster, "--workers", 5, "--wait")
        wait_for_nodes(project, nodes=3, cores=5)
        status = project.qtl("status")
    gateway = "eddie.ecdf.ed.ac.uk" if cluster == "eddie" else r"\S+"
    assert re.search(rf"ssh -N -L (\d+):192.0.2.1:\1 root@{gateway}\n", status)
    output = finished(sweep)
    assert "(2 x 2 cores)" in output
    assert re.search("trained on [23] Ray nodes", output)
    project.assert_equals(classical_done)
    wait_until_empty(host)


def test_make_chains_the_three_stages(eddie, undisturbed, tmp_path):
    project = Project.create(tmp_path / AWKWARD)
    variables = {"STUDY": project.folder / project.file, "OUT": project.out, "VENV": sys.prefix}
    make = ["make", "-o", "environment", "-C", ROOT, "features", "sweep", "report", "CLUSTER=eddie"]
    eddie.run(*make, *(f"{name}={value}" for name, value in variables.items()))
    assert eddie.queue().count(" hqw ") == 2
    wait_until_empty(eddie)
    assert [launch.outcome() for launch in launches(project.out)] == [(0, "")] * 3
    assert (project.out / "reports/study/index.html").exists()
    project.assert_equals(undisturbed)


def test_each_fault_is_mended_by_the_same_command(eddie, classical, classical_done):
    classical.host = eddie
    command = ["sweep", "--cluster", "mine.toml", "--workers", 2, "--wait"]
    cluster = classical.folder / "mine.toml"

    def start():
        before = classical.launch()
        sweep = classical.start(*command)
        wait_for(lambda: classical.launch() != before, "the submission")
        return sweep

    cluster.write_text('extends = "eddie"\nslots = 1\n')
    with classical.stalled(trials=2):
        sweep = start()
        wait_for_nodes(classical, nodes=2, cores=2)
        eddie.processes("qtlbench.pipeline.head_job")[0].kill()
        assert "head job was killed" in finished(sweep, status=1)
        wait_until_empty(eddie)
        assert "did not finish" in classical.qtl("status")

        sweep = start()
        wait_for(lambda: (state := classical.state()) and state.running, "training")
        eddie.run("qdel", job_ids(eddie)[0])
        assert "The scheduler ended it" in finished(sweep, status=1)
        wait_until_empty(eddie)

        cluster.write_text(f'extends = "eddie"\nslots = 1\nhours = {50 / 3600}\n')
        assert "stopped before the time limit" in finished(start(), status=1)
        wait_until_empty(eddie)

        cluster.write_text('extends = "eddie"\nslots = 1\n')
        sweep = start()
        wait_for_nodes(classical, nodes=2, cores=2)
        head = eddie.processes("qtlbench.pipeline.head_job")[0]
        eddie.run("qmod", "-sj", job_ids(eddie)[0])  # SIGUSR1 comes first
        wait_for(lambda: head.status() == psutil.STATUS_STOPPED, "the head job to be suspended")
        eddie.run("qmod", "-usj", job_ids(eddie)[0])
        eddie.run("qdel", job_ids(eddie)[1])
        wait_for(lambda: len(job_ids(eddie)) == 1, "the worker job to leave")
    finished(sweep)
    classical.assert_equals(classical_done)
    wait_until_empty(eddie)


@pytest.mark.parametrize(("cluster", "hold"), [("eddie", "-h"), ("slurm", "--hold")])
def test_cancel_ends_one_studys_jobs_and_no_others(cluster, hold, request, project):
    host = project.host = request.getfixturevalue(cluster)
    (project.folder / "held.toml").write_text(f'extends = "{cluster}"\noptions = ["{hold}"]\n')
    other = Project.create(project.folder / "other", host=host).with_features()  # a file of the same name
    options = ["--out", project.out, "--cluster", project.folder / "held.toml", "--workers", 4]
    other.qtl("features", "--out", project.out)
    theirs = re.findall(r"jobs? (\d+)", other.qtl("sweep", *options))
    ours = re.findall(r"jobs? (\d+)", project.qtl("sweep", *options))
    assert "is queued" in project.qtl("status")
    assert sorted(re.findall(r"\d+", project.qtl("cancel"))) == sorted(ours)
    assert job_ids(host) == theirs
    assert "It was cancelled" in project.qtl("status")
    other.qtl("cancel", "--out", project.out)
    wait_until_empty(host)


def test_a_running_ray_cluster_makes_the_features_and_the_runs(host, classical_done, tmp_path):
    project, trace = Project.create(tmp_path / "project", host=host), tmp_path / "trace"
    shutil.copy(classical_done.folder / classical_done.file, project.folder)
    (token := tmp_path / "token").write_text("0123456789abcdef" * 4)
    host.run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "lo")
    strace = ["strace", "-D", "-f", "--seccomp-bpf", "-e", "trace=connect", "-o", trace]
    ray = [sys.executable, "-m", ray_internals.__name__, NODE_ADDRESS, "--num-cpus=1"]
    ray += ["--object-store-memory=90000000", "--min-worker-port=0", "--max-worker-port=0"]
    ray += ["--dashboard-agent-listen-port=0"]
    head = f"{NODE_ADDRESS}:6379"
    with scratch_folder() as scratch:
        host.environment = node_environment(scratch, token, "sweep")
        host.start(*ray, "--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={scratch}")
        host.start(*strace, *ray, f"--address={head}")  # as a worker job starts it
        project.qtl("features", "--cluster", head)
        with project.stalled(trials=6):
            sweep = project.start("sweep", "--cluster", head)
            wait_for_nodes(project, nodes=2, cores=2)
        assert "trained on 2 Ray nodes" in finished(sweep)
        assert len(host.processes("raylet/raylet")) == 2
    project.assert_equals(classical_done)
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', trace.read_text()))
    assert NODE_ADDRESS in addresses
    assert addresses <= {NODE_ADDRESS, "127.0.0.1", "::1"}
