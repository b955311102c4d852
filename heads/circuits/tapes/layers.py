"""A notebook's QuantumLayer or TorchLayer as a head's circuit: its QNode, sizes and initial weights."""

import inspect
import pickle
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import pennylane as qml
import torch

from qtlbench.errors import HeadError, first_line
from qtlbench.heads.circuits.source import CircuitSource, Layer
from qtlbench.heads.circuits.tracing.calls import tape_of

_MOST_AMPLITUDE_WIRES = 20


class _Parts(NamedTuple):
    node: Any
    shapes: dict[str, tuple[int, ...]]
    inputs: int | None
    init_method: Any  # None where the user gave none, and for a TorchLayer, which does not keep it


def captured(name: str, given: Any) -> CircuitSource:
    """The layer or the function as it is now, and its source where Python has it."""
    is_layer = hasattr(given, "qnode_weights")
    if not is_layer and (not callable(given) or isinstance(given, qml.QNode | torch.nn.Module)):
        raise HeadError(
            f"The circuit {name} must be a QuantumLayer or a TorchLayer, or a function from the number of "
            f"qubits to one, not a {type(given).__name__}."
        )
    try:
        pickled = cloudpickle.dumps(_parts(given) if is_layer else given)
    except (pickle.PicklingError, TypeError) as error:
        raise HeadError(f"The circuit {name} cannot be sent to a worker: {first_line(error)}.") from error
    function = given.qnode.func if is_layer else given
    try:
        text = textwrap.dedent(inspect.getsource(function))
    except OSError, TypeError:
        text = ""
    origin = Layer(pickled, _width(_parts(given)) if is_layer else None)
    return CircuitSource(name, origin, text=text, function=getattr(function, "__name__", name))


def restored(origin: Layer, qubits: int) -> tuple[Callable[..., Any], dict[str, tuple[int, ...]], int]:
    """The QNode, the shapes of its weights, and its number of inputs."""
    node, shapes, inputs, _ = _unpickled(origin, qubits)
    return node, shapes, inputs or _count_inputs(node, shapes, qubits)


def initial_weights(origin: Layer, qubits: int) -> dict[str, torch.Tensor]:
    """One draw by the layer's `init_method`, from torch's global generator. Empty if it has none."""
    with torch.random.fork_rng(devices=[]):  # the user's function may set a seed of its own
        node, shapes, _, init_method = _unpickled(origin, qubits)
    if init_method is None:
        return {}
    drawn = qml.qnn.TorchLayer(node, shapes, init_method).qnode_weights
    return {name: value.detach().to("cpu", torch.float32, copy=True) for name, value in drawn.items()}


def _unpickled(origin: Layer, qubits: int) -> _Parts:
    given = pickle.loads(origin.pickled)
    if origin.width is not None:
        return given
    layer = given(qubits)
    if not hasattr(layer, "qnode_weights"):
        raise HeadError(
            f"The function must return a QuantumLayer or a TorchLayer, not a {type(layer).__name__}."
        )
    return _parts(layer)


def _parts(layer: Any) -> _Parts:
    shapes = {name: tuple(value.shape) for name, value in layer.qnode_weights.items()}
    return _Parts(
        layer.qnode, shapes, getattr(layer, "input_size", None), getattr(layer, "init_method", None)
    )


def _width(parts: _Parts) -> int:
    node, shapes, inputs, _ = parts
    if node.device.wires:
        return len(node.device.wires)
    return _probe(node, shapes, inputs or _count_inputs(node, shapes, 8))[1]


def _count_inputs(node: Any, shapes: dict[str, tuple[int, ...]], qubits: int) -> int:
    """A layer does not say how many inputs it takes. It gets as many as it can use, or where it would use
    any number, one a qubit."""
    sizes = {*range(1, min(4 * qubits, 33)), *(times * qubits for times in range(1, 9))}
    sizes.add(2 ** min(qubits, _MOST_AMPLITUDE_WIRES))
    used, errors = {}, {}
    for size in [*sorted(sizes), endless := max(sizes) + 1]:
        try:
            used[size] = _probe(node, shapes, size)[0]
        except Exception as error:  # the user's code raises what it likes
            errors[size] = error
    if not used:
        raise HeadError(f"Your circuit fails: {type(errors[qubits]).__name__}: {first_line(errors[qubits])}")
    most = max(used.values())
    if qubits in used and most in (0, endless):
        return qubits
    return min(size for size in used if used[size] == most)


def _probe(node: Any, shapes: dict[str, tuple[int, ...]], size: int) -> tuple[int, int]:
    """How many of `size` inputs reach a gate, and the number of wires."""
    example = torch.linspace(0.1, 0.9, size, dtype=torch.float64)
    example = (example / example.norm()).requires_grad_()  # it may be taken for a state
    with torch.enable_grad():
        tape = tape_of(
            node, example, {name: torch.full(shape, 0.3).double() for name, shape in shapes.items()}
        )
        moving = [p for p in tape.get_parameters(False) if torch.is_tensor(p) and p.requires_grad]
        if not moving:
            return 0, len(tape.wires)
        total = sum(torch.real(p + 1).square().sum() for p in moving)
        [gradient] = torch.autograd.grad(total, example, materialize_grads=True)  # type: ignore[arg-type]
    return max(gradient.nonzero().flatten().tolist(), default=-1) + 1, len(tape.wires)
