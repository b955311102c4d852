"""`QuantumLayer`: PennyLane's `TorchLayer`, on our simulators."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import pennylane as qml
import torch
from torch.autograd import forward_ad

from qtlbench.errors import HeadError
from qtlbench.heads.circuits import imported
from qtlbench.heads.circuits.fallback import on_device, on_qnode, reads_batches, side_by_side
from qtlbench.heads.circuits.tracing.blame import current_line
from qtlbench.heads.layer.pickling import Portable
from qtlbench.heads.layer.routes import Route, arranged, find_route, likely_route
from qtlbench.heads.simulators.autograd import prepare

_NATIVE = (torch.float32, torch.float64)


class FallbackWarning(UserWarning):
    """Warns that PennyLane runs a `QuantumLayer` in place of qtlbench's simulators.

    The results are still right, but much slower. The message names the line of your code and the cause, such
    as a branch on an input or a device with shots. Each layer warns once for each cause. This makes it an
    error:

    ```python
    import warnings

    from qtlbench import FallbackWarning

    warnings.simplefilter("error", FallbackWarning)
    ```
    """


class QuantumLayer(qml.qnn.TorchLayer):
    """A PennyLane circuit as a torch module: a faster replacement for `qml.qnn.TorchLayer`.

    ```python
    import pennylane as qml
    import torch

    from qtlbench import QuantumLayer


    @qml.qnode(qml.device("default.qubit", wires=3))
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, wires=range(3))
        qml.BasicEntanglerLayers(weights, wires=range(3))
        return [qml.expval(qml.Z(wire)) for wire in range(3)]


    layer = QuantumLayer(circuit, {"weights": (2, 3)})
    layer(torch.rand(8, 3)).sum().backward()
    ```

    - `qnode`: the circuit. Its argument `inputs` takes one example, and its other arguments are the weights.
    - `weight_shapes`: the shape of each of those weights, by name.
    - `init_method`: a function such as `torch.nn.init.normal_`, or a dictionary that gives each weight such a
      function or a tensor. By default the weights are uniform from 0 to 2π.
    - `simulator`: `"statevector"`, `"mps"`, `"density"`, or `"auto"` for the fastest that can run the gates.

    Calling the layer on a tensor `(..., inputs)` returns the measurements, with the shapes of `TorchLayer`.
    Either layer loads the other's `state_dict`. The first call records the function's gates, and later calls
    run that record until something that the function reads has changed. Where no record would be right,
    PennyLane runs the QNode, with a `FallbackWarning`.

    It raises `HeadError`, a `ValueError`, if `qnode` is not a QNode. A call raises it if the function fails
    or cuts the gradient, or if the simulator cannot run the circuit.
    """

    def __init__(
        self,
        qnode: qml.QNode,
        weight_shapes: Mapping[str, Any],
        init_method: Callable | Mapping[str, Any] | None = None,
        simulator: str = "auto",
    ) -> None:
        if not isinstance(qnode, qml.QNode):
            raise HeadError("QuantumLayer takes a QNode. Put @qml.qnode(device) above your function.")
        super().__init__(qnode, weight_shapes, init_method)
        self.init_method = init_method  # a study draws each seed's weights with it
        self._asked = simulator
        self._route: Route | None = None
        self._warned: set[str] = set()

    @classmethod
    def from_qiskit(
        cls, circuit: Any, inputs: Iterable | None = None, observables: Iterable | None = None, **options: Any
    ) -> Self:
        """Make a layer from a Qiskit circuit with parameters.

        ```python
        import torch
        from qiskit.circuit.library import real_amplitudes, zz_feature_map

        from qtlbench import QuantumLayer

        features = zz_feature_map(3)
        layer = QuantumLayer.from_qiskit(features.compose(real_amplitudes(3)), inputs=features.parameters)
        assert layer(torch.rand(8, 3)).shape == (8, 3)
        ```

        - `circuit`: a `QuantumCircuit`.
        - `inputs`: the parameters that take an example's numbers, in order, or their names. By default they
          are those named like `x[0]`, `x0`, `input0` or `feature0`.
        - `observables`: one Pauli label or `SparsePauliOp` for each output, where `"IIZ"` is Z on qubit 0. By
          default the outputs are `<Z>` of the qubits that the circuit measures last, or else of every qubit.
        - `options`: `init_method` and `simulator`, as for `QuantumLayer`.

        It returns a `QuantumLayer`, whose `weights` are the other parameters in the order of
        `circuit.parameters`. It raises `HeadError` if `qtlbench[qiskit]` is not installed, if no parameter is
        an input, or if an instruction cannot be imported.
        """
        return cls._of(imported.from_qiskit(circuit, inputs, observables), **options)

    @classmethod
    def from_qasm(
        cls,
        text: str,
        inputs: Iterable[str] | None = None,
        observables: Iterable | None = None,
        **options: Any,
    ) -> Self:
        """Make a layer from an OpenQASM 3 program with parameters.

        ```python
        import torch

        from qtlbench import QuantumLayer

        layer = QuantumLayer.from_qasm(
            'OPENQASM 3.0; include "stdgates.inc"; input float x0; input float theta;'
            "qubit[2] q; ry(x0) q[0]; crx(theta) q[0], q[1];"
        )
        assert layer(torch.rand(8, 1)).shape == (8, 2)
        ```

        - `text`: the program, which declares each parameter with `input float`.
        - `inputs`: the names of the parameters that take an example's numbers, in order. By default they are
          those named like `x0`, `input0` or `feature0`.
        - `observables`: the outputs, as for `from_qiskit`.
        - `options`: `init_method` and `simulator`, as for `QuantumLayer`.

        It returns a `QuantumLayer`, whose `weights` are the other parameters in the order of their
        declaration. It raises `HeadError` if the text cannot be read, and wherever `from_qiskit` does.
        """
        return cls._of(imported.from_qasm(text, inputs, observables), **options)

    @classmethod
    def _of(cls, circuit: imported.Imported, **options: Any) -> Self:
        layer = cls(qml.QNode(circuit, qml.device("default.qubit")), circuit.weight_shapes, **options)
        layer._route = find_route(layer.qnode, circuit.inputs, circuit.weight_shapes, layer._asked)
        return layer

    @property
    def simulator(self) -> str:
        """The name of what runs the layer: `"statevector"`, `"mps"`, `"density"` or a PennyLane device.

        Before the first call it guesses the number of inputs, and raises `HeadError` if no guess fits.
        """
        if self._route is None:
            return likely_route(self.qnode, self._shapes(), self._asked).simulator
        return self._route_for(self._route.inputs).simulator

    @property
    def input_size(self) -> int | None:
        """How many inputs one example has, once an import or a call has shown it."""
        return self._route.inputs if self._route else None

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_dynamo_compiling():  # torch.compile is to leave all of this as it is
            return torch.compiler.disable(self.forward)(inputs)
        if not isinstance(inputs, torch.Tensor):
            raise HeadError(
                f"QuantumLayer takes a tensor, not {type(inputs).__name__}. Use torch.as_tensor(x)."
            )
        shape = inputs.shape
        size = shape[-1] if shape else 1
        cause = _beyond_our_simulators(inputs)
        route = Route(self.qnode, size, {}) if cause else self._route_for(size)
        weights = self._weights()
        if not inputs.is_floating_point() and not inputs.is_complex():
            inputs = inputs.to(weights[0].dtype if weights else torch.get_default_dtype())
        rows = inputs if len(shape) == 2 else inputs.reshape(-1, size)
        if cause := cause or route.cause:
            return self._on_pennylane(cause, route, rows, weights, shape[:-1])
        if rows.is_cpu and rows.dtype in _NATIVE:
            values = self._simulated(route, rows, weights)
        else:
            wide = rows.to("cpu", torch.promote_types(rows.dtype, torch.float32))
            values = self._simulated(route, wide, weights).to(rows)
        return values if route.is_flat and len(shape) == 2 else route.arranged(values, shape[:-1])

    def _weights(self) -> list[torch.Tensor]:
        own = self._parameters  # pruning and parametrisations take a weight out of it
        return [own[name] if name in own else getattr(self, name) for name in self.qnode_weights]

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(w.shape) for name, w in zip(self.qnode_weights, self._weights(), strict=True)}

    def _route_for(self, inputs: int) -> Route:
        route = self._route
        if route is None or route.inputs != inputs or route.qnode is not self.qnode or route.is_stale():
            route = self._route = find_route(self.qnode, inputs, self._shapes(), self._asked)
        return route

    def _simulated(self, route: Route, rows: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
        keep = torch.is_grad_enabled() and (rows.requires_grad or any(w.requires_grad for w in weights))
        job = prepare(route.circuit, route.simulator, 1, rows.shape[0], keep, torch.get_num_threads())
        weights = [w if w.dtype is rows.dtype and w.is_cpu else w.to(rows) for w in weights]
        values = _simulate((self, route, job), rows, *weights)
        return values if route.unnormalised is None else values * route.squared_norms(rows)

    def _on_pennylane(
        self, cause: str, route: Route, rows: torch.Tensor, weights: list[torch.Tensor], batch: torch.Size
    ) -> torch.Tensor:
        self._warn(cause, self.qnode.device.name)
        named = {name: w.to(rows) for name, w in zip(self.qnode_weights, weights, strict=True)}
        if route.reads_batches is None and batch:
            route.reads_batches = reads_batches(self.qnode, rows[0], named)
        results, returned = on_qnode(self.qnode, rows, named, bool(batch and route.reads_batches))
        shots = self.qnode.shots
        structure = (returned,) * shots.num_copies if shots.has_partitioned_shots else returned
        values = results[0] if len(results) == 1 else side_by_side(results)
        return arranged(values.to(rows), structure, batch)

    def _warn(self, cause: str, device: str) -> None:
        if (kind := cause.rpartition(": ")[2]) not in self._warned:
            message = f"{cause}. PennyLane's {device} runs this QuantumLayer, which is much slower."
            warnings.warn(message, FallbackWarning, stacklevel=2)
            self._warned.add(kind)  # only now, so that a warning that is made an error stays one

    def __getstate__(self) -> dict[str, Any]:
        qnode = copy.copy(self.qnode)
        qnode._tape = qnode._qfunc_output = None  # they hold tensors of the QNode's last call
        qnode._init_args = dict(qnode._init_args)
        if hasattr(qnode.device, "_statevector"):  # lightning's, which cannot be copied and is made anew
            qnode.device = qnode._init_args["device"] = copy.copy(qnode.device)
            qnode.device._statevector = None
        functions = {"qnode": Portable(qnode), "init_method": Portable(self.init_method)}
        return super().__getstate__() | functions | {"_route": None, "_warned": set()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({k: v.value if isinstance(v, Portable) else v for k, v in state.items()})

    def __repr__(self) -> str:
        function = self.qnode.func
        return f"QuantumLayer({getattr(function, '__name__', type(function).__name__)})"

    __str__ = __repr__


QuantumLayer.__name__ = "TorchLayer"  # qml.draw and qml.specs supply the weights only to a class of this name


def _beyond_our_simulators(rows: torch.Tensor) -> str | None:
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return f"{current_line()}: torch.func or forward-mode differentiation calls it"
    return f"{current_line()}: its inputs are complex" if rows.is_complex() else None


class _Simulation(torch.autograd.Function):
    """One node for the whole layer: at a few qubits, each further one costs as much as the circuit."""

    @staticmethod
    def forward(ctx: Any, call: tuple, rows: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        inputs = rows.numpy()[None]  # allowed while autograd is off
        flat = (weights[0].numpy() if len(weights) == 1 else _joined(rows, weights)).reshape(1, -1)
        values, kept = call[2].forward(inputs, flat)
        ctx.state = call, inputs, flat, kept
        ctx.save_for_backward(rows, *weights)
        return torch.from_numpy(values[0])

    @staticmethod
    def backward(ctx: Any, cotangents: torch.Tensor) -> tuple:
        (layer, route, job), inputs, flat, kept = ctx.state
        rows, *weights = ctx.saved_tensors  # torch checks that none has changed since
        if torch.is_grad_enabled() or torch._C._functorch.is_legacy_batchedtensor(cotangents):
            return None, *_pennylanes_gradients(layer, route, rows, weights, cotangents)
        of_inputs, of_weights = job.backward(inputs, flat, kept, cotangents.numpy()[None])
        parts = [torch.from_numpy(of_weights[0, span].reshape(shape)) for span, shape in route.layout]
        return None, torch.from_numpy(of_inputs[0]), *parts


# Function.apply only prepares for torch.func, which never gets here, and costs a tenth of a small call.
_simulate = super(torch.autograd.Function, _Simulation).apply


def _joined(rows: torch.Tensor, weights: tuple[torch.Tensor, ...]) -> np.ndarray:
    return np.concatenate([w.numpy() for w in weights], axis=None) if weights else rows.numpy()[:0]


def _pennylanes_gradients(
    layer: QuantumLayer,
    route: Route,
    rows: torch.Tensor,
    weights: list[torch.Tensor],
    cotangents: torch.Tensor,
) -> list[torch.Tensor | None]:
    device = qml.device("default.mixed" if route.circuit.is_noisy else "default.qubit")
    again = torch.is_grad_enabled()
    cause = "create_graph=True asks for second derivatives" if again else "it gets a batch of gradients"
    layer._warn(f"{current_line()}: {cause}", device.name)
    if route.is_stale():
        raise HeadError("Something that the circuit reads has changed between its call and its gradient.")
    with torch.enable_grad():
        arguments = [a.view_as(a) for a in (rows, *weights)]  # so that one made from another counts only once
        values = on_device(
            route.qnode, device, arguments[0], dict(zip(layer.qnode_weights, arguments[1:], strict=True))
        )
        if route.unnormalised is not None:
            values = values / route.squared_norms(arguments[0])
    wanted = [a for a in arguments if a.requires_grad]
    found = iter(torch.autograd.grad(values, wanted, cotangents, create_graph=again, materialize_grads=True))
    return [next(found) if a.requires_grad else None for a in arguments]
