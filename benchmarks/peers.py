"""The compiled peers, run in their own environment: `peers.py CASE.npz ...`.

For each case it prints a line of JSON with each peer's seconds a sample, in the best of its forms. Every
form's values and gradients are first checked against ours.
"""

import json
import sys
from collections.abc import Callable
from functools import partial

import catalyst
import jax
import numpy as np
import pennylane as qml
import tensorcircuit as tc
from timing import best_seconds
from workloads import WORKLOADS, Gates, queue

jnp = jax.numpy
tc.set_backend("jax")
tc.set_dtype("complex64")

# In qubits of a pure state; one with noise counts twice.
UNROLLED_QUBITS = 8  # past this, a scan over the layers costs no run time and saves minutes of compiling
MAPPED_QUBITS = 12  # from this, one example after another can beat all at once


def default_qubit(qubits: int, state: jax.Array | None, gates: Gates) -> jax.Array:
    @qml.qnode(qml.device("default.qubit", wires=qubits), interface="jax", diff_method="backprop")
    def circuit() -> object:
        if state is not None:
            qml.StatePrep(state, range(qubits), validate_norm=False)
        queue(gates)
        return qml.state()

    return circuit()


def tensorcircuit(qubits: int, state: jax.Array | None, gates: Gates) -> jax.Array:
    mixed = any(name == "DepolarizingChannel" for name, _, _ in gates)
    circuit = tc.DMCircuit(qubits, dminputs=state) if mixed else tc.Circuit(qubits, inputs=state)
    for name, wires, angles in gates:
        if name == "DepolarizingChannel":
            circuit.depolarizing(*wires, **dict.fromkeys(("px", "py", "pz"), angles[0] / 3))
        elif name == "Rot":
            for turn, angle in zip((circuit.rz, circuit.ry, circuit.rz), angles, strict=True):
                turn(*wires, theta=angle)
        else:
            gate = getattr(circuit, "rzz" if name == "IsingZZ" else name.lower())
            gate(*wires, **dict(zip(["theta"], angles, strict=False)))
    return circuit.state()


def jitted(apply: Callable, unroll: bool, mapped: bool, name: str, cotangent: np.ndarray) -> Callable:
    """All models and examples in one compiled call, with every <Z> taken from one final state."""
    qubits, workload = len(cotangent), WORKLOADS[name]

    def scanned(x: jax.Array, weights: jax.Array) -> jax.Array:
        state = (
            x / jnp.linalg.norm(x) if name == "amplitude" else apply(qubits, None, workload.start(x, qubits))
        )
        return jax.lax.scan(
            lambda state, row: (apply(qubits, state, workload.layer(x, row)), None),
            (jnp.outer(state, state.conj()) if name == "noisy" else state).astype("complex64"),
            weights,
            unroll=unroll,
        )[0]

    def whole(x: jax.Array, weights: jax.Array) -> jax.Array:
        layers = [gate for row in weights for gate in workload.layer(x, row)]
        return apply(qubits, None, [*workload.start(x, qubits), *layers])

    def one(x: jax.Array, weights: jax.Array) -> jax.Array:
        state = (whole if unroll and name == "noisy" else scanned)(x, weights)
        probabilities = jnp.real(jnp.diagonal(state) if name == "noisy" else state * state.conj())
        marginals = jnp.stack([probabilities.reshape(2**wire, 2, -1).sum((0, 2)) for wire in range(qubits)])
        return marginals[:, 0] - marginals[:, 1]

    def with_gradients(function: Callable, x: jax.Array, weights: jax.Array) -> tuple:
        values, pull_back = jax.vjp(function, x, weights)
        return values, *pull_back(jnp.broadcast_to(cotangent, values.shape))

    def one_by_one(model: tuple[jax.Array, jax.Array]) -> tuple:
        *first, of_weights = jax.lax.map(lambda x: with_gradients(one, x, model[1]), model[0])
        return *first, of_weights.sum(0)

    if mapped:
        return jax.jit(lambda x, weights: jax.lax.map(one_by_one, (x, weights)))
    return jax.jit(partial(with_gradients, jax.vmap(jax.vmap(one, (0, None)))))


def on_catalyst(name: str, cotangent: np.ndarray) -> Callable:
    """The adjoint method with one observable."""
    qubits, workload = len(cotangent), WORKLOADS[name]
    device, outputs = qml.device("lightning.qubit", wires=qubits), [qml.Z(wire) for wire in range(qubits)]

    def gates(x: jax.Array, weights: jax.Array) -> None:
        queue(workload.start(x, qubits))
        catalyst.for_loop(0, len(weights), 1)(lambda index: queue(workload.layer(x, weights[index])))()

    @qml.qnode(device)
    def values(x: jax.Array, weights: jax.Array) -> list:
        gates(x, weights)
        return [qml.expval(output) for output in outputs]

    @qml.qnode(device, diff_method="adjoint")
    def weighted(x: jax.Array, weights: jax.Array) -> object:
        gates(x, weights)
        return qml.expval(qml.Hamiltonian(cotangent.tolist(), outputs))

    def one(x: jax.Array, weights: jax.Array) -> tuple:
        gradients = catalyst.grad(weighted, argnums=[0, 1])(x, weights)
        return jnp.stack(values(x, weights)), *gradients

    def step(x: jax.Array, weights: jax.Array) -> tuple:
        *first, of_weights = catalyst.vmap(one)(x.reshape(-1, x.shape[2]), weights.repeat(x.shape[1], axis=0))
        of_weights = of_weights.reshape(len(x), -1, *weights.shape[1:]).sum(1)
        return *(part.reshape(*x.shape[:2], -1) for part in first), of_weights

    return qml.qjit(lambda x, weights: step(x, weights))  # it would read annotations as types to compile for


def forms(peer: str, name: str, qubits: int) -> list[Callable]:
    if peer == "Catalyst":
        return [on_catalyst]
    size = qubits * (2 if name == "noisy" else 1)
    if peer == "default.qubit":
        return [partial(jitted, default_qubit, size <= UNROLLED_QUBITS, False)]
    unrolls = [True, False] if size <= UNROLLED_QUBITS else [name == "noisy" and qubits <= 6]
    maps = [False, True] if size >= MAPPED_QUBITS else [False]
    return [partial(jitted, tensorcircuit, unroll, mapped) for unroll in unrolls for mapped in maps]


def measure(peer: str, form: Callable, case: dict[str, np.ndarray]) -> float:
    double = peer == "Catalyst"  # it has no single precision
    with jax.experimental.enable_x64(double):
        step = form(str(case["name"]), case["cotangent"])
        arguments = [jnp.asarray(case[key], float if double else "float32") for key in ("inputs", "weights")]
        found = step(*arguments)
        for key, part in zip(("values", "of_inputs", "of_weights"), found, strict=True):
            np.testing.assert_allclose(part, case[key], atol=1e-3, err_msg=f"{peer}: {key}")
        return best_seconds(lambda: jax.block_until_ready(step(*arguments))) / case["values"][..., 0].size


def fastest(peer: str, case: dict[str, np.ndarray]) -> float:
    return min(measure(peer, form, case) for form in forms(peer, str(case["name"]), len(case["cotangent"])))


if __name__ == "__main__":
    for case in map(dict, map(np.load, sys.argv[1:])):
        print(json.dumps({peer: fastest(peer, case) for peer in case["peers"].tolist()}), flush=True)
