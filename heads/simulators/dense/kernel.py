"""Runs a plan: the start, the passes and the read-outs, for `plan.width` samples at a time.

Address a of the group's sample s is element `a * width + s` of the vector.
"""

import math
from functools import partial

import numpy as np

from qtlbench.heads.simulators.dense.plan import (
    CHECKPOINT,
    FIRST,
    NO_CHECKPOINT,
    STOP,
    TARGET,
    VECTORS,
    Plan,
)
from qtlbench.heads.simulators.dense.sweeps import (
    ALL_LANES,
    SCRATCH,
    SUM,
    Tables,
    apply_pass,
    measure_adjoint,
    measure_pass,
    undo_pass,
)
from qtlbench.heads.simulators.lanes import (
    Pointer,
    address,
    aligned,
    clear,
    inlined,
    keep_alive,
    kernel,
    lane_count,
    load,
    offset,
    splat,
    store,
    total,
)

SKEW = 5  # vectors between the vector and its adjoint, so that they use different cache sets


@partial(kernel, fastmath={"reassoc", "contract"})
def _dot(left: np.ndarray, right: np.ndarray, step: int) -> float:
    """Of `left` and every `step`th of `right`."""
    result, a, b = 0.0, address(left), address(right)
    for index in range(len(left)):
        result += np.float64(a[index]) * np.float64(b[index] if step == 1 else b[index * step])
    return result


@inlined
def _combine(target: Pointer, steps: tuple[int, int], a: Pointer, b: np.ndarray, factors: tuple) -> None:
    """target = factors . (a, b), with `steps` between the elements of the target and of a."""
    done = len(b) // lane_count(a) if steps == (1, 1) else 0
    for index in range(done):
        store(
            target,
            index,
            splat(a, factors[0]) * load(a, index) + splat(a, factors[1]) * load(address(b), index),
        )
    for index in range(done * lane_count(a), len(b)):
        target[index * steps[0]] = factors[0] * a[index * steps[1]] + factors[1] * b[index]


@inlined
def _copy(source: Pointer, target: Pointer, vectors: int) -> None:
    for index in range(vectors):
        store(target, index, load(source, index))


@inlined
def _lane(plan: Plan, first: int, like: Pointer) -> int:
    """Where a table has the group that starts at this sample."""
    return first % lane_count(like) if plan.width == 1 else ALL_LANES


@inlined
def _start(state: Pointer, plan: Plan, amplitudes: np.ndarray) -> None:
    clear(state, 0, plan.start_vectors)
    for sample in range(len(amplitudes)):
        given = amplitudes[sample]
        if norm := math.sqrt(_dot(given, given, 1)) if len(given) else 0.0:
            _combine(offset(state, sample), (plan.width, 1), address(given), given, (1 / norm, 0.0))
        else:  # no amplitudes, or a zero vector, which has no direction
            state[sample] = 1


@inlined
def _start_adjoint(co: np.ndarray, width: int, amplitudes: np.ndarray, gradients: np.ndarray) -> None:
    for sample in range(len(amplitudes)):
        given, found = amplitudes[sample], address(gradients[sample])
        squared = _dot(given, given, 1)
        along = _dot(given, co[sample:], width) / squared if squared else 0.0
        scale = 1 / math.sqrt(squared) if squared else 0.0
        _combine(found, (1, width), offset(address(co), sample), given, (scale, -along * scale))


@inlined
def _read(state: Pointer, plan: Plan, tables: Tables, values: np.ndarray) -> None:
    scratch = tables[2]
    for number in range(plan.changing, len(plan.passes)):
        step = address(plan.passes[number])
        measure_pass(state, step, tables)
        for index in range(step[FIRST], step[STOP]):
            output = plan.operations[index, TARGET]
            sums = offset(scratch, (SCRATCH * index + SUM) * lane_count(scratch))
            for sample in range(len(values)):
                values[sample, output] += total(load(sums, 0)) if plan.width == 1 else sums[sample]
    for sample in range(len(values)):
        for pick in range(len(plan.picks)):
            value = state[np.int64(plan.picks[pick, 0]) * plan.width + sample]
            values[sample, plan.picks[pick, 1]] += (
                plan.pick_factors[pick] * value * (value if plan.squares else 1)
            )


