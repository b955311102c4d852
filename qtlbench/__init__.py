"""Does a quantum circuit help on your data?

`compare` answers that in one call. `QuantumLayer` is a fast `qml.qnn.TorchLayer`, and `HeadClassifier` a
scikit-learn estimator. Each is loaded on first use, so importing this package loads neither torch nor Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtlbench.heads.estimator import HeadClassifier
    from qtlbench.heads.layer import FallbackWarning, QuantumLayer
    from qtlbench.pipeline.python.compare import compare
    from qtlbench.pipeline.python.comparison import Comparison

__all__ = ["Comparison", "FallbackWarning", "HeadClassifier", "QuantumLayer", "compare"]

_HOMES = {
    "Comparison": "pipeline.python.comparison",
    "FallbackWarning": "heads.layer",
    "HeadClassifier": "heads.estimator",
    "QuantumLayer": "heads.layer",
    "compare": "pipeline.python.compare",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, *(name for name in globals() if name.startswith("__"))])
