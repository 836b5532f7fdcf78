"""The rows that a long table lacks: whether they are zeros, on which dates, and with what features."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc, betaln

from leopt.core import Booleans, Floats, Hint, InputError, Integers, Option, listing
from leopt.data.columns import column
from leopt.data.features import is_numeric

MISSING = ("unobserved", "zero")
# Round figures, chosen so that a table is refused only in a plain case.
LEVEL = 0.01  # the chance of refusing a table whose gaps are no zeros, for each of the two signs
LAPSES = 0.3  # the share of rows that a table may lack for other reasons, such as outages
LAUNCH_LEVEL = 0.001  # the chance of taking a series' first zeros for the time before its launch
MAX_ADDED_DATES = 100  # for each date that the table has; beyond it, the times follow no calendar


def refuse_lost_zeros(
    table: pd.DataFrame, keys: Sequence[Hashable], period: Integers, values: Floats, seen: Booleans
) -> None:
    """Refuse a table that has gaps and no zero, though its series look as if they often are zero.

    One sign is that gaps are too frequent to be lapses. The other is that the series with gaps are counts
    with so many ones that zeros are due. Chao's estimate from the ones and twos says how many.
    """
    positive = np.flatnonzero(((values > 0) | ~seen).all(axis=0))
    rows_of_date = np.bincount(period)
    if not len(positive) or rows_of_date.min() == rows_of_date.max() > 1:  # the latter is a full grid
        return
    columns = pd.DataFrame({i: column(table, key, "keys").array for i, key in enumerate(keys)})
    series = columns.groupby(list(columns), sort=False, observed=True, dropna=False).ngroup().to_numpy()
    order = np.lexsort((period, series))
    precedes_gap = (np.diff(period[order]) > 1) & (np.diff(series[order]) == 0)
    rows = np.bincount(series)
    gaps = np.bincount(series[order[:-1][precedes_gap]], minlength=len(rows))
    if not gaps.any():
        return
    counts = np.where(seen, values, 0)[gaps[series] > 0][:, positive]
    ones = (counts == 1).sum(axis=0)
    twos = (counts == 2).sum(axis=0)
    zeros_due = ones * (ones - 1) / (2 * (twos + 1)) * (counts == counts.round()).all(axis=0)
    # Each series is tested alone, and all of them together.
    chances = bdtrc(np.append(gaps, gaps.sum()) - 1, np.append(rows - 1, (rows - 1).sum()), LAPSES)
    is_sporadic = chances[-1] < LEVEL / 2 or chances[:-1].min() < LEVEL / (2 * len(rows))
    if is_sporadic or np.exp(-min(zeros_due.max(), gaps.sum())) < LEVEL:
        worst = columns.iloc[np.argmax(series == gaps.argmax())]
        name = listing(f"{key} {value}" for key, value in zip(keys, worst, strict=True))
        raise InputError(
            f"The table seems to have left out its zeros: Y has none, and {name} skips dates "
            f"{gaps.max():,} times. Without them, forecasts would be too high.",
            hint=Hint(
                "Say what an absent row means, with ",
                Option("missing", "zero"),
                " or ",
                Option("missing", "unobserved"),
                ".",
            ),
        )


def before_launch(is_present: Booleans) -> Booleans:
    """The cells `(dates, series)` before a series' first row, unless its own gaps make so many zeros likely.

    They do if it has as long a gap, or by the beta-binomial chance of such a run at its rate of gaps.
    """
    dates = np.arange(len(is_present))[:, None]
    first = is_present.argmax(axis=0)
    latest = np.maximum.accumulate(np.where(is_present, dates, 0))
    longest_gap = np.where((first < dates) & (dates < latest[-1]), dates - latest, 0).max(axis=0)
    rows = np.maximum(is_present.sum(axis=0), 1)
    zeros = latest[-1] - first + 1 - rows
    chance = np.exp(betaln(zeros + 1 + first, rows) - betaln(zeros + 1, rows))
    return np.asarray((dates < first) & (first > longest_gap) & (chance < LAUNCH_LEVEL))


def on_skipped_dates(values: pd.Series, dates: pd.Index, is_present: Booleans) -> pd.Series | None:
    """A feature on the grid `(dates, series)`, with the values that the calendar gives on dates with no row.

    It is None unless the present rows show the feature to follow from the series and the date.
    """
    count, width = is_present.shape
    present = is_present.ravel()
    is_listed = is_present.any(axis=1)
    is_skipped = ~is_listed.repeat(width)
    series = np.tile(np.arange(width), count)
    try:
        codes = pd.factorize(values)[0]
    except TypeError:  # cells such as lists
        return None
    if _sources(codes, series, present, is_skipped & np.tile(is_present.any(axis=0), count)) is not None:
        return values
    if values.dtype == dates.dtype and (values.array == dates.repeat(width))[present].all():
        return pd.Series(dates.repeat(width), values.index)
    for part in _calendar_parts(dates):
        levels = pd.factorize(part)[0]
        if 2 * len(np.unique(levels[is_listed])) <= is_listed.sum():  # any column fits levels seen once
            for groups in levels.repeat(width), levels.repeat(width) * width + series:
                if (sources := _sources(codes, groups, present, is_skipped)) is not None:
                    return values.iloc[sources].set_axis(values.index)
        if is_numeric(values.dtype) and (line := _line(values, part.repeat(width), present)) is not None:
            return values.astype(np.float64).mask(is_skipped, line)
    return None


def _calendar_parts(dates: pd.Index) -> Iterator[Floats]:
    if not isinstance(dates, pd.DatetimeIndex):
        yield dates.to_numpy(np.float64)
        return
    clock = dates.tz_localize(None)
    days = (clock - clock[0].normalize()) / pd.Timedelta(days=1)
    cycles = (
        clock.day_of_week,
        clock.hour,
        clock.month,
        clock.day,
        clock.isocalendar().week,
        clock.day_of_year,
    )
    for part in *cycles, 12 * clock.year + clock.month, days // 1, days:
        yield part.to_numpy(np.float64)


def _sources(codes: Integers, groups: Integers, present: Booleans, wanted: Booleans) -> Integers | None:
    """Each cell, or for a `wanted` one a present cell of its group. None unless each group has one code."""
    member = np.full(groups.max() + 1, -1)
    member[groups[present]] = np.flatnonzero(present)
    sources = member[groups]
    if (sources[wanted] < 0).any() or (codes != codes[sources])[present].any():
        return None
    return np.where(wanted, sources, np.arange(len(codes)))


def _line(values: pd.Series, part: Floats, present: Booleans) -> Floats | None:
    """The values in every cell, if the present ones lie on a line in `part`, as a count of days does."""
    numbers = values.to_numpy(np.float64, na_value=np.nan)[present]
    if len(np.unique(part[present])) <= 3 or not np.isfinite(numbers).all():  # few points do by chance
        return None
    line = np.polynomial.Polynomial.fit(part[present], numbers, 1)(part)
    return np.asarray(line) if abs(line[present] - numbers).max() <= 1e-9 * np.ptp(numbers) else None


def with_skipped_dates(dates: pd.Index) -> pd.Index:
    """Rising dates or numbers, with those that their spacing skips.

    A weekday or a time of day that never occurs is taken as closed. Uneven dates stay as they are.
    """
    if len(dates) < 2:
        return dates
    if not isinstance(dates, pd.DatetimeIndex):
        return dates.union(pd.Index(_evenly(dates.to_numpy()))).rename(dates.name)
    local = dates.tz_localize(None)
    months = (12 * local.year + local.month).to_numpy()
    if np.diff(months).min() > 0 and (local.is_month_end.all() or local.day.nunique() == 1):
        every = pd.DatetimeIndex(
            [local[0] + pd.DateOffset(months=int(n)) for n in _evenly(months - months[0])]
        )
        every = every + pd.offsets.MonthEnd(0) if local.is_month_end.all() else every
    else:
        every = pd.DatetimeIndex(_evenly(local.unique().sort_values().to_numpy()))
        is_open = (every - every.normalize()).isin(local - local.normalize())
        every = every[is_open & every.day_of_week.isin(local.day_of_week)]
    added = every.difference(local).tz_localize(dates.tz, ambiguous="NaT", nonexistent="NaT").dropna()
    return dates.union(added.as_unit(dates.unit)).rename(dates.name)


def _evenly(points: np.ndarray) -> np.ndarray:
    """All the points at the least step of these, if they all lie on it."""
    step = np.diff(points).min()
    steps = (points - points[0]) / step
    if not np.array_equal(steps, steps.round()) or steps[-1] > MAX_ADDED_DATES * len(points):
        return points
    return points[0] + step * np.arange(int(steps[-1]) + 1)


class Donors:
    """For each cell of a grid `(dates, series)` of row positions, with -1 where absent, a row to copy.

    A column that a date's series share comes from the date. Any other comes from the series' latest row, or
    its first. A missing value would tell a regression which rows were absent.
    """

    def __init__(self, rows: Integers) -> None:
        self._rows = rows
        self._is_present = rows >= 0
        self._of_date = rows.max(axis=1, keepdims=True)
        first = self._is_present.argmax(axis=0)
        latest = np.maximum.accumulate(np.where(self._is_present, np.arange(len(rows))[:, None], first))
        self.in_series: Integers = np.take_along_axis(rows, latest, axis=0).clip(min=0).ravel()
        in_date = np.where(self._is_present, rows, self._of_date).ravel()
        self._in_date = np.where(in_date >= 0, in_date, self.in_series)

    def is_shared(self, values: pd.Series) -> bool:
        """Whether the rows of each date agree."""
        try:
            codes = values.array.factorize()[0]
        except TypeError:  # cells such as lists
            return False
        return bool((codes[self._rows] == codes[self._of_date])[self._is_present].all())

    def filled(self, table: Any, index: pd.Index, without: Collection[Hashable] = ()) -> Any:
        """A Series or DataFrame over the present rows, with a row for each cell.

        The caller sets the columns `without` itself.
        """
        if isinstance(table, pd.Series):
            return table.iloc[self._in_date if self.is_shared(table) else self.in_series].set_axis(index)
        filled = table.take(self.in_series).set_axis(index)
        for name, values in table.items():
            if name not in without and self.is_shared(values):
                filled[name] = values.take(self._in_date).set_axis(index)
        return filled
