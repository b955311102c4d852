"""The circuits written out in plain PennyLane, independently of heads/circuits.py."""

import pennylane as qml
import torch

CIRCUITS = ["encoding-only", "ry", "ry-rz", "ry-separable", "amplitude", "strongly-entangling"]
CHAINS = ["encoding-only", "ry", "ry-rz", "ry-separable"]


def apply_gates(name, x, weights):
    n = weights.shape[1]
    if name == "strongly-entangling":
        qml.AngleEmbedding(x, wires=range(n))
        if len(weights):
            qml.StronglyEntanglingLayers(weights, wires=range(n))
        return
    if name == "amplitude":
        qml.AmplitudeEmbedding(x, wires=range(n), pad_with=0, normalize=True)
    else:
        for wire in range(n):
            qml.Hadamard(wire)
            qml.RY(x[..., wire], wire)
            if name == "ry-rz":
                qml.RZ(x[..., n + wire], wire)
    for layer in weights:
        if name != "ry-separable":
            for wire in [*range(0, n - 1, 2), *range(1, n - 1, 2)]:
                qml.CNOT([wire, wire + 1])
        for wire, angles in enumerate(layer):
            qml.RY(angles[0] if name == "ry-rz" else angles, wire)
            if name == "ry-rz":
                qml.RZ(angles[1], wire)


def pennylane_expectations(name, inputs, weights):
    n = weights.shape[2]

    @qml.qnode(qml.device("default.qubit", wires=n), interface="torch", diff_method="backprop")
    def circuit(x, w):
        apply_gates(name, x, w)
        return [qml.expval(qml.Z(wire)) for wire in range(n)]

    return torch.stack([torch.stack(circuit(x, w), dim=-1) for x, w in zip(inputs, weights, strict=True)])


def random_arguments(name, qubits, depth, models=1, batch=1, seed=0):
    generator = torch.Generator().manual_seed(seed)
    size = {"amplitude": 2**qubits, "ry-rz": 2 * qubits}.get(name, qubits)
    last = {"ry-rz": (2,), "strongly-entangling": (3,)}.get(name, ())
    shapes = (models, batch, size), (models, 0 if name == "encoding-only" else depth, qubits, *last)
    return [2 * torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]


def value_and_gradients(function, *arguments):
    leaves = [argument.detach().requires_grad_() for argument in arguments]
    values = function(*leaves)
    cotangents = (
        torch.arange(values.numel(), dtype=torch.float64).add(1).sin().view_as(values).to(values.dtype)
    )
    return [values.detach(), *torch.autograd.grad(values, leaves, cotangents, materialize_grads=True)]


def assert_all_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.double(), theirs.double(), rtol=0, atol=tolerance)
