"""Traced circuits on our simulators, against PennyLane's own in double precision."""

import inspect
from functools import partial
from itertools import pairwise

import numpy as np
import pennylane as qml
import pytest
import torch
from any_circuit import arguments, assert_same, ours, pennylanes
from scipy.stats import unitary_group

from qtlbench.heads.circuits.description import Clifford, Rotation
from qtlbench.heads.circuits.tracing import Untraceable, trace

WIRES = ["a", 3, 0, "b"]
NAMED = (
    "H X Y Z S T SX CNOT CZ CY CH SWAP ISWAP SISWAP ECR CSWAP Toffoli CCZ RX RY RZ PhaseShift Rot U1 U2 U3 "
    "CRX CRY CRZ CRot CPhase CPhaseShift00 CPhaseShift01 CPhaseShift10 IsingXX IsingYY IsingZZ IsingXY PSWAP "
    "SingleExcitation SingleExcitationPlus SingleExcitationMinus FermionicSWAP DoubleExcitation "
    "DoubleExcitationPlus DoubleExcitationMinus OrbitalRotation QubitSum QubitCarry"
)
# Each kind: its wires, and the gate from three angles and those wires.
KINDS = {
    name: (kind.num_wires, lambda a, wires, kind=kind: kind(*a[: kind.num_params], wires=wires))
    for name in NAMED.split()
    for kind in [getattr(qml, name)]
} | {
    "MultiRZ": (3, lambda a, wires: qml.MultiRZ(a[0], wires)),
    "PauliRot": (4, lambda a, wires: qml.PauliRot(a[0], "YIXZ", wires)),
    "PCPhase": (2, lambda a, wires: qml.PCPhase(a[0], 3, wires)),
    "GlobalPhase": (1, lambda a, wires: qml.GlobalPhase(a[0])),
    "quarter turns": (1, lambda a, w: [qml.RX(np.pi / 2, w), qml.RY(-np.pi / 2, w), qml.RZ(3 * np.pi, w)]),
    "MultiControlledX": (4, lambda a, wires: qml.MultiControlledX(wires, control_values=[1, 0, 1])),
    "power": (2, lambda a, wires: qml.pow(qml.IsingXX(a[0], wires), 3)),
    "root of a rotation": (2, lambda a, wires: qml.pow(qml.CRY(7.0, wires), 0.3)),
    "root": (1, lambda a, wires: qml.pow(qml.X(wires), 0.5)),
    "product": (2, lambda a, wires: qml.prod(qml.RX(a[0], wires[0]), qml.CRY(a[1], wires))),
    "evolve": (2, lambda a, wires: qml.evolve(0.7 * qml.X(wires[0]) @ qml.Y(wires[1]), a[0])),
    "exp": (1, lambda a, wires: qml.exp(qml.Y(wires), -0.3j * a[0])),
    "diagonal": (2, lambda a, wires: qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4) ** 2), wires)),
    **{
        f"unitary on {n}": (n, lambda a, wires, u=u: qml.QubitUnitary(u, wires))
        for n in (1, 2, 3)
        for u in [unitary_group.rvs(2**n, random_state=n)]
    },
}
CHANNELS = [
    qml.DepolarizingChannel,
    qml.BitFlip,
    qml.PhaseFlip,
    qml.AmplitudeDamping,
    qml.PhaseDamping,
    lambda p, wire: qml.GeneralizedAmplitudeDamping(p, 0.3, wire),
    lambda p, wire: qml.ResetError(0.6 * p, 0.4 * p, wire),
    lambda p, wire: qml.PauliError("Y", p, wire),
    lambda p, wire: qml.ThermalRelaxationError(0.2, 1.0, 0.8, 5 * p, wire),
    lambda p, wire: qml.ThermalRelaxationError(0.2, 1.0, 1.7, 5 * p, wire),
    lambda p, wire: qml.QubitChannel(
        list(unitary_group.rvs(4, random_state=0)[:, :2].reshape(2, 2, 2)), wire
    ),
]


def scramble(wires):
    """So that no gate meets a state that hides its mistakes."""
    for n, wire in enumerate(wires):
        qml.Rot(0.3 + n, 1.1 - 0.4 * n, 0.7, wire)
    for pair in pairwise(wires):
        qml.CNOT(pair)


def readouts(wires):
    a, b, c = wires[0], wires[1], wires[-1]
    return [
        qml.expval(qml.X(a) @ qml.Y(b)),
        qml.probs(wires=[c, a]),
        qml.expval(0.5 * qml.Z(b) - 1.5 * qml.Y(c) @ qml.Z(a) + 2 * qml.I(a)),
        qml.expval(qml.Hermitian(np.array([[1, 2 - 1j], [2 + 1j, -3]]), b)),
    ]


