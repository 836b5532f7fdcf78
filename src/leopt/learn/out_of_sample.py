"""Each row's error under a fit that never saw the row."""

from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder

from leopt.core import Floats, InputError, Integers
from leopt.learn.pipelines import Design, Learns
from leopt.learn.regression import fit_regressor, predict, seeded_clone

LEAST_SLACK = 1e-6  # a leverage nearer to one leaves too few digits in e / (1 - h)
MOST_CHEAP_REFITS = 50
MOST_DENSE_VALUES = 50_000_000


class OutOfSample:
    """Residuals of shape `(n, k)` for `regressor`, of which `fitted` is the fit on all rows."""

    def __init__(self, regressor: Any, fitted: Any, table: pd.DataFrame, targets: Floats, seed: int) -> None:
        self._regressor, self._fitted, self._seed = regressor, fitted, seed
        self._table, self._targets = table, targets

    def jackknife(self) -> Floats:
        """Leave each row out: by formula where there is one, and by refitting elsewhere."""
        residuals = self._closed_form.copy()
        rows = np.arange(len(residuals))
        if len(unknown := rows[np.isnan(residuals).any(axis=1)]):
            residuals[unknown] = self._refitted((np.delete(rows, row), rows[[row]]) for row in unknown)
        return residuals

    def cheap_jackknife(self) -> Floats | None:
        """The jackknife, if the formula covers all but a few rows."""
        unknown = np.isnan(self._closed_form).any(axis=1)
        return None if unknown.all() or unknown.sum() > MOST_CHEAP_REFITS else self.jackknife()

    def cross_validated(self, cv: Any) -> Floats:
        """A residual for each row of each test fold. `cv` is a number of shuffled folds, or a splitter."""
        if isinstance(cv, Integral) and int(cv) >= 2:
            cv = KFold(min(int(cv), len(self._table)), shuffle=True, random_state=self._seed)
        if not hasattr(cv, "get_n_splits"):
            raise InputError(f"cv must be a number of folds, at least 2, or a splitter, not {cv!r}.")
        try:
            folds = list(cv.split(self._table, self._targets))
        except ValueError as error:
            raise InputError(f"cv cannot split the history: {error}") from error
        return self._refitted(folds)[np.argsort(np.concatenate([test for _, test in folds]), kind="stable")]

    def out_of_bag(self) -> Floats | None:
        """For a bagged forest, each row's error under the trees that did not draw it."""
        forest = self._design.last
        if type(forest) not in (RandomForestRegressor, ExtraTreesRegressor) or not forest.bootstrap:
            return None
        if self._design.learns is Learns.MORE:  # such a step has seen every row, and may leak its target
            return None
        X = self._design.matrix()
        X = X.tocsr() if sparse.issparse(X) else np.asarray(pd.DataFrame(X).astype(np.float32))
        total, trees = np.zeros_like(self._targets), np.zeros(len(self._targets))
        for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            rows = np.flatnonzero(np.bincount(drawn, minlength=len(trees)) == 0)
            if len(rows):
                total[rows] += tree.predict(X[rows]).reshape(len(rows), -1)
                trees[rows] += 1
        return self._targets - total / trees[:, None] if trees.all() else None

    @cached_property
    def _design(self) -> Design:
        return Design(self._fitted, self._table)

    @cached_property
    def _closed_form(self) -> Floats:
        """`e / (1 - h)`, and NaN for each row where that is not known to equal refitting."""
        unknown = np.full(self._targets.shape, np.nan)
        last = self._design.last
        if type(last) not in (LinearRegression, Ridge) or last.positive:
            return unknown
        penalty = np.broadcast_to(getattr(last, "alpha", 0.0), self._targets.shape[1])
        ignores_basis = last.fit_intercept and not penalty.any()
        if self._design.learns > (Learns.BASIS if ignores_basis else Learns.NOTHING):
            return unknown
        X = self._design.matrix()
        if X.shape[0] * X.shape[1] > MOST_DENSE_VALUES:
            return unknown
        X = X.toarray() if sparse.issparse(X) else X
        errors, leverage = _ridge(np.asarray(X, np.float64), self._targets, penalty, last.fit_intercept)
        # scikit-learn drops small singular values and may stop iterating early: then its fit is another.
        drift = np.linalg.norm(self._targets - predict(self._fitted, self._table) - errors, axis=0)
        allowed = 1e-2 * np.linalg.norm(errors, axis=0) + 1e-9 * np.linalg.norm(self._targets, axis=0)
        if (drift > allowed).any():
            return unknown
        return np.divide(errors, 1 - leverage, out=unknown, where=1 - leverage > LEAST_SLACK)

    def _refitted(self, folds: Iterable[tuple[Integers, Integers]]) -> Floats:
        """The errors on each fold's test rows, with every step fitted on its training rows."""
        regressor = seeded_clone(self._regressor, self._seed)
        for step in regressor.get_params().values():
            # A fold can hold every row of a rare category, though the user's own fit has seen it.
            if isinstance(step, OneHotEncoder) and step.handle_unknown == "error":
                step.set_params(handle_unknown="ignore")
        errors = []
        for train, test in folds:
            fitted = fit_regressor(regressor, self._table.iloc[train], self._targets[train], self._seed)
            errors.append(self._targets[test] - predict(fitted, self._table.iloc[test]))
        return np.concatenate(errors)


def _ridge(X: Floats, Y: Floats, penalty: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """The residuals and leverages, both `(n, k)`, with a penalty per target and none on the intercept."""
    noise = np.finfo(np.float64).eps * max(X.shape)
    if intercept:
        X, Y = X - X[0], Y - Y.mean(axis=0)  # first the exact part of the shift, which keeps collinearity
        X -= X.mean(axis=0)
    basis, singular, _ = np.linalg.svd(X, full_matrices=False)
    kept = singular > noise * singular[0]
    basis, squares = basis[:, kept], singular[kept, None] ** 2
    shrinkage = squares / (squares + penalty)
    return Y - basis @ (shrinkage * (basis.T @ Y)), basis**2 @ shrinkage + intercept / len(X)
