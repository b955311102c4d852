import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qtlbench.heads.simulators import lanes

FOLDER = Path(lanes.__file__).parent


def version(folder):
    return lanes._version.__wrapped__(folder)


@pytest.mark.parametrize("edited", ["lanes.py", "dense/sweeps.py", "dense/plan.py"])
def test_any_source_that_a_kernel_inlines_gives_it_another_cache(edited, tmp_path, monkeypatch):
    copy = shutil.copytree(FOLDER, tmp_path / "simulators")
    before = version(FOLDER / "dense")
    monkeypatch.setattr(lanes, "__file__", str(copy / "lanes.py"))
    assert version(copy / "dense") == before
    (copy / edited).write_text((copy / edited).read_text() + "\n")
    assert version(copy / "dense") != before


def test_another_cpu_has_another_cache(monkeypatch):
    before = version(FOLDER)
    monkeypatch.setattr(lanes, "_FEATURES", ["+avx2"])
    assert version(FOLDER) != before


def test_the_cache_lies_under_that_version():
    from qtlbench.heads.simulators.dense import kernel

    assert version(FOLDER / "dense") in Path(kernel.forward.stats.cache_path).parts


OTHER_CPU = """
import torch
import test_descriptions as cases
from qtlbench.heads.simulators.dense import kernel as dense
from qtlbench.heads.simulators.mps import kernel as mps
del cases.TOLERANCES[torch.float64]
for seed in range(12):
    cases.check(cases.random_circuit(seed, 1 + seed % 5, 30), ["statevector"], 1, [1, 19][seed % 2])
    cases.check(cases.random_circuit(seed, 1 + seed % 4, 8, True, True), ["density", "mps"], 2, 3)
for kernel in (dense.backward, mps._backward):
    print(kernel.inspect_asm(kernel.signatures[0]))
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features are x86's")
@pytest.mark.parametrize(
    ("cpu", "features", "vectorised"),
    [("haswell", "+avx,+avx2,+fma,+popcnt", r"vfn?madd\d+ps.*ymm"), ("x86-64", "", r"mulps.*xmm")],
)
def test_kernels_are_right_and_vectorised_for_other_cpus(cpu, features, vectorised, tmp_path):
    here = Path(__file__).parent
    environment = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [here, here.parents[1]]))
    done = subprocess.run(
        [sys.executable, "-c", OTHER_CPU], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert len(re.findall(vectorised, done.stdout)) > 50
    assert "zmm" not in done.stdout
