"""Solve second stages, and write their duals as lower bounds that hold for every decision and outcome.

With the rows' negated activities as further variables, a second stage is `[W I] z = -T x` within bounds.
Duals `π` give it the bound `Σ reduced[j] bound[j] - π T x`, where a reduced cost's sign picks the bound.
With uncertain costs a basis makes `π` affine in them, and holds wherever no reduced cost changes sign.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from leopt.core import Affine, AffineMatrix, Floats, Integers, Problem, SolverError, sums
from leopt.core.program import STRICT_FEASIBILITY
from leopt.solvers.recourse import Answers, Oracle
from leopt.solvers.recourse.kernel.state import AT_UPPER, BASIC, FREE, Sides

_NOISE = 1e-9  # of its terms, below which a number is rounding
_MAX_REDUCED_COSTS = 2**21  # in one call of `duals`
NO_BASIS = "Stochastic Decomposition found no sound basis for a second stage. Try method='lshaped'."


class Duals(NamedTuple):
    """Lower bounds, each on one component's cost. `ψ` is a one, followed by ξ standardized.

    With `φ` for the one and the entries that reach costs, dual `v` gives `φ level[v] ψ + φ slope[v] t`.
    There `t` is the decision, followed by each uncertain term of `T x`: a variable times an entry of `ψ`.
    """

    component: Integers
    level: Floats
    slope: Floats
    condition: Floats
    """Rows `c`, sorted by `owner`. A dual holds only where `c φ >= 0` for all of its own."""
    owner: Integers


class Solved(NamedTuple):
    answers: Answers
    """With one slope for each row, which is `-π`."""
    bases: Sides


def _affine_matrix(vector: Affine, centre: Floats, spread: Floats) -> sparse.csr_array:
    """The matrix that takes `ψ` to the vector. An absent bound is zero."""
    at_centre = vector.at(centre)
    each = np.arange(len(vector))
    values = np.append(
        np.where(np.isfinite(at_centre), at_centre, 0.0), vector.coefficient * spread[vector.entry]
    )
    places = np.append(each, vector.slot), np.append(0 * each, 1 + vector.entry)
    return sparse.csr_array((values, places), (len(vector), 1 + len(centre)))


class Subproblems:
    def __init__(self, problem: Problem, pilot: Floats) -> None:
        centre = pilot.mean(axis=0)
        spread = pilot.std(axis=0)
        spread = self._spread = np.where(
            spread > _NOISE * abs(centre), spread, np.where(centre, abs(centre), 1.0)
        )
        stage = problem.second
        technology = problem.technology
        m, n = stage.matrix.shape
        self._technology = technology
        self.centre = centre
        # Taking the tender `T x` as the decision makes the kernel's slopes the duals themselves.
        identity = AffineMatrix((m, m), np.arange(m), np.arange(m), Affine(np.ones(m)))
        self._oracle = Oracle(replace(problem, technology=identity), "kernel", STRICT_FEASIBILITY)
        parts = self._oracle.components
        self.components = parts.count
        self._of_row = parts.of_row
        self._of_variable = np.append(parts.of_column, parts.of_row)
        self._link_of_row = parts.link_of_coefficient
        self._place_in_basis = np.argsort(np.argsort(self._of_variable, kind="stable"))

        recourse = sparse.csc_array(
            (stage.matrix.values.base, (stage.matrix.row, stage.matrix.column)), (m, n)
        )
        self._matrix = sparse.hstack([recourse, sparse.eye_array(m)], "csc")
        self._transpose = self._matrix.T
        self._sizes = abs(self._matrix.T)
        self.cost_features = np.append(0, 1 + np.unique(stage.cost.entry))
        cost = _affine_matrix(Affine.join([stage.cost, Affine(np.zeros(m))]), centre, spread)
        self._cost = cost[:, self.cost_features].toarray()
        limits = [stage.lower, stage.row_upper.times(-1.0), stage.upper, stage.row_lower.times(-1.0)]
        self._is_absent = np.isinf(Affine.join(limits).base).reshape(2, -1)
        bounds = _affine_matrix(Affine.join(limits), centre, spread)
        self._is_fixed = (abs(bounds[: n + m] - bounds[n + m :]).sum(axis=1) == 0) & ~self._is_absent.any(
            axis=0
        )
        self._bounds = bounds.T.tocsr()

        terms = technology.values
        variables = technology.shape[1]
        self.variables = variables
        entries, entry_of_term = np.unique(terms.entry, return_inverse=True)
        self.technology_features = np.append(0, 1 + entries)
        self.term_variable = np.append(np.arange(variables), technology.column[terms.slot])
        self.term_feature = np.append(np.zeros(variables, np.int64), 1 + entry_of_term)
        places = (
            np.append(technology.column, variables + np.arange(len(terms.slot))),
            np.append(technology.row, technology.row[terms.slot]),
        )
        coefficients = -np.append(terms.at(centre), terms.coefficient * spread[terms.entry])
        self._slopes = sparse.csr_array((coefficients, places), (len(self.term_variable), m))
        self.duals_at_once = max(_MAX_REDUCED_COSTS // max(self._cost.size, 1), 1)
        self._salt = np.random.default_rng(0).uniform(1, 2, n + m)

    @property
    def has_uncertain_costs(self) -> bool:
        return len(self.cost_features) > 1

    def points(self, outcomes: Floats) -> Floats:
        """`ψ` for each outcome."""
        return np.hstack([np.ones((len(outcomes), 1)), (outcomes - self.centre) / self._spread])

    def _tender(self, outcomes: Floats, x: Floats) -> Floats:
        technology = self._technology
        values = technology.values.at(outcomes) if technology.values.is_uncertain else technology.values.base
        return np.atleast_2d(sums(technology.row, values * x[technology.column], technology.shape[0]))

    def open_at(self, x: Floats) -> None:
        """Start later solves from the basis of the mean outcome at `x`."""
        if self._oracle.kernel:
            self._oracle.kernel.open_at(self.centre[None], self._tender(self.centre[None], x))

    def solve(self, outcomes: Floats, x: Floats, deadline: float, start: Solved | None = None) -> Solved:
        assert self._oracle.kernel
        bases = (
            np.tile(self._oracle.kernel.opening, (len(outcomes), 1)) if start is None else start.bases.copy()
        )
        answers = self._oracle.solve(outcomes, self._tender(outcomes, x), bases, deadline)
        return Solved(answers._replace(slope=answers.slope[:, self._link_of_row]), bases)

    def keys(self, solved: Solved) -> Floats:
        """For each outcome and component, a number that tells different duals apart."""
        if self.has_uncertain_costs:
            return sums(
                self._of_variable, solved.bases[:, self._place_in_basis] * self._salt, self.components
            )
        totals = sums(self._of_row, solved.answers.slope * self._salt[: len(self._of_row)], self.components)
        fraction, exponent = np.frexp(totals)
        return np.ldexp(fraction.round(10), exponent)

    def duals(self, solved: Solved, row: Integers, component: Integers) -> Duals:
        """Of these components of these outcomes."""
        if self.has_uncertain_costs:
            sides = solved.bases[:, self._place_in_basis]
            prices = {r: self._prices_of_basis(sides[r]) for r in set(row.tolist())}
            price = np.stack([prices[r] for r in row], axis=2)
        else:
            price = -solved.answers.slope[row].T[:, None]
        price = price * (self._of_row[:, None] == component)[:, None]
        flat = price.reshape(len(price), price.shape[1] * len(row))
        cost = self._cost[:, :, None] * (self._of_variable[:, None] == component)[:, None]
        reduced = cost - (self._transpose @ flat).reshape(cost.shape)
        noise = _NOISE * (1 + abs(cost) + (self._sizes @ abs(flat)).reshape(cost.shape))
        reduced[abs(reduced) <= noise] = 0.0
        if self.has_uncertain_costs:
            at_upper = sides[row].T == AT_UPPER
            condition, owner = self._conditions(reduced, noise[:, 0], sides[row].T)
        else:
            at_upper = reduced[:, 0] < 0
            condition = np.zeros((0, 1))
            owner = np.zeros(0, np.int64)
        by_bound = np.vstack([reduced * ~at_upper[:, None], reduced * at_upper[:, None]])
        level = self._bounds @ by_bound.reshape(len(by_bound), flat.shape[1])
        level, slope = (part.reshape(len(part), *price.shape[1:]).T for part in (level, self._slopes @ flat))
        return Duals(component, level, slope, condition, owner)

    def _prices_of_basis(self, sides: Sides) -> Floats:
        basic = np.flatnonzero(sides == BASIC)
        try:
            return splu(self._matrix[:, basic]).solve(self._cost[basic], "T")
        except (RuntimeError, ValueError):
            raise SolverError(NO_BASIS) from None

    def _conditions(self, reduced: Floats, noise: Floats, sides: Sides) -> tuple[Floats, Integers]:
        """A variable at a bound needs a reduced cost of that side's sign, and a free one needs both signs."""
        can_fail = reduced[:, 1:].any(axis=1) & ~self._is_fixed[:, None]
        owner, variable, at_upper = np.nonzero(
            np.stack([(can_fail & (sides != AT_UPPER)).T, (can_fail & np.isin(sides, (AT_UPPER, FREE))).T], 2)
        )
        condition = reduced[variable, :, owner] * np.where(at_upper, -1.0, 1.0)[:, None]
        condition[:, 0] += 10 * noise[variable, owner]
        return condition, owner
