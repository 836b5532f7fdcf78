"""The states that a step can be given at all. A Lagrangian cut need hold for no others."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Layout, Problem, Stage, sums
from leopt.core.program import copies, whole_bounds
from leopt.solvers.multistage.cuts import Cuts
from leopt.solvers.multistage.graph import Graph, Position, programs_of
from leopt.solvers.multistage.programs import Batch
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.steps import Step

_ROUNDS = 4  # through which wholeness is passed from one equation to the next
_MOST_VALUES = 32  # of a whole entry. With more, a whole copy costs the search much and gains a cut little.
_ROUNDING = 1e-12
_NEARLY_WHOLE = 1e-5  # as near as a solver's optimum may come
_NONE = Affine(np.zeros(0))
_NO_STAGE = Stage(
    Layout(), _NONE, _NONE, _NONE, np.zeros(0, bool), Layout(), AffineMatrix((0, 0)), _NONE, _NONE
)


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


def domains_of(graph: Graph, runner: Runner) -> dict[Position, Domain]:
    start = graph.start
    domain = Domain(start, start, start == start.round(), np.where(start, abs(start), 1.0))
    found = {}
    positions = graph.positions
    while True:
        for position in positions:
            found[position] = domain = _declared(position.step, domain)
            domain = _following(position, domain, runner)
        if not graph.is_endless:
            return found
        positions = [position for own in graph.periods[graph.lead :] for position in own]
        before = found[positions[0]]
        domain = _declared(positions[0].step, before.widened(domain))
        if all(map(np.array_equal, domain, before)):
            return found


def with_copy(step: Step, domain: Domain, priced: Integers, has_costs: bool) -> Step:
    """A step that is given no state, but chooses a copy of it as its last variables.

    Its outcomes have a further entry for each `priced` variable, which is what a unit of that one earns.
    """
    problem = step.problem
    second = problem.second
    links = problem.technology
    matrix = second.matrix
    units = domain.units
    entries = problem.uncertain.size + np.arange(len(priced))
    cost = Affine.join([second.cost, problem.first.cost.times(units)]).times(float(has_costs))
    stage = replace(
        second,
        variables=Layout(),
        cost=Affine(
            cost.base,
            np.append(cost.slot, priced),
            np.append(cost.entry, entries),
            np.append(cost.coefficient, -np.ones(len(priced))),
        ),
        lower=Affine.join([second.lower, Affine(domain.lower / units)]),
        upper=Affine.join([second.upper, Affine(domain.upper / units)]),
        integer=np.append(second.integer, domain.is_integer),
        matrix=AffineMatrix(
            (matrix.shape[0], matrix.shape[1] + len(units)),
            np.append(matrix.row, links.row),
            np.append(matrix.column, matrix.shape[1] + links.column),
            Affine.join([matrix.values, links.values.times(units[links.column])]),
        ),
    )
    problem = Problem(
        first=_NO_STAGE,
        second=stage,
        technology=AffineMatrix((matrix.shape[0], 0)),
        uncertain=Layout.scalars([str(entry) for entry in range(problem.uncertain.size + len(priced))]),
        offset=problem.offset.times(float(has_costs)),
    )
    return replace(step, problem=problem, units=np.append(step.units, units))


def _declared(step: Step, domain: Domain) -> Domain:
    return domain.within(step.problem.first.lower.base, step.problem.first.upper.base)


def _following(position: Position, domain: Domain, runner: Runner) -> Domain:
    """The least and the most of each entry that the step's relaxation can leave, in any outcome."""
    size = position.step.outgoing
    step = with_copy(position.step, domain, np.arange(size), has_costs=False)
    outcomes = np.unique(np.vstack([node.outcomes.values for node in position.nodes]), axis=0)
    outcomes = np.hstack([outcomes, np.zeros((len(outcomes), size))])
    is_whole = _whole_variables(
        step, outcomes, np.append(position.step.problem.second.integer, domain.is_whole)
    )
    programs = programs_of(step, 0.0)
    cuts = Cuts(size, 0.0).selection
    ends = np.full((2, size), np.inf)
    for side, entry in np.ndindex(ends.shape):
        prices = outcomes.copy()
        prices[:, entry - size] = (-1.0, 1.0)[side]
        answers = programs.solve(
            Batch(np.zeros((1, 0)), prices, cuts, is_for_cuts=True), runner.context.deadline
        )
        if answers.is_solved:
            ends[side, entry] = -answers.cost.min() * step.units[entry]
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
