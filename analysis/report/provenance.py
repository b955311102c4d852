"""Where a report's figures came from."""

import json
from collections import defaultdict
from importlib.metadata import version

import polars as pl

from qtlbench.analysis.report.formats import duration, listing
from qtlbench.analysis.statistics.results import Study
from qtlbench.heads.catalogue import NO_SIMULATOR
from qtlbench.wording import counted


def provenance(study: Study) -> list[tuple[str, str]]:
    given, runs = study.given, study.runs
    simulators = (
        runs.filter(pl.col("simulator") != NO_SIMULATOR)["simulator"].value_counts().sort("simulator")
    )
    facts = [
        *given.provenance.items(),
        ("examples", f"{sum(given.train_counts):,} training, {len(given.test_labels):,} test"),
        ("features", f"{given.features:,} an example"),
        *(("note", note) for note in given.notes),
        ("runs", f"{len(runs):,} stored, {given.missing:,} missing, {runs['collapsed'].sum():,} collapsed"),
        ("training time", f"{duration(sum(runs['seconds']))} of one core"),
        ("simulators", ", ".join(f"{name} ({counted(many, 'run')})" for name, many in simulators.rows())),
        ("lightning.qubit check", _check(study)),
        ("trained with", _versions(runs["versions"])),
        (
            "reported with",
            ", ".join(f"{name} {version(name)}" for name in ("qtlbench", "scipy", "matplotlib")),
        ),
    ]
    return [(name, str(value)) for name, value in facts if value]


def _check(study: Study) -> str:
    errors = study.runs["lightning_error"].drop_nulls()
    parts = (
        [f"the largest lightning_error is {max(errors):.1e}, over {counted(len(errors), 'run')}"]
        if len(errors)
        else []
    )
    unchecked = study.runs.filter("unchecked")
    if len(unchecked):
        cells = unchecked.select("head", "qubits").unique(maintain_order=True).rows()
        where = listing(f"{head} at {counted(qubits, 'qubit')}" for head, qubits in cells)
        parts.append(f"{counted(len(unchecked), 'run')} unchecked ({where})")
    return "; ".join(parts)


def _versions(stored: pl.Series) -> str:
    seen = defaultdict(set)
    for text in stored.drop_nulls().unique().sort():
        for name, value in json.loads(text).items():
            seen[name].add(str(value))
    return ", ".join(f"{name} {' and '.join(sorted(values))}" for name, values in seen.items())
