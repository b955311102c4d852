"""One pass over the vector, beside its adjoint. program.py gives the form of each operation.

A turn is applied divided by its cosine, which takes one multiply-add where a rotation takes two, and the pass
ends with the product of those cosines. The adjoint undoes the pass on the vector v and on `co`, the gradient
of v. With G a turn's flip, the gradient of its angle is co . G v / 2.
"""

from qtlbench.heads.simulators.dense.plan import (
    COLUMNS,
    FACTORS,
    FIRST,
    FORM,
    KIND,
    LANE_MASK,
    MASKS,
    PIVOTS,
    ROWS,
    STOP,
    TARGET,
    TILE,
    VECTORS,
)
from qtlbench.heads.simulators.dense.program import SCALE, TURN
from qtlbench.heads.simulators.dense.tiles import Tile, dot, exchange, load_tile, store_tile, turn, turn_back
from qtlbench.heads.simulators.lanes import (
    REGISTER_BYTES,
    Pointer,
    Vector,
    add_to,
    any_less,
    inlined,
    lane_count,
    load,
    magnitude,
    offset,
    parity,
    splat,
    store,
    total,
    where_less,
)

ALL_LANES = -1
# A pass is cut where its cosines multiply to less. With each kept above the rounding error, products of the
# vector and its adjoint then stay well within float32.
_SMALLEST_SCALE = 1e-6
_FLUSH_EVERY = 512  # tiles; sums are made in two stages, or their error would grow with the vector
# Each operation's vectors of scratch.
SCRATCH = 3
_TANGENT, _SCALE, SUM = range(SCRATCH)

Tables = tuple[Pointer, Pointer, Pointer]  # the plan's operations and tiles, and the scratch


@inlined
def _fetch(table: Pointer, entry: int, lane: int) -> Vector:
    return load(table, entry) if lane == ALL_LANES else splat(table, table[entry * lane_count(table) + lane])


@inlined
def _signs(operation: Pointer, tiles: Pointer, base: int) -> Vector:
    return load(tiles, operation[FACTORS] * TILE + parity(base & operation[ROWS]))


@inlined
def _factors(operation: Pointer, tiles: Pointer, base: int, odd: int) -> Tile:
    place = odd + 2 * parity(base & operation[ROWS + 1]) + 4 * parity(base & operation[ROWS + 2])
    return load_tile(offset(tiles, (operation[FACTORS] + place) * TILE * lane_count(tiles)), 0, (1, 2, 4))


@inlined
def _signed_factors(operation: Pointer, tiles: Pointer, base: int) -> Tile:
    return _factors(operation, tiles, base, parity(base & operation[ROWS]))


@inlined
def _moved(tile: Tile, operation: Pointer) -> Tile:
    return exchange(tile, operation[FORM], operation[LANE_MASK])


@inlined
def _flipped(tile: Tile, operation: Pointer, tiles: Pointer, base: int) -> Tile:
    """f * G v, with f the operation's factors."""
    return _signed_factors(operation, tiles, base) * _moved(tile, operation)


@inlined
def _masks(step: Pointer) -> tuple[int, int, int]:
    return step[MASKS], step[MASKS + 1], step[MASKS + 2]


@inlined
def _next(base: int, pivots: int) -> int:
    return ((base | pivots) + 1) & ~pivots


@inlined
def _tangents(
    tables: Tables, angles: Pointer, lane: int, index: int, end: int, way: int
) -> tuple[int, Vector]:
    """Prepare operations from `index` towards `end`. Gives where it stopped, and the cosines' product."""
    operations, _, scratch = tables
    scale = splat(scratch, 1)
    rounding = splat(scratch, 2.0**-24 if lane_count(scratch) * 4 == REGISTER_BYTES else 2.0**-53)
    while index != end and not any_less(magnitude(scale), splat(scratch, _SMALLEST_SCALE)):
        operation = offset(operations, index * COLUMNS)
        if operation[KIND] == TURN:
            cosine = _fetch(angles, 2 * operation[TARGET], lane)
            cosine = where_less(magnitude(cosine), rounding, rounding, cosine)
            store(
                scratch, SCRATCH * index + _TANGENT, _fetch(angles, 2 * operation[TARGET] + 1, lane) / cosine
            )
            store(scratch, SCRATCH * index + _SCALE, scale)
            store(scratch, SCRATCH * index + SUM, splat(scratch, 0))
            scale = scale * cosine
        index += way
    return index, scale


