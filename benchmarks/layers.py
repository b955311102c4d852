"""Value and both gradients of a user's QNode through `QuantumLayer`, beside the peers and `TorchLayer`."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pennylane as qml
import torch
from circuits import LIGHTNING, compiled_peers
from papers import PAPERS, QUBITS
from pennylane.qnn import TorchLayer
from timing import best_seconds, figure, print_table
from workloads import WORKLOADS, apply

from qtlbench import QuantumLayer

BATCH = 32
PURE = ("re-uploading", "controlled")
TENSORCIRCUIT, JITTED = "TensorCircuit-NG", "default.qubit"
# A peer is left out at the widths where it is several times slower than another.
JITTED_TO, LIGHTNING_FROM = 4, 16


def layer_of(name: str, qubits: int) -> QuantumLayer:
    def circuit(inputs: torch.Tensor, weights: torch.Tensor) -> list:
        apply(name, inputs, weights)
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    torch.manual_seed(0)
    device = qml.device("default.mixed" if name == "noisy" else "default.qubit")
    shape = (WORKLOADS[name].depth, qubits, *WORKLOADS[name].angles)
    return QuantumLayer(qml.QNode(circuit, device), {"weights": shape})


def examples(size: int, batch: int = BATCH) -> torch.Tensor:
    return torch.randn(batch, size, generator=torch.Generator().manual_seed(0), requires_grad=True)


def cotangent(outputs: int) -> torch.Tensor:
    return torch.linspace(1, -0.5, outputs)


def stepper(layer: TorchLayer, x: torch.Tensor) -> Callable[[], list[torch.Tensor]]:
    shape, arguments = layer(x).shape, [x, *layer.parameters()]
    cotangents = cotangent(shape[1:].numel()).expand(len(x), -1).reshape(shape).contiguous()

    def step() -> list[torch.Tensor]:
        values = layer(x)
        return [values, *torch.autograd.grad(values, arguments, cotangents)]

    step()
    return step


def seconds(layer: TorchLayer, x: torch.Tensor) -> float:
    """For one sample."""
    return best_seconds(stepper(layer, x)) / len(x)


def on_torchlayer(layer: QuantumLayer, x: torch.Tensor) -> float:
    theirs = TorchLayer(layer.qnode, {name: weight.shape for name, weight in layer.named_parameters()})
    theirs.load_state_dict(layer.state_dict())
    step = stepper(theirs, x)
    torch.testing.assert_close(step(), stepper(layer, x)(), atol=1e-3, rtol=1e-4)
    return best_seconds(step) / len(x)


def on_lightning(name: str, layer: QuantumLayer, x: torch.Tensor) -> float:
    """The adjoint method with one observable. It takes one example at a time, so one is enough."""
    qubits = x.shape[1]
    device = qml.device(LIGHTNING, wires=qubits, c_dtype=np.complex64)
    observable = qml.Hamiltonian(cotangent(qubits).tolist(), [qml.Z(wire) for wire in range(qubits)])

    @qml.qnode(device, diff_method="adjoint")
    def weighted(example: torch.Tensor) -> object:
        apply(name, example, layer.weights)
        return qml.expval(observable)

    def step() -> tuple:
        return torch.autograd.grad(weighted(x[0]), [x, layer.weights])

    torch.testing.assert_close(step()[0][0], stepper(layer, x)()[1][0], atol=1e-3, rtol=0)
    return best_seconds(step)


def against_peers(python: Path, names: Sequence[str], widths: Sequence[int]) -> None:
    cases = [(name, qubits, layer_of(name, qubits)) for name in names for qubits in widths]

    def arrays(name: str, qubits: int, layer: QuantumLayer) -> tuple:
        x = examples(qubits)
        tensors = [tensor[None] for tensor in (x, layer.weights, *stepper(layer, x)())]
        peers = [TENSORCIRCUIT, JITTED] if name != "noisy" and qubits <= JITTED_TO else [TENSORCIRCUIT]
        return name, peers, cotangent(qubits), tensors

    def rows() -> Iterator[list[object]]:
        timed = compiled_peers(python, [arrays(*case) for case in cases])
        for (name, qubits, layer), peers in zip(cases, timed, strict=True):
            if qubits >= LIGHTNING_FROM:
                peers[LIGHTNING] = on_lightning(name, layer, examples(qubits))
            ours = seconds(layer, examples(qubits))
            theirs = [figure(1e3 * peers[peer]) if peer in peers else "-" for peer in columns]
            ratio = f"{figure(min(peers.values()) / ours)}x"
            yield [name, qubits, layer.simulator, figure(1e3 * ours), *theirs, ratio]

    columns = [TENSORCIRCUIT] if "noisy" in names else [TENSORCIRCUIT, JITTED, LIGHTNING]
    labels = [f"{peer} under `jax.jit`" if peer == JITTED else peer for peer in columns]
    header = ["workload", "qubits", "simulator", "`QuantumLayer`", *labels, "over the fastest peer"]
    print_table(f"Milliseconds a sample at batch {BATCH}", header, rows())


def beside_torchlayer(layer: QuantumLayer, x: torch.Tensor) -> list[str]:
    ours, theirs = seconds(layer, x), on_torchlayer(layer, x)
    return [layer.simulator, figure(1e3 * ours), figure(1e3 * theirs), f"{figure(theirs / ours)}x"]


def against_torchlayer(names: Sequence[str], widths: Sequence[int], batches: Sequence[int]) -> None:
    rows = (
        [name, qubits, batch, *beside_torchlayer(layer_of(name, qubits), examples(qubits, batch))]
        for name in names
        for qubits in widths
        for batch in batches
    )
    header = ["workload", "qubits", "batch", "simulator", "`QuantumLayer`", "`TorchLayer`", "ratio"]
    print_table("Milliseconds a sample, beside `TorchLayer`", header, rows)


def published_circuits() -> None:
    def rows() -> Iterator[list[object]]:
        for paper in PAPERS:
            torch.manual_seed(0)
            layer = QuantumLayer(qml.QNode(paper.circuit, qml.device("default.qubit", QUBITS)), paper.shapes)
            yield [paper.source, *beside_torchlayer(layer, examples(paper.inputs))]

    header = ["circuit", "simulator", "`QuantumLayer`", "`TorchLayer`", "ratio"]
    print_table(
        f"Published circuits: milliseconds a sample at {QUBITS} qubits and batch {BATCH}", header, rows()
    )


def first_calls() -> None:
    """Of circuits that this process has not met: tracing, planning, and one value and gradient."""

    def rows() -> Iterator[list[object]]:
        for name, qubits in ("re-uploading", 5), ("re-uploading", 17), ("controlled", 13), ("ry", 110):
            layer, x = layer_of(name, qubits), examples(qubits, 1)
            tape = qml.tape.make_qscript(partial(apply, name))(x[0], layer.weights)
            started = time.perf_counter()
            layer(x).sum().backward()
            yield [name, qubits, len(tape.operations), figure(time.perf_counter() - started)]

    print_table("A new circuit's first call", ["workload", "qubits", "gates", "seconds"], rows())


def two_threads() -> None:
    def timed(name: str, batch: int, threads: int) -> float:
        torch.set_num_threads(threads)
        return seconds(layer_of(name, 12), examples(12, batch))

    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if cores:
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    times = {case: (timed(*case, 2), timed(*case, 1)) for case in product(PURE, (BATCH, 512))}
    if cores:
        os.sched_setaffinity(0, cores)
    rows = (
        [*case, figure(1e3 * one), figure(1e3 * two), f"{one / two:.2f}x"]
        for case, (two, one) in times.items()
    )
    print_table(
        "Milliseconds a sample at 12 qubits",
        ["workload", "batch", "one thread", "two threads", "ratio"],
        rows,
    )


def any_circuit(python: Path) -> None:
    against_peers(python, PURE, (4, 8, 12, 16))
    against_torchlayer(PURE, (4, 8), (1, BATCH, 512))
    published_circuits()
    first_calls()
    two_threads()


def noise(python: Path) -> None:
    against_peers(python, ["noisy"], (4, 6, 8))
    against_torchlayer(["noisy"], (4, 6), (BATCH,))
    noisy, clean = (seconds(layer_of(name, 110), examples(110)) for name in ("noisy", "ry"))
    row = [figure(1e3 * clean), figure(1e3 * noisy), f"{noisy / clean:.2f}x"]
    print_table("`ry` on mps at 110 qubits: milliseconds a sample", ["noiseless", "noisy", "ratio"], [row])
