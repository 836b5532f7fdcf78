"""The decisions that the user made in the past, read from `current=` and laid beside the history."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Decision, Floats, Hint, InputError, Integers, Layout, Option, listing, located
from leopt.core.layout import key_name
from leopt.core.long_layout import QUANTITY, VARIABLE, axis_names, row_entries, shown_labels
from leopt.data.columns import column, has_column, named_columns
from leopt.data.containers import as_pandas
from leopt.data.features import is_numeric, label_text
from leopt.data.history import History
from leopt.data.period_axis import SeriesNames, by_period, likely_axes
from leopt.data.times import are_dates, times
from leopt.prescribe.entry_keys import PERIOD
from leopt.prescribe.stand_ins import is_scored

WHAT = "current"


def read_current(given: Any, history: History, controls: Collection[Hashable]) -> tuple[Any, History]:
    """`given` as `Recorded` decisions unless it is a policy, and the history without their columns.

    Those are no features, since no one will make them once the planner does. A control is one all the same.
    """
    if given is None or callable(given) or hasattr(given, "fit"):
        return given, history
    names = _columns_named(given)
    if not names:
        return Recorded(as_pandas(given), history), history
    table = pd.DataFrame({name: column(history.X, own, WHAT) for name, own in names.items()})
    kept = [*controls, *(name for value in history.known.values() for name in named_columns(value))]
    dropped = [name for name in names.values() if name not in kept]
    return Recorded(table, history), replace(history, X=history.X.drop(columns=dropped))


def _columns_named(given: Any) -> dict[Hashable, Hashable]:
    """The column of `X` for each variable or entry."""
    if isinstance(given, Mapping) and all(isinstance(name, str) for name in given.values()):
        return {key_name(key): name for key, name in given.items()}
    return {name: name for name in named_columns(given)}


class Recorded:
    """A table of past decisions, wide or long, or else one decision that was made every time."""

    def __init__(self, given: Any, history: History) -> None:
        self._history = history
        self._is_dated = history.times is not None and (history.is_long or history.times.is_unique)
        self._fixed = None
        self._is_standing = False
        """Whether the table is one decision without a date, as a standing roster is."""
        self.notes: list[str] = []
        if not hasattr(given, "iloc") and np.ndim(given) and len(given) == len(history.X):
            given = pd.DataFrame(given, history.X.index)
        found = self._placed(given) if hasattr(given, "iloc") else None
        if found is None:
            self._fixed = [given] if np.isscalar(given) else given
        else:
            self._when, self._table = found

    def describe(self) -> str:
        is_same = self._is_standing or self._fixed is not None
        return "The same decision every time." if is_same else "The decisions that you made."

    def _placed(self, given: pd.Series | pd.DataFrame) -> tuple[pd.Index, pd.DataFrame] | None:
        """Each row's date or position in the history, and the other columns. None for a single decision."""
        history = self._history
        table = pd.DataFrame(given)
        if isinstance(given, pd.DataFrame) and _is_unplaced(table, history):
            self._is_standing = True
            return pd.Index(np.zeros(len(table), np.int64)), table
        has_keys = any(has_column(table, key) for key in history.key_names)
        runs_along = history.is_long and table.index.equals(history.X.index) and not has_keys
        if self._is_dated and not runs_along and (found := self._by_date(table, has_keys)):
            return found
        label = history.X.index.name or "row"  # a long plan has the rows' labels in a column
        table = table.set_index(label) if label in table.columns else table
        rows = self._rows(table.index)
        if (rows < 0).all():
            if isinstance(given, pd.Series):
                return None
            place = "dates or the row labels" if self._is_dated else "row labels"
            raise InputError(f"{WHAT} has none of the {place} of X, so its rows cannot be matched with them.")
        table = table[rows >= 0].drop(columns=[history.time], errors="ignore")
        rows = rows[rows >= 0]
        keys = {key: column(history.X, key, "keys").to_numpy()[rows] for key in history.key_names}
        return self._identity(history, rows), pd.concat(
            [pd.DataFrame(keys), table.reset_index(drop=True)], axis=1
        )

    def _by_date(self, table: pd.DataFrame, has_keys: bool) -> tuple[pd.Index, pd.DataFrame] | None:
        """The same, or None if it has no dates. Where it is a table of its own, row numbers would mislead."""
        history = self._history
        name = history.time or history.X.index.name
        if not has_column(table, name):
            dated = [own for own, values in table.items() if are_dates(values)]
            if len(dated) != 1 and not are_dates(table.index):
                if dated or has_keys:
                    raise InputError(
                        f"It is not plain which column of {WHAT} has the time of each decision.",
                        hint=f"Name it {name!r}, as in X." if name else "Make it the index, as in X.",
                    )
                return None
            name = None if are_dates(table.index) else dated[0]
        with located(WHAT):
            when = times(table, name, history.span)
        assert when is not None
        levels = [level for level in table.index.names if level not in (None, name, *table.columns)]
        levels = [level for level in levels if table.index.nlevels > 1 or level in history.key_names]
        return when, table.reset_index(levels).drop(columns=[name], errors="ignore")

    def _rows(self, index: pd.Index) -> Integers:
        own = self._history.X.index
        if index.equals(own):
            return np.arange(len(own))
        is_renumbered = len(index) < len(own) and index.equals(pd.RangeIndex(len(index)))  # as a file's are
        return own.get_indexer(index) if own.is_unique and not is_renumbered else np.full(len(index), -1)

    def _identity(self, history: History, rows: Integers) -> pd.Index:
        if self._is_standing:
            return pd.Index(np.zeros_like(rows))
        if self._is_dated and history.times is not None:
            return history.times[rows]
        return pd.Index(history.positions[rows])

    def _of_decisions(self, data: History) -> pd.Index:
        return self._identity(data, np.arange(len(data)) * data.width)

    def sets(self, block: Block) -> bool:
        """Whether it has values for this variable."""
        if self._fixed is not None:
            names = list(self._fixed.keys()) if hasattr(self._fixed, "keys") else []
        else:
            names = list(self._table[VARIABLE].unique() if VARIABLE in self._table else self._table.columns)
        return any(str(key_name(name)).partition("[")[0] == block.name for name in names)

    def decisions(
        self, data: History, units: Integers, layout: Layout, uncertain: Layout, horizon: int
    ) -> Floats:
        """Shape `(units, entries)`: what was decided at these of the decisions of `data`."""
        if self._fixed is not None:
            given = self._fixed
            if isinstance(given, Mapping):
                given = {key_name(key): value for key, value in given.items()}
            with located(WHAT):
                return np.tile(Decision.parse(layout, given, uncertain).vector, (len(units), 1))
        try:
            values = self._by_entry(data, layout, uncertain, horizon)[units]
        except InputError as error:
            period, entry, lead = _one_period(layout, horizon, data)
            if period.size == layout.size:
                raise
            try:
                by_period = self._by_entry(data, period, uncertain, horizon)
            except InputError as other:
                raise other from error
            values = by_period[np.minimum(units[:, None] + lead, len(data) - 1), entry]
        self._refuse_gaps(np.isnan(values) & is_scored(data)[units, None], data.labels[units], layout)
        return np.nan_to_num(values)

    def _by_entry(self, data: History, layout: Layout, uncertain: Layout, horizon: int) -> Floats:
        """A row for each decision of `data`, with NaN where the table has none."""
        table = self._table.drop(columns=[PERIOD] * (horizon > 1), errors="ignore")
        keys = self._keys(table, layout)
        if keys is None:
            cells = _numbers(table.iloc[:, _matched(table.columns, layout, uncertain, self._history)])
            self._refuse_repeats(pd.DataFrame({"when": self._when}))
            cells = cells.set_axis(self._when)
            return cells.reindex(self._of_decisions(data)).to_numpy()
        long = _long(table, keys, layout).reset_index(drop=True)
        names = long.drop(columns=QUANTITY)
        cell = names.groupby(list(names.columns), dropna=False, observed=True, sort=False).ngroup().to_numpy()
        distinct = names.iloc[np.unique(cell, return_index=True)[1]].reset_index(drop=True)
        when = self._when[np.resize(np.arange(len(table)), len(long))]
        self._refuse_repeats(pd.concat([pd.Series(when, name=None), names], axis=1))
        cells = _numbers(long[[QUANTITY]])[QUANTITY].set_axis([when, cell]).unstack()
        cells = self._filled(cells, distinct, data)
        if len(distinct) > layout.size:
            raise InputError(
                f"{WHAT} has {len(distinct):,} combinations of {listing(map(repr, keys))}, but the model "
                f"decides {layout.size:,} entries.",
                hint="Keep only the rows of the model's series, and the columns that name them.",
            )
        entries = row_entries(distinct, layout, uncertain, WHAT)
        if (is_repeat := pd.Index(entries).duplicated()).any():
            raise InputError(f"{WHAT} names {layout.names[entries[is_repeat.argmax()]]} in two ways.")
        values = np.full((len(data), layout.size), np.nan)
        values[:, entries] = cells.to_numpy()
        return self._with_unlisted(values, entries, layout, uncertain)

    def _with_unlisted(self, values: Floats, listed: Integers, layout: Layout, uncertain: Layout) -> Floats:
        """A roster lists only the shifts that are used. But a series without its order may be a cut file."""
        series = {axis for block in uncertain.blocks for axis in block.labels or ()}
        keys = {*self._history.key_names, PERIOD}
        is_optional = np.zeros(layout.size, bool)
        for block, span in layout.spans():
            names = set(axis_names(block))
            has_own_axes = names and not names & keys and not series & set(block.labels or ())
            is_optional[span] = bool(has_own_axes) and ((span.start <= listed) & (listed < span.stop)).any()
        is_absent = np.isnan(values)
        is_zero = is_absent & is_optional & ~is_absent.all(axis=1, keepdims=True)
        if is_zero.any():
            unlisted = listing(np.array(layout.names)[is_zero.any(axis=0)], 3)
            self.notes = [f"What your record of decisions does not list counts as 0: {unlisted}."]
        is_lacking = ~is_optional
        is_lacking[listed] = False
        if is_lacking.any():
            raise InputError(f"{WHAT} has no row for {listing(np.array(layout.names)[is_lacking])}.")
        return np.where(is_zero, 0.0, values)

    def _keys(self, table: pd.DataFrame, layout: Layout) -> list[Hashable] | None:
        """The columns that tell the rows of one decision apart, or None if the table is wide."""
        columns = list(table.columns)
        if VARIABLE in columns and QUANTITY in columns:
            return list(dict.fromkeys([*columns[: columns.index(QUANTITY)], VARIABLE]))
        axes = [name for names in map(axis_names, layout.blocks) if {*names} <= {*columns} for name in names]
        if own := [key for key in dict.fromkeys([*self._history.key_names, *axes]) if key in columns]:
            return own
        if self._when.is_unique:
            return None
        if QUANTITY in columns and len(columns) > 1:
            return [name for name in columns if name != QUANTITY]
        return [name for name, kind in table.dtypes.items() if not is_numeric(kind)] or None

    def _filled(self, cells: pd.DataFrame, keys: pd.DataFrame, data: History) -> pd.DataFrame:
        """On the dates of `data`. A series may lack a decision where its outcome is absent too."""
        when = self._of_decisions(data)
        found = cells.reindex(when)
        if data.missing == "zero":
            is_covered = (cells.index.min() <= when) & (when <= cells.index.max())
            found.loc[is_covered] = found.loc[is_covered].fillna(0)
        with suppress(InputError):  # a variable need not run along the series
            if data.series and data.is_long:
                is_seen = data.seen.any(axis=1).reshape(len(data), -1)[:, data.series.of_rows(keys)]
                is_open = found.isna() & ~is_seen & is_scored(data)[:, None]
                found = found.mask(is_open, found.ffill().bfill())
                if is_open.any(axis=None):
                    self.notes = [
                        "Where a series has neither an outcome nor a decision, its last decision stands in."
                    ]
        return found

    def _refuse_repeats(self, names: pd.DataFrame) -> None:
        if not (is_repeat := names.duplicated().to_numpy()).any():
            return
        if self._is_standing:
            place = "dates or the row labels" if self._is_dated else "row labels"
            raise InputError(
                f"{WHAT} has several decisions but none of the {place} of X, so they cannot be matched.",
                hint="Give it the history's column of times, or keep one decision to make every time.",
            )
        raise InputError(
            f"{WHAT} has more than one row for {listing(map(label_text, names.iloc[is_repeat.argmax()]))}.",
            hint="Sum them, or keep the one that was carried out.",
        )

    def _refuse_gaps(self, is_absent: np.ndarray, labels: pd.Index, layout: Layout) -> None:
        if not is_absent.any():
            return
        row, entry = np.argwhere(is_absent)[0]
        which = "" if is_absent[row].all() else f" on {layout.names[entry]}"
        others = np.count_nonzero(is_absent.any(axis=1)) - 1
        more = f", nor for {others:,} more of those that are scored" if others else ""
        raise InputError(
            f"{WHAT} has no decision{which} for {label_text(labels[row])}{more}.",
            hint=Hint(
                "Give 0 where nothing was ordered. If the record begins later, score only its dates, by ",
                Option("cv"),
                " in a comparison or ",
                Option("start"),
                " in a backtest.",
            ),
        )


