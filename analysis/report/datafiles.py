"""The CSV and Parquet files."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from qtlbench.analysis.report.csv_text import csv_text
from qtlbench.analysis.report.formats import OPTIMISTIC
from qtlbench.analysis.statistics.contrasts import part_of
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import AXES, Row, Study
from qtlbench.analysis.statistics.summaries import parameter_counts, recall_by_class
from qtlbench.analysis.statistics.trends import ALL_RUNS
from qtlbench.heads.training.protocol import CURVES
from qtlbench.wording import spans

# Written even without rows, since scripts rely on them.
_ALWAYS = {
    "fits": ["head", "metric", "slope", "intercept", "slope_se", "p_value"],
    "verdicts": ["head", "qubits", "control", "metric", "difference", "low", "high", "verdict"],
}
_RUN_NAMES = ["head", "qubits", *AXES, "seed"]


def write_data_files(findings: Findings, folder: Path) -> None:
    study = findings.study
    runs = study.runs.drop("row", *CURVES).select(*_RUN_NAMES, cs.exclude(_RUN_NAMES))
    runs = runs.rename({"kept_accuracy": "validation_accuracy", "kept_loss": "validation_loss"})
    _with_caveat(runs, study).write_parquet(folder / "runs.parquet")
    epochs = pl.int_ranges(1, pl.col("train_loss").list.len() + 1).alias("epoch")
    curves = study.runs.select(*_RUN_NAMES, epochs, *CURVES).explode("epoch", *CURVES)
    _with_caveat(curves, study).write_parquet(folder / "curves.parquet")

    for name, rows in _tables(findings).items():
        if rows or name in _ALWAYS:
            table = pl.DataFrame(rows, None if rows else _ALWAYS[name], infer_schema_length=None)
            (folder / f"{name}.csv").write_text(csv_text(_with_caveat(table, study)), encoding="utf-8")


def _with_caveat(table: pl.DataFrame, study: Study) -> pl.DataFrame:
    return table.with_columns(optimistic=pl.lit(OPTIMISTIC)) if study.given.optimistic else table


def _tables(findings: Findings) -> dict[str, list[Row]]:
    study, published = findings.study, findings.published
    pooled = {"all widths": findings.overall, "shared widths": findings.shared}
    matches = published.match_overall(study) + published.match_cells(findings.cells) if published else []
    return {
        "summary": [
            row | {"cnots_cancel": cell.widths[0] in cell.variant.cancelling_widths}
            for cell in findings.cells
            for row in cell.rows(study, qubits=cell.widths[0])
        ],
        "overall": [
            row
            for over, groups in pooled.items()
            for group in groups
            for row in group.rows(study, over=over, widths=spans(group.widths, ".."))
        ],
        "best": [row for cell in findings.chosen for row in cell.rows(study, qubits=cell.widths[0])],
        "majority": [findings.majority],
        "verdicts": [comparison.row(study) for comparison in findings.primary + findings.by_width],
        "parts": [{"part": part_of(part.question), **part.row(study)} for part in findings.parts],
        "settings": [comparison.row(study) for comparison in findings.settings],
        "fits": [fit.row(study) for fit in findings.fits if fit.subset == ALL_RUNS],
        "fits-subsets": [fit.row(study) for fit in findings.fits if fit.subset != ALL_RUNS],
        "extrapolations": [point.row(study) for point in findings.extrapolations],
        "crossovers": [crossover.row(study) for crossover in findings.crossovers],
        "parameters": parameter_counts(study),
        "classes": recall_by_class(study, findings.chosen),
        "published": [row for match in matches for row in match.rows(study)],
        "failures": [{"run": label, "cause": cause} for label, cause in study.given.failures],
    }
