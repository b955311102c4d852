"""Value and gradient of `expectations`, beside the peers and beside the core's peak."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numba import njit
from platformdirs import user_cache_path
from timing import best_seconds, figure, print_table

from qtlbench.heads import expectations
from qtlbench.heads.circuits.description import Rotation
from qtlbench.heads.circuits.library import LIBRARY
from qtlbench.heads.circuits.sized import SizedCircuit
from qtlbench.heads.simulators.lanes import REGISTER_BYTES, address, load, splat, total

LIGHTNING = "lightning.qubit"
ARRAYS = ("inputs", "weights", "values", "of_inputs", "of_weights")
CIRCUITS = ("ry", "ry-rz", "amplitude")
PEERS = (LIGHTNING, "default.qubit", "TensorCircuit-NG", "Catalyst")
# From this width a peer gains nothing from stacked models, and is timed on one model to save minutes.
ONE_MODEL_FROM = 14

Timings = dict[tuple[str, int], dict[str, float]]  # seconds a sample, by circuit, width and simulator


@dataclass(frozen=True)
class Case:
    circuit: str
    qubits: int
    depth: int = 6
    models: int = 6
    batch: int = 4

    @property
    def sized(self) -> SizedCircuit:
        return LIBRARY[self.circuit].at(self.qubits, self.depth)

    def arguments(self) -> list[torch.Tensor]:
        generator = torch.Generator().manual_seed(0)
        shapes = (self.batch, self.sized.inputs), self.sized.weight_shapes["weights"]
        return [torch.randn(self.models, *shape, generator=generator, requires_grad=True) for shape in shapes]

    def cotangents(self) -> torch.Tensor:
        return torch.linspace(1, -0.5, self.qubits).repeat(self.models, self.batch, 1)

    def step(
        self, simulator: str, arguments: list[torch.Tensor], cotangents: torch.Tensor
    ) -> list[torch.Tensor]:
        values = expectations(self.circuit, *arguments, simulator=simulator)
        return [values, *torch.autograd.grad(values, arguments, cotangents)]

    def seconds(self, simulator: str = "auto") -> float:
        """For one sample."""
        step = partial(self.step, simulator, self.arguments(), self.cotangents())
        torch.testing.assert_close(step(), self.step("auto", *step.args[1:]), atol=1e-3, rtol=0)
        return best_seconds(step) / (self.models * self.batch)

    def on_compiled_peers(self, python: Path) -> dict[str, float]:
        # Catalyst fails to compile the adjoint method through a prepared state.
        able = [peer for peer in PEERS[1:] if (peer, self.circuit) != ("Catalyst", "amplitude")]
        arguments, cotangents = self.arguments(), self.cotangents()
        tensors = [*arguments, *self.step("auto", arguments, cotangents)]
        return compiled_peers(python, [(self.circuit, able, cotangents[0, 0], tensors)])[0]


def compiled_peers(python: Path, cases: Sequence[tuple]) -> list[dict[str, float]]:
    """A case is a workload's name, the peers, the cotangent of one example, and our tensors of `ARRAYS`."""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(user_cache_path("qtlbench") / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.npz") for index in range(len(cases))]
        for path, (name, peers, cotangent, tensors) in zip(paths, cases, strict=True):
            arrays = {key: tensor.detach().numpy() for key, tensor in zip(ARRAYS, tensors, strict=True)}
            np.savez(path, name=name, peers=peers, cotangent=cotangent.numpy(), **arrays)
        command = [python, "-W", "ignore", Path(__file__).with_name("peers.py"), *paths]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | cache).stdout
    return [json.loads(line) for line in output.splitlines()[-len(cases) :]]


