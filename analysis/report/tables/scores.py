"""Tables of means and counts."""

from collections.abc import Iterable
from itertools import groupby

from qtlbench.analysis.report.formats import duration, number, ranges, score, titled, with_error
from qtlbench.analysis.report.tables.text import (
    Cell,
    Columns,
    TextTable,
    name_columns,
    scoring_columns,
    tabulate,
)
from qtlbench.analysis.report.words import Words
from qtlbench.analysis.statistics.classes import row_shares
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.published import Match
from qtlbench.analysis.statistics.results import Results, Variant
from qtlbench.heads.catalogue import ParameterCounts
from qtlbench.heads.training.metrics import ACCURACY, F1, LOSS, METRICS, Metric


def _mean(metric: Metric, column: str = "", sign: str = "") -> Cell:
    column = column or metric.column
    return lambda group: with_error(group.mean[column], group.se[column], metric, sign)


def _scores(metrics: Iterable[Metric]) -> Columns:
    return {titled(metric): _mean(metric) for metric in metrics}


def _names(results: Results, widths: str = "widths") -> Columns:
    naming = name_columns(results, lambda group: group.variant)
    return {**naming, widths: lambda group: ranges([qubits for qubits in group.widths if qubits])}


_COUNTS: Columns = {
    "runs": lambda group: group.n,
    "collapsed": lambda group: group.collapsed or None,
    "not converged": lambda group: group.unconverged or None,
}


def best(findings: Findings) -> TextTable:
    results = findings.results
    validation = {"validation, %": lambda group: score(group.mean["kept_accuracy"], ACCURACY)}
    columns = {**_scores(results.metrics), **validation, **_COUNTS}
    return tabulate("best", findings.chosen, _names(results, "width"), columns)


def means(words: Words) -> dict[str, TextTable]:
    findings, results = words.findings, words.results
    naming, of_cell = _names(results), _names(results, "width")
    every = {**_scores(dict.fromkeys([*results.metrics, *METRICS.values()])), **_COUNTS}
    same = [group.n for group in findings.shared] == [g.n for g in findings.overall if g.variant.has_width]
    moved = {
        "angles moved, rad": _mean(LOSS, "angle_shift"),
        "reset: accuracy, points": _mean(ACCURACY, "reset_accuracy", "+"),
        "reset: loss": _mean(LOSS, "reset_loss", "+"),
    }
    costs = {
        "kept epoch": lambda g: None if g.variant.spec.is_baseline else number(g.mean["best_epoch"], ".0f"),
        "time": lambda group: duration(group.mean["seconds"]),
    }
    circuits = [cell for cell in findings.cells if cell.variant.spec.is_quantum and findings.rescored_cells]
    scored = sorted(
        circuits + findings.rescored_cells,
        key=lambda cell: (results.heads.index(cell.variant.head), cell.widths, cell.variant.runs["noise"][0]),
    )
    scoring = scoring_columns(lambda cell: cell.variant, "noise" in results.axes)
    return {
        "best": best(findings),
        "overall": tabulate("overall", findings.overall, naming, every),
        "shared": tabulate("overall", [] if same else findings.shared, naming, every),
        "summary": tabulate(
            "summary",
            findings.cells,
            of_cell,
            {**_scores(results.metrics), **_COUNTS, **costs},
            {"note": lambda cell: "; ".join(words.items("notes.cell", cell))},
        ),
        "evaluations": tabulate("evaluations", scored, {**of_cell, **scoring}, _scores(results.metrics)),
        "angles": tabulate("angles", findings.moved, naming, moved),
    }


def published(findings: Findings) -> dict[str, TextTable]:
    results, paper = findings.results, findings.published
    if not paper:
        return {}
    return {
        "published": _beside(results, paper.match_overall(results)),
        "published-by-width": _beside(results, paper.match_cells(findings.cells)),
    }


def _beside(results: Results, matches: list[Match]) -> TextTable:
    accuracies = [match.theirs["accuracy"] for match in matches]
    digits = 3 if all(accuracy == round(accuracy, 3) for accuracy in accuracies) else 4  # the paper's own

    def pair(metric: Metric) -> Columns:
        name, column = metric.name, metric.column
        return {
            titled(metric): lambda m: (
                m.theirs.get(name) and with_error(m.ours.mean[column], m.ours.se[column], metric, "", digits)
            ),
            f"published {metric.word}": lambda m: with_error(
                m.theirs.get(name), m.theirs.get(f"{name}_se"), metric, "", digits
            ),
        }

    names = {
        **name_columns(results, lambda match: match.ours.variant),
        "widths": lambda match: ranges([qubits for qubits in match.ours.widths if qubits]),
        "source": lambda match: match.theirs.get("source"),
    }
    times: Columns = {
        "time": lambda match: match.theirs.get("minutes") and duration(match.ours.mean["seconds"]),
        "published time": lambda m: m.theirs.get("minutes") and duration(60 * m.theirs["minutes"]),
    }
    return tabulate("published", matches, names, {**pair(LOSS), **pair(ACCURACY), **pair(F1), **times})


def inventory(findings: Findings) -> dict[str, TextTable]:
    results, given = findings.results, findings.results.given
    counts: dict[object, tuple[Variant, int, ParameterCounts]] = {}
    for variant in (variant for variant in results.variants if not variant.spec.is_baseline):
        for qubits in variant.widths:
            found = results.parameter_counts(variant, qubits)
            counts.setdefault((variant.head, qubits, found), (variant, qubits, found))
    sizes = {"input layer": "input_layer", "classical weights": "classical", "biases": "biases"}
    sizes["quantum angles"] = "quantum"

    def size(name: str) -> Cell:
        return lambda row: f"{getattr(row[2], name):,}"

    def recall(head: str) -> Cell:
        shares = row_shares(findings.confusions[head]).diagonal()
        return lambda position: score(shares[position], ACCURACY, digits=3)

    tested = next(iter(findings.confusions.values())).sum(axis=1)
    untrained = groupby((run for run in given.missing if not run.cause), lambda run: run.cell)
    return {
        "parameters": tabulate(
            "parameters",
            counts.values(),
            {**name_columns(results, lambda row: row[0]), "width": lambda row: row[1] or None},
            {title: size(name) for title, name in sizes.items()},
        ),
        "classes": tabulate(
            "classes",
            range(len(given.classes)),
            {"class": lambda position: given.classes[position]},
            {
                "training rows": lambda position: f"{given.train_counts[position]:,}",
                "test rows": lambda position: f"{tested[position]:,.0f}",
                **{head: recall(head) for head in findings.confusions},
            },
        ),
        "failures": tabulate(
            "failures",
            [run for run in given.missing if run.cause],
            {"cell": lambda run: run.cell},
            {"seed": lambda run: run.seed},
            {"cause": lambda run: run.cause},
        ),
        "missing": tabulate(
            "missing",
            [(cell, [run.seed for run in runs]) for cell, runs in untrained],
            {"cell": lambda row: row[0]},
            {},
            {"seeds": lambda row: ranges(row[1])},
        ),
    }
