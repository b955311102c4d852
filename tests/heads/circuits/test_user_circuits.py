import os
import pickle
import shutil
import subprocess
import sys
from functools import partial
from textwrap import dedent, indent

import numpy as np
import pennylane as qml
import pytest
import torch
from oracles import assert_all_close, value_and_gradients

from qtlbench.errors import HeadError, StudyError
from qtlbench.heads.catalogue import HeadSpec
from qtlbench.heads.circuits.sized import TOLERANCE, SizedCircuit, trace_all
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.layer import QuantumLayer
from qtlbench.heads.models import Head
from qtlbench.pipeline.sections.circuits import read_circuits

ENCODE = "qml.AngleEmbedding(inputs, range(3), rotation='Y')\n"
BODIES = {
    "an angle used twice": ENCODE + "qml.CRY(w[0], [0, 2]); qml.IsingYY(w[0] * inputs[1], [1, 0])",
    "complex gates on amplitudes": """
        qml.AmplitudeEmbedding(inputs, [2, 0], pad_with=0.0, normalize=True)
        qml.RX(w[0], 0); qml.S(2); qml.PauliRot(w[1], "YXZ", [0, 1, 2]); qml.RZ(inputs[0], 2); qml.H(2)
        return qml.expval(qml.Y(0) @ qml.X(1) + 2 * qml.Z(2) + qml.I(0)), qml.probs([2, 1])
    """,
    "formulas": ENCODE + "qml.CRX(torch.atan(inputs[0] / w[1]).clamp(-0.5, 2) * w[2].detach(), [0, 1])",
    "a batch axis": "qml.RY(inputs[:, 0], 0); qml.CRY(w[0] * inputs[:, 2], [0, 1]); qml.RX(inputs[:, 1], 2)",
    "a measurement midway": ENCODE + "qml.cond(qml.measure(0, reset=True), qml.RY)(w[0], 1)",
    "named wires": "qml.RY(inputs[0], 'b'); qml.CRX(w[0], ['b', 'a']); return qml.expval(qml.Z('a'))",
    "channels": ENCODE + "qml.AmplitudeDamping(0.3, 0); qml.CRX(w[0], [0, 1]); qml.BitFlip(0.1, 1)",
    "a branch": ENCODE + "qml.CRX(w[0], [0, 1]) if inputs[0] > 0 else qml.RX(w[1], 2)",
}


def source_of(folder, body, above="", **section):
    header = f"import pennylane as qml, torch\n{above}\ndef circuit(inputs, w):\n"
    (folder / "mine.py").write_text(header + indent(dedent(body), "    "))
    section = {"file": "mine.py", "weights": {"w": [3]}} | section
    return read_circuits({"mine": section}, folder, "study.toml")["mine"]


def arguments_of(circuit):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 2, circuit.inputs), (2, *circuit.weight_shapes["w"])
    return [torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]


def run(circuit, simulator, x, w):
    return circuit.run(circuit.simulator(simulator), x, {"w": w})


def checked(circuit, simulator="auto"):
    x, w = (value[:1].float() for value in arguments_of(circuit))
    return circuit.check(circuit.simulator(simulator), x, {"w": w})


@pytest.mark.parametrize("case", BODIES)
def test_every_simulator_agrees_and_passes_the_check(case, tmp_path):
    circuit = source_of(tmp_path, BODIES[case]).at(3, 0)
    assert bool(circuit.untraceable) == (case == "a branch")
    arguments, noisy = arguments_of(circuit), case == "channels"
    device = "default.mixed" if noisy else "default.qubit"
    expected = value_and_gradients(partial(run, circuit, device), *arguments)
    assert expected[0].shape == (2, 2, circuit.outputs) and expected[2].any()
    for simulator in ["auto", device if noisy else "lightning.qubit"]:
        assert_all_close(value_and_gradients(partial(run, circuit, simulator), *arguments), expected, 1e-7)
        assert checked(circuit, simulator) < TOLERANCE / 10


