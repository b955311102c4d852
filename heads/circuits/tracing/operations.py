"""What each of torch's operations does to symbolic tensors."""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from qtlbench.heads.circuits.tracing.blame import Untraceable, ValueRead
from qtlbench.heads.circuits.tracing.formulas import Formulas
from qtlbench.heads.circuits.tracing.reductions import REDUCTIONS, first_extreme
from qtlbench.heads.circuits.tracing.scalars import COMPLEX, POINTWISE, PREDICATES, SHARES_ON_BOUND, Scalar
from qtlbench.heads.circuits.tracing.tensors import Symbolic, constant, slots_of

# These, and all views, only move numbers about, so torch itself can do the same to the slots.
_MOVES = {"cat", "stack", "clone", "flip", "roll", "repeat", "index", "index_select", "gather", "take"}
_MOVES |= {"_unsafe_view", "unsafe_split", "masked_select", "index_put", "index_put_", "constant_pad_nd"}
_MOVED = {"self", "tensors", "values", "value"}  # their other arguments are positions and sizes
_LIKE = {
    "zeros_like",
    "ones_like",
    "empty_like",
    "full_like",
    "new_zeros",
    "new_ones",
    "new_empty",
    "new_full",
}
_KEEP_INTEGERS = {"add", "sub", "rsub", "mul", "neg", "abs", "where", "remainder", "floor_divide", "detach"}


def dispatch(function: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    name = function.overloadpacket.__name__
    tensors = [a for a in tree_leaves((args, kwargs)) if isinstance(a, torch.Tensor)]
    first = next(a for a in tensors if isinstance(a, Symbolic))
    for tensor in tensors:
        if not isinstance(tensor, Symbolic):
            constant(tensor)  # now, since what is computed from it below will not look trainable
    named = dict(zip((a.name for a in function._schema.arguments), args, strict=False)) | kwargs
    if function.namespace == "prims":  # what torch's decompositions end in
        return function.impl_aten(*args, **kwargs)
    if torch.Tag.nondeterministic_seeded in function.tags:
        raise Untraceable("it draws random numbers")
    if function.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        return function.decompose(*args, **kwargs)
    if torch.Tag.inplace_view in function.tags:
        return _reshaped_in_place(function, *args, **kwargs)
    if name in ("_conj", "conj_physical"):
        return _complex(first.formulas, "conj", args, first.dtype)
    if name == "view_as_real":
        return torch.stack(
            [_complex(first.formulas, part, args, torch.float64) for part in ("real", "imag")], -1
        )
    if name in ("clamp", "clamp_min", "clamp_max"):
        kwargs = {"share": SHARES_ON_BOUND[function._overloadname]}
    if name in ("_local_scalar_dense", "is_nonzero"):
        return first.item()
    if name.startswith("bitwise_") and first.dtype == torch.bool:
        name = name.replace("bitwise", "logical")
    if name in COMPLEX and any(map(_is_complex, args)) and len(args) + len(kwargs) <= 2:
        return _complex(first.formulas, name, args, reduce(torch.promote_types, _dtypes(args), torch.cdouble))
    if name in _LIKE:
        made = function(torch.empty(first.shape, dtype=first.dtype), *args[1:], **kwargs)
        return made.zero_() if "empty" in name else made
    if name == "_to_copy":
        return _converted(first, kwargs.get("dtype") or first.dtype)
    if name in ("copy_", "fill_") and isinstance(args[0], Symbolic):
        args[0].slots.copy_(slots_of(_converted(args[1], args[0].dtype), first.formulas).clone())
        return args[0]
    if name != "detach" and (name in _MOVES or function.is_view) and not named.get("accumulate"):
        return _move(first, function, named)
    if name.endswith("_") and isinstance(args[0], Symbolic):
        return args[0].copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))
    if any(map(_is_complex, args)) and name != "detach":
        raise Untraceable(f"torch.{name} of complex numbers has no formula")
    if name in POINTWISE or name in PREDICATES:
        return _pointwise(first.formulas, name, args, kwargs)
    if name in REDUCTIONS or name in ("max", "min", "argmax", "argmin"):
        return _reduction(first, name, named)
    if name in _COMPOSED:
        return _COMPOSED[name](*args)
    if function in decomposition_table:
        try:
            return decomposition_table[function](*args, **kwargs)
        except RecursionError:  # it is one of the primitives that torch decomposes into
            pass
    raise (ValueRead if name in ("equal", "allclose") else Untraceable)(f"torch.{name} has no formula")


def _is_complex(value: object) -> bool:
    return isinstance(value, complex) or (isinstance(value, torch.Tensor) and value.is_complex())


