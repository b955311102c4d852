"""One circuit at one size: all that a head asks of it. Imports no torch."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from math import prod
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.cache import Facts, facts_of, to_json, trace_all
from qtlbench.heads.circuits.description import Circuit, Clifford
from qtlbench.heads.circuits.sizes import evaluate
from qtlbench.heads.circuits.sketch import Sketch
from qtlbench.heads.circuits.source import Builtin, CircuitSource, Layer, PythonFile
from qtlbench.heads.simulators import devices
from qtlbench.heads.simulators.choice import OURS, choose, gigabytes, require_memory
from qtlbench.wording import counted

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["SizedCircuit", "trace_all"]

TOLERANCE = 1e-4  # of `SizedCircuit.check`
CHECKED_EXAMPLES = 2
# Without noise and with it: the widest circuit that is checked whole, and else the widest light cone.
MOST_CHECKED_WIRES = {False: devices.MAX_QUBITS, True: 9}
CONE_WIRES = {False: 18, True: 7}
_BATCHED_WIRES = 12  # up to here default.qubit, which takes a batch at once, is faster than Lightning
_QUICK_GATES = 50_000  # take a few seconds to trace


@dataclass(frozen=True)
class SizedCircuit:
    """Made by `CircuitSource.at`. A built-in circuit gives its sizes without being traced."""

    source: CircuitSource
    qubits: int
    depth: int
    separable: bool = False
    noise: float = 0.0
    given_inputs: int | None = None

    @property
    def _facts(self) -> Facts:
        return facts_of(self)

    @cached_property
    def inputs(self) -> int:
        if not self.source.declares_sizes:
            return self._facts.inputs
        most = evaluate(self.source.inputs, self.qubits, self.depth)
        return min(self.given_inputs or most, most)

    @property
    def outputs(self) -> int:
        if not isinstance(origin := self.source.origin, Builtin):
            return self._facts.outputs
        return self.qubits if self.separable else evaluate(origin.outputs, self.qubits, self.depth)

    @cached_property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        if not self.source.declares_sizes:
            return dict(self._facts.weight_shapes)
        return {
            name: tuple(evaluate(size, self.qubits, self.depth) for size in shape)
            for name, shape in self.source.weights
        }

    @property
    def weight_count(self) -> int:
        return sum(map(prod, self.weight_shapes.values()))

    @property
    def entangles(self) -> bool:
        """If it does not, its control `separable` is the same circuit."""
        if not isinstance(origin := self.source.origin, Builtin):
            return self._facts.entangles
        least = origin.entangles_from
        return not self.separable and self.qubits > 1 and least is not None and self.depth >= least

    def why_impossible(self) -> str | None:
        name = self.source.name
        if self.source.declares_sizes:
            sizes = [size for shape in self.weight_shapes.values() for size in shape]
            is_possible = self.inputs > 0 and min(sizes, default=0) >= 0
            return None if is_possible else f"{name} would have no inputs, or weights of a negative size"
        width = self.source.width or self._facts.width
        return None if width == self.qubits else f"{name} is written for {counted(width, 'qubit')}"

    def refuse_hopeless(self) -> None:
        """Refuses at once what would take long to trace, only to be refused then."""
        what = f"{self.source.name} at {self.qubits} qubits"
        if self.source.declares_sizes:
            require_memory(what, 32 * (self.inputs + self.weight_count))
        is_large = self.qubits * (self.qubits + self.depth) > _QUICK_GATES
        if self.source.is_builtin and is_large and self.qubits > devices.MAX_QUBITS:
            part = self.source.at(16, min(self.depth, 32), self.separable, self.noise).description
            if part and OURS["mps"].refusal(part):
                raise HeadError(
                    f"{what} and depth {self.depth} would need {gigabytes(4 << self.qubits)} of memory. Past "
                    f"{devices.MAX_QUBITS} qubits, only mps runs: a few layers of gates between neighbours."
                )

    @property
    def description(self) -> Circuit | None:
        return self._facts.description

    @property
    def untraceable(self) -> str:
        """The line and the cause that keep it off our simulators, if any."""
        return "" if self.source.is_builtin else self._facts.untraceable

    @property
    def wires(self) -> int:
        """The qubits, and those that its mid-circuit measurements add."""
        return self._facts.wires

    @property
    def is_noisy(self) -> bool:
        return self._facts.is_noisy

    @property
    def sketch(self) -> Sketch | None:
        return self._facts.sketch

    @property
    def fingerprint(self) -> str | None:
        """Names what a user's circuit does, however it is written; without a trace, how it is written."""
        source, facts = self.source, None if self.source.is_builtin else self._facts
        if facts is None:
            return None
        if facts.description:  # the last digits of a constant may differ from machine to machine
            content = re.sub(r"-?\d+(\.\d+|(?=e))(e[-+]\d+)?", _rounded, to_json(facts.description))
        elif isinstance(source.origin, PythonFile):
            folder = source.origin.path.parent
            data = [
                d
                for path, d in facts.files.items()
                if Path(path).is_relative_to(folder) and path[-3:] != ".py"
            ]
            content = repr((source.text, source.function, source.origin.siblings, sorted(data)))
        else:
            content = repr(source.origin.pickled if isinstance(source.origin, Layer) else source.text)
        content += facts.initialisation
        return hashlib.sha256(f"{content} {self.inputs} {self.weight_shapes}".encode()).hexdigest()[:24]

    @property
    def cnots_cancel(self) -> bool:
        """Whether its entangling gates are CNOTs that multiply to the identity."""
        if not (self.entangles and self.description):
            return False
        parities = (untouched := [1 << wire for wire in range(self.wires)]).copy()
        for gate in (gate for gate in self.description.gates if len(gate.wires) > 1):
            if not (isinstance(gate, Clifford) and gate.name == "CNOT"):
                return False
            parities[gate.wires[1]] ^= parities[gate.wires[0]]
        return parities == untouched

    @property
    def can_sample(self) -> bool:
        """Whether it is narrow enough for its read-outs to be sampled jointly. PennyLane samples one that has
        no description."""
        from qtlbench.heads.circuits.shots import sampler

        return self.description is None or sampler(self.description) is not None

    def simulator(self, asked: str = "auto") -> str:
        """The one that will run it. Raises HeadError with the reason where none can."""
        devices.check_name(asked)
        what = self.source.name + (f" at depth {self.depth}" if self.depth else "")
        if self.description and asked in ("auto", *OURS):
            try:
                return choose(self.description, asked)
            except HeadError as error:
                raise HeadError(f"{what}: {error}") from None
        if asked in OURS:
            raise HeadError(f"{asked} cannot run {self.source.name} ({self.untraceable}). Use auto.")
        if asked == "auto":
            pure = devices.DEFAULT if self.wires <= _BATCHED_WIRES else devices.LIGHTNING
            asked = devices.MIXED if self.is_noisy else pure
        if reason := devices.refusal(asked, self.wires, self.is_noisy):
            raise HeadError(f"{what}: {reason}.")
        return asked

    def seconds(self, simulator: str, samples: int) -> float:
        """Value and gradient of this many samples in one call."""
        if self.description and simulator in OURS:
            return OURS[simulator].seconds(self.description, samples)
        return devices.seconds(simulator, self.wires, self._facts.gates, samples)

    def memory(self, simulator: str, samples: int) -> int:
        """That call's peak."""
        if self.description and simulator in OURS:
            return OURS[simulator].memory(self.description, samples)
        return devices.memory(simulator, self.wires, self._facts.gates, samples)

    def check_cost(self, simulator: str) -> tuple[float, int]:
        """The seconds and the bytes of checking one run."""
        noisy, gates = self.is_noisy, self._facts.gates
        wires = min(self.wires, (CONE_WIRES if simulator == "mps" else MOST_CHECKED_WIRES)[noisy])
        a_gate = 200e-6 + 80e-9 * 4**wires if noisy else 30e-6 + 1e-9 * 2**wires
        an_example = 5e-3 + 150e-6 * gates + 2 * a_gate * gates * wires / self.wires
        return CHECKED_EXAMPLES * an_example, 64 * (4 if noisy else 2) ** wires

    def initial_weights(self, spread: float) -> dict[str, Tensor]:
        """From torch's global generator: by a layer's own init_method, or else `spread * randn`."""
        import torch

        if isinstance(origin := self.source.origin, Layer) and self._facts.initialisation:
            from qtlbench.heads.circuits.tapes.layers import initial_weights

            return initial_weights(origin, self.qubits)
        return {name: spread * torch.randn(shape) for name, shape in self.weight_shapes.items()}

    def run(self, simulator: str, inputs: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
        """inputs (models, batch, k), each of the weights (models, ...) -> (models, batch, outputs)."""
        return _simulate().run(self, simulator, inputs, weights)

    def check(self, simulator: str, inputs: Tensor, weights: Mapping[str, Tensor]) -> float | None:
        """How far one model is from its original function on a PennyLane device; None if no check applies."""
        from qtlbench.heads.crosscheck import difference

        return difference(self, simulator, inputs, weights)


def _rounded(number: re.Match) -> str:
    return f"{round(float(number[0]), 10) + 0.0:.10g}"


@cache
def _simulate() -> ModuleType:
    return import_module("qtlbench.heads.simulate")
