"""The states that a step can be given at all. A Lagrangian cut need hold for no others."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Layout, Problem, Stage, sums
from leopt.core.program import copies, whole_bounds
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.graph import Graph, Position, programs_of
from leopt.solvers.multistage.programs import Batch
from leopt.solvers.multistage.steps import Step
from leopt.solvers.wait_and_see import EMPTY_STAGE

_ROUNDS = 4  # through which wholeness is passed from one equation to the next
_MOST_VALUES = 32  # of a whole entry. With more, a whole copy costs the search much and gains a cut little.
_ROUNDING = 1e-12
_NEARLY_WHOLE = 1e-5  # as near as a solver's optimum may come


class Domain(NamedTuple):
    """In the user's units. A copy of the state is measured in `units`."""

    lower: Floats
    upper: Floats
    is_whole: Booleans
    units: Floats

    @property
    def is_integer(self) -> Booleans:
        return self.is_whole & (self.upper - self.lower < _MOST_VALUES)

    def within(self, lower: Floats, upper: Floats) -> Domain:
        room = _NEARLY_WHOLE * self.is_whole
        lower = np.maximum(self.lower, lower) - room
        upper = np.minimum(self.upper, upper) + room
        lower, upper = whole_bounds(lower, upper, self.is_whole)
        domain = self._replace(lower=lower, upper=np.maximum(upper, lower))
        return domain._replace(units=np.where(domain.is_integer, 1.0, self.units))

    def widened(self, other: Domain) -> Domain:
        """Without each limit that the other passes, so that a few rounds settle a cycle."""
        return self._replace(
            lower=np.where(other.lower < self.lower, -np.inf, self.lower),
            upper=np.where(other.upper > self.upper, np.inf, self.upper),
            is_whole=self.is_whole & other.is_whole,
        )


def domains_of(graph: Graph, deadline: float) -> dict[Position, Domain]:
    found = {}

    def through(periods: list[list[Position]], domain: Domain) -> Domain:
        for positions in periods:
            domain = _declared(positions[0].step, domain)
            giver = _Giver.of(domain)
            for position in positions:
                found[position] = _declared(position.step, domain)
                giver = giver.joined(position.step)
                domain = _following(position, giver, deadline)
        return domain

    start = graph.start
    domain = Domain(start, start, start == start.round(), np.where(start, abs(start), 1.0))
    entering = through(graph.periods[: graph.lead], domain)
    cycle = graph.periods[graph.lead :]
    domain = entering
    leaving = through(cycle, domain)
    while graph.is_endless and not all(map(np.array_equal, domain.widened(leaving), domain)):
        domain = domain.widened(leaving)
        leaving = through(cycle, domain)
    if graph.is_endless:  # what comes back from any state at all may still have limits
        lower = np.minimum(entering.lower, leaving.lower)
        through(cycle, domain.within(lower, np.maximum(entering.upper, leaving.upper)))
    return found


