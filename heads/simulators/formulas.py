"""A circuit's formulas and their gradients, with one sample in each SIMD lane.

Simulators read and write *tables*, of shape (groups of samples, entries x lanes).
"""

import math
from collections.abc import Sequence

import numpy as np

from qtlbench.heads.circuits.description import Circuit, Formula
from qtlbench.heads.simulators.lanes import (
    REGISTER_BYTES,
    Pointer,
    Vector,
    add_to,
    address,
    aligned,
    borrow,
    clear,
    increase,
    inlined,
    keep_alive,
    kernel,
    lane_count,
    load,
    nearest,
    njit,
    splat,
    store,
    total,
)

_NAMES = (
    "affine", "multiply", "divide", "where", "less", "equal", "power", "atan2", "sin", "cos", "tanh", "asin",
    "acos", "exp", "log", "erf", "floor", "atan", "sqrt", "detach",
)  # fmt: skip
(
    AFFINE, MULTIPLY, DIVIDE, WHERE, LESS, EQUAL, POWER, ATAN2, SIN, COS, TANH, ASIN,
    ACOS, EXP, LOG, ERF, FLOOR, ATAN, SQRT, DETACH,
) = range(len(_NAMES))  # fmt: skip

# Taylor's series of cos(r) and sin(r) / r in r^2, which float32 needs only the first 7 terms of.
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(12))
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(12))
# pi in parts whose products with a whole number are exact.
_PI = (3.140625, 9.67502593994140625e-4, 1.509957990978376432e-7)


