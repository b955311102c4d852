"""What every simulator of ours offers. Asking one about a circuit loads neither torch nor numba."""

from typing import TYPE_CHECKING, Any, Protocol

from qtlbench.heads.circuits.description import Circuit

if TYPE_CHECKING:
    from numpy import ndarray

# Times are a fixed model of one core with this many float32 lanes, so that `auto` is the same everywhere.
LANES = 16
KEPT_BYTES = 2**28  # past this, the backward pass computes again what the forward pass could have kept


class Kernel(Protocol):
    """One circuit, planned. Its arrays are contiguous and of one type, float32 or float64."""

    def forward(self, inputs: ndarray, weights: ndarray, keep: bool) -> tuple[ndarray, Any]:
        """From (models, batch, inputs) and (models, weights): the values (models, batch, outputs), and
        with `keep`, what `backward` needs."""

    def backward(
        self, inputs: ndarray, weights: ndarray, kept: Any, cotangents: ndarray
    ) -> tuple[ndarray, ndarray]:
        """The gradients of the inputs and of the weights. It may be called again with the same `kept`."""


class Simulator(Protocol):
    def refusal(self, circuit: Circuit) -> str | None:
        """Why it cannot run these gates, as the rest of a sentence that starts with its name."""

    def seconds(self, circuit: Circuit, samples: int) -> float:
        """Value and gradient of this many samples in one call."""

    def memory(self, circuit: Circuit, samples: int) -> int:
        """That call's peak, in bytes of float32."""

    def kernel(self, circuit: Circuit) -> Kernel: ...
