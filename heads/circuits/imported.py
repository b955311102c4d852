"""Qiskit circuits and OpenQASM 3, as PennyLane functions. Qubit i is wire i, whatever order Qiskit prints."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib.util import find_spec
from math import prod
from operator import and_
from typing import Any, NamedTuple

import pennylane as qml
import torch

from qtlbench.errors import HeadError, first_line, some, unknown

# Qiskit rewrites every other gate in these. Both libraries give each the same angles and order of qubits.
_GATES = {
    **{name.lower(): getattr(qml, name) for name in ("H", "X", "Y", "Z", "S", "T", "SX", "CY", "CZ", "SWAP")},
    **{name.lower(): getattr(qml, name) for name in ("RX", "RY", "RZ", "CRX", "CRY", "CRZ")},
    **{"cx": qml.CNOT, "ccx": qml.Toffoli, "p": qml.PhaseShift, "cp": qml.CPhase, "u": qml.U3},
    **{"rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ},
}
_INPUT_NAME = re.compile(r"_?(x|in|inputs?|features?|data)[_\[\]\d]*", re.IGNORECASE)  # Qiskit writes _x_0_


class _Step(NamedTuple):
    name: str  # of _GATES, or "measure" or "reset"
    wires: tuple[int, ...]
    angles: tuple[Any, ...]  # numbers or sympy expressions
    bits: tuple[int, ...]
    condition: tuple[tuple[int, int], ...] = ()  # bits, and the values that let it run
    otherwise: bool = False  # it runs when they do not have them


@dataclass(frozen=True, eq=False)
class Imported:
    """A circuit to call as `circuit(inputs, weights=...)`."""

    qubits: int
    input_names: tuple[str, ...]
    weight_names: tuple[str, ...]
    steps: tuple[_Step, ...]
    observables: tuple[qml.pauli.PauliSentence, ...]

    @property
    def inputs(self) -> int:
        return len(self.input_names)

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weights": (len(self.weight_names),)} if self.weight_names else {}

    def __call__(self, inputs: torch.Tensor, **weights: torch.Tensor) -> list:
        if inputs.shape[-1] != self.inputs:
            raise HeadError(
                f"The circuit's inputs are {some(self.input_names)}, but it got {inputs.shape[-1]} numbers."
            )
        values = {name: inputs[..., i] for i, name in enumerate(self.input_names)}
        values |= {name: weights["weights"][i] for i, name in enumerate(self.weight_names)}
        bits: dict[int, Any] = {}
        for step in self.steps:
            if step.name in ("measure", "reset"):
                bits |= dict.fromkeys(step.bits, qml.measure(step.wires[0], reset=step.name == "reset"))
                continue
            gate = _GATES[step.name]
            if step.condition:
                holds = reduce(and_, (bits.get(bit, 0) == value for bit, value in step.condition))
                gate = qml.cond(holds == (not step.otherwise), gate)
            gate(*(_value(angle, values) for angle in step.angles), wires=step.wires)
        with qml.QueuingManager.stop_recording():
            observables = [sentence.operation(wire_order=[0]) for sentence in self.observables]
        return [qml.expval(observable) for observable in observables]


def _value(expression: Any, values: dict[str, torch.Tensor]) -> Any:
    if isinstance(expression, float) or expression.is_number:
        return float(expression)
    if expression.is_Symbol:
        return values[expression.name]
    parts = [_value(part, values) for part in expression.args]
    if expression.is_Add or expression.is_Mul:
        return (sum if expression.is_Add else prod)(parts)
    return getattr(torch, type(expression).__name__.lower())(*parts)  # pow, sin, abs and so on


def _require_qiskit() -> None:
    if not (find_spec("qiskit") and find_spec("qiskit_qasm3_import")):
        raise HeadError("Reading Qiskit circuits and OpenQASM needs Qiskit: pip install 'qtlbench[qiskit]'")


def from_qasm(
    text: str, inputs: Iterable[str] | None = None, observables: Iterable | None = None
) -> Imported:
    """The parameters keep the order in which the text declares them."""
    _require_qiskit()
    import openqasm3
    import qiskit_qasm3_import

    try:
        program = openqasm3.parse(text.removeprefix("\ufeff"))
        circuit = qiskit_qasm3_import.convert(program)
    except Exception as error:  # the parser's errors have no common base
        raise HeadError(f"This is not OpenQASM 3 that Qiskit can read: {_parser_says(error)}.") from error
    names = [s.identifier.name for s in program.statements if isinstance(s, openqasm3.ast.IODeclaration)]
    return _imported(circuit, names, inputs, observables)


def _parser_says(error: Exception) -> str:
    token = getattr(next(iter(getattr(error.__cause__, "args", ())), None), "offendingToken", None)
    return f"line {token.line} has a syntax error at {token.text!r}" if token else first_line(error)


def from_qiskit(
    circuit: Any, inputs: Iterable | None = None, observables: Iterable | None = None
) -> Imported:
    """The weights are the other parameters, in the order of `circuit.parameters`."""
    _require_qiskit()
    names = [parameter.name for parameter in circuit.parameters]
    return _imported(circuit, names, None if inputs is None else [str(p) for p in inputs], observables)


def _imported(circuit: Any, names: list[str], inputs: Iterable[str] | None, observables: Any) -> Imported:
    import qiskit
    from qiskit.transpiler.passes import UnrollForLoops

    chosen = list(filter(_INPUT_NAME.fullmatch, names) if inputs is None else inputs)
    if not chosen:
        raise HeadError(
            f"The circuit has no input among its parameters ({some(names) or 'it has none'}). "
            "Name the inputs x0, x1 and so on, or list them with inputs=."
        )
    for name in set(chosen) - set(names):
        raise HeadError(unknown("parameter", name, names))
    try:
        basis = [*_GATES, "measure", "reset", "if_else"]
        circuit = qiskit.transpile(UnrollForLoops()(circuit), basis_gates=basis, optimization_level=0)
    except qiskit.QiskitError as error:
        raise HeadError(f"The circuit cannot be written in standard gates: {first_line(error)}.") from error
    steps = list(_steps(circuit, range(circuit.num_qubits), range(circuit.num_clbits)))
    steps, last = _without_last_measurements(steps)
    if observables is None:
        wires = [last[bit] for bit in sorted(last)] or range(circuit.num_qubits)
        sentences = [qml.Z(wire).pauli_rep for wire in wires]
    else:
        sentences = [_sentence(observable, circuit.num_qubits) for observable in observables]
    weights = tuple(name for name in names if name not in chosen)
    return Imported(circuit.num_qubits, tuple(chosen), weights, tuple(steps), tuple(sentences))


def _steps(circuit: Any, wires: Sequence[int], bits: Sequence[int]) -> Iterator[_Step]:
    from qiskit.circuit import ClassicalRegister, ParameterExpression

    for item in circuit.data:
        own_wires = tuple(wires[circuit.find_bit(qubit).index] for qubit in item.qubits)
        own_bits = tuple(bits[circuit.find_bit(bit).index] for bit in item.clbits)
        if item.name in (*_GATES, "measure", "reset"):
            angles = tuple(
                a.sympify() if isinstance(a, ParameterExpression) else float(a) for a in item.params
            )
            yield _Step(item.name, own_wires, angles, own_bits)
        elif item.name == "if_else" and isinstance(item.operation.condition, tuple):
            tested, value = item.operation.condition
            tested = tested if isinstance(tested, ClassicalRegister) else [tested]
            condition = tuple(
                (bits[circuit.find_bit(bit).index], value >> n & 1) for n, bit in enumerate(tested)
            )
            for otherwise, block in enumerate(item.operation.blocks if value < 2 ** len(tested) else ()):
                for step in _steps(block, own_wires, own_bits):
                    if step.condition or step.name not in _GATES:
                        raise HeadError("An `if` of the circuit may hold only gates.")
                    yield step._replace(condition=condition, otherwise=bool(otherwise))
        elif item.name not in ("barrier", "delay"):
            raise HeadError(f"The circuit has a {item.name} that cannot be imported.")


def _without_last_measurements(steps: list[_Step]) -> tuple[list[_Step], dict[int, int]]:
    """They say what to read out: the wire of each bit."""
    kept: list[_Step] = []
    last: dict[int, int] = {}
    busy_wires, tested_bits = set[int](), set[int]()
    for step in reversed(steps):
        if step.name == "measure" and step.wires[0] not in busy_wires and step.bits[0] not in tested_bits:
            last.setdefault(step.bits[0], step.wires[0])
        else:
            kept.append(step)
            busy_wires.update(step.wires)
            tested_bits.update(bit for bit, _ in step.condition)
    return kept[::-1], last


def _sentence(observable: Any, qubits: int) -> qml.pauli.PauliSentence:
    from qiskit.quantum_info import SparsePauliOp

    operator = SparsePauliOp(observable).simplify(atol=0)
    if operator.num_qubits != qubits:
        raise HeadError(f"An observable has {operator.num_qubits} qubits, and the circuit has {qubits}.")
    return qml.pauli.PauliSentence(
        {
            qml.pauli.PauliWord(dict(zip(wires, paulis, strict=True))): float(factor.real)
            for paulis, wires, factor in operator.to_sparse_list()
        }
    )
