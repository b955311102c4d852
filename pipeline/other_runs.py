"""Stored runs that a study would use if it had other settings, and what to say about them."""

import json
from collections.abc import Sequence
from typing import Any

from qtlbench.errors import StudyError, some
from qtlbench.heads.catalogue import BASELINES
from qtlbench.heads.training.protocol import PROTOCOLS, TrainingSettings
from qtlbench.pipeline.sections.grid import read_grid, read_protocols
from qtlbench.pipeline.sections.overrides import SECTIONS, Document
from qtlbench.pipeline.study import Study
from qtlbench.sweeps.adoption import stored_with_another_circuit
from qtlbench.sweeps.sweep import Sweep

_SAMPLED = 500
_UPGRADE = (
    "Runs of this study are stored under the thesis's protocol, which was the default of 0.1.0. "
    'To use those, add protocol = "thesis" under [training], or --set training.protocol=thesis'
)


def thesis_runs(study: Study, sweeps: Sequence[Sweep]) -> str:
    """The upgrade step, for a study that names no protocol and has runs under the former default."""
    if "protocol" in study.document["training"] or study.training.protocol == "thesis":
        return ""
    stored = {sweep.features.key: sweep.store.keys() - {run.key for run in sweep.runs} for sweep in sweeps}
    if not any(stored.values()):
        return ""
    cells = read_grid(_under("thesis", study), study.circuits, study.typed).cells
    found = any(
        cell.key(features, seed) in keys
        for features, keys in stored.items()
        for cell, seeds in cells.items()
        for seed in seeds
    )
    return _UPGRADE if found else ""


def edited_circuits(sweeps: Sequence[Sweep]) -> str:
    """Names the user's circuits whose runs are missing because they were trained before an edit."""
    names = set()
    for sweep in sweeps:
        present = sweep.store.keys()
        missing = [run for run in sweep.runs if run.cell.spec.custom and run.key not in present]
        names |= {
            run.cell.spec.base for run, alike in stored_with_another_circuit(sweep, missing).items() if alike
        }
    return f"The circuit has changed since it was trained: {some(sorted(names))}." if names else ""


def other_runs(study: Study, sweeps: Sequence[Sweep]) -> str:
    """For when none of the study's runs is stored: the fewest options that lead to some that are."""
    if hint := thesis_runs(study, sweeps) or edited_circuits(sweeps):
        return hint
    heads = {run.cell.spec.head for run in sweeps[0].runs} - BASELINES.keys()
    store = sweeps[0].store
    recipes = store.recipes(sorted(store.sound(sorted(store.keys())[:_SAMPLED])))
    trainings = {json.dumps(recipe["training"]) for recipe in recipes if recipe["head"] in heads}
    stored = [TrainingSettings(protocol="thesis", **json.loads(training)) for training in sorted(trainings)]
    ways = [way for theirs in stored for protocol in PROTOCOLS if (way := _changes(study, protocol, theirs))]
    if not ways:
        return ""
    options = " ".join(f"--set {key}={value}" for key, value in min(ways, key=len).items())
    return f"Runs with other settings are stored: to use those, add {options}"


def _under(protocol: str, study: Study) -> Document:
    return study.document | {"training": study.document["training"] | {"protocol": protocol}}


def _changes(study: Study, protocol: str, theirs: TrainingSettings) -> dict[str, Any]:
    """The settings that turn the study's training into theirs, by way of this protocol. Empty if none can."""
    try:
        ours = read_protocols(_under(protocol, study), study.typed)
    except StudyError:
        return {}
    changes: dict[str, Any] = {} if protocol == study.training.protocol else {"training.protocol": protocol}
    for key in (key for key in SECTIONS["training"] if key != "protocol"):
        if all(getattr(own, key) != getattr(theirs, key) for own in ours):
            changes[f"training.{key}"] = getattr(theirs, key)
    for key, values in theirs.tune:
        if values and values != getattr(ours[0].tune, key):
            changes[f"tune.{key}"] = json.dumps(values, separators=(",", ":")).strip("[]")
    return {} if None in changes.values() else changes
