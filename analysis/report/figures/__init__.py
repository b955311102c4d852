"""The report's figures. Each is one column of a journal wide, so that it can be read on a phone too."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from textwrap import fill
from typing import NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from qtlbench.analysis.report.figures import circuits, classes, curves, forest, scores
from qtlbench.analysis.report.figures.style import STYLE, Cast, Plot
from qtlbench.analysis.report.formats import OPTIMISTIC
from qtlbench.analysis.report.words import Words


class Picture(NamedTuple):
    name: str
    section: str  # of the page
    caption: str
    inches: tuple[float, float]
    png: bytes
    pdf: bytes


@contextmanager
def _styled() -> Iterator[None]:
    """A user's matplotlibrc must not change a report, nor a missing glyph disturb the terminal."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings(action="ignore"):
        yield


def plots(words: Words) -> list[Plot]:
    cast = Cast(words)
    with _styled():
        made = [plot for module in (forest, scores, classes, curves, circuits) for plot in module.plots(cast)]
        for plot in made if words.results.given.optimistic else ():
            _add_banner(plot.figure, OPTIMISTIC)
    return made


def pictures(words: Words) -> Iterator[Picture]:
    for name, section, caption, figure in plots(words):
        png, pdf = BytesIO(), BytesIO()
        with _styled():
            figure.savefig(png, format="png", pil_kwargs={"compress_level": 4})
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        yield Picture(name, section, caption, tuple(figure.get_size_inches()), png.getvalue(), pdf.getvalue())


def _add_banner(figure: Figure, text: str) -> None:
    """Makes the figure taller, and writes in the new space at its top."""
    width, height = figure.get_size_inches()
    text = fill(text, int(17 * width))
    taller = height + 0.08 + 0.13 * len(text.splitlines())
    for axes in figure.axes:
        left, bottom, across, up = axes.get_position(original=True).bounds
        axes.set_position((left, bottom * height / taller, across, up * height / taller))
    figure.set_figheight(taller)
    figure.text(0.5, 1 - 0.05 / taller, text, ha="center", va="top", color="#a33500", size=7)
