"""Sensors' speeds on a regular grid of times."""

import re
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, listing
from leopt.core.arguments import check_choice
from leopt.core.errors import Hint, Option
from leopt.routing.network import KILOMETRES, checked_table, key

KM_AN_HOUR = {"km/h": 1.0, "mph": KILOMETRES["mi"], "m/s": 3.6}
CRAWL = 1.0  # km/h: no edge is slower, so every trip ends
MINUTE = pd.Timedelta(minutes=1)
_MAX_READINGS = 30_000_000  # about 3 GB
_FASTEST = 100_000  # in any unit: only a faulty value is larger
_VAGUE = re.compile(r"\s*\d\d?([./-]\d|(:[\d:.]+)?\s*([ap]m)?\s*$)", re.IGNORECASE)


def moment(given: Any) -> pd.Timestamp:
    """Raises ValueError where pandas would guess: today's date for 08:30, or the month of 07/03/2024."""
    is_vague = isinstance(given, Number) or (isinstance(given, str) and _VAGUE.match(given))
    time = pd.NaT if is_vague else pd.Timestamp(given)
    if time is pd.NaT:
        raise ValueError("write it as 2024-03-05 08:30")
    return time


class Readings:
    """Sensors' speeds over time.

    Args:
        speeds: A table with a column per sensor, and a DatetimeIndex or one column of datetimes, with a
            regular step of 15 seconds to 3 hours. The row at 08:05 is the mean speed over the step that ends
            then, and is known from then. NaN and absent rows are gaps: planners do without them, and only the
            replay interpolates. Speeds below 1 km/h count as 1 km/h.
        unit: `"km/h"`, `"mph"` or `"m/s"`.
        zeros: What a speed of 0 means: `"missing"` for a dead sensor, or `"stopped"`. Until this is given,
            a 0 is refused.

    Raises:
        InputError: If the times repeat or are irregular. A negative speed is refused when it is used.
    """

    def __init__(self, speeds: pd.DataFrame, unit: str = "km/h", zeros: str | None = None) -> None:
        speeds = checked_table(speeds, "speeds")
        check_choice("The unit of speed", unit, KM_AN_HOUR)
        if zeros is not None:
            check_choice("zeros", zeros, ["missing", "stopped"])
        dated = speeds.select_dtypes(["datetime", "datetimetz"]).columns
        if len(dated) == 1 and not isinstance(speeds.index, pd.DatetimeIndex):
            speeds = speeds.set_index(dated[0])
        if not isinstance(speeds.index, pd.DatetimeIndex) or speeds.index.hasnans:
            raise InputError("The speeds need a DatetimeIndex with the time of every row.")
        self._table = speeds.sort_index().rename(columns=key)
        self.unit = unit
        self.zeros = zeros
        times = self._table.index
        if times.has_duplicates:
            raise InputError(f"The speeds have more than one row for {times[times.duplicated()][0]}.")
        if len(times) < 2:
            raise InputError("The speeds have one row, which is too little to learn from.")
        self.start = times[0]
        self.step = pd.Series(times[1:] - times[:-1]).mode()[0]
        self.minutes: float = self.step / MINUTE
        if (off := (times - self.start) % self.step != pd.Timedelta(0)).any():
            raise InputError(
                f"The speeds come every {self.minutes:g} minutes from {self.start}, but one row is at "
                f"{times[off][0]}. Resample them to a regular step."
            )
        if not 0.25 <= self.minutes <= 180:
            raise InputError(f"The speeds must be 15 seconds to 3 hours apart, not {self.step}.")
        self.end = times[-1]
        self._slots = np.asarray((times - self.start) // self.step)

    def time(self, given: Any, what: str) -> pd.Timestamp:
        """In the readings' time zone, which a time without one is taken to be in."""
        try:
            time = moment(given)
            if time.tz and not self.start.tz:
                raise ValueError("it has a time zone, and the speeds have none")
            time = time.tz_convert(self.start.tz) if time.tz else time.tz_localize(self.start.tz)
            if time < self.start:
                raise ValueError(f"the speeds begin later, at {self.start}")
            if time > self.end + pd.Timedelta(days=3660):
                raise ValueError(f"the speeds end over ten years before, at {self.end}")
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot use {str(given)!r} as {what}: {error}.") from None
        return time

    def slot(self, time: pd.Timestamp) -> int:
        """The last step that has ended by `time`."""
        return int((time - self.start) // self.step)

    def times(self, first: int, count: int) -> pd.DatetimeIndex:
        return pd.date_range(self.start + first * self.step, periods=count, freq=self.step)

    def times_of(self, slots: Integers) -> pd.DatetimeIndex:
        return self.start + pd.TimedeltaIndex(slots * self.step.to_timedelta64())

    def paces(self, sensors: Sequence[str]) -> Floats:
        """Minutes per km, of shape `(slots, sensors)`. A column that is not asked for cannot fail."""
        if absent := [name for name in sensors if name not in self._table]:
            raise InputError(
                f"The speeds have no column for {listing(absent)}. They need one for each node, or for each "
                f"value in the edges' column 'sensor'. They have: {listing(self._table)}."
            )
        if (self._slots[-1] + 1) * len(sensors) > _MAX_READINGS:
            raise InputError(
                f"From {self.start} to {self.end}, {len(sensors):,} sensors make over {_MAX_READINGS:,} "
                "readings. Use a shorter history or a longer step."
            )
        paces = np.full((self._slots[-1] + 1, len(sensors)), np.nan)
        for column, name in enumerate(sensors):
            paces[self._slots, column] = 60 / np.maximum(self._speeds(name) * KM_AN_HOUR[self.unit], CRAWL)
        return paces

    def _speeds(self, sensor: str) -> Floats:
        given = self._table[sensor]
        speeds = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
        if (bad := given.notna().to_numpy() & ~((speeds >= 0) & (speeds <= _FASTEST))).any():
            raise InputError(
                f"The speed of {sensor} at {given.index[bad][0]} is {str(given[bad].iloc[0])!r}, and not a "
                f"number from 0 to {_FASTEST:,}."
            )
        if self.zeros is None and (speeds == 0).any():
            raise InputError(
                f"The speed of {sensor} at {given.index[speeds == 0][0]} is 0, which may be a dead sensor or "
                "a standstill.",
                hint=Hint(
                    "Give the readings ", Option("zeros", "missing"), " or ", Option("zeros", "stopped"), "."
                ),
            )
        return np.where(speeds == 0, np.nan, speeds) if self.zeros == "missing" else speeds