@inlined
def _read_adjoint(state: Pointer, co: Pointer, plan: Plan, tables: Tables, cotangents: np.ndarray) -> None:
    scratch = tables[2]
    clear(co, 0, plan.vectors)
    for number in range(plan.changing, len(plan.passes)):
        step = address(plan.passes[number])
        for index in range(step[FIRST], step[STOP]):
            output = plan.operations[index, TARGET]
            sums = offset(scratch, (SCRATCH * index + SUM) * lane_count(scratch))
            store(sums, 0, splat(sums, 2 * cotangents[0, output] if plan.width == 1 else 0))
            for sample in range(len(cotangents)):
                sums[sample] = 2 * cotangents[sample, output]
        measure_adjoint(state, co, step, tables)
    for sample in range(len(cotangents)):
        for pick in range(len(plan.picks)):
            at = np.int64(plan.picks[pick, 0]) * plan.width + sample
            slope = plan.pick_factors[pick] * (2 * state[at] if plan.squares else 1)
            co[at] += slope * cotangents[sample, plan.picks[pick, 1]]


@kernel
def forward(
    fields: tuple,
    angles: np.ndarray,
    amplitudes: np.ndarray,
    saved: np.ndarray,
    values: np.ndarray,
    skip: int,
) -> None:
    """Adds to `values` (samples, outputs). `saved` has a row for each group, or one for them all. The first
    `skip` samples of the table `angles` are passed over."""
    plan = Plan(*fields)
    scratch = aligned(1, SCRATCH * len(plan.operations), saved)
    tables = address(plan.operations), address(plan.tiles), address(scratch)
    for first in range(0, len(values), plan.width):
        state, live = address(saved[first // plan.width % len(saved)]), plan.start_vectors
        table, lane = address(angles[(skip + first) // lane_count(state)]), _lane(plan, skip + first, state)
        _start(state, plan, amplitudes[first : first + plan.width])
        for number in range(plan.changing):
            step = address(plan.passes[number])
            clear(state, live, step[VECTORS])
            live = step[VECTORS]
            if step[CHECKPOINT] != NO_CHECKPOINT:
                _copy(state, offset(state, step[CHECKPOINT] * lane_count(state)), live)
            apply_pass(state, step, tables, table, lane)
        _read(state, plan, tables, values[first : first + plan.width])
    keep_alive(scratch)


@kernel
def backward(
    fields: tuple,
    angles: np.ndarray,
    amplitudes: np.ndarray,
    saved: np.ndarray,
    cotangents: np.ndarray,
    skip: int,
    pair: np.ndarray,
    bars: np.ndarray,
    of_amplitudes: np.ndarray,
) -> None:
    """Adds the angles' gradients to the table `bars`. It undoes a copy, in `pair`, so it can run again."""
    plan = Plan(*fields)
    scratch = aligned(1, SCRATCH * len(plan.operations), saved)
    tables = address(plan.operations), address(plan.tiles), address(scratch)
    state, co = address(pair[0]), address(pair[1])
    for first in range(0, len(cotangents), plan.width):
        final, group = address(saved[first // plan.width]), (skip + first) // lane_count(state)
        table, lane, stop = address(angles[group]), _lane(plan, skip + first, state), first + plan.width
        _copy(final, state, plan.vectors)
        _read_adjoint(state, co, plan, tables, cotangents[first:stop])
        for number in range(plan.changing - 1, -1, -1):
            step = address(plan.passes[number])
            undo_pass(state, co, step, tables, table, address(bars[group]), lane)
            if step[CHECKPOINT] != NO_CHECKPOINT:
                _copy(offset(final, step[CHECKPOINT] * lane_count(state)), state, step[VECTORS])
        if amplitudes.shape[1]:
            _start_adjoint(pair[1], plan.width, amplitudes[first:stop], of_amplitudes[first:stop])
    keep_alive(scratch)
