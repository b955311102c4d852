"""The examples, and the page on Python, in a real notebook kernel."""

from pathlib import Path

import jupytext
import pytest
from manual import blocks
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.slow
def test_the_examples_run_in_a_kernel(tmp_path):
    parts = {path.stem: jupytext.read(path).cells for path in EXAMPLES}
    assert len(parts) == 3
    parts["manual"] = [new_code_cell(block) for block in blocks("python.md", "python")]
    # One kernel, so that the libraries are loaded once; each part starts with no names.
    cells = [cell for part in parts.values() for cell in (new_code_cell("%reset -f"), *part)]
    NotebookClient(
        new_notebook(cells=cells), timeout=900, resources={"metadata": {"path": tmp_path}}
    ).execute()

    for name in ("my_table", "noise_and_width"):
        outputs = [output for cell in parts[name] for output in cell.get("outputs", ())]
        shown = [output.data for output in outputs if output.output_type == "execute_result"]
        assert "test loss" in shown[0]["text/plain"]
        assert shown[0]["text/plain"].split(".")[0] in shown[0]["text/html"]  # the answer
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert "image/png" in shown[-1]
    assert (tmp_path / "report/index.html").exists()
