"""Every simulator against matrices in torch, on random descriptions."""

import math
import random
from functools import partial, reduce

import pytest
import torch
from oracles import assert_all_close, value_and_gradients

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.description import (
    CLIFFORDS,
    OPERATIONS,
    Amplitudes,
    Channel,
    Circuit,
    Clifford,
    Expectation,
    Formula,
    Probabilities,
    Rotation,
    Term,
)
from qtlbench.heads.simulators import autograd, lightning
from qtlbench.heads.simulators.autograd import run
from qtlbench.heads.simulators.choice import choose

TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4}
matrix = partial(torch.tensor, dtype=torch.complex128)
PAULI = {
    "I": matrix([[1, 0], [0, 1]]),
    "X": matrix([[0, 1], [1, 0]]),
    "Y": matrix([[0, -1j], [1j, 0]]),
    "Z": matrix([[1, 0], [0, -1]]),
}
SUMS = {
    "H": {"X": 0.5**0.5, "Z": 0.5**0.5},
    "S": {"I": (1 + 1j) / 2, "Z": (1 - 1j) / 2},
    "CNOT": {"II": 0.5, "ZI": 0.5, "IX": 0.5, "ZX": -0.5},
    "CZ": {"II": 0.5, "ZI": 0.5, "IZ": 0.5, "ZZ": -0.5},
    "SWAP": {"II": 0.5, "XX": 0.5, "YY": 0.5, "ZZ": 0.5},
}
FUNCTIONS = {
    "constant": lambda a, b, c, k: 0 * a + k,
    "scale": lambda a, b, c, k: k * a,
    "shift": lambda a, b, c, k: a + k,
    "where": lambda a, b, c, k: torch.where(a != 0, b, c),
    "less": lambda a, b, c, k: (a < b).double(),
    "equal": lambda a, b, c, k: (a == b).double(),
    "power": lambda a, b, c, k: a**b,
    **{
        n: lambda a, b, c, k, n=n: getattr(torch, n)(a, b)
        for n in ("add", "subtract", "multiply", "divide", "atan2")
    },
}


def string(qubits, paulis, wires):
    on = dict(zip(wires, paulis, strict=True))
    return reduce(torch.kron, [PAULI[on.get(wire, "I")] for wire in range(qubits)])


def oracle(circuit, inputs, weights):
    n, weights = circuit.qubits, weights[:, None].expand(-1, inputs.shape[1], -1)
    slots = list(torch.cat([inputs, weights], -1).unbind(-1))
    for name, a, b, c, k in circuit.formulas:
        unary = lambda a, *_, name=name: getattr(torch, name)(a)  # noqa: E731
        slots.append(FUNCTIONS.get(name, unary)(slots[a], slots[b], slots[c], k))
    state = torch.zeros(*inputs.shape[:2], 2**n, dtype=torch.complex128)
    if circuit.start:
        given = torch.nn.functional.normalize(
            torch.stack([slots[s] for s in circuit.start.slots], -1), dim=-1
        )
        bits = [1 << n - 1 - wire for wire in reversed(circuit.start.wires)]
        places = [sum(bit for k, bit in enumerate(bits) if j >> k & 1) for j in range(given.shape[-1])]
        state[..., places] = given.to(state.dtype)
    else:
        state[..., 0] = 1
    rho = state[..., :, None] * state[..., None, :]
    for gate in circuit.gates:
        if isinstance(gate, Channel):
            basis = [string(n, pauli, gate.wires) for pauli in "IXYZ"]
            rho = sum(
                gate.transfer[i][j] / 4 * basis[i] @ sum(p @ basis[j] @ rho @ p for p in basis)
                for i in range(4)
                for j in range(4)
                if gate.transfer[i][j]
            )
            continue
        if isinstance(gate, Rotation):
            half = slots[gate.angle][..., None, None] / 2
            unitary = half.cos() * torch.eye(2**n) - 1j * half.sin() * string(n, gate.paulis, gate.wires)
        else:
            unitary = sum(
                k * string(n, p, gate.wires) for p, k in SUMS.get(gate.name, {gate.name: 1}).items()
            )
        rho = unitary @ rho @ unitary.mH
    observables = []
    for readout in circuit.readouts:
        if isinstance(readout, Expectation):
            observables.append(sum(k * string(n, paulis, wires) for k, paulis, wires in readout.terms))
            continue
        projectors = [string(n, "", ())]
        for wire in readout.wires:
            projectors = [
                p @ (string(n, "", ()) + s * string(n, "Z", [wire])) / 2 for p in projectors for s in (1, -1)
            ]
        observables += projectors
    return torch.einsum("oij,mbji->mbo", torch.stack(observables), rho).real + 0 * slots[0][..., None]


