from functools import partial

import numpy as np
import pennylane as qml
import pytest
import torch
from oracles import assert_all_close, value_and_gradients
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector

from qtlbench.heads import expectations
from qtlbench.heads.circuits.library import LIBRARY


def arguments_of(circuit):
    generator = torch.Generator().manual_seed(0)
    shapes = [(2, circuit.inputs), *circuit.weight_shapes.values()]
    return [torch.randn(1, *shape, generator=generator, dtype=torch.float64) for shape in shapes]


def run(circuit, simulator, inputs, *weights):
    return circuit.run(simulator, inputs, dict(zip(circuit.weight_shapes, weights, strict=True)))


def on_pennylane(circuit, inputs, *weights):
    @qml.qnode(qml.device("default.qubit"), interface="torch")
    def node(x):
        read = circuit.source.origin.function(x, *(value[0] for value in weights))
        return [read] if read else [qml.expval(qml.Z(wire)) for wire in range(circuit.qubits)]

    return torch.stack([torch.stack(node(x)) for x in inputs[0]])[None]


@pytest.mark.parametrize("name", LIBRARY)
def test_each_circuit_is_its_function(name):
    circuit = LIBRARY[name].at(3, 2)
    arguments = arguments_of(circuit)
    expected = value_and_gradients(partial(on_pennylane, circuit), *arguments)
    for simulator in (circuit.simulator(), "lightning.qubit"):
        assert_all_close(value_and_gradients(partial(run, circuit, simulator), *arguments), expected, 1e-10)
    assert "arXiv" in circuit.source.paper or "thesis" in circuit.source.paper


@pytest.mark.parametrize("name", LIBRARY)
def test_what_an_entry_declares_is_what_its_trace_shows(name):
    for qubits, depth in [(1, 1), (2, 0), (2, 1), (5, 2)]:
        for separable in (False, True):
            circuit = LIBRARY[name].at(qubits, depth, separable)
            assert circuit.outputs == circuit.description.outputs
            assert circuit.entangles == any(len(gate.wires) > 1 for gate in circuit.description.gates)


@pytest.mark.parametrize("name", ["zz-real-amplitudes", "efficient-su2"])
def test_circuits_named_after_qiskits_equal_them(name):
    x, weights = (value[0] for value in arguments_of(LIBRARY[name].at(3, 2)))
    if name == "efficient-su2":
        start = Statevector.from_label("+++").evolve(
            real_amplitudes(3, reps=0).assign_parameters(x[0].numpy())
        )
        layers = efficient_su2(3, reps=2).assign_parameters(weights.mT.flatten().numpy())
    else:
        start = Statevector(zz_feature_map(3).assign_parameters(x[0].numpy()))
        layers = real_amplitudes(3, reps=2).assign_parameters(weights.flatten().numpy())
    expected = [start.evolve(layers).expectation_value(SparsePauliOp("Z"), [wire]).real for wire in range(3)]
    np.testing.assert_allclose(expectations(name, x, weights)[0], expected, atol=1e-10)


@pytest.mark.parametrize("name", ["qcnn", "tree", "controlled-rotations", "iqp"])
def test_separable_keeps_every_angle_and_reads_every_wire_alone(name):
    circuit = LIBRARY[name].at(4, 2, separable=True)
    x, *weights = arguments_of(circuit)
    found = value_and_gradients(partial(run, circuit, circuit.simulator()), x, *weights)
    assert found[0].shape == (1, 2, 4) and found[1].abs().min() > 1e-6
    assert_all_close(value_and_gradients(partial(run, circuit, "default.qubit"), x, *weights), found, 1e-10)
    assert {gate.angle for gate in circuit.description.gates if hasattr(gate, "angle")} >= set(
        range(circuit.inputs + circuit.weight_count)
    )


def test_the_sketch_has_the_gates_as_written():
    sketch = LIBRARY["controlled-rotations"].at(33, 6).sketch
    assert (sketch.qubits, sketch.depth, sketch.readouts) == (4, 2, ("⟨Z⟩",) * 4)
    assert ("RY", (1,), (), ("x1",)) in sketch.gates and ("RX", (0,), (3,), ("θ11",)) in sketch.gates
    assert ("MultiRZ", (0, 1), (), ("f(x)",)) in LIBRARY["iqp"].at(2, 1).sketch.gates
    assert LIBRARY["amplitude"].at(2, 1).sketch.gates[0] == ("amplitudes", (0, 1, 2, 3), (), ("x",))
    assert LIBRARY["tree"].at(8, 0).sketch.readouts == ("⟨Z⟩", "", "", "")
