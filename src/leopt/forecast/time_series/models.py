"""The choice and fit of one series' model: a regression with ARIMA or exponential smoothing errors.

A search tries models that fit badly, and statsmodels warns of each, so its warnings are silenced.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple
from warnings import catch_warnings

import numpy as np
from scipy import stats
from scipy.linalg import solve_discrete_lyapunov

from leopt.core import Floats, InputError, Integers
from leopt.forecast.normal_sample import covariance_root
from leopt.forecast.regression.least_squares import least_squares_with_doubt
from leopt.forecast.time_series.state_space import StateSpace

LONGEST_MOVING_SEASON = 24  # a longer one makes the state too large, and is a fixed pattern instead
MAX_HARMONICS = 12  # of a fixed season: a round figure that trades sharp peaks against coefficients
MAX_LAGS = 3  # each further one adds fits to the search
LARGEST_ROOT = 0.995  # nearer to one, a model is all but nonstationary, and its forecasts are unstable
# The latest ones, for the orders and their coefficients. Both are round figures that bound the time of a fit.
SEARCHED_PERIODS = 400
ESTIMATED_PERIODS = 2000
MIN_SPARE = 5  # periods beyond those that differences and coefficients use up


class Terms(NamedTuple):
    """The regressors that depend on time alone."""

    constant: bool
    trend: bool
    season: int = 1
    bends: tuple[int, ...] = ()
    """The periods at which the slope changes."""

    @property
    def harmonics(self) -> Integers:
        """That of each wave: the cosines, and then the sines."""
        every = np.arange(1, min(self.season // 2, MAX_HARMONICS) + 1)
        return np.r_[every, every[2 * every < self.season]]

    def beside(self, covariates: Floats, first: int = 0) -> Floats:
        """The design matrix of the periods from number `first` on. Any trend is its last column."""
        time = np.arange(first, first + len(covariates), dtype=np.float64)[:, None]
        angles = 2 * np.pi * self.harmonics * (time % self.season) / self.season
        cosines, sines = np.hsplit(angles, [min(self.season // 2, MAX_HARMONICS)])
        waves = [np.cos(cosines), np.sin(sines)]
        bends = np.maximum(time - np.array(self.bends), 0)
        return np.hstack(
            [covariates, *waves, bends, *[np.ones_like(time)] * self.constant, *[time] * self.trend]
        )


@dataclass(frozen=True, kw_only=True)
class SeriesModel:
    """The series is a regression on `terms.beside(covariates)`, plus a remainder that follows `state`.

    The first column of `coefficients` is their estimate, and the others are a root of its covariance, in
    shocks. The state's mean has the same columns, since the remainder moves with the coefficients.
    """

    name: str
    terms: Terms
    coefficients: Floats
    state: StateSpace
    freedom: int
    """The degrees of freedom with which the size of the shocks is known."""
    size: float = 1.0
    """Of its shocks, relative to those of the chosen model."""
    share: float = 1.0
    """Of the series' paths."""

    def regression(self, covariates: Floats, first: int) -> Floats:
        return self.terms.beside(covariates, first) @ self.coefficients

    def after(self, y: Floats, covariates: Floats, first: int, skipped: int) -> "SeriesModel":
        """The model once it has seen these values from period `first` on, after `skipped` unseen ones."""
        state = self.state.skip(skipped).filter(_remainder(y, self.regression(covariates, first)))[0]
        return replace(self, state=state)

    def ahead(self, covariates: Floats, first: int, skipped: int) -> tuple[Floats, Floats]:
        """As `StateSpace.ahead`, with the regression and the error of its coefficients."""
        forecast, loadings = self.state.skip(skipped).ahead(len(covariates))
        forecast = forecast + self.regression(covariates, first)
        if forecast.shape[1] > 1:
            loadings = covariance_root(np.hstack([loadings, forecast[:, 1:]]).T, 1).T
        return forecast[:, 0], self.size * loadings


def _remainder(y: Floats, regression: Floats) -> Floats:
    """With the columns of `SeriesModel.coefficients`."""
    return np.column_stack([y - regression[:, 0], -regression[:, 1:]])


