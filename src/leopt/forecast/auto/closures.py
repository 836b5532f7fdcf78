"""Periods that are always zero: solar power at night, a shop on Sundays, or a day that is flagged closed."""

from copy import copy
from typing import Self

import numpy as np

from leopt.core import Booleans, Integers
from leopt.forecast.auto.covariates import Covariates
from leopt.forecast.auto.rows import Rows
from leopt.forecast.auto.timeline import MONTH, Timeline

# Round figures, chosen by judgement.
CHANCE = 1e-4  # that an entry with its usual share of zeros shows so many in a row
MIN_OWN = 3  # zeros of one entry
MIN_SHARED = 2  # zeros of each of several
MIN_NEVER = 20  # zeros of an entry that has been nothing else
MAX_FLAGS = 40


class Closures:
    """Counts the outcomes that were not zero in each situation: a phase of a cycle, a date or a flag."""

    def __init__(self, timeline: Timeline, covariates: Covariates, entries: int) -> None:
        self._timeline = timeline
        self._flags = np.flatnonzero(covariates.is_flag)[:MAX_FLAGS]
        self._middle = ((covariates.lowest + covariates.highest) / 2)[self._flags]
        self._by_date = timeline.has_year and timeline.step > 0.9
        sizes = (
            [cycle.phases for cycle in timeline.cycles] + [12 * 31] * self._by_date + [3] * len(self._flags)
        )
        self._starts = np.cumsum([1, *sizes])  # the first situation is any time at all
        self._seen = np.zeros((self._starts[-1], entries), np.int32)
        self._open = self._seen
        self._is_closed = np.zeros(self._seen.shape, bool)

    def _situations(self, rows: Rows) -> list[Integers]:
        """The cells' situation of each kind, each of shape `(n, 1)` or `(n, k)`."""
        codes = [cycle.phase(rows.times)[:, None] for cycle in self._timeline.cycles]
        if self._by_date:
            dates = rows.times.dates
            month = dates.astype("datetime64[M]")
            day = (dates - month).astype(np.int64) * (self._timeline.step < MONTH)
            codes.append((31 * (month.astype(np.int64) % 12) + day)[:, None])
        flags = rows.covariates[:, :, self._flags]
        codes.extend(np.moveaxis(np.where(np.isnan(flags), 2, flags > self._middle), 2, 0))
        return [np.zeros((len(rows), 1), np.int64), *map(np.add, self._starts, codes)]

    def extended(self, rows: Rows) -> Self:
        """A copy that has counted these rows too."""
        later = copy(self)
        later._seen = self._seen.copy()
        later._open = self._open.copy()
        is_seen = ~np.isnan(rows.outcomes)
        is_open = is_seen & (rows.outcomes != 0)
        entries = np.arange(is_seen.shape[1])
        for codes in self._situations(rows):
            cells = codes * len(entries) + entries
            np.add.at(later._seen.reshape(-1), cells[is_seen], np.int32(1))
            np.add.at(later._open.reshape(-1), cells[is_open], np.int32(1))
        if (later._open[0] < later._seen[0]).any():
            later._is_closed = later._judged()
        return later

    def _judged(self) -> Booleans:
        never = self._open == 0
        zeros = self._seen * never
        is_closed = np.zeros(never.shape, bool)
        is_closed[0] = zeros[0] >= MIN_NEVER
        # Each kind's situations divide the history, so the share of zeros in its others is what is usual.
        suspect = np.add.reduceat(zeros[1:], self._starts[:-1] - 1) if len(self._starts) > 1 else zeros[:0]
        usual = (self._seen[0] - self._open[0] - suspect + 0.5) / (self._seen[0] - suspect + 0.5)
        log_chance = zeros[1:] * np.log(usual).repeat(np.diff(self._starts), axis=0)
        is_shared = never[1:].all(axis=1) & (zeros[1:].max(axis=1) >= MIN_SHARED)
        is_shared &= log_chance.sum(axis=1) < np.log(CHANCE)
        is_closed[1:] = is_shared[:, None] | ((zeros[1:] >= MIN_OWN) & (log_chance < np.log(CHANCE)))
        is_closed[self._starts[len(self._starts) - 1 - len(self._flags) : -1] + 2] = False  # a missing flag
        return is_closed

    def closed(self, rows: Rows) -> Booleans:
        """The cells that will be zero, `(n, k)`."""
        is_closed = np.zeros(rows.outcomes.shape, bool)
        if self._is_closed.any():
            for codes in self._situations(rows):
                is_closed |= self._is_closed[codes, np.arange(rows.outcomes.shape[1])]
        return is_closed
