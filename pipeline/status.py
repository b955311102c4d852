"""What `qtl status` prints, from the store and the launches' folders."""

from qtlbench.pipeline.study import Study
from qtlbench.sweeps.launch import launches
from qtlbench.sweeps.plan import duration
from qtlbench.sweeps.sweep import failure_lines


def status_lines(study: Study) -> list[str]:
    sweep = study.sweep()
    survey = sweep.survey()
    states = [s for launch in launches(study.out, [study.name]) if (s := launch.state()) and s.is_alive]
    keys = {key for state in states for group in state.running.values() for key in group}
    running = sum(run.key in keys for run in survey.missing)
    left = len(survey.missing) - running - len(survey.failures)
    lines = [
        f"{study.name}: {len(survey.stored)} done, {running} running, "
        f"{len(survey.failures)} failed, {left} left"
    ]
    for state in states:
        lines += [
            f"About {duration(state.seconds_left or 0)} left",
            *state.running,
            f"http://{state.dashboard}",
        ]
    return lines + failure_lines(survey.failures)