def fit_arima(
    y: Floats, X: Floats, order: Any, seasonal_order: Any, season: int, trend: bool | None
) -> tuple[SeriesModel, Floats]:
    """The model and its shocks. What is None is chosen, much as by Hyndman and Khandakar."""
    rest = y - X @ _effects(X, y, season)
    has_season = seasonal_order is None and _is_seasonal(rest, season)
    # A seasonal difference with its moving average covers every pattern from fixed to fast-changing.
    moving = has_season and season <= LONGEST_MOVING_SEASON
    D = int(moving) if seasonal_order is None else seasonal_order[1]
    pattern = season if has_season and not moving else 1
    if order is None:
        design = Terms(True, bool(trend), pattern).beside(X[:, :0])
        _require_periods(len(y), D * season)
        d = int(
            _needs_differencing(_differenced(_least_squares(design, rest)[1], _differencing(0, D, season)), y)
        )
    else:
        d = order[1]
    differencing = _differencing(d, D, season)
    tries_trend = trend is None and order is None and d + D == 1
    terms = Terms(d + D == 0, bool(trend) or tries_trend, pattern)
    design = terms.beside(X)
    fixed = [None if given is None else (given[0], given[2]) for given in (order, seasonal_order)]
    (p, q), (P, Q) = (pair or (0, 0) for pair in fixed)
    _require_periods(len(y), len(differencing) - 1 + design.shape[1] + p + q + season * max(P, Q))

    w = _differenced(y, differencing)
    Z = _differenced(design, differencing)
    rest = _least_squares(Z, w)[1]
    lags: tuple[int, ...]
    if _is_negligible(rest, y):
        lags = (0, 0, 0, 0)
        state = _white_noise()
    else:
        lags = _searched(rest, fixed[0], fixed[1] or (None if moving else (0, 0)), season)
        state = _arma(rest, lags, season)
    # Generalized least squares: in one-step errors, the regression's own errors are independent.
    white = state.whiten(np.column_stack([w, Z]))
    coefficients, misses = _least_squares(white[:, 1:], white[:, 0])
    if tries_trend:
        without, more = _least_squares(white[:, 1:-1], white[:, 0])
        if more @ more - misses @ misses <= 9 * misses.var():  # within three standard errors of no drift
            terms = terms._replace(trend=False)
            coefficients = without
    design = terms.beside(X)
    if any(lags) and len(coefficients) > terms.constant:
        with suppress(InputError):  # the first estimate stands
            state = _arma(_differenced(y - design @ coefficients, differencing), lags, season)
    root = least_squares_with_doubt(white[:, 1 : 1 + len(coefficients)], white[:, 0])[1]
    coefficients = np.column_stack([coefficients, root])
    rest = _remainder(y, design @ coefficients)
    start = len(differencing) - 1
    state, errors = state.at_rest(rest.shape[1]).integrated(differencing, rest[:start]).filter(rest[start:])
    name = f"ARIMA({lags[0]},{d},{lags[1]})" + f"({lags[2]},{D},{lags[3]})[{season}]" * any((D, *lags[2:]))
    freedom = max(len(errors) - sum(lags) - root.shape[1], 1)
    model = SeriesModel(
        name=name + _extras(terms), terms=terms, coefficients=coefficients, state=state, freedom=freedom
    )
    return model, _out_of_sample(errors[:, 0], freedom, sum(lags))


