"""`compare`: the stages of `qtl run`, called from Python."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtlbench.errors import StudyError, SweepFailed
from qtlbench.pipeline.dispatch import run_stages
from qtlbench.pipeline.options import ClusterOptions, StudyOptions
from qtlbench.pipeline.python import arguments
from qtlbench.pipeline.python.comparison import Comparison
from qtlbench.pipeline.report_input import report_input
from qtlbench.pipeline.result import Result
from qtlbench.pipeline.study import Study
from qtlbench.sweeps.clusters.profile import NO_CLUSTER, cluster_named
from qtlbench.sweeps.sweep import failure_lines

Section = Mapping[str, Any]
Names = str | Sequence[str]


def compare(
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    test: Sequence[Any] | None = None,
    backbone: Names | Section | None = None,
    heads: Names | None = None,
    circuits: Mapping[str, Any] | None = None,
    qubits: int | str | Iterable[int] | None = None,
    depth: int | str | Iterable[int] | None = None,
    seeds: int | str | Iterable[int] | None = None,
    controls: Names | None = None,
    baselines: Names | None = None,
    input_layer: Names | None = None,
    init_scale: float | str | Iterable[float | str] | None = None,
    train_size: int | str | Iterable[int | str] | None = None,
    noise: float | Iterable[float] | None = None,
    simulator: str | None = None,
    data: Section | None = None,
    training: Section | None = None,
    tune: Section | None = None,
    report: Section | None = None,
    name: str | None = None,
    out: str | os.PathLike[str] | None = None,
    cluster: str | os.PathLike[str] = NO_CLUSTER,
    workers: int | None = None,
    **other_axes: Any,
) -> Comparison:
    """Train circuits beside their controls and the baselines, and judge whether a circuit helps.

    ```python
    from sklearn.datasets import load_iris

    from qtlbench import compare

    X, y = load_iris(return_X_y=True)
    result = compare(X, y, heads=["classical", "ry"], qubits=2, seeds=3, training={"epochs": 20})
    print(result.answer)
    ```

    - `X`: an array, a tensor, or a pandas or polars frame. With `backbone`, it holds texts, pairs of texts
      or paths of images. Without `y`, it names a study file or a preset, which the keywords then override.
    - `y`: a label for each row, or the name of the frame's column that holds them.
    - `groups`: a value for each row, such as the patient. A group stays in one split, and counts as one.
    - `test`: your own test split, as `(X_test, y_test)` or `(X_test, y_test, groups_test)`.
    - `backbone`: a model's name, a list of them, or the section `[backbone]` as a dictionary.
    - `circuits`: your own heads, by name, which join `heads`. Each is a function from the number of qubits
      to a `QuantumLayer` or `TorchLayer`, or one such layer, which runs at its own width only.
    - `heads`, `qubits`, `depth`, `seeds`, `controls`, `baselines`, `input_layer`, `init_scale`, `train_size`,
      `noise`, `simulator`: the keys of a study file's `[grid]`, with its defaults. A list is an axis.
      `other_axes` takes any further key of that section.
    - `data`, `training`, `tune`, `report`: those sections of a study file, such as `training={"epochs": 50}`.
    - `name`: the study's name in messages and on the page.
    - `out`: a folder that keeps the features and runs, as `qtl --out` does, so that another call resumes.
    - `cluster`: `"none"` trains in this process, with helpers on the other cores. Anything else that
      `qtl --cluster` takes, such as `"local"`, sends the study to Ray.
    - `workers`: the number of cores to use; by default, all.

    It returns a `Comparison`. A mistake in the arguments or the data raises a `ValueError` with the cure.
    """
    keywords = locals()
    grid = {key: keywords[key] for key in arguments.GRID_KEYS if key in keywords} | other_axes
    model = backbone if backbone is None or isinstance(backbone, Mapping) else {"model": backbone}
    sections = arguments.sections(
        data=data, backbone=model, grid=grid, training=training, tune=tune, report=report
    )
    sources, where = arguments.circuit_sources(circuits), _where(cluster, workers, out)
    with tempfile.TemporaryDirectory(prefix="qtl-") if out is None else contextlib.nullcontext(out) as folder:
        publishers = os.environ.get("QTL_SOURCES")
        options = StudyOptions(out=Path(folder), name=name, sources=Path(publishers) if publishers else None)
        if named := isinstance(X, str | os.PathLike):
            if any(given is not None for given in (y, groups, test)):
                raise StudyError("A study file names its own labels, groups and splits: give it alone.")
            study = arguments.named_study(os.fspath(X), sections, sources, options)
        else:
            study = arguments.study_in_memory(X, y, groups, test, sections, sources, options)
        run_stages(["features", "sweep"] if named else ["sweep"], [study], where, Result(raises=True))
        study = replace(study, features=[sweep.features for sweep in study.sweeps()])
        _refuse_if_all_failed(study)
        given = report_input(study)
        if sources or not named:  # no `qtl` command repeats it
            given = replace(given, command=arguments.call(X, sections, sources, groups, test))
        return Comparison(study, given, temporary=out is None)


def _where(cluster: object, workers: object, out: object) -> ClusterOptions:
    if not isinstance(cluster, str | os.PathLike):
        raise StudyError(f'cluster must be a name, such as "none", "local" or "slurm", not {cluster!r}.')
    if workers is not None and (type(workers) is not int or workers < 1):
        raise StudyError(
            f"workers must be a whole number from 1, not {workers!r}. Leave it out for all cores."
        )
    if out is not None and not isinstance(out, str | os.PathLike):
        raise StudyError(f"out must be a folder's path, not {out!r}.")
    if cluster_named(name := os.fspath(cluster)) and out is None:
        raise StudyError(f"cluster={name!r} needs out=, a folder that all its nodes share.")
    return ClusterOptions(cluster=name, workers=workers, wait=True)


def _refuse_if_all_failed(study: Study) -> None:
    surveys = [sweep.survey() for sweep in study.sweeps()]
    if not any(survey.stored for survey in surveys):
        raise SweepFailed(" ".join(["No run was trained.", *failure_lines(surveys[0].failures)[:1]]))
