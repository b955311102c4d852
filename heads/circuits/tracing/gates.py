"""PennyLane's operations as Cliffords, Pauli rotations and channels."""

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from math import pi, prod
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pennylane.ops.op_math import Adjoint, Controlled, Exp, Pow
from scipy.linalg import schur

from qtlbench.heads.circuits.description import CLIFFORDS, Channel, Clifford, Gate, Rotation
from qtlbench.heads.circuits.tracing.blame import Untraceable
from qtlbench.heads.circuits.tracing.formulas import Formulas
from qtlbench.heads.circuits.tracing.tensors import Symbolic, constant, slots_of

Controls = tuple[tuple[int, bool], ...]  # each wire, and the value that switches the gate on
Terms = tuple[tuple[str, float], ...]  # the gate is the product of exp(-i factor angle P / 2) over these

_CLIFFORDS = {getattr(qml, name): name for name in CLIFFORDS}
_NOTHING = (qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot)
# The Pauli strings in the generator of each of these commute.
_GENERATED = {qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.U1, qml.CRX, qml.CRY, qml.CRZ, qml.CPhase}
_GENERATED |= {qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY}
_GENERATED |= {getattr(qml, f"{n}Excitation{s}") for n in ("Single", "Double") for s in ("", "Plus", "Minus")}
# Each is exp(i angle (1 - P) / 2), with its phase, which matters under a control.
_ROOTS = {qml.X: ("X", pi), qml.Y: ("Y", pi), qml.Z: ("Z", pi), qml.S: ("Z", pi / 2), qml.T: ("Z", pi / 4)}
_ROOTS[qml.SX] = ("X", pi / 2)
_QUARTER_TURNS = {"X": "HSH", "Y": "ZH", "Z": "S"}
_ROUNDING = 1e-14
_KRAUS_PADDING = 1e-13  # PennyLane adds 1e-14 under each square root, which would hide a channel's zeros
# Each control doubles a gate's rotations. Past this many, PennyLane's ladders of Toffolis are shorter.
_MOST_CONTROLS = 7
_PAULIS = np.array([np.eye(2), *(pauli.compute_matrix() for pauli in (qml.X, qml.Y, qml.Z))])


@lru_cache
def _generator_terms(kind: type[Operator]) -> Terms:
    wires = range(kind.num_wires)
    generator = qml.matrix(kind(0.0, wires).generator(), wire_order=wires)
    sentence = qml.pauli_decompose(generator, pauli=True)
    return tuple(
        ("".join(word[wire] for wire in wires), -2 * float(np.real(c))) for word, c in sentence.items()
    )


class Lowering:
    """Turns operations into gates, with their angles in `formulas`."""

    def __init__(self, formulas: Formulas, wires: Mapping[Hashable, int]) -> None:
        self._formulas, self._wires = formulas, wires
        self._transfers: dict[Hashable, tuple] = {}

    def gates(self, op: Operator, controls: Controls = ()) -> Iterator[Gate]:
        kind: Any = type(op)
        if isinstance(op, _NOTHING):
            return
        if kind is qml.GlobalPhase:
            yield from self._rotations((("", 2),), (), self._angle(op), controls)
            return
        wires = tuple(self._wires[wire] for wire in op.wires.labels)
        if kind in _CLIFFORDS and not controls:
            yield Clifford(_CLIFFORDS[kind], wires)
        elif kind in _GENERATED:
            yield from self._rotations(_generator_terms(kind), wires, self._angle(op), controls)
        elif kind in (qml.MultiRZ, qml.PauliRot):
            word = op.hyperparameters.get("pauli_word", "Z" * len(wires))
            yield from self._rotations(((word, 1),), wires, self._angle(op), controls)
        elif kind in (qml.X, qml.Y, qml.Z) and len(controls) == 1:
            yield from _controlled_pauli(_CLIFFORDS[kind], wires[0], *controls[0])
        elif kind in _ROOTS:
            pauli, angle = _ROOTS[kind]
            yield from self._rotations(
                ((pauli, 1), ("I", -1)), wires, self._formulas.constant(angle), controls
            )
        elif isinstance(op, qml.operation.Channel):
            if len(wires) > 1 or controls:
                raise Untraceable(f"{op.name} is a channel on more than one wire")
            yield Channel(self._transfer(op), (wires[0],))
        elif isinstance(op, Controlled) and not _has_ladder(op):
            added = zip(wires, map(bool, op.control_values), strict=False)
            yield from self.gates(op.base, (*controls, *added))
        elif isinstance(op, Exp) and _commutes(op.base.pauli_rep):
            yield from self._exponential(op, controls)
        elif isinstance(op, Adjoint):
            for gate in reversed(list(self.gates(op.base, controls))):
                yield from self._inverse(gate)
        else:
            for part in _decomposition(op):
                yield from self.gates(part, controls)

    def _angle(self, op: Operator) -> int:
        slots = slots_of(op.data[0], self._formulas)
        if slots.numel() != 1:
            raise Untraceable(f"{op.name} gets {slots.numel()} angles for one example")
        return int(slots)

    def _exponential(self, op: Exp, controls: Controls) -> Iterator[Gate]:
        for word, factor in op.base.pauli_rep.items():
            real, imaginary = self._formulas.parts(int(slots_of(op.coeff * factor, self._formulas)))
            if real != self._formulas.zero:
                raise Untraceable("an exponential is not unitary")
            wires = tuple(self._wires[wire] for wire in word)
            yield from self._rotations((("".join(word.values()), -2),), wires, imaginary, controls)

    def _rotations(
        self, terms: Terms, wires: tuple[int, ...], angle: int, controls: Controls
    ) -> Iterator[Gate]:
        """A control multiplies the generator by its projector, (1 - Z) / 2 or (1 + Z) / 2."""
        if len(controls) > 2 * _MOST_CONTROLS:
            raise Untraceable(f"a gate has {len(controls)} controls")
        subsets = [chosen for size in range(len(controls) + 1) for chosen in combinations(controls, size)]
        for word, factor in terms:
            for chosen in subsets:
                string = {wire: "Z" for wire, _ in chosen}
                string |= {wire: pauli for wire, pauli in zip(wires, word, strict=True) if pauli != "I"}
                if string:  # else it is a global phase
                    share = factor * prod(-1 if on else 1 for _, on in chosen) / len(subsets)
                    yield from self._rotation(string, self._formulas.scale(angle, share))

    def _rotation(self, string: dict[int, str], angle: int) -> list[Gate]:
        paulis, wires = "".join(string.values()), tuple(string)
        if angle in self._formulas.constants and len(wires) == 1:
            quarters = self._formulas.constants[angle] / (pi / 2)
            if abs(quarters - np.round(quarters)) < _ROUNDING:
                halves, quarter = divmod(round(quarters) % 4, 2)
                return [Clifford(name, wires) for name in paulis * halves + _QUARTER_TURNS[paulis] * quarter]
        return [Rotation(paulis, wires, angle)]

    def _inverse(self, gate: Gate) -> list[Gate]:
        if isinstance(gate, Channel):
            raise Untraceable("a channel has no adjoint")
        if isinstance(gate, Rotation):
            return [gate._replace(angle=self._formulas.scale(gate.angle, -1))]
        return [gate, Clifford("Z", gate.wires)] if gate.name == "S" else [gate]

    def _transfer(self, op: qml.operation.Channel) -> tuple:
        strengths = [constant(value, f"the strength of {op.name}") for value in op.data]
        key = (type(op), repr(op.hyperparameters), *(value.tobytes() for value in strengths))
        if key not in self._transfers:
            doubles = [value.astype(np.result_type(value, float)) for value in strengths]
            kraus = np.array(op.compute_kraus_matrices(*doubles, **op.hyperparameters))
            transfer = np.einsum("iab,kbc,jcd,kad->ij", _PAULIS, kraus, _PAULIS, kraus.conj()).real / 2
            whole = np.abs(transfer - transfer.round()) < _KRAUS_PADDING
            transfer[whole] = transfer[whole].round() + 0.0
            self._transfers[key] = tuple(map(tuple, transfer.tolist()))
        return self._transfers[key]


