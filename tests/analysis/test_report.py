import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html import unescape

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from qtlbench.analysis.report.answer import opening
from qtlbench.analysis.report.datafiles import write_data_files
from qtlbench.analysis.report.figures.circuits import columns
from qtlbench.analysis.report.formats import OPTIMISTIC
from qtlbench.analysis.report.page import write_page
from qtlbench.analysis.report.tables import tables
from qtlbench.analysis.report.write import write_report
from qtlbench.analysis.settings import ReportSettings
from qtlbench.errors import ReportError
from qtlbench.heads.catalogue import HEADS, CustomCircuit, HeadSpec
from qtlbench.heads.circuits.ansatzes import ANSATZES, Cnot, describe

from .simulated import assemble, findings_of, full_grid, grid, simulate, stored

THREE = ("classical", "encoding-only", "ry")
NAME = "R&D <b>100%</b> $x_1$ [red] {{ 7 }}"
CLASSES = ["=SUM(A1)", "-1", "<script>alert(1)</script>", r"[a] \input{x} #1 ~^ `", "né 中文 😀 ß", '*"q"|']
MINE = HeadSpec(
    "my_$^$",
    1,
    custom=CustomCircuit("TOKEN = 'private'\ndef f(inputs): return 1 < 2", "my.py", "f", ()),
)
NOT_A_NUMBER = re.compile(r"\b(nan|NaN|inf|None|null)\b")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def text_of(page):
    return unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page.read_text("utf-8"), flags=re.DOTALL))


def assert_no_nan(folder):
    assert not NOT_A_NUMBER.search(text_of(folder / "index.html"))
    for path in folder.glob("*.csv"):
        assert not re.search(r"\b(NaN|inf)\b", path.read_text("utf-8")), path


@pytest.fixture(scope="module")
def awkward():
    """Optimistic, partial, with a depth axis, unchecked runs, and names that are markup in some format."""
    runs = grid(["linear", *THREE, MINE], (2, 4), 3, depth=[3, 4])
    runs += [run | {"lightning_error": None} for run in grid(["ry"], [110], 3, depth=[3])]
    fields = {
        "name": NAME,
        "optimistic": True,
        "missing": 2,
        "failures": [("ry_2 seed 3", "loss & <i>50%</i>")],
    }
    return replace(simulate(runs, classes=6, **fields), classes=CLASSES)


@pytest.fixture(scope="module")
def folder(awkward, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(awkward, ReportSettings(published="mrpc"), folder)
    return folder


def test_the_files_have_the_promised_columns(awkward, folder):
    promised = {
        "summary.csv": "head qubits depth metric n mean se",
        "fits.csv": "head depth metric slope intercept slope_se p_value",
        "verdicts.csv": "head qubits depth control metric difference low high verdict",
    }
    runs = pl.read_parquet(folder / "runs.parquet")
    for name, names in promised.items():
        table = pl.read_csv(folder / name)
        assert set(names.split()) <= set(table.columns)
        assert set(table["metric"]) <= set(runs.columns)
    assert len(runs) == len(awkward.runs)
    assert set(runs.columns) >= set(awkward.runs.columns) - {
        "train_loss",
        "train_accuracy",
        "test_probabilities",
    }
    assert pl.read_csv(folder / "verdicts.csv")["qubits"].null_count() == 12
    assert pl.read_csv(folder / "fits.csv").select("head", "depth", "metric").is_unique().all()
    assert_no_nan(folder)


def test_every_figure_is_a_pdf_and_a_png_with_nothing_cut_off(folder):
    figures = {path.stem for path in (folder / "figures").glob("*.pdf")}
    assert figures >= {"verdict", "loss-by-qubits", "loss-by-depth", "time-by-qubits", "circuit-ry", "parts"}
    for name in figures:
        pixels = np.asarray(Image.open(folder / "figures" / f"{name}.png").convert("L"))
        assert pixels.min() < 50
        assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == 255, name


def test_every_output_of_an_optimistic_study_says_so(folder):
    assert OPTIMISTIC in text_of(folder / "index.html")
    for path in [*folder.glob("*.csv"), *folder.glob("tables/*")]:
        assert OPTIMISTIC in path.read_text("utf-8"), path
    for path in folder.glob("*.parquet"):
        assert set(pl.read_parquet(path)["optimistic"]) == {OPTIMISTIC}


@needs("pdftotext")
def test_figures_say_so_too_and_keep_names_as_text(folder):
    texts = {
        path.stem: subprocess.check_output(["pdftotext", path, "-"], text=True)
        for path in folder.glob("figures/*.pdf")
    }
    assert all("optimistic" in text for text in texts.values())
    assert MINE.head in texts["verdict"]
    assert "the CNOTs cancel" in texts["accuracy-by-depth"]


def test_the_page_marks_what_is_missing_failed_unchecked_and_cancelling(awkward, folder):
    text = text_of(folder / "index.html")
    for expected in (
        "2 of 38 runs missing, of which 1 failed",
        "loss & <i>50%</i>",
        "3 runs unchecked (ry at 110 qubits)",
    ):
        assert expected in text
    assert "identity at depth 4 (widths 2, 4)" in text
    assert "def f(inputs): return 1 < 2" in text
    assert "private" not in text
    assert text.split()[-3:] == awkward.command.split()
    assert pl.read_parquet(folder / "runs.parquet").filter("unchecked")["qubits"].to_list() == [110] * 3


def test_a_class_name_is_no_formula_in_a_spreadsheet(folder):
    assert pl.read_csv(folder / "classes.csv")["class"][:6].to_list() == ["'=SUM(A1)", *CLASSES[1:]]


def compile_tables(folder, scratch):
    shutil.copytree(folder / "tables", scratch, dirs_exist_ok=True)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
    assert "too large" not in done.stdout


@needs("pdflatex")
@needs("pdftotext")
def test_the_tables_compile_and_keep_names_as_text(folder, tmp_path):
    compile_tables(folder, tmp_path)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "all.pdf", "-"], text=True)
    for expected in ("R&D <b>100%</b>", r"[a] \input{x} #1", "[U+4E2D]"):
        assert expected in text


