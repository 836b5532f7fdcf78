"""A planner that moves through a timeline, and sees each outcome only after it has decided."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Floats, InputError, Integers, Problem, listing
from leopt.core.arguments import whole_number
from leopt.data.columns import take
from leopt.data.known import merged, varying
from leopt.forecast.time_series.forecaster import TimeSeries
from leopt.prescribe.deciding import coming
from leopt.prescribe.paths import arranged, path_entries
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.tabular import Tabular
from leopt.selection.backtest.timeline import Step, Timeline


class Rolling:
    """`planner` is an unfitted copy that holds `time`, `keys` and `observed`."""

    def __init__(
        self, planner: Prescriber, X: Any, Y: Any, known: Any, horizon: Any, gap: Any, window: Any
    ) -> None:
        self._known = merged(planner.known, known)
        self._planner = clone(planner).set_params(known=None, observed=None)
        self._problem = planner.problem
        self._is_series = isinstance(planner.forecaster, TimeSeries)
        is_long = _is_set(planner.keys)
        self.timeline = Timeline(X, Y, planner.time, is_long, planner.observed, self._is_series)
        self._gap = whole_number("gap", gap, 0)
        self._window = len(self.timeline) if window is None else whole_number("window", window, 2)
        horizon = None if horizon is None else whole_number("horizon", horizon, 1)
        self._entries = self._path(planner, horizon)
        self.horizon = 1 if self._entries is None else len(self._entries)
        if self._entries is None and not (is_long or self._gap):
            _refuse_windows(self.timeline)
        covariates = [name for name in self.timeline.X.columns if name != planner.time]
        count, noun = (len(self.timeline), "date") if is_long else (len(self.timeline.X), "row")
        self._varying = varying(self._known, self._problem.parameters, self.timeline.X.index, count, noun)
        self.foreseen = [*covariates, *self._varying] if self._is_series and self.horizon > 1 else []
        """What a decision reads from the later periods of its horizon."""
        self._seen = 0

    def _path(self, planner: Prescriber, horizon: int | None) -> Integers | None:
        """Where each period and series lies in ξ, unless one row of `Y` is all of it."""
        targets = self.timeline.targets
        size = self._problem.uncertain.size
        if not self._is_series and horizon in (None, 1):
            if not _is_set(planner.keys) and targets.dimension < size and size % targets.dimension == 0:
                raise InputError(
                    f"A row of Y has {targets.dimension} of the {size} uncertain entries. If they are a path "
                    f"over time, pass horizon={size // targets.dimension}. For a long table, pass keys=."
                )
            return None
        if used := [name for name in ("keys", "observed", "controls") if _is_set(getattr(planner, name))]:
            raise InputError(f"{listing(used)} cannot be used with a horizon or a TimeSeries.")
        entries = path_entries(self._problem.uncertain, targets.columns, targets.dimension, "Y")
        if horizon not in (None, len(entries)):
            raise InputError(
                f"horizon is {horizon}, but with {targets.dimension} series in Y the problem spans "
                f"{len(entries)}. Y has a row per period, with that period's values alone."
            )
        return entries

    def fit(self, period: int) -> None:
        """Learn from the periods that are over when this one begins."""
        line = self.timeline
        self._seen = period - self._gap
        rows = line.rows(self._seen - self._window, self._seen)
        if self._is_series or self._entries is None:
            X = line.features(rows)
            Y = line.outcomes(rows)
        else:  # a row's targets are its whole horizon, which must be over too
            if (count := len(rows) - self.horizon + 1) < 2:
                raise InputError(f"{len(rows)} periods are too few to learn a horizon of {self.horizon}.")
            windows = rows[np.arange(count)[:, None] + np.arange(self.horizon)]
            X = line.features(rows[:count])
            Y = arranged(line.targets.values[windows], self._entries)
        self._fitted = clone(self._planner).fit(X, Y, observed=line.observed(rows))

    def catch_up(self, period: int) -> None:
        """Between refits, a `TimeSeries` still takes in each new value."""
        if self._is_series:
            rows = self.timeline.rows(self._seen, period - self._gap)
            self._seen = period - self._gap
            self._fitted = self._fitted.append(self.timeline.features(rows), self.timeline.outcomes(rows))

    def decide(self, step: Step, state: dict[str, Floats]) -> pd.DataFrame:
        return self._fitted.decide(*self._asked(step, state))

    def problem(self, step: Step, state: dict[str, Floats]) -> Problem:
        """The user's own problem with this period's known data. Outcomes are scored as they are."""
        programs, _ = coming(self._fitted, *self._asked(step, state))
        return replace(programs.known.problem(0), support=None)

    def outcome(self, step: Step, state: dict[str, Floats], decision: Floats) -> Floats | None:
        """ξ as it fell in this period, with later periods at their mean forecast. None if unobserved."""
        line = self.timeline
        link = self._fitted.link_
        (X, known) = self._asked(step, state)
        if self._entries is not None:
            outcome = (
                self._fitted.program(X, known)[1].mean if self.horizon > 1 else np.empty(self._entries.size)
            )
            outcome[self._entries[0]] = line.targets.values[step.rows[0]]
            return outcome
        assert isinstance(link, Tabular)
        Y = line.outcomes(step.rows)
        observed = line.observed(step.rows)
        if not link.later(X, Y, observed).seen.all():
            return None
        return link.outcomes(link.held_out(X, Y, observed, None, known), decision[None])[0]

    def _asked(self, step: Step, state: dict[str, Floats]) -> tuple[pd.DataFrame, dict[str, Any]]:
        line = self.timeline
        rows = line.rows(step.period, step.period + self.horizon) if self.foreseen else step.rows
        X = line.features(rows)
        if self._is_series and len(rows) < self.horizon:
            X = pd.DataFrame(
                index=self._fitted.forecaster_.periods_.next(self._gap + self.horizon)[self._gap :]
            )
        known = dict(self._known)
        by_position = np.array([step.period]) if line.is_long else step.rows
        for name in self._varying:
            known[name] = take(known[name], rows if hasattr(known[name], "iloc") else by_position)
        return X, known | state


def _is_set(option: Any) -> bool:
    return option is not None and (not isinstance(option, dict | list) or bool(option))


def _refuse_windows(line: Timeline) -> None:
    """A row of `Y` that holds later periods would carry them into the fit."""
    values = line.targets.values[line.rows(0, len(line))]
    repeats = (values[:-1, 1:] == values[1:, :-1]).all(axis=0)
    if any(len(np.unique(values[:, column])) > 3 for column in np.flatnonzero(repeats)):
        raise InputError(
            "Each row of Y repeats the next row's values, so a fit would see the future. Give Y a column per "
            "series and pass horizon=, or keep the latest rows out of each fit with gap=."
        )
