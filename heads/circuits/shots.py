"""A circuit's outputs as estimated from a finite number of shots. Imports no torch.

Read-outs that commute are estimated from the same shots, so their errors are correlated as on hardware.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import pi
from typing import NamedTuple

import numpy as np

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.description import Circuit, Probabilities
from qtlbench.heads.simulators.choice import choose
from qtlbench.heads.simulators.dense.frame import Frame, Pauli, Rewriter, odd

MAX_WIRES, MAX_NOISY_WIRES = 20, 12  # shots are drawn from the probabilities of all the outcomes
_VALUES = 2**22  # probabilities that are held at once


class Setting(NamedTuple):
    """One way of measuring the circuit, and what is estimated from its outcomes."""

    circuit: Circuit  # reads the probabilities of `wires`
    wires: tuple[int, ...]
    parities: list[tuple[int, float, int]]  # an output gains: a coefficient times the parity of these bits
    histograms: list[tuple[int, tuple[int, ...]]]  # from this output on: the frequencies of these wires


@lru_cache(maxsize=64)
def settings(circuit: Circuit) -> list[Setting]:
    """The first setting is along Z. Each other string joins the first with which it commutes."""
    histograms, strings, frame = [], [], Frame(circuit.qubits)
    for output, readout in circuit.numbered_readouts():
        if isinstance(readout, Probabilities):
            histograms.append((output, readout.wires))
        else:
            strings += [(output, t.coefficient, frame.string(t.paulis, t.wires)) for t in readout.terms]
    along_z = [string for string in strings if not string[2].x]
    groups: list[list[tuple[int, float, Pauli]]] = [along_z]
    for string in (string for string in strings if string[2].x):
        open_groups = groups[bool(histograms) :]
        group = next((g for g in open_groups if all(_commute(string[2], other) for *_, other in g)), None)
        if group is None:
            groups.append(group := [])
        group.append(string)
    pairs = ((group, [] if number else histograms) for number, group in enumerate(groups))
    return [_setting(circuit, *pair) for pair in pairs if any(pair)]


def _commute(one: Pauli, other: Pauli) -> bool:
    return not odd((one.x & other.z) ^ (one.z & other.x))


def _setting(
    circuit: Circuit, strings: list[tuple[int, float, Pauli]], histograms: list[tuple[int, tuple[int, ...]]]
) -> Setting:
    """Quarter turns take the strings to strings of Z, one by one, leaving those already there alone."""
    rewriter, gates = Rewriter(circuit), list(circuit.gates)
    while pauli := next((pauli for *_, pauli in strings if pauli.x), None):
        z = pauli.z ^ (pauli.x & -pauli.x)
        axis = Pauli(pauli.x, z).by_i((pauli.x & z).bit_count())  # each Y is i X Z
        strings = [(output, c, p if _commute(p, axis) else p.times(axis).by_i(1)) for output, c, p in strings]
        on = _wires(axis.x | axis.z)
        letters = "".join(" XZY"[(axis.x >> wire & 1) + 2 * (axis.z >> wire & 1)] for wire in on)
        gates.append(rewriter.rotation(letters, on, pi / 2))
    read = {wire for *_, pauli in strings for wire in _wires(pauli.z)}
    wires = tuple(sorted(read.union(*(wires for _, wires in histograms)))) or (0,)
    measured = replace(rewriter.finish(gates), readouts=(Probabilities(wires),))
    parities = [  # a string of Z has the power 0 or 2, which is its sign
        (output, c * (1 - pauli.power), sum(1 << wires[::-1].index(wire) for wire in _wires(pauli.z)))
        for output, c, pauli in strings
    ]
    return Setting(measured, wires, parities, histograms)


def _wires(bits: int) -> tuple[int, ...]:
    return tuple(wire for wire in range(bits.bit_length()) if bits >> wire & 1)


def sampler(circuit: Circuit) -> str | None:
    """The simulator that gives the probabilities from which shots are drawn, if there is one."""
    if max(len(setting.wires) for setting in settings(circuit)) > MAX_WIRES:
        return None
    try:
        chosen = [choose(setting.circuit) for setting in settings(circuit)]
    except HeadError:
        return None
    return None if "density" in chosen and circuit.qubits > MAX_NOISY_WIRES else chosen[0]


def estimate(
    circuit: Circuit,
    exact: Callable[[Circuit, slice], np.ndarray],
    examples: int,
    shots: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """(examples, outputs), from `shots` shots a setting. `exact` gives a circuit's outputs for some rows."""
    outputs = np.zeros((examples, circuit.outputs))
    for setting in settings(circuit):
        together = max(_VALUES >> len(setting.wires), 1)
        for first in range(0, examples, together):
            rows = slice(first, first + together)
            chances = exact(setting.circuit, rows).astype(float).clip(0)
            counts = generator.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
            _add_estimates(outputs[rows], setting, counts, shots)
    return outputs


def _add_estimates(outputs: np.ndarray, setting: Setting, counts: np.ndarray, shots: int) -> None:
    rows, outcomes = counts.nonzero()
    frequencies = counts[rows, outcomes] / shots
    for output, coefficient, bits in setting.parities:
        signs = np.where(np.bitwise_count(outcomes & bits) & 1, -coefficient, coefficient)
        outputs[:, output] += np.bincount(rows, signs * frequencies, len(counts))
    for output, wires in setting.histograms:
        shifts = [setting.wires[::-1].index(wire) for wire in wires[::-1]]
        columns = (outcomes[:, None] >> shifts & 1) @ (1 << np.arange(len(wires)))
        np.add.at(outputs, (rows, output + columns), frequencies)
