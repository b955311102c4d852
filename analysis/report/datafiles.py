"""The findings as frames, which the CSV and Parquet files hold."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
import polars.selectors as cs

from qtlbench.analysis.report.formats import OPTIMISTIC, setting
from qtlbench.analysis.report.words import Words
from qtlbench.analysis.statistics.classes import row_shares
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.published import Match
from qtlbench.analysis.statistics.questions import Question
from qtlbench.analysis.statistics.results import Results, Row, Variant
from qtlbench.analysis.statistics.summaries import MOVES, SCORES, Group
from qtlbench.analysis.statistics.trends import ALL_RUNS, Crossover, Extrapolation, Fit, Line
from qtlbench.analysis.statistics.verdicts import Comparison
from qtlbench.heads.training.metrics import METRICS
from qtlbench.heads.training.protocol import CURVES
from qtlbench.sweeps.axes import AXES
from qtlbench.wording import spans

_RUN_NAMES = ["head", *AXES, "seed"]
# These two files are written even without rows, since scripts rely on them.
_VERDICTS = ["head", "qubits", "control", "metric", "difference", "low", "high", "verdict"]
_FITS = ["head", "metric", "slope", "intercept", "slope_se", "p_value"]


def runs(findings: Findings) -> pl.DataFrame:
    table = findings.results.runs.drop("row", "run_key", "digest", *CURVES)
    table = table.rename({"kept_accuracy": "validation_accuracy", "kept_loss": "validation_loss"})
    return _with_caveat(table.select(*_RUN_NAMES, cs.exclude(_RUN_NAMES)), findings.results)


def curves(findings: Findings) -> pl.DataFrame:
    epochs = pl.int_ranges(1, pl.col("train_loss").list.len() + 1).alias("epoch")
    table = findings.results.runs.select(*_RUN_NAMES, "simulator", epochs, *CURVES).explode("epoch", *CURVES)
    return _with_caveat(table, findings.results)


def verdicts(words: Words) -> pl.DataFrame:
    rows = [_comparison(words, c) for c in words.findings.primary + words.findings.by_width]
    return _frame(words.results, rows, _VERDICTS)


def summary(findings: Findings) -> pl.DataFrame:
    results = findings.results
    return _frame(
        results,
        [
            _cell(results, cell) | {metric.column: cell.mean[metric.column] for metric in results.metrics}
            for cell in findings.chosen
        ],
    )


def frames(words: Words) -> dict[str, pl.DataFrame]:
    """By the name of their CSV file."""
    findings, results, published = words.findings, words.results, words.findings.published
    pooled = {"all widths": findings.overall, "shared widths": findings.shared}
    matches = published.match_overall(results) + published.match_cells(findings.cells) if published else []
    missing = results.given.missing
    rows: dict[str, list[Row]] = {
        "summary": [
            row | {"cnots_cancel": cell.widths[0] in results.cancelling[cell.variant]}
            for cell in findings.cells
            for row in _means(cell, _cell(results, cell))
        ],
        "overall": [
            row
            for over, groups in pooled.items()
            for g in groups
            for row in _means(g, _name(results, g.variant) | {"over": over, "widths": spans(g.widths, "..")})
        ],
        "best": [row for cell in findings.chosen for row in _means(cell, _cell(results, cell))],
        "angles": [row for g in findings.moved for row in _means(g, _name(results, g.variant), MOVES)],
        "majority": [findings.majority],
        "parts": [
            {"part": words.say("notes.part", c.question), **_comparison(words, c)} for c in findings.parts
        ],
        "settings": [_comparison(words, comparison) for comparison in findings.settings],
        "evaluations": [row for c in findings.rescored_cells for row in _means(c, _cell(results, c), SCORES)],
        "evaluation-verdicts": [_comparison(words, comparison) for comparison in findings.rescored],
        "fits-subsets": [_fit(results, fit) for fit in findings.fits if fit.subset != ALL_RUNS],
        "extrapolations": [_extrapolation(results, point) for point in findings.extrapolations],
        "crossovers": [_crossover(results, crossover) for crossover in findings.crossovers],
        "parameters": [
            {
                **_name(results, variant),
                "qubits": qubits,
                **results.parameter_counts(variant, qubits)._asdict(),
            }
            for variant in results.variants
            for qubits in variant.widths
            if not variant.spec.is_baseline
        ],
        "classes": [row for cell in findings.chosen for row in _recall(findings, cell)],
        "confusion": [row for cell in findings.chosen for row in _confusion(findings, cell)],
        "published": [row for match in matches for row in _published(results, match)],
        "failures": [
            {"run": f"{run.cell} seed={run.seed}", "cause": run.cause} for run in missing if run.cause
        ],
        "missing": [{"cell": run.cell, "seed": run.seed, "failed": bool(run.cause)} for run in missing],
    }
    fits = [_fit(results, fit) for fit in findings.fits if fit.subset == ALL_RUNS]
    return {"verdicts": verdicts(words), "fits": _frame(results, fits, _FITS)} | {
        name: _frame(results, own) for name, own in rows.items() if own
    }


def _frame(results: Results, rows: list[Row], columns: Sequence[str] = ()) -> pl.DataFrame:
    return _with_caveat(pl.DataFrame(rows, None if rows else columns, infer_schema_length=None), results)


def _with_caveat(table: pl.DataFrame, results: Results) -> pl.DataFrame:
    return table.with_columns(optimistic=pl.lit(OPTIMISTIC)) if results.given.optimistic else table


def _name(results: Results, variant: Variant) -> Row:
    """As in the store, 0 stands for an axis without effect."""
    row = {"head": variant.head, **{axis: variant.runs[axis][0] for axis in results.axes}}
    if scoring := variant.scoring:
        row |= {"trained_noise": variant.spec.noise, "shots": scoring.shots}
    return row


def _cell(results: Results, cell: Group) -> Row:
    return _name(results, cell.variant) | {"qubits": cell.widths[0]}


def _means(group: Group, name: Row, columns: Iterable[str] = (*SCORES, "seconds")) -> list[Row]:
    return [
        name | {"metric": column, "n": group.n, "mean": group.mean[column], "se": group.se[column]}
        | {"collapsed": group.collapsed}
        for column in columns
    ]  # fmt: skip


def against(question: Question) -> str:
    """The other head, or the same head's other setting."""
    other = question.against
    return (
        setting(question.role, other.setting[question.role])
        if other and question.role in AXES
        else question.control
    )


