"""Write a study's report: the page, the figures, the LaTeX, and the CSV and Parquet files."""

import shutil
from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from qtlbench.analysis.report import datafiles, latex
from qtlbench.analysis.report.figures import pictures
from qtlbench.analysis.report.formats import csv_text
from qtlbench.analysis.report.page import whole_page
from qtlbench.analysis.report.tables import text_tables
from qtlbench.analysis.report.terminal import print_summary
from qtlbench.analysis.report.words import Words
from qtlbench.analysis.settings import ReportInput, ReportSettings
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import arrange
from qtlbench.console import waiting
from qtlbench.errors import ReportError, is_disk_full

WRITTEN = ".written"  # the report's own files, so that the next one removes these and none of the user's
DRAFT = ".draft-"


def write_report(given: ReportInput, settings: ReportSettings, folder: Path) -> None:
    """Writes everything into `folder`, in place of an earlier report, and prints the answer."""
    with waiting("Reading the runs"):
        words = Words(Findings(arrange(given, settings)))
    print_summary(words, save(words, folder))


def save(words: Words, folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with waiting("Writing the report") as step:
            publish(_files(words, step), folder)
    except OSError as error:
        cure = (
            "Free some space, or choose another --out"
            if is_disk_full(error)
            else "Choose another --out or --name"
        )
        raise ReportError(
            f"Cannot write the report to {folder}: {error.strerror or error}. {cure}."
        ) from error
    return folder / "index.html"


def _files(words: Words, step: Callable[[str], None]) -> dict[str, bytes]:
    """Made in memory, so that a full disk is met in one place, and not inside a library."""
    tables = text_tables(words)
    texts = {f"{name}.csv": csv_text(frame) for name, frame in datafiles.frames(words).items()}
    files = {name: text.encode() for name, text in (texts | latex.files(words, tables)).items()}
    for name, frame in (("runs", datafiles.runs), ("curves", datafiles.curves)):
        frame(words.findings).write_parquet(content := BytesIO())
        files[f"{name}.parquet"] = content.getvalue()
    figures = {}
    for picture in pictures(words):
        figures[picture.name] = picture
        files |= {f"figures/{picture.name}.png": picture.png, f"figures/{picture.name}.pdf": picture.pdf}
        step(f"drew {picture.name}")
    return files | {"index.html": whole_page(words, tables, figures, files).encode()}


def publish(files: Mapping[str, bytes], folder: Path) -> None:
    """An interrupted report leaves the earlier one whole."""
    with FileLock(folder / f"{WRITTEN}.lock"):
        for abandoned in folder.glob(f"{DRAFT}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        record = folder / WRITTEN
        stale = (
            set(record.read_text("utf-8", "replace").splitlines()) - set(files) if record.exists() else set()
        )
        files = {**files, WRITTEN: "\n".join(files).encode()}
        with TemporaryDirectory(prefix=DRAFT, dir=folder) as draft:
            drafts = {name: Path(draft, str(number)) for number, name in enumerate(files)}
            for name, content in files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                drafts[name].write_bytes(content)
            for path in list(folder.rglob("*")):
                if path.relative_to(folder).as_posix() in stale:
                    path.unlink()
            for name, path in drafts.items():
                path.replace(folder / name)