class _Giver(NamedTuple):
    """A program whose leading variables are the state of a step."""

    stage: Stage
    units: Floats
    is_whole: Booleans

    @staticmethod
    def of(domain: Domain) -> _Giver:
        stage = replace(
            EMPTY_STAGE,
            cost=Affine(np.zeros(len(domain.units))),
            lower=Affine(domain.lower / domain.units),
            upper=Affine(domain.upper / domain.units),
            integer=domain.is_integer,
            matrix=AffineMatrix((0, len(domain.units))),
        )
        return _Giver(stage, domain.units, domain.is_whole)

    def joined(self, step: Step) -> _Giver:
        """The step's variables and rows, and then these. Only the step's costs count."""
        problem = step.problem
        own = problem.second
        given = self.stage
        links = problem.technology
        height, width = own.matrix.shape
        others = Affine(np.zeros(len(self.units) - step.incoming))
        stage = Stage(
            variables=Layout(),
            cost=Affine.join([own.cost, problem.first.cost.times(self.units[: step.incoming]), others]),
            lower=Affine.join([own.lower, given.lower]),
            upper=Affine.join([own.upper, given.upper]),
            integer=np.append(own.integer, given.integer),
            constraints=Layout(),
            matrix=AffineMatrix(
                (height + given.matrix.shape[0], width + len(self.units)),
                np.r_[own.matrix.row, links.row, height + given.matrix.row],
                np.r_[own.matrix.column, width + links.column, width + given.matrix.column],
                Affine.join(
                    [own.matrix.values, links.values.times(self.units[links.column]), given.matrix.values]
                ),
            ),
            row_lower=Affine.join([own.row_lower, given.row_lower]),
            row_upper=Affine.join([own.row_upper, given.row_upper]),
            cones=(*own.cones, *(cone._replace(rows=cone.rows + height) for cone in given.cones)),
        )
        return _Giver(stage, np.append(step.units, self.units), np.append(own.integer, self.is_whole))

    def priced(self, step: Step, columns: Integers, has_costs: bool) -> Step:
        """As a step that is given no state, and whose outcomes end in what a unit of each column earns."""
        entries = step.problem.uncertain.size
        cost = self.stage.cost.times(float(has_costs))
        cost = Affine(
            cost.base,
            np.append(cost.slot, columns),
            np.append(cost.entry, entries + np.arange(len(columns))),
            np.append(cost.coefficient, -np.ones(len(columns))),
        )
        problem = Problem(
            first=EMPTY_STAGE,
            second=replace(self.stage, cost=cost),
            technology=AffineMatrix((self.stage.matrix.shape[0], 0)),
            uncertain=Layout.scalars([str(entry) for entry in range(entries + len(columns))]),
            offset=step.problem.offset.times(float(has_costs)),
        )
        return replace(step, problem=problem, units=self.units)


def with_copy(step: Step, domain: Domain, has_costs: bool) -> Step:
    """It chooses a copy of its state, as its last variables. Its outcomes end in their slope."""
    copy = len(step.units) + np.arange(step.incoming)
    return _Giver.of(domain).joined(step).priced(step, copy, has_costs)


def _declared(step: Step, domain: Domain) -> Domain:
    return domain.within(step.problem.first.lower.base, step.problem.first.upper.base)


def _following(position: Position, period: _Giver, deadline: float) -> Domain:
    """The least and the most that the relaxation of the period so far can leave, in any outcome."""
    size = position.step.outgoing
    step = period.priced(position.step, np.arange(size), has_costs=False)
    outcomes = np.unique(np.vstack([node.outcomes.values for node in position.nodes]), axis=0)
    outcomes = np.hstack([outcomes, np.zeros((len(outcomes), size))])
    programs = programs_of(step, 0.0)
    cuts = Cuts(size, 0.0).selection
    ends = np.full((2, size), np.inf)
    for side, entry in np.ndindex(ends.shape):
        if time.monotonic() > deadline:
            raise TimeoutError
        prices = outcomes.copy()
        prices[:, entry - size] = (-1.0, 1.0)[side]
        answers = programs.solve(Batch(np.zeros((1, 0)), prices, cuts, is_for_cuts=True), deadline)
        if answers.is_solved:
            ends[side, entry] = -answers.planes[:, 0].min() * step.units[entry]
    is_whole = _whole_variables(step, outcomes, period.is_whole)
    return Domain(-ends[0], ends[1], is_whole[:size], step.units[:size])


def _whole_variables(step: Step, outcomes: Floats, is_whole: Booleans) -> Booleans:
    """Also those that in every outcome an equation makes a sum of whole numbers, in the user's units."""
    program = copies(step.problem.second, outcomes)
    is_whole = np.tile(is_whole, len(outcomes))
    row = program.row
    height = len(program.row_lower)
    value = program.value / np.tile(step.units, len(outcomes))[program.column]
    is_equation = program.row_lower == program.row_upper
    is_equation[program.conic_rows] = False
    sides = np.where(is_equation, program.row_lower, 0.0)
    for _ in range(_ROUNDS):
        is_open = ~is_whole[program.column] & (value != 0)
        defines = is_equation & (sums(row, 1.0 * is_open, height) == 1)
        divisor = np.where(defines, sums(row, value * is_open, height), 1.0)
        defines &= ~_is_fraction(sides / divisor)
        defines[row[_is_fraction(value / divisor[row])]] = False
        is_whole[program.column[is_open & defines[row]]] = True
    return np.asarray(is_whole.reshape(len(outcomes), -1).all(axis=0))


def _is_fraction(values: Floats) -> Booleans:
    return np.asarray(abs(values - values.round()) > _ROUNDING * abs(values))
