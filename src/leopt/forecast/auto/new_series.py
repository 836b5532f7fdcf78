"""A forecast for a series without any history, from the forecasts of those like it."""

import numpy as np
from scipy.special import stdtrit
from sklearn.linear_model import RidgeCV

from leopt.core import Booleans, Floats, Integers

PENALTIES = np.logspace(-3, 3, 7)
MAX_LEVELS = 300  # of a key that is used; a round figure that bounds the time
MAX_SERIES = 2000  # that are learned from


def borrowed(
    quantiles: Floats, is_known: Booleans, covariates: np.ndarray, keys: Integers, seed: int
) -> Floats:
    """`quantiles` `(samples, k)` with those of the unknown entries filled in.

    The known entries' mean forecasts are regressed on the date's `covariates` and their keys, on the plain
    or the logarithmic scale. A new entry gets the fitted mean, the error of that regression, and the usual
    scatter of an outcome about its mean.
    """
    count = len(quantiles)
    rng = np.random.default_rng(seed)
    known = rng.permutation(np.flatnonzero(is_known))[:MAX_SERIES]
    means = quantiles[:, known].mean(axis=0)
    columns = [np.zeros((len(keys), 1)), np.broadcast_to(covariates, (len(keys), covariates.shape[1]))]
    columns += [
        key[:, None] == np.unique(key)
        for key in keys.T
        if len(np.unique(key)) <= min(len(key) / 2, MAX_LEVELS)
    ]
    X = np.hstack(columns)
    is_positive = (quantiles[:, known] >= 0).all() and means.mean() > 0
    offset = 0.1 * np.abs(means).mean()
    student = stdtrit(len(known) + 1, (rng.permutation(count)[:, None] + 0.5) / count)
    fitted, errors = _regressed(X[known], means, X[~is_known])
    level = fitted + errors.std() * student
    if is_positive:
        logs, log_errors = _regressed(X[known], np.log(means + offset), X[~is_known])
        if np.abs((means + offset) * np.expm1(-log_errors)).mean() <= np.abs(errors).mean():
            level = np.exp(logs + log_errors.std() * np.clip(student, -3, 3)) - offset
    typical = np.abs(means[:, None] - np.median(level, axis=0)).argmin(axis=0)
    scatter = quantiles[:, known[typical]] - means[typical]
    if is_positive:
        level = np.maximum(level, 0)
        scatter *= (level + offset) / (means[typical] + offset)
    filled = quantiles.copy()
    filled[:, ~is_known] = np.sort(level + scatter, axis=0)
    return filled


def _regressed(X: Floats, y: Floats, new: Floats) -> tuple[Floats, Floats]:
    """The fit at the `new` rows, and the errors of leaving each row out."""
    if len(y) < 3:
        return np.full(len(new), y.mean()), 2 * (y - y.mean())
    ridge = RidgeCV(alphas=PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True).fit(X, y)
    return ridge.predict(new), y - ridge.cv_results_[:, list(PENALTIES).index(ridge.alpha_)]
