"""The verdict and a short table, in the terminal."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qtlbench.analysis.findings import Findings
from qtlbench.analysis.formats import ranges, score, with_error
from qtlbench.analysis.opening import Opening


def print_summary(findings: Findings, opening: Opening, page: Path) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(Text(f"\n{findings.study.given.name}: did the circuit help? {opening.answer}", "bold"))
    for sentence in [opening.reason, *opening.sentences, *opening.caveats]:
        console.print(sentence.replace("`", ""))

    caption = None if findings.draws_all else "Each head is at the setting that is best on validation."
    table = Table("head", "qubits", box=box.SIMPLE_HEAD, pad_edge=False, caption=caption)
    for title in ("runs", "accuracy, %", "loss"):
        table.add_column(title, justify="right", no_wrap=True)
    columns = ("test_accuracy", "test_loss")
    table.add_row("majority class", "", "", *(score(findings.majority[name], name) for name in columns))
    for group in findings.overall:
        if group.variant in findings.drawn:
            scores = (with_error(group.mean[name], group.se[name], name) for name in columns)
            runs = f"{group.n} ({group.collapsed} collapsed)" if group.collapsed else str(group.n)
            table.add_row(group.variant.label, ranges([q for q in group.widths if q]), runs, *scores)
    console.print(table)
    for warning in opening.warnings:
        console.print(Text(warning, "yellow"))
    console.print(f"Report: {page}", soft_wrap=True)
