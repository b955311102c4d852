"""One SIMD register as a numba type. LLVM lowers it for whatever CPU numba compiles for.

Loops over array slices reach a fraction of this speed, because numba cannot keep a tile in registers.
"""

import hashlib
import operator
import platform
import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba.extending
import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable
from platformdirs import user_cache_dir

_CHOSEN = vars(config)["CPU_FEATURES"]  # NUMBA_CPU_FEATURES
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
# A register's bytes, and its shuffle by a run-time pattern, for which LLVM has no portable instruction.
_REGISTERS = {
    "+avx512f": (64, "llvm.x86.avx512.permvar.si.512", 16),
    "+avx2": (32, "llvm.x86.avx2.permd", 8),
    "+neon": (16, "llvm.aarch64.neon.tbl1.v16i8", 16),
}
if platform.machine() in ("arm64", "aarch64"):
    _FEATURES.append("+neon")  # part of the architecture, so macOS does not list it
REGISTER_BYTES, _SHUFFLE, _PIECES = next(
    (register for feature, register in _REGISTERS.items() if feature in _FEATURES), (16, None, 4)
)

# Kernels pass raw pointers to each other: an array argument costs two atomic reference counts a call.
Pointer = Any
Vector = Any
# Untyped, since numba's own types describe the Python functions and not what kernels call.
njit: Callable = numba.njit
intrinsic: Callable = numba.extending.intrinsic
inlined: Callable = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True)

_INT32 = ir.IntType(32)


def kernel(function: Callable, **options: Any) -> Any:
    """Compiled at first use and cached. numba itself notices edits only in the function's own file."""
    usual = vars(config)["CACHE_DIR"]  # NUMBA_CACHE_DIR
    version = _version(Path(function.__code__.co_filename).parent)
    vars(config)["CACHE_DIR"] = str(Path(usual or user_cache_dir("qtlbench")) / "kernels" / version)
    try:
        return njit(cache=True, error_model="numpy", nogil=True, **options)(function)
    finally:
        vars(config)["CACHE_DIR"] = usual


@cache
def _version(folder: Path) -> str:
    """Of the CPU, since a cluster's nodes differ, and of all the source that a kernel here may inline."""
    here = Path(__file__)
    beside = [path.read_text("utf-8") for path in sorted(folder.glob("*.py"))]
    # A simulator's folder holds its plan, whose constants are compiled in too.
    compiled = [
        here.read_text("utf-8"),
        *(s for s in beside if __name__ in s or folder.parent == here.parent),
    ]
    cpu = [vars(config)["CPU_NAME"] or binding.get_host_cpu_name(), *_FEATURES]
    return hashlib.sha256("\0".join([*cpu, *compiled]).encode()).hexdigest()[:16]


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.count = REGISTER_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _define_operator(operation: Callable, instruction: str) -> None:
    @type_callable(operation)
    def typing(context: Any) -> Callable:
        return lambda left, right: left if isinstance(left, Lanes) and left == right else None

    @lower_builtin(operation, Lanes, Lanes)
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])  # lets LLVM fuse multiply and add


ARITHMETIC: dict[Callable, str] = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}
for _operator in ARITHMETIC.items():
    _define_operator(*_operator)


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, count), None))


def vector_slot(context: Any, builder: Any, pointer_type: Any, pointer: Any, index: Any) -> Any:
    vector = context.get_value_type(Lanes(pointer_type.dtype))
    return builder.gep(builder.bitcast(pointer, vector.as_pointer()), [index])


def _slot(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return vector_slot(context, builder, signature.args[0], args[0], index)


@intrinsic
def address(typing: Any, array: Any) -> Any:
    """A pointer to a contiguous array's data. It holds no reference: see `keep_alive`."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), lowering


@intrinsic
def keep_alive(typing: Any, arrays: Any) -> Any:
    """numba frees an array after its last mention. Mention it here, after the last use of its address."""
    return types.void(arrays), lambda *_: None


@intrinsic
def lane_count(typing: Any, pointer: Any) -> Any:
    count = Lanes(pointer.dtype).count
    return types.intp(pointer), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(typing: Any, pointer: Any, index: Any) -> Any:
    """The `index`th vector after `pointer`."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_slot(context, builder, signature, args), align=4)

    return Lanes(pointer.dtype)(pointer, index), lowering


@intrinsic
def store(typing: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _slot(context, builder, signature, args), align=4)

    return types.void(pointer, index, vector), lowering


@intrinsic
def prefetch(typing: Any, pointer: Any, index: Any) -> Any:
    """Start to fetch the `index`th vector, which may lie past the array's end."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> None:
        slot = _slot(context, builder, signature, args)
        function = ir.FunctionType(ir.VoidType(), [slot.type, _INT32, _INT32, _INT32])
        hints = _INT32(0), _INT32(3), _INT32(1)  # to be read, into every level of the data cache
        builder.call(get_or_insert_function(builder.module, function, "llvm.prefetch.p0"), [slot, *hints])

    return types.void(pointer, index), lowering


@intrinsic
def splat(typing: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the precision of the pointer `like`."""
    lanes = Lanes(like.dtype)

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, context.cast(builder, args[1], value, lanes.dtype), lanes.count)

    return lanes(like, value), lowering


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, count = args[0], vector.count
        while count > 1:
            count //= 2
            order = [lane ^ count for lane in range(vector.count)]
            moved = builder.shuffle_vector(sums, sums, ir.Constant(ir.VectorType(_INT32, len(order)), order))
            sums = builder.fadd(sums, moved)
        return builder.extract_element(sums, _INT32(0))

    return vector.dtype(vector), lowering