def random_circuit(seed, gates, noisy=False):
    # With torch, default.mixed cannot run an exponential. And it takes another root than default.qubit does.
    left_out = ("exp", "evolve", "root of a rotation") if noisy else ()
    kinds = [kind for name, kind in KINDS.items() if name not in left_out]

    def circuit(inputs, w):
        rng = np.random.default_rng(seed)
        scramble(WIRES)
        for index in range(gates):
            width, gate = kinds[(seed * gates + index) % len(kinds)]
            wires = [WIRES[i] for i in rng.permutation(4)]
            i, j = rng.integers(3, size=2).tolist()
            angles = [inputs[i] * w[j], torch.arctan(inputs[j]) - w[i], w[i]]
            form = rng.integers(4)
            if form == 1:
                gate = qml.adjoint(gate)
            elif form == 2 and width < 4:
                controls = wires[width : width + rng.integers(1, 3)]
                gate = qml.ctrl(gate, controls, control_values=rng.integers(2, size=len(controls)).tolist())
            gate(angles, wires[:width])
            if noisy:
                strength = float(rng.choice([0, 1, 0.5, 0.75, rng.random(), rng.random() / 10]))
                CHANNELS[(seed * gates + index) % len(CHANNELS)](strength, wires[0])
                qml.Rot(*angles, wires[0])
        return readouts(WIRES)

    return circuit


def seeds(quick, slow):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, slow))]


@pytest.mark.parametrize("seed", seeds(9, 32))
def test_random_circuits_equal_default_qubit(seed):
    circuit, given = random_circuit(seed, 8), arguments(3, (3,), seed)
    assert_same(ours(circuit, *given, "statevector"), pennylanes(circuit, *given))


@pytest.mark.parametrize("seed", seeds(4, 20))
def test_random_noisy_circuits_equal_default_mixed(seed):
    circuit, given = random_circuit(seed, 6, noisy=True), arguments(3, (3,), seed)
    assert_same(ours(circuit, *given, "density"), pennylanes(circuit, *given, "default.mixed"))


@pytest.mark.parametrize("strength", [0, 0.03, 0.75, 1])
def test_every_channel_in_a_chain_equals_default_mixed_on_mps_too(strength):
    def circuit(inputs, w):
        for index, channel in enumerate(CHANNELS):
            qml.Rot(inputs[index % 3], w[index], 0.4, index % 4)
            channel(strength, index % 4)
            if index < 3:
                (qml.CNOT, qml.CZ, partial(qml.IsingZZ, w[0]))[index](wires=[index, index + 1])
        return [qml.expval(qml.Z(wire)) for wire in range(4)]

    given = arguments(3, (len(CHANNELS),))
    expected = pennylanes(circuit, *given, "default.mixed")
    assert_same(ours(circuit, *given, "density"), expected)
    assert_same(ours(circuit, *given, "mps"), expected)


def test_density_without_noise_equals_statevector():
    circuit, given = random_circuit(3, 12), arguments(3, (3,))
    assert_same(ours(circuit, *given, "density"), ours(circuit, *given, "statevector"), 1e-12)


def test_mid_circuit_measurements_steer_gates_and_are_read_out():
    def circuit(inputs, w):
        scramble([0, 1, 2])
        qml.RY(inputs[0], 0)
        first = qml.measure(0, reset=True)
        qml.cond(first, qml.RY, qml.RX)(w[0], 1)
        qml.CRX(inputs[1], [1, 0])
        second = qml.measure(1)
        qml.cond(first + second == 1, qml.Rot)(*w, 2)
        return qml.expval(qml.Z(0) @ qml.Y(2)), qml.expval(2 * first - second), qml.probs(op=[second, first])

    given = arguments(2, (3,))
    assert_same(ours(circuit, *given), pennylanes(circuit, *given))
    first, *others = (vars(trace(circuit, 2, {"w": (3,)})) for _ in range(5))
    assert all(other == first for other in others)  # though PennyLane gives each measurement a random id


def test_a_gate_with_many_controls_takes_a_ladder():
    def circuit(inputs, w):
        for wire in range(9):
            qml.RY(2.8 + 0.1 * inputs[0] * w[0], wire)
        qml.MultiControlledX(range(10))
        return qml.expval(qml.Z(9))

    given = arguments(1, (1,))
    assert_same(ours(circuit, *given), pennylanes(circuit, *given))


