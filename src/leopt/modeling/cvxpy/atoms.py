"""The nonlinear atoms: as functions of known data, or through variables and rows of their own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.logic import LogicExpression
from cvxpy.reductions import Dcp2Cone

from leopt.core import Block, Floats, ModelError
from leopt.core.arrays import dense
from leopt.modeling import piecewise
from leopt.modeling.algebra import is_short_product
from leopt.modeling.cvxpy import (
    advice,
    checkpoint_digest,
    monotonicity,
    quad_form,
)
from leopt.modeling.cvxpy.numeric import Numeric
from leopt.modeling.cvxpy.text import number, text
from leopt.modeling.cvxpy.walk import settings
from leopt.modeling.factors import Revised
from leopt.modeling.forms import Form
from leopt.modeling.formulation import AFFINE, CONCAVE, Atom

if TYPE_CHECKING:
    from leopt.modeling.cvxpy.translator import Translator

PIECEWISE_LINEAR = (
    *(cp.maximum, cp.minimum, cp.abs, cp.norm1),
    *(cp.max, cp.min, cp.norm_inf, cp.sum_largest, cp.dotsort, cp.cummax, LogicExpression),
)
# Those whose conic form in CVXPY needs no cone that a `Stage` lacks, and reads no parameter's value.
_CONIC = (
    *(cp.Power, cp.Pnorm, cp.quad_over_lin, cp.GeoMean, cp.HuberAtom, cp.HuberPerspectiveAtom),
    *(cp.exp, cp.log, cp.log1p, cp.entr, cp.rel_entr, cp.kl_div, cp.logistic, cp.log_sum_exp, cp.xexp),
)
_PIECEWISE = (cp.maximum, cp.minimum, cp.abs, cp.norm1)
_NEVER_NEGATIVE = (cp.abs, cp.norm1, cp.norm_inf, cp.exp, cp.logistic, cp.HuberAtom)
_NO_ROUNDING = 1e-9  # an exponent that is this near to its fraction is not worth a note


def _of_values(numeric: Numeric, *values: Floats) -> Floats:
    return dense(numeric(values))


def of_known_data(translator: Translator, node: Any, arguments: Sequence[Form]) -> Form | None:
    """The atom's value, if the known data settle it."""
    algebra = translator.formulation.algebra
    if not node.size or (isinstance(node, cp.Power) and number(node.p) == 0):
        return Form.constant(np.ones(node.shape))
    operands = [*arguments, *(translator.form(getattr(node, name)) for name in settings(node))]
    if not all(form.is_known for form in operands):
        return None
    # CVXPY's sign of other atoms holds only inside their domains, and known data may lie outside.
    is_nonneg = isinstance(node, _NEVER_NEGATIVE) or monotonicity.is_even_power(node)
    function: Callable[..., Floats] = partial(_of_values, Numeric(node))
    if not all(form.is_constant for form in operands):
        function = Revised(function, checkpoint_digest.of_atom(node, arguments))
    return algebra.call(function, operands, node.shape, sign=float(is_nonneg))


def power_of_data(translator: Translator, node: Any, arguments: Sequence[Form]) -> Form | None:
    """A whole power of uncertain data as a product, where its cones would rule out a negative base."""
    if not isinstance(node, cp.Power) or arguments[0].has_variables or node.args[0].is_nonneg():
        return None
    exponent = number(node.p) or 0.0
    (base,) = arguments
    terms = int(np.bincount(base.slot).max(initial=0))
    # The cones of the powers 2, 4, 8 and so on take any base.
    if not is_short_product(terms, exponent) or math.log2(exponent).is_integer():
        return None
    multiply = partial(translator.formulation.algebra.multiply, shape=node.shape)
    return reduce(multiply, [base] * int(exponent))


def nonlinear(translator: Translator, node: Any, arguments: Sequence[Form]) -> Form:
    """A form that stands for the atom. An atom that is written twice is added once."""
    if not isinstance(node, cp.maximum | cp.minimum | cp.abs):
        return _add(translator, node, arguments)
    key = type(node), *(form.digest for form in arguments)
    if key not in translator.shared:
        translator.shared[key] = _add(translator, node, arguments)
    return translator.shared[key]


def _add(translator: Translator, node: Any, arguments: Sequence[Form]) -> Form:
    formulation = translator.formulation
    name = text(node)
    is_data = all(translator.is_data(form) for form in arguments)
    block = formulation.block(name, node.shape, like=arguments)
    if isinstance(node, cp.QuadForm):
        curvature, scale, image = quad_form.as_norm(formulation.algebra, node, arguments, name)
        squares = cp.sum_squares(translator.alias(cp.Variable(image.shape), image))
        definition = _epigraph(translator, curvature * scale * squares, name, curvature)
    else:
        curvature = _curvature(node, name, is_data)
        if isinstance(node, _PIECEWISE):
            definition = _piecewise(translator, node, block, arguments)
        else:
            definition = _conic(translator, node, name, arguments, curvature)
    if curvature == AFFINE:
        return definition
    for position, form in enumerate(arguments):
        if form.has_atoms:
            monotonicity.require(translator, node, position, curvature, f"the argument of `{name}`")
    value = formulation.add_atom(Atom(block, curvature, definition, partial(advice.for_atom, node, is_data)))
    if is_data:
        translator.data_atoms.update(value.variable.tolist())
    return value


