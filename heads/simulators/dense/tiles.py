"""Eight SIMD registers as one numba type, with arithmetic register by register."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from qtlbench.heads.simulators.dense.plan import TILE
from qtlbench.heads.simulators.lanes import ARITHMETIC, Lanes, flipped, intrinsic, vector_slot

Tile = Any


class Tiles(types.Type):
    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        super().__init__(f"Tiles({lanes.dtype})")


@register_model(Tiles)
class _TilesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tiles: Tiles) -> None:
        super().__init__(manager, tiles, ir.ArrayType(manager.lookup(tiles.lanes).get_value_type(), TILE))


def _vectors(builder: Any, value: Any) -> list:
    """Of a tile. A lone vector stands for eight of itself."""
    if isinstance(value.type, ir.VectorType):
        return [value] * TILE
    return [builder.extract_value(value, position) for position in range(TILE)]


def _tile(builder: Any, vectors: list) -> Any:
    tile = ir.Constant(ir.ArrayType(vectors[0].type, TILE), ir.Undefined)
    for position, vector in enumerate(vectors):
        tile = builder.insert_value(tile, vector, position)
    return tile


def _define_operator(operation: Callable) -> None:
    @type_callable(operation)
    def typing(context: Any) -> Callable:
        return lambda left, right: (
            right if isinstance(right, Tiles) and left in (right, right.lanes) else None
        )

    @lower_builtin(operation, Lanes, Tiles)
    @lower_builtin(operation, Tiles, Tiles)
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(_vectors(builder, argument) for argument in args), strict=True)
        return _tile(
            builder, [getattr(builder, ARITHMETIC[operation])(*p, flags=["contract"]) for p in pairs]
        )


for _operation in (operator.add, operator.sub, operator.mul):
    _define_operator(_operation)


def _slots(context: Any, builder: Any, pointer_type: Any, pointer: Any, base: Any, masks: Any) -> list:
    indices = [base]
    for bit in range(3):
        indices += [builder.xor(index, builder.extract_value(masks, bit)) for index in indices]
    return [vector_slot(context, builder, pointer_type, pointer, index) for index in indices]


_MASKS = types.UniTuple(types.int64, 3)


@intrinsic
def load_tile(typing: Any, pointer: Any, base: Any, masks: Any) -> Any:
    """The vectors at `base ^` each sum of the three masks."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _tile(
            builder, [builder.load(slot, align=4) for slot in _slots(context, builder, pointer, *args)]
        )

    return Tiles(Lanes(pointer.dtype))(pointer, types.int64, _MASKS), lowering


@intrinsic
def store_tile(typing: Any, pointer: Any, base: Any, masks: Any, tile: Any) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> None:
        slots = _slots(context, builder, pointer, *args[:3])
        for slot, vector in zip(slots, _vectors(builder, args[3]), strict=True):
            builder.store(vector, slot, align=4)

    return types.void(pointer, types.int64, _MASKS, tile), lowering


@intrinsic
def dot(typing: Any, left: Any, right: Any, start: Any) -> Any:
    """`start` plus the products of the vectors, lane by lane."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[2]
        for a, b in zip(_vectors(builder, args[0]), _vectors(builder, args[1]), strict=True):
            result = builder.fadd(result, builder.fmul(a, b, flags=["contract"]), flags=["contract"])
        return result

    return start(left, right, start), lowering


@intrinsic
def exchange(typing: Any, tile: Any, mask: Any, signs: Any) -> Any:
    """Position p takes position `p ^ mask`, negated where the eight vectors at `signs` have their sign bit.

    Registers cannot be indexed, so this jumps to code for each mask."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = _vectors(builder, args[0])
        bits = ir.VectorType(ir.IntType(tile.lanes.dtype.bitwidth), tile.lanes.count)
        table = builder.bitcast(args[2], bits.as_pointer())
        cases = [builder.append_basic_block() for _ in range(TILE)]
        never, end = builder.append_basic_block(), builder.append_basic_block()
        switch = builder.switch(args[1], never)
        builder.position_at_end(never)
        builder.unreachable()
        builder.position_at_end(end)
        results = [builder.phi(vectors[0].type) for _ in range(TILE)]
        for case, block in enumerate(cases):
            switch.add_case(args[1].type(case), block)
            builder.position_at_end(block)
            # In another order for each case, or LLVM would merge their ends and leave only moves here.
            for position in (step ^ case for step in range(TILE)):
                sign = builder.load(builder.gep(table, [args[1].type(position)]), align=4)
                value = builder.xor(builder.bitcast(vectors[position ^ case], bits), sign)
                results[position].add_incoming(builder.bitcast(value, vectors[0].type), block)
            builder.branch(end)
        builder.position_at_end(end)
        return _tile(builder, results)

    return tile(tile, types.int64, signs), lowering


@intrinsic
def flip_lanes(typing: Any, tile: Any, mask: Any) -> Any:
    """In each vector, lane i takes lane `i ^ mask`."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _tile(builder, [flipped(builder, vector, args[1]) for vector in _vectors(builder, args[0])])

    return tile(tile, types.int64), lowering
