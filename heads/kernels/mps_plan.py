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

from qtlbench.heads.circuits import Circuit, Cnot
from qtlbench.heads.kernels.mps_transfer import Event, Transfer, contract_wire


class Plan(NamedTuple):
    """A step is one wire's transfer in one direction. Its result is appended to the environments, whose
    first vector is the constant 1 at both ends of the chain."""

    steps: (
        np.ndarray
    )  # (steps, 6): program, wire, its input's place, its result's place, closing, partner's place
    programs: np.ndarray  # (programs, 7): angles, inputs, slots, and ranges of segments and of results
    segments: np.ndarray  # (segments, 5): signed slots p and q, first slot written, range of operands
    operands: np.ndarray  # (operations, 2): slots a and b
    results: np.ndarray  # signed slots
    closings: np.ndarray  # (closings, 2): ranges of pairs; the first is empty
    pairs: (
        np.ndarray
    )  # (pairs, 2): places in a result and in the opposite environment, whose products sum to <Z>
    wire_angles: np.ndarray  # (qubits, angles a wire)
    environment_vectors: int


class _Step(NamedTuple):
    transfer: Transfer
    wire: int
    source: int
    place: int


@lru_cache(maxsize=16)
def plan_mps(circuit: Circuit) -> Plan:
    events, wire_angles = _by_wire(circuit)
    wires = range(circuit.qubits)
    steps: list[_Step] = []
    facing: dict[tuple[int, str], tuple[bytes, int]] = {}  # the environment that a wire meets on each side
    size = 1
    for consumed, order in (("target", wires), ("control", wires[::-1])):
        bonds, source = np.zeros(1, np.int64).tobytes(), 0
        for wire in order:
            facing[wire, consumed] = bonds, source
            transfer = contract_wire(circuit.start, events[wire], consumed, bonds)
            if transfer.observed or wire != order[-1]:
                steps.append(_Step(transfer, wire, source, size))
                bonds, source = transfer.bonds, size
                size += len(transfer.results)

    transfers = list(dict.fromkeys(step.transfer for step in steps))
    closings = {(b"", b"", 0): 0}
    rows = []
    for transfer, wire, source, place in steps:
        opposite, partner = facing[wire, "control" if transfer.consumed == "target" else "target"]
        key = (transfer.observed, opposite, len(transfer.bonds) // 8) if transfer.observed else (b"", b"", 0)
        closing = closings.setdefault(key, len(closings))
        rows.append((transfers.index(transfer), wire, source, place, closing, partner))
    pairs = [_match(*key) for key in closings]
    return Plan(
        np.array(rows, dtype=np.int64),
        *_pack(transfers),
        closings=_ranges(pairs),
        pairs=np.concatenate(pairs).astype(np.int32),
        wire_angles=np.array(wire_angles, dtype=np.int64),
        environment_vectors=size,
    )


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


def _match(observed: bytes, opposite: bytes, skip: int) -> np.ndarray:
    ours, theirs = np.frombuffer(observed, np.int64), np.frombuffer(opposite, np.int64)
    _, in_ours, in_theirs = np.intersect1d(ours, theirs, return_indices=True)
    return np.column_stack([skip + in_ours, in_theirs])


def _ranges(parts: list[np.ndarray]) -> np.ndarray:
    edges = np.cumsum([0, *map(len, parts)])
    return np.column_stack([edges[:-1], edges[1:]])


def _pack(transfers: list[Transfer]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    segments, operands, results = ([getattr(t, name) for t in transfers] for name in Plan._fields[2:5])
    sizes = [(t.angles, t.inputs, t.slots) for t in transfers]
    shifted = [
        table + first * np.array([0, 0, 0, 1, 1])
        for table, (first, _) in zip(segments, _ranges(operands), strict=True)
    ]
    return (
        np.column_stack([sizes, _ranges(segments), _ranges(results)]),
        np.concatenate(shifted),
        np.concatenate(operands).astype(np.uint32),
        np.concatenate(results).astype(np.int32),
    )
