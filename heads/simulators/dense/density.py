"""The `density` simulator: the vector holds c, where the density matrix is 2^-n sum c[x, z] X^x Z^z.

Multiplying it by a Pauli string from either side is a flip, so a rotation is two turns. A channel scales each
coefficient by which Pauli it has on the wire, and damping also adds those with I to their neighbours.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from qtlbench.heads.circuits.description import Channel, Circuit, Gate, Probabilities, Rotation
from qtlbench.heads.simulators.dense import passes
from qtlbench.heads.simulators.dense.frame import Frame, Pauli, Rewriter, Span, in_frame, odd
from qtlbench.heads.simulators.dense.program import SCALE, SHEAR, TURN, Flip, Operation, Picks, Program
from qtlbench.heads.simulators.interface import KEPT_BYTES, Kernel

MAX_QUBITS = 14
# Undoing a channel magnifies rounding errors. Past this, by an item's bytes, a checkpoint is read instead.
MOST_MAGNIFIED = {4: 16.0, 8: 1e4}


class Density:
    def refusal(self, circuit: Circuit) -> str | None:
        return f"goes up to {MAX_QUBITS} qubits" if circuit.qubits > MAX_QUBITS else None

    def seconds(self, circuit: Circuit, samples: int) -> float:
        return passes.seconds(_program(circuit), samples)

    def memory(self, circuit: Circuit, samples: int) -> int:
        if self.refusal(circuit):
            return 3 * 4 * 4**circuit.qubits
        program, most = _program(circuit), MOST_MAGNIFIED[4]
        losses = (min(map(abs, op.factors)) for op in program.operations if op.kind == SCALE)
        checkpoints = int(sum(-math.log(max(loss, 1 / most), most) for loss in losses))
        row = (1 + checkpoints) * 4 * 2**program.bits
        return (
            min(samples * row, max(row, KEPT_BYTES)) + 8 * 2**program.bits + samples * 12 * len(circuit.gates)
        )

    def kernel(self, circuit: Circuit) -> Kernel:
        from qtlbench.heads.simulators.dense.calls import kernel_of

        return kernel_of(_program(circuit))


class _Basis:
    """An address is x, then z, then the bit of the imaginary parts."""

    def __init__(self, qubits: int) -> None:
        self.shift, self.imaginary = qubits, 1 << 2 * qubits

    def left(self, pauli: Pauli) -> Flip:
        return Flip(pauli.x | pauli.z << self.shift, pauli.z).by_i(pauli.power, self.imaginary)

    def right(self, pauli: Pauli) -> Flip:
        return Flip(pauli.x | pauli.z << self.shift, pauli.x << self.shift).by_i(pauli.power, self.imaginary)

    def channel(self, paulis: Sequence[Pauli], transfer: Sequence[Sequence[float]]) -> Iterator[Operation]:
        """Of a transfer that is diagonal but for its first column. The classes are I, X, Z and Y."""
        x, _, z = paulis
        classes = z.z | z.x << self.shift, x.z | x.x << self.shift  # odd for what anticommutes with each
        order = (0, 1, 3, 2)
        if (scales := tuple(transfer[row][row] for row in order)) != (1, 1, 1, 1):
            yield Operation(SCALE, classes=classes, factors=scales)
        for row, pauli in enumerate(paulis, 1):
            if added := transfer[row][0]:
                factors = tuple(added * (other == row) for other in order)
                yield Operation(SHEAR, self.left(pauli), classes=classes, factors=factors)


_TO_ZERO = ((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (1, 0, 0, 1))  # takes I to I + Z


@lru_cache(maxsize=256)
def _program(circuit: Circuit) -> Program:
    rewriter = Rewriter(circuit)
    circuit = rewriter.finish([part for gate in circuit.gates for part in _diagonal(gate, rewriter)])
    (gates, frame), basis, first = in_frame(circuit), _Basis(circuit.qubits), Frame(circuit.qubits)
    prepared = circuit.start.wires if circuit.start else ()
    operations = [
        operation
        for wire in range(circuit.qubits)
        if wire not in prepared
        for operation in basis.channel([first.string(pauli, [wire]) for pauli in "XYZ"], _TO_ZERO)
    ]
    for gate, paulis in gates:
        if isinstance(gate, Rotation):
            flips = basis.left(paulis[0].by_i(3)), basis.right(paulis[0].by_i(1))
            operations += [Operation(TURN, flip, gate.angle) for flip in flips]
        else:
            operations += basis.channel(paulis, gate.transfer)
    start = [1 << wire + shift for shift in (circuit.qubits, 0) for wire in reversed(prepared)]
    operations, last = _without_last_scales(operations)
    return Program(
        circuit, start, operations, picks=partial(_readouts, circuit, frame, last), is_density=True
    )


def _without_last_scales(operations: list[Operation]) -> tuple[list[Operation], list[Operation]]:
    """A scale that no later operation disturbs need only be applied to the coefficients that are read."""
    kept, last, later = [], [], Span()
    for operation in reversed(operations):
        if operation.kind == SCALE and not any(
            odd(m & row) for m in later.basis for row in operation.classes
        ):
            last.append(operation)
        else:
            kept.append(operation)
            later.add(operation.flip.mask)
    return kept[::-1], last


def _diagonal(gate: Gate, rewriter: Rewriter) -> list[Gate]:
    """Any channel is a rotation, a shrinking along the axes with a shift, and another rotation."""
    if not isinstance(gate, Channel) or not any(
        gate.transfer[i][j] for i in (1, 2, 3) for j in (1, 2, 3) if i != j
    ):
        return [gate]
    import numpy as np
    from scipy.spatial import transform

    transfer = np.array(gate.transfer)
    after, scales, before = np.linalg.svd(transfer[1:, 1:])
    signs = np.sign(np.linalg.det([after, before]))
    after, before = after * signs[0], before * signs[1]
    middle = np.diag([1, *scales * signs.prod()])
    middle[1:, 0] = after.T @ transfer[1:, 0]

    def turned(matrix: np.ndarray) -> list[Gate]:
        with warnings.catch_warnings(action="ignore"):  # in a gimbal lock, any choice of angles will do
            angles = transform.Rotation.from_matrix(matrix).as_euler("zyz")
        return [rewriter.rotation(axis, gate.wires, a) for axis, a in zip("ZYZ", angles, strict=True) if a]

    return [*turned(before), Channel(tuple(map(tuple, middle.tolist())), gate.wires), *turned(after)]


def _readouts(circuit: Circuit, frame: Frame, scales: list[Operation], space: Span) -> list[Picks]:
    """The expectation of a string is one coefficient, and probabilities are sums over the strings of Z."""
    import numpy as np
    from scipy.linalg import hadamard

    basis = _Basis(circuit.qubits)
    # The kernel normalises the start, whose 4^m coefficients have the length 2^(m/2).
    length = 2 ** (len(circuit.start.wires) / 2) if circuit.start else 1
    picks = []
    for first, readout in circuit.numbered_readouts():
        if isinstance(readout, Probabilities):
            strings = [Pauli()]
            for wire in reversed(readout.wires):
                strings += [string.times(frame.z[wire]) for string in strings]
            factors = hadamard(len(strings)) / len(strings)
        else:
            strings = [frame.string(term.paulis, term.wires) for term in readout.terms]
            factors = np.array([[term.coefficient] for term in readout.terms])
        for flip, row in zip(map(basis.left, strings), factors, strict=True):
            if flip.mask in space:
                factor = length * flip.sign * (-1) ** odd(flip.mask & flip.row)
                for scale in scales:
                    factor *= scale.factors[
                        odd(flip.mask & scale.classes[0]) + 2 * odd(flip.mask & scale.classes[1])
                    ]
                addresses = np.full(len(row), space.coordinates(flip.mask), np.uint32)
                picks.append(Picks(addresses, first + np.arange(len(row)), factor * row))
    return picks
