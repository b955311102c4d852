"""The few plain sentences with which the page and the terminal open. Backticks mark a head's name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from qtlbench.analysis.datafiles import is_unchecked
from qtlbench.analysis.findings import Findings
from qtlbench.analysis.formats import OPTIMISTIC, amount, count, listing, ranges
from qtlbench.analysis.study import ACCURACY, LOSS, METRICS, Metric, Study, Variant
from qtlbench.analysis.verdicts import BETTER, EQUIVALENT, INCONCLUSIVE, NOT_ENOUGH_DATA, WORSE, Comparison

VERDICTS = (BETTER, EQUIVALENT, WORSE, INCONCLUSIVE, NOT_ENOUGH_DATA)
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
    controls = dict.fromkeys(comparison.question.control for comparison in judged)
    sentences = [_against(study, control, judged) for control in controls] + _power(judged)
    return Opening(*_answer(findings), sentences, _caveats(findings) if judged else [], _warnings(study))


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
        return "Not enough data.", f"No comparison can be made: {listing(causes)}."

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
    margins = " or ".join(amount(study.margin(metric), metric) for metric in METRICS)
    if all(said & {EQUIVALENT, WORSE} for said in verdicts.values()):
        return (
            "No.",
            f"For every quantum head, a gain of more than {margins} over all its controls is ruled out.",
        )
    return (
        "Not shown.",
        "No quantum head was found better than all its controls, though a gain is not ruled out.",
    )


def _against(study: Study, control: str, judged: list[Comparison]) -> str:
    def outcome(metric: Metric) -> str:
        own = [c for c in judged if c.question.control == control and c.metric == metric]
        groups = {said: [c.question.variant for c in own if c.verdict == said] for said in VERDICTS}
        groups = {said: variants for said, variants in groups.items() if variants}
        if len(groups) == 1 and len({c.question.variant.head for c in own}) > 2:
            return f"{own[0].verdict} for every head compared"
        return "; ".join(f"{said} for {names(study, variants)}" for said, variants in groups.items())

    accuracy, loss = map(outcome, METRICS)
    if accuracy == loss:
        return f"Against `{control}`, accuracy and loss are {accuracy}."
    return f"Against `{control}`, accuracy is {accuracy}. Loss is {loss}."


def _power(judged: list[Comparison]) -> list[str]:
    open_ones = [c for c in judged if c.verdict == INCONCLUSIVE and not c.withheld]
    sizes = []
    for metric in METRICS:
        detectable = [c.interval.detectable for c in open_ones if c.metric == metric and c.interval]
        if detectable:
            least, most = amount(min(detectable), metric), amount(max(detectable), metric)
            sizes.append(most if least == most else f"{least.split()[0]} to {most}")
    if not sizes:
        return []
    ((cure, _),) = Counter(comparison.would_help for comparison in open_ones).most_common(1)
    return [
        f"Where it is inconclusive, the study could have detected {' or '.join(sizes)}; "
        f"{cure} would help most."
    ]


def _caveats(findings: Findings) -> list[str]:
    study, primary = findings.study, findings.primary
    caveats = []
    if larger := [c.question.variant for c in primary if c.larger_input]:
        caveats.append(
            f"The input layer of {names(study, larger)} is larger than the controls', so a gain there "
            "need not come from the circuit."
        )
    for control in dict.fromkeys(c.question.control for c in primary if c.collapsed_widths):
        own = [c for c in primary if c.question.control == control]
        widths = sorted({qubits for c in own for qubits in c.collapsed_widths})
        caveats.append(
            f"Runs of `{control}` collapsed to one class at width {ranges(widths)}. No head is called "
            "better than it unless that also holds at the other widths alone."
        )
    for cause in dict.fromkeys(c.obstacle for c in primary if c.obstacle):
        lacking = [c.question.variant for c in primary if c.obstacle == cause]
        caveats.append(f"Not enough data for a verdict on {names(study, lacking)}: {cause}.")
    if lone := sorted({qubits for c in primary for qubits in c.lone_widths}):
        partial = names(study, [c.question.variant for c in primary if c.lone_widths])
        caveats.append(f"Cells of {partial} that have one seed (width {ranges(lone)}) are left out here.")
    return caveats


def _warnings(study: Study) -> list[str]:
    given = study.given
    warnings = [OPTIMISTIC] if given.optimistic else []
    if given.missing or given.failures:
        missing = max(given.missing, len(given.failures))
        failed = f", of which {len(given.failures):,} failed" if given.failures else ""
        warnings.append(
            f"Partial sweep: {missing:,} of {count(missing + len(study.runs), 'run')} missing{failed}."
        )
    if unchecked := study.runs.select(is_unchecked(study).sum()).item():
        warnings.append(
            f"Unchecked: {count(unchecked, 'quantum run')} could not be recomputed on lightning.qubit."
        )
    return warnings
