"""The commands that run stages, and those that watch and end them."""

import typer

from qtlbench.pipeline.options import ClusterOptions, StudyNames, StudyOptions, with_options


def _stages(wanted: list[str], names: list[str], options: StudyOptions, where: ClusterOptions) -> None:
    from qtlbench.pipeline.dispatch import carry_out
    from qtlbench.pipeline.study import load_studies

    raise typer.Exit(carry_out(wanted, load_studies(names, options), where))


@with_options
def run(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Make the features, sweep the grid and write the report."""
    _stages(["features", "sweep", "report"], studies, options, where)


@with_options
def features(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Run the frozen backbone once, and write Parquet shards."""
    _stages(["features"], studies, options, where)


@with_options
def sweep(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Train the runs that are not yet stored."""
    _stages(["sweep"], studies, options, where)


@with_options
def report(studies: StudyNames, options: StudyOptions, where: ClusterOptions) -> None:
    """Analyse the stored runs of the grid."""
    _stages(["report"], studies, options, where)


@with_options
def status(studies: StudyNames, options: StudyOptions) -> None:
    """Show progress, failures and the dashboard's address."""
    from qtlbench.pipeline.commands.status import status_lines
    from qtlbench.pipeline.study import load_studies

    for study in load_studies(studies, options):
        print(*status_lines(study), sep="\n")


@with_options
def cancel(studies: StudyNames, options: StudyOptions) -> None:
    """End a study's jobs, and no others. What is stored stays."""
    from qtlbench.pipeline.study import load_studies
    from qtlbench.sweeps.clusters import watch

    ended = watch.cancel(options.folder, [study.id for study in load_studies(studies, options)])
    print(*ended or [f"Nothing is queued or running for {', '.join(studies)} in {options.folder}."], sep="\n")
