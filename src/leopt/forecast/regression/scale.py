"""How large the errors are, as a function `Q` of the features.

For the residual `r_i`, scenario `i` is `f(x) + Q(x) r_i / Q_-i(x_i)`, where `Q_-i` leaves out row `i` as the
mean's fit does. The empirical kind has `Q(x_i)` there, and the jackknife+ has `f_-i(x)` and `Q_-i(x)` too.
`Q_-i` is fitted on the other rows' residuals as they are: they are not computed again without row `i`.
A target without errors, such as a constant one, stays certain.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

from leopt.core import Floats, InputError
from leopt.forecast.default_pipeline import calendar_of, table_encoder
from leopt.forecast.regression.fitting import predict
from leopt.forecast.regression.folds import Sample
from leopt.forecast.regression.out_of_sample import Regression

MIN_ROWS = 4  # with fewer, a fit without one row has next to nothing to learn from
FLOOR = 0.01  # of a target's mean error: the logarithm of a smaller one would be mostly noise


class Scale:
    """The diagonal `Q(x)`: a regression of the logarithm of each absolute residual on the features."""

    def __init__(self, regressor: Any, sample: Sample, mean: Regression, kind: str, seed: int) -> None:
        if (count := len(np.unique(mean.rows))) < MIN_ROWS:
            raise InputError(f"scale needs the residuals of at least {MIN_ROWS} rows, but there are {count}.")
        sizes = np.abs(mean.residuals)
        typical = sizes.mean(axis=0)
        self._unit = np.where(typical > 0, typical, 1.0)
        logs = np.log(np.maximum(sizes / self._unit, FLOOR))
        sample = sample.relabelled(mean.rows, logs)
        try:
            self._fit = Regression(regressor, sample, kind, seed)
        except InputError as error:
            raise InputError(f"scale cannot be fitted. {error}") from error
        self.regressor = self._fit.regressor
        fitted = predict(self.regressor, sample.table)
        self._limits = fitted.min(axis=0), fitted.max(axis=0)
        self.past_sizes = self._size(logs - self._fit.residuals)
        """For each residual, the scale that was learned without its row, of shape `(m, k)`."""

    def at(self, table: pd.DataFrame) -> Floats:
        """`Q(x)` for each row, of shape `(n, k)`."""
        return self._size(predict(self.regressor, table))

    def appended(self, sizes: Floats) -> Self:
        """A copy that has more rows, of these sizes."""
        later = copy(self)
        later._fit = self._fit.appended(len(sizes))
        later.past_sizes = np.vstack([self.past_sizes, sizes])
        return later

    def sizes(self, table: pd.DataFrame) -> Iterator[Floats]:
        """For each row, `Q(x)` of shape `(k,)`, or for the jackknife+ every `Q_-i(x)`, of shape `(m, k)`."""
        return map(self._size, self._fit.forecasts(table))

    def _size(self, logs: Floats) -> Floats:
        # An exponential extrapolates wildly, so the scale stays in the range that it had in training.
        return self._unit * np.exp(np.clip(logs, *self._limits))


def default_scale(regressor: Any) -> Any:
    """Ridge with a tuned penalty, so that errors of constant size get an almost constant scale.

    It has the calendar features of the mean's `regressor`, so it asks no more of a new row than that does.
    """
    encoder = table_encoder(calendar_of(regressor) or (), sparse_below=0.3)
    return make_pipeline(encoder, RidgeCV(np.logspace(-1, 6, 15), alpha_per_target=True))