def flipped(builder: Any, vector: Any, mask: Any) -> Any:
    """The instructions by which lane i takes lane `i ^ mask`."""
    piece = ir.IntType(REGISTER_BYTES * 8 // _PIECES)
    pieces = ir.VectorType(piece, _PIECES)
    step = builder.mul(builder.trunc(mask, piece), piece(_PIECES // vector.type.count))
    order = builder.xor(ir.Constant(pieces, list(range(_PIECES))), _broadcast(builder, step, _PIECES))
    source = builder.bitcast(vector, pieces)
    if _SHUFFLE:
        shuffle = get_or_insert_function(builder.module, ir.FunctionType(pieces, [pieces, pieces]), _SHUFFLE)
        return builder.bitcast(builder.call(shuffle, [source, order]), vector.type)
    result = ir.Constant(pieces, None)
    for index in map(_INT32, range(_PIECES)):
        taken = builder.extract_element(source, builder.extract_element(order, index))
        result = builder.insert_element(result, taken, index)
    return builder.bitcast(result, vector.type)


def _elementwise(name: str) -> Any:
    """LLVM's function of a number, or of each lane."""

    @intrinsic
    def function(typing: Any, value: Any) -> Any:
        suffix = (
            f"v{value.count}f{value.dtype.bitwidth}" if isinstance(value, Lanes) else f"f{value.bitwidth}"
        )

        def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(args[0].type, [args[0].type])
            return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), args)

        return value(value), lowering

    return function


root, nearest, magnitude = _elementwise("sqrt"), _elementwise("rint"), _elementwise("fabs")


@intrinsic
def where_less(typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return left(left, right, chosen, otherwise), lowering


@intrinsic
def any_less(typing: Any, left: Any, right: Any) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(left.count)
        return builder.icmp_unsigned("!=", builder.bitcast(builder.fcmp_ordered("<", *args), bits), bits(0))

    return types.boolean(left, right), lowering


@intrinsic
def offset(typing: Any, pointer: Any, elements: Any) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], args[1:])

    return pointer(pointer, types.intp), lowering


@intrinsic
def parity(typing: Any, bits: Any) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(builder.ctpop(args[0]), args[0].type(1))

    return types.int64(types.int64), lowering


@inlined
def add_to(pointer: Pointer, index: int, vector: Vector) -> None:
    store(pointer, index, load(pointer, index) + vector)


@inlined
def increase(pointer: Pointer, element: int, amount: float) -> None:
    """Of one element. numba stores through a pointer only what has exactly its type."""
    pointer[element] = pointer[element] + _as_element(pointer, amount)


@intrinsic
def _as_element(typing: Any, pointer: Any, value: Any) -> Any:
    return pointer.dtype(pointer, value), lambda context, builder, _, args: context.cast(
        builder, args[1], value, pointer.dtype
    )


@inlined
def clear(pointer: Pointer, first: int, stop: int) -> None:
    for index in range(first, stop):
        store(pointer, index, splat(pointer, 0))


@kernel
def aligned(rows: int, vectors: int, like: np.ndarray) -> np.ndarray:
    """Uninitialised rows of whole vectors, none of which straddles two cache lines."""
    size = rows * vectors * (REGISTER_BYTES // like.itemsize)
    memory = np.empty(size + 64 // like.itemsize, like.dtype)
    skip = (-np.int64(memory.ctypes.data) % 64) // like.itemsize
    return memory[skip : skip + size].reshape(rows, vectors * (REGISTER_BYTES // like.itemsize))


# Large blocks come from the system as fresh pages, whose faults cost as much as the simulation.
_RECYCLED_BYTES = range(2**17, 2**28)
_lending = threading.Lock()
_spare: deque[tuple[tuple, np.ndarray]] = deque(maxlen=6)


def borrow(rows: int, vectors: int, like: np.ndarray) -> np.ndarray:
    """Uninitialised aligned rows, whose memory serves a later call once nothing refers to them."""
    if rows * vectors * REGISTER_BYTES not in _RECYCLED_BYTES:
        return aligned(rows, vectors, like.ravel()[:0])
    key = rows, vectors, like.dtype, threading.get_ident()  # a thread's own is in its core's cache
    with _lending:
        for _ in range(len(_spare)):
            found, memory = _spare.popleft()
            if found == key:
                break
            _spare.append((found, memory))
        else:
            memory = aligned(rows, vectors, like.ravel()[:0])
    loan = memory.view()
    weakref.finalize(loan, _spare.append, (key, memory))
    return loan
