"""The report: words, tables, figures, the page and LaTeX. It computes no statistic."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from qtlbench.analysis.report import datafiles, page, terminal
from qtlbench.analysis.report.words import Words
from qtlbench.analysis.settings import ReportInput, ReportSettings
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import arrange

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """What a study found. Each part is made when it is first asked for; only figures load matplotlib."""

    def __init__(self, given: ReportInput, settings: ReportSettings) -> None:
        self.findings = Findings(arrange(given, settings))
        self._words = Words(self.findings)

    @property
    def answer(self) -> str:
        """The report's first words, such as "Yes." or "Not shown."."""
        return self.findings.conclusion.answer

    @property
    def text(self) -> str:
        """The sentences of the report's first screen, as plain text."""
        return terminal.text(self._words)

    @cached_property
    def runs(self) -> pl.DataFrame:
        """A polars frame with a row for each run, as in `runs.parquet`."""
        return datafiles.runs(self.findings)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        """A polars frame with a row for each comparison and metric, as in `verdicts.csv`."""
        return datafiles.verdicts(self._words)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """Each head's mean test scores, at its best width and setting on validation."""
        return datafiles.summary(self.findings)

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """A polars frame for each of the report's CSV files, by name."""
        return datafiles.frames(self._words)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        from qtlbench.analysis.report.figures import plots

        return {plot.name: plot.figure for plot in plots(self._words)}

    def html(self) -> str:
        """The report's first screen as HTML, which is what a notebook shows."""
        return page.first_screen(self._words)

    _repr_html_ = html

    def save(self, folder: str | Path) -> Path:
        """Writes the whole report, in place of an earlier one, and gives the path of its page."""
        from qtlbench.analysis.report.write import save

        return save(self._words, Path(folder).expanduser())

    def __repr__(self) -> str:
        return terminal.plain_summary(self._words)
