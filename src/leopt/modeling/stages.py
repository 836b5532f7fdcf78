"""Splits a formulation into the two stages of a `Problem`."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from leopt.core import AffineMatrix, Booleans, Floats, Integers, Layout, Problem, Stage, TailRisk
from leopt.core.limit import CompiledLimit
from leopt.modeling.forms import Form
from leopt.modeling.formulation import NO_OWNER, Columns, Formulation, Rows, Side
from leopt.modeling.template import UnboundAffine


def split(formulation: Formulation, table: Form) -> Problem:
    """The problem whose cost and rows are in `table`. Its vectors are `UnboundAffine`."""
    columns = formulation.columns
    rows = formulation.rows
    in_first, in_second = _stages_of_owners(formulation, table)
    decided = [own for own in columns if own.first_stage and not own.block.auxiliary]
    added = [own for own in columns if in_first[own.owner]]
    first = _StageIndex(formulation, decided + added + formulation.incoming, in_first)
    later = [
        own for own in columns if in_second[own.owner] or (own.owner == NO_OWNER and not own.first_stage)
    ]
    second = _StageIndex(formulation, later, in_second)
    cost = table.terms(table.slot == 0)
    # An atom that both stages need is charged once, in the second.
    first_cost = cost.terms(second.column[cost.variable] < 0)
    constants = cost.terms(cost.variable == 0)
    layout, lower, upper = formulation.uncertain
    return Problem(
        first=first.stage(first_cost, table, rows),
        second=second.stage(cost, table, rows),
        technology=_matrix(table, second, first),
        uncertain=layout,
        offset=UnboundAffine.of(np.zeros(1), constants.slot, constants),
        maximize=formulation.maximize,
        support=(lower, upper) if np.isfinite([lower, upper]).any() else None,
        notes=tuple(formulation.notes),
        chance=tuple(formulation.chance),
        limits=tuple(
            CompiledLimit(
                block=block,
                at_least=limit.at_least is not None,
                level=UnboundAffine.of(np.zeros(block.size), level.slot, level),
                risk=limit.risk if isinstance(limit.risk, TailRisk) and not limit.risk.is_neutral else None,
            )
            for limit, block, level in formulation.limits
        ),
    )


def _stages_of_owners(formulation: Formulation, table: Form) -> tuple[Booleans, Booleans]:
    """Which constraints and atoms each stage holds, with a last item for NO_OWNER that is false.

    An atom of first-stage variables that rows of both stages use is in both.
    """
    columns = formulation.columns
    rows = formulation.rows
    count = formulation.owners
    user = _spread(NO_OWNER, [own.owner for own in rows], rows)[table.slot]
    used = _spread(NO_OWNER, [own.owner for own in columns], columns)[table.variable]
    is_recourse = _spread(False, [own.owner == NO_OWNER and not own.first_stage for own in columns], columns)
    links = (user != NO_OWNER) & (used != NO_OWNER)
    uses = (user[links], used[links])
    used_by = (used[links], user[links])

    varies = np.zeros(count + 1, bool)
    varies[user[(table.entry > 0) | is_recourse[table.variable]]] = True
    varies[[own.owner for own in columns if any(limit.is_uncertain for limit in own.moving.values())]] = True
    may_fail = {name for group in formulation.chance for name in group.constraints}
    may_fail |= {block.name for _, block, _ in formulation.limits}
    varies[[own.owner for own in rows if own.block.name in may_fail]] = True
    varies[formulation.outgoing] = True
    varies = _reach(varies, *used_by)
    varies[used[(table.slot == 0) & (table.entry > 0)]] = True
    second = _reach(varies, *uses)
    return _reach(~second, *uses), second


def _reach(start: Booleans, tails: Integers, heads: Integers) -> Booleans:
    """The owners that arcs lead to from those in `start`. The last place serves as the search's root."""
    root = len(start) - 1
    seeds = np.flatnonzero(start[:-1])
    arcs = np.concatenate([tails, np.full(len(seeds), root)]), np.concatenate([heads, seeds])
    graph = sparse.csr_array((np.ones(len(arcs[0])), arcs), shape=(root + 1, root + 1))
    reached = np.zeros(root + 1, bool)
    reached[breadth_first_order(graph, root, return_predecessors=False)[1:]] = True
    return reached


