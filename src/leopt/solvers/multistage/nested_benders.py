"""Nested Benders decomposition: play the policy over the whole tree, and add cuts where it has most to gain.

Paths that meet in one node and state go on as one, so the tree is often far smaller than its count of paths.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Integers, sums
from leopt.solvers.multistage.backward import Backward, appraised, joint_weights
from leopt.solvers.multistage.graph import Future, Graph, Node
from leopt.solvers.multistage.programs import SOLVED, Batch

MAX_SOLVES = 3_000_000  # of one pass
_MAX_VALUES = 30_000_000  # of the states that one step leaves: 240 MB
_CHUNK = 4_000_000  # values of one batch's answers
_MOST_REFINED = 2_000  # states of one future in one pass. Each is held against every cut.
_DIGITS = 9  # to which states agree, in their step's units, to count as one


class _Branch(NamedTuple):
    """A child's answers to the states of its parent. Each array has a row a state and a column an outcome."""

    node: Node
    costs: Floats
    """Infinite where the program has no optimum."""
    first: int
    """Where its solved ones begin among the arrivals of the child's future."""


@dataclass
class _Level:
    """The paths that reach one future."""

    arrivals: list[Floats] = field(default_factory=list)
    chances: list[Floats] = field(default_factory=list)
    count: int = 0
    states: Floats = field(init=False)
    reach: Floats = field(init=False)
    """The probability of each distinct state, times the discount."""
    state_of: Integers = field(init=False)
    branches: list[_Branch] = field(default_factory=list)
    values: Floats = field(init=False)

    def merge(self, units: Floats | float) -> None:
        states = np.vstack(self.arrivals)
        firsts = self.state_of = np.zeros(len(states), np.int64)
        if len(states) > 1 and states.size:
            keys = np.ascontiguousarray((states / units).round(_DIGITS) + 0.0).view(f"V{8 * states.shape[1]}")
            _, firsts, self.state_of = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        self.states = states[firsts if states.size else firsts[:1]]
        self.reach = sums(self.state_of, np.concatenate(self.chances), len(self.states))
        self.arrivals = self.chances = []


class TreeTooLargeError(Exception):
    pass


class TreePass:
    """The exact `value` of the present policy from one state on, and `gross`, the size of its terms."""

    def __init__(self, backward: Backward, origin: Future, state: Floats, most: float = MAX_SOLVES) -> None:
        self._backward = backward
        self._solves_left = min(most, MAX_SOLVES)
        self.gross = 0.0
        start = _Level([state[None]], [np.ones(1)])
        start.merge(1.0)
        self._levels = {origin: start}
        latest = dict(self._levels)
        while latest:
            latest = self._advanced(latest)
            self._levels |= latest
        for future, level in reversed(self._levels.items()):
            level.values = self._values(future, level)
        self.value = float(start.values[0])

    def _advanced(self, levels: dict[Future, _Level]) -> dict[Future, _Level]:
        reached: dict[Future, _Level] = {}
        pairs = [(len(level.states), node) for future, level in levels.items() for node in future.children]
        solves = sum(count * len(node.outcomes.values) for count, node in pairs)
        position = pairs[0][1].position
        self._solves_left -= solves
        is_last = not pairs[0][1].future.children
        if self._solves_left < 0 or (solves * position.step.outgoing > _MAX_VALUES and not is_last):
            raise TreeTooLargeError
        for future, level in levels.items():
            for probability, node in zip(future.probabilities, future.children, strict=True):
                costs, left = self._solved(node, level.states)
                is_solved = np.isfinite(costs)
                chances = np.outer(probability * level.reach, node.outcomes.weights)[is_solved]
                self.gross += float(chances @ abs(costs[is_solved]))
                following = reached.setdefault(node.future, _Level())
                level.branches.append(_Branch(node, costs, following.count))
                following.arrivals += left
                following.chances.append(chances * position.programs.discount)
                following.count += len(chances)
        reached = {future: level for future, level in reached.items() if future.children and level.count}
        for level in reached.values():
            level.merge(position.step.units[: position.step.outgoing])
        return reached

    def _solved(self, node: Node, states: Floats) -> tuple[Floats, list[Floats]]:
        """The costs, and the states that the solved ones leave."""
        outcomes = node.outcomes.values
        step = max(_CHUNK // (len(outcomes) * (4 + states.shape[1] + node.position.step.outgoing)), 1)
        costs = []
        left = []
        for start in range(0, len(states), step):
            batch = Batch(states[start : start + step], outcomes, node.future.cuts.selection, node.basis)
            answers = self._backward.runner.solve(node, batch)
            costs.append(np.where(answers.status == SOLVED, answers.cost, math.inf))
            if node.future.children:
                left.append(answers.outgoing[answers.status == SOLVED])
        return np.concatenate(costs).reshape(len(states), -1), left

    def _values(self, future: Future, level: _Level) -> Floats:
        parts = []
        for node, costs, first in level.branches:
            if following := self._levels.get(node.future):
                is_solved = np.isfinite(costs)
                later = following.values[following.state_of[first : first + np.count_nonzero(is_solved)]]
                costs[is_solved] += node.position.programs.discount * later
            parts.append(costs)
        values = np.hstack(parts)
        if self._backward.risk is None:
            return values @ joint_weights(future)
        return appraised(self._backward.risk, future, values)[0]

    def refine(self, negligible: float) -> None:
        """Add cuts at the states whose cost-to-go is underrated by more than `negligible`."""
        for future, level in reversed(self._levels.items()):
            rows = np.arange(len(level.states))
            if future.cuts.is_bounded:
                errors = level.values - future.cuts.at(level.states)
                rows = np.flatnonzero(errors > negligible)
                rows = rows[np.argsort(-errors[rows] * level.reach[rows], kind="stable")]
            width = sum(len(node.outcomes.values) for node in future.fork.nodes) * (
                4 + 2 * level.states.shape[1]
            )
            rows = rows[: min(_MOST_REFINED, max(_CHUNK // width, 1))]
            if len(rows):
                self._backward.refine(future, level.states[rows])


def tree_size(graph: Graph, origin: Future, most: float) -> tuple[float, float]:
    """The solves and the work of one pass from `origin`, if no paths meet. It stops past `most` work."""
    if graph.is_endless:
        return math.inf, math.inf
    solves = work = 0.0
    counts = {origin: 1.0}
    while counts and work <= most:
        following: dict[Future, float] = {}
        for future, count in counts.items():
            for node in future.children:
                paths = count * len(node.outcomes.values)
                following[node.future] = following.get(node.future, 0.0) + paths
                solves += paths
                work += 100 + paths * node.position.work
        counts = following
    return solves, work
