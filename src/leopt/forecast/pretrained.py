"""A forecaster that was trained on other people's series, and checked on the user's."""

import os
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from leopt.core import Floats, Hint, InputError, Integers, Option, Scenarios, listing
from leopt.core.arguments import whole_number
from leopt.data.appending import require_later
from leopt.data.columns import has_column, positions_by
from leopt.data.features import holds_numbers, label_text
from leopt.data.history import History
from leopt.data.periods import joined
from leopt.data.times import are_dates
from leopt.forecast.base import Forecaster, Tags, origins, require_fit
from leopt.forecast.chronos_model import BATCH, ChronosModel, Task, chronos_model
from leopt.forecast.copula import shuffled_levels
from leopt.forecast.delegation import handed_history
from leopt.forecast.quantiles import SCENARIOS, QuantileFunction, Record, Support
from leopt.forecast.spacing import Spacing

# Round figures that bound the time of a fit. None was tuned.
TRIAL_SERIES = 1000  # over all the trials; a covariate takes as long as a series
FEWEST_TRIALS = 12
MOST_TRIALS = 100
SHORTEST_CONTEXT = 8  # observed periods before a trial, since forecasts from fewer are unlike the real one


class _Panel(NamedTuple):
    """A row for every period, with NaN where nothing is known."""

    outcomes: Floats
    """Shape `(periods, entries)`."""
    covariates: Floats
    """Shape `(periods, series, covariates)`. A wide table's entries share one series."""

    def followed_by(self, later: "_Panel") -> "_Panel":
        return _Panel(*map(np.concatenate, zip(self, later, strict=True)))

    def cut(self, start: int, stop: int) -> "_Panel":
        """These periods. Those outside it are blank."""
        rows = np.arange(start, stop)
        is_inside = (rows >= 0) & (rows < len(self.outcomes))
        return _Panel(*(_placed(part[rows[is_inside]], is_inside, len(rows)) for part in self))


class _Calibration(NamedTuple):
    """What the trials showed. Its entries are those of each lead in turn."""

    function: QuantileFunction
    leads: int


