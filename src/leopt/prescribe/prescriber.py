"""From history and a problem to a decision for each new row."""

import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from leopt.core import Evaluation, Floats, InputError, Problem, Reporter, Risk, Scenarios, SolverError
from leopt.core.arguments import check_choice, checked_confidence, whole_number
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.process import Process
from leopt.core.risk.base import changed_risk
from leopt.data.appending import is_later
from leopt.data.columns import named_columns
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.known import Known
from leopt.forecast.base import require_fit
from leopt.forecast.fitted import as_forecaster, fresh_copy, or_default
from leopt.prescribe.adapter import Adapter
from leopt.prescribe.controls.adapter import with_controls
from leopt.prescribe.deciding import check_planner, solutions, solve_unsteered
from leopt.prescribe.explain.explain import explain
from leopt.prescribe.explain.explanation import Explanation
from leopt.prescribe.horizons import Horizons
from leopt.prescribe.layouts import LAYOUTS, Arrangement
from leopt.prescribe.multistage.policies import Policies
from leopt.prescribe.outlook.outlook import RESAMPLES, outlook
from leopt.prescribe.paths import Paths
from leopt.prescribe.plan import Plan
from leopt.prescribe.scoring import evaluate_rows
from leopt.prescribe.solving import Solving
from leopt.prescribe.tabular import Tabular
from leopt.runtime.workers import Workers
from leopt.solvers.evaluate import evaluate_each

if TYPE_CHECKING:
    from leopt.solvers.multistage.policy import Policy

CONFIDENCE = 0.95
RANGE = 0.8  # of a forecast in an explanation: the tenth and ninetieth percentiles, as planners quote them


