"""Which format a column of dates is in. Where two fit and disagree, neither is chosen."""

import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from leopt.core import InputError

ISO = "ISO8601"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_SHORT_YEAR = re.compile(r"\d\d?([-/.])(\d\d?|[A-Za-z]{3})\1\d\d( \d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?)?")
_SERIAL_DAYS = 20_000, 80_000  # the years 1954 to 2119


class DateError(ValueError):
    """Its arguments are the text of a cell, and what is wrong with it."""


def read_dates(texts: pd.Index, given: str | None, like: str | None, local: bool) -> tuple[pd.Index, str]:
    """The dates and their format. A `given` format comes first, then `like`. ISO dates always fit."""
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
        advice = "Correct it, or give a --date-format such as %d.%m.%y."
        raise DateError(text, f"cannot read {text!r} as a date. {advice}")
    (chosen, dates), *others = complete.items()
    for other, rival in others:
        if (differs := dates != rival).any():
            text = texts[differs][0]
            choices = f"--date-format '{chosen}' or --date-format '{other}'"
            rest = "the year" if "%y" in (chosen[:2], other[:2]) else "the month"
            raise DateError(text, f"{text} may have the day or {rest} first. Choose {choices}.")
    if local and (clock := texts.str.replace(_OFFSET, r"\1", regex=True)).tolist() != texts.tolist():
        dates = _parsed(clock, re.sub(" ?%z", "", chosen))
    return dates, chosen


def serial_dates(days: pd.Series) -> pd.Series | None:
    """A spreadsheet's counts of days as dates, or None if they are other numbers."""
    if not days.between(*_SERIAL_DAYS).all():
        return None
    return pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("s")


def _parsed(texts: pd.Index, spelled: str) -> pd.DatetimeIndex:
    try:
        return pd.to_datetime(texts, format=spelled, errors="coerce", utc=True).tz_localize(None)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {spelled}: {error}.") from None


def _guesses(texts: Iterable[str]) -> list[str]:
    found: set[str | None] = {"%m/%Y", "%b %Y", "%B %Y", "%d%b%Y"}
    for text in texts:
        if short := _SHORT_YEAR.fullmatch(text):  # pandas guesses none of these
            mark, middle, clock, seconds, half = short.groups()
            month = "%m" if middle.isdigit() else "%b"
            time = (
                f" {'%I' if half else '%H'}:%M{':%S' * bool(seconds)}{(half or '  ')[:-2]}{'%p' * bool(half)}"
            )
            orders = ("%d", month, "%y"), (month, "%d", "%y"), ("%y", month, "%d")
            found |= {mark.join(order) + time * bool(clock) for order in orders}
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # pandas warns when it overrules dayfirst
            found |= {guess_datetime_format(text, dayfirst=first) for first in (False, True)}
    # No one writes the day between the year and the month.
    return sorted(one for one in found if one and not (one.startswith("%Y") and one[3:5] == "%d"))


def _without_far_fetched(readings: dict[str, pd.DatetimeIndex]) -> dict[str, pd.DatetimeIndex]:
    """A short year first is rare, so it is a rival only where it brings the dates closer together."""
    spans = {one: dates.max() - dates.min() for one, dates in readings.items()}
    usual = min((span for one, span in spans.items() if not one.startswith("%y")), default=pd.Timedelta.max)
    return {one: dates for one, dates in readings.items() if not one.startswith("%y") or spans[one] < usual}
