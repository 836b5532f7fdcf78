"""Following a weighted central path, by Mehrotra's predictor and corrector.

Each scenario's barriers count by its weight, so all keep the same distance from their own limits. Among a
million barriers, a few would cut every step short: the peak hours that set a capacity, say. So a barrier
that a step nearly uses up gains weight, which keeps it further from its limit, and slowly loses it again.
That does more than Gondzio's further correctors, and takes no further solve.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.runtime.lanes import numbers
from leopt.runtime.residents import Residents
from leopt.solvers.instance import Responses, Settings, listed
from leopt.solvers.interior.block import NO_BORDER, Block, FirstBlock, SecondBlock
from leopt.solvers.interior.proof import Proof, Share
from leopt.solvers.interior.structure import Structure
from leopt.solvers.method import Result

_Work = Callable[[Any], Any]

_QUANTITY = 256.0  # middling sizes in a scaled problem
_COST = 16.0
_LEAST_START = 0.01  # of those
_TO_BOUNDARY = 0.99
_SHORT_STEP = 0.9  # of its length, that a very short step takes, so as to leave the next one room
_DAMPING = 1e-8  # of the mean product, on a free variable's step. A thousand times more slowed the method.
# Once a step spoils the equations, as it can with the angles of a power flow, the damping stops falling.
_SPOILT = 1e-9  # a miss that is more than rounding
_MORE_DAMPING = 4
_MAX_DAMPING = 3e-7  # 1e-7 and 1e-6 did nearly as well, on six such networks
# Where limits meet, as a panel's do at night, multipliers would grow without end. So each limit gives way.
_MAX_MULTIPLIER = 1e8
_MAX_LEEWAY = 1e-9
_MAX_RESTORING = 3
_MET = 1e-10  # a miss that a proof allows, and that a step on such ill-conditioned factors may only add to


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
        self,
        first: FirstBlock,
        second: Structure,
        seconds: Residents[SecondBlock],
        proof: Proof,
        deadline: float,
    ) -> None:
        self._proof = proof
        self._checks = count()
        self._first = first
        self._seconds = seconds
        self._deadline = deadline
        self._untold: list[_Work] = []
        self._damping = 0.0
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

    def checked(self, tolerance: float) -> Result:
        """What the iterate proves. Its responses stay with the blocks until they are asked for."""

        def shares(x: Floats, dust: float) -> tuple[Sequence[Share], Responses]:
            check = next(self._checks)
            (found,) = self._ask(partial(SecondBlock.share, x=x, dust=dust, check=check))
            return found, partial(self._responses, check)

        return self._proof.checked(self._first.unknowns()[0], shares, tolerance)

    def _responses(self, check: int, settings: Settings) -> Iterable[tuple[slice, Floats]]:
        (points,) = self._ask(partial(SecondBlock.scored, check=check))
        return listed(np.vstack(points))(settings)

    def _start(self) -> None:
        """A whole step from a middling point meets the equations. Its barriers are then made positive."""
        self._tell(partial(Block.shift_barriers, slack=_QUANTITY, multiplier=_COST))
        self._linearize()
        self._finish_solve(self._rests)
        self._tell(partial(Block.move, primal=1.0, dual=1.0))
        (sizes,) = self._ask(Block.barrier_sizes)
        usual = np.sum([self._first.barrier_sizes(), *sizes], axis=0) / self._barriers
        slack, multiplier = usual + _LEAST_START * np.array([_QUANTITY, _COST])
        self._tell(partial(Block.shift_barriers, slack=slack, multiplier=multiplier))
        self._linearize()

    def step(self) -> None:
        gap = self.measures.gap
        before = self.measures
        predicted = self._finish_solve(self._rests)
        mu = np.clip(predicted.gap / gap, 0, 1) ** 3 * gap / self._barrier_weight if gap else 0.0
        reach = self._solve(partial(Block.aim, mu=mu))
        self._tell(partial(Block.strain, primal=reach.primal, dual=reach.dual))
        self._move(*(length * (_SHORT_STEP + (1 - _SHORT_STEP) * length) for length in reach[:2]))
        if self.measures.primal_miss > max(before.primal_miss, _SPOILT):
            last = max(self._damping, _DAMPING * gap / self._barriers)
            self._damping = min(_MORE_DAMPING * last, _MAX_DAMPING)
        elif (
            self.measures.primal_miss < _SPOILT
            and before.dual_miss < 2 * reach.dual * self.measures.dual_miss
        ):
            self._damping /= _MORE_DAMPING  # a long step did not halve the duals' miss, so it holds them back

    def restore(self) -> None:
        """Steps that only meet the equations, as a proof needs. They are so short that they can be whole."""
        for _ in range(_MAX_RESTORING):
            before = self.measures
            are_duals_met = before.dual_miss <= _MET and not (self._has_free_variables or self._is_curved)
            if are_duals_met and before.primal_miss <= _MET:
                break
            reach = self._solve(Block.hold)
            if not np.isfinite(reach.gap):  # so near the optimum, the factors may overflow
                self._linearize()
                break
            self._move(reach.primal, 0.0 if are_duals_met else reach.dual)
            if not (self._has_free_variables and self.measures.dual_miss < before.dual_miss / 10):
                break

    def _move(self, primal: float, dual: float) -> None:
        self._tell(partial(Block.move, primal=primal, dual=dual))
        self._linearize()

    def _linearize(self) -> None:
        """Measure the iterate, factor Newton's equations there, and begin the predictor."""
        x = numbers(self._first.point.unknowns)[0, self._border, 0]
        mu = self.measures.gap / self._barriers
        damping = max(_DAMPING * mu, self._damping)
        measure = partial(Block.measure, damping=damping, leeway=min(mu / _MAX_MULTIPLIER, _MAX_LEEWAY))
        barrier_weights, found, complements, _, self._rests = self._ask(
            attrgetter("barrier_weight"),
            partial(measure, x=x),
            SecondBlock.factorize,
            Block.predict,
            Block.begin_solve,
        )
        _, own = measure(self._first, NO_BORDER, later=self._for_first([paid for paid, _ in found]))
        figures = np.array([own, *(totals for _, totals in found)])
        self.measures = Measures(*figures[:, :2].sum(axis=0), *figures[:, 2:].max(axis=0))
        self._barrier_weight = self._first.barrier_weight + sum(barrier_weights)
        self._first.absorb(sum(complements[1:], complements[0]))
        self._first.predict()

    def _solve(self, aim: _Work) -> _Reach:
        """A step toward the targets that `aim` sets."""
        self._tell(aim)
        (rests,) = self._ask(Block.begin_solve)
        return self._finish_solve(rests)

    def _finish_solve(self, rests: Sequence[Floats]) -> _Reach:
        own = self._first.solve(self._for_first(rests))
        dx = numbers(self._first.step.unknowns)[0, self._border, 0]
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
