"""Which format a column of dates is in. Where two fit and disagree, neither is chosen."""

import re
import warnings
from collections.abc import Iterable
from datetime import date, timezone

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from leopt.core import Hint, InputError, Option
from leopt.formats.tables.cells import NAMED_PERIOD
from leopt.formats.tables.zones import local_clock, zone_of

ISO = "ISO8601"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_SHORT_YEAR = re.compile(r"\d\d?([-/.])(\d\d?|[A-Za-z]{3})\1\d\d( \d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?)?")
_SERIAL_DAYS = 20_000, 80_000  # the years 1954 to 2119


class DateError(InputError):
    """What is wrong with the cell that holds `text`."""

    def __init__(self, text: str, cause: str, hint: Hint) -> None:
        super().__init__(cause, hint=hint)
        self.text = text


def read_dates(texts: pd.Index, given: str | None, like: str | None) -> tuple[pd.DatetimeIndex, str]:
    """The dates, in UTC if they have offsets, and their format: `given`, `like`, ISO or else a guess."""
    parsed = {}
    for one in filter(None, (given, like, ISO)):
        # ISO 8601 would take 01.02.03 for a day in the year 1.
        if one != ISO or re.match(r"\d{4}", texts[0]):
            parsed[one] = _parsed(texts, one)
            if not parsed[one].hasnans:
                break
    else:
        # The first date may not show the format: May is both a month's name and its abbreviation.
        guesses = [] if given else _guesses(texts[:: max(1, len(texts) // 12)])
        parsed |= {one: _parsed(texts, one) for one in guesses}
    complete = _without_far_fetched({one: dates for one, dates in parsed.items() if not dates.hasnans})
    if not complete:
        failures = min((dates.isna() for dates in parsed.values()), key=np.sum, default=[True])
        text = texts[np.argmax(failures)]
        hint = Hint("Correct it, or give a format such as ", Option("date_format", "%d.%m.%y"), ".")
        raise DateError(text, f"cannot read {text!r} as a date.", hint)
    (chosen, dates), *others = complete.items()
    for other, rival in others:
        if not dates.equals(rival):
            text = texts[dates != rival][0]
            rest = "the year" if "%y" in (chosen[:2], other[:2]) else "the month"
            hint = Hint("Choose ", Option("date_format", chosen), " or ", Option("date_format", other), ".")
            raise DateError(text, f"{text} may have the day or {rest} first.", hint)
    return dates, chosen


def localized(texts: pd.Index, instants: pd.DatetimeIndex, spelled: str) -> pd.Index:
    """The instants on the clock that the texts show: in a time zone, or as ISO text if none fits."""
    bare = texts.str.replace(_OFFSET, r"\1", regex=True)
    if bare.equals(texts):
        return instants
    clocks = _parsed(bare, re.sub(" ?%z", "", spelled))
    offsets = clocks - instants
    instants = instants.tz_localize("UTC")
    zone = zone_of(instants, offsets)
    if zone is not None and (local_clock(instants.tz_convert(zone)) == clocks).all():
        return instants.tz_convert(zone)
    moments = zip(instants.to_pydatetime(), offsets, strict=True)
    return pd.Index([instant.astimezone(timezone(offset)).isoformat() for instant, offset in moments])


def serial_dates(days: pd.Series) -> pd.Series | None:
    """A spreadsheet's counts of days as dates, or None if they are other numbers."""
    if not days.between(*_SERIAL_DAYS).all():
        return None
    return pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("s")


def _parsed(texts: pd.Index, spelled: str) -> pd.DatetimeIndex:
    if spelled == ISO and NAMED_PERIOD.fullmatch(texts[0]):
        texts = texts.map(_first_day)
    try:
        return pd.to_datetime(texts, format=spelled, errors="coerce", utc=True).tz_localize(None)
    except (ValueError, re.error) as error:
        hint = Hint("Correct ", Option("date_format"), ".")
        raise InputError(f"{spelled} is no format of dates: {error}.", hint=hint) from None


def _first_day(text: str) -> str:
    """Of an ISO week or a quarter. Any other text stays as it is."""
    quarter = re.search(r"Q([1-4])", text)
    try:
        if quarter:
            return str(date(int(text.replace(quarter[0], "").strip("-/ ")), 3 * int(quarter[1]) - 2, 1))
        return str(date.fromisoformat(text))
    except ValueError:
        return text


def _guesses(texts: Iterable[str]) -> list[str]:
    found: set[str | None] = {"%m/%Y", "%b %Y", "%B %Y", "%d%b%Y", "%YM%m"}
    for text in texts:
        if short := _SHORT_YEAR.fullmatch(text):
            found |= _short_year_formats(short)
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # pandas warns when it overrules dayfirst
            found |= {guess_datetime_format(text, dayfirst=first) for first in (False, True)}
    # No one writes the day between the year and the month.
    return sorted(one for one in found if one and not (one.startswith("%Y") and one[3:5] == "%d"))


def _short_year_formats(short: re.Match[str]) -> set[str]:
    """pandas guesses none of these."""
    mark, middle, clock, seconds, half = short.groups()
    month = "%m" if middle.isdigit() else "%b"
    time = " %H:%M" if clock else ""
    if seconds:
        time += ":%S"
    if half:
        time = time.replace("%H", "%I") + half[:-2] + "%p"
    orders = ("%d", month, "%y"), (month, "%d", "%y"), ("%y", month, "%d")
    return {mark.join(order) + time for order in orders}


def _without_far_fetched(readings: dict[str, pd.DatetimeIndex]) -> dict[str, pd.DatetimeIndex]:
    """A short year first is rare, so it is a rival only where it brings the dates closer together."""
    spans = {one: dates.max() - dates.min() for one, dates in readings.items()}
    usual = min((span for one, span in spans.items() if not one.startswith("%y")), default=pd.Timedelta.max)
    return {one: dates for one, dates in readings.items() if not one.startswith("%y") or spans[one] < usual}
