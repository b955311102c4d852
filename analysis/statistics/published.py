"""The papers' own figures, matched to our cells. A row of theirs without a width is over all widths."""

from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import polars as pl

from qtlbench.analysis.statistics.results import Metric, Row, Study, Variant
from qtlbench.analysis.statistics.summaries import Group, up_to_width
from qtlbench.analysis.statistics.trends import THESIS_WIDTH, Line, least_squares

THESIS = (
    "Quantum Transfer Learning for Natural Language Classification: Alternative Circuit Designs and "
    "Evaluation (MSc thesis, University of Edinburgh, 2024)"
)
_THESIS_SETTING = {"depth": 6, "init_scale": 0.01, "learning_rate": 1e-3, "optimizer": "adamw"}
_UNKNOWN_SUBSET = "It does not say which rows its balanced subset kept, so the test sets differ."


class Paper(NamedTuple):
    credit: str
    setting: Row  # our runs in another setting are not put beside its figures


PAPERS = {
    "mrpc": Paper(f"Table 4.3 and appendix B of {THESIS}. {_UNKNOWN_SUBSET}", _THESIS_SETTING),
    "mrpc-bert-tuned": Paper(f"Table 4.7 and appendix C of {THESIS}. {_UNKNOWN_SUBSET}", _THESIS_SETTING),
    "mrpc-fadam": Paper(f"Appendix E of {THESIS}. {_UNKNOWN_SUBSET}", _THESIS_SETTING),
    "ants-bees": Paper(
        f"Tables 4.5 and 4.6 of {THESIS}, which disagree with each other on accuracy, and Mari et al., "
        "Transfer learning in hybrid classical-quantum neural networks, Quantum 4, 340 (2020). Both chose "
        "the epoch on the split that they report, which flatters their figures.",
        _THESIS_SETTING | {"learning_rate": 4e-4, "optimizer": "adam"},
    ),
    "imdb": Paper(
        "Baronia, Hybrid Quantum-Classical Neural Networks for Text Classification (2023). It used four "
        "TF Hub embeddings, so its features are not this study's.",
        {"depth": 3},
    ),
}


class Match(NamedTuple):
    ours: Group
    theirs: Row

    def rows(self, study: Study) -> list[Row]:
        return [
            {**study.columns(self.ours.variant), "qubits": self.theirs["qubits"], "metric": f"test_{word}"}
            | {"mean": self.ours.mean[f"test_{word}"], "se": self.ours.se[f"test_{word}"]}
            | {"published": self.theirs[word], "published_se": self.theirs.get(f"{word}_se")}
            | {"source": self.theirs.get("source")}
            for word in ("loss", "accuracy", "f1")
            if self.theirs.get(word) is not None
        ]


@dataclass(frozen=True)
class Published:
    paper: Paper
    figures: list[Row]

    def of(self, variant: Variant) -> list[Row]:
        ours = variant.setting | ({"depth": variant.spec.depth} if variant.spec.depth else {})
        return [
            row
            for row in self.figures
            if row["head"] == variant.head
            and all((self.paper.setting | row).get(axis, value) == value for axis, value in ours.items())
            and row.get("optimizer") in (None, variant.runs["optimizer"][0])
        ]

    def points(self, variant: Variant, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        """The published series against the width."""
        rows = [row for row in self.of(variant) if row["qubits"] and not row.get("source")]
        return np.array([row["qubits"] for row in rows]), np.array([row[metric.word] for row in rows])

    def line(self, variant: Variant, metric: Metric) -> Line | None:
        """Refitted, because three rows of the thesis's own table of accuracy fits are mislabelled."""
        return least_squares(*self.points(variant, metric))

    def match_cells(self, cells: list[Group]) -> list[Match]:
        return [
            Match(cell, row)
            for cell in cells
            for row in self.of(cell.variant)
            if row["qubits"] in cell.widths
        ]

    def match_overall(self, study: Study) -> list[Match]:
        groups = up_to_width(study, THESIS_WIDTH)
        return [
            Match(group, row) for group in groups for row in self.of(group.variant) if row["qubits"] is None
        ]


def load_published(name: str) -> Published:
    table = (files("qtlbench.analysis.statistics") / "papers" / f"{name}.csv").read_bytes()
    return Published(PAPERS[name], pl.read_csv(table, infer_schema_length=None).to_dicts())
