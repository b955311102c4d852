"""Study files, presets and the `qtl` command."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtlbench.pipeline.trained import load_head

__all__ = ["load_head"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `qtl --help` stays quick.
    if name != "load_head":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from qtlbench.pipeline.trained import load_head

    return load_head
