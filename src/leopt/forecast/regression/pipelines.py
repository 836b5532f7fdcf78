"""What a pipeline's preprocessing learns from the rows, which decides whether refitting can be skipped."""

from collections.abc import Iterable
from copy import copy
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from leopt.core import Booleans
from leopt.data.features import as_given
from leopt.forecast.default_pipeline import ColumnTypes


class Learns(IntEnum):
    """How the design matrix can change when a row is left out of the fit."""

    NOTHING = 0
    """Not at all, but for a column that only that row uses."""
    BASIS = 1
    """With a column of ones, it spans the same space."""
    MORE = 2


class Design:
    """A fitted regressor, taken apart into its preprocessing and its `last` step."""

    def __init__(self, fitted: Any, table: pd.DataFrame) -> None:
        self._table = table
        self._complete = not table.isna().to_numpy().any()
        *self._steps, self.last = _flattened(fitted)

    def matrix(self, table: pd.DataFrame | None = None) -> Any:
        """The rows, by default the training ones, as the last step sees them: an array or CSR, `(n, p)`."""
        X = as_given((self._table if table is None else table).copy())
        for step in self._steps:
            X = step.transform(X)
        return X.tocsr() if sparse.issparse(X) else np.asarray(pd.DataFrame(X, copy=False).astype(np.float64))

    def per_target(self) -> list["Design"]:
        """A design for each estimator of a `MultiOutputRegressor`, and otherwise this one alone."""
        if type(self.last) is not MultiOutputRegressor:
            return [self]
        designs = [copy(self) for _ in self.last.estimators_]
        for design, estimator in zip(designs, self.last.estimators_, strict=True):
            *design._steps, design.last = *self._steps, *_flattened(estimator)
        return designs

    @property
    def learns(self) -> Learns:
        return self._chain(self._steps)

    def learned_columns(self) -> Booleans:
        """The columns of the matrix that may change when a row is left out."""
        learned = np.full(self.last.n_features_in_, self.learns is not Learns.NOTHING)
        *earlier, columns = self._steps or [None]
        if type(columns) is ColumnTransformer and self._chain(earlier) is Learns.NOTHING:
            for name, part, _ in columns.transformers_:
                learned[columns.output_indices_[name]] = self._chain(_flattened(part)) is not Learns.NOTHING
        return learned

    def _chain(self, steps: Iterable[Any]) -> Learns:
        learns = Learns.NOTHING
        for step in steps:
            if learns is Learns.BASIS and not self._keeps_span(step):
                return Learns.MORE
            learns = max(learns, self._step(step))
        return learns

    def _step(self, step: Any) -> Learns:
        kind = type(step)  # a subclass may do anything
        if kind in (ColumnTransformer, FeatureUnion):
            parts = step.transformers_ if kind is ColumnTransformer else step.transformer_list
            return max(self._chain(_flattened(part[1])) for part in parts)
        if kind is OneHotEncoder and step.min_frequency is None and step.max_categories is None:
            return Learns.NOTHING if step.drop is None else Learns.BASIS
        if kind in (ColumnTypes, FunctionTransformer, PolynomialFeatures) or self._is_identity(step):
            return Learns.NOTHING
        if kind is SimpleImputer and step.strategy == "constant":
            return Learns.NOTHING
        return Learns.BASIS if _is_scaler(step) else Learns.MORE

    def _is_identity(self, step: Any) -> bool:
        if type(step) is SimpleImputer:
            # A function earlier in the pipeline could make missing values of its own.
            fills_nan = str(step.missing_values) == "nan"  # after pickling it is no longer np.nan itself
            return self._complete and fills_nan and not any(map(_calls_out, self._steps))
        return type(step) is FunctionTransformer and step.func is None

    def _keeps_span(self, step: Any) -> bool:
        """Whether inputs that span one space give outputs that span one space."""
        if type(step) is PolynomialFeatures:
            return isinstance(step.degree, int)
        return _is_scaler(step) or self._is_identity(step)


def _is_scaler(step: Any) -> bool:
    scalers = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
    return type(step) in scalers and not getattr(step, "clip", False)


def _calls_out(step: Any) -> bool:
    return any(key.split("__")[-1] == "func" and func is not None for key, func in step.get_params().items())


def _flattened(model: Any) -> list[Any]:
    """The steps of nested pipelines in order, without placeholders such as "passthrough"."""
    if type(model) is Pipeline:
        return [inner for _, step in model.steps for inner in _flattened(step)]
    return [] if model is None or isinstance(model, str) else [model]
