"""From a table as the user has it to one with a row per decision."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, InputError, Integers, Layout, Problem, Scenarios, listing
from leopt.data.columns import has_column, named_columns
from leopt.data.dates import times
from leopt.data.features import Features, as_table
from leopt.data.grid import Grid, Keys
from leopt.data.known import Known, KnownData, merged
from leopt.data.observed import paired
from leopt.data.screening import refuse_stray_words, row_labels
from leopt.prescribe.targets import Targets


class Rows(NamedTuple):
    """The rows behind `n` decisions."""

    index: pd.Index
    """What each decision is called: its row's label, or its date in a long table."""
    table: pd.DataFrame
    """Indexed by time where there is one. A long table has each date's series together and in order."""
    given: pd.DataFrame
    """The same rows as they came."""
    grid: Grid | None = None

    def known(self, problem: Problem, *arguments: Known) -> KnownData:
        if self.grid is None:
            return KnownData(problem, self.given, *arguments)
        by_date = self.grid.known(merged(*arguments), problem.parameters)
        return KnownData(problem, pd.DataFrame(index=self.index), by_date)

    def take(self, decisions: Integers) -> "Rows":
        width = len(self.table) // len(self.index)
        rows = (decisions[:, None] * width + np.arange(width)).ravel()
        return Rows(self.index[decisions], self.table.iloc[rows], self.given.iloc[rows])


class History(NamedTuple):
    rows: Rows
    outcomes: Floats
    """Shape `(n, k)` in the order of ξ, with zeros where unobserved."""
    seen: Booleans

    def take(self, decisions: Integers) -> "History":
        return History(self.rows.take(decisions), self.outcomes[decisions], self.seen[decisions])


class TableRoles:
    """Which columns are time, keys and mask, and how the targets meet the uncertain entries."""

    def __init__(
        self, uncertain: Layout, time: Hashable, keys: Any, observed: Any, uses_calendar: bool
    ) -> None:
        self._uses_calendar = uses_calendar
        self._uncertain = uncertain
        self.time = time
        self._key_names = [] if keys is None else [keys] if np.isscalar(keys) else list(keys)
        self.masks = named_columns(observed)
        self.keys: Keys | None = None
        if twice := [name for name in self._key_names if name in (time, *self.masks)]:
            raise InputError(f"The column {twice[0]!r} is a key, so it cannot be time= or observed= too.")

    def training(
        self, X: Any, Y: Any, observed: Any, keeps_targets: bool = False, reads_every_column: bool = True
    ) -> History:
        """The decisions with anything observed, in time order. This fixes the keys and targets."""
        # A copy, since the history is kept for refitting.
        table, targets, seen = paired(X, Y, observed, lambda X: as_table(X).copy())
        self.is_dated = times(table, self.time) is not None
        self.target_columns = targets.columns
        self.copies = [] if keeps_targets else _copied_targets(table, Y)
        stated = [self.time, *self._key_names, *self.masks]
        self.labels = row_labels(table, stated)
        if reads_every_column:  # here the rows still have the user's index
            refuse_stray_words(table, [*stated, *self.labels])
        if self._key_names:
            if not self.is_dated:
                raise InputError("keys needs time= or a DatetimeIndex, to say which rows are one decision.")
            self.keys = Keys(self._key_names, self._uncertain, table)
            self.targets = Targets(self._uncertain, Scenarios([[0] * self._uncertain.size]))
            self.targets.names = self._uncertain.headers
        else:
            self.targets = Targets(self._uncertain, targets)
        history = self._history(table, targets, seen)
        kept = np.flatnonzero(history.seen.any(axis=1))
        if self.is_dated and not self.keys:
            kept = kept[history.rows.table.index[kept].argsort(kind="stable")]
        if len(kept) < 2:
            unit = f"{'date' if self.keys else 'row'}{'' if seen.all() else ' that is observed'}"
            raise InputError(
                f"The history has {'one' if len(kept) else 'no'} {unit}. "
                "It takes at least two to learn how outcomes vary."
            )
        if (never := ~history.seen.any(axis=0)).any():
            raise InputError(
                f"observed leaves no value of {listing(np.array(self._uncertain.names)[never])}."
            )
        return history if np.array_equal(kept, np.arange(len(history.seen))) else history.take(kept)

    def held_out(self, X: Any, Y: Any, observed: Any, features: Features) -> History:
        """Every decision of a table with outcomes, in its own order, or by date if it is long."""
        return self._history(*paired(X, Y, observed, features.rows))

    def rows(self, table: pd.DataFrame) -> Rows:
        """New rows. Unless they are long, they may lack the time, which not every forecast uses."""
        if self.keys and table.columns.empty and table.index.equals(pd.RangeIndex(1)):  # X is None
            return Rows(table.index, table, table)
        found = times(table, self.time if self.keys or has_column(table, self.time) else None)
        own = [
            name
            for name in (self.time, *self.masks, *self.copies, *self.labels)
            if name is not None and name in table.columns
        ]
        features = table.drop(columns=own) if own else table
        if found is not None and self.is_dated:
            features = features.set_axis(found)
            if self._uses_calendar and features.columns.empty and not self.keys:
                features["date"] = found  # a forecaster refuses a table without columns
        if self.keys is None:
            return Rows(table.index, features, table)
        if found is None:
            raise InputError(
                "X needs a DatetimeIndex, as the history had, to say which rows are one decision."
            )
        grid = Grid(self.keys, table, found)
        features = features.copy()
        for axis, name in enumerate(self.keys.names):
            features[name] = self.keys.categories(axis, grid.positions[axis])
        order = grid.rows.ravel()
        return Rows(grid.dates, features.iloc[order], table.iloc[order], grid)

    def _history(self, table: pd.DataFrame, targets: Scenarios, seen: Booleans) -> History:
        rows = self.rows(table)
        mask = Scenarios(seen.reshape(len(seen), *targets.entry_shape), columns=targets.columns)
        if self.keys is None:
            return History(rows, self.targets.values(targets), self.targets.values(mask) > 0)
        if rows.grid is None:
            raise InputError("X is missing: a long table needs its time and keys.")
        names = Layout.scalars(block.name for block in self._uncertain.blocks)
        if targets.dimension != names.size:
            raise InputError(
                f"With keys, Y has a column for each uncertain parameter ({listing(names.names)}), "
                f"but it has {targets.dimension}."
            )
        outcomes, shown = (
            part.arranged(names, "Y")[rows.grid.rows].transpose(0, 2, 1).reshape(len(rows.index), -1)
            for part in (targets, mask)
        )
        return History(rows, outcomes, shown > 0)


def _copied_targets(table: pd.DataFrame, Y: Any) -> list[Hashable]:
    """The columns of X that are Y's own, by name and by value. As features they would leak the outcome."""
    own = Y.items() if isinstance(Y, pd.DataFrame) else [(Y.name, Y)] if isinstance(Y, pd.Series) else []
    return [name for name, column in own if isinstance(name, str) and column.equals(table.get(name))]