@pytest.mark.parametrize("case", BODIES)
@pytest.mark.parametrize("variant", [{"separable": True}, {"noise": 0.02}], ids=str)
def test_any_circuit_has_its_variants(case, variant, tmp_path):
    source = source_of(tmp_path, BODIES[case])
    circuit = source.at(3, 0, **variant)
    assert source.at(3, 0).entangles and circuit.entangles == ("noise" in variant)
    assert circuit.is_noisy == ("noise" in variant or case == "channels")
    x, w = arguments_of(circuit)
    found = run(circuit, "auto", x, w)
    torch.testing.assert_close(found, run(circuit, "default.mixed", x, w), rtol=0, atol=1e-6)
    assert found.shape[-1] == circuit.outputs and (checked(circuit) or 0) < TOLERANCE / 10


def test_separable_is_the_circuit_without_its_entangling_gates(tmp_path):
    whole = ENCODE + "qml.CRX(w[0], [0, 1]); qml.Toffoli([0, 1, 2]); qml.IsingYY(w[1], [1, 2])\n"
    found = source_of(tmp_path, whole + "return qml.expval(qml.X(2))").at(3, 0, separable=True)
    by_hand = ENCODE + "qml.RX(w[0], 1); qml.RY(w[1], 2)\n"
    by_hand += "return [qml.expval(o) for o in (qml.X(2), qml.Z(0), qml.Z(1))]"
    expected = source_of(tmp_path, by_hand).at(3, 0)
    assert found.fingerprint == expected.fingerprint and not expected.entangles


@pytest.mark.parametrize("fault", ["value", "gradient"])
@pytest.mark.parametrize(("qubits", "noise"), [(3, 0), (3, 0.01), (40, 0), (40, 0.01)])
def test_the_check_finds_a_wrong_simulator_at_any_width(fault, qubits, noise, tmp_path, monkeypatch):
    body = """
        qml.AngleEmbedding(inputs, range(len(inputs)))
        for layer in w:
            for wire in [*range(0, len(layer) - 1, 2), *range(1, len(layer) - 1, 2)]:
                qml.CZ([wire, wire + 1])
            qml.AngleEmbedding(layer, range(len(layer)))
    """
    monkeypatch.setattr("qtlbench.heads.crosscheck.CONE_WIRES", {False: 10, True: 5})
    circuit = source_of(tmp_path, body, weights={"w": ["depth", "qubits"]}).at(qubits, 4, noise=noise)
    assert checked(circuit) < TOLERANCE / 10
    right = SizedCircuit.run

    def wrong(*arguments):
        values = right(*arguments)
        return values + 0.1 * (values.detach() if fault == "value" else values - values.detach())

    monkeypatch.setattr(SizedCircuit, "run", wrong)
    assert checked(circuit) > TOLERANCE


def test_no_check_applies_to_gates_that_depend_on_chance(tmp_path):
    assert checked(source_of(tmp_path, ENCODE + "qml.RX(w[0] + torch.rand(()), 0)").at(3, 0)) is None


def test_large_angles_do_not_fail_the_check(tmp_path):
    assert checked(source_of(tmp_path, "qml.RY(12345.6 * inputs[0] * w[0], 0)").at(3, 0)) < TOLERANCE


@pytest.mark.parametrize("branch", ["", "\nif inputs[0] > 0: qml.X(0)"], ids=["traced", "untraceable"])
def test_the_fingerprint_follows_imported_modules_and_data(branch, tmp_path):
    def fingerprint(factor, shift, comment=""):
        (tmp_path / "blocks").mkdir(exist_ok=True)
        (tmp_path / "blocks/__init__.py").write_text("from .inner import FACTOR")
        (tmp_path / "blocks/inner.py").write_text(f"FACTOR = {factor}  {comment}")
        np.save(tmp_path / "shift.npy", shift)
        above = "import numpy\nSHIFT = float(numpy.load(__file__.replace('mine.py', 'shift.npy')))"
        body = "import blocks\nqml.RY(blocks.FACTOR * inputs[0] + SHIFT, 0)" + branch
        trace_all([circuit := source_of(tmp_path, body, above).at(3, 0)])
        return circuit.fingerprint

    first = fingerprint(2, 0.5)
    assert len({first, fingerprint(3, 0.5), fingerprint(2, 0.7)}) == 3 and fingerprint(2, 0.5) == first
    assert (fingerprint(2, 0.5, "# a remark") == first) == (not branch)
    assert "blocks" not in sys.modules


