"""The `statevector` simulator: the vector is the state. Imports no numba until a kernel is wanted."""

import math
from functools import lru_cache, partial

from qtlbench.heads.circuits.description import Circuit, Clifford, Expectation, Gate, Probabilities, Rotation
from qtlbench.heads.simulators.dense import passes
from qtlbench.heads.simulators.dense.frame import Frame, Pauli, Rewriter, Span, in_frame
from qtlbench.heads.simulators.dense.program import MEASURE, TURN, Flip, Operation, Picks, Program
from qtlbench.heads.simulators.interface import Kernel

MAX_QUBITS = 30


class Statevector:
    def refusal(self, circuit: Circuit) -> str | None:
        if circuit.is_noisy:
            return "takes no noise"
        return f"goes up to {MAX_QUBITS} qubits" if circuit.qubits > MAX_QUBITS else None

    def seconds(self, circuit: Circuit, samples: int) -> float:
        return passes.seconds(_program(circuit), samples)

    def memory(self, circuit: Circuit, samples: int) -> int:
        bits = circuit.qubits if self.refusal(circuit) else _program(circuit).bits
        return 4 * ((samples + 2) * 2**bits + samples * 3 * len(circuit.gates))

    def kernel(self, circuit: Circuit) -> Kernel:
        from qtlbench.heads.simulators.dense.calls import kernel_of

        return kernel_of(_program(circuit))


@lru_cache(maxsize=256)
def _program(circuit: Circuit) -> Program:
    if any(isinstance(readout, Probabilities) for readout in circuit.readouts):
        circuit = _without_hadamards(circuit)
    gates, frame = in_frame(circuit)

    def flip(pauli: Pauli) -> Flip:
        return Flip(pauli.x, pauli.z).by_i(pauli.power, imaginary=1 << circuit.qubits)

    turns = [
        Operation(TURN, flip(p.by_i(3)), gate.angle) for gate, (p,) in gates if isinstance(gate, Rotation)
    ]
    measures = [
        Operation(MEASURE, flip(frame.string(term.paulis, term.wires)), output, factors=(term.coefficient,))
        for output, readout in circuit.numbered_readouts()
        if isinstance(readout, Expectation)
        for term in readout.terms
    ]
    start = [1 << wire for wire in reversed(circuit.start.wires)] if circuit.start else []
    return Program(circuit, start, turns, measures, partial(_probabilities, circuit, frame))


def _without_hadamards(circuit: Circuit) -> Circuit:
    """No other Clifford gate takes Z off the diagonal, so without these each address is one outcome."""
    rewriter = Rewriter(circuit)
    gates: list[Gate] = []
    for gate in circuit.gates:
        if isinstance(gate, Clifford) and gate.name == "H":
            gates += [Clifford("Z", gate.wires), rewriter.rotation("Y", gate.wires, math.pi / 2)]
        else:
            gates.append(gate)
    return rewriter.finish(gates)


def _probabilities(circuit: Circuit, frame: Frame, space: Span) -> list[Picks]:
    import numpy as np

    picks = []
    for first, readout in circuit.numbered_readouts():
        if isinstance(readout, Probabilities):
            addresses = np.arange(2 ** len(space), dtype=np.uint32)
            outcomes = np.zeros_like(addresses)
            for z in (frame.z[wire] for wire in readout.wires):
                outcomes = 2 * outcomes + (np.bitwise_count(addresses & space.dual(z.z)) + z.power // 2) % 2
            picks.append(Picks(addresses, first + outcomes, np.ones(len(addresses))))
    return picks
