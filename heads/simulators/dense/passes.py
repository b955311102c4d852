"""Orders a program's operations into passes over the vector.

A pass loads a *tile* of eight registers at a time, and applies every operation that stays within the tile.
Addresses get their bits in the order in which operations first need them, and an operation that needs a new
bit is put off for as long as others can run. So the vector is short for much of a circuit.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from qtlbench.heads.simulators.dense.frame import Span
from qtlbench.heads.simulators.dense.program import MEASURE, SCALE, TURN, Operation, Program
from qtlbench.heads.simulators.interface import LANES

# AVX2 has only 16 registers, but a smaller tile is no faster there.
TILE_BITS = 3  # 2^3 registers of the vector, of its adjoint and of a flip of either are 24 of 32
_WINDOW = 768  # operations that may change places, which bounds the time to order them
_MOST_A_PASS = 32  # so that their tables stay in the first cache
_MOST_TRIED = 32


class Pass(NamedTuple):
    operations: list[Operation]
    bits: int  # of the vector by its end
    checkpoint: bool = False  # whether the vector is saved before it


def order(operations: Sequence[Operation], space: Span, lane_bits: int) -> list[Pass]:
    """Extends `space`, whose first `lane_bits` bits are the lanes of one register."""
    passes = []
    for first in range(0, len(operations), _WINDOW):
        waiting = _Waiting(operations[first : first + _WINDOW])
        while waiting.pending:
            taken = _next_pass(waiting, space, lane_bits)
            passes += [
                Pass(taken[n : n + _MOST_A_PASS], len(space)) for n in range(0, len(taken), _MOST_A_PASS)
            ]
    return passes


def with_checkpoints(passes: list[Pass], most_magnified: float) -> list[Pass]:
    """Cuts a pass after each turn that the backward sweep could not reach accurately by undoing channels."""
    result, left = [], 1.0
    for whole in reversed(passes):
        operations = whole.operations
        for index, operation in reversed(list(enumerate(operations))):
            if operation.kind == SCALE:
                left *= min(map(abs, operation.factors))
            elif operation.kind == TURN and left * most_magnified < 1:
                result.append(Pass(operations[index + 1 :], whole.bits, checkpoint=True))
                operations, left = operations[: index + 1], 1.0
        result.append(Pass(operations, whole.bits))
    return result[::-1]


def seconds(program: Program, samples: int) -> float:
    """Value and gradient of this many samples in one call."""
    steps = len(program.operations) + program.circuit.outputs
    a_value = 0.06e-9 * (1 if program.bits <= 16 else 1.25 if program.bits <= 21 else 3)  # by the cache
    a_sample = a_value * _values_touched(program) + 1.5e-9 * steps
    return 12e-6 + a_sample * (max(samples, LANES) if program.bits < 8 else samples)


@lru_cache(maxsize=256)
def _values_touched(program: Program) -> int:
    # Ordering takes milliseconds, and saves little where the vector is short or starts whole.
    ordered = program.operations[:_WINDOW] if program.bits > max(11, len(program.start) + 1) else []
    passes = order(ordered, Span(program.start), LANES.bit_length() - 1)
    rest = len(program.operations) - len(ordered) + len(program.measures)
    return sum(len(each.operations) << each.bits for each in passes) + (rest << program.bits)


class _Waiting:
    """Operations, and which must come before which. A set of them is an integer, with three bits for each."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations, self.pending = operations, (1 << 3 * len(operations)) - 1
        self.after: list[int] = []
        self.by_mask: dict[int, list[int]] = defaultdict(list)
        with_mask_bit: dict[int, int] = defaultdict(int)
        with_row_bit: dict[int, int] = defaultdict(int)
        for index, operation in enumerate(operations):
            # An operation is a polynomial in these flips, so it commutes with whatever they all do.
            flips = [operation.flip[:2], *((0, row) for row in operation.classes)]
            clashes = 0
            for mask, row in flips if operation.kind != MEASURE else ():
                anticommuting = 0
                for bit in _bits(mask):
                    anticommuting ^= with_row_bit[bit]
                for bit in _bits(row):
                    anticommuting ^= with_mask_bit[bit]
                clashes |= anticommuting
            for place, (mask, row) in enumerate(flips, 3 * index):
                for bit in _bits(mask):
                    with_mask_bit[bit] |= 1 << place
                for bit in _bits(row):
                    with_row_bit[bit] |= 1 << place
            self.after.append(clashes)
            self.by_mask[operation.flip.mask].append(index)

    def ready_masks(self) -> list[int]:
        ready = [i for group in self.by_mask.values() for i in group if not self.after[i] & self.pending]
        return list(dict.fromkeys(self.operations[index].flip.mask for index in sorted(ready)))

    def runnable(self, masks: list[int]) -> list[int]:
        """Those that could run one after another in a tile with these masks."""
        pending, found = self.pending, []
        for index in sorted(index for mask in masks if mask in self.by_mask for index in self.by_mask[mask]):
            if not self.after[index] & pending:
                pending ^= 7 << 3 * index
                found.append(index)
        return found

    def take(self, masks: list[int]) -> list[Operation]:
        found = self.runnable(masks)
        for index in found:
            self.pending ^= 7 << 3 * index
            self.by_mask[self.operations[index].flip.mask].remove(index)
        return [self.operations[index] for index in found]


def _bits(number: int) -> Iterator[int]:
    return (bit for bit in range(number.bit_length()) if number >> bit & 1)


def _with(masks: list[int], mask: int) -> list[int]:
    return masks + [other ^ mask for other in masks]


def _next_pass(waiting: _Waiting, space: Span, lane_bits: int) -> list[Operation]:
    masks = [0]
    for lane in space.basis[:lane_bits]:
        masks = _with(masks, lane)
    taken = waiting.take(masks)
    while len(masks) < 2 ** (lane_bits + TILE_BITS) and (ready := waiting.ready_masks()):
        inside = [mask for mask in ready if mask in space]
        if not inside and len(taken) > 2 and len(space) >= lane_bits + TILE_BITS:
            break  # a new bit would double the cost of what is taken
        best = max(
            (inside or ready)[:_MOST_TRIED], key=lambda mask: len(waiting.runnable(_with(masks, mask)))
        )
        masks = _with(masks, best)
        space.add(best)
        taken += waiting.take(masks)
    return taken
