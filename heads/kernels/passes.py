"""One pass over the state vector, beside its adjoint. statevector_plan.py gives the form of a turn.

The adjoint undoes the pass on the state and on `co`, the observable applied to the state. With G the
turn's generator, the gradient of its angle is co . G state.
"""

from typing import Any

from qtlbench.heads.kernels.lanes import Pointer, Vector, flip, inlined, load, parity, splat, store, total
from qtlbench.heads.kernels.statevector_plan import TILE

Tile = tuple[Vector, ...]  # eight vectors; bit k of the position is turn k's
Turns = tuple[Any, ...]  # four of (lane mask, vector mask, vector row, cosine, sine)

# float32 sums are moved to float64 this often, or their error would grow with the state.
FLUSH_EVERY = 512


@inlined
def _span(first: int, second: int, third: int) -> tuple[int, ...]:
    both = first ^ second
    return 0, first, second, both, third, third ^ first, third ^ second, third ^ both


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
def _shear(v: Tile, t: Vector) -> Tile:
    """A rotation of neighbours divided by its cosine: one multiply-add a vector, where a rotation has two."""
    a, b, c, d, e, f, g, h = v
    return next_bit((a - t * b, b + t * a, c - t * d, d + t * c, e - t * f, f + t * e, g - t * h, h + t * g))


@inlined
def _turn_tile(tile: Tile, first: Vector, second: Vector, third: Vector, k: Vector) -> Tile:
    a, b, c, d, e, f, g, h = _shear(_shear(_shear(tile, first), second), third)
    return k * a, k * b, k * c, k * d, k * e, k * f, k * g, k * h


@inlined
def _generator_product(co: Tile, v: Tile) -> Vector:
    up = co[1] * v[0] + co[3] * v[2] + co[5] * v[4] + co[7] * v[6]
    return up - (co[0] * v[1] + co[2] * v[3] + co[4] * v[5] + co[6] * v[7])


@inlined
def _sign(signs: Pointer, turns: Turns, which: int, vector: int) -> Vector:
    return load(signs, 2 * which + parity(vector & turns[which][2]))


@inlined
def _tile_constants(state: Pointer, turns: Turns) -> tuple[Any, ...]:
    a, b, c = turns[0], turns[1], turns[2]
    tangents = splat(state, a[4] / a[3]), splat(state, b[4] / b[3]), splat(state, c[4] / c[3])
    return _span(a[1], b[1], c[1]), _span(a[0], b[0], c[0]), tangents, splat(state, a[3] * b[3] * c[3])


@inlined
def tile_pass(state: Pointer, vectors: int, turns: Turns, signs: Pointer, pivots: int) -> None:
    at, lane, tangents, scale = _tile_constants(state, turns)
    zero = splat(state, 0)
    base = 0
    for _ in range(vectors // TILE):
        first = (zero - tangents[0]) * _sign(signs, turns, 0, base)
        second = (zero - tangents[1]) * _sign(signs, turns, 1, base)
        third = (zero - tangents[2]) * _sign(signs, turns, 2, base)
        tile = _load_tile(state, base, at, lane)
        _store_tile(state, base, at, lane, _turn_tile(tile, first, second, third, scale))
        base = ((base | pivots) + 1) & ~pivots


@inlined
def tile_adjoint(
    state: Pointer, co: Pointer, vectors: int, turns: Turns, signs: Pointer, pivots: int
) -> tuple[float, ...]:
    at, lane, tangents, scale = _tile_constants(state, turns)
    gradients = (0.0, 0.0, 0.0, 0.0)
    base = 0
    for done in range(0, vectors, FLUSH_EVERY * TILE):
        a = b = c = splat(state, 0)
        for _ in range(min(FLUSH_EVERY, (vectors - done) // TILE)):
            first = _sign(signs, turns, 0, base)
            second = _sign(signs, turns, 1, base)
            third = _sign(signs, turns, 2, base)
            tile, co_tile = _load_tile(state, base, at, lane), _load_tile(co, base, at, lane)
            # The turns commute, so all three gradients can be taken before any is undone.
            a = a - first * _generator_product(co_tile, tile)
            b = b - second * _generator_product(next_bit(co_tile), next_bit(tile))
            c = c - third * _generator_product(next_bit(next_bit(co_tile)), next_bit(next_bit(tile)))
            first, second, third = first * tangents[0], second * tangents[1], third * tangents[2]
            _store_tile(state, base, at, lane, _turn_tile(tile, first, second, third, scale))
            _store_tile(co, base, at, lane, _turn_tile(co_tile, first, second, third, scale))
            base = ((base | pivots) + 1) & ~pivots
        gradients = (gradients[0] + total(a), gradients[1] + total(b), gradients[2] + total(c), 0.0)
    return gradients


@inlined
def _turn_lanes(state: Pointer, v: Vector, turn: Any, sign: Vector) -> Vector:
    return splat(state, turn[3]) * v + splat(state, turn[4]) * sign * flip(v, turn[0])


@inlined
def _unturn_lanes(
    state: Pointer, v: Vector, co: Vector, turn: Any, sign: Vector, gradient: Vector
) -> tuple[Vector, Vector, Vector]:
    cosine, sine = splat(state, turn[3]), splat(state, turn[4])
    generated = sign * flip(v, turn[0])
    return (
        cosine * v - sine * generated,
        cosine * co - sine * sign * flip(co, turn[0]),
        gradient + co * generated,
    )


@inlined
def lane_pass(state: Pointer, vectors: int, turns: Turns, signs: Pointer) -> None:
    for at in range(vectors):
        v = _turn_lanes(state, load(state, at), turns[0], _sign(signs, turns, 0, at))
        v = _turn_lanes(state, v, turns[1], _sign(signs, turns, 1, at))
        v = _turn_lanes(state, v, turns[2], _sign(signs, turns, 2, at))
        store(state, at, _turn_lanes(state, v, turns[3], _sign(signs, turns, 3, at)))


@inlined
def lane_adjoint(
    state: Pointer, co: Pointer, vectors: int, turns: Turns, signs: Pointer
) -> tuple[float, ...]:
    sums = (0.0, 0.0, 0.0, 0.0)
    for done in range(0, vectors, FLUSH_EVERY):
        a = b = c = d = splat(state, 0)
        for at in range(done, min(done + FLUSH_EVERY, vectors)):
            v, w = load(state, at), load(co, at)
            v, w, d = _unturn_lanes(state, v, w, turns[3], _sign(signs, turns, 3, at), d)
            v, w, c = _unturn_lanes(state, v, w, turns[2], _sign(signs, turns, 2, at), c)
            v, w, b = _unturn_lanes(state, v, w, turns[1], _sign(signs, turns, 1, at), b)
            v, w, a = _unturn_lanes(state, v, w, turns[0], _sign(signs, turns, 0, at), a)
            store(state, at, v)
            store(co, at, w)
        sums = (sums[0] + total(a), sums[1] + total(b), sums[2] + total(c), sums[3] + total(d))
    return sums
