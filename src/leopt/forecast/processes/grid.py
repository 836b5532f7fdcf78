"""A history as consecutive periods, and the periods that come after it."""

import numpy as np
import pandas as pd

from leopt.core import Floats, Hint, InputError, Option
from leopt.data.absent_rows import with_skipped_dates
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.periods import Periods, in_time_order, joined
from leopt.data.schedules import schedules
from leopt.data.times import are_dates, starts_of

MIN_PERIODS = 3  # which it takes to see a spacing
MAX_SKIPPED = 10_000  # periods between the history and the coming ones: a round figure


class Grid:
    """Periods without a row are unobserved. Holidays, and times that are always closed, are no periods."""

    def __init__(self, history: History) -> None:
        if len(history) < MIN_PERIODS:
            raise InputError(f"The history has {len(history)} periods, and a process needs {MIN_PERIODS}.")
        for name, column in history.X.items() if history.times is None else ():
            if are_dates(column):
                raise InputError(
                    f"X has dates in {name!r}, but the history has no time for its order and seasons.",
                    hint=Hint("Pass ", Option("time", name), "."),
                )
        self.is_timed = history.times is not None
        self.notes = (
            [] if self.is_timed else ["The rows have no time, and were taken as consecutive periods."]
        )
        own = in_time_order(history.labels)[0] if self.is_timed else pd.RangeIndex(len(history))
        self.labels = own if _are_regular(own) else _completed(own)
        self._places = self.labels.get_indexer(own)
        self._periods = Periods.of(self.labels)

    def spread(self, values: Floats) -> Floats:
        """From a row for each decision of the history to one for each period, with NaN in the gaps."""
        found = np.full((len(self.labels), *values.shape[1:]), np.nan)
        found[self._places] = values
        return found

    def coming(self, rows: History | None, count: int) -> tuple[pd.Index, pd.Index]:
        """The periods that are skipped before these rows, and `count` periods from their first on."""
        periods = self._periods
        if rows is None or rows.times is None or not self.is_timed:
            return self.labels[:0], periods.next(count)
        first = in_time_order(rows.labels, self.labels)[0]
        if not first[0] > self.labels[-1]:
            raise InputError(
                f"The coming periods must follow the history, which ends at {label_text(self.labels[-1])}, "
                f"but X starts at {label_text(first[0])}."
            )
        gap = int(periods.steps(first)[0])
        if gap > MAX_SKIPPED:
            raise InputError(f"X starts {gap:,} periods after the history ends. Check its times.")
        skipped = periods.next(gap + 1)
        rest = periods.through(first, gap).next(max(count - len(first), 1))
        return skipped[skipped < first[0]], joined(first, rest)[:count].rename(self.labels.name)


def _are_regular(labels: pd.Index) -> bool:
    return bool(schedules(starts_of(labels)))


def _completed(labels: pd.Index) -> pd.Index:
    if isinstance(labels, pd.PeriodIndex):
        every = pd.period_range(labels[0], labels[-1], name=labels.name)
    else:
        every = with_skipped_dates(labels)
    if len(every) > 3 * len(labels) or not _are_regular(every):
        starts = starts_of(labels)
        at = int((starts[1:] - starts[:-1]).argmax())
        raise InputError(
            "A multistage model needs evenly spaced periods, but the history's longest step is from "
            f"{label_text(labels[at])} to {label_text(labels[at + 1])}.",
            hint="Sum the rows to one for each period of the model, as with resample. Give months such as "
            "202401 as dates.",
        )
    return every
