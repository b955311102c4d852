"""The stored runs, arranged for analysis: the axes that vary, the variants, and each example's score."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qtlbench.analysis.settings import ReportInput, ReportSettings
from qtlbench.errors import ReportError
from qtlbench.heads.catalogue import HEADS, HeadSpec
from qtlbench.heads.circuits.ansatzes import cnots_cancel, describe

Row = dict[str, Any]

AXES = {
    "depth": "depth",
    "init_scale": "spread",
    "learning_rate": "rate",
    "optimizer": "optimiser",
    "simulator": "simulator",
}


class Metric(NamedTuple):
    column: str
    word: str
    sign: int  # +1 where more is better


ACCURACY = Metric("test_accuracy", "accuracy", +1)
LOSS = Metric("test_loss", "loss", -1)
METRICS = (ACCURACY, LOSS)


@dataclass(frozen=True, eq=False)
class Variant:
    """A head at one value of each axis that varies, with its runs at every width and seed."""

    spec: HeadSpec  # at any one of its widths
    setting: Row  # the axes that vary and affect this head
    detail: str  # the part of the setting that tells it from the head's other variants
    runs: pl.DataFrame
    rows: dict[tuple[int, int], int]  # (qubits, seed) -> the row in Study.runs and Study.scores

    @property
    def head(self) -> str:
        return self.spec.head

    @property
    def label(self) -> str:
        return f"{self.head}, {self.detail}" if self.detail else self.head

    @property
    def widths(self) -> list[int]:
        return sorted({qubits for qubits, _ in self.rows})

    def at(self, qubits: int) -> HeadSpec:
        return replace(self.spec, qubits=qubits)

    @cached_property
    def cancelling_widths(self) -> list[int]:
        """The widths at which this circuit's CNOTs multiply to the identity."""
        circuit = self.spec.kind.circuit
        return [q for q in self.widths if circuit and cnots_cancel(describe(circuit, q, self.spec.depth))]


@dataclass(frozen=True, eq=False)
class Study:
    given: ReportInput
    settings: ReportSettings
    runs: pl.DataFrame  # as stored, less the probabilities, with the columns that `arrange` adds
    axes: list[str]
    variants: list[Variant]
    scores: dict[Metric, np.ndarray]  # (runs, test examples)

    @property
    def heads(self) -> list[str]:
        return list(dict.fromkeys(variant.head for variant in self.variants))

    def margin(self, metric: Metric) -> float:
        return self.settings.accuracy_margin if metric == ACCURACY else self.settings.loss_margin

    def of(self, head: str) -> list[Variant]:
        return [variant for variant in self.variants if variant.head == head]

    def counterpart(self, variant: Variant, head: str) -> Variant | None:
        """That head in the same setting. It serves every value of an axis that does not affect it."""
        for other in self.of(head):
            if all(variant.setting.get(axis, value) == value for axis, value in other.setting.items()):
                return other
        return None

    def columns(self, variant: Variant) -> Row:
        """What names a variant in a CSV file: as in the store, 0 stands for an axis without effect."""
        return {"head": variant.head, **{axis: variant.runs[axis][0] for axis in self.axes}}

    def shared_runs(self, variants: Iterable[Variant]) -> set[tuple[int, int]]:
        """The (qubits, seed) that all of these have, but for heads without a width."""
        designs = [set(variant.rows) for variant in variants if variant.widths != [0]]
        return set.intersection(*designs) if designs else set()


def arrange(given: ReportInput, settings: ReportSettings) -> Study:
    if given.runs.is_empty():
        raise ReportError(f"No run of {given.name} is stored yet. Train some with `qtl sweep`.")
    known = {spec.head: spec for spec in given.specs}
    present = set(given.runs["head"])
    order = [head for head in dict.fromkeys([*HEADS, *known, *sorted(present)]) if head in present]
    specs = {head: known.get(head) or HeadSpec(head, 1) for head in order}
    quantum = [head for head, spec in specs.items() if spec.is_quantum]
    identity = ["qubits", "seed", *AXES]
    runs = (
        given.runs.unique(["head", *identity], keep="first", maintain_order=True)
        .sort(pl.col("head").cast(pl.Enum(order)), *identity)
        .with_row_index("row")
        .with_columns(
            kept_accuracy=pl.col("validation_accuracy").list.get(pl.col("best_epoch") - 1),
            kept_loss=pl.col("validation_loss").list.get(pl.col("best_epoch") - 1),
            unchecked=pl.col("head").is_in(quantum) & pl.col("lightning_error").is_null(),
        )
    )
    scores = _example_scores(runs, given)
    runs = runs.drop("test_probabilities")
    axes = _varying_axes(runs, specs)
    variants = [v for head, spec in specs.items() for v in _variants(runs.filter(head=head), spec, axes)]
    return Study(given, settings, runs, axes, variants, scores)


def _affects(axis: str, spec: HeadSpec) -> bool:
    if axis == "simulator":
        return spec.is_quantum
    return bool(getattr(replace(spec, depth=1, init_scale=1.0).canonical(), axis, True))


def _varying_axes(runs: pl.DataFrame, specs: dict[str, HeadSpec]) -> list[str]:
    def varies(axis: str) -> bool:
        if axis == "simulator":  # `auto` changes it with the width; it is an axis only when runs repeat
            return runs.n_unique(["head", "qubits", "seed", *(set(AXES) - {axis})]) < len(runs)
        affected = [head for head, spec in specs.items() if _affects(axis, spec)]
        return runs.filter(pl.col("head").is_in(affected))[axis].n_unique() > 1

    return [axis for axis in AXES if varies(axis)]


def _variants(runs: pl.DataFrame, spec: HeadSpec, axes: list[str]) -> Iterable[Variant]:
    own = [axis for axis in axes if _affects(axis, spec)]
    telling = [axis for axis in own if runs[axis].n_unique() > 1]
    for part in runs.sort(own, maintain_order=True).partition_by(own) if own else [runs]:
        first = part.row(0, named=True)
        yield Variant(
            replace(spec, depth=first["depth"], init_scale=first["init_scale"]),
            {axis: first[axis] for axis in own},
            ", ".join(describe_value(axis, first[axis]) for axis in telling),
            part,
            {(qubits, seed): row for qubits, seed, row in part.select("qubits", "seed", "row").rows()},
        )


def describe_value(axis: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{AXES[axis]} {value:.4g}"


def _example_scores(runs: pl.DataFrame, given: ReportInput) -> dict[Metric, np.ndarray]:
    labels = np.asarray(given.test_labels)
    shape = (len(labels), len(given.classes))
    scores = {metric: np.empty((len(runs), len(labels)), np.float32) for metric in METRICS}
    for row, stored in enumerate(runs["test_probabilities"]):
        if len(stored) != shape[0] * shape[1]:
            raise ReportError(
                f"A stored run of {runs['head'][row]} has {len(stored)} test probabilities, but the test "
                f"split has {shape[0]} rows of {shape[1]} classes. The runs belong to other features."
            )
        probabilities = stored.to_numpy().reshape(shape)
        scores[ACCURACY][row] = probabilities.argmax(axis=1) == labels
        right = probabilities[np.arange(len(labels)), labels]
        scores[LOSS][row] = -np.log(np.maximum(right, np.finfo(np.float32).tiny))
    return scores


def scores_of(study: Study, metric: Metric, rows: list[int]) -> np.ndarray:
    """(runs, test examples), each run's mean being its stored score, which rounding cannot then move."""
    scores = study.scores[metric][rows].astype(np.float64)
    return scores + (study.runs[metric.column].to_numpy()[rows] - scores.mean(axis=1))[:, None]
