"""Differences between heads, with their intervals: forest plots, and the same against the width."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from qtlbench.analysis.report.figures.style import (
    BAND,
    CHARACTER,
    GREY,
    Cast,
    Plot,
    bars,
    key,
    panels,
    shortened,
    width_axis,
)
from qtlbench.analysis.report.formats import label, scale, titled
from qtlbench.analysis.statistics.verdicts import BETTER, EQUIVALENT, WORSE, Comparison
from qtlbench.heads.training.metrics import Metric

ROW = 0.175  # inches


def plots(cast: Cast) -> Iterator[Plot]:
    findings = cast.findings
    for place, metric in enumerate(cast.results.metrics):
        shown = [c for c in findings.headline if c.metric == metric]
        if any(comparison.difference is not None for comparison in shown):
            name = f"verdict-{metric.name}" if place else "verdict"
            yield cast.plot(name, "verdict", _forest(cast, shown, metric), "verdict", metric)
        shown = [c for c in findings.further_widths if c.metric == metric and c.difference is not None]
        shown = [c for c in shown if c.question.variant in cast.variants]
        if len({comparison.question.qubits for comparison in shown}) > 1:
            name = f"verdict-{metric.name}-by-width" if place else "verdict-by-width"
            yield cast.plot(name, "by-width", _by_width(cast, shown, metric), "verdict_by_width", metric)


def _forest(cast: Cast, comparisons: list[Comparison], metric: Metric) -> Figure:
    groups = [(variant, list(own)) for variant, own in groupby(comparisons, lambda c: c.question.variant)]
    names = {c.question: shortened(c.question.part or c.question.control, 16) for c in comparisons}
    left = 0.42 + CHARACTER * max(map(len, names.values()))
    right = 0.14 + CHARACTER * max(len(comparison.verdict) for comparison in comparisons)
    rows, factor = len(groups) + len(comparisons), scale(metric)
    xlabel = f"{titled(metric, 'points')}: {'right' if metric.sign > 0 else 'left'} is better"
    figure, (axes,) = panels([""], ROW * rows, xlabel, "", margins=(left, right))
    margin = factor * cast.results.margin(metric)
    axes.axvspan(-margin, margin, color=BAND, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.spines["left"].set_visible(False)
    axes.use_sticky_edges = False
    axes.set(yticks=[], ylim=(rows - 0.4, -0.5))

    def write(inches: float, row: int, text: str, side: int = 0, **style: object) -> None:
        beside = offset_copy(axes.get_yaxis_transform(), figure, x=inches)
        axes.text(side, row, text, transform=beside, va="center", **style)  # type: ignore[arg-type]

    row = 0
    for variant, own in groups:
        write(
            0.05 - left,
            row,
            shortened(re.sub(r"\S+/", "", label(variant)), 48),
            weight="bold",
            bbox={"fc": "w", "lw": 0, "pad": 1},
        )
        colour = cast.line(variant.head)["color"]
        for row, comparison in enumerate(own, row + 1):  # noqa: B020
            write(0.13 - left, row, f"vs {names[comparison.question]}")
            decided = comparison.verdict in (BETTER, WORSE)
            ink = "black" if decided or comparison.verdict == EQUIVALENT else GREY
            write(0.06, row, comparison.verdict, 1, weight="bold" if decided else "normal", color=ink)
            if interval := comparison.interval:
                axes.plot([factor * interval.low, factor * interval.high], [row] * 2, color=colour, lw=1.5)
            if comparison.difference is not None:
                axes.plot(factor * comparison.difference, row, "o", color=colour, ms=4)
        row += 1
    return figure


def _by_width(cast: Cast, comparisons: list[Comparison], metric: Metric) -> Figure:
    groups = [(variant, list(own)) for variant, own in groupby(comparisons, lambda c: c.question.variant)]
    looks = {c.question.part or c.question.control: cast.line(c.question.control) for c in comparisons}
    for look in looks.values():
        look["linestyle"] = "none"
    keys: list[Artist] = [Patch(color=BAND, label="equivalence margin")]
    keys += [key(f"vs {name}", **look) for name, look in looks.items()]
    titles, ylabel = [label(variant) for variant, _ in groups], f"difference in {titled(metric, 'points')}"
    figure, grid = panels(titles, 0.9 if groups[1:] else 1.9, "qubits", ylabel, keys)
    factor = scale(metric)
    margin = factor * cast.results.margin(metric)
    for axes, (_, own) in zip(grid, groups, strict=True):
        axes.axhspan(-margin, margin, color=BAND, linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.6)
        for side, (name, group) in enumerate(groupby(own, lambda c: c.question.part or c.question.control)):
            series = list(group)
            widths = np.array([c.question.qubits for c in series], float)
            values = factor * np.array([c.difference for c in series])
            reach = factor * np.array([c.interval.half_width if c.interval else 0 for c in series])
            beside = offset_copy(axes.transData, figure, x=2.6 * (side - 1), units="points")
            bars(axes, widths, values - reach, values + reach, color=looks[name]["color"], transform=beside)
            axes.plot(widths, values, **looks[name], markersize=3, transform=beside)
        _zoom(axes, own, margin)
    width_axis(grid[0], (comparison.question.qubits or 0 for comparison in comparisons))
    return figure


def _zoom(axes: Axes, comparisons: list[Comparison], margin: float) -> None:
    sound = [c for c in comparisons if not c.collapsed_widths] or comparisons
    factor = scale(sound[0].metric)
    ends = [
        end for c in sound for end in ((c.interval.low, c.interval.high) if c.interval else [c.difference])
    ]
    values = [-margin, margin, *(factor * end for end in ends if end is not None)]
    pad = 0.08 * (max(values) - min(values))
    axes.set_ylim(min(values) - pad, max(values) + pad)
