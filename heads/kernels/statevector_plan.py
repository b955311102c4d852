"""Turns a circuit into passes over a real vector that is never permuted.

CNOTs are only book-keeping: they change which address bits hold each wire. A complex state has one
more address bit, the lowest, for the real and imaginary parts. Every rotation then has one form,

    new[i] = cos(angle / 2) * old[i] + sin(angle / 2) * sign(i) * old[i ^ mask],

where sign(i) is +1 when `i & row` has odd parity and -1 otherwise.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qtlbench.heads.circuits.ansatzes import Circuit, Cnot, Rotation
from qtlbench.heads.simulators.lanes import REGISTER_BYTES

TILE_GATES = 3  # gates that pair different vectors: 2^3 of the state and of its adjoint fill 16 registers
LANE_GATES = 4  # gates that pair the lanes of one vector
TILE = 2**TILE_GATES
NO_ANGLE = -1


class Turn(NamedTuple):
    mask: int
    row: int
    angle: int


class Plan(NamedTuple):
    turns: np.ndarray  # (passes, LANE_GATES, 4): lane mask, vector mask, vector row, angle
    signs: np.ndarray  # (passes, LANE_GATES, 2, lanes): sign(i) in vectors of even and of odd parity
    pivots: np.ndarray  # (passes,): address bits that are 0 in a tile's first vector; 0 for a pass in lanes
    output_rows: np.ndarray  # (qubits,): as the vector row of a turn, for each Z
    output_signs: np.ndarray  # (qubits, 2, lanes)
    start: np.ndarray  # (lanes,): the value of each of the first `start_vectors` vectors
    start_vectors: int  # 0: the state starts as the normalised input
    live_vectors: int  # the rest, up to one tile, stay zero
    vectors: int


@lru_cache(maxsize=64)
def plan_statevector(circuit: Circuit, dtype: np.dtype) -> Plan:
    lanes = REGISTER_BYTES // dtype.itemsize
    parts = 2 if any(isinstance(gate, Rotation) and gate.axis != "Y" for gate in circuit.gates) else 1
    size = parts << circuit.qubits
    live_vectors = max(size // lanes, 1)
    vectors = max(live_vectors, TILE)
    turns, output_rows = _track_wires(circuit, parts)
    passes = _group(turns, lanes)
    pivots = [_fill(group, lanes, vectors) for group in passes]
    table = np.array(passes, dtype=np.int64).reshape(-1, LANE_GATES, 3)
    masks, rows, angles = np.moveaxis(table, -1, 0)

    start = np.zeros(lanes, dtype)
    if circuit.start == "plus":
        start[:size:parts] = 2 ** (-circuit.qubits / 2)
    else:
        start[0] = 1
    return Plan(
        turns=np.stack([masks % lanes, masks // lanes, rows // lanes, angles], axis=-1),
        signs=-_z_values(rows, lanes, dtype),
        pivots=np.array(pivots, dtype=np.int64),
        output_rows=output_rows // lanes,
        output_signs=_z_values(output_rows, lanes, dtype),
        start=start,
        start_vectors={"zero": 1, "plus": live_vectors, "amplitudes": 0}[circuit.start],
        live_vectors=live_vectors,
        vectors=vectors,
    )


def _track_wires(circuit: Circuit, parts: int) -> tuple[list[Turn], np.ndarray]:
    """A wire's value is the parity of `address & row`, and `address ^ mask` flips that wire alone."""
    masks = [parts << bit for bit in reversed(range(circuit.qubits))]
    rows = masks.copy()
    turns = []
    for gate in circuit.gates:
        if isinstance(gate, Cnot):
            rows[gate.target] ^= rows[gate.control]
            masks[gate.control] ^= masks[gate.target]
        else:
            # X and Z carry a factor i, which swaps the parts. The conjugate state is held: <Z> is the same.
            mask, row = masks[gate.wire], rows[gate.wire]
            forms = {"X": (mask ^ 1, 1), "Y": (mask, row), "Z": (1, row ^ 1)}
            turns.append(Turn(*forms[gate.axis], gate.angle))
    return turns, np.array(rows, dtype=np.int64)


def _group(turns: list[Turn], lanes: int) -> list[list[Turn]]:
    """Move each turn back through those that it commutes with, to the earliest pass that has room."""
    passes: list[list[Turn]] = []
    for turn in turns:
        home = None
        for group in reversed(passes):
            if any(_flips(turn, other) != _flips(other, turn) for other in group):
                break
            if _fits(turn, group, lanes):
                home = group
        if home is None:
            passes.append([turn])
        else:
            home.append(turn)
    return passes


def _flips(turn: Turn, other: Turn) -> int:
    """Whether the turn's partners have opposite signs in the other."""
    return (turn.mask & other.row).bit_count() % 2


def _fits(turn: Turn, group: list[Turn], lanes: int) -> bool:
    if group[0].mask < lanes:
        return turn.mask < lanes and len(group) < LANE_GATES
    return (
        len(group) < TILE_GATES
        and not any(_flips(turn, other) for other in group)
        and _pivots([*group, turn], lanes).bit_count() > len(group)
    )


def _pivots(group: list[Turn], lanes: int) -> int:
    """The leading bits of the span of the vector masks, by Gaussian elimination over GF(2)."""
    basis: list[int] = []
    for turn in group:
        mask = turn.mask // lanes
        for other in basis:
            mask = min(mask, mask ^ other)
        basis.append(mask)
    return sum(1 << mask.bit_length() >> 1 for mask in basis)


def _fill(group: list[Turn], lanes: int, vectors: int) -> int:
    """Pad a pass with turns by no angle, so that there is one kernel of each kind. Returns its pivots."""
    if group[0].mask >= lanes:
        for bit in range(vectors.bit_length() - 1):
            # A filler must leave the signs of the real turns alone: their own masks undo what it flips.
            mask = lanes << bit
            for turn in group:
                mask ^= turn.mask * ((mask & turn.row).bit_count() % 2)
            if mask >= lanes and _fits(filler := Turn(mask, 0, NO_ANGLE), group, lanes):
                group.append(filler)
    pivots = _pivots(group, lanes)
    group += [Turn(0, 0, NO_ANGLE)] * (LANE_GATES - len(group))
    return pivots


def _z_values(rows: np.ndarray, lanes: int, dtype: np.dtype) -> np.ndarray:
    """(..., 2, lanes): (-1)^parity(address & row), where the vector's part of the parity is 0 and 1."""
    odd = np.bitwise_count(rows[..., None, None] & np.arange(lanes)) + np.arange(2)[:, None]
    return np.ascontiguousarray(1 - 2 * (odd % 2), dtype=dtype)
