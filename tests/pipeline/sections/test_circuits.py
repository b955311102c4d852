import subprocess
import sys

LOAD = """
import sys
from qtlbench.heads.circuits import cache
from qtlbench.heads.circuits.library import LIBRARY
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.study import load_study

load_study("demo", StudyOptions(heads=",".join(LIBRARY)))
print(len(cache._known), *{"torch", "pennylane"} & sys.modules.keys())
"""


def test_a_study_of_built_in_heads_loads_with_no_trace(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", LOAD], cwd=tmp_path, text=True) == "0\n"
