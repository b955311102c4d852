"""Angles as formulas, against torch itself."""

import numpy as np
import pennylane as qml
import pytest
import torch
from any_circuit import arguments, assert_same, ours, with_gradients
from torch.nn import functional

from qtlbench.heads.circuits.tracing import trace

MATRIX = torch.linspace(-1, 1, 12, dtype=torch.float64).reshape(4, 3)


def filled(x, w):
    angles = torch.zeros(3, dtype=torch.float64)
    angles[0] = x[0] * w[1]
    angles[1:] = x[2:]
    angles += w[:3]
    return angles


def changed_in_place(x, w):
    angles = x.clone()
    view = angles[1:3]
    view *= w[0]
    angles[[0, 3]] = w[2:]
    return angles.clamp_(-1, 1)


SMOOTH = {
    "arithmetic": lambda x, w: (np.pi - x) * (np.pi - w) / (3 + x**2) - 2 / (w + 5) + x / 3 - (-w) ** 3,
    "powers": lambda x, w: 2**x + (x * x + 1) ** w + (w + 3).rsqrt() + torch.square(x) + (x + 3).sqrt(),
    "trigonometry": lambda x, w: x.sin() + w.cos() + (x / 2).tan() + (x / 3).arcsin() * (w / 3).arccos(),
    "arctangents": lambda x, w: torch.arctan(x * w) + torch.atan2(x, w) + torch.hypot(x, w),
    "hyperbolic": lambda x, w: x.sinh() + w.cosh() + x.tanh() + w.asinh() + (x + 4).acosh() + (w / 3).atanh(),
    "logarithms": lambda x, w: (x + 3).log2() + (w + 3).log10() + (x + 2).log1p() + x.expm1() + w.exp2(),
    "activations": lambda x, w: x.sigmoid() + functional.gelu(w) + functional.silu(x) + functional.mish(w),
    "more activations": lambda x, w: functional.softplus(x, 2) + functional.logsigmoid(w) + x.erfc(),
    "softmax": lambda x, w: x.softmax(-1) + w.log_softmax(0) + x.logsumexp(0),
    "qml.math": lambda x, w: qml.math.arctan(qml.math.stack([x[0], w[1]])) * qml.math.dot(x, w),
    "numpy": lambda x, w: np.float64(2) * x + torch.as_tensor(np.arange(4)) * w,
    "products": lambda x, w: x @ MATRIX + MATRIX.T @ w + torch.einsum("i,j,jk->k", x, w, MATRIX),
    "linear": lambda x, w: functional.linear(x, MATRIX.T, w[:3]) + torch.outer(x, w).diagonal()[1:],
    "reductions": lambda x, w: torch.stack([x.sum(), w.mean(), x.prod(), w.std(), x.var(), w.norm(p=3)]),
    "norms": lambda x, w: functional.normalize(x, dim=0) + functional.layer_norm(w, (4,)),
    "running": lambda x, w: x.cumsum(0) * w.cumprod(0) + torch.diff(torch.cat([x, w[:1]])),
    "moves": lambda x, w: x.roll(1) * w.flip(0) + x.reshape(2, 2).T.flatten() + w[[3, 3, 0, 1]],
    "more moves": lambda x, w: functional.pad(x[::2], (1, 1), value=0.5) + w[:2].repeat_interleave(2),
    "pieces": lambda x, w: torch.hstack([*x.chunk(2)[::-1]]) * w[:2].repeat(2) + x[None].expand(3, 4).sum(0),
    "triangle": lambda x, w: torch.outer(x, w).triu(1).sum(0) + torch.kron(x[:2], w[2:]),
    "blend": lambda x, w: torch.lerp(x, w, 0.3) + torch.addcmul(x, x, w, value=2) + torch.deg2rad(x),
    "detached": lambda x, w: x * w.detach() + w * x.data,
    "complex": lambda x, w: ((x + 1j * w) * torch.exp(1j * x)).real + (1j * x / (w + 3j)).conj().imag,
    "filled": filled,
    "changed in place": changed_in_place,
}
KINKED = {
    "abs": lambda x, w: x.abs() + torch.sign(w) * x,
    "clamp": lambda x, w: x.clamp(-1, 1) + w.clamp(min=0) + x.clamp(max=0) + qml.math.clip(w, 0, 1),
    "clamp between tensors": lambda x, w: x.clamp(w, w + 1) + x.clamp_max(w),
    "relu": lambda x, w: x.relu() + functional.leaky_relu(w, 0.1) + functional.elu(x) + functional.selu(w),
    "hard": lambda x, w: functional.hardtanh(x) + functional.relu6(w) + functional.hardswish(3 * x),
    "more hard": lambda x, w: functional.hardsigmoid(3 * x) / 100 + functional.softsign(w),
    "pairs": lambda x, w: torch.maximum(x, w) - 2 * torch.min(x, w),
    "extremes": lambda x, w: torch.stack(
        [x.max(), w.amin(), x.max(0).values, w.min(0)[0], x.argmax() * w[3]]
    ),
    "norms": lambda x, w: torch.stack([(x * 0).norm(), (x - w)[:2].norm(), x.norm(p=1), w.norm(p=np.inf)]),
    "where": lambda x, w: (
        torch.where((x >= 0) & ~(w > 0), x * w, 0.3) + (x != w) * w + x.masked_fill(w <= 0, 2)
    ),
    "rounding": lambda x, w: (
        (x / 2).round() * w
        + (x / 2).ceil()
        + (x * 1.5).long()
        + x % 0.75
        + torch.div(w, 0.5, rounding_mode="floor")
    ),
}


def angles_agree(function, x, w):
    """<Y> after RX(angle) is -sin(angle)."""

    def circuit(inputs, w):
        angles = function(inputs, w)
        for wire, angle in enumerate(angles):
            qml.RX(angle, wire)
        return [qml.expval(qml.Y(wire)) for wire in range(len(angles))]

    expected = -torch.stack([function(row, w) for row in x]).sin()
    assert_same(ours(circuit, x, w), with_gradients(expected, [x, w]))


@pytest.mark.parametrize("name", SMOOTH | KINKED)
def test_an_angle_and_its_gradients_equal_torchs(name):
    angles_agree((SMOOTH | KINKED)[name], *arguments(4, (4,), batch=5))


@pytest.mark.parametrize("name", KINKED)
def test_so_do_they_on_a_kink(name):
    x = torch.tensor([[0, 1, -1, 1], [0, 0, 0, 0], [1, -1, 3, 2]], dtype=torch.float64, requires_grad=True)
    angles_agree(KINKED[name], x, torch.tensor([0, 1, 0, 2], dtype=torch.float64, requires_grad=True))


def test_formulas_are_shared_folded_and_dropped():
    def circuit(inputs, w):
        unused = inputs.exp()  # noqa: F841
        qml.RX(inputs[0] * w[0] + 0, 0)
        qml.RY((w * inputs)[0] * 2 / 2, 0)

    traced = trace(circuit, 3, {"w": (3,)})
    assert [formula.operation for formula in traced.formulas] == ["multiply"]
    assert {gate.angle for gate in traced.gates} == {6}


def test_numpys_functions_keep_the_gradient():
    def circuit(inputs, w):
        qml.RX(np.arctan(inputs[0]) * (np.array([2.0]) * w)[0], 0)
        return qml.expval(qml.Y(0))

    x, w = arguments(1, (1,))
    assert_same(ours(circuit, x, w), with_gradients(-(x.arctan() * 2 * w).sin(), [x, w]))
