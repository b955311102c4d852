"""The `mps` simulator: runs the programs of mps_plan.py with one sample in each SIMD lane."""

from typing import Any

import numpy as np

from qtlbench.heads.kernels.call import Call, Layout, borrow, position
from qtlbench.heads.kernels.mps_plan import Plan, plan_mps
from qtlbench.heads.kernels.mps_transfer import FIRST_COSINE, ONE
from qtlbench.heads.simulators.lanes import (
    REGISTER_BYTES,
    Pointer,
    Vector,
    add_to,
    address,
    aligned,
    clear,
    inlined,
    keep_alive,
    kernel,
    lane_count,
    load,
    splat,
    store,
)

_KEPT_BYTES = 2**28  # past this, the backward pass computes the environments again


def forward(call: Call, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    plan = plan_mps(call.circuit)
    groups = -(-call.layout[0] * call.layout[1] * call.angles.itemsize // REGISTER_BYTES)
    keep = keep and groups * plan.environment_vectors * REGISTER_BYTES < _KEPT_BYTES
    kept = borrow(groups if keep else 1, plan.environment_vectors, call.angles)
    return _forward(tuple(plan), call.layout, np.cos(call.angles), np.sin(call.angles), kept), kept


def backward(
    call: Call, kept: np.ndarray, cotangents: np.ndarray, of_amplitudes: bool
) -> tuple[np.ndarray, np.ndarray]:
    plan = plan_mps(call.circuit)
    adjoints = borrow(1, plan.environment_vectors, call.angles)
    trigonometry = np.cos(call.angles), np.sin(call.angles)
    return _backward(tuple(plan), call.layout, *trigonometry, kept, adjoints, cotangents), call.amplitudes


@inlined
def _signed(slots: Pointer, slot: int) -> Vector:
    return load(slots, abs(slot)) * splat(slots, 1 if slot > 0 else -1)


@inlined
def _positions(plan: Plan, wire: int, layout: Layout, first: int, lanes: int, at: np.ndarray) -> None:
    """Where each lane finds each angle of the wire. Lanes past the last sample repeat it."""
    for lane in range(lanes):
        sample = min(first + lane, layout[0] * layout[1] - 1)
        model = sample // layout[1]
        for angle in range(plan.wire_angles.shape[1]):
            at[angle, lane] = position(layout, sample, model, plan.wire_angles[wire, angle])


@inlined
def _transfer(plan: Plan, step: int, call: Any, first: int, environments: Pointer) -> None:
    """Fill the slots of one step."""
    layout, cosines, sines, slots, at = call
    program, wire, source = plan.programs[plan.steps[step, 0]], plan.steps[step, 1], plan.steps[step, 2]
    lanes, operands = lane_count(slots), address(plan.operands)
    store(slots, 0, splat(slots, 0))
    store(slots, ONE, splat(slots, 1))
    _positions(plan, wire, layout, first, lanes, at)
    for angle in range(program[0]):
        for lane in range(lanes):
            slots[(FIRST_COSINE + 2 * angle) * lanes + lane] = cosines[at[angle, lane]]
            slots[(FIRST_COSINE + 2 * angle + 1) * lanes + lane] = sines[at[angle, lane]]
    for entry in range(program[1]):
        store(slots, FIRST_COSINE + 2 * program[0] + entry, load(environments, source + entry))
    for row in range(program[3], program[4]):
        segment = plan.segments[row]
        p, q, offset = _signed(slots, segment[0]), _signed(slots, segment[1]), segment[2] - segment[3]
        for index in range(segment[3], segment[4]):
            a, b = operands[2 * index], operands[2 * index + 1]
            store(slots, offset + index, p * load(slots, a) + q * load(slots, b))


@inlined
def _transfer_adjoint(plan: Plan, step: int, slots: Pointer, bars: Pointer) -> None:
    """`bars` holds the gradient of each slot: of the results on entry, and of all on return."""
    program, operands = plan.programs[plan.steps[step, 0]], address(plan.operands)
    for row in range(program[4] - 1, program[3] - 1, -1):
        segment = plan.segments[row]
        p, q, offset = _signed(slots, segment[0]), _signed(slots, segment[1]), segment[2] - segment[3]
        p_bar = q_bar = splat(slots, 0)
        for index in range(segment[4] - 1, segment[3] - 1, -1):
            a, b, bar = operands[2 * index], operands[2 * index + 1], load(bars, offset + index)
            add_to(bars, a, p * bar)
            p_bar = p_bar + bar * load(slots, a)
            if segment[1]:
                add_to(bars, b, q * bar)
                q_bar = q_bar + bar * load(slots, b)
        add_to(bars, abs(segment[0]), p_bar * splat(slots, np.sign(segment[0])))
        add_to(bars, abs(segment[1]), q_bar * splat(slots, np.sign(segment[1])))


@inlined
def _sweep(plan: Plan, call: Any, first: int, environments: Pointer) -> None:
    slots, results = call[3], address(plan.results)
    store(environments, 0, splat(slots, 1))
    for step in range(len(plan.steps)):
        _transfer(plan, step, call, first, environments)
        program = plan.programs[plan.steps[step, 0]]
        offset = plan.steps[step, 3] - program[5]
        for result in range(program[5], program[6]):
            store(environments, offset + result, _signed(slots, results[result]))


@inlined
def _measured(plan: Plan, step: int) -> tuple[Any, int, int]:
    """The indices of a step's partners, and what to add to an index and to a partner to get their places."""
    program = plan.programs[plan.steps[step, 0]]
    stop = plan.steps[step, 3] + program[6] - program[5]
    return range(program[7], program[8]), stop - program[8], plan.steps[step, 4]


@inlined
def _workspace(plan: Plan, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slots = aligned(2, plan.programs[:, 2].max(), like)
    return slots, np.empty((plan.wire_angles.shape[1], lane_count(address(like))), np.uint64)


@kernel
def _forward(
    fields: tuple, layout: Layout, cosines: np.ndarray, sines: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    plan = Plan(*fields)
    samples, lanes, qubits = layout[0] * layout[1], lane_count(address(sines)), len(plan.wire_angles)
    values = np.zeros((samples, qubits), sines.dtype)
    workspace, at = _workspace(plan, sines)
    slots, partners = address(workspace), address(plan.partners)
    call = layout, address(cosines), address(sines), slots, at
    for first in range(0, samples, lanes):
        environments = address(kept[first // lanes % len(kept)])
        _sweep(plan, call, first, environments)
        for step in range(len(plan.steps)):
            indices, ours, theirs = _measured(plan, step)
            z = splat(slots, 0)
            for i in indices:
                z = z + load(environments, ours + i) * load(environments, theirs + partners[i])
            store(slots, 0, z)
            for lane in range(min(lanes, samples - first)):
                values[first + lane, plan.steps[step, 1]] += slots[lane]
    keep_alive(workspace)
    return values.reshape(layout[0], layout[1], qubits)


@kernel
def _backward(
    fields: tuple,
    layout: Layout,
    cosines: np.ndarray,
    sines: np.ndarray,
    kept: np.ndarray,
    adjoints: np.ndarray,
    cotangents: np.ndarray,
) -> np.ndarray:
    plan = Plan(*fields)
    samples, lanes, qubits = layout[0] * layout[1], lane_count(address(sines)), len(plan.wire_angles)
    gradients = np.zeros_like(sines)
    workspace, at = _workspace(plan, sines)
    slots, bars, environment_bars = address(workspace[0]), address(workspace[1]), address(adjoints)
    partners, results, weights = address(plan.partners), address(plan.results), address(cotangents)
    call = layout, address(cosines), address(sines), slots, at
    for first in range(0, samples, lanes):
        environments = address(kept[first // lanes % len(kept)])
        if len(kept) * lanes < samples:
            _sweep(plan, call, first, environments)
        used = min(lanes, samples - first)
        clear(environment_bars, 0, plan.environment_vectors)
        for step in range(len(plan.steps)):
            for lane in range(lanes):
                bars[lane] = weights[(first + lane) * qubits + plan.steps[step, 1]] if lane < used else 0
            weight = load(bars, 0)
            indices, ours, theirs = _measured(plan, step)
            for i in indices:
                a, b = ours + i, theirs + partners[i]
                add_to(environment_bars, a, weight * load(environments, b))
                add_to(environment_bars, b, weight * load(environments, a))
        for step in range(len(plan.steps) - 1, -1, -1):
            program = plan.programs[plan.steps[step, 0]]
            _transfer(plan, step, call, first, environments)
            clear(bars, 0, program[2])
            offset = plan.steps[step, 3] - program[5]
            for result in range(program[5], program[6]):
                bar = load(environment_bars, offset + result)
                add_to(bars, abs(results[result]), bar * splat(bars, 1 if results[result] > 0 else -1))
            _transfer_adjoint(plan, step, slots, bars)
            for entry in range(program[1]):
                bar = load(bars, FIRST_COSINE + 2 * program[0] + entry)
                add_to(environment_bars, plan.steps[step, 2] + entry, bar)
            for angle in range(program[0]):
                cosine, sine = FIRST_COSINE + 2 * angle, FIRST_COSINE + 2 * angle + 1
                store(
                    bars, 0, load(bars, sine) * load(slots, cosine) - load(bars, cosine) * load(slots, sine)
                )
                for lane in range(used):
                    gradients[at[angle, lane]] += bars[lane]
    keep_alive(workspace)
    return gradients
