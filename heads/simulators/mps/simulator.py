"""What `mps` can run, and at what cost. Imports no numba until a kernel is wanted."""

from functools import lru_cache

from qtlbench.heads.circuits.description import Circuit, Probabilities
from qtlbench.heads.simulators.interface import KEPT_BYTES, LANES, Kernel
from qtlbench.heads.simulators.mps.chain import (
    CONTROL,
    TARGET,
    chain_of,
    is_between_neighbours,
    strings_of,
    widest,
)

MAX_LAYERS = 10  # CNOTs across one bond; each multiplies the work by four
MAX_PROBABILITY_WIRES = 8


class MatrixProduct:
    def refusal(self, circuit: Circuit) -> str | None:
        if circuit.start or not all(map(is_between_neighbours, circuit.gates)):
            return "needs angle encoding and gates between neighbours"
        if any(
            isinstance(r, Probabilities) and len(r.wires) > MAX_PROBABILITY_WIRES for r in circuit.readouts
        ):
            return f"gives the probabilities of up to {MAX_PROBABILITY_WIRES} wires"
        chain = chain_of(circuit)
        opened = max(min(widest(events, CONTROL), widest(events, TARGET)) for events in set(chain.events))
        if max(chain.layers) > MAX_LAYERS or opened > MAX_LAYERS + 1:
            return f"goes up to depth {MAX_LAYERS}, in CNOTs or CZs on one pair (a ZZ rotation counts as two)"
        return None

    def seconds(self, circuit: Circuit, samples: int) -> float:
        return 10e-6 + -(-samples // LANES) * (25e-9 * len(circuit.gates) + 1.6e-9 * _sizes(circuit)[0])

    def memory(self, circuit: Circuit, samples: int) -> int:
        _, environments, largest = _sizes(circuit)
        kept = min(-(-samples // LANES) * environments, max(environments, KEPT_BYTES))
        return kept + environments + 150 * largest + samples * 12 * len(circuit.gates)

    def kernel(self, circuit: Circuit) -> Kernel:
        from qtlbench.heads.simulators.mps.kernel import kernel_of

        return kernel_of(circuit)


@lru_cache(maxsize=256)
def _sizes(circuit: Circuit) -> tuple[int, int, int]:
    """Operations in all, bytes of the environments, and operations of the largest wire."""
    chain = chain_of(circuit)
    # A circuit of RY and CNOTs has no expectation with an odd number of Y.
    parts = 2 if any(event in ("X", "Z") for events in set(chain.events) for event in events) else 1
    inner = [min(chain.layers[wire - 1], layers) for wire, layers in enumerate(chain.layers)]
    operations = [(2 * parts - 1) * layers * 4**layers for layers in inner]
    environments = [32 * parts * 4**layers for layers in chain.layers]
    crossed = [
        wire
        for string in strings_of(circuit)
        if [pauli for _, pauli in string] not in ([], ["Z"])
        for wire in range(string[0][0], string[-1][0] + 1)
    ]
    work = sum(operations) + sum(operations[wire] for wire in crossed) // 2 + sum(environments) // 32
    return work, sum(environments) + sum(environments[wire] for wire in crossed) // 2, max(operations)
