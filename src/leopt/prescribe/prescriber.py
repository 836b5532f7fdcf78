"""From history and a problem to a decision for each new row."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from leopt.core import (
    Evaluation,
    Floats,
    InputError,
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
from leopt.learn.history import as_targets, blank_rows, check_paired, training_rows
from leopt.prescribe.controls import Controls
from leopt.prescribe.folding import fold
from leopt.prescribe.hull import Hull
from leopt.prescribe.known import KnownData
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs
from leopt.prescribe.reference import Reference
from leopt.prescribe.targets import Targets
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

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn from features `(n, p)` and the uncertain entries' values, `(n, k)` or `(n, *shape)`.

        Every column of `X` is a feature. `X` may be None for a forecaster that uses none.
        """
        self.__dict__.pop("features_", None)  # a fit that fails leaves nothing half fitted in use
        self._check_arguments()
        table, observed = training_rows(X, Y)
        features = Features(table)
        self.targets_ = Targets(self.problem.uncertain, observed)
        self.controls_ = self._checked_controls(table, features)
        self.forecaster_ = clone(self.forecaster, safe=False)
        self.forecaster_.fit(
            table if isinstance(self.forecaster_, Forecaster) else as_given(table),
            self.targets_.for_fitting(observed, table.index),
        )
        self.hull_ = Hull(self.controls_.history) if self.controls_ and self.hull else None
        self.reference_ = None
        if self.controls_:
            responds = self.controls_.check(self._forecast, table)
            if len(self.problem.known) == len(self.problem.parameters.blocks):
                fold(self.problem, self.controls_.variables, responds)  # so that a refusal comes now
            self.reference_ = Reference(self.reference, table, self.targets_.values(observed), features)
        self.features_ = features
        return self

    def decide(self, X: Any = None, known: Known = None, progress: Reporter | None = None) -> pd.DataFrame:
        """The best decision for each row of `X`: a DataFrame with its index and a column per entry.

        `known` maps a parameter to one value, to a column of `X`, or to an array, Series or DataFrame with
        a row per row of `X`. `X` may be left out if no feature is needed.

        `.attrs` has each row's `status`, `objective` and `gap`, the `known` values, the share of scenario
        values `projected` onto their support, and `notes`. A row that is stopped, by `time_limit` or
        Ctrl-C, raises a warning, and is NaN if it has no decision yet.
        """
        require_fit(self)
        programs, plan = self._plan(self.features_.rows(X), known)
        with suppress(KeyboardInterrupt):
            plan.gather(self._solve(programs, len(programs)), progress)
        self._mark_hull(plan)
        plan.warn_if_unproved()
        return plan.to_frame()

    def evaluate(
        self, X: Any, Y: Any, known: Known = None, progress: Reporter | None = None, confidence: float = 0.95
    ) -> Evaluation:
        """Decide for each row of `X`, and score that decision against the same row of `Y`."""
        require_fit(self)
        observed = as_targets(Y)
        rows = blank_rows(observed) if X is None else self.features_.rows(X)
        check_paired(X, rows, observed)
        outcomes = self.targets_.values(observed)
        programs, plan = self._plan(rows, known)
        as_observed = self._select(rows, programs.known) if self.controls_ else rows
        if self.controls_:
            self.controls_.values(as_observed)
        plan.gather(self._solve(programs, len(programs)), progress)
        self._mark_hull(plan)
        decisions, notes = plan.decisions, plan.notes()
        if np.isnan(decisions).any():
            row = rows.index[np.isnan(decisions).any(axis=1).argmax()]
            raise SolverError(f"Row {row} has no decision to score: time_limit ran out before one was found.")
        plan.warn_if_unproved()
        if self.controls_ and self.reference_:
            as_decided = self.controls_.set(as_observed, decisions[:, self.controls_.variables])
            outcomes = self.reference_.outcomes(outcomes, as_observed, as_decided)
            notes.append(f"The reference model ({self.reference_.name}) moved each outcome to the decision.")
        return self._scored(decisions, outcomes, programs.known, confidence, notes)

    def score(self, X: Any, Y: Any, known: Known = None) -> float:
        """The mean profit of the decisions on these rows, or their mean cost negated: higher is better."""
        return -self.problem.sign * self.evaluate(X, Y, known).objective

    def program(self, x: Any = None, known: Known = None) -> tuple[Problem, Scenarios]:
        """The problem and the scenarios behind the decision for one row, ready for `solve`."""
        require_fit(self)
        rows = self.features_.rows(x)
        if len(rows) != 1:
            raise InputError(f"program takes one row, but x has {len(rows):,}.")
        return next(iter(self._plan(rows, known)[0]))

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
        self._solve((), 0)

    def _checked_controls(self, table: pd.DataFrame, features: Features) -> Controls | None:
        if not self.controls:
            return None
        controls = Controls(self.controls, self.problem, table)
        controls.refuse_collinear(table, features)
        if controls.span.is_flat and not self.hull:
            raise InputError(
                f"The controls {listing(map(repr, controls.columns))} never varied independently in the "
                "history, so it cannot show the effect of each. Keep hull=True, which holds them to the "
                "pattern of the history."
            )
        return controls

    def _forecast(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return self.targets_.forecasts(self.forecaster_, table)

    def _select(self, rows: pd.DataFrame, known: KnownData, without: Iterable[Hashable] = ()) -> pd.DataFrame:
        """The training features among the columns of `rows`."""
        if self.features_.are_unnamed and known.columns:
            rows = rows.drop(columns=known.columns)
        return self.features_.select(rows, list(without))

    def _plan(self, rows: pd.DataFrame, known: Known) -> tuple[Programs, Plan]:
        data = KnownData(self.problem, rows, self.known, known)
        table = rows.iloc[:, :0]
        if getattr(self.forecaster_, "uses_features", True):
            table = self._select(rows, data, self.controls_.columns if self.controls_ else ())
        unseen = [
            f"The history never had the category {cell.value!r} ({cell})."
            for cell in self.features_.unseen(table)
        ]
        programs = Programs(table, data, self._forecast, self.controls_, self.hull_)
        return programs, Plan(programs, self.problem.decisions, [*data.notes, *unseen])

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
