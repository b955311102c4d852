"""What `qtl status` prints, from the store, the launches' folders and the scheduler."""

import getpass
import socket
from collections import Counter
from collections.abc import Iterator, Sequence

from qtlbench.errors import FeaturesMissing
from qtlbench.pipeline.other_runs import edited_circuits, other_runs, thesis_runs
from qtlbench.pipeline.study import Study
from qtlbench.sweeps.clusters.watch import UNEXPLAINED, LaunchStatus, statuses_of
from qtlbench.sweeps.running.launch import Launch, State, launches
from qtlbench.sweeps.sweep import failure_lines
from qtlbench.sweeps.tune.ray_setup import LOOPBACK
from qtlbench.wording import roughly

_RUNNING_SHOWN = 20


def status_lines(study: Study) -> Iterator[str]:
    statuses = statuses_of(launches(study.out, [study.id]))
    live = [status for status in statuses if status.is_live]
    yield from _runs(study, live)
    for status in live:
        yield from _live_launch(status)
    latest = {status.launch.order.stage: status for status in statuses}
    for stage, status in latest.items():
        code, reason = status.launch.outcome() or (1, UNEXPLAINED)
        if code and status.launch.order.scheduler and status not in live:
            yield f"The last {stage} on the cluster did not finish. {reason}"
            yield f"  Log: {status.launch.log}"


def _runs(study: Study, live: Sequence[LaunchStatus]) -> Iterator[str]:
    try:
        sweeps = study.sweeps()
    except FeaturesMissing as missing:
        yield f"{study.name}: no runs yet. {missing}"
        return
    states = [status.state for status in live if status.state]
    keys = {key for state in states for group in state.running.values() for key in group}
    surveys = [sweep.survey() for sweep in sweeps]
    for sweep, survey in zip(sweeps, surveys, strict=True):
        failures = {run: cause for run, cause in survey.failures.items() if run.key not in keys}
        running = sum(run.key in keys for run in survey.missing)
        yield (
            f"{sweep.name}: {len(survey.stored)} of {len(sweep.runs)} runs done, {running} running, "
            f"{len(failures)} failed, {len(survey.missing) - running - len(failures)} left"
        )
        yield from failure_lines(failures)
        yield from (f"Damaged, and counted as left: {path}" for path in survey.damaged)
    if any(survey.missing for survey in surveys) and not live:
        yield f"To train the rest: {study.options.command('sweep', study.typed, with_out=True)}"
    begun = any(survey.stored for survey in surveys)
    if (
        hint := (thesis_runs(study, sweeps) or edited_circuits(sweeps))
        if begun
        else other_runs(study, sweeps)
    ):
        yield hint


def _live_launch(status: LaunchStatus) -> Iterator[str]:
    launch, state = status.launch, status.state
    title = f"The {launch.order.title}"
    if state is None:
        yield f"{title} is queued."
    elif state.seconds_left is None:
        yield f"{title} is {'starting' if launch.order.stage == 'sweep' else 'running'} on {state.host}."
    else:
        place = f"{state.host} (cores: {state.cores}, nodes: {state.nodes})"
        yield f"{title} is running on {place}, with about {roughly(state.seconds_left)} left."
    for job, count in Counter(status.jobs or ()).items():
        yield f"  Job {job.id} ({job.name}): {job.state}{f' x {count}' if count > 1 else ''}"
    if state:
        yield from (f"  Training {trial}" for trial in list(state.running)[:_RUNNING_SHOWN])
        if len(state.running) > _RUNNING_SHOWN:
            yield f"  and {len(state.running) - _RUNNING_SHOWN} more trials"
        yield from _dashboard(launch, state)
    if launch.order.scheduler:
        yield f"  Log: {launch.log}"


def _dashboard(launch: Launch, state: State) -> Iterator[str]:
    if not state.dashboard:
        return
    host, _, port = state.dashboard.rpartition(":")
    gateway = state.host if host == LOOPBACK else launch.order.login or socket.gethostname()
    yield f"  Dashboard: http://{state.dashboard}"
    yield f"  From another computer: ssh -N -L {port}:{host}:{port} {getpass.getuser()}@{gateway}"
    yield f"    then open http://localhost:{port}"
    if state.address:  # a cluster of ours
        yield f"  Its token is in {launch.token}"
