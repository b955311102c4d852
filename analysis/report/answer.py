"""The few plain sentences with which the page and the terminal open. Backticks mark a head's name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from qtlbench.analysis.report.formats import OPTIMISTIC, amount, listing, the_widths
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import ACCURACY, LOSS, METRICS, Metric, Study, Variant
from qtlbench.analysis.statistics.verdicts import (
    BETTER,
    EQUIVALENT,
    INCONCLUSIVE,
    NOT_ENOUGH_DATA,
    WORSE,
    Comparison,
)
from qtlbench.wording import counted

VERDICTS = (BETTER, EQUIVALENT, WORSE, INCONCLUSIVE, NOT_ENOUGH_DATA)
MANY_COLLAPSED = 0.25  # of the runs: past this, the training settings are at fault, not the odd dead unit
MOST_NAMED = 3  # variants of one head; more are counted


@dataclass(frozen=True)
class Opening:
    answer: str
    reason: str
    sentences: list[str]
    caveats: list[str]  # on the verdict
    warnings: list[str]  # on the whole report


def opening(findings: Findings) -> Opening:
    study = findings.study
    judged = [comparison for comparison in findings.primary if comparison.interval]
    alike = defaultdict(list)
    for control in dict.fromkeys(comparison.question.control for comparison in judged):
        alike[_outcome(study, control, judged)].append(f"`{control}`")
    sentences = [f"Against {listing(controls)}, {outcome}." for outcome, controls in alike.items()]
    return Opening(
        *_answer(findings), sentences + _power(judged), _caveats(findings) if judged else [], _warnings(study)
    )


def names(study: Study, variants: Iterable[Variant]) -> str:
    by_head = defaultdict(list)
    for variant in dict.fromkeys(variants):
        by_head[variant.head].append(variant)
    words = []
    for head, own in by_head.items():
        settings = len(study.of(head))
        if len(own) == settings:
            words.append(f"`{head}`" + (f" (all {settings} settings)" if settings > MOST_NAMED else ""))
        elif len(own) == 1 or settings <= MOST_NAMED:
            words.append(f"`{head}` ({'; '.join(variant.detail for variant in own)})")
        else:
            words.append(f"`{head}` ({len(own)} of {settings} settings)")
    return listing(words)


def _answer(findings: Findings) -> tuple[str, str]:
    study, primary = findings.study, findings.primary
    if not primary:
        return "Not enough data.", "No head that has a control, such as `ry`, has a stored run."
    if not any(comparison.interval for comparison in primary):
        causes = dict.fromkeys(comparison.obstacle for comparison in primary)
        return "Not enough data.", f"No comparison can be made: {'; '.join(causes)}."

    verdicts: dict[tuple[Variant, Metric], set[str]] = defaultdict(set)
    for comparison in primary:
        verdicts[comparison.question.variant, comparison.metric].add(comparison.verdict)
    wins = {m: [v for (v, on), said in verdicts.items() if on == m and said == {BETTER}] for m in METRICS}
    winners = wins[ACCURACY] + wins[LOSS]
    if winners:
        groups = {"accuracy and loss": winners} if wins[ACCURACY] == wins[LOSS] else None
        groups = groups or {metric.word: won for metric, won in wins.items() if won}
        reason = "; ".join(f"{names(study, won)} beat every control on {on}" for on, won in groups.items())
        larger = {comparison.question.variant for comparison in primary if comparison.larger_input}
        if set(winners) <= larger:
            return "Perhaps.", f"{reason}, but with a larger input layer, which may be the cause."
        if all(any(WORSE in verdicts[winner, metric] for metric in METRICS) for winner in winners):
            return "In part.", f"{reason}, but lost to a control on the other score."
        return "Yes.", f"{reason}."

    bounded = {(c.question.variant, c.metric) for c in primary if _rules_out_a_gain(study, c)}
    variants = dict.fromkeys(variant for variant, _ in verdicts)
    settled = [variant for variant in variants if all((variant, metric) in bounded for metric in METRICS)]
    margins = " and ".join(amount(study.margin(metric), metric) for metric in METRICS)
    matched = f"matched or beaten by a control, to within {margins}."
    if len(settled) == len(variants):
        return "No.", f"Over all widths, every quantum head is {matched}"
    reason = "No quantum head was shown to beat all its controls"
    if settled:
        return "Not shown.", f"{reason}. {names(study, settled)} {'are' if settled[1:] else 'is'} {matched}"
    return "Not shown.", f"{reason}, but a gain is not ruled out."


def _rules_out_a_gain(study: Study, comparison: Comparison) -> bool:
    """Whether even the interval's kinder end is within the margin."""
    interval, metric = comparison.interval, comparison.metric
    return bool(interval and (interval.high if metric.sign > 0 else -interval.low) <= study.margin(metric))


def _outcome(study: Study, control: str, judged: list[Comparison]) -> str:
    own = [comparison for comparison in judged if comparison.question.control == control]
    variants = dict.fromkeys(comparison.question.variant for comparison in own)
    tallied = max(Counter(variant.head for variant in variants).values()) > MOST_NAMED

    def outcome(metric: Metric) -> str:
        groups = {
            v: [c.question.variant for c in own if (c.verdict, c.metric) == (v, metric)] for v in VERDICTS
        }
        groups = {verdict: group for verdict, group in groups.items() if group}
        if tallied:
            every = "all " if len(groups) == 1 and len(*groups.values()) == len(variants) else ""
            return listing(f"{verdict} in {every}{len(group)}" for verdict, group in groups.items())
        if len(groups) == 1 and len(variants) > 2:
            return f"{next(iter(groups))} for every head compared"
        return "; ".join(f"{verdict} for {names(study, group)}" for verdict, group in groups.items())

    start = ""
    if tallied:
        heads = listing(dict.fromkeys(f"`{variant.head}`" for variant in variants))
        start = f"over {len(variants)} settings of {heads}, "
    accuracy, loss = map(outcome, METRICS)
    if accuracy == loss:
        return f"{start}accuracy and loss are {accuracy}"
    return f"{start}accuracy is {accuracy}. Loss is {loss}"


