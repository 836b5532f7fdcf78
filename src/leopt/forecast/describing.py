"""Models and rules in plain words, for a report."""

import inspect
from typing import Any

from sklearn.pipeline import Pipeline

_REGRESSORS = {
    "LinearRegression": "linear regression",
    "Ridge": "ridge regression",
    "Lasso": "lasso regression",
    "ElasticNet": "elastic-net regression",
    "RandomForest": "a random forest",
    "ExtraTrees": "a forest of randomized trees",
    "DecisionTree": "a decision tree",
    "GradientBoosting": "boosted trees",
    "HistGradientBoosting": "boosted trees",
    "KNeighbors": "nearest neighbours",
    "MLP": "a neural network",
}


def regressor_in_words(regressor: Any) -> str:
    """A pipeline goes by its last step, and a regressor without a common name by its class."""
    if isinstance(regressor, Pipeline):
        return regressor_in_words(regressor[-1])
    name = "LinearRegression" if regressor is None else type(regressor).__name__
    return _REGRESSORS.get(name.removesuffix("CV").removesuffix("Regressor"), name)


def own_words(given: Any, kind: str) -> str:
    """The first paragraph of a function's or a class's own docstring, or else its name as one of a `kind`."""
    owner = given if inspect.isroutine(given) else type(given)
    is_users = (owner.__module__ or "").partition(".")[0] not in ("builtins", "functools")
    summary = inspect.cleandoc(owner.__doc__ or "").partition("\n\n")[0] if is_users else ""
    name = f", {owner.__name__}" if is_users and owner.__name__.isidentifier() else ""
    return " ".join(summary.split()) or f"Your own {kind}{name}."
