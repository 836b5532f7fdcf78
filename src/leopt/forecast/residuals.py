"""A prediction plus the errors that such predictions made in the past."""

from collections.abc import Iterator
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Scenarios, counted, listing
from leopt.core.arguments import check_choice, check_switch, whole_number
from leopt.data.features import label_text
from leopt.forecast.base import Forecaster, require_fit
from leopt.forecast.normal_sample import SAMPLES, normal_like
from leopt.forecast.regression.fitting import dropped_columns_notes, or_ols
from leopt.forecast.regression.folds import FOLDS, Sample
from leopt.forecast.regression.out_of_sample import Regression
from leopt.forecast.regression.outliers import THRESHOLD, inliers
from leopt.forecast.regression.scale import Scale

KINDS = ("auto", "empirical", "jackknife", "jackknife+", "cross_validated")
ROUNDING = 1e-12  # relative to a target's size


class Residuals(Forecaster):
    """Scenario `i` is the prediction plus the whole residual row `i`, so targets stay correlated.

    `regressor` is any scikit-learn regressor or pipeline, by default `LinearRegression()`. `kind` says
    which fit each residual is measured against:

    - `"auto"`: a fit without that row. OLS and ridge have a closed form, a bagged forest uses the trees
      that did not draw the row, and anything else uses folds.
    - `"jackknife"` (J-SAA): the same, but OLS and ridge are refitted row by row where the formula fails.
      No other regressor is refitted `n` times: it gets out-of-bag trees or folds, as `kind_` then says.
    - `"jackknife+"` (J+-SAA): as the jackknife, and the fit without row `i` forecasts scenario `i`.
    - `"cross_validated"`: the fit without that row's fold.
    - `"empirical"` (ER-SAA): the fit on all rows. Too small wherever the regressor overfits.

    `scale`, True or a regressor, learns how the size of the errors depends on the features. `normal`
    replaces the errors by `samples` normal ones with their mean and covariance. `outliers`, True or a number
    of robust standard deviations, drops the training rows with larger errors. `cv` is a number of folds,
    a splitter or a list of (train, test) positions. `seed` shuffles the folds, scrambles the normal sample
    and stands in for each `random_state` that a regressor leaves unset.

    Fitting sets `regressor_`, `scale_`, `kind_` (the method used), `outliers_` (the index labels dropped),
    `residuals_` `(m, k)` in the targets' units, `rows_` `(m,)` (their positions in the training table),
    and `errors_`, which is what scenarios are made of: the residuals after `scale` and `normal`.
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

    def _fit(self, table: pd.DataFrame, targets: Floats) -> None:
        self._check_arguments()
        sample = Sample.of(table, targets, self.cv)
        kept = np.arange(len(table))
        if self.outliers:
            threshold = THRESHOLD if self.outliers is True else float(self.outliers)
            kept = inliers(lambda rows: self._screened(sample, rows), len(table), threshold)
            sample = sample.subset(kept)
        self._mean, self._scale, errors = self._learned(sample, self.kind)
        self.regressor_, self.scale_ = self._mean.regressor, self._scale.regressor if self._scale else None
        self.kind_, self.residuals_, self.rows_ = self._mean.kind, self._mean.residuals, kept[self._mean.rows]
        self.outliers_ = table.index.delete(kept)
        self.errors_ = normal_like(errors, self.samples, self.seed) if self.normal else errors

    def notes(self) -> list[str]:
        require_fit(self)
        notes = dropped_columns_notes(self.regressor_)
        if self.kind.startswith("jackknife") and self.kind_ != self.kind:
            used = "out-of-bag trees" if self.kind_.startswith("out_of_bag") else "folds"
            notes.append(
                f"kind={self.kind!r} has no closed form for this fit, so the residuals come from {used} "
                f"(kind_ is {self.kind_!r})."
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

    def _learned(self, sample: Sample, kind: str) -> tuple[Regression, Scale | None, Floats]:
        mean = Regression(or_ols(self.regressor, sample.table), sample, kind, self.seed)
        # An exact fit leaves rounding, which has no scale to learn and no outliers.
        mean.residuals[np.abs(mean.residuals) <= ROUNDING * np.abs(sample.targets).mean(axis=0)] = 0
        if self.scale is None or self.scale is False:
            return mean, None, mean.residuals
        scale = Scale(self.scale, sample, mean, kind, self.seed)
        return mean, scale, scale.standardized

    def _screened(self, sample: Sample, rows: Integers) -> tuple[Integers, Floats]:
        # Never in sample: a fit bends toward an outlier and hides it.
        kind = self.kind if self.kind == "cross_validated" else "auto"
        mean, _, errors = self._learned(sample.subset(rows), kind)
        return rows[mean.rows], errors

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        sizes = self._scale.sizes(table) if self._scale else repeat(np.ones(1))
        return (
            Scenarios(forecast + size * self.errors_, columns=self.target_names_)
            for forecast, size in zip(self._mean.forecasts(table), sizes, strict=False)
        )