def _comparison(words: Words, comparison: Comparison) -> Row:
    question, interval, intact = comparison.question, comparison.interval, comparison.intact
    return {
        **_name(words.results, question.variant),
        "qubits": question.qubits,
        "control": against(question),
        "role": question.role,
        "metric": comparison.metric.column,
        "difference": comparison.difference,
        "low": interval and interval.low,
        "high": interval and interval.high,
        "verdict": comparison.verdict,
        "margin": words.results.margin(comparison.metric),
        "detectable": interval and interval.detectable,
        "would_help": comparison.would_help,
        "pairs": len(comparison.pairs),
        "seeds": len({seed for _, seed in comparison.pairs}),
        "widths": spans(comparison.widths, "..") or None,  # a spreadsheet takes 1-18 for a date
        "input_layer_ratio": comparison.input_ratio,
        "difference_without_collapsed": intact and intact.value,
        "low_without_collapsed": intact and intact.low,
        "high_without_collapsed": intact and intact.high,
        "note": "; ".join(words.items("notes.comparison", comparison)) or None,
    }


def _fit(results: Results, fit: Fit) -> Row:
    return {
        **_name(results, fit.variant),
        "metric": fit.metric.column,
        **(fit.line._asdict() if fit.line else dict.fromkeys(Line._fields)),
        "slope_low": fit.interval and fit.interval.low,
        "slope_high": fit.interval and fit.interval.high,
        "trend": fit.trend,
        "n": fit.runs,
        "subset": fit.subset,
    }


def _extrapolation(results: Results, point: Extrapolation) -> Row:
    return {
        **_name(results, point.variant),
        "qubits": point.qubits,
        "metric": point.metric.column,
        "predicted": point.predicted,
        "measured": point.measured,
        "difference": point.measured - point.predicted,
        "low": point.interval and point.interval.low,
        "high": point.interval and point.interval.high,
    }


def _crossover(results: Results, crossover: Crossover) -> Row:
    return {
        **_name(results, crossover.question.variant),
        "control": crossover.question.control,
        "metric": crossover.metric.column,
        "subset": crossover.subset,
        "crossover": crossover.qubits,
        "low": crossover.low,
        "high": crossover.high,
        "finding": crossover.finding,
    }


def _recall(findings: Findings, cell: Group) -> list[Row]:
    given, counts = findings.results.given, findings.confusions[cell.variant.head]
    name = _cell(findings.results, cell)
    by_class = zip(
        given.classes, given.train_counts, counts.sum(axis=1), row_shares(counts).diagonal(), strict=True
    )
    return [
        name | {"class": title, "train": int(train), "test": round(test), "recall": recall if test else None}
        for title, train, test, recall in by_class
    ]


def _confusion(findings: Findings, cell: Group) -> list[Row]:
    classes, counts = findings.results.given.classes, findings.confusions[cell.variant.head]
    name = _cell(findings.results, cell)
    return [
        name | {"class": classes[true], "predicted": classes[predicted], "rows": counts[true, predicted]}
        for true, predicted in np.argwhere(counts)
    ]


def _published(results: Results, match: Match) -> list[Row]:
    ours, theirs = match
    return [
        {**_name(results, ours.variant), "qubits": theirs["qubits"], "metric": metric.column}
        | {"mean": ours.mean[metric.column], "se": ours.se[metric.column]}
        | {
            "published": theirs[name],
            "published_se": theirs.get(f"{name}_se"),
            "source": theirs.get("source"),
        }
        for name, metric in METRICS.items()
        if theirs.get(name) is not None
    ]
