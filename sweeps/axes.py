"""The axes of a study. The grid, a run's key and label, the store and the report follow from this table."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from qtlbench.heads.catalogue import (
    DEFAULT_DEPTH,
    DEFAULT_INIT_SCALE,
    MAX_DEPTH,
    MAX_QUBITS,
    HeadSpec,
    InputLayer,
)
from qtlbench.heads.training.protocol import TrainingSettings
from qtlbench.sweeps.values import Values, angles, as_list, row_counts, seed_numbers, whole_numbers, words


@dataclass(frozen=True)
class Axis:
    """A setting of which a study may list several values.

    Its name is its key in the study file, its column in every table, and a field of its holder.
    """

    name: str
    word: str  # in a sentence
    kind: type  # of its column
    holder: Literal["head", "training", "features"]  # HeadSpec, TrainingSettings or the features
    # Keys and labels leave the default out, so it must be what runs had before the axis existed.
    default: Any
    other: Any  # any second value, to ask a head whether it tells the two apart
    in_grid: Any = None  # its type under [grid]; None where its holder's own section lists it

    def affects(self, spec: HeadSpec) -> bool:
        changes = [{self.name: self.default}, {self.name: self.other}]
        if self.holder == "head":
            return len({replace(spec, **change).canonical() for change in changes}) > 1
        if self.holder == "training":
            return len({TrainingSettings(**change).canonical(spec) for change in changes}) > 1
        return True


def _listed(value: Any, reader: Any, **limits: Any) -> Any:
    return Annotated[Values[Annotated[value, Field(**limits)]], BeforeValidator(reader)]


_WIDTHS = _listed(int, whole_numbers, ge=0, le=MAX_QUBITS)
_DEPTHS = _listed(int, whole_numbers, ge=0, le=MAX_DEPTH)
_SPREADS = _listed(float, angles, ge=0)
_LAYERS = _listed(InputLayer, words)
_LEVELS = _listed(float, as_list, ge=0, le=1)
_SIZES = _listed(int | None, row_counts, ge=2)

AXES = {
    axis.name: axis
    for axis in (
        Axis("qubits", "qubits", int, "head", 0, 1, _WIDTHS),
        Axis("depth", "depth", int, "head", DEFAULT_DEPTH, 1, _DEPTHS),
        Axis("init_scale", "spread", float, "head", DEFAULT_INIT_SCALE, 1.0, _SPREADS),
        Axis("input_layer", "input layer", str, "head", "trained", "pca", _LAYERS),
        Axis("noise", "noise", float, "head", 0.0, 0.1, _LEVELS),
        Axis("train_size", "training rows", int, "training", None, 100, _SIZES),
        Axis("learning_rate", "rate", float, "training", 1e-3, 0.1),
        Axis("optimizer", "optimiser", str, "training", "adamw", "adam"),
        Axis("backbone", "backbone", str, "features", None, None),
    )
}
GRID_AXES = [axis for axis in AXES.values() if axis.in_grid]

_FIELDS: dict[str, Any] = {axis.name: (axis.in_grid, (axis.default,)) for axis in GRID_AXES}
if TYPE_CHECKING:
    _GridAxes = BaseModel
else:
    _GridAxes = create_model("_GridAxes", **_FIELDS | {"qubits": (_WIDTHS, (2, 4, 8))})


class GridBlock(_GridAxes):
    """The study file's [grid], or one of its [[grid]] blocks."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    heads: Annotated[Values[str], BeforeValidator(words)] = ("linear", "classical", "encoding-only", "ry")
    seeds: Annotated[Values[Annotated[int, Field(ge=0, lt=2**31)]], BeforeValidator(seed_numbers)] = tuple(
        range(6)
    )
    controls: Annotated[tuple[str, ...], BeforeValidator(words)] | None = None  # None: the protocol's
    baselines: Annotated[tuple[str, ...], BeforeValidator(words)] | None = None
    simulator: str = "auto"  # no axis: exact simulators are the same experiment

    def values(self, axis: str) -> tuple[Any, ...]:
        return getattr(self, axis)
