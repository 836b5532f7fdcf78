"""The L-shaped method where the first stage is hard in itself: HiGHS solves the master, in rounds.

Its own cuts and heuristics then beat leopt's tree, although it must start afresh each round. So each round
teaches as much as it can: every decision that HiGHS met is tried, and small masters around the best one
follow. With few integers the tree is several times faster, and it goes first.

The constants are round figures that trade rounds against their length. None of them bears on the proof.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats
from leopt.core.program import Answer, Program, relative_gap
from leopt.solvers.lshaped.branch_and_cut import BranchAndCut
from leopt.solvers.lshaped.cut_generator import TrialPoint
from leopt.solvers.lshaped.pace import MANY_INTEGERS, is_hard_in_itself
from leopt.solvers.lshaped.search import no_bound_error

# The tree's turn
_MANY_COUNTS = 30  # integers that are not binary, from which it has none
_NODES = 1_000  # past these, and so many more for each pass, the first stage is what makes the problem hard
_NODES_A_PASS = 5
_SCOUTING_NODES = 200  # after which one short master looks for decisions

_FIRST_ACCURACY = 1e-3  # an early master gives only decisions to cut at
_FIRST_NODES = 200  # of HiGHS, for the same reason
_FEW_NODES = 10  # in a trial, or only to find decisions
_TRIAL_GAP = 0.005  # after a master that needs more, past which a trial is over
_MORE_NODES = 8  # times as many, once the cuts at its decisions change little
_EARLIER = 3  # of HiGHS's earlier decisions, which are tried too
_NEARBY_ROUNDS = 8
_NEARBY_PIVOTS = 3_000  # for all of them, beyond as many as the master took
_MIN_HELD = 0.5  # of the integers, or a nearby master is hardly smaller
_CONTINUOUS_ROUNDS = 10  # for the other variables, under one choice of the integers
_FIRST_LOOK = 0.01  # the gap at which integer second stages are first solved
_SPOILT = 0.25  # of the tolerance. Where they add more to the cost, they leave the master too little of it.
_WIDE_GAP = 0.1  # after a master, from which the mean scenario joins it. Elsewhere that only slowed it.
_SAME = 1e-6
# Presolve saves little on a master, and its answers would need a second run as a check.
_OPTIONS: dict[str, Any] = {"presolve": "off", "mip_improving_solution_save": True}


class IntegerMasters(BranchAndCut):
    _masters_bound: float | None = None
    """Once they have taken over from the open nodes."""
    _needs_mean = False

    @property
    def _master_bound(self) -> float:
        if self._masters_bound is None:
            return super()._master_bound
        return min(self._floor, self._masters_bound)

    def _search_tree(self) -> None:
        if not self._starts_with_masters:
            if self._finishes_in_tree():
                return
            self._master.restore(self._root.search.master.cuts)  # the tree has dropped those of its root
        elif self._settings.is_trial or self._integer_recourse:
            self._pace.shorten_to_trial()
        self._solve_masters()

    def _finishes_in_tree(self) -> bool:
        """It gets no short trial, since its gap closes late and then all at once."""
        while self.nodes <= _NODES + _NODES_A_PASS * self._passes:
            before = self.nodes
            if not self._step():
                return True
            if before < _SCOUTING_NODES <= self.nodes and self._integer_recourse is None:
                self._master.restore(self._root.search.master.cuts)
                # HiGHS's heuristics find better decisions than the tree's dives.
                self._learn_from(self._solve(self._master.program, _FIRST_ACCURACY, _FEW_NODES), self.bound)
            if self._has_stalled():
                if self._integer_recourse:
                    self._give_up()
                if self._has_many_integers or not self._integer_recourse:
                    break
        return False

    @property
    def _starts_with_masters(self) -> bool:
        """HiGHS draws its cuts from narrow cuts and the first stage's rows, and it rounds counts well."""
        ranges = (self._program.upper - self._program.lower)[self._integers]
        if (ranges > 1).sum() >= _MANY_COUNTS:
            return True
        return (self._is_split and self._has_many_integers) or is_hard_in_itself(self._instance.problem.first)

    @property
    def _has_many_integers(self) -> bool:
        return len(self._integers) >= MANY_INTEGERS

    def _give_up(self) -> None:
        """Not on a close search with many integers in both stages, where the extensive form is no easier."""
        is_hard = self._integer_recourse and self._has_many_integers and not self._starts_with_masters
        if not (is_hard and self.gap < _FIRST_LOOK):
            super()._give_up()

    @property
    def _first_nodes(self) -> int:
        return _FEW_NODES if self._settings.is_trial else _FIRST_NODES

    def _solve_masters(self) -> None:
        bound = self._masters_bound = self.bound
        finest = self._tolerance / 2
        accuracy = _FIRST_ACCURACY
        nodes = self._first_nodes
        while bound < self._cutoff:
            self._check_pace()
            accuracy = max(min(accuracy, self._lead_over(bound) / 10), finest)
            answer = self._solve(self._master.program, accuracy, nodes)
            bound = math.inf if answer.status == "infeasible" else max(bound, answer.bound)
            self._masters_bound = bound
            if bound >= self._cutoff:
                return
            has_learnt = self._learn_from(answer, bound)
            if answer.status == "limit":
                if self._settings.is_trial and self.gap > _TRIAL_GAP:
                    self._give_up()
                self._needs_mean |= self._lead_over(bound) > _WIDE_GAP
                is_true = self._lead_over(answer.objective) <= self._lead_over(bound) / 4
                nodes *= _MORE_NODES if is_true or not has_learnt else 1
            elif not has_learnt:
                if accuracy <= finest and bound < self._cutoff:
                    raise no_bound_error()
                accuracy /= 10

    def _solve(self, program: Program, accuracy: float, nodes: int) -> Answer:
        """From the leader. The status "limit" says that the nodes ran out."""
        start = leader.x if (leader := self._leader) else None
        most = min(nodes, np.iinfo(np.int32).max)
        whole = self._root.with_mean_scenario(program) if self._needs_mean else program
        answer = solve_program(whole, accuracy, self._deadline, start=start, mip_max_nodes=most, **_OPTIONS)
        self._pace.count_integer_master(answer.iterations)
        if answer.status == "unbounded":
            raise no_bound_error()
        if answer.status != "limit" or self._settings.is_late:
            answer.finished()
        own = slice(len(program.cost))
        earlier = tuple(self._rounded(z[own]) for z in answer.earlier[:_EARLIER])
        return replace(answer, z=None if answer.z is None else answer.z[own], earlier=earlier)

    def _learn_from(self, answer: Answer, bound: float) -> bool:
        """True if the next master will differ."""
        has_learnt = self._try_all(answer)
        if has_learnt and answer.z is not None:
            self._search_nearby(answer.z, bound, _NEARBY_PIVOTS + answer.iterations)
        return self._settle_leader(bound) or has_learnt

    def _try_all(self, answer: Answer) -> bool:
        """True if its best decision taught anything."""
        has_learnt = answer.z is not None and self._try(answer.z)
        for z in answer.earlier:
            self._try(z)
        return has_learnt

    def _try(self, z: Floats) -> bool:
        """Cut at a decision, and then at the best ones with its integers. True if that taught anything."""
        if not self._tighten(z, z):
            return False
        if (self._instance.linked & ~self._program.integer[: self._width]).any():
            held = self._program.fixing(self._program.integer, z[self._integers])
            for _ in range(_CONTINUOUS_ROUNDS):
                answer = self._relax(held.lower, held.upper)
                if answer.z is None or answer.bound >= self._cutoff:
                    break
                if not self._tighten(answer.z, self._rounded(answer.z)):
                    break
        return True

    def _search_nearby(self, z: Floats, bound: float, pivots: int) -> None:
        """Hold the integers on which the leader, the master's decision and the relaxation agree."""
        leader = self._leader
        if leader is None:
            return
        width = len(leader.x)
        spread = np.ptp([leader.x, z[:width], self._relaxed_optimum.x], axis=0)
        held = np.pad(self._program.integer & (spread <= _SAME), (0, len(z) - width))
        if held.sum() < _MIN_HELD * len(self._integers):
            return
        for _ in range(_NEARBY_ROUNDS):
            gap = self._lead_over(bound)
            if gap <= self._tolerance or pivots < 0:
                return
            accuracy = max(min(gap / 10, _FIRST_ACCURACY), self._tolerance / 2)
            answer = self._solve(self._master.program.fixing(held, z[held]), accuracy, self._first_nodes)
            pivots -= answer.iterations
            if not self._try_all(answer) or self._lead_over(answer.objective) <= accuracy:
                return

    @property
    def _leader(self) -> TrialPoint | None:
        """The best whole decision that is still in the master, with its second stages relaxed."""
        return min(self._best_by_integers.values(), key=lambda trial: trial.objective, default=None)

    def _lead_over(self, value: float) -> float:
        """How far the leader's objective lies above this, as a gap."""
        leader = self._leader
        return relative_gap(leader.objective, value, leader.gross) if leader else math.inf

    @property
    def _solves_survivors(self) -> bool:
        return self._masters_bound is None and not self._starts_with_masters

    def _settle_leader(self, bound: float) -> bool:
        """Solve its integer second stages, once the master has no much better decision. True if so."""
        leader = self._leader
        if self._integer_recourse is None or leader is None or bound >= self._cutoff:
            return False
        if self._lead_over(bound) > (_FIRST_LOOK if self.best is None else self._tolerance):
            return False
        self._evaluate_exactly(leader, self._master.below_all_cuts(leader.x), may_be_rough=False)
        # Each decision that the second stages' integers spoil would take a round of its own.
        spoilt = relative_gap(self.objective, leader.objective, leader.gross)
        if self.gap > self._tolerance and _SPOILT * self._tolerance < spoilt < math.inf:
            self._give_up()
        return True
