"""Training with integers: cuts from the relaxations while those gain, and then Lagrangian cuts."""

from __future__ import annotations

import math

import numpy as np

from leopt.core import Floats, Status
from leopt.solvers.multistage.graph import Future, Graph
from leopt.solvers.multistage.integers.lagrangian import LagrangianBackward
from leopt.solvers.multistage.nested_benders import TreePass, TreeTooLargeError
from leopt.solvers.multistage.training import PROOF, Training

_SECOND = 1e6  # of work
# For each kind of cut, the gain along a path that is too little to go on for, once so much work is done.
_ENOUGH = (
    (0.0, 1e-4),
    (0.5 * _SECOND, 1e-3),
    (2 * _SECOND, 5e-3),
    (5 * _SECOND, 2e-2),
    (20 * _SECOND, math.inf),
)
_LEAST_PATHS = 30
_IDLE_PASSES = 4  # over the tree, that together close less of the gap than this share:
_IDLE = 0.05


class IntegerTraining(Training):
    def __init__(
        self,
        graph: Graph,
        backward: LagrangianBackward,
        origin: Future,
        state: Floats,
        tolerance: float | None,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(graph, backward, origin, state, tolerance, rng)
        self._lagrangian = backward
        self._begun = 0.0  # the work before this kind of cut
        self._passes: list[float] = []  # the bound before each

    @property
    def _is_late(self) -> bool:
        return self._backward.runner.work - self._begun > _ENOUGH[-1][0]

    def _iterate(self) -> Status | None:
        return self._ending(super()._iterate())

    def _has_converged(self) -> bool:
        work = self._work[-1] - self._begun
        enough = max(gap for least, gap in _ENOUGH if work >= least)
        if self._tolerance is not None and self._lagrangian.is_on:
            enough = self._tolerance
        has_paths = self._paths[-1] >= _LEAST_PATHS or enough == math.inf
        return has_paths and self.estimated_gap <= enough and math.isfinite(self.bound)

    def _pass_over_tree(self) -> Status | None:
        self._passes.append(self.bound)
        before = self._backward.feasibility_cuts
        status = super()._pass_over_tree()
        if self._backward.feasibility_cuts > before and not self._is_late:
            self._passes = []
        return self._ending("converged" if status is None and self._is_idle() else status)

    def _solves_for_a_proof(self, work: float = math.inf) -> float:
        """A proof is unlikely, so a pass may take no more than the training has."""
        return super()._solves_for_a_proof(max(self._backward.runner.work, _SECOND))

    def _is_idle(self) -> bool:
        """If so, it has found the policy's value."""
        self._take_bound()
        if len(self._passes) < _IDLE_PASSES or not self._has_proof_in_reach:
            return False
        rise = self.bound - self._passes[-_IDLE_PASSES]
        if not (self._is_late or rise <= _IDLE * self._size()):
            return False
        try:
            value = TreePass(self._backward, self._origin, self._state).value
        except TreeTooLargeError:
            return True
        gap = value - self.bound
        is_open = gap > (self._tolerance or PROOF) * self._size()
        if not (is_open and (self._is_late or rise <= _IDLE * gap)):
            return False
        self.value = value
        return True

    def _ending(self, status: Status | None) -> Status | None:
        if status != "converged" or self._lagrangian.is_on:
            return status
        self._lagrangian.is_on = True
        self._begun = self._backward.runner.work
        self._passes = []
        self._paths = [0]
        self._gains = [0.0]
        self._work = [self._begun]
        self._bounds = [self.bound]
        self.value = None
        return None
