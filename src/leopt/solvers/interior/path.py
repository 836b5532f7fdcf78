"""Following the central path: Mehrotra's predictor and corrector, with Gondzio's further correctors.

Each scenario's barriers count by its weight, so all keep the same distance from their own limits. The
constants are the usual ones. On seven kinds of model, others changed the work by a few percent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.runtime.residents import Residents
from leopt.solvers.interior.block import NO_BORDER, Block, FirstBlock
from leopt.solvers.interior.lanes import numbers
from leopt.solvers.interior.structure import Structure

_Work = Callable[[Block], Any]

_QUANTITY = 256.0  # middling sizes in a scaled problem
_COST = 16.0
_LEAST_START = 0.01  # of those
_TO_BOUNDARY = 0.99
_GOOD_STEP = 0.7  # which needs no further corrector
_MAX_CORRECTORS = 2
_MIN_GAIN = 1.2  # of one, for another to be tried
_DAMPING = 1e-8  # of the mean product, on a free variable's step. A thousand times more slowed the method.
_MAX_RESTORING = 3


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
    """`seconds` are the blocks of the second stage. They are not waited for past the `deadline`."""

    def __init__(
        self, first: FirstBlock, second: Structure, seconds: Residents[Block], deadline: float
    ) -> None:
        self._first = first
        self._seconds = seconds
        self._deadline = deadline
        self._untold: list[_Work] = []
        self._border = first.structure.place[second.border]
        shapes = first.structure.shape, second.shape
        self._barriers = max(sum(len(shape.side) for shape in shapes), 1)
        self._is_curved = any(shape.curvature.any() for shape in shapes)
        # Their reduced costs must vanish, where the others' only need the right sign.
        self._has_free_variables = any(shape.is_free.any() for shape in shapes)
        self.measures = Measures(np.inf, _QUANTITY * _COST * self._barriers, np.inf, np.inf)
        self._start()

    def _tell(self, work: _Work) -> None:
        """For all blocks. Those of the second stage do it with their next work, which spares a wait."""
        work(self._first)
        self._untold.append(work)

    def _ask(self, *works: _Work) -> list[tuple[Any, ...]]:
        """For each of these, what each block of the second stage gives."""
        in_turn = partial(_in_turn, [*self._untold, *works])
        self._untold = []
        return list(zip(*self._seconds.each(in_turn, self._deadline), strict=True))[-len(works) :]

    def _for_first(self, parts: Sequence[Floats]) -> Floats:
        """The total of these figures for the border, at the first stage's nodes."""
        total = np.zeros(self._first.structure.size)
        total[self._border] = sum(parts)
        return total

    def unknowns(self) -> tuple[Floats, Floats]:
        """Those of the first stage, and a row of them for each scenario."""
        (later,) = self._ask(Block.unknowns)
        return self._first.unknowns()[0], np.vstack(later)

    def _start(self) -> None:
        """A whole step from a middling point meets the equations. Its barriers are then made positive."""
        self._tell(partial(Block.shift_barriers, slack=_QUANTITY, multiplier=_COST))
        self._linearize()
        self._predict()
        self._tell(partial(Block.move, primal=1.0, dual=1.0))
        (sizes,) = self._ask(Block.barrier_sizes)
        usual = np.sum([self._first.barrier_sizes(), *sizes], axis=0) / self._barriers
        slack, multiplier = usual + _LEAST_START * np.array([_QUANTITY, _COST])
        self._tell(partial(Block.shift_barriers, slack=slack, multiplier=multiplier))
        self._linearize()

    def step(self) -> None:
        gap = self.measures.gap
        mu = np.clip(self._predict().gap / gap, 0, 1) ** 3 * gap / self._barriers if gap else 0.0
        reach = self._solve(partial(Block.aim, mu=mu))
        self._tell(Block.accept)
        for _ in range(_MAX_CORRECTORS):
            if min(reach.primal, reach.dual) > _GOOD_STEP:
                break
            primal, dual = np.minimum(1.5 * np.array([reach.primal, reach.dual]) + 0.1, 1.0)
            longer = self._solve(partial(Block.recentre, primal=primal, dual=dual, mu=mu))
            gain = longer.primal * longer.dual / (reach.primal * reach.dual)
            if gain > 1:
                self._tell(Block.accept)
                reach = longer
            if not gain > _MIN_GAIN:
                break
        self._move(reach)

    def restore(self) -> None:
        """Steps that only meet the equations, as a proof needs. They are so short that they can be whole."""
        for _ in range(_MAX_RESTORING):
            before = self.measures.dual_miss
            reach = self._solve(Block.hold)
            if not np.isfinite(reach.gap):  # so near the optimum, the factors may overflow
                break
            self._tell(Block.accept)
            self._move(reach)
            if not (self._has_free_variables and self.measures.dual_miss < before / 10):
                break

    def _move(self, reach: _Reach) -> None:
        self._tell(partial(Block.move, primal=reach.primal, dual=reach.dual))
        self._linearize()

    def _linearize(self) -> None:
        """Measure the iterate, factor Newton's equations there, and begin the predictor."""
        x = numbers(self._first.point.unknowns)[0, self._border, 0]
        damping = _DAMPING * self.measures.gap / self._barriers
        found, complements, _, self._rests = self._ask(
            partial(Block.measure, x=x, damping=damping),
            Block.factorize,
            Block.predict,
            Block.begin_solve,
        )
        _, own = self._first.measure(NO_BORDER, damping, self._for_first([paid for paid, _ in found]))
        figures = np.array([own, *(totals for _, totals in found)])
        self.measures = Measures(*figures[:, :2].sum(axis=0), *figures[:, 2:].max(axis=0))
        self._first.absorb(sum(complements[1:], complements[0]))
        self._first.predict()

    def _predict(self) -> _Reach:
        reach = self._finish_solve(self._rests)
        self._tell(Block.accept)
        return reach

    def _solve(self, aim: _Work) -> _Reach:
        """A trial step toward the targets that `aim` sets."""
        self._tell(aim)
        (rests,) = self._ask(Block.begin_solve)
        return self._finish_solve(rests)

    def _finish_solve(self, rests: Sequence[Floats]) -> _Reach:
        own = self._first.solve(self._for_first(rests))
        dx = numbers(self._first.trial.unknowns)[0, self._border, 0]
        (later,) = self._ask(partial(Block.finish_solve, dx=dx))
        figures = np.array([own, *later])
        primal, dual = _TO_BOUNDARY / np.maximum(figures[:, :2].max(axis=0), _TO_BOUNDARY)
        if self._is_curved:  # the duals then depend on the primal step too
            primal = dual = min(primal, dual)
        gap = self.measures.gap + figures[:, 2:].sum(axis=0) @ [primal, dual, primal * dual]
        return _Reach(primal=primal, dual=dual, gap=gap)


def _in_turn(works: list[_Work], block: Block) -> list[Any]:
    with np.errstate(all="ignore"):  # each thread has its own
        return [work(block) for work in works]
