"""The tables as a reader sees them, for the page and for LaTeX."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from qtlbench.analysis.findings import Findings
from qtlbench.analysis.formats import EN_DASH, bounds, duration, number, ranges, score, with_error
from qtlbench.analysis.parts import part_of
from qtlbench.analysis.study import ACCURACY, AXES, Study, Variant
from qtlbench.analysis.summaries import Group, parameter_counts, recall_by_class
from qtlbench.analysis.trends import ALL_RUNS, Fit
from qtlbench.analysis.verdicts import Comparison

Columns = Mapping[str, Callable[[Any], object]]

_WORDS = {"head", "control", "against", "part", "score", "verdict", "would help", "note", "trend", "finding"}
_WORDS |= {"over", "class", "run", "cause", "source", "optimiser", "simulator", "widths", "CNOTs cancel at"}
_UNITS = "Accuracy is in points."
_NAIVE = "The standard error treats runs as independent and the test set as fixed, so it does not rank heads."


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]

    @property
    def numeric(self) -> list[bool]:
        return [title not in _WORDS for title in self.header]


def tables(findings: Findings) -> dict[str, Table]:
    """Those that have rows, by name."""
    made = _comparisons(findings) | _means(findings) | _trends(findings) | _published(findings)
    return {name: table for name, table in (made | _inventory(findings)).items() if table.rows}


def _table(caption: str, items: Iterable[Any], columns: Columns, above: Iterable[dict] = ()) -> Table:
    """A column with nothing in it is dropped."""
    rows = [*above, *({title: cell(item) for title, cell in columns.items()} for item in items)]
    header = [title for title in columns if any(row.get(title) not in (None, "") for row in rows)]
    texts = [["" if row.get(title) is None else str(row[title]) for title in header] for row in rows]
    return Table(caption, header, texts)


def _naming(study: Study, variant_of: Callable[[Any], Variant]) -> Columns:
    def value(axis: str) -> Callable[[Any], object]:
        return lambda item: f"{v:.4g}" if isinstance(v := variant_of(item).setting.get(axis), float) else v

    return {"head": lambda item: variant_of(item).head, **{AXES[axis]: value(axis) for axis in study.axes}}


def _comparisons(findings: Findings) -> dict[str, Table]:
    def cancelling(comparison: Comparison) -> str:
        return ranges([q for q in comparison.question.variant.cancelling_widths() if q in comparison.widths])

    naming = _naming(findings.study, lambda c: c.question.variant)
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
        "verdicts": _table(f"Verdicts over all widths. {rule}", findings.primary, against),
        "verdicts-by-width": _table(f"Verdicts by width. {rule}", findings.by_width, against),
        "parts": _table(
            f"What each part contributes. {rule}",
            findings.parts,
            {"part": lambda c: part_of(c.question), **against},
        ),
        "settings": _table(
            f"Each setting against the same head with one axis changed. {rule}", findings.settings, against
        ),
    }


def _scored(column: str) -> Callable[[Group], str]:
    return lambda group: with_error(group.mean[column], group.se[column], column)


def _means(findings: Findings) -> dict[str, Table]:
    study = findings.study
    f1 = "F1" if len(study.given.classes) == 2 else "macro F1"
    scores = {"loss": "test_loss", "accuracy, %": "test_accuracy", f1: "test_f1", "MCC": "test_mcc"}
    naming = {
        **_naming(study, lambda group: group.variant),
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
        "reset: accuracy, points": _scored("reset_accuracy"),
        "reset: loss": _scored("reset_loss"),
    }
    return {
        "overall": _table(
            f"Test scores over all of each head's widths: mean ± standard error. {_NAIVE}",
            findings.overall,
            columns,
            above=[{"head": "majority class", **majority}],
        ),
        "shared": _table(
            "Test scores over the widths and seeds that all heads share.",
            [] if same else findings.shared,
            columns,
        ),
        "best": _table(
            "Each head at the width and setting with the best mean validation accuracy.",
            findings.chosen,
            {**naming, **validation, **columns},
        ),
        "summary": _table(
            "Test scores by head and width: mean ± standard error over n seeds, and the time of a run.",
            findings.cells,
            {**columns, "time": lambda group: duration(group.mean["seconds"])},
        ),
        "angles": _table(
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
        return slope(fit, line.slope) if line and fit.subset == ALL_RUNS else None

    def p_value(fit: Fit) -> str | None:
        p = fit.line and fit.line.p_value
        return None if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"

    study = findings.study
    named = {**_naming(study, lambda item: item.variant), "score": lambda item: item.metric.word}
    fits: Columns = {
        **named,
        "over": lambda fit: fit.subset,
        "intercept": lambda fit: fit.line and score(fit.line.intercept, fit.metric.column),
        "slope": lambda fit: fit.line and slope(fit, fit.line.slope),
        "s.e.": lambda fit: fit.line and slope(fit, fit.line.slope_se, ""),
        "p": p_value,
        "95% interval": lambda f: f.interval and f"{slope(f, f.interval.low)} to {slope(f, f.interval.high)}",
        "trend": lambda fit: fit.trend,
        "published slope": published,
    }
    caption = (
        "Least-squares lines against the width; accuracy is in points a qubit. The ordinary standard error "
        "and p treat runs as independent. The interval allows for the shared seeds and test set, and the "
        "trend rests on it."
    )
    if findings.published:
        caption += " Published slopes are refitted from the paper's means."
    return {
        "fits": _table(caption, [fit for fit in findings.fits if fit.subset == ALL_RUNS], fits),
        "fits-subsets": _table(
            "The same lines without collapsed runs, and without widths past 18.",
            [fit for fit in findings.fits if fit.subset != ALL_RUNS],
            fits,
        ),
        "extrapolations": _table(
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
        "crossovers": _table(
            "The width at which a head's line crosses its control's.",
            findings.crossovers,
            {
                **_naming(study, lambda crossover: crossover.question.variant),
                "against": lambda crossover: crossover.question.control,
                "score": lambda crossover: crossover.metric.word,
                "over": lambda crossover: crossover.subset,
                "crossover": lambda crossover: number(crossover.qubits, ".1f"),
                "95% interval": lambda crossover: crossover.reach,
                "finding": lambda crossover: crossover.finding,
            },
        ),
    }


def _published(findings: Findings) -> dict[str, Table]:
    published = findings.published
    if not published:
        return {}

    def ours(word: str) -> Callable[[Any], object]:
        return lambda match: match.theirs.get(word) and _scored(f"test_{word}")(match.ours)

    def theirs(word: str) -> Callable[[Any], object]:
        return lambda match: with_error(match.theirs.get(word), match.theirs.get(f"{word}_se"), word)

    columns: Columns = {
        **_naming(findings.study, lambda match: match.ours.variant),
        "widths": lambda match: ranges([qubits for qubits in match.ours.widths if qubits]),
        "source": lambda match: match.theirs.get("source"),
        "loss": ours("loss"),
        "published loss": theirs("loss"),
        "accuracy, %": ours("accuracy"),
        "published accuracy, %": theirs("accuracy"),
        "F1": ours("f1"),
        "published F1": theirs("f1"),
        "time": lambda match: match.theirs.get("minutes") and duration(match.ours.mean["seconds"]),
        "published time": lambda match: (
            match.theirs.get("minutes") and duration(60 * match.theirs["minutes"])
        ),
    }
    return {
        "published": _table(
            "Our means over the widths given, beside the published means over the paper's own widths.",
            published.match(findings.overall, by_width=False),
            columns,
        ),
        "published-by-width": _table(
            "Our figures beside the published ones, by width.", published.match(findings.cells, True), columns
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
        "parameters": _table(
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
        "classes": _table(
            "Examples by class, and each head's recall in per cent, at its best width on validation.",
            [],
            dict.fromkeys(next(iter(by_class.values())), str),
            above=by_class.values(),
        ),
        "failures": _table(
            "Runs that failed. They are in none of the figures.",
            study.given.failures,
            {"run": lambda failure: failure[0], "cause": lambda failure: failure[1]},
        ),
    }
