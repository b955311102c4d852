"""The sentence or two at the head of each later section. Backticks mark a head's name."""

from collections import Counter, defaultdict

from qtlbench.analysis.report.answer import VERDICTS, names
from qtlbench.analysis.report.formats import listing, score, the_widths
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import ACCURACY, METRICS
from qtlbench.analysis.statistics.trends import ALL_RUNS, INTACT, NO_CROSSOVER, NO_TREND
from qtlbench.analysis.statistics.verdicts import NOT_ENOUGH_DATA, Comparison
from qtlbench.wording import counted

MOST_CROSSOVERS = 4  # told in words; the table has all


def remarks(findings: Findings) -> dict[str, str]:
    return {
        "baselines": _baselines(findings),
        "by_width": _tally(findings.by_width),
        "settings": _tally(findings.settings),
        "trends": _trends(findings),
        "crossovers": _crossovers(findings),
        "cancelling": _cancelling(findings),
    }


def _baselines(findings: Findings) -> str:
    def percent(accuracy: float | None) -> str:
        return f"{score(accuracy, ACCURACY.column)}%"

    majority = findings.majority
    text = f"Always predicting the commonest training class scores {percent(majority[ACCURACY.column])}"
    linear = [group for group in findings.chosen if group.variant.head == "linear"]
    if linear:
        text += f", and `linear`, with no hidden layer, {percent(linear[0].mean[ACCURACY.column])}."
    else:
        text += ". The `linear` baseline has no runs."
    if collapsed := int(findings.study.runs["collapsed"].sum()):
        text += f" The means include {counted(collapsed, 'collapsed run')} (one class predicted throughout)."
    if len(findings.study.heads) > 1 and findings.primary and not findings.shared:
        text += " No width is shared by all heads."
    return text


def _tally(comparisons: list[Comparison]) -> str:
    if not comparisons:
        return ""
    tally = Counter(comparison.verdict for comparison in comparisons)
    parts = [f"{tally[verdict]:,} {verdict}" for verdict in VERDICTS if tally[verdict]]
    return f"Of {counted(len(comparisons), 'comparison')}: {listing(parts)}."


def _trends(findings: Findings) -> str:
    fits = [fit for fit in findings.fits if fit.subset == ALL_RUNS and fit.interval]
    if not fits:
        return "There is not enough data for a trend, which takes two widths, two seeds and scores that vary."
    intact = {(fit.variant, fit.metric): fit.trend for fit in findings.fits if fit.subset == INTACT}
    sentences = []
    for metric in METRICS:
        found = defaultdict(list)
        for fit in fits:
            if fit.metric == metric and fit.trend != NO_TREND:
                holds = intact.get((fit.variant, metric), fit.trend) == fit.trend
                found[fit.trend, holds].append(fit.variant)
        sentences += [
            f"Test {metric.word} {trend} with the width for {names(findings.study, variants)}"
            + ("." if holds else ", but this is not shown without the collapsed runs.")
            for (trend, holds), variants in found.items()
        ]
    return " ".join(
        [
            *sentences,
            f"No {'other ' * bool(sentences)}trend of loss or accuracy with the width is established.",
        ]
    )


def _crossovers(findings: Findings) -> str:
    judged = [crossover for crossover in findings.crossovers if crossover.finding != NOT_ENOUGH_DATA]
    found = [crossover for crossover in judged if crossover.finding != NO_CROSSOVER]
    if not judged:
        return "There is not enough data to look for a crossover."
    if not found:
        return "The data support no crossover: no width at which a quantum head's line passes its control's."
    if len(found) > MOST_CROSSOVERS:
        return f"The data support {len(found)} crossovers of {len(judged)} possible; the table lists them."
    return " ".join(
        f"On {crossover.metric.word}, {names(findings.study, [crossover.question.variant])} crosses "
        f"`{crossover.question.control}` at {crossover.qubits:.1f} qubits ({crossover.reach}), and is "
        + crossover.finding
        + ("." if crossover.subset == INTACT else ", by the widths up to 18 alone.")
        for crossover in found
    )


def _cancelling(findings: Findings) -> str:
    widths = defaultdict(set)
    for variant in findings.study.variants:
        for qubits in variant.cancelling_widths:
            widths[variant.spec.depth].add(qubits)
    if not widths:
        return ""
    places = listing(f"depth {depth} ({the_widths(sorted(own))})" for depth, own in sorted(widths.items()))
    return (
        f"The CNOT layers multiply to the identity at {places}. With small initial angles, such a circuit "
        "starts as its encoding alone."
    )
