"""Solve the second stage of every scenario, in blocks that depend on the input alone.

That is why `n_jobs` changes no result. The second stage is split into components that share no row. Each
scenario starts from its own last basis, or from the mean scenario's where the decision has moved that one
further than the scenarios' bases lie apart.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import numpy as np

from leopt.core import Floats, Problem
from leopt.core.program import FEASIBILITY, recourse_size
from leopt.runtime.threads import in_order
from leopt.solvers.instance import Settings, WarmStart
from leopt.solvers.recourse.components import DOUBTFUL, UNSET, Answers, Components
from leopt.solvers.recourse.fallback import FallbackSolver
from leopt.solvers.small_programs.solver import SmallPrograms

Engine = Literal["kernel", "highs"]

_KERNEL_BLOCK = 600_000  # rows, columns and coefficients: a few milliseconds of work
_HIGHS_BLOCK = 20_000  # the same on HiGHS, where a larger program takes longer for each scenario
_WIDE = 500  # rows and columns, below which a poor start costs less than choosing a better one
_MANY = 30  # scenarios, beside which one more solve costs little
_MAX_STORED = 2**29  # bytes of bases
_BIG_M = 2.0**20  # times the kernel's tolerance, that is a thousandth of a scaled unit

# Round figures for where the kernel overtakes the extensive form, which `benchmarks/methods.py` shows.
_MIN_KERNEL_SIZE = 10_000  # below it, the extensive form beats even a loaded kernel
_BREAK_EVEN_SIZE = 80_000  # at which a few solves repay the loading
_FEW_SOLVES = 3
_TIME_GROWTH = 1.4  # the power of its size with which the extensive form's time grows


def kernel_pays(size: int, repeats: int = 1) -> bool:
    """Whether a few solves, or this many, would repay the time that the kernel takes to load.

    Whether it is loaded already plays no part, so that a result never depends on what ran before.
    """
    if size <= _MIN_KERNEL_SIZE:
        return False
    return bool(max(repeats / _FEW_SOLVES, 1) * (size / _BREAK_EVEN_SIZE) ** _TIME_GROWTH > 1)


def can_keep_bases(scenarios: int, width: int) -> bool:
    return 0 < scenarios * width <= _MAX_STORED


def _suits_kernel(problem: Problem) -> bool:
    second = problem.second
    technology = problem.technology
    # In `y >= d - M (1 - open)` the kernel would hold its tolerance against M, where HiGHS gets only d.
    rows = technology.row[abs(technology.values.base) > _BIG_M]
    limits = abs(np.append(second.row_lower.base[rows], second.row_upper.base[rows]))
    return second.is_linear and not (limits[np.isfinite(limits)] > _BIG_M).any()


class Oracle:
    """Solves second stages by the kernel, if asked to, and by HiGHS or Clarabel wherever that cannot.

    The kernel is also left out where the `deadline` leaves no time to compile it.
    With `presolve`, its bases leave out the singleton rows.
    """

    def __init__(
        self,
        problem: Problem,
        engine: Engine,
        feasibility: float,
        deadline: float = math.inf,
        presolve: bool = False,
    ) -> None:
        self.components = Components.find(problem)
        self.doubted = 0
        """How many solves the kernel has handed to HiGHS."""
        self._fallback = FallbackSolver(problem, self.components, feasibility)
        size = recourse_size(problem)
        self._second = problem.second
        self._highs_block = max(_HIGHS_BLOCK // size, 1)
        self.block = self._highs_block
        self.kernel = None
        if engine == "kernel" and _suits_kernel(problem):
            from leopt.runtime import jit as compiler
            from leopt.solvers.recourse.kernel import Kernel

            kernel = Kernel(problem, self.components, feasibility, presolve)
            with suppress(compiler.NoTimeToCompileError), compiler.until(deadline):
                if deadline < math.inf:
                    kernel.load()
                self.kernel = kernel
                self.block = max(_KERNEL_BLOCK // size, 8)

    def solve(
        self, outcomes: Floats, decisions: Floats, bases: np.ndarray, deadline: float, points: bool = False
    ) -> Answers:
        """`decisions` has a row for each outcome, or one for all. `bases` has one for each, or none.

        With `points`, the answers hold the optimal second-stage variables too.
        """
        if self.kernel is None:
            return self._fallback.solve(outcomes, decisions, deadline, points)
        answers = self.kernel.solve(outcomes, decisions, bases, points, deadline)
        if answers.status.max() == DOUBTFUL:
            doubted = np.flatnonzero((answers.status == DOUBTFUL).any(axis=1))
            self.doubted += len(doubted)
            for rows in np.split(doubted, range(self._highs_block, len(doubted), self._highs_block)):
                own = decisions if len(decisions) == 1 else decisions[rows]
                second_opinion = self._fallback.solve(outcomes[rows], own, deadline, points)
                for field in Answers._fields:
                    getattr(answers, field)[rows] = getattr(second_opinion, field)
        return answers


class Recourse(Oracle):
    """The second stages of `outcomes`. With `warm_start`, each starts from its own last basis, kept there."""

    def __init__(
        self,
        problem: Problem,
        outcomes: Floats,
        engine: Engine,
        warm_start: WarmStart | None = None,
        feasibility: float = FEASIBILITY,
        deadline: float = math.inf,
    ) -> None:
        super().__init__(problem, engine, feasibility, deadline, presolve=True)
        if problem.second.integer.any() and not problem.second.cones:
            self._fallback.small_programs = SmallPrograms(len(outcomes), deadline)
        self._outcomes = np.ascontiguousarray(outcomes)
        width = len(self.kernel.opening) if self.kernel else 0
        self._bases = np.zeros((0, width), np.int8)
        self._keeps_bases = bool(warm_start) and can_keep_bases(len(outcomes), width)
        self._probe_step = 1 + len(outcomes) // 16
        if self.kernel and warm_start and self._keeps_bases:
            shape = (len(outcomes), width)
            signature = np.concatenate([shape, self.kernel.signature()])
            last = warm_start.basis_signature
            if warm_start.bases is None or last is None or not np.array_equal(last, signature):
                warm_start.bases = np.full(shape, UNSET, np.int8)
                warm_start.basis_signature = signature
            self._bases = warm_start.bases

    def follow(self, other: Recourse) -> None:
        """Spare the cold start that `other`, on the same problem, has made."""
        if self.kernel and other.kernel:
            self.kernel.opening[:] = other.kernel.opening

    def _choose_starts(self, decision: Floats, deadline: float) -> None:
        """The mean scenario's basis lies nearer to each scenario's than they do to each other.

        It also beats a scenario's own last basis once the decision has moved far enough.
        """
        if self.kernel is None:
            return
        opening = self.kernel.opening
        is_fresh = not (self._keeps_bases and self._has_bases())
        if not (is_fresh or (len(opening) > _WIDE and len(self._outcomes) >= _MANY)):
            return
        if not is_fresh and opening[0] == UNSET:  # the bases come from another solve
            opening[:] = self._bases[0]
        before = opening.copy()
        self.kernel.open_at(
            self._outcomes[:: 1 + len(self._outcomes) // 1000].mean(axis=0)[None], decision, deadline
        )
        if is_fresh or (opening != before).mean() > self._spread(before):
            self._restart(opening)

    def _has_bases(self) -> bool:
        return bool(self._bases[0, 0] != UNSET)

    def _spread(self, opening: np.ndarray) -> float:
        """The share of some scenarios' bases that differs from the last sweep's `opening`."""
        return float((self._bases[:: self._probe_step] != opening).mean())

    def _restart(self, opening: np.ndarray) -> None:
        self._bases[:] = opening

    def sweep(
        self, decisions: Floats, settings: Settings, points: bool = False
    ) -> Iterator[tuple[slice, Answers]]:
        """Each block of scenarios in order. `decisions` has one row for each scenario, or one for all.

        Raises TimeoutError past the deadline.
        """
        self._choose_starts(decisions[:1], settings.deadline)
        yield from self._solve_blocks(self._blocks(points), decisions, settings, points)

    def _blocks(self, points: bool) -> list[slice]:
        count = len(self._outcomes)
        step = 1 if self._second.integer.any() else self.block
        if self.kernel:  # smaller blocks cost more calls, but keep threads evenly busy
            step = min(step, max(count // 24, step // 10, 1))
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def _solve_blocks(
        self, blocks: list[slice], decisions: Floats, settings: Settings, points: bool
    ) -> Iterator[tuple[slice, Answers]]:
        def solve(block: slice) -> tuple[slice, Answers]:
            if settings.is_late:
                raise TimeoutError
            own = decisions if len(decisions) == 1 else decisions[block]
            return block, self.solve(
                self._outcomes[block], own, self._bases[block], settings.deadline, points
            )

        return in_order(solve, blocks, settings.n_jobs)

    def responses(self, x: Floats, settings: Settings) -> Iterator[tuple[slice, Floats]]:
        """Each block's optimal second-stage variables under one decision, or NaN where there are none."""
        for block, answers in self.sweep(x[None], settings, points=True):
            if answers.status.any():
                answers.point[answers.status.any(axis=1)] = np.nan
            yield block, answers.point
