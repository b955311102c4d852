"""A circuit on one of our simulators, as a differentiable torch function."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from qtlbench.errors import HeadError
from qtlbench.heads.circuits.description import Circuit
from qtlbench.heads.simulators.choice import OURS, choose, require_memory
from qtlbench.heads.simulators.interface import LANES, Kernel
from qtlbench.heads.simulators.threads import on_threads

_DENORMAL = 5e-324
_THREAD_SECONDS = 150e-6  # less work than this does not pay for waking a thread
_TABLE_VALUES = 2**21  # angles of all the samples of one part, when nothing is kept

Part = tuple[slice, slice]  # of the models and of the batch


def run(circuit: Circuit, simulator: str, inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """(models, batch, inputs) and (models, weights), CPU tensors of one type, to (models, batch, outputs)."""
    keep = torch.is_grad_enabled() and (inputs.requires_grad or weights.requires_grad)
    job = prepare(circuit, simulator, inputs.shape[0], inputs.shape[1], keep, torch.get_num_threads())
    return _Run.apply(inputs, weights, job)


class Job:
    """A kernel, and the parts of a call that threads share out."""

    def __init__(self, kernel: Kernel, outputs: int, parts: Sequence[Part], keep: bool, threads: int) -> None:
        self.outputs = outputs
        self.kernel, self.parts, self.keep, self.threads = kernel, parts, keep, threads

    def forward(self, inputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Any]:
        if len(self.parts) == 1:
            return without_denormals(self.kernel.forward, _c(inputs), _c(weights), self.keep)

        def of_part(number: int) -> Any:
            part = self.parts[number]
            given = _c(inputs[part]), _c(weights[part[0]])
            values[part], kept = self.kernel.forward(*given, self.keep)
            return (given, kept) if self.keep else None

        values = np.empty((*inputs.shape[:2], self.outputs), inputs.dtype)
        return values, self._each(of_part)

    def backward(
        self, inputs: np.ndarray, weights: np.ndarray, kept: Any, cotangents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(self.parts) == 1:
            return without_denormals(self.kernel.backward, _c(inputs), _c(weights), kept, _c(cotangents))

        def of_part(number: int) -> np.ndarray:
            part, ((its_inputs, its_weights), own) = self.parts[number], kept[number]
            of_inputs[part], share = self.kernel.backward(its_inputs, its_weights, own, _c(cotangents[part]))
            return share

        of_inputs, of_weights = np.empty(inputs.shape, inputs.dtype), np.zeros(weights.shape, weights.dtype)
        for (models, _), share in zip(self.parts, self._each(of_part), strict=True):
            of_weights[models] += share
        return of_inputs, of_weights

    def _each(self, function: Callable[[int], Any]) -> list:
        results: list = [None] * len(self.parts)

        def share(thread: int) -> None:
            for number in range(thread, len(results), self.threads):
                results[number] = without_denormals(function, number)

        on_threads(share, self.threads)
        return results


_c = np.ascontiguousarray


@lru_cache(maxsize=256)
def prepare(circuit: Circuit, name: str, models: int, batch: int, keep: bool, threads: int) -> Job:
    simulator, samples = OURS[choose(circuit, name)], models * batch
    threads = max(min(threads, int(simulator.seconds(circuit, samples) / _THREAD_SECONDS)), 1)
    pieces = threads if keep else max(threads, samples * len(circuit.gates) // _TABLE_VALUES)
    if models >= pieces or models >= batch:
        parts = [(part, slice(None)) for part in _slices(models, pieces, 1)]
    else:
        parts = [(slice(None), part) for part in _slices(batch, pieces, LANES)]
    threads = min(threads, len(parts))
    size = threads * simulator.memory(circuit, -(-samples // threads) if keep else 1)
    require_memory(f"This circuit of {circuit.qubits} qubits", size)
    return Job(simulator.kernel(circuit), circuit.outputs, parts, keep, threads)


def _slices(size: int, pieces: int, multiple: int) -> list[slice]:
    step = max(-(-size // pieces), 1)
    step += -step % multiple if step > multiple else 0
    return [slice(first, first + step) for first in range(0, max(size, 1), step)]


def without_denormals(function: Callable[..., Any], *args: Any) -> Any:
    """Products of many small sines can be denormal, which some CPUs compute a hundred times slower."""
    if _DENORMAL * 1.0 == 0:  # already flushed
        return function(*args)
    torch.set_flush_denormal(True)
    try:
        return function(*args)
    finally:
        torch.set_flush_denormal(False)


def refuse_second_derivatives() -> None:
    """For a backward pass that torch cannot follow."""
    if torch.is_grad_enabled():
        raise HeadError(
            "This simulator has first derivatives only. For create_graph=True, use default.qubit."
        )


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weights: torch.Tensor, job: Job) -> torch.Tensor:
        values, ctx.kept = job.forward(inputs.numpy(), weights.numpy())  # allowed while autograd is off
        ctx.job = job
        ctx.save_for_backward(inputs, weights)
        return torch.from_numpy(values)

    @staticmethod
    def backward(ctx: Any, cotangents: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        refuse_second_derivatives()
        inputs, weights = ctx.saved_tensors
        of_inputs, of_weights = ctx.job.backward(
            inputs.numpy(), weights.numpy(), ctx.kept, cotangents.numpy()
        )
        return torch.from_numpy(of_inputs), torch.from_numpy(of_weights), None
