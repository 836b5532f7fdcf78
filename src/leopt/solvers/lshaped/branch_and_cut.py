"""The L-shaped method with integers: the relaxation's cuts open one search tree, which adds its own.

Whole-number points always get a pass over the scenarios, and fractional ones while that tends to raise the
bound. Integer second stages are solved only for a decision that survives its relaxed cuts.

The constants are round figures that trade passes against nodes. None of them bears on the proof.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from leopt.backends.search_tree import Tree
from leopt.core import Floats, Progress, SolverError, Status
from leopt.core.program import Answer, finer, magnitude, relative_gap
from leopt.solvers.cuts.model import Cuts
from leopt.solvers.instance import Instance, NoOptimumError, Responses, Settings, listed
from leopt.solvers.lshaped.cut_generator import TrialPoint
from leopt.solvers.lshaped.integer_recourse import IntegerRecourse
from leopt.solvers.lshaped.pace import Pace
from leopt.solvers.lshaped.relaxation import Relaxation
from leopt.solvers.lshaped.root import Root, SplitRoot
from leopt.solvers.lshaped.search import no_bound_error
from leopt.solvers.lshaped.trust_region import MAX_WIDENINGS, WIDENING, Box
from leopt.solvers.method import TRY_EXTENSIVE, Incumbent, Result
from leopt.solvers.recourse import Engine
from leopt.solvers.tree_search import result_of, run_search

_NODES_A_REPORT = 100
_WHOLE = 1e-6  # the distance from a whole number that is only the solver's tolerance
_ROUGH = 0.02  # the accuracy of an early decision's integer second stages
_NEARLY = 2  # times the tolerance: a gap at which a search that has stalled may double its work once more
_HALF_STEP_GAP = 1e-4  # below which the master's point is near enough to go all the way

# Cuts at fractional points
_MIN_GAIN = 0.3  # the share of a node's gap that a pass should close
_MAX_NODE_GAP = 0.1  # of the objective, which stands in for that gap while there is no good decision
_MAX_CREDIT = 10.0  # passes that may fail in a row
_CREDIT_A_NODE = 0.1  # so that every tenth node tries again
_MAX_ROUNDS = 2  # on one node

# Cuts on the whole second stage, after a root in pieces
_ROOT_ROUNDS = 30
_ROOT_GAP = 2e-4
_MAX_ROOT_GAP = 2e-3  # after those rounds, past which the pieces are given up


class _CutBudget:
    """A fractional point gets cuts for as long as those tend to pay, and now and then after that."""

    def __init__(self) -> None:
        self._credit = _MAX_CREDIT
        self._rounds = 0

    def allows_pass(self) -> bool:
        """Asked once for each fractional point, which earns a little credit."""
        self._credit += _CREDIT_A_NODE
        return self._credit >= 1

    def count_pass(self, gain: float, gap: float) -> bool:
        """True if the node is worth solving again, since its cuts may have closed it."""
        self._credit = min(self._credit + (1 if gain > _MIN_GAIN * gap else -1), _MAX_CREDIT)
        self._rounds = self._rounds + 1 if gain > gap and self._rounds < _MAX_ROUNDS else 0
        return self._rounds > 0


class BranchAndCut(Tree):
    """The tree's `step` calls `_relax` to bound a node, and `_tighten` to cut off that node's optimum."""

    _master: Relaxation
    _relaxed_optimum: TrialPoint

    def __init__(self, instance: Instance, settings: Settings, engine: Engine, groups: int | None) -> None:
        self._instance = instance
        self._settings = settings
        self._width = len(instance.problem.first.cost)
        self._engine = engine
        self._groups = groups
        self._root = Root(instance.relaxed(), settings, engine, groups)
        first = self._root.search.generator.first
        integer = np.pad(instance.problem.first.integer, (0, len(first.cost) - self._width))
        super().__init__(replace(first, integer=integer), settings.tolerance, settings.deadline)
        subproblems = len(instance) if instance.problem.second.integer.any() else 0
        self._pace = Pace(instance.size, subproblems)
        self._integer_recourse = IntegerRecourse(instance, settings, self._pace) if subproblems else None
        self._budget = _CutBudget()
        self._is_split = False
        self._has_reprieve = True
        self._tree_passes = 0
        self._incumbents: list[Incumbent] = []
        self._responses: Responses | None = None
        self._best_by_integers: dict[bytes, TrialPoint] = {}
        self._evaluated: set[bytes] = set()
        self._last_point = np.zeros(0)
        """Of the master. If that comes again, its cuts were only rounding."""
        self._excluded_bound = math.inf
        """The least bound of the decisions that no-good cuts have taken out of the master."""

    def run(self) -> Result:
        return run_search(self, self._search, self._result, self._tolerance, "The L-shaped method")

    def _search(self) -> None:
        self._solve_root()
        self._try_guesses()
        self._search_tree()

    def _solve_root(self) -> None:
        self._is_split = self._groups is None and self._solve_root_in_pieces()
        if not self._is_split:
            self._relax_root()

    def _relax_root(self) -> None:
        self._relaxed_optimum = self._root.search.relax()
        self._master = self._root.master(self._program, finer(self._tolerance))

    def _solve_root_in_pieces(self) -> bool:
        """True if the second stage falls into pieces that leave out little of its cost."""
        pieces = self._instance.pieces(self._deadline)
        if pieces is None:
            return False
        whole = self._root
        self._root = SplitRoot(self._instance.relaxed(), pieces, self._settings, self._engine)
        with suppress(NoOptimumError, SolverError):  # the pieces may be unbounded where the whole is not
            self._relax_root()
            if self._cut_root():
                return True
        self._root = whole
        return False

    def _cut_root(self) -> bool:
        """Learn what the pieces leave out, halfway to the master's optimum. False if that takes long."""
        x = self._relaxed_optimum.x
        best, _ = self._separate(x, self._master.below_all_cuts(x))
        gap = math.inf
        for _ in range(_ROOT_ROUNDS):
            z = self._relax(self._program.lower, self._program.upper).z
            if z is None:
                return False
            gap = relative_gap(best.objective, self._master.value(z), best.gross)
            if gap <= _ROOT_GAP:
                break
            x = z[: len(x)]
            trial, _ = self._separate(x if best.objective == math.inf else (x + best.x) / 2, z)
            best = min(best, trial, key=lambda one: one.objective)
        return gap <= _MAX_ROOT_GAP

    def _try_guesses(self) -> None:
        """Until one is feasible."""
        for x in map(self._rounded, self._guesses()):
            if self.best is None and self._program.admits(x):
                below_all_cuts = self._master.below_all_cuts(x)
                trial, _ = self._separate(x, below_all_cuts)
                self._remember(x[self._integers].tobytes(), trial)
                if self._integer_recourse is None or self._solves_survivors:
                    self._evaluate_exactly(trial, below_all_cuts)
                self._report()

    def _guesses(self) -> Iterator[Floats]:
        """The caller's decision, then the relaxation's, rounded up as capacities need, or to the nearest."""
        x = self._relaxed_optimum.x
        if (start := self._instance.start(self._settings)) is not None:
            yield np.append(start, x[self._width :])
        yield np.where(self._program.integer, np.ceil(x - _WHOLE), x)
        yield x

    def _search_tree(self) -> None:
        while self._step():
            self._check_pace()

    def _step(self) -> bool:
        self._master.prune()
        has_nodes = self.step()
        if has_nodes and self.nodes % _NODES_A_REPORT == 0:
            self._report()
        return has_nodes

    def _relax(self, lower: Floats, upper: Floats) -> Answer:
        """Where the cuts leave a way down without limit, try decisions ever further along it."""
        box = Box.around(np.clip(self._relaxed_optimum.x, lower, upper), 1.0)
        for _ in range(MAX_WIDENINGS):
            answer = self._master.solve(lower, upper, self._deadline)
            self._pace.count_node(len(self._master.program.value))
            if answer.status != "unbounded":
                return answer
            z = self._master.solve(*box.within(lower, upper), self._deadline).z
            if z is not None:
                self._separate(z[: len(lower)], z)
            box = box.widened(WIDENING)
        raise no_bound_error()

    def _tighten(self, z: Floats, whole: Floats | None) -> bool:
        is_new = not np.array_equal(z, self._last_point)
        self._last_point = z
        if whole is not None:
            return is_new and self._cut_whole(whole)
        return self._budget.allows_pass() and is_new and self._cut_fractional(z)

    def _cut_fractional(self, z: Floats) -> bool:
        value = self._master.value(z)
        gap = min(self._cutoff - value, _MAX_NODE_GAP * magnitude(value, self._relaxed_optimum.gross))
        _, gain = self._separate(z[: len(self._program.cost)], z)
        return self._budget.count_pass(gain, gap)

    def _cut_whole(self, z: Floats) -> bool:
        """Evaluate the master's decision, or one on the way to it. True if that taught anything."""
        x = z[: len(self._program.cost)]
        if not self._program.admits(x):
            return False
        key = z[self._integers].tobytes()
        value = self._master.value(z)
        for point in self._on_the_way(x, value, self._best_by_integers.get(key)):
            trial, gain = self._separate(point, z)
            self._remember(key, trial)
            survives = point is x and gain <= finer(self._tolerance) * magnitude(value, trial.gross)
            took_integers = False
            if self._integer_recourse is None or (survives and self._solves_survivors):
                took_integers = self._evaluate_exactly(trial, z)
            self._report()
            if gain or took_integers:
                return True
        return False

    @property
    def _solves_survivors(self) -> bool:
        """Whether a decision's integer second stages are solved as soon as it survives its cuts."""
        return True

    def _on_the_way(self, x: Floats, value: float, best: TrialPoint | None) -> list[Floats]:
        """Half a step keeps continuous variables from swinging between far corners, as a region would."""
        if best is None or best.objective - value <= _HALF_STEP_GAP * magnitude(value, best.gross):
            return [x]
        return [(x + best.x) / 2, x] if (x != best.x)[: self._width].any() else [x]

    def _remember(self, key: bytes, trial: TrialPoint) -> None:
        """The best trial point for each choice of the integers, without the memory of its cuts."""
        best = self._best_by_integers.get(key)
        if trial.objective < (best.objective if best else math.inf):
            self._best_by_integers[key] = replace(trial, cuts=Cuts.none(len(trial.x)), proposal_cuts=None)

    def _separate(self, x: Floats, z: Floats) -> tuple[TrialPoint, float]:
        """A pass at `x`, and how far its cuts raise the master's objective at `z`."""
        trial = self._root.trial(x)
        self._tree_passes += 1
        self._pace.count_pass()
        cuts = trial.cuts + trial.proposal_cuts if trial.proposal_cuts else trial.cuts
        return trial, self._master.add(cuts, z)

    def _evaluate_exactly(self, trial: TrialPoint, z: Floats, may_be_rough: bool = True) -> bool:
        """Offer the trial's decision at its true objective. True if that took integer second stages."""
        recourse = self._integer_recourse
        if recourse is None or trial.objective == math.inf:
            self._offer(trial.x, trial.objective, trial.gross)
            return False
        x = recourse.completed(trial.x[: self._width])
        # An early decision is seldom the best, so a rough value will do until it comes up again.
        is_far = trial.objective - self.bound > _ROUGH * magnitude(trial.objective, trial.gross)
        is_rough = may_be_rough and (self.best is None or is_far) and x.tobytes() not in self._evaluated
        self._evaluated.add(x.tobytes())
        bound, objective = recourse.evaluate(x, self._cutoff, _ROUGH if is_rough else finer(self._tolerance))
        self._offer(x, objective, trial.gross)
        if bound >= self._cutoff or not is_rough:
            self._excluded_bound = min(self._excluded_bound, bound)
            self._master.add(recourse.no_good_cut(x, len(trial.x)), z)
            self._best_by_integers.pop(trial.x[self._integers].tobytes(), None)
        self._last_point = np.zeros(0)
        return True

    def _offer(self, z: Floats, objective: float, gross: float) -> None:
        if not objective < self.objective:
            return
        x = z[: self._width]
        super()._offer(x, objective, gross)
        if self._integer_recourse:
            self._responses = listed(self._integer_recourse.points)
        else:
            self._responses = partial(self._root.recourse.responses, x)
        self._incumbents.append(
            Incumbent(
                iteration=self._passes,
                scenarios=len(self._instance),
                x=x,
                objective=objective,
                bound=self.bound,
            )
        )

    @property
    def _passes(self) -> int:
        return self._root.search.passes + self._tree_passes

    @property
    def _master_bound(self) -> float:
        return super().bound

    @property
    def bound(self) -> float:
        in_tree = min(self._master_bound, self._excluded_bound)
        return min(max(in_tree, self._root.search.bound), self.objective)

    def _check_pace(self) -> None:
        if self._has_stalled():
            self._give_up()

    def _has_stalled(self) -> bool:
        if not self._pace.has_stalled(self.gap) or self.gap <= self._tolerance:
            return False
        goes_on = self._has_reprieve and self.gap <= _NEARLY * self._tolerance
        self._has_reprieve &= not goes_on
        return not goes_on

    def _give_up(self) -> None:
        """If another method can take over."""
        if self._settings.has_fallback:
            raise SolverError("The L-shaped method stalled.", hint=TRY_EXTENSIVE)

    def _report(self) -> None:
        objective = None if self.best is None else self.objective
        self._settings.report(Progress("Solving", self._passes, objective=objective, bound=self.bound))

    def _result(self, status: Status) -> Result:
        return result_of(self, status, self._passes, self._incumbents, self._responses)
