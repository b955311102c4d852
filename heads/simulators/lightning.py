"""A description on PennyLane's Lightning devices, in their fastest configuration.

Tapes go straight to the device, without a QNode. The gradient is one adjoint sweep, with the cotangents
folded into one observable, in the precision of the inputs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, reduce
from typing import Any

import numpy as np
import pennylane as qml
import scipy.sparse
import torch
from pennylane.tape import QuantumScript
from torch import Tensor

from qtlbench.heads.circuits.description import Circuit, Clifford, Gate, Probabilities, Rotation
from qtlbench.heads.simulators.autograd import refuse_second_derivatives
from qtlbench.heads.simulators.devices import open_device

_ROTATIONS = {"X": qml.RX, "Y": qml.RY, "Z": qml.RZ, "XX": qml.IsingXX, "YY": qml.IsingYY, "ZZ": qml.IsingZZ}
# Of a formula's constant and its operands. The other operations have torch's names.
_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "scale": lambda k, a: k * a,
    "shift": lambda k, a: a + k,
    "where": lambda k, a, b, c: torch.where(a != 0, b, c),
    "less": lambda k, a, b: (a < b).to(a.dtype),
    "equal": lambda k, a, b: (a == b).to(a.dtype),
    "power": lambda k, a, b: a**b,
}

Terms = dict[tuple[str, tuple[int, ...]], float]  # the coefficient of each Pauli string
Tables = list[tuple[tuple[int, ...], np.ndarray]]  # a number for each outcome of some wires


def run(circuit: Circuit, name: str, inputs: Tensor, weights: Tensor) -> Tensor:
    """inputs (models, batch, k), weights (models, circuit.weights) -> (models, batch, outputs)."""
    models, batch, _ = inputs.shape
    slots = _slots(circuit, torch.cat([inputs, weights[:, None].expand(-1, batch, -1)], dim=2).flatten(0, 1))
    angles = slots[:, [gate.angle for gate in circuit.gates if isinstance(gate, Rotation)]]
    states = slots[:, :0]
    if start := circuit.start:
        states = unit_rows(slots[:, start.slots.start : start.slots.stop], 2 ** len(start.wires))
    device = open_device(name, circuit.qubits, inputs.element_size())
    return _Adjoint.apply(angles, states, circuit, device).reshape(models, batch, circuit.outputs)


def unit_rows(rows: Tensor, size: int) -> Tensor:
    """Padded with zeros at the end and normalised. A zero vector has no direction and is read as |0...0>."""
    rows = torch.nn.functional.pad(rows, (0, size - rows.shape[-1]))
    rows = torch.where((rows == 0).all(dim=-1, keepdim=True), torch.eye(1, size, dtype=rows.dtype), rows)
    return rows / rows.norm(dim=-1, keepdim=True)


def _slots(circuit: Circuit, given: Tensor) -> Tensor:
    """The inputs and weights of each sample, followed by the result of each formula."""
    results: list[Tensor] = []

    @cache
    def slot(index: int) -> Tensor:
        return given[:, index] if index < given.shape[1] else results[index - given.shape[1]]

    for formula in circuit.formulas:
        name, operands = formula.operation, map(slot, formula.operands)
        if name == "constant":
            results.append(given.new_full((len(given),), formula.k))
        elif name in _OPERATIONS:
            results.append(_OPERATIONS[name](formula.k, *operands))
        else:
            results.append(getattr(torch, name)(*operands))
    return torch.column_stack([given, *results])


class _Adjoint(torch.autograd.Function):
    """Each rotation's angle (samples, rotations) and the unit start (samples, amplitudes) to the outputs."""

    @staticmethod
    def forward(ctx: Any, angles: Tensor, states: Tensor, circuit: Circuit, device: Any) -> Tensor:
        measurements = [
            qml.probs(readout.wires)
            if isinstance(readout, Probabilities)
            else qml.expval(_sum({(term.paulis, term.wires): term.coefficient for term in readout.terms}))
            for readout in circuit.readouts
        ]
        keep = ctx.needs_input_grad[1] and circuit.start is not None
        ctx.job, ctx.finals = (circuit, device), []
        ctx.save_for_backward(angles, states)
        outputs = angles.new_empty(len(angles), circuit.outputs)
        for row, (start, gates) in zip(outputs.numpy(), _tapes(circuit, angles, states), strict=True):
            tape = QuantumScript(start + gates, [*measurements, *[qml.state()] * keep])
            results = device.execute([tape])[0]
            results = list(results) if len(tape.measurements) > 1 else [results]
            if keep:
                ctx.finals.append(results.pop())
            row[:] = np.hstack(results)
        return outputs

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor) -> tuple[Tensor, Tensor, None, None]:
        refuse_second_derivatives()
        (circuit, device), (angles, states) = ctx.job, ctx.saved_tensors
        of_angles, of_states = torch.zeros_like(angles), torch.zeros_like(states)
        for sample, (start, gates) in enumerate(_tapes(circuit, angles, states)):
            terms, tables = _folded(circuit, cotangents[sample].numpy())
            trainable = list(range(len(start), len(start) + angles.shape[1]))  # a start is a parameter too
            for observable in _observables(terms, tables, circuit.qubits) if trainable else ():
                tape = QuantumScript(start + gates, [qml.expval(observable)], trainable_params=trainable)
                of_angles.numpy()[sample] += np.ravel(device.compute_derivatives([tape]))
            if ctx.finals:
                observed = _observed(terms, tables, ctx.finals[sample], circuit.qubits)
                of_states.numpy()[sample] = _pull_back(circuit, device, gates, observed)
        return of_angles, of_states, None, None


