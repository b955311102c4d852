"""A report that is hard to set."""

import shutil
from dataclasses import replace

import pytest

from qtlbench.analysis.settings import MissingRun

from ..simulated import MINE, THREE, grid, simulate

NAME = "R&D <b>100%</b> $x_1$ [red] {{ 7 }}"
CLASSES = [
    "=SUM(A1)",
    "-1",
    "<script>alert(1)</script>",
    r"[a] \input{x} #1 ~^ `",
    "né 中文 😀 ß жą",
    '*"q"|',
]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def awkward_study():
    """Optimistic, partial, with a depth axis, unchecked runs, and names that are markup in some format."""
    runs = grid(["linear", *THREE, MINE], (2, 4), 3, depth=[3, 4])
    runs += [run | {"lightning_error": None} for run in grid(["ry"], [110], 3, depth=[3])]
    missing = [MissingRun("ry_2", 3, "loss & <i>50%</i>"), MissingRun("ry qubits=9", 0)]
    return replace(simulate(runs, classes=6, name=NAME, optimistic=True, missing=missing), classes=CLASSES)
