"""Each kind of constraint as one form that is compared with zero."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from cvxpy import constraints as kinds

from leopt.core import Cone, Integers, ModelError
from leopt.core.problem import ConeKind
from leopt.modeling.algebra import Algebra
from leopt.modeling.cvxpy.text import call_text, text
from leopt.modeling.forms import Form, stacked_positions
from leopt.modeling.formulation import Sense

AGAINST_ZERO: dict[type, Sense] = {kinds.Zero: "==", kinds.NonNeg: ">=", kinds.NonPos: "<="}

_REFUSALS = {
    kinds.PSD: "needs a semidefinite cone, which leopt does not have",
    kinds.PowConeND: "needs a power cone of more than three dimensions. For geo_mean, leave approx=True",
    kinds.FiniteSet: "is a FiniteSet. Write it with a boolean variable for each value, which sum to 1",
    kinds.RSOC: "needs a rotated cone. Write it as cp.sum_squares or cp.quad_over_lin",
}


class Relation(NamedTuple):
    form: Form
    sense: Sense
    text: str
    cones: Sequence[Cone] = ()


def relation(algebra: Algebra, constraint: Any, arguments: Sequence[Form], name: str | None) -> Relation:
    """`name` is what the constraint is called, if not by its text."""
    sides = constraint.args
    if isinstance(constraint, kinds.Inequality | kinds.Equality):
        # CVXPY stores `x >= 3` as `3 <= x`.
        is_flipped = arguments[1].has_variables and not arguments[0].has_variables
        left, right = (1, 0) if is_flipped else (0, 1)
        sense: Sense = ">=" if is_flipped else "<="
        if isinstance(constraint, kinds.Equality):
            sense = "=="
        form = algebra.add([arguments[left], -arguments[right]], constraint.shape)
        return Relation(form, sense, name or f"{text(sides[left])} {sense} {text(sides[right])}")
    if type(constraint) in AGAINST_ZERO:
        sense = AGAINST_ZERO[type(constraint)]
        return Relation(arguments[0], sense, name or f"{text(sides[0])} {sense} 0")
    name = name or call_text(constraint)
    if isinstance(constraint, kinds.SOC):
        radius, vectors = arguments
        vectors = vectors.take(_fibres(np.atleast_1d(vectors.positions), constraint.axis, radius.size, name))
        radius = radius.reshape((radius.size,))
        head = vectors.take(vectors.positions[:, 0])
        factors = [algebra.add([radius, side], radius.shape) for side in (head, -head)]
        # CVXPY writes `p q >= v²` through `p + q` and `p - q`. Solvers can scale it only with those apart.
        if sum(len(form.coefficient) for form in factors) < len(radius.coefficient) + len(head.coefficient):
            return _cones("rotated", [*factors, vectors.take(vectors.positions[:, 1:])], name)
        return _cones("second_order", [radius, vectors], name)
    if isinstance(constraint, kinds.ExpCone):
        return _cones("exponential", arguments, name)
    if isinstance(constraint, kinds.PowCone3D):
        if constraint.alpha.parameters():
            raise ModelError(f"The exponent of `{name}` must be a number, not a parameter.")
        return _cones("power", arguments, name, np.ravel(constraint.alpha.value))
    kind = type(constraint)
    reason = _REFUSALS.get(kind, f"needs a {kind.__name__}, which leopt does not have")
    raise ModelError(f"`{name}` {reason}.")


def _fibres(positions: Integers, axis: int, count: int, name: str) -> Integers:
    """A row for each line of an array along `axis`. CVXPY counts those with the first index fastest."""
    if not -positions.ndim <= axis < positions.ndim or positions.size != count * positions.shape[axis]:
        raise ModelError(f"`{name}` needs one radius for each vector along axis {axis}, but it has {count}.")
    return np.moveaxis(positions, axis, 0).reshape((-1, count), order="F").T


def _cones(kind: ConeKind, parts: Sequence[Form], name: str, exponents: Any = 0.5) -> Relation:
    """One cone for each entry of the first part. Each part gives every cone an equal share of its entries."""
    count = parts[0].size
    shares = [np.reshape(positions, (count, -1)) for positions in stacked_positions(parts)]
    form = Form.stack(parts).take(np.hstack(shares))
    pairs = zip(form.positions, np.broadcast_to(exponents, count).tolist(), strict=True)
    cones = [Cone(kind, rows, exponent) for rows, exponent in pairs]
    return Relation(form.reshape(form.shape[1:]) if count == 1 else form, ">=", name, cones)
