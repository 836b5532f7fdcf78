"""Whole paths of the coming periods, from a series' own past."""

from collections.abc import Iterator
from copy import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.core import Block, Booleans, Floats, InputError, Layout, Scenarios, listing
from leopt.core.arguments import check_choice, check_seed, check_switch, whole_number
from leopt.data.containers import as_pandas
from leopt.data.history import History
from leopt.data.join import check_same_rows
from leopt.data.periods import Periods, in_time_order
from leopt.data.targets import as_targets, named_table
from leopt.data.times import starts_of
from leopt.forecast.base import Tags, require_fit
from leopt.forecast.local_weights.coordinates import Coordinates
from leopt.forecast.tabular import TabularForecaster
from leopt.forecast.time_series.joint_model import JointModel
from leopt.forecast.time_series.specification import Specification
from leopt.forecast.time_series.stretch import Stretch, check_covariates
from leopt.forecast.time_series.swings import always_zero

ERRORS = ("bootstrap", "normal")
MIN_PERIODS = 10  # a round figure: fewer leave next to no residuals once a model is estimated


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

    @property
    def chosen_(self) -> list[str]:
        return self._model.names

    @property
    def residuals_(self) -> Floats:
        return self._model.residuals

    def past_errors(self) -> Floats:
        return self.residuals_

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        self._check_arguments()
        specification = Specification(
            model=self.model,
            order=self.order,
            seasonal_order=self.seasonal_order,
            season=self.season,
            trend=self.trend,
        )
        if None not in (self.horizon, history.horizon) and self.horizon != history.horizon:
            raise InputError(f"horizon is {self.horizon!r}, but the problem spans {history.horizon} periods.")
        self._problem_horizon = history.horizon
        targets = history.outcomes
        index, order = in_time_order(table.index)
        table = table.iloc[order]
        targets = targets[order]
        check_covariates(table, targets, self.fill)
        if len(index) < MIN_PERIODS:
            raise InputError(f"A time series needs {MIN_PERIODS} periods, but Y has {len(index)}.")
        self.periods_ = Periods.of(index)
        self.coordinates_ = Coordinates(None, table, targets) if table.shape[1] else None
        X = self.coordinates_.training if self.coordinates_ else np.empty((len(table), 0))
        self.opening_ = targets[:MIN_PERIODS]
        season = specification.season_or(self.periods_.season)
        self._model = JointModel(
            specification,
            season,
            values=self.periods_.filled(index, self._modelled(targets, index)),
            X=self.periods_.filled(index, X),
            zeros=self._zeros(targets, index, season),
        )

    def _zeros(self, targets: Floats, index: pd.Index, season: int) -> list[Booleans]:
        """For each series, the places of a cycle at which it was always zero."""
        cycles = [season if season > 1 else self.periods_.season]
        starts = starts_of(index)
        if starts.dtype.kind == "M" and starts[1] - starts[0] < pd.Timedelta(days=1):
            cycles.append(7 * cycles[0])  # a shop that closes at night may close on Sundays too
        return [always_zero(own, cycles) for own in self.periods_.filled(index, targets).T]

    def resampled(self, rng: np.random.Generator) -> Self:
        """A copy fitted to a history that this model generates, to show the error of its estimates.

        Its forecasts depart from this model's as they depart from the true ones of the generated history.
        """
        other = copy(self)
        other._model = self._model.resampled(rng)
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
        series = Layout([Block("Y", (len(self.chosen_),), (tuple(names),) if names else None)])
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
        later._model = self._model.after(values, self._covariates_of(stretch), stretch.skipped)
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
        rng = np.random.default_rng(self.seed)
        paths = self._model.paths(self._covariates_of(stretch), stretch.skipped, self.paths, self.errors, rng)
        paths = np.exp(paths[:, open_periods]) if self.log else paths[:, open_periods]
        return Scenarios(paths[..., 0] if len(self.chosen_) == 1 else paths)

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
        check_covariates(self.features_.select(stretch.rows), values[:, :0], self.fill)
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

    def _check_arguments(self) -> None:
        """Those that are no part of the `Specification`."""
        check_choice("errors", self.errors, ERRORS)
        if self.horizon is not None:
            whole_number("horizon", self.horizon, 1)
        whole_number("paths", self.paths, 1)
        check_switch("log", self.log)
        check_switch("fill", self.fill)
        check_seed(self.seed)
