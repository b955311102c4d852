"""A study file's [circuits.NAME] sections."""

import re
import tokenize
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt

from qtlbench.errors import StudyError
from qtlbench.heads.catalogue import HEADS, CustomCircuit
from qtlbench.sweeps.axes import as_list
from qtlbench.validation import validated

Shape = Annotated[tuple[PositiveInt | Literal["qubits", "depth"], ...], BeforeValidator(as_list)]


class CircuitSection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: str
    function: str = "circuit"
    weights: dict[str, Shape] = {}


def read_circuits(sections: Any, base: Path, where: str) -> dict[str, CustomCircuit]:
    if not isinstance(sections, dict) or not all(isinstance(value, dict) for value in sections.values()):
        raise StudyError(f"{where} each circuit needs a section with its name, such as [circuits.mine].")
    circuits = {}
    for typed, values in sections.items():
        name, place = typed.lower(), f"{where} [circuits.{typed}]"
        if name in HEADS or name in circuits or not re.fullmatch(r"\w[\w-]*", name):
            raise StudyError(f"{place} needs a name that no other head has, of letters, digits, - and _.")
        section = validated(CircuitSection, values, place)
        path = base / Path(section.file).expanduser()
        try:
            with tokenize.open(path) as file:  # as Python itself decodes a source file
                source = file.read()
        except (OSError, SyntaxError, UnicodeDecodeError) as error:
            raise StudyError(f"{place} cannot read {path}: {getattr(error, 'strerror', error)}.") from error
        circuits[name] = CustomCircuit(source, path.name, section.function, tuple(section.weights.items()))
    return circuits
