"""`expectations`: a circuit's outputs as a differentiable torch function, on any simulator."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.ansatzes import Circuit, ansatz_named, describe
from qtlbench.heads.kernels import mps, statevector
from qtlbench.heads.kernels.call import Call
from qtlbench.heads.simulators.resolve import resolve, working_bytes

_PRECISIONS = (torch.float32, torch.float64)
_DENORMAL = 5e-324


def expectations(
    circuit: str, inputs: torch.Tensor, weights: torch.Tensor, simulator: str = "auto"
) -> torch.Tensor:
    """<Z> of every wire, (models, batch, qubits), differentiable in `inputs` and `weights`.

    `inputs` is (models, batch, k) and `weights` is (models, depth, qubits), with a last axis more where a
    wire has several angles in a layer. The models axis may be left out of both.
    """
    if not (isinstance(inputs, torch.Tensor) and isinstance(weights, torch.Tensor)):
        raise HeadError("inputs and weights must be torch tensors.")
    described, chosen = _prepare(circuit, inputs.shape, weights.shape, simulator, torch.is_grad_enabled())
    if inputs.dim() == 2:
        return expectations(circuit, inputs[None], weights[None], simulator)[0]
    if inputs.dtype == weights.dtype and inputs.dtype in _PRECISIONS and inputs.is_cpu and weights.is_cpu:
        return run_circuit(described, chosen, inputs, weights)
    if inputs.is_complex() or weights.is_complex():
        raise HeadError("inputs and weights must be real.")
    working = torch.promote_types(torch.promote_types(inputs.dtype, weights.dtype), torch.float32)
    values = run_circuit(described, chosen, inputs.to("cpu", working), weights.to("cpu", working))
    return values.to(inputs.device, torch.result_type(inputs.new_zeros(1) * 1.0, weights))


@lru_cache(maxsize=1024)
def _prepare(
    name: str, inputs: torch.Size, weights: torch.Size, simulator: str, training: bool
) -> tuple[Circuit, str]:
    ansatz = ansatz_named(name)
    models, own = weights[: max(len(inputs) - 2, 0)], weights[max(len(inputs) - 2, 0) :]
    if (
        len(inputs) not in (2, 3)
        or inputs[:-2] != models
        or len(own) < 2
        or own != ansatz.weight_shape(own[1], own[0])
    ):
        wanted = ", ".join(
            ["depth" if ansatz.rotations else "0", "qubits", *map(str, ansatz.weight_shape(1, 1)[2:])]
        )
        raise HeadError(
            f"{name} takes inputs (models, batch, k) and weights (models, {wanted}), or both without the "
            f"models axis, not {tuple(inputs)} and {tuple(weights)}."
        )
    depth, qubits = own[:2]
    chosen = resolve(name, qubits, depth, simulator)
    most = ansatz.inputs(qubits)
    least = 1 if ansatz.start == "amplitudes" else most
    if not least <= inputs[-1] <= most:
        sizes = f"{least} to {most}" if least < most else str(most)
        raise HeadError(f"{name} on {qubits} qubits takes {sizes} inputs an example, not {inputs[-1]}.")
    samples = inputs[:-1].numel() if training else 1
    from qtlbench.heads.costs import require_memory

    require_memory(f"{name} at {qubits} qubits", working_bytes(chosen, ansatz, qubits, depth, samples))
    return describe(name, qubits, depth), chosen


def run_circuit(
    circuit: Circuit, simulator: str, inputs: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """`expectations` without its checks, for any description."""
    backend = _backend(simulator)
    if backend is None:
        from qtlbench.heads.simulators.devices import device_expectations

        return device_expectations(simulator, circuit, inputs, weights)
    keep = torch.is_grad_enabled() and (inputs.requires_grad or weights.requires_grad)
    return _Expectations.apply(inputs, weights, (backend, circuit, keep))


@lru_cache
def _backend(simulator: str) -> Any:
    if simulator.startswith("lightning.") and simulator != "lightning.tensor":
        from qtlbench.heads.simulators.lightning import Lightning  # PennyLane takes seconds to import

        return Lightning(simulator)
    return {"statevector": statevector, "mps": mps}.get(simulator)


def without_denormals(function: Callable[..., Any], *args: Any) -> Any:
    """Products of many small sines can be denormal, which some CPUs compute a hundred times slower."""
    if _DENORMAL * 1.0 == 0:  # already flushed
        return function(*args)
    torch.set_flush_denormal(True)
    try:
        return function(*args)
    finally:
        torch.set_flush_denormal(False)


def _call(circuit: Circuit, inputs: torch.Tensor, weights: torch.Tensor) -> Call:
    given, trained = inputs.numpy(), weights.numpy()  # allowed on any tensor while autograd is off
    models, batch, _ = given.shape
    layout = models, batch, circuit.input_angles, circuit.angles - circuit.input_angles
    if circuit.input_angles:
        return Call(
            circuit, layout, np.concatenate((given, trained), None), np.empty((models, batch, 0), given.dtype)
        )
    return Call(circuit, layout, trained.ravel(), np.ascontiguousarray(given))


class _Expectations(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: torch.Tensor, weights: torch.Tensor, job: tuple[Any, Circuit, bool]
    ) -> torch.Tensor:
        backend, circuit, keep = ctx.job = job
        values, kept = without_denormals(backend.forward, _call(circuit, inputs, weights), keep)
        ctx.save_for_backward(inputs, weights, torch.from_numpy(kept))
        return torch.from_numpy(values)

    @staticmethod
    def backward(ctx: Any, cotangents: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor, None]:
        if torch.is_grad_enabled():
            raise HeadError(
                "This simulator has first derivatives only. For create_graph=True, use default.qubit."
            )
        backend, circuit, _ = ctx.job
        inputs, weights, kept = ctx.saved_tensors
        of_amplitudes = ctx.needs_input_grad[0] and not circuit.input_angles
        arguments = _call(circuit, inputs, weights), kept.numpy(), np.ascontiguousarray(cotangents.numpy())
        angles, of_inputs = without_denormals(backend.backward, *arguments, of_amplitudes)
        split = len(angles) - weights.numel()
        if circuit.input_angles:
            of_inputs = angles[:split].reshape(inputs.shape)
        of_weights = torch.from_numpy(angles[split:].reshape(weights.shape))
        return torch.from_numpy(of_inputs) if ctx.needs_input_grad[0] else None, of_weights, None