class Formulas:
    """What some slots of a circuit depend on, renumbered: zero, the inputs, the weights, the formulas."""

    def __init__(self, circuit: Circuit, wanted: Sequence[int]) -> None:
        given = circuit.inputs + circuit.weights
        needed = set(wanted)
        for slot in reversed(range(given, given + len(circuit.formulas))):
            if slot in needed:
                needed.update(circuit.formulas[slot - given].operands)
        slots = sorted(needed)
        number = {slot: place for place, slot in enumerate(slots, 1)}
        formulas = [circuit.formulas[slot - given] for slot in slots if slot >= given]
        steps = [(_code(f), *[*(number[slot] for slot in f.operands), 0, 0, 0][:3]) for f in formulas]
        self.count = len(wanted)
        self._program = (
            np.array([slot for slot in slots if slot < circuit.inputs], np.uint32),
            np.array([slot - circuit.inputs for slot in slots if circuit.inputs <= slot < given], np.uint32),
            np.array(steps, np.int64).reshape(-1, 4),
            np.array([_affine(formula) or (0, 0, 0) for formula in formulas], np.float64).reshape(-1, 3),
            np.array([number[slot] for slot in wanted], np.uint32),
        )

    def table(self, inputs: np.ndarray, weights: np.ndarray, factor: float) -> np.ndarray:
        """The cosine and the sine of `factor` times each wanted slot. With a factor of 0, the slot itself."""
        groups = -(-inputs.shape[0] * inputs.shape[1] * inputs.itemsize // REGISTER_BYTES)
        table = borrow(groups, self.count * (2 if factor else 1), inputs)
        _forward(*self._program, inputs, weights, factor, table)
        return table

    def gradients(
        self, inputs: np.ndarray, weights: np.ndarray, bars: np.ndarray, of_inputs: np.ndarray
    ) -> np.ndarray:
        """From the table of the wanted slots' gradients: adds to the inputs', and gives the weights'."""
        return _backward(*self._program, inputs, weights, bars, of_inputs)


def _affine(formula: Formula) -> tuple[float, float, float] | None:
    """A constant, and the factors of a and b."""
    k = formula.k
    forms = {"constant": (k, 0, 0), "scale": (0, k, 0), "shift": (k, 1, 0), "add": (0, 1, 1)}
    return (forms | {"subtract": (0, 1, -1)}).get(formula.operation)


def _code(formula: Formula) -> int:
    return AFFINE if _affine(formula) else _NAMES.index(formula.operation)


@njit(error_model="numpy")
def _apply(code: int, a: float, b: float, c: float) -> tuple[float, float, float, float]:
    """The value, and its derivatives by a, b and c."""
    if code == WHERE:
        return (b, 0.0, 1.0, 0.0) if a else (c, 0.0, 0.0, 1.0)
    by_a = by_b = 0.0
    if code == DIVIDE:
        value, by_a, by_b = a / b, 1 / b, -a / b / b
    elif code == POWER:
        value = a**b
        by_a, by_b = b * a ** (b - 1) if b else 0.0, value * math.log(a) if a else 0.0
    elif code == ATAN2:
        value = math.atan2(a, b)
        if a or b:
            by_a, by_b = b / (a * a + b * b), -a / (a * a + b * b)
    elif code == SIN:
        value, by_a = math.sin(a), math.cos(a)
    elif code == COS:
        value, by_a = math.cos(a), -math.sin(a)
    elif code == TANH:
        value = math.tanh(a)
        by_a = 1 - value * value
    elif code == ASIN:
        value, by_a = math.asin(a), 1 / math.sqrt(1 - a * a)
    elif code == ACOS:
        value, by_a = math.acos(a), -1 / math.sqrt(1 - a * a)
    elif code == ATAN:
        value, by_a = math.atan(a), 1 / (1 + a * a)
    elif code == EXP:
        value = by_a = math.exp(a)
    elif code == LOG:
        value, by_a = math.log(a), 1 / a
    elif code == SQRT:
        value, by_a = math.sqrt(a), 0.5 / math.sqrt(a)
    elif code == ERF:
        value, by_a = math.erf(a), 2 / math.sqrt(math.pi) * math.exp(-a * a)
    elif code == FLOOR:
        value = np.floor(a)
    elif code == DETACH:
        value = a
    else:
        value = 1.0 if (a < b if code == LESS else a == b) else 0.0
    return value, by_a, by_b, 0.0


@inlined
def _in_lane(slots: Pointer, step: Pointer, lane: int) -> tuple[float, float, float, float]:
    lanes = lane_count(slots)
    a, b, c = slots[step[1] * lanes + lane], slots[step[2] * lanes + lane], slots[step[3] * lanes + lane]
    return _apply(step[0], np.float64(a), np.float64(b), np.float64(c))


@inlined
def _cosine_and_sine(like: Pointer, angle: Vector) -> tuple[Vector, Vector]:
    turns = nearest(angle * splat(like, 1 / math.pi))
    for part in _PI:
        angle = angle - turns * splat(like, part)
    odd = turns - splat(like, 2) * nearest(turns * splat(like, 0.5))
    sign, square = splat(like, 1) - splat(like, 2) * odd * odd, angle * angle
    cosine = sine = splat(like, 0)
    for n in range(6 if lane_count(like) * 4 == REGISTER_BYTES else 11, -1, -1):
        cosine, sine = cosine * square + splat(like, _COSINE[n]), sine * square + splat(like, _SINE[n])
    return sign * cosine, sign * angle * sine


@inlined
def _gather(
    slots: Pointer, first: int, columns: np.ndarray, rows: np.ndarray, start: int, every: int
) -> None:
    """Lane l takes row (start + l) // every. Lanes past the last row repeat it."""
    lanes, source, last = lane_count(slots), address(rows), len(rows) - 1
    if start // every == min((start + lanes - 1) // every, last):
        row = start // every * rows.shape[1]
        for place in range(len(columns)):
            store(slots, first + place, splat(slots, source[row + columns[place]]))
        return
    for lane in range(lanes):
        row = min((start + lane) // every, last) * rows.shape[1]
        for place in range(len(columns)):
            slots[(first + place) * lanes + lane] = source[row + columns[place]]


@inlined
def _scatter(
    bars: Pointer, first: int, columns: np.ndarray, rows: np.ndarray, start: int, every: int
) -> None:
    """The adjoint of `_gather`."""
    lanes, target = lane_count(bars), address(rows)
    if start // every == (start + lanes - 1) // every:
        row = start // every * rows.shape[1]
        for place in range(len(columns)):
            target[row + columns[place]] += total(load(bars, first + place))
        return
    for lane in range(min(lanes, len(rows) * every - start)):
        row = (start + lane) // every * rows.shape[1]
        for place in range(len(columns)):
            target[row + columns[place]] += bars[(first + place) * lanes + lane]


@inlined
def _evaluate(slots: Pointer, program: tuple, inputs: np.ndarray, weights: np.ndarray, start: int) -> None:
    read_inputs, read_weights, steps, factors = program
    store(slots, 0, splat(slots, 0))
    _gather(slots, 1, read_inputs, inputs, start, 1)
    _gather(slots, 1 + len(read_inputs), read_weights, weights, start, len(inputs) // len(weights))
    first = 1 + len(read_inputs) + len(read_weights)
    for index in range(len(steps)):
        step, k = address(steps[index]), address(factors[index])
        a, b = load(slots, step[1]), load(slots, step[2])
        if step[0] == AFFINE:
            store(slots, first + index, splat(slots, k[0]) + splat(slots, k[1]) * a + splat(slots, k[2]) * b)
        elif step[0] == MULTIPLY:
            store(slots, first + index, a * b)
        else:
            for lane in range(lane_count(slots)):
                slots[(first + index) * lane_count(slots) + lane] = _in_lane(slots, step, lane)[0]


@inlined
def _pull_back(slots: Pointer, bars: Pointer, steps: np.ndarray, factors: np.ndarray, first: int) -> None:
    lanes = lane_count(slots)
    for index in range(len(steps) - 1, -1, -1):
        step, k, bar = address(steps[index]), address(factors[index]), load(bars, first + index)
        if step[0] == AFFINE:
            add_to(bars, step[1], splat(bars, k[1]) * bar)
            add_to(bars, step[2], splat(bars, k[2]) * bar)
        elif step[0] == MULTIPLY:
            add_to(bars, step[1], load(slots, step[2]) * bar)
            add_to(bars, step[2], load(slots, step[1]) * bar)
        else:
            for lane in range(lanes):
                own, derivatives = bars[(first + index) * lanes + lane], _in_lane(slots, step, lane)
                for operand in range(1, 4):
                    if own != 0:  # an unused branch may have no finite derivative
                        increase(bars, step[operand] * lanes + lane, own * derivatives[operand])


@kernel
def _forward(
    read_inputs: np.ndarray,
    read_weights: np.ndarray,
    steps: np.ndarray,
    factors: np.ndarray,
    wanted: np.ndarray,
    inputs: np.ndarray,
    weights: np.ndarray,
    factor: float,
    table: np.ndarray,
) -> None:
    memory = aligned(1, 1 + len(read_inputs) + len(read_weights) + len(steps), weights)
    slots, rows = address(memory), inputs.reshape(inputs.shape[0] * inputs.shape[1], inputs.shape[2])
    for group in range(len(table)):
        _evaluate(
            slots, (read_inputs, read_weights, steps, factors), rows, weights, group * lane_count(slots)
        )
        entries = address(table[group])
        for place in range(len(wanted)):
            if factor:
                cosine, sine = _cosine_and_sine(slots, splat(slots, factor) * load(slots, wanted[place]))
                store(entries, 2 * place, cosine)
                store(entries, 2 * place + 1, sine)
            else:
                store(entries, place, load(slots, wanted[place]))
    keep_alive(memory)


@kernel
def _backward(
    read_inputs: np.ndarray,
    read_weights: np.ndarray,
    steps: np.ndarray,
    factors: np.ndarray,
    wanted: np.ndarray,
    inputs: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    of_inputs: np.ndarray,
) -> np.ndarray:
    first = 1 + len(read_inputs) + len(read_weights)
    memory = aligned(2, first + len(steps), weights)
    slots, bars = address(memory[0]), address(memory[1])
    rows = inputs.reshape(inputs.shape[0] * inputs.shape[1], inputs.shape[2])
    of_rows, of_weights = of_inputs.reshape(rows.shape), np.zeros(weights.shape, rows.dtype)
    for group in range(len(table)):
        start = group * lane_count(slots)
        clear(bars, 0, first + len(steps))
        for place in range(len(wanted)):
            add_to(bars, wanted[place], load(address(table[group]), place))
        if len(steps):
            _evaluate(slots, (read_inputs, read_weights, steps, factors), rows, weights, start)
            _pull_back(slots, bars, steps, factors, first)
        _scatter(bars, 1, read_inputs, of_rows, start, 1)
        _scatter(bars, 1 + len(read_inputs), read_weights, of_weights, start, inputs.shape[1])
    keep_alive(memory)
    return of_weights
