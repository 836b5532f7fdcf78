"""One run of Stochastic Decomposition: observe, update the cuts, try a candidate, test whether to stop.

The constants are round figures that trade the work of an iteration against the number of iterations.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import Floats, Progress, SolverError, Status, Stopped
from leopt.core.program import first_stage, magnitude
from leopt.solvers.cuts.model import CutModel, Cuts
from leopt.solvers.cuts.proximal import Bundle, usual_weight
from leopt.solvers.evaluate import scenario_costs
from leopt.solvers.gate import diagnosis
from leopt.solvers.initial_point import any_decision, best_decision_for
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.lshaped.method import LShaped
from leopt.solvers.method import Incumbent, Result, StalledError
from leopt.solvers.sd.feasibility import FeasibleRegion
from leopt.solvers.sd.stopping import Stability, bootstrapped_gap
from leopt.solvers.sd.store import Argmax, DualStore, StoreFullError
from leopt.solvers.sd.subproblems import Solved, Subproblems

_MIN_REALIZED = 0.2  # of its predicted gain, for a candidate to become the incumbent
_MIN_GAIN = 1e-6  # of the tolerance, below which a candidate is not worth its subproblems
_MIN_DRAWN = 8  # new observations an iteration, which share one master
_GROWTH = 1 / 512  # or this share of a large sample, which a few more would hardly move
_REOPENING = 8  # iterations that start their subproblems from one basis
_MAX_FEASIBILITY_ROUNDS = 1_000  # for one iteration's observations
_MIN_NET = 0.05  # of the objective's gross terms, where those cancel
_FAR = 1e3  # times the first decision's size, beyond which the problem may be unbounded
_TEST_SPACING = 1.15  # the sample's growth between bootstrap tests, which are dear

# The proximal weight, relative to the usual one
_MIN_WEIGHT = 1e-9
_MAX_WEIGHT = 100
_MIN_TEST_WEIGHT = 0.1  # beyond the cuts' kinks, the weight stands in for the objective's curvature


def _weight_factor(realized: float) -> float:
    """The more of its predicted gain a candidate realized, the further the next may go."""
    if realized > 0.95:
        return 0.5
    if realized > 0.5:
        return 0.9
    return 1.0 if realized > _MIN_REALIZED else 1.05


class _Candidate(NamedTuple):
    x: Floats
    predicted_gain: float
    solved: Solved
    """The new observations' second stages at `x`."""