STARTS = {
    "padded": lambda x, w: qml.AmplitudeEmbedding(x, [2, 0, 1], pad_with=0),
    "padded with a number": lambda x, w: qml.AmplitudeEmbedding(x, [0, 1, 2], pad_with=0.3),
    "of some wires": lambda x, w: qml.AmplitudeEmbedding(x[1:], [2, 1], normalize=True),
    "after other wires' gates": lambda x, w: [qml.H(0), qml.StatePrep(x[:4].flip(0), [1, 2], normalize=True)],
    "scaled": lambda x, w: qml.AmplitudeEmbedding(x * w[0] + w[1], [0, 1, 2], pad_with=0),
    "normalised by hand": lambda x, w: qml.StatePrep(x[:4] / x[:4].norm(), [0, 1]),
    "normalised by torch": lambda x, w: qml.StatePrep(torch.nn.functional.normalize(x[:2], dim=-1), 1),
    "constant": lambda x, w: qml.StatePrep(np.array([0.6, 0, 0, -0.8]), [0, 2]),
    "constant and complex": lambda x, w: qml.StatePrep(np.array([0.6, 0, 0.48j, -0.64]), [0, 2]),
    "a basis state": lambda x, w: qml.BasisState(np.array([1, 0, 1]), [0, 1, 2]),
}


@pytest.mark.parametrize("start", STARTS)
def test_prepared_states(start):
    def circuit(inputs, w):
        STARTS[start](inputs, w)
        scramble([0, 1, 2])
        qml.CRZ(w[0] * inputs[0], [2, 0])
        return readouts([0, 1, 2])

    given = arguments(5, (2,))
    assert_same(ours(circuit, *given), pennylanes(circuit, *given))


FOUR = [0, 1, 2, 3]
ISING = qml.dot([0.5, -0.8, 0.3], [qml.X(0) @ qml.X(1), qml.Z(1) @ qml.Y(2), qml.Y(3)])


def block(weights, wires):
    qml.RY(weights[0], wires[0])
    qml.CRX(weights[1], wires)


