"""A study file's sections, with the command line's options applied."""

import tomllib
from typing import Any

from qtlbench.analysis.settings import ReportSettings
from qtlbench.errors import StudyError, unknown
from qtlbench.featurize.settings import BackboneSettings, DataSettings
from qtlbench.heads.catalogue import split_name
from qtlbench.heads.training.protocol import TrainingSettings, TuneSettings
from qtlbench.pipeline.options import StudyOptions
from qtlbench.sweeps.axes import GridBlock
from qtlbench.sweeps.values import as_list
from qtlbench.validation import spelt, table

# The keys of each section. An axis of [grid] is typed only there, though another section's model holds it.
SECTIONS: dict[str, list[str]] = {
    "data": [*DataSettings.model_fields],
    "backbone": [*BackboneSettings.model_fields],
    "grid": [*GridBlock.model_fields],
    "training": [
        key for key in TrainingSettings.model_fields if key not in (*GridBlock.model_fields, "tune")
    ],
    "tune": [*TuneSettings.model_fields],
    "report": [*ReportSettings.model_fields],
}
Document = dict[str, Any]
Overrides = dict[tuple[str, str], Any]  # by section and key


def read_overrides(options: StudyOptions) -> Overrides:
    overrides: Overrides = {}
    for setting in options.settings or ():
        name, equals, value = setting.partition("=")
        section, dot, key = map(spelt, name.partition("."))
        if not (equals and dot):
            raise StudyError(f"--set takes section.key=value, such as grid.depth=3, not {setting!r}.")
        if section not in SECTIONS or key not in SECTIONS[section]:
            valid = [f"{title}.{field}" for title, keys in SECTIONS.items() for field in keys]
            raise StudyError(f"--set: {unknown('setting', name, valid)}")
        overrides[section, key] = _value(value.strip())
    named = {("grid", key): getattr(options, key) for key in ("heads", "qubits", "seeds", "simulator")}
    named["training", "epochs"] = options.epochs
    return overrides | {place: value for place, value in named.items() if value is not None}


def _value(text: str) -> Any:
    """A TOML value; failing that, text, whose quotes the shell has usually taken."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [_value(item.strip()) for item in text[1:-1].split(",")]
        return text


def sections_of(raw: Document, overrides: Overrides, where: str) -> Document:
    """Every section, with its keys as we spell them. `grid` is always a list of blocks."""
    _check_placement(raw, None, where)
    given = table(raw, where, [*SECTIONS, "circuits"], "section")
    document: Document = {"circuits": given.get("circuits", {})}
    for title, keys in SECTIONS.items():
        value = given.get(title, {})
        changes = {key: setting for (section, key), setting in overrides.items() if section == title}
        blocks = value if title == "grid" and isinstance(value, list | tuple) and value else [value]
        for block in blocks:
            _check_placement(block, title, where)
        blocks = [table(block, f"{where}: [{title}]", keys) for block in blocks]
        if title == "grid" and "heads" in changes:
            blocks = _keep_heads(blocks, head_names(changes.pop("heads")))
        changed = [block | changes for block in blocks]
        document[title] = changed if title == "grid" else changed[0]
    return document


def sections_with(key: str) -> list[str]:
    return [title for title, keys in SECTIONS.items() if spelt(key) in keys]


def _check_placement(values: Any, section: str | None, where: str) -> None:
    """A right key in the wrong section is not a misspelling."""
    for key in values if isinstance(values, dict) else ():
        homes = sections_with(key)
        if homes and section not in homes and (section, spelt(key)) != ("grid", "seed"):  # that is `seeds`
            raise StudyError(f"{where}: {key} belongs under the line [{homes[0]}].")


def head_names(value: Any) -> list[str]:
    return [
        str(name).lower() for name in (as_list(value) if isinstance(value, str | list | tuple) else [value])
    ]


def heads_of(block: Document) -> list[str]:
    return head_names(block.get("heads", GridBlock().heads))


def _keep_heads(blocks: list[Document], wanted: list[str]) -> list[Document]:
    """Each head stays in its own blocks; one that is in none joins the first."""
    if not wanted:
        raise StudyError("--heads needs at least one head, such as --heads ry,classical.")
    own = list(map(heads_of, blocks))
    for heads in own:  # a derived control is at home beside its circuit
        heads += [head for head in wanted if head not in heads and split_name(head)[0] in heads]
    own[0] += [head for head in wanted if not any(head in heads for heads in own)]
    kept = [[head for head in heads if head in wanted] for heads in own]
    return [block | {"heads": heads} for block, heads in zip(blocks, kept, strict=True) if heads]
