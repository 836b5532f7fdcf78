"""From history and a problem to a decision for each new row."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from leopt.core import (
    Booleans,
    Evaluation,
    Floats,
    InputError,
    ModelError,
    Problem,
    Reporter,
    Scenarios,
    Solution,
    SolverError,
    listing,
)
from leopt.learn import Forecaster
from leopt.learn.features import Features, as_given
from leopt.learn.forecaster import require_fit
from leopt.learn.given import GivenForecast
from leopt.learn.preparation import ColumnTypes
from leopt.learn.series import TimeSeries
from leopt.prescribe.controls import Controls
from leopt.prescribe.folding import fold
from leopt.prescribe.hull import Hull
from leopt.prescribe.known import KnownData
from leopt.prescribe.panel import Panel, fold_by_date
from leopt.prescribe.paths import Paths, refuse_incomplete
from leopt.prescribe.plan import Plan
from leopt.prescribe.pooling import POOLINGS
from leopt.prescribe.programs import Programs
from leopt.prescribe.reduction import Reduction, solve_reduced
from leopt.prescribe.reference import Reference
from leopt.prescribe.table import Rows, TableRoles
from leopt.solvers import evaluate_each, solve_each

Known = Mapping[str, Any] | None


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

    `max_scenarios` solves each row on that many scenarios, and evaluates its decision on all of them.
    `method`, `tolerance`, `n_jobs` and `time_limit` (seconds for each row) are those of `solve`.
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

    def fit(self, X: Any, Y: Any, *, time: Hashable = None, keys: Any = None, observed: Any = None) -> Self:
        """Learn from features `(n, p)` and the uncertain entries' values, `(n, k)` or `(n, *shape)`.

        `time`, `keys` and `observed` override the constructor's. Every other column of `X` is a feature.
        `X` may be None for a forecaster that uses none. With `keys`, `Y` has a column per parameter.
        """
        self.__dict__.pop("features_", None)  # a fit that fails leaves nothing half fitted in use
        self._check_arguments()
        time, keys = self.time if time is None else time, self.keys if keys is None else keys
        observed = self.observed if observed is None else observed
        self.forecaster_ = forecaster = clone(self.forecaster, safe=False)
        self.paths_ = None
        if isinstance(forecaster, TimeSeries):
            refuse_incomplete(keys, observed)
            self.paths_ = Paths(self.problem, forecaster, X, Y, time)
            self.controls_: Controls | None = None
            self.hull_: Hull | None = None
            self.features_ = forecaster.features_
            return self
        steps = forecaster.get_params().values() if isinstance(forecaster, Forecaster) else ()
        uses_calendar = any(isinstance(step, ColumnTypes) for step in steps)
        self.roles_ = roles = TableRoles(self.problem.uncertain, time, keys, observed, uses_calendar)
        history = roles.training(X, Y, observed)
        table, self.targets_ = history.rows.table, roles.targets
        features = Features(table)
        self.controls_ = self._checked_controls(table, features)
        if isinstance(forecaster, GivenForecast) and not roles.keys:
            forecaster.keep_pairs(roles.target_columns)
        self.panel_ = Panel(self.problem.uncertain, roles.keys)
        rows, outcomes = self.panel_.adapt(forecaster, history, self.pooling)
        if roles.is_dated:
            fold_by_date(forecaster, rows.index)
        forecaster.fit(
            rows if isinstance(forecaster, Forecaster) else as_given(rows),
            self.targets_.for_fitting(outcomes, rows.index),
        )
        self.hull_ = Hull(self.controls_.history) if self.controls_ and self.hull else None
        self.reference_ = None
        if self.controls_:
            responds = self.controls_.check(self._forecast, table)
            if len(self.problem.known) == len(self.problem.parameters.blocks):
                fold(self.problem, self.controls_.variables, responds)  # so that a refusal comes now
            whole = history.seen.all(axis=1)
            self.reference_ = Reference(self.reference, table[whole], history.outcomes[whole])
        self.features_ = features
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
        programs, plan = (
            self.paths_.coming(self.forecaster_, X, self.known, known)
            if self.paths_
            else self._plan(self.roles_.rows(self.features_.rows(X)), known)
        )
        with suppress(KeyboardInterrupt):
            plan.gather(self._solutions(programs, plan), progress)
        self._mark_hull(plan)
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
        if self.paths_:
            refuse_incomplete(None, observed)
            programs, plan, outcomes = self.paths_.held_out(self.forecaster_, X, Y, self.known, known)
            decisions = self._decided(programs, plan, progress)
            return self._scored(decisions, outcomes, programs.known, confidence, plan.notes())
        if observed is None:
            observed = self.roles_.masks or (self.observed if hasattr(self.observed, "iloc") else None)
        rows, outcomes, seen = self.roles_.held_out(X, Y, observed, self.features_)
        whole, unit = np.asarray(seen.all(axis=1)), "dates" if self.roles_.keys else "rows"
        if not whole.any():
            raise InputError(f"None of the {len(whole):,} {unit} is observed in full, so none can be scored.")
        programs, plan = self._plan(rows, known, whole)
        rows, outcomes = rows.take(np.flatnonzero(whole)), outcomes[whole]
        as_observed = self._select(rows.table, programs.known) if self.controls_ else rows.table
        if self.controls_:
            self.controls_.values(as_observed)
        decisions, notes = self._decided(programs, plan, progress), plan.notes()
        if not whole.all():
            notes.append(
                f"{np.sum(~whole):,} of {len(whole):,} {unit} were not observed in full, nor scored."
            )
        if self.controls_ and self.reference_:
            as_decided = self.controls_.set(as_observed, decisions[:, self.controls_.variables])
            outcomes = self.reference_.outcomes(outcomes, as_observed, as_decided)
            notes.append(f"The reference model ({self.reference_.name}) moved each outcome to the decision.")
        return self._scored(decisions, outcomes, programs.known, confidence, notes)

    def score(self, X: Any, Y: Any, known: Known = None, *, observed: Any = None) -> float:
        """The mean profit of the decisions on these rows, or their mean cost negated: higher is better."""
        return -self.problem.sign * self.evaluate(X, Y, known, observed=observed).objective

    def program(self, x: Any = None, known: Known = None) -> tuple[Problem, Scenarios]:
        """The problem and all the scenarios behind the decision for one row or date, ready for `solve`."""
        require_fit(self)
        if self.paths_:
            return next(iter(self.paths_.coming(self.forecaster_, x, self.known, known)[0]))
        rows = self.roles_.rows(self.features_.rows(x))
        if len(rows.index) != 1:
            unit = "date" if self.roles_.keys else "row"
            raise InputError(f"program takes one {unit}, but x has {len(rows.index):,}.")
        return next(iter(self._plan(rows, known)[0]))

    def append(self, X: Any, Y: Any) -> Self:
        """A copy whose `TimeSeries` has also seen these later periods, without being fitted again."""
        require_fit(self)
        if not self.paths_:
            raise InputError("Only a TimeSeries can append. With any other forecaster, fit again.")
        later = copy(self)
        later.forecaster_ = self.forecaster_.append(*self.paths_.dated(X, Y))
        return later

    def _check_arguments(self) -> None:
        if not isinstance(self.problem, Problem):
            raise InputError(
                f"problem must come from leopt.from_cvxpy or leopt.read_smps, but it is a "
                f"{type(self.problem).__module__}.{type(self.problem).__name__}."
            )
        if isinstance(self.forecaster, type) or not hasattr(self.forecaster, "distribution"):
            raise InputError(
                "forecaster must be one such as Empirical(), PointForecast(regressor) or "
                f"Residuals(regressor), not {self.forecaster!r}."
            )
        if self.controls is not None and not isinstance(self.controls, Mapping):
            raise InputError(f"controls must map columns to first-stage variables, not {self.controls!r}.")
        if self.controls and (reason := getattr(self.forecaster, "why_no_controls", None)):
            raise ModelError(
                f"{type(self.forecaster).__name__} cannot be used with controls: {reason}. Use Residuals or "
                "RandomCoefficients, with a regression that is linear in the controls."
            )
        if self.pooling not in POOLINGS:
            raise InputError(f"pooling must be one of {listing(map(repr, POOLINGS))}, not {self.pooling!r}.")
        if self.max_scenarios is not None:
            Reduction(self.max_scenarios)
        self._solve((), 0)

    def _checked_controls(self, table: pd.DataFrame, features: Features) -> Controls | None:
        if not self.controls:
            return None
        if self.roles_.keys:
            raise InputError(
                "controls cannot be used with keys: a control is one column for one variable, and a long "
                "table's column has a value for each series. Pivot the table to a row per date."
            )
        controls = Controls(self.controls, self.problem, table)
        controls.refuse_collinear(table, features)
        if getattr(self.forecaster, "scale", None) is True:  # a slight bend could pass here and fail later
            raise controls.not_affine("with scale=True, the size of its errors is exponential in them")
        if controls.span.is_flat and not self.hull:
            raise InputError(
                f"The controls {listing(map(repr, controls.columns))} never varied independently in the "
                "history, so it cannot show the effect of each. Keep hull=True, which holds them to the "
                "pattern of the history."
            )
        return controls

    def _forecast(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        table = table if self.roles_.keys else self.panel_.per_decision(table)
        return self.panel_.filled(self.targets_.forecasts(self.forecaster_, table))

    def _select(self, rows: pd.DataFrame, known: KnownData, without: Iterable[Hashable] = ()) -> pd.DataFrame:
        """The training features among the columns of `rows`."""
        if self.features_.are_unnamed and known.columns:
            rows = rows.drop(columns=known.columns)
        return self.features_.select(rows, list(without))

    def _plan(self, rows: Rows, known: Known, wanted: Booleans | None = None) -> tuple[Programs, Plan]:
        data = rows.known(self.problem, self.known, known)
        if wanted is not None and not wanted.all():
            rows, data = rows.take(np.flatnonzero(wanted)), data.take(wanted)
        table = pd.DataFrame(index=rows.index)
        uses_features = getattr(self.forecaster_, "uses_features", True)
        if uses_features:
            table = self._select(rows.table, data, self.controls_.columns if self.controls_ else ())
        unseen = [
            f"The history never had the category {cell.value!r} ({cell})."
            for cell in self.features_.unseen(table)
        ]
        if uses_features and self.roles_.keys:
            table = self.panel_.per_decision(table)
        dated = uses_features and self.roles_.is_dated
        programs = Programs(table, data, self._forecast, self.controls_, self.hull_, dated)
        notes = [*self.panel_.notes, *data.notes, *unseen]
        return programs, Plan(programs, self.problem.decisions, rows.index, notes)

    def _decided(self, programs: Programs, plan: Plan, progress: Reporter | None) -> Floats:
        """A decision for every row, to be scored."""
        plan.gather(self._solutions(programs, plan), progress)
        self._mark_hull(plan)
        if (undecided := np.isnan(plan.decisions).any(axis=1)).any():
            row = plan.to_frame().index[undecided.argmax()]
            raise SolverError(f"Row {row} has no decision to score: time_limit ran out before one was found.")
        plan.warn_if_unproved()
        return plan.decisions

    def _solutions(self, programs: Programs, plan: Plan) -> Iterator[Solution]:
        if self.max_scenarios is None:
            return self._solve(programs, len(programs))
        plan.reduced = np.full(len(programs), np.nan)
        return solve_reduced(programs, len(programs), self.max_scenarios, self._solve, plan.reduced)

    def _solve(self, programs: Iterable[tuple[Problem, Scenarios]], count: int) -> Iterator[Solution]:
        options: dict[str, Any] = {
            name: getattr(self, name) for name in ("method", "tolerance", "time_limit", "n_jobs")
        }
        list(solve_each((), 0, **options))  # a bad option is no one row's fault
        return solve_each(iter(programs), count, **options)

    def _mark_hull(self, plan: Plan) -> None:
        if self.hull_ and self.controls_:
            hull, variables = self.hull_, self.controls_.variables
            plan.mark_hull(lambda decision: hull.touches(decision[variables]))

    def _scored(
        self, decisions: Floats, outcomes: Floats, known: KnownData, confidence: float, notes: list[str]
    ) -> Evaluation:
        count = len(decisions)
        values, feasible = np.empty(count), np.empty(count, bool)
        for group, rows in pd.Series(known.group).groupby(known.group).indices.items():
            part = evaluate_each(
                known.problem(group),
                decisions[rows],
                outcomes[rows],
                confidence=confidence,
                infeasible_cost=self.infeasible_cost,
                n_jobs=self.n_jobs,
            )
            values[rows], feasible[rows] = part.values, part.feasible
        weights = np.full(count, 1 / count)
        return Evaluation(values, weights, feasible, False, confidence, known.used(), tuple(notes))
