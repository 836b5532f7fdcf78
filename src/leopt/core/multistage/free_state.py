"""Refuses a balance that lets a model make its own stock out of nothing.

With two stages, `left >= stock + order - demand` and a holding cost give the true leftover. Once `left` is
the next stock, raising it pays. Many sound models have a one-sided balance, such as a backlog, a running peak
or a workforce that only grows. So it is refused only where the balance has a paid inflow, which its slack
would bypass, and a unit of the state can save more than a unit of that slack costs.
"""

import numpy as np

from leopt.core.affine import Affine
from leopt.core.arrays import Floats, Integers, maxima
from leopt.core.errors import ModelError
from leopt.core.multistage.period import Period
from leopt.core.problem import Problem, joint_matrix


def check_balances(period: Period) -> None:
    problem = period.problem
    successor = _successors(period)
    if (successor < 0).all():
        return
    matrix = joint_matrix(problem)
    height, width = matrix.shape
    row = matrix.row
    column = matrix.column
    slope = _certain(matrix.values) * _senses(problem)[row]  # positive where more of a variable gives slack
    cost = _certain(Affine.join([problem.first.cost, problem.second.cost]))
    is_state = np.zeros(width, bool)
    is_state[period.arrival] = True

    # A limit on the next values alone, such as a capacity, does not tie them to the past.
    is_mixed = np.bincount(row, ~np.isin(column, successor), height) > 0
    is_tied = np.bincount(column, is_mixed[row] & ~(slope > 0), width) > 0
    cells = np.flatnonzero((successor[column] >= 0) & (slope < 0))
    cells = cells[~is_tied[successor[column[cells]]]]
    if not cells.size:
        return
    state = column[cells]
    left = successor[state]
    balance = row[cells]
    carried = -slope[cells]
    kept = _lookup(row * width + column, slope, balance * width + left)

    inflows = np.flatnonzero((slope < 0) & ~is_state[column] & ~np.isnan(cost[column]))
    is_paid = maxima(row[inflows], cost[column[inflows]], height, -np.inf)[balance] > cost[state]
    rate = maxima(row[inflows], -slope[inflows], height)[balance]
    is_balance = (kept > 0) & ((carried == kept) | (rate == kept) | (rate == carried))

    others = np.flatnonzero((abs(slope) > 0) & ~is_state[column] & ~np.isnan(cost[column]))
    slack_worth = maxima(row[others], cost[column[others]] / slope[others], height)
    eases = np.flatnonzero(is_state[column] & (slope > 0))
    saving = maxima(column[eases], slope[eases] * slack_worth[row[eases]], width)[state]
    pays = np.where(cost[state] < 0, -cost[state], saving) > cost[left]
    if (found := np.flatnonzero(is_balance & is_paid & pays)).size:
        raise _error(problem, balance[found[0]], state[found[0]], left[found[0]])


def _certain(vector: Affine) -> Floats:
    """NaN where it is uncertain, which then fails every comparison."""
    return np.where(vector.varies, np.nan, vector.base)


def _successors(period: Period) -> Integers:
    """For each column of the incoming state, the one variable that is its next value. Otherwise -1."""
    transition = period.transition
    successor = np.full(transition.shape[1], -1)
    if period.incoming.blocks == period.outgoing.blocks:
        is_alone = np.bincount(transition.row)[transition.row] == 1
        is_state = (transition.column >= period.arrival.start) & (transition.column < period.arrival.stop)
        copies = is_alone & ~is_state & (_certain(transition.values) > 0)
        successor[period.arrival.start + transition.row[copies]] = transition.column[copies]
    return successor


def _senses(problem: Problem) -> Floats:
    """1 for a row that is limited only from below, -1 only from above, and otherwise 0."""
    found = []
    for stage in (problem.first, problem.second):
        sense = np.isfinite(stage.row_lower.base) * 1.0 - np.isfinite(stage.row_upper.base)
        for cone in stage.cones:
            sense[cone.rows] = 0.0
        found.append(sense)
    return np.concatenate(found)


def _lookup(keys: Integers, values: Floats, wanted: Integers) -> Floats:
    """Zero for a key that is absent."""
    order = keys.argsort()
    places = order[np.minimum(keys.searchsorted(wanted, sorter=order), len(keys) - 1)]
    return np.where(keys[places] == wanted, values[places], 0.0)


def _error(problem: Problem, balance: int, state: int, left: int) -> ModelError:
    rows = (*problem.first.constraints.names, *problem.second.constraints.names)
    names = (*problem.first.variables.names, *problem.second.variables.names)
    return ModelError(
        f"The model can make {names[state]} out of nothing: `{rows[balance]}` limits its next value "
        f"{names[left]} only from below, and a larger one can save more than it costs.",
        hint="Make that balance an equation, with a variable for each flow, as in "
        "`left == stock + order - sales` and `sales <= demand`.",
    )
