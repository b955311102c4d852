"""Imported circuits against Qiskit's own simulation."""

import pickle

import numpy as np
import pytest
import torch
from manual import blocks
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, get_standard_gate_name_mapping, zz_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector

from qtlbench.errors import HeadError
from qtlbench.heads.layer import QuantumLayer

pytestmark = pytest.mark.filterwarnings("error::qtlbench.heads.layer.FallbackWarning")

HEADER = 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'


def qiskits(circuit, inputs, x, layer, observables=None):
    weights = [parameter for parameter in circuit.parameters if parameter not in inputs]
    bound = dict(zip([*inputs, *weights], [*x.tolist(), *layer.weights.tolist()], strict=True))
    state, n = Statevector(circuit.assign_parameters(bound)), circuit.num_qubits
    observables = observables or [SparsePauliOp.from_sparse_list([("Z", [q], 1)], n) for q in range(n)]
    return [state.expectation_value(SparsePauliOp(observable)).real for observable in observables]


def test_qubit_i_is_output_i_and_labels_are_read_as_qiskit_reads_them():
    x = ParameterVector("x", 1)
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.cry(x[0], 0, 1)
    angle = torch.tensor([0.7])
    for layer in QuantumLayer.from_qiskit(circuit, inputs=x), QuantumLayer.from_qasm(qasm3.dumps(circuit)):
        assert layer(angle).tolist() == pytest.approx([-1, np.cos(0.7), 1], abs=1e-6)
    labelled = QuantumLayer.from_qiskit(circuit, inputs=x, observables=["IIZ", "ZII", "IXZ"])
    assert labelled(angle).tolist() == pytest.approx([-1, 1, -np.sin(0.7)], abs=1e-6)


def test_a_feature_map_and_an_ansatz_keep_the_order_of_their_parameters():
    features = zz_feature_map(11, reps=1, entanglement="linear")  # x[10] sorts before x[2] as text
    circuit = features.compose(efficient_su2(11, reps=1))
    x = torch.linspace(0.1, 2, 11, dtype=torch.float64)
    for layer in (
        QuantumLayer.from_qiskit(circuit, inputs=features.parameters),
        pickle.loads(pickle.dumps(QuantumLayer.from_qasm(qasm3.dumps(circuit)))),
    ):
        assert layer(x).tolist() == pytest.approx(qiskits(circuit, features.parameters, x, layer), abs=1e-9)


def test_every_standard_gate_and_function_of_a_parameter():
    x, w = ParameterVector("a", 2), ParameterVector("w", 2)
    angles = [
        x[0] * w[1],
        (x[1] - 2 / w[0]).sin(),
        abs(x[0]) ** 1.5 + w[0].arctan(),
        2 ** w[1] - (x[1] / 3).exp(),
    ]
    rng, circuit = np.random.default_rng(0), QuantumCircuit(4)
    for name, gate in get_standard_gate_name_mapping().items():
        if name not in ("measure", "reset", "delay", "global_phase"):
            made = gate.base_class(*(angles[i] for i in rng.permutation(4)[: len(gate.params)]))
            circuit.append(made, rng.permutation(4)[: gate.num_qubits].tolist())
    observables = ["XIYZ", SparsePauliOp(["IIZX", "YIII", "IIII"], [0.5, -2, 1])]
    layer = QuantumLayer.from_qiskit(circuit, inputs=x, observables=observables)
    given = torch.tensor([-0.4, 1.3], dtype=torch.float64, requires_grad=True)
    assert layer(given).tolist() == pytest.approx(qiskits(circuit, x, given, layer, observables), abs=1e-9)
    assert torch.autograd.gradcheck(layer, given)


def test_measurements_steer_gates_and_the_last_choose_the_outputs():
    layer = QuantumLayer.from_qasm(
        HEADER
        + """input float x0; input angle theta; qubit[3] q; bit m; bit[2] c;
        gate turn(a) t { ry(a / 2) t; }
        for int i in [0:1] { turn(x0) q[0]; }
        m = measure q[0];
        if (m) { rx(theta) q[2]; } else { x q[2]; }
        reset q[0];
        c[0] = measure q[2]; c[1] = measure q[0];""",
        init_method={"weights": torch.tensor([0.9])},
    )
    one = np.sin(0.3) ** 2
    assert layer(torch.tensor([0.6])).tolist() == pytest.approx([one * np.cos(0.9) - (1 - one), 1], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("qubit q;\nrx(0.1 q;", "line 4"),
        ("input float a; qubit q; rx(a) q;", "no input.*inputs="),
        ("input float x0; qubit q; spin(x0) q;", "spin"),
        ("input float x0; qubit q; bit b; while (b) { rx(x0) q; }", "while"),
    ],
)
def test_what_cannot_be_imported_says_why(text, message):
    with pytest.raises(HeadError, match=message):
        QuantumLayer.from_qasm(HEADER + text)


def test_the_number_of_inputs_is_checked():
    layer = QuantumLayer.from_qasm(HEADER + "input float a; qubit q; rx(a) q;", inputs=["a"])
    with pytest.raises(HeadError, match="inputs are a, but it got 2"):
        layer(torch.ones(2))


def test_the_manuals_examples_run():
    exec("".join(blocks("quantum-layer.md", "python")), {})
