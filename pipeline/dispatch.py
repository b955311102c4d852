"""Carrying out stages where `--cluster` says."""

from collections.abc import Sequence

from qtlbench.pipeline import stages
from qtlbench.pipeline.errors import StudyError
from qtlbench.pipeline.options import ClusterOptions
from qtlbench.pipeline.stages import Result
from qtlbench.pipeline.study import Study
from qtlbench.sweeps import machine
from qtlbench.sweeps.launch import Order, foreground_launch
from qtlbench.sweeps.session import Session


def carry_out(wanted: Sequence[str], studies: Sequence[Study], where: ClusterOptions) -> int:
    """The exit status of these stages."""
    if where.cluster != "local":
        raise StudyError("Only --cluster local is available.")
    result = Result()
    if "features" in wanted:
        for study in studies if "sweep" in wanted else ():
            stages.check_fits(study, machine.memory_limit(), "this machine")
        studies = stages.features(studies, result)
    if "sweep" in wanted and studies:
        order = Order("sweep", [study.name for study in studies])
        with foreground_launch(studies[0].out, order) as launch, launch.beating() as state:
            studies = stages.sweep(studies, Session(launch, state, where.workers), result)
    if "report" in wanted:
        stages.report(studies, result)
    return result.status
