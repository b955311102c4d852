"""Contracts one wire of a matrix-product state symbolically. plan.py explains the basis.

A value is a signed slot number, and 0 is zero. Slots hold 0, 1, the cosine and sine of each of the
wire's angles, its constants, the incoming environment, and then the results of operations.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qtlbench.heads.simulators.mps.chain import CONTROL, TARGET, Event, widest

ONE, FIRST_COSINE = 1, 2
PAULI_I, PAULI_Z, PAULI_X, PAULI_Y = range(4)  # 2 x + z
# A rotation takes the expectations (p, q) to (cos p - sin q, cos q + sin p).
_PLANES = {"X": (PAULI_Y, PAULI_Z), "Y": (PAULI_Z, PAULI_X), "Z": (PAULI_X, PAULI_Y)}


class Terms(NamedTuple):
    """A sparse array over (wire's Pauli, bond bits), as a list of products that are yet to be summed."""

    pauli: np.ndarray
    bond: np.ndarray  # two bits a layer, of the incoming bond until that layer is crossed
    outgoing: np.ndarray
    factor: np.ndarray
    value: np.ndarray

    def take(self, rows: np.ndarray) -> Terms:
        return Terms(*(column[rows] for column in self))


class SlotProgram:
    """Records operations as rows (p, a, q, b), in stages whose rows do not depend on each other."""

    def __init__(self, slots: int) -> None:
        self.given = self.slots = slots
        self.stages = [np.empty((0, 4), np.int64)]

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

    def add_up(self, terms: Terms) -> Terms:
        """One term for each index, with a factor of one."""
        terms = terms.take(np.lexsort((terms.pauli, terms.bond, terms.outgoing)))
        while len(terms.pauli):
            starts = np.append(True, (np.diff(np.stack(terms[:3])) != 0).any(axis=0))
            rank = np.arange(len(starts)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
            first = np.flatnonzero(rank % 2 == 0)
            paired = np.append(~starts[1:], False)[first]
            second = terms.take(first + paired)
            terms = terms.take(first)
            value = self.combine(terms.factor, terms.value, second.factor * paired, second.value)
            terms = terms._replace(factor=np.full_like(value, ONE), value=value)
            if rank.max() < 2:
                break
        return terms

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Of two 4x4 matrices of values."""
        row, column, half = np.indices((4, 4, 2)).reshape(3, -1)
        factors = [m for k in (2 * half, 2 * half + 1) for m in (left[row, k], right[k, column])]
        first, second = self.combine(*factors).reshape(16, 2).T
        return self.combine(np.full(16, ONE), first, np.full(16, ONE), second).reshape(4, 4)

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
    program: SlotProgram
    angles: int
    constants: list[float]
    inputs: int
    plain: Terms  # the outgoing environment
    observed: Terms  # the same with Z measured on this wire; empty in one of a wire's two directions


def is_forward(events: tuple[Event, ...], consumed: str) -> bool:
    """Whether to cross the wire forwards in time. The array is smallest when each layer takes bits from the
    old bond before it adds any to the new. The other sweep then crosses it backwards."""
    first = next((event for event in events if event in (CONTROL, TARGET)), TARGET)
    return consumed == min((CONTROL, TARGET), key=lambda side: (widest(events, side), side != first))


@lru_cache(maxsize=32)
def contract_wire(events: tuple[Event, ...], consumed: str, bonds: bytes) -> Contraction:
    """Carry an environment across a wire. `bonds` holds the int64 bond bits of its non-zero entries, and
    `consumed` is the wire's part in the CNOTs of that bond: TARGET going right, CONTROL going left."""
    incoming = np.frombuffer(bonds, np.int64)
    angles = sum(event in _PLANES for event in events)
    constants = sorted({abs(v) for e in events if not isinstance(e, str) for row in e for v in row} - {0, 1})
    first_constant = FIRST_COSINE + 2 * angles
    first_input = first_constant + len(constants)
    slots = {0.0: 0, 1.0: ONE} | {value: slot for slot, value in enumerate(constants, first_constant)}
    program, forward = SlotProgram(first_input + len(incoming)), is_forward(events, consumed)
    pieces = _pieces(program, events, slots, observe=forward)

    zeros = np.zeros_like(incoming)
    terms = Terms(zeros, incoming, zeros, zeros + ONE, first_input + np.arange(len(incoming)))
    for piece in pieces if forward else reversed(pieces):
        if isinstance(piece, np.ndarray):
            terms = _map(program, terms, piece if forward else piece.T)
        elif piece[0] == consumed:
            terms = program.add_up(_cross(terms, piece, forward, consume=True))
        else:
            terms = _cross(terms, piece, forward, consume=False)
    terms = program.add_up(terms)
    plain, observed = (terms.take(terms.pauli == pauli) for pauli in (PAULI_I, PAULI_Z))
    return Contraction(program, angles, constants, len(incoming), plain, observed)


def _pieces(program: SlotProgram, events: tuple[Event, ...], slots: dict[float, int], observe: bool) -> list:
    """The wire in time order: (part, layer) for each CNOT, and between them a 4x4 matrix of values for the
    one-wire maps. The first matrix includes the initial state, and the last the measurement."""
    matrix = np.zeros((4, 4), np.int64)
    matrix[[PAULI_I, PAULI_Z], PAULI_I] = ONE
    pieces: list = []
    cosine = FIRST_COSINE
    layers = {CONTROL: 0, TARGET: 0}
    for event in events:
        if not isinstance(event, str):
            constant = np.array([[slots[abs(v)] * int(np.sign(v)) for v in row] for row in event])
            matrix = program.product(constant, matrix)
        elif event in layers:
            pieces += [matrix, (event, layers[event])]
            matrix = np.eye(4, dtype=np.int64) * ONE
            layers[event] += 1
        else:
            p, q = _PLANES[event]
            sines = np.repeat([-cosine - 1, cosine + 1], 4)
            rows = program.combine(np.full(8, cosine), matrix[[p, q]].ravel(), sines, matrix[[q, p]].ravel())
            matrix[[p, q]] = rows.reshape(2, 4)
            cosine += 2
    matrix[PAULI_X if observe else PAULI_Z :] = 0
    return [*pieces, matrix]


def _map(program: SlotProgram, terms: Terms, matrix: np.ndarray) -> Terms:
    if np.count_nonzero(matrix, axis=0).max() > 1 and (np.abs(terms.factor) > ONE).any():
        terms = program.add_up(terms)
    rows, pauli = np.nonzero(matrix.T[terms.pauli])
    terms = terms.take(rows)
    # There are few different factors, so noise that only scales costs few products.
    pairs, index = np.unique(4 * (4 * terms.factor + pauli) + terms.pauli, return_inverse=True)
    nothing = np.zeros_like(pairs)
    factors = program.combine(pairs >> 4, matrix[pairs >> 2 & 3, pairs & 3], nothing, nothing)
    return terms._replace(pauli=pauli, factor=factors[index])


def _cross(terms: Terms, half: tuple[str, int], forward: bool, consume: bool) -> Terms:
    """This wire's half of a CNOT, whose bond bits are the control's x and the target's z."""
    part, layer = half
    shared = 2 if part == CONTROL else 1  # the bit that the wire gives to the bond; it takes the other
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
    power = (gained if forward else -gained) + (1 if part == CONTROL else -1) * (bits == PAULI_Y)
    return terms._replace(pauli=pauli, factor=terms.factor * np.where(power % 4, -1, 1))
