"""Carrying out stages where `--cluster` says."""

import contextlib
from collections.abc import Iterator, Sequence

from qtlbench.console import say
from qtlbench.errors import StudyError
from qtlbench.pipeline import stages
from qtlbench.pipeline.options import ClusterOptions
from qtlbench.pipeline.result import Result
from qtlbench.pipeline.study import Study
from qtlbench.sweeps import machine
from qtlbench.sweeps.clusters.profile import NO_CLUSTER, Profile, check_reachable, cluster_named
from qtlbench.sweeps.running.launch import Order, foreground_launch
from qtlbench.sweeps.running.session import Session


def carry_out(wanted: Sequence[str], studies: Sequence[Study], where: ClusterOptions) -> int:
    """The exit status of these stages."""
    result = Result()
    try:
        run_stages(wanted, studies, where, result)
    except KeyboardInterrupt:
        say("Stopped. The same command continues from what is stored.")
        return 1
    return result.status


def run_stages(
    wanted: Sequence[str], studies: Sequence[Study], where: ClusterOptions, result: Result
) -> None:
    cluster = cluster_named(where.cluster)
    if isinstance(cluster, Profile):
        from qtlbench.pipeline.jobs import Chain

        chain = Chain(cluster, where, result)
        submitters = {"features": chain.features, "sweep": chain.sweep, "report": chain.report}
        with result.watching():
            for stage in wanted:
                if studies:
                    studies = submitters[stage](studies)
        chain.conclude(studies)
    elif where.dry_run:
        raise StudyError("--dry-run prints a scheduler's job scripts. For the work itself, see `qtl plan`.")
    else:
        _in_foreground(wanted, studies, cluster, where, result)


def _in_foreground(
    wanted: Sequence[str],
    studies: Sequence[Study],
    address: str | None,
    where: ClusterOptions,
    result: Result,
) -> None:
    workers, without_ray = where.workers, where.cluster.lower() == NO_CLUSTER

    @contextlib.contextmanager
    def session(stage: str) -> Iterator[Session]:
        order = Order(stage, {study.name: study.origin for study in studies})
        with foreground_launch(studies[0].out, order) as launch, launch.beating() as state:
            yield Session(launch, state, workers, join=address, without_ray=without_ray)

    if address and wanted != ["report"]:
        check_reachable(address)
    if "features" in wanted and address:
        studies, extractions = stages.prepare_features(studies, result)
        if extractions:
            with session("features") as spread:
                failed = stages.spread_features(extractions, spread, result)
            studies = [study for study in studies if study not in failed]
    elif "features" in wanted:
        for study in studies if "sweep" in wanted else ():
            stages.check_fits(study, machine.memory_limit())
        studies = stages.features(studies, workers, result)
    if "sweep" in wanted and studies:
        with session("sweep") as training:
            studies = stages.sweep(studies, training, result)
    if "report" in wanted:
        stages.report(studies, result)
