"""A history as a backtest meets it: at each period, a past to learn from and coming rows to decide for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Integers, listing
from leopt.core.arguments import whole_number
from leopt.data.history import History
from leopt.data.periods import Periods


class Step(NamedTuple):
    """One decision: the number of its period, and its own number in the history."""

    period: int
    decision: int


class Timeline:
    """`history` has met the problem. A decision spans `horizon` periods, and reads the rows of `ahead`."""

    def __init__(self, history: History, horizon: int, ahead: int, gap: int, window: int | None) -> None:
        self.history = history
        self.horizon = horizon
        self._ahead = ahead
        self.labels = history.labels[np.unique(history.moment, return_index=True)[1]]
        """What each period is called."""
        self.gap = whole_number("gap", gap, 0)
        self.window = len(self.labels) if window is None else whole_number("window", window, 2)
        self.foreseen = [*self.changing_columns(), *history.varying] if ahead > 1 else []
        """What a decision reads from the later periods of its horizon."""
        self.stop = len(self.labels) - ahead + 1 if self.foreseen else len(self.labels)
        """The first period that can no longer be decided."""

    def changing_columns(self) -> list[str]:
        """Those of a long table that describe a series, and not a date, are known for any date."""
        history = self.history
        roles = [history.time, *history.key_names, *history.masks, history.weight_column]
        table = history.X.drop(columns=[*roles, *history.copied_targets], errors="ignore")
        if not history.is_long:
            return list(table.columns)
        codes = {name: pd.factorize(column)[0].reshape(len(history), -1) for name, column in table.items()}
        return [name for name, own in codes.items() if name not in history.unused and (own != own[0]).any()]

    def foresee(self, other: "Timeline") -> None:
        """Leave room for what another policy reads ahead."""
        self.foreseen = list(dict.fromkeys([*self.foreseen, *other.foreseen]))
        self.stop = min(self.stop, other.stop)

    def notes(self) -> Iterator[str]:
        if self.foreseen:
            yield f"{listing(map(repr, self.foreseen))} counted as known for the whole horizon ahead."
        if self.horizon > 1:
            yield (
                "These figures count each period once, as it turned out. The column `predicted` does not "
                "compare with them: it covers the whole horizon, and lets later decisions know the future."
            )

    def steps(self, start: int) -> list[Step]:
        """The decisions from this period on."""
        periods = enumerate(self.history.moment.tolist())
        return [Step(period, decision) for decision, period in periods if start <= period < self.stop]

    def past(self, period: int) -> History:
        """What a fit may learn from when this period begins."""
        seen = period - self.gap
        return self.history.periods(seen - self.window, seen)

    def learned(self, period: int) -> Integers:
        """The decisions of that past."""
        seen = period - self.gap
        moment = self.history.moment
        return np.flatnonzero((seen - self.window <= moment) & (moment < seen))

    def coming(self, step: Step, count: int | None = None) -> History:
        """The rows that this step's decision is made for, or so many. They may reach past the history."""
        history = self.history
        count = count or self._ahead
        if count == 1:
            return history.take(np.array([step.decision]))
        periods = np.arange(step.period, step.period + count)
        if periods[-1] < len(history):
            return history.take(periods)
        rows = history.take(np.minimum(periods, len(history) - 1))
        dates = self.labels.append(self._periods.next(count))[periods].repeat(history.width)
        X = rows.X.copy()
        if history.time in X.columns:
            X[history.time] = dates
        else:
            X.index = dates
        return replace(rows, X=X, times=dates)

    @cached_property
    def _periods(self) -> Periods:
        return Periods.of(self.labels)