def _tapes(circuit: Circuit, angles: Tensor, states: Tensor) -> Iterator[tuple[list, list]]:
    """Each sample's preparation and gates. A gate is built again only when its angle changes."""
    built: list[tuple[float, list]] = [(np.nan, [])] * len(circuit.gates)
    for row, state in zip(angles.tolist(), states.detach().numpy(), strict=True):
        remaining = iter(row)
        for place, gate in enumerate(circuit.gates):
            angle = next(remaining) if isinstance(gate, Rotation) else 0.0
            if angle != built[place][0]:
                built[place] = angle, _operations(gate, angle)
        start = [qml.StatePrep(state, circuit.start.wires, validate_norm=False)] if circuit.start else []
        yield start, [operation for _, operations in built for operation in operations]


def _operations(gate: Gate, angle: float) -> list:
    """A rotation gives exactly one parameter, in a gate that the adjoint sweep can differentiate."""
    if isinstance(gate, Clifford):
        return [getattr(qml, gate.name)(gate.wires)]
    assert isinstance(gate, Rotation)
    if gate.paulis in _ROTATIONS:
        return [_ROTATIONS[gate.paulis](angle, gate.wires)]
    placed = list(zip(gate.paulis, gate.wires, strict=True))
    to_z = [qml.H(wire) if pauli == "X" else qml.SX(wire) for pauli, wire in placed if pauli != "Z"]
    return [*to_z, qml.MultiRZ(angle, gate.wires), *map(_inverse, to_z)]


def _inverse(operation: qml.operation.Operator) -> qml.operation.Operator:
    return operation.adjoint() if operation.has_adjoint else qml.adjoint(operation)


@cache
def _string(paulis: str, wires: tuple[int, ...]) -> qml.operation.Operator:
    return qml.pauli.PauliWord(dict(zip(wires, paulis, strict=True))).operation(wire_order=[0])


def _sum(terms: Terms) -> qml.operation.Operator:
    if list(terms.values()) == [1]:
        return _string(*next(iter(terms)))
    return qml.Hamiltonian(list(terms.values()), [_string(*string) for string in terms])


def _folded(circuit: Circuit, cotangents: np.ndarray) -> tuple[Terms, Tables]:
    """The observable whose expectation is the cotangents times the outputs."""
    terms: Terms = defaultdict(float)
    tables = []
    for output, readout in circuit.numbered_readouts():
        if isinstance(readout, Probabilities):
            tables.append((readout.wires, cotangents[output : output + 2 ** len(readout.wires)]))
            continue
        for term in readout.terms:
            terms[term.paulis, term.wires] += term.coefficient * float(cotangents[output])
    return terms, tables


def _observables(terms: Terms, tables: Tables, qubits: int) -> Iterator[qml.operation.Operator]:
    if any(terms.values()):
        yield _sum(terms)
    if any(table.any() for _, table in tables):
        yield qml.SparseHamiltonian(
            scipy.sparse.diags(_diagonal(tables, qubits), format="csr"), range(qubits)
        )


def _diagonal(tables: Tables, qubits: int) -> np.ndarray:
    total = np.zeros((1,) * qubits)
    for wires, table in tables:
        spread = table.reshape((2,) * len(wires) + (1,) * (qubits - len(wires)))
        total = total + np.moveaxis(spread, range(len(wires)), wires)
    return np.broadcast_to(total, (2,) * qubits).ravel()


def _observed(terms: Terms, tables: Tables, state: np.ndarray, qubits: int) -> np.ndarray:
    """The observable applied to the state."""
    tables, result = list(tables), np.zeros(len(state), complex)
    for (paulis, wires), coefficient in terms.items():
        if set(paulis) <= {"Z"}:
            tables.append((wires, reduce(np.kron, [[1, -1]] * len(wires), np.array([coefficient]))))
        else:
            result += coefficient * (_string(paulis, wires).sparse_matrix(range(qubits)) @ state)
    return result + _diagonal(tables, qubits) * state


def _pull_back(circuit: Circuit, device: Any, gates: list, observed: np.ndarray) -> np.ndarray | float:
    """The gradient of a real start is 2 Re(U† O U start), where the other wires are |0>."""
    size = np.linalg.norm(observed)
    if size == 0 or circuit.start is None:
        return 0.0
    undo = [qml.StatePrep(observed / size, device.wires, validate_norm=False), *map(_inverse, gates[::-1])]
    state = device.execute([QuantumScript(undo, [qml.state()])])[0].real.reshape((2,) * circuit.qubits)
    wires = circuit.start.wires
    return 2 * size * np.moveaxis(state, wires, range(len(wires))).reshape(2 ** len(wires), -1)[:, 0]
