"""Short texts for expressions and constraints, close to how the user wrote them.

CVXPY's own print `pos(a - b)` as `maximum(a + -b, 0.0)`, and take time and space that grow with the data.
"""

import re
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap

WIDTH = 48  # characters: these texts name rows, in tables and messages
DEPTH = 12  # a model built in a loop is too deep to recurse through

_OPERATORS = {cp.multiply: " * ", cp.MulExpression: " @ ", DivExpression: " / "}
_POWERS = {2.0: "square", 0.5: "sqrt", -1.0: "inv_pos"}
_FUNCTIONS = {
    "huber_atom": "huber",
    "pnorm": "norm",
    "diag_vec": "diag",
    "diag_mat": "diag",
    "norm_nuc": "normNuc",
}


def text(expression: cp.Expression, width: int = WIDTH) -> str:
    shown = ""
    for piece in _pieces(expression, DEPTH):
        if shown and len(shown) + len(piece) > width:
            return f"{shown}...{')' * (shown.count('(') - shown.count(')'))}"
        shown += piece
    return shown


def call_text(constraint: cp.Constraint) -> str:
    """As in `SOC(t, x)`."""
    return f"{type(constraint).__name__}({', '.join(map(text, constraint.args))})"


def operand_text(expression: cp.Expression, width: int) -> str:
    """The text, in brackets if it is a sum."""
    shown = text(expression, width)
    return f"({shown})" if isinstance(unwrapped(expression), cp.AddExpression) else shown


def unwrapped(node: cp.Expression) -> cp.Expression:
    """The expression without the broadcasting that CVXPY adds."""
    while isinstance(node, Promote | cp.broadcast_to | Wrap) and node.label is None:
        node = node.args[0]
    return node


def number(node: cp.Expression) -> float | None:
    """The value of a scalar constant."""
    node = unwrapped(node)
    return float(node.value) if isinstance(node, cp.Constant) and not node.shape else None


def negated(node: cp.Expression) -> cp.Expression | None:
    """`e`, if the expression is `-e` or a negative number."""
    node = unwrapped(node)
    if isinstance(node, NegExpression) and node.label is None:
        return node.args[0]
    value = number(node)
    return cp.Constant(-value) if value is not None and value < 0 else None


def _pieces(node: cp.Expression, depth: int) -> Iterator[str]:
    node = unwrapped(node)
    if node.label is not None:
        yield node.label
    elif isinstance(node, cp.Constant):
        yield _constant(node.value)
    elif isinstance(node, cp.Variable | cp.Parameter):
        yield node.name()
    elif depth == 0:
        yield "..."
    elif isinstance(node, cp.AddExpression):
        yield from _pieces(node.args[0], depth - 1)
        for addend in node.args[1:]:
            subtracted = negated(addend)
            yield " + " if subtracted is None else " - "
            yield from _operand(addend if subtracted is None else subtracted, depth, cp.AddExpression)
    elif isinstance(node, NegExpression):
        yield "-"
        yield from _operand(node.args[0], depth, cp.AddExpression)
    elif type(node) in _OPERATORS:
        yield from _operand(node.args[0], depth, cp.AddExpression)
        yield _OPERATORS[type(node)]
        yield from _operand(node.args[1], depth, cp.AddExpression, *_OPERATORS)
    elif isinstance(node, index | special_index) or (isinstance(node, cp.transpose) and node.axes is None):
        yield from _operand(node.args[0], depth, cp.AddExpression, NegExpression, *_OPERATORS)
        yield ".T" if isinstance(node, cp.transpose) else f"[{_key(node.get_data()[-1])}]"
    else:
        name, arguments, options = _call(node)
        yield f"{name}("
        for position, argument in enumerate(arguments):
            yield ", " if position else ""
            yield from _pieces(argument, depth - 1)
        yield "".join(f", {option}" for option in options) + ")"


def _operand(node: cp.Expression, depth: int, *looser: type) -> Iterator[str]:
    in_brackets = isinstance(unwrapped(node), looser) and unwrapped(node).label is None
    yield "(" if in_brackets else ""
    yield from _pieces(node, depth - 1)
    yield ")" if in_brackets else ""


def _call(node: cp.Expression) -> tuple[str, list[cp.Expression], list[str]]:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", type(node).__name__.removesuffix("Approx")).lower()
    name = _FUNCTIONS.get(name, name)
    arguments = node.args
    options = [] if getattr(node, "axis", None) is None else [f"axis={node.axis}"]
    if isinstance(node, cp.maximum) and len(arguments) == 2 and number(arguments[1]) == 0:
        return "pos", arguments[:1], options
    if isinstance(node, cp.quad_over_lin) and number(arguments[1]) == 1:
        return "sum_squares", arguments[:1], options
    if isinstance(node, cp.Power):
        short = _POWERS.get(number(node.p) or 0.0)
        return (short, arguments, options) if short else (name, [*arguments, node.p], options)
    if isinstance(node, cp.Pnorm) and node.p != 2:
        options.insert(0, f"{float(node.p):g}")
    if isinstance(node, cp.sum_largest):
        options.insert(0, f"{node.k:g}")
    return name, arguments, options


def _constant(value: Any) -> str:
    if not np.ndim(value):
        return f"{value:.10g}"
    if np.ndim(value) > 1 or not isinstance(value, np.ndarray):
        return f"<{'x'.join(map(str, value.shape))} array>"
    return f"[{', '.join(f'{item:.4g}' for item in value[:3].tolist())}{', ...' if len(value) > 3 else ''}]"


def _key(key: Any) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_key, key))
    if isinstance(key, slice):
        parts = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
        return ":".join("" if part is None else str(part) for part in parts)
    if isinstance(key, list | np.ndarray):
        return "mask" if np.asarray(key).dtype == bool else _constant(np.asarray(key))
    return "..." if key is Ellipsis else str(key)
