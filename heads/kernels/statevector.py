"""The `statevector` simulator: one sample at a time, its amplitudes in the SIMD lanes.

A sample's state stays in cache through all its passes, and no lane idles, whatever the batch size.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from qtlbench.heads.kernels.call import Call, Layout, borrow, position
from qtlbench.heads.kernels.passes import (
    FLUSH_EVERY,
    Tile,
    Turns,
    lane_adjoint,
    lane_pass,
    next_bit,
    rescale,
    tile_adjoint,
    tile_pass,
)
from qtlbench.heads.kernels.statevector_plan import LANE_GATES, NO_ANGLE, TILE, Plan, plan_statevector
from qtlbench.heads.simulators.lanes import (
    Pointer,
    add_to,
    address,
    aligned,
    clear,
    inlined,
    keep_alive,
    kernel,
    load,
    parity,
    splat,
    store,
    total,
)

# The state is rescaled when it has grown by the inverse of this. With cosines kept above the rounding
# error, one more pass then stays well within float32.
_SMALLEST_SCALE = 1e-4
_SKEW = 5  # vectors between the state and its adjoint, so that they use different cache sets


def forward(call: Call, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    plan = plan_statevector(call.circuit, call.angles.dtype)
    states = borrow(call.layout[0] * call.layout[1] if keep else 1, plan.vectors, call.angles)
    return _forward(*_arguments(plan, call), states), states


def backward(
    call: Call, states: np.ndarray, cotangents: np.ndarray, of_amplitudes: bool
) -> tuple[np.ndarray, np.ndarray]:
    plan = plan_statevector(call.circuit, call.angles.dtype)
    return _backward(*_arguments(plan, call), states, cotangents, of_amplitudes)


def _arguments(plan: Plan, call: Call) -> tuple:
    halves = call.angles * 0.5
    # numba finds the type of a plain tuple much faster than that of a named one.
    return tuple(plan), call.layout, np.cos(halves), np.sin(halves), call.amplitudes


@inlined
def _turns(plan: Plan, step: int) -> Turns:
    t = address(plan.turns[step])
    return (t[0], t[1], t[2]), (t[4], t[5], t[6]), (t[8], t[9], t[10]), (t[12], t[13], t[14])


@inlined
def _fill_slopes(slopes: Pointer, plan: Plan, step: int, angles: Any, direction: int) -> float:
    """Forwards (1) or backwards (-1). Gives the product of the cosines."""
    layout, cosines, sines, sample, model = angles
    product, rounding = 1.0, np.finfo(plan.signs.dtype).eps
    for which in range(LANE_GATES):
        tangent, angle = 0.0, plan.turns[step, which, 3]
        if angle != NO_ANGLE:
            at = position(layout, sample, model, angle)
            cosine = cosines[at] if not abs(cosines[at]) < rounding else rounding
            tangent, product = direction * sines[at] / cosine, product * cosine
        for row in range(2 * which, 2 * which + 2):
            store(slopes, row, splat(slopes, tangent) * load(address(plan.signs[step]), row))
    return product


@inlined
def _evolve(state: Pointer, plan: Plan, angles: Any, slopes: Pointer) -> None:
    scale = 1.0
    for step in range(len(plan.pivots)):
        scale *= _fill_slopes(slopes, plan, step, angles, 1)
        if plan.pivots[step]:
            tile_pass(state, plan.vectors, _turns(plan, step), slopes, plan.pivots[step])
        else:
            lane_pass(state, plan.live_vectors, _turns(plan, step), slopes)
        if abs(scale) < _SMALLEST_SCALE or step == len(plan.pivots) - 1:
            rescale(state, plan.live_vectors, scale)
            scale = 1.0


@inlined
def _evolve_adjoint(
    state: Pointer, co: Pointer, plan: Plan, angles: Any, undo: Pointer, gradients: Pointer
) -> None:
    layout, _, _, sample, model = angles
    scale = 1.0
    for step in range(len(plan.pivots) - 1, -1, -1):
        turns, signs = _turns(plan, step), address(plan.signs[step])
        cosines = _fill_slopes(undo, plan, step, angles, -1)
        if plan.pivots[step]:
            sums = tile_adjoint(state, co, plan.vectors, turns, signs, undo, plan.pivots[step])
        else:
            sums = lane_adjoint(state, co, plan.live_vectors, turns, signs, undo)
        for which in range(LANE_GATES):
            angle = plan.turns[step, which, 3]
            if angle != NO_ANGLE:
                gradients[position(layout, sample, model, angle)] += sums[which] * scale**2
        scale *= cosines
        if abs(scale) < _SMALLEST_SCALE or step == 0:
            rescale(state, plan.live_vectors, scale)
            rescale(co, plan.live_vectors, scale)
            scale = 1.0


@inlined
def _sums_and_differences(v: Tile) -> Tile:
    a, b, c, d, e, f, g, h = v
    return next_bit((a + b, a - b, c + d, c - d, e + f, e - f, g + h, g - h))


@inlined
def _walsh_transform(scratch: Pointer) -> None:
    """Slot k becomes the sum of the eight slots i, with the signs (-1)^parity(i & k)."""
    low = load(scratch, 0), load(scratch, 1), load(scratch, 2), load(scratch, 3)
    high = load(scratch, 4), load(scratch, 5), load(scratch, 6), load(scratch, 7)
    tile = _sums_and_differences(_sums_and_differences(_sums_and_differences(low + high)))
    for slot in range(TILE):
        store(scratch, slot, tile[slot])


@inlined
def _measure(state: Pointer, plan: Plan, scratch: Pointer, values: np.ndarray) -> None:
    rows, signs, qubits = address(plan.output_rows), address(plan.output_signs), len(values)
    for done in range(0, plan.vectors, FLUSH_EVERY * TILE):
        clear(scratch, TILE, TILE + qubits)
        for base in range(done, min(done + FLUSH_EVERY * TILE, plan.vectors), TILE):
            for slot in range(TILE):
                store(scratch, slot, load(state, base + slot) * load(state, base + slot))
            _walsh_transform(scratch)
            for wire in range(qubits):
                sign = load(signs, 2 * wire + parity(base & rows[wire]))
                add_to(scratch, TILE + wire, sign * load(scratch, rows[wire] & (TILE - 1)))
        for wire in range(qubits):
            values[wire] += total(load(scratch, TILE + wire))


@inlined
def _measure_adjoint(
    final: Pointer, state: Pointer, co: Pointer, plan: Plan, scratch: Pointer, cotangents: np.ndarray
) -> None:
    """co = sum_j cotangent_j Z_j final. The sweep undoes a copy, so that it can be run again."""
    rows, signs = address(plan.output_rows), address(plan.output_signs)
    for base in range(0, plan.vectors, TILE):
        clear(scratch, 0, TILE)
        for wire in range(len(cotangents)):
            sign = load(signs, 2 * wire + parity(base & rows[wire]))
            add_to(scratch, rows[wire] & (TILE - 1), sign * splat(state, cotangents[wire]))
        _walsh_transform(scratch)
        for slot in range(TILE):
            store(state, base + slot, load(final, base + slot))
            store(co, base + slot, load(final, base + slot) * load(scratch, slot))


@njit(cache=True, fastmath={"reassoc", "contract"})
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    result = 0.0
    for index in range(len(left)):
        result += np.float64(left[index]) * np.float64(right[index])
    return result


@inlined
def _prepare(row: np.ndarray, plan: Plan, amplitudes: np.ndarray) -> None:
    norm = math.sqrt(_dot(amplitudes, amplitudes))
    if norm == 0:  # no amplitudes, or a zero vector, which has no direction and is read as |0...0>
        filled = max(plan.start_vectors, 1)
        for vector in range(filled):
            store(address(row), vector, load(address(plan.start), 0))
        clear(address(row), filled, plan.vectors)
    else:
        scale = 1 / norm
        for index in range(len(amplitudes)):
            row[index] = amplitudes[index] * scale
        row[len(amplitudes) :] = 0


@inlined
def _prepare_adjoint(co: np.ndarray, amplitudes: np.ndarray, gradient: np.ndarray) -> None:
    squared_norm = _dot(amplitudes, amplitudes)
    if squared_norm == 0:
        gradient[:] = 0
        return
    along, scale = _dot(amplitudes, co) / squared_norm, 2 / math.sqrt(squared_norm)
    for index in range(len(amplitudes)):
        gradient[index] = (co[index] - along * amplitudes[index]) * scale


@kernel
def _forward(
    fields: tuple,
    layout: Layout,
    cosines: np.ndarray,
    sines: np.ndarray,
    amplitudes: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    plan = Plan(*fields)
    models, batch, qubits = layout[0], layout[1], len(plan.output_rows)
    values = np.zeros((models, batch, qubits), cosines.dtype)
    scratch = aligned(1, TILE + qubits, cosines)
    for model in range(models):
        for example in range(batch):
            sample = model * batch + example
            row = states[sample % len(states)]
            _prepare(row, plan, amplitudes[model, example])
            _evolve(
                address(row),
                plan,
                (layout, address(cosines), address(sines), sample, model),
                address(scratch),
            )
            _measure(address(row), plan, address(scratch), values[model, example])
    keep_alive(scratch)
    return values


@kernel
def _backward(
    fields: tuple,
    layout: Layout,
    cosines: np.ndarray,
    sines: np.ndarray,
    amplitudes: np.ndarray,
    finals: np.ndarray,
    cotangents: np.ndarray,
    of_amplitudes: bool,
) -> tuple[np.ndarray, np.ndarray]:
    plan = Plan(*fields)
    gradients = np.zeros_like(cosines)
    amplitude_gradients = np.empty((layout[0], layout[1], amplitudes.shape[2] * of_amplitudes), cosines.dtype)
    pair = aligned(2, plan.vectors + _SKEW, cosines)
    scratch = aligned(1, TILE, cosines)
    state, co = address(pair[0]), address(pair[1])
    for model in range(layout[0]):
        for example in range(layout[1]):
            sample = model * layout[1] + example
            _measure_adjoint(
                address(finals[sample]), state, co, plan, address(scratch), cotangents[model, example]
            )
            angles = layout, address(cosines), address(sines), sample, model
            _evolve_adjoint(state, co, plan, angles, address(scratch), address(gradients))
            if of_amplitudes:
                _prepare_adjoint(pair[1], amplitudes[model, example], amplitude_gradients[model, example])
    keep_alive((scratch, pair))
    return gradients, amplitude_gradients
