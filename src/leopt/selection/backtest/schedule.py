"""When a backtest starts, and when it refits. `labels` name the periods of the history."""

import math
from itertools import groupby
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import InputError, Integers
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.selection.backtest.timeline import Step, Timeline

GROWTH = 0.2  # a round figure: it takes four fits to play the second half of a history


def default_start(history: History, gap: int) -> int:
    """Halfway, or later if a series of a long table has not been observed twice by then."""
    half = (history.moment[-1] + 1) // 2
    if not history.is_long:
        return int(half)
    second_value = (history.seen_outcomes.cumsum(axis=0) >= 2).argmax(axis=0)
    return int(max(half, second_value.max() + 1 + gap))


def first_period(start: Any, labels: pd.Index, are_times: bool, what: str = "start") -> int:
    """The first period from `start` on: a time, or else a number of periods."""
    is_numbered = are_times and labels.dtype.kind in "iuf"
    if isinstance(start, Integral) and int(start) < 0:
        return len(labels) + int(start)
    if isinstance(start, Integral) and not is_numbered:
        return int(start)
    if not are_times:
        raise InputError(
            f"{what} is {start!r}, but the rows have no dates. Give time=, or a number of rows to skip."
        )
    try:
        if isinstance(labels, pd.PeriodIndex):
            start = pd.Period(start, labels.freq)
        elif not (is_numbered or isinstance(start, Real)):
            start = pd.Timestamp(start.to_timestamp() if isinstance(start, pd.Period) else start)
            start = start if start.tz else start.tz_localize(getattr(labels, "tz", None))
        return int((labels < start).sum())
    except (TypeError, ValueError):
        raise InputError(
            f"{what} must be a time such as {label_text(labels[len(labels) // 2])}, not {start!r}."
        ) from None


def exact_period(time: Any, labels: pd.Index, are_times: bool, what: str) -> int | None:
    """As `first_period`, but None for a time that lies a period or more outside the history."""
    period = first_period(time, labels, are_times, what)
    if period == 0 and are_times:
        earlier = labels[:1] - (1 if isinstance(labels, pd.PeriodIndex) else labels[1] - labels[0])
        is_count = isinstance(time, Integral) and (int(time) < 0 or labels.dtype.kind not in "iuf")
        return 0 if is_count or first_period(time, earlier, are_times, what) else None
    return period if 0 <= period < len(labels) else None


def fit_steps(refit: Any, timeline: Timeline, steps: list[Step], follows_outcomes: bool) -> set[Step]:
    """The steps before which a policy is fitted."""
    if refit == "auto" and follows_outcomes:
        schedule = _as_it_grows(timeline, steps[0].period)
    else:
        schedule = _schedule(1 if refit == "auto" else refit, timeline.labels, steps[0].period)
    return {next(own) for _, own in groupby(steps, lambda step: schedule[step.period])}


def _as_it_grows(timeline: Timeline, start: int) -> Integers:
    """As `_schedule`, with a refit once the new periods are a share of those last learned from."""
    is_due = np.zeros(len(timeline.labels), bool)
    period = start
    while period < len(is_due):
        is_due[period] = True
        period += math.ceil(GROWTH * min(period - timeline.gap, timeline.window))
    return is_due.cumsum()


def _schedule(refit: Any, labels: pd.Index, start: int) -> Integers:
    """A number for each period, which changes where a refit is due."""
    if refit is None:
        return np.zeros(len(labels), np.int64)
    if isinstance(refit, Integral) and int(refit) > 0:
        return (np.arange(len(labels)) - start) // int(refit)
    dates = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
    if refit not in ("D", "W", "M", "Q", "Y") or not isinstance(dates, pd.DatetimeIndex):
        raise InputError(
            "refit must be 'auto', a positive number of periods, None for never, or with dates one of 'D', "
            f"'W', 'M', 'Q' and 'Y', not {refit!r}."
        )
    return pd.factorize(dates.tz_localize(None).to_period(refit))[0]
