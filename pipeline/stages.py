"""The three stages, as this process carries them out. A study that fails does not stop the others."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qtlbench.analysis.settings import OldReportInput as ReportInput
from qtlbench.console import say, waiting
from qtlbench.errors import StudyError, SweepFailed
from qtlbench.heads.training.protocol import Problem
from qtlbench.pipeline.result import Result
from qtlbench.pipeline.study import Study
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.plan import check_memory, plan_trials
from qtlbench.sweeps.store import read_runs
from qtlbench.sweeps.sweep import check, train_missing
from qtlbench.sweeps.tune.session import Session

if TYPE_CHECKING:
    from qtlbench.featurize.extract import Extraction

STAGES = ("features", "sweep", "report")
SMALLEST_PROBLEM = Problem(features=1, classes=2, train=4, validation=2, test=2)


def check_fits(study: Study, limit: int) -> None:
    """Before there are features: refuse a cell that would not fit even on the smallest data."""
    cells = [cell for cell in study.cells if not cell.spec.why_impossible(SMALLEST_PROBLEM.features)]
    check_memory(plan_trials([Run(cell, 0, "") for cell in cells], SMALLEST_PROBLEM), limit, "this machine")


def make_features(study: Study) -> None:
    from qtlbench.featurize import extract

    extract.make_features(study.data, study.backbone, study.out, study.options.sources)


def features(studies: Sequence[Study], workers: int | None, result: Result) -> list[Study]:
    """Gives the studies that now have their features."""
    if workers:
        os.environ["OMP_NUM_THREADS"] = str(workers)  # torch reads it when it is first imported
    ready = []
    for study in studies:
        with result.watching(study.name):
            make_features(study)
            ready.append(study)
    return ready


def prepare_features(
    studies: Sequence[Study], result: Result
) -> tuple[list[Study], list[tuple[Study, "Extraction"]]]:
    """Read and download. Gives the studies that go on, and the work left for a cluster."""
    from qtlbench.featurize import extract

    ready, extractions = [], []
    for study in studies:
        with result.watching(study.name):
            asked = study.data, study.backbone, study.out, study.options.sources
            if extract.up_to_date(*asked):
                say(f"{study.name}: its features are up to date.")
            elif (extraction := extract.prepare(*asked)).missing_shards():
                extractions.append((study, extraction))
            else:
                extract.finish(extraction)
            ready.append(study)
    return ready, extractions


def spread_features(
    work: Sequence[tuple[Study, "Extraction"]], session: Session, result: Result
) -> list[Study]:
    """Gives the studies that failed."""
    from qtlbench.featurize.extract import finish
    from qtlbench.sweeps.tune.feature_tasks import write_shards

    errors = write_shards([extraction for _, extraction in work], session)
    failed = [study for study, _ in work]
    for study, extraction in work:
        with result.watching(study.name):
            if extraction.missing_shards():
                late = SweepFailed("Stopped before the time limit. The same command continues the features.")
                raise errors.get(extraction.features.key, late)
            finish(extraction)
            failed.remove(study)
    return failed


def sweep(studies: Sequence[Study], session: Session, result: Result) -> list[Study]:
    """Gives the studies that were swept, in full or not."""
    sweeps = []
    for study in studies:
        with result.watching(study.name):
            opened = study.sweep()
            if opened.features.damaged_shards():
                make_features(study)  # names each shard, and makes it again
                opened = study.sweep()
            check(opened, session)
            sweeps.append((study, opened))
    with result.watching():
        if not train_missing([opened for _, opened in sweeps], session):
            result.fail(1, "Some runs are not stored. The same command continues the sweep.")
        return [study for study, _ in sweeps]
    return []


def report(studies: Sequence[Study], result: Result) -> None:
    for study in studies:
        with result.watching(study.name):
            _report(study)


def _report(study: Study) -> None:
    opened = study.sweep()
    survey, features = opened.survey(), opened.features
    for path in survey.damaged:
        say(f"{path} is damaged and counts as missing; `qtl sweep` trains that run again.")
    if not survey.stored:
        command = study.options.command("sweep", study.typed, with_out=True)
        raise StudyError(
            f"None of its {len(opened.runs):,} runs is stored in {study.out}. Run `{command}`."
            + opened.forgotten_options()
        )

    with waiting("Reading the runs"):
        from qtlbench.analysis.report.write import write_report

        runs = read_runs(opened.store, survey.stored)
    content = ReportInput(
        runs=runs,
        name=study.name,
        command=study.options.command("run", study.typed),
        classes=features.classes,
        test_labels=features.labels("test"),
        train_counts=features.counts["train"],
        features=features.dimension,
        specs=list(dict.fromkeys(run.cell.spec for run in opened.runs)),
        missing=len(survey.missing),
        failures=[(run.label, cause) for run, cause in survey.failures.items()],
        notes=[*features.notes, *opened.left_out],
        optimistic=features.optimistic,
        provenance=features.provenance,
        document=study.document,
    )
    write_report(content, study.report, study.out / "reports" / study.name)
