"""A decision that breaks its chance constraints nearly as often as they allow, and no more.

A sample's optimum breaks them more often than it did on the sample. So the sample is solved at other levels,
until the rates are right on a far larger one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.assess.certify.candidates import Candidate
from leopt.assess.certify.runs import Runner, Task
from leopt.core import Decision, Floats, InfeasibleError, ModelError, Scenarios, UnboundedError
from leopt.solvers.chance.sides import Sides

_SOLVES = 5
_BLENDS = 3
_AIM = 0.99  # of the target rates, so that a step which lands near them lands below
_CLOSE = 0.97  # of a target rate, from which the rest would save too little
_MAX_STEP = 3  # the factor by which a level may change at once
_MAX_LEVEL = 0.9
_CVAR_LEVEL = 2.5  # times a rate: the level at which the approximation gives that rate, for a normal tail
_CVAR_SIZE = 8  # times the scenarios, since the approximation needs no binary variables


class _Tried(NamedTuple):
    candidate: Candidate
    cost: float
    shares: Floats
    """Each group's rate over its target."""

    @property
    def share(self) -> float:
        return float(self.shares.max())


class Calibration:
    """`targets` are the rates to stay within on `sample`, one for each group."""

    def __init__(self, runner: Runner, sample: Scenarios, targets: Floats) -> None:
        self._runner = runner
        self._sample = sample
        self._targets = targets
        self._tried: list[_Tried] = []

    def best(
        self, task: Task, known: Sequence[Candidate], report: Callable[[int, int], None]
    ) -> Candidate | None:
        """From solves like `task`, the `known` decisions, and blends. None if all break a group too often."""
        problem = self._runner.problem
        for candidate in known:
            self._try(candidate)
        # Where exact solves are hard, they would have to be too small to find a good decision.
        is_hard = [
            bool(one.approximation) or not Sides.of(problem, one).is_right_hand for one in problem.chance
        ]
        if any(is_hard):
            try:
                self._solve_at_levels(replace(task, size=_CVAR_SIZE * task.size), np.array(is_hard), report)
            except ModelError:  # the approximation takes no equation
                if any(group.approximation for group in problem.chance):
                    raise
        if not any(is_hard) or not self._safe():
            self._solve_at_levels(task, np.array([bool(one.approximation) for one in problem.chance]), report)
        for _ in range(_BLENDS):
            self._blend()
        safe = self._safe()
        return safe.candidate if safe else None

    def _try(self, candidate: Candidate) -> _Tried:
        runner = self._runner
        result = runner.evaluate(candidate.decision, self._sample).under(runner.risk, runner.problem.maximize)
        rates = np.array([one.rate for one in result.violations])
        shares = rates / self._targets
        self._tried.append(_Tried(candidate, runner.problem.sign * result.objective, shares))
        return self._tried[-1]

    def _safe(self) -> _Tried | None:
        return min((one for one in self._tried if one.share <= 1), key=lambda one: one.cost, default=None)

    def _solve_at_levels(self, task: Task, is_cvar: np.ndarray, report: Callable[[int, int], None]) -> None:
        runner = self._runner
        number = runner.reserve()
        levels = self._targets * np.where(is_cvar, _CVAR_LEVEL, 1.0)
        own: list[_Tried] = []
        for done in range(1, _SOLVES + 1):
            levels = np.minimum(levels, _MAX_LEVEL)
            groups = tuple(zip(levels.tolist(), is_cvar.tolist(), strict=True))
            try:
                solution = runner.run(replace(task, levels=groups), number)
            except (InfeasibleError, UnboundedError):  # the bound's own batch will tell if the model is
                return
            if solution.decision is None:
                raise TimeoutError
            tried = self._try(Candidate(solution.decision, solution.method))
            report(done, _SOLVES)
            is_stuck = tried.share <= 1 and bool(own) and solution.decision == own[-1].candidate.decision
            own.append(tried)
            is_bracketed = min(one.share for one in own) <= 1 < max(one.share for one in own)
            if (
                is_stuck
                or _CLOSE <= tried.share <= 1
                or (is_bracketed and not runner.problem.first.integer.any())
            ):
                return
            # Each miss aims lower, since a few scenarios move the rate in jumps.
            aim = _AIM ** (done * done) if tried.share > 1 else _AIM
            levels = levels * np.clip(aim / np.maximum(tried.shares, 1e-9), 1 / _MAX_STEP, _MAX_STEP)

    def _blend(self) -> None:
        """From the best safe decision toward the nearest cheaper one, as far as the rates should allow."""
        safe = self._safe()
        if safe is None or self._runner.problem.first.integer.any() or safe.share >= _AIM:
            return
        cheaper = [one for one in self._tried if one.cost < safe.cost and math.isfinite(one.share)]
        if not cheaper:
            return
        risky = min(cheaper, key=lambda one: one.share)
        broken = risky.shares > 1
        step = ((1 + _AIM) / 2 - safe.shares[broken]) / (risky.shares - safe.shares)[broken]
        start, end = (one.candidate.decision.vector for one in (safe, risky))
        decision = Decision(self._runner.problem.decisions, start + step.min() * (end - start))
        self._try(Candidate(decision, safe.candidate.method))
