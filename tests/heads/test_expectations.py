import math
import sys
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import (
    CHAINS,
    CIRCUITS,
    assert_all_close,
    pennylane_expectations,
    random_arguments,
    value_and_gradients,
)

from qtlbench.heads import HeadError, expectations
from qtlbench.heads.circuits.library import LIBRARY

TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4}
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def ours(name, simulator, *arguments, dtype=torch.float64):
    cast = [argument.to(dtype) for argument in arguments]
    return value_and_gradients(partial(expectations, name, simulator=simulator), *cast)


@quick
@given(
    st.sampled_from(CIRCUITS),
    st.integers(1, 9),
    st.integers(0, 5),
    st.integers(1, 2),
    st.integers(1, 19),
    st.integers(0, 99),
)
def test_values_and_gradients_equal_pennylane(name, qubits, depth, models, batch, seed):
    arguments = random_arguments(name, qubits, depth, models, batch, seed)
    expected = value_and_gradients(partial(pennylane_expectations, name), *arguments)
    for simulator in ["statevector", "mps"] if name in CHAINS else ["statevector"]:
        for dtype, tolerance in TOLERANCES.items():
            found = ours(name, simulator, *arguments, dtype=dtype)
            assert {part.dtype for part in found} == {dtype}
            assert_all_close(found, expected, tolerance)


@pytest.mark.parametrize("name", CIRCUITS)
@pytest.mark.parametrize("device", ["lightning.qubit", "default.qubit"])
@pytest.mark.parametrize("qubits", [1, 3])
def test_pennylane_devices_by_name(name, device, qubits):
    arguments = random_arguments(name, qubits, depth=2, models=2, batch=2)
    expected = value_and_gradients(partial(pennylane_expectations, name), *arguments)
    for dtype, tolerance in TOLERANCES.items():
        assert_all_close(ours(name, device, *arguments, dtype=dtype), expected, tolerance)


@pytest.mark.parametrize("name", ["ry", "amplitude"])
@pytest.mark.parametrize("device", ["reference.qubit", "default.mixed"])
def test_devices_with_other_ways_to_differentiate(name, device):
    arguments = random_arguments(name, 2, depth=1, batch=2)
    assert_all_close(ours(name, device, *arguments), ours(name, "statevector", *arguments), 1e-7)


@pytest.mark.parametrize(
    ("name", "qubits", "depth"),
    [
        ("ry", 14, 6),
        ("ry-rz", 13, 6),
        ("amplitude", 16, 6),
        ("strongly-entangling", 11, 12),
        ("ry", 8, 22),
        pytest.param("ry", 20, 6, marks=pytest.mark.slow),
        pytest.param("ry-rz", 20, 7, marks=pytest.mark.slow),
        pytest.param("amplitude", 20, 3, marks=pytest.mark.slow),
    ],
)
def test_larger_circuits_equal_lightning(name, qubits, depth):
    arguments = random_arguments(name, qubits, depth)
    expected = ours(name, "lightning.qubit", *arguments)
    for simulator in ["statevector", "mps"] if name in CHAINS and depth < 8 else ["statevector"]:
        for dtype, tolerance in TOLERANCES.items():
            assert_all_close(ours(name, simulator, *arguments, dtype=dtype), expected, tolerance)


@pytest.mark.parametrize("name", ["ry", "ry-rz"])
@pytest.mark.parametrize(("depth", "outputs"), [(6, [0, 1, 2]), (6, [108, 109]), (3, [54, 55])])
def test_wide_outputs_equal_their_light_cones(name, depth, outputs):
    arguments = random_arguments(name, 110, depth, batch=2)
    first = max(outputs[0] - 2 * depth, 0) // 2 * 2  # each layer widens the cone by two wires a side
    wires = list(range(first, min(outputs[-1] + 2 * depth + 1, 110)))
    columns = wires + [110 + wire for wire in wires] * (name == "ry-rz")

    def cone(x, weights):
        values = expectations(name, x[..., columns], weights[:, :, wires], "lightning.qubit")
        return values[..., [output - first for output in outputs]]

    expected = value_and_gradients(cone, *arguments)
    for dtype, tolerance in TOLERANCES.items():
        cast = [argument.to(dtype) for argument in arguments]
        assert_all_close(
            value_and_gradients(lambda *a: expectations(name, *a)[..., outputs], *cast), expected, tolerance
        )


@pytest.mark.parametrize("qubits", [5, 33, 1000])
def test_zero_weights_give_products_of_sines(qubits):
    x = random_arguments("ry", qubits, 6)[0][0]
    sources = [{wire} for wire in range(qubits)]
    for control in 6 * [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]:
        sources[control + 1] ^= sources[control]
    expected = torch.stack([(-x[:, list(wires)].sin()).prod(dim=1) for wires in sources], dim=1)
    torch.testing.assert_close(expectations("ry", x, torch.zeros(6, qubits, dtype=x.dtype)), expected)


@pytest.mark.parametrize(("name", "qubits", "depth"), [("ry", 1, 40), ("ry-separable", 300, 30)])
def test_wires_without_cnots_add_their_angles(name, qubits, depth):
    x, weights = random_arguments(name, qubits, depth, models=2, batch=3)
    torch.testing.assert_close(expectations(name, x, weights), -(x + weights.sum(dim=1, keepdim=True)).sin())


