"""Contracts one wire of a matrix-product state symbolically. mps_plan.py explains the basis.

A value is a signed slot number, and 0 is zero. Slots hold 0, 1, the cosine and sine of each of the
wire's angles, the incoming environment, and then the results of operations.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from qtlbench.heads.circuits.ansatzes import Start

Event = str  # an axis of rotation, or the wire's part in a CNOT: "control" or "target"
ONE, FIRST_COSINE = 1, 2
PAULI_I, PAULI_Z, PAULI_X, PAULI_Y = range(4)  # 2 x + z
# A rotation takes the expectations (p, q) to (cos p - sin q, cos q + sin p).
_PLANES = {"X": (PAULI_Y, PAULI_Z), "Y": (PAULI_Z, PAULI_X), "Z": (PAULI_X, PAULI_Y)}


class _Terms(NamedTuple):
    """A sparse array over (wire's Pauli, bond bits), as a list of products that are yet to be summed."""

    pauli: np.ndarray
    bond: np.ndarray  # two bits a layer, of the incoming bond until that layer is crossed
    outgoing: np.ndarray
    factor: np.ndarray
    value: np.ndarray

    def take(self, rows: np.ndarray) -> "_Terms":
        return _Terms(*(column[rows] for column in self))


class _Program:
    """Records operations as rows (p, a, q, b), in stages whose rows do not depend on each other."""

    def __init__(self, slots: int) -> None:
        self.given = self.slots = slots
        self.stages: list[np.ndarray] = []

    def combine(self, p: np.ndarray, a: np.ndarray, q: np.ndarray, b: np.ndarray) -> np.ndarray:
        """p a + q b, with no operation where that is a slot already."""
        rows = np.column_stack([np.abs(p), np.abs(a), np.abs(q), np.abs(b)])
        rows[:, 0::2] *= np.column_stack([np.sign(p * a), np.sign(q * b)])
        rows[:, 1::2] *= rows[:, 0::2] != 0
        swap = np.abs(rows[:, 0]) < np.abs(rows[:, 2])
        rows[swap] = rows[swap][:, [2, 3, 0, 1]]
        sign = np.sign(rows[:, 0])
        rows[:, 0::2] *= sign[:, None]
        needed = (rows[:, 2] != 0) | (rows[:, :2] > ONE).all(axis=1)
        fresh, index = np.unique(rows[needed][:, [0, 2, 1, 3]], axis=0, return_inverse=True)
        result = rows[:, 0] * rows[:, 1]
        result[needed] = self.slots + index
        self.stages.append(fresh[:, [0, 2, 1, 3]])
        self.slots += len(fresh)
        return sign * result

    def add_up(self, terms: _Terms) -> _Terms:
        """One term for each index, with a factor of one."""
        terms = terms.take(np.lexsort((terms.pauli, terms.bond, terms.outgoing)))
        while True:
            starts = np.append(True, (np.diff(np.stack(terms[:3])) != 0).any(axis=0))
            rank = np.arange(len(starts)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
            first = np.flatnonzero(rank % 2 == 0)
            paired = np.append(~starts[1:], False)[first]
            second = terms.take(first + paired)
            terms = terms.take(first)
            value = self.combine(terms.factor, terms.value, second.factor * paired, second.value)
            terms = terms._replace(factor=np.full_like(value, ONE), value=value)
            if rank.max() < 2:
                return terms

    def finish(self, results: np.ndarray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """Drop the operations that no result needs: slots, segments, operands and results, renumbered."""
        live = np.arange(self.slots) < self.given
        live[np.abs(results)] = True
        stop = self.slots
        for stage in reversed(self.stages):
            live[np.abs(stage[live[stop - len(stage) : stop]])] = True
            stop -= len(stage)
        number = np.cumsum(live) - 1
        rows = np.concatenate(self.stages)[live[self.given :]]
        rows = np.sign(rows) * number[np.abs(rows)]
        # A segment is run in order, so it may span stages; only its p and q must be ready at its start.
        starts = np.flatnonzero(np.diff(rows[:, 0::2], axis=0, prepend=0).any(axis=1))
        stops = np.append(starts, len(rows))[1:]
        segments = np.column_stack([rows[starts, 0::2], self.given + starts, starts, stops])
        return int(live.sum()), segments, rows[:, 1::2], np.sign(results) * number[np.abs(results)]


@dataclass(frozen=True, eq=False)
class Contraction:
    program: _Program
    angles: int
    inputs: int
    plain: _Terms  # the outgoing environment
    observed: _Terms  # the same with Z measured on this wire; empty in one of a wire's two directions


@lru_cache(maxsize=32)
def contract_wire(start: Start, events: tuple[Event, ...], consumed: Event, bonds: bytes) -> Contraction:
    """Carry an environment across a wire. `bonds` holds the int64 bond bits of its non-zero entries, and
    `consumed` is the wire's part in the CNOTs of that bond: "target" going right, "control" going left."""
    incoming = np.frombuffer(bonds, np.int64)
    angles = sum(event in _PLANES for event in events)
    first_input = FIRST_COSINE + 2 * angles
    program = _Program(first_input + len(incoming))
    halves = [event for event in events if event not in _PLANES]
    # The array is smallest when each layer takes bits from the old bond before it adds any to the new,
    # so walk through time in the direction in which that holds.
    forward = (halves[0] if halves else "target") == consumed
    pieces = _pieces(program, start, events, observe=forward)

    zeros = np.zeros_like(incoming)
    terms = _Terms(zeros, incoming, zeros, zeros + ONE, first_input + np.arange(len(incoming)))
    for piece in pieces if forward else reversed(pieces):
        if isinstance(piece, np.ndarray):
            terms = _rotate(program, terms, piece if forward else piece.T)
        elif piece[0] == consumed:
            terms = program.add_up(_cross(terms, piece, forward, consume=True))
        else:
            terms = _cross(terms, piece, forward, consume=False)
    terms = program.add_up(terms)
    plain, observed = (terms.take(terms.pauli == pauli) for pauli in (PAULI_I, PAULI_Z))
    return Contraction(program, angles, len(incoming), plain, observed)


def _pieces(program: _Program, start: Start, events: tuple[Event, ...], observe: bool) -> list:
    """The wire in time order: (part, layer) for each CNOT, and between them a 4x4 matrix of values for
    the rotations. The first matrix includes the initial state, and the last the measurement."""
    matrix = np.zeros((4, 4), np.int64)
    matrix[[PAULI_I, PAULI_X if start == "plus" else PAULI_Z], PAULI_I] = ONE
    pieces: list = []
    cosine = FIRST_COSINE
    layers = {"control": 0, "target": 0}
    for rotates, run in groupby(events, _PLANES.__contains__):
        if not rotates:
            pieces.append(matrix)
            matrix = np.eye(4, dtype=np.int64) * ONE
        for event in run:
            if rotates:
                p, q = _PLANES[event]
                sines = np.repeat([-cosine - 1, cosine + 1], 4)
                rows = program.combine(
                    np.full(8, cosine), matrix[[p, q]].ravel(), sines, matrix[[q, p]].ravel()
                )
                matrix[[p, q]] = rows.reshape(2, 4)
                cosine += 2
            else:
                pieces.append((event, layers[event]))
                layers[event] += 1
    matrix[PAULI_X if observe else PAULI_Z :] = 0
    return [*pieces, matrix]


def _rotate(program: _Program, terms: _Terms, matrix: np.ndarray) -> _Terms:
    if (np.abs(terms.factor) > ONE).any():
        terms = program.add_up(terms)
    rows, pauli = np.nonzero(matrix.T[terms.pauli])
    terms = terms.take(rows)
    return terms._replace(pauli=pauli, factor=terms.factor * matrix[pauli, terms.pauli])


def _cross(terms: _Terms, half: tuple[Event, int], forward: bool, consume: bool) -> _Terms:
    """This wire's half of a CNOT, whose bond bits are the control's x and the target's z."""
    part, layer = half
    shared = 2 if part == "control" else 1  # the bit that the wire gives to the bond; it takes the other
    if consume:
        terms = terms.take(((terms.bond >> 2 * layer ^ terms.pauli) & shared) == 0)
        bits = terms.bond >> 2 * layer & 3
        terms = terms._replace(bond=terms.bond & ~(3 << 2 * layer))
    else:
        terms = terms.take(np.repeat(np.arange(len(terms.pauli)), 2))
        bits = terms.pauli & shared | np.resize([0, 3 - shared], len(terms.pauli))
        terms = terms._replace(outgoing=terms.outgoing | bits << 2 * layer)
    pauli = terms.pauli ^ bits & ~shared
    # Each Y is i X Z. The two halves share out the factors of i so that both stay real.
    gained = (pauli == PAULI_Y).astype(int) - (terms.pauli == PAULI_Y)
    power = (gained if forward else -gained) + (1 if part == "control" else -1) * (bits == PAULI_Y)
    return terms._replace(pauli=pauli, factor=terms.factor * np.where(power % 4, -1, 1))