def test_constants_drawn_by_the_file_are_fixed_and_spare_the_seed(tmp_path):
    state, above = torch.get_rng_state(), "import numpy\nA = torch.rand(()) + numpy.random.rand()"
    one, other = (source_of(tmp_path, f"qml.RY(A * inputs[0], 0)  # {n}", above).at(3, 0) for n in (1, 2))
    assert one.fingerprint == other.fingerprint and torch.equal(state, torch.get_rng_state())


def test_a_source_carries_its_modules_to_a_worker(tmp_path):
    (folder := tmp_path / "study").mkdir()
    (folder / "helpers.py").write_text("FACTOR = 2")
    sent = pickle.dumps(source_of(folder, "qml.RY(FACTOR * inputs[0], 0)", "from helpers import *"))
    shutil.rmtree(folder)
    circuit = pickle.loads(sent).at(3, 0)
    x, w = arguments_of(circuit)
    torch.testing.assert_close(run(circuit, "auto", x, w)[..., 0], torch.cos(2 * x[..., 0]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("qml.RY(float(inputs[0]), 0)", r"cuts the gradient \(.*mine.py, line 4"),
        ("qml.RY(inputs[7], 0)", r"mine.py, line 4\): IndexError"),
        ("import absent_module", "line 4.*absent_module"),
        ("qml.RY(inputs[0], 5)", "wire 5"),
        ("qml.RY(2 * w[0], 0); qml.RX(0.3, 1)", "No gate of mine.py depends on its inputs"),
        ("qml.RY(inputs[0], 0); return [qml.Z(0)]", r"Return qml.expval\(Z\(0\)\)"),
        ("qml.RY(inputs[0], 0); return qml.sample(wires=0)", "cannot be trained"),
        ("qml.RY(", "SyntaxError"),
    ],
)
def test_a_mistake_is_named_with_its_line(body, message, tmp_path):
    with pytest.raises(HeadError, match=message):
        source_of(tmp_path, body).at(3, 0).simulator()


def test_a_weight_without_a_shape_is_named(tmp_path):
    with pytest.raises(HeadError, match=r"takes 'w', .* Add its shape to the circuit's `weights`"):
        source_of(tmp_path, ENCODE, weights={}).at(3, 0).simulator()


def test_sizes_are_expressions(tmp_path):
    weights = {"w": ["depth + 1", "qubits * (qubits - 1) // 2", "log2(qubits)"], "b": "qubits - 2"}
    source = source_of(tmp_path, "pass", weights=weights, inputs="2 * qubits")
    assert (source.at(5, 2).inputs, source.at(5, 2).weight_shapes) == (10, {"w": (3, 10, 3), "b": (3,)})
    assert source.is_layered and "negative" in source.at(1, 2).why_impossible()
    for wrong in ["qubit", "qubits / 2", "print(1)", 1.5, 0, True]:
        with pytest.raises(StudyError, match="inputs"):
            source_of(tmp_path, "pass", inputs=wrong)
    with pytest.raises(HeadError, match="no usable value"):
        source_of(tmp_path, "pass", inputs="9 ** 9 ** 9").at(1, 1).why_impossible()


def test_a_name_may_shadow_the_library_but_no_control(tmp_path):
    (tmp_path / "a.py").touch()
    assert not read_circuits({"Reupload": {"file": "a.py"}}, tmp_path, "")["reupload"].is_builtin
    for name in ["ry", "classical", "svm", "mine-twin", "a b"]:
        with pytest.raises(StudyError, match="needs a name"):
            read_circuits({name: {"file": "a.py"}}, tmp_path, "")


def test_an_openqasm_file_runs_at_its_own_width(tmp_path):
    (tmp_path / "a.qasm").write_text(
        'OPENQASM 3.0; include "stdgates.inc"; input float x0; input float a; qubit[2] q; ry(x0 + a) q[1];'
    )
    source = read_circuits({"a": {"file": "a.qasm"}}, tmp_path, "")["a"]
    circuit, x = source.at(2, 0), torch.tensor([[[0.3]]])
    assert (
        source.at(4, 0).why_impossible() == "a.qasm is written for 2 qubits" and not circuit.why_impossible()
    )
    found = circuit.run(circuit.simulator(), x, {"weights": x[0]})
    torch.testing.assert_close(found[0, 0], torch.tensor([0, 0.6]).cos())


