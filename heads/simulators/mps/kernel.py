"""Runs the programs of plan.py with one sample in each SIMD lane."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from qtlbench.heads.circuits.description import Circuit
from qtlbench.heads.simulators.formulas import Formulas
from qtlbench.heads.simulators.interface import KEPT_BYTES
from qtlbench.heads.simulators.lanes import (
    REGISTER_BYTES,
    Pointer,
    Vector,
    add_to,
    address,
    aligned,
    borrow,
    clear,
    inlined,
    keep_alive,
    kernel,
    lane_count,
    load,
    splat,
    store,
)
from qtlbench.heads.simulators.mps.chain import chain_of, strings_of
from qtlbench.heads.simulators.mps.plan import (
    ANGLES,
    CONSTANTS,
    DESTINATION,
    INPUTS,
    OPPOSITE,
    PARTNERS,
    PROGRAM,
    RESULTS,
    SEGMENTS,
    SLOTS,
    SOURCE,
    STRING,
    WIRE,
    Plan,
    plan_chain,
)
from qtlbench.heads.simulators.mps.transfer import FIRST_COSINE, ONE


class ChainKernel:
    def __init__(self, circuit: Circuit) -> None:
        chain, strings = chain_of(circuit), strings_of(circuit)
        slots = list(dict.fromkeys(slot for own in chain.angles for slot in own))
        self.angles, self.plan = Formulas(circuit, slots), plan_chain(chain, list(strings), slots)
        self.strings, self.outputs = len(strings), circuit.outputs
        self.mixing = None  # from the strings to the outputs, unless those are the same
        if list(strings.values()) != [{output: 1} for output in range(circuit.outputs)]:
            entries = [
                (factor, row, n) for n, own in enumerate(strings.values()) for row, factor in own.items()
            ]
            factors, *places = zip(*entries, strict=True)
            self.mixing = coo_array((factors, places), (self.outputs, self.strings)).tocsr()

    def forward(self, inputs: np.ndarray, weights: np.ndarray, keep: bool) -> tuple[np.ndarray, Any]:
        angles, vectors = self.angles.table(inputs, weights, 1.0), self.plan.environment_vectors
        kept = borrow(
            len(angles) if keep and len(angles) * vectors * REGISTER_BYTES < KEPT_BYTES else 1,
            vectors,
            inputs,
        )
        values = np.zeros((inputs.shape[0] * inputs.shape[1], self.strings), inputs.dtype)
        _forward(tuple(self.plan), angles, kept, values)
        if self.mixing is not None:
            values = (values @ self.mixing.T).astype(inputs.dtype, order="C")
        return values.reshape(*inputs.shape[:2], self.outputs), (angles, kept) if keep else None

    def backward(
        self, inputs: np.ndarray, weights: np.ndarray, kept: Any, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        angles, environments = kept
        cotangents = cotangents.reshape(-1, self.outputs)
        if self.mixing is not None:
            cotangents = (cotangents @ self.mixing).astype(inputs.dtype, order="C")
        adjoints = borrow(1, self.plan.environment_vectors, inputs)
        bars = np.zeros((len(angles), angles.shape[1] // 2), inputs.dtype)
        _backward(tuple(self.plan), angles, environments, adjoints, cotangents, bars)
        of_inputs = np.zeros_like(inputs)
        return of_inputs, self.angles.gradients(inputs, weights, bars, of_inputs)


@lru_cache(maxsize=16)
def kernel_of(circuit: Circuit) -> ChainKernel:
    return ChainKernel(circuit)


@inlined
def _signed(slots: Pointer, slot: int) -> Vector:
    return load(slots, abs(slot)) * splat(slots, 1 if slot > 0 else -1)


@inlined
def _first_input(program: Pointer) -> int:
    return FIRST_COSINE + 2 * program[ANGLES] + program[CONSTANTS + 1] - program[CONSTANTS]


@inlined
def _transfer(plan: Plan, step: Pointer, angles: Pointer, slots: Pointer, environments: Pointer) -> None:
    """Fill the slots of one step."""
    program, operands = address(plan.programs[step[PROGRAM]]), address(plan.operands)
    store(slots, 0, splat(slots, 0))
    store(slots, ONE, splat(slots, 1))
    for angle in range(program[ANGLES]):
        entry = 2 * plan.wire_angles[step[WIRE], angle]
        store(slots, FIRST_COSINE + 2 * angle, load(angles, entry))
        store(slots, FIRST_COSINE + 2 * angle + 1, load(angles, entry + 1))
    first = _first_input(program)
    for index in range(program[CONSTANTS], program[CONSTANTS + 1]):
        store(slots, first - program[CONSTANTS + 1] + index, splat(slots, plan.constants[index]))
    for entry in range(program[INPUTS]):
        store(slots, first + entry, load(environments, step[SOURCE] + entry))
    for row in range(program[SEGMENTS], program[SEGMENTS + 1]):
        segment = plan.segments[row]
        p, q, offset = _signed(slots, segment[0]), _signed(slots, segment[1]), segment[2] - segment[3]
        for index in range(segment[3], segment[4]):
            a, b = operands[2 * index], operands[2 * index + 1]
            store(slots, offset + index, p * load(slots, a) + q * load(slots, b))


@inlined
def _transfer_adjoint(plan: Plan, program: Pointer, slots: Pointer, bars: Pointer) -> None:
    """`bars` holds the gradient of each slot: of the results on entry, and of all on return."""
    operands = address(plan.operands)
    for row in range(program[SEGMENTS + 1] - 1, program[SEGMENTS] - 1, -1):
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
def _sweep(plan: Plan, angles: Pointer, slots: Pointer, environments: Pointer) -> None:
    store(environments, 0, splat(slots, 1))
    results = address(plan.results)
    for number in range(len(plan.steps)):
        step = address(plan.steps[number])
        _transfer(plan, step, angles, slots, environments)
        program = address(plan.programs[step[PROGRAM]])
        offset = step[DESTINATION] - program[RESULTS]
        for result in range(program[RESULTS], program[RESULTS + 1]):
            store(environments, offset + result, _signed(slots, results[result]))


@inlined
def _measured(plan: Plan, step: Pointer) -> tuple[Any, int]:
    """The indices of a step's partners, and what to add to an index to get its own place."""
    program = address(plan.programs[step[PROGRAM]])
    stop = step[DESTINATION] + program[RESULTS + 1] - program[RESULTS]
    return range(program[PARTNERS], program[PARTNERS + 1]), stop - program[PARTNERS + 1]


