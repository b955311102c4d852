"""What runs a layer's QNode, and how its results are laid out."""

from itertools import accumulate, pairwise
from math import prod
from typing import Any

import pennylane as qml
import torch
from pennylane.measurements import ExpectationMP, MeasurementProcess

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.description import Circuit
from qtlbench.heads.circuits.tracing import Untraceable, verified
from qtlbench.heads.circuits.tracing.blame import first_line_of
from qtlbench.heads.circuits.tracing.calls import made_at
from qtlbench.heads.circuits.tracing.recording import Recording, Shapes
from qtlbench.heads.circuits.tracing.surroundings import Surroundings
from qtlbench.heads.simulators.choice import OURS, choose

# They give what the mathematics gives. A subclass, such as a device with a noise model, may not.
_EXACT_DEVICES = {"DefaultQubit", "DefaultMixed", "LightningQubit", "LightningKokkos", "LightningGPU"}
_NORM_TOLERANCE = 1e-5  # PennyLane's


class Route:
    """For one number of inputs. Our simulator runs `circuit`, unless `cause` says why PennyLane must."""

    circuit: Circuit

    def __init__(self, qnode: qml.QNode, inputs: int, shapes: Shapes) -> None:
        self.qnode, self.inputs = qnode, inputs
        self.simulator: str = qnode.device.name
        self.cause: str | None = None
        self.reads_batches: bool | None = None
        self.unnormalised: qml.StatePrep | None = None
        ends = pairwise(accumulate(map(prod, shapes.values()), initial=0))
        self.layout = [(slice(*span), shape) for span, shape in zip(ends, shapes.values(), strict=True)]
        self._surroundings = Surroundings(qnode)

    def take(self, recording: Recording, asked: str) -> None:
        self.circuit, self._returned, self.unnormalised, self._has_unit_axis = recording
        self.is_flat = not isinstance(self._returned, ExpectationMP) and _stacked(self._returned) == 1
        mixed = asked == "auto" and self.qnode.device.name == "default.mixed"
        self.simulator = choose(self.circuit, "density" if mixed and _suits_density(self.circuit) else asked)
        self._surroundings = Surroundings(self.qnode)  # as the first call left them

    def is_stale(self) -> bool:
        return self.cause is None and self._surroundings.changed() is not None

    def arranged(self, values: torch.Tensor, batch: torch.Size) -> torch.Tensor:
        one_number = isinstance(self._returned, ExpectationMP)
        batch = torch.Size([1]) if self._has_unit_axis and not batch else batch
        return arranged(values[:, 0] if one_number else values, self._returned, batch)

    def squared_norms(self, rows: torch.Tensor) -> torch.Tensor:
        """Our simulators normalise a start. PennyLane, unless told to, takes it as it is."""
        assert self.circuit.start and self.unnormalised
        slots = self.circuit.start.slots
        squares = rows[:, slots.start : slots.stop].square().sum(1, keepdim=True)
        checked = self.unnormalised.hyperparameters["validate_norm"]
        if checked and ((squares.sqrt() - 1).abs() > _NORM_TOLERANCE).any():
            place = made_at(self.unnormalised)
            raise HeadError(f"The state must be a vector of norm 1.0 ({place}). Use normalize=True.")
        return squares


def _suits_density(circuit: Circuit) -> bool:
    return circuit.qubits <= 8 and OURS["density"].refusal(circuit) is None


def find_route(qnode: qml.QNode, inputs: int, shapes: Shapes, asked: str) -> Route:
    route = Route(qnode, inputs, shapes)
    try:
        if cause := _inexact(qnode):
            raise Untraceable(cause, first_line_of(qnode))
        recording = verified(qnode, inputs, shapes, gets_batches=True)
        start = recording.circuit.start
        if recording.unnormalised is not None and start and start.slots.stop > inputs:
            raise Untraceable(
                f"{recording.unnormalised.name} lacks normalize=True", made_at(recording.unnormalised)
            )
        route.take(recording, asked)
    except Untraceable as error:
        route.cause = str(error)
    return route


def likely_route(qnode: qml.QNode, shapes: Shapes, asked: str) -> Route:
    """Before the first call, nothing says how many inputs there are. This tries the usual numbers."""
    wires = len(qnode.device.wires or ())
    first_error = None
    for inputs in filter(None, [wires, 2 * wires, 2**wires if wires <= 20 else 0, *range(1, 65)]):
        try:
            return find_route(qnode, inputs, shapes, asked)
        except HeadError as error:
            first_error = first_error or error
    raise HeadError(f"Call the layer once, so that it knows its inputs. With a guess at them: {first_error}")


def _inexact(qnode: qml.QNode) -> str | None:
    device = qnode.device
    if qnode.shots:
        return "the QNode has shots"
    if type(device).__name__ not in _EXACT_DEVICES or not type(device).__module__.startswith("pennylane"):
        return f"the device {device.name} is not one of PennyLane's exact simulators"
    if getattr(device, "readout_err", None):
        return "the device has a read-out error"
    return "its gradient is a random estimate" if qnode.diff_method == "spsa" else None


def _stacked(returned: Any) -> int:
    return len(returned) if isinstance(returned, tuple) else 1


def arranged(values: torch.Tensor, returned: Any, batch: torch.Size) -> torch.Tensor:
    """TorchLayer's shapes: one measurement keeps its own, a list's lie side by side, and a tuple's are
    stacked in front of the batch."""
    if isinstance(returned, MeasurementProcess):
        return values.reshape((*batch, *values.shape[1:]))
    values = values[:, None] if values.ndim == 1 else values.flatten(1)
    parts = _stacked(returned)
    if parts == 1 or values.shape[1] % parts:
        return values.reshape(*batch, values.shape[1])
    return values.reshape(*batch, parts, values.shape[1] // parts).movedim(-2, 0).contiguous()
