"""The README, and the pages on heads."""

import re
import runpy
import tomllib

import polars as pl
import pytest
from manual import DOCS, blocks, page, shell

from qtlbench.heads.catalogue import HEADS
from qtlbench.heads.circuits.library import LIBRARY

PAGES = [*DOCS.glob("*.md"), DOCS.parent / "README.md"]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_api_page_is_that_of_the_docstrings():
    assert page("api.md") == runpy.run_path(str(DOCS / "api.py"))["page"](), "Run python docs/api.py"


def test_the_release_has_one_number():
    version = tomllib.loads(page("../pyproject.toml"))["project"]["version"]
    assert f"\nversion: {version}\n" in page("../CITATION.cff")
    assert f"\n## {version}\n" in page("../CHANGELOG.md")


@pytest.mark.slow
def test_the_tutorial_prints_what_it_explains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, circuit = blocks("tutorial.md", "python")
    new, plan, run, *_, predict = blocks("tutorial.md", "bash")
    exec(table, {})
    shell([new], tmp_path)
    assert "\nfolds = 5" in (tmp_path / "tumours.toml").read_text()
    (tmp_path / "mine.py").write_text(circuit)
    (tmp_path / "tumours.toml").write_text(*blocks("tutorial.md", "toml"))
    printed = " ".join(shell(["exec 2>&1\n", plan, run, predict], tmp_path).split())
    shown = blocks("tutorial.md", "text")
    assert " ".join(shown[0].split()) in printed
    # The scores and the times depend on the processor, so only the start of each other block is held.
    starts = [" ".join(re.split(r"[:?\n]", block)[0].split()[:4]) for block in shown]
    assert [start for start in starts if start not in printed] == []
    assert len(pl.read_csv(tmp_path / "labels.csv")) == 569


def test_every_head_and_the_rule_of_auto_are_described():
    text = " ".join(page("heads.md").split())
    assert [name for name in HEADS if f"`{name}`" not in text] == []
    ry, ry_rz = (
        1 + max(n for n in range(1, 16) if LIBRARY[c].at(n, 6).simulator() != "mps") for c in ("ry", "ry-rz")
    )
    assert ry == ry_rz and f"at {ry} qubits for both `ry` and `ry-rz`" in text


def test_heads_in_torch():
    names = {}
    exec(blocks("heads.md", "python")[1], names)
    assert (names["logits"].shape, names["z"].shape) == ((8, 2), (6, 8, 33))


@pytest.mark.slow
def test_the_users_own_circuit(tmp_path):
    function = blocks("heads.md", "python")[0]
    (tmp_path / "mine.py").write_text(function)
    (tmp_path / "own.toml").write_text(blocks("heads.md", "toml")[0])
    shell(blocks("heads.md", "bash"), tmp_path)
    verdicts = pl.read_csv(tmp_path / "data/reports/own/verdicts.csv").filter(head="mine")
    assert set(verdicts.drop_nulls("difference")["control"]) == {"mine-twin", "mine-separable", "logistic"}
    (tmp_path / "mine.py").write_text(function.replace("Hadamard", "SX"))
    assert "6 of 15 runs done" in shell(["qtl status own.toml"], tmp_path)


@pytest.mark.slow
def test_using_a_trained_head(tmp_path, monkeypatch):
    shell(["qtl features demo; qtl sweep demo --heads ry --qubits 4,6 --seeds 1 --cluster none"], tmp_path)
    printed = shell(blocks("trained-heads.md", "bash"), tmp_path)
    assert "1,024 shots" in printed and "noise 0.01" in printed
    assert pl.read_csv(tmp_path / "labels.csv").shape == (359, 12)
    assert (tmp_path / "circuit.qasm").read_text().startswith("OPENQASM 2.0;")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*blocks("trained-heads.md", "python"), names)
    assert names["probabilities"].shape == (5, 10)


@pytest.mark.slow
def test_the_readme_on_a_users_table(tmp_path):
    texts = [f"{word} film number {number}" for number in range(20) for word in ("wonderful", "dreadful")]
    pl.DataFrame({"text": texts, "label": ["good", "bad"] * 20}).write_csv(tmp_path / "reviews.csv")
    shell([blocks("../README.md", "sh")[0]], tmp_path)
    assert (tmp_path / "data/reports/reviews/index.html").exists()
    assert "prediction" in shell(["qtl predict reviews.toml --text 'a wonderful film'"], tmp_path)
