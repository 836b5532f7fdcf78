"""A graph unrolled into a tree, with a vertex for each step on each path, and the program of that tree."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import CVaR, Floats, Integers, SolverError, sums
from leopt.core.arrays import members
from leopt.core.program import Answer, Program, boost, copies, recourse_size
from leopt.solvers.multistage.graph import Graph, Position


class Level(NamedTuple):
    """What one step may meet, with a row for each node and outcome. It is sorted by `parent`."""

    position: Position
    parent: Integers
    """A row of the level before or, in a graph's own levels, a node of the step before."""
    node: Integers
    outcomes: Floats
    chance: Floats
    """Once the parent is reached."""

    @property
    def is_averaged(self) -> bool:
        """Whether it comes before the first decision, so that no risk measure applies to it."""
        return self.position.period == 0 and self.position.opens_period

    def after(self, nodes: Integers) -> Level:
        """The rows that follow each of these nodes in turn."""
        first = self.parent.searchsorted(nodes)
        counts = self.parent.searchsorted(nodes, side="right") - first
        parent = np.arange(len(nodes)).repeat(counts)
        rows = np.arange(len(parent)) + (first + counts - counts.cumsum())[parent]
        return Level(self.position, parent, self.node[rows], self.outcomes[rows], self.chance[rows])


def levels_of(graph: Graph) -> Iterator[Level]:
    futures = [graph.root]
    for position in graph.positions:
        children = [child for future in futures for child in future.children]
        counts = [len(child.outcomes.weights) for child in children]
        parents = np.arange(len(futures)).repeat([len(future.children) for future in futures])
        probabilities = np.concatenate([future.probabilities for future in futures])
        yield Level(
            position=position,
            parent=parents.repeat(counts),
            node=np.repeat([child.number for child in children], counts),
            outcomes=np.concatenate([child.outcomes.values for child in children]),
            chance=probabilities.repeat(counts) * np.concatenate([one.outcomes.weights for one in children]),
        )
        futures = [node.future for node in position.nodes]


class Extent(NamedTuple):
    vertices: float
    integers: float
    size: float
    """Rows, columns and coefficients."""

    @staticmethod
    def of(levels: Iterator[Level], most: float) -> Extent:
        """It stops counting once the size is past `most`."""
        paths = np.ones(1)
        totals = np.zeros(3)
        for level in levels:
            problem = level.position.step.problem
            paths = sums(level.node, paths[level.parent], len(level.position.nodes))
            totals += paths.sum() * np.array([1, problem.second.integer.sum(), recourse_size(problem)])
            if totals[-1] > most:
                break
        return Extent(*totals.tolist())


class _Terms(NamedTuple):
    row: Integers
    column: Integers
    value: Floats

    @staticmethod
    def joined(parts: Sequence[tuple[Any, Any, Any]]) -> _Terms:
        """The three arrays of each part are broadcast together."""
        spread = [np.broadcast_arrays(*part) for part in parts]
        return _Terms(*(np.concatenate([own[i].ravel() for own in spread]) for i in range(3)))


