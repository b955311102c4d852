"""Which simulator runs a circuit, and what one sample costs on it. Imports no torch.

The times are a fixed model of one core with 16 float32 lanes, so that the choice is the same everywhere.
"""

from decimal import Decimal
from functools import lru_cache
from importlib.metadata import entry_points

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.ansatzes import Ansatz, ansatz_named

LIGHTNING = "lightning.qubit"
OURS = ("statevector", "mps")
LANES = 16
MAX_QUBITS = MAX_DEPTH = 1000
MAX_STATE_QUBITS = 30
MAX_MPS_DEPTH = 10


def installed_devices() -> list[str]:
    # null.qubit returns zeros, and the others cannot run these gates on qubits.
    unfit = ("null.", "default.clifford", "default.gaussian", "default.qutrit")
    return sorted(
        {entry.name for entry in entry_points(group="pennylane.plugins") if not entry.name.startswith(unfit)}
    )


def check_name(simulator: str) -> None:
    if simulator not in ("auto", *OURS, LIGHTNING) and simulator not in installed_devices():
        raise HeadError(unknown("simulator", simulator, ["auto", *OURS, *installed_devices()]))


@lru_cache(maxsize=4096)
def resolve(circuit: str, qubits: int, depth: int, simulator: str) -> str:
    """The simulator that will run. Refuses what it cannot do, with the memory that would be needed."""
    check_name(simulator)
    ansatz = ansatz_named(circuit)
    if not (1 <= qubits <= MAX_QUBITS and 0 <= depth <= MAX_DEPTH):
        raise HeadError(f"{circuit} takes 1 to {MAX_QUBITS} qubits and a depth of at most {MAX_DEPTH}.")
    if simulator == "mps" and not ansatz.is_matrix_product:
        raise HeadError(f"mps needs angle encoding and CNOTs between neighbours, so not {circuit}. Use auto.")
    candidates = [simulator] if simulator != "auto" else list(OURS[: 1 + ansatz.is_matrix_product])
    able = [name for name in candidates if _within_limits(name, ansatz, qubits, depth)]
    if not able:
        least = min(working_bytes(name, ansatz, qubits, depth, samples=1) for name in candidates)
        limits = {
            name: f"depth {MAX_MPS_DEPTH}" if name == "mps" else f"{MAX_STATE_QUBITS} qubits"
            for name in candidates
        }
        raise HeadError(
            f"{circuit} at {qubits} qubits and depth {depth} would need {gigabytes(least)} of memory. "
            f"{'; '.join(f'{name} goes up to {limit}' for name, limit in limits.items())}."
        )
    return min(able, key=lambda name: step_seconds(name, ansatz, qubits, depth, samples=24))


def gigabytes(size: int) -> str:
    amount = Decimal(size) / 10**9  # a float would overflow
    return f"{amount:,.1f} GB" if amount < 10**6 else f"{amount:.1e} GB"


def _within_limits(simulator: str, ansatz: Ansatz, qubits: int, depth: int) -> bool:
    if simulator == "mps":
        return _bond_layers(ansatz, depth) <= MAX_MPS_DEPTH
    return qubits <= MAX_STATE_QUBITS or simulator.endswith(".tensor")


def _bond_layers(ansatz: Ansatz, depth: int) -> int:
    return depth if ansatz.entangles else 0


def _turns(ansatz: Ansatz, qubits: int, depth: int) -> int:
    return qubits * (len(ansatz.encoding) + depth * len(ansatz.rotations))


def step_seconds(simulator: str, ansatz: Ansatz, qubits: int, depth: int, samples: int) -> float:
    """Value and gradient of `samples` samples in one call."""
    turns, parts = _turns(ansatz, qubits, depth), 1 if ansatz.is_real else 2
    if simulator == "mps":
        layers = _bond_layers(ansatz, depth)
        a_group = 60e-9 * turns + 2.2e-9 * max(qubits - 2, 1) * layers * 4**layers * (2 * parts - 1)
        return -(-samples // LANES) * a_group
    amplitudes = 2 ** min(qubits, MAX_STATE_QUBITS)
    if simulator == "statevector":
        out_of_cache = 1.5 if amplitudes * parts > 2**16 else 1
        return samples * (0.3e-6 + turns * (15e-9 + 0.1e-9 * amplitudes * parts * out_of_cache))
    gates = turns + depth * qubits
    if simulator.startswith("lightning."):
        return samples * (0.4e-3 + gates * (45e-6 + 2e-9 * amplitudes))
    return gates * (150e-6 + samples * 8e-9 * amplitudes ** (2 if "mixed" in simulator else 1))


def working_bytes(simulator: str, ansatz: Ansatz, qubits: int, depth: int, samples: int) -> int:
    """Peak memory of that call, in float32."""
    parts = 1 if ansatz.is_real else 2
    if simulator == "mps":
        layers = _bond_layers(ansatz, depth)
        environments = 32 * parts * qubits * 4**layers
        kept = min(-(-samples // LANES) * environments, max(environments, 2**28))
        return kept + environments + 150 * parts * layers * 4**layers
    if simulator == "statevector":
        return (samples + 2) * 4 * parts * 2**qubits
    if simulator.startswith("lightning."):
        return (64 + 4 * samples) * 2**qubits
    states = 3 * (_turns(ansatz, qubits, depth) + 1)  # backpropagation keeps the state of every gate
    return 16 * samples * states * (4 if "mixed" in simulator else 2) ** min(qubits, MAX_STATE_QUBITS)
