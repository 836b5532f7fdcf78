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
    """Predicts the uncertain costs of `problem` by the linear model of least penalized SPO+ loss.

    Args:
        problem: A model whose uncertain entries are first-stage costs.
        penalty: `"ridge"` or `"lasso"`.
        alpha: Its strength, whatever the units of features or costs. By default it falls with the rows.
        method: `"subgradient"`, or `"exact"`, which solves one large program.
        epochs: The subgradient method's passes over the history.
        relax: Train on an integer problem's relaxation. Decisions are whole and optimal either way.
        solve_share: With integers, the share of a step's rows that is solved. The others get their best
            cached solution.
        known: As in `Prescriber`, and so are `time` and `keys`. With `keys`, all series share their weights.
        seed: Fixes the order of the rows in each pass.

    Attributes:
        coef_: Shape `(k, p)`, or with `keys` a row per uncertain parameter, over `feature_names_`.
        intercept_: Shape `(k,)`. Both follow `predict`'s columns.
        alpha_: The strength that was used.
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
        """Learn from features `(n, p)` and the uncertain entries' values, `(n, k)` or `(n, *shape)`.

        `known` gives the history's known data, where they differ from the constructor's.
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
        """The costs `(n, k)` to decide by, as a DataFrame if the history had one. With `keys`, a row a date.

        They are fitted to rank decisions. As forecasts they are biased, and may leave the declared range.
        """
        require_fit(self)
        rows = self._encoder.history.later(X)
        return self._encoder.as_costs(self._predicted(rows), rows.index)

    def decide(self, X: Any = None, known: Known = None) -> pd.DataFrame:
        """The optimal decision at each row's predicted costs: a DataFrame with a column per entry.

        `.attrs` has the `known` values and `notes`.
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
        """The `regret` on these rows, negated so that higher is better."""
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
