"""A prediction plus the errors that such predictions made in the past."""

from collections.abc import Iterator
from itertools import repeat
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Floats, InputError, Integers, Scenarios, counted, listing
from leopt.core.arguments import check_choice, check_switch, whole_number
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.forecast.base import Forecaster, Tags
from leopt.forecast.date_folds import folds_by_date
from leopt.forecast.default_pipeline import calendar_of
from leopt.forecast.describing import regressor_in_words
from leopt.forecast.misfit import PastErrors
from leopt.forecast.normal_sample import SAMPLES, normal_like
from leopt.forecast.regression.fitting import dropped_columns_notes, predict
from leopt.forecast.regression.folds import FOLDS, Sample, without_positions
from leopt.forecast.regression.out_of_sample import Regression
from leopt.forecast.regression.outliers import THRESHOLD, inliers, outlier_scores
from leopt.forecast.regression.pooling import Pooling
from leopt.forecast.regression.scale import Scale, default_scale
from leopt.forecast.short_series import lent_errors
from leopt.forecast.tabular import TabularForecaster

KINDS = ("auto", "empirical", "jackknife", "jackknife+", "cross_validated")
ROUNDING = 1e-12  # relative to a target's size


class Residuals(TabularForecaster):
    """Scenario `i` is a regression's prediction plus the errors of past row `i`, so targets stay correlated.

    These are the residuals-based sample average approximations of Kannan, Bayraksan and Luedtke. Below, `f`
    is the fit on all rows, and `f_-i` a fit that never saw row `i`.

    Row weights go to the regressor as in `PointForecast`, also to `scale` and `normal`, and are those of the
    scenarios. A row is left out with all its weight. With `kind="empirical"`, whole weights equal repeated
    rows if the regressor treats them so. `append` adds the errors that the fit makes on the later rows.

    Args:
        regressor: Any scikit-learn regressor or pipeline, by default `LinearRegression()`. One forest for all
            targets splits on their summed squared error, so where their units differ, wrap it in a
            `MultiOutputRegressor`.
        kind: Which fit each residual is measured against.

            - `"auto"`: `f(x) + y_i - f_-i(x_i)`, where `f_-i` comes from a closed form for OLS and ridge,
              from the trees that did not draw the row for a bagged forest, and otherwise from folds. Where
              dates repeat, it always comes from folds of dates.
            - `"jackknife"` (J-SAA): the same, but OLS and ridge are refitted row by row where the formula
              fails. Any other regressor gets out-of-bag trees or folds, as `kind_` and a note then say.
            - `"jackknife+"` (J+-SAA): `f_-i(x) + y_i - f_-i(x_i)`, which also carries the instability of the
              fit at `x`.
            - `"cross_validated"`: as the jackknife, where `f_-i` is the fit without the fold of row `i`.
            - `"empirical"` (ER-SAA): `f(x) + y_i - f(x_i)`. These errors are too small wherever the regressor
              overfits, as a forest does.
        scale: For heteroscedastic errors: a regressor of the logarithm of the absolute residuals, which gives
            each target a size `Q(x)`. Each residual is divided by the size at its own row, and multiplied by
            that at the new one. True is a ridge regression with a tuned penalty, so it finds only sizes that
            rise or fall steadily. It reads numbers and categories as `default_pipeline` does, and the
            calendar if the regressor does. `Q` stays within the range that it had on the training rows.
        normal: Replace the errors by normal ones with their mean and their covariance between targets. It
            cannot be combined with `"jackknife+"`, which ties each error to its row.
        samples: The number of those. They are a Sobol sample with exactly that mean and covariance. With
            fewer than two for each target, they are a Latin hypercube, and the covariance is approximate.
        outliers: Drop each row whose out-of-sample error, in any target, is more than this many robust
            standard deviations from the median, and fit on the rest. True is 3.5. With many targets, raise
            it: 105 normal ones lose 5% of the rows to chance. The unit is 1.48 times the median absolute
            deviation, so a target whose errors are mostly equal drops no row. Errors are judged after
            `scale`, and without weights. A long table loses whole dates. `append` screens its rows likewise.
        cv: A number of folds, a splitter or a list of (train, test) positions. A number means shuffled rows,
            or runs of dates in a `History` with a time. A splitter gives a residual for each row that it
            tests. In a `Prescriber`, positions count the observed rows, in time order.
        seed: Shuffles the folds, scrambles the normal sample and stands in for each unset `random_state`.

    Attributes:
        regressor_: The fitted clone, or a list of them where series or targets are fitted apart.
        scale_: Likewise for `scale`, or None.
        kind_: The method that gave the residuals: `"jackknife"`, `"out_of_bag"`, `"cross_validated"` or
            `"empirical"`. Under `kind="jackknife+"` it ends in `+`.
        outliers_: The index labels that were dropped.
        residuals_: Shape `(m, k)`, in the targets' units and the order of the training rows.
        rows_: Their positions in the training table, `(m,)`.
        errors_: What scenarios are made of: the residuals after `scale` and `normal`.

    Raises:
        InputError: In `fit`, if a setting is invalid, the regressor refuses a value of `X`, or `outliers`
            would drop more than half of the rows.
    """

    def __init__(
        self,
        regressor: Any = None,
        kind: str = "auto",
        scale: Any = None,
        *,
        normal: bool = False,
        samples: int = SAMPLES,
        outliers: bool | float | None = None,
        cv: Any = FOLDS,
        seed: int = 0,
    ) -> None:
        self.regressor = regressor
        self.kind = kind
        self.scale = scale
        self.normal = normal
        self.samples = samples
        self.outliers = outliers
        self.cv = cv
        self.seed = seed

    def describe(self) -> str:
        errors = "normal errors as large as its past ones" if self.normal else "errors like its past ones"
        sized = ", whose size depends on the features" if self.scale not in (None, False) else ""
        return f"Forecasts by {regressor_in_words(self.regressor)}, and plans for {errors}{sized}."

    @property
    def tags(self) -> Tags:
        curved = "with scale=True, the size of its errors is exponential in them"
        return Tags(
            takes_history=True,
            pools=True,
            uses_weights=True,
            why_not_affine=curved if self.scale is True else None,
            samples=self.samples if self.normal else None,
        )

    def _uses_single_cells(self) -> bool:
        return not (self.normal or self.outliers) and isinstance(self.cv, Integral)

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        self._check_arguments()
        self._pooling = pooling = Pooling(history, self.seed)
        rows = pooling.rows(table, history)
        cv = folds_by_date(self.cv, history, calendar_of(self.regressor))
        sample = Sample.of(rows, self._borrowing.filled(history.outcomes), cv, pooling.weights(history))
        self._kind = self.kind
        if self.kind == "auto" and history.times is not None and not rows.index.is_unique:
            self._kind = "cross_validated"  # leaving out one row would train on the rest of its date
        kept = np.arange(len(rows))
        if self.outliers:
            kept = inliers(lambda own: self._screened(table, sample, own), len(rows), self._threshold)
            sample = sample.subset(kept)
        self._mean, self._scale = self._learned(table, sample, self._kind)
        self.regressor_ = pooling.unwrapped(self._mean.regressor)
        self.scale_ = pooling.unwrapped(self._scale.regressor) if self._scale else None
        self.kind_ = self._mean.kind
        self.residuals_ = self._mean.residuals
        self.rows_ = kept[self._mean.rows]
        self.outliers_ = rows.index.delete(kept)
        self._outcomes = history.outcomes[self.rows_]
        self._set_errors()
        sizes = self._scale.past_sizes if self._scale else None
        self._watch_errors(history, self.residuals_, self.rows_, sizes)

    def _append(self, table: pd.DataFrame, history: History) -> None:
        rows = self._pooling.rows(table, history)
        residuals = history.outcomes - predict(self._mean.regressor, rows)
        sizes = self._scale.at(rows) if self._scale else np.ones_like(residuals)
        kept = np.arange(len(rows))
        if self.outliers:
            usual = _standardized(self.residuals_, self._scale)
            kept = kept[outlier_scores(residuals / sizes, usual) <= self._threshold]
            self.outliers_ = self.outliers_.append(rows.index.delete(kept))
        self._mean = self._mean.appended(len(kept))
        self._scale = self._scale.appended(sizes[kept]) if self._scale else None
        self.residuals_ = np.vstack([self.residuals_, residuals[kept]])
        self.rows_ = np.r_[self.rows_, len(self._borrowing.seen) - len(rows) + kept]
        self._outcomes = np.vstack([self._outcomes, history.outcomes[kept]])
        self._set_errors()
        self._watch_errors(history, residuals[kept], kept, sizes[kept])

    def _watch_errors(self, history: History, errors: Floats, rows: Integers, sizes: Floats | None) -> None:
        remedy = None if self._scale else "scale=True, or AutoForecast"
        self._watch(PastErrors.of(history, errors, rows, sizes, remedy))

    def _set_errors(self) -> None:
        self.residuals_ = self._borrowing.filled(self.residuals_)
        errors = _standardized(self.residuals_, self._scale)
        weights = self._borrowing.weights
        self._weights = None if weights is None else weights[self.rows_]
        self._lent: dict[int, Floats] = {}
        seen = self._borrowing.seen
        if not seen.all():
            self._lent = lent_errors(self.residuals_, seen, self._outcomes.mean(axis=0, where=seen))
            errors = errors.copy()
            for entry, lent in self._lent.items():
                size = np.median(self._scale.past_sizes[seen[:, entry], entry]) if self._scale else 1
                errors[:, entry] = lent / size
        if self.normal:
            errors = normal_like(errors, self.samples, self.seed, self._weights)
            self._weights = None
        self.errors_ = errors

    @property
    def _threshold(self) -> float:
        return THRESHOLD if self.outliers is True else float(self.outliers or 0)

    def past_errors(self) -> Floats:
        return self.residuals_

    def out_of_sample(self) -> Forecaster | None:
        if self.kind != "empirical" and not self.normal:
            return None
        return clone(self).set_params(kind="auto" if self.kind == "empirical" else self.kind, normal=False)

    def for_subsets(self) -> Forecaster:
        return super().for_subsets().set_params(cv=without_positions(self.cv))

    def notes(self) -> list[str]:
        notes = [*super().notes(), *dropped_columns_notes(self.regressor_)]
        if self.kind.startswith("jackknife") and self.kind_ != self.kind:
            used = "out-of-bag trees" if self.kind_.startswith("out_of_bag") else "folds"
            notes.append(
                f"kind={self.kind!r} has no closed form for this fit, so the residuals come from {used} "
                f"(kind_ is {self.kind_!r})."
            )
        if self._lent:
            names = listing(self._entry_names[entry] for entry in self._lent)
            notes.append(
                f"The history is too short to show the errors of {names}, so other series lend theirs."
            )
        if count := len(self.outliers_):
            rows = listing(map(label_text, self.outliers_), 5)
            what = "an outlier" if count == 1 else "outliers"
            notes.append(f"The fit left out {counted(count, 'row')} of the history as {what}: {rows}.")
        return notes

    def _check_arguments(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_switch("normal", self.normal)
        whole_number("samples", self.samples, 2)
        if self.normal and self.kind == "jackknife+":
            raise InputError(
                "normal=True cannot be used with kind='jackknife+', which pairs each row's own error with "
                "the fit that left the row out. Use kind='jackknife'."
            )
        threshold: Any = self.outliers
        if not (
            threshold is None or threshold is False or (isinstance(threshold, Real) and float(threshold) > 0)
        ):
            raise InputError(
                f"outliers must be True or a positive number of standard deviations, not {self.outliers!r}."
            )

    def _learned(self, table: pd.DataFrame, sample: Sample, kind: str) -> tuple[Regression, Scale | None]:
        """The regression, and the size of its errors."""
        regressor = self._pooling.regressor(self.regressor, table)
        mean = Regression(regressor, sample, kind, self.seed)
        # An exact fit leaves rounding, which has no scale to learn and no outliers.
        mean.residuals[np.abs(mean.residuals) <= ROUNDING * np.abs(sample.targets).mean(axis=0)] = 0
        if self.scale is None or self.scale is False:
            return mean, None
        of_size = default_scale(regressor) if self.scale is True else self.scale
        return mean, Scale(self._pooling.regressor(of_size, table), sample, mean, kind, self.seed)

    def _screened(self, table: pd.DataFrame, sample: Sample, rows: Integers) -> tuple[Integers, Floats]:
        # Never in sample: a fit bends toward an outlier and hides it.
        kind = "cross_validated" if self._kind == "cross_validated" else "auto"
        mean, scale = self._learned(table, sample.subset(rows), kind)
        return rows[mean.rows], _standardized(mean.residuals, scale)

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        table = self._pooling.rows(table)
        sizes = self._scale.sizes(table) if self._scale else repeat(np.ones(1))
        return (
            self._scenarios(forecast + size * self.errors_)
            for forecast, size in zip(self._mean.forecasts(table), sizes, strict=False)
        )

    def _scenarios(self, values: Floats) -> Scenarios:
        filled = self._borrowing.filled(values)
        filled[:, list(self._lent)] = values[:, list(self._lent)]
        return Scenarios(filled, self._weights, exact=False, columns=self.target_names_)


def _standardized(residuals: Floats, scale: Scale | None) -> Floats:
    return residuals / scale.past_sizes if scale else residuals
