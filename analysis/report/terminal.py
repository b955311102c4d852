"""The first screen as plain text, with a short table of scores and one of verdicts."""

from io import StringIO
from itertools import groupby
from pathlib import Path
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qtlbench.analysis.report.formats import label, score, titled
from qtlbench.analysis.report.words import Words
from qtlbench.console import show, stdout


def text(words: Words) -> str:
    answer = f"{words.findings.conclusion.answer} {words.say('opening.reason')}"
    return "\n".join([answer, *_facts(words), *words.items("opening.warnings")]).replace("`", "")


def plain_summary(words: Words) -> str:
    Console(file=(output := StringIO()), width=200, force_jupyter=False).print(_scores(words))
    return f"{text(words).splitlines()[0]}\n{output.getvalue().rstrip()}"


def print_summary(words: Words, page: Path) -> None:
    stdout.print(Text(f"\n{words.say('opening.question')} {words.findings.conclusion.answer}", "bold"))
    for sentence in [words.say("opening.reason"), *_facts(words)]:
        stdout.print(sentence.replace("`", ""))
    for table in (_verdicts(words), _scores(words)):
        if table.rows:
            stdout.print("", table)
    for warning in words.items("opening.warnings"):
        stdout.print(Text(warning.replace("`", ""), "yellow"))
    show(f"Report: {page}")


def _facts(words: Words) -> list[str]:
    return [": ".join(fact) for fact in words.labelled("opening.facts")] + words.items("opening.caveats")


def _scores(words: Words) -> Table:
    metrics = words.results.metrics
    table = _table(
        "head, at its best on validation", ["width", *(f"test {titled(m)}" for m in metrics)], "right"
    )
    for cell in words.findings.chosen:
        means = (score(cell.mean[metric.column], metric) for metric in metrics)
        table.add_row(Text(label(cell.variant)), str(cell.widths[0] or ""), *means)
    return table


def _verdicts(words: Words) -> Table:
    table = _table("circuit", ["against", *(metric.word for metric in words.results.metrics)], "left")
    for question, own in groupby(words.findings.headline, lambda comparison: comparison.question):
        table.add_row(Text(label(question.variant)), Text(question.control), *(c.verdict for c in own))
    return table


def _table(first: str, others: list[str], side: Literal["left", "right"]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(first, overflow="fold")
    for title in others:
        table.add_column(title, justify=side, overflow="fold")
    return table
