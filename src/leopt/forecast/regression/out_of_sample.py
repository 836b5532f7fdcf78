"""A regression with its errors, measured out of sample by the cheapest method that is valid for it.

1. OLS and ridge get a rank-one update, alone or behind steps that learn nothing from a row: `OneHotEncoder`,
   `PolynomialFeatures`, `FunctionTransformer`, or a `SimpleImputer` with nothing to fill. OLS with an
   intercept may also be behind scalers and `drop="first"`, and so in `default_pipeline` on a table without
   gaps. The update equals refitting, also for collinear features, more columns than rows, and a row of
   leverage one, such as the only row of a category.
2. A row is refitted if its leverage is just short of one, or is one through a column that is scaled or
   encoded with `drop="first"`. The jackknife kinds also refit every row of OLS and ridge behind other steps.
3. A bagged random forest or extra trees, behind the steps of the first method and also in a
   `MultiOutputRegressor`, uses the trees that did not draw the row, if some tree missed each row.
4. Anything else gets folds, and so do more refits than the limits below allow, and designs of more than a few
   thousand columns. Inside a fold, a `OneHotEncoder` ignores a category that only the left-out rows have.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge

from leopt.core import Floats, Integers
from leopt.forecast.default_pipeline import keep_calendar
from leopt.forecast.regression.fitting import fit_regressor, for_folds, predict, seeded_clone
from leopt.forecast.regression.folds import Fold, Sample
from leopt.forecast.regression.hat import hat_of
from leopt.forecast.regression.left_out import FoldFits, LeftOut, OutOfBag, RankOne
from leopt.forecast.regression.pipelines import Design, Learns

# Round figures. A user who asks for the jackknife by name accepts more time than "auto" may take.
MAX_REFITS = {"auto": 50, "jackknife": 1000, "jackknife+": 1000}
MAX_REFITTED_ROWS = 2_000_000  # over all refits
WIDE = 100  # columns, beyond which a row counts for more, by the square of its width


class Regression:
    """A `regressor` fitted on all rows, and its `(m, k)` `residuals` at the positions `rows`."""

    def __init__(self, regressor: Any, sample: Sample, kind: str, seed: int) -> None:
        self.regressor = fit_regressor(regressor, sample.table, sample.targets, seed, sample.weights)
        self._left_out: LeftOut | None = None
        self._appended = 0
        if kind == "empirical":
            self.kind = kind
            self.rows = np.arange(len(sample.table))
            self.residuals = sample.targets - predict(self.regressor, sample.table)
            return
        found = _Methods(regressor, self.regressor, sample, kind, seed).cheapest()
        self.kind = found.kind
        self.rows = found.rows
        self.residuals = found.residuals
        if kind == "jackknife+":
            self.kind = f"{found.kind}+"
            self._left_out = found

    def forecasts(self, table: pd.DataFrame) -> Iterator[Floats]:
        """For each row, `f(x)` of shape `(k,)`, or for the jackknife+ every `f_-i(x)`, of shape `(m, k)`."""
        forecasts = predict(self.regressor, table)  # which also explains a row that cannot be forecast
        if self._left_out is None:
            return iter(forecasts)
        left_out = self._left_out.forecasts(table)
        if not self._appended:
            return left_out
        # The fit on all rows is the one that never saw an appended row.
        return (
            np.vstack([own, np.tile(forecast, (self._appended, 1))])
            for own, forecast in zip(left_out, forecasts, strict=True)
        )

    def appended(self, count: int) -> Self:
        """A copy whose `forecasts` serve so many more rows, which no fit has seen."""
        later = copy(self)
        later._appended += count
        return later


class _Methods:
    def __init__(self, regressor: Any, fitted: Any, sample: Sample, kind: str, seed: int) -> None:
        self._fitted = fitted
        self._sample = sample
        self._kind = kind
        self._seed = seed
        self._design = Design(fitted, sample.table)
        self._keep = kind == "jackknife+"
        self._regressor = regressor

    def cheapest(self) -> LeftOut:
        found = None if self._kind == "cross_validated" else self._jackknife() or self._out_of_bag()
        return found or self._refits(self._sample.folds(self._seed))

    def _jackknife(self) -> LeftOut | None:
        """For OLS and ridge, the formula, and refits for the rows that it misses if they are few enough."""
        last = self._design.last
        rows = np.arange(len(self._sample.table))
        if type(last) not in (LinearRegression, Ridge):
            return None
        formula = self._formula()
        unknown = rows if formula is None else rows[np.isnan(formula.residuals).any(axis=1)]
        if len(unknown) == 0:
            return formula
        cost = len(rows) * max(last.n_features_in_ / WIDE, 1) ** 2
        if len(unknown) > min(MAX_REFITS[self._kind], MAX_REFITTED_ROWS / cost):
            return None
        if len(unknown) == len(rows) and self._kind == "auto":
            return None
        refits = self._refits((np.delete(rows, row), rows[[row]]) for row in unknown)
        if formula is None or len(unknown) == len(rows):
            refits.kind = "jackknife"
            return refits
        formula.fill(refits)
        return formula

    def _formula(self) -> RankOne | None:
        last = self._design.last
        sample = self._sample
        ignores_basis = last.fit_intercept and not np.any(getattr(last, "alpha", 0.0))
        if last.positive or self._design.learns > (Learns.BASIS if ignores_basis else Learns.NOTHING):
            return None
        penalty = np.broadcast_to(getattr(last, "alpha", 0.0), sample.targets.shape[1])
        X = self._design.matrix()
        hat = hat_of(X, sample.targets, sample.weights, last.fit_intercept, penalty, self._keep)
        return RankOne(self._fitted, self._design, sample, hat) if hat else None

    def _out_of_bag(self) -> LeftOut | None:
        designs = self._design.per_target()
        forest = designs[0].last
        if type(forest) not in (RandomForestRegressor, ExtraTreesRegressor) or not forest.bootstrap:
            return None
        if designs[0].learns is Learns.MORE:  # such a step has seen every row, and may leak its target
            return None
        found = OutOfBag(designs, self._sample.targets)
        return None if np.isnan(found.residuals).any() else found

    def _refits(self, folds: Iterable[Fold]) -> FoldFits:
        table = self._sample.table
        targets = self._sample.targets
        regressor = for_folds(seeded_clone(self._regressor, self._seed))
        if not self._sample.is_split_by_user:
            keep_calendar(regressor, self._fitted)

        def fit(rows: Integers) -> Any:
            weights = self._sample.weights_of(rows)
            return fit_regressor(regressor, table.iloc[rows], targets[rows], self._seed, weights)

        return FoldFits(fit, table, targets, folds, self._keep)
