"""How many periods lie between two times of a history that may have gaps."""

import numpy as np
import pandas as pd

from leopt.core import Floats, Integers
from leopt.data.times import starts_of
from leopt.formats.tables.zones import local_clock

_DAY = 86_400.0
_WEEK = 7 * _DAY


class Spacing:
    """The usual step between rising `times`. A day or hour of the week that they lack is no period."""

    def __init__(self, times: pd.Index) -> None:
        self._is_dated = isinstance(times, pd.DatetimeIndex | pd.PeriodIndex)
        clock = self._clock(times)
        steps = np.diff(clock)
        usual = np.quantile(steps[steps > 0], 0.25, method="lower")  # most steps may be gaps
        self._step = float(steps[np.abs(steps / usual - 1) < 0.25].mean())  # months differ in length
        self._is_open = np.ones(1, bool)
        if self._is_dated and usual <= _DAY and _WEEK % usual == 0 and np.ptp(clock) >= 2 * _WEEK:
            self._step = float(usual)
            self._is_open = np.zeros(round(_WEEK / usual), bool)
            self._is_open[self._slots(clock)] = True

    def steps(self, times: pd.Index) -> Integers:
        """The periods from each of these rising times to the next, which is at least one."""
        clock = self._clock(times)
        ticks = np.cumsum([self._slots(clock)[0], *np.rint(np.diff(clock) / self._step)]).astype(np.int64)
        weeks, slots = np.divmod(ticks, len(self._is_open))
        return np.maximum(np.diff(weeks * self._is_open.sum() + self._is_open.cumsum()[slots]), 1)

    def _clock(self, times: pd.Index) -> Floats:
        """Numbers as they are, and dates as seconds on the local clock."""
        if not self._is_dated:
            return np.asarray(times, dtype=float)
        local = local_clock(starts_of(times))
        return np.asarray((local - pd.Timestamp(0)) / pd.Timedelta(seconds=1))

    def _slots(self, clock: Floats) -> Integers:
        return (clock // self._step).astype(np.int64) % len(self._is_open)
