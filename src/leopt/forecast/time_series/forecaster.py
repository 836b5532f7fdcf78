"""Whole paths of the coming periods, from a series' own past."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import chdtri

from leopt.core import Block, Floats, InputError, Integers, Layout, Scenarios, listing
from leopt.core.arguments import check_choice, check_seed, check_switch, whole_number
from leopt.data.containers import as_pandas
from leopt.data.features import first_cell, holds_dates, holds_numbers
from leopt.data.history import History
from leopt.data.join import check_same_rows
from leopt.data.periods import Periods, in_time_order
from leopt.data.targets import as_targets, named_table
from leopt.forecast.base import Tags, require_fit
from leopt.forecast.local_weights.coordinates import Coordinates
from leopt.forecast.normal_sample import covariance_root
from leopt.forecast.panel import donors
from leopt.forecast.tabular import TabularForecaster
from leopt.forecast.time_series.models import fit_arima, fit_smoothing
from leopt.forecast.time_series.rivals import Family, with_rivals
from leopt.forecast.time_series.swings import Swings, always_zero

MODELS = ("arima", "smoothing")
ERRORS = ("bootstrap", "normal")
MIN_PERIODS = 10  # a round figure: fewer leave next to no residuals once a model is estimated
NORMAL_SHOCKS = 10  # a round figure: the bootstrap has as many among the residuals, since few show no tails


class Stretch(NamedTuple):
    """Consecutive periods after the history, in time order."""

    rows: pd.DataFrame
    """Every column of `X`, with the periods as the index."""
    values: Floats
    """Shape `(n, series)`, or `(n, 0)` for periods that are still to come."""
    steps: Integers
    """How many periods lie between the history and each. Holidays count."""

    @property
    def skipped(self) -> int:
        """The unobserved periods between the history and these."""
        return int(self.steps[0])

    def part(self, start: int, stop: int, seen: int | None = None) -> "Stretch":
        """These periods, after the first `seen` have joined the history. By default, all before them have."""
        part = slice(start, stop)
        seen = start if seen is None else seen
        passed = self.steps[seen - 1] + 1 if seen else 0
        return Stretch(rows=self.rows.iloc[part], values=self.values[part], steps=self.steps[part] - passed)


class TimeSeries(TabularForecaster):
    """A scenario is a path of the next `horizon` periods, of shape `(horizon,)` or `(horizon, series)`.

    `Y` has a row per period and a column per series, and is sorted by its index of dates, ISO text, pandas
    periods or whole numbers. `X` holds covariates that are known a horizon ahead, or is None. Each series is
    a regression on them, with errors from a statsmodels model of its own. All series draw their shocks
    together, which keeps their correlation, but one series' past does not help to predict another.

    Paths include the error of the estimates, so they are wider from a short history. Up to 400 periods, some
    come from rival models that the history cannot tell from the chosen one. Where the size of the shocks
    follows the season, so does the paths' spread. A place in the season that was always zero, such as a solar
    farm's night, is zero in every path, until `append` brings another value there.

    Later rows that are in an array, or numbered from 0, are the very next periods. If they start after a gap,
    the gap is unobserved, and the paths widen to match.

    In a `Prescriber`, the uncertain parameter has the shape `(horizon,)` for one series. For several, it has
    the shape `(horizon, series)` or `(series, horizon)`, with labels that meet the columns of `Y`, which a
    square one must have. Or there is a parameter of shape `(horizon,)` for each, named as its column. A long
    table needs every row, covariates that a date's series share, and the `Prescriber`'s `horizon`.

    Args:
        model: `"arima"`, or additive exponential `"smoothing"`, which is faster.
        horizon: The periods of a path. A `Prescriber` takes it from the problem.
        order: ARIMA's `(p, d, q)`. Given alone, it means no season. By default a KPSS test sets `d` to 0 or
            1, and a stepwise search by AICc sets `p` and `q` up to 3.
        seasonal_order: ARIMA's `(P, D, Q)` or `(P, D, Q, season)`. By default it is chosen.
        season: The periods in a season, where 1 means none. By default it follows from the dates. It is used
            if an F test finds it. One longer than 24 is a fixed pattern of 12 harmonics.
        trend: Whether there is a drift for ARIMA, or a damped trend for smoothing. By default it is chosen.
        log: Model the logarithm, for swings that grow with the level.
        fill: Let a covariate be missing: a number becomes its mean, with a flag, and missing text a category.
        errors: Each period's shock, for all series together, is a row of `residuals_` if `"bootstrap"`, or
            is `"normal"` with their covariance. Few residuals show no tails, so in the bootstrap a normal
            shock counts as ten more rows.
        paths: The number of scenarios.
        seed: Fixes their draws.

    Attributes:
        chosen_: The name of each series' model.
        residuals_: Shape `(n, series)`, centred.

    Raises:
        InputError: For a repeated period, uneven spacing, a missing value, fewer than 10 periods, the series
            itself among the covariates, or later rows that overlap the history. It also refuses row weights,
            `observed` and `controls`.
    """

    paths: int  # type: ignore[assignment]  # its `distribution` is the base class's `paths`

    def __init__(
        self,
        model: str = "arima",
        *,
        horizon: int | None = None,
        order: tuple[int, int, int] | None = None,
        seasonal_order: tuple[int, ...] | None = None,
        season: int | None = None,
        trend: bool | None = None,
        log: bool = False,
        fill: bool = False,
        errors: str = "bootstrap",
        paths: int = 1000,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.horizon = horizon
        self.order = order
        self.seasonal_order = seasonal_order
        self.season = season
        self.trend = trend
        self.log = log
        self.fill = fill
        self.errors = errors
        self.paths = paths
        self.seed = seed

    def describe(self) -> str:
        model = "an ARIMA model" if self.model == "arima" else "exponential smoothing"
        return f"Continues each series by {model}, and plans for many paths that it could take."

    @property
    def tags(self) -> Tags:
        return Tags(
            takes_history=True,
            is_path=True,
            uses_features=False,  # it needs none, and reads the covariates itself
            why_no_controls="its covariates are a path over the horizon, which is given and not decided",
        )

    @property
    def horizon_(self) -> int | None:
        """`horizon`, or else that of the problem which it was fitted for."""
        return self.horizon or self._problem_horizon

    def past_errors(self) -> Floats:
        return self.residuals_

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        self._check_arguments()
        if None not in (self.horizon, history.horizon) and self.horizon != history.horizon:
            raise InputError(f"horizon is {self.horizon!r}, but the problem spans {history.horizon} periods.")
        self._problem_horizon = history.horizon
        targets = history.outcomes
        index, order = in_time_order(table.index)
        table = table.iloc[order]
        targets = targets[order]
        _check_covariates(table, targets, self.fill)
        if len(index) < MIN_PERIODS:
            raise InputError(f"A time series needs {MIN_PERIODS} periods, but Y has {len(index)}.")
        self.periods_ = Periods.of(index)
        self.coordinates_ = Coordinates(None, table, targets) if table.shape[1] else None
        X = self.coordinates_.training if self.coordinates_ else np.empty((len(table), 0))
        self._covariates = self.periods_.filled(index, X)
        self.opening_ = targets[:MIN_PERIODS]
        self._estimate(self.periods_.filled(index, self._modelled(targets, index)).T)
        self._learn_swings(self.periods_.filled(index, targets), index)

    def _learn_swings(self, values: Floats, index: pd.Index) -> None:
        """Set `_swings`, and the `_shocks` that paths draw: the residuals at the usual size."""
        season = self._season()
        cycles = [season if season > 1 else self.periods_.season]
        if index.dtype.kind == "M" and index[1] - index[0] < pd.Timedelta(days=1):
            cycles.append(7 * cycles[0])  # a shop that closes at night may close on Sundays too
        periods = np.arange(len(values))[-len(self.residuals_) :]
        self._swings = []
        shocks = self.residuals_.copy()
        is_open = np.ones(shocks.shape, bool)
        for series, own in enumerate(values.T):
            swings = Swings(is_zero=always_zero(own, cycles), sizes=np.ones((1, 1)))
            is_open[:, series] = ~swings.zero_at(periods)
            swings, usual = swings.learned(shocks[:, series], periods, season, self.models_[series].state)
            shocks[is_open[:, series], series] = usual
            self._swings.append(swings)
        rows = is_open.any(axis=1)
        self._shocks = np.take_along_axis(shocks[rows], donors(is_open[rows]), axis=0)

    def _estimate(self, series: Floats) -> None:
        X = self._covariates
        season = self._season()
        fits = [
            fit_smoothing(y, X, season, self.trend)
            if self.model == "smoothing"
            else fit_arima(y, X, self.order, self.seasonal_order, season, self.trend)
            for y in series
        ]
        self.models_ = [model for model, _ in fits]
        self.chosen_ = [model.name for model in self.models_]
        family = self._family()
        self._mixtures = [
            with_rivals(model, shocks, y, X, family) if family else [model]
            for (model, shocks), y in zip(fits, series, strict=True)
        ]
        shared = min(len(shocks) for _, shocks in fits)  # differencing uses up the first periods
        residuals = np.column_stack([shocks[-shared:] for _, shocks in fits])
        self.residuals_ = residuals - residuals.mean(axis=0)

    def _family(self) -> Family | None:
        """The rivals that the arguments leave room for."""
        if any(tuple(self.seasonal_order or ())[:3]):
            return None
        season = 1 if self.seasonal_order else self._season()
        if self.model == "smoothing":  # which without a trend or a season is this ARIMA model
            return Family(order=(0, 1, 1), trend=self.trend, season=season, may_bend=True)
        trend = self.trend if self.order is None else bool(self.trend)
        return Family(order=self.order, trend=trend, season=season, may_bend=self.order is None)

    def resampled(self, rng: np.random.Generator) -> Self:
        """A copy fitted to a history that this model generates, to show the error of its estimates.

        Its forecasts depart from this model's as they depart from the true ones of the generated history.
        """
        X = self._covariates
        other = copy(self)
        first = self.periods_.count - len(X)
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
        other._estimate(np.array(generated))
        other.periods_ = replace(self.periods_, count=len(X))
        other._swings = [swings.from_period(first) for swings in self._swings]
        other._shocks = other.residuals_
        if any(swings.sizes.size > 1 or swings.is_zero.any() for swings in self._swings):
            other._shocks = (
                self._shocks * other.residuals_.std(axis=0) / np.maximum(shocks.std(axis=1), 1e-300)
            )
        other._mixtures = [
            [replace(model, state=model.state.plus_forecast(departure)) for model in mixture]
            for mixture, departure in zip(other._mixtures, departures, strict=True)
        ]
        return other

    def distribution(self, x: Any = None) -> Scenarios:
        """The paths over one horizon.

        Args:
            x: A row for each of its periods, with their covariates. None means the next `horizon` periods.

        Returns:
            Scenarios in which each path is flattened period by period.

        Raises:
            InputError: If `x` has another number of rows than the horizon, or lacks a covariate.
        """
        return self._paths_over(self._coming(x))

    def distributions(self, X: Any) -> Iterator[Scenarios]:
        raise InputError(
            "A time series has one distribution for all the periods of X: use distribution(X). To move "
            "through periods that have been observed, use rolling(X, Y)."
        )

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return self.distributions(table)

    def append(self, X: Any, Y: Any = None, sample_weight: Any = None) -> Self:
        """A copy whose paths start after these later periods. Its coefficients and residuals stay as fitted.

        Args:
            X: Their covariates, or a `History`, or None.
            Y: Their values, unless `X` is a `History`.
            sample_weight: Must be None.

        Returns:
            The copy.

        Raises:
            InputError: If the periods overlap the history, or are not consecutive.
        """
        if sample_weight is not None:
            raise InputError("The new rows have weights, which TimeSeries cannot use.")
        return self._after(self._observed(X, Y))

    def rolling(self, X: Any, Y: Any = None, step: int | None = None, gap: int = 0) -> Iterator[Scenarios]:
        """Forecast through later periods, each time from the values before the forecast's first period.

        Args:
            X: Their covariates, or a `History`, or None.
            Y: Their values, unless `X` is a `History`.
            step: The periods from one forecast to the next, by default the `horizon`.
            gap: The latest periods before each forecast whose values it must not see.

        Returns:
            The paths of each horizon that lies wholly within the rows.

        Raises:
            InputError: If the periods overlap the history, or are not consecutive.
        """
        stretch = self._observed(X, Y)
        horizon = self._horizon()
        step = horizon if step is None else whole_number("step", step, 1)
        return self._paths_from(
            stretch, range(0, len(stretch.rows) - horizon + 1, step), whole_number("gap", gap, 0)
        )

    def _coming(self, x: Any) -> Stretch:
        """The checked periods of one horizon."""
        require_fit(self)
        rows = pd.DataFrame(index=pd.RangeIndex(self._horizon())) if x is None else self.features_.rows(x)
        if len(rows) != (self.horizon_ or len(rows) or 1):
            raise InputError(
                f"X must have a row for each period of the horizon ({self.horizon_ or 'at least one'}), but "
                f"it has {len(rows):,}. Later horizons depend on values not yet seen: append those as they "
                "arrive."
            )
        return self._stretch(rows, np.empty((len(rows), 0)))

    def _observed(self, X: Any, Y: Any) -> Stretch:
        """Checked later periods, with their values in the order of the fitted series."""
        require_fit(self)
        if isinstance(X, History):
            history = self._weighed(History.of(X, Y).requiring_targets())
            history.require_every_period()
            X = history.features
            Y = named_table(history.outcomes, X.index, history.outcome_names)
        targets = as_targets(as_pandas(Y))
        index = Y.index if hasattr(Y, "iloc") else pd.RangeIndex(len(targets))
        rows = pd.DataFrame(index=index) if X is None else self.features_.rows(X)
        check_same_rows(rows, Y, by_label=hasattr(X, "iloc") and hasattr(Y, "iloc"))
        names = self.target_names_
        series = Layout([Block("Y", (len(self.models_),), (tuple(names),) if names else None)])
        values = targets.arranged(series, "Y")
        # Rows numbered from 0 do not say where they fall. Only a noisy series cannot repeat by itself.
        is_noisy = len(np.unique(self.opening_, axis=0)) > 3 and self.residuals_.std() > 1e-9 * values.std()
        if is_noisy and np.array_equal(values[:MIN_PERIODS], self.opening_):
            raise InputError("Y starts with the history itself. Give only the periods that follow it.")
        return self._stretch(rows if hasattr(X, "iloc") else rows.set_axis(index), values)

    def _after(self, stretch: Stretch) -> Self:
        reopenings = np.flatnonzero(np.diff(stretch.steps) > 1) + 1
        if not len(reopenings):
            return self._after_consecutive(stretch)
        later = self
        for start, stop in pairwise([0, *reopenings, len(stretch.steps)]):
            later = later._after_consecutive(stretch.part(start, stop))
        return later

    def _after_consecutive(self, stretch: Stretch) -> Self:
        later = copy(self)
        values = self._modelled(stretch.values, stretch.rows.index)
        X = self._covariates_of(stretch)
        first = self.periods_.count + stretch.skipped
        later._mixtures = [
            [model.after(y, X, first, stretch.skipped) for model in mixture]
            for mixture, y in zip(self._mixtures, values.T, strict=True)
        ]
        periods = self.periods_.count + stretch.steps
        later._swings = [one.after(periods, y) for one, y in zip(self._swings, stretch.values.T, strict=True)]
        later.periods_ = self.periods_.through(stretch.rows.index, stretch.skipped)
        return later

    def _paths_from(self, stretch: Stretch, starts: Any, gap: int) -> Iterator[Scenarios]:
        """The paths of the horizon from each of these rising positions in the stretch."""
        current = self
        seen = 0
        for start in starts:
            if start - gap > seen:
                current = current._after(stretch.part(seen, start - gap))
                seen = start - gap
            yield current._paths_over(stretch.part(start, start + self._horizon(), seen))

    def _paths_over(self, stretch: Stretch) -> Scenarios:
        open_periods = stretch.steps - stretch.skipped
        horizon = int(open_periods[-1]) + 1
        rng = np.random.default_rng(self.seed)
        paths = self._drawn_shocks(horizon, rng)
        leads = stretch.skipped + np.arange(horizon)
        periods = self.periods_.count + leads
        X = self._covariates_of(stretch)
        # The size of the shocks is estimated too, which gives the paths Student's tails.
        levels = rng.permutation((np.arange(self.paths) + 0.5) / self.paths)
        for series, (mixture, swings) in enumerate(zip(self._mixtures, self._swings, strict=True)):
            ends = np.cumsum([model.share for model in mixture])[:-1] * self.paths
            parts = np.split(rng.permutation(self.paths), ends.round().astype(int))
            for model, own in zip(mixture, parts, strict=True):
                forecast, loadings = model.ahead(X, periods[0], stretch.skipped)
                errors = paths[own, :, series] @ loadings.T * swings.size_at(periods, leads)
                paths[own, :, series] = forecast + errors * _student_factors(model.freedom, levels[own, None])
            paths[:, swings.zero_at(periods), series] = 0
        paths = np.exp(paths[:, open_periods]) if self.log else paths[:, open_periods]
        return Scenarios(paths[..., 0] if len(self.models_) == 1 else paths)

    def _drawn_shocks(self, horizon: int, rng: np.random.Generator) -> Floats:
        """Shape `(paths, horizon, series)`."""
        count = len(self._shocks)
        root = covariance_root(self._shocks, count)
        if self.errors == "normal":
            return rng.standard_normal((self.paths, horizon, len(root))) @ root
        shocks = rng.choice(self._shocks, (self.paths, horizon))
        is_normal = rng.random((self.paths, horizon)) < NORMAL_SHOCKS / (NORMAL_SHOCKS + count)
        shocks[is_normal] = rng.standard_normal((is_normal.sum(), len(root))) @ root
        return shocks

    def _stretch(self, rows: pd.DataFrame, values: Floats) -> Stretch:
        index, order, skipped = self.periods_.place(rows.index)
        has_holidays = any(schedule.has_holidays for schedule in self.periods_.schedules)
        steps = self.periods_.steps(index) if has_holidays else skipped + np.arange(len(index))
        stretch = Stretch(rows=rows.iloc[order].set_axis(index), values=values[order], steps=steps)
        if self.coordinates_ and not rows.shape[1]:
            raise InputError(
                f"The model was fitted with the covariates {listing(map(repr, self.features_.columns))}. "
                "Give their values in X, with a row for each period."
            )
        _check_covariates(self.features_.select(stretch.rows), values[:, :0], self.fill)
        return stretch

    def _covariates_of(self, stretch: Stretch) -> Floats:
        X = np.empty((len(stretch.rows), 0))
        if self.coordinates_:
            X = self.coordinates_(self.features_.select(stretch.rows))
        if stretch.steps[-1] - stretch.skipped >= len(X):  # a row for each holiday too
            X = X.repeat(np.diff(stretch.steps, append=stretch.steps[-1] + 1), axis=0)
        return X

    def _modelled(self, values: Floats, index: pd.Index) -> Floats:
        if self.log and len(bad := np.argwhere(values <= 0)):
            row, series = bad[0]
            name = f" of {self.target_names_[series]!r}" if self.target_names_ else ""
            raise InputError(
                f"log=True needs positive values, but period {index[row]}{name} is {values[row, series]:g}."
            )
        return np.log(values) if self.log else values

    def _horizon(self) -> int:
        if self.horizon_ is None:
            raise InputError("Say how many periods to forecast, with TimeSeries(horizon=...).")
        return whole_number("horizon", self.horizon_, 1)

    def _season(self) -> int:
        seasonal = tuple(self.seasonal_order or ())
        if len(seasonal) == 4 and self.season not in (None, seasonal[3]):
            raise InputError(f"season is {self.season}, but seasonal_order ends in {seasonal[3]}.")
        season = max(1, seasonal[3]) if len(seasonal) == 4 else self.season
        if season is None:  # an order on its own is the whole model
            season = 1 if self.order and not seasonal else self.periods_.season
        if season == 1 and any(seasonal[:3]):
            raise InputError("seasonal_order needs the number of periods in a season: give season=.")
        return season

    def _check_arguments(self) -> None:
        check_choice("model", self.model, MODELS)
        check_choice("errors", self.errors, ERRORS)
        for name, form, lengths in (("order", "(p, d, q)", (3,)), ("seasonal_order", "(P, D, Q)", (3, 4))):
            if (value := getattr(self, name)) is None:
                continue
            if self.model != "arima":
                raise InputError(f"{name} applies only to model='arima'.")
            is_order = isinstance(value, tuple | list) and len(value) in lengths
            if not is_order or not all(isinstance(lag, Integral) and int(lag) >= 0 for lag in value):
                raise InputError(f"{name} must be whole numbers {form}, not {value!r}.")
        for name in ("horizon", "season"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 1)
        whole_number("paths", self.paths, 1)
        check_switch("log", self.log)
        check_switch("fill", self.fill)
        check_switch("trend", False if self.trend is None else self.trend)
        check_seed(self.seed)


def _student_factors(freedom: int, levels: Floats) -> Floats:
    """Quantiles of a true standard deviation over its estimate. With under 3 degrees, it has no variance."""
    freedom = max(freedom, 3)
    return np.asarray(np.sqrt(freedom / chdtri(freedom, levels)))


def _check_covariates(table: pd.DataFrame, targets: Floats, fill: bool) -> None:
    for name, column in table.items():
        if holds_dates(column):
            raise InputError(f"X has dates in column {name!r}. Make them the index of X and of Y.")
        if column.hasnans and not fill:
            raise InputError(
                f"X has a missing covariate in {first_cell(column, column.isna())}. Fill it in, or pass "
                "fill=True."
            )
        if not holds_numbers(column) or column.nunique() < 2:
            continue
        if (column.to_numpy(np.float64, na_value=np.nan)[:, None] == targets).all(axis=0).any():
            raise InputError(
                f"Column {name!r} of X is the series itself, which is not known ahead. X holds only "
                "covariates: without any, give None, or a table with no columns."
            )
