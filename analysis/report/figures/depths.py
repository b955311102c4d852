"""Test scores against the depth or, where that is fixed, against another axis that varies."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from qtlbench.analysis.report.figures.style import (
    BAND,
    Plot,
    count_ticks,
    key,
    legend,
    line_of,
    panels,
    scale,
    score_label,
    spread_out,
)
from qtlbench.analysis.report.formats import the_widths
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import AXES, Metric, Study, Variant, describe_value
from qtlbench.analysis.statistics.summaries import Group

MOST_COLUMNS, MOST_ROWS = 3, 6


def _swept(study: Study, axis: str) -> list[Variant]:
    """The variants of the heads that have more than one value of this axis."""
    heads = [head for head in study.heads if len({v.setting.get(axis) for v in study.of(head)}) > 1]
    return [variant for variant in study.variants if variant.head in heads]


def scores(findings: Findings, metric: Metric) -> Plot | None:
    study = findings.study
    axis = next((axis for axis in study.axes if _swept(study, axis)), None)
    if not axis:
        return None
    swept = _swept(study, axis)
    values = sorted({variant.setting[axis] for variant in swept})
    place = {value: value if axis == "depth" else position for position, value in enumerate(values)}
    rests = [{name: value for name, value in v.setting.items() if name != axis} for v in swept]
    fullest = max(map(len, rests))
    settings = list({tuple(rest.items()): rest for rest in rests if len(rest) == fullest}.values())
    all_widths = sorted({qubits for variant in swept for qubits in variant.widths if qubits}) or [0]
    rows, widths = spread_out(settings, MOST_ROWS), spread_out(all_widths, MOST_COLUMNS)

    figure, grid = panels(len(rows), len(widths), 1.9, sharex=True, sharey="row")
    handles: dict[str, Any] = {}
    for row, setting in zip(grid, rows, strict=True):
        row[0].set_ylabel(score_label(metric))
        for axes, qubits in zip(row, widths, strict=True):
            words = [f"width {qubits}", *(describe_value(*item) for item in setting.items())]
            axes.set_title(", ".join(words))
            series = defaultdict(list)
            for cell in findings.cells:
                matches = all(
                    cell.variant.setting.get(name, value) == value for name, value in setting.items()
                )
                if matches and cell.widths[0] in (0, qubits):
                    series[cell.variant.head].append(cell)
            for head, cells in series.items():
                x = [place[cell.variant.setting[axis]] for cell in cells if cell.variant in swept]
                handles[head] = key(head, **_series(axes, findings, cells, x, metric))
            cancelling = {v.spec.depth for v in swept if qubits in v.cancelling_widths}
            for depth in cancelling if axis == "depth" else ():
                axes.axvspan(depth - 0.4, depth + 0.4, color=BAND, linewidth=0, zorder=0)
                handles[""] = Patch(color=BAND, label="the CNOTs cancel")
    if axis == "depth":
        count_ticks(grid[0, 0], values)
    else:
        grid[0, 0].set_xticks(range(len(values)), [v if isinstance(v, str) else f"{v:.4g}" for v in values])
        grid[0, 0].set_xlim(-0.4, len(values) - 0.6)
    for axes in grid[-1]:
        axes.set_xlabel(AXES[axis])
    legend(figure, [handles[name] for name in [*study.heads, ""] if name in handles])

    caption = f"Test {metric.word} against the {AXES[axis]}: mean and standard error over seeds."
    if len(swept) < len(study.variants):
        caption += " A head for which it does not vary is a dashed line."
    if len(rows) < len(settings) or len(widths) < len(all_widths):
        caption += f" Shown: {len(rows)} of {len(settings)} settings, at {the_widths(widths)}."
    return Plot(f"{metric.word}-by-{axis.replace('_', '-')}", caption, figure)


def _series(
    axes: Axes, findings: Findings, cells: list[Group], x: list[int], metric: Metric
) -> dict[str, Any]:
    line: dict[str, Any] = line_of(findings, cells[0].variant) | {"linestyle": "-"}
    means = scale(metric) * np.array([cell.mean[metric.column] for cell in cells])
    if not x:
        line |= {"linestyle": "--", "marker": "none"}
        axes.axhline(means[0], **line, linewidth=0.9)
        return line
    errors = scale(metric) * np.array([cell.se[metric.column] or 0 for cell in cells])
    axes.vlines(x, means - errors, means + errors, color=line["color"], linewidth=0.8)
    axes.plot(x, means, **line, linewidth=1)
    return line
