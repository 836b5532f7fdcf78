"""The states that a step can be given at all. A Lagrangian cut need hold for no others."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.backends.big_m import optimal_box
from leopt.core import Affine, AffineMatrix, Booleans, Floats, Layout, Stage, sums
from leopt.core.program import Program, copies, whole_bounds
from leopt.solvers.multistage.graph import Graph, Position
from leopt.solvers.multistage.steps import Step

_ROUNDS = 4  # through which wholeness is passed from one equation to the next
_MOST_VALUES = (
    32  # of a whole entry. With more, its being whole costs the search much and gains a cut little.
)
_ROUNDING = 1e-12


class Domain(NamedTuple):
    """In the user's units. A copy of the state is measured in `units`."""

    lower: Floats
    upper: Floats
    is_whole: Booleans
    units: Floats

    @property
    def is_integer(self) -> Booleans:
        return self.is_whole & (self.upper - self.lower < _MOST_VALUES)

    def widened(self, other: Domain) -> Domain:
        """Without each limit that the other passes, so that a few rounds settle a cycle."""
        return self._replace(
            lower=np.where(other.lower < self.lower, -np.inf, self.lower),
            upper=np.where(other.upper > self.upper, np.inf, self.upper),
            is_whole=self.is_whole & other.is_whole,
        )


def domains_of(graph: Graph) -> dict[Position, Domain]:
    start = graph.start
    domain = Domain(start, start, start == start.round(), np.where(start, abs(start), 1.0))
    found = {}
    positions = graph.positions
    while True:
        for position in positions:
            found[position] = domain = _declared(position.step, domain)
            domain = _following(position, domain)
        if not graph.is_endless:
            return found
        positions = [position for own in graph.periods[graph.lead :] for position in own]
        before = found[positions[0]]
        domain = _declared(positions[0].step, before.widened(domain))
        if all(map(np.array_equal, domain, before)):
            return found


def with_copy(step: Step, domain: Domain) -> Stage:
    """The step's program, with the state as further variables at its end."""
    first = step.problem.first
    second = step.problem.second
    links = step.problem.technology
    matrix = second.matrix
    units = domain.units
    return replace(
        second,
        variables=Layout(),
        cost=Affine.join([second.cost, first.cost.times(units)]),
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


def _declared(step: Step, domain: Domain) -> Domain:
    first = step.problem.first
    lower = np.maximum(domain.lower, first.lower.base)
    upper = np.minimum(domain.upper, first.upper.base)
    lower, upper = whole_bounds(lower, upper, domain.is_whole)
    domain = domain._replace(lower=lower, upper=np.maximum(upper, lower))
    return domain._replace(units=np.where(domain.is_integer, 1.0, domain.units))


def _following(position: Position, domain: Domain) -> Domain:
    """What the bounds and rows imply for the state that the step leaves, in any outcome."""
    step = position.step
    outcomes = np.unique(np.vstack([node.outcomes.values for node in position.nodes]), axis=0)
    program = copies(with_copy(step, domain), outcomes)
    lower, upper = optimal_box(program, np.zeros_like(program.integer), by_rows=True)
    units = np.tile(np.append(step.units, domain.units), len(outcomes))
    is_whole = np.tile(np.append(step.problem.second.integer, domain.is_whole), len(outcomes))
    is_whole = _whole_columns(program, units, is_whole)

    def leaving(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(outcomes), -1)[:, : step.outgoing]

    return Domain(
        lower=leaving(lower * units).min(axis=0),
        upper=leaving(upper * units).max(axis=0),
        is_whole=leaving(is_whole).min(axis=0),
        units=step.units[: step.outgoing],
    )


def _whole_columns(program: Program, units: Floats, is_whole: Booleans) -> Booleans:
    """Also those that an equation makes a sum of whole numbers, in the user's units."""
    row = program.row
    height = len(program.row_lower)
    value = program.value / units[program.column]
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
    return is_whole


def _is_fraction(values: Floats) -> Booleans:
    return np.asarray(abs(values - values.round()) > _ROUNDING * abs(values))
