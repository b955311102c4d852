"""The stored runs, arranged for analysis: the axes that vary, the variants, and each test unit's score."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qtlbench.analysis.settings import ReportInput, ReportSettings
from qtlbench.analysis.statistics.examples import Examples, Scorer
from qtlbench.errors import ReportError
from qtlbench.heads.catalogue import BASELINES, DERIVED, HEADS, HeadSpec, ParameterCounts, split_name
from qtlbench.heads.circuits.sized import trace_all
from qtlbench.heads.training.metrics import ACCURACY, AUROC, BALANCED_ACCURACY, LOSS, METRICS, Metric
from qtlbench.heads.training.protocol import is_uneven
from qtlbench.sweeps.axes import AXES

Row = dict[str, Any]
Pair = tuple[int, int]  # (qubits, seed)

# Runs are pooled over widths and seeds, and never over these.
SETTINGS = [name for name in AXES if name != "qubits"]


class Scoring(NamedTuple):
    """How kept heads were scored again."""

    noiseless_training: bool  # though scored under noise
    shots: int  # 0: exact expectations


@dataclass(frozen=True, eq=False)
class Variant:
    """A head at one value of each axis that varies, with its runs at every width and seed."""

    specs: dict[int, HeadSpec]  # by width
    setting: Row  # the axes that vary and affect this head
    telling: list[str]  # those of them that tell it from the head's other variants
    runs: pl.DataFrame
    rows: dict[Pair, int]  # the row in Results.table and Results.scores
    scoring: Scoring | None = None

    @property
    def spec(self) -> HeadSpec:
        """At any one of its widths."""
        return next(iter(self.specs.values()))

    @property
    def head(self) -> str:
        return self.spec.head

    @property
    def widths(self) -> list[int]:
        return sorted(self.specs)

    @property
    def has_width(self) -> bool:
        return self.widths != [0]

    def row_for(self, pair: Pair) -> int | None:
        """A head without a width serves every width."""
        return self.rows.get(pair, self.rows.get((0, pair[1])))

    def serves(self, setting: Row) -> bool:
        return all(_serves(self.spec, a, own, setting.get(a, own)) for a, own in self.setting.items())


def _serves(spec: HeadSpec, axis: str, own: Any, asked: Any) -> bool:
    """Whether a head with its own value of an axis is what a grid makes when asked for that one."""
    if own == asked or AXES[axis].holder != "head":
        return own == asked
    return getattr(replace(spec, **{axis: asked}).canonical(), axis) == own


@dataclass(frozen=True, eq=False)
class Results:
    given: ReportInput
    settings: ReportSettings
    examples: Examples
    scorers: dict[Metric, Scorer]  # of the metrics that get verdicts
    table: pl.DataFrame  # the runs, and then the evaluations, with the columns that `arrange` adds
    axes: list[str]
    variants: list[Variant]
    rescored: list[Variant]
    scores: dict[Metric, np.ndarray]  # (rows of the table, test units)

    @property
    def metrics(self) -> list[Metric]:
        return list(self.scorers)

    @cached_property
    def runs(self) -> pl.DataFrame:
        return self.table.filter(pl.col("shots").is_null()).drop("shots", "noiseless_training")

    @cached_property
    def heads(self) -> list[str]:
        return list(dict.fromkeys(variant.head for variant in self.variants))

    @cached_property
    def cancelling(self) -> dict[Variant, list[int]]:
        """The widths at which each variant's CNOTs multiply to the identity."""
        circuits = {
            variant: {
                q: spec.circuit for q, spec in variant.specs.items() if spec.is_quantum and spec.circuit
            }
            for variant in self.variants
        }
        trace_all(circuit for own in circuits.values() for circuit in own.values())
        return {v: [q for q, circuit in own.items() if circuit.cnots_cancel] for v, own in circuits.items()}

    def margin(self, metric: Metric) -> float:
        return getattr(self.settings, f"{metric.name}_margin")

    def of(self, head: str) -> list[Variant]:
        return [variant for variant in self.variants if variant.head == head]

    def counterpart(self, variant: Variant, head: str) -> Variant | None:
        """That head in the same setting, and scored in the same way if it has a circuit."""
        alike = [other for other in self.rescored if (other.head, other.scoring) == (head, variant.scoring)]
        matches = [other for other in alike + self.of(head) if other.serves(variant.setting)]

        def departures(other: Variant) -> int:
            return sum(value != AXES[axis].default for axis, value in other.setting.items())

        return min(matches, key=departures, default=None)

    def values(self, column: str, rows: list[int]) -> np.ndarray:
        return self.table[column].to_numpy()[rows]

    def scores_of(self, metric: Metric, rows: list[int]) -> np.ndarray:
        """(runs, test units), each run's mean being its stored score, which rounding cannot then move."""
        scores = self.scores[metric][rows].astype(np.float64)
        return scores + (self.values(metric.column, rows) - scores.mean(axis=1))[:, None]

    def parameter_counts(self, variant: Variant, qubits: int) -> ParameterCounts:
        features = self.given.backbones[variant.runs["backbone"][0]].features
        return variant.specs[qubits].parameter_counts(features, len(self.given.classes))


