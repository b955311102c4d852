"""Any PennyLane device, through a QNode and torch's autograd."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pennylane as qml
import torch

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.ansatzes import Circuit
from qtlbench.heads.circuits.tapes import measurements, operations


@lru_cache(maxsize=4)
def open_device(name: str, qubits: int, itemsize: int) -> qml.devices.Device:
    options = {"c_dtype": np.complex64} if name.startswith("lightning.") and itemsize == 4 else {}
    try:
        return qml.device(name, wires=qubits, **options)
    except Exception as error:  # plugins raise what they like
        raise HeadError(f"The device {name} cannot start: {error}") from error


def measured(gates: Callable[..., object], device: qml.devices.Device) -> Callable[..., torch.Tensor]:
    """A function that applies `gates` to its arguments and gives <Z> of every wire, on the last axis."""

    def circuit(*args: object, **kwargs: object) -> list:
        gates(*args, **kwargs)
        return measurements(len(device.wires))

    adjoint = device.name.startswith("lightning.")
    node = qml.QNode(
        circuit, device, "torch", diff_method="adjoint" if adjoint else "best", device_vjp=adjoint
    )
    return lambda *args, **kwargs: torch.stack([torch.as_tensor(z) for z in node(*args, **kwargs)], dim=-1)


def device_expectations(
    name: str, circuit: Circuit, inputs: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """inputs (models, batch, k), weights (models, ...) -> (models, batch, qubits)."""
    device = open_device(name, circuit.qubits, inputs.element_size())
    models, batch, size = inputs.shape
    rows = inputs.flatten(0, 1).double()
    angles = weights.flatten(1).repeat_interleave(batch, dim=0).double()
    if circuit.start == "amplitudes":
        rows = torch.nn.functional.pad(rows, (0, 2**circuit.qubits - size))
        empty = (rows == 0).all(dim=1, keepdim=True)
        rows = torch.where(empty, torch.eye(1, rows.shape[1], dtype=rows.dtype), rows)
        rows = rows / rows.norm(dim=1, keepdim=True)
    else:
        angles = torch.cat([rows, angles], dim=1)
    run = measured(lambda angles, state: operations(circuit, angles, state), device)
    # Only backpropagation can differentiate a whole batch in one call.
    if device.supports_derivatives(qml.devices.ExecutionConfig(gradient_method="backprop")):
        values = run(angles.T, rows)
    else:
        values = torch.stack([run(*sample) for sample in zip(angles, rows, strict=True)])
    return values.reshape(models, batch, circuit.qubits).to(inputs.dtype)
