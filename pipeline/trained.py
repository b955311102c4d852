"""Finding one trained head among a study's stored runs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtlbench.console import say
from qtlbench.errors import StudyError
from qtlbench.featurize.cache.manifest import FeatureSet
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.study import load_study
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.store import read_runs, read_weights

if TYPE_CHECKING:
    from qtlbench.heads.models import Head


@dataclass(frozen=True)
class Trained:
    head: "Head"
    run: Run
    stored: dict[str, Any]  # the run's row in the store
    features: FeatureSet
    rivals: int  # how many runs it was chosen from


def find_trained(
    typed: str, options: StudyOptions, head: str | None, seed: int | None, needs_circuit: bool = False
) -> Trained:
    """The best on validation of the stored runs that match: by accuracy, then by loss."""
    options = replace(
        options, heads=head or options.heads, seeds=options.seeds if seed is None else str(seed + 1)
    )
    study = load_study(typed, options)
    sweep = study.sweep()
    wanted = [run for run in sweep.runs if seed in (None, run.seed)]
    if options.qubits and not options.heads:  # a width was asked for, and `linear` has none
        wanted = [run for run in wanted if run.cell.spec.qubits]
    if needs_circuit and not (wanted := [run for run in wanted if run.cell.spec.is_quantum]):
        raise StudyError("This needs a head with a circuit, such as --head ry.")
    if not (runs := sweep.store.survey(wanted).stored):
        command = options.command("sweep", typed, with_out=True)
        raise StudyError(
            f"No such run is stored in {study.out}. `{command}` trains it.{sweep.forgotten_options()}"
        )

    rows = read_runs(sweep.store, runs).drop("test_probabilities").to_dicts()
    ranked = sorted(zip(runs, rows, strict=True), key=lambda pair: _validation_rank(pair[1]))
    for passed, (run, row) in enumerate(ranked):
        if (weights := read_weights(study.out, run.key)) is not None:
            if passed:
                say(f"{passed} better on validation had too many weights to be stored.")
            from qtlbench.heads.models import restore_head

            module = restore_head(
                run.cell.spec, sweep.features.dimension, len(sweep.features.classes), weights
            )
            module.class_names = list(sweep.features.classes)
            return Trained(module, run, row, sweep.features, len(runs))
    raise StudyError(f"{runs[0].cell.label} has too many weights to be stored. Pick a narrower head.")


def _validation_rank(row: dict[str, Any]) -> tuple[float, float]:
    epoch = row["best_epoch"] - 1
    return -row["validation_accuracy"][epoch], row["validation_loss"][epoch]


def load_head(
    study: str | os.PathLike[str],
    head: str | None = None,
    qubits: int | None = None,
    seed: int | None = None,
    *,
    out: str | os.PathLike[str] = "data",
    settings: Sequence[str] = (),
) -> "Head":
    """A trained head as an `nn.Module`, with its `class_names`. What is not given is chosen on validation.

    `settings` are the `--set` options that the sweep had, such as "training.epochs=5".
    """
    options = StudyOptions(
        out=Path(out),
        qubits=None if qubits is None else str(qubits),
        settings=[settings] if isinstance(settings, str) else list(settings),
    )
    return find_trained(os.fspath(study), options, head, seed).head
