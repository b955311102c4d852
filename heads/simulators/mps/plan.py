"""Turns a chain circuit into the transfer steps of its exact matrix-product state.

The environments are held in the Pauli basis, where a wire carries two bits (x, z): I, Z, X or Y. There
a CNOT only passes x from control to target and z from target to control, so each layer adds those two
bits to a bond, and a rotation mixes only two of the four values. Most entries of a transfer are then
zero or copies. Each wire is contracted here once, symbolically, and what is left to compute becomes a
program of operations `slot = p * a + q * b`. Nothing is truncated.
"""

from typing import NamedTuple

import numpy as np

from qtlbench.heads.simulators.mps.chain import CONTROL, PAULIS, TARGET, Chain, String, as_matrix
from qtlbench.heads.simulators.mps.transfer import Contraction, Terms, contract_wire, is_forward

# The columns of a step, and of a program. Each of the program's last four is the start of a range.
PROGRAM, WIRE, SOURCE, DESTINATION, OPPOSITE, STRING = range(6)
ANGLES, INPUTS, SLOTS, CONSTANTS, _, SEGMENTS, _, RESULTS, _, PARTNERS = range(10)
_END = np.zeros(1, np.int64).tobytes()  # the bonds beyond the chain


class Plan(NamedTuple):
    """A step is one wire's transfer in one direction. Its results are appended to the environments, whose
    first vector is the constant 1 at both ends of the chain. The last of them may be measured: their products
    with their partners in the opposite environment then sum to a string's expectation."""

    steps: np.ndarray
    programs: np.ndarray
    segments: np.ndarray  # (segments, 5): signed slots p and q, first slot written, range of operands
    operands: np.ndarray  # (operations, 2): slots a and b
    results: np.ndarray  # signed slots
    partners: np.ndarray
    constants: np.ndarray
    wire_angles: np.ndarray  # (qubits, most angles a wire): entries of the table of cosines and sines
    environment_vectors: int


class _Tables(NamedTuple):
    sizes: tuple[int, int, int]
    constants: np.ndarray
    segments: np.ndarray
    operands: np.ndarray
    results: np.ndarray
    partners: np.ndarray


class _Steps:
    def __init__(self) -> None:
        self.numbers: dict[tuple, int] = {}  # wires away from the ends share their programs
        self.programs: list[_Tables] = []
        self.rows: list[tuple] = []
        self.size = 1

    def add(
        self, wire: int, source: int, crossing: Contraction, opposite: bytes, measured: str, string: int
    ) -> int:
        """`measured` names the crossing's terms that meet the opposite bonds. Gives its results' place."""
        key = crossing, opposite, measured
        if key not in self.numbers:
            self.numbers[key] = len(self.programs)
            self.programs.append(_tables(*key))
        self.rows.append((self.numbers[key], wire, source, self.size, 0, string))
        self.size += len(self.programs[self.numbers[key]].results)
        return self.rows[-1][DESTINATION]


def plan_chain(chain: Chain, strings: list[String], slots: list[int]) -> Plan:
    """`slots` are those of the table of cosines and sines."""
    wires = range(len(chain.events))
    sweeps = ((TARGET, CONTROL, wires), (CONTROL, TARGET, wires[::-1]))
    met: dict[tuple[int, str], bytes] = {}  # the environment that reaches a wire from each side
    crossings = {}
    for side, _, order in sweeps:
        bonds = _END
        for wire in order:
            met[wire, side] = bonds
            crossings[wire, side] = contract_wire(chain.events[wire], side, bonds)
            bonds = crossings[wire, side].plain.outgoing.tobytes()

    # A lone Z comes with the crossing that goes forwards in time.
    lone = {string[0][0]: n for n, string in enumerate(strings) if [pauli for _, pauli in string] == ["Z"]}
    steps, places, facing = _Steps(), {}, []
    for side, opposite, order in sweeps:
        source = 0
        for wire in order:
            places[wire, side] = source
            measures = wire in lone and is_forward(chain.events[wire], side)
            if measures or wire != order[-1]:
                bonds = met[wire, opposite] if measures else b""
                source = steps.add(wire, source, crossings[wire, side], bonds, "observed", lone.get(wire, 0))
                facing.append((wire, opposite))
    for number, string in enumerate(strings):
        if number not in lone.values():
            facing += _cross_string(steps, chain, dict(string) or {0: "I"}, number, met, places)

    rows = np.array(steps.rows, np.int64).reshape(-1, STRING + 1)
    rows[:, OPPOSITE] = [places[place] for place in facing]
    entries = {slot: entry for entry, slot in enumerate(slots)}
    angles = np.zeros((len(wires), max(map(len, chain.angles))), np.int64)
    for wire, own in enumerate(chain.angles):
        angles[wire, : len(own)] = [entries[slot] for slot in own]
    return Plan(rows, *_pack(steps.programs), angles, steps.size)


def _cross_string(
    steps: _Steps, chain: Chain, paulis: dict[int, str], number: int, met: dict, places: dict
) -> list[tuple[int, str]]:
    """Carries the left environment from the string's first wire to its last, with its Paulis measured."""
    span = range(min(paulis), max(paulis) + 1)
    source, bonds = places[span[0], TARGET], met[span[0], TARGET]
    for wire in span:
        reads = np.outer(np.eye(4)[0], np.eye(4)[PAULIS.index(paulis.get(wire, "I"))])
        crossing = contract_wire((*chain.events[wire], as_matrix(reads)), TARGET, bonds)
        opposite, measured = (met[wire, CONTROL], "plain") if wire == span[-1] else (b"", "observed")
        source = steps.add(wire, source, crossing, opposite, measured, number)
        bonds = crossing.plain.outgoing.tobytes()
    return [(wire, CONTROL) for wire in span]


def _tables(wire: Contraction, opposite: bytes, measured: str) -> _Tables:
    """Only the measured entries that have a partner are worth computing."""
    terms: Terms = getattr(wire, measured)
    _, useful, partners = np.intersect1d(
        terms.outgoing, np.frombuffer(opposite, np.int64), return_indices=True
    )
    passed_on = [] if terms is wire.plain else [wire.plain.value]
    slots, *code = wire.program.finish(np.concatenate([*passed_on, terms.value[useful]]))
    return _Tables(
        (wire.angles, wire.inputs, slots), np.array(wire.constants), code[0], code[1], code[2], partners
    )


def _ranges(parts: list[np.ndarray]) -> np.ndarray:
    edges = np.cumsum([0, *map(len, parts)])
    return np.column_stack([edges[:-1], edges[1:]])


def _pack(
    programs: list[_Tables],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    sizes, constants, segments, operands, results, partners = map(list, zip(*programs, strict=True))
    firsts = np.repeat(_ranges(operands)[:, :1], list(map(len, segments)), axis=0)
    return (
        np.column_stack([sizes, *map(_ranges, (constants, segments, results, partners))]),
        np.concatenate(segments) + firsts * np.array([0, 0, 0, 1, 1]),
        np.concatenate(operands).astype(np.uint32),
        np.concatenate(results).astype(np.int32),
        np.concatenate(partners).astype(np.uint32),
        np.concatenate(constants).astype(np.float64),
    )