def _spread(zeroth: int, values: Sequence[int], blocks: Sequence[Columns] | Sequence[Rows]) -> np.ndarray:
    """Each block's value at each of its entries, which count from 1."""
    return np.repeat([zeroth, *values], [1, *(own.block.size for own in blocks)])


def _positions(kept: Booleans) -> Integers:
    return np.where(kept, kept.cumsum() - 1, -1)


class _StageIndex:
    """The variables and rows of one stage. `column` and `row` give their positions in it, or -1."""

    def __init__(self, formulation: Formulation, columns: Sequence[Columns], owners: Booleans) -> None:
        self.columns = columns
        self.owners = owners
        rows = formulation.rows
        variables = np.concatenate([np.zeros(0, np.int64), *(own.form.variable for own in columns)])
        self.column = np.full(formulation.variables + 1, -1)
        self.column[variables] = np.arange(len(variables))
        self.row = _positions(_spread(False, [owners[own.owner] for own in rows], rows))
        self.width = int(self.column.max()) + 1
        self.height = int(self.row.max()) + 1

    def stage(self, cost: Form, table: Form, every_row: Sequence[Rows]) -> Stage:
        rows = [own for own in every_row if self.owners[own.owner]]
        constraints = Layout(own.block for own in rows)
        cost = cost.terms(self.column[cost.variable] >= 0)
        limits = -table.terms((table.variable == 0) & (self.row >= 0)[table.slot])
        is_free = {
            sense: _spread(False, [own.sense == sense for own in rows], rows)[1:] for sense in ("<=", ">=")
        }
        return Stage(
            variables=Layout(own.block for own in self.columns),
            cost=UnboundAffine.of(np.zeros(self.width), self.column[cost.variable], cost),
            lower=self._bounds("lower"),
            upper=self._bounds("upper"),
            integer=np.concatenate([np.zeros(0, bool), *(own.integer for own in self.columns)]),
            constraints=constraints,
            matrix=_matrix(table, self, self),
            row_lower=UnboundAffine.of(np.where(is_free["<="], -np.inf, 0.0), self.row[limits.slot], limits),
            row_upper=UnboundAffine.of(np.where(is_free[">="], np.inf, 0.0), self.row[limits.slot], limits),
            cones=tuple(
                cone._replace(rows=cone.rows + start)
                for own, start in zip(rows, constraints.starts, strict=False)
                for cone in own.cones
            ),
        )

    def _bounds(self, side: Side) -> UnboundAffine:
        fixed: list[Floats] = [
            np.zeros(own.block.size) if side in own.moving else own.bounds[side] for own in self.columns
        ]
        none = Form.constant([])
        moving = Form.stack([own.moving.get(side) or none.reshape(own.block.shape) for own in self.columns])
        return UnboundAffine.of(np.concatenate([[], *fixed]), moving.slot, moving)


def _matrix(table: Form, rows: _StageIndex, columns: _StageIndex) -> AffineMatrix:
    # A variable that both stages hold is the rows' own.
    is_wanted = (columns.column >= 0) & ((rows is columns) | (rows.column < 0))
    terms = table.terms((rows.row >= 0)[table.slot] & is_wanted[table.variable])
    row = rows.row[terms.slot]
    column = columns.column[terms.variable]
    cells = row * columns.width + column
    position = np.arange(len(cells))
    if not (cells[1:] > cells[:-1]).all():
        _, firsts, position = np.unique(cells, return_index=True, return_inverse=True)
        row = row[firsts]
        column = column[firsts]
    values = UnboundAffine.of(np.zeros(len(row)), position, terms)
    return AffineMatrix((rows.height, columns.width), row, column, values)
