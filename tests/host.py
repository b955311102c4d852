"""A machine of the tests' own: its network reaches nothing, and its processes end with it. Needs root."""

import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from studies import wait_for

NODE_ADDRESS = "192.0.2.1"  # reserved for documentation; SLURM needs an address that is not loopback
SLOTS = 8


class Host:
    def __init__(self, pid):
        self.pid = pid
        self.environment = {}

    def command(self, *words, cwd="/"):
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--pid"]
        return [*enter, "env", f"--chdir={cwd}", *variables, *map(str, words)]

    def run(self, *words, stdin="", check=True):
        done = subprocess.run(self.command(*words), input=stdin, capture_output=True, text=True, timeout=120)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def start(self, *words):
        """A daemon, whose output nobody waits for."""
        subprocess.run(self.command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)

    def processes(self, word):
        """Its live processes whose command line holds this word."""
        found, own = [], Path(f"/proc/{self.pid}/ns/pid").readlink()
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                inside = Path(f"/proc/{process.pid}/ns/pid").readlink() == own
                if inside and word in " ".join(process.cmdline()):
                    found.append(process)
        return found


@contextlib.contextmanager
def own_host(*programs):
    for program in ("unshare", "ip", *programs):
        if os.geteuid() or not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs root and {program}")
    namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # A shell as the first process reaps the orphans, and ends the host when our end of its input closes.
    script = "ip link set lo up; echo up; cat; exit"
    with subprocess.Popen(
        [*namespaces, "bash", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        try:
            assert holder.stdout.readline() == b"up\n"
            yield Host(psutil.Process(holder.pid).children()[0].pid)
        finally:
            holder.kill()


def _settings(text, **changes):
    pairs = dict(
        line.split(maxsplit=1) for line in text.replace("\\\n", "").splitlines() if line[:1].isalpha()
    )
    return "".join(f"{key} {value}\n" for key, value in (pairs | changes).items())


def start_gridengine(host, folder):
    """On copies of its state, so that the machine's own stays as it is."""
    host.run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "lo")
    for number, state in enumerate(["/var/lib/gridengine", "/var/spool/gridengine"]):
        host.run("cp", "-a", state, folder / str(number))
        host.run("mount", "--bind", folder / str(number), state)
    (folder / "0/default/common/host_aliases").write_text(f"localhost {socket.gethostname()}\n")
    host.start("sge_qmaster")
    wait_for(lambda: host.run("qconf", "-sconf", check=False), "the master")
    host.run("qconf", "-as", "localhost")

    def configure(option, name, text):
        (folder / name).write_text(text)
        host.run("qconf", option, folder / name)

    configure("-Mconf", "global", _settings(host.run("qconf", "-sconf"), min_uid=0, min_gid=0))
    configure("-Msconf", "schedule", _settings(host.run("qconf", "-ssconf"), schedule_interval="0:0:1"))
    parallel = {
        "pe_name": "sharedmem",
        "slots": 999,
        "allocation_rule": "$pe_slots",
        "urgency_slots": "min",
        "job_is_first_task": "TRUE",
        **dict.fromkeys(
            ["user_lists", "xuser_lists", "start_proc_args", "stop_proc_args", "qsort_args"], "NONE"
        ),
        **dict.fromkeys(["control_slaves", "accounting_summary"], "FALSE"),
    }
    configure("-Ap", "parallel", _settings("", **parallel))
    queue = {"qname": "all.q", "hostlist": "localhost", "slots": SLOTS, "pe_list": "sharedmem"}
    queue |= {"shell": "/bin/bash", "load_thresholds": "NONE", "notify": "00:00:05"}
    configure("-Aq", "queue", _settings(host.run("qconf", "-sq"), **queue))
    host.start("sge_execd")
    wait_for(
        lambda: "all.q" in host.run("qstat", "-f") and "-NA-" not in host.run("qstat", "-f"), "the queue"
    )


def start_slurm(host, folder):
    host.run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "lo")
    name = socket.gethostname().split(".")[0]
    host.run("mount", "-t", "tmpfs", "tmpfs", "/run")
    host.run("mkdir", "/run/munge")
    (folder / "key").write_bytes(os.urandom(128))
    host.start("munged", "--force", f"--key-file={folder}/key", f"--log-file={folder}/munge.log",
               f"--seed-file={folder}/seed")  # fmt: skip
    (folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={name}(127.0.0.1)
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName={name} NodeAddr=127.0.0.1 CPUs={SLOTS} RealMemory=64000
PartitionName=all Nodes=ALL Default=YES State=UP
""")
    host.environment["SLURM_CONF"] = folder / "slurm.conf"
    host.start("slurmctld")
    host.start("slurmd")
    wait_for(
        lambda: host.run("sinfo", "--noheader", "--format=%t", check=False).strip() == "idle", "the node"
    )
