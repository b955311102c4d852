"""A study file's [grid], [training] and [tune] sections."""

from collections.abc import Mapping
from itertools import product

from qtlbench.errors import HeadError, StudyError, unknown
from qtlbench.heads.catalogue import BASELINES, DERIVED, HEADS, HeadSpec, split_name
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.heads.simulators.devices import check_name
from qtlbench.heads.training.protocol import TrainingSettings, TuneSettings
from qtlbench.pipeline.sections.overrides import Document, head_names
from qtlbench.sweeps.axes import AXES, GridBlock
from qtlbench.sweeps.grid import Grid, expand
from qtlbench.sweeps.values import words
from qtlbench.validation import validated


def read_grid(document: Document, circuits: Mapping[str, CircuitSource], where: str) -> Grid:
    blocks = [_block(values, circuits, where) for values in document["grid"]]
    return expand(blocks, read_protocols(document, where), circuits)


def _block(values: Document, circuits: Mapping[str, CircuitSource], where: str) -> GridBlock:
    heads = head_names(values.get("heads", [*GridBlock().heads, *circuits]))
    block = validated(GridBlock, values | {"heads": heads}, f"{where} [grid]")
    named = [*HEADS, *(name for name in circuits if name not in HEADS), *BASELINES]
    for what, names, others in (("head", block.heads, ()), ("control", block.controls or (), DERIVED)):
        for name in (name for name in names if name not in others):
            try:
                HeadSpec(name, 1, custom=circuits.get(split_name(name)[0]))
            except HeadError:
                raise StudyError(f"{where} {unknown(what, name, [*others, *named])}") from None
    for name in block.baselines or ():
        if name not in BASELINES:
            raise StudyError(f"{where} {unknown('baseline', name, BASELINES)} For none, write [].")
    check_name(block.simulator)
    return block


def read_protocols(document: Document, where: str) -> list[TrainingSettings]:
    """One for each combination of the values that [training] lists."""
    tune = validated(TuneSettings, _listed(document["tune"]), f"{where} [tune]")
    training = {
        key: value.lower() if isinstance(value, str) else value for key, value in document["training"].items()
    }
    axes = {key: values or [training[key]] for key, values in _listed(training).items() if key in AXES}
    combinations = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return [
        validated(TrainingSettings, training | chosen | {"tune": tune}, f"{where} [training]")
        for chosen in combinations
    ]


def _listed(section: Document) -> Document:
    return {key: words(str(value) if isinstance(value, bool) else value) for key, value in section.items()}