def _numbers(table: pd.DataFrame) -> pd.DataFrame:
    found = table.apply(pd.to_numeric, errors="coerce").astype(float)
    if (is_wrong := (~np.isfinite(found) & table.notna()).to_numpy()).any():
        row, position = np.argwhere(is_wrong)[0]
        raise InputError(
            f"{WHAT} has {table.iloc[row, position]!r} in {table.columns[position]!r}, which is no quantity."
        )
    return found


def _is_unplaced(table: pd.DataFrame, history: History) -> bool:
    """Whether nothing in it says which of the history's rows or dates its own belong to."""
    if len(table) >= len(history.X) or not table.index.equals(pd.RangeIndex(len(table))):
        return False
    if any(has_column(table, name) for name in (history.time, history.X.index.name or "row") if name):
        return False
    return not any(are_dates(values) for _, values in table.items())


def _matched(columns: pd.Index, layout: Layout, uncertain: Layout, history: History) -> Integers:
    """For each entry, the position of its column in a wide table. Other columns are ignored."""
    if len(columns) == layout.size == 1:
        return np.zeros(1, np.int64)
    if (
        not layout.is_labelled and len(layout.blocks) == 1
    ):  # it runs along the outcomes, and takes their names
        block = layout.blocks[0]
        axes = shown_labels(block, uncertain)
        axes = [tuple(history.columns or ())] if axes == [None] else axes
        if tuple(len(axis or ()) for axis in axes) == block.shape:
            labelled = Layout([block._replace(labels=tuple(tuple(axis or ()) for axis in axes))])
            layout = labelled if any(labelled.find(name) is not None for name in columns) else layout
    named = np.flatnonzero([layout.find(name) is not None for name in columns])
    named = named if len(named) >= layout.size else np.arange(len(columns))
    try:
        return named[layout.match(list(columns[named]), WHAT)]
    except InputError as error:
        error.advise("Name the columns as the model's entries, or map each entry to its column of X.")
        raise


