"""One colour and one marker a head, from Okabe and Ito's and Paul Tol's colour-blind-safe palettes."""

from collections.abc import Iterable
from itertools import cycle
from typing import NamedTuple


class Look(NamedTuple):
    colour: str
    marker: str


_LOOKS = {
    "linear": Look("#888888", "_"),
    "classical": Look("#000000", "s"),
    "classical-tanh": Look("#999933", "p"),
    "encoding-only": Look("#E69F00", "D"),
    "ry": Look("#0072B2", "o"),
    "ry-frozen": Look("#009E73", "h"),
    "ry-separable": Look("#882255", "P"),
    "ry-rz": Look("#56B4E9", "^"),
    "amplitude": Look("#D55E00", "v"),
    "amplitude-undressed": Look("#CC79A7", "<"),
    "dense": Look("#663333", "d"),
    "strongly-entangling": Look("#332288", ">"),
}
_SPARE = (Look("#117733", "*"), Look("#AA4499", "X"), Look("#44AA99", "8"), Look("#CC6677", "H"))


def looks(heads: Iterable[str]) -> dict[str, Look]:
    spare = cycle(_SPARE)
    return {head: _LOOKS.get(head) or next(spare) for head in heads}
