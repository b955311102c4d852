"""How often a whole study, with real training, answers yes: where it should not, and where it should.

python benchmarks/calibration.py [shuffled] [linear] [planted] [units] [--studies 40] [--out DIR]
"""

import argparse
import contextlib
import io
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

from qtlbench.analysis.report import Report
from qtlbench.featurize.readers.planted import planted
from qtlbench.heads.training.protocol import TrainedRun
from qtlbench.heads.training.train import train
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.report_input import report_input
from qtlbench.pipeline.stages import make_features
from qtlbench.pipeline.study import make_study, presets
from qtlbench.sweeps.plan import data_of, plan_trials
from qtlbench.validation import read_toml

Task = tuple[np.ndarray, np.ndarray]
SMALL = {"grid": {"heads": ["ry"], "qubits": 4, "depth": 2}}
PLANTED = read_toml(presets()["planted"])
# Half the preset's seeds, which makes a yes harder. `mlp` would take most of the time, to score like `svm`.
PLANTED["grid"] |= {"heads": ["ry"], "seeds": 3, "baselines": ["logistic", "svm", "trees"]}


def linear(seed: int) -> Task:
    """A noisy linear rule, on which no head can beat a linear one."""
    rng = np.random.default_rng(seed)
    vectors, direction = rng.normal(size=(400, 8)), rng.normal(size=8)
    return vectors, (3 * vectors @ direction / np.linalg.norm(direction) > rng.logistic(size=400)).astype(int)


def shuffled(seed: int) -> Task:
    vectors, labels = linear(seed)
    return vectors, np.random.default_rng([seed, 1]).permutation(labels)


def report_on(task: Task, sections: dict[str, Any], folder: Path, **columns: np.ndarray) -> Report:
    """In this one process. Runs that are already in the folder are not trained again."""
    folder.mkdir(parents=True, exist_ok=True)
    table = pl.DataFrame({"features": task[0].astype(np.float32), "label": task[1], **columns})
    table.write_parquet(folder / "task.parquet")
    data = sections.get("data", {}) | {"source": "task.parquet", "label": "label"}
    sections = sections | {"data": data, "backbone": {"model": "none"}}
    study = make_study(sections, "task", StudyOptions(out=folder), folder)
    with contextlib.redirect_stdout(io.StringIO()):
        make_features(study)
    (sweep,) = study.sweeps()
    dataset = data_of(sweep.features)
    for trial in plan_trials(sweep.survey().missing, sweep.problem):
        results = train(trial.cell.spec, trial.cell.settings, dataset, [run.seed for run in trial.runs])
        for run, result in zip(trial.runs, results, strict=True):
            if isinstance(result, TrainedRun):
                sweep.store.write(run, result)
    return Report(report_input(study), study.report)


def answers(make: Callable[[int], Task], sections: dict[str, Any], studies: int, out: Path) -> None:
    counts: Counter[str] = Counter()
    for seed in range(studies):
        counts[report_on(make(seed), sections, out / f"{make.__name__}-{seed}").answer] += 1
        print(f"{make.__name__}, {seed + 1} studies: {dict(counts)}", flush=True)


def units(out: Path) -> None:
    pixels, labels = load_digits(return_X_y=True)
    powers = 10.0 ** np.random.default_rng(0).integers(-4, 5, pixels.shape[1])
    sections: dict[str, Any] = {
        "grid": {"heads": ["linear", "classical", "encoding-only", "ry", "amplitude-undressed"], "qubits": 6}
    }
    # A carved split follows from the rows' content, so other units would be tested on other rows.
    split = np.random.default_rng(0).choice(["train", "validation", "test"], len(labels), p=[0.65, 0.15, 0.2])
    sections["data"] = {"split": "split"}
    for name, scale in {"0-1": 1 / 16, "0-255": 255 / 16, "powers of ten": powers}.items():
        report = report_on((pixels * scale, labels), sections, out / f"digits {name}", split=split)
        means = report.runs.group_by("head", maintain_order=True).agg(100 * pl.col("test_accuracy").mean())
        print(
            f"digits as {name}: {report.answer}",
            *(f"{head} {mean:.1f}" for head, mean in means.rows()),
            sep="; ",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["shuffled", "linear", "planted", "units"])
    parser.add_argument("--studies", type=int, default=40)
    parser.add_argument("--out", type=Path, default=Path("data/calibration"))
    asked = parser.parse_args()
    tasks = {
        "shuffled": (shuffled, SMALL),
        "linear": (linear, SMALL),
        "planted": (planted, PLANTED),
    }
    for check in asked.checks:
        if check == "units":
            units(asked.out.absolute())
        else:
            answers(*tasks[check], asked.studies, asked.out.absolute())


if __name__ == "__main__":
    main()
