"""An interior-point method for masters with many θ variables.

Each θ appears only in its own cuts, so it can be eliminated from Newton's equations. That leaves a dense
system the size of the first stage, and a solve costs about the same however many cuts have changed.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from leopt.core import Floats, Integers, maxima, sums
from leopt.runtime.threads import at_once

_MAX_ITERATIONS = 60  # after which the simplex method takes over
_TO_BOUNDARY = 0.99  # the usual share of the longest step
_PRIMAL_REGULARIZATION = 1e-14
_DUAL_REGULARIZATION = 1e-12
_TINY = 1e-9  # stands in for a zero that would be divided by
_CHUNK = 512  # cuts, which stay in the cache
_THREADED = 100_000  # coefficients


@dataclass(frozen=True)
class Model:
    """Minimize `cost u + probabilities θ` with `θ[owner] >= level + slope u[kinked]`, `above u >= floor`,
    `equal u = target` and `lower <= u <= upper`. Owners are sorted, and the bounds lie within [-1, 1].
    """

    cost: Floats
    probabilities: Floats
    owner: Integers
    level: Floats
    slope: Any
    """Dense, or CSR where few entries are set."""
    kinked: Integers
    above: Floats
    floor: Floats
    equal: Floats
    target: Floats
    lower: Floats
    upper: Floats

    @cached_property
    def averaging(self) -> Any:
        """A row for each θ, with an entry for each of its cuts. Building it costs more than using it."""
        cuts = len(self.owner)
        starts = np.searchsorted(self.owner, np.arange(len(self.probabilities) + 1))
        return sparse.csr_array((np.ones(cuts), np.arange(cuts), starts), (len(self.probabilities), cuts))

    def by_owner(self, per_cut: Floats) -> Floats:
        return sums(self.owner, per_cut, len(self.probabilities))

    def rows(self, u: Floats, theta: Floats) -> Floats:
        """The left sides of the inequalities: cuts, rows, lower bounds, upper bounds."""
        return np.concatenate([theta[self.owner] - self.slope @ u[self.kinked], self.above @ u, u, -u])

    def split(self, per_row: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        cuts = len(self.level)
        n = len(self.cost)
        return per_row[:cuts], per_row[cuts : -2 * n], per_row[-2 * n : -n], per_row[-n:]

    def columns(self, per_row: Floats) -> tuple[Floats, Floats]:
        """The transpose of `rows`."""
        cuts, rows, lower, upper = self.split(per_row)
        of_u = rows @ self.above + lower - upper
        of_u[self.kinked] -= cuts @ self.slope
        return of_u, self.by_owner(cuts)


class _Point(NamedTuple):
    u: Floats
    theta: Floats
    slack: Floats
    dual: Floats
    equality_dual: Floats


class _Newton:
    """Newton's equations at a point, factorized with θ eliminated."""

    def __init__(self, model: Model, point: _Point, sides: Floats) -> None:
        self._model = model
        self._point = point
        self._ratio = point.dual / point.slack
        of_u, of_theta = model.columns(point.dual)
        self.primal = point.slack + sides - model.rows(point.u, point.theta)
        self.equality = model.target - model.equal @ point.u
        self.dual = model.cost - of_u - point.equality_dual @ model.equal
        self._theta_dual = model.probabilities - of_theta

    def _curvature(self, ratios: Floats, n_jobs: int) -> Floats:
        """Centring each θ's cuts first keeps the subtraction out of the product, where it cancels."""
        model = self._model
        roots = np.sqrt(ratios)
        if sparse.issparse(model.slope):
            centred = sparse.diags_array(roots) @ (self._mean[model.owner] - model.slope)
            return (centred.T @ centred).toarray()

        step = max(_CHUNK, len(model.kinked))  # so that the products take no more room than the cuts

        @np.errstate(all="ignore")
        def part(start: int) -> Floats:
            some = slice(start, start + step)
            centred = self._mean[model.owner[some]]
            centred -= model.slope[some]
            centred *= roots[some, None]
            return centred.T @ centred

        threads = n_jobs if model.slope.size > _THREADED else 1
        return sum(at_once(part, range(0, len(roots), step), threads), np.zeros((len(model.kinked),) * 2))

    def factorize(self, n_jobs: int) -> bool:
        model = self._model
        n = len(self._model.cost)
        cuts, rows, lower, upper = model.split(self._ratio)
        self._total = model.by_owner(cuts)
        model.averaging.data = cuts / self._total[model.owner]
        self._mean = model.averaging @ model.slope
        system = np.zeros((n + len(model.target),) * 2)
        system[:n, :n] = (model.above.T * rows) @ model.above
        system[np.ix_(model.kinked, model.kinked)] += self._curvature(cuts, n_jobs)
        system[n:, :n] = model.equal
        system[:n, n:] = model.equal.T
        # The tiny terms keep dependent equalities and flat directions from making it singular.
        diagonal = (system.diagonal()[:n] + lower + upper) * (1 + _PRIMAL_REGULARIZATION)
        np.fill_diagonal(
            system, np.append(diagonal, np.full(len(model.target), -_DUAL_REGULARIZATION / diagonal.max()))
        )
        *self._factors, failure = lapack.dgetrf(system.T, overwrite_a=True)
        return not failure

    def step(self, complementarity: Floats) -> tuple[_Point, float, float]:
        """The step that changes `slack * dual` by this much, and how far its primal and dual parts can go."""
        model = self._model
        point = self._point
        n = len(self._model.cost)
        of_u, of_theta = model.columns(complementarity / point.slack + self._ratio * self.primal)
        of_u = of_u - self.dual
        of_theta = of_theta - self._theta_dual
        of_u[model.kinked] += of_theta @ self._mean
        solution = lapack.dgetrs(*self._factors, np.append(of_u, self.equality))[0]
        u = solution[:n]
        theta = of_theta / self._total + self._mean @ u[model.kinked]
        slack = model.rows(u, theta) - self.primal
        dual = (complementarity - point.dual * slack) / point.slack
        primal_room, dual_room = (
            -1 / min(fall.min(), -_TINY) for fall in (slack / point.slack, dual / point.dual)
        )
        return _Point(u, theta, slack, dual, -solution[n:]), primal_room, dual_room


