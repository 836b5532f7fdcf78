"""One run of Stochastic Decomposition: observe, update the cuts, try a candidate, test whether to stop."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from leopt.backends.highs import USUAL_CAUSE
from leopt.backends.program import first_stage, magnitude
from leopt.core import Floats, Progress, SolverError, Status, Stopped
from leopt.solvers.cuts.bundle import Bundle
from leopt.solvers.cuts.model import Cuts, Minorant
from leopt.solvers.cuts.proximal import usual_weight
from leopt.solvers.gate import diagnosis
from leopt.solvers.initial_point import any_decision, best_decision_for
from leopt.solvers.instance import Instance, NoOptimumError, Result, Settings, Step
from leopt.solvers.lshaped.method import LShaped
from leopt.solvers.sd.feasibility import Walls
from leopt.solvers.sd.stopping import Stability, bootstrapped_gap
from leopt.solvers.sd.store import Argmax, DualStore, StoreFullError
from leopt.solvers.sd.subproblems import Solved, Subproblems

_SHARE = 0.2  # of its predicted gain that a candidate must realize
# New observations an iteration, and their share of a large sample.
_MIN_DRAWN = 8
_GROWTH = 1 / 512
_MAX_WALLS = 1_000  # rounds of feasibility cuts for one iteration's observations
_MIN_NET = 0.05  # of the objective's gross terms, where those cancel
_FAR = 1e3  # times the first decision's size, beyond which the problem may be unbounded


class Replication:
    def __init__(
        self, pilot: Instance, settings: Settings, tolerance: float, window: int, least: int, most: int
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
        self._walls, self._most = Walls(self._first), min(most, self._store.most_observations)
        self._total = np.zeros(pilot.outcomes.shape[1])
        self._steps: list[Step] = []
        self._iterations = 0
        self._drawn = 0
        self._next_test = least
        self._incumbent: Argmax

    def run(self) -> Result:
        try:
            return self._run()
        except NoOptimumError as error:
            error.sample = self._sample()
            raise

    def _run(self) -> Result:
        status: Status = "limit"
        try:
            self._x = self._opening()
            while self._drawn < self._most and not self._settings.is_late:
                self._iterate()
                if self._has_converged():
                    # Stored duals only estimate the older observations' cost, and miss their infeasibility.
                    if (objective := self._walls.value(self._sample(), self._x, self._settings)) < math.inf:
                        self._rule_out_unbounded()  # a gentle endless slope passes the stopping tests
                        return self._result("converged", self._x, objective)
                    self._x = self._walls.nearest(self._x, self._settings.deadline)
        except (TimeoutError, StoreFullError):
            pass
        except KeyboardInterrupt:
            status = "interrupted"
        if self._steps:
            x = self._steps[-1].x
            unhurried = replace(self._settings, deadline=math.inf)
            if (objective := self._walls.value(self._sample(), x, unhurried)) < math.inf:
                return self._result(status, x, objective)
        return Result(status, iterations=self._iterations)

    def _sample(self) -> Instance:
        return self._source.instance(max(self._drawn, 1))

    def _opening(self) -> Floats:
        x = best_decision_for(self._pilot.problem, self._subproblems.centre, self._settings.deadline)
        return any_decision(self._first) if x is None else x

    def _iterate(self) -> None:
        store = self._store
        seen = self._store.observations
        self._iterations += 1
        self._drawn = min(seen + max(_MIN_DRAWN, int(_GROWTH * seen)), self._most)
        outcomes = self._source.first(self._drawn)[seen:]
        solved = self._solve_at_incumbent(outcomes)
        gain = self._observe(outcomes, solved)
        if not seen:
            self._weight = self._usual_weight = usual_weight(
                self._x, self._first.cost, self._bundle.slopes[0]
            )
            self._far = _FAR * max(float(np.linalg.norm(self._x)), 1.0)
        if candidate := self._candidate(outcomes, solved):
            gain += self._judge(*candidate)
        self._stability.record(gain)
        if store.thin(self._incumbent):
            self._incumbent = store.argmax(self._x)
        objective = self._objective(self._incumbent)
        if not self._steps or self._steps[-1].x is not self._x:
            self._steps.append(Step(self._iterations, self._drawn, self._x, objective))
        self._settings.report(Progress("Sampling", self._iterations, None, objective, samples=self._drawn))

    def _solve(self, outcomes: Floats, x: Floats, start: Solved | None = None) -> Solved | None:
        """None where an outcome is infeasible, which adds feasibility cuts."""
        solved = self._subproblems.solve(outcomes, x, self._settings.deadline, start)
        if not solved.answers.status.any():
            return solved
        weights = np.full(len(outcomes), 1 / len(outcomes))
        self._walls.value(replace(self._pilot, outcomes=outcomes, weights=weights), x, self._settings)
        return None

    def _solve_at_incumbent(self, outcomes: Floats) -> Solved:
        if self._iterations % 8 == 1:
            self._subproblems.open_at(self._x)
        for _ in range(_MAX_WALLS):
            if solved := self._solve(outcomes, self._x):
                return solved
            self._x = self._walls.nearest(self._x, self._settings.deadline)
        raise SolverError(f"Stochastic Decomposition could not reach a feasible decision. {USUAL_CAUSE}")

    def _observe(self, outcomes: Floats, solved: Solved) -> float:
        """Take new observations into the store and the cuts. Returns their duals' gain on the others."""
        store = self._store
        seen = self._store.observations
        gain = 0.0
        store.observe(outcomes)
        store.add(solved)
        self._total += outcomes.sum(axis=0)
        mean = self._total / store.observations
        problem = self._pilot.problem
        self._first = replace(
            self._first, cost=problem.first.cost.at(mean), offset=problem.offset.at(mean)[0]
        )
        if seen and self._incumbent.x is self._x:
            before = self._incumbent.value
            self._incumbent = store.updated(self._incumbent)
            gain = self._incumbent.best[:, :seen].sum() / seen - before
        else:
            self._incumbent = store.argmax(self._x)
        self._bundle.age(len(outcomes) / store.observations, store.tangent(self._incumbent, seen))
        self._bundle.set(0, store.tangent(self._incumbent))
        return gain

    def _reweigh(self, factor: float) -> None:
        self._weight = min(max(factor * self._weight, 1e-9 * self._usual_weight), 100 * self._usual_weight)

    def _objective(self, argmax: Argmax) -> float:
        return float(self._first.cost @ argmax.x + self._first.offset + argmax.value)

    def _magnitude(self) -> float:
        """The tests' scale. No constant loosens them, and breaking even does not put them out of reach."""
        gross = float(abs(self._first.cost) @ abs(self._x) + abs(self._incumbent.best).sum() / self._drawn)
        objective = self._objective(self._incumbent)
        net = min(abs(objective), abs(objective - self._first.offset))
        return magnitude(max(net, _MIN_NET * gross), gross)

    def _propose(self) -> Floats | None:
        bundle = self._bundle
        proposal = self._walls.master.minimize(
            bundle.at(self._x), bundle.slopes + self._first.cost, self._x, self._weight, bundle.multipliers
        )
        if proposal is None:
            self._reweigh(2.0)  # a shorter step is an easier master
            return None
        bundle.multipliers = proposal.multipliers
        return proposal.x

    def _predicted_gain(self, x: Floats) -> float:
        return float(self._first.cost @ (self._x - x) + self._incumbent.value - self._bundle.at(x).max())

    def _candidate(self, outcomes: Floats, at_incumbent: Solved) -> tuple[Floats, float, Solved] | None:
        """A decision that is feasible for the new observations, with its predicted gain and their duals."""
        for _ in range(_MAX_WALLS):
            if (x := self._propose()) is None:
                break
            if (predicted := self._predicted_gain(x)) <= 1e-6 * self._tolerance * self._magnitude():
                break
            if solved := self._solve(outcomes, x, at_incumbent):
                return x, predicted, solved
        return None

    def _judge(self, x: Floats, predicted: float, solved: Solved) -> float:
        """Cut at the candidate, and keep it if it is better. Returns what its duals gain at the incumbent."""
        store = self._store
        before = self._incumbent.value
        store.add(solved)
        self._incumbent = store.updated(self._incumbent)
        candidate = store.argmax(x)
        store.count_usage(candidate)
        gain = self._incumbent.value - before
        realized = (self._objective(self._incumbent) - self._objective(candidate)) / predicted
        self._bundle.add(store.tangent(candidate), is_incumbent=realized > _SHARE)
        self._reweigh(
            0.5 if realized > 0.95 else 0.9 if realized > 0.5 else 1.0 if realized > _SHARE else 1.05
        )
        if realized > _SHARE:
            self._x = x
            self._incumbent = candidate
        if np.linalg.norm(self._x) > self._far:
            self._far *= _FAR
            self._rule_out_unbounded()
        return gain

    def _rule_out_unbounded(self) -> None:
        # A few observations can be unbounded where the distribution is not.
        count = max(self._drawn, 4 * len(self._pilot))
        rays = diagnosis.rays(self._source.instance(count))
        best = LShaped(recourse="kernel").run(rays, Settings(deadline=self._settings.deadline))
        if best.objective < -1e-7:
            self._drawn = count
            raise NoOptimumError
        if best.status != "optimal":
            raise Stopped if best.status == "interrupted" else TimeoutError

    def _has_converged(self) -> bool:
        if self._drawn < self._next_test or not self._stability.holds(scale := self._magnitude()):
            return False
        self._next_test = int(1.15 * self._drawn)
        allowed = self._tolerance * scale
        if (x := self._propose()) is None or self._predicted_gain(x) > allowed:
            return False

        def first_costs(weights: Floats) -> Floats:
            return self._pilot.problem.first.cost.at(weights @ self._source.first(self._drawn))

        # Beyond the cuts' kinks, the weight stands in for the objective's curvature.
        master = self._walls.master
        weight = max(self._weight, 0.1 * self._usual_weight)
        return (
            bootstrapped_gap(self._store, self._bundle, self._incumbent, first_costs, master, weight)
            <= allowed
        )

    def _result(self, status: Status, x: Floats, objective: float) -> Result:
        if warm_start := self._settings.warm_start:
            bundle = self._bundle
            cuts = Cuts(np.zeros(len(bundle), np.int64), bundle.levels, sparse.csr_array(bundle.slopes))
            warm_start.minorant = Minorant(
                x, self._first, cuts + self._walls.cuts, np.ones(1), self._pilot.scaling, self._weight
            )
        last = Step(self._iterations, self._drawn, x, objective)
        steps = (*self._steps, last)
        return Result(status, x, objective, iterations=self._iterations, steps=steps, sample=self._sample())
