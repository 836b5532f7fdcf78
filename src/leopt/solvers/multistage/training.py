"""Trains a policy until it is proved optimal, or has converged. Counting work, it stops alike anywhere."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from leopt.core import Floats, Status
from leopt.core.program import magnitude, relative_gap
from leopt.solvers.multistage import sddp
from leopt.solvers.multistage.backward import Backward
from leopt.solvers.multistage.graph import Future, Graph
from leopt.solvers.multistage.nested_benders import MAX_SOLVES, TreePass, TreeTooLargeError, tree_size
from leopt.solvers.multistage.no_optimum import infeasible

PROOF = 1e-6
"""The tolerance of a proof, unless the user sets one."""
SECOND = 1e6  # of work
_PATIENCE = 60 * SECOND  # after which a bound that hardly rises ends it, too
_STALLED = 2e-3  # the share by which the later half of the work has raised it
_MAX_PROOF_WORK = 30 * SECOND  # of one pass over the tree
_LEAST_PATHS = 100  # that must agree on the gap, for rare states to have had their chance
_FEWEST_PATHS = 24
_PLAIN_EVERY = 4  # iterations, one of which keeps to the states that the policy really reaches
_CHECK_EVERY = 3  # measurements. A check costs about as much as an iteration.
_MAX_PATHS = 32  # of one iteration
_PATHS_FOR_ONE_MORE = 200  # several paths at once learn less each, which matters most at first


class Training:
    """Improves the cuts that follow `origin`, for the paths that leave it in `state`.

    Attributes:
        value: The exact value of the policy as it stands, if a pass over the tree has found it.
    """

    def __init__(
        self,
        graph: Graph,
        backward: Backward,
        origin: Future,
        state: Floats,
        tolerance: float | None,
        rng: np.random.Generator,
    ) -> None:
        self.iterations = 0
        self.status: Status | None = None
        self.value: float | None = None
        self.gross = 0.0
        self._graph = graph
        self._backward = backward
        self._origin = origin
        self._state = state
        self._tolerance = tolerance
        self._rng = rng
        self._played = 0
        self._cheap_paths = 1  # as many as take no longer to solve than the Python around them does
        self._paths = [0]  # this and the next three are totals, after each iteration that measured the gap
        self._gains = [0.0]
        self._work = [0.0]
        self._bounds = [-math.inf]
        self._has_proof_in_reach = not (graph.is_endless or graph.is_sampled)
        self._needs_paths_to_meet = False
        self._next_pass = 0.0
        self.bound = -math.inf

    @property
    def estimated_gap(self) -> float:
        """From the latest quarter of the paths. It errs on the high side, since the gap has fallen since."""
        paths = self._paths[-1]
        since = int(np.searchsorted(self._paths, paths - max(paths // 4, 1), side="right")) - 1
        gain = (self._gains[-1] - self._gains[since]) / max(paths - self._paths[since], 1)
        return gain / magnitude(self.bound, 0.0) if paths and math.isfinite(self.bound) else math.inf

    def run(self, report: Callable[[], None], most_work: float = math.inf) -> Status:
        """`report` is called after each iteration. Raises TimeoutError at the runner's deadline."""
        while self.status is None and self._backward.runner.work < most_work:
            self.status = self._pass_over_tree() if self._is_time_for_a_pass() else self._iterate()
            self.iterations += 1
            self._take_bound()
            report()
        return self.status or "limit"

    def _take_bound(self) -> None:
        cuts = self._origin.cuts
        if cuts.excludes(self._state):
            raise infeasible(self._graph, self._origin, self._state)
        if cuts.is_bounded:
            self.bound = max(self.bound, float(cuts.at(self._state[None])[0]))

    def _iterate(self) -> Status | None:
        self.value = None
        paths = min(max(1 + self._played // _PATHS_FOR_ONE_MORE, self._cheap_paths), _MAX_PATHS)
        paths = 1 << (paths.bit_length() - 1)
        origin = sddp.Visit(self._origin, self._state[None], 1.0)
        may_shrink = self.iterations % _PLAIN_EVERY > 0
        explores = self.iterations % _PLAIN_EVERY == _PLAIN_EVERY // 2
        runner = self._backward.runner
        work = runner.work
        overhead = runner.overhead
        gain = sddp.iterate(self._graph, self._backward, origin, paths, self._rng, may_shrink, explores)
        self._played += paths
        overhead = runner.overhead - overhead
        each = (runner.work - work - overhead) / paths
        self._cheap_paths = min(int(overhead / (1 + each)), 2 * paths)
        return None if gain is None else self._measured(paths, gain)

    def _measured(self, paths: int, gain: float) -> Status | None:
        """Take in the mean gain along so many paths."""
        self._paths.append(self._paths[-1] + paths)
        # A path without a value counts as wholly wrong.
        self._gains.append(self._gains[-1] + paths * (gain if gain < math.inf else self._size()))
        self._work.append(self._backward.runner.work)
        self._bounds.append(self.bound)
        if not self._has_converged():
            return None
        if self._has_proof_in_reach:
            self._next_pass = 0.0
            return self._pass_over_tree()
        return "converged"

    def _size(self) -> float:
        return magnitude(self.bound, 0.0) if math.isfinite(self.bound) else 1.0

    def _has_converged(self) -> bool:
        work = self._work[-1]
        least = _LEAST_PATHS if work > SECOND else 4 * _LEAST_PATHS
        if self._tolerance is not None:  # a loose one can overlook states that are less rare
            least = min(least, max(_FEWEST_PATHS, int(0.4 / self._tolerance)))
        if self._paths[-1] < least and work < _PATIENCE:
            return False
        if self._tolerance is not None:
            return self._is_within(self._tolerance)
        if self._is_within(_enough(work)):
            return True
        halfway = self._bounds[int(np.searchsorted(self._work, work / 2))]
        # The test loosens, so that it ends even where gains and costs cancel to almost nothing.
        stalled = _STALLED * (work / _PATIENCE) ** 2 * self._size()
        return work > _PATIENCE and self.bound - halfway <= stalled

    def _is_within(self, gap: float) -> bool:
        """Paths of one iteration take each other's gains, and so do the laps of an endless cycle.

        So a small estimate is checked, now and then, against the errors of the cuts as they stand.
        """
        if self.estimated_gap > gap or len(self._paths) % _CHECK_EVERY:
            return False
        origin = sddp.Visit(self._origin, self._state[None], 1.0)
        return sddp.policy_error(self._graph, self._backward, origin, self._rng) <= gap * self._size()

    def _is_time_for_a_pass(self) -> bool:
        """Sampled paths learn faster at first, so they get as much work as a pass takes before the first."""
        if not self._has_proof_in_reach or self._backward.runner.work < self._next_pass:
            return False
        solves, work = tree_size(self._graph, self._origin, _MAX_PROOF_WORK)
        if solves > MAX_SOLVES or work > _MAX_PROOF_WORK:
            self._next_pass = math.inf
            self._needs_paths_to_meet = True
        elif not self.iterations:
            self._next_pass = work
        return self._backward.runner.work >= self._next_pass

    def _solves_for_a_proof(self, work: float = _MAX_PROOF_WORK) -> float:
        if self._needs_paths_to_meet:  # which they seldom do, so the attempt must be cheap
            work = min(work, max(self._backward.runner.work / 4, SECOND / 2))
        return min(work, _MAX_PROOF_WORK) / max(position.work for position in self._graph.positions)

    def _pass_over_tree(self) -> Status | None:
        runner = self._backward.runner
        before = runner.work
        self._take_bound()
        try:
            tree = TreePass(self._backward, self._origin, self._state, self._solves_for_a_proof())
        except TreeTooLargeError:
            self._has_proof_in_reach = False
            return None
        tolerance = self._tolerance or PROOF
        self.value = tree.value
        self.gross = tree.gross
        gap = relative_gap(tree.value, self.bound, tree.gross)
        if gap <= tolerance:
            return "optimal"
        if self._tolerance is None and runner.work > _PATIENCE and gap <= _enough(runner.work):
            return "converged"
        self.value = None
        cuts = self._backward.cuts
        size = magnitude(tree.value, tree.gross) if tree.value < math.inf else self._size()
        tree.refine(negligible=tolerance * size / 10)
        self._next_pass = runner.work + (runner.work - before) / 4
        if self._backward.cuts > cuts:
            return None
        # Integers leave a gap that no cut closes. The bases have changed, and ties may fall otherwise.
        self.value = TreePass(self._backward, self._origin, self._state).value
        return "converged"


def _enough(work: float) -> float:
    """The gap to stop at if the user set none. It grows with the work, as each digit costs more.

    It is that of a proof for half a second, then 0.01%, 0.1% after two seconds and 1% from ten on.
    """
    halves = 2 * work / SECOND
    return PROOF if halves < 1 else min(1e-4 * halves**1.5, 1e-2)
