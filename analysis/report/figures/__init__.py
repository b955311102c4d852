"""The report's figures, each written as PDF and PNG."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from qtlbench.analysis.report.figures import circuits, curves, depths, forest, widths
from qtlbench.analysis.report.figures.style import STYLE, Plot
from qtlbench.analysis.report.formats import OPTIMISTIC
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import METRICS


class Picture(NamedTuple):
    caption: str
    png: bytes
    inches: tuple[float, float]


def write_figures(findings: Findings, folder: Path) -> Iterator[tuple[str, Picture]]:
    """Yields each figure's name and picture once its files are written."""
    folder.mkdir()
    # A user's matplotlibrc must not change a report, nor a glyph that the font lacks disturb the terminal.
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings(action="ignore"):
        for plot in filter(None, _plots(findings)):
            figure = plot.figure
            if engine := figure.get_layout_engine():
                engine.execute(figure)  # once, for both formats
                figure.set_layout_engine(None)
            if findings.study.given.optimistic:
                _add_banner(figure, OPTIMISTIC)
            png = folder / f"{plot.name}.png"
            figure.savefig(png, pil_kwargs={"compress_level": 3})
            figure.savefig(png.with_suffix(".pdf"), metadata={"CreationDate": None})
            yield plot.name, Picture(plot.caption, png.read_bytes(), tuple(figure.get_size_inches()))


def _plots(findings: Findings) -> Iterator[Plot | None]:
    for draw in (forest.verdict, forest.verdict_by_width, forest.parts, widths.time):
        yield draw(findings)
    for metric in METRICS:
        yield widths.scores(findings, metric)
        yield depths.scores(findings, metric)
    for draw in (curves.by_head, curves.by_width, curves.at_widths):
        yield draw(findings)
    yield from circuits.drawings(findings)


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