def arrange(given: ReportInput, settings: ReportSettings) -> Results:
    if given.runs.is_empty():
        raise ReportError(f"No run of {given.name} is stored yet. Train some with `qtl sweep`.")
    examples = Examples(*map(np.asarray, (given.test_labels, given.test_groups, given.test_folds)))
    scorers = {metric: examples.scorer(metric) for metric in _metrics(given, settings, examples)}
    table = _table(given)
    scores = {metric: np.empty((len(table), examples.unit_count), np.float32) for metric in scorers}
    collapsed, digests = [], []
    for row, (head, key) in enumerate(table.select("head", "key").rows()):
        probabilities = given.probabilities(key)  # one at a time: together they may take gigabytes
        if probabilities.shape != (len(examples.labels), len(given.classes)):
            raise ReportError(
                f"A stored run of {head} has {probabilities.size} test probabilities, but the test split has "
                f"{len(examples.labels)} rows of {len(given.classes)} classes. It belongs to other features."
            )
        for metric, scorer in scorers.items():
            scores[metric][row] = scorer.by_unit(probabilities)
        collapsed.append(not np.ptp(probabilities.argmax(axis=1)))
        digests.append(hash(probabilities.tobytes()))
    table = table.with_columns(pl.col("collapsed").fill_null(pl.Series(collapsed)), digest=pl.Series(digests))

    trained = table.filter(pl.col("shots").is_null())
    axes = [axis for axis in SETTINGS if _varies(axis, trained, given)]
    variants = list(_variants(table, axes, given))
    exact, rescored = ([v for v in variants if bool(v.scoring) == again] for again in (False, True))
    return Results(given, settings, examples, scorers, table, axes, exact, rescored, scores)


def _metrics(given: ReportInput, settings: ReportSettings, examples: Examples) -> list[Metric]:
    """Where classes are far from even, accuracy and loss mostly reward predicting the commonest."""
    if settings.metrics:
        return [METRICS[name] for name in settings.metrics]
    uneven = given.training.protocol != "thesis" and is_uneven(given.train_counts)
    by_class = [m for m in (AUROC, BALANCED_ACCURACY) if examples.scorer(m).evidence.freedom]
    return by_class if by_class and uneven else [ACCURACY, LOSS]


def _table(given: ReportInput) -> pl.DataFrame:
    identity = [*AXES, "seed"]
    # Exact simulators are the same experiment, so a run that two of them made counts once.
    runs = given.runs.unique(["head", *identity], keep="first", maintain_order=True).with_columns(
        noiseless_training=pl.lit(None, pl.Boolean), shots=pl.lit(None, pl.Int64), run_key="key"
    )
    if given.evaluations is not None:
        again = given.evaluations.with_columns(noiseless_training=pl.col("noise") != pl.col("trained_noise"))
        scored = ["head", *identity, *Scoring._fields]
        rest = [axis for axis in identity if axis != "noise"]
        again = again.unique(scored, keep="first", maintain_order=True).join(
            runs.select("head", *rest, "run_key", "converged", trained_noise="noise"),
            on=["head", *rest, "trained_noise"],
            nulls_equal=True,
        )
        columns = [*scored, "key", "run_key", "converged", *(metric.column for metric in METRICS.values())]
        runs = pl.concat([runs, again.select(columns)], how="diagonal_relaxed")

    known = list(dict.fromkeys([*HEADS, *sorted(set(runs["head"]) - set(BASELINES)), *BASELINES]))

    def place(head: str) -> tuple[int, int]:
        base, derived = split_name(head)
        return known.index(base if base in known else head), [None, *DERIVED].index(derived)

    order = pl.col("head").cast(pl.Enum(sorted(set(runs["head"]), key=place)))
    quantum = pl.col("key").is_in([key for key, spec in given.specs.items() if spec.is_quantum])
    return (
        runs.sort(pl.col("shots").is_not_null(), order, *Scoring._fields, *identity)
        .with_row_index("row")
        .with_columns(unchecked=quantum & pl.col("lightning_error").is_null())
    )


def _varies(axis: str, runs: pl.DataFrame, given: ReportInput) -> bool:
    """Whether no one value of this axis accounts for all the runs."""
    cases = runs.unique(["head", axis]).select("key", axis).rows()
    cases = [(given.specs[key], own) for key, own in cases if AXES[axis].affects(given.specs[key])]
    return bool(cases) and not any(
        all(_serves(spec, axis, own, asked) for spec, own in cases) for asked in {own for _, own in cases}
    )


def _variants(table: pl.DataFrame, axes: list[str], given: ReportInput) -> Iterator[Variant]:
    for (head, *scoring), runs in table.group_by("head", *Scoring._fields, maintain_order=True):
        own = [axis for axis in axes if AXES[axis].affects(given.specs[runs["run_key"][0]])]
        telling = [axis for axis in own if table.filter(head=head)[axis].n_unique() > 1]
        for part in runs.sort(own, maintain_order=True).partition_by(own) if own else [runs]:
            yield Variant(
                {qubits: given.specs[key] for qubits, key in part.select("qubits", "run_key").rows()},
                {axis: part[axis][0] for axis in own},
                telling,
                part,
                {(qubits, seed): row for qubits, seed, row in part.select("qubits", "seed", "row").rows()},
                None if scoring[-1] is None else Scoring(*scoring),
            )


def widths_of(pairs: Iterable[Pair]) -> list[int]:
    return sorted({qubits for qubits, _ in pairs})


def shared_runs(variants: Iterable[Variant]) -> set[Pair]:
    """The widths and seeds that all of these have, but for heads without a width."""
    designs = [set(variant.rows) for variant in variants if variant.has_width]
    return set.intersection(*designs) if designs else set()
