"""A trained head as hardware would meet it: finite shots and depolarising noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.ansatzes import ANSATZES
from qtlbench.heads.circuits.export import elementary, gates_of
from qtlbench.heads.circuits.tapes import measurements
from qtlbench.heads.costs import require_memory
from qtlbench.heads.models import Head, circuit_outputs, encode
from qtlbench.heads.simulators.resolve import LIGHTNING, MAX_STATE_QUBITS, installed_devices, working_bytes
from qtlbench.heads.training.scores import Scores, score

MIXED = "default.mixed"
MAX_MIXED_QUBITS = 10
MAX_SHOTS = 10**7
_BROADCAST_VALUES = 2**18  # amplitudes, or shots, of all the examples in one tape
_BROADCAST_QUBITS = 12


@dataclass(frozen=True)
class Conditions:
    device: str | None = None  # None: the fastest that fits
    shots: int | None = None  # None: exact expectations
    noise: float | None = None  # the probability of a Pauli error on each wire of each gate
    seed: int = 0

    def device_for(self, head: Head) -> str:
        if self.device or self.noise:
            return self.device or MIXED
        # default.qubit takes many examples in one tape, which pays while PennyLane's overhead is the cost.
        narrow = head.spec.qubits <= _BROADCAST_QUBITS
        return "default.qubit" if narrow and not head.spec.custom else LIGHTNING

    @property
    def is_exact(self) -> bool:
        return self.device is None and self.shots is None and self.noise in (None, 0)

    def describe(self, head: Head) -> str:
        device = head.simulator if self.is_exact else self.device_for(head)
        shots = f"{self.shots:,} shots" if self.shots else "no shots"
        return f"{device}, {shots}, {f'noise {self.noise:g}' if self.noise else 'no noise'}"


@torch.no_grad()
def compare(
    head: Head,
    vectors: np.ndarray,
    labels: np.ndarray,
    conditions: Conditions,
    advance: Callable[[int], None],
) -> tuple[Scores, Scores, float]:
    """The exact scores, the scores under the conditions, and the root mean square error of <Z>."""
    exact = torch.cat([_exact_outputs(head, chunk) for chunk in torch.from_numpy(vectors).split(64)])
    found = (
        exact if conditions.is_exact else torch.from_numpy(device_outputs(head, vectors, conditions, advance))
    )
    before, after = (score(head.layers[-1](outputs).numpy(), labels) for outputs in (exact, found))
    return before, after, float((found - exact).square().mean().sqrt())


def _exact_outputs(head: Head, x: torch.Tensor) -> torch.Tensor:
    angles = {name: value[None] for name, value in head.angles.items()}
    inputs = encode(head.spec, list(head.layers), x)
    return circuit_outputs(head.spec, head.simulator, inputs[None], angles)[0]


def device_outputs(
    head: Head, vectors: np.ndarray, conditions: Conditions, advance: Callable[[int], None]
) -> np.ndarray:
    """(examples, features) to <Z> (examples, qubits). `advance` is told how many more are done."""
    name = conditions.device_for(head)
    device = _open(name, head.spec.qubits, conditions)
    state = (4 if name == MIXED else 2) ** head.spec.qubits
    broadcasts = name.startswith("default.") and not head.spec.custom
    together = max(_BROADCAST_VALUES // max(state, conditions.shots or 0), 1) if broadcasts else 1
    outputs = []
    for first in range(0, len(vectors), together):
        rows = vectors[first : first + together]
        gates = gates_of(head, rows if len(rows) > 1 else rows[0])
        if conditions.noise:
            gates = _with_noise(gates, conditions.noise)
        tape = QuantumScript(gates, measurements(head.spec.qubits), shots=conditions.shots)
        try:
            result = qml.execute([tape], device, diff_method=None)[0]
        except qml.exceptions.DeviceError as error:
            raise HeadError(f"{name} cannot run this circuit: {error}") from error
        outputs.append(np.reshape(result, (head.spec.qubits, -1)).T)
        advance(len(rows))
    return np.concatenate(outputs).astype(np.float32)


def _open(name: str, qubits: int, conditions: Conditions) -> qml.devices.Device:
    if name not in installed_devices():
        raise HeadError(unknown("PennyLane device", name, installed_devices()))
    if conditions.noise is not None and not 0 <= conditions.noise <= 1:
        raise HeadError(f"The noise is a probability from 0 to 1, not {conditions.noise}.")
    if conditions.noise and name != MIXED:
        raise HeadError(f"Noise needs the device {MIXED}, not {name}.")
    if conditions.shots is not None and not 1 <= conditions.shots <= MAX_SHOTS:
        raise HeadError(f"The shots must be from 1 to {MAX_SHOTS:,}, not {conditions.shots:,}.")
    if not name.startswith(("default.", "lightning.", "reference.")):
        np.random.seed(conditions.seed)  # all that can be done for a plugin, which may take no seed
        return qml.device(name, wires=qubits)
    if name.endswith(".tensor"):
        return qml.device(name, wires=qubits)
    if qubits > (limit := MAX_MIXED_QUBITS if name == MIXED else MAX_STATE_QUBITS):
        raise HeadError(
            f"{name} goes up to {limit} qubits, and this head has {qubits}. Pick one with --qubits."
        )
    require_memory(f"{name} at {qubits} qubits", working_bytes(LIGHTNING, ANSATZES["ry"], qubits, 0, 1))
    return qml.device(name, wires=qubits, seed=conditions.seed)


def _with_noise(gates: list, noise: float) -> list:
    """A prepared state is taken as exact: its 2^qubits gates would depend on the compiler."""
    prepared = int(bool(gates) and isinstance(gates[0], qml.operation.StatePrepBase))
    noisy = gates[:prepared]
    for gate in elementary(gates[prepared:]):
        noisy += [gate, *(qml.DepolarizingChannel(noise, wire) for wire in gate.wires)]
    return noisy