class Tree:
    """One tree from each of `states`, which the parents of the `first` level refer to.

    The columns are those states, then each vertex's variables, then any that the risk measure needs.
    Vertices are numbered level by level, after one root for each state.

    Attributes:
        reach: Each vertex's probability times its discount.
        boost: What the program's costs are multiplied by.
    """

    def __init__(self, states: Floats, first: Level, later: Sequence[Level], risk: CVaR | None) -> None:
        self.levels = [first]
        for level in later:
            self.levels.append(level.after(self.levels[-1].node))
        self.boost = boost(len(self.levels[-1].node) // len(states))
        self._states = states
        self._risk = risk
        self._units = np.where(states.any(axis=0), abs(states).max(axis=0), 1.0)
        counts = [len(states), *(len(level.node) for level in self.levels)]
        widths = [states.shape[1], *(len(level.position.step.units) for level in self.levels)]
        self._vertices = _blocks(counts)
        blocks = _blocks(np.multiply(counts, widths))
        self._columns = [own.reshape(*shape) for own, *shape in zip(blocks, counts, widths, strict=True)]
        self._link_vertices()
        self._mean, self._costs, self._offsets = self._mean_program()

    def _link_vertices(self) -> None:
        discounts = [1.0, *(level.position.programs.discount for level in self.levels)]
        reach = [np.ones(len(self._states))]
        for level, discount in zip(self.levels, discounts, strict=False):
            reach.append(discount * level.chance * reach[-1][level.parent])
        self.reach = np.concatenate(reach)
        self._discount = np.repeat(discounts, [len(own) for own in reach])
        pairs = zip(self._vertices, self.levels, strict=False)
        self._parent = np.concatenate([before[level.parent] for before, level in pairs])
        self._chance = np.concatenate([level.chance for level in self.levels])

    def _mean_program(self) -> tuple[Program, _Terms, Floats]:
        """Also each vertex's own cost: its terms, with the vertex as their row, and its constant."""
        blocks = []
        matrix = []
        costs = []
        offsets = [np.zeros(len(self._states))]
        cones = []
        height = 0
        units = self._units
        for depth, (position, parent, _, outcomes, _) in enumerate(self.levels):
            problem = position.step.problem
            links = problem.technology
            block = copies(problem.second, outcomes)
            own = self._columns[depth + 1]
            state = self._columns[depth][parent, : position.step.incoming]
            vertices = self._vertices[depth + 1][:, None]
            rows = height + links.shape[0] * np.arange(len(own))[:, None] + links.row
            matrix.append((height + block.row, own.ravel()[block.column], block.value))
            matrix.append((rows, state[:, links.column], links.values.at(outcomes) * units[links.column]))
            costs.append((vertices, own, block.cost.reshape(own.shape)))
            costs.append((vertices, state, problem.first.cost.at(outcomes) * units))
            offsets.append(problem.offset.at(outcomes)[:, 0])
            cones += [cone._replace(rows=cone.rows + height) for cone in block.cones]
            blocks.append(block)
            height += len(block.row_lower)
            units = position.step.units[: position.step.outgoing]

        held = (self._states / self._units).ravel()
        integer = np.concatenate([np.zeros(len(held), bool), *(block.integer for block in blocks)])
        terms = _Terms.joined(costs)
        constants = np.concatenate(offsets)
        weights = self.boost * self.reach
        row, column, value = _Terms.joined(matrix)
        program = Program(
            cost=sums(terms.column, weights[terms.row] * terms.value, len(integer)),
            lower=np.concatenate([held, *(block.lower for block in blocks)]),
            upper=np.concatenate([held, *(block.upper for block in blocks)]),
            integer=integer,
            row=row,
            column=column,
            value=value,
            row_lower=np.concatenate([block.row_lower for block in blocks]),
            row_upper=np.concatenate([block.row_upper for block in blocks]),
            cones=tuple(cones),
            offset=float(weights @ constants),
        )
        return program, terms, constants

    def program(self) -> Program:
        """Under CVaR each vertex gains its value from there on, its children's threshold, and its excess."""
        risk = self._risk
        if risk is None:
            return self._mean
        count = len(self.reach)
        roots = len(self._states)
        vertex = np.arange(count)
        child = vertex[roots:]
        parent = self._parent
        inner = vertex[: count - len(self._vertices[-1])]
        value = len(self._mean.cost) + vertex
        excess = value[-1] + 1 + child - roots
        threshold = excess[-1] + 1 + inner
        weight = self._discount[parent] * self._chance
        tail = np.where((vertex < roots) & self.levels[0].is_averaged, 0.0, risk.weight)
        row, column, factor = _Terms.joined(
            [
                (vertex, value, 1.0),
                (self._costs.row, self._costs.column, -self._costs.value),
                (parent, value[child], (tail[parent] - 1) * weight),
                (parent, excess, -tail[parent] * weight / (1 - risk.level)),
                (inner, threshold, -tail[inner] * self._discount[inner]),
                (count + child - roots, excess, 1.0),
                (count + child - roots, value[child], -1.0),
                (count + child - roots, threshold[parent], 1.0),
            ]
        )
        kept = factor != 0
        return (
            self._mean.without_cost()
            .with_columns(np.where(vertex < roots, self.boost, 0.0))
            .with_columns(np.zeros(len(child)), np.zeros(len(child)))
            .with_columns(np.zeros(len(inner)))
            .with_entries(row[kept], column[kept], factor[kept], np.append(self._offsets, 0.0 * child))
        )

    def solve(self, tolerance: float, deadline: float = math.inf, **options: Any) -> Answer:
        program = self.program().substituted()
        answer = solve_program(program, tolerance, deadline, **options)
        if self._risk is None or self._risk.mean_share or answer.z is None:
            return answer
        # Outside the tail, any decision is optimal. Those with the least mean are the ones to keep.
        width = len(self._mean.cost)
        roots = width + self._vertices[0]
        upper = program.upper.copy()
        upper[roots] = answer.z[roots]
        cost = np.append(self._mean.cost, np.zeros(len(upper) - width))
        with suppress(SolverError):
            tied = replace(program, cost=cost, upper=upper)
            calm = solve_program(tied, tolerance, deadline, start=answer.z, **options)
            return answer if calm.z is None else replace(answer, z=calm.z)
        return answer

    def slope(self, duals: Floats) -> Floats:
        """Of the optimum in the first state."""
        program = self.program()
        reduced = program.cost - sums(program.column, program.value * duals[program.row], len(program.cost))
        return np.asarray(reduced[self._columns[0][0]] / self._units / self.boost)

    def points(self, z: Floats) -> list[Floats]:
        """For each level, a row of its step's variables for each vertex."""
        return [z[own] for own in self._columns[1:]]

    def costs(self, z: Floats) -> Floats:
        """Each vertex's own."""
        terms = self._costs
        return self._offsets + sums(terms.row, terms.value * z[terms.column], len(self.reach))

    def by_level(self, values: Floats) -> list[Floats]:
        return [values[own] for own in self._vertices[1:]]

    def appraised(self, level: Level, values: Floats) -> Floats:
        """For each of a level's parents, the mean or the risk value of its children's `values`."""
        found = sums(level.parent, level.chance * values, level.parent[-1] + 1)
        if self._risk and not level.is_averaged:
            for parent, rows in enumerate(members(level.parent)):
                if len(rows) > 1:
                    found[parent] = self._risk.value(values[rows], level.chance[rows])
        return found


def _blocks(sizes: Any) -> list[Integers]:
    """Consecutive numbers from 0, so many in each."""
    ends = np.cumsum(sizes)
    return [np.arange(end - size, end) for size, end in zip(sizes, ends, strict=True)]
