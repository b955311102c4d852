"""The control `separable`: a circuit without its entangling gates."""

from collections.abc import Hashable, Iterator, Sequence

import pennylane as qml
from pennylane.operation import Channel, Operator, StatePrepBase
from pennylane.ops import Adjoint, Controlled
from pennylane.tape import QuantumScript

_PAIR_ROTATIONS = {qml.IsingXX: qml.RX, qml.IsingYY: qml.RY, qml.IsingZZ: qml.RZ, qml.MultiRZ: qml.RZ}
_FIXED_ENTANGLERS = (qml.ISWAP, qml.SISWAP, qml.ECR, qml.QubitUnitary, qml.DiagonalQubitUnitary)
_KEPT = (StatePrepBase, qml.MottonenStatePreparation, qml.BasisEmbedding, Channel, qml.SWAP, qml.Barrier)


def entangles(tape: QuantumScript) -> bool:
    """Whether `separated` would differ from the circuit in its gates."""
    return any(map(_is_entangling, _spelt_out(tape.operations)))


def separated(tape: QuantumScript, wires: Sequence[Hashable]) -> QuantumScript:
    """It must not lose for a trivial reason, so every angle stays, and every wire is read."""
    gates = [kept for gate in _spelt_out(tape.operations) for kept in _on_one_wire(gate)]
    read = {wire for measurement in tape.measurements for wire in measurement.wires}
    more = [qml.expval(qml.Z(wire)) for wire in wires if wire not in read]
    return QuantumScript(gates, [*tape.measurements, *more])


def _is_entangling(gate: Operator) -> bool:
    return len(gate.wires) > 1 and not isinstance(gate, (*_KEPT, qml.Identity, qml.GlobalPhase))


def _spelt_out(gates: list[Operator]) -> Iterator[Operator]:
    """Templates are opened, down to gates of which it is plain what they become."""
    for gate in gates:
        inner = gate.base if isinstance(gate, Adjoint) else gate
        is_plain = isinstance(gate, (Controlled, *_PAIR_ROTATIONS)) or isinstance(inner, _FIXED_ENTANGLERS)
        if _is_entangling(gate) and not is_plain and gate.has_decomposition:
            yield from _spelt_out(gate.decomposition())
        else:
            yield gate


def _on_one_wire(gate: Operator) -> list[Operator]:
    if not _is_entangling(gate):
        return [gate]
    if type(gate) in _PAIR_ROTATIONS:  # what its decomposition leaves without the CNOTs
        return [_PAIR_ROTATIONS[type(gate)](gate.data[0], gate.wires[-1])]
    if isinstance(gate, Controlled) and gate.data:
        return [kept for part in _spelt_out([gate.base]) for kept in _on_one_wire(part)]
    return []
