"""The part of a wide circuit on which a few of its outputs depend, small enough to check."""

from collections.abc import Iterable, Sequence

import pennylane as qml
from pennylane.operation import Operator, StatePrepBase
from pennylane.tape import QuantumScript

_MOST_REUSED = 64  # wires of a cone; a wider one is too deep to fit by reuse


def widest_cone(
    tape: QuantumScript, order: Sequence[int], most_wires: int, reuse: bool
) -> tuple[QuantumScript, Sequence[int]] | None:
    """The cone of as many of the measurements in `order` as fit, and which those are."""
    found = None
    for count in range(1, min(len(order), most_wires) + 1):
        measurements = [tape.measurements[index] for index in order[:count]]
        read = {wire for measurement in measurements for wire in measurement.wires}
        cone = QuantumScript([tape[i] for i in _causes(tape.operations, read)], measurements)
        prepares = any(isinstance(gate, StatePrepBase) for gate in cone.operations)
        if reuse and not prepares and most_wires < len(cone.wires) <= _MOST_REUSED:
            cone = _with_wires_reused(cone, read)
        if len(cone.wires) > most_wires:
            break
        found = cone, order[:count]
    return found


def _causes(gates: Sequence[Operator], wires: Iterable[int]) -> list[int]:
    """The positions of the gates that can affect these wires."""
    reached, found = set(wires), []
    for position in reversed(range(len(gates))):
        if not reached.isdisjoint(labels := gates[position].wires.labels):
            reached.update(labels)
            found.append(position)
    return found[::-1]


def _with_wires_reused(cone: QuantumScript, read: set[int]) -> QuantumScript:
    """On a mixed state, a wire that has met its last gate can be reset and serve as another. Finishing
    first the wire that needs the fewest others about halves the width of a chain's cone."""
    waiting, ordered = list(cone.operations), []
    places: dict[int, int] = {}
    free = list(reversed(range(len(cone.wires))))

    def wires_of(positions: Iterable[int]) -> set[int]:
        return {wire for position in positions for wire in waiting[position].wires.labels}

    while waiting:
        unfinished = sorted(wires_of(range(len(waiting))))
        choices = (_causes(waiting, [wire]) for wire in unfinished)
        now = min(choices, key=lambda positions: len(wires_of(positions) - places.keys()))
        places |= {wire: free.pop() for wire in sorted(wires_of(now) - places.keys())}
        ordered += [waiting[position].map_wires(places) for position in now]
        waiting = [gate for position, gate in enumerate(waiting) if position not in now]
        for wire in sorted(places.keys() - read - wires_of(range(len(waiting)))):
            free.append(places.pop(wire))
            ordered.append(qml.ResetError(1.0, 0.0, free[-1]))
    unused = sorted(set(range(len(cone.wires))) - {wire for gate in ordered for wire in gate.wires})
    places |= dict(zip(read - places.keys(), unused, strict=False))
    return QuantumScript(ordered, [measurement.map_wires(places) for measurement in cone.measurements])
