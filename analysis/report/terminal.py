"""The first screen as plain text, with a short table of scores and one of verdicts."""

from collections.abc import Callable, Iterable
from io import StringIO
from itertools import groupby
from pathlib import Path
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qtlbench.analysis.report.formats import detail, label, score, titled
from qtlbench.analysis.report.words import Words
from qtlbench.analysis.statistics.results import Variant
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
    metrics, chosen = words.results.metrics, words.findings.chosen
    table = _table(
        "head, at its best on validation", ["width", *(f"test {titled(m)}" for m in metrics)], "right"
    )
    name = _namer(table, (cell.variant for cell in chosen))
    for cell in chosen:
        means = (score(cell.mean[metric.column], metric) for metric in metrics)
        table.add_row(Text(name(cell.variant)), str(cell.widths[0] or ""), *means)
    return table


def _verdicts(words: Words) -> Table:
    table = _table("circuit", ["against", *(metric.word for metric in words.results.metrics)], "left")
    headline = words.findings.headline
    name = _namer(table, (comparison.question.variant for comparison in headline))
    for question, own in groupby(headline, lambda comparison: comparison.question):
        control = question.control.removeprefix(f"{question.variant.head}-")  # so that a row fits on a line
        table.add_row(Text(name(question.variant)), Text(control), *(c.verdict for c in own))
    if len(headline) < len(words.findings.primary):
        table.caption = Text("Each circuit is at its best setting on validation. The page has the others.")
    return table


def _namer(table: Table, variants: Iterable[Variant]) -> Callable[[Variant], str]:
    """A setting that the rows share becomes the table's title, so that each row fits on a line."""
    details = set(filter(None, map(detail, variants)))
    if len(details) != 1:
        return label
    table.title = Text(f"With {details.pop()}, where that applies:")
    return lambda variant: variant.head


def _table(first: str, others: list[str], side: Literal["left", "right"]) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, title_justify="left", caption_justify="left"
    )
    table.add_column(first, overflow="fold")
    for title in others:
        table.add_column(title, justify=side, overflow="fold")
    return table
