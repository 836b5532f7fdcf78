"""The features that dates give, and which of them a history can support."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from leopt.core import InputError, listing
from leopt.data.times import are_dates, as_times, starts_of
from leopt.formats.tables.zones import local_clock

# Round figures, chosen by judgement.
MIN_REPEATS = 3  # with fewer times to a level, its effect is mostly noise
AGREEMENT = 0.9  # lets a column of weekdays have a few slips, and tells it from one of weekends
INDEX = "(the index)"
_DAY = pd.Timedelta(days=1)
# Each part's attribute in pandas, the length of one of its levels, and that of its cycle.
_CYCLES = {
    "hour": ("hour", _DAY / 24, _DAY),
    "weekday": ("day_of_week", _DAY, 7 * _DAY),
    "month": ("month", 31 * _DAY, 365 * _DAY),
}
CALENDAR = (*_CYCLES, "trend")


def calendar_features(
    table: pd.DataFrame, calendar: str | Sequence[str], dated: list[Hashable], others: list[Hashable]
) -> Iterator[tuple[Hashable, str]]:
    """Pairs of a `dated` column, or the index, and a part. "auto" skips what one of the `others` says."""
    sources = [INDEX, *dated] if are_dates(table.index) else dated
    parts = [calendar] if isinstance(calendar, str) else list(calendar)
    if parts != ["auto"]:
        if wrong := [part for part in parts if part not in CALENDAR]:
            choices = listing(map(repr, CALENDAR))
            raise InputError(f"calendar must be 'auto' or a list of {choices}, not {wrong[0]!r}.")
        if parts and not sources:
            raise InputError("calendar needs dates: time=, a DatetimeIndex, or a datetime column in X.")
        yield from ((source, part) for source in sources for part in parts)
        return
    present = [pd.factorize(table[name])[0] for name in others if sources]
    for source in sources:
        dates = local_clock(dates_of(table, source))
        for part in _repeated_cycles(dates):
            codes = pd.factorize(part_of(dates, part))[0]
            if not any(_same_levels(codes, own) for own in present):
                present.append(codes)
                yield source, part


def dates_of(table: pd.DataFrame, source: Hashable, like: pd.Index | None = None) -> pd.DatetimeIndex:
    """The dates in a column or the index, in the zone of the history's, which are `like`."""
    given = table.index if source == INDEX else table[source]
    found = starts_of(as_times(given, like))
    read = found.notna().sum() if found.dtype.kind == "M" else 0
    if isinstance(given, pd.MultiIndex) or read < given.notna().sum():
        place = "its time column or a DatetimeIndex" if source == INDEX else f"datetimes in {source!r}"
        raise InputError(f"The forecast uses the calendar, so X needs {place}.")
    return pd.DatetimeIndex(found)


def part_of(dates: pd.DatetimeIndex, part: str) -> np.ndarray:
    clock = local_clock(dates)
    if part == "trend":
        return np.asarray((clock - pd.Timestamp(2000, 1, 1)) / _DAY, np.float64)
    return np.asarray(getattr(clock, _CYCLES[part][0]), np.float64)


def _repeated_cycles(dates: pd.DatetimeIndex) -> Iterator[str]:
    """The cycles that the dates cover in steps fine enough, with each level seen several times."""
    times = dates.dropna().unique().sort_values()
    if len(times) > 1:
        step = (times[1:] - times[:-1]).median()
        for part, (_, level, cycle) in _CYCLES.items():
            counts = np.unique(part_of(times, part), return_counts=True)[1]
            covered = step <= max(level, cycle / 2) and times[-1] - times[0] + step >= cycle
            if covered and len(counts) > 1 and np.median(counts) >= MIN_REPEATS:
                yield part


def _same_levels(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two columns of codes say the same, however they spell it, but for a few slips or gaps."""
    if other.max() > 2 * one.max():
        return False
    counts = np.zeros((one.max() + 2, other.max() + 2))
    np.add.at(counts, (one, other), 1)
    return bool(min(counts.max(axis=0).sum(), counts.max(axis=1).sum()) >= AGREEMENT * len(one))
