"""What has no one description is noticed, with its line."""

import math
import random

import numpy as np
import pennylane as qml
import pytest
import torch

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.tracing import Untraceable, trace

OUTSIDE = torch.nn.Linear(2, 2).double()
GENERATOR = np.random.default_rng(0)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def traced(body):
    def circuit(inputs, w):
        qml.H(0)
        body(inputs, w)

    return trace(circuit, 2, {"w": (2,)}, range(2))


def line_of(body):
    return rf"test_untraceable\.py, line {body.__code__.co_firstlineno}\b"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x, w: w[0] > 1 and qml.X(0), "depend on the value"),
        (lambda x, w: x[0].item() > 5 and qml.X(0), "reads the value"),
        (lambda x, w: qml.X(int(x[0])), "reads the value"),
        (lambda x, w: qml.cond(x[0] > 0, qml.X)(0), "depend on the value"),
        (lambda x, w: qml.math.allclose(x[0], 0) or qml.X(0), "value"),
        (lambda x, w: torch.allclose(x, w) or qml.X(0), "allclose"),
        (lambda x, w: qml.RX(w[x.argmax()], 0), "value|index"),
        (lambda x, w: qml.RX(OUTSIDE(x)[0], 0), "trainable tensor"),
        (lambda x, w: qml.RX(OUTSIDE.bias[0] * 2, 0), "trainable tensor"),
        (lambda x, w: qml.RX(torch.lgamma(x)[0], 0), "lgamma"),
        (lambda x, w: qml.BitFlip(w[0].sigmoid(), 0), "value|strength"),
        (lambda x, w: qml.PauliError("XY", 0.1, [0, 1]), "more than one wire"),
        (lambda x, w: qml.StatePrep(x, 0, normalize=True), "one start"),
        (lambda x, w: qml.var(qml.Z(0)), "neither an expectation"),
        (lambda x, w: qml.expval(w[0] * qml.Z(0)), "coefficient"),
    ],
)
def test_the_line_and_the_cause_are_named(body, cause):
    with pytest.raises(Untraceable, match=f"{line_of(body)}.*({cause})"):
        traced(body)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, w: random.random() < 1e-9 and qml.X(0),
        lambda x, w: np.random.rand() < 1e-9 and qml.X(0),
        lambda x, w: torch.rand(()) < 1e-9 and qml.X(0),
        lambda x, w: GENERATOR.random() < 1e-9 and qml.X(0),
        lambda x, w: np.random.default_rng().random() < 1e-9 and qml.X(0),
        lambda x, w: qml.RX(torch.nn.functional.dropout(x)[0], 0),
        lambda x, w: qml.RandomLayers(w[None], [0, 1], seed=None),
    ],
)
def test_chance_is_noticed_even_when_two_calls_agree(body):
    with pytest.raises(Untraceable, match=r"random|each call changes"):
        traced(body)


def test_a_gradient_of_the_users_own_is_left_to_pennylane():
    with pytest.raises(Untraceable, match="how gradients flow"):
        traced(lambda x, w: qml.RX(Reversed.apply(x)[0], 0))


def test_postselection_is_left_to_pennylane():
    with pytest.raises(Untraceable, match="postselects"):
        traced(lambda x, w: qml.measure(0, postselect=1))


@pytest.mark.parametrize(
    "body",
    [
        lambda x, w: qml.RY(float(x[0]), 0),
        lambda x, w: qml.RY(w[0].item() * x[0], 0),
        lambda x, w: qml.RY(math.sin(x[1]) + w[0], 0),
        lambda x, w: qml.AngleEmbedding(torch.tensor([x[0], w[1]]), [0, 1]),
        lambda x, w: qml.AngleEmbedding(x.detach().numpy(), [0, 1]),
        lambda x, w: qml.RY(x.tolist()[0], 0),
    ],
)
def test_a_cut_gradient_is_refused_with_its_line(body):
    with pytest.raises(HeadError, match=f"cuts the gradient.*{line_of(body)}"):
        traced(body)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x, w: qml.RY(x[2], 0), "IndexError"),
        (lambda x, w: qml.RY(x[:, 2], 0), "index 2 is out of bounds"),
        (lambda x, w: qml.Ry(x[0], 0), "AttributeError"),
        (lambda x, w: qml.StronglyEntanglingLayers(w, [0, 1]), "Error"),
    ],
)
def test_a_mistake_is_one_line(body, cause):
    with pytest.raises(HeadError, match=f"{line_of(body)}.*{cause}"):
        traced(body)


def test_a_wire_that_the_circuit_lacks_is_named():
    with pytest.raises(HeadError, match="wire 5"):
        traced(lambda x, w: qml.X(5))


def test_the_three_ways_to_index_give_one_description():
    ways = [lambda x, i: x[i], lambda x, i: x[..., i], lambda x, i: x[:, i]]
    found = [vars(traced(lambda x, w, at=at: qml.CRX(at(x, 1) * w[0] + at(x, 0), [0, 1]))) for at in ways]
    assert found[0] == found[1] == found[2]


def test_a_buffer_of_the_users_keeps_its_numbers():
    buffer = torch.ones(2)

    def body(x, w):
        buffer[0] = x[0]
        qml.AngleEmbedding(buffer, [0, 1])

    assert traced(body).gates[1].angle == 0
    assert type(buffer) is torch.Tensor
    assert buffer.tolist() == [1, 1]
