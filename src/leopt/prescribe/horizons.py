"""From a table with a row, or a date's rows, for each period to decisions that each span a horizon."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Hint, InputError, Integers, Option, Problem, Scenarios
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.known import Known, KnownData
from leopt.data.known_by_horizon import known_by_horizon
from leopt.data.period_axis import arranged, history_by_period
from leopt.data.periods import Periods
from leopt.data.targets import Targets
from leopt.prescribe.adapter import HeldOut
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs
from leopt.prescribe.scoring import scorable
from leopt.prescribe.tabular import Tabular


class _Windows(History):
    """A row for each horizon, with all of its outcomes in the order of ξ."""

    @property
    def unit(self) -> str:
        return "horizon"


def for_horizon(history: History, problem: Problem, horizon: int) -> tuple[History, Integers]:
    """The history with the entries of one period, and their positions in ξ as in `Adapter.entries`."""
    period, entries = history_by_period(history, problem.uncertain, horizon)
    history = history.for_entries(problem, period)
    _require_one_row_a_period(history)
    return replace(history, horizon=horizon, is_ordered=True), entries


def _require_one_row_a_period(rows: History) -> None:
    if rows.times is not None and not rows.labels.is_unique:
        raise InputError(
            f"More than one row has the period {label_text(rows.labels[rows.labels.duplicated()][0])}.",
            hint=Hint("With a horizon, ", Option("keys"), " must tell the rows of a period apart."),
        )


def _counts_up(index: pd.Index) -> bool:
    """Whether it holds consecutive whole numbers, such as years."""
    return index.dtype.kind in "iu" and len(index) > 0 and bool((np.diff(index) == 1).all())


class Horizons(Tabular):
    """For a problem whose uncertain parameters span `horizon` periods. `forecaster` learns single ones."""

    def __init__(self, problem: Problem, forecaster: Any, history: History, horizon: int | None) -> None:
        self._asked = horizon
        self._is_dated = history.times is not None
        super().__init__(problem, forecaster, history)

    def _for_model(self, history: History) -> History:
        assert self._asked
        if history.times is None:  # its rows follow each other
            index = history.X.index
            history = replace(history, times=index if _counts_up(index) else pd.RangeIndex(len(index)))
        history, self._entries = for_horizon(history, self._problem, self._asked)
        return history

    @property
    def entries(self) -> Integers:
        return self._entries

    @cached_property
    def _fitted_periods(self) -> Periods:
        return Periods.around_gaps(self._dates)

    @property
    def periods(self) -> Periods:
        """Their spacing, and the last that has been seen."""
        return (
            self._fitted_periods.through(self.appended_rows[-1].labels, 0)
            if self.appended_rows
            else self._fitted_periods
        )

    def read(
        self, X: Any, Y: Any = None, *, known: Known = None, defaults: Known = None, **roles: Any
    ) -> History:
        """Later periods in time order. Without any, they are those of the next horizon."""
        if X is None and Y is None:
            X = self._next_rows()
        rows = super().read(X, Y, known=known, defaults=defaults, **roles)
        if rows.Y is None and len(rows) != self.horizon:
            each = "the rows of" if rows.is_long else "a row for"
            raise InputError(
                f"X must have {each} each period of the horizon ({self.horizon}), but it has "
                f"{len(rows):,}. Later horizons depend on values not yet seen: append those as they arrive."
            )
        return self._placed(rows)

    def _next_rows(self) -> pd.DataFrame:
        series = self.history.series
        if series is None:
            return pd.DataFrame(index=pd.RangeIndex(self.horizon))
        dates = self.periods.next(self.horizon).repeat(series.size)
        time = self.history.time
        return series.labelled(pd.DataFrame(index=dates) if time is None else pd.DataFrame({time: dates}))

    def _placed(self, rows: History) -> History:
        """Rows that do not say when they fall are the very next periods."""
        if rows.times is None or not self._is_dated:
            index = rows.X.index
            is_numbered = not self._is_dated and _counts_up(index) and index[0] > self.latest.labels[-1]
            if is_numbered and self.history.labels.equals(self.history.X.index):
                return replace(rows, times=index)
            return replace(rows, times=self.periods.next(len(rows)))
        _require_one_row_a_period(rows)
        return rows.in_time_order()

    def _known(self, rows: History) -> KnownData:
        return known_by_horizon(self._problem, rows, self._windows(rows))

    def _windows(self, rows: History) -> Integers:
        """The periods of each whole horizon, `(decisions, horizon)`."""
        if len(rows) < self.horizon:
            raise InputError(f"One decision spans {self.horizon} periods, but Y has only {len(rows)}.")
        return np.arange(len(rows) - len(rows) % self.horizon).reshape(-1, self.horizon)

    def _plan(self, rows: History, known: KnownData, gap: int | None = None) -> Plan:
        """A decision for each horizon that `known` has. With a `gap`, the forecaster rolls through `rows`."""
        table = self._table(rows, known)
        windows = self._windows(rows)
        is_wanted = rows.labels[windows[:, 0]].isin(known.index)
        size = len(table) // len(rows) * self.horizon

        def forecasts() -> Iterator[Scenarios]:
            if gap is None:
                starts = size * np.flatnonzero(is_wanted)
                found = (
                    self._fitted.paths(table.iloc[start : start + size], self.horizon) for start in starts
                )
                return map(self._arranged, found)
            return map(self._arranged, compress(self._fitted.rolling(rows, self.horizon, gap), is_wanted))

        notes = self._plan_notes(rows, table, known)
        if left := len(rows) % self.horizon:
            notes.append(f"The last {left} of {len(rows):,} periods fill no horizon, and were not scored.")
        return Plan(Programs.one_each(known.index, known, forecasts), self.decisions, known.index, notes)

    def forecasts(self, tables: list[pd.DataFrame]) -> Iterator[Scenarios]:
        return (self._arranged(self._fitted.paths(table, self.horizon)) for table in tables)

    def _arranged(self, paths: Scenarios) -> Scenarios:
        return Scenarios(arranged(paths.values, self.entries), paths.weights, exact=paths.exact)

    def held_out(self, rows: History, gap: int = 0) -> HeldOut:
        """A decision for each whole horizon in these periods.

        Horizons do not overlap, so their outcomes are close to independent, as an interval assumes.
        """
        scored, known, notes = scorable(self.history, self._by_horizon(rows), self._known(rows))
        is_rolled = self._rolls_through(rows)
        plan = self._plan(rows, known, gap if is_rolled else None)
        notes = [*notes, *self._rolling_notes(is_rolled, gap)]
        weights = scored.decision_weights
        return HeldOut(
            plan=plan, outcomes=scored.outcomes, features=rows.features, notes=notes, weights=weights
        )

    def _by_horizon(self, rows: History) -> History:
        """A horizon in which one period shows nothing counts as unobserved."""
        windows = self._windows(rows)
        seen = rows.seen_outcomes[windows]
        seen[~np.all(seen.any(axis=2), axis=1)] = False
        values = arranged(rows.outcomes[windows], self.entries)
        starts = rows.labels[windows[:, 0]]
        weights = rows.decision_weights
        return _Windows(
            X=pd.DataFrame(index=starts),
            Y=values,
            values=values,
            seen=arranged(seen, self.entries),
            at_least=arranged(rows.at_least_outcomes[windows] & seen, self.entries),
            times=starts,
            is_ordered=True,
            positions=np.arange(len(windows)),
            weights=None if weights is None else weights[windows].mean(axis=1),
            observed=rows.observed,
            censored=rows.censored,
            targets=Targets(self._problem.uncertain, None),
        )
