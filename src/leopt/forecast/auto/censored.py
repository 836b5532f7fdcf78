"""Estimates of outcomes that are only known to be at least so much, as demand is on a sold-out day."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri_exp

from leopt.core import Booleans, Floats
from leopt.forecast.auto.scales import Sizes

ROUNDS = 4  # of forecasting and drawing; a round figure, since each costs a fit
POWERS = (1.0, 0.5, 0.0)  # Box-Cox: errors that are normal, like a gamma's, or lognormal
MAX_CELLS = 20_000  # that the likelihood is fitted on

Forecast = Callable[[Floats], tuple[Floats, Floats]]


def says_nothing(recorded: Floats, at_least: Booleans) -> Booleans:
    """The cells that were at least zero, in an entry that is never less."""
    return at_least & (recorded == 0) & ~(recorded < 0).any(axis=0)


def completed(recorded: Floats, at_least: Booleans, forecast: Forecast, seed: int) -> Floats:
    """`recorded` with a draw from above each censored value, by stochastic EM with a Tobit model.

    `forecast` gives the centre and the spread of each cell out of sample, from a completed history. Draws
    keep the spread of the outcomes, which their means would not.
    """
    sizes = Sizes.of(recorded)
    rng = np.random.default_rng(seed)
    uniform = rng.random(recorded.shape)
    # A count of at least 5 is any value above 4.5.
    limits = recorded - np.where(at_least, 0.5, rng.uniform(-0.5, 0.5, recorded.shape)) * sizes.is_count
    outcomes = np.where(says_nothing(recorded, at_least), np.nan, recorded)
    for _ in range(ROUNDS):
        centre, spread = forecast(outcomes)
        guesses = (centre, spread), _steady(centre, spread)
        fits = [_Tobit(power, sizes, *guess, limits, at_least) for guess in guesses for power in POWERS]
        draws = min(fits, key=lambda fit: fit.loss).draws(uniform)
        outcomes = np.where(
            at_least, np.maximum(np.where(sizes.is_count, draws.round(), draws), recorded), recorded
        )
    return outcomes


def _steady(centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Each entry's typical centre and spread, in every cell that has one.

    Where much is censored, a forecast follows the noise of the last draws, and so widens the next.
    """
    is_absent = np.isnan(centre + spread)
    centre, spread = (np.ma.median(np.ma.array(own, mask=is_absent), axis=0) for own in (centre, spread))
    return np.where(is_absent, np.nan, centre.data), np.where(is_absent, np.nan, spread.data)


class _Tobit:
    """Outcomes that are normal after a power transform, about the forecast up to a shift and a factor."""

    def __init__(
        self, power: float, sizes: Sizes, centre: Floats, spread: Floats, limits: Floats, at_least: Booleans
    ) -> None:
        self._power = np.where(sizes.is_signed, 1.0, power or 1e-6)
        self._offset = np.where(sizes.is_signed, 0.0, sizes.offset)
        self._middle = self._transformed(centre)
        self._unit = spread * self._slope(centre)
        self._scores = (self._transformed(limits) - self._middle) / self._unit
        cells = np.flatnonzero(~np.isnan(self._scores))
        cells = cells[:: len(cells) // MAX_CELLS + 1]
        is_censored = at_least.ravel()[cells]
        exact = self._scores.ravel()[cells[~is_censored]]
        censored = self._scores.ravel()[cells[is_censored]]

        def loss(parameters: Floats) -> float:
            shift, log_factor = parameters
            factor = np.exp(log_factor)
            # Errors past four deviations count linearly, so that an outlier does not choose the power.
            size = np.abs(exact - shift) / factor
            of_exact = np.where(size < 4, size**2 / 2, 4 * size - 8).sum() + len(exact) * log_factor
            prior = shift**2 / 2 + 2 * (log_factor - 0.2) ** 2  # holds where nearly all is censored
            return float(of_exact - log_ndtr((shift - censored) / factor).sum() + prior)

        found = minimize(loss, [0.0, 0.2], method="L-BFGS-B", bounds=[(-5, 5), (-3, 3)])
        self._shift = found.x[0]
        self._factor = np.exp(found.x[1])
        self.loss = found.fun - np.log(self._slope(limits) / self._unit).ravel()[cells[~is_censored]].sum()

    def _transformed(self, values: Floats) -> Floats:
        return np.asarray((self._shifted(values) ** self._power - 1) / self._power)

    def _shifted(self, values: Floats) -> Floats:
        return np.where(self._offset > 0, np.maximum(values + self._offset, self._offset / 20), values)

    def _slope(self, values: Floats) -> Floats:
        return np.asarray(self._shifted(values) ** (self._power - 1))

    def draws(self, uniform: Floats) -> Floats:
        """For each cell, a value above its limit."""
        above = log_ndtr((self._shift - self._scores) / self._factor)
        scores = self._shift - self._factor * ndtri_exp(above + np.log1p(-uniform))
        inner = 1 + self._power * (self._middle + self._unit * scores)
        return np.asarray(
            np.where(self._offset > 0, np.maximum(inner, 0), inner) ** (1 / self._power) - self._offset
        )


def drawn_above(quantiles: Floats, limits: Floats, rng: np.random.Generator) -> Floats:
    """For each entry, one of its `(samples, k)` rising quantiles from its limit on, or else the limit."""
    count = len(quantiles)
    first = np.minimum((quantiles < limits).sum(axis=0), count - 1)
    chosen = first + (rng.random(len(limits)) * (count - first)).astype(np.int64)
    return np.asarray(np.maximum(quantiles[chosen, np.arange(len(limits))], limits))
