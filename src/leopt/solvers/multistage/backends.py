"""A step's programs on HiGHS and Clarabel: large ones, those with cones or integers, and hard ones."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leopt.backends.highs import AT_LOWER, BASIC, Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Integers, sums
from leopt.core.program import Answer, Program, recourse_form
from leopt.solvers.multistage.programs import (
    COST,
    FUTURE,
    INFEASIBLE,
    SOLVED,
    STATUS,
    UNBOUNDED,
    UNSOLVED,
    VALUE,
    Answers,
    Batch,
    Programs,
)
from leopt.solvers.multistage.steps import Step

_TOLERANCE = 1e-8
_MAX_NODES = 2_000


class BackendPrograms(Programs):
    """With integers, decisions are whole, and planes are those of the relaxation."""

    def program(self, state: Floats, outcome: Floats, cuts: Floats) -> Program:
        """θ is its last column, and the `cuts`, which are rows of their table, are its last rows."""
        problem = self.step.problem
        size = self.step.outgoing
        program = recourse_form(problem, outcome[None], state[None])
        offset = float(problem.offset.at(outcome)[0] + problem.first.cost.at(outcome) @ state)
        columns = np.broadcast_to(np.append(np.arange(size), len(program.cost)), (len(cuts), size + 1))
        program = replace(program, offset=offset).with_columns(np.array([self.discount]))
        return program.with_rows(columns, cuts[:, :-1] * np.append(self.step.units[:size], 1.0), -cuts[:, -1])

    def solve(self, batch: Batch, deadline: float) -> Answers:
        step = self.step
        table = Answers.blank(step, batch.size)
        table[:] = 0.0
        table[:, STATUS] = UNSOLVED
        points = np.zeros((batch.size * batch.wants_points, len(step.units)))
        solver = _HotStart(step, batch, deadline)
        cuts = batch.cuts.table[solver.cuts]
        for s, row in enumerate(table):
            state = batch.states[s // batch.repeats]
            outcome = batch.outcomes[s % len(batch.outcomes)]
            program = self.program(state, outcome, cuts)
            z = self._fill(row, program.relaxed() if batch.is_for_cuts else program, outcome, solver)
            if z is not None and batch.wants_points:
                points[s] = z[:-1]
            if batch.is_for_cuts and row[STATUS] != SOLVED:
                break
        return Answers(table, step.incoming, points, solver.basis, solver.work, not table[:, STATUS].any())

    def _fill(self, row: Floats, program: Program, outcome: Floats, solver: _HotStart) -> Floats | None:
        """Write one answer, and return its point."""
        problem = self.step.problem
        size = self.step.outgoing
        answer = solver.solve(program)
        slope = problem.first.cost.at(outcome)
        row[STATUS] = {"optimal": SOLVED, "infeasible": INFEASIBLE, "unbounded": UNBOUNDED}[answer.status]
        if row[STATUS] == INFEASIBLE:
            answer = solver.apart(program.elastic())
            slope = 0 * slope
        elif row[STATUS] == UNBOUNDED:
            answer = solver.apart(program.without_cost())
        row[VALUE] = answer.objective if answer.z is not None else 1.0  # crossed bounds, in every state
        if answer.duals is not None:
            links = problem.technology
            slope = slope - sums(links.column, links.values.at(outcome) * answer.duals[links.row], len(slope))
        row[VALUE + 1 : VALUE + 1 + len(slope)] = slope
        if answer.z is None or row[STATUS] == INFEASIBLE:
            return None
        row[FUTURE] = answer.z[-1]
        row[COST] = float(program.cost[:-1] @ answer.z[:-1]) + program.offset
        row[VALUE + 1 + len(slope) :] = answer.z[:size] * self.step.units[:size]
        return answer.z


class _HotStart:
    """Solves the programs of one batch, the linear ones from a basis.

    A basis has the statuses of the step's columns, of θ and of the step's rows, and then the cuts that bind.

    Attributes:
        cuts: The rows of the cuts' table that the programs must hold.
        basis: That of the first optimum.
    """

    def __init__(self, step: Step, batch: Batch, deadline: float) -> None:
        self.work = 0.0
        self.basis: Integers | None = batch.basis
        self._deadline = deadline
        self._is_chained = batch.is_for_cuts
        self._is_matrix_certain = not step.problem.second.matrix.values.is_uncertain
        self._own = 1 + sum(step.problem.second.matrix.shape)
        self._highs: Highs | None = None
        self._restart: Callable[[], None] = lambda: None
        self._has_optimum = False
        self.cuts = batch.cuts.chosen[batch.cuts.chosen >= 0]
        self._opening = None
        if batch.basis is not None:
            binding = batch.basis[self._own :]
            self.cuts = np.union1d(self.cuts, binding)
            self._opening = np.append(
                batch.basis[: self._own], np.where(np.isin(self.cuts, binding), AT_LOWER, BASIC)
            )

    def apart(self, program: Program) -> Answer:
        search = 50_000 if program.cones else 5_000
        self.work += (search if program.integer.any() else 1_000) + 2 * len(program.value)
        if program.integer.any() and not program.cones:
            # Integers without bounds can keep a search going for ever. A point and a bound are enough.
            answer = solve_program(program, _TOLERANCE, self._deadline, mip_max_nodes=_MAX_NODES)
            self.work += answer.iterations * (10 + len(program.value) / 100)
            if answer.status != "limit" or time.monotonic() >= self._deadline:
                return answer.finished()
            if answer.z is not None:
                return replace(answer, status="optimal", objective=answer.bound)
        return solve_program(program, _TOLERANCE, self._deadline).finished()

    def solve(self, program: Program) -> Answer:
        if program.cones or program.integer.any():
            return self.apart(program)
        highs = self._loaded(program)
        answer = solve_loaded(highs, program, _TOLERANCE, self._deadline).finished()
        self.work += 500 + len(program.value) * (0.1 + answer.iterations / 200)
        if answer.status == "unbounded":  # which leaves open whether it is feasible
            return self.apart(program)
        if answer.status == "optimal" and self._is_chained and not self._has_optimum:
            self._has_optimum = True
            if (found := highs.basis()) is not None:
                self.basis = np.append(found[: self._own], self.cuts[found[self._own :] != BASIC])
        return answer

    def _loaded(self, program: Program) -> Highs:
        if self._highs is None or not self._is_matrix_certain:
            # Steepest-edge weights take longer to set up than the few pivots that they would guide.
            self._highs = Highs(program, presolve="off", simplex_dual_edge_weight_strategy=1)
            if self._opening is not None:
                self._restart = self._highs.starter(self._opening)
            self._restart()
            return self._highs
        if not self._is_chained and self._opening is None:
            self._highs = None
            return self._loaded(program)
        self._highs.set_cost(program.cost)
        self._highs.set_row_limits(program.row_lower, program.row_upper)
        if not self._is_chained:
            self._restart()
        return self._highs