def _curvature(node: Any, name: str, is_data: bool) -> int:
    """The curvature of an atom that leopt can formulate."""
    hint = advice.AS_PARAMETER if is_data else None
    if isinstance(node, cp.Power) and not isinstance(node.p, cp.Constant):
        raise ModelError(
            f"The exponent of `{name}` must be a number, unless its base is known data too.", hint=hint
        )
    is_convex = bool(node.is_atom_convex())
    is_concave = bool(node.is_atom_concave())
    if not is_convex and not is_concave:
        raise ModelError(f"The model is not convex: `{name}` is neither convex nor concave.", hint=hint)
    if not isinstance(node, _CONIC + PIECEWISE_LINEAR):
        raise ModelError(
            f"leopt cannot formulate `{name}`. It takes the atoms that need only linear rows and "
            f"second-order, exponential or three-dimensional power cones, and no semidefinite ones.",
            hint=hint,
        )
    return is_convex - is_concave


def _piecewise(translator: Translator, node: Any, block: Block, arguments: Sequence[Form]) -> Form:
    formulation = translator.formulation
    if isinstance(node, cp.maximum):
        return piecewise.maximum(formulation, block, arguments)
    if isinstance(node, cp.minimum):
        return -piecewise.maximum(formulation, block, [-form for form in arguments])
    is_abs = isinstance(node, cp.abs)
    (argument,) = arguments
    entries = block if is_abs else formulation.block(block.name, argument.shape, like=arguments)
    if translator.in_chance:  # a big-M can be derived for a maximum, but not for two parts that grow together
        sizes = piecewise.maximum(formulation, entries, [argument, -argument])
    else:
        sizes = piecewise.absolute(formulation, entries, argument)
    return sizes if is_abs else formulation.algebra.sum(sizes, node.axis, node.shape)


def _conic(translator: Translator, node: Any, name: str, arguments: Sequence[Form], curvature: int) -> Form:
    """Have CVXPY reduce the atom of stand-ins, so that it sees none of the user's parameters or values."""
    formulation = translator.formulation
    if getattr(node, "approx_error", 0.0) > _NO_ROUNDING:
        formulation.notes.append(
            f"CVXPY rounds the exponents of `{name}` to fractions, with an error of {node.approx_error:.1e}."
        )
    stand_ins = [_stand_in(translator, node, position, form) for position, form in enumerate(arguments)]
    if isinstance(node, cp.GeoMeanApprox) and len(node.w) > 1 and max(node.w) == 1:  # it would get no cone
        raise ModelError(f"CVXPY rounds all but one of the weights of `{name}` to zero. Raise its max_denom.")
    domain = [stand_ins[0] >= 0] if _loses_domain(node) else []
    return _epigraph(translator, node.copy(stand_ins), name, curvature, domain).reshape(node.shape)


def _loses_domain(node: Any) -> bool:
    """CVXPY's cones for a power such as 4/3, whose numerator is a power of two, admit a negative base."""
    if not isinstance(node, cp.PowerApprox) or node.p_used <= 1:
        return False
    return node.p_used.denominator > 1 and node.p_used.numerator.bit_count() == 1


def _epigraph(
    translator: Translator,
    atom: cp.Expression,
    name: str,
    curvature: int,
    domain: Sequence[cp.Constraint] = (),
) -> Form:
    holder = atom >= 0 if curvature == CONCAVE else atom <= 0
    try:
        *constraints, holder = Dcp2Cone().apply(cp.Problem(cp.Minimize(0), [holder]))[0].constraints
    except (AssertionError, ValueError, TypeError, IndexError, NotImplementedError) as error:
        raise ModelError(
            f"CVXPY cannot reduce `{name}` to cones ({error!r}). Write it entry by entry."
        ) from error
    value = holder.args[1 if curvature == CONCAVE else 0]  # CVXPY stores `atom >= 0` as `0 <= atom`
    return translator.epigraph(name, value, [*constraints, *domain])


def _stand_in(translator: Translator, node: Any, position: int, form: Form) -> cp.Expression:
    if isinstance(node, cp.dotsort) and position == 1:
        if form.is_constant:
            return cp.Constant(form.dense()[0])
        return translator.alias(cp.Parameter(form.shape), form)
    # These attributes only let CVXPY accept the atom, which it did for the user's own arguments.
    boolean = isinstance(node, LogicExpression)
    nonneg = isinstance(node, cp.xexp)
    return translator.alias(cp.Variable(form.shape, boolean=boolean, nonneg=nonneg), form)
