"""Fitting any scikit-learn regressor to any number of targets."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LinearRegression
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import get_tags

from leopt.core import Floats, InputError, listing
from leopt.core.arguments import check_seed
from leopt.data.features import as_given, first_cell, is_numeric, padded_codes
from leopt.forecast.default_pipeline import ColumnTypes
from leopt.forecast.regression.failures import explained, infinite_cells, missing_cells
from leopt.forecast.regression.weights import fit_weighted

ROUNDING = 1e-13  # of a singular value or a column's spread, relative to the largest
_ESTIMATOR = ("fit", "get_params", "__sklearn_tags__")


def or_ols(regressor: Any, table: pd.DataFrame) -> Any:
    """The regressor, or for None a `LinearRegression` that keeps each column whatever its units.

    By default it takes a column a million times narrower than another for rounding, and drops it.
    """
    if regressor is not None:
        return regressor
    ols = LinearRegression()
    numbers = table.select_dtypes(["number", "bool"])
    if not hasattr(ols, "tol") or any(dtype == np.float32 for dtype in numbers.dtypes):
        return ols
    width = (numbers.astype(np.float64).max() - numbers.astype(np.float64).min()).to_numpy()
    width = width[np.isfinite(width) & (width > 0)]
    return ols.set_params(tol=max(ols.tol * width.min() / width.max(), ROUNDING)) if len(width) else ols


def dropped_columns_notes(fitted: Any) -> list[str]:
    """Whether a `LinearRegression`, which is fitted as the user gave it, has dropped more than rounding."""
    ols = _last_step(fitted)
    if not hasattr(ols, "singular_") or ols.singular_.dtype != np.float64:
        return []
    if not (ols.singular_[ols.rank_ :] > 10 * ROUNDING * ols.singular_[0]).any():
        return []
    return [
        "LinearRegression ignored a direction of X that is far narrower than the widest, so a feature may "
        "seem to have no effect. Put StandardScaler() before it, or use leopt.default_pipeline()."
    ]


def fit_regressor(
    regressor: Any, table: pd.DataFrame, targets: Floats, seed: int = 0, weights: Floats | None = None
) -> Any:
    """A clone of `regressor` fitted to `(n, k)` targets: together if it can, else apart."""
    model = seeded_clone(regressor, seed)
    with explained(table), global_random_state_kept():
        fitted = _fitted_to_all(model, as_given(table), targets, weights)
        _refuse_codes_as_numbers(fitted, table)
    return fitted


def _fitted_to_all(model: Any, X: Any, Y: Floats, weights: Floats | None) -> Any:
    last = _last_step(model)
    tags = get_tags(last).target_tags
    if Y.shape[1] == 1:
        return _fitted(model, X, Y[:, 0] if tags.single_output else Y, weights)
    if tags.multi_output:
        if last is model or not tags.single_output:
            return _fitted(model, X, Y, weights)
        with suppress(ValueError):  # a step before the last, such as SelectKBest, may take one target
            return _fitted(model, X, Y, weights)
    # The wrapper would refuse a model that has no `predict` yet.
    with config_context(skip_parameter_validation=None if hasattr(model, "predict") else True):
        return _fitted(MultiOutputRegressor(model), X, Y, weights)


def _refuse_codes_as_numbers(fitted: Any, table: pd.DataFrame) -> None:
    """scikit-learn reads the text "001" as 1. A regressor that did so fails on a word in its place."""
    for name, dtype in table.dtypes.items():
        codes = [] if is_numeric(dtype) else padded_codes(table[name])
        if not codes:
            continue
        row = table.iloc[:1].copy()
        row[name] = "a word"
        try:
            with warnings.catch_warnings(action="ignore"):  # of an unknown category
                fitted.predict(as_given(row))
        except (ValueError, TypeError) as error:
            if "could not convert string to float" in str(error):
                cell = first_cell(table[name], table[name] == codes[0])
                raise InputError(
                    f"X has the code {cell.value!r} in {cell}, but the regressor takes it for a quantity.",
                    hint="Give the forecaster leopt.default_pipeline(regressor), which encodes text. If "
                    "it is a quantity, convert the column to numbers.",
                ) from None


def predict(fitted: Any, table: pd.DataFrame) -> Floats:
    """The forecasts, of shape `(n, k)`."""
    with explained(table):
        forecasts = np.asarray(fitted.predict(as_given(table).copy()), np.float64).reshape(len(table), -1)
    if not (finite := np.isfinite(forecasts).all(axis=1)).all():
        row = table.iloc[[int(finite.argmin())]]
        causes = [f"{cell.column!r} is {cell.value}" for cell in (*missing_cells(row), *infinite_cells(row))]
        raise InputError(
            f"The regressor's forecast for row {row.index[0]} is not a finite number"
            + (f": there, {listing(causes)}." if causes else ".")
        )
    return forecasts


def seeded_clone(regressor: Any, seed: int) -> Any:
    """A checked and `seeded` copy of the regressor, by default OLS."""
    regressor = LinearRegression() if regressor is None else regressor
    if not _predicts(regressor):
        raise InputError(f"Expected a scikit-learn regressor such as LinearRegression(), not {regressor!r}.")
    if is_classifier(regressor):
        raise InputError(f"{type(_last_step(regressor)).__name__} is a classifier. Give a regressor.")
    return seeded(regressor, seed)


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which `seed` stands in for each unset `random_state`."""
    check_seed(seed)
    model = clone(estimator)
    settings = model.get_params().items()
    model.set_params(
        **{key: seed for key, value in settings if key.split("__")[-1] == "random_state" and value is None}
    )
    return model


def for_folds(model: Any) -> Any:
    """Change `model` for use in folds: one can lack a category, or a calendar cycle, that the whole has."""
    for step in (model, *model.get_params().values()):
        if isinstance(step, OneHotEncoder) and step.handle_unknown == "error":
            step.set_params(handle_unknown="ignore")
        if isinstance(step, ColumnTypes):
            step.set_params(strict=False)
    return model


def _predicts(model: Any) -> bool:
    if isinstance(model, type) or not all(hasattr(model, name) for name in _ESTIMATOR):
        return False
    # A stack, for one, has no `predict` until it is fitted.
    return hasattr(model, "predict") or is_regressor(model)


def _fitted(model: Any, X: Any, Y: Floats, weights: Floats | None) -> Any:
    # A step with copy=False overwrites its input, which is the user's.
    if weights is None:
        model.fit(X.copy(), Y.copy())
    else:
        fit_weighted(model, X.copy(), Y.copy(), weights.copy())
    return model


def _last_step(model: Any) -> Any:
    if isinstance(model, Pipeline):
        return _last_step(model[-1])
    is_search = hasattr(model, "refit") and hasattr(model, "estimator")
    return _last_step(model.estimator) if is_search else model


@contextmanager
def global_random_state_kept() -> Iterator[None]:
    """SVR, for one, draws from NumPy's global generator and has no `random_state` to prevent it."""
    state = np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
