"""A planner that moves through a history, and sees each outcome only after it has decided."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Floats, InputError, Integers, Problem, listing
from leopt.core.arguments import whole_number
from leopt.data.history import History
from leopt.data.periods import Periods
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.paths import arranged, path_entries
from leopt.prescribe.prescriber import Prescriber

FEW_VALUES = 3  # a column with no more distinct values, such as a flag, can repeat another by chance


class Step(NamedTuple):
    """One decision: the number of its period, and its own number in the history."""

    period: int
    decision: int


class Rolling:
    """`planner` is an unfitted copy. `history` holds the known data, and what its columns mean."""

    def __init__(
        self, planner: Prescriber, history: History, horizon: int | None, gap: int, window: int | None
    ) -> None:
        self._planner = clone(planner).set_params(
            known=None, time=None, keys=None, observed=None, missing=None
        )
        self._problem = planner.problem
        self._is_path = as_forecaster(planner.forecaster).tags.is_path
        horizon = None if horizon is None else whole_number("horizon", horizon, 1)
        self._entries = self._path(history, horizon)
        self.horizon = 1 if self._entries is None else len(self._entries)
        history = history.for_model(self._problem)
        self.history = history = history.as_time_series() if self._is_path else history
        self.labels = history.labels[np.unique(history.moment, return_index=True)[1]]
        """What each period is called."""
        self._gap = whole_number("gap", gap, 0)
        self._window = len(self.labels) if window is None else whole_number("window", window, 2)
        if self._entries is None and not (history.is_long or self._gap):
            _refuse_windows(history.values)
        self.foreseen = []
        """What a decision reads from the later periods of its horizon."""
        if self._is_path and self.horizon > 1:
            self.foreseen = [*(name for name in history.X.columns if name != history.time), *history.varying]
            self._with_future = self.labels.append(Periods.of(self.labels).next(self.horizon))
        self._seen = 0

    def _path(self, history: History, horizon: int | None) -> Integers | None:
        """Where each period and series lies in ξ, unless one row of `Y` is all of it."""
        count = history.values.shape[1]
        size = self._problem.uncertain.size
        if not self._is_path and horizon in (None, 1):
            if not history.is_long and count < size and size % count == 0:
                raise InputError(
                    f"A row of Y has {count} of the {size} uncertain entries. If they are a path "
                    f"over time, pass horizon={size // count}. For a long table, pass keys=."
                )
            return None
        is_set = {
            "keys": history.is_long,
            "observed": history.observed is not None,
            "controls": bool(self._planner.controls),
        }
        if used := [name for name in is_set if is_set[name]]:
            raise InputError(f"{listing(used)} cannot be used with a horizon or a TimeSeries.")
        entries = path_entries(self._problem.uncertain, history.columns, count, "Y")
        if horizon not in (None, len(entries)):
            raise InputError(
                f"horizon is {horizon}, but with {count} series in Y the problem spans "
                f"{len(entries)}. Y has a row per period, with that period's values alone."
            )
        return entries

    def steps(self, start: int, stop: int) -> list[Step]:
        """The decisions of these periods."""
        periods = self.history.moment.tolist()
        return [Step(period, decision) for decision, period in enumerate(periods) if start <= period < stop]

    def fit(self, period: int) -> None:
        """Learn from the periods that are over when this one begins."""
        self._seen = period - self._gap
        past = self.history.periods(self._seen - self._window, self._seen)
        if self._entries is not None and not self._is_path:
            past = _with_paths_as_targets(past, self._entries)
        self._fitted = clone(self._planner).fit(past)

    def catch_up(self, period: int) -> None:
        """Between refits, a forecaster of paths still takes in each new value."""
        if self._is_path:
            self._fitted = self._fitted.append(self.history.periods(self._seen, period - self._gap))
            self._seen = period - self._gap

    def rows(self, step: Step, state: dict[str, Floats]) -> History:
        """What the decision of this step is made for, with its known data."""
        ahead = slice(step.period, step.period + self.horizon)
        rows: History | pd.DataFrame
        if self.foreseen:
            rows = self.history.periods(ahead.start, ahead.stop)
        elif self._is_path and self.horizon > 1:  # it may reach past the history
            rows = pd.DataFrame(index=self._with_future[ahead])
        else:
            rows = self.history.take(np.array([step.decision]))
        return self._fitted.adapter_.read(rows, known=state, defaults=self.history.standing_known)

    def decide(self, rows: History) -> pd.DataFrame:
        return self._fitted.decide(rows)

    def problem(self, rows: History) -> Problem:
        """The user's own problem with this period's known data. Outcomes are scored as they are."""
        return replace(self._fitted.adapter_.plan(rows).programs.known.problem(0), support=None)

    def outcome(self, step: Step, rows: History, decision: Floats) -> Floats | None:
        """ξ as it fell in this period, with later periods at their mean forecast. None if unobserved."""
        if self._entries is not None:
            outcome = self._fitted.program(rows)[1].mean if self.horizon > 1 else np.empty(self._entries.size)
            outcome[self._entries[0]] = self.history.values[step.decision]
            return outcome
        if not rows.is_whole.all():
            return None
        adapter = self._fitted.adapter_
        return adapter.outcomes(adapter.held_out(rows), decision[None])[0]


def _with_paths_as_targets(past: History, entries: Integers) -> History:
    """Each row's targets become its whole horizon, which must be over too."""
    horizon = len(entries)
    if (count := len(past) - horizon + 1) < 2:
        raise InputError(f"{len(past)} periods are too few to learn a horizon of {horizon}.")
    starts = np.arange(count)
    paths = arranged(past.values[starts[:, None] + np.arange(horizon)], entries)
    return replace(past.take(starts), Y=paths, values=paths, seen=np.ones(paths.shape, bool), columns=None)


def _refuse_windows(values: Floats) -> None:
    """A row of `Y` that holds later periods would carry them into the fit."""
    repeats = (values[:-1, 1:] == values[1:, :-1]).all(axis=0)
    if any(len(np.unique(values[:, column])) > FEW_VALUES for column in np.flatnonzero(repeats)):
        raise InputError(
            "Each row of Y repeats the next row's values, so a fit would see the future. Give Y a column per "
            "series and pass horizon=, or keep the latest rows out of each fit with gap=."
        )
