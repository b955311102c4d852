"""Tables of intervals: verdicts, and lines against the width."""

from collections.abc import Sequence

from qtlbench.analysis.report.datafiles import against
from qtlbench.analysis.report.formats import bounds, number, ranges, score
from qtlbench.analysis.report.tables.text import Columns, TextTable, name_columns, scoring_columns, tabulate
from qtlbench.analysis.report.words import Words
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.trends import ALL_RUNS, NARROW, THESIS_WIDTH, Crossover, Fit
from qtlbench.analysis.statistics.verdicts import NOT_ENOUGH_DATA, Comparison
from qtlbench.heads.catalogue import MAX_QUBITS


def verdicts(words: Words) -> dict[str, TextTable]:
    findings, results = words.findings, words.results
    naming = name_columns(results, lambda c: c.question.variant)

    def table(file: str, comparisons: Sequence[Comparison], names: Columns = naming) -> TextTable:
        return tabulate(
            file,
            comparisons,
            {
                **names,
                "against": lambda c: against(c.question),
                "widths": lambda c: ranges([qubits for qubits in c.widths if qubits]),
                "score": lambda c: c.metric.word,
            },
            {
                "difference": lambda c: score(c.difference, c.metric, "+"),
                "95% interval": lambda c: bounds(c.interval, c.metric),
                "detectable": lambda c: c.would_help and score(c.interval.detectable, c.metric),
            },
            {
                "verdict": lambda c: c.verdict,
                "would help": lambda c: c.would_help,
                "note": lambda c: "; ".join(words.items("notes.comparison", c)),
            },
        )

    scoring = scoring_columns(lambda c: c.question.variant, "noise" in results.axes)
    by_backbone = [comparison for comparison in findings.settings if comparison.question.role == "backbone"]
    others = [comparison for comparison in findings.settings if comparison.question.role != "backbone"]
    return {
        "verdicts": table("verdicts", findings.primary),
        "verdicts-by-width": table("verdicts", findings.further_widths),
        "parts": table(
            "parts", findings.parts, {"part": lambda c: words.say("notes.part", c.question), **naming}
        ),
        "settings": table("settings", others),
        "backbones": table("settings", by_backbone),
        "evaluation-verdicts": table("evaluation-verdicts", findings.rescored, {**naming, **scoring}),
    }


def trends(findings: Findings) -> dict[str, TextTable]:
    def slope(fit: Fit, value: float | None, sign: str = "+") -> str:
        return score(value, fit.metric, sign, digits=5)

    def published(fit: Fit) -> str | None:
        line = findings.published and findings.published.line(fit.variant, fit.metric)
        like_theirs = NARROW if fit.variant.widths[-1] > THESIS_WIDTH else ALL_RUNS
        return slope(fit, line.slope) if line and fit.subset == like_theirs else None

    def p_value(fit: Fit) -> str | None:
        p = fit.line and fit.line.p_value
        return None if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"

    def reach(crossover: Crossover) -> str | None:
        low, high = number(crossover.low, ".1f"), number(crossover.high, ".1f")
        return f"{low or 'under 1'} to {high or f'over {MAX_QUBITS:,}'}" if crossover.qubits else None

    results = findings.results
    named = {**name_columns(results, lambda item: item.variant), "score": lambda item: item.metric.word}
    lines: Columns = {
        "intercept": lambda fit: score(fit.line.intercept, fit.metric),
        "slope": lambda fit: slope(fit, fit.line.slope),
        "s.e.": lambda fit: slope(fit, fit.line.slope_se, ""),
        "p": p_value,
        "95% interval": lambda fit: bounds(fit.interval, fit.metric, digits=5),
        "published slope": published,
    }
    over = {**named, "over": lambda fit: None if fit.subset == ALL_RUNS else fit.subset}
    return {
        name: tabulate(
            name,
            [fit for fit in findings.fits if fit.line and (fit.subset == ALL_RUNS) == (name == "fits")],
            over,
            lines,
            {"trend": lambda fit: fit.trend},
        )
        for name in ("fits", "fits-subsets")
    } | {
        "extrapolations": tabulate(
            "extrapolations",
            findings.extrapolations,
            {**named, "qubits": lambda point: point.qubits},
            {
                "predicted": lambda point: score(point.predicted, point.metric),
                "measured": lambda point: score(point.measured, point.metric),
                "difference": lambda point: score(point.measured - point.predicted, point.metric, "+"),
                "95% interval": lambda point: bounds(point.interval, point.metric),
            },
        ),
        "crossovers": tabulate(
            "crossovers",
            [crossover for crossover in findings.crossovers if crossover.finding != NOT_ENOUGH_DATA],
            {
                **name_columns(results, lambda crossover: crossover.question.variant),
                "against": lambda crossover: crossover.question.control,
                "score": lambda crossover: crossover.metric.word,
                "over": lambda crossover: crossover.subset,
            },
            {"crossover": lambda crossover: number(crossover.qubits, ".1f"), "95% interval": reach},
            {"finding": lambda crossover: crossover.finding},
        ),
    }