def against_peers(python: Path, widths: Sequence[int]) -> Timings:
    timings: Timings = {}

    def rows() -> Iterator[list[object]]:
        for circuit in CIRCUITS:
            for qubits in widths:
                theirs = Case(circuit, qubits, models=1 if qubits >= ONE_MODEL_FROM else 6)
                peers = {LIGHTNING: theirs.seconds(LIGHTNING), **theirs.on_compiled_peers(python)}
                ours = Case(circuit, qubits).seconds()
                timings[circuit, qubits] = {"qtlbench": ours, **peers}
                milliseconds = [
                    figure(1e3 * ours),
                    *(figure(1e3 * peers[p]) if p in peers else "-" for p in PEERS),
                ]
                ratios = [f"{figure(seconds / ours)}x" for seconds in (peers[LIGHTNING], min(peers.values()))]
                yield [f"`{circuit}`", qubits, theirs.sized.simulator("auto"), *milliseconds, *ratios]

    header = ["circuit", "qubits", "`auto`", "qtlbench", *PEERS, f"over {LIGHTNING}", "over the fastest peer"]
    print_table("Milliseconds a sample: depth 6, six models x batch 4", header, rows())
    return timings


def other_shapes() -> None:
    cases = [Case(circuit, qubits) for circuit in ("ry", "ry-rz") for qubits in (33, 110, 1000)]
    for circuit, qubits in (("ry", 8), ("ry", 18), ("amplitude", 12)):
        cases += [
            Case(circuit, qubits, **change)
            for change in ({"models": 1}, {"batch": 512, "models": 1}, {"depth": 12})
        ]
    cases.append(Case("strongly-entangling", 4, depth=3, batch=512))
    rows = (
        [
            f"`{c.circuit}`",
            c.qubits,
            c.depth,
            f"{c.models} x {c.batch}",
            c.sized.simulator("auto"),
            figure(1e3 * c.seconds()),
        ]
        for c in cases
    )
    print_table(
        "Other shapes", ["circuit", "qubits", "depth", "models x batch", "`auto`", "ms a sample"], rows
    )


@njit
def _multiply_adds(values: np.ndarray, rounds: int) -> float:
    """Twelve independent chains of fused multiply-adds, in registers."""
    p = address(values)
    k = splat(p, values[0])
    a, b, c, d, e, f = load(p, 0), load(p, 1), load(p, 2), load(p, 3), load(p, 4), load(p, 5)
    g, h, i, j, m, n = load(p, 6), load(p, 7), load(p, 8), load(p, 9), load(p, 10), load(p, 11)
    for _ in range(rounds):
        a, b, c, d, e, f = a * k + k, b * k + k, c * k + k, d * k + k, e * k + k, f * k + k
        g, h, i, j, m, n = g * k + k, h * k + k, i * k + k, j * k + k, m * k + k, n * k + k
    return total(a + b + c + d + e + f + g + h + i + j + m + n)


def against_peak() -> None:
    """A plain adjoint simulation needs 7 multiply-adds for each rotation and real amplitude: 2 forward,
    2 each to undo the state and its adjoint, and 1 for the gradient."""
    rounds, values = 10**7, np.full(256, 0.5, np.float32)
    _multiply_adds(values, 1)
    peak = 12 * rounds * (REGISTER_BYTES // 4) / best_seconds(lambda: _multiply_adds(values, rounds))
    rows = []
    for qubits in (8, 12, 14, 16, 18):
        rotations = sum(isinstance(gate, Rotation) for gate in Case("ry", qubits).sized.description.gates)
        rate = 7 * rotations * 2**qubits / Case("ry", qubits).seconds("statevector")
        rows.append([qubits, figure(rate / 1e9), f"{rate / peak:.0%}"])
    title = f"`ry` on statevector, against this core's peak of {figure(peak / 1e9)} G multiply-adds a second"
    print_table(title, ["qubits", "G multiply-adds a second", "of the peak"], rows)


def plot(timings: Timings, path: Path) -> None:
    from matplotlib.figure import Figure

    page = Figure(figsize=(10, 3.4), layout="constrained")
    panels = page.subplots(1, len(CIRCUITS), sharey=True)
    colours = ["#000000", "#0072B2", "#56B4E9", "#D55E00", "#009E73"]
    for panel, circuit in zip(panels, CIRCUITS, strict=True):
        widths = [qubits for name, qubits in timings if name == circuit]
        for label, colour in zip(("qtlbench", *PEERS), colours, strict=True):
            times = [1e3 * timings[circuit, qubits].get(label, np.nan) for qubits in widths]
            panel.semilogy(widths, times, "o-", color=colour, label=label, markersize=4)
        panel.set(title=circuit, xlabel="qubits", xticks=widths)
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("ms a sample, value and gradient")
    page.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    page.savefig(path, dpi=110)
