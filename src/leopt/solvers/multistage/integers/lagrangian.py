"""Raises the planes of a step's relaxation to the convex envelope of its integer program's value.

With a copy `z` of the state `x` as a variable, `min cost + slope (x - z)` is below that value for any slope.
The relaxation's own slope gives a strengthened Benders cut, and the best slope a Lagrangian cut. That one is
exact at a corner of the domain, and so at every binary state.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from leopt.core import Booleans, Floats
from leopt.solvers.multistage.backends import BackendPrograms
from leopt.solvers.multistage.backward import Backward
from leopt.solvers.multistage.graph import Fork, Graph, Node, Position
from leopt.solvers.multistage.integers.ascent import Ascent
from leopt.solvers.multistage.integers.domains import Domain, domains_of, with_copy
from leopt.solvers.multistage.integers.programs import HastyPrograms
from leopt.solvers.multistage.programs import INFEASIBLE, SOLVED, STATUS, Answers, Batch
from leopt.solvers.multistage.risks import Risks
from leopt.solvers.multistage.runner import Runner

_MAX_WORK = 20_000.0  # microseconds for one plane, after which it stays as it is
_ROUND = 150.0  # microseconds of Python
_SEPARATED = 1e-3  # of a violation that is sought at 1
_AT_ONCE = 16  # states, since each one's master holds the points of all


class LagrangianBackward(Backward):
    """Unless it `is_on`, its cuts are those of the relaxations."""

    def __init__(self, graph: Graph, runner: Runner, risk: Risks) -> None:
        super().__init__(runner, risk)
        self.is_on = True
        self._graph = graph
        self._copied: dict[tuple[Position, bool], Position] = {}

    @cached_property
    def domains(self) -> dict[Position, Domain]:
        return domains_of(self._graph, self.runner.context.deadline)

    def over(self, domains: dict[Position, Domain]) -> LagrangianBackward:
        other = LagrangianBackward(self._graph, self.runner, self.risk)
        other.domains = domains
        return other

    def solved(self, fork: Fork, states: Floats) -> list[Answers]:
        found = super().solved(fork, states)
        if self.is_on and fork.nodes[0].position.step.has_integers and all(one.is_solved for one in found):
            for node, answers in zip(fork.nodes, found, strict=True):
                table = answers.table.reshape(len(states), len(node.outcomes.values), -1)
                for start in range(0, len(states) * node.future.cuts.is_bounded, _AT_ONCE):
                    part = table[start : start + _AT_ONCE].reshape(-1, table.shape[2])
                    self._raise(node, states[start : start + _AT_ONCE], answers._replace(table=part))
            found = [answers._replace(is_solved=not answers.status.any()) for answers in found]
        return found

    def _raise(self, node: Node, states: Floats, relaxed: Answers) -> None:
        """Write higher planes into the answers, and the infeasibility that only whole numbers cause."""
        exact = self.runner.solve(
            node, Batch(states, node.outcomes.values, node.future.cuts.selection, relaxed.basis)
        )
        planes = relaxed.planes
        values = np.maximum(np.where(exact.status == SOLVED, exact.planes[:, 0], -np.inf), planes[:, 0])
        planes[:] = self._highest(node, states, planes, values, has_costs=True)
        is_infeasible = exact.status == INFEASIBLE
        if is_infeasible.any():  # without costs, the value is the distance to the states that have a decision
            found = self._highest(node, states, 0 * planes, 1.0 * is_infeasible, has_costs=False)
            rows = np.flatnonzero(found[:, 0] > _SEPARATED)
            planes[rows] = found[rows]
            relaxed.table[rows, STATUS] = INFEASIBLE

    def _highest(self, node: Node, states: Floats, planes: Floats, values: Floats, has_costs: bool) -> Floats:
        """From these planes, with a row for each state and outcome. None can pass its value."""
        domain = self.domains[node.position]
        copied = replace(node, position=self._position(node.position, has_costs), basis=None)
        copied.future = node.future
        count, size = states.shape
        ascent = Ascent(
            states=states / domain.units,
            planes=(planes * np.append(1.0, domain.units)).reshape(count, -1, 1 + size).swapaxes(0, 1),
            values=values.reshape(count, -1).T,
            is_open=np.isinf([domain.lower, domain.upper]),
        )
        is_wanted = ascent.is_short
        work = self.runner.work + _MAX_WORK * np.count_nonzero(is_wanted)
        slopes = ascent.slopes.copy()
        for _ in range(10 + 4 * size):
            if not is_wanted.any() or self.runner.work > work:
                break
            ascent.take(slopes, *self._least(copied, slopes, is_wanted))
            slopes, is_wanted = ascent.trials(is_wanted)
        levels = np.minimum(ascent.levels.T.ravel(), values)
        return np.column_stack(
            [levels, ascent.slopes.swapaxes(0, 1).reshape(len(levels), size) / domain.units]
        )

    def _least(self, copied: Node, slopes: Floats, is_wanted: Booleans) -> tuple[Floats, Floats]:
        """As `Ascent.take` has them."""
        outcome, state = np.nonzero(is_wanted)
        outcomes = np.hstack([copied.outcomes.values[outcome], slopes[outcome, state]])
        batch = Batch(np.zeros((len(state), 0)), outcomes, copied.future.cuts.selection, None, True, True)
        found = self.runner.solve(copied, batch)
        self.runner.work += _ROUND
        least = np.full(is_wanted.shape, -np.inf)
        copies = np.zeros_like(slopes)
        is_solved = found.status == SOLVED
        least[outcome[is_solved], state[is_solved]] = found.planes[is_solved, 0]
        is_void = found.status == INFEASIBLE  # no state has a decision, so any level holds
        least[outcome[is_void], state[is_void]] = 1.0
        copies[outcome, state] = (
            found.points[:, found.points.shape[1] - slopes.shape[2] :] * is_solved[:, None]
        )
        return least, copies

    def _position(self, position: Position, has_costs: bool) -> Position:
        """Its step takes no state, and the slope as further entries of its outcome."""
        if (position, has_costs) not in self._copied:
            step = with_copy(position.step, self.domains[position], has_costs)
            copied = Position(
                position.period, position.model, step, position.opens_period, position.sees_outcome
            )
            discount = position.programs.discount * has_costs
            # Where a slope just cancels a price, the copy can drift for nothing, and no search would end.
            copied.programs = HastyPrograms.of(step, discount) or BackendPrograms(step, discount)
            copied.work = position.work
            self._copied[position, has_costs] = copied
        return self._copied[position, has_costs]
