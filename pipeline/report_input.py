"""From a study and its stored runs to what a report takes."""

from collections.abc import Sequence

from qtlbench.analysis.settings import Backbone, MissingRun, ReportInput
from qtlbench.console import say
from qtlbench.errors import StudyError
from qtlbench.pipeline.other_runs import other_runs, thesis_runs
from qtlbench.pipeline.study import Study
from qtlbench.sweeps.evaluations import read_evaluations
from qtlbench.sweeps.store.runs import Survey
from qtlbench.sweeps.sweep import Sweep


def report_input(study: Study) -> ReportInput:
    import polars as pl

    sweeps = study.sweeps()
    surveyed = [(sweep, sweep.survey()) for sweep in sweeps]
    for path in (path for _, survey in surveyed for path in survey.damaged):
        say(f"{path} is damaged and counts as missing; `qtl sweep` trains that run again.")
    if not any(survey.stored for _, survey in surveyed):
        command = study.options.command("sweep", study.typed, with_out=True)
        count = sum(len(sweep.runs) for sweep in sweeps)
        message = f"None of its {count:,} runs is stored in {study.out}. Run `{command}`."
        raise StudyError(f"{message} {other_runs(study, sweeps)}".strip())

    stores = {run.key: sweep.store for sweep, survey in surveyed for run in survey.stored}
    evaluations: list[pl.DataFrame] = []
    unscored = []
    for sweep, survey in surveyed:
        frame, notes = read_evaluations(sweep, survey.stored, study.report.shots)
        stores |= dict.fromkeys(frame["key"], sweep.store.evaluations)
        evaluations += [frame] if len(frame) else []
        unscored += notes
    features = sweeps[0].features  # the rows are the same for every backbone
    notes = [note for sweep in sweeps for note in (*sweep.features.notes, *sweep.left_out)]
    return ReportInput(
        name=study.name,
        command=study.options.command("run", study.typed),
        runs=pl.concat(sweep.read(survey.stored) for sweep, survey in surveyed),
        probabilities=lambda key: stores[key].probabilities(key, len(features.classes)),
        specs={run.key: run.cell.spec for _, survey in surveyed for run in survey.stored},
        controls=study.controls,
        training=study.training,
        backbones={
            one.backbone.name: Backbone(sweep.problem.features, one.provenance)
            for sweep in sweeps
            for one in [sweep.features]
        },
        classes=features.classes,
        train_counts=features.counts["train"],
        validation_rows=sum(features.counts["validation"]),
        test_labels=features.labels("test"),
        test_groups=features.groups("test"),
        test_folds=features.test_folds(),
        evaluations=pl.concat(evaluations) if evaluations else None,
        missing=_missing(surveyed),
        notes=list(dict.fromkeys([*notes, *unscored])),
        warnings=[hint] if (hint := thesis_runs(study, sweeps)) else [],
        optimistic=features.optimistic,
        document={title: section for title, section in study.document.items() if section and section != [{}]},
    )


def _missing(surveyed: Sequence[tuple[Sweep, Survey]]) -> list[MissingRun]:
    missing = []
    for sweep, survey in surveyed:
        on = f" backbone={sweep.features.backbone.name}" if len(surveyed) > 1 else ""
        missing += [
            MissingRun(run.cell.label + on, run.seed, survey.failures.get(run)) for run in survey.missing
        ]
    return missing
