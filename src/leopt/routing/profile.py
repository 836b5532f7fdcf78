"""A sensor's usual value by time of day, on weekdays and at weekends."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from leopt.core import Floats, Integers

_SMOOTHING = 15  # minutes: a wider kernel has less noise, but blurs the start of the rush hour
_RECENT = pd.Timedelta(hours=3)  # a round figure for the length of a jam
_BORROWED = 0.01  # a coarser mean counts as this many readings, so it matters only where there are none


class Profile:
    """Smoothed means of `values` `(times, sensors)`, which come every `minutes` and may be NaN.

    Where a kind of day has no readings, the other kind stands in, then the sensor's mean, then all sensors'.
    """

    def __init__(self, times: pd.DatetimeIndex, values: Floats, minutes: float) -> None:
        self._bins = round(1440 / max(minutes, 5))
        self._times = times
        self._values = values
        self._totals = self._tally(times, values)
        total = np.nansum(values, axis=0)
        count = np.isfinite(values).sum(axis=0)
        self._overall = np.where(count, total / np.maximum(count, 1), total.sum() / count.sum())
        # A jam that is on now would otherwise pass for usual until now, and seem about to end.
        recent = times > times[-1] - _RECENT
        self._means = self._averaged(self._totals - self._tally(times[recent], values[recent]))

    def at(self, times: pd.DatetimeIndex) -> Floats:
        """Shape `(times, sensors)`."""
        return self._means[self._cells(times)]

    def left_out(self) -> Floats:
        """The profile at its own times, each day's from the other days. It errs as it will on a new day."""
        means = np.empty_like(self._values)
        for rows in pd.Series(self._times.date).groupby(self._times.date).indices.values():
            times = self._times[rows]
            others = self._totals - self._tally(times, self._values[rows])
            means[rows] = self._averaged(others)[self._cells(times)]
        return means

    def _cells(self, times: pd.DatetimeIndex) -> tuple[Integers, Integers]:
        minute = np.asarray(60 * times.hour + times.minute, np.int64)
        return np.asarray(times.day_of_week >= 5, np.int64), minute * self._bins // 1440

    def _tally(self, times: pd.DatetimeIndex, values: Floats) -> Floats:
        """Sums and counts, of shape `(2, kinds of day, bins, sensors)`."""
        totals = np.zeros((2, 2, self._bins, values.shape[1]))
        cells = self._cells(times)
        np.add.at(totals[0], cells, np.nan_to_num(values))
        np.add.at(totals[1], cells, np.isfinite(values).astype(float))
        return gaussian_filter1d(totals, _SMOOTHING * self._bins / 1440, axis=2, mode="wrap")

    def _averaged(self, totals: Floats) -> Floats:
        total, count = totals
        any_day = (total.sum(axis=0) + _BORROWED * self._overall) / (count.sum(axis=0) + _BORROWED)
        return (total + _BORROWED * any_day) / (count + _BORROWED)
