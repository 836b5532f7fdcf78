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
from leopt.prescribe.controls.adapter import Controlled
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

    It can be cloned and pickled. A fitted one keeps a copy of its history, and so does its pickle.

    Args:
        problem: The model. For a `Multistage`, it learns how outcomes follow each other, and `decide` trains
            a policy.
        forecaster: Turns a row of features into scenarios: a `Forecaster`, or any object with `fit(X, Y)`
            and `distribution(x)`. By default it is `AutoForecast()`.
        controls: The features that are decisions. `{"TV": "tv"}` makes a column set a first-stage variable,
            a known parameter, or an entry such as `"spend[tv]"`. `{"price": [2, 3]}` lists the values for
            the one of the column's own name, and `{"shelf": ("price", [2, 3])}` does both. An array's columns
            are named by position. A known parameter whose history has only 0 and 1 is chosen from those.
        hull: Keep the controls inside the convex hull of their history.
        reference: The regressor that says what a held-out row would have shown under other controls: its
            outcome, plus the change in this one's prediction. By default it is least squares on the numeric
            and categorical features. Each series of a long table gets its own.
        method: As in `solve`.
        tolerance: The relative gap to prove, by default 1e-6. For a `Multistage`, the default leaves it to
            the solver when to stop.
        n_jobs: The cores that share a row's scenarios and, in a long run, the rows. It changes no decision.
        known: Known parameters for every call, as in `decide`.
        infeasible_cost: The loss that `evaluate` and `score` charge for a row whose outcome leaves no
            feasible second stage. Without it, such a row is infinitely bad.
        time_limit: Seconds for each row.
        time: The column that orders the rows. A DatetimeIndex does so too.
        keys: The columns that tell a date's rows apart in a long table, in the order of the uncertain
            parameter's axes. An axis that is labelled by a MultiIndex takes one for each level.
        observed: A column's name or a mask: false for the rows or cells of `Y` that show no true outcome.
        censored: Likewise: true where the true outcome was at least `Y`, as on a sold-out day.
        horizon: The number of coming periods, where one axis of each uncertain parameter runs over them.
            The history has each period's values alone, and one decision takes the rows of all those periods.
            Without dates, the rows are the periods in order. It does not go with `controls`.
        missing: What an absent row of a long table means, `"unobserved"` or `"zero"`. None is the first,
            but refuses a table that plainly left out its zeros.
        pooling: How a regression treats a long table's series. `"pooled"` lets each deviate from a shared
            linear one, `"shared"` does not, and `"per_series"` fits each alone.
        max_scenarios: Solve each row on this many scenarios, and evaluate its decision on all of them.
        risk: Takes the place of the mean, over each row's scenarios and over the rows of `evaluate`.
        client: A Dask client, or its scheduler's address, on whose workers rows are solved. A pickle
            leaves it out.

    Attributes:
        forecaster_: The fitted clone of `forecaster`. Its `distribution` takes rows as `decide` does. For a
            `Multistage` it is the fitted process, whose `summary_` says what was learned.

    Raises:
        InputError: From `fit`, which checks these settings.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(61)
        >>> planner = leopt.Prescriber(bakery.problem, leopt.Residuals()).fit(X[:60], Y[:60])
        >>> list(planner.decide(X[60:], layout="long").columns)
        ['date', 'label', 'variable', 'quantity']
    """

    def __init__(
        self,
        problem: Any,
        forecaster: Any = None,
        controls: Mapping[Hashable, Any] | None = None,
        hull: bool = True,
        reference: Any = None,
        method: Any = "auto",
        tolerance: float | None = None,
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
            X: Features `(n, p)`, or None for a forecaster that uses none, or a `History`, which brings its
                own `Y`. Every column is a feature, but for the time, the masks and the weights. A regressor
                gets a DataFrame as one and an array as one, with any gaps and text. A sparse matrix is made
                dense.
            Y: The uncertain entries' values, `(n, k)` or `(n, *shape)`. With `keys`, a column per parameter.
            time: Overrides the constructor's, as do `keys`, `observed`, `censored` and `missing`.
            sample_weight: A weight for each row: a column's name, an array, or a Series by label. A row of
                weight 2 counts twice.

        Returns:
            The planner itself.

        Raises:
            InputError: The tables do not fit each other or the model, there are fewer than two rows, or the
                forecaster cannot use the weights.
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
            return Controlled(self, forecaster, history)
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
        """The best decision for each row of `X`, or for each date of a long table.

        Args:
            X: The coming rows' features. Other columns are ignored. A dict or Series of values is one row,
                unless there is a single feature. It may be left out if no feature is needed. With a horizon,
                it has the rows of all those periods.
            known: Maps a parameter to one value, to a column of `X`, or to an array, Series or DataFrame
                with a row per decision.
            progress: Receives a `Progress` after each solve. Equal rows are solved once.
            layout: `"long"` gives a row for each decision and entry: the date, the keys, `variable` and
                `quantity`. The quantities are free of the solver's noise, and are integers if all variables
                are. `"wide"` gives the index of `X` and a column for each entry, under its label alone
                unless another variable has that label too. `"named"` is wide, with full names such as
                `order[tea]`. Only `"wide"` can rename a column when a variable is added.
            outcome: For a `Multistage`, as in `policy`, and so is `problem`.

        Returns:
            A DataFrame. A known parameter that is a control comes after the variables. A `Multistage` gives
            the decision of the first coming period, with the `.policy` and `.process` behind it.

            Its `.attrs` hold:

            - `status`, `objective` and `gap` have an item for each decision, or None if that is not finite.
            - `reduced_objective` is each one's optimum on the `max_scenarios` that were kept.
            - `hull_binds` says for each that the controls lie on the edge of their hull.
            - `known` has each known parameter. Those named in `known_per_row` have an item for each decision.
            - `limits` has what each decision achieves against the model's `Limit`s, as in `Solution`.
            - `projected` is the share of scenario values that were moved into their declared range.
            - `notes` has sentences about anything that deserves a look.
            - `checksum` lets `save` tell an edited decision, whose figures it leaves out.

            In a wide table the lists follow the rows through sorting, filtering, new labels and `concat`.
            They are dropped from a single row or column, and where the rows cannot be traced. In a long
            table they stay as they were. No edit changes them.

            A decision that is stopped has the status `"limit"`, or `"interrupted"` after Ctrl-C, and gives
            a warning. It is NaN if none was found yet.

        Raises:
            InputError: `X` lacks a feature, or a known parameter has no value or an ambiguous one.
            InfeasibleError: A row has no feasible decision. The error names it.
            UnboundedError: Likewise, for a row whose objective improves without limit.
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

        Returns:
            The trained policy, as `solve` gives it.

        Raises:
            InputError: `X` does not follow the history, or lacks rows that are needed.
        """
        options = {"known": known, "outcome": outcome, "decided": decided, "problem": problem}
        return self._policies("a policy").trained(self, X, progress=progress, **options).policy

    def process(self, X: Any = None, *, outcome: Any = None, problem: Multistage | None = None) -> Process:
        """For a `Multistage`: the learned process from the first date of `X` on.

        Args:
            X: As in `policy`, and so are `outcome` and `problem`.

        Returns:
            The process, ready for `solve`.

        Raises:
            InputError: As in `policy`.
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

        A forecaster that follows outcomes is shown each one once its period is over. With a horizon, a
        decision is made for each whole one in turn, but not for one with a period that shows nothing.

        Args:
            X: The held-out rows' features, or a `History`. A note says if they are not later than the fit's.
            Y: Their outcomes.
            known: As in `decide`, and so is `progress`.
            confidence: Of the interval, which allows for dependent rows and takes the fit as fixed.
            observed: As in `fit`, and so are `censored` and `sample_weight`. By default they are the columns
                that `fit` used.

        Returns:
            An `Evaluation`, with a value for each decision.

        Raises:
            InputError: The rows do not fit the history, none is observed, or the model is a `Multistage`.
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
        """What each decision of `decide` can be expected to bring, given that its forecast was estimated.

        Args:
            X: As in `decide`, and so are `known` and `progress`.
            confidence: Of both intervals.
            resamples: The refits, from 10 to 10,000. Each costs a fit to half the history, and a solve and
                three evaluations a row. Fewer give wider intervals. With a `TimeSeries`, fix the orders, or
                each refit searches for them again.
            seed: Of the resampling.

        Returns:
            A DataFrame with the index of `decide`, and `notes` and the last three arguments in `.attrs`.

            - `predicted` is the objective on the decision's own scenarios.
            - `expected` estimates its true value: the risk value under `CVaR` or `Downside`, and otherwise
                the mean. With `Empirical`, it is that of a day with any features.
            - `lower` and `upper` are a confidence interval for that, which is seldom symmetric.
            - `outcome_lower` and `outcome_upper` are a prediction interval for this one decision's result.
            - `infeasible` is the chance of an outcome with no feasible second stage. The other columns leave
                those out, unless `infeasible_cost` prices them.

        Raises:
            InputError: Most refits fail, or the model is a `Multistage`. A few failures only give a note.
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

        Args:
            X: As in `evaluate`, and so are `Y`, `known`, `observed`, `censored` and `sample_weight`. It
                warns if the rows are dated, and not later than those of the fit.

        Returns:
            The score. `CVaR` or `Downside` takes the mean's place, but an ambiguity set does not. It is
            minus infinity if the decisions clearly break a chance constraint or a `Limit`, or if a row is
            infeasible and there is no `infeasible_cost`.

        Raises:
            InputError: As in `evaluate`.
        """
        rows = self._read_outcomes(X, Y, known, sample_weight, observed=observed, censored=censored)
        result = self._evaluate(rows, CONFIDENCE, None)
        for note in self._hindsight(rows):
            warnings.warn(note, stacklevel=2)
        if result.broken():
            return -np.inf
        return -self.problem.sign * (result.objective if self.judged_risk else result.mean)

    @property
    def judged_risk(self) -> Risk | None:
        """The measure that judges outcomes. An ambiguity set is a way to plan for the mean, and is none."""
        return None if self.risk is None or self.risk.is_ambiguity else self.risk

    def program(self, x: Any = None, known: Known = None) -> tuple[Problem, Scenarios]:
        """The problem and all the scenarios behind one decision, ready for `solve`.

        Args:
            x: The rows of one decision, as in `decide`.
            known: As in `decide`.

        Returns:
            The problem and its scenarios. Chance constraints come as they were calibrated: tightened, or
            replaced by rows of the first stage. Controls are held at their best values, unless the forecast
            is affine in them. Then each scenario has its intercepts, followed by its slopes.

        Raises:
            InputError: `x` has the rows of several decisions, or the model is a `Multistage`.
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

        A forecaster that follows the latest outcomes starts from them, and one that keeps past errors adds
        theirs. To correct an earlier row, fit again.

        Args:
            X: Their features, as in `fit`. Dates may be skipped, but a date's rows must come at once.
            Y: Their outcomes.
            observed: As in `evaluate`, and so are `censored` and `sample_weight`.

        Returns:
            The copy. This planner does not change.

        Raises:
            InputError: A date is not later than all those already seen.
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
