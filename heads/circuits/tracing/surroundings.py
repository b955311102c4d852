"""What a function reads besides its arguments: globals, closures, attributes and random generators.
A trace holds only for as long as they stay as they were."""

import dis
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pennylane as qml
import torch

from qtlbench.heads.circuits.tracing.blame import Untraceable, current_line, is_library

_MISSING = object()
_PLAIN = (bool, int, float, complex, str, bytes, range, type(None), np.generic)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)


def shared_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


def _names(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Each use of a variable or an attribute, and whether it asks only for a size. A string may name one."""
    steps = [step.argval for step in dis.get_instructions(code)]
    for before, name, after in zip([None, *steps], steps, [*steps[1:], None], strict=False):
        if isinstance(name, CodeType):
            yield from _names(name)
        for part in name if isinstance(name, tuple) else (name,):
            if isinstance(part, str) and part.isidentifier():
                yield part, after in ("shape", "ndim") or (before == "len" and not isinstance(after, str))


def _contents(value: Any) -> object:
    """Of a thing that can change in place."""
    if isinstance(value, torch.Tensor):  # a trainable one has no trace, whatever it holds
        return value.requires_grad or value.cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, _GENERATORS):
        return pickle.dumps(value.get_state().numpy() if isinstance(value, torch.Generator) else value)
    return [*map(id, value), *map(id, value.values() if isinstance(value, dict) else ())]


class Surroundings:
    """Found by following every name in the function's code, and in the user's code that it reaches."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._entries: list[tuple[Mapping[str, Any], str, object]] = []
        self._cells: list[tuple[Any, str, object]] = []
        self._found: list[tuple[object, str]] = []
        self._read_whole: set[str] = set()
        self._lengths: list[tuple[Sized, int]] = []
        self._seen: dict[int, object] = {}  # it keeps them alive, so that no id is used again
        self._names = {"forward", "__call__"}
        self._namespaces: list[tuple[Mapping[str, Any], set[str]]] = []
        self._visit(function, "the function")
        # Any name may be an attribute of any object, and each method found brings more names.
        while pending := [(space, done) for space, done in self._namespaces if self._names - done]:
            for space, done in pending:
                names = self._names - done
                done |= names
                for name in names & space.keys():
                    self._watch(space, name)
        # An attribute that is added may hide one of the class.
        self._lengths += [(space, len(space)) for space, _ in self._namespaces]
        # A circuit may take its width from a data set, which is too large to compare at every call.
        sizes = self._names - self._read_whole
        self._mutables = [
            (value, name, _contents(value))
            for value, name in self._found
            if name not in sizes or not isinstance(value, torch.Tensor | np.ndarray)
        ]

    @contextmanager
    def refusing_entropy(self) -> Iterator[None]:
        """A generator with no seed leaves no state behind, but it asks the system for one. Watching every
        call is slow, so this does it only for code that names default_rng."""

        def watch(frame: FrameType, event: str, called: object) -> None:
            # The frame is that of random.SystemRandom, which numpy calls from compiled code.
            asked = event == "c_call" and called is os.urandom
            if asked and not is_library((frame.f_back or frame).f_globals.get("__name__")):
                raise Untraceable("it draws random numbers", current_line())

        # RandomState asks the system even when it has a seed.
        if sys.getprofile() or "default_rng" not in self._names or "RandomState" in self._names:
            yield
            return
        sys.setprofile(watch)
        try:
            yield
        finally:
            sys.setprofile(None)

    def changed(self) -> str | None:
        """The name of something that is no longer as it was."""
        for space, name, value in self._entries:
            if space.get(name, _MISSING) is not value:
                return name
        for cell, name, value in self._cells:
            if cell.cell_contents is not value:
                return name
        for value, name, contents in self._mutables:
            if _contents(value) != contents:
                return name
        for collection, length in self._lengths:
            if len(collection) != length:
                return "an attribute"
        return None

    def _watch(self, space: Mapping[str, Any], name: str) -> None:
        self._entries.append((space, name, space[name]))
        self._visit(space[name], name)

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, (torch.Tensor, np.ndarray, list, dict, set, *_GENERATORS)):
            self._found.append((value, name))
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, _PLAIN):
            return
        parts: Any = ()
        if isinstance(value, list | tuple | set | dict):
            parts = value.values() if isinstance(value, dict) else value
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, partial):
            parts = value.func, value.args, value.keywords
        elif isinstance(value, property | staticmethod | classmethod):
            parts = (value.fget if isinstance(value, property) else value.__func__,)
        elif isinstance(value, qml.QNode):
            for key in ("func", "device", "_shots", "diff_method", "_compile_pipeline"):
                self._entries.append((vars(value), key, vars(value)[key]))
            self._lengths.append((value.compile_pipeline, len(value.compile_pipeline)))
            parts = (value.func,)
        elif isinstance(value, qml.operation.Operator):
            parts = value.data
        elif isinstance(value, ModuleType | type):
            if not is_library(value.__name__ if isinstance(value, ModuleType) else value.__module__):
                self._namespaces.append((vars(value), set()))
                parts = getattr(value, "__bases__", ())
        elif hasattr(value, "__dict__") and not isinstance(value, torch.Tensor | qml.devices.Device):
            self._namespaces.append((vars(value), set()))
            parts = (type(value),)
            if isinstance(value, torch.nn.Module):
                self._visit_module(value)
        for part in parts:
            self._visit(part, name)

    def _visit_module(self, module: torch.nn.Module) -> None:
        spaces: list[Any] = [module._parameters, module._buffers, module._modules]
        if not is_library(type(module).__module__):
            self._namespaces += [(space, set()) for space in spaces]
            return
        self._watch(vars(module), "training")  # torch's own code is not searched for names
        for space in spaces:
            self._read_whole |= space.keys()
            for name in space:
                self._watch(space, name)

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        users = not is_library(function.__globals__.get("__name__"))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            # A library's function may wrap the user's. An empty cell is less than any other.
            if cell > CellType() and (users or callable(cell.cell_contents)):  # type: ignore[operator]
                self._cells.append((cell, name, cell.cell_contents))
                self._visit(cell.cell_contents, name)
        if users:
            uses = list(_names(code))
            names = {name for name, _ in uses}
            self._names |= names
            self._read_whole |= {name for name, only_size in uses if not only_size}
            for name in names & function.__globals__.keys():
                self._watch(function.__globals__, name)
            self._visit((function.__defaults__, function.__kwdefaults__), "a default argument")
