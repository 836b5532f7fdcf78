"""Simple models that a short history cannot tell from the chosen one, each with its share of the paths.

A search settles whether a series has a trend, a season and a wandering level, though two years of months
hardly show any of them. The rivals are every mix of those with ARMA(1, 1) errors, on a grid. Each is weighed
by its marginal likelihood, which is how well it forecast each period from those before.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logsumexp, softmax

from leopt.core import Floats
from leopt.forecast.regression.least_squares import least_squares_with_doubt
from leopt.forecast.time_series.models import SEARCHED_PERIODS, SeriesModel, Terms
from leopt.forecast.time_series.state_space import StateSpace

# The priors are round figures. Sizes are standard deviations, in shocks.
STEADY = (-0.6, -0.4, -0.2, 0.0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.96)  # autoregressive coefficients
WANDERING = 0.9999  # stands for a difference
WANDERING_SHARE = 0.35
MOVING = (-0.95, -0.85, -0.7, -0.5, -0.25, 0.3, 0.6)  # moving averages, which are together as likely as none
TRENDS = ((3.0, 0.0), (30.0, 0.0), (30.0, 10.0))  # the rise over the history, and each bend's change of that
BENDS = (0.25, 0.5, 0.7, 0.85, 1.0)  # where the slope may change, as shares of the history
WAVES = (1.0, 4.0, 16.0)  # of a season's first harmonic; the j-th has a j-th of that
# The search flatters its choice by about this much log likelihood. Tuned on generated series of 24 to 60.
HANDICAP = 7.0
TEMPER = 0.75  # the power of the likelihood, since no rival is quite true; tuned likewise
DRAWS = 12  # of models for the paths: a round figure, since each is filtered through every later period


class Family(NamedTuple):
    """What the user has left open. `order` is ARIMA's, and None means any."""

    order: tuple[int, ...] | None
    trend: bool | None
    season: int
    may_bend: bool


