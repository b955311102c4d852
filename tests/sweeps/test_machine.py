import pytest

from qtlbench.sweeps import machine
from qtlbench.sweeps.machine import GIB

V1 = "5:memory:/slurm/job\n4:cpu,cpuacct:/slurm/job\n1:name=systemd:/"


def system(root, groups, files):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": GIB, "cpu.max": "50000 100000"}),
        ("0::/job/step", {"job/step/memory.max": GIB, "job/step/cpu.max": "100000 100000"}),
        (
            "0::/job/step",
            {"job/memory.max": GIB, "job/cpu.max": "100000 100000"}
            | {"job/step/memory.max": "max", "job/step/cpu.max": "max 100000", "memory.max": 3 * GIB},
        ),
        (
            V1,
            {"memory/slurm/job/memory.limit_in_bytes": GIB, "memory/memory.limit_in_bytes": 2**63 - 4096}
            | {"cpu,cpuacct/slurm/cpu.cfs_quota_us": 100000, "cpu,cpuacct/slurm/cpu.cfs_period_us": 100000}
            | {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000},
        ),
    ],
    ids=["a container", "its own group", "a group above it", "version 1"],
)
def test_the_tightest_control_group_sets_the_limits(tmp_path, groups, files):
    root = system(tmp_path, groups, files)
    assert (machine.cores(root), machine.memory_limit(root=root)) == (1, GIB // 2)


def test_another_jobs_limit_is_not_ours(tmp_path):
    root = system(tmp_path, "0::/ours", {"theirs/memory.max": GIB, "theirs/cpu.max": "100000 100000"})
    unlimited = tmp_path / "no control groups"
    assert machine.cores(root) == machine.cores(unlimited)
    assert machine.memory_limit(root=root) == machine.memory_limit(root=unlimited) > GIB // 2
