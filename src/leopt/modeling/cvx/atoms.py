"""The nonlinear atoms: as functions of known data, or through variables and rows of their own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.logic import LogicExpression
from cvxpy.reductions import Dcp2Cone

from leopt.core import Block, Floats, ModelError
from leopt.core.arrays import dense
from leopt.modeling import piecewise
from leopt.modeling.cvx import advice
from leopt.modeling.cvx.text import number, text
from leopt.modeling.forms import Form
from leopt.modeling.formulation import AFFINE, CONCAVE, CONVEX, Atom

if TYPE_CHECKING:
    from leopt.modeling.cvx.translator import Translator

PIECEWISE_LINEAR = (
    *(cp.maximum, cp.minimum, cp.abs, cp.norm1),
    *(cp.max, cp.min, cp.norm_inf, cp.sum_largest, cp.dotsort, cp.cummax, LogicExpression),
)
# Those whose conic form in CVXPY needs no cone that a `Stage` lacks, and reads no parameter's value.
_CONIC = (
    *(cp.Power, cp.Pnorm, cp.quad_over_lin, cp.QuadForm, cp.GeoMean, cp.HuberAtom, cp.HuberPerspectiveAtom),
    *(cp.exp, cp.log, cp.log1p, cp.entr, cp.rel_entr, cp.kl_div, cp.logistic, cp.log_sum_exp, cp.xexp),
)
_PIECEWISE = (cp.maximum, cp.minimum, cp.abs, cp.norm1)
# Wherever these are not monotone, they depend on the size of each entry alone.
_EVEN = (cp.abs, cp.norm1, cp.norm_inf, cp.Pnorm, cp.quad_over_lin, cp.HuberAtom)


def _numeric(atom: Any, *arguments: Floats) -> Floats:
    try:
        value = atom.numeric([np.asarray(argument) for argument in arguments])
    except ValueError:
        return np.full(atom.shape, np.nan)
    return dense(value).astype(np.float64)


def _root(matrix: Floats) -> Floats:
    """`R` with `x' matrix x = |R x|²`, or NaN if the matrix is not positive semidefinite."""
    if not np.isfinite(matrix).all():
        return np.full(matrix.shape, np.nan)
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    values[(values < 0) & (values >= -1e-10 * abs(values).max())] = 0.0
    return np.sqrt(values)[:, None] * vectors.T


def of_known_data(translator: Translator, node: Any, arguments: Sequence[Form]) -> Form | None:
    """The atom's value, if the known data settle it."""
    algebra = translator.formulation.algebra
    if not node.size or (isinstance(node, cp.Power) and number(node.p) == 0):
        return Form.constant(np.ones(node.shape))
    if not all(form.is_known for form in arguments):
        return None
    sign = _sign(node)
    if isinstance(node, cp.Power):
        exponent = translator.form(node.p)
        return (
            algebra.call(np.power, [arguments[0], exponent], node.shape, sign) if exponent.is_known else None
        )
    if any(isinstance(item, cp.Expression) and item.parameters() for item in node.get_data() or ()):
        return None
    if not all(form.is_constant for form in arguments):
        # The template keeps the atom, so it must not hold the user's expressions.
        boolean = isinstance(node, LogicExpression)
        node = node.copy([cp.Parameter(form.shape, boolean=boolean) for form in arguments])
    return algebra.call(partial(_numeric, node), arguments, node.shape, sign)


def nonlinear(translator: Translator, node: Any, arguments: Sequence[Form]) -> Form:
    """A form that stands for the atom. An atom that is written twice is added once."""
    if not isinstance(node, cp.maximum | cp.minimum | cp.abs):
        return _add(translator, node, arguments)
    key = type(node), *((form.shape, form.index.tobytes(), form.coefficient.tobytes()) for form in arguments)
    if key not in translator.shared:
        translator.shared[key] = _add(translator, node, arguments)
    return translator.shared[key]


def _add(translator: Translator, node: Any, arguments: Sequence[Form]) -> Form:
    formulation, name = translator.formulation, text(node)
    is_data = all(translator.is_data(form) for form in arguments)
    curvature = _curvature(node, arguments, name, is_data)
    block = formulation.block(name, node.shape, like=arguments)
    if isinstance(node, _PIECEWISE):
        definition = _piecewise(translator, node, block, arguments)
    else:
        definition = _conic(translator, node, name, arguments, curvature)
    if curvature == AFFINE:
        return definition
    for position, form in enumerate(arguments):
        if form.has_atoms:
            inner, direction = _monotone_in(translator, node, position)
            formulation.require(inner, curvature * direction, f"the argument of `{name}`")
    value = formulation.add_atom(Atom(block, curvature, definition, partial(advice.for_atom, node, is_data)))
    if is_data:
        translator.data_atoms.update(value.variable.tolist())
    return value


