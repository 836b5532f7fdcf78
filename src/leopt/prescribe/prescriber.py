"""From history and a problem to a decision for each new row."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from leopt.core import Evaluation, Floats, InputError, Problem, Reporter, Risk, Scenarios, Wasserstein
from leopt.core.arguments import number
from leopt.core.risk.base import changed_risk
from leopt.core.risk.distances import MAX_SCENARIOS
from leopt.data.known import Known, KnownData
from leopt.forecast.base import require_fit
from leopt.forecast.time_series.forecaster import TimeSeries
from leopt.prescribe.deciding import check_planner, coming, decided, realized_costs, solutions
from leopt.prescribe.outlook import RESAMPLES, outlook
from leopt.prescribe.paths import Paths, refuse_incomplete
from leopt.prescribe.refits import halved, simulated
from leopt.prescribe.tabular import Tabular
from leopt.runtime.workers import Workers
from leopt.solvers.evaluate import evaluate_each


class Prescriber(BaseEstimator):
    """Learns the uncertain parameters of `problem` from history, and decides for new rows.

    `forecaster` turns a row of features into scenarios; its fitted clone is `forecaster_`. `known` sets
    known parameters for every call, as in `decide`. `infeasible_cost` is the loss that `evaluate` and
    `score` charge for a row whose outcome leaves no feasible second stage.

    `controls` maps each feature that is a decision to its first-stage variable or entry. The controls stay
    inside the convex hull of their history unless `hull` is false. The regressor `reference`, by default
    OLS, says what a held-out row would have shown under other controls.

    `time` names the column that orders the rows; a DatetimeIndex does so too. `keys` names the columns that
    tell a date's rows apart in a long table, one for each axis of the uncertain parameter. A regression
    is then fitted to all the series, as `pooling` says: `"pooled"` lets a series deviate from a linear one,
    `"shared"` does not, and `"per_series"` fits each alone. `observed`, a column's name or a mask, is false
    for the rows or cells of `Y` that show no true outcome.

    `risk` takes the place of the mean, over each row's scenarios and over the rows of `evaluate`.
    `max_scenarios` solves each row on that many scenarios, and evaluates its decision on all of them.
    `method`, `tolerance`, `n_jobs` and `time_limit` (seconds for each row) are those of `solve`.
    With a Dask `client`, or its scheduler's address, rows are solved on its workers. A pickle leaves it out.
    """

    def __init__(
        self,
        problem: Problem,
        forecaster: Any,
        controls: Mapping[Hashable, str] | None = None,
        hull: bool = True,
        reference: Any = None,
        method: Any = "auto",
        tolerance: float = 1e-6,
        n_jobs: int | None = 1,
        known: Known = None,
        infeasible_cost: float | None = None,
        time_limit: float | None = None,
        *,
        time: Hashable = None,
        keys: Any = None,
        observed: Any = None,
        pooling: str = "pooled",
        max_scenarios: int | None = None,
        risk: Risk | None = None,
        client: Any = None,
    ) -> None:
        self.problem = problem
        self.forecaster = forecaster
        self.controls = controls
        self.hull = hull
        self.reference = reference
        self.method = method
        self.tolerance = tolerance
        self.n_jobs = n_jobs
        self.known = known
        self.infeasible_cost = infeasible_cost
        self.time_limit = time_limit
        self.time = time
        self.keys = keys
        self.observed = observed
        self.pooling = pooling
        self.max_scenarios = max_scenarios
        self.risk = risk
        self.client = client

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __sklearn_clone__(self) -> Self:
        """A connection is shared, since it cannot be copied."""
        return BaseEstimator.__sklearn_clone__(copy(self).set_params(client=None)).set_params(
            client=self.client
        )

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name such as `risk__radius` replaces the measure, which is immutable."""
        changes = {key[6:]: params.pop(key) for key in list(params) if key.startswith("risk__")}
        super().set_params(**params)
        if changes:
            self.risk = changed_risk(self.risk, changes)
        return self

    def fit(self, X: Any, Y: Any, *, time: Hashable = None, keys: Any = None, observed: Any = None) -> Self:
        """Learn from features `(n, p)` and the uncertain entries' values, `(n, k)` or `(n, *shape)`.

        `time`, `keys` and `observed` override the constructor's. Every other column of `X` is a feature.
        `X` may be None for a forecaster that uses none. With `keys`, `Y` has a column per parameter.
        """
        self.__dict__.pop("features_", None)  # a fit that fails leaves nothing half fitted in use
        check_planner(self)
        time = self.time if time is None else time
        keys = self.keys if keys is None else keys
        observed = self.observed if observed is None else observed
        self.roles_ = {"time": time, "keys": keys, "observed": observed}
        self.forecaster_ = forecaster = clone(self.forecaster, safe=False)
        self.link_: Paths | Tabular  # how the table meets the problem
        if isinstance(forecaster, TimeSeries):
            refuse_incomplete(keys, observed)
            self.link_ = Paths(self.problem, forecaster, X, Y, time)
            self.features_ = forecaster.features_
        else:
            options = {name: getattr(self, name) for name in ("pooling", "controls", "hull", "reference")}
            self.link_ = Tabular(
                self.problem, forecaster, X, Y, time=time, keys=keys, observed=observed, **options
            )
            self.features_ = self.link_.features
        return self

    def decide(self, X: Any = None, known: Known = None, progress: Reporter | None = None) -> pd.DataFrame:
        """The best decision for each row of `X`: a DataFrame with its index and a column per entry.

        A long table gives a row per date. `known` maps a parameter to one value, to a column of `X`, or to
        an array, Series or DataFrame with a row per decision. `X` may be left out if no feature is needed.

        `.attrs` has each row's `status`, `objective` and `gap`, the `known` values, the share of scenario
        values `projected` onto their support, and `notes`. A row that is stopped, by `time_limit` or
        Ctrl-C, raises a warning, and is NaN if it has no decision yet.
        """
        require_fit(self)
        programs, plan = coming(self, X, known)
        with suppress(KeyboardInterrupt):
            plan.gather(solutions(self, programs, plan), progress)
        plan.warn_if_unproved()
        return plan.to_frame()

    def evaluate(
        self,
        X: Any,
        Y: Any,
        known: Known = None,
        progress: Reporter | None = None,
        confidence: float = 0.95,
        *,
        observed: Any = None,
    ) -> Evaluation:
        """Decide for each row of `X`, or each date of a long table, and score that decision against `Y`.

        Only a decision whose whole outcome is `observed` is scored. By default that is the column which
        `fit` used, or the constructor's Series or DataFrame.
        """
        require_fit(self)
        link = self.link_
        confidence = number("confidence", confidence, 1e-3, 1 - 1e-12)
        if isinstance(link, Paths):
            refuse_incomplete(None, observed)
            programs, plan, outcomes = link.held_out(self.forecaster_, X, Y, self.known, known)
            decisions = decided(self, programs, plan, progress)
            notes = []
        else:
            held_out = link.held_out(X, Y, observed, self.observed, self.known, known)
            programs = held_out.programs
            plan = held_out.plan
            notes = held_out.notes
            decisions = decided(self, programs, plan, progress)
            outcomes = link.outcomes(held_out, decisions)
        plan.warn_if_unproved()
        return self._scored(decisions, outcomes, programs.known, confidence, [*plan.notes(), *notes])

    def outlook(
        self,
        X: Any = None,
        known: Known = None,
        progress: Reporter | None = None,
        confidence: float = 0.95,
        *,
        resamples: int = RESAMPLES,
        seed: int = 0,
    ) -> pd.DataFrame:
        """What each decision of `decide` can be expected to bring: a DataFrame with the same index.

        `predicted` is the objective on the decision's own scenarios. `expected` estimates its true value,
        between `lower` and `upper`, which include the error of the fitted forecast. The day's own outcome
        lies between `outcome_lower` and `outcome_upper`, and has no feasible second stage with the chance
        `infeasible`. The forecaster is refitted `resamples` times. `.attrs` has `notes`.
        """
        require_fit(self)
        if isinstance(self.link_, Paths):
            refits = simulated(self.link_, self.forecaster_, X, self.known, known)
        else:
            refits = halved(self.link_, self.forecaster, X, self.known, known)
        own = copy(self).set_params(client=None)  # the refits go to the workers whole
        decide = partial(decided, own, progress=None)
        with Workers(self.n_jobs, self.client) as workers:
            return outlook(refits, decide, own._evaluated, confidence, resamples, seed, workers, progress)

    def score(self, X: Any, Y: Any, known: Known = None, *, observed: Any = None) -> float:
        """The mean profit of the decisions on these rows, or their mean cost negated: higher is better.

        `CVaR` or `Downside` takes the mean's place. A ball does not: every radius is judged by the mean.
        Decisions that clearly break a chance constraint score minus infinity, as infeasible ones do.
        """
        result = self.evaluate(X, Y, known, observed=observed)
        if any(one.broken for one in result.violations):
            return -np.inf
        return -self.problem.sign * (result.objective if self.judged_risk else result.mean)

    @property
    def judged_risk(self) -> Risk | None:
        """The measure that outcomes are judged by. A ball only guards the mean, so it is none."""
        return None if self.risk is None or self.risk.is_ambiguity else self.risk

    def program(self, x: Any = None, known: Known = None) -> tuple[Problem, Scenarios]:
        """The problem and all the scenarios behind the decision for one row or date, ready for `solve`."""
        require_fit(self)
        programs, plan = coming(self, x, known)
        if isinstance(self.link_, Tabular) and (count := len(plan.decisions)) != 1:
            raise InputError(f"program takes one {self.link_.unit}, but x has {count:,}.")
        return next(iter(programs))

    def append(self, X: Any, Y: Any) -> Self:
        """A copy whose `TimeSeries` has also seen these later periods, without being fitted again."""
        require_fit(self)
        if not isinstance(self.link_, Paths):
            raise InputError("Only a TimeSeries can append. With any other forecaster, fit again.")
        later = copy(self)
        later.forecaster_ = self.forecaster_.append(*self.link_.dated(X, Y))
        return later

    def _evaluated(self, problem: Problem, decision: Floats, scenarios: Scenarios) -> Evaluation:
        return evaluate_each(
            problem,
            decision[None],
            scenarios.values,
            table=scenarios,
            risk=self.judged_risk,
            infeasible_cost=self.infeasible_cost,
            n_jobs=self.n_jobs,
        )

    def _scored(
        self, decisions: Floats, outcomes: Floats, known: KnownData, confidence: float, notes: list[str]
    ) -> Evaluation:
        count = len(decisions)
        price = self.infeasible_cost
        costs, feasible, violated = realized_costs(known, decisions, outcomes[:, None], price, self.n_jobs)
        weights = np.full(count, 1 / count)
        risk = self.risk
        if isinstance(risk, Wasserstein) and (isinstance(risk.metric, np.ndarray) or count > MAX_SCENARIOS):
            notes.append("These rows are judged by their mean: their distances are not at hand.")
            risk = None
        result = Evaluation(
            self.problem.sign * costs + 0.0,
            weights,
            feasible,
            False,
            confidence,
            known.used(),
            tuple(notes),
            chance=self.problem.chance,
            violated=violated,
        )
        return result.under(risk, self.problem.maximize, outcomes)
