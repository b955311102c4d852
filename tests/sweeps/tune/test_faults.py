"""Real sweeps on this machine, each disturbed in another way."""

import os
import re
import signal
import sys

import psutil
import pytest
from studies import SMALL, THESIS, Project, finished, wait_for

pytestmark = pytest.mark.slow

REQUEST = """
import sys, urllib.error, urllib.request
url, token, body = sys.argv[1:]
headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
try:
    print(urllib.request.urlopen(urllib.request.Request(url, body.encode() or None, headers)).read().decode())
except urllib.error.HTTPError as refusal:
    print(refusal.code)
except urllib.error.URLError:
    pass  # it is still starting
"""


def ray_processes(host):
    return [process for word in ("ray", "gcs_server", "qtl") for process in host.processes(word)]


def driver(host):
    return next(p for p in host.processes("qtl sweep") if p.name() == "qtl")


def test_a_watched_sweep_is_private_and_outlives_a_worker(project, host, undisturbed, tmp_path):
    project.host, trace = host, tmp_path / "trace"
    # With a route out, so that an attempt to use it would name its address.
    host.run("ip", "address", "add", "192.0.2.1/24", "dev", "lo")
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmsg", "-s0", "-o", trace]
    (scratch := tmp_path / ("as long as a scheduler makes it " * 3)).mkdir()
    host.environment["TMPDIR"] = scratch
    with project.stalled():
        sweep = project.start("sweep", "--workers", 2, before=strace)
        state = project.wait_until_stalled(stored=10)
        token = project.launch().token

        def ask(path, secret="", body=""):
            return host.run(
                sys.executable, "-c", REQUEST, f"http://{state.dashboard}{path}", secret, body
            ).strip()

        wait_for(lambda: ask("/api/v0/actors"), "the dashboard", pause=1)
        assert token.stat().st_mode & 0o777 == 0o600
        assert ask("/api/v0/actors") == ask("/api/jobs/", body='{"entrypoint": "true"}') == "401"
        assert ask("/api/v0/actors", "wrong") == "403"
        assert "Trainer" in ask("/api/v0/actors", token.read_text())

        status = project.qtl("status")
        assert "10 of 12 runs done, 2 running, 0 failed, 0 left" in status
        assert re.search(r"ssh -N -L (\d+):127.0.0.1:\1 \w+@", status)
        # Each actor is one of the workers that Ray started with, so none was loaded in vain.
        assert host.processes("ray::IDLE") == []
        label = next(iter(state.running)).split(", ")[0]
        wait_for(lambda: host.processes(f"ray::{label}"), "a worker named after its trial")[0].kill()
    assert f"Retrying {label}: its worker died" in finished(sweep)
    project.assert_equals(undisturbed)
    assert ray_processes(host) == []
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize("how", ["ctrl-c", "kill -9", "qtl cancel"])
def test_a_stopped_sweep_leaves_no_process_and_loses_nothing(classical_swept, host, classical_done, how):
    classical_swept.host = host
    for path in classical_swept.stored()[:1] if how != "kill -9" else classical_swept.stored():
        path.unlink()
    with classical_swept.stalled():
        sweep = classical_swept.start("sweep", "--workers", 1, start_new_session=True)
        classical_swept.wait_until_stalled(stored=10 if how == "kill -9" else 11)
        if how == "ctrl-c":
            os.killpg(sweep.pid, signal.SIGINT)
        elif how == "kill -9":
            driver(host).kill()
        else:
            assert "Cancelled the sweep of study" in classical_swept.qtl("cancel")
        output = sweep.communicate(timeout=120)[0]
        assert "Traceback" not in output
        assert how == "kill -9" or "The same command continues" in output
        wait_for(lambda: not ray_processes(host), "Ray to end", seconds=180)
    assert " 0 running, 0 failed" in classical_swept.qtl("status")
    if how == "kill -9":
        before = {path: path.stat().st_mtime_ns for path in classical_swept.stored()}
        assert "Training 2 runs in 1 trial" in classical_swept.qtl("sweep", "--cluster", "none")
        assert before.items() <= {path: path.stat().st_mtime_ns for path in classical_swept.stored()}.items()
        classical_swept.assert_equals(classical_done)


