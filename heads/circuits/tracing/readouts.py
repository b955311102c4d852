"""PennyLane's measurements as read-outs."""

from collections.abc import Hashable, Mapping

import numpy as np
import pennylane as qml
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP

from qtlbench.heads.circuits.description import Expectation, Probabilities, Readout, Term
from qtlbench.heads.circuits.tracing.blame import Untraceable
from qtlbench.heads.circuits.tracing.tensors import constant

_WIDEST_MATRIX = 8  # wires; its Pauli strings number up to 4 to this power


def readout(measurement: MeasurementProcess, wires: Mapping[Hashable, int]) -> Readout:
    if isinstance(measurement, ProbabilityMP) and measurement.obs is None:
        return Probabilities(tuple(wires[wire] for wire in measurement.wires))
    if not isinstance(measurement, ExpectationMP):
        raise Untraceable(f"{measurement} is neither an expectation nor the probabilities of wires")
    terms = []
    for word, coefficient in _sentence(measurement).items():
        factor = float(constant(coefficient, "a coefficient of an observable").real)
        string = dict(sorted((wires[wire], pauli) for wire, pauli in word.items()))
        terms.append(Term(factor, "".join(string.values()), tuple(string)))
    return Expectation(tuple(sorted(terms)))  # one order, whichever PennyLane gave


def _sentence(measurement: ExpectationMP) -> qml.pauli.PauliSentence:
    observable = measurement.obs
    if observable is not None and observable.pauli_rep is not None:
        return observable.pauli_rep
    if len(measurement.wires) > _WIDEST_MATRIX:
        raise Untraceable(f"an observable on {len(measurement.wires)} wires is not given as Pauli strings")
    # Without an observable, it is a function of mid-circuit measurements.
    matrix = np.diag(measurement.eigvals()) if observable is None else qml.matrix(observable)
    matrix = constant(matrix, "an observable").astype(complex)
    return qml.pauli_decompose(matrix, wire_order=measurement.wires, pauli=True, check_hermitian=False)
