"""What all figures share: type, sizes, the axis of widths, which heads are drawn and how."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from qtlbench.analysis.report.words import Words
from qtlbench.analysis.statistics.results import Variant
from qtlbench.analysis.statistics.trends import THESIS_WIDTH
from qtlbench.heads.catalogue import BASELINES, split_name

WIDTH = 3.7  # inches
CHARACTER = 0.066  # inches, on average
MOST_LINES = 9  # past this, the derived controls are left out of a figure of all heads
DOUBLING = 3  # past the thesis's widths, twice the width takes the room of so many qubits
GREY = "#6b6b6b"
BAND = "#e4e9ee"
# Okabe and Ito's colour-blind-safe palette, and then Paul Tol's.
COLOURS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #882255 #999933 #332288 #44AA99 #663333".split()  # noqa: SIM905
MARKERS = "osD^v<>ph*"
STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "figure.dpi": 240,
    "text.hinting": "no_hinting",  # so that one layout fits both PNG and PDF
    "text.parse_math": False,  # a head's name is text, whatever it holds
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # spares a search for the title's place at every drawing
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.1,
    "lines.solid_capstyle": "butt",  # or a bar would reach past the end of its interval
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.35,
    "pdf.fonttype": 42,  # journals refuse Type 3
}


class Plot(NamedTuple):
    name: str
    section: str  # of the page
    caption: str
    figure: Figure


class Cast:
    """The heads that the figures show, each in the setting of the circuit that is best on validation."""

    def __init__(self, words: Words) -> None:
        self.words, self.findings, self.results = words, words.findings, words.results
        self.lead = self.findings.best_circuit or self.findings.best_model
        baseline = self.findings.best_baseline
        every = [
            self.results.counterpart(self.lead.variant, v.head) or v for v in self.findings.best_settings
        ]
        every = [v for v in every if not v.spec.is_baseline or (baseline and v.head == baseline.variant.head)]
        main = [variant for variant in every if not variant.spec.derived]
        self.variants: list[Variant] = main if main and len(every) > MOST_LINES else every

        # Circuits get the clearest colours, and then the other heads that are drawn.
        heads = [*self.results.given.controls, *(v.head for v in self.variants), *self.results.heads]
        coloured = dict.fromkeys(head for head in heads if head not in BASELINES)
        self._looks = dict(zip(coloured, zip(cycle(COLOURS), cycle(MARKERS), strict=False), strict=False))

    def line(self, head: str) -> dict[str, Any]:
        if head in BASELINES:
            return {"color": "black", "marker": "_", "linestyle": "-"}
        colour, marker = self._looks[head]
        return {"color": colour, "marker": marker, "linestyle": ":" if split_name(head)[1] else "-"}

    def keys(self, heads: Iterable[str]) -> list[Artist]:
        return [key(head, **self.line(head)) for head in dict.fromkeys(heads)]

    def plot(self, name: str, section: str, figure: Figure, caption: str, *arguments: Any) -> Plot:
        return Plot(
            name.replace("_", "-"), section, self.words.say(f"captions.{caption}", *arguments), figure
        )


def key(label: str, **style: Any) -> Line2D:
    return Line2D([], [], label=label, **style)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most + most // 2 :]}"


def panels(
    titles: Sequence[str],
    height: float,
    xlabel: str,
    ylabel: str,
    keys: Sequence[Artist] = (),
    margins: tuple[float, float] = (0.62, 0.14),
    columns: int = 1,
) -> tuple[Figure, list[Axes]]:
    """Axes of this height over one x axis, with a legend below. Sizes are in inches.

    The margins are fixed, since matplotlib's own layout would take longer than the drawing.
    """
    labels = [shortened(str(handle.get_label()), 46) for handle in keys]
    across = max(int(WIDTH / (0.42 + CHARACTER * max(map(len, labels), default=0))), 1)
    below = 0.45 + 0.16 * ceil(len(keys) / across) + 0.08 * bool(keys)
    above, rows = 0.24 if any(titles) else 0.1, ceil(len(titles) / columns)
    total = below + rows * (height + above)
    figure, pitch = Figure((WIDTH, total)), (WIDTH - sum(margins) + 0.15) / columns
    made: list[Axes] = []
    for place, title in enumerate(titles):
        row, column = divmod(place, columns)
        left, bottom = margins[0] + column * pitch, total - (row + 1) * (height + above)
        box = (left / WIDTH, bottom / total, (pitch - 0.15) / WIDTH, height / total)
        first = made[0] if made else None
        axes = figure.add_axes(box, sharex=first, sharey=first if columns > 1 else None)
        axes.set_title(shortened(title, int((pitch - 0.15) / CHARACTER)))
        axes.yaxis.set_major_locator(MaxNLocator(5 if height > 1.3 else 3, steps=[1, 2, 5, 10]))
        lowest = place >= len(titles) - columns
        axes.tick_params(labelbottom=lowest, labelleft=not column)
        axes.set_xlabel(xlabel * lowest)
        made.append(axes)
    middle = made[(rows - 1) // 2 * columns]
    middle.set_ylabel(ylabel)
    middle.yaxis.set_label_coords(
        -(margins[0] - 0.17) / (pitch - 0.15), 0.5 if rows % 2 else -above / height / 2
    )
    if keys:
        figure.legend(keys, labels, loc="lower center", ncols=across, borderaxespad=0.1)
    return figure, made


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


def count_ticks(axes: Axes, points: Sequence[int]) -> None:
    """Ticks at as many of these sorted whole numbers as fit."""
    transform = axes.xaxis.get_transform()
    place = dict(zip(points, transform.transform(np.array(points, float)), strict=True))
    span = place[points[-1]] - place[points[0]]
    # The ends first, then the points that stand alone, then the round ones.
    preferred = [points[0], points[-1], *(p for p in points if {p - 1, p + 1}.isdisjoint(points))]
    ticks: list[int] = []
    for point in [*preferred, *sorted(points, key=lambda p: -(p & -p))]:
        room = span / (10 if len(points) > 9 or points[-1] > 999 else 16)
        if all(abs(place[point] - place[tick]) > room for tick in ticks):
            ticks.append(point)
    axes.set_xticks(sorted(ticks), [str(tick) for tick in sorted(ticks)])
    pad = 0.05 * span or 1
    axes.set_xlim(
        *transform.inverted().transform(np.array([place[points[0]] - pad, place[points[-1]] + pad]))
    )


def bars(axes: Axes, x: Any, low: Any, high: Any, **style: Any) -> None:
    """Vertical bars as one line with gaps, which is drawn far faster than one line each."""
    ends = np.stack([low, high, np.full(len(x), np.nan)], axis=1).ravel()
    axes.plot(np.repeat(x, 3), ends, linewidth=0.7, **style)


def spread_out[Item](items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most` of them, evenly spaced, with both ends."""
    return [items[index] for index in dict.fromkeys(np.linspace(0, len(items) - 1, most).round().astype(int))]
