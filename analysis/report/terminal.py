"""The verdict and a short table, in the terminal."""

from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from qtlbench.analysis.report.answer import Opening
from qtlbench.analysis.report.formats import score, with_error
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.console import stdout


def print_summary(findings: Findings, opening: Opening, page: Path) -> None:
    stdout.print(Text(f"\n{findings.study.given.name}: did the circuit help? {opening.answer}", "bold"))
    for sentence in [opening.reason, *opening.sentences, *opening.caveats]:
        stdout.print(sentence.replace("`", ""))

    groups = [group for group in findings.overall if group.variant in findings.drawn]
    columns = ("test_accuracy", "test_loss")
    caption = "Test scores over all widths: mean ± standard error." + findings.setting_note
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, caption=caption, caption_justify="left"
    )
    table.add_column("head", overflow="fold")
    for title in ("accuracy, %", "loss", "runs", "collapsed"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_row("majority class", *(score(findings.majority[name], name) for name in columns))
    for group in groups:
        scores = (with_error(group.mean[name], group.se[name], name) for name in columns)
        table.add_row(group.variant.label, *scores, str(group.n), str(group.collapsed))
    stdout.print()
    stdout.print(table)
    for warning in opening.warnings:
        stdout.print(Text(warning, "yellow"))
    stdout.print(f"Report: {page}", soft_wrap=True)