def _power(judged: list[Comparison]) -> list[str]:
    open_ones = [c for c in judged if c.verdict == INCONCLUSIVE and not c.withheld]
    sizes = []
    for metric in METRICS:
        detectable = [c.interval.detectable for c in open_ones if c.metric == metric and c.interval]
        if detectable:
            least, most = amount(min(detectable), metric), amount(max(detectable), metric)
            if metric == ACCURACY and max(detectable) >= 1:
                sizes.append(f"{least} at best" if min(detectable) < 1 else "none in accuracy")
            else:
                sizes.append(most if least == most else f"{least.split()[0]} to {most}")
    if not sizes:
        return []
    ((cure, _),) = Counter(comparison.would_help for comparison in open_ones).most_common(1)
    return [
        "Where it is inconclusive, the smallest difference that the study could have detected is "
        f"{', and '.join(sizes)}; {cure} would help most."
    ]


def _linear_is_ahead(findings: Findings) -> list[str]:
    """`linear` is no control, but beating the controls means little where it beats every circuit."""
    accuracy = {group.variant: group.mean[ACCURACY.column] or 0.0 for group in findings.chosen}
    linear = max((value for variant, value in accuracy.items() if variant.head == "linear"), default=0.0)
    quantum = max(value for variant, value in accuracy.items() if variant.spec.is_quantum)
    if linear - quantum <= findings.study.margin(ACCURACY):
        return []
    return [
        f"`linear`, with no hidden layer, averages {amount(linear - quantum, ACCURACY)} more than any "
        "quantum head at its best width on validation."
    ]


def _wins_by_width(findings: Findings) -> list[str]:
    """A gain at some widths, which the mean over all of them hides."""
    overall = {(c.question.variant, c.metric) for c in findings.primary if c.verdict != BETTER}
    beaten = Counter(
        (c.question.variant, c.metric, c.question.qubits or 0)
        for c in findings.by_width
        if c.verdict == BETTER
    )
    wins = [
        (variant, qubits)
        for (variant, metric, qubits), controls in beaten.items()
        if controls == len(variant.spec.kind.controls) and (variant, metric) in overall
    ]
    if not wins:
        return []
    heads, widths = names(findings.study, [variant for variant, _ in wins]), sorted({q for _, q in wins})
    return [f"In the secondary comparisons by width, {heads} beat every control at {the_widths(widths)}."]


def _caveats(findings: Findings) -> list[str]:
    study, primary = findings.study, findings.primary
    caveats = _linear_is_ahead(findings) + _wins_by_width(findings)
    if larger := [c.question.variant for c in primary if c.larger_input]:
        caveats.append(
            f"The input layer of {names(study, larger)} is larger than the controls', so a gain there "
            "need not come from the circuit."
        )
    for control in dict.fromkeys(c.question.control for c in primary if c.collapsed_widths):
        own = [c for c in primary if c.question.control == control]
        widths = sorted({qubits for c in own for qubits in c.collapsed_widths})
        changed = defaultdict(list)
        for c in own:
            if c.intact and c.intact_verdict != c.verdict:
                changed[c.intact_verdict, c.metric].append(c.question.variant)
        changes = [
            f"{on.word} is {verdict} for {names(study, group)}" for (verdict, on), group in changed.items()
        ]
        caveats.append(
            f"Runs of `{control}` collapsed to one class at {the_widths(widths)}; beating those does not "
            f"count as “better”." + (f" Over the other widths, {'; '.join(changes)}." if changes else "")
        )
    causes = defaultdict(list)
    for cause in dict.fromkeys(c.obstacle for c in primary if c.obstacle):
        causes[names(study, [c.question.variant for c in primary if c.obstacle == cause])].append(cause)
    caveats += [f"Not enough data for a verdict on {heads}: {listing(why)}." for heads, why in causes.items()]
    if lone := sorted({qubits for c in primary for qubits in c.lone_widths}):
        partial = names(study, [c.question.variant for c in primary if c.lone_widths])
        caveats.append(f"Cells of {partial} that have one seed ({the_widths(lone)}) are left out here.")
    return caveats


def _warnings(study: Study) -> list[str]:
    given = study.given
    warnings = [OPTIMISTIC] if given.optimistic else []
    if given.missing or given.failures:
        missing = max(given.missing, len(given.failures))
        failed = f", of which {len(given.failures):,} failed" if given.failures else ""
        warnings.append(
            f"Partial sweep: {missing:,} of {counted(missing + len(study.runs), 'run')} missing{failed}."
        )
    if (collapsed := int(study.runs["collapsed"].sum())) > MANY_COLLAPSED * len(study.runs):
        warnings.append(
            f"{collapsed:,} of {counted(len(study.runs), 'run')} collapsed: they predict one class "
            "throughout. Before reading a verdict, try more epochs, another learning rate, or "
            "`data.balance = true`."
        )
    if unchecked := int(study.runs["unchecked"].sum()):
        warnings.append(
            f"Unchecked: {counted(unchecked, 'quantum run')} could not be recomputed on lightning.qubit."
        )
    return warnings
