"""A linear model whose coefficients are random: the multi-dimensional errors of Deng, Liu and Sen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from leopt.core import Floats, InputError, Scenarios
from leopt.core.arguments import check_switch, whole_number
from leopt.data.history import History
from leopt.forecast.base import Forecaster, Tags
from leopt.forecast.local_weights.coordinates import Coordinates, check_transformer
from leopt.forecast.misfit import PastErrors
from leopt.forecast.normal_sample import SAMPLES, covariance_root, standard_normal
from leopt.forecast.regression.fitting import seeded
from leopt.forecast.regression.least_squares import Decomposition
from leopt.forecast.residuals import Residuals
from leopt.forecast.tabular import TabularForecaster

COLLINEAR = 1e-9  # the smallest singular value that counts, with each column scaled to its range


class RandomCoefficients(TabularForecaster):
    """Each scenario is `b_0 + Σ b_j φ_j(x)`, for one draw of `b` from OLS's normal sampling distribution.

    These are the multi-dimensional errors of Deng, Liu and Sen. Without `additive`, they describe only the
    doubt about the *mean* outcome, and vanish as history grows. Collinear functions, such as a full set of
    one-hot columns, share their effect, and the degrees of freedom are the rows less `rank_`.

    Row weights give weighted least squares with a sandwich covariance, so their unit does not matter.
    `append` adds the later errors to the spread of `additive`. A long table is fitted with a row for each
    date and a target for each series.

    Args:
        basis: A scikit-learn transformer that gives the functions `φ`. By default they are the features. The
            intercept is always added. A basis that is affine in the controls keeps them in one program, and
            with any other their values are tried one by one.
        correlated: Give the coefficients their full covariance, across targets too, which is that paper's
            NDC. Otherwise each varies alone with its standard error, and the spread depends on how the basis
            is written, such as whether it is centred.
        additive: Add the outcome's own normal error, with the residuals' covariance.
        samples: The number of scenarios. Every row uses the same Sobol sample, built as for `Residuals`.
        seed: Scrambles that sample.

    Attributes:
        basis_: The fitted transformer.
        rank_: The number of coefficients that the history determines.
        coefficients_: Shape `(1 + p, k)`, with the intercept first.
        standard_errors_: Of the same shape.
        draws_: Shape `(samples, 1 + p, k)`.
        residuals_: Shape `(n, k)`.

    Raises:
        InputError: In `fit`, if the basis leaves no degree of freedom, or a feature differs between the
            series of a date.
    """

    residuals_: Floats

    def __init__(
        self,
        basis: Any = None,
        correlated: bool = True,
        additive: bool = False,
        *,
        samples: int = SAMPLES,
        seed: int = 0,
    ) -> None:
        self.basis = basis
        self.correlated = correlated
        self.additive = additive
        self.samples = samples
        self.seed = seed

    def describe(self) -> str:
        noise = " and for the outcome's own noise" if self.additive else ""
        return f"Forecasts by linear regression, and plans for the doubt about its coefficients{noise}."

    @property
    def tags(self) -> Tags:
        return Tags(takes_history=True, samples=self.samples, uses_weights=True)

    def past_errors(self) -> Floats:
        return self.residuals_

    def notes(self) -> list[str]:
        notes = super().notes()
        if not self.additive:
            notes.append(
                "These scenarios show only the doubt about the mean, without the spread of the outcome "
                "itself, so the decision does not hedge against that. Set additive=True to add it."
            )
        return notes

    def out_of_sample(self) -> Forecaster:
        regressor = None if self.basis is None else make_pipeline(self.basis, LinearRegression())
        return Residuals(regressor, seed=self.seed)

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        table = self._by_date(table)
        targets = history.outcomes
        check_switch("correlated", self.correlated)
        check_switch("additive", self.additive)
        whole_number("samples", self.samples, 2)
        basis = FunctionTransformer() if self.basis is None else self.basis
        check_transformer("basis", basis, "such as PolynomialFeatures(2) or FunctionTransformer(function)")
        self._functions = Coordinates(seeded(basis, self.seed), table, targets)
        self.basis_ = self._functions.transformer
        root = self._least_squares(self._functions.training, targets)
        noise = self._noise()
        self.standard_errors_ = np.outer(np.linalg.norm(root, axis=1), np.linalg.norm(noise, axis=0))

        shape = (self.rank_, len(noise)) if self.correlated else self.coefficients_.shape
        count = shape[0] * shape[1]
        # The first coordinates of a Sobol sample are its best, so they go to the largest error.
        own, shocks = np.hsplit(
            standard_normal(self.samples, len(noise) * self.additive + count, self.seed), [-count]
        )
        shocks = shocks.reshape(self.samples, *shape)
        errors = root @ shocks @ noise if self.correlated else shocks * self.standard_errors_
        self.draws_ = self.coefficients_ + errors
        self._own_shocks = own
        self._additive = own @ noise if self.additive else 0.0
        self._watch_errors(history, self.residuals_)

    def _watch_errors(self, history: History, errors: Floats) -> None:
        remedy = "Residuals with scale=True, or AutoForecast" if self.additive else None
        self._watch(PastErrors.of(history, errors, remedy=remedy, has_spread=self.additive))

    def _append(self, table: pd.DataFrame, history: History) -> None:
        X = self._functions(self._by_date(table))
        errors = self._errors(X, history.outcomes)
        self.residuals_ = np.vstack([self.residuals_, errors])
        self._watch_errors(history, errors)
        if self.additive:
            noise = self._noise()
            if len(noise) != self._own_shocks.shape[1]:  # there were fewer rows than targets
                self._own_shocks = standard_normal(self.samples, len(noise), self.seed + 1)
            self._additive = self._own_shocks @ noise

    def _errors(self, X: Floats, targets: Floats) -> Floats:
        return targets - self.coefficients_[0] - X @ self.coefficients_[1:]

    def _noise(self) -> Floats:
        """A root of the errors' covariance."""
        weights = self._borrowing.weights
        if weights is None:
            return covariance_root(self.residuals_, len(self.residuals_) - self.rank_)
        shares = weights / weights.sum()
        used = self._used_share * shares[: len(self._functions.training)].sum()
        return covariance_root(self.residuals_ * np.sqrt(shares)[:, None], 1 - used)

    def _least_squares(self, X: Floats, targets: Floats) -> Floats:
        """Fit, and return `L` of shape `(1 + p, rank)`: the coefficients' covariance is `s² L L'`."""
        width = np.ptp(X, axis=0)
        width[width <= 1e-13 * np.abs(X[0])] = np.inf  # a constant repeats the intercept
        scaled = X / width
        weights = self._borrowing.weights
        mean = np.average(targets, axis=0, weights=weights)
        svd = Decomposition(scaled, cutoff=COLLINEAR, weights=weights)
        self.rank_ = 1 + len(svd.singular)
        if self.rank_ >= len(X):
            raise InputError(
                f"The basis fits all {len(X):,} rows exactly, with {X.shape[1]:,} functions and an "
                "intercept, which leaves no error to estimate. Use fewer functions or more history."
            )
        slopes = np.vstack([-svd.centre @ svd.to_coefficients, svd.to_coefficients / width[:, None]])
        self.coefficients_ = slopes @ svd.project(scaled, targets - mean)
        self.coefficients_[0] += mean
        self.residuals_ = self._errors(X, targets)
        total = len(X) if weights is None else weights.sum()
        root = np.hstack([np.eye(len(slopes), 1) / np.sqrt(total), slopes])
        if weights is None:
            return root
        # Weights say how much a row matters, not how precise it is, so the covariance is a sandwich.
        basis = np.vstack([block for _, block in svd.coordinates(scaled)])
        pull = weights[:, None] * np.c_[np.full(len(X), total**-0.5), basis]
        self._used_share = np.square(pull).sum() / total
        return root @ covariance_root(pull, 1).T

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        intercepts = self.draws_[:, 0] + self._additive
        slopes = self.draws_[:, 1:]
        rows = self._functions(self._by_date(table))
        return (Scenarios(intercepts + row @ slopes, columns=self.target_names_) for row in rows)
