"""A sensor's usual value by time of day, on weekdays and at weekends."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from leopt.core import Floats, Integers, sums

_SMOOTHING = 15  # minutes: a wider kernel has less noise, but blurs the start of the rush hour
_RECENT = pd.Timedelta(hours=3)  # a round figure for the length of a jam
_BORROWED = 0.01  # a coarser mean counts as this many readings, so it matters only where there are none
_BLOCK = 32  # sensors that are tallied by day at once, which limits the memory


class Profile:
    """Smoothed means of `values` `(times, sensors)`, which come every `minutes` and may be NaN.

    Where a kind of day has no readings, the other kind stands in, then the sensor's mean, then all sensors'.
    """

    def __init__(
        self, times: pd.DatetimeIndex, values: Floats, minutes: float, smoothing: float = _SMOOTHING
    ) -> None:
        self._bins = round(1440 / max(minutes, 5))
        self._smoothing = smoothing
        self._days, self._kinds, self._slots = self._calendar(times)
        self._values = values
        total = np.nansum(values, axis=0)
        count = np.isfinite(values).sum(axis=0)
        self._overall = np.where(count, total / np.maximum(count, 1), total.sum() / count.sum())
        # A jam that is on now would otherwise pass for usual until now, and seem about to end.
        older = times.searchsorted(times[-1] - _RECENT, side="right")
        totals = self._tally(self._kinds[:older], 2, values[:older])
        self._means = _averaged(totals, totals.sum(axis=1, keepdims=True), self._overall)

    def at(self, times: pd.DatetimeIndex) -> Floats:
        """Shape `(times, sensors)`."""
        _, kinds, slots = self._calendar(times)
        return self._means[kinds, slots]

    def left_out(self) -> Floats:
        """The profile at its own times, each day's from the other days. It errs as it will on a new day."""
        _, first, days = np.unique(self._days, return_index=True, return_inverse=True)
        kinds = self._kinds[first]
        means = np.empty_like(self._values)
        for start in range(0, means.shape[1], _BLOCK):
            block = slice(start, start + _BLOCK)
            own = self._tally(days, len(first), self._values[:, block])
            totals = np.stack([own[:, kinds == kind].sum(axis=1) for kind in (0, 1)], axis=1)
            any_day = totals.sum(axis=1, keepdims=True) - own
            others = _averaged(totals[:, kinds] - own, any_day, self._overall[block])
            means[:, block] = others[days, self._slots]
        return means

    def _calendar(self, times: pd.DatetimeIndex) -> tuple[Integers, Integers, Integers]:
        """By the local clock: the day, 1 at weekends and else 0, and the bin of the time of day."""
        clock = times.tz_localize(None).to_numpy().astype("datetime64[m]")
        days, minute = np.divmod(clock.astype(np.int64), 1440)
        is_weekend = ~np.is_busday(days.astype("datetime64[D]"))
        return days, is_weekend.astype(np.int64), minute * self._bins // 1440

    def _tally(self, groups: Integers, count: int, values: Floats) -> Floats:
        """Smoothed sums and counts of the first rows, of shape `(2, groups, bins, sensors)`."""
        cells = groups * self._bins + self._slots[: len(groups)]
        seen = np.isfinite(values)
        terms = (np.where(seen, values, 0), seen.astype(float))
        totals = np.stack([sums(cells, term.T, count * self._bins).T for term in terms])
        totals = totals.reshape(2, count, self._bins, -1)
        return gaussian_filter1d(totals, self._smoothing * self._bins / 1440, axis=2, mode="wrap")


def _averaged(same_kind: Floats, any_day: Floats, overall: Floats) -> Floats:
    """The first two each hold sums and counts."""
    coarser = (any_day[0] + _BORROWED * overall) / (any_day[1] + _BORROWED)
    return (same_kind[0] + _BORROWED * coarser) / (same_kind[1] + _BORROWED)
