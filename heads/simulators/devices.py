"""PennyLane's devices: which there are, and what they cost. Asking loads neither torch nor PennyLane."""

from functools import cache, lru_cache
from importlib.metadata import entry_points
from typing import Any

from qtlbench.errors import HeadError, unknown
from qtlbench.heads.simulators.choice import OURS, gigabytes

LIGHTNING, DEFAULT, MIXED = "lightning.qubit", "default.qubit", "default.mixed"
MAX_QUBITS, MAX_MIXED_QUBITS = 30, 12


@cache
def installed_devices() -> list[str]:
    # null.qubit returns zeros, and the others cannot run these gates on qubits.
    unfit = ("null.", "default.clifford", "default.gaussian", "default.qutrit")
    return sorted(
        {entry.name for entry in entry_points(group="pennylane.plugins") if not entry.name.startswith(unfit)}
    )


def check_name(simulator: str) -> None:
    if simulator not in ("auto", *OURS, LIGHTNING) and simulator not in installed_devices():
        raise HeadError(unknown("simulator", str(simulator), ["auto", *OURS, *installed_devices()]))


def is_lightning(name: str) -> bool:
    """Whether it is one of Lightning's state vectors, which have an adjoint gradient."""
    return name.startswith("lightning.") and not name.endswith(".tensor")


def refusal(name: str, wires: int, is_noisy: bool) -> str | None:
    """What other plugins can do is theirs to say."""
    if is_noisy and name != MIXED and name.startswith(("default.", "lightning.", "reference.")):
        return f"{name} cannot simulate noise. Use auto or {MIXED}"
    most = MAX_MIXED_QUBITS if name == MIXED else MAX_QUBITS
    if wires > most and not name.endswith(".tensor"):
        size = gigabytes(8 * _state(name, wires))
        return f"{wires} qubits would need {size} of memory, and {name} goes up to {most} qubits"
    return None


def _state(name: str, wires: int) -> int:
    return 0 if name.endswith(".tensor") else (4 if name == MIXED else 2) ** wires


def seconds(name: str, wires: int, gates: int, samples: int) -> float:
    """Value and gradient of this many samples in one call."""
    if is_lightning(name):
        return samples * (0.4e-3 + gates * (45e-6 + 2e-9 * _state(name, wires)))
    return gates * (150e-6 + samples * 8e-9 * _state(name, wires))


def memory(name: str, wires: int, gates: int, samples: int) -> int:
    """That call's peak. Backpropagation keeps the state of every gate."""
    return _state(name, wires) * (64 + 8 * samples if is_lightning(name) else 32 * samples * (gates + 1))


@lru_cache(maxsize=4)
def open_device(name: str, wires: int, itemsize: int = 8) -> Any:
    import pennylane as qml

    options = {"c_dtype": qml.numpy.complex64} if is_lightning(name) and itemsize == 4 else {}
    try:
        return qml.device(name, wires=wires, **options)
    except Exception as error:  # plugins raise what they like
        raise HeadError(f"The device {name} cannot start: {error}") from error
