"""A tiny study on made-up vectors, and `qtl` as a user runs it."""

import contextlib
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from filelock import FileLock
from polars.testing import assert_frame_equal

from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.study import load_study
from qtlbench.sweeps.plan import data_of, plan_trials
from qtlbench.sweeps.running.launch import launches
from qtlbench.sweeps.sweep import missing_work

QTL = str(Path(sys.executable).with_name("qtl"))
VECTORS = '[data]\nsource = "vectors.parquet"\nlabel = "label"\n[backbone]\nmodel = "none"\n'
THESIS = '[training]\nprotocol = "thesis"\n'
SMALL = '[grid]\nheads = ["classical", "ry"]\nqubits = "2-4"\nseeds = 2\n' + THESIS + "epochs = 2\n"


def wait_for(condition, what, seconds=300, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


@dataclass
class Project:
    """A user's folder, with a study file and its outputs."""

    folder: Path
    host: object = None
    file: str = "study.toml"

    @classmethod
    def create(cls, folder, settings=SMALL, host=None, file="study.toml"):
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        labels = np.arange(60) % 2
        vectors = (rng.normal(size=(60, 8)) + labels[:, None]).astype(np.float32)
        pl.DataFrame({"features": vectors, "label": labels}).write_parquet(folder / "vectors.parquet")
        (folder / file).write_text(VECTORS + settings)
        return cls(folder, host, file)

    @property
    def out(self):
        return self.folder / "data"

    def study(self, **options):
        return load_study(str(self.folder / self.file), StudyOptions(out=self.out, **options))

    def with_features(self):
        from qtlbench.pipeline.stages import make_features

        make_features(self.study())
        return self

    def sweep(self, **options):
        (sweep,) = self.study(**options).sweeps()
        return sweep

    def trained(self, **options):
        """Every run, trained in this process."""
        from qtlbench.heads.training.train import train

        for sweep in self.with_features().study(**options).sweeps():
            data = data_of(sweep.features)
            for trial in plan_trials(sweep.survey().missing, sweep.problem):
                results = train(trial.cell.spec, trial.cell.settings, data, [run.seed for run in trial.runs])
                for run, result in zip(trial.runs, results, strict=True):
                    sweep.store.write(run, result)
        return self

    def call(self, verb, *options):
        """What `qtl` prints on standard output, from this process. Its errors are raised."""
        from typer.testing import CliRunner

        from qtlbench.pipeline.commands.cli import app

        arguments = [verb, str(self.folder / self.file), "--out", str(self.out), *map(str, options)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def start(self, verb, *options, before=(), **more):
        command = [*before, QTL, verb, self.file, *map(str, options)]
        return subprocess.Popen(
            self.host.command(*command, cwd=self.folder) if self.host else command,
            cwd=self.folder,
            env=os.environ | {"COLUMNS": "200"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **more,
        )

    def qtl(self, verb, *options, status=0, before=()):
        return finished(self.start(verb, *options, before=before), status)

    @contextlib.contextmanager
    def stalled(self, trials=1):
        """Pose as another sweep that is training the last trials, so that a sweep cannot end yet."""
        with contextlib.ExitStack() as locks:
            for assignment in missing_work(self.study().sweeps())[-trials:]:
                locks.enter_context(FileLock(assignment.lock_file))
            yield

    def wait_until_stalled(self, stored):
        def only_the_stalled_one():
            state, done = self.state(), {path.stem for path in self.stored()}
            # The state is published once a second, so it may still name a trial that has ended.
            running = [keys for keys in state.running.values() if done.isdisjoint(keys)] if state else []
            return len(running) == 1 == len(state.running) and len(done) == stored and state

        return wait_for(only_the_stalled_one, "the sweep to reach the stalled trial")

    def stored(self):
        return sorted(self.out.glob("results/*/*.parquet"))

    def launch(self):
        return next(reversed(launches(self.out)), None)

    def state(self):
        return self.launch() and self.launch().state()

    def runs(self, **options):
        """The stored runs, with their probabilities."""
        sweep = self.sweep(**options)
        frame = sweep.read(sweep.survey().stored)
        stored = [sweep.store.probabilities(key, 1).ravel() for key in frame["key"]]
        return frame.with_columns(test_probabilities=pl.Series(stored, dtype=pl.List(pl.Float32)))

    def assert_equals(self, other):
        """Every run is stored once, with the other project's numbers."""
        assert len(self.stored()) == len(self.sweep().runs)
        assert_frame_equal(self.runs().drop("seconds"), other.runs().drop("seconds"), abs_tol=1e-5)


def finished(process, status=0):
    """The output of a `qtl` that ends with this status and no traceback."""
    try:
        output, _ = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output
