import re
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from qtlbench.analysis.report import Report, datafiles, latex, page
from qtlbench.analysis.report.figures.circuits import columns
from qtlbench.analysis.report.formats import OPTIMISTIC
from qtlbench.analysis.report.tables import text_tables
from qtlbench.analysis.report.write import publish, write_report
from qtlbench.analysis.settings import ReportSettings
from qtlbench.errors import ReportError
from qtlbench.heads.circuits.library import LIBRARY

from ..simulated import FAIR_HEADS, MINE, THREE, assemble, fair, findings_of, grid, simulate, stored, words_of
from .samples import CLASSES, NAME, needs

NOT_A_NUMBER = re.compile(r"\b(nan|NaN|inf|None(?! failed)|null)\b")


def text_of(page):
    return unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page.read_text("utf-8"), flags=re.DOTALL))


def assert_no_nan(folder):
    assert not NOT_A_NUMBER.search(text_of(folder / "index.html"))
    for path in folder.glob("*.csv"):
        assert not re.search(r"\b(NaN|inf)\b", path.read_text("utf-8")), path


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
        "kept_loss",
        "kept_accuracy",
    }
    assert pl.read_csv(folder / "verdicts.csv")["qubits"].null_count() == 12
    assert pl.read_csv(folder / "fits.csv").select("head", "depth", "metric").is_unique().all()
    assert_no_nan(folder)


def test_every_figure_is_a_pdf_and_a_png_with_nothing_cut_off(folder):
    figures = {path.stem for path in (folder / "figures").glob("*.pdf")}
    assert figures >= {
        "verdict",
        "loss-by-qubits",
        "loss-by-depth",
        "time-by-qubits",
        "circuit-ry",
        "roc",
        "confusion",
    }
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
        "ry qubits=9",
        "loss & <i>50%</i>",
        "3 runs unchecked (ry at 110 qubits)",
    ):
        assert expected in text
    assert "identity at depth 4 (widths 2, 4)" in text
    assert "if 1 < 2]" in text
    assert "private" not in text
    assert text.split()[-3:] == awkward.command.split()
    assert pl.read_parquet(folder / "runs.parquet").filter("unchecked")["qubits"].to_list() == [110] * 3


def test_a_class_name_is_no_formula_in_a_spreadsheet(folder):
    assert pl.read_csv(folder / "classes.csv")["class"][:6].to_list() == ["'=SUM(A1)", *CLASSES[1:]]


def identical():
    labels = np.arange(40) % 2
    runs = grid(THREE)
    return assemble([stored(run, np.eye(2)[labels] * 0.6 + 0.2, labels) for run in runs], labels)


def certain_and_wrong():
    study = simulate(grid(THREE, seeds=1))
    return replace(study, probabilities=lambda key: study.probabilities(key).round())


THIN = {
    "one run": lambda: simulate(grid(["ry"], [4], 1)),
    "one seed": certain_and_wrong,
    "one head": lambda: simulate(grid(["ry"])),
    "only linear": lambda: simulate(grid(["linear"], learning_rate=[0.1, 0.01])),
    "no shared width": lambda: simulate(grid(["ry"], [4]) + grid(THREE[:2], [2])),
    "identical scores": identical,
    "all collapsed": lambda: simulate(grid(THREE), collapses=lambda run: True),
    "only baselines": lambda: fair(grid(["svm", "trees"])),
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


POOL = grid(["linear", *THREE, "ry-twin", "svm", "dense", "strongly-entangling"], (1, 2, 33), 3, depth=[0, 2])


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.sets(st.integers(0, len(POOL) - 1), min_size=1, max_size=60), st.sets(st.integers(0, 2)))
def test_any_partial_sweep_gives_a_page_without_nan(kept, dead_seeds):
    study = simulate(
        [POOL[row] for row in kept], examples=30, collapses=lambda run: run["seed"] in dead_seeds
    )
    words = words_of(study, published="mrpc", metrics=["auroc", "accuracy", "loss"])
    tables = text_tables(words)
    files = {f"{name}.csv": frame.write_csv() for name, frame in datafiles.frames(words).items()}
    assert not re.search(r"\b(NaN|inf)\b", "".join(files.values()))
    html = page.whole_page(words, tables, {}, dict.fromkeys(files | latex.files(words, tables), b""))
    assert not NOT_A_NUMBER.search(re.sub(r"<style>.*?</style>", "", html, flags=re.DOTALL))


