"""QuantumLayer against TorchLayer."""

import copy
import io
import pickle
import warnings

import numpy as np
import pennylane as qml
import pytest
import torch
from any_circuit import assert_same, with_gradients
from pennylane.qnn import TorchLayer

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.fallback import on_device
from qtlbench.heads.layer import FallbackWarning, QuantumLayer

pytestmark = pytest.mark.filterwarnings("error::qtlbench.heads.layer.FallbackWarning")

SHAPES = {"turns": (2, 3, 3), "scale": 3, "bias": 1}
INDEXING = {"i": lambda x, i: x[i], "..., i": lambda x, i: x[..., i], ":, i": lambda x, i: x[:, i]}
FACTOR = 1.0


def every_z():
    return [qml.expval(qml.Z(wire)) for wire in range(3)]


def node(returns=every_z, at=INDEXING["..., i"], device="default.qubit", more=None, **options):
    def circuit(inputs, turns, scale, bias):
        for wire in range(3):
            qml.RY(at(inputs, wire) * scale[wire] + bias, wire)
        if more:
            more(inputs, scale)
        qml.StronglyEntanglingLayers(turns, range(3))
        return returns()

    return qml.QNode(circuit, qml.device(device, wires=3) if isinstance(device, str) else device, **options)


def pair(ours, theirs=None, shapes=SHAPES):
    layer, reference = QuantumLayer(ours, shapes).double(), TorchLayer(theirs or ours, shapes).double()
    reference.load_state_dict(layer.state_dict())
    return layer, reference


def inputs(*shape):
    return torch.randn(
        shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64
    ).requires_grad_()


def results(layer, x, call=None):
    return with_gradients((call or layer)(x), [x, *layer.parameters()])


def one_by_one(layer):
    return lambda x: torch.stack([layer(row) for row in x])


def fallback(layer, x, cause):
    """The results, after one warning that names a line of this file."""
    with pytest.warns(FallbackWarning, match=rf"test_layer\.py, line \d+: .*{cause}") as caught:
        layer(x)
        found = results(layer, x)
    assert sum(warning.category is FallbackWarning for warning in caught) == 1
    return found


RETURNS = {
    "a list": every_z,
    "a tuple": lambda: tuple(every_z()),
    "a list of one": lambda: [qml.expval(qml.X(1))],
    "one number": lambda: qml.expval(qml.Z(0) @ qml.X(2)),
    "probabilities": lambda: qml.probs([2, 0]),
    "all probabilities": qml.probs,
    "a mixture": lambda: [qml.probs(1), qml.expval(qml.Y(0))],
    "a tuple of lists": lambda: ([qml.expval(qml.Z(0)), qml.expval(qml.Z(1))], [qml.probs(2)]),
}


@pytest.mark.parametrize("returns", RETURNS)
def test_values_gradients_and_shapes_are_torchlayers(returns):
    layer, reference = pair(node(RETURNS[returns]))
    slow, _ = pair(node(RETURNS[returns], more=lambda x, scale: scale[0] > 100 and qml.X(0)))
    slow.load_state_dict(layer.state_dict())
    for shape in (3,), (1, 3), (2, 3, 3):
        expected = results(reference, inputs(*shape))
        assert_same(results(layer, inputs(*shape)), expected)
        with warnings.catch_warnings(action="ignore"):
            assert_same(results(slow, inputs(*shape)), expected)
    assert layer.simulator in ("statevector", "mps")


@pytest.mark.parametrize(
    "init_method",
    [
        None,
        torch.nn.init.normal_,
        {"turns": torch.nn.init.normal_, "scale": torch.ones(3), "bias": torch.tensor(2.0)},
    ],
)
def test_the_weights_start_as_torchlayers(init_method):
    states = []
    for kind in QuantumLayer, TorchLayer:
        torch.manual_seed(0)
        layer = kind(node(), SHAPES, init_method=init_method)
        layer(torch.ones(3))
        states.append((layer.state_dict(), torch.rand(1)))
    assert_same(*states, tolerance=0)


@pytest.mark.parametrize("way", INDEXING)
@pytest.mark.parametrize("batch", [1, 3, 5])
def test_every_way_to_index_a_batch_is_read_rightly(way, batch):
    layer, reference = pair(node(at=INDEXING[way]), node())
    x = inputs(batch, 3)
    expected = results(reference, x)
    assert_same(results(layer, x), expected)
    layer.qnode = node(at=INDEXING[way], more=lambda x, scale: scale[0] > 100 and qml.X(0))
    assert_same(fallback(layer, x, "depend on the value"), expected)
    assert_same(layer(x[0]), expected[0][0])
    for name in "default.qubit", "lightning.qubit":
        weights = dict(layer.named_parameters())
        found = results(layer, x, lambda x: on_device(layer.qnode, qml.device(name), x, weights))  # noqa: B023
        assert_same(found, expected, 1e-6)  # PennyLane hands lightning's results over in single precision


def test_gates_that_depend_on_each_example():
    layer, reference = pair(node(at=INDEXING["i"], more=lambda x, scale: x[0] > 0 and qml.X(0)))
    x = inputs(4, 3)
    assert_same(fallback(layer, x, "depend on the value"), results(reference, x, one_by_one(reference)))
    assert layer.simulator == "default.qubit"


