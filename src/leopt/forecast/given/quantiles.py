"""A forecast that comes as columns of quantiles."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Scenarios, listing
from leopt.data.decision_rows import by_decision
from leopt.data.history import History
from leopt.forecast.given.base import Form
from leopt.forecast.given.columns import Matcher, forecast_numbers, spelled
from leopt.forecast.quantiles import SCENARIOS, QuantileFunction, Record, Support, joint_levels, windows


class Quantiles(Form):
    """The quantiles give each entry's spread. Their history gives the tails and the dependence."""

    def __init__(self, given: Any, history: History, weights: Floats | None) -> None:
        """`weights` has one for each decision."""
        super().__init__(history)
        table = history.features
        levels = _checked_levels(given)
        self._levels = np.array(levels, dtype=float)
        matcher = Matcher(history, "quantiles")
        self.columns = [name for level in levels for name in matcher.wanted(given[level], table)]
        if any(name is not None for name in spelled(self.columns, table)):
            self.columns = [name for level in levels for name in matcher.matched(given[level], table)]
        if len(set(self.columns)) < len(self.columns):
            twice = next(name for name in self.columns if self.columns.count(name) > 1)
            raise InputError(f"quantiles names the column {twice!r} twice. Each level needs its own.")
        self._entry_names = history.entry_names
        parameters = (
            np.arange(history.values.shape[1]) if history.is_long else np.zeros(len(self._entry_names))
        )
        self._families = parameters.astype(np.int64).repeat(self._width)
        record = self._record(table, history)
        self._function = QuantileFunction(self._levels, record, self._families, Support.of(record.outcomes))
        self._date_weights = np.ones(len(history)) if weights is None else weights

    def _record(self, table: pd.DataFrame, history: History) -> Record:
        """A row needs no forecast. It then shows nothing of how outcomes fall among the quantiles."""
        given = table.reindex(columns=self.columns)
        is_given = given.notna().to_numpy() & np.tile(
            history.seen[:, history.column_order], len(self._levels)
        )
        return Record(
            quantiles=self._by_entry(np.where(is_given, forecast_numbers(given, is_given), np.nan)),
            outcomes=history.outcomes_or_nan,
            weights=history.outcome_weights,
        )

    def _by_entry(self, numbers: Floats) -> Floats:
        """From the table's cells to `(decisions, entries, levels)`."""
        by_level = by_decision(numbers, self._width).reshape(-1, len(self._levels), len(self._families))
        return by_level.transpose(0, 2, 1)

    def _scenarios(self, table: pd.DataFrame, periods: int) -> Iterator[Floats]:
        """The values of each run of this many decisions."""
        forecasts = self._by_entry(forecast_numbers(table[self.columns]))
        weights = windows(self._date_weights[:, None], periods).mean(axis=1)
        levels = joint_levels(windows(self._function.scores, periods), weights, SCENARIOS)
        entries = np.tile(np.arange(len(self._families)), periods)
        return (
            np.take_along_axis(self._function.values(quantiles, entries), levels, axis=0)
            for quantiles in forecasts.reshape(-1, len(entries), len(self._levels))
        )

    def distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return (Scenarios(values, columns=self._names) for values in self._scenarios(table, 1))

    def paths(self, table: pd.DataFrame) -> Scenarios:
        return Scenarios(next(self._scenarios(table, len(table) // self._width)))

    def notes(self) -> list[str]:
        if np.isnan(self._function.scores).all():
            return [
                f"The history has no forecasts in {listing(map(repr, self.columns))}, so the quantiles are "
                "unchecked, their tails are normal, and entries are taken as independent."
            ]
        return self._function.notes(self._entry_names)


def _checked_levels(given: Any) -> list[Any]:
    """The keys of `quantiles`, in rising order."""
    if not isinstance(given, Mapping) or len(given) < 2:
        raise InputError(
            "quantiles must map two or more levels to their columns, as {0.1: 'p10', 0.9: 'p90'} does, "
            f"but it is {given!r}.",
            hint="Give a single column of forecasts as columns=.",
        )
    for level in given:
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            raise InputError(
                f"The keys of quantiles are levels between 0 and 1, such as 0.9, but one is {level!r}."
            )
    return sorted(given)
