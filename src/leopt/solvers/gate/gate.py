"""The gate that every method's result passes: it keeps the best decision, and the bounds that stand.

A method's objective is only a claim. Its decision is scored afresh on the user's own data, and a bound that
any scored decision beats is thrown out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leopt.backends.optimality import PrimalDual
from leopt.backends.solve_program import solve_program
from leopt.core import Floats
from leopt.core.program import Program, finer, first_stage, magnitude
from leopt.solvers.gate.responses import Score, Scorer, best_responses
from leopt.solvers.instance import Instance, Responses, Settings

_SHARE = 0.1  # of the tolerance, by which a score may be off
_ZERO = 1e-8  # in scaled units, where a middling term is some thousands
_MAX_BLUR = 1e-4  # of the objective, that rounding may hide from a proof. A penalty of 1e9 hides about 1e-6.


class Gate:
    """Decisions, objectives and bounds are in the units of `instance`, and leave out its constant."""

    def __init__(self, instance: Instance, tolerance: float) -> None:
        self.instance = instance
        self._tolerance = tolerance
        self._scorer = Scorer(instance)
        self._first = first_stage(instance.problem, instance.mean)
        self._bounds: list[float] = []
        self.x: Floats | None = None
        self.score = Score(math.inf)
        self._is_scored = True

    def magnitude(self, score: Score) -> float:
        """What a gap is relative to: the objective with or without its constant, whichever is less.

        Only where that is zero, or where cones keep it from being exact, does the size of its terms count.
        """
        net = self.instance.net(score.objective)
        problem = self.instance.problem
        is_exact = net > _ZERO and not (problem.first.cones or problem.second.cones)
        return net if is_exact else magnitude(net, score.ordinary)

    def _excess(self, above: float, below: float) -> float:
        """Beyond rounding, and relative to the best score."""
        return max(above - below - self.score.rounding - _ZERO / 100, 0.0) / self.magnitude(self.score)

    def _is_above(self, bound: float, objective: float) -> bool:
        return self._excess(bound, objective) > max(self._tolerance / 2, 1e-8)

    @property
    def bound(self) -> float:
        standing = [
            bound
            for bound in self._bounds
            if self.x is None or not self._is_above(bound, self.score.objective)
        ]
        return min(max(standing, default=-math.inf), self.score.objective)

    @property
    def gap(self) -> float:
        if self.x is None:
            return math.inf
        blur = self.score.rounding / self.magnitude(self.score)
        is_blurred = blur > _MAX_BLUR and self.instance.net(self.score.objective) > _ZERO
        return self._excess(self.score.objective, self.bound) + blur * is_blurred

    @property
    def is_proved(self) -> bool:
        return self._is_scored and self.gap <= self._tolerance

    def is_beaten_by(self, score: Score) -> bool:
        """Whether this score shows the bound to be false."""
        return math.isfinite(score.objective) and self._is_above(self.bound, score.objective)

    def claim(self, bound: float) -> None:
        self._bounds.append(bound)

    def keep(self, x: Floats, score: Score) -> None:
        if math.isfinite(score.objective) and (
            score.objective + score.rounding < self.score.objective + self.score.rounding
        ):
            self.x = x
            self.score = score
            self._is_scored = True

    def keep_unscored(self, x: Floats, objective: float) -> None:
        """With no time left to score it, take a method's own evaluation. That proves nothing."""
        if objective < self.score.objective and self._as_written().admits(x):
            self.keep(x, Score(objective))
            self._is_scored = False

    def scored(
        self,
        x: Floats,
        settings: Settings,
        responses: Responses | None = None,
        expected: float = 0.0,
        solver: Callable[[Instance, Floats], Responses] = best_responses,
    ) -> tuple[Floats, Score]:
        """The decision as it would be returned, and its score. Past the deadline it raises TimeoutError.

        Without `responses`, `solver` finds them. `expected` is about the objective.
        """
        error = _SHARE * self._tolerance * magnitude(self.instance.net(expected), 0.0)
        checked = self._feasible(x, error, settings.deadline)
        if checked is None:
            return x, Score(math.inf)
        responses = responses or solver(self.instance, checked)
        score = self._scorer.score(checked, responses, error, settings)
        if math.isfinite(score.objective) and 10 * self.magnitude(score) < abs(self.instance.net(expected)):
            return self.scored(x, settings, responses, score.objective)
        return checked, score

    def _feasible(self, x: Floats, error: float, deadline: float) -> Floats | None:
        """Within its bounds, whole, and with sound auxiliary variables. None if it breaks a constraint."""
        first = self._first
        if not np.isfinite(x).all():
            return None
        x = np.minimum(np.maximum(x, first.lower), first.upper)
        x = np.where(first.integer, x.round(), x)
        given = self.instance.problem.decisions.size
        if given < len(x):
            missed = PrimalDual(first, x, np.zeros(len(first.row_lower))).violations
            missed[first.conic_rows] = 0.0
            if missed.sum() * self.instance.steepest_cost > error or not first.admits(x):
                held = first.fixing(slice(given), x[:given])
                best = solve_program(held, finer(self._tolerance), deadline).finished().z
                x = x if best is None else best
        return x if self._as_written().admits(x) else None

    def _as_written(self) -> Program:
        """The first stage with the far limits that scaling dropped."""
        first = self.instance.original.first
        scaling = self.instance.scaling
        rows = scaling.rows[: len(first.row_lower)]
        units = scaling.columns[: len(first.cost)]
        return replace(
            self._first,
            lower=first.lower.base / units,
            upper=first.upper.base / units,
            row_lower=first.row_lower.base * rows,
            row_upper=first.row_upper.base * rows,
        )
