"""What an iterate proves, from the program's own coefficients: a bound, and the cost of a feasible point.

Both are sums over the scenarios, so each block works out its share where it is kept. Costs are boosted
throughout, as those of an extensive form are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leopt.backends.optimality import PrimalDual
from leopt.core import Affine, AffineMatrix, Floats, Integers, Layout, Problem
from leopt.core.program import (
    STRICT_FEASIBILITY,
    Program,
    boost,
    extensive_form,
    first_stage,
    magnitude,
    recourse_size,
)
from leopt.solvers.instance import Instance, Responses
from leopt.solvers.method import Result
from leopt.solvers.squares import Squares

_DUST = 1e-4  # in scaled units, where a middling quantity is some hundreds
_CHUNK = 100_000  # rows, columns and coefficients that are checked at once, and stay in the cache


class Share(NamedTuple):
    """What some scenarios add."""

    bound: float
    """With the decision held where it is."""
    slope: Floats
    """Of that bound in the decision,"""
    sizes: Floats
    """and the total size of the slope's terms."""
    objective: float
    """Infinite if a row is missed."""
    gross: float


@dataclass(frozen=True, kw_only=True)
class SecondStages:
    """The `problem` has no squares, and of its first stage only the variables. `weights` are boosted."""

    problem: Problem
    squares: Squares
    outcomes: Floats
    weights: Floats

    def share(self, unknowns: Floats, x: Floats, dust: float) -> tuple[Share, Floats]:
        """And the second stages that it scores, which are on the bounds that they come within `dust` of.

        `unknowns` has each scenario's variables and duals.
        """
        step = max(_CHUNK // recourse_size(self.problem), 1)
        chunks = (slice(start, start + step) for start in range(0, len(unknowns), step))
        shares, points = zip(*(self._share(rows, unknowns[rows], x, dust) for rows in chunks), strict=True)
        return _total(shares), np.vstack(points)

    def _share(self, rows: slice, unknowns: Floats, x: Floats, dust: float) -> tuple[Share, Floats]:
        weights = self.weights[rows]
        width = len(x)
        program = extensive_form(self.problem, self.outcomes[rows], weights).fixing(slice(width), x)
        y, duals = np.split(unknowns, [len(self.squares.stage.cost)], axis=1)
        z = np.append(x, y)
        curvature = np.outer(weights, self.squares.curvature).ravel()
        iterate = _balanced(_iterate(program, z, (weights[:, None] * duals).ravel(), curvature))

        z = np.clip(swept(z, program.lower, program.upper, dust), program.lower, program.upper)
        is_feasible = _admits(program, z, curvature)
        if len(self.squares.rows):
            departures = program.activities(z) - program.row_lower
            z[width:] += self.squares.totals(departures.reshape(len(y), -1)).ravel()
        share = Share(
            bound=_bound(iterate, curvature),
            slope=iterate.reduced_costs(0.0)[:width],
            sizes=iterate.column_sizes[:width].copy(),
            objective=program.objective(z) if is_feasible else math.inf,
            gross=program.gross(z),
        )
        return share, z[width:].reshape(y.shape)


class Proof:
    def __init__(self, instance: Instance, first: Squares, second: Squares) -> None:
        self._instance = instance
        self._squares = first
        self._boost = factor = boost(len(instance))
        program = first_stage(replace(instance.problem, first=first.stage), instance.mean)
        self._first = replace(program, cost=factor * program.cost, offset=factor * program.offset)
        width = len(program.cost)
        nothing = Affine.constant(np.zeros(0))
        variables = replace(
            first.stage,
            cost=Affine.constant(np.zeros(width)),
            constraints=Layout([]),
            matrix=AffineMatrix((0, width)),
            row_lower=nothing,
            row_upper=nothing,
        )
        problem = Problem(variables, second.stage, instance.problem.technology, instance.problem.uncertain)
        self._second_stages = partial(SecondStages, problem=problem, squares=second)

    def second_stages(self, rows: slice) -> SecondStages:
        instance = self._instance
        return self._second_stages(
            outcomes=instance.outcomes[rows], weights=self._boost * instance.weights[rows]
        )

    def checked(
        self,
        unknowns: Floats,
        shares: Callable[[Floats, float], tuple[Sequence[Share], Responses]],
        tolerance: float,
    ) -> Result:
        """The decision if it is feasible, and the bound that the duals prove.

        `unknowns` are the first stage's, and `shares` asks each block for `SecondStages.share`.
        """
        first = self._first
        x, duals = np.split(unknowns, [len(first.cost)])
        x = np.clip(x, first.lower, first.upper)
        tidy = swept(x, first.lower, first.upper)
        dust = abs(tidy - x).max(initial=0.0)
        best = Result("limit")
        # What a decision's dust makes room for is about as fine.
        for point, reach in ((tidy, 4 * dust), (x, 0.0)) if dust else ((x, 0.0),):
            later, responses = shares(point, reach)
            found = self._result(point, self._boost * duals, _total(later), responses)
            best = best if found.x is None and best.x is not None else found
            if best.gap <= tolerance:
                break
        return best

    def _result(self, x: Floats, duals: Floats, later: Share, responses: Responses) -> Result:
        first = self._first
        curvature = self._boost * self._squares.curvature
        # Two rows stand for all later ones: their terms of either sign, so that their sizes are kept too.
        terms = np.array([later.sizes - later.slope, -later.sizes - later.slope]) / 2
        whole = first.with_rows(np.tile(np.arange(len(x)), (2, 1)), terms, terms @ x)
        own = _bound(_iterate(whole, x, np.append(duals, [1.0, 1.0]), curvature), curvature)
        bound = (own + later.bound) / self._boost
        if not (later.objective < math.inf and _admits(first, x, curvature)):
            return Result("limit", bound=bound)
        x = x + self._squares.totals(first.activities(x) - first.row_lower)
        objective = (first.objective(x) + later.objective) / self._boost
        gross = (first.gross(x) + later.gross) / self._boost
        return Result(
            status="limit",
            x=x,
            objective=objective,
            bound=min(bound, objective),
            gap=max(objective - bound, 0.0) / magnitude(self._instance.net(objective), gross),
            responses=responses,
        )


def swept(z: Floats, lower: Floats, upper: Floats, dust: float = _DUST) -> Floats:
    """On the bounds that it nearly touches."""
    return np.select([z - lower <= dust, upper - z <= dust], [lower, upper], z)


def _total(shares: Sequence[Share]) -> Share:
    return Share._make(map(sum, zip(*shares, strict=True)))


def _with_limits(program: Program, rows: Integers, lower: Floats | float, upper: Floats | float) -> Program:
    row_lower = program.row_lower.copy()
    row_upper = program.row_upper.copy()
    row_lower[rows] = lower
    row_upper[rows] = upper
    return replace(program, row_lower=row_lower, row_upper=row_upper)


def _admits(program: Program, z: Floats, curvature: Floats) -> bool:
    """A row with a curvature has a cost in place of limits."""
    return _with_limits(program, np.flatnonzero(curvature), -np.inf, np.inf).admits(z, STRICT_FEASIBILITY)


def _balanced(iterate: PrimalDual) -> PrimalDual:
    """A free variable's reduced cost must vanish for a bound. A row that only limits it pays that."""
    program = iterate.program
    duals = iterate.duals.copy()
    is_free = np.isinf(program.lower) & np.isinf(program.upper)
    if not is_free.any():
        return iterate
    moves = (program.lower < program.upper)[program.column] & (program.value != 0)
    lengths = np.bincount(program.row[moves], minlength=len(duals))
    entries = np.flatnonzero(moves & is_free[program.column] & (lengths[program.row] == 1))
    entries = entries[np.argsort(-abs(duals[program.row[entries]]), kind="stable")]
    columns, dearest = np.unique(program.column[entries], return_index=True)
    entries = entries[dearest]
    duals[program.row[entries]] += iterate.reduced_costs(0.0)[columns] / program.value[entries]
    return PrimalDual.of(program, iterate.z, duals)


def _iterate(program: Program, z: Floats, duals: Floats, curvature: Floats) -> PrimalDual:
    """A square's row is priced as an equation at its centre."""
    squared = np.flatnonzero(curvature)
    centres = program.row_lower[squared]
    return PrimalDual.of(_with_limits(program, squared, centres, centres), z, duals)


def _bound(iterate: PrimalDual, curvature: Floats) -> float:
    """Lagrange's, where a square adds its conjugate. It holds whatever the duals are."""
    squared = np.flatnonzero(curvature)
    return iterate.lagrangian() - float((iterate.duals[squared] ** 2 / curvature[squared]).sum()) / 2
