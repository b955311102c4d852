"""Learning curves: by head, by width, and every head at a few widths."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from qtlbench.analysis.report.figures.style import (
    Plot,
    key,
    legend,
    line_of,
    panels,
    scale,
    score_label,
    spread_out,
    wrapped_panels,
)
from qtlbench.analysis.report.formats import the_widths
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import ACCURACY, LOSS, Metric, Variant

_SPLITS = {"train": "training", "validation": "validation"}
_INTACT = " Collapsed runs are left out unless there are no others."


def _curve(axes: Axes, runs: pl.DataFrame, split: str, metric: Metric, **style: Any) -> None:
    intact = runs.filter(~pl.col("collapsed"))
    curves = (runs if intact.is_empty() else intact)[f"{split}_{metric.word}"]
    mean = scale(metric) * np.mean(curves.to_list(), axis=0)
    if len(mean) > 1:
        style["markevery"] = [len(mean) - 1]
    axes.plot(np.arange(1, len(mean) + 1), mean, **style)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _head_keys(findings: Findings, variants: list[Variant]) -> list:
    return [key(variant.label, **line_of(findings, variant)) for variant in variants]


def by_head(findings: Findings) -> Plot:
    figure, grid = panels(2, 2, 2.0, sharex=True, sharey="row")
    for row, metric in zip(grid, (LOSS, ACCURACY), strict=True):
        for axes, (split, word) in zip(row, _SPLITS.items(), strict=True):
            axes.set_title(score_label(metric, word))
            for variant in findings.drawn:
                _curve(axes, variant.runs, split, metric, **line_of(findings, variant))
    for axes in grid[-1]:
        axes.set_xlabel("epoch")
    legend(figure, _head_keys(findings, findings.drawn))
    caption = "Learning curves: the mean over all of each head's widths and seeds."
    return Plot("curves-by-head", caption + _INTACT + findings.setting_note, figure)


def _some_widths(variants: list[Variant], most: int) -> list[int]:
    widths = sorted({qubits for variant in variants for qubits in variant.widths if qubits})
    return spread_out(widths, most) if len(widths) > 1 else []


def by_width(findings: Findings) -> Plot | None:
    variants = [variant for variant in findings.drawn if len(variant.widths) > 1]
    if not variants:
        return None
    widths = sorted({qubits for variant in variants for qubits in variant.widths})
    depths = dict(zip(widths, np.linspace(0.3, 1, len(widths)), strict=True))
    figure, grid = wrapped_panels(len(variants), 1.75, "epoch", "training loss")
    for axes, variant in zip(grid, variants, strict=True):
        axes.set_title(variant.label)
        colour = np.array(to_rgb(line_of(findings, variant)["color"]))
        for (qubits,), runs in variant.runs.group_by("qubits", maintain_order=True):
            shade = 1 - depths[qubits] * (1 - colour)
            _curve(axes, runs, "train", LOSS, color=shade, linewidth=0.9, marker=".", markersize=2)
    legend(figure, [key(f"width {q}", color=str(1 - depths[q])) for q in spread_out(widths, 5)])
    caption = "Training loss, one line a width: the darker, the wider."
    return Plot("curves-by-width", caption + _INTACT + findings.setting_note, figure)


def at_widths(findings: Findings) -> Plot | None:
    variants = [variant for variant in findings.drawn if variant.widths != [0]]
    widths = _some_widths(variants, 4)
    if not widths:
        return None
    figure, grid = panels(2, len(widths), 1.7, sharex=True, sharey="row")
    for row, (split, word) in zip(grid, _SPLITS.items(), strict=True):
        row[0].set_ylabel(score_label(LOSS, word))
        for axes, qubits in zip(row, widths, strict=True):
            for variant in (variant for variant in variants if qubits in variant.widths):
                runs = variant.runs.filter(qubits=qubits)
                _curve(axes, runs, split, LOSS, **line_of(findings, variant), linewidth=1)
    for top, bottom, qubits in zip(*grid, widths, strict=True):
        top.set_title(f"width {qubits}")
        bottom.set_xlabel("epoch")
    legend(figure, _head_keys(findings, [v for v in variants if set(v.widths) & set(widths)]))
    caption = f"The heads' loss at {the_widths(widths)}: the mean over seeds."
    return Plot("curves-at-widths", caption + _INTACT + findings.setting_note, figure)
