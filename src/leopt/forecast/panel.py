"""How each forecaster learns from a long table, or from rows that are observed only in part."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leopt.core import Booleans, Floats, InputError, Integers, Layout, Scenarios, listing
from leopt.data.dates import DateSplit
from leopt.data.features import holds_numbers
from leopt.data.grid import Keys
from leopt.data.roles import History
from leopt.forecast.base import Forecaster
from leopt.forecast.default_pipeline import default_pipeline
from leopt.forecast.empirical import Empirical
from leopt.forecast.given_forecast import GivenForecast
from leopt.forecast.local_weights.forecaster import LocalWeights
from leopt.forecast.point_forecast import PointForecast
from leopt.forecast.regression.fitting import or_ols, seeded_clone
from leopt.forecast.regression.pooling import SeriesRegressor, bundled, by_series
from leopt.forecast.regression.scale import default_scale
from leopt.forecast.residuals import Residuals


class Panel:
    """Shows a forecaster the history with one row for each decision.

    One row of errors is then one scenario across all the series, and folds of rows are folds of dates.
    """

    def __init__(self, uncertain: Layout, keys: Keys | None) -> None:
        self._uncertain = uncertain
        self._keys = keys
        self._series = keys.size if keys else 1
        self._donors: Integers | None = None
        self._per_decision: Callable[[pd.DataFrame], pd.DataFrame] | None = None
        self.notes: list[str] = []

    def adapt(self, forecaster: Any, history: History, pooling: str) -> tuple[pd.DataFrame, Floats]:
        """Change `forecaster`, a clone, and give the features and `(n, k)` targets to fit it to."""
        self._name = type(forecaster).__name__
        keys = self._keys
        is_regression = isinstance(forecaster, Residuals | PointForecast)
        if pooling != "pooled" and not (keys and is_regression):
            raise InputError(f"pooling={pooling!r} needs keys, and Residuals or PointForecast.")
        if not history.seen.all():
            history = self._without_gaps(forecaster, history)
        table = history.rows.table
        outcomes = history.outcomes
        seen = history.seen
        if is_regression and (keys or not seen.all()):
            self._pool(forecaster, pooling, table)
            self._per_decision = partial(bundled, series=self._series)
            table = bundled(table, self._series, seen)
        elif keys:
            self._per_decision = self._widening(forecaster, history)
            table = self._per_decision(table)
            if isinstance(forecaster, GivenForecast):
                table = pd.DataFrame(self._borrowed(table.to_numpy()), table.index, table.columns)
        if not isinstance(forecaster, Residuals | GivenForecast):
            self._donors = None  # the outcomes have them already
        return table, outcomes

    def per_decision(self, table: pd.DataFrame) -> pd.DataFrame:
        """New rows as the forecaster takes them."""
        return self._per_decision(table) if self._per_decision else table

    def filled(self, forecasts: Iterator[Scenarios]) -> Iterator[Scenarios]:
        """Each scenario's unobserved cells with the same entry's errors on other dates."""
        if self._donors is None:
            return forecasts
        return (Scenarios(self._borrowed(one.values), columns=one.columns) for one in forecasts)

    def _borrowed(self, values: Floats) -> Floats:
        return values if self._donors is None else np.take_along_axis(values, self._donors, axis=0)

    def _without_gaps(self, forecaster: Any, history: History) -> History:
        complete = np.asarray(history.seen.all(axis=1))
        some = f"{np.sum(~complete):,} of {len(complete):,} {'dates' if self._keys else 'rows'}"
        if _has_a_scenario_per_row(forecaster):
            self._donors = _donors(history.seen)
            if not isinstance(forecaster, PointForecast):
                self.notes.append(
                    f"{some} of the history are observed in part. In their scenarios, each unobserved entry "
                    "borrows from another of its own rows, which weakens the correlations."
                )
            return history._replace(outcomes=self._borrowed(history.outcomes))
        if complete.sum() < 2:
            raise InputError(
                f"This {self._name} learns only from whole rows, but {some} are observed in part. Empirical, "
                "GivenForecast, and Residuals without normal=, outliers= or a splitter use single cells."
            )
        self.notes.append(f"{some} of the history are observed in part, and this {self._name} left them out.")
        return history.take(np.flatnonzero(complete))

    def _pool(self, forecaster: Any, pooling: str, table: pd.DataFrame) -> None:
        def wrapped(regressor: Any) -> SeriesRegressor:
            regressor = seeded_clone(regressor, forecaster.seed)
            if self._keys and not isinstance(getattr(regressor, "estimator", regressor), Pipeline):
                regressor = default_pipeline(regressor)  # keys are categories, which it could not read
            return SeriesRegressor(regressor, pooling, self._uncertain.names, forecaster.seed)

        if forecaster.regressor is None:
            forecaster.regressor = default_pipeline() if self._keys else or_ols(None, table)
        forecaster.regressor = wrapped(forecaster.regressor)
        scale = getattr(forecaster, "scale", None)
        if scale is not None and scale is not False:
            scale = default_scale(forecaster.regressor) if scale is True else scale
            forecaster.scale = wrapped(scale)

    def _widening(self, forecaster: Any, history: History) -> Callable[[pd.DataFrame], pd.DataFrame]:
        assert self._keys
        features = history.rows.table.drop(columns=self._keys.names)
        if isinstance(forecaster, GivenForecast):
            names = [block.name for block in self._uncertain.blocks]
            seen, targets = (
                by_series(part, self._series).reshape(-1, len(names))
                for part in (history.seen, history.outcomes)
            )
            rows = seen.all(axis=1)
            # A fit to the long rows checks them, and finds the column of forecasts.
            long = clone(forecaster).fit(
                features[rows], pd.DataFrame(targets[rows], features.index[rows], names)
            )
            forecaster.columns = None
            return partial(_spread, columns=long.columns_, headers=self._uncertain.headers)
        if not getattr(forecaster, "uses_features", True):
            features = features.iloc[:, :0]
        varying = _varying(features, self._series)
        averaged = [name for name in varying if holds_numbers(features[name])]
        if averaged and isinstance(forecaster, LocalWeights):
            self.notes.append(
                f"Dates are compared on the mean over the series of {listing(map(repr, averaged))}."
            )
        else:
            averaged = []
        return partial(
            _shared, columns=list(features), averaged=averaged, series=self._series, who=self._name
        )


def fold_by_date(forecaster: Any, dates: pd.Index) -> None:
    """Make a number of folds mean runs of dates. Shuffled rows would be forecast from their neighbours."""
    folds = getattr(forecaster, "cv", None)
    if isinstance(forecaster, Forecaster) and isinstance(folds, Integral) and int(folds) >= 2:
        if dates.nunique() < 2:
            raise InputError("The whole history has one date. It takes at least two to fold it by date.")
        forecaster.cv = DateSplit(min(int(folds), dates.nunique()), forward=False)
    if isinstance(forecaster, Residuals) and forecaster.kind == "auto" and not dates.is_unique:
        forecaster.kind = "cross_validated"  # leaving out one row would train on the rest of its date


def _has_a_scenario_per_row(forecaster: Any) -> bool:
    if isinstance(forecaster, Residuals):
        return not (forecaster.normal or forecaster.outliers) and isinstance(forecaster.cv, Integral)
    return isinstance(forecaster, Empirical | PointForecast | GivenForecast)


def _donors(seen: Booleans) -> Integers:
    """For each cell, its own row if observed. The others take the entry's observed rows evenly."""
    donors = np.repeat(np.arange(len(seen))[:, None], seen.shape[1], axis=1)
    for entry, own in enumerate(seen.T):
        # Each entry has its own order, or entries that are missing together would seem to move together.
        rows = np.random.default_rng(entry).permutation(np.flatnonzero(own))
        donors[~own, entry] = np.resize(rows, len(own) - len(rows))
    return donors


def _varying(table: pd.DataFrame, series: int) -> list[Hashable]:
    codes = ((name, pd.factorize(column)[0].reshape(-1, series)) for name, column in table.items())
    return [name for name, own in codes if (own != own[:, :1]).any()]


def _shared(
    table: pd.DataFrame, columns: list[Hashable], averaged: list[Hashable], series: int, who: str
) -> pd.DataFrame:
    """The features that a date's series have in common."""
    if varying := _varying(table[columns].drop(columns=averaged), series):
        raise InputError(
            f"{who} takes one row of features for each date, but {listing(map(repr, varying))} differs "
            "between the series of a date. Drop it or give each date one value, or use Residuals."
        )
    shared = table[columns].iloc[::series].copy()
    for name in averaged:
        shared[name] = table[name].astype(float).groupby(np.arange(len(table)) // series).mean().to_numpy()
    return shared


def _spread(table: pd.DataFrame, columns: list[Hashable], headers: tuple[str, ...]) -> pd.DataFrame:
    """A column for each entry, from a column for each parameter."""
    series = len(headers) // len(columns)
    values = np.hstack([table[name].to_numpy().reshape(-1, series) for name in columns])
    return pd.DataFrame(values, table.index[::series], list(headers))
