"""The tables as a reader sees them, for the page and for LaTeX."""

from collections.abc import Callable

from qtlbench.analysis.report.display import Columns, Table, name_columns, tabulate
from qtlbench.analysis.report.formats import EN_DASH, bounds, duration, number, ranges, score, with_error
from qtlbench.analysis.report.published_tables import published_tables
from qtlbench.analysis.statistics.contrasts import part_of
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import ACCURACY
from qtlbench.analysis.statistics.summaries import Group, parameter_counts, recall_by_class
from qtlbench.analysis.statistics.trends import ALL_RUNS, NARROW, THESIS_WIDTH, Fit
from qtlbench.analysis.statistics.verdicts import Comparison

_UNITS = "Accuracy is in points."
_NAIVE = "The standard error treats runs as independent and the test set as fixed, so it does not rank heads."


def tables(findings: Findings) -> dict[str, Table]:
    """Those that have rows, by name."""
    made = _comparisons(findings) | _means(findings) | _trends(findings) | published_tables(findings)
    return {name: table for name, table in (made | _inventory(findings)).items() if table.rows}


def _comparisons(findings: Findings) -> dict[str, Table]:
    def cancelling(comparison: Comparison) -> str:
        return ranges([q for q in comparison.question.variant.cancelling_widths if q in comparison.widths])

    naming = name_columns(findings.study, lambda c: c.question.variant)
    columns: Columns = {
        "widths": lambda c: ranges([qubits for qubits in c.widths if qubits]),
        "CNOTs cancel at": cancelling if "depth" in findings.study.axes else lambda c: None,
        "score": lambda c: c.metric.word,
        "difference": lambda c: score(c.difference, c.metric.column, "+"),
        "95% interval": lambda c: bounds(c.interval, c.metric),
        "verdict": lambda c: c.verdict,
        "detectable": lambda c: c.would_help and score(c.interval.detectable, c.metric.column),
        "would help": lambda c: c.would_help,
        "note": lambda c: "; ".join(c.notes()),
    }
    against = {**naming, "against": lambda c: c.question.control, **columns}
    rule = f"Head minus control, with simultaneous intervals. {_UNITS}"
    return {
        "verdicts": tabulate(f"Verdicts over all widths. {rule}", findings.primary, against),
        "verdicts-by-width": tabulate(f"Verdicts by width. {rule}", findings.by_width, against),
        "parts": tabulate(
            f"What each part contributes. {rule}",
            findings.parts,
            {"part": lambda c: part_of(c.question), **against},
        ),
        "settings": tabulate(
            f"Each setting against the same head with one axis changed. {rule}", findings.settings, against
        ),
    }


def _scored(column: str, sign: str = "") -> Callable[[Group], str]:
    return lambda group: with_error(group.mean[column], group.se[column], column, sign)


def _cell_note(cell: Group) -> str:
    notes = ["the CNOTs cancel"] * (cell.widths[0] in cell.variant.cancelling_widths)
    return "; ".join(notes + ["unchecked on lightning.qubit"] * bool(cell.unchecked))


def _means(findings: Findings) -> dict[str, Table]:
    study = findings.study
    f1 = "F1" if len(study.given.classes) == 2 else "macro F1"
    scores = {"loss": "test_loss", "accuracy, %": "test_accuracy", f1: "test_f1", "MCC": "test_mcc"}
    naming = {
        **name_columns(study, lambda group: group.variant),
        "widths": lambda group: ranges([qubits for qubits in group.widths if qubits]),
        "n": lambda group: group.n,
    }
    columns = {
        **naming,
        **{title: _scored(column) for title, column in scores.items()},
        "collapsed": lambda group: group.collapsed or None,
    }
    majority = {title: score(findings.majority[column], column) for title, column in scores.items()}
    with_widths = [group for group in findings.overall if group.widths != [0]]
    same = [group.n for group in findings.shared] == [group.n for group in with_widths]
    validation = {"validation, %": lambda group: score(group.mean["kept_accuracy"], ACCURACY.column)}
    moved = {
        "angles moved, rad": _scored("angle_shift"),
        "reset: accuracy, points": _scored("reset_accuracy", "+"),
        "reset: loss": _scored("reset_loss", "+"),
    }
    return {
        "overall": tabulate(
            f"Test scores over all of each head's widths: mean ± standard error. {_NAIVE}",
            findings.overall,
            columns,
            above=[{"head": "majority class", **majority}],
        ),
        "shared": tabulate(
            "Test scores over the widths and seeds that all heads share.",
            [] if same else findings.shared,
            columns,
        ),
        "best": tabulate(
            "Each head at the width and setting with the best mean validation accuracy.",
            findings.chosen,
            {**naming, **validation, **columns},
        ),
        "summary": tabulate(
            "Test scores by head and width: mean ± standard error over n seeds, and the time of a run.",
            findings.cells,
            {**columns, "time": lambda group: duration(group.mean["seconds"]), "note": _cell_note},
        ),
        "angles": tabulate(
            "How far training moved the circuit's angles (root mean square), and how the test scores "
            f"change when they are reset to their initial values: mean ± standard error. {_NAIVE}",
            [
                g
                for g in findings.overall
                if g.mean["angle_shift"] is not None and g.variant.spec.kind.trains_angles
            ],
            {**naming, **moved},
        ),
    }


