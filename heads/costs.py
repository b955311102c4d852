"""The time and memory of a trial, and how many seeds share one. Imports no torch."""

from typing import NamedTuple

import psutil

from qtlbench.errors import HeadError
from qtlbench.heads.catalogue import NO_SIMULATOR, HeadSpec
from qtlbench.heads.circuits.ansatzes import ANSATZES, Ansatz
from qtlbench.heads.simulators.resolve import (
    LANES,
    LIGHTNING,
    OURS,
    check_name,
    gigabytes,
    resolve,
    step_seconds,
    working_bytes,
)
from qtlbench.heads.training.protocol import Problem, TrainingSettings

CHECKED_EXAMPLES = 2  # of each run, on lightning.qubit
CHECKED_WIRES = 18  # the widest light cone that is checked
_PROCESS_BYTES = 800 * 10**6  # Python, torch, numba, PennyLane and Ray
_GROUP_SIZES = (6, 3, 2, 1)
_GROUP_SECONDS = 90  # longer trials are split, so that many workers stay busy to the end


class Cost(NamedTuple):
    seconds: float
    memory: int  # bytes


def choose_simulator(spec: HeadSpec) -> str:
    if spec.custom:
        check_name(spec.simulator)
        if spec.simulator in OURS:
            raise HeadError(
                f"Your own circuit {spec.head} runs on PennyLane, not on {spec.simulator}. Use auto."
            )
        return resolve(
            "ry", spec.qubits, spec.depth, LIGHTNING if spec.simulator == "auto" else spec.simulator
        )
    if not spec.kind.circuit:
        return NO_SIMULATOR
    return resolve(spec.kind.circuit, spec.qubits, spec.canonical().depth, spec.simulator)


def require_memory(what: str, size: int) -> None:
    if size > 2**30 and size > (present := psutil.virtual_memory().total):
        raise HeadError(
            f"{what} would need {gigabytes(size)} of memory, and this machine has {gigabytes(present)}. "
            "Use fewer qubits or a smaller batch."
        )


def seeds_per_trial(spec: HeadSpec, settings: TrainingSettings, problem: Problem) -> int:
    """Stacked seeds share torch's dispatch and fill the lanes of `mps`; past that, stacking gains nothing."""
    alone = estimate(spec, settings, problem, 1).seconds
    room = _PROCESS_BYTES + 16 * problem.train * problem.features + 2**29
    for seeds in _GROUP_SIZES:
        seconds, memory = estimate(spec, settings, problem, seeds)
        pays = seconds < 0.6 * seeds * alone
        if (seconds < _GROUP_SECONDS or pays) and memory < room:
            return seeds
    return 1


def estimate(spec: HeadSpec, settings: TrainingSettings, problem: Problem, seeds: int) -> Cost:
    """One trial on one thread."""
    batch = min(settings.batch_size, problem.train)
    steps = settings.epochs * -(-problem.train // batch)
    evaluated = seeds * (settings.epochs * problem.validation + 2 * problem.test)
    counts = spec.parameter_counts(problem.features, problem.classes)
    weights = seeds * (counts.classical + counts.biases)
    units = seeds * batch * counts.biases

    a_weight = (0.55e-9 if weights > 2**20 else 0.3e-9) + 0.04e-9 * batch
    a_step = 12e-6 + 30e-6 * len(spec.input_layers(problem.features)) + weights * a_weight + 3e-9 * units
    a_step += seeds * batch * (20e-9 + 0.3e-9 * problem.features)
    if settings.optimizer == "fadam":  # torch operations on each tensor of each seed
        a_step += seeds * (400e-6 + 4e-9 * counts.classical)
    seconds = 0.05 + steps * a_step + evaluated * (50e-9 + counts.classical * 0.03e-9)
    rows = problem.train + problem.validation + problem.test
    memory = _PROCESS_BYTES + 8 * rows * problem.features + 4 * (6 * weights + 8 * units)

    if spec.is_quantum:
        simulator = choose_simulator(spec)
        ansatz, qubits, depth = circuit = _like(spec)
        slower = 2 if spec.custom else 1  # a QNode for each sample
        seconds += steps * (70e-6 + slower * step_seconds(simulator, *circuit, seeds * batch))
        seconds += evaluated * slower * step_seconds(simulator, *circuit, LANES) / LANES / 3
        memory += working_bytes(simulator, *circuit, seeds * batch)
        checked = ansatz, min(qubits, CHECKED_WIRES) if simulator == "mps" else qubits, depth
        seconds += 2 * step_seconds(LIGHTNING, *checked, seeds * CHECKED_EXAMPLES)
        memory += 2 * working_bytes(LIGHTNING, *checked, 1)
    return Cost(seconds, memory)


def _like(spec: HeadSpec) -> tuple[Ansatz, int, int]:
    """The head's circuit, or for a user's own, an `ry` circuit with as many angles."""
    if spec.kind.circuit:
        return ANSATZES[spec.kind.circuit], spec.qubits, spec.canonical().depth
    return ANSATZES["ry"], spec.qubits, max(spec.angle_count() // spec.qubits, 1)