class Prescriber(BaseEstimator):
    """Learns the uncertain parameters of `problem` from history, and decides for new rows.

    Args:
        problem: The model. For a `Multistage`, it learns how outcomes follow each other, and `decide` trains
            a policy.
        forecaster: Turns a row of features into scenarios: a `Forecaster`, or any object with `fit(X, Y)`
            and `distribution(x)`. By default it is `AutoForecast()`.
        controls: Maps each feature that is a decision to the first-stage variable, known parameter or
            entry that it sets, or to a pair of that name and the values to choose among.
        hull: Keep the controls inside the convex hull of their history.
        reference: The regressor that says what a held-out row would have shown under other controls. By
            default it is OLS.
        method: As in `solve`, and so are `tolerance` and `n_jobs`. For a `Multistage`, the default tolerance
            leaves it to the solver when to stop.
        known: Known parameters for every call, as in `decide`.
        infeasible_cost: The loss that `evaluate` and `score` charge for a row whose outcome leaves no
            feasible second stage.
        time_limit: Seconds for each row.
        time: The column that orders the rows. A DatetimeIndex does so too.
        keys: The columns that tell a date's rows apart in a long table, in the order of the uncertain
            parameter's axes. An axis that is labelled by a MultiIndex takes one for each level.
        observed: A column's name or a mask: false for the rows or cells of `Y` that show no true outcome.
        censored: Likewise: true where the true outcome was at least `Y`, as on a sold-out day.
        horizon: The number of coming periods, where one axis of each uncertain parameter runs over them.
            The history has each period's values alone, and one decision takes the rows of all those periods.
        missing: What an absent row of a long table means, `"unobserved"` or `"zero"`. None is the first,
            but refuses a table that plainly left out its zeros.
        pooling: How a regression treats a long table's series. `"pooled"` lets each deviate from a shared
            linear one, `"shared"` does not, and `"per_series"` fits each alone.
        max_scenarios: Solve each row on this many scenarios, and evaluate its decision on all of them.
        risk: Takes the place of the mean, over each row's scenarios and over the rows of `evaluate`.
        client: A Dask client, or its scheduler's address, on whose workers rows are solved. A pickle
            leaves it out.

    Attributes:
        forecaster_: The fitted clone of `forecaster`. For a `Multistage` it is the fitted process, whose
            `summary_` says what was learned.
    """

    def __init__(
        self,
        problem: Any,
        forecaster: Any = None,
        controls: Mapping[Hashable, Any] | None = None,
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
        censored: Any = None,
        horizon: int | None = None,
        missing: str | None = None,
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
        self.censored = censored
        self.horizon = horizon
        self.missing = missing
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
        twin = copy(self)
        twin.client = None
        twin.forecaster = None
        twin = BaseEstimator.__sklearn_clone__(twin)
        twin.client = self.client
        twin.forecaster = fresh_copy(self.forecaster)
        return twin

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name such as `risk__radius` replaces the measure, which is immutable."""
        changes = {
            key.removeprefix("risk__"): params.pop(key) for key in list(params) if key.startswith("risk__")
        }
        if any(key.startswith("forecaster__") for key in params):
            params["forecaster"] = or_default(params.get("forecaster", self.forecaster))
        super().set_params(**params)
        if changes:
            self.risk = changed_risk(self.risk, changes)
        return self

    def fit(
        self,
        X: Any,
        Y: Any = None,
        *,
        time: Hashable = None,
        keys: Any = None,
        observed: Any = None,
        censored: Any = None,
        missing: str | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from history.

        Args:
            X: Features `(n, p)`, or None for a forecaster that uses none, or a `History`.
            Y: The uncertain entries' values, `(n, k)` or `(n, *shape)`. With `keys`, a column per parameter.
            time: Overrides the constructor's, as do `keys`, `observed`, `censored` and `missing`.
            sample_weight: A weight for each row: a column's name, an array, or a Series by label.
        """
        self.__dict__.pop("adapter_", None)  # a fit that fails leaves nothing half fitted in use
        check_planner(self)
        given = {"time": time, "keys": keys, "observed": observed, "censored": censored, "missing": missing}
        roles = {name: getattr(self, name) if role is None else role for name, role in given.items()}
        history = History.of(X, Y, **roles, weights=sample_weight, what_weights="sample_weight")
        self.roles_ = history.roles
        self.adapter_ = self._adapter(replace(history, pooling=self.pooling))
        return self

    def _adapter(self, history: History) -> Adapter:
        forecaster = fresh_copy(or_default(self.forecaster))
        if isinstance(self.problem, Multistage):
            return Policies(self.problem, forecaster, history, self.known)
        horizon = None if self.horizon is None else whole_number("horizon", self.horizon, 1)
        if self.controls:
            if horizon not in (None, 1):
                raise InputError(
                    "controls cannot be used with a horizon: a control is one value, not a path."
                )
            return with_controls(self, forecaster, history)
        if as_forecaster(forecaster).tags.is_path:
            return Paths(self.problem, forecaster, history, horizon)
        if horizon:
            return Horizons(self.problem, forecaster, history, horizon)
        return Tabular(self.problem, forecaster, history)

    @property
    def forecaster_(self) -> Any:
        return self.adapter_.forecaster

    def _read(self, X: Any, known: Known) -> History:
        require_fit(self, "adapter_")
        return self.adapter_.read(X, known=known, defaults=self.known)

    def _read_outcomes(self, X: Any, Y: Any, known: Known, sample_weight: Any, **masks: Any) -> History:
        """By default a mask is the column which `fit` used, or the constructor's Series or DataFrame."""
        require_fit(self, "adapter_")
        for name, mask in masks.items():
            if mask is None and not isinstance(X, History):
                standing = getattr(self, name) if hasattr(getattr(self, name), "iloc") else None
                masks[name] = named_columns(self.roles_[name]) or standing
        rows = self.adapter_.read(X, Y, known=known, defaults=self.known, weights=sample_weight, **masks)
        return rows.requiring_targets()

    def decide(
        self,
        X: Any = None,
        known: Known = None,
        progress: Reporter | None = None,
        *,
        layout: str = "wide",
        outcome: Any = None,
        problem: Multistage | None = None,
    ) -> pd.DataFrame:
        """The best decision for each row of `X`: a DataFrame with its index and a column per entry.

        A long table gives a row per date, and a horizon one row. `known` maps a parameter to one value, to
        a column of `X`, or to an array, Series or DataFrame with a row per decision. `X` may be left out if
        no feature is needed.

        `.attrs` has each row's `status`, `objective` and `gap`, the `known` values, the share of scenario
        values `projected` onto their support, and `notes`. A row that is stopped, by `time_limit` or
        Ctrl-C, raises a warning, and is NaN if it has no decision yet.

        A `Multistage` gives one row: the decision of the first coming period. The table's `.policy` and
        `.process` are those behind it. `policy` says what the arguments then mean.
        """
        check_choice("layout", layout, LAYOUTS)
        if isinstance(self.problem, Multistage) or outcome is not None or problem is not None:
            options = {"known": known, "outcome": outcome, "problem": problem, "progress": progress}
            return self._policies("outcome= or problem=").decided(self, X, layout=layout, **options)
        rows = self._read(X, known)
        adapter = self.adapter_
        plan = adapter.plan(rows)
        arrange = Arrangement(layout, adapter, self.problem, rows)  # it may refuse, so it comes first
        with suppress(KeyboardInterrupt):
            plan.gather(solutions(self, plan), progress)
        plan.warn_if_unproved()
        return arrange(plan.to_frame(), adapter.decisions)

    def explain(self, x: Any = None, known: Known = None, *, confidence: float = RANGE) -> Explanation:
        """Why the decision for one row or date is what it is, and what an override would cost.

        Args:
            x: The rows of one decision, as in `decide`.
            known: As in `decide`.
            confidence: The share of the scenarios that each forecast's range holds.

        Returns:
            The decision with each entry's chance of falling short, the forecasts with what moved them, and
            the limits that bind with their prices.

        Raises:
            InputError: `x` has the rows of several decisions, or the model is a `Multistage`.
            InfeasibleError: There is no decision to explain.

        Examples:
            >>> from leopt.examples import bakery
            >>> X, Y = bakery.generated_history(60)
            >>> planner = leopt.Prescriber(bakery.problem, leopt.Empirical()).fit(X, Y)
            >>> why = planner.explain(known={"oven": 150})
            >>> why.cost_of({"muffin": 0}) > 0
            True
        """
        require_fit(self, "adapter_")
        adapter = self.adapter_
        if not isinstance(adapter, Tabular):
            raise InputError(
                "explain takes a model of two stages. A Multistage's decision rests on what its policy would "
                "do in all later periods, and not on one forecast.",
                hint="Look ahead with policy(...).simulate(), or explain a model of its first periods.",
            )
        confidence = checked_confidence(confidence, only_describes=True)
        rows = self._read(x, known)
        plan = self._one_plan(rows, "explain")
        plan.gather(solutions(self, plan), None)
        if np.isnan(plan.decisions).any():
            raise SolverError("There is no decision to explain: time_limit ran out before one was found.")
        return explain(adapter, rows, plan, Solving.of(self, adapter.evidence), confidence)

    def _one_plan(self, rows: History, what: str) -> Plan:
        plan = self.adapter_.plan(rows)
        if (count := len(plan.decisions)) != 1:
            raise InputError(f"{what} takes one {rows.unit}, but x has {count:,}.")
        return plan

    def _policies(self, what: str) -> Policies:
        require_fit(self, "adapter_")
        if not isinstance(self.adapter_, Policies):
            raise InputError(
                f"Only the Prescriber of a Multistage takes {what}, and this one has two stages."
            )
        return self.adapter_

    def policy(
        self,
        X: Any = None,
        known: Known = None,
        progress: Reporter | None = None,
        *,
        outcome: Any = None,
        decided: Any = None,
        problem: Multistage | None = None,
    ) -> "Policy":
        """For a `Multistage`: train a policy on the learned process. Its period 0 is the first date of `X`.

        Args:
            X: The rows of the first coming period, or of more. Periods without a row are forecast without
                the features. None stands for the period after the history.
            known: The state, and any other known data, as `Multistage` takes them. A value may also name a
                column of `X`, which needs a row for each period unless it is a state.
            progress: Is called as the bound rises.
            outcome: That of the first period, if it has been seen: a number, an array, or values by name.
            decided: With `outcome`, the first-stage decision that was made before it, if there is one.
            problem: A model to use in place of the planner's own, such as its `following` periods.

        Raises:
            InputError: `X` does not follow the history, or lacks rows that are needed.
        """
        options = {"known": known, "outcome": outcome, "decided": decided, "problem": problem}
        return self._policies("a policy").trained(self, X, progress=progress, **options).policy

    def process(self, X: Any = None, *, outcome: Any = None, problem: Multistage | None = None) -> Process:
        """For a `Multistage`: the learned process from the first date of `X` on, ready for `solve`.

        The arguments are as in `policy`.
        """
        return self._policies("a process").outlook(X, outcome, problem).process

    def evaluate(
        self,
        X: Any,
        Y: Any = None,
        known: Known = None,
        progress: Reporter | None = None,
        confidence: float = CONFIDENCE,
        *,
        observed: Any = None,
        censored: Any = None,
        sample_weight: Any = None,
    ) -> Evaluation:
        """Decide for each row of `X`, or each date of a long table, and score that decision against `Y`.

        With a horizon, a decision is made for each whole one in turn. By default `observed`, `censored` and
        `sample_weight` are the columns which `fit` used. A forecaster that follows outcomes is shown each
        one once its period is over.
        """
        rows = self._read_outcomes(X, Y, known, sample_weight, observed=observed, censored=censored)
        return self._evaluate(rows, checked_confidence(confidence, only_describes=True), progress)

    def _evaluate(self, rows: History, confidence: float, progress: Reporter | None) -> Evaluation:
        result = evaluate_rows(self, rows, confidence, progress)
        if rows.weights is not None:
            weights = self.adapter_.held_out(rows).weights
            if weights is None or not weights.any():
                raise InputError("sample_weight must not be 0 in every row that is scored.")
            result = replace(result, weights=weights / weights.sum())
        return replace(result, notes=(*self._hindsight(rows), *result.notes))

    def _hindsight(self, rows: History) -> list[str]:
        """A note, if the forecaster has seen dates that are not before these."""
        seen = self.adapter_.latest
        if seen.span is None or rows.span is None or is_later(seen, rows):
            return []
        return [
            f"The scored rows start at {label_text(rows.span[0])}, but the fit saw rows as late as "
            f"{label_text(seen.span[-1])}, so the score may be too good. To learn only from earlier dates in "
            "a search, use cv=leopt.DateSplit()."
        ]

    def outlook(
        self,
        X: Any = None,
        known: Known = None,
        progress: Reporter | None = None,
        confidence: float = CONFIDENCE,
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
        rows = self._read(X, known)
        own = copy(self).set_params(client=None)  # the refits go to the workers whole
        with Workers(self.n_jobs, self.client) as workers:
            return outlook(
                self.adapter_,
                rows,
                decide=partial(solve_unsteered, own),
                evaluate=own._evaluated,
                confidence=confidence,
                resamples=resamples,
                seed=seed,
                workers=workers,
                progress=progress,
            )

    def score(
        self,
        X: Any,
        Y: Any = None,
        known: Known = None,
        *,
        observed: Any = None,
        censored: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """The mean profit of the decisions on these rows, or their mean cost negated: higher is better.

        `CVaR` or `Downside` takes the mean's place. An ambiguity set is judged by the mean.
        Decisions that clearly break a chance constraint or a limit score minus infinity, as if infeasible.
        It warns if the rows are dated, and not later than those of the fit.
        """
        rows = self._read_outcomes(X, Y, known, sample_weight, observed=observed, censored=censored)
        result = self._evaluate(rows, CONFIDENCE, None)
        for note in self._hindsight(rows):
            warnings.warn(note, stacklevel=2)
        if any(one.broken for one in result.violations) or result.breaks_a_limit():
            return -np.inf
        return -self.problem.sign * (result.objective if self.judged_risk else result.mean)

    @property
    def judged_risk(self) -> Risk | None:
        """The measure that outcomes are judged by. An ambiguity set only guards the mean, so it is none."""
        return None if self.risk is None or self.risk.is_ambiguity else self.risk

    def program(self, x: Any = None, known: Known = None) -> tuple[Problem, Scenarios]:
        """The problem and all the scenarios behind the decision for one row or date, ready for `solve`.

        Chance constraints come as they were calibrated: tightened, or replaced by rows of the first stage.
        """
        plan = self._one_plan(self._read(x, known), "program")
        solving = Solving.of(self, self.adapter_.evidence)
        if solving.evidence is None:
            return next(iter(plan.programs))
        trial = next(solving.calibrated(plan.programs.under(solving))).trial
        return trial.problem, trial.scenarios

    def append(
        self, X: Any, Y: Any = None, *, observed: Any = None, censored: Any = None, sample_weight: Any = None
    ) -> Self:
        """A copy whose forecaster has also seen these later rows, without being fitted again.

        Args:
            X: Their features, as in `fit`. Any dates must be later than those already seen.
            Y: Their outcomes.
            observed: As in `evaluate`, and so are `censored` and `sample_weight`.
        """
        rows = self._read_outcomes(X, Y, None, sample_weight, observed=observed, censored=censored)
        later = copy(self)
        later.adapter_ = self.adapter_.appended(rows)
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
