"""Write a study's report: the page, the figures, the LaTeX tables, and the CSV and Parquet files."""

from pathlib import Path
from tempfile import TemporaryDirectory

from qtlbench.analysis.report.answer import opening
from qtlbench.analysis.report.datafiles import write_data_files
from qtlbench.analysis.report.figures import write_figures
from qtlbench.analysis.report.latex import write_tables
from qtlbench.analysis.report.page import write_page
from qtlbench.analysis.report.tables import tables
from qtlbench.analysis.report.terminal import print_summary
from qtlbench.analysis.settings import OldReportInput, ReportInput, ReportSettings
from qtlbench.analysis.statistics.findings import analyse
from qtlbench.analysis.statistics.results import arrange
from qtlbench.console import waiting
from qtlbench.errors import ReportError

WRITTEN = ".written"  # the report's own files, so that the next one removes these and none of the user's


def _as_old(new: ReportInput) -> OldReportInput:
    import polars as pl

    (backbone,) = new.backbones.values()
    arrays = [pl.Series(new.probabilities(key).ravel()) for key in new.runs["key"]]
    same = ("name", "command", "classes", "test_labels", "train_counts", "notes", "optimistic", "document")
    return OldReportInput(
        runs=new.runs.with_columns(test_probabilities=pl.Series(arrays)),
        features=backbone.features,
        provenance=backbone.provenance,
        specs=list(new.specs.values()),
        missing=len(new.missing),
        failures=[(f"{run.cell} seed={run.seed}", run.cause) for run in new.missing if run.cause],
        **{name: getattr(new, name) for name in same},
    )


def write_report(study: ReportInput, settings: ReportSettings, folder: Path) -> None:
    """Writes everything into `folder`, in place of an earlier report, and prints the verdict."""
    study = _as_old(study) if isinstance(study, ReportInput) else study
    with waiting("Writing the report") as step:
        findings = analyse(arrange(study, settings))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # An interrupted report leaves the earlier one whole.
            with TemporaryDirectory(prefix=".draft-", dir=folder) as name:
                draft, pictures, made = Path(name), {}, tables(findings)
                write_data_files(findings, draft)
                write_tables(findings.study, made, draft / "tables")
                for title, picture in write_figures(findings, draft / "figures"):
                    pictures[title] = picture
                    step(f"drew {title}")
                write_page(findings, made, pictures, draft / "index.html")
                _publish(draft, folder)
        except OSError as error:
            cause = error.strerror or error
            raise ReportError(
                f"Cannot write the report to {folder}: {cause}. Choose another --out or --name."
            ) from error
    print_summary(findings, opening(findings), folder / "index.html")


def _publish(draft: Path, folder: Path) -> None:
    names = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
    record = folder / WRITTEN
    stale = set(record.read_text(encoding="utf-8").splitlines()) - set(names) if record.exists() else set()
    for path in list(folder.rglob("*")):
        if path.relative_to(folder).as_posix() in stale:
            path.unlink()
    record.write_text("\n".join(names), encoding="utf-8")
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (draft / name).replace(folder / name)
