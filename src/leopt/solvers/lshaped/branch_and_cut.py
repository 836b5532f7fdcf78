"""The L-shaped method with integers: the relaxation's cuts open one search tree, which adds its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.backends.program import Answer, finer, magnitude
from leopt.backends.search_tree import Node, Tree
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Progress, SolverError, Status
from leopt.solvers.instance import (
    Instance,
    NoOptimumError,
    Responses,
    Result,
    Settings,
    StalledError,
    Step,
    listed,
)
from leopt.solvers.lshaped.cut_generator import Trial
from leopt.solvers.lshaped.integer_recourse import IntegerRecourse
from leopt.solvers.lshaped.pace import Pace
from leopt.solvers.lshaped.relaxation import Relaxation
from leopt.solvers.lshaped.search import MAX_WIDENINGS, NO_BOUND, Search
from leopt.solvers.lshaped.trust_region import Box
from leopt.solvers.recourse import Engine

_MAX_GROUPS = 16  # more save nodes, but slow each one by more
_MIN_GAIN = 0.3  # the share of a node's gap that a pass at a fractional point should close
_MAX_CREDIT = 10.0
_MAX_ROUNDS = 2
# Past these, the first stage is what makes the problem hard.
_NODES = 1_000
_NODES_A_PASS = 5
_ROUGH = 0.02


class BranchAndCut(Tree):
    _master: Relaxation
    _centre: Trial
    """The relaxation's optimum."""

    def __init__(self, instance: Instance, settings: Settings, engine: Engine, groups: int | None) -> None:
        self._instance = instance
        self._settings = settings
        self._width = len(instance.problem.first.cost)

        def bound_only(step: Progress) -> None:
            settings.report(step._replace(objective=None))

        opening = replace(
            settings, tolerance=max(settings.tolerance, 1e-4), progress=bound_only, warm_start=None
        )
        self._root = Search(instance.relaxed(), opening, engine, groups, _MAX_GROUPS)
        self._separator, first = self._root.separator, self._root.separator.first
        integer = np.pad(instance.problem.first.integer, (0, len(first.cost) - self._width))
        super().__init__(replace(first, integer=integer), settings.tolerance, settings.deadline)
        subproblems = len(instance) if instance.problem.second.integer.any() else 0
        self._pace = Pace(instance.size, subproblems)
        self._exact = IntegerRecourse(instance, settings, self._pace) if subproblems else None
        self._steps: list[Step] = []
        self._responses: Responses | None = None
        self._anchors: dict[bytes, Trial] = {}
        """The best trial for each choice of the integers."""
        self._last = np.zeros(0)
        self._credit = _MAX_CREDIT
        self._rounds = 0

    def run(self) -> Result:
        try:
            self._open_root()
            while self.step():
                self._check_pace()
                if self.nodes % 100 == 0:
                    self._report()
                if self.nodes > _NODES + _NODES_A_PASS * self._root.passes and not self._program.cones:
                    self._by_integer_masters()
        except TimeoutError:
            return self._result("limit")
        except KeyboardInterrupt:
            return self._result("interrupted")
        except SolverError as error:
            raise StalledError(self._result("limit"), str(error)) from None
        if self.best is None:
            raise NoOptimumError
        if self.gap > self._tolerance:
            raise StalledError(
                self._result("limit"), f"The L-shaped method could not prove its tolerance. {USUAL_CAUSE}"
            )
        return self._result("optimal")

    @property
    def bound(self) -> float:
        return min(max(super().bound, self._root.bound), self.objective)

    def _result(self, status: Status) -> Result:
        steps = (*self._steps[:-1], *(last._replace(bound=self.bound) for last in self._steps[-1:]))
        return Result(
            status=status,
            x=self.best,
            objective=self.objective,
            bound=self.bound,
            gap=self.gap,
            iterations=self._root.passes,
            steps=steps,
            responses=self._responses,
        )

    def _check_pace(self) -> None:
        if self._settings.has_fallback and self._pace.has_stalled(self.gap) and self.gap > self._tolerance:
            raise StalledError(self._result("limit"))

    def _open_root(self) -> None:
        self._centre = self._root.relax()
        probabilities = self._separator.probabilities
        cuts = self._root.master.cuts
        self._master = Relaxation(self._program, probabilities, cuts, finer(self._tolerance))
        for x in self._guesses():
            if self.best is None and self._program.admits(x := self._rounded(x)):
                below_all_cuts = np.append(x, np.full(len(probabilities), -np.inf))
                self._settle(self._separate(x, below_all_cuts)[0], below_all_cuts)
                self._report()

    def _guesses(self) -> Iterator[Floats]:
        """The caller's decision, then the relaxation's, rounded up as capacities need, or to the nearest."""
        warm_start = self._settings.warm_start
        x = self._centre.x
        if warm_start and warm_start.start is not None and len(warm_start.start) == self._width:
            yield np.append(
                warm_start.start / self._instance.scaling.columns[: self._width], x[self._width :]
            )
        yield np.where(self._program.integer, np.ceil(x - 1e-6), x)
        yield x

    def _report(self) -> None:
        objective = None if self.best is None else self.objective
        self._settings.report(Progress("Solving", self._root.passes, None, objective, self.bound))

    def _offer(self, z: Floats, objective: float, gross: float) -> None:
        if objective < self.objective:
            super()._offer(x := z[: self._width], objective, gross)
            self._responses = (
                listed(self._exact.points) if self._exact else partial(self._root.recourse.responses, x)
            )
            self._steps.append(Step(self._root.passes, len(self._instance), x, objective, self.bound))

    def _relax(self, lower: Floats, upper: Floats) -> Answer:
        """Where the cuts leave a way down without limit, try decisions ever further along it."""
        self._master.prune()
        box = Box.around(np.clip(self._centre.x, lower, upper), 1.0)
        for _ in range(MAX_WIDENINGS):
            answer = self._master.solve(lower, upper, self._deadline)
            self._pace.count_node(len(self._master.program.value))
            if answer.status != "unbounded":
                return answer
            z = self._master.solve(*box.within(lower, upper), self._deadline).z
            if z is not None:
                self._separate(z[: len(lower)], z)
            box = box.widened(4)
        raise SolverError(NO_BOUND)

    def _separate(self, x: Floats, z: Floats) -> tuple[Trial, float]:
        """A pass at `x`, and how far its cuts raise the master's objective at `z`."""
        trial = self._separator.trial(x, self._settings)
        self._root.passes += 1
        self._pace.count_pass()
        return trial, self._master.add(trial.cuts + trial.probe if trial.probe else trial.cuts, z)

    def _tighten(self, z: Floats, whole: Floats | None) -> bool:
        """A fractional point gets cuts for as long as those tend to pay, and now and then after that."""
        is_new = not np.array_equal(z, self._last)
        self._last = z
        if whole is not None:
            return is_new and self._try(whole)
        self._credit += 0.1
        if self._credit < 1 or not is_new:
            return False
        value = self._master.value(z)
        gap = min(self._cutoff - value, 0.1 * magnitude(value, self._centre.gross))
        _, gain = self._separate(z[: len(self._program.cost)], z)
        self._credit = min(self._credit + (1 if gain > _MIN_GAIN * gap else -1), _MAX_CREDIT)
        self._rounds = self._rounds + 1 if gain > gap and self._rounds < _MAX_ROUNDS else 0
        return self._rounds > 0

    def _try(self, z: Floats) -> bool:
        """Evaluate the master's decision, or one on the way to it. True if that taught anything."""
        x = z[: len(self._program.cost)]
        key = z[self._integers].tobytes()
        value = self._master.value(z)
        if not self._program.admits(x):
            return False
        points = [x]
        anchor = self._anchors.get(key)
        # Half a step keeps continuous variables from swinging between far corners, as a trust region would.
        if anchor and anchor.objective - value > 1e-4 * magnitude(value, anchor.gross):
            points = [(x + anchor.x) / 2, x] if (x != anchor.x)[: self._width].any() else points
        for point in points:
            trial, gain = self._separate(point, z)
            if trial.objective < (anchor.objective if anchor else math.inf):
                self._anchors[key] = anchor = replace(trial, cuts=trial.cuts[np.zeros(0, int)], probe=None)
            # Integer second stages are solved only for a decision that survives its relaxed cuts.
            survives = point is x and gain <= finer(self._tolerance) * magnitude(value, trial.gross)
            is_settled = (self._exact is None or survives) and self._settle(trial, z)
            self._report()
            if gain or is_settled:
                return True
        return False

    def _settle(self, trial: Trial, z: Floats) -> bool:
        """Offer the trial's decision at its true objective. True if that took integer second stages."""
        if self._exact is None or trial.objective == math.inf:
            self._offer(trial.x, trial.objective, trial.gross)
            return False
        # The first decision is seldom the best, so a rough value will do until it comes up again.
        is_rough = self.best is None
        x = self._exact.completed(trial.x[: self._width])
        accuracy = finer(self._tolerance)
        bound, objective = self._exact.evaluate(x, self._cutoff, _ROUGH if is_rough else accuracy)
        self._offer(x, objective, trial.gross)
        if bound >= self._cutoff or not is_rough:
            self._floor = min(self._floor, bound)
            self._master.add(self._exact.cut(x, len(trial.x)), z)
        self._last = np.zeros(0)
        return True

    def _by_integer_masters(self) -> None:
        """Where the first stage is hard in itself, HiGHS's own cuts and heuristics beat this tree."""
        node = Node(self.bound, 0, np.zeros(0), np.zeros(0))
        self._current = node
        self._open = []
        accuracy = math.inf
        while node.bound < self._cutoff:
            self._check_pace()
            accuracy = max(min(accuracy, self.gap / 10, 0.01), self._tolerance / 2)
            answer = solve_program(self._master.program, accuracy, self._deadline)
            self._pace.count_integer_master(answer.iterations)
            if answer.status == "unbounded":
                raise SolverError(NO_BOUND)
            node.bound = math.inf if answer.status == "infeasible" else max(node.bound, answer.bound)
            z = answer.finished().z
            if z is not None and node.bound < self._cutoff and not self._tighten(z, z):
                if accuracy <= self._tolerance / 2 and node.bound < self._cutoff:
                    raise SolverError(NO_BOUND)
                accuracy /= 10
        self._floor = min(self._floor, node.bound)
        self._current = None
