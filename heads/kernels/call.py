"""What a simulator is given. Each has two functions:

forward(call, keep) -> values (models, batch, qubits), and an array to keep for the gradients
backward(call, kept, cotangents, of_amplitudes) -> gradients of the angles and of the amplitudes
"""

import weakref
from typing import NamedTuple

import numpy as np

from qtlbench.heads.circuits.ansatzes import Circuit
from qtlbench.heads.simulators.lanes import REGISTER_BYTES, aligned, inlined

Layout = tuple[int, int, int, int]  # models, batch, input angles a sample, weights a model


class Call(NamedTuple):
    circuit: Circuit
    layout: Layout
    angles: np.ndarray  # flat: every sample's input angles, then every model's weights
    amplitudes: np.ndarray  # (models, batch, k); k is 0 with angle encoding


@inlined
def position(layout: Layout, sample: int, model: int, angle: int) -> int:
    """Where one of the circuit's angles is in `Call.angles`."""
    models, batch, inputs, weights = layout
    if angle < inputs:
        return sample * inputs + angle
    return models * batch * inputs + model * weights + angle - inputs


# Large blocks come from the system as fresh pages, whose faults cost as much as the simulation.
_RECYCLED_BYTES = range(2**17, 2**28)
_MOST_SPARES = 3
_spare: dict[tuple, np.ndarray] = {}


def borrow(rows: int, vectors: int, like: np.ndarray) -> np.ndarray:
    """Uninitialised aligned rows, whose memory serves a later call once nothing refers to them."""
    if rows * vectors * REGISTER_BYTES not in _RECYCLED_BYTES:
        return aligned(rows, vectors, like)
    key = rows, vectors, like.dtype
    memory = _spare.pop(key, None)
    if memory is None:
        if len(_spare) >= _MOST_SPARES:
            _spare.clear()
        memory = aligned(rows, vectors, like)
    loan = memory.view()
    weakref.finalize(loan, _spare.__setitem__, key, memory)
    return loan
