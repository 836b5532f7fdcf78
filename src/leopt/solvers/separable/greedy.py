"""The optimum without a solver, where each curve has its own variable and at most one row binds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Integers, sums
from leopt.core.program import Program, whole_bounds
from leopt.solvers.separable.closed_form import ClosedForm

_FLAT = 1e-11  # a slope that is only the rounding of a long sum
_ROUNDING = 1e-13


class Relaxed(NamedTuple):
    """`x` minimizes the objective plus `price * use @ x` within the bounds, and fills the row `use`."""

    x: Floats
    lower: Floats
    upper: Floats
    use: Floats
    price: float


def greedy(first: Program, curves: ClosedForm, variable: Integers) -> Relaxed | None:
    """The optimum under the bounds and the row that it would otherwise miss by most. None if there is none.

    Every other row, and the need for whole numbers, is left for the caller to check.
    """
    own = np.flatnonzero(variable >= 0)
    lower, upper = whole_bounds(first.lower, first.upper, first.integer)
    lower[variable[own]] = np.maximum(lower[variable[own]], curves.lower[own])
    upper[variable[own]] = np.minimum(upper[variable[own]], curves.upper[own])
    if len(own) < len(lower) or (lower > upper).any():
        return None
    # Curves are sorted by variable, so from here the two line up.
    kinks = curves.kinks[: len(own)]
    slope = curves.slope[: len(own)] + first.cost[:, None]
    edges = np.clip(np.column_stack([lower, kinks, upper]), lower[:, None], upper[:, None])
    x = edges[own, np.count_nonzero(slope < -_FLAT, axis=1)]
    if not np.isfinite(x).all():
        return None
    free = Relaxed(x=x, lower=lower, upper=upper, use=np.zeros(len(x)), price=0.0)
    if not len(first.row_lower):
        return free
    activity = sums(first.row, first.value * x[first.column], len(first.row_lower))
    row = int(np.maximum(activity - first.row_upper, first.row_lower - activity).argmax())
    excess = activity[row] - np.clip(activity[row], first.row_lower[row], first.row_upper[row])
    if not excess:
        return free

    # Give up the pieces that cost least for each unit of the row that they free.
    entries = np.flatnonzero((first.row == row) & (first.value != 0))
    column = first.column[entries]
    use = first.value[entries, None] * np.sign(excess)
    reachable = np.where(
        use > 0, np.minimum(edges[column], x[column, None]), np.maximum(edges[column], x[column, None])
    )
    owner, piece = np.nonzero(reachable[:, 1:] > reachable[:, :-1])
    freed = (reachable[owner, piece + 1] - reachable[owner, piece]) * abs(use[owner, 0])
    prices = -slope[column[owner], piece] / use[owner, 0]
    order = np.argsort(prices)
    total = np.cumsum(freed[order])
    last = int(np.searchsorted(total, abs(excess) * (1 - _ROUNDING)))
    if last == len(order):
        return None
    taken = np.append(freed[order[:last]], abs(excess) - (total[last - 1] if last else 0.0))
    x[column] -= sums(owner[order[: last + 1]], taken, len(column)) / use[:, 0]
    return free._replace(x=x, use=sums(column, use[:, 0], len(x)), price=max(float(prices[order[last]]), 0.0))
