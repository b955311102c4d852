"""The tables as a reader sees them. Each has a title and a caption of its name in the templates."""

from qtlbench.analysis.report.tables import comparisons, scores
from qtlbench.analysis.report.tables.text import TextTable
from qtlbench.analysis.report.words import Words


def text_tables(words: Words) -> dict[str, TextTable]:
    """Those that have rows, by name."""
    findings = words.findings
    made = comparisons.verdicts(words) | scores.means(words) | comparisons.trends(findings)
    made |= scores.published(findings) | scores.inventory(findings)
    return {name: table for name, table in made.items() if table.rows}
