"""Any PennyLane function on our simulators and on PennyLane's own, with values and both gradients."""

import numpy as np
import pennylane as qml
import torch

from qtlbench.heads.circuits.tracing import trace
from qtlbench.heads.simulators.autograd import run
from qtlbench.heads.simulators.choice import choose


def with_gradients(values, arguments):
    """The values, and the gradients of a weighted sum of them."""
    if not values.requires_grad:
        return [values, *map(torch.zeros_like, arguments)]
    cotangents = torch.linspace(1, -0.7, values.numel(), dtype=values.dtype).reshape(values.shape)
    return [values, *torch.autograd.grad(values, arguments, cotangents, materialize_grads=True)]


def arguments(inputs, shape, seed=0, batch=2):
    rng = np.random.default_rng(seed)
    return [torch.tensor(rng.uniform(-2, 2, size), requires_grad=True) for size in ((batch, inputs), shape)]


def ours(function, x, w, simulator="auto"):
    circuit = trace(function, x.shape[1], {"w": tuple(w.shape)})
    return with_gradients(run(circuit, choose(circuit, simulator), x[None], w.reshape(1, -1))[0], [x, w])


def pennylanes(function, x, w, device="default.qubit"):
    """One example at a time, so that nothing rests on broadcasting."""
    node = qml.QNode(function, qml.device(device), interface="torch", mcm_method="deferred")
    torch.set_default_dtype(torch.float64)  # PennyLane rounds some of its constants to it
    try:
        rows = [torch.hstack(qml.pytrees.flatten(node(row, w=w))[0]) for row in x]
    finally:
        torch.set_default_dtype(torch.float32)
    return with_gradients(torch.stack(rows), [x, w])


def assert_same(found, expected, tolerance=1e-9):
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