def fit_smoothing(y: Floats, X: Floats, season: int, trend: bool | None) -> tuple[SeriesModel, Floats]:
    """Additive exponential smoothing of what the covariates leave, with or without a damped trend."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    if not _is_seasonal(y - X @ _effects(X, y, season), season):
        season = 1
    terms = Terms(False, False, season if season > LONGEST_MOVING_SEASON else 1)
    season //= terms.season
    design = terms.beside(X)
    _require_periods(len(y), design.shape[1] + season + 1)
    coefficients = _effects(design, y, season)
    rest = y - design @ coefficients
    if _is_negligible(rest - rest.mean(), y):
        return fit_arima(y, X, (0, 0, 0), None, terms.season, False)
    scale = np.diff(rest).std() if not _is_negligible(np.diff(rest, 2), y) else rest.std()
    seasonal = {"seasonal": "add", "seasonal_periods": season} if season > 1 else {}
    recent = (rest[-ESTIMATED_PERIODS:] - rest.mean()) / scale
    with catch_warnings(action="ignore"):
        fits = [
            ETSModel(recent, trend="add" if slope else None, damped_trend=slope, **seasonal).fit(disp=False)
            for slope in ((False, True) if trend is None else (bool(trend),))
        ]
        best = min(fits, key=lambda fit: fit.aicc)
    name = f"ETS(A,{'Ad' if best.model.has_trend else 'N'},{'A' if seasonal else 'N'})"
    if season > 1:
        name += f"[{season}]"
    name += _extras(terms)
    state = smoothing_state(best, rest.mean(), scale)
    parameters = len(best.params) + _rank(np.diff(design, axis=0))
    model = SeriesModel(
        name=name,
        terms=terms,
        coefficients=coefficients[:, None],
        state=replace(state, mean=state.mean[:, None]),
        freedom=max(len(recent) - parameters, 1),
    )
    return model, _out_of_sample(scale * best.resid, model.freedom, parameters)


def smoothing_state(fit: Any, center: float, scale: float) -> StateSpace:
    """A fitted additive `ETSModel` of `(y - center) / scale`. The state is (shock, level, slope, seasons)."""
    seasons = fit.model.seasonal_periods if fit.model.has_seasonal else 0
    transition = np.zeros((3 + seasons,) * 2)
    design = np.zeros(3 + seasons)
    mean = np.zeros(3 + seasons)
    transition[1, :2] = (fit.smoothing_level, 1)
    design[:2] = 1
    mean[1] = fit.level[-1]
    if fit.model.has_trend:
        transition[1:3, 2] = design[2] = fit.damping_trend
        transition[2, 0] = fit.smoothing_trend
        mean[2] = fit.slope[-1]
    if seasons:  # the coming period's is first, and goes to the back once it is updated
        transition[3:, 3:] = np.roll(np.eye(seasons), 1, axis=1)
        transition[-1, 0] = fit.smoothing_seasonal
        design[3] = 1
        mean[3:] = fit.season[-seasons:]
    mean *= scale
    mean[1] += center
    noise = np.diag(np.arange(len(mean)) == 0).astype(np.float64)
    return StateSpace(design, transition, noise, mean, noise)


def _searched(series: Floats, plain: Any, seasonal: Any, season: int) -> tuple[int, ...]:
    """The lags (p, q, P, Q) of least AICc, by steps of one. A pair that is not None stays as given."""
    if plain and seasonal:
        return (*plain, *seasonal)
    ranges = [[lag] for lag in plain] if plain else [list(range(MAX_LAGS + 1))] * 2
    ranges += [[lag] for lag in seasonal] if seasonal else [[0, 1]] * 2
    allowed = list(product(*ranges))
    scores = {}
    step = [(*(plain or start), *(seasonal or (0, 1))) for start in ((0, 0), (1, 0), (0, 1), (1, 1))]
    while untried := [lags for lags in dict.fromkeys(step) if lags not in scores]:
        for lags in untried:
            scores[lags] = np.inf
            with suppress(InputError), catch_warnings(action="ignore"):
                fit = _estimated(series[-SEARCHED_PERIODS:], lags, season)
                # A root on the unit circle is a fit that ran into its limit, and its paths are too sure.
                roots = np.r_[np.roots(fit.polynomial_ar), np.roots(fit.polynomial_ma)]
                if np.isfinite(fit.aicc) and (plain or np.abs(roots).max(initial=0) < LARGEST_ROOT):
                    scores[lags] = fit.aicc
        best = min(scores, key=scores.__getitem__)
        step = [lags for lags in allowed if np.abs(np.subtract(lags, best)).sum() == 1]
    return best


def _estimated(series: Floats, lags: tuple[int, ...], season: int) -> Any:
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    p, q, P, Q = lags
    try:
        model = SARIMAX(
            series / series.std() if series.std() else series,
            order=(p, 0, q),
            seasonal_order=(P, 0, Q, season if P or Q else 0),
            concentrate_scale=any(lags),
        )
        return model.fit(disp=False, cov_type="none", low_memory=True, maxiter=200)
    except (ValueError, IndexError) as error:  # LinAlgError is a ValueError
        raise InputError(f"statsmodels cannot estimate this ARIMA model: {error}") from error


def _arma(series: Floats, lags: tuple[int, ...], season: int) -> StateSpace:
    if not any(lags):
        return _white_noise()
    with catch_warnings(action="ignore"):
        fit = _estimated(series[-ESTIMATED_PERIODS:], lags, season)
        fit.model.update(fit.params)
        design, transition, selection = (
            np.array(fit.model[name].real) for name in ("design", "transition", "selection")
        )
        # An exact cycle or curve gives a unit root, which has no stationary covariance.
        transition /= max(1, (1 + 1e-4) * np.abs(np.linalg.eigvals(transition)).max())
        noise = selection @ selection.T
        stationary = solve_discrete_lyapunov(transition, noise)
    return StateSpace(design[0], transition, noise, np.zeros(len(noise)), stationary)


def _white_noise() -> StateSpace:
    return StateSpace(np.ones(1), np.zeros((1, 1)), np.eye(1), np.zeros(1), np.eye(1))


def _effects(design: Floats, y: Floats, season: int) -> Floats:
    """Least squares in changes, where a wandering level cannot pass for the effect of a covariate.

    Nor can a season. It gets only what the covariates do not explain, so that a weekday column keeps its own.
    """
    changes = np.diff(design, axis=0)
    changes = changes - changes.mean(axis=0)
    steps = np.diff(y)
    effects, rest = _least_squares(changes, steps)
    if not design.shape[1] or not _is_seasonal(y - design @ effects, season):
        return effects
    waves = np.diff(Terms(False, True, season).beside(design[:, :0]), axis=0)
    apart = _least_squares(waves, changes)[1]
    # What is left of a covariate that only follows the season is rounding.
    apart[:, np.linalg.norm(apart, axis=0) <= 1e-9 * np.linalg.norm(changes, axis=0)] = 0
    return effects + _least_squares(apart, rest)[0]


def _is_seasonal(series: Floats, season: int) -> bool:
    """An F test at 0.2%: whether the season explains more than a trend and the previous value do."""
    if season < 2 or len(series) < 2 * season:
        return False
    previous = (series[:-1, None] - series.mean()) / (series.std() or 1)
    designs = [Terms(True, True, length).beside(previous) for length in (1, season)]
    plain, full = (_least_squares(design, series[1:])[1] for design in designs)
    added = designs[1].shape[1] - designs[0].shape[1]
    spare = len(previous) - designs[1].shape[1]
    if spare < 1 or _is_negligible(plain, series):  # a pure alternation is also an autoregression
        return False
    return bool(1 - (full @ full) / (plain @ plain) > stats.beta.isf(0.002, added / 2, spare / 2))


def _needs_differencing(series: Floats, size: Floats) -> bool:
    """Whether the KPSS test rejects a steady level, at 5%."""
    from statsmodels.tsa.stattools import kpss

    if _is_negligible(series - series.mean(), size):
        return False
    with catch_warnings(action="ignore"):
        # Few lags, so that it rejects readily: a missed difference makes the paths too narrow.
        return bool(kpss(series, nlags=int(3 * len(series) ** 0.5 / 13))[1] < 0.05)


def _differencing(d: int, D: int, season: int) -> Floats:
    polynomial = np.ones(1)
    for lag in [1] * d + [season] * D:
        polynomial = np.convolve(polynomial, np.r_[1, np.zeros(lag - 1), -1])
    return polynomial


def _differenced(values: Floats, differencing: Floats) -> Floats:
    lags = len(differencing) - 1
    count = len(values)
    terms = [differencing[lag] * values[lags - lag : count - lag] for lag in np.flatnonzero(differencing)]
    return np.sum(terms, axis=0)


def _least_squares(design: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The coefficients and the residuals. Columns may be collinear, or absent."""
    coefficients = np.asarray(np.linalg.lstsq(design, values, rcond=1e-10)[0], np.float64)
    return coefficients, values - design @ coefficients


def _rank(design: Floats) -> int:
    return int(np.linalg.matrix_rank(design, rtol=1e-10)) if design.size else 0


def _is_negligible(values: Floats, size: Floats) -> bool:
    return bool(np.abs(values).max() <= 1e-11 * np.abs(size).max())


def _out_of_sample(shocks: Floats, freedom: int, parameters: int) -> Floats:
    """Centered, and widened from a fit's errors to a forecast's, by Akaike's final prediction error.

    `parameters` counts those whose error the model does not hold itself.
    """
    return (shocks - shocks.mean()) * np.sqrt((len(shocks) + parameters) / freedom)


def _require_periods(count: int, used: int) -> None:
    if count < used + MIN_SPARE:
        raise InputError(
            f"The history has {count:,} periods, but this model needs at least {used + MIN_SPARE:,} for "
            "its differences, lags and covariates."
        )


def _extras(terms: Terms) -> str:
    extras = ["a trend"] if terms.trend else []
    if terms.season > 1:
        extras.append(f"a fixed season of {terms.season}")
    return f" with {' and '.join(extras)}" if extras else ""
