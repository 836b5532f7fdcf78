"""A fitted linear model of one series, which can take in new values and look ahead.

statsmodels' own filter stores several covariance matrices for each period, gigabytes for a year of hours,
and takes one series at a time. This one keeps the last state alone.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from leopt.core import Floats


@dataclass(frozen=True)
class StateSpace:
    """`y = design @ state`, and the next state is `transition @ state` plus noise of covariance `noise`.

    `mean` and `covariance` are those of the coming period's state. Variances are in units of a shock's.
    A `mean` with columns follows as many series at once, and then values and forecasts have them too.
    """

    design: Floats
    transition: Floats
    noise: Floats
    mean: Floats
    covariance: Floats

    def filter(self, values: Floats) -> tuple["StateSpace", Floats]:
        """The model after these `(n,)` values, and their one-step errors, scaled to the size of a shock."""
        mean = self.mean
        covariance = self.covariance
        errors = np.empty_like(values)
        settled = False
        for period, value in enumerate(values):
            if not settled:
                shared = covariance @ self.design
                variance = self.design @ shared
                gain = shared / variance
                before = covariance
                covariance = self._moved(covariance - np.outer(gain, shared))
                settled = np.abs(covariance - before).max() < 1e-13
            error = value - self.design @ mean
            mean = self.transition @ (mean + np.multiply.outer(gain, error))
            errors[period] = error / np.sqrt(variance)
        return replace(self, mean=mean, covariance=covariance), errors

    def whiten(self, columns: Floats) -> Floats:
        """The one-step errors of each of these `(n, m)` series, from a state of mean zero."""
        return self.at_rest(columns.shape[1]).filter(columns)[1]

    def at_rest(self, columns: int) -> "StateSpace":
        """The model of so many series, each with a state of mean zero."""
        return replace(self, mean=np.zeros((len(self.design), columns)))

    def skip(self, periods: int) -> "StateSpace":
        """The model after periods that nobody observed."""
        mean = self.mean
        covariance = self.covariance
        for _ in range(periods):
            mean = self.transition @ mean
            covariance = self._moved(covariance)
        return replace(self, mean=mean, covariance=covariance)

    def ahead(self, horizon: int) -> tuple[Floats, Floats]:
        """The `(h,)` forecast and the `(h, h)` loadings: a path is `forecast + loadings @ shocks`."""
        mean = self.mean
        forecast = np.empty((horizon, *mean.shape[1:]))
        identity = np.eye(horizon)
        for period in range(horizon):
            forecast[period] = self.design @ mean
            mean = self.transition @ mean
        return forecast, solve_triangular(self.whiten(identity), identity, lower=True)

    def simulate(self, shocks: Floats) -> tuple["StateSpace", Floats]:
        """The model after periods with these `(n,)` one-step errors, and their values, at today's gain."""
        shared = self.covariance @ self.design
        gain = shared / (self.design @ shared)
        mean = self.mean
        values = np.empty_like(shocks)
        for period, shock in enumerate(shocks):
            values[period] = self.design @ mean + shock
            mean = self.transition @ (mean + gain * shock)
        return replace(self, mean=mean), values

    def plus_forecast(self, other: "StateSpace") -> "StateSpace":
        """The model whose first column has the point forecasts of `other`, a single series, added."""
        added = np.zeros((len(other.mean), self.mean.shape[1]))
        added[:, 0] = other.mean
        certain = np.zeros_like(other.noise)
        return StateSpace(
            np.r_[self.design, other.design],
            block_diag(self.transition, other.transition),
            block_diag(self.noise, certain),
            np.vstack([self.mean, added]),
            block_diag(self.covariance, certain),
        )

    def integrated(self, differencing: Floats, start: Floats) -> "StateSpace":
        """The model of a series that begins with `start`, and whose differences follow this model.

        `differencing` holds the coefficients of a lag polynomial, one more than `start` has values.
        """
        lags = len(start)
        if not lags:
            return self
        design = np.r_[self.design, -differencing[1:]]
        zeros = np.zeros((lags, lags))
        transition = block_diag(self.transition, np.eye(lags, k=-1))
        transition[len(self.design)] = design
        noise = block_diag(self.noise, zeros)
        covariance = block_diag(self.covariance, zeros)
        return StateSpace(design, transition, noise, np.r_[self.mean, start[::-1]], covariance)

    def _moved(self, covariance: Floats) -> Floats:
        return self.transition @ covariance @ self.transition.T + self.noise
