"""How each row's controls are chosen: by one folded program, by branch and bound, or over a ladder."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import (
    Booleans,
    Decision,
    Floats,
    ModelError,
    Problem,
    Solution,
)
from leopt.core.program import first_stage
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.prescribe.controls.clipping import Clipping, Part
from leopt.prescribe.controls.columns import Controls
from leopt.prescribe.controls.folding import fold, multiplies
from leopt.prescribe.controls.hull import Hull, Ranges, Rows, extent, with_rows
from leopt.prescribe.controls.ladder import Climb, Ladder, refuse_too_many
from leopt.prescribe.controls.region import Region
from leopt.prescribe.controls.response import Forecast, Probe, Response
from leopt.prescribe.projection import projected
from leopt.prescribe.search import Search, Trial
from leopt.prescribe.solving import CACHED_PROBLEMS, Solving


class Choice(NamedTuple):
    """The way to one row's decision."""

    trial: Trial | None
    """The one program that gives it, if there is such."""
    search: Callable[[], Search] | None
    """Otherwise, what finds it."""


class Chooser(Controls):
    """The controls of a fitted planner, with what decides how they are chosen."""

    def __init__(
        self, given: Mapping[Hashable, Any], problem: Problem, history: History, hull: bool, solving: Solving
    ) -> None:
        super().__init__(given, problem, history)
        self.solving = replace(solving, client=None)
        """For a search whose program is asked for, and not its decision."""
        limits = Ranges if self.is_per_series else Hull
        self.hull = limits(self.history) if hull else None
        self.is_sequential = False
        """Whether to finish each row's search before the next row is forecast."""
        self.probe: Probe | None = None
        """Set unless the controls are known to need a ladder."""
        if self.is_known.any() or any(ladder is not None for ladder in self.ladders):
            self.use_ladder("a control is a known parameter or has a list of values")
        else:
            self.probe = Probe(self, problem, limits.spanning(self.history))

    def use_ladder(self, reason: str) -> None:
        refuse_too_many(self, reason)
        self.probe = None

    def with_known(self, solution: Solution, values: Floats | None) -> Solution:
        """The solution of a rung, with the known parameters that it set in its decision."""
        if solution.decision is None or values is None:
            return solution
        vector = np.r_[solution.decision.vector, values[self.is_known]]
        return replace(solution, decision=Decision(self.layout, vector))