def _controlled_pauli(pauli: str, target: int, control: int, on: bool) -> list[Gate]:
    gates: list[Gate] = [Clifford("CZ" if pauli == "Z" else "CNOT", (control, target))]
    if pauli == "Y":
        gates = [Clifford("S", (target,)), Clifford("Z", (target,)), *gates, Clifford("S", (target,))]
    return gates if on else [*gates, Clifford(pauli, (target,))]


def _commutes(sentence: qml.pauli.PauliSentence | None) -> bool:
    return sentence is not None and all(a.commutes_with(b) for a, b in combinations(sentence, 2))


def _has_ladder(op: Controlled) -> bool:
    return len(op.control_wires) > _MOST_CONTROLS and isinstance(op, qml.MultiControlledX)


def _decomposition(op: Operator) -> list[Any]:
    if isinstance(op, qml.QubitUnitary):
        return _synthesis(constant(op.data[0], "the matrix of QubitUnitary").astype(complex), op.wires)
    if isinstance(op, qml.StatePrep) and isinstance(op.data[0], Symbolic):
        raise Untraceable(f"{op.name} is complex, or is not the circuit's one start")
    if isinstance(op, qml.Projector):
        raise Untraceable("it postselects a measurement")
    if (
        isinstance(op, Pow)
        and op.z % 1
        and op.data
        and not any(isinstance(value, Symbolic) for value in op.data)
    ):
        # default.qubit takes the principal root of the matrix, where the decomposition scales an angle.
        form, basis = schur(constant(qml.matrix(op.base)), output="complex")
        roots = (np.diag(form) * np.exp(-1j * _ROUNDING)) ** op.z  # so that -1 keeps the angle +pi
        return _synthesis(basis * roots @ basis.conj().T, op.wires)
    if op.has_decomposition:
        return op.decomposition()
    if op.has_matrix:
        return _synthesis(constant(op.matrix(), f"the matrix of {op.name}").astype(complex), op.wires)
    raise Untraceable(f"PennyLane cannot decompose {op.name}")


def _synthesis(matrix: np.ndarray, wires: qml.wires.Wires) -> list[Any]:
    """PennyLane's gates for a matrix. It neither checks that it is unitary, nor always gets it right."""
    parts = qml.QubitUnitary(matrix, wires).decomposition()
    found = qml.matrix(qml.tape.QuantumScript(parts), wire_order=wires)
    overlap = np.vdot(found, matrix)
    if not np.allclose(found * np.exp(1j * np.angle(overlap)), matrix, rtol=0, atol=1e-6):
        raise Untraceable("a matrix is not unitary, or PennyLane cannot decompose it exactly")
    return [*parts, qml.GlobalPhase(-np.angle(overlap))]
