"""`TimeSeries` on arrays: the models of all series, and paths from the shocks that they draw together."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import chdtri

from leopt.core import Booleans, Floats
from leopt.forecast.normal_sample import covariance_root
from leopt.forecast.panel import donors
from leopt.forecast.time_series.models import SeriesModel
from leopt.forecast.time_series.rivals import with_rivals
from leopt.forecast.time_series.specification import Specification
from leopt.forecast.time_series.swings import Swings

NORMAL_SHOCKS = 10  # a round figure: the bootstrap has as many among the residuals, since few show no tails


class JointModel:
    """Fits `(n, series)` values on the covariates `X`. `zeros` has each series' `Swings.is_zero`.

    Attributes:
        names: That of each series' chosen model.
        residuals: Shape `(m, series)`, centred.
    """

    def __init__(
        self, specification: Specification, season: int, values: Floats, X: Floats, zeros: Sequence[Booleans]
    ) -> None:
        self._specification = specification
        self._season = season
        self._X = X
        self._count = len(X)
        """The number of the coming period."""
        self._learn_swings(self._estimate(values.T), zeros)

    def _estimate(self, series: Floats) -> list[SeriesModel]:
        """Set the models that share each series' paths, and return the chosen ones."""
        fits = [self._specification.fitted(y, self._X, self._season) for y in series]
        self.names = [model.name for model, _ in fits]
        family = self._specification.family(self._season)
        self._mixtures = [
            with_rivals(model, shocks, y, self._X, family) if family else [model]
            for (model, shocks), y in zip(fits, series, strict=True)
        ]
        shared = min(len(shocks) for _, shocks in fits)  # differencing uses up the first periods
        residuals = np.column_stack([shocks[-shared:] for _, shocks in fits])
        self.residuals = residuals - residuals.mean(axis=0)
        return [model for model, _ in fits]

    def _learn_swings(self, models: Sequence[SeriesModel], zeros: Sequence[Booleans]) -> None:
        """Set `_swings`, and the `_shocks` that paths draw: the residuals at the usual size."""
        periods = np.arange(self._count)[-len(self.residuals) :]
        self._swings = []
        shocks = self.residuals.copy()
        is_open = np.ones(shocks.shape, bool)
        for series, (model, is_zero) in enumerate(zip(models, zeros, strict=True)):
            swings = Swings(is_zero=is_zero, sizes=np.ones((1, 1)))
            is_open[:, series] = ~swings.zero_at(periods)
            swings, usual = swings.learned(shocks[:, series], periods, self._season, model.state)
            shocks[is_open[:, series], series] = usual
            self._swings.append(swings)
        rows = is_open.any(axis=1)
        self._shocks = np.take_along_axis(shocks[rows], donors(is_open[rows]), axis=0)

    def resampled(self, rng: np.random.Generator) -> Self:
        """See `TimeSeries.resampled`."""
        X = self._X
        first = self._count - len(X)
        sizes = [swings.size_at(first + np.arange(len(X))) for swings in self._swings]
        shocks = rng.choice(self._shocks, len(X)).T * sizes
        generated = []
        departures = []
        for mixture, own in zip(self._mixtures, shocks, strict=True):
            model = mixture[rng.choice(len(mixture), p=[one.share for one in mixture])]
            start = replace(model.state, mean=model.state.mean[:, 0])
            end, values = start.simulate(model.size * own)
            generated.append(model.regression(X, first)[:, 0] + values)
            departures.append(replace(end, mean=start.mean - end.mean))
        other = copy(self)
        other._estimate(np.array(generated))
        other._count = len(X)
        other._swings = [swings.from_period(first) for swings in self._swings]
        other._shocks = other.residuals
        if any(swings.sizes.size > 1 or swings.is_zero.any() for swings in self._swings):
            other._shocks = (
                self._shocks * other.residuals.std(axis=0) / np.maximum(shocks.std(axis=1), 1e-300)
            )
        other._mixtures = [
            [replace(model, state=model.state.plus_forecast(departure)) for model in mixture]
            for mixture, departure in zip(other._mixtures, departures, strict=True)
        ]
        return other

    def after(self, values: Floats, X: Floats, skipped: int) -> Self:
        """A copy that has seen these consecutive periods, which come after `skipped` unobserved ones."""
        first = self._count + skipped
        periods = first + np.arange(len(values))
        later = copy(self)
        later._count = first + len(values)
        later._mixtures = [
            [model.after(y, X, first, skipped) for model in mixture]
            for mixture, y in zip(self._mixtures, values.T, strict=True)
        ]
        later._swings = [one.after(periods, y) for one, y in zip(self._swings, values.T, strict=True)]
        return later

    def paths(self, X: Floats, skipped: int, count: int, errors: str, rng: np.random.Generator) -> Floats:
        """Shape `(count, periods, series)`, over the periods of `X`, which come after `skipped` others."""
        paths = self._drawn_shocks((count, len(X)), errors, rng)
        leads = skipped + np.arange(len(X))
        periods = self._count + leads
        # The size of the shocks is estimated too, which gives the paths Student's tails.
        levels = rng.permutation((np.arange(count) + 0.5) / count)
        for series, (mixture, swings) in enumerate(zip(self._mixtures, self._swings, strict=True)):
            ends = np.cumsum([model.share for model in mixture])[:-1] * count
            parts = np.split(rng.permutation(count), ends.round().astype(int))
            for model, own in zip(mixture, parts, strict=True):
                forecast, loadings = model.ahead(X, periods[0], skipped)
                misses = paths[own, :, series] @ loadings.T * swings.size_at(periods, leads)
                paths[own, :, series] = forecast + misses * _student_factors(model.freedom, levels[own, None])
            paths[:, swings.zero_at(periods), series] = 0
        return paths

    def _drawn_shocks(self, shape: tuple[int, int], errors: str, rng: np.random.Generator) -> Floats:
        """Shape `(*shape, series)`."""
        count = len(self._shocks)
        root = covariance_root(self._shocks, count)
        if errors == "normal":
            return rng.standard_normal((*shape, len(root))) @ root
        shocks = rng.choice(self._shocks, shape)
        is_normal = rng.random(shape) < NORMAL_SHOCKS / (NORMAL_SHOCKS + count)
        shocks[is_normal] = rng.standard_normal((is_normal.sum(), len(root))) @ root
        return shocks


def _student_factors(freedom: int, levels: Floats) -> Floats:
    """Quantiles of a true standard deviation over its estimate. With under 3 degrees, it has no variance."""
    freedom = max(freedom, 3)
    return np.asarray(np.sqrt(freedom / chdtri(freedom, levels)))
