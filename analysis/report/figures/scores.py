"""Test scores against the width and against each other axis that varies, and the time against the width."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from qtlbench.analysis.report.figures.style import (
    BAND,
    CHARACTER,
    GREY,
    Cast,
    Plot,
    bars,
    count_ticks,
    key,
    panels,
    shortened,
    spread_out,
    width_axis,
)
from qtlbench.analysis.report.formats import axis_value, scale, titled
from qtlbench.analysis.statistics.results import Scoring, Variant
from qtlbench.analysis.statistics.summaries import Group
from qtlbench.analysis.statistics.trends import ALL_RUNS, FEWEST_WIDTHS
from qtlbench.heads.training.metrics import Metric
from qtlbench.sweeps.axes import AXES

MOST_PANELS = 3
_NOISELESS: dict[str, Any] = {"linestyle": "--", "markerfacecolor": "white"}
_FIT: dict[str, Any] = {"linestyle": ":", "linewidth": 0.7}
_PUBLISHED: dict[str, Any] = {"marker": "o", "markerfacecolor": "none", "mew": 0.5, "linestyle": "none"}


def plots(cast: Cast) -> Iterator[Plot]:
    widths = sorted({qubits for variant in cast.variants for qubits in variant.widths if qubits})
    for metric in (m for m in cast.results.metrics if cast.lead.mean[m.column] is not None):
        if widths[1:]:
            yield _by_width(cast, metric, widths)
        for axis in cast.results.axes:
            yield _by_axis(cast, metric, axis, spread_out(widths or [0], MOST_PANELS))
    if widths[1:]:
        yield _time(cast, widths)


def _series(
    axes: Axes, x: list[Any] | None, cells: list[Group], metric: Metric, look: dict[str, Any]
) -> None:
    """Without x, one cell that serves the whole axis."""
    means = scale(metric) * np.array([cell.mean[metric.column] for cell in cells], float)
    errors = scale(metric) * np.array([cell.se[metric.column] or 0 for cell in cells])
    if x is None:
        axes.axhline(means[0], color=look["color"], linestyle=look["linestyle"], linewidth=0.8)
    else:
        bars(axes, x, means - errors, means + errors, color=look["color"])
        axes.plot(x, means, **look)


def _cells(cast: Cast, variant: Variant) -> list[Group]:
    return [cell for cell in cast.findings.cells if cell.variant is variant]


def _by_width(cast: Cast, metric: Metric, widths: list[int]) -> Plot:
    paper = cast.findings.published
    fits = {
        fit.variant: fit.line
        for fit in cast.findings.fits
        if (fit.metric, fit.subset) == (metric, ALL_RUNS) and len(fit.variant.widths) >= FEWEST_WIDTHS
    }
    keys = cast.keys(v.head for v in cast.variants)
    keys += [key("least-squares line", color=GREY, **_FIT)] * bool(fits)
    keys += [key("published", color=GREY, **_PUBLISHED)] * bool(paper)
    figure, (axes,) = panels([""], 2.2, "qubits", f"test {titled(metric)}", keys)
    sound = []
    for variant in cast.variants:
        cells, look = _cells(cast, variant), cast.line(variant.head)
        _series(axes, variant.widths if variant.has_width else None, cells, metric, look | {"markersize": 3})
        sound += [scale(metric) * (cell.mean[metric.column] or 0) for cell in cells if not cell.collapsed]
        if line := fits.get(variant):
            span = np.geomspace(variant.widths[0], variant.widths[-1], 50)
            fitted = scale(metric) * (line.intercept + line.slope * span)
            axes.add_artist(Line2D(span, fitted, color=look["color"], **_FIT))  # leaves the scale alone
        if paper:
            x, y = paper.points(variant, metric)
            ours = np.isin(x, variant.widths)
            axes.plot(x[ours], scale(metric) * y[ours], color=look["color"], **_PUBLISHED)
            sound += list(scale(metric) * y[ours])
    # Cells with collapsed runs do not set the scale: they would flatten all the rest.
    cropped = any(cell.collapsed for cell in cast.findings.cells) and len(sound) > 2 * len(cast.variants)
    if cropped and (pad := 0.12 * np.ptp(sound)):
        axes.set_ylim(min(sound) - pad, max(sound) + pad)
    width_axis(axes, widths)
    logarithmic = axes.get_xscale() != "linear"
    return cast.plot(
        f"{metric.name}-by-qubits", "width", figure, "by_width", metric, cast.lead, cropped, logarithmic
    )


def _by_axis(cast: Cast, metric: Metric, axis: str, widths: list[int]) -> Plot:
    findings, results = cast.findings, cast.results
    values = list(dict.fromkeys(v.setting[axis] for v in results.variants if axis in v.setting))
    values.sort(key=lambda value: (value is None, value))
    counts = AXES[axis].kind is int
    place = {value: value if counts else position for position, value in enumerate(values)}
    unaware = [cell for cell in findings.rescored_cells if cell.variant.scoring == Scoring(True, 0)] * (
        axis == "noise"
    )
    cancelling = [
        (v.spec.depth, q) for v in results.variants * (axis == "depth") for q in results.cancelling[v]
    ]
    keys = cast.keys(variant.head for variant in cast.variants)
    keys += [key("trained without noise", color=GREY, marker="o", **_NOISELESS)] * bool(unaware)
    keys += [Patch(color=BAND, label="the CNOTs cancel")] * bool(cancelling)
    titles = [f"width {qubits}" * bool(qubits) for qubits in widths]
    figure, grid = panels(
        titles, 1.35 if widths[1:] else 2.1, AXES[axis].word, f"test {titled(metric)}", keys
    )

    for axes, qubits in zip(grid, widths, strict=True):
        for shown in cast.variants:
            for cells, style in ((findings.cells, {}), (unaware, _NOISELESS)):
                own = [
                    cell
                    for cell in cells
                    if (cell.variant.head, cell.widths[0] or qubits) == (shown.head, qubits)
                    and cell.variant.setting | {axis: None} == shown.setting | {axis: None}
                ]
                if own:
                    x = [place[cell.variant.setting[axis]] for cell in own] if axis in shown.setting else None
                    _series(axes, x, own, metric, cast.line(shown.head) | style)
        for depth in {depth for depth, width in cancelling if width == qubits}:
            axes.axvspan(depth - 0.4, depth + 0.4, color=BAND, linewidth=0, zorder=0)
    if counts:
        if values[-1] > 8 * values[0] > 0 and axis != "depth":
            grid[0].set_xscale("log")
            grid[0].xaxis.set_minor_locator(NullLocator())
        count_ticks(grid[0], values)
    else:
        room = max(int(2.8 / CHARACTER / len(values)), 6)
        grid[0].set_xticks(
            range(len(values)), [shortened(axis_value(v).split("/")[-1], room) for v in values]
        )
        grid[0].set_xlim(-0.5, len(values) - 0.5)
    return cast.plot(f"{metric.name}-by-{axis}", axis, figure, "by_axis", metric, axis, cast.lead)


def _time(cast: Cast, widths: list[int]) -> Plot:
    variants = [variant for variant in cast.variants if variant.has_width]
    figure, (axes,) = panels([""], 2.0, "qubits", "seconds a run", cast.keys(v.head for v in variants))
    for variant in variants:
        seconds = [max(cell.mean["seconds"] or 0, 1e-3) for cell in _cells(cast, variant)]
        axes.plot(variant.widths, seconds, **cast.line(variant.head), markersize=3)
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.5, high * 1.5)
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:,g}"))
    axes.yaxis.set_minor_locator(NullLocator())
    width_axis(axes, widths)
    return cast.plot("time-by-qubits", "training", figure, "time", cast.lead, axes.get_xscale() != "linear")
