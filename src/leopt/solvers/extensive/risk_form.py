"""The extensive form under a risk measure.

Each scenario's total cost gets a variable, and the measure's linear pieces are rows over those. A measure
with too many pieces to list gets them in rounds, as the answers call for them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from leopt.backends.highs import USUAL_CAUSE, Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.solve_program import solve_program
from leopt.core import Cone, Floats, Integers, Risk, SolverError, TailRisk
from leopt.core.program import Answer, Program, boost, extensive_form, recourse_size, relative_gap
from leopt.core.risk.costs import Reweighting
from leopt.solvers.evaluate import first_costs, recourse_of
from leopt.solvers.gate.diagnosis import RAY_TOLERANCE, rays
from leopt.solvers.instance import Instance, NoOptimumError, Settings, listed
from leopt.solvers.method import Result, StalledError

_MAX_ROUNDS = 200  # it only ends a cycle on rounding errors
_MIN_RISE = 1e-11  # of its value, by which a new piece must raise the model to be more than rounding
_SMALL_RECOURSE = 500  # up to which one cone on Clarabel beats rounds on HiGHS
_Pieces = tuple[Integers, Reweighting]
"""Some scenarios, and a reweighting of which only their pieces count."""


class RiskForm:
    """Its columns are the extensive form's, then the scenarios' totals, then the measure's own."""

    def __init__(
        self,
        instance: Instance,
        risk: Risk,
        settings: Settings,
        coupled: Program | None = None,
        **options: Any,
    ) -> None:
        self._instance = instance
        self._risk = risk
        self._settings = settings
        self._options = options
        self._neutral = coupled or extensive_form(instance.problem, instance.outcomes, instance.weights)
        self._is_coupled = coupled is not None
        self._totals = len(self._neutral.cost) + 1 + np.arange(len(instance))
        self._boost = boost(len(instance))
        self._duals = risk.duals(instance.distances)
        self._pieces = [(np.arange(len(instance)), piece) for piece in risk.extremes(len(instance))]
        self._best = Result("optimal")

    def solve(self) -> Result:
        neutral = self._neutral
        is_small = recourse_size(self._instance.problem) <= _SMALL_RECOURSE
        radius = self._risk.cone_radius
        if radius is not None and not neutral.integer.any() and (is_small or neutral.cones):
            with suppress(SolverError):  # linear pieces are slower, but less easily upset
                program = self._with_cone(radius)
                answer = solve_program(program, self._settings.tolerance / 2, self._settings.deadline)
                if self._consider(answer, program)[0]:
                    return self._best
        return self._in_rounds()

    def _with_totals(self, share: float, price: Floats) -> Program:
        """A total may exceed its scenario's cost, which no measure rewards. The certain part stands once."""
        problem = self._instance.problem
        outcomes = self._instance.outcomes
        neutral = self._neutral
        first = problem.first.cost
        count = len(outcomes)
        certain = len(neutral.cost)
        uncertain = np.unique(first.slot)
        fixed = np.setdiff1d(np.arange(len(first)), uncertain)
        own = len(first) + np.arange(count * len(problem.second.cost)).reshape(count, -1)
        columns = np.column_stack(
            [self._totals, np.full(count, certain), np.tile(uncertain, (count, 1)), own]
        )
        ones = np.ones(count)
        values = np.column_stack(
            [ones, -ones, -first.take(uncertain).at(outcomes), -problem.second.cost.at(outcomes)]
        )
        scaled = replace(
            neutral, cost=self._boost * share * neutral.cost, offset=self._boost * share * neutral.offset
        )
        return (
            scaled.with_columns(self._boost * np.append(0.0, price))
            .with_rows(np.append(fixed, certain)[None], np.append(-first.base[fixed], 1.0)[None], np.zeros(1))
            .with_rows(columns, values, problem.offset.at(outcomes)[:, 0])
        )

    def _with_cone(self, radius: float) -> Program:
        """The totals' mean plus `sqrt(radius)` times their distance from the nearest constant."""
        weights = self._instance.weights
        totals = self._totals
        program = self._with_totals(0.0, weights).with_columns(np.array([0, self._boost * math.sqrt(radius)]))
        centre = totals[-1] + 1
        start = len(program.row_lower)
        columns = np.column_stack([np.append(centre + 1, totals), np.full(len(totals) + 1, centre)])
        values = np.vstack([[1.0, 0.0], np.outer(np.sqrt(weights), [1, -1])])
        cone = Cone("second_order", start + np.arange(len(columns)))
        return replace(
            program.with_rows(columns, values, np.zeros(len(columns))), cones=(*program.cones, cone)
        )

    def _with_pieces(self, program: Program, pieces: Iterable[_Pieces]) -> Program:
        duals = self._totals[-1] + 1 + np.arange(len(self._duals))
        units = self._units
        highest = self._totals + len(self._totals) + len(duals)
        for rows, piece in pieces:
            columns = [highest[rows], self._totals[piece.target[rows]], np.tile(duals, (len(rows), 1))]
            values = [np.ones(len(rows)), -piece.factor[rows], -piece.slope[rows] * units]
            program = program.with_rows(np.column_stack(columns), np.column_stack(values), piece.level[rows])
        return program

    @property
    def _units(self) -> Floats:
        return np.array([dual.unit for dual in self._duals])

    def _linear(self) -> Program:
        weights = self._instance.weights
        risk = self._risk
        price, lower, _ = np.reshape(self._duals, (-1, 3)).T
        program = (
            self._with_totals(risk.mean_share, 0 * weights)
            .with_columns(self._boost * price * self._units, lower)
            .with_columns(self._boost * weights)
        )
        return self._with_pieces(program, self._pieces)

    def _in_rounds(self) -> Result:
        settings = self._settings
        program = self._linear()
        highs = None
        is_complete = isinstance(self._risk, TailRisk)
        tolerance = settings.tolerance / 2
        is_bounded = False
        for _ in range(_MAX_ROUNDS):
            if program.cones or program.integer.any():
                answer = solve_program(program, tolerance, settings.deadline)
            else:
                highs = highs or Highs(program, **self._options)
                answer = solve_loaded(highs, program, tolerance, settings.deadline)
            if answer.status == "unbounded" and not (is_complete or is_bounded):
                self._pieces = self._pieces_against_rays()
                is_bounded = True
                program = self._linear()
                highs = None
                continue
            is_done, costs = self._consider(answer, program)
            if is_done:
                return self._best
            pieces = [] if answer.z is None or costs is None else self._violated(answer.z, costs)
            if not pieces:
                break
            rows = len(program.row_lower)
            entries = len(program.row)
            self._pieces += pieces
            program = self._with_pieces(program, pieces)
            if highs:
                start = np.searchsorted(program.row[entries:], np.arange(rows, len(program.row_lower) + 1))
                highs.add_rows(
                    start, program.column[entries:], program.value[entries:], program.row_lower[rows:]
                )
        failure = SolverError(f"The extensive form could not prove its risk value. {USUAL_CAUSE}")
        raise StalledError(self._best, failure)

    def _pieces_against_rays(self) -> list[_Pieces]:
        """Pieces that close every direction of endless gain which the whole measure closes."""
        form = RiskForm(rays(self._instance), self._risk, replace(self._settings, tolerance=RAY_TOLERANCE))
        if form._in_rounds().objective < -RAY_TOLERANCE:
            raise NoOptimumError
        return form._pieces

    def _violated(self, z: Floats, values: Floats) -> list[_Pieces]:
        """The pieces that the answer misses, and those that are highest at its decision's true costs."""
        instance = self._instance
        risk = self._risk
        count = len(self._totals)
        own = z[self._totals[-1] + 1 :]
        assumed = instance.costs(z[self._totals])
        duals = own[:-count] * self._units
        highest = own[-count:]
        candidates = [
            risk.reweight(assumed, duals),
            risk.best(assumed)[1],
            risk.best(instance.costs(values))[1],
        ]
        found: list[_Pieces] = []
        for piece in candidates:
            level = piece.at(assumed.values, duals)
            is_new = level > highest + _MIN_RISE * (1 + abs(level))
            for _, other in found:
                is_new &= (piece.target != other.target) | (piece.factor != other.factor)
            found += [(np.flatnonzero(is_new), piece)] if is_new.any() else []
        return found

    def _responses(self, answer: Answer) -> tuple[Floats, Floats]:
        """Each scenario's second stage and total cost at the answer's decision."""
        instance = self._instance
        problem = instance.problem
        assert answer.z is not None
        x, rest = np.split(answer.z, [len(problem.first.cost)])
        prices = problem.second.cost.at(instance.outcomes)
        points = rest[: prices.size].reshape(prices.shape).copy()
        costs = (prices * points).sum(axis=1)
        # A scenario that the measure gives no weight has a feasible second stage here, but not its best.
        if not self._is_coupled and answer.status == "optimal":
            settings = replace(self._settings, warm_start=None)
            with suppress(TimeoutError):
                for block, answers in recourse_of(instance, settings).sweep(x[None], settings, points=True):
                    least = answers.costs()
                    if (least == -math.inf).any():
                        raise NoOptimumError
                    is_better = least < costs[block]
                    points[block][is_better] = answers.point[is_better]
                    costs[block][is_better] = least[is_better]
        return points, costs + first_costs(problem, instance.outcomes, x[None])

    def _consider(self, answer: Answer, program: Program) -> tuple[bool, Floats | None]:
        """Take the answer's bound and decision. Returns whether to stop, and the decision's costs."""
        if answer.status == "infeasible" or answer.status == "unbounded":
            raise NoOptimumError(is_unbounded=answer.status == "unbounded")
        instance = self._instance
        best = self._best
        costs = None
        gross = 0.0
        if answer.z is not None:
            points, costs = self._responses(answer)
            objective = instance.objective(costs)
            if objective < best.objective:
                is_rough = (
                    answer.status != "optimal" and instance.problem.second.is_linear and not self._is_coupled
                )
                x = answer.z[: len(instance.problem.first.cost)]
                best = replace(best, x=x, objective=objective, responses=None if is_rough else listed(points))
            terms = self._neutral.gross(answer.z[: len(self._neutral.cost)])
            gross = max(terms, program.gross(answer.z) / self._boost)
        if self._is_coupled and answer.duals is not None:
            best = replace(best, duals=answer.duals[: len(self._neutral.row_lower)] / self._boost)
        bound = max(best.bound, answer.bound / self._boost)
        gap = relative_gap(best.objective, bound, gross)
        iterations = best.iterations + answer.iterations
        self._best = replace(best, status=answer.status, bound=bound, gap=gap, iterations=iterations)
        return answer.status != "optimal" or gap <= self._settings.tolerance, costs
