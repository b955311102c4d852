"""One circuit at one size: all that a head asks of it. Imports no torch."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

from qtlbench.heads.circuits import ansatzes
from qtlbench.heads.circuits.sizes import evaluate
from qtlbench.heads.circuits.sketch import Box, Sketch

if TYPE_CHECKING:
    from torch import Tensor

    from qtlbench.heads.circuits.source import CircuitSource

TOLERANCE = 1e-4  # of `SizedCircuit.check`
CHECKED_EXAMPLES = 2


def trace_all(circuits: Iterable["SizedCircuit"]) -> None:
    """Trace together whichever of these are not in the cache."""


@dataclass(frozen=True)
class SizedCircuit:
    source: "CircuitSource"
    qubits: int
    depth: int
    separable: bool = False
    noise: float = 0.0
    given_inputs: int | None = None

    @cached_property
    def inputs(self) -> int:
        return self.given_inputs or evaluate(self.source.inputs, self.qubits, self.depth)

    @property
    def outputs(self) -> int:
        return self.qubits

    @cached_property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            name: tuple(evaluate(size, self.qubits, self.depth) for size in shape)
            for name, shape in self.source.weights
        }

    @property
    def weight_count(self) -> int:
        return sum(map(prod, self.weight_shapes.values()))

    def why_impossible(self) -> str | None:
        return None

    @property
    def fingerprint(self) -> str | None:
        source = self.source
        return None if source.is_builtin else hashlib.sha256(repr(source).encode()).hexdigest()[:24]

    @property
    def entangles(self) -> bool:
        if not self.source.is_builtin:
            return False
        return self.qubits > 1 and self.depth > 0 and ansatzes.ANSATZES[self._name].entangles

    @property
    def cnots_cancel(self) -> bool:
        return self.source.is_builtin and ansatzes.cnots_cancel(
            ansatzes.describe(self._name, self.qubits, self.depth)
        )

    @property
    def sketch(self) -> Sketch | None:
        if not self.source.is_builtin:
            return None
        old = ansatzes.describe(self._name, 4, min(self.depth, 2))
        gates = [Box("H", (wire,)) for wire in range(4) if old.start == "plus"]
        gates += [Box("amplitudes", (0, 1, 2, 3), (), ("x",))] * (old.start == "amplitudes")
        for gate in old.gates:
            if isinstance(gate, ansatzes.Cnot):
                gates.append(Box("X", (gate.target,), (gate.control,)))
            else:
                weight = gate.angle - old.input_angles
                angle = f"x{gate.angle}" if weight < 0 else f"θ{weight}"
                gates.append(Box(f"R{gate.axis}", (gate.wire,), (), (angle,)))
        return Sketch(4, min(self.depth, 2), tuple(gates), ("⟨Z⟩",) * 4)

    @property
    def _name(self) -> str:
        name = self.source.name if self.source.is_builtin else "ry"
        return "ry-separable" if self.separable and name == "ry" else name

    @property
    def _like(self) -> tuple[ansatzes.Ansatz, int, int]:
        return ansatzes.ANSATZES[self._name], self.qubits, self.depth

    def simulator(self, asked: str = "auto") -> str:
        from qtlbench.heads.simulators.resolve import LIGHTNING, resolve

        asked = LIGHTNING if asked == "auto" and not self.source.is_builtin else asked
        return resolve(self._name, self.qubits, self.depth, asked)

    def seconds(self, simulator: str, samples: int) -> float:
        from qtlbench.heads.simulators.resolve import step_seconds

        return step_seconds(simulator, *self._like, samples)

    def memory(self, simulator: str, samples: int) -> int:
        from qtlbench.heads.simulators.resolve import working_bytes

        return working_bytes(simulator, *self._like, samples)

    def check_cost(self, simulator: str) -> tuple[float, int]:
        small = self.source.at(min(self.qubits, 18), self.depth)
        return 2 * small.seconds("lightning.qubit", 2), 2 * small.memory("lightning.qubit", 1)

    def run(self, simulator: str, inputs: "Tensor", weights: Mapping[str, "Tensor"]) -> "Tensor":
        if self.source.is_builtin:
            from qtlbench.heads.simulate import expectations

            return expectations(self._name, inputs, weights["weights"], simulator)
        from qtlbench.heads.circuits.custom import custom_expectations

        custom: Any = self.source
        return custom_expectations(custom, simulator, inputs, weights)

    def check(self, simulator: str, inputs: "Tensor", weights: Mapping[str, "Tensor"]) -> float | None:
        from qtlbench.heads.crosscheck import difference_from_lightning

        return difference_from_lightning(self, simulator, inputs, dict(weights))
