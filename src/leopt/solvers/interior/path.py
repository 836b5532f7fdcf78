"""Following the central path: Mehrotra's predictor and corrector, with Gondzio's further correctors.

Each scenario's barriers count by its weight, so all keep the same distance from their own limits. The
constants are the usual ones. On seven kinds of model, others changed the work by a few percent.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from leopt.core import Floats
from leopt.runtime.threads import at_once
from leopt.solvers.interior.block import Block
from leopt.solvers.interior.lanes import LANES
from leopt.solvers.interior.structure import Structure

Found = TypeVar("Found")

_MAX_BLOCKS = 8  # for threads. They depend on the input alone, so that no result depends on the threads.
_QUANTITY = 256.0  # middling sizes in a scaled problem
_COST = 16.0
_LEAST_START = 0.01  # of those
_TO_BOUNDARY = 0.99
_GOOD_STEP = 0.7  # which needs no further corrector
_MAX_CORRECTORS = 2
_MIN_GAIN = 1.2  # of one, for another to be tried
_DAMPING = 1e-8  # of the mean product, on a free variable's step. A thousand times more slowed the method.
_MAX_RESTORING = 3
_NO_BORDER = np.zeros(0)


class Measures(NamedTuple):
    objective: float
    """Without the problem's offset."""
    gap: float
    """The total of each slack times its multiplier."""
    primal_miss: float
    dual_miss: float


class _Reach(NamedTuple):
    """How far a step may go, and the gap there."""

    primal: float
    dual: float
    gap: float


class Path:
    def __init__(
        self, first: Structure, second: Structure, outcomes: Floats, weights: Floats, n_jobs: int
    ) -> None:
        self._n_jobs = n_jobs
        self._first = Block(first, (weights @ outcomes)[None], np.ones(1))
        batches = -(-len(weights) // LANES)
        edges = LANES * np.linspace(0, batches, min(batches, _MAX_BLOCKS) + 1).astype(np.int64)
        self._seconds = [Block(second, outcomes[a:b], weights[a:b]) for a, b in pairwise(edges)]
        self._border = first.place[second.border]
        self._barriers = max(len(first.shape.bounded) + len(second.shape.bounded), 1)
        self._is_curved = bool(first.shape.curvature.any() or second.shape.curvature.any())
        # Their reduced costs must vanish, where the others' only need the right sign.
        self._has_free_variables = bool(first.shape.is_free.any() or second.shape.is_free.any())
        self.measures = Measures(np.inf, _QUANTITY * _COST * self._barriers, np.inf, np.inf)
        self._start()

    def _each(self, work: Callable[[Block], Found]) -> list[Found]:
        """For the second stage."""
        return at_once(work, self._seconds, self._n_jobs)

    def _all(self, work: Callable[[Block], Found]) -> list[Found]:
        return [work(self._first), *self._each(work)]

    def _for_first(self, parts: list[Floats]) -> Floats:
        """The total of these figures for the border, at the first stage's nodes."""
        total = np.zeros(self._first.structure.size)
        total[self._border] = np.sum(parts, axis=0)
        return total

    def unknowns(self) -> tuple[Floats, Floats]:
        """Those of the first stage, and a row of them for each scenario."""
        return self._first.unknowns()[0], np.vstack(self._each(Block.unknowns))

    def _start(self) -> None:
        """A whole step from a middling point meets the equations. Its barriers are then made positive."""
        self._all(lambda block: block.shift_barriers(_QUANTITY, _COST))
        self._measure()
        self._predict()
        self._all(lambda block: block.move(1.0, 1.0))
        usual = np.sum(self._all(Block.barrier_sizes), axis=0) / self._barriers
        slack, multiplier = usual + _LEAST_START * np.array([_QUANTITY, _COST])
        self._all(lambda block: block.shift_barriers(slack, multiplier))
        self._measure()

    def step(self) -> None:
        gap = self.measures.gap
        mu = np.clip(self._predict().gap / gap, 0, 1) ** 3 * gap / self._barriers if gap else 0.0
        reach = self._solve(partial(Block.aim, mu=mu, share=1.0))
        self._all(Block.accept)
        for _ in range(_MAX_CORRECTORS):
            if min(reach.primal, reach.dual) > _GOOD_STEP:
                break
            primal, dual = np.minimum(1.5 * np.array([reach.primal, reach.dual]) + 0.1, 1.0)
            longer = self._solve(partial(Block.recentre, primal=primal, dual=dual, mu=mu))
            gain = longer.primal * longer.dual / (reach.primal * reach.dual)
            if gain > 1:
                self._all(Block.accept)
                reach = longer
            if not gain > _MIN_GAIN:
                break
        self._all(lambda block: block.move(reach.primal, reach.dual))
        self._measure()

    def restore(self) -> None:
        """Steps that only meet the equations, as a proof needs. They are so short that they can be whole."""
        for _ in range(_MAX_RESTORING):
            before = self.measures.dual_miss
            self._factorize()
            reach = self._solve(Block.hold)
            self._all(Block.accept)
            self._all(partial(Block.move, primal=reach.primal, dual=reach.dual))
            self._measure()
            if not (self._has_free_variables and self.measures.dual_miss < before / 10):
                break

    def _measure(self) -> None:
        x = self._first.point.unknowns[0, self._border, 0]
        damping = _DAMPING * self.measures.gap / self._barriers
        found = self._each(lambda block: block.measure(x, damping))
        _, own = self._first.measure(_NO_BORDER, damping, self._for_first([paid for paid, _ in found]))
        figures = np.array([own, *(totals for _, totals in found)])
        self.measures = Measures(*figures[:, :2].sum(axis=0), *figures[:, 2:].max(axis=0))

    def _factorize(self) -> None:
        self._first.factorize(np.sum(self._each(lambda block: block.factorize(_NO_BORDER)), axis=0))

    def _predict(self) -> _Reach:
        self._factorize()
        reach = self._solve(partial(Block.aim, mu=0.0, share=0.0))
        self._all(Block.accept)
        return reach

    def _solve(self, aim: Callable[[Block], None]) -> _Reach:
        """A trial step toward the targets that `aim` sets."""

        def begin(block: Block) -> Floats:
            aim(block)
            return block.begin_solve()

        aim(self._first)
        self._first.begin_solve(self._for_first(self._each(begin)))
        own = self._first.finish_solve(_NO_BORDER)
        dx = self._first.trial.unknowns[0, self._border, 0]
        figures = np.array([own, *self._each(lambda block: block.finish_solve(dx))])
        primal, dual = _TO_BOUNDARY / np.maximum(figures[:, :2].max(axis=0), _TO_BOUNDARY)
        if self._is_curved:  # the duals then depend on the primal step too
            primal = dual = min(primal, dual)
        gap = self.measures.gap + figures[:, 2:].sum(axis=0) @ [primal, dual, primal * dual]
        return _Reach(primal=primal, dual=dual, gap=gap)
