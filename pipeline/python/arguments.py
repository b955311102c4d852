"""From the arguments of `compare` to a study."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from qtlbench.errors import StudyError
from qtlbench.heads.circuits.source import CircuitSource
from qtlbench.pipeline.options import StudyOptions
from qtlbench.pipeline.sections.circuits import check_circuit_name
from qtlbench.pipeline.sections.overrides import SECTIONS, Document, head_names, heads_of, sections_with
from qtlbench.pipeline.study import Study, load_study, make_study
from qtlbench.sweeps.axes import GridBlock
from qtlbench.validation import table

GRID_KEYS = SECTIONS["grid"]
Circuits = Mapping[str, CircuitSource]


def sections(**given: Any) -> Document:
    """As a study file would hold them. None stands for a section or a key that is left out."""
    document = {}
    for title, section in given.items():
        if section is not None and not isinstance(section, Mapping):
            raise StudyError(f"{title} must be a dictionary, with the keys of a study file's [{title}].")
        values = {str(key): value for key, value in (section or {}).items()}
        if title == "grid":
            _check_placement(values)
        where, what = ("compare", "keyword") if title == "grid" else (f"compare's {title}", "key")
        known = table(values, where, SECTIONS[title], what)
        document[title] = {key: _plain(value, key) for key, value in known.items() if value is not None}
    return document


def _check_placement(keywords: Iterable[str]) -> None:
    """A key of another section is not a misspelling."""
    for key in keywords:
        homes = sections_with(key)
        if homes and "grid" not in homes:
            raise StudyError(f'{key} belongs to a section: write {homes[0]}={{"{key}": ...}}.')


def _plain(value: Any, key: str) -> Any:
    """Ranges, arrays and paths, as TOML's values."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(item, key) for name, item in value.items()}
    if isinstance(value, Iterable):
        return [_plain(item, key) for item in value]
    if key == "heads":
        raise StudyError('heads takes names, such as "ry". Give your own as circuits={"mine": ...}.')
    raise StudyError(f"{key} takes names, numbers or lists of them, not a {type(value).__name__}.")


def circuit_sources(circuits: object) -> Circuits:
    if circuits is None:
        return {}
    if not isinstance(circuits, Mapping):
        raise StudyError('circuits must be a dictionary that names each, such as circuits={"mine": layer}.')
    sources = {}
    for typed, layer in circuits.items():
        name = str(typed).lower()
        check_circuit_name(name, f"The circuit {typed!r}")
        if name in sources:
            raise StudyError(f"Two circuits are named {name!r}. Capitals make no difference.")
        _refuse_a_bare_circuit(name, layer)
        sources[name] = CircuitSource.from_layer(name, layer)
    return sources


def _refuse_a_bare_circuit(name: str, given: object) -> None:
    """A QNode and its function take `inputs`, where a function that makes a layer takes the width."""
    if hasattr(given, "qnode_weights"):  # a layer, which passes on its QNode's `func`
        return
    function = getattr(given, "func", given)
    if inspect.isfunction(function) and "inputs" in list(inspect.signature(function).parameters)[:1]:
        raise StudyError(
            f"The circuit {name} needs the shapes of its weights. Give it as a layer, such as "
            'QuantumLayer(qnode, {"weights": (2, 4)}), or as a function from the number of qubits to one.'
        )


def named_study(typed: str, document: Document, circuits: Circuits, options: StudyOptions) -> Study:
    """A study file or a preset, with each keyword as the option `--set` would give it."""
    if circuits:
        blocks = load_study(typed, options).document["grid"]
        heads = [head for block in blocks for head in heads_of(block)]
        document = document | {"grid": _with_circuits({"heads": heads} | document["grid"], circuits)}
    settings = [
        f"{title}.{key}={_as_toml(value)}"
        for title, section in document.items()
        for key, value in section.items()
    ]
    return load_study(typed, replace(options, settings=settings), circuits)


def _as_toml(value: Any) -> str:
    holder = tomlkit.array()  # in which a dictionary is written on one line
    holder.append(value)
    return holder.as_string()[1:-1]


def study_in_memory(
    examples: Any,
    labels: Any,
    groups: Any,
    test: Sequence[Any] | None,
    document: Document,
    circuits: Circuits,
    options: StudyOptions,
) -> Study:
    """With its features made."""
    from qtlbench.featurize.extract import features_of
    from qtlbench.featurize.readers.memory import read_memory

    if labels is None:
        raise StudyError("compare needs y, with a label for each row of X.")
    if taken := sorted(document["data"].keys() & {"source", "label", "split", "group"}):
        raise StudyError(f"data[{taken[0]!r}] is for files. Here, X, y, groups= and test= say that.")
    grid = _with_circuits(document["grid"], circuits)
    if widths := {source.width for source in circuits.values() if source.width}:
        flexible = any(source.width is None for source in circuits.values())
        grid = {"qubits": sorted(widths.union(GridBlock().values("qubits") if flexible else ()))} | grid
    whole = document | {
        "data": {"source": "X"} | document["data"],
        "backbone": {"model": "none"} | document["backbone"],
        "grid": grid,
    }
    study = make_study(whole, "compare", options, Path.cwd(), circuits)
    vectors = study.backbones[0].model == "none"
    corpus = read_memory(examples, labels, study.data, vectors, study.out / "images", groups, test)
    features = [features_of(corpus, study.data, backbone, study.out) for backbone in study.backbones]
    return replace(study, features=features)


def _with_circuits(grid: Document, circuits: Circuits) -> Document:
    """Without `heads`, a study has its circuits among them already."""
    if "heads" not in grid:
        return grid
    return grid | {"heads": list(dict.fromkeys([*head_names(grid["heads"]), *circuits]))}


def call(examples: Any, document: Document, circuits: Circuits, groups: Any, test: Any) -> str:
    """The call that repeats the study, for the report."""
    words = [repr(os.fspath(examples))] if isinstance(examples, str | os.PathLike) else ["X", "y"]
    words += [f"{name}={name}" for name, given in (("groups", groups), ("test", test)) if given is not None]
    keywords = document["grid"] | {
        title: keys for title, keys in document.items() if keys and title != "grid"
    }
    words += [f"{key}={value!r}" for key, value in keywords.items()]
    if circuits:
        words.append(f"circuits={{{', '.join(f'{name!r}: ...' for name in circuits)}}}")
    return f"compare({', '.join(words)})"
