"""A study's cells and runs, and the key that names each run."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

from qtlbench.errors import SweepError
from qtlbench.heads.catalogue import BASELINES, DEFAULT_CONTROLS, DERIVED, HeadSpec, split_name
from qtlbench.heads.circuits.sized import trace_all
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.training.protocol import TRAINING_VERSION, Problem, TrainingSettings
from qtlbench.sweeps.axes import AXES, GRID_AXES, GridBlock
from qtlbench.wording import spans

MAX_RUNS = 200_000
_ALWAYS_IN_KEY = ("head", "qubits", "depth", "init_scale", "simulator")


@dataclass(frozen=True)
class Cell:
    """One head at one size under one protocol. Its runs differ only in their seeds."""

    spec: HeadSpec  # canonical, as are the settings
    settings: TrainingSettings

    @cached_property
    def values(self) -> dict[str, Any]:
        """Of each axis but those of the features."""
        holders = {"head": self.spec, "training": self.settings}
        return {name: getattr(holders[a.holder], name) for name, a in AXES.items() if a.holder in holders}

    @cached_property
    def _off_default(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.values.items()
            if value not in (AXES[name].default, None) and AXES[name].affects(self.spec)
        }

    @cached_property
    def recipe(self) -> str:
        """All that decides a run's result, apart from its features and seed.

        Defaults are left out, so that an axis or a setting added in a later release orphans no stored run.
        """
        spec = self.spec
        names = [*_ALWAYS_IN_KEY, *(name for name in self._off_default if AXES[name].holder == "head")]
        return json.dumps(
            {
                **{name: getattr(spec, name) for name in names},
                "circuit": spec.circuit and spec.circuit.fingerprint,
                "training": self.settings.recipe,
                "training_version": TRAINING_VERSION,
            },
            sort_keys=True,
        )

    def key(self, features_key: str, seed: int) -> str:
        return short_key(features_key, self.recipe, seed)

    @property
    def label(self) -> str:
        """The head, with each axis that is off its default."""
        shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in self._off_default.items()}
        return " ".join([self.spec.head, *(f"{name}={value}" for name, value in shown.items())])


def short_key(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:24]


Cells = dict[Cell, list[int]]  # the seeds of each cell


class Run(NamedTuple):
    cell: Cell
    seed: int
    key: str

    @property
    def label(self) -> str:
        return f"{self.cell.label} seed={self.seed}"


class Grid(NamedTuple):
    cells: Cells
    controls: dict[str, list[str]]  # of each circuit that is judged


def expand(
    blocks: Sequence[GridBlock], protocols: Sequence[TrainingSettings], circuits: Mapping[str, CircuitSource]
) -> Grid:
    """The union of the blocks. An axis that does not affect a head does not multiply its cells."""
    sizes = (prod(map(len, [block.heads, block.seeds, *_lists(block).values()])) for block in blocks)
    if (size := len(protocols) * sum(sizes)) > MAX_RUNS:
        raise SweepError(
            f"The grid's axes multiply to {size:,} runs; the limit is {MAX_RUNS:,}. Split it up."
        )
    seeds: dict[Cell, set[int]] = defaultdict(set)
    controls: dict[str, list[str]] = {}
    for block in blocks:
        specs = _heads(block, protocols[0].protocol == "fair", circuits, controls)
        for spec, protocol, change in product(specs, protocols, _points(block, "training")):
            seeds[Cell(spec, protocol.model_copy(update=change).canonical(spec))].update(block.seeds)
    return Grid({cell: sorted(chosen) for cell, chosen in seeds.items()}, controls)


def _lists(block: GridBlock) -> dict[str, tuple[Any, ...]]:
    lists = {axis.name: block.values(axis.name) for axis in GRID_AXES}
    # Every level of noise is also shown with the head that was trained without it.
    return lists | {"noise": tuple(dict.fromkeys([0.0, *lists["noise"]]))}


def _points(block: GridBlock, holder: str) -> Iterator[dict[str, Any]]:
    lists = {name: values for name, values in _lists(block).items() if AXES[name].holder == holder}
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))


def _heads(
    block: GridBlock, fair: bool, circuits: Mapping[str, CircuitSource], controls: dict[str, list[str]]
) -> list[HeadSpec]:
    """A block's heads, their controls and the baselines. It enters each circuit's controls in `controls`."""

    def sized(heads: Iterable[str]) -> list[HeadSpec]:
        specs = (
            HeadSpec(head, simulator=block.simulator, custom=circuits.get(split_name(head)[0]), **point)
            for head in heads
            for point in _points(block, "head")
        )
        return list(dict.fromkeys(spec.canonical() for spec in specs))

    own, added = sized(block.heads), []
    _trace_users_circuits(own)
    wanted = DEFAULT_CONTROLS if block.controls is None and fair else block.controls
    named = [name for name in wanted or () if name not in DERIVED]
    for spec in (spec for spec in own if spec.kind.controls):
        if wanted is None:  # the thesis's controls count where the grid has them, and are never added to it
            names = list(spec.kind.controls)
        elif spec.derived:
            continue
        else:
            derived = spec.derived_controls(wanted)
            names = [name for name in (*(control.head for control in derived), *named) if name != spec.head]
            added += derived
        controls[spec.head] = list(dict.fromkeys([*controls.get(spec.head, ()), *names]))
    added += sized(named) if any(spec.kind.controls for spec in own) else []
    _trace_users_circuits(added)
    baselines = (BASELINES if fair else ()) if block.baselines is None else block.baselines
    return [*own, *added, *sized(baselines)]


def _trace_users_circuits(specs: Sequence[HeadSpec]) -> None:
    """A user's circuit has a key and controls only once it is traced, which is quicker for all at once."""
    trace_all([circuit for spec in specs if spec.custom and spec.qubits and (circuit := spec.circuit)])


def possible_runs(cells: Cells, features_key: str, problem: Problem) -> tuple[list[Run], list[str]]:
    """The runs that exist for these features, and why each other cell is left out."""
    runs: list[Run] = []
    widths: dict[str, list[int]] = defaultdict(list)
    sizes: set[int] = set()
    for cell, seeds in cells.items():
        size = cell.settings.train_size
        if size and not problem.classes <= size <= problem.train:
            sizes.add(size)
        elif reason := cell.spec.why_impossible(problem.features):
            widths[reason].append(cell.spec.qubits)
        else:
            if size == problem.train:
                cell = Cell(cell.spec, cell.settings.model_copy(update={"train_size": None}))
            runs += [Run(cell, seed, cell.key(features_key, seed)) for seed in seeds]
    left_out = [f"Left out at {spans(qubits)} qubits: {reason}." for reason, qubits in widths.items()]
    if sizes:
        left_out.append(
            f"Left out at train_size {spans(sizes)}: it must be from {problem.classes}, the number of "
            f"classes, to {problem.train:,}, the number of training rows."
        )
    if (
        any(cell.spec.is_quantum for cell in cells)
        and runs
        and not any(run.cell.spec.is_quantum for run in runs)
    ):
        left_out.append("No circuit is left, so there can be no verdict. Change qubits or input_layer.")
    if not runs:
        raise SweepError(" ".join(["The grid has no possible cell.", *left_out]))
    return list({run.key: run for run in runs}.values()), left_out