# Each template: the shape of its angles, and how to apply it.
TEMPLATES = {
    "AngleEmbedding": ((4,), lambda w: qml.AngleEmbedding(w, FOUR, rotation="Y")),
    "IQPEmbedding": ((4,), lambda w: qml.IQPEmbedding(w, FOUR, n_repeats=2)),
    "QAOAEmbedding": ((2, 8), lambda w: qml.QAOAEmbedding(w[0, :3] ** 2, w, FOUR)),
    "BasicEntanglerLayers": ((2, 4), lambda w: qml.BasicEntanglerLayers(w, FOUR)),
    "StronglyEntanglingLayers": ((2, 4, 3), lambda w: qml.StronglyEntanglingLayers(w, FOUR)),
    "RandomLayers": ((2, 5), lambda w: qml.RandomLayers(w, FOUR, seed=1)),
    "SimplifiedTwoDesign": ((2, 3, 2), lambda w: qml.SimplifiedTwoDesign(w.flatten()[:4], w, FOUR)),
    "ParticleConservingU1": ((1, 3, 2), lambda w: qml.ParticleConservingU1(w, FOUR, np.array([1, 1, 0, 0]))),
    "ParticleConservingU2": ((1, 7), lambda w: qml.ParticleConservingU2(w, FOUR, np.array([1, 1, 0, 0]))),
    "GateFabric": ((1, 1, 2), lambda w: qml.GateFabric(w, FOUR, np.array([1, 1, 0, 0]), include_pi=True)),
    "ArbitraryStatePreparation": ((6,), lambda w: qml.ArbitraryStatePreparation(w, [0, 2])),
    "ArbitraryUnitary": ((15,), lambda w: qml.ArbitraryUnitary(w, [3, 1])),
    "AllSinglesDoubles": (
        (2,),
        lambda w: qml.AllSinglesDoubles(w, FOUR, np.array([1, 1, 0, 0]), [[0, 2]], [FOUR]),
    ),
    "UCCSD": ((2,), lambda w: qml.UCCSD(w, FOUR, [[0, 1, 2]], [[[0, 1], [2, 3]]], np.array([1, 1, 0, 0]))),
    "kUpCCGSD": ((1, 6), lambda w: qml.kUpCCGSD(w, FOUR, init_state=np.array([1, 1, 0, 0]))),
    "FermionicSingleExcitation": ((), lambda w: qml.FermionicSingleExcitation(w, wires=[0, 1, 2])),
    "FermionicDoubleExcitation": ((), lambda w: qml.FermionicDoubleExcitation(w, [0, 1], [2, 3])),
    "ApproxTimeEvolution": ((), lambda w: qml.ApproxTimeEvolution(ISING, w, 2)),
    "CommutingEvolution": ((), lambda w: qml.CommutingEvolution(qml.dot([1, -0.4], [qml.X(0), qml.Y(1)]), w)),
    "TrotterProduct": ((), lambda w: qml.TrotterProduct(ISING, w, n=2, order=2)),
    "TrotterizedQfunc": (
        (2,),
        lambda w: qml.TrotterizedQfunc(
            w[0], w[1], qfunc=lambda t, a, wires: block([t * a, t], wires), n=2, order=2, wires=[0, 1]
        ),
    ),
    "QDrift": ((), lambda w: qml.QDrift(ISING, w, n=4, seed=2)),
    "MPS": ((3, 2), lambda w: qml.MPS(FOUR, 2, block, 2, w)),
    "TTN": ((3, 2), lambda w: qml.TTN(FOUR, 2, block, 2, w)),
    "MERA": ((5, 2), lambda w: qml.MERA(FOUR, 2, block, 2, w)),
    "TwoLocalSwapNetwork": (
        (6,),
        lambda w: qml.templates.TwoLocalSwapNetwork(
            FOUR, lambda index, wires, param: qml.CRY(param, index), w
        ),
    ),
    "SelectPauliRot": ((4,), lambda w: qml.SelectPauliRot(w, [0, 3], 1)),
    "IQP": ((3,), lambda w: qml.IQP(w, 4, [[[0]], [[1, 2]], [[0, 3], [2]]])),
    "Select": ((2,), lambda w: qml.Select([qml.RX(w[0], 1), qml.CRY(w[1], [2, 3])], 0)),
    "ControlledSequence": ((), lambda w: qml.ControlledSequence(qml.RX(w, 3), [0, 1])),
    "QuantumPhaseEstimation": (
        (),
        lambda w: qml.QuantumPhaseEstimation(qml.RY(w, 0), estimation_wires=[1, 2]),
    ),
    "Reflection": ((2,), lambda w: qml.Reflection(qml.CRY(w[0], [0, 1]), w[1])),
    "AmplitudeAmplification": (
        (),
        lambda w: qml.AmplitudeAmplification(qml.RY(w, 0) @ qml.H(1), qml.FlipSign(2, [0, 1]), 2),
    ),
    "QSVT": ((3,), lambda w: qml.QSVT(qml.H(0), [qml.RZ(angle, 0) for angle in w])),
    "GQSP": ((3, 2), lambda w: qml.GQSP(qml.RX(0.4, 1), w, 0)),
    "layer": ((2, 2), lambda w: qml.layer(block, 2, w, wires=[1, 2])),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_templates(name):
    shape, template = TEMPLATES[name]

    def circuit(inputs, w):
        scramble(FOUR)
        template(w * inputs[0])
        return readouts(FOUR)

    given = arguments(1, shape, batch=1)
    # PennyLane cannot differentiate the matrix of this one.
    reference = (
        qml.decompose(circuit, max_expansion=1, gate_set={"Rot", "CNOT"}) if name == "IQP" else circuit
    )
    assert_same(ours(circuit, *given), pennylanes(reference, *given))


def test_no_template_with_angles_is_left_out():
    takes_angles = {
        name
        for name, kind in vars(qml.templates).items()
        if inspect.isclass(kind)
        and not name.startswith(("CV", "Displacement", "Squeezing"))  # not for qubits
        and {"weight", "weights", "template_weights", "angles", "time", "alpha"}
        & inspect.signature(kind.__init__).parameters.keys()
    }
    assert len(takes_angles) > 20
    assert takes_angles <= TEMPLATES.keys()


@pytest.mark.parametrize(
    ("gate", "rotations"),
    [
        *((name, 0) for name in ("H", "S", "SX", "CY", "SWAP", "ISWAP", "quarter turns")),
        *[("IsingZZ", 1), ("MultiRZ", 1), ("PauliRot", 1), ("CRX", 2), ("Rot", 3), ("Toffoli", 7)],
    ],
)
def test_a_gate_takes_the_fewest_rotations(gate, rotations):
    width, make = KINDS[gate]
    circuit = trace(lambda inputs: make(inputs, list(range(width))) and None, 3, {})
    assert sum(isinstance(gate, Rotation) for gate in circuit.gates) == rotations


def test_wires_keep_their_order_so_that_neighbours_stay_neighbours():
    def circuit(inputs):
        qml.CNOT(["c", "b"])
        qml.CZ(["a", "b"])

    on_device = qml.QNode(circuit, qml.device("default.qubit", wires=["a", "b", "c"]))
    assert trace(on_device, 1, {}).gates == (Clifford("CNOT", (2, 1)), Clifford("CZ", (0, 1)))
    assert trace(lambda inputs: qml.CNOT([7, 2]) and None, 1, {}).gates == (Clifford("CNOT", (1, 0)),)


def test_a_transform_rewrites_the_tape_first():
    def noisy(tape):
        return qml.noise.insert(tape, qml.BitFlip, 0.1)[0][0]

    circuit = trace(lambda inputs: qml.RX(inputs[0], 0) and None, 1, {}, range(2), noisy)
    assert circuit.is_noisy
    assert circuit.outputs == 2


def test_a_matrix_that_is_not_unitary_is_left_to_pennylane():
    with pytest.raises(Untraceable, match="not unitary"):
        trace(lambda inputs: qml.QubitUnitary(np.array([[1, 1], [0, 1]]), 0) and None, 1, {})
