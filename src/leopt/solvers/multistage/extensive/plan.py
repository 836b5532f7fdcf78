"""The policy of a solved tree: it looks its decisions up, and off the tree it solves what is left of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import CVaR, Floats, Integers
from leopt.runtime.context import raise_if_stopped
from leopt.solvers.multistage.extensive.tree import Extent, Level, Tree, levels_of
from leopt.solvers.multistage.graph import Future, Graph, Position
from leopt.solvers.multistage.training import PROOF

TRIAL_NODES = 200
"""Of a search with integers that must end soon. Most of what HiGHS finds, it finds before."""
_NEAR = 1e-7  # the share by which a state may be off a vertex's, as rounding leaves it
_SMALL = 1e-2  # of an entry's largest value, below which that share is of this instead
_FAINT = 1e-5  # a vertex with less weight in the program is within the solver's tolerances, whatever it does
# The size up to which linear programs are solved as one, since each call takes a millisecond.
_AT_ONCE = 5_000


class Choices(NamedTuple):
    """What one step does, with a row for each case."""

    costs: Floats
    """In the graph's unit. NaN where there is no decision."""
    points: Floats
    """The step's variables, in the user's units."""


class Table(NamedTuple):
    """The vertices of one step, in the order of their `marks`."""

    floors: Floats
    keys: Floats
    """Each one's node, state and outcome, on a scale that is logarithmic above their `floors`."""
    marks: Floats
    choices: Choices

    def find(self, cases: Floats) -> Integers:
        """Each one's row, or -1."""
        keys = np.arcsinh(cases / self.floors)
        found = np.full(len(keys), -1)
        if len(self.marks):
            marks = _marks(keys)
            rows = ((self.marks[1:] + self.marks[:-1]) / 2).searchsorted(marks)
            found = np.where(abs(self.keys[rows] - keys).max(axis=1) <= _NEAR, rows, -1)
        return found


def _marks(keys: Floats) -> Floats:
    """One number for each row, which rows share only if they are equal."""
    return np.asarray((keys * np.log(np.pi + np.arange(keys.shape[1]))).sum(axis=1))


def tabulated(tree: Tree, start: Floats, z: Floats) -> tuple[list[Table], float]:
    """A table for each level, and the value of following them. Where paths meet, the best goes on for all."""
    points = [
        level.position.step.in_user_units(own) for level, own in zip(tree.levels, tree.points(z), strict=True)
    ]
    left = [start[None], *points]
    costs = tree.by_level(tree.costs(z))
    weights = tree.by_level(tree.boost * tree.reach)
    tables = []
    later = np.zeros(1)
    for depth, level in reversed(list(enumerate(tree.levels))):
        states = left[depth][level.parent, : level.position.step.incoming]
        cases = np.column_stack([level.node, states, level.outcomes])
        floors = _SMALL * abs(cases).max(axis=0) + 1e-100
        keys = np.arcsinh(cases / floors)
        values = costs[depth] + level.position.programs.discount * later
        order = values.argsort(kind="stable")
        marks, first, group = np.unique(_marks(keys)[order], return_index=True, return_inverse=True)
        best = order[first]
        values[order] = values[best][group]
        later = tree.appraised(level, values)
        is_clear = weights[depth][best] >= _FAINT
        best = best[is_clear]
        choices = Choices(costs[depth][best], points[depth][best])
        tables.append(Table(floors, keys[best], marks[is_clear], choices))
    return tables[::-1], float(later[0])


class Plan:
    def __init__(self, graph: Graph, tables: list[Table], risk: CVaR | None) -> None:
        self._tables = tables
        self._risk = risk
        self._graph = graph
        self._levels = list(levels_of(graph))
        self._depths = {position: depth for depth, position in enumerate(graph.positions)}

    def parts(self) -> dict[str, Any]:
        """As plain data, for a saved policy."""
        tables = [(floors, keys, *choices) for floors, keys, _, choices in self._tables]
        return {"risk": self._risk, "tables": tables}

    @staticmethod
    def of_parts(graph: Graph, parts: Mapping[str, Any], scale: float) -> Plan:
        """Their unit of cost was `scale` times the graph's."""
        tables = [
            Table(floors, keys, _marks(keys), Choices(scale * costs, points))
            for floors, keys, costs, points in parts["tables"]
        ]
        return Plan(graph, tables, parts["risk"])

    def choices(self, position: Position, nodes: Integers, states: Floats, outcomes: Floats) -> Choices:
        depth = self._depths[position]
        table = self._tables[depth]
        cases = np.column_stack([nodes, states, outcomes])
        found = Choices(np.full(len(cases), np.nan), np.full((len(cases), len(position.step.units)), np.nan))
        rows = table.find(cases)
        for own, known in zip(found, table.choices, strict=True):
            own[rows >= 0] = known[rows[rows >= 0]]
        off = np.flatnonzero((rows < 0) & ~np.isnan(states.sum(axis=1)))
        if len(off):
            _, first, group = np.unique(cases[off], axis=0, return_index=True, return_inverse=True)
            rows = off[first]
            level = Level(position, rows, nodes[rows], outcomes[rows], np.ones(len(rows)))
            for own, solved in zip(found, self._solved(level, states), strict=True):
                own[off] = solved[group.ravel()]
        return found

    def _solved(self, level: Level, states: Floats) -> Choices:
        """Each row of the level, from the state that is its parent."""
        later = self._levels[self._depths[level.position] + 1 :]
        one = level._replace(parent=np.zeros(1, np.int64), node=level.node[:1])
        extent = Extent.of(iter([one, *later]), _AT_ONCE)
        count = 1 if self._graph.has_integers else max(int(_AT_ONCE / extent.size), 1)
        rows = np.arange(len(level.node))
        parts = [self._together(level, states, own, later) for own in np.split(rows, rows[count::count])]
        return _joined(parts)

    def _together(self, level: Level, states: Floats, rows: Integers, later: list[Level]) -> Choices:
        raise_if_stopped()
        position, parent, node, outcomes, chance = level
        first = Level(position, np.arange(len(rows)), node[rows], outcomes[rows], chance[rows])
        tree = Tree(states[parent[rows]], first, later, self._risk)
        z = tree.solve(PROOF / 2, mip_max_nodes=TRIAL_NODES).z
        if z is not None:
            return Choices(tree.by_level(tree.costs(z))[0], position.step.in_user_units(tree.points(z)[0]))
        if len(rows) > 1:
            return _joined([self._together(level, states, own, later) for own in np.array_split(rows, 2)])
        if later:  # some later period fails whatever is done, but this one still needs a decision
            return self._together(level, states, rows, later[: len(later) // 2])
        return Choices(np.full(1, np.nan), np.full((1, len(position.step.units)), np.nan))

    def plane(self, future: Future, state: Floats) -> Floats | None:
        """The cost-to-go at a state and its slope, with integers relaxed. None if it is infeasible."""
        depth = self._depths[future.children[0].position]
        before = [node.future for node in self._graph.positions[depth - 1].nodes] if depth else [future]
        first = self._levels[depth].after(np.array([before.index(future)]))
        tree = Tree(state[None], first, self._levels[depth + 1 :], self._risk)
        answer = solve_program(tree.program().relaxed().substituted()).finished()
        if answer.duals is None:
            return None
        return np.append(answer.objective / tree.boost, tree.slope(answer.duals))


def _joined(parts: list[Choices]) -> Choices:
    return Choices(*map(np.concatenate, zip(*parts, strict=True)))
