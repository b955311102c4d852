"""A program's passes as the arrays that the kernel reads."""

from typing import NamedTuple

import numpy as np

from qtlbench.heads.simulators.dense.density import MOST_MAGNIFIED
from qtlbench.heads.simulators.dense.frame import Span
from qtlbench.heads.simulators.dense.passes import TILE_BITS, Pass, order, with_checkpoints
from qtlbench.heads.simulators.dense.program import MEASURE, SCALE, TURN, Operation, Picks, Program
from qtlbench.heads.simulators.lanes import REGISTER_BYTES, aligned

TILE = 2**TILE_BITS
NO_CHECKPOINT = -1
# The columns of a pass. Its tile lies at base ^ (any sum of the three masks), for each base without pivots.
FIRST, STOP, VECTORS, CHECKPOINT, PIVOTS, MASKS = range(6)
# The columns of an operation. A turn has one vector of signs, and the others have tiles of factors with the
# signs in them. The parities of a tile's base with the three rows pick among those from FACTORS on.
KIND, FORM, LANE_MASK, TARGET, FACTORS, ROWS = range(6)
COLUMNS = ROWS + 3


def form_parts(form: int) -> tuple[int, int, int]:
    """A flip within a tile: whether it moves lanes, and the row and the mask of the tile's positions."""
    return form >> 2 * TILE_BITS, form >> TILE_BITS & TILE - 1, form & TILE - 1


class Plan(NamedTuple):
    passes: np.ndarray  # those that change the vector, then those that measure it
    operations: np.ndarray
    tiles: np.ndarray  # (tiles, TILE * lanes)
    picks: np.ndarray  # (picks, 2): address and output
    pick_factors: np.ndarray
    changing: int  # passes
    width: int  # samples a register: all its lanes, or 1 when the lanes are the lowest address bits
    start_vectors: int
    vectors: int
    saved_vectors: int  # the final vector, then the checkpoints
    squares: int  # whether the picks are squared


def plan_program(program: Program, angles: list[int], dtype: np.dtype, width: int) -> Plan:
    """`angles` are the slots of the table of cosines and sines."""
    lanes = REGISTER_BYTES // dtype.itemsize
    lane_bits, space = (lanes // width).bit_length() - 1, Span(program.start)
    passes = with_checkpoints(order(program.operations, space, lane_bits), MOST_MAGNIFIED[dtype.itemsize])
    # A string that leads out of the space has the expectation 0.
    measures = order(
        [measure for measure in program.measures if measure.flip.mask in space], space, lane_bits
    )

    tables = _Tables(space, lane_bits, lanes, {slot: place for place, slot in enumerate(angles)})
    for each in [*passes, *measures]:
        tables.add(each)
    tiles = aligned(len(tables.tiles), TILE, np.empty(0, dtype))
    tiles[:] = np.reshape(tables.tiles, tiles.shape)
    none = Picks(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0))
    addresses, outputs, factors = map(np.concatenate, zip(none, *program.picks(space), strict=True))
    return Plan(
        passes=np.array(tables.passes, np.int64).reshape(-1, MASKS + TILE_BITS),
        operations=np.array(tables.operations, np.int64).reshape(-1, COLUMNS),
        tiles=tiles,
        picks=np.column_stack([addresses, outputs]).astype(np.uint32),
        pick_factors=factors.astype(dtype),
        changing=len(passes),
        width=width,
        start_vectors=tables.vectors(len(program.start)),
        vectors=tables.vectors(len(space)),
        saved_vectors=tables.saved,
        squares=int(not program.is_density),
    )


class _Tables:
    def __init__(self, space: Span, lane_bits: int, lanes: int, angles: dict[int, int]) -> None:
        self.space, self.lane_bits, self.angles = space, lane_bits, angles
        self.lanes = np.arange(lanes) % 2**lane_bits
        self.passes: list[list[int]] = []
        self.operations: list[list[int]] = []
        self.tiles: list[np.ndarray] = []
        self.places: dict[bytes, int] = {}
        self.saved = self.vectors(len(space))

    def vectors(self, bits: int) -> int:
        return 2 ** max(bits - self.lane_bits, TILE_BITS)

    def add(self, each: Pass) -> None:
        vectors = self.vectors(each.bits)
        tile = Span(self.space.coordinates(op.flip.mask) >> self.lane_bits for op in each.operations)
        for bit in range(TILE_BITS):
            if len(tile) < TILE_BITS:
                tile.add(1 << bit)
        offsets = [0]
        for mask in tile.basis:
            offsets += [offset ^ mask for offset in offsets]
        addresses = np.array(offsets)[:, None] << self.lane_bits | self.lanes
        first = len(self.operations)
        self.operations += [self._operation(operation, tile, addresses) for operation in each.operations]
        checkpoint = self.saved if each.checkpoint else NO_CHECKPOINT
        self.passes.append([first, len(self.operations), vectors, checkpoint, tile.pivots, *tile.basis])
        self.saved += vectors * each.checkpoint

    def _operation(self, operation: Operation, tile: Span, addresses: np.ndarray) -> list[int]:
        """`addresses` (TILE, lanes) are those of the tile at base 0."""
        kind, flip, target, classes, factors = operation
        mask, row = self.space.coordinates(flip.mask), self.space.dual(flip.row)
        rows = [row, *map(self.space.dual, classes)]
        lane_mask, tile_row = mask % 2**self.lane_bits, tile.dual(row >> self.lane_bits) * (kind == TURN)
        form = (bool(lane_mask) * TILE + tile_row) * TILE + tile.coordinates(mask >> self.lane_bits)
        signs = flip.sign * (1.0 - 2 * _parities(addresses ^ mask, row))
        picked = _parities(addresses, rows[1]) + 2 * _parities(addresses, rows[2])
        if kind == TURN:
            values = [signs[np.zeros(TILE, int)] * (-1) ** np.arange(TILE)[:, None]]
        elif kind == MEASURE:
            values = [factors[0] * signs, -factors[0] * signs]
        else:
            values = [
                sign * signs * np.array(factors)[picked ^ base] for base in range(4) for sign in (1, -1)
            ]
        if kind == SCALE:  # its row is 0, which leaves room for the inverses; checkpoints mend the rest
            values[1::2] = [np.divide(1, v, out=np.zeros_like(v), where=abs(v) > 1e-6) for v in values[::2]]
        target = self.angles[target] if kind == TURN else target
        return [kind, form, lane_mask, target, self._place(values), *(row >> self.lane_bits for row in rows)]

    def _place(self, tiles: list[np.ndarray]) -> int:
        """Most operations share their tiles with others, which keeps them in the first cache."""
        key = np.array(tiles).tobytes()
        if key not in self.places:
            self.places[key] = len(self.tiles)
            self.tiles += tiles
        return self.places[key]


def _parities(addresses: np.ndarray, row: int) -> np.ndarray:
    return np.bitwise_count(addresses & row) % 2