@inlined
def apply_pass(state: Pointer, step: Pointer, tables: Tables, angles: Pointer, lane: int) -> None:
    (operations, tiles, scratch), first, masks, pivots = tables, step[FIRST], _masks(step), step[PIVOTS]
    while first < step[STOP]:
        stop, scale = _tangents(tables, angles, lane, first, step[STOP], 1)
        base = 0
        for _ in range(step[VECTORS] // TILE):
            v = load_tile(state, base, masks)
            for index in range(first, stop):
                operation = offset(operations, index * COLUMNS)
                if operation[KIND] == TURN:
                    slope = load(scratch, SCRATCH * index + _TANGENT) * _signs(operation, tiles, base)
                    v = turn(v, operation[FORM], operation[LANE_MASK], slope)
                elif operation[KIND] == SCALE:
                    v = _factors(operation, tiles, base, 0) * v
                else:
                    v = v + _flipped(v, operation, tiles, base)
            store_tile(state, base, masks, scale * v)
            base = _next(base, pivots)
        first = stop


@inlined
def _undo(v: Tile, co: Tile, index: int, tables: Tables, base: int) -> tuple[Tile, Tile]:
    operations, tiles, scratch = tables
    operation = offset(operations, index * COLUMNS)
    if operation[KIND] == TURN:
        signs = _signs(operation, tiles, base)
        slope = load(scratch, SCRATCH * index + _TANGENT) * signs
        v, co, product = turn_back(v, co, operation[FORM], operation[LANE_MASK], slope)
        add_to(scratch, SCRATCH * index + SUM, signs * product)
        return v, co
    if operation[KIND] == SCALE:
        return _factors(operation, tiles, base, 1) * v, _factors(operation, tiles, base, 0) * co
    return v - _flipped(v, operation, tiles, base), co + _moved(
        _signed_factors(operation, tiles, base) * co, operation
    )


@inlined
def _deposit(tables: Tables, first: int, stop: int, bars: Pointer, lane: int) -> None:
    operations, _, scratch = tables
    for index in range(first, stop):
        operation = offset(operations, index * COLUMNS)
        if operation[KIND] == TURN:
            scale = load(scratch, SCRATCH * index + _SCALE)
            gradient = load(scratch, SCRATCH * index + SUM) * scale * scale * splat(bars, 0.5)
            store(scratch, SCRATCH * index + SUM, splat(bars, 0))
            if lane == ALL_LANES:
                add_to(bars, operation[TARGET], gradient)
            else:
                bars[operation[TARGET] * lane_count(bars) + lane] += total(gradient)


@inlined
def undo_pass(
    state: Pointer, co: Pointer, step: Pointer, tables: Tables, angles: Pointer, bars: Pointer, lane: int
) -> None:
    last, masks, pivots = step[STOP] - 1, _masks(step), step[PIVOTS]
    while last >= step[FIRST]:
        before, scale = _tangents(tables, angles, lane, last, step[FIRST] - 1, -1)
        base = 0
        for done in range(0, step[VECTORS] // TILE, _FLUSH_EVERY):
            for _ in range(min(_FLUSH_EVERY, step[VECTORS] // TILE - done)):
                v, w = load_tile(state, base, masks), load_tile(co, base, masks)
                for index in range(last, before, -1):
                    v, w = _undo(v, w, index, tables, base)
                store_tile(state, base, masks, scale * v)
                store_tile(co, base, masks, scale * w)
                base = _next(base, pivots)
            _deposit(tables, before + 1, last + 1, bars, lane)
        last = before


@inlined
def measure_pass(state: Pointer, step: Pointer, tables: Tables) -> None:
    """Leaves each operation's f * v . G v in its SUM."""
    (operations, tiles, scratch), masks, base = tables, _masks(step), 0
    for index in range(step[FIRST], step[STOP]):
        store(scratch, SCRATCH * index + SUM, splat(scratch, 0))
    for done in range(0, step[VECTORS] // TILE, _FLUSH_EVERY):
        for index in range(step[FIRST], step[STOP]):
            store(scratch, SCRATCH * index, splat(scratch, 0))
        for _ in range(min(_FLUSH_EVERY, step[VECTORS] // TILE - done)):
            v = load_tile(state, base, masks)
            for index in range(step[FIRST], step[STOP]):
                flipped = _flipped(v, offset(operations, index * COLUMNS), tiles, base)
                store(scratch, SCRATCH * index, dot(v, flipped, load(scratch, SCRATCH * index)))
            base = _next(base, step[PIVOTS])
        for index in range(step[FIRST], step[STOP]):
            add_to(scratch, SCRATCH * index + SUM, load(scratch, SCRATCH * index))


@inlined
def measure_adjoint(state: Pointer, co: Pointer, step: Pointer, tables: Tables) -> None:
    """Adds to `co` each operation's f * G v, times its SUM."""
    (operations, tiles, scratch), masks, base = tables, _masks(step), 0
    for _ in range(step[VECTORS] // TILE):
        v, w = load_tile(state, base, masks), load_tile(co, base, masks)
        for index in range(step[FIRST], step[STOP]):
            flipped = _flipped(v, offset(operations, index * COLUMNS), tiles, base)
            w = w + load(scratch, SCRATCH * index + SUM) * flipped
        store_tile(co, base, masks, w)
        base = _next(base, step[PIVOTS])