def test_a_function_that_mixes_its_batch_does_as_on_torchlayer():
    layer, reference = pair(node(at=lambda x, i: (x / x.norm())[..., i]))
    assert_same(fallback(layer, inputs(4, 3), "other examples"), results(reference, inputs(4, 3)))


@pytest.mark.parametrize("way", ["..., i", ":, i"])
def test_so_does_one_that_reads_the_size_of_its_batch(way):
    layer, reference = pair(node(at=lambda x, i: INDEXING[way](x, i) / len(x)))
    assert_same(fallback(layer, inputs(4, 3), "size of the batch"), results(reference, inputs(4, 3)))


def test_a_gate_may_take_all_the_inputs_as_its_own_batch():
    @qml.qnode(qml.device("default.qubit"))
    def circuit(inputs, w):
        qml.RX(inputs, 0)
        qml.RY(w, 0)
        return qml.expval(qml.Z(0))

    layer, reference = pair(circuit, shapes={"w": 1})
    assert_same(results(layer, inputs(1)), results(reference, inputs(1)))
    assert_same(fallback(layer, inputs(4), "4 angles"), results(reference, inputs(4)))


def test_shots_are_sampled_by_the_qnodes_device():
    layer, reference = pair(node(shots=4000, device=qml.device("default.qubit", seed=0)), node())
    found, exact = fallback(layer, inputs(2, 3), "shots"), results(reference, inputs(2, 3))
    assert_same(found, exact, 0.4)
    assert 1e-4 < (found[0] - exact[0]).abs().max() < 0.07


def test_a_device_with_noise_of_its_own_runs_itself():
    layer, reference = pair(
        node(device=qml.noise.insert(qml.device("default.mixed", wires=3), qml.BitFlip, 0.1))
    )
    assert_same(fallback(layer, inputs(2, 3), "device"), results(reference, inputs(2, 3)))


def test_default_mixed_runs_on_density_with_the_qnodes_transforms():
    noisy = node(device="default.mixed", more=lambda x, scale: qml.AmplitudeDamping(0.2, 1))
    layer, reference = pair(qml.noise.insert(qml.transforms.merge_rotations(noisy), qml.PhaseFlip, 0.05))
    assert layer.simulator == "density"
    assert_same(results(layer, inputs(2, 3)), results(reference, inputs(2, 3)))


def test_second_derivatives_go_through_pennylane():
    def curvature(layer):
        x = inputs(2, 3)
        [slope] = torch.autograd.grad(layer(x * layer.scale).square().sum(), x, create_graph=True)
        return with_gradients(slope, [x, *layer.parameters()])

    layer, reference = pair(node(device="lightning.qubit"), node())
    with pytest.warns(FallbackWarning, match=r"test_layer\.py, line \d+: create_graph"):
        assert_same(curvature(layer), curvature(reference))


def test_torch_func_goes_through_pennylane():
    layer, reference = pair(node())
    x = inputs(3).detach()
    with pytest.warns(FallbackWarning, match=r"torch\.func"):
        assert_same(torch.func.jacrev(layer)(x), torch.autograd.functional.jacobian(reference, x))


def test_a_fallback_that_is_made_an_error_is_one_at_every_call():
    layer = QuantumLayer(node(shots=10), SHAPES)
    for _ in range(2):
        with pytest.raises(FallbackWarning, match="shots"):
            layer(inputs(3))


def test_a_vectorised_jacobian_goes_through_pennylane():
    layer, reference = pair(node())
    with pytest.warns(FallbackWarning, match="batch of gradients"):
        found = torch.autograd.functional.jacobian(layer, inputs(3), vectorize=True)
    assert_same(found, torch.autograd.functional.jacobian(reference, inputs(3)))


def test_pennylane_draws_it():
    layer, reference = pair(node())
    assert qml.draw(layer)(inputs(3)) == qml.draw(reference)(inputs(3))


@pytest.mark.slow
def test_a_model_that_holds_it_compiles():
    layer, reference = pair(node())
    compiled = torch.compile(torch.nn.Sequential(torch.nn.Tanh(), layer), backend="eager")
    assert_same(
        results(compiled, inputs(2, 3)), results(reference, inputs(2, 3), lambda x: reference(x.tanh()))
    )


def test_a_gate_that_pennylane_cannot_broadcast_runs_example_by_example():
    layer, _ = pair(node(more=lambda x, scale: qml.IsingXY(x[..., 0] * scale[1], [0, 1])))
    device, weights = qml.device("default.qubit"), dict(layer.named_parameters())
    found = results(layer, inputs(2, 3), lambda x: on_device(layer.qnode, device, x, weights))
    assert_same(found, results(layer, inputs(2, 3)))


def test_functional_call_uses_the_weights_that_it_is_given():
    (layer, _), (_, other) = pair(node()), pair(node())
    assert_same(torch.func.functional_call(layer, other.state_dict(), inputs(2, 3)), other(inputs(2, 3)))


