"""What counts as a time, in any type or spelling. Every other module reads times through this one."""

import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import pandas as pd

from leopt.core import InputError
from leopt.data.columns import column
from leopt.data.containers import plain
from leopt.data.features import first_cell, holds_dates, holds_numbers
from leopt.formats.tables.zones import continued_zone, in_zone, local_clock, zone_of

_OFFSET = r"([T ]\d\d(?::?\d\d){0,2}(?:\.\d+)?) ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_WEEK = re.compile(r"\d{4}-?W\d\d(-?\d)?")
_QUARTER = re.compile(r"(\d{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4})", re.IGNORECASE)
_MONTHS = ("%YM%m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B")
_YEARS = range(1800, 2200)  # text such as 1001-01 is more likely a code than a month


def times(table: pd.DataFrame, time: Hashable = None, like: pd.Index | None = None) -> pd.Index | None:
    """Each row's date or number, from the column `time` or else from an index of dates.

    `like` holds the history's times, if these rows are later ones.
    """
    if time is None and not are_dates(table.index):
        return None
    given = table.index if time is None else column(table, time, "time")
    found = as_times(given, like)
    if time is not None:
        found = starts_of(found)
    if found.hasnans:
        cell = first_cell(pd.Series(given, table.index), found.isna())
        raise InputError(
            f"The time in {cell if time is not None else 'the index'} is {cell.value!r}.",
            hint="It must be a number, a datetime or text such as 2025-03-31. pd.to_datetime reads other "
            "spellings.",
        )
    return found


def as_times(values: Any, like: pd.Index | None = None) -> pd.Index:
    """Times as a DatetimeIndex, a PeriodIndex or numbers, with NaT for whatever is none.

    Text is ISO 8601, a month or a quarter: any other spelling leaves it open whether the day or the month
    comes first. A week, month or quarter is its first day. Times with offsets from UTC get a zone that has
    those offsets, and so keep both their order and their local calendar. If no zone has them, each is its
    own clock's time.

    Args:
        values: An index, a column or a list.
        like: The history's times, or just its first and last. Dates then come in their zone or periods.
    """
    found = plain(values.to_flat_index() if isinstance(values, pd.Index) else pd.Index(values))
    if found.dtype == object and holds_numbers(found):
        found = pd.Index(pd.to_numeric(found), name=found.name)
    elif found.inferred_type == "period":
        found = pd.PeriodIndex(found)
    elif found.dtype.kind == "O":
        codes, distinct = pd.factorize(found)
        read = _read(pd.Index([str(value).strip() for value in distinct], dtype=str), like)
        found = read.take(codes, fill_value=pd.NaT).rename(found.name)
    return found if like is None else _matched(found, like)


def are_dates(values: pd.Index | pd.Series) -> bool:
    """Whether values that no one has called times plainly are dates, as objects or as text."""
    if holds_dates(values):
        return True
    if values.dtype.kind not in "OU" or isinstance(values, pd.MultiIndex):
        return False
    filled = pd.Index(values).dropna()
    if filled.empty or not isinstance(filled[0], str) or not re.search(r"\d{4}", filled[0]):
        return False
    if filled[0].replace(".", "").isdigit():
        return False
    return all(as_times(part).year.isin(_YEARS).all() for part in (filled[:1], filled))


def starts_of(index: pd.Index) -> pd.Index:
    """pandas periods as their first instants. Other times stay as they are."""
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


def span(index: pd.Index) -> pd.Index:
    """The first and last of these times, which is all that `like` needs."""
    return index.take([index.argmin(), index.argmax()]) if index.notna().any() else index[:0]


def _matched(found: pd.Index, like: pd.Index) -> pd.Index:
    if isinstance(like, pd.DatetimeIndex):
        found = starts_of(found)
    if not isinstance(found, pd.DatetimeIndex):
        return found
    if isinstance(like, pd.PeriodIndex):
        return local_clock(found).to_period(like.freq)
    if not isinstance(like, pd.DatetimeIndex):
        return found
    if like.tz is None:
        return local_clock(found)
    return in_zone(found, like.tz) if found.tz is None else found.tz_convert(continued_zone(like, found))


def _read(texts: pd.Index, like: pd.Index | None) -> pd.DatetimeIndex:
    is_unread = _instants(texts).isna()
    if is_unread.any():
        texts = pd.Index([_as_iso(text) if own else text for text, own in zip(texts, is_unread, strict=True)])
    instants = _instants(texts)
    without_offset = texts.str.replace(_OFFSET, r"\1", regex=True)
    has_offset = (without_offset != texts) & instants.notna()
    if not has_offset.any():
        return instants.tz_localize(None)
    clock = _instants(without_offset).tz_localize(None)
    offsets = clock - instants.tz_localize(None)
    zone = zone_of(instants[has_offset], offsets[has_offset]) or getattr(like, "tz", None)
    if zone is None:
        return clock
    return instants.tz_convert(zone).where(has_offset, in_zone(clock, zone))


def _instants(texts: pd.Index) -> pd.DatetimeIndex:
    """Text without an offset counts as UTC."""
    dated = texts.where(texts.str.match(r"\d{4}"))  # pandas also reads "now" and "today"
    return pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)


def _as_iso(text: str) -> str:
    """A week, quarter or month as the ISO date that it starts on. Other text stays as it is."""
    week = _WEEK.match(text.upper())
    quarter = _QUARTER.fullmatch(text)
    if quarter:
        return f"{quarter[1] or quarter[4]}-{3 * int(quarter[2] or quarter[3]) - 2:02}-01"
    if week:
        with suppress(ValueError):  # no such week
            return f"{date.fromisoformat(week[0])}{text[week.end() :]}"
    for spelling in _MONTHS:
        with suppress(ValueError):
            return str(datetime.strptime(re.sub(r"[-/]", " ", text), spelling).date())
    return text
