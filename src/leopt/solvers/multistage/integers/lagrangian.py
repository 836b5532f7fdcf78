"""Raises the planes of a step's relaxation to the convex envelope of its integer program's value.

With a copy `z` of the state `x` as a variable, `min cost + slope (x - z)` is below that value for any slope.
The relaxation's own slope gives a strengthened Benders cut, and the best slope a Lagrangian cut. That one is
exact at a corner of the domain, and so at every binary state.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from leopt.core import Affine, AffineMatrix, Floats, Layout, Problem, Risk, Stage
from leopt.solvers.multistage.backward import Backward
from leopt.solvers.multistage.graph import Fork, Graph, Node, Position, programs_of
from leopt.solvers.multistage.integers.domains import Domain, domains_of, with_copy
from leopt.solvers.multistage.integers.multipliers import best_steps
from leopt.solvers.multistage.programs import INFEASIBLE, SOLVED, STATUS, Answers, Batch
from leopt.solvers.multistage.runner import Runner

_TIGHT = 1e-9  # the share of the value within which a plane has reached it
_WORTH_A_ROUND = 0.05  # the share of what is left to that value which one more round must promise
_MAX_WORK = 10_000.0  # microseconds for one plane, after which it stays as it is
_ROUND = 150.0  # microseconds of Python
_SEPARATED = 1e-3  # of a violation that is sought at 1


class LagrangianBackward(Backward):
    """Its cuts are those of the relaxations until it `is_on`."""

    def __init__(self, graph: Graph, runner: Runner, risk: Risk | None) -> None:
        super().__init__(runner, risk)
        self.is_on = False
        self._graph = graph
        self._copied: dict[tuple[Position, bool], Position] = {}

    @cached_property
    def _domains(self) -> dict[Position, Domain]:
        return domains_of(self._graph)

    def solved(self, fork: Fork, states: Floats) -> list[Answers]:
        found = super().solved(fork, states)
        if not (self.is_on and all(answers.is_solved for answers in found)):
            return found
        return [self._raised(node, states, answers) for node, answers in zip(fork.nodes, found, strict=True)]

    def _raised(self, node: Node, states: Floats, relaxed: Answers) -> Answers:
        """The `relaxed` answers, with higher planes and with integer infeasibility."""
        if not (node.future.cuts.is_bounded and node.position.step.has_integers):
            return relaxed
        cases = Batch(states, node.outcomes.values, node.future.cuts.selection, relaxed.basis)
        cases = cases.part(np.arange(cases.size))
        exact = self.runner.solve(node, cases)
        answers = relaxed._replace(table=relaxed.table.copy())
        planes = answers.planes
        values = exact.planes[:, 0]
        rows = np.flatnonzero(exact.status == SOLVED)
        rows = rows[_is_below(planes[rows, 0], values[rows])]
        if len(rows):
            planes[rows] = self._highest(node, cases.part(rows), planes[rows], values[rows], has_costs=True)
        rows = np.flatnonzero(exact.status == INFEASIBLE)
        if len(rows):  # without costs, the value is the state's distance from those that have a decision
            found = self._highest(node, cases.part(rows), 0 * planes[rows], np.ones(len(rows)), False)
            rows = rows[found[:, 0] > _SEPARATED]
            planes[rows] = found[found[:, 0] > _SEPARATED]
            answers.table[rows, STATUS] = INFEASIBLE
        return answers._replace(is_solved=not len(rows))

    def _highest(self, node: Node, cases: Batch, planes: Floats, values: Floats, has_costs: bool) -> Floats:
        """From these planes, by cutting planes in a box around the best slope. None can pass its value."""
        domain = self._domains[node.position]
        copied = replace(node, position=self._position(node.position, has_costs), basis=None)
        states = cases.states / domain.units
        count, size = states.shape
        best = planes[:, 0].copy()
        centre = planes[:, 1:] * domain.units
        slope = centre.copy()
        radius = np.zeros(count)
        rounds = 10 + 4 * size
        costs = np.zeros((count, rounds))  # of each point that was found, and how far the state is from it
        distances = np.zeros((count, rounds, size))
        rows = np.arange(count)
        work = self.runner.work + _MAX_WORK * count
        for round_ in range(rounds):
            outcomes = np.hstack([cases.outcomes[rows], slope[rows]])
            batch = Batch(np.zeros((len(rows), 0)), outcomes, cases.cuts, None, True, wants_points=True)
            found = self.runner.solve(copied, batch)
            self.runner.work += _ROUND
            if not has_costs:
                best[rows[found.status == INFEASIBLE]] = 1.0  # no state at all has a decision
            is_solved = found.status == SOLVED
            rows = rows[is_solved]
            copy = found.points[is_solved, found.points.shape[1] - size :]
            least = found.planes[is_solved, 0]
            costs[rows, round_] = least + (slope[rows] * copy).sum(axis=1)
            distances[rows, round_] = states[rows] - copy
            level = least + (slope[rows] * states[rows]).sum(axis=1)
            better = rows[level > best[rows]]
            best[better] = level[level > best[rows]]
            centre[better] = slope[better]
            radius[better] *= 2

            rows = rows[_is_below(best[rows], values[rows]) & distances[rows, round_].any(axis=1)]
            if not len(rows) or self.runner.work > work:
                break
            gap = values[rows] - best[rows]
            if not round_:
                radius[rows] = gap / abs(distances[rows, 0]).max(axis=1)
            known = distances[rows, : round_ + 1]
            heights = costs[rows, : round_ + 1] + np.einsum("ikj,ij->ik", known, centre[rows])
            # A slope must not draw the copy toward a side where it has no limit.
            room = (planes[rows, 1:] * domain.units - centre[rows]) / radius[rows, None]
            steps, rises = best_steps(
                (heights - best[rows, None]) / gap[:, None],
                known * (radius[rows] / gap)[:, None, None],
                np.where(np.isinf(domain.lower), room, -1.0).clip(-1.0, 0.0),
                np.where(np.isinf(domain.upper), room, 1.0).clip(0.0, 1.0),
            )
            slope[rows] = centre[rows] + radius[rows, None] * steps
            rows = rows[rises > _WORTH_A_ROUND]
            if not len(rows):
                break
        return np.column_stack([best, centre / domain.units])

    def _position(self, position: Position, has_costs: bool) -> Position:
        """Its step takes no state, and the slope as further entries of its outcome."""
        if (position, has_costs) not in self._copied:
            step = position.step
            domain = self._domains[position]
            stage = with_copy(step, domain)
            each = np.arange(step.incoming)
            entries = step.problem.uncertain.size
            cost = stage.cost.times(float(has_costs))
            cost = Affine(
                cost.base,
                np.append(cost.slot, len(step.units) + each),
                np.append(cost.entry, entries + each),
                np.append(cost.coefficient, -np.ones(len(each))),
            )
            problem = Problem(
                first=_NOTHING,
                second=replace(stage, cost=cost),
                technology=AffineMatrix((stage.matrix.shape[0], 0)),
                uncertain=Layout.scalars([str(entry) for entry in range(entries + len(each))]),
                offset=step.problem.offset.times(float(has_costs)),
            )
            step = replace(step, problem=problem, units=np.append(step.units, domain.units))
            copied = Position(
                position.period, position.model, step, opens_period=False, sees_outcome=position.sees_outcome
            )
            copied.programs = programs_of(step, position.programs.discount * has_costs)
            copied.work = position.work
            self._copied[position, has_costs] = copied
        return self._copied[position, has_costs]


_NONE = Affine(np.zeros(0))
_NOTHING = Stage(
    Layout(), _NONE, _NONE, _NONE, np.zeros(0, bool), Layout(), AffineMatrix((0, 0)), _NONE, _NONE
)


def _is_below(levels: Floats, values: Floats) -> np.ndarray:
    return np.asarray(levels < values - _TIGHT * (1 + abs(values)))