@pytest.mark.parametrize(
    ("encode", "inputs"),
    [
        (lambda x, n: qml.AngleEmbedding(x, range(n)), 3),
        (lambda x, n: [qml.AngleEmbedding(part, range(n)) for part in (x[..., :n], x[..., n:])], 6),
        (lambda x, n: qml.AmplitudeEmbedding(x, range(n), pad_with=0.0), 8),
        (lambda x, n: [qml.RX(value, i % n) for i, value in enumerate(x)], 3),
    ],
)
def test_a_notebooks_layer_is_a_circuit(encode, inputs):
    def make(qubits):
        @qml.qnode(qml.device("default.qubit", wires=qubits))
        def node(inputs, w):
            encode(inputs, qubits)
            qml.BasicEntanglerLayers(w, range(qubits))
            return qml.probs([0, 1])

        return qml.qnn.TorchLayer(node, {"w": (2, qubits)})

    layer, x = make(3), torch.linspace(0, 1, inputs)
    for given in (make, layer):
        source = pickle.loads(pickle.dumps(CircuitSource.from_layer("mine", given)))
        found = run(source.at(3, 0), "auto", x[None, None], layer.w[None])
        torch.testing.assert_close(found[0, 0], layer(x))
    assert "written for 3 qubits" in source.at(4, 0).why_impossible()
    with pytest.raises(HeadError, match="not a QNode"):
        CircuitSource.from_layer("mine", layer.qnode)


@pytest.mark.slow
def test_a_circuit_is_known_without_torch_and_traced_once(tmp_path):
    source_of(tmp_path, BODIES["formulas"], "open(__file__ + '.log', 'a').write('.'); print('noise')")
    program = """if True:
        import pathlib, sys
        from qtlbench.heads.circuits.sized import trace_all
        from qtlbench.heads.circuits.source import CircuitSource
        source = CircuitSource.from_file(pathlib.Path("mine.py"), weights=(("w", (3,)),))
        trace_all(circuits := [source.at(3, 0), source.at(3, 0, noise=0.1)])
        print(*(c.fingerprint for c in circuits), circuits[1].seconds(circuits[1].simulator(), 8) > 0)
        assert not {"torch", "pennylane", "numba"} & sys.modules.keys()
    """
    options = {"cwd": tmp_path, "env": os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}, "text": True}
    first, second = (subprocess.check_output([sys.executable, "-c", program], **options) for _ in range(2))
    assert first == second and (tmp_path / "mine.py.log").read_text() == "."
    assert (
        first.split()[0]
        == CircuitSource.from_file(tmp_path / "mine.py", weights=(("w", (3,)),)).at(3, 0).fingerprint
    )


def test_a_layers_init_method_draws_each_seeds_weights():
    def make(qubits, init_method):
        @qml.qnode(qml.device("default.qubit", wires=qubits))
        def node(inputs, scale, w):
            qml.AngleEmbedding(scale * inputs, range(qubits))
            qml.BasicEntanglerLayers(w, range(qubits))
            return qml.probs([0])

        return QuantumLayer(node, {"scale": 1, "w": (1, qubits)}, init_method)

    def start(given, seed=0):
        spec = HeadSpec("mine", 2, custom=CircuitSource.from_layer("mine", given))
        torch.manual_seed(seed)
        angles = Head(spec, 3, 2).angles
        return angles["scale"].item(), angles["w"].tolist(), spec.circuit.fingerprint

    method = {"scale": torch.tensor(1.0), "w": lambda w: torch.nn.init.uniform_(w, 2, 3)}
    for given in (make(2, method), lambda qubits: make(qubits, method)):
        scale, w, fingerprint = start(given)
        assert scale == 1
        assert 2 <= min(w[0]) < max(w[0]) <= 3
        assert start(given)[1] == w != start(given, seed=1)[1]
    default, ones = start(make(2, None)), start(make(2, torch.nn.init.ones_))
    assert 0 < abs(default[0]) < 0.1
    assert len({fingerprint, default[2], ones[2]}) == 3


def test_annotations_may_name_what_only_a_type_checker_imports(tmp_path):
    source_of(tmp_path, ENCODE + "qml.RX(w[0], 0)")
    file = tmp_path / "mine.py"
    file.write_text(file.read_text().replace("(inputs, w)", "(inputs: Tensor, w: Tensor)"))
    circuit = read_circuits({"mine": {"file": "mine.py", "weights": {"w": [3]}}}, tmp_path, "study.toml")
    assert checked(circuit["mine"].at(3, 0)) < TOLERANCE
