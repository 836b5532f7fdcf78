"""The user's features as numbers, and what to do where coming ones are missing or unlike any before."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError, Integers, listing
from leopt.data.features import first_cell
from leopt.forecast.auto.smoothing import zeroed
from leopt.forecast.default_pipeline import ColumnTypes

# Round figures, chosen by judgement.
MAX_LEVELS = 30  # of one category; the rarer ones count as none of these
MAX_CURVED = 12  # features that get a bent line, and MAX_RICH that get their changes: the rest enter plainly
MAX_RICH = 40
OFTEN_MISSING = 0.05  # from this share on, a gap is taken to mean something
NOTED = 0.5  # widths of its past range beyond which a value is noted,
FOLLOWED = 1.0  # beyond which the forecast stops following it,
REFUSED = 20.0  # and beyond which it is in other units
STAND_INS = 10  # past values that are tried for a missing one
RECENT = 200  # rows that they come from


class Covariates:
    """Encodes tables like `table`, which has `width` rows to a decision. `seen` marks those with outcomes."""

    def __init__(self, table: pd.DataFrame, width: int, seen: Booleans, *, is_dated: bool) -> None:
        self._width = width
        self._types = ColumnTypes(() if is_dated else "auto", timeline=not is_dated, strict=False).choose(
            table
        )
        typed = self._typed(table)
        used = typed[seen]
        numbers = [name for name, column in used.items() if column.dtype.kind == "f"]
        self._low = used[numbers].min()
        self._high = used[numbers].max()
        self._numbers = [name for name in numbers if self._low[name] < self._high[name]]
        self._constants = [name for name in numbers if self._low[name] == self._high[name]]
        self._flagged = [name for name in numbers if OFTEN_MISSING <= used[name].isna().mean() < 1]
        self._levels = {name: _levels(used[name]) for name in typed.columns if name not in numbers}
        self.sources: list[Hashable] = [*self._numbers, *self._flagged]
        """The feature behind each column."""
        self.sources += [name for name, levels in self._levels.items() for _ in levels]
        chosen = {*self._types.numbers_, *self._types.categories_, *dict(self._types.calendar_)}
        self.ignored = [name for name in table.columns if name not in chosen]
        self.date_columns = list(dict(self._types.calendar_))

        raw = self._raw(typed)[seen]
        self._mean = np.nanmean(raw, axis=0)
        self._deviation = np.maximum(np.nanstd(raw, axis=0), 1e-300)
        values = (raw - self._mean) / self._deviation
        self.lowest = np.nanmin(values, axis=0).astype(np.float32)
        self.highest = np.nanmax(values, axis=0).astype(np.float32)
        sample = values[:: max(len(values) // 20_000, 1)]
        distinct = np.array([len(np.unique(column[~np.isnan(column)])) for column in sample.T], np.int64)
        self.habits = np.nanmean(np.sqrt(np.abs(values)), axis=0) ** 2
        """How far each column usually lies from its mean."""
        self.is_flag = distinct <= 2
        self.curved = np.flatnonzero(distinct > 4)[:MAX_CURVED]
        self.knots = np.nanquantile(sample[:, self.curved], [0.2, 0.5, 0.8], axis=0).reshape(3, -1)
        self.rich = np.arange(min(len(self.sources), MAX_RICH))
        """The columns whose changes are features too."""

    def _typed(self, table: pd.DataFrame) -> pd.DataFrame:
        typed = self._types.transform(table)
        return (
            typed if self._types.numbers_ or self._types.categories_ or self._types.calendar_ else typed[[]]
        )

    def _raw(self, typed: pd.DataFrame) -> np.ndarray:
        columns = [typed[name].to_numpy() for name in self._numbers]
        for name in self._flagged:
            columns.append(np.isnan(typed[name].to_numpy()))
        for name, levels in self._levels.items():
            columns.extend(levels.get_indexer(typed[name]) == np.arange(len(levels))[:, None])
        return np.array(columns, np.float64).reshape(len(columns), len(typed)).T

    def encoded(self, table: pd.DataFrame) -> np.ndarray:
        """Shape `(decisions, width, columns)`, with NaN where a number that is seldom missing is missing."""
        values = (self._raw(self._typed(table)) - self._mean) / self._deviation
        for name in set(self._flagged).intersection(self._numbers):
            column = self._numbers.index(name)
            values[:, column] = zeroed(values[:, column])
        reach = FOLLOWED * (self.highest - self.lowest)
        values = np.clip(values, self.lowest - reach, self.highest + reach).astype(np.float32)
        return values.reshape(len(table) // self._width, self._width, len(self.sources))

    def check(self, table: pd.DataFrame) -> list[str]:
        """Notes on numbers that are missing or outside the history's range. Those far outside are refused."""
        typed = self._typed(table)
        notes = []
        for name in (*self._numbers, *self._constants):
            values = typed[name].to_numpy()
            low = self._low[name]
            high = self._high[name]
            beyond = np.maximum(values - high, low - values)
            if name in self._numbers and name not in self._flagged and np.isnan(values).any():
                cell = first_cell(pd.Series(values, table.index, name=name), np.isnan(values))
                notes.append(f"X has no value in {cell}, so the forecast covers its past values.")
            if not (beyond > NOTED * (high - low)).any():
                continue
            cell = first_cell(pd.Series(values, table.index, name=name), beyond == np.nanmax(beyond))
            found = f"X has {cell.value:g} in {cell}, where the history"
            if low == high:
                notes.append(f"{found} only had {low:g}. Its effect is unknown, and is left out.")
            elif np.nanmax(beyond) > REFUSED * (high - low):
                raise InputError(
                    f"{found} only ran from {low:g} to {high:g}.",
                    hint="Check its units. If it is right, the history says nothing about it: cap the value.",
                )
            else:
                notes.append(f"{found} only ran from {low:g} to {high:g}. The forecast there is a guess.")
        return notes

    def notes(self) -> list[str]:
        notes = []
        if self.ignored:
            notes.append(
                f"These columns are empty, dates or identifiers, and are not used: {_named(self.ignored)}."
            )
        if self.date_columns:
            notes.append(
                f"The dates in {_named(self.date_columns)} only give calendar features. Name the one that "
                "orders the rows as the time, and the forecast will follow recent outcomes too."
            )
        return notes


def _named(columns: Sequence[Hashable]) -> str:
    return listing(map(repr, columns))


def _levels(column: pd.Series) -> pd.Index:
    counts = column.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    return counts.index[: MAX_LEVELS if len(counts) > 2 else len(counts) - 1].astype(object)


def stand_ins(covariates: np.ndarray, past: np.ndarray) -> np.ndarray:
    """Versions of one decision's `(width, p)` covariates, whose gaps span the entry's own `past` values."""
    is_missing = np.isnan(covariates)
    past = past[-RECENT:]
    first: Integers = is_missing.argmax(axis=1)
    values = past[:, np.arange(len(first)), first]
    ranks = ((np.arange(STAND_INS)[:, None] + 0.5) / STAND_INS * (~np.isnan(values)).sum(axis=0)).astype(
        np.int64
    )
    rows = np.take_along_axis(values.argsort(axis=0, kind="stable"), ranks, axis=0)
    return np.where(is_missing, zeroed(past[rows, np.arange(len(first))]), covariates)
