"""Sizes that depend on the width and the depth, such as "2 * qubits"."""

import ast
import operator
from collections.abc import Callable
from functools import lru_cache

from qtlbench.errors import HeadError

Size = int | str
Shapes = tuple[tuple[str, tuple[Size, ...]], ...]  # each keyword argument of a circuit, and its shape

_MAX_BITS = 4096  # of a power, so that a slip such as "qubits ** qubits ** qubits" is refused at once
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_PARTS = (ast.Expression, ast.BinOp, ast.Load, *_OPERATORS)


@lru_cache(maxsize=256)
def parse(size: str) -> ast.expr:
    """Raises HeadError unless `size` is arithmetic on whole numbers, `qubits` and `depth`."""
    try:
        tree = ast.parse(size.strip(), mode="eval") if len(size) <= 200 else None
    except (SyntaxError, ValueError):
        tree = None
    if tree is None or not all(map(_is_allowed, ast.walk(tree))):
        raise HeadError(f"{size!r} is no size. Use whole numbers, qubits, depth, brackets and + - * // % **")
    return tree.body


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in ("qubits", "depth")
    return type(node.value) is int if isinstance(node, ast.Constant) else isinstance(node, _PARTS)


@lru_cache(maxsize=4096)
def evaluate(size: Size, qubits: int, depth: int) -> int:
    def value(node: ast.expr) -> int:
        if isinstance(node, ast.Name):
            return qubits if node.id == "qubits" else depth
        if not isinstance(node, ast.BinOp):
            return int(ast.literal_eval(node))
        left, right = value(node.left), value(node.right)
        if isinstance(node.op, ast.Pow) and not 0 <= right * left.bit_length() <= _MAX_BITS:
            raise OverflowError
        return _OPERATORS[type(node.op)](left, right)

    try:
        return size if isinstance(size, int) else value(parse(size))
    except ArithmeticError:
        raise HeadError(
            f"The size {size!r} has no usable value at {qubits} qubits and depth {depth}."
        ) from None
