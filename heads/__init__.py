"""Circuits, simulators, heads and the training loop: tensors in, tensors out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qtlbench.errors import HeadError

if TYPE_CHECKING:
    from qtlbench.heads.models import build_head
    from qtlbench.heads.simulate import expectations

__all__ = ["HeadError", "build_head", "expectations"]

# Loaded on first use, so that reading the catalogue does not import torch.
_HOMES = {"build_head": "models", "expectations": "simulate"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
