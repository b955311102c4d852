"""Simulated studies, in which the true difference between two heads is known."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import softmax

from qtlbench.analysis.report.words import Words
from qtlbench.analysis.settings import Backbone, ReportInput, ReportSettings
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import arrange
from qtlbench.heads.catalogue import BASELINES, DERIVED, HeadSpec
from qtlbench.heads.circuits.source import CircuitSource, PythonFile
from qtlbench.heads.training.metrics import scores
from qtlbench.heads.training.protocol import TrainingSettings
from qtlbench.sweeps.axes import AXES
from qtlbench.sweeps.store.columns import COLUMNS

THREE = ("classical", "encoding-only", "ry")
THESIS_HEADS = (*THREE, "ry-rz", "amplitude", "amplitude-undressed")
FAIR_HEADS = ("ry", "ry-twin", "ry-separable", *BASELINES)
_MY_FILE = """import pennylane as qml
TOKEN = 'private'
def f(inputs):
    qml.AngleEmbedding(inputs, wires=range(inputs.shape[-1]))
    return [qml.expval(qml.Z(wire)) for wire in range(inputs.shape[-1]) if 1 < 2]
"""
MINE = HeadSpec(
    "my_$^$", 1, custom=CircuitSource("my.py", PythonFile(Path("/my.py"), ()), text=_MY_FILE, function="f")
)
FAIR = TrainingSettings(protocol="fair")
_TYPES = (
    {"head": pl.String} | {axis.name: axis.kind for axis in AXES.values()} | {c.name: c.kind for c in COLUMNS}
)


def grid(heads, widths=(2, 4), seeds=6, **axes):
    """One dictionary a run. Each axis is a list, and multiplies only the heads that it affects."""
    runs = {}
    for head, qubits, seed, *values in product(heads, widths, range(seeds), *axes.values()):
        setting = dict(zip(axes, values, strict=True))
        spec = replace(head, qubits=qubits) if isinstance(head, HeadSpec) else HeadSpec(head, qubits)
        spec = replace(spec, **{axis: setting.pop(axis) for axis in axes if hasattr(spec, axis)}).canonical()
        if not spec.why_impossible(128):
            runs[spec, seed, *setting.values()] = {"spec": spec, "seed": seed, **setting}
    return list(runs.values())


def full_grid():
    """The thesis's cells, six more with one seed, and two wide points for three heads."""
    lone = ("ry-rz", "amplitude", "amplitude-undressed")
    runs = grid(("linear", *THESIS_HEADS), range(1, 19))
    runs = [run for run in runs if not (run["spec"].head in lone and run["spec"].qubits > 16 and run["seed"])]
    return runs + grid(THREE, (33, 110))


def stored(run, probabilities, labels, rng=None, folds=None):
    """The store's row for a run with these test probabilities."""
    spec, scored = run["spec"], scores(probabilities, labels, folds)
    loss, accuracy = scored["test_loss"], scored["test_accuracy"]
    noise = (rng or np.random.default_rng(0)).normal(0, 0.003, (4, 10))
    decay = 0.06 * np.exp(-np.arange(10) / 2)
    angles = spec.angle_count() > 0
    return {
        **{axis.name: getattr(spec, axis.name, axis.default) for axis in AXES.values()},
        "head": spec.head,
        "train_size": 200,
        "backbone": "none",
        "simulator": "statevector" if spec.is_quantum else "none",
        "best_epoch": 8,
        "seconds": 1 + spec.is_quantum * 1.4 ** min(spec.qubits, 18) / 4,
        **scored,
        "collapsed": len(set(probabilities.argmax(axis=1))) == 1,
        "lightning_error": 2e-7 if spec.is_quantum else None,
        "angle_shift": 0.1 if angles else None,
        "reset_test_loss": loss + 0.01 + noise[0, 0] if angles else None,
        "reset_test_accuracy": accuracy - 0.02 + noise[0, 1] if angles else None,
        "train_loss": list(loss - 0.02 + decay + noise[0]),
        "validation_loss": list(loss + decay + noise[1]),
        "train_accuracy": list(accuracy + 0.02 - decay + noise[2]),
        "validation_accuracy": list(accuracy - decay + noise[3]),
        "kept_loss": loss + noise[1, 7],
        "kept_accuracy": accuracy + noise[3, 7],
        "probabilities": probabilities.astype(np.float32),
        "versions": json.dumps({"torch": "2.14.1", "cpu": "Simulated CPU"}),
        **run,
    }


