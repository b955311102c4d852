"""From the verdicts to the study's answer, and from the runs to what should qualify it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from qtlbench.analysis.statistics.questions import CONTROL
from qtlbench.analysis.statistics.results import Results, Variant
from qtlbench.analysis.statistics.verdicts import BETTER, INCONCLUSIVE, WORSE, Comparison
from qtlbench.heads.catalogue import BASELINES
from qtlbench.heads.training.metrics import Metric

YES, PERHAPS, IN_PART, NO, NOT_SHOWN = "Yes.", "Perhaps.", "In part.", "No.", "Not shown."
NO_ANSWER = "Not enough data."
MANY = 0.25  # of the runs: past this, the training settings are at fault, and not the odd run
OFTEN = 2 / 3  # of a head's runs


class Standing(NamedTuple):
    """One circuit on one metric, against all its controls."""

    variant: Variant
    metric: Metric
    comparisons: list[Comparison]

    @property
    def wins(self) -> bool:
        return all(comparison.verdict == BETTER for comparison in self.comparisons)

    @property
    def closest(self) -> Comparison:
        """Against the control that leaves the least room for a gain."""
        return min(self.comparisons, key=lambda comparison: comparison.largest_gain)


def standings(comparisons: Iterable[Comparison]) -> list[Standing]:
    groups = defaultdict(list)
    for c in comparisons:
        if c.question.role == CONTROL:
            groups[c.question.variant, c.metric, c.question.qubits].append(c)
    return [Standing(variant, metric, own) for (variant, metric, _), own in groups.items()]


class Conclusion(NamedTuple):
    answer: str
    wins: dict[Metric, list[Variant]]  # those that beat every control
    losses: list[Comparison]  # of these winners, to a control on another metric or to the best baseline
    unmatched: list[Variant]  # their input layer is larger than a control's, and they have no twin
    settled: list[Variant]  # for which a gain past the margin is ruled out on every metric
    gains: list[Comparison]  # on each metric: the largest that was found, or else that is not ruled out
    against_baseline: list[Comparison]


def conclude(results: Results, primary: list[Comparison]) -> Conclusion:
    every = standings(primary)
    circuits = list(dict.fromkeys(standing.variant for standing in every))
    wins = {
        m: won for m in results.metrics if (won := [s.variant for s in every if s.metric == m and s.wins])
    }
    winners = {variant for won in wins.values() for variant in won}
    losses = [c for c in primary if c.question.variant in winners and c.verdict == WORSE]
    twinned = {c.question.variant for c in primary if c.question.part == "twin"}
    larger = {c.question.variant for c in primary if c.larger_input} - twinned
    open_ones = {s.variant for s in every if s.closest.largest_gain > results.margin(s.metric)}

    if not any(comparison.interval for comparison in primary):
        answer = NO_ANSWER
    elif winners - larger - {c.question.variant for c in losses}:
        answer = YES
    elif winners:
        answer = PERHAPS if winners <= larger else IN_PART
    else:
        answer = NO if every and not open_ones else NOT_SHOWN

    gains = []
    for metric in wins or results.metrics:
        closest = [
            s.closest for s in every if s.metric == metric and s.closest.interval and s.wins == bool(wins)
        ]
        gains += [max(closest, key=lambda comparison: comparison.largest_gain)] if closest else []
    return Conclusion(
        answer,
        wins,
        losses,
        [variant for variant in circuits if variant in larger],
        [variant for variant in circuits if variant not in open_ones],
        gains,
        [comparison for comparison in primary if comparison.question.control in BASELINES],
    )


def hidden_wins(primary: list[Comparison], by_width: list[Comparison]) -> list[Comparison]:
    """Gains at some widths, which the mean over all of them hides."""
    overall = {(s.variant, s.metric): s for s in standings(primary) if not s.wins}
    return [
        s.closest
        for s in standings(by_width)
        if (pooled := overall.get((s.variant, s.metric)))
        and s.wins
        and len(s.comparisons) == len(pooled.comparisons)
    ]


def what_would_help(primary: list[Comparison]) -> str | None:
    """The commonest cure of the inconclusive verdicts, of which a withheld `better` comes first."""
    open_ones = [comparison for comparison in primary if comparison.verdict == INCONCLUSIVE]
    cures = Counter(c.would_help for c in [c for c in open_ones if c.withheld] or open_ones)
    return cures.most_common(1)[0][0] if cures else None


class Health(NamedTuple):
    """How training went. The dictionaries count runs by head."""

    collapsed: dict[str, int]
    unconverged: dict[str, int]  # they met the cap
    still_improving: dict[str, int]  # their epochs were fixed, and the last was the best
    edges: dict[str, list[str]]  # an edge of the candidates, and the heads that keep choosing it
    many_collapsed: bool
    many_unconverged: bool
    unchecked: int


def training_health(results: Results) -> Health:
    runs = results.runs

    def by_head(condition: pl.Expr) -> dict[str, int]:
        return dict(Counter(runs.filter(condition)["head"]))

    losses = pl.col("validation_loss").list
    improving = (losses.len() > 1) & (losses.arg_min() == losses.len() - 1)
    totals, edges = Counter(runs["head"]), defaultdict(list)
    for (head, edge), count in Counter(runs.select("head", "on_edge").drop_nulls().rows()).items():
        if count > OFTEN * totals[head]:
            edges[edge].append(head)
    return Health(
        by_head(pl.col("collapsed")),
        by_head(pl.col("converged").not_()),
        by_head(pl.col("converged").is_null() & improving),
        dict(edges),
        runs["collapsed"].sum() > MANY * len(runs),
        runs["converged"].not_().sum() > MANY * len(runs),
        int(runs["unchecked"].sum()),
    )
