import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit import qasm2
from qiskit.quantum_info import SparsePauliOp, Statevector

from qtlbench.heads import HeadError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.circuits.export import openqasm
from qtlbench.heads.circuits.source import CircuitSource, PythonFile
from qtlbench.heads.hardware import Conditions, compare, outputs, sampled_probabilities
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


def head_of(name, qubits=3, more="", noise=0.0):
    origin, shapes = PythonFile(Path("/mine.py"), ()), (("angles", (2, 3)),)
    custom = CircuitSource("mine.py", origin, shapes, text=SOURCE + more) if name == "mine" else None
    spec = HeadSpec(name, qubits, 2, init_scale=1, custom=custom, noise=noise)
    return seeded_head(spec.canonical(), 6, 2, seed=0)


def exact(head, vectors):
    seen = []
    hook = head.layers[-1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].detach()))
    head(torch.from_numpy(vectors))
    hook.remove()
    return seen[0].numpy()


def on_device(head, vectors, **conditions):
    return outputs(head, vectors, Conditions(**conditions))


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


@pytest.mark.parametrize("device", [None, "lightning.qubit", "default.qubit", "default.mixed"])
def test_shots_are_seeded_and_their_error_is_binomial(device):
    head = head_of("ry")
    spread = np.sqrt(np.mean(1 - exact(head, VECTORS) ** 2))
    for shots in (64, 4096):
        *_, error = compare(head, VECTORS, LABELS, Conditions(device, shots))
        assert error == pytest.approx(spread / shots**0.5, rel=0.25)
    first, again, other = (
        on_device(head, VECTORS[:4], device=device, shots=64, seed=seed) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("name", ["ry", "amplitude", "strongly-entangling", "mine"])
def test_noise_is_the_same_on_default_mixed_and_in_a_head_trained_under_it(name):
    expected = on_device(head_of(name), VECTORS[:2], noise=0.03, device="default.mixed")
    assert np.abs(expected - exact(head_of(name), VECTORS[:2])).max() > 0.01
    np.testing.assert_allclose(on_device(head_of(name), VECTORS[:2], noise=0.03), expected, atol=1e-5)
    np.testing.assert_allclose(exact(head_of(name, noise=0.03), VECTORS[:2]), expected, atol=1e-5)


def test_a_wide_head_has_noise_but_no_shots():
    head = head_of("encoding-only", 110)
    expected = exact(head, VECTORS) * (1 - 4 * 0.05 / 3) ** 2
    np.testing.assert_allclose(on_device(head, VECTORS, noise=0.05), expected, atol=1e-5)
    assert head_of("ry", 8).circuit.can_sample and not head.circuit.can_sample


@pytest.mark.parametrize("seed", range(6))
def test_many_shots_give_the_exact_outputs_of_any_read_outs(seed):
    words = ["".join(word) for word in np.random.default_rng(seed).choice([*"IXYZ"], (8, 3))]
    more = f"""
    words = [qml.pauli.string_to_pauli_word(word) for word in {words}]
    last = [qml.probs([2, 0])] * {seed % 2}
    return [*map(qml.expval, words[2:]), qml.expval(0.5 * words[0] - words[1]), *last]
    """
    head = head_of("mine", more=more, noise=0.01 * (seed == 0))
    np.testing.assert_allclose(on_device(head, VECTORS, shots=10**7), exact(head, VECTORS), atol=2e-3)
    np.testing.assert_allclose(
        sampled_probabilities(head, VECTORS, 10**7, seed), head.probabilities(VECTORS), atol=2e-3
    )


@pytest.mark.parametrize(("words", "sign"), [(("ZII", "IZI", "ZZI"), 1), (("XXI", "YYI", "ZZI"), -1)])
def test_read_outs_that_commute_share_their_shots(words, sign):
    more = f"    return [qml.expval(qml.pauli.string_to_pauli_word(word)) for word in {words}]"
    shot = on_device(head_of("mine", more=more), VECTORS, shots=1)
    assert (shot.prod(axis=1) == sign).all() and len(np.unique(shot, axis=0)) == 4


def test_the_export_turns_other_read_outs_into_z():
    head = head_of("mine", more="    return qml.expval(qml.X(0) @ qml.Y(2))", noise=0.1)
    program = openqasm(head, VECTORS[0])
    state = Statevector(qasm2.loads(program, strict=True).remove_final_measurements(inplace=False))
    expected = on_device(head, VECTORS[:1], noise=0).item()
    assert state.expectation_value(SparsePauliOp("ZIZ")).real == pytest.approx(expected, abs=1e-5)
    assert "// expval(X(0) @ Y(2))" in program and abs(expected) > 0.01


def test_many_shots_take_no_more_memory_for_more_examples():
    tracemalloc.start()
    on_device(head_of("ry"), VECTORS[:20], shots=2**18)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 10**6


@pytest.mark.parametrize(
    ("qubits", "conditions", "message"),
    [
        (13, {"noise": 0.01, "device": "default.mixed"}, "up to 12 qubits"),
        (110, {"shots": 10}, "up to 30 qubits"),
        (3, {"noise": 2}, "from 0 to 1"),
        (3, {"noise": 0.1, "device": "lightning.qubit"}, "cannot simulate noise"),
        (3, {"shots": 10, "device": "default.tensor"}, "default.tensor cannot run this circuit"),
        (3, {"shots": 0}, "shots must be"),
        (3, {"device": "default.qbit"}, "Did you mean 'default.qubit'"),
    ],
)
def test_impossible_conditions_are_named(qubits, conditions, message):
    with pytest.raises(HeadError, match=message):
        on_device(head_of("ry", qubits), VECTORS, **conditions)