def assemble(rows, labels, classes=2, **fields):
    """Under the thesis's protocol and with its controls, unless `training` says otherwise."""
    rows = {f"run {number}": row for number, row in enumerate(rows)}
    runs = [{name: row.get(name) for name in _TYPES} | {"key": key} for key, row in rows.items()]
    specs = {row["head"]: row["spec"] for row in rows.values()}
    controls = {
        head: spec.kind.controls for head, spec in specs.items() if spec.is_quantum and spec.kind.controls
    }
    if fields.get("training") == FAIR:
        derived = {
            head: [f"{head}-{kind}" for kind in DERIVED] for head in controls if not specs[head].derived
        }
        controls = {head: [name for name in names if name in specs] for head, names in derived.items()}
    provenance = {"data": "simulated", "revision": "0123abc"}
    defaults = {
        "name": "simulated",
        "command": "qtl run simulated.toml",
        "runs": pl.DataFrame(runs, _TYPES),
        "probabilities": lambda key: rows[key]["probabilities"],
        "specs": {key: row["spec"] for key, row in rows.items()},
        "controls": controls,
        "training": TrainingSettings(protocol="thesis"),
        "backbones": {run["backbone"]: Backbone(128, provenance) for run in runs},
        "classes": [f"class {number}" for number in range(classes)],
        "train_counts": [100 + number for number in range(classes)],
        "validation_rows": 40,
        "test_labels": labels,
        "test_groups": np.arange(len(labels)),
        "test_folds": np.zeros(len(labels), int),
        "document": {"data": {"source": "simulated"}, "grid": [{"qubits": "2, 4"}]},
    }
    return ReportInput(**defaults | fields)


def simulate(runs, examples=300, classes=2, gain=None, collapses=None, seed=0, shares=None, **fields):
    """Heads that are alike but for `gain(run)`, which is added to the right class's logit."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, examples, p=shares) if shares else rng.integers(classes, size=examples)
    right = np.eye(classes)[labels]
    shared = rng.normal(0, 0.5, right.shape) + (0.25 if classes == 2 else 1.5) * right
    tastes, rows = {}, []
    for run in runs:
        taste = tastes.setdefault(run["spec"].head, rng.normal(0, 0.01, right.shape))
        luck = rng.normal(0, 0.004) + (gain(run) if gain else 0)
        logits = shared + taste + luck * right + rng.normal(0, 0.04, right.shape)
        if collapses and collapses(run):
            logits = np.tile(np.eye(classes)[0] * rng.uniform(0.01, 0.02), (examples, 1))
        rows.append(stored(run, softmax(logits, axis=1), labels, rng, fields.get("test_folds")))
    return assemble(rows, labels, classes, **fields)


def fair(runs, *arguments, **fields):
    return simulate([{"converged": True} | run for run in runs], *arguments, training=FAIR, **fields)


def noisy(examples=1000, levels=(0.0, 0.01, 0.1)):
    """`ry` leads by less under noise, and falls behind when it was trained without it, or has few shots."""
    trained = grid(FAIR_HEADS, noise=levels)
    quantum = [run for run in trained if run["spec"].is_quantum]
    again = [run | {"trained_noise": 0.0, "shots": 0} for run in quantum if run["spec"].noise]
    again += [run | {"trained_noise": run["spec"].noise, "shots": 100} for run in quantum]

    def gain(run):
        harm = run["spec"].noise * (6 if run.get("shots") == 0 else 1) + 0.1 * bool(run.get("shots"))
        return (0.3 - harm) * (run["spec"].head == "ry")

    study = fair(trained + again, examples, gain=gain)
    extra = pl.DataFrame([{name: run[name] for name in ("trained_noise", "shots")} for run in again])
    return replace(
        study, runs=study.runs[: len(trained)], evaluations=study.runs[len(trained) :].hstack(extra)
    )


def findings_of(study, **settings):
    return Findings(arrange(study, ReportSettings(**settings)))


def words_of(study, **settings):
    return Words(findings_of(study, **settings))


def is_head(name, value=True):
    return lambda run: value * (run["spec"].head == name)