def _dtypes(values: Any) -> list[torch.dtype]:
    return [value.dtype for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _move(first: Symbolic, function: Any, named: dict[str, Any]) -> Any:
    def positions(value: Symbolic) -> torch.Tensor:
        return torch.from_numpy(constant(value, "an index"))

    if function.overloadpacket.__name__ == "constant_pad_nd":
        named.setdefault("value", 0)
    if "dtype" in named or "view_as_complex" in function.__name__:
        raise Untraceable(f"torch.{function.__name__} has no formula")
    arguments = {
        key: tree_map(lambda part: slots_of(part, first.formulas), value)
        if key in _MOVED
        else tree_map_only(Symbolic, positions, value)
        for key, value in named.items()
    }
    if "value" in arguments:
        arguments["value"] = int(arguments["value"])
    keywords = {
        a.name: arguments.pop(a.name) for a in function._schema.arguments if a.kwarg_only and a.name in named
    }
    moved = function(*arguments.values(), **keywords)
    if function._schema.is_mutable:
        if not isinstance(named["self"], Symbolic):
            raise Untraceable("it writes into a constant tensor")
        return named["self"]
    dtype = reduce(torch.promote_types, _dtypes([named[key] for key in _MOVED & named.keys()]))
    return tree_map(lambda slots: Symbolic(first.formulas, slots, dtype), moved)


def _each(formulas: Formulas, rule: Callable[..., int], operands: Any, dtype: torch.dtype) -> Symbolic:
    """Broadcast the operands, and apply a rule from slots to a slot."""
    columns = torch.broadcast_tensors(*(slots_of(operand, formulas) for operand in operands))
    slots = list(map(rule, *(column.flatten().tolist() for column in columns), strict=True))
    return Symbolic(formulas, torch.tensor(slots, dtype=torch.int64).reshape(columns[0].shape), dtype)


def _pointwise(formulas: Formulas, name: str, args: tuple, kwargs: dict[str, Any]) -> Symbolic:
    rule = POINTWISE.get(name) or PREDICATES[name]

    def one(*slots: int) -> int:
        given = (Scalar(formulas, slot) for slot in slots)
        return rule(*(None if a is None else next(given) for a in args), **kwargs).slot

    dtype = reduce(torch.promote_types, _dtypes(args))
    if name == "add" and dtype == torch.bool and len(_dtypes(args)) == 2:
        return _pointwise(formulas, "logical_or", args, {})
    if name in PREDICATES:
        dtype = torch.bool
    elif name not in _KEEP_INTEGERS or dtype.is_floating_point or float in map(type, args):
        dtype = torch.float64 if not dtype.is_complex else dtype
    elif dtype == torch.bool and int in map(type, args):
        dtype = torch.int64
    return _each(formulas, one, [a for a in args if a is not None], dtype)


def _complex(formulas: Formulas, name: str, args: tuple, dtype: torch.dtype) -> Symbolic:
    def one(*slots: int) -> int:
        pairs = ([Scalar(formulas, part) for part in formulas.parts(slot)] for slot in slots)
        return formulas.complex(*(part.slot for part in COMPLEX[name](*pairs)))

    return _each(formulas, one, args, dtype)


def _reshaped_in_place(function: Any, value: Symbolic, *args: Any, **kwargs: Any) -> Symbolic:
    function(value.slots, *args, **kwargs)
    with torch._C._DisableTorchDispatch():
        return value.as_strided_(value.slots.shape, value.slots.stride())  # type: ignore[return-value]


def _converted(value: Any, dtype: torch.dtype) -> Any:
    if not isinstance(value, Symbolic):
        return value if dtype.is_floating_point else torch.as_tensor(value).to(dtype)
    if dtype.is_floating_point and dtype.itemsize < 4:
        raise Untraceable(f"it rounds a value to {dtype}")
    if value.is_complex() and not dtype.is_complex:
        value = value.real
    if dtype == torch.bool:
        value = value != 0
    elif value.is_floating_point() and not (dtype.is_floating_point or dtype.is_complex):
        value = value.trunc()
    return Symbolic(value.formulas, value.slots.clone(), dtype)


def _rows(value: Symbolic, dims: list[int]) -> list[list[Scalar]]:
    """One list for each position along the other dimensions."""
    slots = value.slots.movedim(dims, list(range(-len(dims), 0)))
    rows = slots.reshape(-1, slots.shape[slots.ndim - len(dims) :].numel()).tolist()
    return [[Scalar(value.formulas, slot) for slot in row] for row in rows]


def _reduction(value: Symbolic, name: str, named: dict[str, Any]) -> Any:
    dim = named.get("dim")
    dims = [dim] if isinstance(dim, int) else dim or range(value.ndim)
    dims = [d % value.ndim for d in dims if value.ndim]
    kept = [(d, size) for d, size in enumerate(value.shape) if named.get("keepdim") or d not in dims]
    shape = [1 if d in dims else size for d, size in kept]

    def tensor(results: Any, dtype: torch.dtype = torch.float64) -> Symbolic:
        return Symbolic(value.formulas, torch.tensor([a.slot for a in results]).reshape(shape), dtype)

    if name in ("max", "min") and dim is None:
        name = f"a{name}"
    if name in REDUCTIONS:
        options = {key: named[key] for key in ("ord", "correction") if key in named}
        results = [REDUCTIONS[name](row, **options) for row in _rows(value, dims)]
        return tensor(results, torch.bool if name in ("any", "all") else torch.float64)
    pairs = [first_extreme(row, 1 if "max" in name else -1) for row in _rows(value, dims)]
    positions = tensor((pair[1] for pair in pairs), torch.int64)
    return positions if name.startswith("arg") else (tensor(pair[0] for pair in pairs), positions)


def _running(operation: Callable) -> Callable[[torch.Tensor, int], torch.Tensor]:
    return lambda a, dim: torch.stack(list(accumulate(a.unbind(dim), operation)), dim)


def _matrix_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2)


_COMPOSED: dict[str, Callable[..., torch.Tensor]] = {
    "mm": _matrix_product,
    "bmm": _matrix_product,
    "mv": lambda a, b: (a * b).sum(-1),
    "dot": lambda a, b: (a * b).sum(-1),
    "cumsum": _running(torch.add),
    "cumprod": _running(torch.mul),
}
