"""Ten circuits after published ones that are not in the library, each at eight qubits."""

from collections.abc import Callable
from itertools import combinations, permutations
from typing import NamedTuple

import pennylane as qml
import torch
from torch import Tensor

QUBITS = 8
WIRES = range(QUBITS)


class Paper(NamedTuple):
    source: str
    circuit: Callable
    shapes: dict[str, tuple[int, ...]]
    inputs: int = QUBITS


def every_z() -> list:
    return [qml.expval(qml.Z(wire)) for wire in WIRES]


def all_to_all(inputs: Tensor, turns: Tensor, links: Tensor) -> list:
    qml.AngleEmbedding(inputs, WIRES)
    for side in 0, 1:
        for wire in WIRES:
            qml.RX(turns[side, wire, 0], wire)
            qml.RZ(turns[side, wire, 1], wire)
        for index, pair in enumerate(permutations(WIRES, 2) if side == 0 else ()):
            qml.CRX(links[index], pair)
    return every_z()


def circuit_centric(inputs: Tensor, w: Tensor) -> object:
    qml.AmplitudeEmbedding(inputs, WIRES, pad_with=0.3)
    for block, reach in enumerate((1, 3)):
        for wire in WIRES:
            qml.Rot(*w[block, 0, wire], wire)
        for wire in WIRES:
            qml.CRot(*w[block, 1, wire], [wire, (wire + reach) % QUBITS])
    return qml.probs(0)


def trained_embedding(inputs: Tensor, w: Tensor) -> list:
    qml.QAOAEmbedding(inputs, w, WIRES)
    return every_z()


def quanvolution(inputs: Tensor, w: Tensor) -> list:
    qml.AngleEmbedding(torch.pi * inputs, WIRES, rotation="Y")
    qml.RandomLayers(w, WIRES, seed=0)
    return every_z()


def memory_cell(inputs: Tensor, w: Tensor) -> list:
    for wire in WIRES:
        qml.H(wire)
        qml.RY(torch.arctan(inputs[..., wire]), wire)
        qml.RZ(torch.arctan(inputs[..., wire] ** 2), wire)
    for layer in w:
        for reach in 1, 2:
            for wire in WIRES:
                qml.CNOT([wire, (wire + reach) % QUBITS])
        for wire in WIRES:
            qml.Rot(*layer[wire], wire)
    return every_z()


def policy(inputs: Tensor, w: Tensor, scales: Tensor) -> object:
    for wire in WIRES:
        qml.H(wire)
    for layer, turns in enumerate(w):
        for wire in WIRES:
            qml.RZ(turns[wire, 0], wire)
            qml.RY(turns[wire, 1], wire)
        if layer < len(scales):
            for pair in combinations(WIRES, 2):
                qml.CZ(pair)
            qml.AngleEmbedding(scales[layer, 0] * inputs, WIRES, rotation="Y")
            qml.AngleEmbedding(scales[layer, 1] * inputs, WIRES, rotation="Z")
    return qml.expval(qml.prod(*map(qml.Z, WIRES)))


def convolutional(inputs: Tensor, filters: Tensor, pools: Tensor) -> object:
    qml.AngleEmbedding(inputs, WIRES, rotation="Y")
    wires = list(WIRES)
    for w, pool in zip(filters, pools, strict=True):
        for first in range(len(wires) if len(wires) > 2 else 1):
            a, b = wires[first], wires[(first + 1) % len(wires)]
            qml.U3(*w[0:3], a)
            qml.U3(*w[3:6], b)
            qml.CNOT([a, b])
            qml.RY(w[6], a)
            qml.RZ(w[7], b)
            qml.CNOT([b, a])
            qml.RY(w[8], a)
            qml.CNOT([a, b])
            qml.U3(*w[9:12], a)
            qml.U3(*w[12:15], b)
        for kept, dropped in zip(wires[::2], wires[1::2], strict=True):
            qml.CRZ(pool[0], [dropped, kept])
            qml.X(dropped)
            qml.CRX(pool[1], [dropped, kept])
        wires = wires[::2]
    return qml.probs(wires)


def two_design(inputs: Tensor, w: Tensor) -> list:
    qml.AngleEmbedding(inputs, WIRES, rotation="Y")
    qml.SimplifiedTwoDesign(torch.zeros(QUBITS), w, WIRES)
    return every_z()


def patch_generator(inputs: Tensor, w: Tensor) -> object:
    qml.AngleEmbedding(inputs, WIRES, rotation="Y")
    for layer in w:
        qml.AngleEmbedding(layer, WIRES, rotation="Y")
        for wire in WIRES[:-1]:
            qml.CZ([wire, wire + 1])
    return qml.probs(WIRES)


def readout_qubit(inputs: Tensor, w: Tensor) -> object:
    qml.AngleEmbedding(inputs, WIRES[1:])
    qml.X(0)
    for word, layer in zip(["XZ", "XX"] * 3, w, strict=True):
        for wire in WIRES[1:]:
            qml.PauliRot(layer[wire - 1], word, [0, wire])
    return qml.expval(qml.Y(0))


PAPERS = [
    Paper(
        "Sim et al. 2019, Expressibility and entangling capability of parameterized quantum circuits: no. 6",
        all_to_all,
        {"turns": (2, QUBITS, 2), "links": (QUBITS * (QUBITS - 1),)},
    ),
    Paper(
        "Schuld et al. 2020, Circuit-centric quantum classifiers",
        circuit_centric,
        {"w": (2, 2, QUBITS, 3)},
        200,
    ),
    Paper(
        "Lloyd et al. 2020, Quantum embeddings for machine learning",
        trained_embedding,
        {"w": (4, 2 * QUBITS)},
    ),
    Paper("Henderson et al. 2020, Quanvolutional neural networks", quanvolution, {"w": (4, QUBITS)}),
    Paper("Chen et al. 2020, Quantum long short-term memory", memory_cell, {"w": (2, QUBITS, 3)}),
    Paper(
        "Jerbi et al. 2021, Parametrized quantum policies for reinforcement learning",
        policy,
        {"w": (4, QUBITS, 2), "scales": (3, 2, QUBITS)},
    ),
    Paper(
        "Hur et al. 2022, Quantum convolutional neural network for classical data classification",
        convolutional,
        {"filters": (3, 15), "pools": (3, 2)},
    ),
    Paper(
        "Cerezo et al. 2021, Cost function dependent barren plateaus in shallow circuits",
        two_design,
        {"w": (4, QUBITS - 1, 2)},
    ),
    Paper(
        "Huang et al. 2021, Experimental quantum generative adversarial networks for image generation",
        patch_generator,
        {"w": (6, QUBITS)},
    ),
    Paper(
        "Farhi and Neven 2018, Classification with quantum neural networks on near term processors",
        readout_qubit,
        {"w": (6, QUBITS - 1)},
        QUBITS - 1,
    ),
]