class Pretrained(Forecaster):
    """Chronos-2 or Chronos-Bolt, which forecast each series of a dated history from its latest values.

    The model is not trained on your data. `fit` forecasts the history from its latest dates, and treats the
    results as `GivenForecast` treats past quantiles, lead by lead. The history may have gaps. Chronos-2 also
    reads the numbers and categories of `X` that change over time, and Chronos-Bolt reads none. The values
    of `controls` are tried one by one.

    It needs `pip install "leopt[pretrained]"`. Only safetensors weights are loaded, and no code from the hub
    is run. A pickle holds the model's name, but not its weights.

    Args:
        model: A name on the Hugging Face hub, which the first `fit` downloads, or a folder.
        context: How many of the latest periods a forecast sees.
        trials: From how many dates the history is forecast. By default it is 100, or down to 12 where there
            are many series or covariates.

    Attributes:
        covariates_: The columns that are read. New rows need no others.

    Raises:
        InputError: If the model cannot be loaded, the history has no dates, or a series has no value among
            the latest `context` periods. A `Prescriber` also refuses row weights with it.
        ImportError: In `fit`, without the `pretrained` extra.
    """

    tags = Tags(
        takes_history=True,
        follows_outcomes=True,
        reads_every_column=False,
        why_no_controls="Pretrained forecasts only the dates after its history.",
    )

    def __init__(
        self,
        model: str | os.PathLike[str] = "amazon/chronos-2",
        *,
        context: int = 512,
        trials: int | None = None,
    ) -> None:
        self.model = model
        self.context = context
        self.trials = trials

    @property
    def _model(self) -> ChronosModel:
        return chronos_model(os.path.expanduser(self.model))

    def describe(self) -> str:
        return f"Forecasts a range of outcomes from the latest ones, by the pretrained model {self.model}."

    def fit(self, X: Any, Y: Any = None) -> Self:
        """Load the model, and try it on the history.

        Args:
            X: A `History`, or covariates with dates as their index, or None.
            Y: Targets with dates as their index, unless `X` is a `History`.

        Returns:
            The forecaster itself.

        Raises:
            InputError: If the model cannot be loaded, or the rows lack dates or repeat one.
        """
        self.__dict__.pop("covariates_", None)  # a fit that fails leaves nothing half fitted in use
        whole_number("context", self.context, 1)
        if self.trials is not None:
            whole_number("trials", self.trials, 0)
        if not isinstance(self.model, str | os.PathLike):
            raise InputError(f"model must be a name or a folder, but it is a {type(self.model).__name__}.")
        history = handed_history(X, Y) or History.of(X, Y)
        history = history.for_model(None).learnable()
        _require_dates(history)
        self._latest = history.take(np.array([len(history) - 1]))
        self._spacing = Spacing(history.labels)
        varying = _varying_columns(history)
        self._columns = varying if self._model.reads_covariates else []
        self._unread = [name for name in varying if name not in self._columns]
        self._categories = history.schema.categories
        numbers = np.cumsum([0, *self._spacing.steps(history.labels)])
        self._fitted = self._panel(history, numbers)
        self._seen = self._fitted
        self._support = Support.of(self._fitted.outcomes)
        self._calibration = self._tried(history.horizon or 1)
        self._longer: dict[int, _Calibration] = {}
        self.covariates_ = self._columns
        return self

    def notes(self) -> list[str]:
        require_fit(self, "covariates_")
        function = self._calibration.function
        notes = function.notes(self._latest.entry_names * self._calibration.leads)
        if np.isnan(function.scores).all():
            notes.append("No trial forecast was made, so tails are normal and entries are independent.")
        if self._unread:
            notes.append(f"Chronos-Bolt reads no features, such as {listing(self._unread)}. Chronos-2 does.")
        return notes

    def check(self, X: pd.DataFrame) -> list[str]:
        lead = int(self._leads(self._coming(X)).max(initial=0)) + 1
        if lead <= self._model.reach:
            return []
        return [f"X reaches {lead:,} periods ahead, but the model was trained for {self._model.reach:,}."]

    def append(self, X: Any, Y: Any = None) -> Self:
        """A copy whose forecasts start from these later rows. The trials are not repeated.

        Args:
            X: Their covariates, or a `History`, or None.
            Y: Their targets with dates as their index, unless `X` is a `History`.

        Returns:
            The copy.

        Raises:
            InputError: If their dates do not come after the history's.
        """
        later = self._later(X, Y)
        twin = copy(self)
        if len(later):
            seen = self._seen.followed_by(self._panel(later, self._leads(later)))
            twin._seen = _Panel(*(part[-self.context :] for part in seen))
            twin._latest = later.take(np.array([len(later) - 1]))
        return twin

    def distribution(self, x: Any = None) -> Scenarios:
        """The forecast for one coming date, at its own lead.

        Args:
            x: That date's row, or its rows of a long table. Without a date, it is the next period.

        Returns:
            Scenarios with a column for each entry.

        Raises:
            InputError: If `x` has several dates, lacks a covariate, or lies too far after the history.
        """
        coming = self._coming(x)
        if len(coming) != 1:
            raise InputError(
                f"x must be one date, but it has {len(coming):,}. For many, use distributions(X)."
            )
        return next(self.distributions(coming))

    def distributions(self, X: Any) -> Iterator[Scenarios]:
        """The scenarios of each coming date, at its own lead."""
        coming = self._coming(X)
        leads = self._leads(coming)
        quantiles = np.empty((len(leads), self._seen.outcomes.shape[1], len(self._model.levels)))
        repeat = pd.Series(leads).groupby(leads).cumcount().to_numpy()
        for _, rows in positions_by(repeat):  # a date may come again with other covariates
            quantiles[rows] = self._forecast(coming.take(rows), leads[rows])
        return (self._scenarios(quantiles[[row]], leads[[row]]) for row in range(len(leads)))

    def paths(self, X: Any) -> Scenarios:
        """The joint scenarios of all the coming dates, one date after another."""
        coming = self._coming(X)
        leads = self._leads(coming)
        return self._scenarios(self._forecast(coming, leads), leads)

    def rolling(self, X: Any, Y: Any, step: int, gap: int = 0) -> Iterator[Scenarios]:
        """As `Forecaster.rolling`. Forecasts that look equally far ahead are made in batches."""
        later = self._later(X, Y)
        numbers = self._leads(later)
        panel = self._seen.followed_by(self._panel(later, numbers))
        numbers = numbers + len(self._seen.outcomes)
        origin = len(self._seen.outcomes)
        pending = []
        for past, coming in origins(later.moment, step, gap):
            origin = numbers[past[-1]] + 1 if len(past) else origin
            leads = numbers[coming] - origin
            pending.append((origin, leads))
        size = max(BATCH // panel.outcomes.shape[1], 1)
        for start in range(0, len(pending), size):
            batch = pending[start : start + size]
            found: dict[int, Floats] = {}
            for _, own in positions_by(np.array([leads[-1] for _, leads in batch])):
                windows = [self._window(panel, *batch[place]) for place in own]
                found.update(zip(own.tolist(), self._required(windows), strict=True))
            yield from (self._scenarios(found[place][leads], leads) for place, (_, leads) in enumerate(batch))

    # Reading rows.

    def _later(self, X: Any, Y: Any) -> History:
        require_fit(self, "covariates_")
        later = self._latest.later(X, Y).requiring_targets().in_time_order()
        _require_dates(later)
        return later

    def _coming(self, X: Any) -> History:
        require_fit(self, "covariates_")
        if isinstance(X, pd.DataFrame) and self._latest.is_long and not has_column(X, self._latest.time):
            X = X.rename_axis(self._latest.time) if are_dates(X.index) else X
        return self._latest.later(X)

    def _leads(self, rows: History) -> Integers:
        """The periods between the latest date and each decision. Rows without dates are the next ones."""
        if rows.times is None or not len(rows):
            return np.arange(len(rows))
        require_later(self._latest, rows)
        date, dates = pd.factorize(rows.labels, sort=True)
        leads = self._spacing.steps(joined(self._latest.labels, dates)).cumsum() - 1
        if leads[-1] >= max(self.context, self._model.reach):
            raise InputError(
                f"{label_text(dates[-1])} is {leads[-1] + 1:,} periods after the history, which ends at "
                f"{label_text(self._latest.labels[-1])}. That is too far for the model.",
                hint="Append the rows between them, or fit again.",
            )
        return np.asarray(leads[date])

    def _panel(self, rows: History, numbers: Integers) -> _Panel:
        """The decisions, placed at these periods."""
        if missing := [name for name in self._columns if name not in rows.features.columns]:
            raise InputError(
                f"X has no column {listing(map(repr, missing))}, which the forecaster was fitted on."
            )
        covariates = np.empty((len(rows.X), len(self._columns)))
        for place, name in enumerate(self._columns):
            covariates[:, place] = self._numbers(rows.features[name])
        covariates[rows.positions < 0] = np.nan  # what stands in an absent row is another's
        if rows.Y is None:
            outcomes = np.full((len(rows), self._seen.outcomes.shape[1]), np.nan)
        else:
            outcomes = rows.outcomes_or_nan
        by_date = covariates.reshape(len(rows), rows.width, len(self._columns))
        return _Panel(*(_placed(part, numbers, int(numbers.max()) + 1) for part in (outcomes, by_date)))

    def _numbers(self, column: pd.Series) -> Floats:
        if column.name in self._categories:
            codes = self._categories[column.name].get_indexer(column.astype(object))
            return np.where(codes < 0, np.nan, codes)
        if not holds_numbers(column) and column.notna().any():
            raise InputError(f"The column {column.name!r} held numbers in the history, but now it does not.")
        numbers = column.astype("Float64").to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    # Forecasting.

    def _window(self, panel: _Panel, origin: int, leads: Integers) -> _Panel:
        """What a forecast from the period `origin` knows: past outcomes, and the covariates of its dates."""
        window = panel.cut(origin - self.context, origin + int(leads.max()) + 1)
        is_between = ~np.isin(np.arange(leads.max() + 1), leads)
        window.covariates[self.context :][is_between] = np.nan
        return window._replace(outcomes=window.outcomes[: self.context])

    def _forecast(self, coming: History, leads: Integers) -> Floats:
        """The quantiles `(decisions, entries, levels)` of distinct coming dates."""
        panel = self._seen.followed_by(self._panel(coming, leads))
        return self._required([self._window(panel, len(self._seen.outcomes), leads)])[0][leads]

    def _required(self, windows: Sequence[_Panel]) -> Floats:
        """As `_quantiles`, where every entry must have a forecast."""
        for window in windows:
            if (is_blank := np.isnan(window.outcomes).all(axis=0)).any():
                raise InputError(
                    f"{listing(np.array(self._latest.entry_names)[is_blank])} has no observed value in the "
                    f"latest {self.context:,} periods, so Pretrained has nothing to continue.",
                    hint="Raise context, or use AutoForecast.",
                )
        return self._quantiles(windows, 1)

    def _quantiles(self, windows: Sequence[_Panel], least: int) -> Floats:
        """Shape `(windows, leads, entries, levels)`, with NaN for an entry with under `least` past values."""
        _, width, _ = windows[0].covariates.shape
        leads = len(windows[0].covariates) - self.context
        is_seen = ~np.isnan([window.outcomes for window in windows])
        is_usable = is_seen.sum(axis=1) >= least
        first = int(is_seen.any(axis=(0, 2)).argmax())  # blank periods before it would only take time
        tasks = [
            Task(
                past=windows[at].outcomes[first:, entry],
                covariates=windows[at].covariates[first:, entry % width],
            )
            for at, entry in np.argwhere(is_usable)
        ]
        quantiles = np.full((*is_usable.shape, leads, len(self._model.levels)), np.nan)
        if tasks:
            is_category = np.array([name in self._categories for name in self._columns])
            quantiles[is_usable] = self._model.quantiles(tasks, leads, is_category)
        quantiles = quantiles.transpose(0, 2, 1, 3)
        return np.where(self._support.is_count[:, None], quantiles.round(), quantiles)

    def _tried(self, leads: int) -> _Calibration:
        """Forecast the history from its latest dates, as the coming ones will be."""
        panel = self._fitted
        entries = panel.outcomes.shape[1]
        count = self.trials
        if count is None:
            series = entries * (1 + len(self._columns))
            count = int(np.clip(TRIAL_SERIES // series, FEWEST_TRIALS, MOST_TRIALS))
        observed = np.flatnonzero(~np.isnan(panel.outcomes).all(axis=1))[SHORTEST_CONTEXT:]
        possible = observed[observed + leads <= len(panel.outcomes)]
        stride = int(np.clip(len(possible) // max(count, 1), 1, leads))  # overlapping trials say less
        starts = possible[::-stride][:count][::-1]
        quantiles = np.empty((0, leads * entries, len(self._model.levels)))
        if len(starts):
            windows = [self._window(panel, start, np.arange(leads)) for start in starts]
            found = self._quantiles(windows, min(SHORTEST_CONTEXT, self.context))
            quantiles = found.reshape(len(starts), *quantiles.shape[1:])
        outcomes = panel.outcomes[starts[:, None] + np.arange(leads)].reshape(quantiles.shape[:2])
        record = Record(quantiles=quantiles, outcomes=outcomes, weights=np.ones(outcomes.shape))
        family_size = self._latest.width if self._latest.is_long else entries
        families = np.arange(leads * entries) // family_size
        support = Support(*(np.tile(one, leads) for one in self._support))
        function = QuantileFunction(self._model.levels, record, families, support)
        return _Calibration(function=function, leads=leads)

    def _scenarios(self, quantiles: Floats, leads: Integers) -> Scenarios:
        """The joint ones of these dates. A lone date beyond the trials is shaped like their last lead."""
        calibration = self._calibration
        reach = int(leads.max()) + 1
        if len(leads) > 1 and reach > calibration.leads:
            if reach not in self._longer:
                self._longer[reach] = self._tried(reach)
            calibration = self._longer[reach]
        count = quantiles.shape[1]
        entries = (np.minimum(leads, calibration.leads - 1)[:, None] * count + np.arange(count)).ravel()
        values = calibration.function.values(quantiles.reshape(len(entries), -1), entries)
        levels = shuffled_levels(calibration.function.scores[:, entries], SCENARIOS)
        names = self._latest.outcome_names if len(leads) == 1 else None
        return Scenarios(np.take_along_axis(values, levels, axis=0), columns=names)


def _require_dates(history: History) -> None:
    if history.times is None:
        raise InputError(
            "Pretrained continues series through time, but these rows have no dates.",
            hint=Hint("Give them an index of dates, or name their column with ", Option("time"), "."),
        )
    if not history.labels.is_unique:
        date = history.labels[history.labels.duplicated()][0]
        raise InputError(
            f"Pretrained needs one row for each series and date, but {label_text(date)} has several.",
            hint=Hint("Sum them, or name the columns that tell them apart with ", Option("keys"), "."),
        )


def _varying_columns(history: History) -> list[Hashable]:
    """The numbers and categories that change over time. A series is forecast alone, so no others matter."""
    names = []
    for name, column in history.features.items():
        if holds_numbers(column) or name in history.schema.categories:
            codes = pd.factorize(column)[0].reshape(-1, history.width)
            if (codes != codes[0]).any():
                names.append(name)
    return names


def _placed(values: Floats, rows: Any, count: int) -> Floats:
    """`values` at these of `count` rows, and NaN in the others."""
    placed = np.full((count, *values.shape[1:]), np.nan)
    placed[rows] = values
    return placed
