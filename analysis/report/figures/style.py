"""What all figures share: type, sizes, the axis of widths, and each variant's line."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from qtlbench.analysis.report.colours import looks
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import ACCURACY, Metric, Variant
from qtlbench.analysis.statistics.trends import THESIS_WIDTH

Item = TypeVar("Item")

WIDTH = 7.2  # inches: a page's text
DPI = 220
DOUBLING = 3  # past the thesis's widths, twice the width takes the room of so many qubits
GREY = "#777777"
BAND = "#e9edf1"
LINE_STYLES = ("-", "--", ":", "-.")
STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "figure.dpi": DPI,
    "text.hinting": "no_hinting",  # so that one layout fits both PNG and PDF
    "text.parse_math": False,  # a head's name is text, whatever it holds
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # spares a search for the title's place at every drawing
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.2,
    "lines.solid_capstyle": "butt",  # or a bar would reach past the end of its interval
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.4,
    "pdf.fonttype": 42,  # journals refuse Type 3
}


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


def panels(rows: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, np.ndarray]:
    """A grid of axes, each `height` inches tall, with room for a legend below."""
    figure = Figure((WIDTH if columns > 1 else 0.7 * WIDTH, rows * height + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return figure, grid


def wrapped_panels(many: int, height: float, xlabel: str, ylabel: str) -> tuple[Figure, list[Axes]]:
    """So many axes on the same scales, in rows of up to three."""
    columns = 2 if many == 4 else min(many, 3)
    figure, grid = panels(ceil(many / columns), columns, height, sharex=True, sharey=True)
    for axes in grid.flat[many:]:
        axes.remove()
    for axes in grid.flat[max(many - columns, 0) : many]:
        axes.set_xlabel(xlabel)
        axes.tick_params(labelbottom=True)
    for axes in grid[:, 0]:
        axes.set_ylabel(ylabel)
    return figure, list(grid.flat[:many])


def line_of(findings: Findings, variant: Variant) -> dict[str, Any]:
    """The head's colour and marker, and a line style for its setting."""
    look = looks(findings.study.heads)[variant.head]
    siblings = [other for other in findings.drawn if other.head == variant.head]
    position = siblings.index(variant) if variant in siblings else 0
    return {"color": look.colour, "marker": look.marker, "linestyle": LINE_STYLES[position]}


def key(label: str, **style: Any) -> Line2D:
    return Line2D([], [], label=label, **style)


def legend(figure: Figure, handles: Sequence[Artist]) -> None:
    """Below the panels, in as many columns as fit."""
    if not handles:
        return
    labels = [str(handle.get_label()) for handle in handles]
    inches = [0.5 + 0.06 * len(label) for label in labels]
    room = figure.get_figwidth()
    rows = 1 if sum(inches) < room else ceil(len(labels) / max(int(room / max(inches)), 1))
    figure.set_figheight(figure.get_figheight() + 0.16 * (rows - 1))
    figure.legend(handles, labels, loc="outside lower center", ncols=ceil(len(labels) / rows))


def width_axis(axes: Axes, widths: Iterable[int]) -> None:
    """Widths along x: linear over the thesis's, and logarithmic past them where they would be crowded."""
    points = sorted(set(widths))
    if points[0] < THESIS_WIDTH and points[-1] > 1.5 * THESIS_WIDTH:
        axes.set_xscale("function", functions=(_squeeze, _stretch))
        axes.xaxis.set_minor_locator(NullLocator())
    count_ticks(axes, points)


def _squeeze(width: np.ndarray) -> np.ndarray:
    return np.minimum(width, THESIS_WIDTH) + DOUBLING * np.log2(np.maximum(width / THESIS_WIDTH, 1))


def _stretch(place: np.ndarray) -> np.ndarray:
    return np.minimum(place, THESIS_WIDTH) * 2 ** (np.maximum(place - THESIS_WIDTH, 0) / DOUBLING)


def axis_note(axes: Axes) -> str:
    return "" if axes.get_xscale() == "linear" else f" Past {THESIS_WIDTH} qubits the axis is logarithmic."


def count_ticks(axes: Axes, points: Sequence[int]) -> None:
    """Ticks at as many of these sorted whole numbers as fit."""
    transform = axes.xaxis.get_transform()
    place = dict(zip(points, transform.transform(np.array(points, float)), strict=True))
    span = place[points[-1]] - place[points[0]]
    # The ends first, then the points that stand alone, then the round ones.
    preferred = [points[0], points[-1], *(p for p in points if {p - 1, p + 1}.isdisjoint(points))]
    ticks: list[int] = []
    for point in [*preferred, *sorted(points, key=lambda p: -(p & -p))]:
        room = span / (10 if len(points) > 9 else 25)
        if all(abs(place[point] - place[tick]) > room for tick in ticks):
            ticks.append(point)
    axes.set_xticks(sorted(ticks), [str(tick) for tick in sorted(ticks)])
    pad = 0.05 * span or 1
    axes.set_xlim(
        *transform.inverted().transform(np.array([place[points[0]] - pad, place[points[-1]] + pad]))
    )


def spread_out(items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most` of them, evenly spaced, with both ends."""
    return [items[index] for index in dict.fromkeys(np.linspace(0, len(items) - 1, most).round().astype(int))]


def scale(metric: Metric) -> int:
    return 100 if metric == ACCURACY else 1


def score_label(metric: Metric, split: str = "test") -> str:
    return f"{split} {metric.word}" + (", %" if metric == ACCURACY else "")


def difference_label(metric: Metric) -> str:
    return "accuracy difference, points" if metric == ACCURACY else "loss difference"
