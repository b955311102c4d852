"""Stored heads, scored again: under noise that they were not trained with, or from a number of shots.

The scores are kept beside the runs, so that a report needs no torch and a new number of shots no training.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from qtlbench.console import progress
from qtlbench.errors import HeadError
from qtlbench.sweeps.grid import Cell, Run, short_key
from qtlbench.sweeps.sweep import Sweep
from qtlbench.wording import counted

if TYPE_CHECKING:
    import numpy as np
    import polars as pl


class Evaluation(NamedTuple):
    trained: Run  # whose weights are used
    scored: Run  # the same head at the noise under which it is scored, with this evaluation's own key
    shots: int  # 0: exact


def evaluations_of(sweep: Sweep, stored: Sequence[Run], shots: Sequence[int]) -> list[Evaluation]:
    """Each stored circuit from each number of shots, and each noiseless one at its grid's levels of noise."""
    by_place = {(run.cell, run.seed): run for run in stored}
    wanted = [(run, run, count) for run in stored if run.cell.spec.is_quantum for count in shots]
    for run in (run for run in sweep.runs if run.cell.spec.noise):
        noiseless = Cell(replace(run.cell.spec, noise=0.0), run.cell.settings)
        if trained := by_place.get((noiseless, run.seed)):
            wanted.append((trained, run, 0))
    return [
        Evaluation(trained, scored._replace(key=short_key(trained.key, scored.key, count)), count)
        for trained, scored, count in wanted
    ]


def evaluate_missing(sweep: Sweep, shots: Sequence[int]) -> None:
    if not shots and not any(run.cell.spec.noise for run in sweep.runs):
        return
    store, wanted = sweep.store.evaluations, evaluations_of(sweep, sweep.survey().stored, shots)
    kept = store.sound(evaluation.scored.key for evaluation in wanted)
    if not (missing := [evaluation for evaluation in wanted if evaluation.scored.key not in kept]):
        return
    with progress("Scoring the stored heads under noise and from shots", len(missing)) as advance:
        from qtlbench.heads.training.metrics import scores

        (vectors, labels), folds = sweep.features.read("test"), sweep.features.test_folds()
        for evaluation in missing:
            found = _probabilities(sweep, evaluation, vectors, folds)
            # One that cannot be made is stored without scores, so that it is not tried for ever.
            store.write_row(evaluation.scored, {} if found is None else scores(found, labels, folds), found)
            advance(1)


def _probabilities(
    sweep: Sweep, evaluation: Evaluation, vectors: np.ndarray, folds: np.ndarray
) -> np.ndarray | None:
    from qtlbench.heads.hardware import sampled_probabilities

    trained, scored, shots = evaluation
    if (weights := sweep.store.weights(trained.key)) is None:
        return None
    try:
        heads = [sweep.head(scored, weights, fold) for fold in range(sweep.features.folds)]
    except HeadError:  # only the first fold's weights fitted in the store
        return None
    if shots and not (heads[0].circuit and heads[0].circuit.can_sample):
        return None

    def of_fold(fold: int, rows: np.ndarray) -> np.ndarray:
        if not shots:
            return heads[fold].probabilities(vectors[rows])
        return sampled_probabilities(
            heads[fold], vectors[rows], shots, int(short_key(scored.key, fold)[:8], 16)
        )

    return out_of_fold(of_fold, folds)


def out_of_fold(of_fold: Callable[[int, np.ndarray], np.ndarray], folds: np.ndarray) -> np.ndarray:
    """Values for test rows in these folds, each made by its own fold, which is told its rows."""
    import numpy as np

    parts = [of_fold(int(fold), folds == fold) for fold in np.unique(folds)]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def read_evaluations(
    sweep: Sweep, stored: Sequence[Run], shots: Sequence[int]
) -> tuple[pl.DataFrame, list[str]]:
    """One row for each that has scores, and a note on the others."""
    import polars as pl

    from qtlbench.heads.training.metrics import LOSS, METRICS

    store, wanted = sweep.store.evaluations, evaluations_of(sweep, stored, shots)
    kept = store.sound(evaluation.scored.key for evaluation in wanted)
    made = [evaluation for evaluation in wanted if evaluation.scored.key in kept]
    columns = store.read([evaluation.scored.key for evaluation in made])
    frame = sweep.axes([evaluation.scored for evaluation in made]).with_columns(
        *columns.select("seed", "key", *(metric.column for metric in METRICS.values())),
        trained_noise=pl.Series([one.trained.cell.spec.noise for one in made], dtype=pl.Float64),
        shots=pl.Series([one.shots for one in made], dtype=pl.Int64),
    )
    notes = []
    if waiting := len(wanted) - len(made):
        notes.append(f"`qtl sweep` has yet to make {counted(waiting, 'score')} under noise or from shots.")
    if len(unscored := frame.filter(pl.col(LOSS.column).is_null())):
        cells = unscored.select("head", "qubits").unique(maintain_order=True).rows()
        where = ", ".join(f"{head} at {counted(qubits, 'qubit')}" for head, qubits in cells)
        notes.append(f"Too wide to be scored again from shots, or to have its weights stored: {where}.")
    return frame.drop_nulls(LOSS.column), notes
