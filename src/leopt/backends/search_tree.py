"""A best-first search with dives and pseudocosts. What bounds a node is left to its subclasses."""

import heapq
import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import Booleans, Floats, SolverError
from leopt.core.program import GAP_SHARE, Answer, Program, magnitude, relative_gap, whole_bounds

_WHOLE = 1e-6  # HiGHS's default tolerance on integers
_MIN_DISTANCE = 1e-3  # so that a variable that barely moved does not get a huge pseudocost
# Round figures, which change only the order of the search.
_ROUND_UP_FROM = 0.3  # the fraction from which a dive goes up first
_DIVE = 0.25  # the share of the gap by which a node may trail the best one, and still go first
_TRY = 0.15  # and still have its decision tried


@dataclass(order=True)
class Node:
    """`lower` and `upper` limit only the variables that may be branched on."""

    bound: float
    age: int
    lower: Floats = field(compare=False)
    upper: Floats = field(compare=False)
    move: tuple[int, int, float] | None = field(default=None, compare=False)
    """The side, variable and distance of the branch that made it, until its effect is known."""


class Tree(ABC):
    def __init__(
        self, program: Program, tolerance: float, deadline: float, branched: Booleans | None = None
    ) -> None:
        """`branched` marks the variables that nodes limit: the integers, and any that `_split` gets."""
        self._program = program
        self._tolerance = tolerance
        self._deadline = deadline
        self._integers = np.flatnonzero(program.integer)
        self._branched = self._integers if branched is None else np.flatnonzero(branched)
        self._ages = count(0, -1)
        bounds = whole_bounds(program.lower, program.upper, program.integer)
        lower, upper = (side[self._branched] for side in bounds)
        self._current: Node | None = None
        self._open = [Node(-math.inf, next(self._ages), lower, upper)]
        self._rises, self._branchings = np.zeros((2, 2, len(lower)))
        self._floor = math.inf
        """The least bound of all that has been set aside."""
        self.best: Floats | None = None
        self.objective = math.inf
        self._gross = 0.0
        self.nodes = 0

    @abstractmethod
    def _relax(self, lower: Floats, upper: Floats) -> Answer:
        """The relaxation's optimum within these bounds on all variables. Without `z`, there is none."""

    @abstractmethod
    def _tighten(self, z: Floats, whole: Floats | None) -> bool:
        """Learn from a relaxed optimum, which may round to `whole`. True to solve its node again."""

    @property
    def bound(self) -> float:
        waiting = [node.bound for node in (self._current, *self._open[:1]) if node]
        return min(self._floor, self.objective, *waiting)

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound, self._gross)

    @property
    def _cutoff(self) -> float:
        if self.best is None:
            return math.inf
        return self.objective - GAP_SHARE * self._tolerance * magnitude(self.objective, self._gross)

    def _offer(self, z: Floats, objective: float, gross: float) -> None:
        if objective < self.objective:
            self.best = z
            self.objective = objective
            self._gross = gross

    def _rounded(self, z: Floats) -> Floats:
        whole = z.copy()
        whole[self._integers] = z[self._integers].round() + 0.0
        return whole

    def step(self) -> bool:
        """Solve one relaxation. False once no node is left. Raises TimeoutError past the deadline."""
        if self._current is None and not self._open:
            return False
        if time.monotonic() >= self._deadline:
            raise TimeoutError
        if self._current is None:
            self._current = heapq.heappop(self._open)
        node = self._current
        z = self._bounded(node) if node.bound < self._cutoff else None
        if z is not None and node.bound < self._cutoff:
            whole = self._rounded(z)
            is_whole = abs(whole - z).max() <= _WHOLE
            # A decision is dear to try, so it waits while other nodes promise much more.
            if is_whole and self._trails(node, _TRY):
                heapq.heappush(self._open, node)
                self._current = None
                return True
            if self._tighten(z, whole if is_whole else None):
                return True
        if z is None or node.bound >= self._cutoff:
            self._set_aside(node)
        else:
            self._branch(node, z[self._branched])
        return True

    def _set_aside(self, node: Node) -> None:
        self._floor = min(self._floor, node.bound)
        self._current = None

    def _trails(self, node: Node, share: float) -> bool:
        if self.best is None or not self._open:
            return False
        return node.bound - self._open[0].bound > share * max(self.objective - self._open[0].bound, 0.0)

    def _bounded(self, node: Node) -> Floats | None:
        """Raise the node's bound to its relaxation's, and return the optimum of that."""
        lower = self._program.lower.copy()
        upper = self._program.upper.copy()
        lower[self._branched] = node.lower
        upper[self._branched] = node.upper
        answer = self._relax(lower, upper) if (lower <= upper).all() else Answer("infeasible")
        bound = math.inf if answer.z is None else max(answer.bound, node.bound)
        if node.move:
            self._learn(*node.move, rise=min(bound, max(self.objective, node.bound)) - node.bound)
        node.bound = bound
        node.move = None
        self.nodes += 1
        if answer.z is None:
            return None
        return np.append(np.clip(answer.z[: len(lower)], lower, upper), answer.z[len(lower) :])

    def _learn(self, side: int, j: int, distance: float, rise: float) -> None:
        """Update the pseudocost of a branch."""
        if math.isfinite(rise):
            self._rises[side, j] += rise / max(distance, _MIN_DISTANCE)
            self._branchings[side, j] += 1

    def _branch(self, node: Node, x: Floats) -> None:
        distances = np.array([x - np.floor(x), np.ceil(x) - x]) * self._program.integer[self._branched]
        missed = distances.min(axis=0)
        if not missed.any():
            raise SolverError(f"Branch and bound stalled on rounding errors. {USUAL_CAUSE}")
        usual = self._rises.sum() / max(self._branchings.sum(), 1) or 1.0
        rises = distances * (self._rises + usual) / (self._branchings + 1)
        # Under a big-M, a variable that looks whole may still be what the bound rests on.
        j = int(np.argmax(rises.prod(axis=0) * (missed > _WHOLE) if missed.max() > _WHOLE else missed))
        self._split(node, j, math.floor(x[j]), math.ceil(x[j]), distances[0, j])

    def _split(self, node: Node, j: int, below: float, above: float, fraction: float | None = None) -> None:
        """Go on in two children. `fraction` is that of an integer variable, whose pseudocosts then learn."""
        lower = node.lower.copy()
        upper = node.upper.copy()
        lower[j] = above
        upper[j] = below
        moves = (None, None) if fraction is None else ((0, j, fraction), (1, j, 1 - fraction))
        down = replace(node, age=next(self._ages), upper=upper, move=moves[0])
        up = replace(node, age=next(self._ages), lower=lower, move=moves[1])
        near, far = (down, up) if fraction is not None and fraction < _ROUND_UP_FROM else (up, down)
        heapq.heappush(self._open, far)
        self._current = near
        if self._trails(near, _DIVE):
            self._current = heapq.heappushpop(self._open, near)
