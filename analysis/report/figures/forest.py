"""Differences between heads, with their intervals: forest plots, and the same against the width."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from qtlbench.analysis.report.figures.style import (
    BAND,
    GREY,
    WIDTH,
    Plot,
    axis_note,
    difference_label,
    key,
    legend,
    line_of,
    panels,
    scale,
    width_axis,
)
from qtlbench.analysis.report.formats import MINUS
from qtlbench.analysis.statistics.contrasts import part_of
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import METRICS, Metric
from qtlbench.analysis.statistics.verdicts import (
    BETTER,
    INCONCLUSIVE,
    NOT_ENOUGH_DATA,
    WORSE,
    Comparison,
    Question,
)

_BARS = "Bars are simultaneous 95% intervals over seeds and test examples."
_MARGIN = Patch(color=BAND, label="equivalence margin")
DAGGER = "\N{DAGGER}"


def verdict(findings: Findings) -> Plot | None:
    shown = [c for c in findings.primary if c.question.variant in findings.drawn]
    if all(comparison.difference is None for comparison in shown):
        return None
    controls = list(dict.fromkeys(comparison.question.control for comparison in shown))
    shown.sort(key=lambda comparison: controls.index(comparison.question.control))
    figure = _forest(findings, shown, lambda question: f"against {question.control}", _head_label)
    caption = f"Each quantum head minus its control, over all the widths that the two share. {_BARS}"
    return Plot("verdict", caption + findings.setting_note, figure)


def parts(findings: Findings) -> Plot | None:
    shown = [c for c in findings.parts if c.question.variant in findings.drawn and c.difference is not None]
    if not shown:
        return None
    figure = _forest(findings, shown, part_of, _part_label)
    caption = f"What each part adds: a head with it, minus the head without it. {_BARS}"
    return Plot("parts", caption + findings.setting_note, figure)


def _head_label(question: Question) -> str:
    return question.variant.label


def _part_label(question: Question) -> str:
    return f"{question.variant.head} {MINUS} {question.control}\n{question.variant.detail}".strip()


def _forest(
    findings: Findings,
    comparisons: Sequence[Comparison],
    heading: Callable[[Question], str],
    label: Callable[[Question], str],
) -> Figure:
    lines: list[tuple[str, list[Comparison]]] = []
    for title, group in groupby(comparisons, lambda comparison: heading(comparison.question)):
        lines.append((title, []))
        for question, both in groupby(group, lambda comparison: comparison.question):
            own = list(both)
            lines.append((label(question) + f" {DAGGER}" * own[0].larger_input, own))

    inches = 0.26 if any("\n" in text for text, _ in lines) else 0.21
    figure = Figure((WIDTH, inches * len(lines) + 1.0), layout="constrained")
    grid = figure.subplots(1, len(METRICS), sharey=True, gridspec_kw={"wspace": 0.05})
    for axes, metric in zip(grid, METRICS, strict=True):
        _frame(axes, metric, findings.study.margin(metric) * scale(metric))
        for row, (_, own) in enumerate(lines):
            if own:
                _draw(axes, findings, own[METRICS.index(metric)], row)
    grid[0].set_yticks(range(len(lines)), [text for text, _ in lines])
    grid[0].set_ylim(len(lines) - 0.3, -0.6)
    for text, (_, own) in zip(grid[0].get_yticklabels(), lines, strict=True):
        text.set_fontweight("normal" if own else "bold")

    handles: list[Artist] = [_MARGIN]
    if any(comparison.intact for comparison in comparisons):
        text = "without the widths where the control collapsed"
        handles.append(key(text, color=GREY, marker="o", markerfacecolor="white", linewidth=0.6))
    if any(comparison.larger_input for comparison in comparisons):
        handles.append(key(f"{DAGGER} larger input layer", linestyle="none"))
    legend(figure, handles)
    return figure


def _frame(axes: Axes, metric: Metric, margin: float) -> None:
    axes.axvspan(-margin, margin, color=BAND, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.set_title("Accuracy (right is better)" if metric.sign > 0 else "Loss (left is better)")
    axes.set_xlabel(difference_label(metric))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.tick_params(left=False, labelsize=7.5)
    axes.spines["left"].set_visible(False)
    axes.use_sticky_edges = False


def _draw(axes: Axes, findings: Findings, comparison: Comparison, row: int) -> None:
    line, factor = line_of(findings, comparison.question.variant), scale(comparison.metric)
    point = {"color": line["color"], "marker": line["marker"]}
    if intact := comparison.intact:
        axes.plot([factor * intact.low, factor * intact.high], [row + 0.32] * 2, color=line["color"], lw=0.6)
        axes.plot(factor * intact.value, row + 0.32, **point, ms=2.8, markerfacecolor="white", mew=0.6)
    if interval := comparison.interval:
        axes.plot([factor * interval.low, factor * interval.high], [row] * 2, color=line["color"], lw=1.5)
    if comparison.difference is not None:
        axes.plot(factor * comparison.difference, row, **point, ms=4.5)
    axes.text(
        1.03,
        row,
        comparison.verdict,
        transform=axes.get_yaxis_transform(),
        va="center",
        fontsize=7.5,
        fontweight="bold" if comparison.verdict in (BETTER, WORSE) else "normal",
        color=GREY if comparison.verdict in (INCONCLUSIVE, NOT_ENOUGH_DATA) else "black",
    )


def verdict_by_width(findings: Findings) -> Plot | None:
    shown = [c for c in findings.by_width if c.question.variant in findings.drawn]
    widths = {comparison.question.qubits or 0 for comparison in shown}
    if len(widths) < 2:
        return None
    variants = list(dict.fromkeys(comparison.question.variant for comparison in shown))
    figure, grid = panels(len(variants), len(METRICS), 1.25, sharex=True)
    handles = {}
    for row, variant in zip(grid, variants, strict=True):
        for axes, metric in zip(row, METRICS, strict=True):
            margin = findings.study.margin(metric) * scale(metric)
            axes.axhspan(-margin, margin, color=BAND, linewidth=0)
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.set_title(f"{variant.label}: {difference_label(metric)}")
            own = [c for c in shown if c.question.variant is variant and c.metric == metric]
            for side, (control, group) in enumerate(groupby(own, lambda c: c.question.control)):
                handles[control] = key(f"against {control}", **_series(axes, findings, list(group), side))
            _zoom(axes, own, margin)
    width_axis(grid[0, 0], widths)
    for axes in grid[-1]:
        axes.set_xlabel("qubits")
    legend(figure, [*handles.values(), _MARGIN])
    caption = (
        f"Each quantum head minus its controls, width by width. {_BARS} A point without a bar has one "
        "seed, and a width at which the control collapsed may be off the scale."
    )
    return Plot("verdict-by-width", caption + axis_note(grid[0, 0]) + findings.setting_note, figure)


def _series(axes: Axes, findings: Findings, comparisons: list[Comparison], side: int) -> dict[str, Any]:
    first = comparisons[0]
    style = line_of(findings, first.question.against or first.question.variant)
    style["linestyle"] = "none"
    widths = np.array([comparison.question.qubits for comparison in comparisons], float)
    values = scale(first.metric) * np.array([comparison.difference for comparison in comparisons])
    reach = scale(first.metric) * np.array([c.interval.half_width if c.interval else 0 for c in comparisons])
    beside = offset_copy(axes.transData, cast(Figure, axes.figure), x=2.6 * (side - 0.5), units="points")
    ends = np.stack([values - reach, values + reach, np.full_like(values, np.nan)], axis=1).ravel()
    axes.plot(np.repeat(widths, 3), ends, color=style["color"], linewidth=0.7, transform=beside)
    axes.plot(widths, values, **style, markersize=2.5, transform=beside)
    return style


def _zoom(axes: Axes, comparisons: list[Comparison], margin: float) -> None:
    sound = [c for c in comparisons if not c.collapsed_widths] or comparisons
    factor = scale(sound[0].metric)
    ends = [
        end for c in sound for end in ((c.interval.low, c.interval.high) if c.interval else [c.difference])
    ]
    values = [-margin, margin, *(factor * end for end in ends if end is not None)]
    pad = 0.08 * (max(values) - min(values))
    axes.set_ylim(min(values) - pad, max(values) + pad)
