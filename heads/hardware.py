"""A trained head as hardware would meet it: finite shots and depolarising noise."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qtlbench.console import Advance, unobserved
from qtlbench.errors import HeadError, first_line, unknown
from qtlbench.heads.circuits import shots
from qtlbench.heads.circuits.description import Circuit
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.models import Head
from qtlbench.heads.simulators import autograd, devices
from qtlbench.heads.simulators.choice import OURS, choose, require_memory
from qtlbench.heads.training.metrics import scores

MAX_SHOTS = 10**7


class Scores(NamedTuple):
    loss: float
    accuracy: float
    f1: float
    balanced_accuracy: float
    auroc: float


@dataclass(frozen=True)
class Conditions:
    device: str | None = None  # a PennyLane device; None: the fastest simulator that fits
    shots: int | None = None  # None: exact expectations
    noise: float | None = None  # the probability of a Pauli error on each wire of each gate; None: as trained
    seed: int = 0

    def __post_init__(self) -> None:
        if self.device and self.device not in devices.installed_devices():
            raise HeadError(unknown("PennyLane device", self.device, devices.installed_devices()))
        if self.noise is not None and not 0 <= self.noise <= 1:
            raise HeadError(f"The noise is a probability from 0 to 1, not {self.noise}.")
        if self.shots is not None and not 1 <= self.shots <= MAX_SHOTS:
            raise HeadError(f"The shots must be from 1 to {MAX_SHOTS:,}, not {self.shots:,}.")

    def circuit(self, head: Head) -> SizedCircuit:
        assert head.circuit
        return head.circuit if self.noise is None else replace(head.circuit, noise=float(self.noise))

    def simulator(self, head: Head) -> str:
        circuit = self.circuit(head)
        if self.device:
            return circuit.simulator(self.device)
        if not self.shots or circuit.description is None:
            return circuit.simulator()
        pennylane = devices.MIXED if circuit.is_noisy else devices.LIGHTNING
        return shots.sampler(circuit.description) or circuit.simulator(pennylane)

    def describe(self, head: Head) -> str:
        count, noise = f"{self.shots:,} shots" if self.shots else "no shots", self.circuit(head).noise
        return f"{self.simulator(head)}, {count}, {f'noise {noise:g}' if noise else 'no noise'}"


def compare(
    head: Head, vectors: np.ndarray, labels: np.ndarray, conditions: Conditions, advance: Advance = unobserved
) -> tuple[Scores, Scores, float]:
    """The scores as trained and under the conditions, and the root mean square error of the outputs."""
    found = outputs(head, vectors, conditions, advance)
    exact = outputs(head, vectors, Conditions())
    before, after = (scores(_classified(head, x), labels) for x in (exact, found))
    return _shown(before), _shown(after), float(np.sqrt(np.mean((found - exact) ** 2)))


def _shown(found: dict) -> Scores:
    return Scores(*(found[f"test_{name}"] for name in Scores._fields))


def sampled_probabilities(head: Head, vectors: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The class probabilities from `count` shots an example."""
    return _classified(head, outputs(head, vectors, Conditions(shots=count, seed=seed)))


@torch.no_grad()
def _classified(head: Head, values: np.ndarray) -> np.ndarray:
    return head.layers[-1](torch.from_numpy(values).float()).softmax(-1).numpy()


@torch.no_grad()
def outputs(
    head: Head, vectors: np.ndarray, conditions: Conditions, advance: Advance = unobserved
) -> np.ndarray:
    """Raw features (examples, features) to the circuit's outputs."""
    circuit, simulator = conditions.circuit(head), conditions.simulator(head)
    angles = {name: head.angles[name] for name in circuit.weight_shapes}
    generator, found = np.random.default_rng(conditions.seed), []
    for chunk in torch.tensor(vectors).split(64):
        inputs = head.encode(chunk)
        if conditions.device or (conditions.shots and simulator not in OURS):
            found.append(_on_device(circuit, simulator, inputs, angles, conditions.shots, generator))
        elif conditions.shots and circuit.description:
            found.append(_sampled(circuit.description, inputs, angles, conditions.shots, generator))
        else:
            stacked = {name: value[None] for name, value in angles.items()}
            found.append(circuit.run(simulator, inputs[None], stacked)[0].numpy())
        advance(len(chunk))
    return np.concatenate(found)


def _sampled(
    circuit: Circuit, inputs: Tensor, angles: dict[str, Tensor], count: int, generator: np.random.Generator
) -> np.ndarray:
    weights = torch.cat([inputs.new_empty(0), *(value.flatten() for value in angles.values())])

    def exact(measured: Circuit, rows: slice) -> np.ndarray:
        return autograd.run(measured, choose(measured), inputs[None, rows], weights[None])[0].numpy()

    return shots.estimate(circuit, exact, len(inputs), count, generator)


def _on_device(
    circuit: SizedCircuit,
    name: str,
    inputs: Tensor,
    angles: dict[str, Tensor],
    count: int | None,
    generator: np.random.Generator,
) -> np.ndarray:
    import pennylane as qml  # it takes seconds

    from qtlbench.heads.circuits.tapes.programs import numeric_tape

    require_memory(f"{name} at {circuit.wires} qubits", devices.memory(name, circuit.wires, 0, 1))
    seed = int(generator.integers(2**32))
    takes_seed = name.startswith(("default.", "lightning.", "reference.")) and not name.endswith(".tensor")
    if not takes_seed:
        np.random.seed(seed)  # all that can be done for a plugin
    tapes = [numeric_tape(circuit, example, angles).copy(shots=count) for example in inputs]
    try:
        device = qml.device(name, wires=circuit.wires, **({"seed": seed} if takes_seed else {}))
        results = qml.execute(tapes, device, diff_method=None)
    except Exception as error:  # plugins raise what they like
        raise HeadError(f"{name} cannot run this circuit: {first_line(error)}.") from error
    return np.stack([np.hstack(qml.pytrees.flatten(result)[0]) for result in results])