def _start(model: Model, sides: Floats) -> tuple[_Point, Floats]:
    """A well-centred point, and each inequality's share of the duality gap along the path from it."""
    u = (model.lower + model.upper) / 2
    cuts = len(model.level)
    even = (model.probabilities / model.by_owner(np.ones(cuts)))[model.owner]
    spread = max(
        0.3 * abs(model.cost).sum(), 0.3 * even @ np.sqrt((model.slope * model.slope).sum(axis=1)), _TINY
    )
    heights = model.level + model.slope @ u[model.kinked] + spread
    theta = maxima(model.owner, heights, len(model.probabilities), -np.inf)
    slack = model.rows(u, theta) - sides
    slack[cuts:] = np.maximum(slack[cuts:], 0.5)
    share = np.append(even, np.full(len(slack) - cuts, 1 / (len(slack) - cuts)))
    return _Point(u, theta, slack, spread * share / slack, np.zeros(len(model.target))), share / share.sum()


@np.errstate(all="ignore")
def minimize(
    model: Model, absolute: float, share_of_descent: float, feasibility: float, n_jobs: int
) -> tuple[Floats, Floats] | None:
    """Mehrotra's method. Returns `u` and the cuts' multipliers, or None if it does not converge.

    It stops once the duality gap is below `absolute` or below that share of the fall from zero.
    """
    sides = np.concatenate([model.level, model.floor, model.lower, -model.upper])
    point, share = _start(model, sides)
    cuts = len(model.level)
    first_gap = point.slack @ point.dual
    for _ in range(_MAX_ITERATIONS):
        newton = _Newton(model, point, sides)
        gap = point.slack @ point.dual
        descent = -float(model.cost @ point.u + model.probabilities @ point.theta)
        missed = max(abs(newton.primal[cuts:]).max(), abs(newton.equality).max(initial=0))
        if missed < feasibility and gap + abs(newton.dual).sum() < max(absolute, share_of_descent * descent):
            return point.u, point.dual[:cuts]
        if not (gap < 1e9 * first_gap and newton.factorize(n_jobs)):
            break
        step, primal, dual = newton.step(-point.slack * point.dual)
        primal = min(primal, 1.0)
        dual = min(dual, 1.0)
        centring = ((point.slack + primal * step.slack) @ (point.dual + dual * step.dual) / gap) ** 2
        curvature = step.slack * step.dual * min(1.0, 4 * primal * dual)
        step, primal, dual = newton.step(centring * gap * share - point.slack * point.dual - curvature)
        lengths = [min(_TO_BOUNDARY * primal, 1.0)] * 3 + [min(_TO_BOUNDARY * dual, 1.0)] * 2
        point = _Point(
            *(now + length * change for now, length, change in zip(point, lengths, step, strict=True))
        )
    return None
