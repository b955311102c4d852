"""A circuit as operations on one real vector, whose addresses are bit vectors.

A complex vector has one more address bit, for the real and imaginary parts. A Pauli string, or i times one,
then only moves values and changes their signs: it is a `Flip`. A rotation is cos + sin * Flip: a *turn*.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from qtlbench.heads.circuits.description import Circuit
from qtlbench.heads.simulators.dense.frame import Span

if TYPE_CHECKING:
    from numpy import ndarray

TURN, SCALE, SHEAR, MEASURE = range(4)


class Flip(NamedTuple):
    """new[i ^ mask] = sign * (-1)^parity(i & row) * old[i]"""

    mask: int = 0
    row: int = 0
    sign: int = 1

    def by_i(self, power: int, imaginary: int) -> Flip:
        """Times i^power, where `imaginary` is the address bit of the imaginary parts."""
        bit = imaginary * (power % 2)
        return Flip(self.mask | bit, self.row | bit, -self.sign if power & 2 else self.sign)


class Operation(NamedTuple):
    """With G its flip, and f[i] the factor that the parities of address i with the two `classes` pick:

    TURN     v = cos(angle / 2) * v + sin(angle / 2) * G v
    SCALE    v = f * v
    SHEAR    v = v + f * G v, where G is symmetric and f is 0 at the addresses that it reads
    MEASURE  output += factors[0] * v . G v
    """

    kind: int
    flip: Flip = Flip()
    target: int = 0  # the slot of a turn's angle, or the output
    classes: tuple[int, int] = (0, 0)
    factors: tuple[float, ...] = ()


class Picks(NamedTuple):
    """output += factor * v[address], or times its square."""

    addresses: ndarray
    outputs: ndarray
    factors: ndarray


@dataclass(frozen=True, eq=False)
class Program:
    circuit: Circuit  # whose slots the turns name
    start: list[int]  # the address of each bit of an amplitude's position, the lowest first
    operations: list[Operation]
    measures: list[Operation] = field(default_factory=list)
    picks: Callable[[Span], list[Picks]] = lambda space: []  # with addresses as coordinates in that space
    is_density: bool = False  # or else the picks are squared, and the amplitudes are the state

    @cached_property
    def bits(self) -> int:
        """The vector starts at address 0 and spreads only along the masks, so their span is all it needs."""
        return len(Span([*self.start, *(operation.flip.mask for operation in self.operations)]))