@kernel
def _forward(fields: tuple, angles: np.ndarray, kept: np.ndarray, values: np.ndarray) -> None:
    plan = Plan(*fields)
    workspace = aligned(2, plan.programs[:, SLOTS].max(), kept)
    slots, partners, lanes = address(workspace), address(plan.partners), lane_count(address(kept))
    for group in range(len(angles)):
        environments = address(kept[group % len(kept)])
        _sweep(plan, address(angles[group]), slots, environments)
        for number in range(len(plan.steps)):
            step = address(plan.steps[number])
            indices, ours = _measured(plan, step)
            z = splat(slots, 0)
            for i in indices:
                z = z + load(environments, ours + i) * load(environments, step[OPPOSITE] + partners[i])
            store(slots, 0, z)
            for lane in range(min(lanes, len(values) - group * lanes) if len(indices) else 0):
                values[group * lanes + lane, step[STRING]] = slots[lane]
    keep_alive(workspace)


@kernel
def _backward(
    fields: tuple,
    angles: np.ndarray,
    kept: np.ndarray,
    adjoints: np.ndarray,
    cotangents: np.ndarray,
    of_angles: np.ndarray,
) -> None:
    plan = Plan(*fields)
    workspace = aligned(2, plan.programs[:, SLOTS].max(), kept)
    slots, bars, environment_bars = address(workspace[0]), address(workspace[1]), address(adjoints)
    partners, results, lanes = address(plan.partners), address(plan.results), lane_count(slots)
    for group in range(len(angles)):
        environments, table = address(kept[group % len(kept)]), address(angles[group])
        if len(kept) < len(angles):
            _sweep(plan, table, slots, environments)
        clear(environment_bars, 0, plan.environment_vectors)
        for number in range(len(plan.steps)):
            step = address(plan.steps[number])
            clear(bars, 0, 1)
            for lane in range(min(lanes, len(cotangents) - group * lanes)):
                bars[lane] = cotangents[group * lanes + lane, step[STRING]]
            weight, (indices, ours) = load(bars, 0), _measured(plan, step)
            for i in indices:
                a, b = ours + i, step[OPPOSITE] + partners[i]
                add_to(environment_bars, a, weight * load(environments, b))
                add_to(environment_bars, b, weight * load(environments, a))
        for number in range(len(plan.steps) - 1, -1, -1):
            step = address(plan.steps[number])
            program = address(plan.programs[step[PROGRAM]])
            _transfer(plan, step, table, slots, environments)
            clear(bars, 0, program[SLOTS])
            offset, first = step[DESTINATION] - program[RESULTS], _first_input(program)
            for result in range(program[RESULTS], program[RESULTS + 1]):
                bar = load(environment_bars, offset + result)
                add_to(bars, abs(results[result]), bar * splat(bars, 1 if results[result] > 0 else -1))
            _transfer_adjoint(plan, program, slots, bars)
            for entry in range(program[INPUTS]):
                add_to(environment_bars, step[SOURCE] + entry, load(bars, first + entry))
            for angle in range(program[ANGLES]):
                cosine, sine = FIRST_COSINE + 2 * angle, FIRST_COSINE + 2 * angle + 1
                turned = load(bars, sine) * load(slots, cosine) - load(bars, cosine) * load(slots, sine)
                add_to(address(of_angles[group]), plan.wire_angles[step[WIRE], angle], turned)
    keep_alive(workspace)
