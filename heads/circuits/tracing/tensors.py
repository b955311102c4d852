"""A torch tensor that holds slots in place of numbers, so that computing with it writes formulas."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import autoray
import numpy as np
import torch

from qtlbench.heads.circuits.tracing.blame import Untraceable, ValueRead
from qtlbench.heads.circuits.tracing.formulas import Formulas

_undo: ContextVar[ExitStack] = ContextVar("undo")
_WRITES = {"__setitem__", "__iadd__", "__isub__", "__imul__", "add_", "sub_", "mul_", "div_", "copy_"}


@contextmanager
def restoring_buffers() -> Iterator[None]:
    """A plain tensor turns symbolic when a symbol is written into it. This gives it its numbers back."""
    with ExitStack() as stack:
        stack.callback(_undo.reset, _undo.set(stack))
        yield


class Symbolic(torch.Tensor):
    """It has no values, so nothing can depend on one unnoticed."""

    formulas: Formulas
    slots: torch.Tensor  # integers, of the same shape. Views share them, as they would share numbers

    def __new__(cls, formulas: Formulas, slots: torch.Tensor, dtype: torch.dtype) -> Symbolic:
        if not torch.is_grad_enabled():
            raise Untraceable("it changes how gradients flow, by torch.no_grad or an autograd.Function")
        self = torch.Tensor._make_wrapper_subclass(cls, slots.shape, slots.stride(), dtype=dtype)
        self.formulas, self.slots = formulas, slots
        return self

    def __init__(self, *arguments: object) -> None:
        pass

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        with torch._C.DisableTorchFunctionSubclass():
            if name in _WRITES and not isinstance(args[0], Symbolic):
                _make_symbolic(args[0], next(a.formulas for a in args if isinstance(a, Symbolic)))
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        from qtlbench.heads.circuits.tracing.operations import dispatch  # which builds on this class

        return dispatch(function, args, kwargs or {})

    def __getitem__(self, index: Any) -> torch.Tensor:
        """Most of a trace is indexing by integers, which need not pass through torch's dispatcher."""
        if type(index) is int or (type(index) is tuple and all(type(i) is int or i is ... for i in index)):
            return Symbolic(self.formulas, self.slots[index], self.dtype)
        return super().__getitem__(index)

    @property
    def requires_grad(self) -> bool:  # type: ignore[override]
        """PennyLane keeps a gate whose angle is trainable, whatever its value."""
        return True

    @property
    def data(self) -> torch.Tensor:  # type: ignore[override]
        return self.detach()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Symbolic({self.slots.tolist()})"

    def __format__(self, format_spec: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: dict) -> torch.Tensor:
        return self.clone()

    def register_hook(self, hook: Callable) -> NoReturn:
        raise Untraceable("it changes how gradients flow, by a hook")

    def known(self) -> torch.Tensor | None:
        """The values, if they depend on no input or weight."""
        parts = [self.formulas.parts(slot) for slot in self.slots.flatten().tolist()]
        constants = self.formulas.constants
        if not all(real in constants and imaginary in constants for real, imaginary in parts):
            return None
        values = np.array([complex(constants[real], constants[imaginary]) for real, imaginary in parts])
        return torch.tensor(values if self.is_complex() else values.real).to(self.dtype).reshape(self.shape)

    def _read(self, error: Untraceable) -> torch.Tensor:
        values = self.known()
        if values is None:
            raise error
        return values

    def _number(self) -> torch.Tensor:
        return self._read(ValueRead("it reads the value of an input or a weight"))

    def __bool__(self) -> bool:
        return bool(self._read(Untraceable("the gates depend on the value of an input or a weight")))

    def item(self) -> Any:
        return self._number().item()

    def tolist(self) -> Any:
        return self._number().tolist()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        return self._number().numpy()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = {"power": "pow", "equal": "eq"}.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or options or not hasattr(torch, name):
            raise ValueRead(f"numpy.{ufunc.__name__} reads the value of an input or a weight")
        tensors = [a if isinstance(a, torch.Tensor) else torch.as_tensor(np.array(a)) for a in operands]
        return getattr(torch, name)(*tensors)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.allclose and self.known() is None:
            return False if _asked_by_pennylane() else bool(self)
        return function._implementation(*args, **kwargs)


def _asked_by_pennylane() -> bool:
    """PennyLane asks whether an angle is special only to take a short cut, and its long way always holds.
    The same question from the user's code is a branch."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__", "").startswith(("pennylane.math", "functools")):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").startswith("pennylane")


autoray.register_backend(Symbolic, "torch")  # qml.math goes by this


def slots_of(value: Any, formulas: Formulas) -> torch.Tensor:
    """Of a symbolic tensor, or of any constant."""
    if isinstance(value, Symbolic):
        if value.formulas is not formulas:
            raise Untraceable("it keeps a value from one call to the next")
        return value.slots
    values = constant(value)
    slots = [formulas.constant(number) for number in values.ravel().tolist()]
    return torch.tensor(slots, dtype=torch.int64).reshape(values.shape)


def constant(value: Any, what: str = "a value") -> np.ndarray:
    """The numbers in something that must be the same at every call."""
    if isinstance(value, Symbolic):
        value = value._read(Untraceable(f"{what} depends on an input or a weight"))
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    if value.requires_grad:
        raise Untraceable("it uses a trainable tensor that is not one of its weights")
    return value.numpy(force=True)


def _make_symbolic(buffer: torch.Tensor, formulas: Formulas) -> None:
    if buffer._is_view():
        raise Untraceable("it writes into a view of a constant tensor. Write a[i, j] in place of a[i][j]")
    other = Symbolic(formulas, slots_of(buffer, formulas), buffer.dtype)
    torch.utils.swap_tensors(buffer, other)
    _undo.get().callback(_swap_back, buffer, other)


def _swap_back(buffer: torch.Tensor, original: torch.Tensor) -> None:
    """As swap_tensors, which would object to the symbolic views that are left over."""
    buffer.__class__, original.__class__ = original.__class__, buffer.__class__
    buffer.__dict__, original.__dict__ = original.__dict__, buffer.__dict__
    torch._C._swap_tensor_impl(buffer, original)