@needs("chromium")
def test_the_page_in_a_browser(folder, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    alone = shutil.copy(folder / "index.html", tmp_path)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page(
            offline=True
        )
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"file://{alone}")
        assert [url for url in requested if not url.startswith("data:")] == [f"file://{alone}"]
        assert page.inner_text("h1").startswith(NAME)
        assert page.locator("script, h1 b").count() == 0
        assert page.locator("#table-classes td:first-child").all_text_contents() == CLASSES
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("img").count() == len(list(folder.glob("figures/*.png")))
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        for width in (1280, 380):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def identical():
    labels = np.arange(40) % 2
    runs = grid(THREE)
    return assemble(runs, [stored(run, np.eye(2)[labels] * 0.6 + 0.2, labels) for run in runs], labels)


def certain_and_wrong():
    study = simulate(grid(THREE, seeds=1))
    certain = pl.col("test_probabilities").list.eval(pl.element().round())
    return replace(study, runs=study.runs.with_columns(certain))


THIN = {
    "one run": lambda: simulate(grid(["ry"], [4], 1)),
    "one seed": certain_and_wrong,
    "one head": lambda: simulate(grid(["ry"])),
    "only linear": lambda: simulate(grid(["linear"], learning_rate=[0.1, 0.01])),
    "no shared width": lambda: simulate(grid(["ry"], [4]) + grid(THREE[:2], [2])),
    "identical scores": identical,
    "all collapsed": lambda: simulate(grid(THREE), collapses=lambda run: True),
    "one test example": lambda: simulate(grid(THREE), examples=1),
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case != "one run")) for case in THIN]
)
def test_too_little_data_is_said_plainly(case, tmp_path, capsys):
    write_report(THIN[case](), ReportSettings(), tmp_path)
    assert "did the circuit help? Not enough data." in capsys.readouterr().out
    assert set(pl.read_csv(tmp_path / "verdicts.csv")["verdict"]) <= {"not enough data"}
    assert "optimistic" not in text_of(tmp_path / "index.html")
    assert_no_nan(tmp_path)


POOL = grid(["linear", *THREE, "amplitude", "dense", "strongly-entangling"], (1, 2, 33), 3, depth=[0, 2])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sets(st.integers(0, len(POOL) - 1), min_size=1, max_size=60), st.sets(st.integers(0, 2)))
def test_any_partial_sweep_gives_a_page_without_nan(tmp_path_factory, kept, dead_seeds):
    study = simulate(
        [POOL[row] for row in kept], examples=30, collapses=lambda run: run["seed"] in dead_seeds
    )
    findings, folder = findings_of(study, published="mrpc"), tmp_path_factory.mktemp("partial")
    write_data_files(findings, folder)
    write_page(findings, tables(findings), {}, folder / "index.html")
    assert_no_nan(folder)


def test_one_width_has_verdicts_but_no_trend():
    findings = findings_of(simulate(grid(THREE, [4])))
    assert opening(findings).answer != "Not enough data."
    assert {fit.trend for fit in findings.fits} == {"not enough data"}
    assert {crossover.finding for crossover in findings.crossovers} == {"not enough data"}


def test_a_new_report_replaces_the_old_but_keeps_the_users_files(folder, tmp_path, capsys):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "figures" / "mine.png").write_text("mine")
    write_report(simulate(grid(["linear"]), name=NAME, optimistic=True), ReportSettings(), tmp_path)
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"mine", "curves-by-head"}
    printed = " ".join(capsys.readouterr().out.split())
    assert NAME in printed
    assert OPTIMISTIC in printed


def test_what_cannot_be_reported_is_refused_by_name(tmp_path):
    study = simulate(grid(["linear"]))
    (tmp_path / "file").touch()
    for bad, folder, cause in [
        (replace(study, runs=study.runs.clear()), tmp_path, "qtl sweep"),
        (replace(study, test_labels=study.test_labels[1:]), tmp_path, "other features"),
        (study, tmp_path / "file", "Cannot write the report"),
    ]:
        with pytest.raises(ReportError, match=cause):
            write_report(bad, ReportSettings(), folder)


@pytest.mark.parametrize("name", ANSATZES)
def test_a_drawing_keeps_each_wires_gates_in_order(name):
    def on(wire, gates):
        return [gate for gate in gates if wire in (gate if isinstance(gate, Cnot) else [gate.wire])]

    circuit = describe(name, 4, 3)
    drawn = [gate for column in columns(circuit) for gate in column]
    assert all(on(wire, drawn) == on(wire, circuit.gates) for wire in range(4))


def test_the_report_loads_neither_torch_nor_ray():
    code = (
        "import sys, qtlbench.analysis.report.write; print({'torch', 'ray', 'pennylane'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.slow
@needs("pdflatex")
@pytest.mark.parametrize(
    "runs", [full_grid(), grid(HEADS, (4, 8), 3, depth=[1, 4, 8], init_scale=[0.01, np.pi])]
)
def test_large_grids_give_tables_that_fit_the_page(runs, tmp_path):
    study = simulate(runs, collapses=lambda run: run["spec"].head == "classical" and run["spec"].qubits == 1)
    write_report(study, ReportSettings(published="mrpc"), tmp_path / "report")
    assert_no_nan(tmp_path / "report")
    compile_tables(tmp_path / "report", tmp_path / "latex")
