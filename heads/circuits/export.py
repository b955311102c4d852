"""A trained head's circuit for one example, as OpenQASM."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Channel, Operator
from pennylane.tape import QuantumScript

from qtlbench.heads.circuits.tapes.noise import elementary
from qtlbench.heads.circuits.tapes.programs import blamed, numeric_tape

if TYPE_CHECKING:
    from qtlbench.heads.models import Head


@torch.no_grad()
def openqasm(head: Head, vector: np.ndarray) -> str:
    """OpenQASM 2.0, which has no noise. q[i] is wire i, and is measured into c[i].

    Outputs other than <Z> of every wire are listed in comments.
    """
    assert head.circuit
    circuit = replace(head.circuit, noise=0.0)
    tape = numeric_tape(circuit, head.encode(torch.tensor(vector[None]))[0], dict(head.angles))
    wires, turns = range(circuit.wires), _into_one_basis(tape.measurements)
    with blamed(circuit.source.name):
        gates = [
            gate for gate in elementary(tape.operations + (turns or [])) if not isinstance(gate, Channel)
        ]
        program = qml.to_openqasm(QuantumScript(gates), wires=qml.wires.Wires(wires))
    if tape.measurements == [qml.expval(qml.Z(wire)) for wire in wires]:
        return program
    notes = [
        "The outputs, in order:",
        *(" ".join(str(measurement).split()) for measurement in tape.measurements),
    ]
    if turns is None:
        notes.append("They need more than one basis: turn the wires into each before the measurements.")
    elif turns:
        notes.append("The last gates turn the wires into their basis, so read each X and Y as Z.")
    return program + "".join(f"// {note}\n" for note in notes)


def _into_one_basis(measurements: list[MeasurementProcess]) -> list[Operator] | None:
    """The gates after which Z measures every wire as the outputs ask, if they agree on each wire."""
    asked = set()
    for measurement in measurements:
        if measurement.obs is None:
            asked |= {(wire, "Z") for wire in measurement.wires}
        elif measurement.obs.pauli_rep is None:
            return None
        else:
            asked |= {item for word in measurement.obs.pauli_rep for item in word.items()}
    if len(dict(asked)) < len(asked):
        return None
    return [gate for wire, pauli in sorted(asked) for gate in getattr(qml, pauli)(wire).diagonalizing_gates()]
