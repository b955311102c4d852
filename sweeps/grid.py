"""A study's cells and runs, and the key that names each run."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

from qtlbench.errors import SweepError
from qtlbench.heads.catalogue import DEFAULT_DEPTH, DEFAULT_INIT_SCALE, CustomCircuit, HeadSpec
from qtlbench.heads.training.protocol import TRAINING_VERSION, TrainingSettings
from qtlbench.sweeps.axes import GridBlock
from qtlbench.wording import spans

MAX_RUNS = 200_000


@dataclass(frozen=True)
class Cell:
    """One head at one size under one protocol. Its runs differ only in their seeds."""

    spec: HeadSpec  # canonical
    settings: TrainingSettings

    @cached_property
    def recipe(self) -> str:
        """All that decides a run's result, apart from its features and seed."""
        spec, custom = self.spec, self.spec.custom
        return json.dumps(
            {
                "head": spec.head,
                "qubits": spec.qubits,
                "depth": spec.depth,
                "init_scale": spec.init_scale,
                "simulator": spec.simulator,
                "circuit": custom and [custom.source, custom.function, custom.weights],
                # Without defaults, so that a setting added in a later release orphans no stored run.
                "training": self.settings.model_dump(exclude_defaults=True),
                "training_version": TRAINING_VERSION,
            },
            sort_keys=True,
        )

    def key(self, features_key: str, seed: int) -> str:
        return hashlib.sha256(f"{features_key}\n{self.recipe}\n{seed}".encode()).hexdigest()[:24]

    @property
    def label(self) -> str:
        """The head and its width, with each other axis that is off its default."""
        spec, parts = self.spec, [self.spec.head]
        if spec.qubits:
            parts.append(f"qubits={spec.qubits}")
        if spec.depth not in (0, DEFAULT_DEPTH):
            parts.append(f"depth={spec.depth}")
        if spec.init_scale not in (0, DEFAULT_INIT_SCALE):
            parts.append(f"init_scale={spec.init_scale:.3g}")
        changed = self.settings.model_dump(include={"learning_rate", "optimizer"}, exclude_defaults=True)
        return " ".join([*parts, *(f"{name}={value}" for name, value in changed.items())])


Cells = dict[Cell, list[int]]  # the seeds of each cell


class Run(NamedTuple):
    cell: Cell
    seed: int
    key: str

    @property
    def label(self) -> str:
        return f"{self.cell.label} seed={self.seed}"


def expand(
    blocks: Sequence[GridBlock], protocols: Sequence[TrainingSettings], circuits: Mapping[str, CustomCircuit]
) -> Cells:
    """The union of the blocks. An axis that does not affect a head does not multiply its cells."""
    size = len(protocols) * sum(
        len(b.heads) * len(b.qubits) * len(b.depth) * len(b.init_scale) * len(b.seeds) for b in blocks
    )
    if size > MAX_RUNS:
        raise SweepError(
            f"The grid's axes multiply to {size:,} runs; the limit is {MAX_RUNS:,}. Split it up."
        )
    seeds: dict[Cell, set[int]] = defaultdict(set)
    for block in blocks:
        for head, qubits, depth, scale in product(block.heads, block.qubits, block.depth, block.init_scale):
            spec = HeadSpec(head, qubits, depth, scale, block.simulator, circuits.get(head)).canonical()
            for settings in protocols:
                seeds[Cell(spec, settings)].update(block.seeds)
    return {cell: sorted(chosen) for cell, chosen in seeds.items()}


def possible_runs(cells: Cells, features_key: str, dimension: int) -> tuple[list[Run], list[str]]:
    """The runs that exist for these features, and why each other cell is left out."""
    runs: list[Run] = []
    widths: dict[str, list[int]] = defaultdict(list)
    for cell, seeds in cells.items():
        if reason := cell.spec.why_impossible(dimension):
            widths[reason].append(cell.spec.qubits)
        else:
            runs += [Run(cell, seed, cell.key(features_key, seed)) for seed in seeds]
    left_out = [f"Left out at {spans(qubits)} qubits: {reason}." for reason, qubits in widths.items()]
    if not runs:
        raise SweepError(" ".join(["The grid has no possible cell.", *left_out]))
    return runs, left_out
