"""Writes api.md from the signatures and docstrings of the public names."""

import inspect
import textwrap
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

from qtlbench import Comparison, FallbackWarning, HeadClassifier, QuantumLayer, compare
from qtlbench.heads import build_head, expectations
from qtlbench.pipeline import load_head

PUBLIC: dict[str, list[Any]] = {
    "qtlbench": [compare, Comparison, QuantumLayer, FallbackWarning, HeadClassifier],
    "qtlbench.pipeline": [load_head],
    "qtlbench.heads": [build_head, expectations],
}
WRITTEN = (FunctionType, classmethod, property, cached_property)
OPENING = """\
# Python API

This page is made from the docstrings, by `python docs/api.py`. For an introduction, read
[From Python and notebooks](python.md) and [QuantumLayer](quantum-layer.md). `HeadError`, which several of
these raise, is in `qtlbench.heads`.
"""


def call(name: str, function: Any) -> str:
    """The signature without its types, which the docstring gives in words."""
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(plain)}", 100, subsequent_indent="    ")


def members(kind: type) -> list[str]:
    """The documented names that qtlbench gives a class, and not those that it inherits from a library."""
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("qtlbench.")]
    found = {name: member for base in ours for name, member in vars(base).items() if name[0] != "_"}
    return [name for name, member in found.items() if isinstance(member, WRITTEN) and member.__doc__]


def section(module: str, public: Any) -> list[str]:
    name = public.__qualname__
    usage = f"from {module} import {name}"
    if public not in (Comparison, FallbackWarning):  # users never make these
        usage += f"\n\n{call(name, public)}"
    parts = [f"## {name}", f"```text\n{usage}\n```", inspect.getdoc(public) or ""]
    for key in members(public) if inspect.isclass(public) else ():
        member = getattr(public, key)
        title = f"{name}.{key}"
        title = title if isinstance(member, property | cached_property) else call(title, member)
        parts += [f"### `{' '.join(title.split())}`", inspect.getdoc(member) or ""]
    return parts


def page() -> str:
    parts = [part for module, names in PUBLIC.items() for public in names for part in section(module, public)]
    return OPENING + "\n" + "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
