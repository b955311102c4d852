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
    except SyntaxError, ValueError:
        tree = None
    if tree is None or not all(map(_is_allowed, ast.walk(tree))):
        raise HeadError(
            f"{size!r} is no size. Use whole numbers, qubits, depth, log2(), brackets and + - * // % **"
        )
    return tree.body


def checked(size: object) -> Size:
    if isinstance(size, str):
        parse(size)
        return checked(int(size)) if size.isdigit() else size
    if type(size) is not int or size < 1:
        raise HeadError('a size should be a whole number from 1, or text such as "2 * qubits"')
    return size


def mentions_depth(size: Size) -> bool:
    return "depth" in str(size)


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) == "log2" and len(node.args) == 1
    if isinstance(node, ast.Name):
        return node.id in ("qubits", "depth", "log2")
    return type(node.value) is int if isinstance(node, ast.Constant) else isinstance(node, _PARTS)


@lru_cache(maxsize=4096)
def evaluate(size: Size, qubits: int, depth: int) -> int:
    def value(node: ast.expr) -> int:
        if isinstance(node, ast.Name):
            return {"qubits": qubits, "depth": depth}[node.id]
        if isinstance(node, ast.Call):  # log2, rounded up
            return (value(node.args[0]) - 1).bit_length()
        if not isinstance(node, ast.BinOp):
            return int(ast.literal_eval(node))
        left, right = value(node.left), value(node.right)
        if isinstance(node.op, ast.Pow) and not 0 <= right * left.bit_length() <= _MAX_BITS:
            raise OverflowError
        return _OPERATORS[type(node.op)](left, right)

    try:
        return size if isinstance(size, int) else value(parse(size))
    except ArithmeticError, KeyError:
        raise HeadError(
            f"The size {size!r} has no usable value at {qubits} qubits and depth {depth}."
        ) from None
