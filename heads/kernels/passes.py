"""One pass over the state vector, beside its adjoint. statevector_plan.py gives the form of a turn.

A pass applies its turns divided by their cosines, which takes one multiply-add where a rotation takes two;
the caller keeps count of that factor. The adjoint undoes the pass on the state and on `co`, the observable
applied to the state. With G a turn's generator, the gradient of its angle is co . G state. A pass's turns
commute, so all their gradients are taken before any is undone.
"""

from typing import Any

from qtlbench.heads.kernels.statevector_plan import TILE
from qtlbench.heads.simulators.lanes import Pointer, Vector, flip, inlined, load, parity, splat, store, total

Tile = tuple[Vector, ...]  # eight vectors; bit k of the position is turn k's
Turns = tuple[Any, ...]  # four of (lane mask, vector mask, vector row)

# float32 sums are moved to float64 this often, or their error would grow with the state.
FLUSH_EVERY = 512


@inlined
def _at(table: Pointer, turns: Turns, which: int, vector: int) -> Vector:
    """From a table of the turns' signs, or of their slopes: sign times tangent."""
    return load(table, 2 * which + parity(vector & turns[which][2]))


@inlined
def _span(turns: Turns, field: int) -> tuple[int, ...]:
    a, b, c = turns[0][field], turns[1][field], turns[2][field]
    return 0, a, b, a ^ b, c, c ^ a, c ^ b, c ^ a ^ b


@inlined
def _load_tile(state: Pointer, base: int, at: tuple[int, ...], lane: tuple[int, ...]) -> Tile:
    """Eight vectors, with their lanes moved so that partners share a lane."""
    return (
        load(state, base),
        flip(load(state, base ^ at[1]), lane[1]),
        flip(load(state, base ^ at[2]), lane[2]),
        flip(load(state, base ^ at[3]), lane[3]),
        flip(load(state, base ^ at[4]), lane[4]),
        flip(load(state, base ^ at[5]), lane[5]),
        flip(load(state, base ^ at[6]), lane[6]),
        flip(load(state, base ^ at[7]), lane[7]),
    )


@inlined
def _store_tile(state: Pointer, base: int, at: tuple[int, ...], lane: tuple[int, ...], tile: Tile) -> None:
    store(state, base, tile[0])
    for position in range(1, TILE):
        store(state, base ^ at[position], flip(tile[position], lane[position]))


@inlined
def next_bit(v: Tile) -> Tile:
    """Rotate the bits of the positions, so that three calls bring each bit to the front in turn."""
    return v[0], v[2], v[4], v[6], v[1], v[3], v[5], v[7]


@inlined
def _turn_pairs(v: Tile, t: Vector) -> Tile:
    a, b, c, d, e, f, g, h = v
    return next_bit((a + t * b, b - t * a, c + t * d, d - t * c, e + t * f, f - t * e, g + t * h, h - t * g))


@inlined
def _turn_tile(tile: Tile, slopes: Pointer, turns: Turns, base: int) -> Tile:
    tile = _turn_pairs(tile, _at(slopes, turns, 0, base))
    tile = _turn_pairs(tile, _at(slopes, turns, 1, base))
    return _turn_pairs(tile, _at(slopes, turns, 2, base))


@inlined
def _pairs_gradient(co: Tile, v: Tile) -> Vector:
    up = co[0] * v[1] + co[2] * v[3] + co[4] * v[5] + co[6] * v[7]
    return up - co[1] * v[0] - co[3] * v[2] - co[5] * v[4] - co[7] * v[6]


@inlined
def tile_pass(state: Pointer, vectors: int, turns: Turns, slopes: Pointer, pivots: int) -> None:
    lane, at, base = _span(turns, 0), _span(turns, 1), 0
    for _ in range(vectors // TILE):
        _store_tile(state, base, at, lane, _turn_tile(_load_tile(state, base, at, lane), slopes, turns, base))
        base = ((base | pivots) + 1) & ~pivots


@inlined
def tile_adjoint(
    state: Pointer, co: Pointer, vectors: int, turns: Turns, signs: Pointer, undo: Pointer, pivots: int
) -> tuple[float, ...]:
    lane, at, base = _span(turns, 0), _span(turns, 1), 0
    sums = (0.0, 0.0, 0.0, 0.0)
    for done in range(0, vectors, FLUSH_EVERY * TILE):
        a = b = c = splat(state, 0)
        for _ in range(min(FLUSH_EVERY, (vectors - done) // TILE)):
            v, w = _load_tile(state, base, at, lane), _load_tile(co, base, at, lane)
            a = a + _at(signs, turns, 0, base) * _pairs_gradient(w, v)
            b = b + _at(signs, turns, 1, base) * _pairs_gradient(next_bit(w), next_bit(v))
            c = c + _at(signs, turns, 2, base) * _pairs_gradient(next_bit(next_bit(w)), next_bit(next_bit(v)))
            v, w = _turn_tile(v, undo, turns, base), _turn_tile(w, undo, turns, base)
            _store_tile(state, base, at, lane, v)
            _store_tile(co, base, at, lane, w)
            base = ((base | pivots) + 1) & ~pivots
        sums = (sums[0] + total(a), sums[1] + total(b), sums[2] + total(c), 0.0)
    return sums


@inlined
def _turn_lanes(v: Vector, slopes: Pointer, turns: Turns, at: int) -> Vector:
    v = v + _at(slopes, turns, 0, at) * flip(v, turns[0][0])
    v = v + _at(slopes, turns, 1, at) * flip(v, turns[1][0])
    v = v + _at(slopes, turns, 2, at) * flip(v, turns[2][0])
    return v + _at(slopes, turns, 3, at) * flip(v, turns[3][0])


@inlined
def lane_pass(state: Pointer, vectors: int, turns: Turns, slopes: Pointer) -> None:
    for at in range(vectors):
        store(state, at, _turn_lanes(load(state, at), slopes, turns, at))


@inlined
def lane_adjoint(
    state: Pointer, co: Pointer, vectors: int, turns: Turns, signs: Pointer, undo: Pointer
) -> tuple[float, ...]:
    sums = (0.0, 0.0, 0.0, 0.0)
    for done in range(0, vectors, FLUSH_EVERY):
        a = b = c = d = splat(state, 0)
        for at in range(done, min(done + FLUSH_EVERY, vectors)):
            v, w = load(state, at), load(co, at)
            a = a + w * _at(signs, turns, 0, at) * flip(v, turns[0][0])
            b = b + w * _at(signs, turns, 1, at) * flip(v, turns[1][0])
            c = c + w * _at(signs, turns, 2, at) * flip(v, turns[2][0])
            d = d + w * _at(signs, turns, 3, at) * flip(v, turns[3][0])
            v, w = _turn_lanes(v, undo, turns, at), _turn_lanes(w, undo, turns, at)
            store(state, at, v)
            store(co, at, w)
        sums = (sums[0] + total(a), sums[1] + total(b), sums[2] + total(c), sums[3] + total(d))
    return sums


@inlined
def rescale(state: Pointer, vectors: int, factor: float) -> None:
    for at in range(vectors):
        store(state, at, splat(state, factor) * load(state, at))
