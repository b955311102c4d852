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
from qtlbench.heads.circuits.description import Circuit, Formula, Probabilities, Rotation
from qtlbench.heads.simulators.choice import choose

MAX_WIRES, MAX_NOISY_WIRES = 20, 12  # shots are drawn from the probabilities of all the outcomes
_VALUES = 2**22  # probabilities that are held at once


class _Pauli(NamedTuple):
    """X on the wires whose bits are set in `x`, Z on those in `z`, and Y on those in both."""

    x: int
    z: int

    @classmethod
    def of(cls, paulis: str, wires: tuple[int, ...]) -> "_Pauli":
        placed = list(zip(paulis, wires, strict=True))
        return cls(*(sum(1 << wire for pauli, wire in placed if pauli in kinds) for kinds in ("XY", "YZ")))

    def commutes(self, other: "_Pauli") -> bool:
        return ((self.x & other.z) ^ (self.z & other.x)).bit_count() % 2 == 0

    def turned(self, axis: "_Pauli") -> tuple[int, "_Pauli"]:
        """The sign and the string that this becomes under a quarter turn about `axis`: i self axis."""
        if self.commutes(axis):
            return 1, self
        product = _Pauli(self.x ^ axis.x, self.z ^ axis.z)
        ys = [(pauli.x & pauli.z).bit_count() for pauli in (self, axis, product)]
        power = 1 + ys[0] + ys[1] - ys[2] + 2 * (self.z & axis.x).bit_count()
        return 1 - power % 4, product


class Setting(NamedTuple):
    """One way of measuring the circuit, and what is estimated from its outcomes."""

    circuit: Circuit  # reads the probabilities of `wires`
    wires: tuple[int, ...]
    parities: list[tuple[int, float, int]]  # an output gains: a coefficient times the parity of these bits
    histograms: list[tuple[int, tuple[int, ...]]]  # from this output on: the frequencies of these wires


@lru_cache(maxsize=64)
def settings(circuit: Circuit) -> list[Setting]:
    """The first setting is along Z. Each other string joins the first with which it commutes."""
    histograms, strings = [], []
    for output, readout in circuit.numbered_readouts():
        if isinstance(readout, Probabilities):
            histograms.append((output, readout.wires))
        else:
            strings += [(output, t.coefficient, _Pauli.of(t.paulis, t.wires)) for t in readout.terms]
    along_z = [string for string in strings if not string[2].x]
    groups: list[list[tuple[int, float, _Pauli]]] = [along_z]
    for string in (string for string in strings if string[2].x):
        open_groups = groups[bool(histograms) :]
        group = next((g for g in open_groups if all(string[2].commutes(other) for *_, other in g)), None)
        if group is None:
            groups.append(group := [])
        group.append(string)
    pairs = ((group, [] if number else histograms) for number, group in enumerate(groups))
    return [_setting(circuit, *pair) for pair in pairs if any(pair)]


def _setting(
    circuit: Circuit, strings: list[tuple[int, float, _Pauli]], histograms: list[tuple[int, tuple[int, ...]]]
) -> Setting:
    """Quarter turns take the strings to strings of Z, one by one, leaving those already there alone."""
    quarter = circuit.inputs + circuit.weights + len(circuit.formulas)
    turns = []
    while pauli := next((pauli for *_, pauli in strings if pauli.x), None):
        axis = _Pauli(pauli.x, pauli.z ^ (pauli.x & -pauli.x))
        turned = [(output, coefficient, *other.turned(axis)) for output, coefficient, other in strings]
        strings = [(output, coefficient * sign, other) for output, coefficient, sign, other in turned]
        on = _wires(axis.x | axis.z)
        letters = "".join(" XZY"[(axis.x >> wire & 1) + 2 * (axis.z >> wire & 1)] for wire in on)
        turns.append(Rotation(letters, on, quarter))
    read = {wire for *_, pauli in strings for wire in _wires(pauli.z)}
    wires = tuple(sorted(read.union(*(wires for _, wires in histograms)))) or (0,)
    measured = replace(
        circuit,
        formulas=(*circuit.formulas, Formula("constant", k=pi / 2)),
        gates=(*circuit.gates, *turns),
        readouts=(Probabilities(wires),),
    )
    parities = [
        (output, coefficient, sum(1 << wires[::-1].index(wire) for wire in _wires(pauli.z)))
        for output, coefficient, pauli in strings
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
