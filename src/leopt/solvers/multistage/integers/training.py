"""Training with integers: Lagrangian cuts, in turn with the far cheaper ones from the relaxations."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import count

import numpy as np

from leopt.core import Floats, Status
from leopt.core.program import relative_gap
from leopt.solvers.multistage import sddp
from leopt.solvers.multistage.graph import Future, Graph
from leopt.solvers.multistage.integers.lagrangian import LagrangianBackward
from leopt.solvers.multistage.integers.narrowing import Snapshot, excess, narrowed
from leopt.solvers.multistage.nested_benders import TreePass, TreeTooLargeError
from leopt.solvers.multistage.simulation import Paths, Simulation
from leopt.solvers.multistage.training import PROOF, SECOND, Training

# These figures come from inventories of 1 to 5 products, with fixed costs or packs, and from random trees.
# Without a tolerance, the gain along a path that is too little to go on for, once so much work is done.
_ENOUGH = ((0.0, 1e-4), (0.5 * SECOND, 3e-3), (2 * SECOND, 1e-2), (5 * SECOND, 3e-2))
_PATIENCE = 10 * SECOND  # after which a bound that hardly rises ends it, too
# The share by which the later half of the work has raised it. It loosens as the work goes on.
_STALLED = 2e-2
_OPENING = 2e4  # work on the relaxations alone
_RELAXED_PRICE = 1.5  # of their work, so that they get two fifths of all
_RELAXED_PATHS = 2
_FIRST_PATHS = 4  # of an iteration with Lagrangian cuts, whose searches help each other
_MOST_PATHS = 16
_LEAST_PATHS = 24
_PER_CUT = 10  # solves that a Lagrangian cut takes
_LEAST_PROOF = 2_000  # solves of a pass over the tree, that are always tried
_IDLE_PASSES = 4  # that together close less of the gap than this share:
_IDLE = 0.05
_WORTH_NARROWING = 1e-2  # the share of the bound by which it must raise the cuts along a path
_SAMPLE = 100  # paths, for the range of the states and for comparing policies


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
        self._lead = _OPENING  # the work by which Lagrangian cuts are ahead of their share
        self._passes: list[float] = []  # the bound before each
        self._excess: float | None = None  # of narrowed cuts, relative to the bound

    @property
    def _start(self) -> sddp.Visit:
        return sddp.Visit(self._origin, self._state[None], 1.0)

    def run(self, report: Callable[[], None], most_work: float = math.inf) -> Status:
        status = super().run(report, most_work)
        if status == "converged" and self._excess_of_narrowing() > _WORTH_NARROWING:
            self._narrow()
        if self.value is not None and relative_gap(self.value, self.bound, self.gross) <= self._proof:
            return "optimal"
        return status

    @property
    def _proof(self) -> float:
        return self._tolerance or PROOF

    def _iterate(self) -> Status | None:
        self.value = None
        measured = self._add_cuts(self._lagrangian)
        return measured and self._measured(*measured)

    def _add_cuts(self, backward: LagrangianBackward) -> tuple[int, float] | None:
        """One iteration. For Lagrangian cuts, it returns the number of paths and their mean gain."""
        before = backward.runner.work
        is_on = backward.is_on = self._lead <= 0
        paths = min(_FIRST_PATHS + self._played // 4, _MOST_PATHS) if is_on else _RELAXED_PATHS
        gain = sddp.iterate(
            self._graph, backward, self._start, paths, self._rng, may_shrink=False, explores=not is_on
        )
        self._lead += (backward.runner.work - before) * (1 if is_on else -_RELAXED_PRICE)
        self._played += paths * is_on
        backward.is_on = True
        return (paths, gain or 0.0) if is_on else None

    def _has_converged(self) -> bool:
        work = self._work[-1]
        halfway = self._bounds[int(np.searchsorted(self._work, work / 2))]
        stalled = (_STALLED / 10 if self._tolerance else _STALLED) * work / _PATIENCE
        if work > _PATIENCE and not self.bound - halfway > stalled * self._size():
            return True
        if self._paths[-1] < _LEAST_PATHS or not math.isfinite(self.bound):
            return False
        # What the bound may still gain matters little, beside a gap that it can never close.
        return self.estimated_gap <= (self._tolerance or max(_enough(work), self._excess_of_narrowing() / 10))

    def _solves_for_a_proof(self, work: float = math.inf) -> float:
        """A proof is unlikely, so a pass and its cuts may take no more than the training has."""
        affordable = super()._solves_for_a_proof(max(self._backward.runner.work, SECOND) / _PER_CUT)
        return max(affordable, _LEAST_PROOF)

    def _pass_over_tree(self) -> Status | None:
        self._passes.append(self.bound)
        before = self._backward.feasibility_cuts
        status = super()._pass_over_tree()
        is_late = self._backward.runner.work > _PATIENCE
        if self._backward.feasibility_cuts > before and not is_late:
            self._passes = []
        if status or len(self._passes) < _IDLE_PASSES or not self._has_proof_in_reach:
            return status
        self._take_bound()
        rise = self.bound - self._passes[-_IDLE_PASSES]
        value = None if rise > _IDLE * self._size() else self._exact_value()
        if value is None or rise > (2 * _IDLE if is_late else _IDLE) * (value - self.bound):
            return None
        self.value = value
        return "converged"

    def _exact_value(self) -> float | None:
        if self._has_proof_in_reach:
            try:
                return TreePass(
                    self._backward, self._origin, self._state, 2 * self._solves_for_a_proof()
                ).value
            except TreeTooLargeError:
                self._has_proof_in_reach = False
        return None

    def _narrowed(self) -> LagrangianBackward:
        return narrowed(self._lagrangian, self._visits(_SAMPLE))

    def _visits(self, paths: int) -> list[sddp.Visit]:
        picker = sddp.Picker(self._rng, explores=False)
        trail = sddp.forward(self._graph, self._backward, self._start, paths, picker)
        return [visit for visits in trail for visit in visits]

    def _excess_of_narrowing(self) -> float:
        if self._excess is None:
            self._excess = excess(self._narrowed(), self._lagrangian, self._visits(2)) / 2 / self._size()
        return self._excess

    def _narrow(self) -> None:
        """Train on narrowed domains, in rounds that grow. However it ends, the best policy is in place."""
        runner = self._backward.runner
        begun = runner.work
        seed = self._rng.integers(2**32, size=4).tolist()
        least, value = self._score(seed)
        best = Snapshot.of(self._graph)
        self._played = 0
        self._lead = 0.0
        try:
            for round_ in count(1):
                backward = self._narrowed()
                gains: list[float] = []
                while len(gains) < round_ or self._lead > 0:
                    if measured := self._add_cuts(backward):
                        gains.append(measured[1])
                score, exact = self._score(seed)
                if score < least:
                    least, value = score, exact
                    best = Snapshot.of(self._graph)
                work = runner.work - begun
                if work > _PATIENCE or (round_ > 2 and gains[-1] <= _enough(work) * self._size()):
                    break
        finally:
            best.restore(self._graph)
            self.value = value

    def _score(self, seed: list[int]) -> tuple[float, float | None]:
        """By which to compare policies, and the exact value if that is what it is."""
        if (value := self._exact_value()) is not None:
            return value, value
        paths = Paths(0, 0, self._state, _SAMPLE, seed=seed)
        values = Simulation(self._graph, paths, self._backward.runner).values / self._graph.unit
        return float(values.mean()), None


def _enough(work: float) -> float:
    return max(gap for least, gap in _ENOUGH if work >= least)
