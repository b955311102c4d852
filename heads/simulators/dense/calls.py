"""A call of `statevector` or `density`: from inputs and weights to the kernel's arrays, and back."""

from functools import lru_cache
from typing import Any

import numpy as np

from qtlbench.heads.simulators.dense import kernel
from qtlbench.heads.simulators.dense.plan import Plan, plan_program
from qtlbench.heads.simulators.dense.program import TURN, Program
from qtlbench.heads.simulators.formulas import Formulas
from qtlbench.heads.simulators.interface import KEPT_BYTES
from qtlbench.heads.simulators.lanes import REGISTER_BYTES, borrow

_MOST_VECTORS_ACROSS = 2**12  # with a sample in each lane; longer vectors would leave the second cache
_MOST_AMPLITUDES_ACROSS = 2**8  # they are put into the lanes one at a time
_PASS_OVERHEAD = 10  # as many vectors cost as much as setting a pass up


class DenseKernel:
    def __init__(self, program: Program) -> None:
        self.program, self.outputs = program, program.circuit.outputs
        self.slots = list(dict.fromkeys(op.target for op in program.operations if op.kind == TURN))
        self.angles, self.start = Formulas(program.circuit, self.slots), _Start(program)
        self.plans: dict[tuple[int, int], tuple[Plan, tuple]] = {}

    def _plan(self, samples: int, dtype: np.dtype) -> tuple[Plan, tuple]:
        """The lanes hold samples while the vector is short and there are enough of them, and else addresses.

        It comes as a plain tuple too, whose type numba finds much faster."""
        lanes, size = REGISTER_BYTES // dtype.itemsize, 1 << self.program.bits
        across = -(-samples // lanes) * (size + _PASS_OVERHEAD) <= samples * (size / lanes + _PASS_OVERHEAD)
        fits = size <= _MOST_VECTORS_ACROSS and len(self.start.slots) <= _MOST_AMPLITUDES_ACROSS
        key = dtype.itemsize, lanes if across and fits else 1
        if key not in self.plans:
            plan = plan_program(self.program, self.slots, dtype, key[1])
            self.plans[key] = plan, tuple(plan)
        return self.plans[key]

    def forward(self, inputs: np.ndarray, weights: np.ndarray, keep: bool) -> tuple[np.ndarray, Any]:
        models, batch, _ = inputs.shape
        plan, fields = self._plan(models * batch, inputs.dtype)
        rows = -(-models * batch // plan.width)
        too_large = self.program.is_density and rows * plan.saved_vectors * REGISTER_BYTES > KEPT_BYTES
        saved = borrow(rows if keep and not too_large else 1, plan.saved_vectors, inputs)
        angles, (amplitudes, start) = self.angles.table(inputs, weights, 0.5), self.start.of(inputs, weights)
        values = np.zeros((models * batch, self.outputs), inputs.dtype)
        kernel.forward(fields, angles, start, saved, values, 0)
        return values.reshape(models, batch, self.outputs), (
            angles,
            amplitudes,
            start,
            saved,
        ) if keep else None

    def backward(
        self, inputs: np.ndarray, weights: np.ndarray, kept: Any, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        angles, amplitudes, start, saved = kept
        plan, fields = self._plan(len(start), inputs.dtype)
        pair, of_start = borrow(2, plan.vectors + kernel.SKEW, inputs), np.empty_like(start)
        bars = np.zeros((len(angles), angles.shape[1] // 2), inputs.dtype)
        cotangents = cotangents.reshape(len(start), self.outputs)
        if len(saved) * plan.width >= len(start):
            kernel.backward(fields, angles, start, saved, cotangents, 0, pair, bars, of_start)
        else:
            for first in range(0, len(start), plan.width):
                group = slice(first, first + plan.width)
                given = fields, angles, start[group], saved
                kernel.forward(*given, np.zeros_like(cotangents[group]), first)
                kernel.backward(*given, cotangents[group], first, pair, bars, of_start[group])
        of_inputs, of_weights = self.start.gradients(inputs, weights, amplitudes, of_start)
        return of_inputs, of_weights + self.angles.gradients(inputs, weights, bars, of_inputs)


@lru_cache(maxsize=64)
def kernel_of(program: Program) -> DenseKernel:
    return DenseKernel(program)


class _Start:
    """Each sample's amplitudes, and the start of the vector that they give, which the kernel normalises."""

    def __init__(self, program: Program) -> None:
        circuit, self.is_density = program.circuit, program.is_density
        self.slots, self.wires = (
            (circuit.start.slots, len(circuit.start.wires)) if circuit.start else (range(0), 0)
        )
        self.formulas = Formulas(circuit, self.slots) if self.slots.stop > circuit.inputs else None

    def of(self, inputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        samples, size = inputs.shape[0] * inputs.shape[1], len(self.slots)
        if self.formulas:
            table = self.formulas.table(inputs, weights, 0.0).reshape(
                -1, size, REGISTER_BYTES // inputs.itemsize
            )
            amplitudes = table.mT.reshape(-1, size)[:samples]
        else:
            amplitudes = inputs[..., self.slots.start : self.slots.stop].reshape(samples, size)
        amplitudes = np.ascontiguousarray(amplitudes)
        if not (self.is_density and size):
            return amplitudes, amplitudes
        state, partners, signs = self._pure(amplitudes)
        return amplitudes, ((state[:, None] * state[:, partners]) @ signs).reshape(samples, signs.size)

    def _pure(self, amplitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A real state's coefficient of X^x Z^z is the sum over j of state[j] state[j ^ x] signs[j, z]."""
        state = np.pad(amplitudes / _norms(amplitudes), ((0, 0), (0, 2**self.wires - amplitudes.shape[1])))
        state[:, 0] += ~state.any(axis=1)
        index = np.arange(2**self.wires)
        signs = 1 - 2 * (np.bitwise_count(index[:, None] & index) % 2).astype(state.dtype)
        return state, index[:, None] ^ index, signs

    def gradients(
        self, inputs: np.ndarray, weights: np.ndarray, amplitudes: np.ndarray, found: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | int]:
        """Of the inputs and the weights, from the gradient `found` of the start."""
        if not (size := len(self.slots)):
            return np.zeros(inputs.shape, inputs.dtype), 0
        if self.is_density:
            state, partners, signs = self._pure(amplitudes)
            of_products = found.reshape(-1, *signs.shape) @ signs
            both = of_products + np.take_along_axis(of_products, partners[None], axis=2)
            found = (both * state[:, partners]).sum(axis=1)[:, :size] / _norms(amplitudes)
        if self.slots == range(inputs.shape[2]):
            return found.reshape(inputs.shape), 0
        of_inputs, lanes = np.zeros_like(inputs), REGISTER_BYTES // inputs.itemsize
        if not self.formulas:
            of_inputs[..., self.slots.start : self.slots.stop] = found.reshape(*inputs.shape[:2], size)
            return of_inputs, 0
        table = np.pad(found, ((0, -len(found) % lanes), (0, 0))).reshape(-1, lanes, size).mT
        bars = np.ascontiguousarray(table).reshape(-1, size * lanes)
        return of_inputs, self.formulas.gradients(inputs, weights, bars, of_inputs)


def _norms(amplitudes: np.ndarray) -> np.ndarray:
    """Infinite for a zero vector, which so has no gradient."""
    norms = np.linalg.norm(amplitudes, axis=1, keepdims=True)
    return np.where(norms == 0, np.inf, norms).astype(amplitudes.dtype)
