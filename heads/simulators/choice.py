"""Our simulators, and which of them runs a circuit. Imports no torch."""

from decimal import Decimal
from functools import lru_cache

import psutil

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.circuits.description import Circuit
from qtlbench.heads.simulators.dense.density import Density
from qtlbench.heads.simulators.dense.statevector import Statevector
from qtlbench.heads.simulators.interface import Simulator
from qtlbench.heads.simulators.mps.simulator import MatrixProduct

OURS: dict[str, Simulator] = {"statevector": Statevector(), "mps": MatrixProduct(), "density": Density()}
_USUAL_SAMPLES = 32
_QUICK_SECONDS = 100e-6  # torch's own overhead hides any difference below this


@lru_cache(maxsize=1024)
def choose(circuit: Circuit, asked: str = "auto") -> str:
    """The fastest that can run these gates, or else an error with each one's reason."""
    if asked not in ("auto", *OURS):
        raise HeadError(unknown("simulator", asked, ["auto", *OURS]))
    dense = "density" if circuit.is_noisy else "statevector"
    candidates = [dense, "mps"] if asked == "auto" else [asked]
    refusals = {name: OURS[name].refusal(circuit) for name in candidates}
    if able := [name for name, refusal in refusals.items() if refusal is None]:
        return min(able, key=lambda name: max(OURS[name].seconds(circuit, _USUAL_SAMPLES), _QUICK_SECONDS))
    reasons = "; ".join(f"{name} {refusal}" for name, refusal in refusals.items())
    if asked != "auto":
        raise HeadError(f"{reasons}. Use auto.")
    size = gigabytes(OURS[dense].memory(circuit, 1))
    raise HeadError(f"This circuit of {circuit.qubits:,} qubits would need {size} of memory: {reasons}.")


def require_memory(what: str, size: int) -> None:
    if size > 2**30 and size > (present := psutil.virtual_memory().total):
        raise HeadError(
            f"{what} would need {gigabytes(size)} of memory, and this machine has {gigabytes(present)}. "
            "Use fewer qubits or a smaller batch."
        )


def gigabytes(size: int) -> str:
    amount = Decimal(size) / 10**9  # a float would overflow
    return f"{amount:,.1f} GB" if amount < 10**6 else f"{amount:.1e} GB"