def with_rivals(
    chosen: SeriesModel, shocks: Floats, y: Floats, X: Floats, family: Family
) -> list[SeriesModel]:
    """The models that share the paths of `y`. `shocks` are the chosen one's, at their size out of sample."""
    count = len(y)
    judged = min(count // 2, len(shocks))
    is_simple = family.order is None or (family.order[0] + family.order[1] <= 1 and family.order[2] <= 1)
    is_noisy = shocks.std() > 1e-6 * y.std() > 0
    if count > SEARCHED_PERIODS or count - judged < X.shape[1] + 3 or not (is_simple and is_noisy):
        return [chosen]
    rivals = Rivals(y, X, family)
    evidence = rivals.evidence(count)
    # Both sides are scored on the later half, which a seasonal difference has not used up.
    theirs = logsumexp(evidence) - logsumexp(rivals.evidence(count - judged))
    own = -judged / 2 * (1 + np.log(2 * np.pi * np.mean(shocks[-judged:] ** 2) + 1e-300))
    share = expit(own - HANDICAP - theirs)
    shares = np.r_[
        share, (1 - share) * softmax((TEMPER * evidence + (1 - TEMPER) * rivals.log_prior).ravel())
    ]
    drawn = np.searchsorted(shares.cumsum(), (np.arange(DRAWS) + 0.5) / DRAWS)
    return [
        replace(rivals.model(number - 1, shocks.std()) if number else chosen, share=times / DRAWS)
        for number, times in zip(*np.unique(drawn, return_counts=True), strict=True)
    ]


class Rivals:
    """Bayesian regressions, with flat priors on the level and the covariates' effects."""

    def __init__(self, y: Floats, X: Floats, family: Family) -> None:
        season = family.season if len(y) > family.season else 1
        bends = tuple(int(share * (len(y) - 1)) for share in BENDS)
        self._terms = Terms(constant=True, trend=True, season=season, bends=bends)
        design = self._terms.beside(X)
        self._is_flat = np.arange(design.shape[1]) < X.shape[1]
        self._is_flat[-2] = True
        self._ar, self._ma, of_errors = _grid(family.order)
        self._sizes, of_sizes = _prior_sizes(self._terms, len(y), family)
        self.log_prior = of_errors[:, None] + of_sizes
        self._level = y.mean()
        columns = np.column_stack([design, y - self._level])
        self._white, self._variances, self._next = _innovations(columns, self._ar, self._ma)
        self._rank = int(np.linalg.matrix_rank(design[:, self._is_flat], rtol=1e-8))

    def evidence(self, count: int) -> Floats:
        """For each ARMA model and prior, the log of its prior times its density of the first periods."""
        white = self._white[:, :count]
        flat = white[:, :, np.flatnonzero(self._is_flat)]
        rest = white[:, :, np.flatnonzero(np.r_[~self._is_flat, True])]
        basis, lengths, _ = np.linalg.svd(flat, full_matrices=False)
        is_used = lengths > 1e-8 * lengths[:, :1]
        basis = basis * is_used[:, None]
        rest = rest - basis @ (basis.mT @ rest)
        sizes = np.column_stack([self._sizes, np.ones(len(self._sizes))])
        gram = (rest.mT @ rest)[:, None] * (sizes[:, :, None] * sizes[:, None, :])
        gram += np.diag(np.r_[np.ones(self._sizes.shape[1]), 0.0])
        gram[..., -1, -1] *= 1 + 1e-12  # keeps an exact fit positive
        gram[..., -1, -1] += 1e-200
        # The last pivot is the root of the penalized sum of squares, and the others give the determinant.
        pivots = np.log(np.diagonal(np.linalg.cholesky(gram), axis1=2, axis2=3))
        freedom = count - is_used.sum(axis=1, keepdims=True)
        volume = np.log(self._variances[:count]).sum(axis=0) / 2 + np.log(np.where(is_used, lengths, 1)).sum(
            1
        )
        density = gammaln(freedom / 2) - freedom * (pivots[..., -1] + np.log(np.pi) / 2)
        density -= pivots[..., :-1].sum(axis=2) + volume[:, None]
        return np.asarray(density + self.log_prior)

    def model(self, number: int, unit: float) -> SeriesModel:
        """The posterior of one cell of `evidence`. `unit` is the size of the chosen model's shocks."""
        arma, prior = divmod(number, len(self._sizes))
        sizes = np.ones(len(self._is_flat))
        sizes[~self._is_flat] = self._sizes[prior]
        white = self._white[arma]
        design = np.vstack([white[:, :-1] * sizes, np.diag(~self._is_flat)])
        values = np.r_[white[:, -1], np.zeros(len(sizes))]
        estimate, root = least_squares_with_doubt(design, values)
        freedom = len(white) - self._rank
        size = np.linalg.norm(values - design @ estimate) / np.sqrt(freedom)
        coefficients = sizes[:, None] * np.column_stack([estimate, root])
        remainder = -self._next[arma, :-1] @ coefficients
        remainder[0] += self._next[arma, -1]
        coefficients[-2, 0] += self._level
        ar = self._ar[arma]
        ma = self._ma[arma]
        state = StateSpace(
            design=np.array([1.0, 0.0]),
            transition=np.array([[ar, 1.0], [0.0, 0.0]]),
            noise=np.array([[1.0, ma], [ma, ma**2]]),
            mean=np.vstack([remainder, np.zeros_like(remainder)]),
            covariance=np.array([[self._variances[-1, arma], ma], [ma, ma**2]]),
        )
        return SeriesModel(
            name="ARMA(1,1)",
            terms=self._terms,
            coefficients=coefficients,
            state=state,
            freedom=freedom,
            size=float(size / unit),
        )


def _grid(order: tuple[int, ...] | None) -> tuple[Floats, Floats, Floats]:
    """The autoregressive and moving-average coefficients that the order allows, and their log priors."""
    p, d, q = order or (1, None, 1)
    steady = STEADY if p else (0.0,)
    ars = {} if d == 1 else dict.fromkeys(steady, (1 - WANDERING_SHARE) / len(steady))
    if d != 0:
        ars[WANDERING] = WANDERING_SHARE
    mas = {0.0: 1.0} | dict.fromkeys(MOVING if q else (), 1 / len(MOVING))
    ar, ma, prior = np.array([(ar, ma, ars[ar] * mas[ma]) for ar, ma in product(ars, mas)]).T
    return ar, ma, np.log(prior)


def _prior_sizes(terms: Terms, count: int, family: Family) -> tuple[Floats, Floats]:
    """Each prior's standard deviations for the waves, bends and trend, and the log of its own prior."""
    rises = {} if family.trend else {(0.0, 0.0): 1.0}
    if family.trend is not False:
        rises |= {(rise, bend): 1 / 2 for rise, bend in TRENDS if family.may_bend or not bend}
    waves = {0.0: 1.0} | dict.fromkeys(WAVES if terms.season > 1 else (), 1 / len(WAVES))
    pairs = list(product(waves, rises))
    sizes = [
        np.r_[wave / terms.harmonics, [bend / count] * len(BENDS), rise / count]
        for wave, (rise, bend) in pairs
    ]
    return np.array(sizes), np.log([waves[wave] * rises[rise] for wave, rise in pairs])


def _innovations(columns: Floats, ar: Floats, ma: Floats) -> tuple[Floats, Floats, Floats]:
    """The innovations algorithm for `(n, m)` columns, under `g` ARMA(1, 1) models at once.

    Returns:
        The standardized one-step errors `(g, n, m)`, their variances with the coming one `(n + 1, g)`, and
        the coming forecasts `(g, m)`.
    """
    errors = np.empty((len(ar), *columns.shape))
    variances = np.empty((len(columns) + 1, len(ar)))
    variances[0] = (1 + 2 * ar * ma + ma**2) / (1 - ar**2)
    forecast = np.zeros((len(ar), columns.shape[1]))
    for period, row in enumerate(columns):
        errors[:, period] = row - forecast
        gain = ma / variances[period]
        forecast = ar[:, None] * row + gain[:, None] * errors[:, period]
        variances[period + 1] = 1 + ma**2 - ma * gain
    return errors / np.sqrt(variances[:-1].T)[:, :, None], variances, forecast
