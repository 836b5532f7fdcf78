"""Fitting any scikit-learn regressor to any number of targets, with failures put in the user's names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import get_tags

from leopt.core import Floats, InputError, listing
from leopt.learn.features import Cell, as_given, first_cell, is_numeric


def fit_regressor(regressor: Any, table: pd.DataFrame, targets: Floats, seed: int = 0) -> Any:
    """A clone of `regressor` (by default OLS) fitted to `(n, k)` targets: together if it can, else apart."""
    model = seeded_clone(regressor, seed)
    last = _last_step(model)
    tags = get_tags(last).target_tags
    X, Y = as_given(table), np.array(targets)
    with explained(table), _global_random_state_kept():
        if Y.shape[1] == 1:
            return _fitted(model, X, Y[:, 0] if tags.single_output else Y)
        if tags.multi_output:
            if last is model or not tags.single_output:
                return _fitted(model, X, Y)
            with suppress(ValueError):  # a step before the last, such as SelectKBest, may take one target
                return _fitted(model, X, Y)
        return _fitted(MultiOutputRegressor(model), X, Y)


def predict(fitted: Any, table: pd.DataFrame) -> Floats:
    """The forecasts, of shape `(n, k)`."""
    with explained(table):
        forecasts = np.asarray(fitted.predict(as_given(table).copy()), np.float64).reshape(len(table), -1)
    if not (finite := np.isfinite(forecasts).all(axis=1)).all():
        row = table.iloc[[int(finite.argmin())]]
        causes = [f"{cell.column!r} is {cell.value}" for cell in (*_missing(row), *_infinite(row))]
        raise InputError(
            f"The regressor's forecast for row {row.index[0]} is not a finite number"
            + (f": there, {listing(causes)}." if causes else ".")
        )
    return forecasts


def seeded_clone(regressor: Any, seed: int) -> Any:
    """A checked and `seeded` copy of the regressor, by default OLS."""
    if regressor is None:
        regressor = LinearRegression()
    needed = ("fit", "predict", "get_params", "__sklearn_tags__")
    if isinstance(regressor, type) or not all(hasattr(regressor, name) for name in needed):
        raise InputError(f"Expected a scikit-learn regressor such as LinearRegression(), not {regressor!r}.")
    if is_classifier(regressor):
        raise InputError(f"{type(_last_step(regressor)).__name__} is a classifier. Give a regressor.")
    return seeded(regressor, seed)


def check_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which `seed` stands in for each unset `random_state`."""
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    model = clone(estimator)
    settings = model.get_params().items()
    model.set_params(
        **{key: seed for key, value in settings if key.split("__")[-1] == "random_state" and value is None}
    )
    return model


def ignore_unknown_categories(model: Any) -> Any:
    """Change `model` for use in folds: one can hold every row of a category that the full fit has seen."""
    for step in (model, *model.get_params().values()):
        if isinstance(step, OneHotEncoder) and step.handle_unknown == "error":
            step.set_params(handle_unknown="ignore")
    return model


def _fitted(model: Any, X: Any, Y: Floats) -> Any:
    # Copies, because a step with copy=False overwrites its input, which is the user's.
    model.fit(X.copy(), Y.copy())
    return model


def _last_step(model: Any) -> Any:
    if isinstance(model, Pipeline):
        return _last_step(model[-1])
    is_search = hasattr(model, "refit") and hasattr(model, "estimator")
    return _last_step(model.estimator) if is_search else model


@contextmanager
def _global_random_state_kept() -> Iterator[None]:
    """SVR, for one, draws from NumPy's global generator and has no `random_state` to prevent it."""
    state = np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


@contextmanager
def explained(table: pd.DataFrame) -> Iterator[None]:
    """Only the regressor knows which cells it can take, so the table is searched after it has refused."""
    try:
        yield
    except InputError:  # from one of leopt's own steps, which has named the place
        raise
    except (ValueError, TypeError) as error:
        raise InputError(_cause(str(error), table)) from error


def _cause(complaint: str, table: pd.DataFrame) -> str:
    if "unknown categories" in complaint and (cell := _quoted(complaint, table, list(table.columns))):
        return (
            f"X has the category {cell.value!r} in {cell}, which the encoder was not fitted on. "
            "OneHotEncoder(handle_unknown='ignore') forecasts such a row from its other features."
        )
    if re.search("NaN|NAType|NoneType", complaint) and (cells := _missing(table)):
        return (
            f"X has a missing value (NaN) in {'; '.join(map(str, cells[:8]))}, which the regressor cannot "
            "take. Fill it in, or start the pipeline with SimpleImputer()."
        )
    if "infinity" in complaint and (cells := _infinite(table)):
        return (
            f"X has an infinite value in {'; '.join(map(str, cells[:8]))}, which the regressor cannot take."
        )
    others = [name for name, dtype in table.dtypes.items() if not is_numeric(dtype)]
    if others and re.search("convert|float|DType|dtype|numeric", complaint):
        dates = [name for name in others if table[name].dtype.kind in "mM"]
        column = table[(dates or others)[0]]
        cell = _quoted(complaint, table, others) or first_cell(column, column.notna())
        return (
            f"X has {cell.value!r} in {cell}, but the regressor takes only numbers. Drop the column, or "
            "encode it in a pipeline with make_column_transformer and OneHotEncoder."
        )
    return f"The regressor failed on these {len(table):,} rows: {complaint}"


def _missing(table: pd.DataFrame) -> list[Cell]:
    return [first_cell(column, column.isna()) for _, column in table.items() if column.isna().any()]


def _infinite(table: pd.DataFrame) -> list[Cell]:
    masks = ((column, column.isin([np.inf, -np.inf])) for _, column in table.items())
    return [first_cell(column, mask) for column, mask in masks if mask.any()]


def _quoted(complaint: str, table: pd.DataFrame, names: list[Any]) -> Cell | None:
    """The cell whose value scikit-learn's message quotes, unless it could be in several numeric columns."""
    texts = re.findall(r"""['"](.*?)['"](?=[,\])]|$)""", complaint)
    numbers = [float(number) for number in re.findall(r"[\[(](-?[\d.]+)[,)\]]", complaint)]
    masks = ((table[name], table[name].isin(texts or numbers)) for name in names)
    cells = [first_cell(column, mask) for column, mask in masks if mask.any()]
    return cells[0] if cells and (texts or len(cells) == 1) else None
