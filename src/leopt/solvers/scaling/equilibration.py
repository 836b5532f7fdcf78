"""Units for a problem's rows and variables that do not depend on the ones in which it was written.

Curtis and Reid's method fits their logarithms by least squares, so that every coefficient is near one. Here
the limits and costs take part too, and the fit is reweighted to set aside penalties and loose limits.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from leopt.core import Booleans, Floats, Integers
from leopt.solvers.scaling.sizes import Limits, Sizes

_QUANTITY = 8.0  # the logarithm of the size at which a demand should end up
_ROUNDS = 5
_OUTLIER = 4.0  # a misfit of this many doublings halves an equation's weight

# Each kind of evidence decides only what the kinds before it leave open.
_TIE = 1e2
_COEFFICIENT = 1.0
_UNCERTAIN = 1.0
_FORCING = 3e-2
_OTHER_LIMIT = 1e-3
_COST = 1e-5
_RIDGE = 1e-10


class _Equations:
    """Each asks that a sum of unknowns reach a target."""

    def __init__(self, unknowns: int) -> None:
        self._unknowns = unknowns
        self._matrices: list[sparse.csr_array] = []
        self._targets: list[Floats] = []
        self._weights: list[Floats] = []
        self._loose: list[Floats] = []

    def add(
        self, terms: list[tuple[Integers, float]], target: Floats, weight: Floats | float, loose: float = 0.0
    ) -> None:
        """With `loose`, only a misfit of that sign is doubted."""
        count = len(target)
        columns = np.concatenate([unknown for unknown, _ in terms])
        values = np.repeat([factor for _, factor in terms], count)
        rows = np.tile(np.arange(count), len(terms))
        self._matrices.append(sparse.csr_array((values, (rows, columns)), (count, self._unknowns)))
        self._targets.append(target)
        self._weights.append(np.broadcast_to(weight, count))
        self._loose.append(np.where(self._weights[-1] > _OTHER_LIMIT, 0.0, loose))

    def solve(self, has_squares: bool) -> Floats:
        matrix = sparse.vstack(self._matrices, "csr")
        target = np.concatenate(self._targets)
        prior = np.concatenate(self._weights)
        loose = np.concatenate(self._loose)
        # Where squares give sizes of their own, a limit counts only once it turns out to be in the way.
        is_optional = (loose != 0) & has_squares
        weights = np.where(is_optional, 0.0, prior)
        solution = np.zeros(self._unknowns)
        for _ in range(_ROUNDS):
            weighted = matrix.T @ sparse.diags_array(weights)
            normal = weighted @ matrix + _RIDGE * sparse.eye_array(self._unknowns)
            jacobi = sparse.diags_array(1 / normal.diagonal())
            solution = cg(normal, weighted @ target, solution, rtol=1e-10, maxiter=500, M=jacobi)[0]
            misfit = matrix @ solution - target
            doubted = np.where(loose == 0, misfit, np.maximum(loose * misfit, 0.0))
            before = weights
            weights = prior / (1 + (doubted / _OUTLIER) ** 2) ** (1 + abs(loose))
            weights[is_optional & (doubted > _OUTLIER)] = 0.0
            if ((weights <= 2 * before) & (before <= 2 * weights)).all():
                break
        return solution


def _add_limits(
    equations: _Equations, unknown: Integers, limits: Limits, sign: float, counts: Booleans
) -> None:
    side, place = np.nonzero((limits.size > 0) & np.isfinite(limits.size) & counts)
    weight = np.where(limits.is_uncertain, _UNCERTAIN, np.where(limits.is_forcing, _FORCING, _OTHER_LIMIT))
    target = _QUANTITY - np.log2(limits.size[side, place])
    equations.add([(unknown[place], sign)], target, weight[side, place], loose=1.0)


def equilibrate(sizes: Sizes) -> tuple[Floats, Floats]:
    """The logarithms, in whole numbers, of the factors of the rows and of the units of the variables."""
    m = sizes.limits.size.shape[1]
    n = len(sizes.cost)
    # The rows of a cone share one factor, but `p q >= |v|²` needs only that v's is the mean of the others.
    of_row = np.arange(m)
    for cone in sizes.cones:
        tied = cone.rows[2:] if cone.kind == "rotated" else cone.rows
        of_row[tied] = tied[0]
    rotated = [cone.rows[:3] for cone in sizes.cones if cone.kind == "rotated"]
    p, q, v = np.array(rotated, np.int64).reshape(-1, 3).T
    of_column = m + np.arange(n)
    of_cost = m + n
    equations = _Equations(m + n + 1)
    equations.add([(p, 1.0), (q, 1.0), (v, -2.0)], np.zeros(len(v)), _TIE)

    present = sizes.coefficient > 0
    row = of_row[sizes.row[present]]
    column = sizes.column[present]
    logs = np.log2(sizes.coefficient[present])
    whole = sizes.integer[column]
    equations.add([(row[~whole], 1.0), (of_column[column[~whole]], 1.0)], -logs[~whole], _COEFFICIENT)
    # An integer keeps its unit, so its coefficient is a quantity, and may be a big-M.
    is_mixed = np.isin(np.arange(m), row[~whole])
    target = np.where(is_mixed[row[whole]], _QUANTITY, 0.0) - logs[whole]
    weight = np.where(is_mixed[row[whole]], _OTHER_LIMIT, _FORCING)
    equations.add([(row[whole], 1.0)], target, weight, loose=1.0)
    is_scalable = is_mixed[of_row] | ~np.isin(of_row, row)
    is_forcing = sizes.limits.is_forcing.copy()
    for cone in sizes.cones:  # a cone's constants are no loose limits, but for the radius of a ball
        is_forcing[:, cone.rows[cone.kind == "second_order" :]] = True
    _add_limits(equations, of_row, sizes.limits._replace(is_forcing=is_forcing), 1.0, is_scalable)
    _add_limits(equations, of_column, sizes.bounds, -1.0, ~sizes.integer)

    for kept, offset in ((~sizes.integer, 0.0), (sizes.integer, _QUANTITY)):
        priced = np.flatnonzero((sizes.cost > 0) & kept)
        terms = [(np.full(len(priced), of_cost), 1.0), (of_column[priced], float(not offset))]
        equations.add(terms, offset - np.log2(sizes.cost[priced]), _COST)

    solution = equations.solve(has_squares=not np.isin(np.append(p, q), sizes.row).all()).round()
    solution[p] = 2 * solution[v] - solution[q]
    return solution[of_row], np.where(sizes.integer, 0.0, solution[of_column])