def _long(table: pd.DataFrame, keys: list[Hashable], layout: Layout) -> pd.DataFrame:
    """In the long layout, from a table with `keys` and a column for each variable."""
    if VARIABLE in keys:
        return table[[*keys, QUANTITY]]
    others = [name for name in table.columns if name not in keys]
    variables = {name: name for name in layout.by_name}
    if len(variables) == 1 and not variables.keys() <= set(others):
        numeric = [name for name in others if is_numeric(table[name].dtype)]
        own = [QUANTITY] if QUANTITY in others else numeric or others
        variables = dict.fromkeys(variables, own[0]) if len(own) == 1 else variables
    if not set(variables.values()) <= set(others):
        raise InputError(
            f"{WHAT} needs a column for each variable ({listing(map(repr, variables))}), but beside its keys "
            f"it has {listing(map(repr, others)) or 'none'}."
        )
    return pd.concat(
        table[keys].assign(**{VARIABLE: name, QUANTITY: table[own]}) for name, own in variables.items()
    )


def _one_period(layout: Layout, horizon: int, data: History) -> tuple[Layout, Integers, Integers]:
    """The variables without their axis of periods, and each entry's place among those and its period."""
    blocks: list[Block] = []
    entry = np.zeros(layout.size, np.int64)
    lead = np.zeros(layout.size, np.int64)
    start = 0
    for block, span in layout.spans():
        own = np.arange(block.size)[None]
        if horizon > 1 and (axes := likely_axes(block, horizon, SeriesNames.of(data))):
            period, own = by_period(Layout([block]), axes[:1], keeps_single=False)
            block = period.blocks[0]
        entry[span.start + own] = start + np.arange(own.shape[1])
        lead[span.start + own] = np.arange(len(own))[:, None]
        blocks.append(block)
        start += block.size
    return Layout(blocks), entry, lead