def _trends(findings: Findings) -> dict[str, Table]:
    def slope(fit: Fit, value: float | None, sign: str = "+") -> str:
        return number(
            value and value * (100 if fit.metric == ACCURACY else 1),
            f"{sign}.{3 if fit.metric == ACCURACY else 5}f",
        )

    def published(fit: Fit) -> str | None:
        line = findings.published and findings.published.line(fit.variant, fit.metric)
        like_theirs = NARROW if fit.variant.widths[-1] > THESIS_WIDTH else ALL_RUNS
        return slope(fit, line.slope) if line and fit.subset == like_theirs else None

    def p_value(fit: Fit) -> str | None:
        p = fit.line and fit.line.p_value
        return None if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"

    study = findings.study
    named = {**name_columns(study, lambda item: item.variant), "score": lambda item: item.metric.word}
    fits: Columns = {
        **named,
        "over": lambda fit: None if fit.subset == ALL_RUNS else fit.subset,
        "intercept": lambda fit: fit.line and score(fit.line.intercept, fit.metric.column),
        "slope": lambda fit: fit.line and slope(fit, fit.line.slope),
        "s.e.": lambda fit: fit.line and slope(fit, fit.line.slope_se, ""),
        "p": p_value,
        "95% interval": lambda f: f.interval and f"{slope(f, f.interval.low)} to {slope(f, f.interval.high)}",
        "trend": lambda fit: fit.trend,
        "published slope": published,
    }
    caption = (
        "Least-squares lines against the width, over all runs; accuracy is in points a qubit. The ordinary "
        "standard error and p treat runs as independent. The interval allows for the shared seeds and test "
        "set, and the trend rests on it."
    )
    if findings.published:
        caption += " Published slopes are refitted from the paper's means."
    return {
        "fits": tabulate(caption, [fit for fit in findings.fits if fit.subset == ALL_RUNS], fits),
        "fits-subsets": tabulate(
            "The same lines over some of the runs, for the heads that have others.",
            [fit for fit in findings.fits if fit.subset != ALL_RUNS],
            fits,
        ),
        "extrapolations": tabulate(
            f"What the line over widths 1{EN_DASH}18 predicts further out, and what was measured. {_UNITS}",
            findings.extrapolations,
            {
                **named,
                "qubits": lambda point: point.qubits,
                "predicted": lambda point: score(point.predicted, point.metric.column),
                "measured": lambda point: score(point.measured, point.metric.column),
                "difference": lambda point: score(point.measured - point.predicted, point.metric.column, "+"),
                "95% interval": lambda point: bounds(point.interval, point.metric),
            },
        ),
        "crossovers": tabulate(
            "The width at which a head's line crosses its control's.",
            findings.crossovers,
            {
                **name_columns(study, lambda crossover: crossover.question.variant),
                "against": lambda crossover: crossover.question.control,
                "score": lambda crossover: crossover.metric.word,
                "over": lambda crossover: crossover.subset,
                "crossover": lambda crossover: number(crossover.qubits, ".1f"),
                "95% interval": lambda crossover: crossover.reach,
                "finding": lambda crossover: crossover.finding,
            },
        ),
    }


def _inventory(findings: Findings) -> dict[str, Table]:
    study = findings.study
    counts = {(row["head"], row.get("depth"), row["qubits"]): row for row in parameter_counts(study)}
    sizes = {"input layer": "input_layer", "classical weights": "classical", "biases": "biases"}
    by_class: dict[str, dict[str, str]] = {}
    for row in recall_by_class(study, findings.chosen):
        entry = by_class.setdefault(row["class"], {name: row[name] for name in ("class", "train", "test")})
        entry[f"{row['head']} "] = number(row["recall"] and 100 * row["recall"], ".1f")
    return {
        "parameters": tabulate(
            "Trained parameters. Classical weights include the input layer's and leave out biases.",
            counts.values(),
            {
                "head": lambda row: row["head"],
                "depth": lambda row: row.get("depth") or None,
                "qubits": lambda row: row["qubits"] or None,
                **{title: lambda row, name=name: f"{row[name]:,}" for title, name in sizes.items()},
                "quantum angles": lambda row: f"{row['quantum']:,}",
            },
        ),
        "classes": tabulate(
            "Examples by class, and each head's recall in per cent, at its best width on validation.",
            [],
            dict.fromkeys(next(iter(by_class.values())), str),
            above=by_class.values(),
        ),
        "failures": tabulate(
            "Runs that failed. They are in none of the figures.",
            study.given.failures,
            {"run": lambda failure: failure[0], "cause": lambda failure: failure[1]},
        ),
    }
