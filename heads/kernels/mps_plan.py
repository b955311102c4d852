"""Turns a chain circuit into the transfer steps of its exact matrix-product state.

The environments are held in the Pauli basis, where a wire carries two bits (x, z): I, Z, X or Y. There
a CNOT only passes x from control to target and z from target to control, so each layer adds those two
bits to a bond, and a rotation mixes only two of the four values. Most entries of a transfer are then
zero or copies. Each wire is contracted here once, symbolically, and what is left to compute becomes a
program of operations `slot = p * a + q * b`. Nothing is truncated.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qtlbench.heads.circuits.ansatzes import Circuit, Cnot
from qtlbench.heads.kernels.mps_transfer import Contraction, Event, contract_wire


class Plan(NamedTuple):
    """A step is one wire's transfer in one direction. Its results are appended to the environments, whose
    first vector is the constant 1 at both ends of the chain. The last of them have Z measured on the
    wire: their products with their partners in the opposite environment sum to <Z>."""

    steps: np.ndarray  # (steps, 5): program, wire, and the places of its input, results and partners
    programs: np.ndarray  # (programs, 9): angles, inputs, slots, and ranges of segments, results, partners
    segments: np.ndarray  # (segments, 5): signed slots p and q, first slot written, range of operands
    operands: np.ndarray  # (operations, 2): slots a and b
    results: np.ndarray  # signed slots
    partners: np.ndarray
    wire_angles: np.ndarray  # (qubits, angles a wire)
    environment_vectors: int


class _Tables(NamedTuple):
    sizes: tuple[int, int, int]
    segments: np.ndarray
    operands: np.ndarray
    results: np.ndarray
    partners: np.ndarray


@lru_cache(maxsize=16)
def plan_mps(circuit: Circuit) -> Plan:
    events, wire_angles = _by_wire(circuit)
    wires = range(circuit.qubits)
    sweeps: tuple[tuple[Event, Event, range], ...] = (
        ("target", "control", wires),
        ("control", "target", wires[::-1]),
    )
    met: dict[tuple[int, Event], bytes] = {}  # the environment that reaches a wire from each side
    contractions = {}
    for side, _, order in sweeps:
        bonds = np.zeros(1, np.int64).tobytes()
        for wire in order:
            met[wire, side] = bonds
            contractions[wire, side] = contract_wire(circuit.start, events[wire], side, bonds)
            bonds = contractions[wire, side].plain.outgoing.tobytes()

    numbers: dict[tuple[Contraction, bytes], int] = {}  # wires away from the ends share their programs
    programs: list[_Tables] = []
    places: dict[tuple[int, Event], int] = {}
    steps = []
    size = 1
    for side, opposite, order in sweeps:
        source = 0
        for wire in order:
            places[wire, side] = source
            key = contractions[wire, side], met[wire, opposite]
            if wire == order[-1] and not len(key[0].observed.value):
                continue
            if key not in numbers:
                numbers[key] = len(programs)
                programs.append(_tables(*key))
            steps.append((numbers[key], wire, source, size, opposite))
            source, size = size, size + len(programs[numbers[key]].results)
    rows = [(*step, places[step[1], opposite]) for *step, opposite in steps]
    return Plan(np.array(rows, dtype=np.int64), *_pack(programs), np.array(wire_angles, dtype=np.int64), size)


def _by_wire(circuit: Circuit) -> tuple[list[tuple[Event, ...]], list[list[int]]]:
    events: list[list[Event]] = [[] for _ in range(circuit.qubits)]
    angles: list[list[int]] = [[] for _ in range(circuit.qubits)]
    for gate in circuit.gates:
        if isinstance(gate, Cnot):
            events[gate.control].append("control")
            events[gate.target].append("target")
        else:
            events[gate.wire].append(gate.axis)
            angles[gate.wire].append(gate.angle)
    return [tuple(wire) for wire in events], angles


def _tables(wire: Contraction, opposite: bytes) -> _Tables:
    """Only the measured entries that have a partner are worth computing."""
    _, useful, partners = np.intersect1d(
        wire.observed.outgoing, np.frombuffer(opposite, np.int64), return_indices=True
    )
    slots, segments, operands, results = wire.program.finish(
        np.concatenate([wire.plain.value, wire.observed.value[useful]])
    )
    return _Tables((wire.angles, wire.inputs, slots), segments, operands, results, partners)


def _ranges(parts: list[np.ndarray]) -> np.ndarray:
    edges = np.cumsum([0, *map(len, parts)])
    return np.column_stack([edges[:-1], edges[1:]])


def _pack(programs: list[_Tables]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sizes, segments, operands, results, partners = map(list, zip(*programs, strict=True))
    firsts = np.repeat(_ranges(operands)[:, :1], list(map(len, segments)), axis=0)
    return (
        np.column_stack([sizes, _ranges(segments), _ranges(results), _ranges(partners)]),
        np.concatenate(segments) + firsts * np.array([0, 0, 0, 1, 1]),
        np.concatenate(operands).astype(np.uint32),
        np.concatenate(results).astype(np.int32),
        np.concatenate(partners).astype(np.uint32),
    )
