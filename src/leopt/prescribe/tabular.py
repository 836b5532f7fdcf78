"""From a table with a row, or a date's rows, for each decision to the programs behind those decisions."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.assess.statistics.resampling import block_length, half_sample
from leopt.core import (
    Floats,
    Hint,
    InputError,
    Integers,
    Layout,
    Option,
    Problem,
    Scenarios,
    counted,
    listing,
)
from leopt.data.appending import is_later, require_later
from leopt.data.columns import named_columns
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.forecast.fitted import Fitted, as_forecaster
from leopt.forecast.leaks import leak_notes
from leopt.prescribe.adapter import Adapter, Bootstrap, HeldOut, Refit
from leopt.prescribe.calibration.evidence import Evidence
from leopt.prescribe.calibration.held_out import held_out_errors
from leopt.prescribe.following import Following
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs
from leopt.prescribe.scoring import scorable

_MOST_RUNS = 20  # a round figure: a forecaster that follows outcomes needs long runs to learn its lags from


class Tabular(Adapter):
    """For a forecaster that gives each row, or each date, a distribution of its own. It fits `forecaster`."""

    def __init__(self, problem: Problem, forecaster: Any, history: History) -> None:
        self._problem = problem
        self._tags = as_forecaster(forecaster).tags
        history = as_forecaster(forecaster).reshaped(history)
        self._labels = history.row_labels
        # A given forecast may be the outcome itself, to stand for perfect foresight.
        self._copies = [] if self._tags.reads_forecasts or self._tags.is_path else history.copied_targets
        history = replace(history, unused=(*history.unused, *self._copies))
        history = self._for_model(history)
        self._dates = history.labels
        self.history = history.learnable(with_new_series=self._tags.forecasts_new_series)
        self._prepare()
        self._fit(forecaster, self.history)
        self._held_out_errors = None
        if problem.chance and self._can_be_tested:
            self._held_out_errors = held_out_errors(self._fitted, self.history, self.entries)

    def _for_model(self, history: History) -> History:
        try:
            history = history.for_entries(self._problem)
            history.column_order  # noqa: B018  (so that columns which do not fit fail here)
        except InputError as error:
            periods, left = divmod(self._problem.uncertain.size, history.values.shape[1])
            if periods > 1 and not (left or history.is_long or error.hint):
                error.hint = Hint("If the entries are coming periods, use ", Option("horizon", periods), ".")
            raise
        return history

    def _prepare(self) -> None:
        """What a subclass reads from the history, or refuses in it, before the forecaster is fitted."""

    @property
    def decisions(self) -> Layout:
        """The columns of a plan."""
        return self._problem.decisions

    @property
    def forecaster(self) -> Any:
        return self._fitted.given

    @property
    def entries(self) -> Integers:
        return np.arange(self._problem.uncertain.size)[None]

    @property
    def _fitted_times(self) -> pd.Index:
        return self._dates

    @property
    def latest(self) -> History:
        return self.appended_rows[-1] if self.appended_rows else self.history

    def _fit(self, forecaster: Any, history: History) -> None:
        self._fitted = Fitted(forecaster, history)
        self._notes = self._fitted.notes()
        if self._copies:
            self._notes.append(f"Targets in X are not used as features: {listing(self._copies)}.")
        if self._labels and self._tags.uses_features:
            self._notes.append(f"Row labels are not used as features: {listing(self._labels)}.")
        # A forecaster that takes the history looks for itself.
        if self._tags.uses_features and not (self._tags.reads_forecasts or self._tags.takes_history):
            self._notes += leak_notes(history)

    @property
    def evidence(self) -> Evidence | None:
        if not self._problem.chance:
            return None
        rows = sum(int(part.seen_outcomes.any(axis=1).sum()) for part in (self.history, *self.appended_rows))
        return Evidence(rows=rows, unit=self.history.unit, tags=self._tags, held_out=self._held_out_errors)

    @property
    def _can_be_tested(self) -> bool:
        """One that follows outcomes learns from its forward errors, and its half fit would be stale."""
        return not (self._tags.follows_outcomes or self._tags.is_path)

    def refitted(self, forecaster: Any, history: History) -> Self:
        """A copy with this forecaster, fitted to a part or a variant of the history."""
        other = copy(self)
        other._tags = as_forecaster(forecaster).tags
        is_never_seen = ~history.seen_outcomes.any(axis=0)
        if is_never_seen.any() and not other._tags.forecasts_new_series:
            raise InputError(f"{history.entry_names[is_never_seen.argmax()]} is too seldom observed.")
        other._fit(forecaster, history)
        if self.appended_rows:
            other._fitted = other._fitted.appended(self.appended_rows[0].followed_by(*self.appended_rows[1:]))
        return other

    @property
    def errors(self) -> Floats:
        """The history's errors in time order, or its outcomes where the forecaster keeps none."""
        errors = self._fitted.forecaster.past_errors()
        return self.history.outcomes if errors is None else errors

    def history_forecasts(self) -> Iterator[Scenarios]:
        """The scenarios for each decision of the history, at the controls that it had."""
        return self._fitted.scenarios(self.history.features, len(self.history))

    def plan(self, rows: History) -> Plan:
        return self._plan(rows, self._known(rows))

    def _known(self, rows: History) -> KnownData:
        return rows.known_data(self._problem)

    def _plan(self, rows: History, known: KnownData) -> Plan:
        table = self._table(rows, known)
        notes = self._plan_notes(rows, table, known)
        return Plan(self._programs(rows, table, known), self.decisions, rows.index, notes)

    def _table(self, rows: History, known: KnownData) -> pd.DataFrame:
        """The features of these rows, or a blank row for each decision."""
        if self._tags.uses_features:
            return self._features(rows, known)
        return pd.DataFrame(index=rows.labels if self._tags.follows_outcomes else rows.index)

    def _plan_notes(self, rows: History, table: pd.DataFrame, known: KnownData) -> list[str]:
        notes = [*self._notes, *known.notes, *self.history.schema.unseen(table, rows.key_names)]
        if known.notes and self._tags.reads_every_column:
            notes += self._notes_on_known_features(rows, table)
        return [*notes, *self._fitted.check(self._completed(table))] if len(table) else notes

    def _completed(self, table: pd.DataFrame) -> pd.DataFrame:
        """With the features that are still to be decided at their last values."""
        columns = self.history.schema.columns
        if table.shape[1] == len(columns) or not (self._tags.uses_features and self._tags.reads_every_column):
            return table
        table = table.copy()
        for name in columns.difference(table.columns, sort=False):
            table[name] = self.history.features[name].iloc[-1]
        return table[columns]

    def _programs(self, rows: History, table: pd.DataFrame, known: KnownData) -> Programs:
        if rows.is_long and self._tags.uses_features:
            return Programs.one_each(rows.index, known, lambda: self._fitted.scenarios(table, len(rows)))
        is_dated = (
            self._tags.uses_features or self._tags.follows_outcomes
        ) and self.history.times is not None
        return Programs(table, known, self._forecast, controls=None, hull=None, is_dated=is_dated)

    def _notes_on_known_features(self, rows: History, table: pd.DataFrame) -> Iterator[str]:
        """Only the user knows whether such a column moves the outcome, as a price does."""
        for name, value in rows.known_with_columns(self._problem)[0].items():
            if name not in rows.known and (both := table.columns.intersection(named_columns(value))).size:
                yield (
                    f"The history has {listing(map(repr, both))} too, so it is also a feature. If it does "
                    "not move the outcome, drop it from the history."
                )

    def _forecast(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return self._fitted.scenarios(table, len(table))

    def features_of(self, rows: History, decision: Floats) -> pd.DataFrame:
        """What the forecaster is given for these rows of one decision, once that is made."""
        return self._table(rows, self._known(rows))

    def forecasts(self, tables: list[pd.DataFrame]) -> Iterator[Scenarios]:
        """The scenarios of ξ for each version of one decision's `features_of`."""
        # Rows that lack the history's time can only be told to be the next period one at a time.
        is_placed = self.history.times is None or all(one.index.dtype.kind not in "iu" for one in tables)
        if tables and is_placed and not self.history.is_long:
            return self._fitted.scenarios(pd.concat(tables), len(tables))
        return (next(self._fitted.scenarios(table, 1)) for table in tables)

    def time_effects(self, table: pd.DataFrame) -> dict[str, Floats]:
        """As `Forecaster.time_effects`."""
        return self._fitted.time_effects(table)

    def _features(self, rows: History, known: KnownData) -> pd.DataFrame:
        """What the forecaster is given of these rows."""
        table = self._columns(rows, known)
        return self.history.schema.select(table, []) if self._tags.reads_every_column else table

    def _columns(self, rows: History, known: KnownData) -> pd.DataFrame:
        """The columns of `rows` that may be features."""
        rows.require_values(self.history.features.columns)
        if self.history.schema.are_unnamed and known.columns:
            return rows.features.drop(columns=known.columns)
        return rows.features

    def held_out(self, rows: History, gap: int = 0) -> HeldOut:
        known = self._known(rows)
        adapter = self
        is_rolled = self._rolls_through(rows)
        if is_rolled:
            adapter = copy(self)
            adapter._fitted = Following(self._fitted, rows, self._table(rows, known), gap)
        scored, known, notes = scorable(self.history, rows, known)
        return adapter._held_out(scored, known, [*notes, *self._rolling_notes(is_rolled, gap)])

    def _rolls_through(self, rows: History) -> bool:
        return self._tags.follows_outcomes and is_later(self.latest, rows)

    def _rolling_notes(self, is_rolled: bool, gap: int) -> list[str]:
        if not (is_rolled and self._tags.follows_outcomes):
            return []
        delay = f", less the last {counted(gap, 'period')}" if gap else ""
        return [
            f"Each decision saw the outcomes before it{delay}, as it would with append. Nothing was refitted."
        ]

    def _held_out(self, rows: History, known: KnownData, notes: list[str]) -> HeldOut:
        plan = self._plan(rows, known)
        weights = rows.decision_weights
        return HeldOut(
            plan=plan, outcomes=rows.outcomes, features=rows.features, notes=notes, weights=weights
        )

    def bootstrap(self, rows: History) -> Bootstrap:
        """Each refit is to half the history, which strays from the whole as the whole does from the truth.

        Drawing with replacement would put a row's copy in the fit that measures its residual.
        """
        history = self.history
        forecaster = self._fitted.forecaster
        judge = forecaster.out_of_sample()
        honest = self if judge is None else self.refitted(judge.for_subsets(), history)
        count = int(history.moment[-1]) + 1
        run = 1
        if history.times is not None:
            run = block_length(np.nan_to_num(honest.errors)) * count // len(honest.errors) or 1

        def draw(rng: np.random.Generator) -> Refit:
            half = self._half(run, rng)
            plan = self.refitted(forecaster.for_subsets(), half).plan(rows)
            judged = plan if judge is None else self.refitted(judge.for_subsets(), half).plan(rows)
            return Refit(plan, judged.programs)

        notes = []
        if judge is not None:
            notes.append(
                f"This {self._fitted.name} does not hold the errors as they fall out of sample, so its "
                f"decisions were judged by the {type(judge).__name__} of the same regression."
            )
        if not self._tags.uses_features:
            notes.append("The forecast ignores features, so the outlook is that of a day drawn at random.")
        real = Refit(self.plan(rows), honest.plan(rows).programs)
        return Bootstrap(real=real, draw=draw, independent=count // run, notes=notes)

    def _half(self, run: int, rng: np.random.Generator) -> History:
        """Half of the history's periods, in runs of this length.

        A forecaster that follows outcomes keeps the others as unobserved, so that its lags stay in place. It
        also keeps the latest run, which is where the coming periods start from and no part of the estimate.
        """
        history = self.history
        period = history.moment
        count = int(period[-1]) + 1
        if not (self._tags.follows_outcomes and history.times is not None):
            return history.take(np.flatnonzero(np.isin(period, half_sample(count, rng, run))))
        run = max(run, count // _MOST_RUNS)
        return history.hiding(~np.isin(period, half_sample(count, rng, run)) & (period < count - run))

    def prepare(self, periods: int = 1) -> None:
        self._fitted.forecaster.prepare(max(periods, self.horizon), as_path=self.horizon > 1)

    def appended(self, rows: History) -> Self:
        if not len(rows.X):
            return self
        require_later(self.latest, rows)
        rows = rows.in_time_order()
        later = copy(self)
        later._fitted = self._fitted.appended(rows)
        later.appended_rows = (*self.appended_rows, rows)
        return later
