"""Eight SIMD registers as one numba type, with arithmetic register by register."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from qtlbench.heads.simulators.dense.frame import odd
from qtlbench.heads.simulators.dense.plan import TILE, form_parts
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
            result = _multiply_add(builder, result, a, b)
        return result

    return start(left, right, start), lowering


def _switch(builder: Any, selector: Any, cases: Iterable[int], body: Callable[[int], list]) -> list:
    """What `body` gives for the selected case. Registers cannot be indexed, so each case has its code."""
    never, end = builder.append_basic_block(), builder.append_basic_block()
    switch, results = builder.switch(selector, never), []
    builder.position_at_end(never)
    builder.unreachable()
    for case in cases:
        block = builder.append_basic_block()
        switch.add_case(selector.type(case), block)
        builder.position_at_end(block)
        results.append((body(case), block))
        builder.branch(end)
    builder.position_at_end(end)
    merged = [builder.phi(value.type) for value in results[0][0]]
    for values, block in results:
        for phi, value in zip(merged, values, strict=True):
            phi.add_incoming(value, block)
    return merged


def _multiply_add(builder: Any, start: Any, left: Any, right: Any, negative: int = 0) -> Any:
    product = builder.fmul(left, right, flags=["contract"])
    return (builder.fsub if negative else builder.fadd)(start, product, flags=["contract"])


def _partners(builder: Any, vectors: list, form: int, lane_mask: Any) -> list[tuple[Any, int]]:
    """What each position takes in a flip of this form, and whether it is negated."""
    moves_lanes, row, mask = form_parts(form)
    moved = [flipped(builder, vector, lane_mask) for vector in vectors] if moves_lanes else vectors
    return [(moved[position ^ mask], odd(position & row)) for position in range(TILE)]


def _turned(builder: Any, vectors: list, partners: list, slope: Any, undo: int) -> list:
    return [
        _multiply_add(builder, vector, slope, partner, negative ^ undo)
        for vector, (partner, negative) in zip(vectors, partners, strict=True)
    ]


# A turn's flip is antisymmetric, which within the lanes leaves only these forms.
_TURNS = [f for f in range(2 * TILE * TILE) if (parts := form_parts(f))[0] or odd(parts[1] & parts[2])]


@intrinsic
def turn(typing: Any, tile: Any, form: Any, lane_mask: Any, slope: Any) -> Any:
    """v + slope * G v, where G is the flip of this form."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = _vectors(builder, args[0])

        def body(case: int) -> list:
            return _turned(builder, v, _partners(builder, v, case, args[2]), args[3], 0)

        return _tile(builder, _switch(builder, args[1], _TURNS, body))

    return tile(tile, types.int64, types.int64, slope), lowering


@intrinsic
def turn_back(typing: Any, tile: Any, adjoint: Any, form: Any, lane_mask: Any, slope: Any) -> Any:
    """v - slope * G v, the same of its adjoint, and adjoint . G v lane by lane."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v, w = _vectors(builder, args[0]), _vectors(builder, args[1])

        def body(case: int) -> list:
            partners, sums = _partners(builder, v, case, args[3]), []
            for half in (0, TILE // 2):  # two chains, since one would wait on itself
                sums.append(builder.fmul(w[half], partners[half][0]))
                for position in range(half + 1, half + TILE // 2):
                    partner, negative = partners[position]
                    sums[-1] = _multiply_add(
                        builder, sums[-1], w[position], partner, negative ^ partners[half][1]
                    )
            product = (builder.fsub if partners[TILE // 2][1] else builder.fadd)(*sums)
            undone = _turned(builder, v, partners, args[4], 1)
            return [*undone, *_turned(builder, w, _partners(builder, w, case, args[3]), args[4], 1), product]

        results = _switch(builder, args[2], _TURNS, body)
        tiles = _tile(builder, results[:TILE]), _tile(builder, results[TILE:-1])
        return context.make_tuple(builder, signature.return_type, [*tiles, results[-1]])

    return types.Tuple([tile, tile, slope])(tile, tile, types.int64, types.int64, slope), lowering


@intrinsic
def exchange(typing: Any, tile: Any, form: Any, lane_mask: Any) -> Any:
    """The moves of a flip of this form, without its signs."""

    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v, unsigned = _vectors(builder, args[0]), [f for f in range(2 * TILE * TILE) if not form_parts(f)[1]]

        def body(case: int) -> list:
            return [partner for partner, _ in _partners(builder, v, case, args[2])]

        return _tile(builder, _switch(builder, args[1], unsigned, body))

    return tile(tile, types.int64, types.int64), lowering