def random_channel(rng):
    p = rng.choice([0, 0.01, 0.3, 0.75, 1])
    if (kind := rng.randrange(3)) == 0:
        return ((1, 0, 0, 0), (0, 1 - 4 * p / 3, 0, 0), (0, 0, 1 - 4 * p / 3, 0), (0, 0, 0, 1 - 4 * p / 3))
    if kind == 1:
        return ((1, 0, 0, 0), (0, (1 - p) ** 0.5, 0, 0), (0, 0, (1 - p) ** 0.5, 0), (p, 0, 0, 1 - p))
    generator = torch.Generator().manual_seed(rng.randrange(999))
    kraus = torch.linalg.qr(torch.randn(4, 2, dtype=torch.complex128, generator=generator)).Q.view(2, 2, 2)
    images = [(kraus @ pauli @ kraus.mH).sum(0) for pauli in PAULI.values()]
    return tuple(tuple(float((row @ image).trace().real) / 2 for image in images) for row in PAULI.values())


def random_circuit(seed, qubits, gates, noisy=False, chain=False):
    rng = random.Random(seed)

    def wires(count):
        first = rng.randrange(qubits - count + 1)
        return tuple(rng.sample(range(first, first + count) if chain else range(qubits), count))

    def paulis(most):
        return "".join(rng.choice("XYZ") for _ in range(rng.randint(1, min(most, qubits))))

    def gate():
        if noisy and rng.random() < 0.25:
            return Channel(random_channel(rng), wires(1))
        if rng.random() < 0.55:
            chosen = paulis(rng.choice([1, 1, 1, 3]))
            return Rotation(chosen, wires(len(chosen)), rng.randrange(11))
        name = rng.choice(CLIFFORDS[: 5 if qubits == 1 else None])
        return Clifford(name, wires(1 + (len(name) > 1)))

    def readout():
        if rng.random() < 0.15:
            return Probabilities(tuple(rng.sample(range(qubits), rng.randint(1, min(qubits, 3)))))
        chosen = [rng.choice(["Z", "", paulis(1), paulis(4)]) for _ in range(rng.randint(1, 2))]
        return Expectation(
            tuple(Term(rng.uniform(-1, 1), p, tuple(rng.sample(range(qubits), len(p)))) for p in chosen)
        )

    start = None
    if not chain and rng.random() < 0.3:
        prepared, first = wires(rng.randint(1, qubits)), rng.choice([0, 1, 6])
        start = Amplitudes(prepared, range(first, first + rng.randint(2, min(2 ** len(prepared), 3))))
    formulas = Formula("multiply", 0, 5), Formula("scale", 4, k=-0.5), Formula("constant", k=math.pi)
    readouts = tuple(readout() for _ in range(3))
    return Circuit(qubits, 4, 4, formulas, tuple(gate() for _ in range(gates)), readouts, start)


def arguments(circuit, models, batch):
    generator = torch.Generator().manual_seed(0)
    shapes = (models, batch, circuit.inputs), (models, circuit.weights)
    return [2 * torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]


