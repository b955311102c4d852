"""What `qtl list` and `qtl plan` print."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from rich.table import Table

from qtlbench.console import stdout
from qtlbench.errors import FeaturesMissing
from qtlbench.heads.catalogue import BASELINES, DERIVED, HEADS, split_name
from qtlbench.heads.costs import choose_simulator
from qtlbench.pipeline.study import Study, presets
from qtlbench.sweeps import machine
from qtlbench.sweeps.clusters.profile import LOCAL, NO_CLUSTER, profiles
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.machine import GIB
from qtlbench.sweeps.plan import START_SECONDS, Trial, finish_time, plan_trials
from qtlbench.sweeps.sweep import Sweep
from qtlbench.wording import counted, roughly, spans


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(heading, overflow="fold", no_wrap=place == 0)
    for row in rows:
        table.add_row(*row)
    stdout.print(table)
    stdout.print()


def _summaries(files: dict[str, Path]) -> list[tuple[str, str]]:
    """A shipped file's first line says what it is."""
    return [(name, path.read_text(encoding="utf-8").splitlines()[0][2:]) for name, path in files.items()]


def print_choices() -> None:
    _print_table(["preset", ""], _summaries(presets()))
    _print_table(["head", ""], [(name, kind.summary) for name, kind in HEADS.items()])
    _print_table(["control", ""], [(f"HEAD-{name}", summary) for name, summary in DERIVED.items()])
    _print_table(["baseline", ""], BASELINES.items())
    others = [("FILE.toml", "A cluster file of your own"), ("HOST:PORT", "A running Ray cluster")]
    _print_table(
        ["cluster", ""],
        [
            (LOCAL, "This machine"),
            (NO_CLUSTER, "This machine, without Ray"),
            *_summaries(profiles()),
            *others,
        ],
    )


def print_plan(study: Study, workers: int | None) -> None:
    try:
        sweeps = study.sweeps()
    except FeaturesMissing:
        sweeps = study.foreseen_sweeps()
        sizes = " and ".join(str(sweep.features.dimension) for sweep in sweeps)
        stdout.print(f"The features are still to be made; this assumes {sizes} of them.\n")
    runs = [run for sweep in sweeps for run in sweep.runs]
    trials = _trials(sweeps, [sweep.runs for sweep in sweeps])
    by_head: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_head[trial.cell.spec.head].append(trial)
    named = list(dict.fromkeys(run.cell.spec.head for run in runs))
    bases = [split_name(head)[0] for head in named]
    heads = sorted(named, key=lambda head: bases.index(split_name(head)[0]))  # each control under its circuit
    _print_table(
        ["head", "qubits", "simulator", "runs", "core time", "memory"],
        [_plan_row(by_head[head]) for head in heads],
    )
    total, largest = sum(trial.seconds for trial in trials), max(trials, key=lambda trial: trial.memory)
    hours = f"{total / 3600:,.1f}" if total > 3600 else f"{total / 3600:.3f}"
    lines = [
        *study.remarks,
        *dict.fromkeys(remark for sweep in sweeps for remark in sweep.remarks),
        f"{counted(len(runs), 'run')} in {counted(len(trials), 'trial')}: about {hours} core-hours.",
        f"Longest trial: {roughly(trials[0].seconds)} ({trials[0].label}).",
        f"Peak memory of one worker: {largest.memory / GIB:,.1f} GiB ({largest.label}).",
    ]
    if largest.memory > machine.memory_limit():
        lines.append(f"That is more than this machine has for it ({machine.memory_limit() / GIB:,.1f} GiB).")
    missing, cores = [sweep.survey().missing for sweep in sweeps], workers or machine.cores()
    left = finish_time([trial.seconds for trial in _trials(sweeps, missing)], cores)
    rest = f"; the rest take about {roughly(START_SECONDS + left)} on {cores} cores" if any(missing) else ""
    stored = len(runs) - sum(map(len, missing))
    stdout.print(*lines, f"{stored:,} runs are stored{rest}.", sep="\n", soft_wrap=True)


def _trials(sweeps: Sequence[Sweep], runs: Sequence[Sequence[Run]]) -> list[Trial]:
    """Of each sweep's given runs, the longest first."""
    planned = (plan_trials(own, sweep.problem) for sweep, own in zip(sweeps, runs, strict=True))
    return sorted(chain.from_iterable(planned), key=lambda trial: -trial.seconds)


def _plan_row(trials: list[Trial]) -> list[str]:
    specs = {trial.cell.spec for trial in trials}
    return [
        trials[0].cell.spec.head,
        spans([spec.qubits for spec in specs]),
        ", ".join(sorted({choose_simulator(spec) for spec in specs})),
        f"{sum(len(trial.runs) for trial in trials):,}",
        roughly(sum(trial.seconds for trial in trials)),
        f"{max(trial.memory for trial in trials) / GIB:,.1f} GiB",
    ]