class Model(torch.nn.Module):
    """Its circuit reads it, as many people's do."""

    def __init__(self):
        super().__init__()
        self.options = {"shift": np.zeros(1)}
        self.register_buffer("gain", torch.ones(()))

        @qml.qnode(qml.device("lightning.qubit", wires=1))
        def circuit(inputs, w):
            qml.RX(self.angle(inputs[..., 0]) * w, 0)
            if not self.training:
                qml.X(0)
            return qml.expval(qml.Z(0))

        self.layer = QuantumLayer(circuit, {"w": 1}, {"w": torch.tensor(1.0)})

    def angle(self, x):
        return x * self.gain * FACTOR + self.options["shift"][0]

    def forward(self):
        return self.layer(torch.tensor([0.5])).item()


def test_whatever_the_function_reads_may_change(monkeypatch):
    model = Model()
    assert model() == pytest.approx(np.cos(0.5))
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    assert model() == pytest.approx(np.cos(1))
    model.gain.mul_(1.25)
    assert model() == pytest.approx(np.cos(1.25))
    model.options["shift"][0] = 1
    assert model() == pytest.approx(np.cos(2.25))
    assert model.eval()() == pytest.approx(-np.cos(2.25))
    del model.gain
    model.gain = torch.nn.Parameter(torch.tensor(2.0))
    with pytest.warns(FallbackWarning, match="trainable tensor"):
        model.layer(torch.tensor([0.5])).backward()
    assert model.gain.grad.item() == pytest.approx(np.sin(3), abs=1e-6)


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded])
def test_a_copy_is_equal_and_has_weights_of_its_own(copied):
    layer, reference = pair(node(device="lightning.qubit"))
    expected = reference(inputs(3))  # which leaves tensors in the QNode
    twin = copied(layer)
    layer.scale.data += 1
    assert_same(twin(inputs(3)), expected, 1e-6)
    assert not torch.allclose(layer(inputs(3)), expected)


def test_an_unpickled_circuit_reads_the_model_that_holds_it():
    model = saved_and_loaded(Model())
    model.gain *= 2
    assert model() == pytest.approx(np.cos(1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_the_type_follows_the_inputs(dtype):
    layer = QuantumLayer(node(), SHAPES)
    x = inputs(4, 3).detach().to(dtype).requires_grad_()
    found = results(layer, x)
    assert [part.dtype for part in found] == [dtype, dtype, *[torch.float32] * 3]
    assert_same(found[0].double(), layer(x.double()), max(30 * torch.finfo(dtype).eps, 1e-12))


def test_the_first_call_may_be_without_gradients_or_examples():
    layer, reference = pair(node())
    with torch.inference_mode():
        assert layer(torch.ones(0, 3)).shape == (0, 3)
    assert_same(results(layer, inputs(3, 4).T), results(reference, inputs(3, 4).T))


def test_a_neighbour_circuit_runs_at_110_qubits():
    def circuit(inputs, w):
        for wire in range(len(w)):
            qml.RY(inputs[wire], wire)
        for first, gate in (0, qml.CZ), (1, lambda wires: qml.IsingZZ(w[wires[0]], wires)):
            for wire in range(first, len(w) - 1, 2):
                gate([wire, wire + 1])
        return [qml.expval(qml.X(wire)) for wire in range(len(w))]

    layer = QuantumLayer(qml.QNode(circuit, qml.device("default.qubit", wires=110)), {"w": 110}).double()
    assert layer.simulator == "mps"
    x = inputs(110)
    near = qml.QNode(circuit, qml.device("default.qubit"))(x[:6], layer.w[:6])
    assert_same(layer(x)[:3], torch.stack(near[:3]))


def amplitudes(device="default.qubit", **options):
    @qml.qnode(qml.device(device, wires=2))
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, [0, 1], **options)
        qml.StronglyEntanglingLayers(w, [0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Y(1))]

    return pair(circuit, shapes={"w": (1, 2, 3)})


def test_padded_amplitudes_have_a_gradient_on_every_device():
    layer, reference = amplitudes(pad_with=0.0)
    expected = results(reference, inputs(2, 3))
    assert_same(results(layer, inputs(2, 3)), expected)
    lightning = qml.device("lightning.qubit")
    assert_same(
        results(layer, inputs(2, 3), lambda x: on_device(layer.qnode, lightning, x, {"w": layer.w})),
        expected,
        1e-6,
    )


def test_amplitudes_that_are_not_normalised_are_not_normalised_silently():
    layer, reference = amplitudes()
    unit = torch.nn.functional.normalize(inputs(2, 4))
    assert_same(results(layer, unit), results(reference, unit))
    with pytest.raises(HeadError, match=r"norm 1.0 \(.*test_layer.py, line"):
        layer(inputs(2, 4))


def test_an_array_is_refused_with_the_cure():
    with pytest.raises(HeadError, match=r"torch\.as_tensor"):
        QuantumLayer(node(), SHAPES)(np.zeros(3))


def test_a_cut_gradient_is_refused():
    with pytest.raises(HeadError, match=r"cuts the gradient \(.*test_layer.py, line"):
        QuantumLayer(node(at=lambda x, i: float(x[i])), SHAPES)(inputs(3))
