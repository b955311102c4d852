"""The LaTeX, in a real pdflatex, on the narrow text of a plain article."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from qtlbench.analysis.report import latex
from qtlbench.analysis.report.references import author_and_year, cite_for, set_citations
from qtlbench.analysis.report.tables import text_tables
from qtlbench.analysis.settings import Backbone
from qtlbench.heads.circuits.library import LIBRARY
from qtlbench.heads.training.protocol import TrainingSettings

from ..simulated import FAIR_HEADS, THREE, fair, full_grid, grid, noisy, simulate, words_of
from .samples import needs

pytestmark = [needs("pdflatex"), needs("pdftotext")]
BACKBONES = ["sentence-transformers/all-MiniLM-L6-v2", "WWW_MMM_" + "W" * 40]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def typeset(folder, name):
    log = run(folder, "pdflatex", "-halt-on-error", "-interaction=nonstopmode", name)
    assert not re.findall(r"Overfull.*|.*too large.*", log)
    return " ".join(run(folder, "pdftotext", "-layout", f"{name}.pdf", "-").split())


def paper(folder, body):
    preamble = r"\documentclass[a4paper]{article}\usepackage{booktabs,longtable}"
    (folder / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}", "utf-8")
    return typeset(folder, "paper")


def write(words, folder):
    tables = text_tables(words)
    (folder / "tables").mkdir()
    for name, text in latex.files(words, tables).items():
        (folder / name).write_text(text, "utf-8")
    return "".join(rf"\input{{tables/{name}}}\clearpage" for name in tables)


def test_the_tables_fit_and_keep_names_as_text(awkward, tmp_path):
    paper(tmp_path, write(words_of(awkward, published="mrpc"), tmp_path))
    text = typeset(tmp_path / "tables", "all")
    for expected in ("R&D <b>100%</b>", r"[a] \input{x} #1", "[U+4E2D]"):
        assert expected in text


def every_axis():
    axes = {"depth": [1, 4], "init_scale": [0.01, np.pi], "train_size": [20, 400], "backbone": BACKBONES}
    return fair(
        grid(["amplitude-undressed", *FAIR_HEADS], [7], 2, input_layer=["trained", "pca"], **axes), 40
    )


LARGE = {
    "the thesis's grid": lambda: simulate(full_grid(), collapses=lambda run: run["spec"].qubits == 1),
    "every axis": every_axis,
    "noise": noisy,
}


@pytest.mark.slow
@pytest.mark.parametrize("study", LARGE)
def test_large_grids_give_tables_that_fit_the_text(study, tmp_path):
    words = words_of(LARGE[study](), published="mrpc", metrics=["balanced_accuracy", "loss"])
    assert "Verdicts over all widths" in paper(tmp_path, write(words, tmp_path))


def test_no_character_stops_pdflatex(tmp_path):
    signs = [*range(0x530), *range(0x1E00, 0x1F00), *range(0x2000, 0x2300), 0x4E2D, 0xFB01, 0x1F600]
    assert "[U+0436]" in paper(tmp_path, "\n\n".join(latex.escape(f"a{chr(sign)}") for sign in signs))


@needs("bibtex")
def test_the_methods_cite_what_the_study_used_and_name_the_defaults(tmp_path):
    backbone = Backbone(384, {"data": "mrpc", "revision": "0123456789abcdef" * 3})
    study = fair(grid(FAIR_HEADS, backbone=BACKBONES[:1]), test_folds=np.arange(300) % 5)
    write(words_of(replace(study, backbones={BACKBONES[0]: backbone}), metrics="auroc"), tmp_path)
    paper(tmp_path, r"\input{methods}\bibliographystyle{plain}\bibliography{references}")
    assert "Warning" not in run(tmp_path, "bibtex", "paper")
    typeset(tmp_path, "paper")
    text = typeset(tmp_path, "paper")
    for expected in (
        "AdamW",
        "weight decay",
        "5-fold",
        "standardised",
        "DeLong",
        "MiniLM: Deep",
        "paraphrases",
        "pages 3982",
    ):
        assert expected in text
    assert "[?]" not in text
    assert "residual" not in (tmp_path / "references.bib").read_text()


def test_the_methods_follow_the_resolved_settings():
    thesis = words_of(simulate(grid(THREE))).say("methods.paragraph")
    assert (
        "learning rate was 0.001, and the weight decay 0.01. The rate was multiplied by 0.1 every 10"
        in thesis
    )
    assert "not scaled" in thesis
    training = TrainingSettings(tune={"learning_rate": [0.5, 2]}, weight_decay=0.25, patience=7)
    tuned = words_of(simulate(grid(THREE), training=training)).say("methods.paragraph")
    assert "from 0.5 and 2 on validation, and the weight decay 0.25. Training stopped after 7 epochs" in tuned
    assert "after 7 epochs without a lower validation loss, or at 500 epochs" in tuned


def test_the_methods_give_the_fair_schedule():
    methods = words_of(fair(grid(THREE))).say("methods.paragraph")
    assert "validation loss (or 200 steps if that was longer, up to 30 epochs), or at 500 epochs" in methods
    assert "by 0.5 whenever the validation loss stalled. Biases and angles had no weight decay." in methods


@pytest.mark.parametrize(("sizes", "said"), [([50], ["50"]), ([50, 200], ["50 or 200"]), ([200], [])])
def test_the_methods_say_when_only_some_rows_were_trained_on(sizes, said):
    study = fair(grid(THREE, train_size=sizes), train_counts=[100, 100])
    assert re.findall(r"subsets of (.*?) rows", words_of(study).say("methods.paragraph")) == said


def test_every_published_circuit_of_the_library_has_its_reference():
    assert all(cite_for(source.paper) for source in LIBRARY.values() if "arXiv" in source.paper)


@pytest.mark.parametrize(
    ("name", "works"),
    [
        ("breastmnist", "(Yang et al. 2023) (Al-Dhabyani et al. 2020)"),
        ("pima", "(Smith et al. 1988)"),
        ("german-credit", "(Hofmann 1994)"),
        ("google/bert_uncased_L-2_H-128_A-2", "(Turc et al. 2019)"),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "(Sanh et al. 2019)"),
        ("pima.csv", ""),
    ],
)
def test_data_sets_and_backbones_are_credited(name, works):
    assert set_citations(cite_for(name), str, author_and_year) == works
