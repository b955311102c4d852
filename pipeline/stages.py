"""The three stages, as this process carries them out. A study that fails does not stop the others."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qtlbench.console import say, waiting
from qtlbench.errors import SweepFailed
from qtlbench.heads.training.protocol import Problem
from qtlbench.pipeline.other_runs import thesis_runs
from qtlbench.pipeline.report_input import report_input
from qtlbench.pipeline.result import Result
from qtlbench.pipeline.study import Study
from qtlbench.sweeps.evaluations import evaluate_missing
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.plan import check_memory, plan_trials
from qtlbench.sweeps.running.session import Session
from qtlbench.sweeps.sweep import Sweep, check, train_missing

if TYPE_CHECKING:
    from qtlbench.featurize.extract import Extraction

STAGES = ("features", "sweep", "report")
SMALLEST_PROBLEM = Problem(features=1, classes=2, train=4, validation=2, test=2)


def check_fits(study: Study, limit: int) -> None:
    """Before there are features: refuse a cell that would not fit even on the smallest data."""
    cells = [cell for cell in study.cells if not cell.spec.why_impossible()]
    check_memory(plan_trials([Run(cell, 0, "") for cell in cells], SMALLEST_PROBLEM), limit, "this machine")


def make_features(study: Study) -> None:
    from qtlbench.featurize import extract

    for backbone in study.backbones:
        extract.make_features(study.data, backbone, study.out, study.options.sources)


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
) -> tuple[list[Study], list[tuple[Study, Extraction]]]:
    """Read and download. Gives the studies that go on, and the work left for a cluster."""
    from qtlbench.featurize import extract

    ready, extractions = [], []
    for study in studies:
        with result.watching(study.name):
            for backbone in study.backbones:
                asked = study.data, backbone, study.out, study.options.sources
                if extract.up_to_date(*asked):
                    say(f"{study.name}: its features are up to date.")
                elif (extraction := extract.prepare(*asked)).missing_shards():
                    extractions.append((study, extraction))
                else:
                    extract.finish(extraction)
            ready.append(study)
    return ready, extractions


def spread_features(
    work: Sequence[tuple[Study, Extraction]], session: Session, result: Result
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
    opened: list[tuple[Study, list[Sweep]]] = []
    for study in studies:
        with result.watching(study.name):
            sweeps = study.sweeps()
            if any(one.features.damaged_shards() for one in sweeps):
                make_features(study)  # names each shard, and makes it again
                sweeps = study.sweeps()
            for one in sweeps:
                check(one, session)
            for hint in filter(None, [*study.remarks, thesis_runs(study, sweeps)]):
                say(hint, "yellow")
            opened.append((study, sweeps))
    with result.watching():
        if not train_missing([one for _, sweeps in opened for one in sweeps], session):
            result.fail(1, "Some runs are not stored. The same command continues the sweep.")
        for study, sweeps in opened:
            with result.watching(study.name):
                for one in sweeps:
                    evaluate_missing(one, study.report.shots)
        return [study for study, _ in opened]
    return []


def report(studies: Sequence[Study], result: Result) -> None:
    for study in studies:
        with result.watching(study.name):
            with waiting("Reading the runs"):
                from qtlbench.analysis.report.write import write_report

                content = report_input(study)
            write_report(content, study.report, study.out / "reports" / study.name)
