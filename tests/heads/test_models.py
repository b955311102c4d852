import copy
import io
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from oracles import pennylane_expectations

from qtlbench.heads import HeadError, build_head
from qtlbench.heads.catalogue import DERIVED, HEADS, HeadSpec
from qtlbench.heads.models import seeded_head


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("ry", 136 * 7),
        ("ry-rz", 270 * 7),
        ("amplitude", 128 * 2**7 + 8 * 7),
        ("amplitude-undressed", 8 * 7),
        ("encoding-only", 130 * 7),
        ("classical", 130 * 7),
        ("linear", 256),
    ],
)
def test_parameter_counts_are_the_thesis(name, weights):
    head = build_head(name, features=128, classes=2, qubits=7)
    assert sum(p.numel() for key, p in head.named_parameters() if "bias" not in key) == weights
    counts = HeadSpec(name, 7).parameter_counts(128, 2)
    assert counts.classical + counts.quantum == weights


@pytest.mark.parametrize("name", [*HEADS, "ry-twin", "ry-separable", "ry-frozen"])
def test_every_head_trains_copies_and_reloads(name):
    torch.manual_seed(0)
    head = build_head(name, features=10, classes=3, qubits=4, init_scale=0.5)
    x = torch.randn(5, 10)
    x[0] = 0
    logits = head(x)
    assert logits.shape == (5, 3) and logits.isfinite().all()
    logits.square().sum().backward()
    for parameter in head.parameters():
        assert not parameter.requires_grad or (parameter.grad.isfinite().all() and parameter.grad.any())
    trained = sum(parameter.numel() for parameter in head.parameters() if parameter.requires_grad)
    assert trained == sum(head.spec.parameter_counts(10, 3)[:3])

    saved = io.BytesIO()
    torch.save(head.state_dict(), saved)
    reloaded = build_head(name, features=10, classes=3, qubits=4)
    reloaded.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    for twin in (copy.deepcopy(head), pickle.loads(pickle.dumps(head)), reloaded):
        assert torch.equal(twin(x), logits)
    torch.testing.assert_close(head(x[1]), logits[1])
    assert head(x[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "qubits"), [("ry", 3), ("ry-rz", 3), ("amplitude", 3), ("amplitude", 8), ("encoding-only", 3)]
)
def test_a_dressed_head_is_linear_tanh_circuit_linear(name, qubits):
    head = build_head(name, features=6, classes=2, qubits=qubits, depth=2, init_scale=1).double()
    x = torch.randn(4, 6, dtype=torch.float64)
    angles = math.pi / 2 * torch.tanh(head.layers[0](x))
    outputs = pennylane_expectations(name, angles[None], head.angles["weights"][None])[0]
    torch.testing.assert_close(head(x), head.layers[1](outputs), rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", [name for name, kind in HEADS.items() if kind.controls])
@pytest.mark.parametrize(("qubits", "depth"), [(4, 1), (8, 6)])
def test_a_twin_has_its_circuits_layers_and_no_fewer_weights(name, qubits, depth):
    spec = HeadSpec(name, qubits, depth).canonical()
    [control] = spec.derived_controls(["twin"])
    head, twin = (seeded_head(one, 10, 3, seed=1) for one in (spec, control))
    torch.testing.assert_close(twin.layers.state_dict(), head.layers.state_dict(), rtol=0, atol=0)
    assert not control.is_quantum and not twin.angles
    assert min(layer.out_features for layer in twin.twin) >= head.circuit.outputs
    assert sum(layer.weight.numel() for layer in twin.twin) >= spec.angle_count()


def test_a_control_that_equals_its_circuit_is_left_out():
    def controls(*spec):
        return [control.derived for control in HeadSpec(*spec).derived_controls(DERIVED)]

    assert controls("ry", 4) == ["twin", "separable", "frozen"]
    assert controls("ry", 1) == ["twin", "frozen"]
    assert controls("ry", 4, 0) == ["twin"]
    assert controls("classical", 4) == controls("ry-separable", 4) == controls("svm", 0) == []


def test_an_axis_is_blank_where_it_changes_nothing():
    def canonical(name, input_layer):
        spec = HeadSpec(name, 4, input_layer=input_layer, noise=0.1).canonical()
        return spec.qubits, spec.input_layer, spec.noise

    assert canonical("ry", "none") == (4, "none", 0.1)
    assert canonical("ry-twin", "none") == (4, "none", 0)
    assert canonical("classical", "none") == (4, "trained", 0)
    assert canonical("classical", "pca") == (4, "pca", 0)
    assert canonical("linear", "pca") == canonical("trees", "pca") == (0, "trained", 0)


def test_sizes_that_do_not_fit_have_a_reason():
    assert "must have 5 inputs" in HeadSpec("ry", 4, input_layer="none").why_impossible(5)
    assert "more than 7 features" in HeadSpec("ry-rz-twin", 4, input_layer="pca").why_impossible(7)
    assert HeadSpec("amplitude", 3, input_layer="none").why_impossible(5) is None


def test_numpy_sizes_are_sizes():
    assert build_head("ry", *np.array([5, 2, 3, 1]))(torch.zeros(1, 5)).shape == (1, 2)


def test_mistakes_are_named():
    with pytest.raises(HeadError, match="whole numbers"):
        build_head("ry", 128, 2, qubits=2.5)
    with pytest.raises(HeadError, match="Did you mean 'amplitude'"):
        build_head("amplitud", 128, 2)
    with pytest.raises(HeadError, match="at least 7 qubits for 128 features"):
        build_head("amplitude-undressed", 128, 2, qubits=6)
    with pytest.raises(HeadError, match="GB of memory"):
        build_head("amplitude", 768, 2, qubits=30)
    with pytest.raises(HeadError, match="takes 128 features"):
        build_head("ry", 128, 2)(torch.zeros(4, 64))


def test_the_catalogue_and_the_costs_load_no_torch():
    code = "import sys, qtlbench.heads.costs; sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
