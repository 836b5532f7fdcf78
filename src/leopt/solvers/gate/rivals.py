"""Decisions that take no stochastic program to find: something to return early, and a check on a bound."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, SolverError
from leopt.core.program import Program, extensive_form, first_stage
from leopt.solvers.chance.method import responses_under_chance
from leopt.solvers.gate.gate import Gate
from leopt.solvers.gate.responses import Score, best_responses, rough_responses
from leopt.solvers.initial_point import MEAN_VALUE_TOLERANCE
from leopt.solvers.instance import Settings, WarmStart

_SHARE = 0.25  # of the time that is left, for improving on a first decision
_ROUGH = 0.01
_MAX_SCENARIOS = 200  # that join the mean one
_MAX_NEIGHBOURS = 8


class Rivals:
    def __init__(self, gate: Gate, warm_start: WarmStart | None) -> None:
        self._gate = gate
        self._instance = instance = gate.instance
        self._width = len(instance.problem.first.cost)
        self.mean_value_decision: Floats | None = None
        """The optimum of the mean scenario, once that has been solved exactly."""
        self._start = warm_start.start if warm_start and warm_start.is_guess else None
        self.start_fails_in: str | None = None
        """The name of a scenario in which the user's start proved infeasible."""

    def try_start(self, settings: Settings) -> None:
        """Give the gate the user's start, unless it has had it. Only Ctrl-C is raised."""
        if self._start is None:
            return
        x = self._start / self._instance.scaling.columns[: self._width]
        solver = responses_under_chance if self._instance.problem.chance else best_responses
        with suppress(TimeoutError, SolverError):
            x, score = self._gate.scored(x, settings, solver=solver)
            self._gate.keep(x, score)
            self._start = None
            if score.objective == math.inf and score.failing is not None:
                self.start_fails_in = self._instance.name(score.failing)

    def find_any(self, settings: Settings) -> None:
        """Give the gate a decision, if an easy one is feasible. Only Ctrl-C is raised."""
        gate = self._gate
        self.try_start(_with_share(settings, 2 * _SHARE))
        has_integer_recourse = self._instance.problem.second.integer.any()
        with suppress(TimeoutError, SolverError):
            own = _with_share(settings, 2 * _SHARE if has_integer_recourse else 1.0)
            if gate.x is None and (x := self._idle_decision(_with_share(own, _SHARE))) is not None:
                gate.keep(*self._scored(x, own))
        with suppress(TimeoutError, SolverError):
            self._cover_scenarios(_with_share(settings, 2 * _SHARE if gate.x is None else _SHARE))

    def challenge(self, settings: Settings) -> None:
        """A rival is kept only if it refutes the bound, so no true result depends on the time they get."""
        gate = self._gate
        for x in self._challengers(settings):
            x, score = self._scored(x, settings)
            if gate.is_beaten_by(score):
                gate.keep(x, score)
                return

    def _challengers(self, settings: Settings) -> Iterator[Floats]:
        problem = self._instance.problem
        best = self._gate.x
        assert best is not None
        yield best  # with second stages from another solver
        for x in (self._optimum_of([], settings), self._idle_decision(settings)):
            if x is not None and not np.array_equal(x, best):
                yield x
        for j in np.flatnonzero(problem.first.integer)[:_MAX_NEIGHBOURS]:
            step = -1.0 if best[j] > problem.first.lower.base[j] else 1.0
            yield best + step * (np.arange(len(best)) == j)

    def _scored(self, x: Floats, settings: Settings) -> tuple[Floats, Score]:
        gate = self._gate
        expected = 0.0 if gate.x is None else gate.score.objective
        return gate.scored(x, settings, expected=expected, solver=rough_responses)

    def _solved(self, program: Program, settings: Settings) -> Floats | None:
        """An integer program gets half of the time, and gives what it has by then."""
        is_rough = program.integer.any()
        deadline = _with_share(settings, 0.5 if is_rough else 1.0).deadline
        answer = solve_program(program, _ROUGH if is_rough else MEAN_VALUE_TOLERANCE, deadline)
        z = answer.z if answer.status == "limit" and is_rough else answer.finished().z
        return None if z is None else z[: self._width]

    def _idle_decision(self, settings: Settings) -> Floats | None:
        """Do nothing or, if the first stage forbids that, anything that it allows."""
        first = first_stage(self._instance.problem, self._instance.mean)
        nothing = np.clip(0.0, first.lower, first.upper)
        if first.admits(nothing):
            return nothing
        return self._solved(first.without_cost(), settings)

    def _optimum_of(self, scenarios: list[int], settings: Settings) -> Floats | None:
        """The best decision for the mean scenario, of those that are feasible in these others too."""
        instance = self._instance
        outcomes = np.vstack([instance.mean, instance.outcomes[scenarios]])
        return self._solved(extensive_form(instance.problem, outcomes, np.eye(len(outcomes))[0]), settings)

    def _cover_scenarios(self, settings: Settings) -> None:
        """Score the mean-value decision. Each scenario in which it is infeasible joins its program."""
        problem = self._instance.problem
        failed: list[int] = []
        while len(failed) < _MAX_SCENARIOS and (x := self._optimum_of(failed, settings)) is not None:
            if not (failed or problem.has_integers or problem.chance):
                self.mean_value_decision = x
            x, score = self._scored(x, settings)
            self._gate.keep(x, score)
            if score.objective != math.inf or score.failing is None or score.failing in failed:
                return
            failed.append(score.failing)


def _with_share(settings: Settings, share: float) -> Settings:
    now = time.monotonic()
    return replace(settings, deadline=now + share * (settings.deadline - now))