@pytest.mark.parametrize("angle", [math.pi, -math.pi, 3 * math.pi, 0.0])
def test_half_turns_do_not_overflow_the_tangents(angle):
    arguments = [torch.full(shape, angle, dtype=torch.float64) for shape in [(1, 1, 9), (1, 3, 9)]]
    expected = value_and_gradients(partial(pennylane_expectations, "ry"), *arguments)
    assert_all_close(ours("ry", "statevector", *arguments, dtype=torch.float32), expected, 1e-4)
    assert_all_close(ours("ry", "statevector", *arguments), expected, 1e-10)


@pytest.mark.parametrize("simulator", ["statevector", "lightning.qubit", "default.qubit"])
def test_amplitudes_are_padded_and_a_zero_vector_is_the_first_basis_state(simulator):
    x, weights = random_arguments("amplitude", 3, 2, batch=2)
    x = x[..., :5].clone()
    x[0, 1] = 0
    values, of_inputs, _ = ours("amplitude", simulator, x, weights)
    assert of_inputs[0, 0].any() and not of_inputs[0, 1].any()
    x[0, 1, 0] = 1
    torch.testing.assert_close(values, pennylane_expectations("amplitude", x, weights))


@pytest.mark.parametrize("simulator", ["statevector", "mps"])
def test_graphs_that_are_alive_together_share_no_memory(simulator):
    x, weights = (a.requires_grad_() for a in random_arguments("ry", 13, 5, batch=4))
    first = expectations("ry", x, weights, simulator).sum()
    expected = torch.autograd.grad(first, (x, weights), retain_graph=True)
    expectations("ry", 2 * x, weights, simulator).sum().backward()
    assert_all_close(torch.autograd.grad(first, (x, weights)), expected, 0)


def test_tensors_of_any_layout_and_type():
    x, weights = random_arguments("ry", 4, 2, models=2, batch=3)
    expected = expectations("ry", x, weights)
    assert torch.equal(expectations("ry", x.mT.contiguous().mT, weights.mT.contiguous().mT), expected)
    assert torch.equal(expectations("ry", x[1], weights[1]), expected[1])
    assert expectations("ry", x.float(), weights).dtype == torch.float64
    assert expectations("ry", x.bfloat16(), weights.bfloat16()).dtype == torch.bfloat16
    assert expectations("ry", x[:, :0], weights).shape == (2, 0, 4)
    assert sys.float_info.min / 2 > 0  # denormals are flushed only inside the call


@pytest.mark.parametrize(
    ("name", "inputs", "weights", "simulator", "message"),
    [
        ("rry", (1, 4), (6, 4), "auto", "Did you mean 'ry'"),
        ("ry", (1, 4), (6, 4), "lightning", "Did you mean 'lightning."),
        ("ry", (1, 5), (6, 4), "auto", "takes 4 inputs"),
        ("ry", (2, 1, 4), (3, 6, 4), "auto", "models, depth, qubits"),
        ("ry-rz", (1, 8), (6, 4), "auto", "depth, qubits, 2"),
        ("amplitude", (1, 17), (6, 4), "auto", "1 to 16 inputs"),
        ("amplitude", (1, 4), (6, 4), "mps", "needs angle encoding"),
        ("amplitude", (1, 4), (6, 40), "auto", r"would need [\d,.]+ GB"),
        ("amplitude", (1, 4), (6, 1000), "auto", r"would need \S+ GB"),
        ("ry", (1, 110), (22, 110), "auto", r"would need \S+ GB.*mps"),
        ("iqp", (1, 1000), (7, 1000, 2), "auto", r"would need \S+ GB"),
        ("ry", (1, 1000), (1000, 1000), "auto", r"would need \S+ GB"),
        ("qcnn", (1, 4), (6, 4), "auto", "Use build_head"),
        (print, (1, 4), (6, 4), "auto", "use QuantumLayer"),
        ("ry", (1, 4), (6, 4), ["mps"], "simulator a name"),
        ("ry", (1, 4), (), "auto", "models, depth, qubits"),
        ("ry", (1, 1001), (6, 1001), "auto", "1 to 1000 qubits"),
        ("ry", (4096, 30), (12, 30), "auto", "this machine has"),
    ],
)
def test_what_cannot_run_is_refused_by_name(name, inputs, weights, simulator, message):
    with pytest.raises(HeadError, match=message):
        expectations(name, torch.zeros(inputs), torch.zeros(weights, requires_grad=True), simulator)


def test_auto_follows_width_and_depth():
    chosen = [LIBRARY["ry"].at(*size).simulator() for size in [(4, 6), (18, 6), (18, 12), (110, 6)]]
    assert chosen == ["statevector", "mps", "statevector", "mps"]


def test_cnots_cancel_at_multiples_of_the_next_power_of_two():
    for qubits, period in [(2, 2), (4, 4), (5, 8), (8, 8)]:
        assert [d for d in range(1, 17) if LIBRARY["ry"].at(qubits, d).cnots_cancel] == [
            *range(period, 17, period)
        ]
