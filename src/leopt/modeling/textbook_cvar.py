"""Refuses Rockafellar and Uryasev's CVaR row where it stands among the constraints.

With a first-stage threshold `t` and a second-stage excess `z`, a model of one scenario reads

    z + t >= loss,    z >= 0,    t + z / (1 - level) <= c.

The mean over the scenarios that belongs around `z` cannot be written there. So the last row would hold in
every scenario, and limit the worst case. A budget for capacity and overtime has the same rows, and differs
only in that its capacity is a real quantity: it has a bound, and a price or other uses.
"""

import numpy as np

from leopt.core import Integers, ModelError, Problem
from leopt.core.problem import joint_matrix, rows_named

_LEAST_FACTOR = 5.0  # that of CVaR(0.8). A premium for overtime is seldom as high.


def refuse_textbook_cvar(problem: Problem) -> None:
    first = problem.first
    height, width = first.matrix.shape
    matrix = joint_matrix(problem)
    terms = np.flatnonzero((matrix.values.base != 0) | matrix.values.varies)
    in_second = terms[matrix.row[terms] >= height]
    links = np.bincount(matrix.column[in_second], minlength=matrix.shape[1])
    thresholds = np.flatnonzero((links[:width] == 2) & ~first.integer)
    thresholds = thresholds[thresholds < problem.decisions.size]  # an incoming state is not chosen
    if not len(thresholds):
        return
    rows = _Rows(problem, in_second)
    is_used = (first.cost.base != 0) | first.cost.varies
    is_used[first.matrix.column] = True
    is_free = np.isinf(first.lower.base) & np.isinf(first.upper.base)
    for t in thresholds[is_free[thresholds] | ~is_used[thresholds]].tolist():
        one, other = rows.of(t)
        for cap, excess in ((one, other), (other, one)):
            found = rows.tail(t, cap, excess)
            if found is None:
                continue
            factor, rate = found
            if is_free[t] or (abs(rate) == 1 and factor >= _LEAST_FACTOR * (1 - 1e-9)):
                raise _error(problem, t, cap, 1 - 1 / factor, is_loss=rate > 0)


class _Rows:
    """The second stage's rows, over the columns of both stages."""

    def __init__(self, problem: Problem, terms: Integers) -> None:
        matrix = joint_matrix(problem)
        self._second = second = problem.second
        height, self._width = problem.first.matrix.shape
        self._row = matrix.row[terms] - height
        self._column = matrix.column[terms]
        self._value = np.where(matrix.values.varies, np.nan, matrix.values.base)[terms]
        self._by_row = np.argsort(self._row, kind="stable")
        self._by_column = np.argsort(self._column, kind="stable")
        self._sorted_rows = self._row[self._by_row]
        self._sorted_columns = self._column[self._by_column]
        soft = {name for group in problem.chance for name in group.constraints}
        soft |= {limit.block.name for limit in problem.limits}
        self._is_hard = ~rows_named(second.constraints, soft)
        self._has_lower = np.isfinite(second.row_lower.base)
        self._has_upper = np.isfinite(second.row_upper.base)

    def of(self, column: int) -> list[int]:
        start, stop = self._sorted_columns.searchsorted([column, column + 1])
        return self._row[self._by_column[start:stop]].tolist()

    def _terms(self, row: int) -> dict[int, float]:
        start, stop = self._sorted_rows.searchsorted([row, row + 1])
        own = self._by_row[start:stop]
        return dict(zip(self._column[own].tolist(), self._value[own].tolist(), strict=True))

    def _side(self, row: int, column: int, sign: float) -> dict[int, float]:
        """The row's terms as `terms <= limit`, with this sign on `column`. Empty if it has no such side."""
        terms = self._terms(row)
        turn = sign * np.sign(terms.get(column, 0.0))
        has_side = (turn > 0 and self._has_upper[row]) or (turn < 0 and self._has_lower[row])
        return {own: turn * value for own, value in terms.items()} if has_side and self._is_hard[row] else {}

    def _later(self, row: int) -> set[int]:
        return {column for column in self._terms(row) if column >= self._width}

    def _is_held(self, column: int, sign: float, but: int) -> bool:
        """Whether a bound, or a row with no other second-stage variable, keeps it from moving this way."""
        bound = self._second.upper if sign > 0 else self._second.lower
        own = (row for row in self.of(column) if row != but and self._later(row) == {column})
        return np.isfinite(bound.base[column - self._width]) or any(self._side(r, column, sign) for r in own)

    def tail(self, t: int, cap: int, excess: int) -> tuple[float, float] | None:
        """If the rows have the pattern: `1 / (1 - level)`, and the coefficient of `t` in the `cap`."""
        shared = self._later(cap) & self._later(excess)
        if len(shared) != 1 or (self._has_lower[excess] and self._has_upper[excess]):
            return None
        (z,) = shared
        capped = self._side(cap, z, 1.0)
        exceeding = self._side(excess, z, -1.0)
        # Its only other rows may be its sign, as Pyomo's users write it.
        is_alone = all(len(self._terms(row)) == 1 for row in self.of(z) if row not in (cap, excess))
        if not (capped and exceeding and is_alone and self._is_held(z, -1.0, excess)):
            return None
        # A variable may stand for the CVaR. That is right if nothing but the objective holds it.
        if not all(self._is_held(own, -np.sign(capped[own]), cap) for own in self._later(cap) - {z}):
            return None
        factor = (capped[z] / exceeding[z]) / (capped[t] / exceeding[t])
        return (factor, capped[t]) if capped[t] * exceeding[t] < 0 and factor >= 1 else None


def _error(problem: Problem, t: int, row: int, level: float, is_loss: bool) -> ModelError:
    threshold = problem.first.variables.names[t]
    written = "loss, at_most=c" if is_loss else "profit, at_least=c"
    shown = f"{level:.6g}" if level else "level"  # known data without a value count as 1
    return ModelError(
        f"`{problem.second.constraints.names[row]}` is the textbook row for a limit on CVaR, with the "
        f"threshold {threshold}. But a constraint holds in every scenario, so it would limit the worst case.",
        hint=f"Drop that row, {threshold} and the excess over it. For a limit of c, pass "
        f"limits=[leopt.Limit({written}, risk=leopt.CVaR({shown}))] instead.",
    )