def test_one_width_has_verdicts_but_no_trend():
    findings = findings_of(simulate(grid(THREE, [4])))
    assert findings.conclusion.answer != "Not enough data."
    assert {fit.trend for fit in findings.fits} == {"not enough data"}
    assert {crossover.finding for crossover in findings.crossovers} == {"not enough data"}


def test_a_new_report_replaces_the_old_but_keeps_the_users_files(folder, tmp_path, capsys):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "figures" / "mine.png").write_text("mine")
    write_report(simulate(grid(["linear"]), name=NAME, optimistic=True), ReportSettings(), tmp_path)
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {
        "mine",
        "curves-loss",
        "curves-accuracy",
        "roc",
        "confusion",
    }
    printed = " ".join(capsys.readouterr().out.split())
    assert NAME in printed
    assert OPTIMISTIC in printed


def test_what_cannot_be_reported_is_refused_by_name(tmp_path):
    study = simulate(grid(["linear"]))
    (tmp_path / "file").touch()
    for bad, folder, cause in [
        (replace(study, runs=study.runs.clear()), tmp_path, "qtl sweep"),
        (replace(study, classes=["a", "b", "c"]), tmp_path, "other features"),
        (study, tmp_path / "file", "Cannot write the report"),
    ]:
        with pytest.raises(ReportError, match=cause):
            write_report(bad, ReportSettings(), folder)


def test_the_report_loads_neither_torch_nor_ray():
    code = (
        "import sys, qtlbench.analysis.report.write; print({'torch', 'ray', 'pennylane'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_full_disk_leaves_the_earlier_report_whole(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    room, write = iter(range(3)), Path.write_bytes
    full = Path("/dev/full")
    monkeypatch.setattr(Path, "write_bytes", lambda path, data: write(path if next(room, 0) else full, data))
    with pytest.raises(ReportError, match=r"No space left on device\. Free some space"):
        Report(simulate(grid(["svm"])), ReportSettings()).save(tmp_path)
    assert (tmp_path / "index.html").read_bytes() == (folder / "index.html").read_bytes()
    assert not list(tmp_path.glob(".draft-*"))


def test_the_draft_of_a_killed_report_is_cleared(tmp_path):
    (tmp_path / ".draft-abc" / "figures").mkdir(parents=True)
    publish({"index.html": b"page"}, tmp_path)
    assert not list(tmp_path.glob(".draft-*"))


def test_memory_does_not_grow_with_the_runs_probabilities():
    small = fair(grid(FAIR_HEADS), 100, 50)
    rows, rng = 2000, np.random.default_rng(0)
    study = replace(
        small,
        probabilities=lambda key: rng.random((rows, 50), np.float32),
        test_labels=np.arange(rows) % 50,
        test_groups=np.arange(rows),
        test_folds=np.zeros(rows, int),
    )
    tracemalloc.start()
    assert len(Report(study, ReportSettings()).verdicts)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(study.runs) * rows * 50 * 4 / 5


def test_the_answer_and_the_frames_draw_nothing():
    code = (
        "import sys, simulated as s; from qtlbench.analysis.report import Report, ReportSettings\n"
        "r = Report(s.fair(s.grid(s.FAIR_HEADS)), ReportSettings())\n"
        "r.text, r.runs, r.verdicts, r.summary, r.html(), repr(r)\n"
        "print(r.answer, 'matplotlib' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1], text=True)
    assert printed.strip() == "Not shown. False"


def test_a_notebook_gets_the_first_screen_as_text(awkward):
    html = Report(awkward, ReportSettings()).html()
    assert NAME in unescape(html)
    assert "<b>" not in html
    assert "Best model" in html


@pytest.mark.parametrize("name", LIBRARY)
def test_a_drawing_keeps_each_wires_gates_in_order(name):
    def on(wire, gates):
        return [gate for gate in gates if wire in gate.wires + gate.controls]

    sketch = LIBRARY[name].at(4, 2).sketch
    drawn = [gate for column in columns(sketch.gates) for gate in column]
    assert all(on(wire, drawn) == on(wire, sketch.gates) for wire in range(sketch.qubits))