def _monotone_in(translator: Translator, node: Any, position: int) -> tuple[Form, int]:
    """The form of an argument, and whether the atom rises (1) or falls (-1) with it, or neither (0)."""
    argument = node.args[position]
    direction = 1 if node.is_incr(position) else -1 if node.is_decr(position) else 0
    is_even = isinstance(node, _EVEN) or (isinstance(node, cp.Power) and node.p_used == 2)
    if direction == 0 and is_even and isinstance(argument, cp.multiply):
        # `square(weight * pos(e))` rises with `pos(e)`, whatever the sign of the weight.
        argument = next(side for side in argument.args if translator.form(side).has_atoms)
        direction = _sign(argument)
    return translator.form(argument), direction


def _sign(node: cp.Expression) -> int:
    return 1 if node.is_nonneg() else -1 if node.is_nonpos() else 0


def _curvature(node: Any, arguments: Sequence[Form], name: str, is_data: bool) -> int:
    """The curvature of an atom that leopt can formulate."""
    hint = f" {advice.AS_PARAMETER}" if is_data else ""
    if isinstance(node, cp.Power) and not isinstance(node.p, cp.Constant):
        raise ModelError(
            f"The exponent of `{name}` must be a number, unless its base is known data too.{hint}"
        )
    if isinstance(node, cp.QuadForm) and node.args[1].parameters():
        if not arguments[1].is_known:
            raise ModelError(
                f"The matrix of `{name}` is uncertain. Make a root R of it the uncertain parameter, "
                "and write cp.sum_squares(R @ x)."
            )
        return CONCAVE if node.args[1].is_nsd() else CONVEX
    is_convex, is_concave = bool(node.is_atom_convex()), bool(node.is_atom_concave())
    if not is_convex and not is_concave:
        raise ModelError(f"The model is not convex: `{name}` is neither convex nor concave.{hint}")
    if not isinstance(node, _CONIC + PIECEWISE_LINEAR):
        raise ModelError(
            f"leopt cannot formulate `{name}`. It takes the atoms that need only linear rows and "
            f"second-order, exponential or three-dimensional power cones, and no semidefinite ones.{hint}"
        )
    return is_convex - is_concave


def _piecewise(translator: Translator, node: Any, block: Block, arguments: Sequence[Form]) -> Form:
    formulation = translator.formulation
    if isinstance(node, cp.maximum):
        return piecewise.maximum(formulation, block, arguments)
    if isinstance(node, cp.minimum):
        return -piecewise.maximum(formulation, block, [-form for form in arguments])
    is_abs, (argument,) = isinstance(node, cp.abs), arguments
    entries = block if is_abs else formulation.block(block.name, argument.shape, like=arguments)
    if translator.in_chance:  # a big-M can be derived for a maximum, but not for two parts that grow together
        sizes = piecewise.maximum(formulation, entries, [argument, -argument])
    else:
        sizes = piecewise.absolute(formulation, entries, argument)
    return sizes if is_abs else formulation.algebra.sum(sizes, node.axis, node.shape)


def _conic(translator: Translator, node: Any, name: str, arguments: Sequence[Form], curvature: int) -> Form:
    """Have CVXPY reduce the atom of stand-ins, so that it sees none of the user's parameters or values."""
    formulation = translator.formulation
    if getattr(node, "approx_error", 0.0) > 1e-9:
        formulation.notes.append(
            f"CVXPY rounds the exponents of `{name}` to fractions, with an error of {node.approx_error:.1e}."
        )
    if isinstance(node, cp.QuadForm):
        atom = _quadratic(translator, node, arguments, curvature)
    else:
        atom = node.copy(
            [_stand_in(translator, node, position, form) for position, form in enumerate(arguments)]
        )
    holder = atom >= 0 if curvature == CONCAVE else atom <= 0
    *constraints, holder = Dcp2Cone().apply(cp.Problem(cp.Minimize(0), [holder]))[0].constraints
    return translator.epigraph(name, holder.args[curvature == CONCAVE], constraints).reshape(node.shape)


def _stand_in(translator: Translator, node: Any, position: int, form: Form) -> cp.Expression:
    if isinstance(node, cp.dotsort) and position == 1:
        if form.is_constant:
            return cp.Constant(form.dense()[0])
        return translator.alias(cp.Parameter(form.shape), form)
    # These attributes only let CVXPY accept the atom, which it did for the user's own arguments.
    boolean, nonneg = isinstance(node, LogicExpression), isinstance(node, cp.xexp)
    return translator.alias(cp.Variable(form.shape, boolean=boolean, nonneg=nonneg), form)


def _quadratic(translator: Translator, node: Any, arguments: Sequence[Form], curvature: int) -> cp.Expression:
    algebra, (vector, matrix) = translator.formulation.algebra, arguments
    if not node.args[1].parameters():
        return node.copy([_stand_in(translator, node, 0, vector), node.args[1]])
    root = algebra.call(_root, [matrix if curvature == CONVEX else -matrix], matrix.shape)
    image = algebra.matmul(root, vector.reshape((vector.size,)), (vector.size,))
    return curvature * cp.sum_squares(_stand_in(translator, node, 0, image))
