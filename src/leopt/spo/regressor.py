"""A linear model of the costs that is trained for the decisions that it leads to."""

import math
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from leopt.core import Floats, InputError, ModelError, Problem
from leopt.core.arguments import check_choice, check_seed, check_switch, number, whole_number
from leopt.data.history import History
from leopt.data.known import Known
from leopt.forecast.base import require_fit
from leopt.solvers.arguments import checked_problem
from leopt.spo import reformulation, subgradient
from leopt.spo.linear import Standardized
from leopt.spo.losses import normalized_regret
from leopt.spo.surrogate import Surrogate
from leopt.spo.tables import FeatureEncoder, decision_table, oracle_for

MAX_EPOCHS = 100_000  # only a guard against a slip


class SPORegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A linear model of uncertain costs, trained for its decisions by the SPO+ loss of Elmachtoub and Grigas.

    Unlike the objective in Deng, Liu and Sen, this one does not depend on the units of the data. Features and
    costs are standardized. The mean loss is divided by a typical entry's regression error, times how far its
    quantity varies among the history's optimal decisions.

    Args:
        problem: A model whose uncertain entries are first-stage costs. It may minimize or maximize, and have
            integers, known data, and certain convex costs such as a quadratic risk.
        penalty: `"ridge"` for half the sum of the squared weights, or `"lasso"` for the sum of their sizes,
            which sets some to zero. Intercepts are free.
        alpha: The penalty's strength. For `n` decisions in the history, the default is `40 / n` for ridge
            and `0.5 / √n` for lasso.
        method: `"subgradient"` starts from a ridge regression, and runs dual averaging with AdaGrad's step
            sizes. `"exact"` solves the linear programming reformulation, and confirms its bound to 1e-5. It
            is far slower for about the same regret, takes at most two million coefficients, and needs
            `relax` for a problem with integers.
        epochs: The subgradient method's passes over the history, in batches of up to 64 rows. The default is
            10, or enough for 150 steps.
        relax: Train on an integer problem's linear relaxation, which is faster. Decisions are whole and
            optimal either way.
        solve_share: With integers, the share of each batch that is solved. The other rows take the best of
            the last 2,048 distinct solutions with the same known data.
        known: Known data, as for `Prescriber`.
        time: The column of dates in a long table.
        keys: The columns that name the items of a long table, where each item has its own features. The
            items share their weights, and each has an intercept.
        seed: Fixes the order of the rows in each pass.

    Attributes:
        coef_: Shape `(k, p)`, or with `keys` a row per uncertain parameter, in the features' own units.
        feature_names_: The `p` features, as they were encoded.
        intercept_: Shape `(k,)`. It and `coef_` follow the columns of `predict`.
        alpha_: The strength that was used.

    Raises:
        InputError: From `fit`, for an argument that is out of range.
    """

    shared_settings: ClassVar[tuple[str, ...]] = ("known", "time", "keys")
    """Those that `compare` keeps the same for all its candidates."""

    def __init__(
        self,
        problem: Problem,
        *,
        penalty: str = "ridge",
        alpha: float | None = None,
        method: str = "subgradient",
        epochs: int | None = None,
        relax: bool = False,
        solve_share: float = 0.1,
        known: Known = None,
        time: Hashable = None,
        keys: Any = None,
        seed: int = 0,
    ) -> None:
        self.problem = problem
        self.penalty = penalty
        self.alpha = alpha
        self.method = method
        self.epochs = epochs
        self.relax = relax
        self.solve_share = solve_share
        self.known = known
        self.time = time
        self.keys = keys
        self.seed = seed

    def fit(self, X: Any, costs: Any = None, known: Known = None) -> Self:
        """Learn from a history of features and costs.

        Args:
            X: Features, `(n, p)`. Text, dates and gaps are encoded as by `default_pipeline`. After a fit on
                dates, as a DatetimeIndex or `time`, the model may use their calendar, and new rows need dates
                too. To fit without it, reset the index of `X` and of `costs`.
            costs: The uncertain entries' values, `(n, k)` or `(n, *shape)`.
            known: The history's known data, where they differ from the constructor's.

        Returns:
            This regressor, fitted.

        Raises:
            InputError: If the tables do not match each other or the problem.
            ModelError: If uncertainty reaches a constraint, a bound, an atom such as `pos`, or the cost of a
                variable outside `first_stage`.
            UnboundedError: If the objective has no limit at some costs. Training solves at twice the
                prediction less the truth, which can have either sign, so bound the variables that it names.
        """
        self.__dict__.pop("features_", None)  # a fit that fails leaves nothing half fitted in use
        self._check_arguments()
        self._encoder = encoder = FeatureEncoder(self.problem, X, costs, self.time, self.keys)
        rows = encoder.with_costs(X, costs, known, self.known)
        outcomes = rows.outcomes
        oracle = oracle_for(rows.known_data(self.problem), self.relax)
        features = encoder.matrix(rows)
        is_lasso = self.penalty == "lasso"
        if self.method == "exact":
            reformulation.check_size(oracle, features.shape[2])
        data = Standardized(features, Surrogate(oracle, outcomes))
        usual = 0.5 / math.sqrt(len(outcomes)) if is_lasso else 40 / len(outcomes)
        self.alpha_ = alpha = usual if self.alpha is None else float(self.alpha)
        if self.method == "exact":
            model = reformulation.train(data, is_lasso, alpha)
        else:
            model = subgradient.train(data, is_lasso, alpha, self.epochs, self.solve_share, self.seed)
        self._model = data.in_user_units(model)
        weights, intercept = self._model
        entries = encoder.column_entries(len(intercept))
        self.coef_ = weights.T[entries] if data.series == 1 else weights.T
        self.intercept_ = intercept[entries]
        self.feature_names_ = encoder.names
        self.features_ = encoder.features
        return self

    def predict(self, X: Any = None) -> Any:
        """The costs to decide by. As forecasts they are biased, and may leave the declared range.

        Args:
            X: New rows of features.

        Returns:
            Shape `(n, k)`, as a DataFrame if the history had one. With `keys`, there is a row for each date.

        Raises:
            InputError: If it is not fitted, or `X` lacks a feature.
        """
        require_fit(self)
        rows = self._encoder.history.later(X)
        return self._encoder.as_costs(self._predicted(rows), rows.index)

    def decide(self, X: Any = None, known: Known = None) -> pd.DataFrame:
        """The optimal decision at each row's predicted costs.

        Args:
            X: New rows of features.
            known: Their known data, where they differ from the constructor's.

        Returns:
            A row for each decision and a column for each entry. `.attrs` has the `known` values and `notes`.
            It has no objective, because the predicted costs are biased.

        Raises:
            InputError: If it is not fitted, or `X` lacks a feature.
            InfeasibleError: If a row's known data leave no decision.
        """
        require_fit(self)
        rows = self._encoder.history.later(X, known=known, defaults=self.known)
        data = rows.known_data(self.problem)
        values = np.zeros((0, self.problem.decisions.size))
        if len(rows):
            oracle = oracle_for(data)
            costs = oracle.costs(oracle.every_row, self._predicted(rows))
            values = oracle.decisions(oracle.minimize(oracle.every_row, costs))
        return decision_table(self.problem, data, values, [*self.features_.unseen(rows.features)])

    def score(self, X: Any, costs: Any = None, known: Known = None) -> float:
        """The `regret` on these rows, negated so that higher is better. The arguments are those of `fit`."""
        require_fit(self)
        rows = self._encoder.with_costs(X, costs, known, self.known)
        oracle = oracle_for(rows.known_data(self.problem))
        return 0.0 - normalized_regret(oracle, self._predicted(rows), rows.outcomes)

    def _predicted(self, rows: History) -> Floats:
        if not len(rows):
            return np.zeros((0, len(self.intercept_)))
        return self._model.predict(self._encoder.matrix(rows))

    def _check_arguments(self) -> None:
        checked_problem(self.problem)
        check_choice("penalty", self.penalty, ("ridge", "lasso"))
        check_choice("method", self.method, ("subgradient", "exact"))
        check_switch("relax", self.relax)
        check_seed(self.seed)
        if self.alpha is not None:
            number("alpha", self.alpha, 0, 1e9)
        if self.epochs is not None:
            whole_number("epochs", self.epochs, 1, MAX_EPOCHS)
        if not number("solve_share", self.solve_share, 0, 1):
            raise InputError("solve_share must be above 0, or the cache would never learn a new solution.")
        if self.method == "exact" and self.problem.has_integers and not self.relax:
            raise ModelError(
                "method='exact' rests on duality, which integer programs lack. Pass relax=True to train on "
                "the relaxation, or use method='subgradient'."
            )
