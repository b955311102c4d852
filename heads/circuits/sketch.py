"""A small instance of a circuit, with the gates as its author wrote them, for a drawing."""

from typing import NamedTuple


class Box(NamedTuple):
    """One gate. A CNOT is the box "X" with one control, and a CZ the box "Z" with one."""

    name: str  # such as "H", "RY", "IsingZZ", "Rot" or "amplitudes"
    wires: tuple[int, ...]
    controls: tuple[int, ...] = ()
    angles: tuple[str, ...] = ()  # such as "x0", "θ3", "f(x)", "f(x,θ)" or "1.57"

    @property
    def is_trained(self) -> bool:
        return any("θ" in angle for angle in self.angles)


class Sketch(NamedTuple):
    qubits: int
    depth: int
    gates: tuple[Box, ...]  # in time order
    readouts: tuple[str, ...]  # one a wire: "⟨Z⟩", "⟨ZZ⟩", "p", or "" where it is not read