class Replication:
    _x: Floats
    """The incumbent decision."""
    _incumbent: Argmax
    """Its best stored dual for each observation."""

    def __init__(
        self, pilot: Instance, settings: Settings, *, tolerance: float, window: int, least: int, most: int
    ) -> None:
        assert pilot.source
        self._pilot = pilot
        self._source = pilot.source
        self._settings = settings
        self._tolerance = tolerance
        self._stability = Stability(tolerance, window)
        self._subproblems = Subproblems(pilot.problem, pilot.outcomes)
        self._first = first_stage(pilot.problem, self._subproblems.centre)
        self._store = DualStore(self._subproblems)
        self._bundle = Bundle(len(self._first.cost))
        self._feasible = FeasibleRegion(self._first)
        self._most = min(most, self._store.most_observations)
        self._total = np.zeros(pilot.outcomes.shape[1])
        self._incumbents: list[Incumbent] = []
        self._iterations = 0
        self._drawn = 0
        self._next_test = least

    def run(self) -> Result:
        try:
            return self._run()
        except NoOptimumError as error:
            error.sample = self._sample()
            raise

    def _run(self) -> Result:
        try:
            self._x = self._opening()
            self._source = self._source.stratified(self._costs)
            self._next_test = max(self._next_test, self._source.first_piece)
            while self._drawn < self._most and not self._settings.is_late:
                self._iterate()
                if self._passes_stopping_tests():
                    # Stored duals only estimate the older observations' cost, and miss their infeasibility.
                    objective = self._feasible.value(self._sample(), self._x, self._settings)
                    if objective < math.inf:
                        self._rule_out_unbounded()  # a gentle endless slope passes the stopping tests
                        return self._result("converged", self._x, objective)
                    self._x = self._feasible.nearest(self._x, self._settings.deadline)
        except (TimeoutError, StoreFullError):
            pass
        except KeyboardInterrupt:
            return self._early_result("interrupted")
        return self._early_result("limit")

    def _iterate(self) -> None:
        outcomes = self._draw()
        solved = self._solve_at_incumbent(outcomes)
        gain = self._update_cuts(outcomes, solved)
        if self._iterations == 1:
            self._set_scales()
        candidate = self._find_candidate(outcomes, solved)
        if candidate:
            gain += self._test_candidate(candidate)
        self._stability.record(gain)
        self._thin_duals()
        self._report()

    def _opening(self) -> Floats:
        x = best_decision_for(self._pilot.problem, self._subproblems.centre, self._settings.deadline)
        return any_decision(self._first) if x is None else x

    def _on(self, outcomes: Floats) -> Instance:
        count = len(outcomes)
        return replace(
            self._pilot, outcomes=outcomes, weights=np.full(count, 1 / count), rows=np.arange(count)
        )

    def _costs(self, outcomes: Floats) -> Floats:
        """The incumbent's."""
        return scenario_costs(self._on(outcomes), self._x[None], Settings(deadline=self._settings.deadline))

    def _draw(self) -> Floats:
        """Begin an iteration with its new observations."""
        seen = self._store.observations
        self._iterations += 1
        self._drawn = min(seen + max(_MIN_DRAWN, int(_GROWTH * seen)), self._most)
        return self._source.first(self._drawn)[seen:]

    def _sample(self) -> Instance:
        return self._source.instance(max(self._drawn, 1))

    def _set_scales(self) -> None:
        """The first cut shows how steep the objective is."""
        self._usual_weight = usual_weight(self._x, self._first.cost, self._bundle.slopes[0])
        self._weight = self._usual_weight
        self._far = _FAR * max(float(np.linalg.norm(self._x)), 1.0)

    def _thin_duals(self) -> None:
        if self._store.thin(self._incumbent):
            self._incumbent = self._store.argmax(self._x)

    def _report(self) -> None:
        objective = self._objective(self._incumbent)
        if not self._incumbents or self._incumbents[-1].x is not self._x:
            self._record(self._x, objective)
        self._settings.report(
            Progress("Sampling", self._iterations, objective=objective, samples=self._drawn)
        )

    def _record(self, x: Floats, objective: float) -> None:
        self._incumbents.append(
            Incumbent(iteration=self._iterations, scenarios=self._drawn, x=x, objective=objective)
        )

    def _solve(self, outcomes: Floats, x: Floats, start: Solved | None = None) -> Solved | None:
        """None where an outcome is infeasible, which adds feasibility cuts."""
        solved = self._subproblems.solve(outcomes, x, self._settings.deadline, start)
        if not solved.answers.status.any():
            return solved
        self._feasible.value(self._on(outcomes), x, self._settings)
        return None

    def _solve_at_incumbent(self, outcomes: Floats) -> Solved:
        if self._iterations % _REOPENING == 1:
            self._subproblems.open_at(self._x)
        for _ in range(_MAX_FEASIBILITY_ROUNDS):
            solved = self._solve(outcomes, self._x)
            if solved:
                return solved
            self._x = self._feasible.nearest(self._x, self._settings.deadline)
        raise SolverError(f"Stochastic Decomposition could not reach a feasible decision. {USUAL_CAUSE}")

    def _update_cuts(self, outcomes: Floats, solved: Solved) -> float:
        """Take new observations into the store and the cuts. Returns their duals' gain on the others."""
        store = self._store
        seen = self._store.observations
        gain = 0.0
        weights = self._source.weights(self._drawn)[seen:]
        store.observe(outcomes, weights)
        store.add(solved)
        self._total += weights @ outcomes
        total_weight = store.weights.sum()
        mean = self._total / total_weight
        problem = self._pilot.problem
        self._first = replace(
            self._first, cost=problem.first.cost.at(mean), offset=problem.offset.at(mean)[0]
        )
        if seen and self._incumbent.x is self._x:
            before = self._incumbent.value
            self._incumbent = store.updated(self._incumbent)
            gain = self._incumbent.mean(slice(seen)) - before
        else:
            self._incumbent = store.argmax(self._x)
        self._bundle.age(weights.sum() / total_weight, store.tangent(self._incumbent, seen))
        self._bundle.set(0, store.tangent(self._incumbent))
        return gain

    def _reweigh(self, factor: float) -> None:
        usual = self._usual_weight
        self._weight = min(max(factor * self._weight, _MIN_WEIGHT * usual), _MAX_WEIGHT * usual)

    def _objective(self, argmax: Argmax) -> float:
        return float(self._first.cost @ argmax.x + self._first.offset + argmax.value)

    def _magnitude(self) -> float:
        """The tests' scale. No constant loosens them, and breaking even does not put them out of reach."""
        recourse = (abs(self._incumbent.best) @ self._incumbent.weights).sum()
        gross = float(abs(self._first.cost) @ abs(self._x) + recourse)
        objective = self._objective(self._incumbent)
        net = min(abs(objective), abs(objective - self._first.offset))
        return magnitude(max(net, _MIN_NET * gross), gross)

    def _solve_master(self) -> Floats | None:
        bundle = self._bundle
        proposal = self._feasible.master.minimize(
            bundle.at(self._x), bundle.slopes + self._first.cost, self._x, self._weight, bundle.multipliers
        )
        if proposal is None:
            self._reweigh(2.0)  # a shorter step is an easier master
            return None
        bundle.multipliers = proposal.multipliers
        return proposal.x

    def _predicted_gain(self, x: Floats) -> float:
        return float(self._first.cost @ (self._x - x) + self._incumbent.value - self._bundle.at(x).max())

    def _find_candidate(self, outcomes: Floats, at_incumbent: Solved) -> _Candidate | None:
        """The master's decision, once it is feasible for the new observations. None if it gains nothing."""
        for _ in range(_MAX_FEASIBILITY_ROUNDS):
            x = self._solve_master()
            if x is None:
                break
            predicted = self._predicted_gain(x)
            if predicted <= _MIN_GAIN * self._tolerance * self._magnitude():
                break
            solved = self._solve(outcomes, x, at_incumbent)
            if solved:
                return _Candidate(x=x, predicted_gain=predicted, solved=solved)
        return None

    def _test_candidate(self, candidate: _Candidate) -> float:
        """Cut at the candidate, and keep it if it is better. Returns what its duals gain at the incumbent."""
        store = self._store
        before = self._incumbent.value
        store.add(candidate.solved)
        self._incumbent = store.updated(self._incumbent)
        argmax = store.argmax(candidate.x)
        store.count_usage(argmax)
        gain = self._incumbent.value - before
        realized = (self._objective(self._incumbent) - self._objective(argmax)) / candidate.predicted_gain
        is_accepted = realized > _MIN_REALIZED
        self._bundle.add(store.tangent(argmax), is_incumbent=is_accepted)
        self._reweigh(_weight_factor(realized))
        if is_accepted:
            self._x = candidate.x
            self._incumbent = argmax
        if np.linalg.norm(self._x) > self._far:
            self._far *= _FAR
            self._rule_out_unbounded()
        return gain

    def _rule_out_unbounded(self) -> None:
        # A few observations can be unbounded where the distribution is not.
        count = max(self._drawn, 4 * len(self._pilot))
        rays = diagnosis.rays(self._source.instance(count))
        try:
            best = LShaped(recourse="kernel").run(rays, Settings(deadline=self._settings.deadline))
        except StalledError as stall:  # what it had found is of the rays, and not of this problem
            raise stall.failure from None
        if best.objective < -diagnosis.RAY_TOLERANCE:
            self._drawn = count
            raise NoOptimumError
        if best.status != "optimal":
            raise Stopped if best.status == "interrupted" else TimeoutError

    def _passes_stopping_tests(self) -> bool:
        if self._drawn < self._next_test:
            return False
        scale = self._magnitude()
        if not self._stability.holds(scale):
            return False
        self._next_test = int(_TEST_SPACING * self._drawn)
        allowed = self._tolerance * scale
        x = self._solve_master()
        if x is None or self._predicted_gain(x) > allowed:
            return False
        return self._bootstrapped_gap() <= allowed

    def _bootstrapped_gap(self) -> float:
        def first_costs(weights: Floats) -> Floats:
            return self._pilot.problem.first.cost.at(weights @ self._source.first(self._drawn))

        weight = max(self._weight, _MIN_TEST_WEIGHT * self._usual_weight)
        master = self._feasible.master
        return bootstrapped_gap(self._store, self._bundle, self._incumbent, first_costs, master, weight)

    def _early_result(self, status: Status) -> Result:
        """With the last incumbent, if that is feasible for the whole sample."""
        if self._incumbents:
            x = self._incumbents[-1].x
            objective = self._feasible.value(self._sample(), x, replace(self._settings, deadline=math.inf))
            if objective < math.inf:
                return self._result(status, x, objective)
        return Result(status, iterations=self._iterations)

    def _result(self, status: Status, x: Floats, objective: float) -> Result:
        self._record(x, objective)
        bundle = self._bundle
        cuts = Cuts(np.zeros(len(bundle), np.int64), bundle.levels, sparse.csr_array(bundle.slopes))
        return Result(
            status=status,
            x=x,
            objective=objective,
            iterations=self._iterations,
            incumbents=tuple(self._incumbents),
            sample=self._sample(),
            cut_model=CutModel(
                x=x,
                first=self._first,
                cuts=cuts + self._feasible.cuts,
                probabilities=np.ones(1),
                scaling=self._pilot.scaling,
                proximal_weight=self._weight,
            ),
        )
