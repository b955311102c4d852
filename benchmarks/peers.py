"""The compiled peers. Run by circuits.py in their own environment: `peers.py CIRCUIT CASE.npz`.

Prints each peer's seconds a sample as JSON, after checking its values and gradients against ours.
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

jnp = jax.numpy
tc.set_backend("jax")
tc.set_dtype("complex64")

Gates = list[tuple[str, list[int], list]]  # PennyLane's name, wires, angles
UNROLLED_QUBITS = 8  # past this, a scan over the layers costs no run time and saves minutes of compiling


def rotations(angles: jax.Array) -> Gates:
    """From (qubits, 1 or 2) angles: RY, then RZ."""
    return [
        (axis, [wire], [angle])
        for wire, row in enumerate(angles)
        for axis, angle in zip(("RY", "RZ"), row, strict=False)
    ]


def encoding(x: jax.Array, qubits: int) -> Gates:
    quarter_turns = np.float32(np.pi / 2) * (np.arange(len(x)) < qubits)  # H|0> is RY(pi / 2)|0>
    return rotations((x + quarter_turns).reshape(-1, qubits).T)


def layer(angles: jax.Array) -> Gates:
    qubits = len(angles)
    controls = [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]
    return [*(("CNOT", [wire, wire + 1], []) for wire in controls), *rotations(angles.reshape(qubits, -1))]


def queue(qubits: int, state: jax.Array | None, gates: Gates) -> None:
    if state is not None:
        qml.StatePrep(state, range(qubits), validate_norm=False)
    for name, wires, angles in gates:
        getattr(qml, name)(*angles, wires=wires)


def default_qubit(qubits: int, state: jax.Array | None, gates: Gates) -> jax.Array:
    @qml.qnode(qml.device("default.qubit", wires=qubits), interface="jax", diff_method="backprop")
    def circuit() -> object:
        queue(qubits, state, gates)
        return qml.state()

    return circuit()


def tensorcircuit(qubits: int, state: jax.Array | None, gates: Gates) -> jax.Array:
    circuit = tc.Circuit(qubits, inputs=state)
    for name, wires, angles in gates:
        getattr(circuit, name.lower())(*wires, **dict(zip(["theta"], angles, strict=False)))
    return circuit.state()


def jitted(apply: Callable, name: str, cotangent: np.ndarray) -> Callable:
    """All models and examples in one compiled call, with every <Z> taken from one final state."""
    qubits = len(cotangent)

    def one(x: jax.Array, weights: jax.Array) -> jax.Array:
        state = x / jnp.linalg.norm(x) if name == "amplitude" else apply(qubits, None, encoding(x, qubits))
        state, _ = jax.lax.scan(
            lambda state, angles: (apply(qubits, state, layer(angles)), None),
            state.astype("complex64"),
            weights,
            unroll=qubits <= UNROLLED_QUBITS,
        )
        probabilities = jnp.real(state * state.conj())
        marginals = jnp.stack([probabilities.reshape(2**wire, 2, -1).sum((0, 2)) for wire in range(qubits)])
        return marginals[:, 0] - marginals[:, 1]

    def step(x: jax.Array, weights: jax.Array) -> tuple:
        values, pull_back = jax.vjp(jax.vmap(jax.vmap(one, (0, None))), x, weights)
        return values, *pull_back(jnp.broadcast_to(cotangent, values.shape))

    return jax.jit(step)


def on_catalyst(name: str, cotangent: np.ndarray) -> Callable:
    """The adjoint method with one observable."""
    qubits = len(cotangent)
    device, outputs = qml.device("lightning.qubit", wires=qubits), [qml.Z(wire) for wire in range(qubits)]

    def gates(x: jax.Array, weights: jax.Array) -> None:
        queue(qubits, None, encoding(x, qubits))
        catalyst.for_loop(0, len(weights), 1)(lambda index: queue(qubits, None, layer(weights[index])))()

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


PEERS: dict[str, Callable] = {
    "default.qubit": partial(jitted, default_qubit),
    "TensorCircuit-NG": partial(jitted, tensorcircuit),
    "Catalyst": on_catalyst,
}


def measure(peer: str, name: str, case: dict[str, np.ndarray]) -> float:
    double = peer == "Catalyst"  # it has no single precision
    with jax.experimental.enable_x64(double):
        step = PEERS[peer](name, case["cotangent"])
        arguments = [jnp.asarray(case[key], float if double else "float32") for key in ("inputs", "weights")]
        found = step(*arguments)
        for key, part in zip(("values", "of_inputs", "of_weights"), found, strict=True):
            np.testing.assert_allclose(part, case[key], atol=1e-3, err_msg=f"{peer}: {key}")
        return best_seconds(lambda: jax.block_until_ready(step(*arguments))) / case["values"][..., 0].size


if __name__ == "__main__":
    circuit, path = sys.argv[1:]
    # Catalyst fails to compile the adjoint method through a prepared state.
    able = [peer for peer in PEERS if (peer, circuit) != ("Catalyst", "amplitude")]
    print(json.dumps({peer: measure(peer, circuit, dict(np.load(path))) for peer in able}))
