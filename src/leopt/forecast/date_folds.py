"""Folds of whole dates, each of which leaves the others enough to learn from.

They start as runs of dates. With five folds, a group of rows is dealt out to all of them if one holds:

- more than 30% of a series or target that is observed on only some dates;
- more than 60% of a category, of a tenth of a number's values, or of a month, weekday or hour that the
  calendar uses;
- more than 60% of one series' part of such a group, from 10 dates on.

Each fold uses the calendar features that `default_pipeline` chose on the whole history. A user's splitter is
used as it is, and each of its folds chooses its own calendar.
"""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError, Integers
from leopt.data.calendar import calendar_features, dates_of, part_of
from leopt.data.features import holds_dates, holds_numbers
from leopt.data.history import History
from leopt.forecast.regression.folds import Fold

# Round figures, chosen by judgement.
MAX_SHARE = 0.6  # of a group in one fold; a month of two whole years has half in each of two
MAX_EVEN_SHARES = 1.5  # the same for a series, and for few folds, in multiples of an even share
BINS = 10  # into which a number is cut
MIN_DATES = 10  # in a bin, or in one series' part of a group: fewer share a fold by chance
ROUNDS = 3  # dealing out one group may crowd another

Grouping = tuple[Integers, Integers, int, float]
"""The date and the group of some cells, the fewest cells that count, and the most that one fold may hold."""


def folds_by_date(cv: Any, history: History, calendar: Any = None) -> Any:
    """With times, a number of folds means runs of dates. Shuffled rows would be forecast from neighbours.

    The result is then a function that makes the folds, since a closed form may never need them.
    """
    if history.times is None or not isinstance(cv, Integral) or int(cv) < 2:
        return cv
    if (dates := history.times.nunique()) < 2:
        raise InputError("The whole history has one date. It takes at least two to fold it by date.")
    return partial(_folds, history, min(int(cv), dates), calendar)


def _folds(history: History, count: int, calendar: Any) -> list[Fold]:
    """One run for each fold, but a group of rows that lies mostly in one is dealt out to all, in short runs.

    A fit without that fold would hardly have met the month, the category or the series. Its errors there
    would hold the group's whole effect, which the forecast has already.
    """
    dates = np.arange(history.moment[-1] + 1)
    fold = np.repeat(np.arange(count), [len(run) for run in np.array_split(dates, count)])
    for _ in range(ROUNDS):
        dealt = fold.copy()
        smallest = np.full(len(dates), np.inf)
        for grouping in _groupings(history, count, calendar):
            crowded, folds, sizes = _dealt(grouping, fold, count)
            # Where groups overlap, the smallest decides: a large one is even if its parts are.
            wins = sizes < smallest[crowded]
            dealt[crowded[wins]] = folds[wins]
            smallest[crowded[wins]] = sizes[wins]
        if np.array_equal(dealt, fold) or len(np.unique(dealt)) < 2:
            break
        fold = dealt
    own = fold[history.moment]
    return [(np.flatnonzero(own != one), np.flatnonzero(own == one)) for one in np.unique(own)]


def _dealt(grouping: Grouping, fold: Integers, count: int) -> tuple[Integers, Integers, Integers]:
    """The dates of the crowded groups, each with a new fold and the size of its smallest such group."""
    date, group, least, share = grouping
    sizes = np.bincount(group)
    held = np.bincount(group * count + fold[date], minlength=len(sizes) * count).reshape(-1, count)
    is_crowded = (sizes >= least) & (held.max(axis=1) > np.maximum(share * sizes, np.ceil(sizes / count)))
    cells = np.flatnonzero(is_crowded[group])
    cells = cells[np.lexsort((date[cells], group[cells], sizes[group[cells]]))]
    own = group[cells]
    size = sizes[own]
    position = np.arange(len(own))
    rank = position - np.maximum.accumulate(position * (np.diff(own, prepend=-1) != 0))
    # Each group starts at another fold, or one fold would get the early hours of every day.
    folds = (rank * np.minimum(count, size) // size + own) % count
    crowded, first = np.unique(date[cells], return_index=True)
    return crowded, folds[first], size[first]


def _groupings(history: History, count: int, calendar: Any) -> Iterator[Grouping]:
    even = MAX_EVEN_SHARES / count
    share = max(MAX_SHARE, even)
    seen = history.seen_outcomes
    decision, entry = np.nonzero(seen[:, ~seen.all(axis=0)])
    yield history.moment[decision], entry, 2, even
    rows = np.asarray(history.seen.any(axis=1))
    date = history.period[rows]
    series = np.flatnonzero(rows) % history.width
    for levels in _levels(history, rows, calendar):
        yield date, levels, 2, share
        if history.width > 1:  # a series may have effects of its own
            yield date, pd.factorize(levels * history.width + series)[0], MIN_DATES, share


def _levels(history: History, rows: Booleans, calendar: Any) -> Iterator[Integers]:
    """For each feature and each cycle of the calendar, the level of each of these rows."""
    table = history.features.drop(columns=history.key_names)[rows]
    dates = int(history.moment[-1]) + 1
    for _, column in table.items():
        try:
            levels, distinct = pd.factorize(column, use_na_sentinel=False)
        except TypeError:  # cells such as lists
            continue
        if 3 * len(distinct) > dates and (holds_numbers(column) or holds_dates(column)):
            levels = _binned(column, dates)
        if levels.max() > 0:
            yield levels
    dated = [name for name, column in table.items() if holds_dates(column)]
    for source, part in calendar_features(table, calendar or "auto", dated, []):
        values = pd.Series(part_of(dates_of(table, source), part))
        yield _binned(values, dates) if part == "trend" else pd.factorize(values, use_na_sentinel=False)[0]


def _binned(column: pd.Series, dates: int) -> Integers:
    bins = min(BINS, dates // MIN_DATES)
    ranks = column.rank(method="min").fillna(1).to_numpy(np.int64) - 1
    return ranks * bins // len(ranks)