def check(circuit, simulators, models, batch, reference=None):
    given = arguments(circuit, models, batch)
    expected = value_and_gradients(
        partial(run, circuit, reference) if reference else partial(oracle, circuit), *given
    )
    for simulator in simulators:
        for dtype, tolerance in TOLERANCES.items():
            found = value_and_gradients(partial(run, circuit, simulator), *(a.to(dtype) for a in given))
            assert_all_close(
                found, expected, tolerance * max(1, *(float(part.abs().max()) for part in expected))
            )


@pytest.mark.parametrize("seed", range(40))
def test_any_gates_and_readouts(seed):
    check(
        random_circuit(seed, 1 + seed % 5, seed),
        ["statevector", "density"],
        1 + seed % 2,
        [1, 3, 19][seed % 3],
    )


@pytest.mark.parametrize("seed", range(30))
def test_any_channels(seed):
    check(
        random_circuit(seed, 1 + seed % 4, 5 + seed, noisy=True),
        ["density"],
        1 + seed % 2,
        [1, 3, 9][seed % 3],
    )


@pytest.mark.parametrize("seed", range(40))
def test_chains(seed):
    circuit = random_circuit(seed, 1 + seed % 6, 3 + seed // 2, noisy=seed % 4 > 1, chain=True)
    check(circuit, ["mps"], 2, [1, 9][seed % 2], reference="density")


@pytest.mark.parametrize(("qubits", "gates"), [(7, 150), (8, 60), (3, 1800)])
def test_longer_vectors_and_programs(qubits, gates):
    check(random_circuit(qubits, qubits, gates), ["statevector"], 1, 2, reference="density")


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_formula_and_its_derivative(name):
    bounded = Formula("tanh", 0), Formula("multiply", 3, 3), Formula("less", 1, 0)
    formulas = *bounded, Formula(name, 5 if name == "where" else 4, 1, 2, 0.7)
    readouts = (Expectation((Term(1, "Z", (0,)), Term(1, "X", (0,)))),)
    circuit = Circuit(1, 2, 1, formulas, (Rotation("Y", (0,), 6), Rotation("Y", (0,), 2)), readouts)
    given = [argument / 8 + 0.9 for argument in arguments(circuit, 2, 9)]
    expected = value_and_gradients(partial(oracle, circuit), *given)
    for simulate in partial(run, circuit, "statevector"), partial(lightning.run, circuit, "lightning.qubit"):
        assert_all_close(value_and_gradients(simulate, *given), expected, 1e-10)


@pytest.mark.parametrize("simulator", ["density", "mps"])
def test_what_cannot_be_kept_is_computed_again(simulator, monkeypatch):
    for module in ("dense.calls", "mps.kernel"):
        monkeypatch.setattr(f"qtlbench.heads.simulators.{module}.KEPT_BYTES", 0)
    check(random_circuit(1, 3, 20, noisy=True, chain=True), [simulator], 2, 19)


@pytest.mark.parametrize(("models", "batch"), [(1, 37), (5, 3), (2, 40)])
def test_threads_share_the_samples(models, batch, monkeypatch):
    monkeypatch.setattr(autograd, "_THREAD_SECONDS", 1e-9)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    circuit = random_circuit(2, 3, 20)
    assert len(autograd.prepare(circuit, "statevector", models, batch, True, 3).parts) == 3
    check(circuit, ["statevector"], models, batch)


def test_the_choice_follows_the_gates():
    def circuit(qubits, *gates):
        return Circuit(qubits, 1, 0, (), (Rotation("Y", (0,), 0), *gates), (Probabilities((0,)),))

    noise, far = Channel(random_channel(random.Random(0)), (0,)), Clifford("CNOT", (0, 2))
    assert choose(circuit(110, Clifford("CZ", (1, 0)), Rotation("ZZ", (0, 1), 0), noise)) == "mps"
    assert (choose(circuit(3, far)), choose(circuit(3, far, noise))) == ("statevector", "density")
    with pytest.raises(HeadError, match="statevector takes no noise"):
        choose(circuit(3, noise), "statevector")
    with pytest.raises(HeadError, match=r"would need .* GB.*density goes up to.*mps needs .* neighbours"):
        choose(circuit(20, far, noise))
