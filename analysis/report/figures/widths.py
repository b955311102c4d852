"""Test scores and training time against the width."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from qtlbench.analysis.report.figures.style import (
    GREY,
    Plot,
    axis_note,
    key,
    legend,
    line_of,
    panels,
    scale,
    score_label,
    width_axis,
    wrapped_panels,
)
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import Metric, Variant
from qtlbench.analysis.statistics.trends import ALL_RUNS, INTACT, NARROW

_MARKS: dict[str, dict[str, Any]] = {
    "a run": {"marker": "o", "markersize": 2.2, "linestyle": "none", "alpha": 0.35, "markeredgewidth": 0},
    "collapsed run": {"marker": "x", "markersize": 4, "linestyle": "none", "clip_on": False},
    "mean ± standard error": {"marker": "o", "markersize": 3, "linestyle": "none"},
    "fit": {"linewidth": 1.1},
    "fit without collapsed runs": {"linewidth": 1.1, "linestyle": "--"},
    f"fit {NARROW}": {"linewidth": 1.1, "linestyle": ":"},
    "published": {"marker": "+", "markersize": 4, "markeredgewidth": 0.7, "linestyle": "none", "color": GREY},
    "linear head": {"linewidth": 0.7, "linestyle": "-.", "color": GREY},
}
_FIT_NAMES = {ALL_RUNS: "fit", INTACT: "fit without collapsed runs", NARROW: f"fit {NARROW}"}


def _with_widths(findings: Findings) -> tuple[list[Variant], set[int]]:
    variants = [variant for variant in findings.drawn if variant.widths != [0]]
    return variants, {qubits for variant in variants for qubits in variant.widths}


def scores(findings: Findings, metric: Metric) -> Plot | None:
    variants, widths = _with_widths(findings)
    if not variants:
        return None
    figure, grid = wrapped_panels(len(variants), 2.1, "qubits", score_label(metric))
    limits = _limits(findings, variants, metric)
    used = set()
    for axes, variant in zip(grid, variants, strict=True):
        axes.set_title(variant.label)
        line = line_of(findings, variant)
        for name, (x, y) in _marks(findings, variant, metric).items():
            if len(x):
                used.add(name)
                shown = np.clip(y, *limits) if name == "collapsed run" else y
                axes.plot(x, shown, **{"color": line["color"]} | _MARKS[name])
        _means(axes, findings, variant, metric)
    grid[0].set_ylim(*limits)
    width_axis(grid[0], widths)
    used.add("mean ± standard error")
    legend(
        figure, [key(name, **{"color": "black"} | style) for name, style in _MARKS.items() if name in used]
    )
    caption = f"Test {metric.word} against the width, which for a classical head is its hidden layer's."
    caption += axis_note(grid[0])
    if "collapsed run" in used:
        caption += " Collapsed runs beyond the scale are drawn on its edge."
    return Plot(f"{metric.word}-by-qubits", caption + findings.setting_note, figure)


def _marks(findings: Findings, variant: Variant, metric: Metric) -> dict[str, tuple[Any, np.ndarray]]:
    marks: dict[str, tuple[Any, Any]] = {}
    for name, collapsed in (("a run", False), ("collapsed run", True)):
        runs = variant.runs.filter(collapsed=collapsed)
        marks[name] = runs["qubits"].to_numpy(), runs[metric.column].to_numpy()
    span = np.geomspace(variant.widths[0], variant.widths[-1], 100)
    for fit in findings.fits:
        if fit.variant is variant and fit.metric == metric and fit.line and fit.subset in _FIT_NAMES:
            marks[_FIT_NAMES[fit.subset]] = span, fit.line.intercept + fit.line.slope * span
    if findings.published:
        x, y = findings.published.points(variant, metric)
        ours = np.isin(x, variant.widths)
        marks["published"] = x[ours], y[ours]
    if linear := findings.study.counterpart(variant, "linear"):
        _, widths = _with_widths(findings)
        marks["linear head"] = [min(widths) - 0.2, max(widths) + 0.2], [linear.runs[metric.column].mean()] * 2
    return {name: (x, scale(metric) * np.asarray(y, float)) for name, (x, y) in marks.items()}


def _limits(findings: Findings, variants: list[Variant], metric: Metric) -> tuple[float, float]:
    """Collapsed runs and extrapolated lines do not set the scale: they would flatten all the rest."""
    marks = [_marks(findings, variant, metric) for variant in variants]
    setting = ["a run", "published", "linear head"]
    if not all(len(own["a run"][0]) for own in marks):
        setting.append("collapsed run")
    values = np.concatenate([own[name][1] for own in marks for name in setting if name in own])
    pad = 0.08 * np.ptp(values) or 0.01 * scale(metric)
    return values.min() - pad, values.max() + pad


def _means(axes: Axes, findings: Findings, variant: Variant, metric: Metric) -> None:
    cells = findings.cells_of(variant)
    means = scale(metric) * np.array([cell.mean[metric.column] for cell in cells])
    errors = scale(metric) * np.array([cell.se[metric.column] or 0 for cell in cells])
    colour = line_of(findings, variant)["color"]
    axes.vlines(variant.widths, means - errors, means + errors, color=colour, linewidth=0.9)
    axes.plot(variant.widths, means, color=colour, **_MARKS["mean ± standard error"])


def time(findings: Findings) -> Plot | None:
    variants, widths = _with_widths(findings)
    if not variants:
        return None
    figure, grid = panels(1, 1, 2.6)
    axes = grid[0, 0]
    for variant in variants:
        means = variant.runs.group_by("qubits").agg(pl.col("seconds").mean().clip(1e-3)).sort("qubits")
        axes.plot(means["qubits"], means["seconds"], **line_of(findings, variant), linewidth=1)
    axes.set(xlabel="qubits", ylabel="seconds a run", yscale="log")
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.5, high * 1.5)
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:,g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    width_axis(axes, widths)
    legend(figure, [key(variant.label, **line_of(findings, variant)) for variant in variants])
    caption = "Training time against the width. Seeds that were trained together share their time equally."
    return Plot("time-by-qubits", caption + axis_note(axes) + findings.setting_note, figure)
