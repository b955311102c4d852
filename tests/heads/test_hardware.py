import tracemalloc

import numpy as np
import pytest
import torch
from qiskit import qasm2
from qiskit.quantum_info import SparsePauliOp, Statevector

from qtlbench.heads import HeadError
from qtlbench.heads.catalogue import CustomCircuit, HeadSpec
from qtlbench.heads.circuits.export import openqasm
from qtlbench.heads.hardware import Conditions, compare, device_outputs
from qtlbench.heads.models import seeded_head

VECTORS = 2 * np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
LABELS = np.arange(40) % 2
QUANTUM = ["encoding-only", "ry", "ry-rz", "amplitude", "amplitude-undressed", "strongly-entangling", "mine"]
SOURCE = """
import pennylane as qml

def circuit(inputs, angles):
    qml.AngleEmbedding(inputs, range(3), rotation="Y")
    qml.BasicEntanglerLayers(angles, range(3))
    qml.CRX(inputs[0], [2, 1])
"""


def head_of(name, qubits=3):
    custom = CustomCircuit(SOURCE, "mine.py", "circuit", (("angles", (2, 3)),)) if name == "mine" else None
    return seeded_head(HeadSpec(name, qubits, 2, init_scale=1, custom=custom).canonical(), 6, 2, seed=0)


def exact(head, vectors):
    seen = []
    hook = head.layers[-1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].detach()))
    head(torch.from_numpy(vectors))
    hook.remove()
    return seen[0].numpy()


def on_device(head, vectors, **conditions):
    return device_outputs(head, vectors, Conditions(**conditions), lambda done: None)


@pytest.mark.parametrize("name", QUANTUM)
def test_qiskit_gets_the_same_expectations_from_the_export(name):
    head = head_of(name)
    circuit = qasm2.loads(openqasm(head, VECTORS[0]), strict=True)
    assert circuit.count_ops()["measure"] == 3
    state = Statevector(circuit.remove_final_measurements(inplace=False))
    found = [state.expectation_value(SparsePauliOp("Z"), [wire]).real for wire in range(3)]
    expected = exact(head, VECTORS[:1])[0]
    assert np.abs(expected - expected[::-1]).max() > 0.01  # or a reversed order of wires would pass
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", QUANTUM)
@pytest.mark.parametrize(
    "conditions", [{"device": "lightning.qubit"}, {"device": "default.qubit"}, {"noise": 1e-12}]
)
def test_without_shots_or_noise_a_device_is_exact(name, conditions):
    head = head_of(name)
    np.testing.assert_allclose(
        on_device(head, VECTORS[:3], **conditions), exact(head, VECTORS[:3]), atol=1e-5
    )


def test_each_gate_shrinks_z_by_the_depolarising_factor():
    head = head_of("encoding-only")
    expected = exact(head, VECTORS) * (1 - 4 * 0.05 / 3) ** 2  # H and RY
    np.testing.assert_allclose(on_device(head, VECTORS, noise=0.05), expected, atol=1e-5)


@pytest.mark.parametrize("device", ["lightning.qubit", "default.qubit", "default.mixed"])
def test_shots_are_seeded_and_their_error_is_binomial(device):
    head = head_of("ry")
    spread = np.sqrt(np.mean(1 - exact(head, VECTORS) ** 2))
    for shots in (64, 4096):
        *_, error = compare(head, VECTORS, LABELS, Conditions(device, shots), lambda done: None)
        assert error == pytest.approx(spread / shots**0.5, rel=0.25)
    first, again, other = (
        on_device(head, VECTORS[:4], device=device, shots=64, seed=seed) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_many_shots_take_no_more_memory_for_more_examples():
    tracemalloc.start()
    on_device(head_of("ry"), VECTORS[:20], shots=2**18)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 10**6


@pytest.mark.parametrize(
    ("qubits", "conditions", "message"),
    [
        (11, {"noise": 0.01}, "up to 10 qubits"),
        (110, {"shots": 10}, "up to 30 qubits"),
        (3, {"noise": 2}, "from 0 to 1"),
        (3, {"noise": 0.1, "device": "lightning.qubit"}, "needs the device default.mixed"),
        (3, {"shots": 0}, "shots must be"),
        (3, {"device": "default.qbit"}, "Did you mean 'default.qubit'"),
    ],
)
def test_impossible_conditions_are_named(qubits, conditions, message):
    with pytest.raises(HeadError, match=message):
        on_device(head_of("ry", qubits), VECTORS, **conditions)
