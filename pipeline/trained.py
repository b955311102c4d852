"""Finding one trained head among a study's stored runs."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from qtlbench.console import say
from qtlbench.errors import StudyError, unknown
from qtlbench.featurize.cache.manifest import FeatureSet
from qtlbench.heads.training.protocol import CURVES, cell_merit, merit
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.other_runs import other_runs
from qtlbench.pipeline.sections.overrides import head_names, read_overrides
from qtlbench.pipeline.study import Study, load_study
from qtlbench.sweeps.axes import GridBlock
from qtlbench.sweeps.evaluations import out_of_fold
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.sweep import Sweep

if TYPE_CHECKING:
    import numpy as np

    from qtlbench.heads.models import Head


Stored = tuple[dict[str, Any], Run, Sweep]  # a run, with its row in the store


@dataclass(frozen=True)
class Trained:
    of_fold: "Callable[[int], Head]"  # restores that fold's model
    run: Run
    stored: dict[str, Any]  # the run's row in the store
    features: FeatureSet
    rivals: int  # how many runs it was chosen from
    missing: int  # and how many more would match, if they were stored

    @cached_property
    def head(self) -> "Head":
        """The model for new examples."""
        return self.of_fold(0)

    def probabilities(self, vectors: "np.ndarray", folds: "np.ndarray | None" = None) -> "np.ndarray":
        """Given the test rows' folds, each comes from the model that has not seen its row."""
        if folds is None:
            return self.head.probabilities(vectors)
        return out_of_fold(lambda fold, rows: self.of_fold(fold).probabilities(vectors[rows]), folds)


def find_trained(
    typed: str,
    options: StudyOptions,
    head: str | None,
    seed: int | None,
    backbone: str | None = None,
    needs_circuit: bool = False,
) -> Trained:
    """In a study file or a preset, narrowed by these options."""
    seeds = options.seeds if seed is None else f"{seed}-{seed}"  # a lone number would be a count
    study = load_study(typed, replace(options, heads=head or options.heads, seeds=seeds))
    heads = head_names(study.options.heads) if study.options.heads else ()
    noise = read_overrides(options).get(("grid", "noise"))  # the grid has level 0 even if this has not
    levels = () if noise is None else GridBlock.model_validate({"noise": noise}).values("noise")

    def matches(run: Run) -> bool:
        spec = run.cell.spec
        if levels and spec.is_quantum and spec.noise not in levels:
            return False
        if heads:
            return spec.head in heads
        # `linear` and the baselines have no width, and a control is not the circuit that is meant.
        return not ((options.qubits and not spec.qubits) or (needs_circuit and spec.derived))

    return best_trained(study, matches, backbone, needs_circuit)


def best_trained(
    study: Study, matches: Callable[[Run], bool], backbone: str | None = None, needs_circuit: bool = False
) -> Trained:
    """The best on validation of the stored runs that match."""
    sweeps = study.sweeps()
    if backbone is not None:
        names = [sweep.features.backbone.name for sweep in sweeps]
        if backbone not in names:
            raise StudyError(unknown("backbone", backbone, names))
        sweeps = [sweeps[names.index(backbone)]]
    found, missing = [], 0
    for sweep in sweeps:
        wanted = list(filter(matches, sweep.runs))
        if needs_circuit and not (wanted := [run for run in wanted if run.cell.spec.is_quantum]):
            raise StudyError("This needs a head with a circuit. Name one of the study's with --head.")
        runs = sweep.store.survey(wanted).stored
        missing += len(wanted) - len(runs)
        rows = sweep.store.read([run.key for run in runs]).drop(CURVES).to_dicts()
        found += [(row, run, sweep) for row, run in zip(rows, runs, strict=True)]
    if not found:
        command = study.options.command("sweep", study.typed, with_out=True)
        narrowed = [replace(sweep, runs=list(filter(matches, sweep.runs))) for sweep in sweeps]
        message = (
            f"No such run is stored in {study.out}. `{command}` trains it. {other_runs(study, narrowed)}"
        )
        raise StudyError(message.strip())

    for passed, (row, run, sweep) in enumerate(_best_first(found)):
        if (weights := sweep.store.weights(run.key)) is not None:
            if passed:
                say(f"{passed} better on validation had too many weights to be stored.")
            return Trained(partial(sweep.head, run, weights), run, row, sweep.features, len(found), missing)
    raise StudyError(f"{found[0][1].cell.label} has too many weights to be stored. Pick a narrower head.")


def _best_first(found: Sequence[Stored]) -> list[Stored]:
    """Cells by their means, as the report ranks them, and then each cell's seeds."""
    cells = defaultdict(list)
    for row, run, sweep in found:
        cells[sweep.features.key, run.cell].append((row, run, sweep))
    most = max(map(len, cells.values()))

    def scores(runs: Sequence[Stored]) -> tuple[float, float]:
        return fmean(row["kept_accuracy"] for row, *_ in runs), fmean(row["kept_loss"] for row, *_ in runs)

    ranked = sorted(cells.values(), key=lambda runs: cell_merit(*scores(runs), len(runs), most), reverse=True)
    for runs in ranked:
        runs.sort(key=lambda one: merit(*scores([one])), reverse=True)
    return [one for runs in ranked for one in runs]


def load_head(
    study: str | os.PathLike[str],
    head: str | None = None,
    qubits: int | None = None,
    seed: int | None = None,
    *,
    backbone: str | None = None,
    out: str | os.PathLike[str] = "data",
    settings: Sequence[str] = (),
) -> "Head":
    """A study's trained head, as an `nn.Module` that takes unscaled features and has `class_names`.

    - `study`: a study file or a preset's name.
    - `head`, `qubits`, `seed`, `backbone`: narrow the choice. Of the cells that match, the one that is best
      on validation is taken, as in the report, and then its best seed.
    - `out`: the folder that holds the runs.
    - `settings`: the `--set` options that the sweep had, such as `"training.epochs=5"`.

    If no such run is stored, a `ValueError` gives the command that trains it.
    """
    options = StudyOptions(
        out=Path(out),
        qubits=None if qubits is None else str(qubits),
        settings=[settings] if isinstance(settings, str) else list(settings),
    )
    return find_trained(os.fspath(study), options, head, seed, backbone).head
