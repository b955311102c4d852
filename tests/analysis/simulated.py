"""Simulated studies, in which the true difference between two heads is known."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from scipy.special import softmax

from qtlbench.analysis.settings import OldReportInput as ReportInput
from qtlbench.analysis.settings import ReportSettings
from qtlbench.analysis.statistics.findings import analyse
from qtlbench.analysis.statistics.results import arrange
from qtlbench.heads.catalogue import HeadSpec

THESIS_HEADS = ("classical", "encoding-only", "ry", "ry-rz", "amplitude", "amplitude-undressed")


def grid(heads, widths=(2, 4), seeds=6, **axes):
    """One dictionary a run. Each axis is a list, and multiplies only the heads that it affects."""
    runs = {}
    for head, qubits, seed, *values in product(heads, widths, range(seeds), *axes.values()):
        setting = dict(zip(axes, values, strict=True))
        spec = replace(head, qubits=qubits) if isinstance(head, HeadSpec) else HeadSpec(head, qubits)
        spec = replace(spec, **{axis: setting.pop(axis) for axis in ("depth", "init_scale") if axis in axes})
        if not spec.why_impossible(128):
            runs[spec.canonical(), seed, *setting.values()] = {
                "spec": spec.canonical(),
                "seed": seed,
                **setting,
            }
    return list(runs.values())


def full_grid():
    """The thesis's cells, six more with one seed, and two wide points for three heads."""
    lone = ("ry-rz", "amplitude", "amplitude-undressed")
    runs = grid(("linear", *THESIS_HEADS), range(1, 19))
    runs = [run for run in runs if not (run["spec"].head in lone and run["spec"].qubits > 16 and run["seed"])]
    return runs + grid(("classical", "encoding-only", "ry"), (33, 110))


def stored(run, probabilities, labels, rng=None):
    """The store's row for a run with these test probabilities."""
    spec, predicted = run["spec"], probabilities.argmax(axis=1)
    loss = float(-np.log(probabilities[np.arange(len(labels)), labels]).mean())
    accuracy = float(np.mean(predicted == labels))
    noise = (rng or np.random.default_rng(0)).normal(0, 0.003, (4, 10))
    decay = 0.06 * np.exp(-np.arange(10) / 2)
    angles = spec.angle_count() > 0
    return {
        "head": spec.head,
        "qubits": spec.qubits,
        "depth": spec.depth,
        "init_scale": spec.init_scale,
        "learning_rate": 1e-3,
        "optimizer": "adamw",
        "simulator": "statevector" if spec.is_quantum else "none",
        "best_epoch": 8,
        "seconds": 1 + spec.is_quantum * 1.4 ** min(spec.qubits, 18) / 4,
        "test_loss": loss,
        "test_accuracy": accuracy,
        "test_f1": accuracy,
        "test_mcc": 2 * accuracy - 1,
        "collapsed": len(set(predicted)) == 1,
        "lightning_error": 2e-7 if spec.is_quantum else None,
        "angle_shift": 0.1 if angles else None,
        "reset_test_loss": loss + 0.01 + noise[0, 0] if angles else None,
        "reset_test_accuracy": accuracy - 0.02 + noise[0, 1] if angles else None,
        "train_loss": list(loss - 0.02 + decay + noise[0]),
        "validation_loss": list(loss + decay + noise[1]),
        "train_accuracy": list(accuracy + 0.02 - decay + noise[2]),
        "validation_accuracy": list(accuracy - decay + noise[3]),
        "test_probabilities": probabilities.astype(np.float32).ravel(),
        "versions": json.dumps({"torch": "2.14.1", "cpu": "Simulated CPU"}),
        **{name: value for name, value in run.items() if name != "spec"},
    }


def assemble(runs, rows, labels, classes=2, **fields):
    probabilities = np.stack([row.pop("test_probabilities") for row in rows])
    table = pl.DataFrame(rows, infer_schema_length=None).with_columns(
        pl.col("lightning_error", "angle_shift", "reset_test_loss", "reset_test_accuracy").cast(pl.Float64),
        test_probabilities=pl.Series(probabilities).arr.to_list(),
    )
    defaults = {
        "name": "simulated",
        "command": "qtl run simulated.toml",
        "classes": [f"class {number}" for number in range(classes)],
        "train_counts": [100 + number for number in range(classes)],
        "features": 128,
        "provenance": {"data": "simulated", "backbone": "none", "revision": "0123abc"},
        "document": {"data": {"source": "simulated"}, "grid": [{"qubits": "2, 4"}]},
    }
    specs = list(dict.fromkeys(run["spec"] for run in runs))
    return ReportInput(runs=table, test_labels=labels, specs=specs, **(defaults | fields))


def simulate(runs, examples=300, classes=2, gain=None, collapses=None, seed=0, **fields):
    """Heads that are alike but for `gain(run)`, which is added to the right class's logit."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=examples)
    right = np.eye(classes)[labels]
    shared = rng.normal(0, 0.5, right.shape) + (0.25 if classes == 2 else 1.5) * right
    tastes, rows = {}, []
    for run in runs:
        taste = tastes.setdefault(run["spec"].head, rng.normal(0, 0.01, right.shape))
        luck = rng.normal(0, 0.004) + (gain(run) if gain else 0)
        logits = shared + taste + luck * right + rng.normal(0, 0.04, right.shape)
        if collapses and collapses(run):
            logits = np.tile(np.eye(classes)[0] * rng.uniform(0.01, 0.02), (examples, 1))
        rows.append(stored(run, softmax(logits, axis=1), labels, rng))
    return assemble(runs, rows, labels, classes, **fields)


def findings_of(study, **settings):
    return analyse(arrange(study, ReportSettings(**settings)))


def is_head(name, value=True):
    return lambda run: value * (run["spec"].head == name)