def test_two_sweeps_at_once_share_the_work(classical, classical_done):
    sweeps = [classical.start("sweep", "--workers", 1) for _ in range(2)]
    dashboards = {re.search(r"Ray dashboard: http://127.0.0.1:\d+", finished(sweep))[0] for sweep in sweeps}
    assert len(dashboards) == 2
    classical.assert_equals(classical_done)


def test_a_full_disk_is_named_and_nothing_half_written_stays(classical, host, classical_done):
    classical.host, saved = host, classical.folder / "saved"
    host.run("cp", "-a", classical.out, saved)
    host.run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", classical.out)
    host.run("cp", "-a", f"{saved}/.", classical.out)
    free = int(host.run("df", "--output=avail", classical.out).split()[-1])
    host.run("fallocate", "-l", f"{free - 120}K", classical.out / "filler")
    output = classical.qtl("sweep", "--workers", 1, status=1)
    assert "No space left on device" in output, output
    assert "No space left on device" in classical.qtl("sweep", "--cluster", "none", status=1)
    assert host.run("find", classical.out, "-name", "*.tmp") == ""
    host.run("rm", classical.out / "filler")
    classical.qtl("sweep", "--cluster", "none")
    host.run("cp", "-a", classical.out / "results", saved)
    (saved / "results").rename(classical.out / "results")
    classical.assert_equals(classical_done)


def test_a_failing_trial_is_retried_named_and_stops_no_other(tmp_path):
    circuit = '[circuits.mine]\nfile = "mine.py"\nweights = { angles = ["qubits"] }\n'
    project = Project.create(tmp_path, SMALL + circuit)
    (tmp_path / "mine.py").write_text(
        "import psutil, pennylane as qml\n"
        "def circuit(inputs, angles):\n"
        "    if psutil.Process().cmdline()[0].startswith('ray::') and len(angles) == 3:\n"
        "        raise OSError('only in a worker')\n"
        "    for wire, angle in enumerate(angles):\n"
        "        qml.RY(inputs[wire] + angle, wire)\n"
    )
    options = ["--heads", "mine,classical", "--qubits", "2-3", "--seeds", 1, "--workers", 1]
    options += ["--set", "training.learning_rate=1e-3,1e38"]
    output = project.qtl("run", *options, status=1)
    assert "Retrying mine qubits=3 seeds=0" in output
    assert re.search(r"Failed: mine qubits=3 seed=0: .*only in a worker", output), output
    assert re.search(
        r"Failed: classical qubits=2 learning_rate=1e\+38 seed=0: the loss became NaN", output
    ), output
    assert "Retrying classical" not in output
    status = project.qtl("status", *options[:6], *options[8:])
    assert "only in a worker" in status
    assert "3 of 8 runs done, 0 running, 5 failed, 0 left" in status
    assert (project.out / "reports/study/index.html").exists()


def test_five_thousand_runs_take_flat_memory(tmp_path):
    grid = (
        '[grid]\nheads = "classical"\nqubits = "1-50"\nseeds = 100\n' + THESIS + "epochs = 1\nbatch_size = 40"
    )
    project = Project.create(tmp_path, grid).with_features()
    sweep = project.start("sweep")

    def memory_at(stored):
        results = project.sweep().store.folder
        wait_for(lambda: results.is_dir() and len(list(results.iterdir())) > stored, f"{stored} runs", 900, 1)
        parent = psutil.Process(sweep.pid)
        return sum(process.memory_info().rss for process in [parent, *parent.children(recursive=True)])

    early, late = memory_at(1000), memory_at(4500)
    assert "5,000 of 5,000 runs are stored" in finished(sweep)
    assert late < 1.15 * early
    assert "5000 of 5000 runs done" in project.qtl("status")
    assert "Ray" not in project.qtl("sweep")
