"""The atoms that are linear in each argument."""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap

from leopt.core import InputError, ModelError
from leopt.modeling.algebra import Algebra
from leopt.modeling.cvxpy.text import text
from leopt.modeling.forms import Form, join, stacked_positions

Rule = Callable[[Algebra, Any, Sequence[Form]], Form]


def _select(algebra: Algebra, node: Any, arguments: Sequence[Form]) -> Form:
    """An atom that only rearranges entries tells where each goes when it is applied to their positions."""
    if len(arguments) == 1:  # not copied, since loops index many times
        source = arguments[0]
        positions = [source.positions]
    else:
        source = Form.stack(arguments)
        positions = stacked_positions(arguments)
    return source.take(np.asarray(node.numeric(positions), dtype=np.int64).reshape(node.shape))


def _divide(algebra: Algebra, node: Any, arguments: Sequence[Form]) -> Form:
    numerator, divisor = arguments
    if divisor.has_variables:
        raise ModelError(
            f"`{text(node)}` divides by a variable, which is not linear. For a positive divisor, write "
            "a * cp.inv_pos(x) or cp.quad_over_lin(a, x), or multiply both sides of the constraint by it."
        )
    if divisor.is_uncertain:
        raise ModelError(
            f"`{text(node)}` divides by uncertain data. Make 1 / ({text(node.args[1])}) an uncertain "
            "parameter of its own, and multiply by that."
        )
    if len(divisor.slot) < divisor.size:
        raise InputError(f"`{text(node)}` divides by zero.")
    return algebra.multiply(numerator, algebra.reciprocal(divisor), node.shape)


def _matmul(algebra: Algebra, node: Any, arguments: Sequence[Form]) -> Form:
    a, b = arguments
    return algebra.matmul(a, b, node.shape) if a.shape and b.shape else algebra.multiply(a, b, node.shape)


def _diagonal_matrix(algebra: Algebra, node: Any, arguments: Sequence[Form]) -> Form:
    (form,) = arguments
    row = form.slot + max(-node.k, 0)
    column = form.slot + max(node.k, 0)
    return algebra.scatter(form, row * node.shape[1] + column, node.shape)


def _trace(algebra: Algebra, node: Any, arguments: Sequence[Form]) -> Form:
    (form,) = arguments
    return algebra.sum(form.take(np.linalg.diagonal(form.positions)), -1, node.shape)


def _kron(algebra: Algebra, node: Any, arguments: Sequence[Form]) -> Form:
    a, b = arguments
    left, right = join(0 * a.slot, 0 * b.slot)
    a_row, a_column = divmod(a.slot[left], a.shape[1])
    b_row, b_column = divmod(b.slot[right], b.shape[1])
    slots = (a_row * b.shape[0] + b_row) * node.shape[1] + a_column * b.shape[1] + b_column
    return algebra.bilinear(a, b, (left, right), slots, node.shape)


def _convolve(algebra: Algebra, node: Any, arguments: Sequence[Form]) -> Form:
    a, b = arguments
    left, right = join(0 * a.slot, 0 * b.slot)
    return algebra.bilinear(a, b, (left, right), a.slot[left] + b.slot[right], node.shape)


_REARRANGING = (
    index,
    special_index,
    cp.reshape,
    cp.transpose,
    Hstack,
    Vstack,
    Concatenate,
    diag_mat,
    cp.upper_tri,
)

RULES: dict[type, Rule] = {
    **dict.fromkeys(_REARRANGING, _select),
    **dict.fromkeys(
        (Promote, cp.broadcast_to, cp.real, cp.conj, *Wrap.__subclasses__()),
        lambda algebra, node, arguments: arguments[0].broadcast(node.shape),
    ),
    cp.imag: lambda algebra, node, arguments: Form.constant(np.zeros(node.shape)),
    NegExpression: lambda algebra, node, arguments: -arguments[0],
    cp.AddExpression: lambda algebra, node, arguments: algebra.add(arguments, node.shape),
    cp.Sum: lambda algebra, node, arguments: algebra.sum(arguments[0], node.axis, node.shape),
    cp.multiply: lambda algebra, node, arguments: algebra.multiply(arguments[0], arguments[1], node.shape),
    cp.MulExpression: _matmul,
    DivExpression: _divide,
    diag_vec: _diagonal_matrix,
    cp.Trace: _trace,
    cp.kron: _kron,
    cp.conv: _convolve,
    cp.convolve: _convolve,
}
