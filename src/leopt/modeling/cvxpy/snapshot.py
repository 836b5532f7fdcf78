"""Records a CVXPY model as a snapshot."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds
from cvxpy.atoms.affine.affine_atom import AffAtom
from scipy import sparse

from leopt.core import Block, Booleans, Floats, Integers, Layout
from leopt.core.arrays import dense
from leopt.modeling.cvxpy import leaves
from leopt.modeling.cvxpy.atoms import PIECEWISE_LINEAR
from leopt.modeling.cvxpy.constraints import AGAINST_ZERO
from leopt.modeling.cvxpy.numeric import Numeric
from leopt.modeling.cvxpy.slices import Part, joined_order
from leopt.modeling.cvxpy.text import call_text
from leopt.modeling.cvxpy.walk import Walk, operands
from leopt.modeling.forms import Shape
from leopt.modeling.formulation import SIDES, Columns, Formulation, SignBound
from leopt.modeling.snapshot import RecordedModel, Recorder


def record(
    formulation: Formulation,
    roles: leaves.Roles,
    objective: cp.Expression,
    constraints: Iterable[cp.Constraint],
    placed: Mapping[int, Sequence[Block | SignBound]],
    walk: Walk,
) -> RecordedModel:
    """`placed` says what each constraint, and each symmetric variable, became. It goes by their `id`."""
    recorder = Recorder(formulation)
    parts = roles.parts
    walker = _Walker(recorder, roles, walk)
    recorder.objective(walker.cell(objective))
    for constraint in {id(one): one for one in constraints}.values():
        slack = _slack(recorder, constraint, [walker.cell(side) for side in constraint.args])
        for place in placed.get(id(constraint)) or [_missing(constraint)]:
            if isinstance(place, SignBound):
                recorder.bound(slack, place.side, place.variables)
            else:
                recorder.constraint(slack, place)
    for part, columns in zip(parts, recorder.columns, strict=True):
        _limits(recorder, walker, part, columns)
    for variable in roles.leaves:
        for block in placed.get(id(variable), ()):
            assert isinstance(block, Block)
            recorder.constraint(recorder.apply(_symmetry, [walker.cell(variable)]), block)
    # A state is a parameter among the variables, and is whole only if the period before makes it so.
    integer = [
        part.of(leaves.whole(part.variable)) & isinstance(part.variable, cp.Variable) for part in parts
    ]
    return recorder.finish(integer)


def record_values(
    formulation: Formulation, roles: leaves.Roles, values: Sequence[cp.Expression], layout: Layout, walk: Walk
) -> RecordedModel:
    """Of these expressions alone."""
    recorder = Recorder(formulation)
    walker = _Walker(recorder, roles, walk)
    return recorder.finish_values([walker.cell(value) for value in values], layout)


def _missing(constraint: cp.Constraint) -> Block:
    """A block for a constraint that the translation left out, which no rows will match."""
    return Block(constraint.label or call_text(constraint), (constraint.size,))


class _Walker:
    """Gives each expression a cell."""

    def __init__(self, recorder: Recorder, roles: leaves.Roles, walk: Walk) -> None:
        self._recorder = recorder
        self._walk = walk
        self._cells: dict[int, int] = {}
        start = 0
        for variable, is_first, kept in roles.parts:
            shape = variable.shape if kept is None else (int(kept.sum()),)
            cell = recorder.read(start, math.prod(shape), shape)
            start += math.prod(shape)
            if kept is not None and not is_first:
                order = joined_order(~kept).reshape(variable.shape)
                cell = recorder.apply(partial(_joined, order), (), settings=[self._cells[id(variable)], cell])
            self._cells[id(variable)] = cell
        for leaf in (*roles.uncertain, *roles.known):
            self._cells[id(leaf)] = recorder.read(start, leaf.size, leaf.shape)
            start += leaf.size
        self._varying = set(self._cells.values()) - {self._cells[id(leaf)] for leaf in roles.known}

    def cell(self, expression: cp.Expression) -> int:
        for key, node in self._walk.children_first(expression, self._cells):
            is_constant = isinstance(node, cp.Constant)
            self._cells[key] = self._constant(node) if is_constant else self._atom(node)
        return self._cells[id(expression)]

    def _constant(self, node: cp.Constant) -> int:
        if sparse.issparse(node.value) and node.ndim == 2:
            return self._recorder.constant(sparse.csr_array(node.value, dtype=np.float64))
        return self._recorder.constant(np.asarray(dense(node.value), np.float64).reshape(node.shape))

    def _atom(self, node: Any) -> int:
        cells = [self._cells[id(operand)] for operand in operands(node)]
        arguments = cells[: len(node.args)]
        settings = cells[len(node.args) :]
        varies = not self._varying.isdisjoint(arguments)
        if varies and isinstance(node, cp.Power) and node.approx_error:
            # CVXPY too solves for the rounded exponent, and the result has a note that says so.
            settings = [self._recorder.constant(float(node.p_used))]
        is_conic = varies and not isinstance(node, (AffAtom, *PIECEWISE_LINEAR))
        cell = self._recorder.apply(Numeric(node), arguments, settings, is_conic)
        if varies:
            self._varying.add(cell)
        return cell


def _slack(recorder: Recorder, constraint: Any, sides: list[int]) -> int:
    """For a cone, the coordinates of its points. CVXPY's own `residual` would need the leaves' values set."""
    if isinstance(constraint, kinds.Inequality | kinds.Equality):
        return recorder.slack(sides[0], "<=" if isinstance(constraint, kinds.Inequality) else "==", sides[1])
    if type(constraint) in AGAINST_ZERO:
        return recorder.slack(sides[0], AGAINST_ZERO[type(constraint)], recorder.constant(0.0))
    if isinstance(constraint, kinds.SOC):
        return recorder.apply(partial(_second_order_points, constraint.axis), sides)
    return recorder.apply(_points, sides)


def _points(parts: list[Any]) -> Floats:
    return np.column_stack([dense(part).ravel() for part in parts])


def _second_order_points(axis: int, parts: list[Any]) -> Floats:
    radius = dense(parts[0]).ravel()
    vectors = np.moveaxis(np.atleast_1d(dense(parts[1])), axis, 0)
    return np.vstack([radius, vectors.reshape((-1, len(radius)), order="F")]).T


def _symmetry(parts: list[Floats]) -> Floats:
    (matrix,) = parts
    row, column = np.triu_indices(matrix.shape[-1], 1)
    return -abs(matrix - matrix.swapaxes(-1, -2))[..., row, column]


def _joined(order: Integers, parts: list[Floats]) -> Floats:
    return np.concatenate(parts)[order]


def _flattened(shape: Shape, kept: Booleans | None, parts: list[Any]) -> Floats:
    values = np.broadcast_to(dense(parts[0]), shape).ravel()
    return values if kept is None else values[kept]


def _limits(recorder: Recorder, walker: _Walker, part: Part, columns: Columns) -> None:
    variable = part.variable
    boolean = leaves.marked(variable, "boolean")
    zero = leaves.outside_pattern(variable)
    implied = {
        "lower": np.where(boolean | zero, 0.0, -np.inf),
        "upper": np.where(zero, 0.0, np.where(boolean, 1.0, np.inf)),
    }
    declared = variable.bounds or (None, None)
    for side, numbers, expression in zip(SIDES, variable.get_bounds(), declared, strict=True):
        tighter = np.maximum if side == "lower" else np.minimum
        recorder.limit(
            columns, side, recorder.constant(part.of(tighter(dense(numbers).ravel(), implied[side])))
        )
        if isinstance(expression, cp.Expression) and isinstance(variable, cp.Variable):
            limits = recorder.apply(partial(_flattened, variable.shape, part.kept), [walker.cell(expression)])
            recorder.limit(columns, side, limits)
