"""Second stages on the general solvers: for small jobs, integers, cones, and whatever the kernel doubts."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leopt.backends.highs import TIGHT
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Problem, SolverError, Stage, sums
from leopt.core.program import ORDINARY_COST, ORDINARY_QUANTITY, Answer, Program, leeway, recourse_form
from leopt.solvers.recourse.components import INFEASIBLE, UNBOUNDED, Answers, Components
from leopt.solvers.small_programs.solver import SmallPrograms

_TOLERANCE = 1e-7  # a tenth of a solve's usual one
_LINEAR_FEASIBILITY = 1e-9  # which the simplex method reaches, and Clarabel may not
_SMALL_QUANTITY = 16.0  # in scaled units. A variable that is zero in one scenario may not be in the next.
_ROUNDING = 1e-14  # of a row's terms


def _share_a_program(second: Stage, points: bool) -> bool:
    """Whether scenarios are solved together. Under cones only their total is then accurate."""
    return second.is_linear or (points and not second.integer.any())


def _error(answer: Answer) -> float:
    """An interior point's value lies above the optimum by up to this, and a cut must not."""
    return max(answer.objective - answer.bound, 0.0)


class FallbackSolver:
    def __init__(self, problem: Problem, components: Components, feasibility: float) -> None:
        self._problem = problem
        self._components = components
        self._feasibility = feasibility
        self.small_programs = SmallPrograms(0, math.inf)
        """For second stages with integers. Whoever has many of them sets it."""

    def solve(self, outcomes: Floats, decisions: Floats, deadline: float, points: bool) -> Answers:
        """`decisions` has one row for each outcome, or one for all."""
        if len(outcomes) == 1 or _share_a_program(self._problem.second, points):
            answers = self._together(outcomes, decisions, deadline, points)
            if answers is not None:
                return answers
        each = np.broadcast_to(decisions, (len(outcomes), decisions.shape[1]))
        parts = []
        near = None
        for xi, x in zip(outcomes, each, strict=True):
            alone = self._together(xi[None], x[None], deadline, True, near)
            assert alone is not None
            parts.append(alone if points else alone._replace(point=alone.point[:, :0]))
            if not alone.status.any():  # Clarabel would otherwise need a first solve to find the scale
                near = np.where(abs(alone.point[0]) < _SMALL_QUANTITY, _SMALL_QUANTITY, alone.point[0])
        return Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def _solved(self, program: Program, deadline: float, near: Floats | None = None) -> Answer:
        tolerance = _TOLERANCE
        if program.integer.any():  # a penalty's terms may cancel against a constant that is not here
            tolerance *= ORDINARY_COST / abs(program.cost).max(initial=ORDINARY_COST)
            if answer := self.small_programs.searched(program, _TOLERANCE):
                return answer
        options = {} if program.integer.any() else TIGHT
        feasibility = self._feasibility
        if self._problem.second.is_linear:
            feasibility = min(feasibility, _LINEAR_FEASIBILITY)
        return solve_program(program, tolerance, deadline, near, feasibility, **options).finished()

    def _together(
        self, outcomes: Floats, decisions: Floats, deadline: float, points: bool, near: Floats | None = None
    ) -> Answers | None:
        """All outcomes in one program, since a call costs more than a solve. None if they must go apart."""
        parts = self._components
        count = len(outcomes)
        answers = parts.blank(count, points)
        program = recourse_form(self._problem, outcomes, decisions)
        answer = self._solved(program, deadline, near)
        if answer.status == "infeasible" and not self._problem.second.is_linear:
            if count > 1:
                return None
            answer = self._within_a_hair(program, outcomes, answers, deadline)
            if answer.status == "infeasible":
                answers.status[:] = INFEASIBLE
                return answers
        elif answer.status == "infeasible":
            program = self._set_aside_infeasible(program, outcomes, answers, deadline)
            answer = self._solved(program, deadline)
        feasible = answers.status != INFEASIBLE
        if answer.status == "unbounded":
            answers.status[feasible] = UNBOUNDED
            return answers if count == 1 else None
        if answer.z is None:
            raise SolverError("HiGHS called a second stage infeasible, but could not show by how much.")
        costs = sums(parts.of_column, (program.cost * answer.z).reshape(count, -1), parts.count)
        if count == 1 and program.cones and not program.integer.any():
            costs = costs - _error(answer)
        np.copyto(answers.value, costs, where=feasible)
        if points:
            answers.point[:] = answer.z.reshape(count, -1)
        if answer.duals is not None:
            np.copyto(
                answers.slope, self._slopes(outcomes, answer.duals), where=feasible[:, parts.link_component]
            )
        return answers

    def _within_a_hair(self, program: Program, outcomes: Floats, answers: Answers, deadline: float) -> Answer:
        """Solve a conic program that only just misses its rows, or else record by how much it does."""
        if not program.integer.any():
            with suppress(SolverError):  # the verdict stands without a measure
                program = self._set_aside_infeasible(program, outcomes, answers, deadline)
                if not answers.status.any():
                    return self._solved(program, deadline)
        return Answer("infeasible")

    def _slopes(self, outcomes: Floats, duals: Floats) -> Floats:
        technology = self._problem.technology
        parts = self._components
        terms = technology.values.at(outcomes) * duals.reshape(len(outcomes), -1)[:, technology.row]
        return -sums(parts.link_of_coefficient, terms, len(parts.link_variable))

    def _set_aside_infeasible(
        self, program: Program, outcomes: Floats, answers: Answers, deadline: float
    ) -> Program:
        """Record the infeasible components in `answers`, and return a program that asks nothing of them."""
        parts = self._components
        count = len(outcomes)

        def by_component(per_row: Floats, per_column: Floats) -> Floats:
            rows = sums(parts.of_row, per_row.reshape(count, -1), parts.count)
            return rows + sums(parts.of_column, per_column.reshape(count, -1), parts.count)

        # No amount of giving way mends crossed limits, so they are measured apart.
        crossing = (
            np.maximum(program.row_lower - program.row_upper, 0),
            np.maximum(program.lower - program.upper, 0),
        )
        program = replace(
            program,
            upper=np.maximum(program.lower, program.upper),
            row_upper=np.maximum(program.row_lower, program.row_upper),
        )
        phase_one = self._solved(program.elastic(), deadline)
        if phase_one.z is None or phase_one.duals is None:
            raise SolverError("HiGHS could not measure a second stage's infeasibility.")
        z, given = np.split(phase_one.z, [len(program.cost)])
        raised = given[::2]
        lowered = given[1::2]
        terms = program.row_sizes(z)
        # Phase one may leave variables at far bounds, whose terms must not pass a real miss for rounding.
        near = program.row_sizes(np.minimum(abs(z), ORDINARY_QUANTITY)) + abs(program.activities(z))
        size = leeway(by_component(abs(phase_one.duals) * np.minimum(terms, near), np.zeros_like(z)))
        answers.value[:] = by_component(raised + lowered + crossing[0], crossing[1])
        answers.slope[:] = self._slopes(outcomes, phase_one.duals)
        if program.cones:
            answers.value[:] -= _error(phase_one)
            raised[program.conic_rows] -= lowered[program.conic_rows]  # a cone moves whole, either way
        infeasible = answers.value > self._feasibility * size
        answers.status[infeasible] = INFEASIBLE
        free_rows = infeasible[:, parts.of_row].ravel()
        rounding = _ROUNDING * terms
        return replace(
            program,
            cost=np.where(infeasible[:, parts.of_column].ravel(), 0.0, program.cost),
            row_lower=np.where(free_rows, -np.inf, program.row_lower - raised - rounding),
            row_upper=np.where(free_rows, np.inf, program.row_upper + lowered + rounding),
        )
