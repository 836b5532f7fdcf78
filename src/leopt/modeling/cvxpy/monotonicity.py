"""One atom inside another: the outer one must rise or fall with its argument."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from leopt.core import Floats
from leopt.modeling.cvxpy.text import number, unwrapped

if TYPE_CHECKING:
    from leopt.modeling.cvxpy.translator import Translator

# Wherever these are not monotone, they depend on the size of each entry alone.
_EVEN = (cp.abs, cp.norm1, cp.norm_inf, cp.Pnorm, cp.quad_over_lin, cp.HuberAtom)


def is_even_power(node: Any) -> bool:
    exponent = number(node.p) if isinstance(node, cp.Power) else None
    return exponent is not None and exponent > 0 and exponent % 2 == 0


def _is_even(node: Any) -> bool:
    return isinstance(node, _EVEN) or is_even_power(node)


def sign_of(node: cp.Expression) -> int:
    if node.is_nonneg():
        return 1
    return -1 if node.is_nonpos() else 0


def _direction(node: Any, position: int) -> int:
    """1 if the atom rises with that argument, -1 if it falls, and otherwise 0."""
    if is_even_power(node):  # CVXPY takes a sixth power to rise everywhere
        return sign_of(node.args[position])
    if node.is_incr(position):
        return 1
    return -1 if node.is_decr(position) else 0


def require(translator: Translator, node: Any, position: int, curvature: int, place: str) -> None:
    """Require of the atoms in one argument the curvature that leaves `node` with its own."""
    formulation = translator.formulation
    argument = node.args[position]
    direction = _direction(node, position)
    if direction == 0 and _is_even(node) and isinstance(argument, cp.multiply):
        # `square(weight * pos(e))` rises with `pos(e)`, whatever the sign of the weight.
        argument = next(side for side in argument.args if translator.form(side).has_atoms)
        direction = sign_of(argument)
    inner = translator.form(argument)
    formulation.require(inner, curvature * direction, place)
    if position == 0 and (_is_even(node) or isinstance(node, cp.QuadForm | cp.HuberPerspectiveAtom)):
        # The direction rests on signs. CVXPY calls every power nonnegative, although `k**3` need not be.
        matrix = node.args[1:] if isinstance(node, cp.QuadForm) else []
        for known in _signed_data(translator, [argument, *matrix]):
            holds = formulation.algebra.call(partial(_has_sign, sign_of(known)), [translator.form(known)], ())
            if not holds.is_constant or holds.coefficient[0] < 0:
                guarded = formulation.algebra.multiply(holds, inner, inner.shape)
                formulation.require(guarded, curvature * direction, place)


def _has_sign(sign: int, values: Floats) -> Floats:
    """1 if all the values have this sign or are zero, and otherwise -1."""
    return np.where((sign * values >= 0).all(), 1.0, -1.0)


def _is_surely_nonneg(node: Any) -> bool:
    """Wherever it is defined. Only an odd power keeps the sign of its base."""
    exponent = number(node.p) if isinstance(node, cp.Power) else None
    return isinstance(node, cp.abs | cp.exp) or (exponent is not None and exponent % 2 != 1)


def _signed_data(translator: Translator, roots: Sequence[cp.Expression]) -> Iterator[cp.Expression]:
    """The functions of known data from whose signs CVXPY derives those of `roots`."""
    stack = list(roots)
    seen = set()
    while stack:
        node = stack.pop()
        if id(node) in seen or not unwrapped(node).args or not sign_of(node):
            continue
        seen.add(id(node))
        if translator.form(node).is_known:
            if not _is_surely_nonneg(node):
                yield node
        elif isinstance(node, cp.maximum if sign_of(node) > 0 else cp.minimum):
            # One argument settles the sign, and a number or a declared range needs no check.
            enough = [argument for argument in node.args if sign_of(argument) == sign_of(node)]
            stack += sorted(enough, key=lambda argument: bool(unwrapped(argument).args))[:1]
        elif not (_is_even(node) or isinstance(node, cp.exp | cp.logistic)):
            stack += node.args