class Choices:
    """Builds the choices of rows with this known data.

    Rows with the same known data share their Problem objects, whose set-up the solver can then reuse.
    Unless `may_bend`, a forecast that is not affine after all is an error.
    """

    def __init__(self, controls: Chooser, known: KnownData, may_bend: bool) -> None:
        self._controls = controls
        self._hull = controls.hull
        self._known = known
        self._may_bend = may_bend
        cached = lru_cache(CACHED_PROBLEMS)
        self._problem = cached(known.problem)
        self._folded = cached(self._folded_problem)
        self._fixed = cached(self._fixed_problem)
        self._region = cached(self._allowed)
        self._box = cached(lambda group: self._region(group).box(is_relaxed=True))
        self._ladder = cached(lambda group: Ladder(self._region(group), controls))

    def of_rows(self, forecast: Forecast, table: pd.DataFrame, groups: list[int]) -> Iterator[Choice]:
        """For the decisions of `table`, which have these groups of known data."""
        probe = self._controls.probe
        responses = probe.responses(forecast, table) if probe else None
        for number, group in enumerate(groups):
            rungs = partial(self._rungs, forecast, table, number, group)
            response = next(responses) if responses else None
            if isinstance(response, ModelError) and not self._may_bend:
                raise response
            choice = self._affine(response, group, rungs) if isinstance(response, Response) else None
            yield choice or self._on_ladder(group, rungs)

    def _on_ladder(self, group: int, rungs: Callable[[Floats], list[Trial]]) -> Choice:
        refuse_too_many(self._controls, "the forecast is not a straight line in them")

        def search() -> Search:
            return Climb(self._ladder(0 if self._controls.is_known.all() else group), rungs).search()

        return Choice(trial=None, search=search)

    def _affine(
        self, response: Response, group: int, rungs: Callable[[Floats], list[Trial]]
    ) -> Choice | None:
        """None if the response cannot be folded into the problem."""
        problem = self._problem(group)
        responds = response.responds
        if multiplies(problem, responds):
            return None
        self._check_outcomes(problem, response)
        folded = partial(self._folded, group, responds.tobytes())
        scenarios = response.scenarios
        share = 0.0
        if problem.support is not None and np.isfinite(np.array(problem.support)[:, responds]).any():
            clipping = Clipping(response, *np.array(problem.support)[:, responds])
            whole = self._whole(clipping, response, group)
            if clipping.bends(whole).any():
                risk = self._controls.solving.risk
                if risk and risk.reads_outcomes:  # a band would change its distances
                    return None
                search = partial(self._branch, clipping, whole, group, folded, rungs)
                return Choice(trial=None, search=search)
            scenarios = clipping.scenarios(whole)[0]
            share = clipping.projected(whole)
        ordinary = folded(np.zeros(responds.sum(), bool).tobytes())
        scenarios, others = projected(scenarios, ordinary)
        trial = Trial(ordinary, scenarios, share + others * scenarios.dimension / len(responds))
        return Choice(trial=trial, search=None)

    def _check_outcomes(self, problem: Problem, response: Response) -> None:
        """Over the controls' past range, since the folded problem no longer knows the user's model."""
        if problem.template is None or not response.responds.any():
            return
        history = self._controls.history
        outcomes = np.tile(response.scenarios.values[:, : len(response.responds)], (2, 1))
        outcomes[:, response.responds] += np.vstack(
            extent(response.slopes, history.min(axis=0), history.max(axis=0))
        )
        problem.template.check_outcomes(outcomes.clip(*problem.support) if problem.support else outcomes)

    def _whole(self, clipping: Clipping, response: Response, group: int) -> Part:
        """The hull alone often shows that nothing bends, which spares the solves for the model's limits."""
        least = np.full(response.intercepts.shape, -np.inf)
        most = -least
        if self._hull:
            least, most = self._hull.extent(response.slopes)
        if clipping.bends(clipping.over(least, most)).any() and (box := self._box(group)):
            in_box = extent(response.slopes, *box)
            least = np.maximum(least, in_box[0])
            most = np.minimum(most, in_box[1])
        return clipping.over(least, most)

    def _branch(
        self,
        clipping: Clipping,
        whole: Part,
        group: int,
        folded: Callable[[bytes], Problem],
        rungs: Callable[[Floats], list[Trial]],
    ) -> Search:
        variables = self._controls.variables

        def trial(part: Part) -> Trial:
            scenarios, has_band = clipping.scenarios(part)
            problem = folded(has_band.tobytes())
            if len(part.cuts.lower):
                first = with_rows(problem.first, variables, part.cuts, "part of the controls' range")
                problem = replace(problem, first=first)
            scenarios, others = projected(scenarios, problem)
            share = others * scenarios.dimension / self._problem(group).uncertain.size
            return Trial(problem, scenarios, share + clipping.projected(part))

        tolerance = self._controls.solving.tolerance
        return clipping.search(whole, self._region(group), trial, rungs, variables, tolerance)

    def _folded_problem(self, group: int, responds: bytes, has_band: bytes) -> Problem:
        variables = self._controls.variables
        masks: list[Booleans] = [np.frombuffer(mask, bool) for mask in (responds, has_band)]
        problem = fold(self._problem(group), variables, *masks)
        if self._hull is None:
            return problem
        first = self._hull.restrict(problem.first, variables)
        technology = replace(problem.technology, shape=(problem.technology.shape[0], first.variables.size))
        return replace(problem, first=first, technology=technology)

    def _rungs(
        self, forecast: Forecast, table: pd.DataFrame, number: int, group: int, points: Floats
    ) -> list[Trial]:
        controls = self._controls
        forecasts = forecast(controls.at(controls.rows(table, np.array([number])), points))
        trials = []
        for point, scenarios in zip(points, forecasts, strict=True):
            problem = self._fixed(group, point.tobytes())
            trials.append(Trial(problem, *projected(scenarios, problem), values=point))
        return trials

    def _at(self, group: int, values: Floats) -> Problem:
        """The user's problem, with the known parameters that are controls at these values."""
        problem = self._problem(group)
        known = self._controls.known(values[None], problem.known)
        return problem.given({name: rows[0] for name, rows in known.items()})

    def _fixed_problem(self, group: int, point: bytes) -> Problem:
        values = np.frombuffer(point)
        problem = self._at(group, values)
        is_variable = ~self._controls.is_known
        if not is_variable.any():
            return problem
        variables = self._controls.variables[is_variable]
        fixed = Rows(np.eye(len(variables)), values[is_variable], values[is_variable])
        return replace(problem, first=with_rows(problem.first, variables, fixed, "rung of the ladder"))

    def _allowed(self, group: int) -> Region:
        controls = self._controls
        is_known = controls.is_known
        past = controls.history
        problems = [self._at(group, values) for values in (past.min(axis=0), past.max(axis=0))]
        program, other = (first_stage(problem, np.zeros(problem.uncertain.size)) for problem in problems)
        region = Region.of(program, other, controls.variables, is_known)
        return region.within(self._hull.rows()) if self._hull else region
