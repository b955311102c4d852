"""The sweep stage: train the runs that are not yet stored. Imports Ray only if there are any."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from qtlbench.console import say, waiting
from qtlbench.featurize.cache.manifest import FeatureSet
from qtlbench.heads.catalogue import NO_SIMULATOR, HeadSpec
from qtlbench.heads.costs import choose_simulator
from qtlbench.heads.simulators.choice import OURS
from qtlbench.heads.simulators.devices import LIGHTNING
from qtlbench.heads.training.protocol import Problem
from qtlbench.sweeps.axes import AXES
from qtlbench.sweeps.grid import Cells, Run, possible_runs
from qtlbench.sweeps.plan import check_memory, plan_trials, problem_of
from qtlbench.sweeps.running.pending import Assignment
from qtlbench.sweeps.running.session import Session
from qtlbench.sweeps.store.runs import Store, Survey
from qtlbench.wording import counted, roughly

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from qtlbench.heads.models import Head

_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class Sweep:
    """A study's grid on one backbone's features."""

    name: str
    features: FeatureSet
    store: Store
    runs: list[Run]
    left_out: list[str]

    @classmethod
    def of(cls, name: str, cells: Cells, features: FeatureSet, out: Path) -> Sweep:
        runs, left_out = possible_runs(cells, features.key, problem_of(features))
        return cls(name, features, Store(out, features.key), runs, left_out)

    @property
    def problem(self) -> Problem:
        return problem_of(self.features)

    @property
    def remarks(self) -> list[str]:
        """What to know before training: the cells that are left out, and the circuits that will be slow."""
        specs = dict.fromkeys(run.cell.spec for run in self.runs)
        causes = {spec.base: cause for spec in specs if (cause := _untraceable(spec))}
        slow = [f"{head} runs on PennyLane, which is much slower: {cause}." for head, cause in causes.items()]
        return [*self.left_out, *slow]

    def survey(self) -> Survey:
        return self.store.survey(self.runs)

    def read(self, runs: Sequence[Run]) -> pl.DataFrame:
        """The head, the axes and the stored columns of these stored runs, in their order."""
        return self.axes(runs).hstack(self._with_every_score(self.store.read([run.key for run in runs])))

    def axes(self, runs: Sequence[Run]) -> pl.DataFrame:
        import polars as pl

        shared = {"backbone": self.features.backbone.name}
        rows = [{"head": run.cell.spec.head, **run.cell.values, **shared} for run in runs]
        frame = pl.DataFrame(rows, {"head": str, **{name: axis.kind for name, axis in AXES.items()}})
        return frame.with_columns(pl.col("train_size").fill_null(self.problem.train))

    def _with_every_score(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A metric that is newer than a run is computed from that run's probabilities."""
        import polars as pl

        from qtlbench.heads.training.metrics import METRICS

        lacking = [metric for metric in METRICS.values() if frame[metric.column].has_nulls()]
        if not lacking:
            return frame
        labels, folds = self.features.labels("test"), self.features.test_folds()
        rows = frame.select("key", *(metric.column for metric in lacking)).to_dicts()
        for row in rows:
            if wanted := [metric for metric in lacking if row[metric.column] is None]:
                stored = self.store.probabilities(row["key"], len(self.features.classes))
                row |= {metric.column: metric.score(stored, labels, folds) for metric in wanted}
        return frame.with_columns(pl.DataFrame(rows, {metric.column: pl.Float64 for metric in lacking}))

    def head(self, run: Run, weights: Mapping[str, np.ndarray], fold: int = 0) -> Head:
        """The model that a run trained on one fold. It takes raw features."""
        from qtlbench.heads.models import restore_head

        head = restore_head(run.cell.spec, self.features.dimension, len(self.features.classes), weights, fold)
        head.class_names = list(self.features.classes)
        return head


def missing_work(sweeps: Sequence[Sweep]) -> list[Assignment]:
    """One queue for all studies, the longest first. A run that several share is in it once."""
    missing: dict[str, dict[str, Run]] = defaultdict(dict)
    for sweep in sweeps:
        survey = sweep.survey()
        for remark in sweep.remarks:
            say(f"{sweep.name}: {remark}")
        for path in survey.damaged:
            say(f"{path} is damaged; its run will be trained again.")
        say(f"{sweep.name}: {len(survey.stored):,} of {len(sweep.runs):,} runs are stored.")
        missing[sweep.features.key] |= {run.key: run for run in survey.missing}
    assignments = [
        Assignment(trial, sweep.store, sweep.features.folder, sweep.problem)
        for key, sweep in {sweep.features.key: sweep for sweep in sweeps}.items()
        for trial in plan_trials(list(missing[key].values()), sweep.problem)
    ]
    return sorted(assignments, key=lambda assignment: -assignment.trial.seconds)


def check(sweep: Sweep, session: Session) -> None:
    """Refuse, before any work, what would fail in every try."""
    trials = plan_trials(sweep.survey().missing, sweep.problem)
    check_memory(trials, session.memory_limit, "the job" if session.job else "this machine")
    _rehearse({trial.cell.spec for trial in trials}, sweep.problem)


def train_missing(sweeps: Sequence[Sweep], session: Session) -> bool:
    """Whether every run is stored afterwards."""
    assignments = missing_work(sweeps)
    if not assignments:
        return True
    trials, started = [assignment.trial for assignment in assignments], time.monotonic()
    runs, seconds = sum(len(trial.runs) for trial in trials), sum(trial.seconds for trial in trials)
    work = f"{counted(runs, 'run')} in {counted(len(trials), 'trial')}"
    say(f"Training {work}: about {roughly(seconds)} of one core.")
    causes = session.train(assignments)
    elapsed, complete = roughly(time.monotonic() - started), True
    for sweep in sweeps:
        missing = sweep.survey().missing
        failures = {run: causes[run.key] for run in missing if run.key in causes}
        stored = len(sweep.runs) - len(missing)
        say(f"{sweep.name}: {stored:,} of {len(sweep.runs):,} runs are stored, after {elapsed}.")
        for line in failure_lines(failures, _FAILURES_SHOWN):
            say(line, "red")
        if len(missing) > len(failures):
            say(f"{sweep.name}: stopped before the time limit. The same command continues it.")
        complete &= not missing
    return complete


def failure_lines(failures: dict[Run, str], limit: int | None = None) -> list[str]:
    lines = [f"Failed: {run.label}: {cause}" for run, cause in list(failures.items())[:limit]]
    if len(failures) > len(lines):
        lines.append(f"{len(failures) - len(lines):,} more failed; `qtl status` lists them.")
    return lines


def _untraceable(spec: HeadSpec) -> str:
    return spec.circuit.untraceable if spec.custom and spec.is_quantum and spec.circuit else ""


def _rehearse(specs: set[HeadSpec], problem: Problem) -> None:
    """One tiny step of each circuit or device that is not ours, so that a mistake is reported once."""
    kinds: dict[object, HeadSpec] = {}
    for spec in sorted(specs, key=lambda spec: (spec.qubits, spec.depth, spec.head)):
        if _untraceable(spec):  # tracing has not tried this size
            kinds[spec] = spec
        elif (spec.custom and not spec.derived) or choose_simulator(spec) not in (
            NO_SIMULATOR,
            LIGHTNING,
            *OURS,
        ):
            kinds.setdefault((spec.head, spec.simulator), spec)
    if kinds:
        with waiting("Trying the circuits"):
            from qtlbench.heads.training.train import rehearse

            for spec in kinds.values():
                rehearse(spec, problem)
