"""The papers' own figures, matched to our cells. A row of theirs without a width is over all widths."""

from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import polars as pl

from qtlbench.analysis.statistics.results import Results, Row, Variant
from qtlbench.analysis.statistics.summaries import Group, up_to_width
from qtlbench.analysis.statistics.trends import THESIS_WIDTH, Line, least_squares
from qtlbench.heads.training.metrics import Metric

_THESIS = {"depth": 6, "init_scale": 0.01, "learning_rate": 1e-3, "optimizer": "adamw"}
_PLAIN = {"input_layer": "trained", "noise": 0.0}
# Each paper's setting. Runs must match it in depth, and in any other axis that varies.
PAPERS: dict[str, Row] = {
    "mrpc": _THESIS,
    "mrpc-bert-tuned": _THESIS,
    "mrpc-fadam": _THESIS,
    "ants-bees": _THESIS | {"learning_rate": 4e-4, "optimizer": "adam"},
    "imdb": {"depth": 3},
}


class Match(NamedTuple):
    ours: Group
    theirs: Row


@dataclass(frozen=True)
class Published:
    setting: Row
    figures: list[Row]

    def of(self, variant: Variant) -> list[Row]:
        ours = variant.setting | ({"depth": variant.spec.depth} if variant.spec.depth else {})
        return [
            row
            for row in self.figures
            if row["head"] == variant.head
            and all((self.setting | row).get(axis, value) == value for axis, value in ours.items())
            and row.get("optimizer") in (None, variant.runs["optimizer"][0])
        ]

    def points(self, variant: Variant, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        """The published series against the width."""
        rows = [
            row
            for row in self.of(variant)
            if row["qubits"] and row.get(metric.name) and not row.get("source")
        ]
        return np.array([row["qubits"] for row in rows]), np.array([row[metric.name] for row in rows])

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

    def match_overall(self, results: Results) -> list[Match]:
        groups = up_to_width(results, THESIS_WIDTH)
        return [
            Match(group, row) for group in groups for row in self.of(group.variant) if row["qubits"] is None
        ]


def load_published(name: str) -> Published:
    table = (files("qtlbench.analysis.statistics") / "papers" / f"{name}.csv").read_bytes()
    return Published(_PLAIN | PAPERS[name], pl.read_csv(table, infer_schema_length=None).to_dicts())
