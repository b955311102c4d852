"""A study file's [circuits.NAME] sections."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from qtlbench.errors import StudyError
from qtlbench.heads.catalogue import BASELINES, HEADS, split_name
from qtlbench.heads.circuits import sizes
from qtlbench.heads.circuits.library import LIBRARY
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.validation import validated

Size = Annotated[sizes.Size, BeforeValidator(sizes.checked)]

# Controls and papers name these.
_RESERVED = ("encoding-only", "ry", "ry-rz", "amplitude", "strongly-entangling")


def _as_shape(value: Any) -> Any:
    """A list, one size, or text with commas between the sizes."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


class CircuitSection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: str
    function: str = "circuit"
    weights: dict[str, Annotated[tuple[Size, ...], BeforeValidator(_as_shape)]] = {}
    inputs: Size = "qubits"


def check_circuit_name(name: str, place: str) -> None:
    """A user's circuit may take the name of one of the library's, but for the reserved ones."""
    is_taken = name in _RESERVED or name in BASELINES or (name in HEADS and name not in LIBRARY)
    if is_taken or split_name(name)[1] or not re.fullmatch(r"\w[\w-]*", name):
        raise StudyError(
            f"{place} needs a name that no other head or control has, of letters, digits, - and _."
        )


def read_circuits(sections: Any, base: Path, where: str) -> dict[str, CircuitSource]:
    if not isinstance(sections, dict) or not all(isinstance(value, dict) for value in sections.values()):
        raise StudyError(f"{where} each circuit needs a section with its name, such as [circuits.mine].")
    circuits = {}
    for typed, values in sections.items():
        name, place = typed.lower(), f"{where} [circuits.{typed}]"
        check_circuit_name(name, place)
        if name in circuits:
            raise StudyError(f"{place} needs a name that no other head has. Capitals make no difference.")
        section = validated(CircuitSection, values, place)
        path = base / Path(section.file).expanduser()
        try:
            source = CircuitSource.from_file(
                path, section.function, tuple(section.weights.items()), section.inputs
            )
        except (OSError, SyntaxError, UnicodeDecodeError) as error:
            raise StudyError(f"{place} cannot read {path}: {getattr(error, 'strerror', error)}.") from error
        if not source.declares_sizes and (given := section.model_fields_set - {"file"}):
            raise StudyError(f"{place}: an OpenQASM file declares its own parameters. Remove {min(given)}.")
        circuits[name] = source
    return circuits
