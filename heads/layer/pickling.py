"""Lets pickle and torch.save take a QNode. Plain pickle finds a function by its name, which the decorator
has given to the QNode, and which a function inside a method never had."""

import copy
import io
import pickle
from typing import Any

import cloudpickle
import torch


class Portable:
    """A deep copy or an unpickling gives the value itself."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __deepcopy__(self, memo: dict) -> object:
        return copy.deepcopy(self.value, memo)

    def __reduce__(self) -> tuple:
        # The function may refer to the model that holds its layer. That must stay one model, so modules and
        # tensors are left to the pickler that called.
        shared: list[object] = []

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, part: object) -> int | None:
                if not isinstance(part, torch.nn.Module | torch.Tensor):
                    return None
                shared.append(part)
                return len(shared) - 1

        file = io.BytesIO()
        Pickler(file).dump(self.value)
        return _load, (file.getvalue(), shared)


def _load(pickled: bytes, shared: list[object]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return shared[position]

    return Unpickler(io.BytesIO(pickled)).load()
