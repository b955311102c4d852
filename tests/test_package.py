"""The root package, and the Makefile."""

import errno
import inspect
import pydoc
import subprocess
import sys
from pathlib import Path

import pytest

import qtlbench
from qtlbench.atomic import atomically

ROOT = Path(__file__).parents[1]


def test_importing_the_package_loads_next_to_nothing():
    script = "import sys, qtlbench; dir(qtlbench); print({'torch', 'ray', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_help_and_completion_see_the_public_names():
    page = pydoc.plain(pydoc.render_doc(qtlbench))
    assert {"QuantumLayer", "HeadClassifier", "compare"} <= set(qtlbench.__all__) <= set(dir(qtlbench))
    for name in qtlbench.__all__:
        assert inspect.getdoc(getattr(qtlbench, name)).splitlines()[0] in page
    with pytest.raises(AttributeError, match="Compare"):
        qtlbench.Compare  # noqa: B018


def test_an_error_of_a_writer_leaves_the_old_file(tmp_path):
    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(KeyError), atomically(path) as file:
        file.write(b"new")
        raise KeyError
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [("kept", "old")]


def test_a_librarys_own_error_on_a_full_disk_is_named(host, tmp_path):
    host.run("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", tmp_path)
    script = f"""
import pathlib, polars as pl
from qtlbench.atomic import atomically
try:
    with atomically(pathlib.Path({str(tmp_path)!r}, "large")) as file:
        pl.DataFrame({{"n": range(10**5)}}).write_parquet(file, compression="uncompressed")
except OSError as error:
    print(error.errno)
"""
    assert host.run(sys.executable, "-c", script) == f"{errno.ENOSPC}\n"
    assert host.run("ls", "-A", tmp_path) == ""


@pytest.mark.parametrize("version", [(3, 13, 9), (3, 15, 1)])
def test_another_python_is_refused_before_anything_is_made(tmp_path, version):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.version_info = {version}")
    other = f"env PYTHONPATH={tmp_path} {sys.executable}"
    make = ["make", "-C", ROOT, "environment", f"PYTHON={other}", f"VENV={tmp_path / 'venv'}"]
    done = subprocess.run(make, capture_output=True, text=True)
    assert done.returncode != 0
    assert "needs Python 3.14." in done.stderr
    assert not (tmp_path / "venv").exists()
