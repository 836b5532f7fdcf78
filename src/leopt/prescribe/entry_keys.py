"""The entries of a model as rows of the user's table: which keys, and which period, each stands for.

Each axis gets its columns from its own labels alone, so adding a variable renames no column.
"""

from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, count

import numpy as np
import pandas as pd

from leopt.core import Block, InputError, Integers, Layout
from leopt.core.long_layout import QUANTITY, VARIABLE, Labels, key_count, shown_labels
from leopt.data.columns import column
from leopt.data.history import History
from leopt.data.keys import places, sorted_labels
from leopt.data.periods import Periods
from leopt.prescribe.adapter import Adapter

LABEL = "label"
PERIOD = "period"


class EntryKeys:
    """Names entries for the coming `rows`, which `adapter` has read. `uncertain` are the model's parameters.

    Attributes:
        times: The columns that tell the coming rows' decisions apart, with a row for each period.
        is_dated: Whether the first of them is a time.
    """

    def __init__(self, adapter: Adapter, rows: History, uncertain: Layout) -> None:
        history = adapter.history
        if rows.times is None and rows.X.shape == (1, 0) and adapter.times is not None:
            with suppress(InputError):  # a decision that was asked for without rows is the next period's
                rows = replace(rows, times=Periods.around_gaps(adapter.times.unique()).next(1))
        self._uncertain = uncertain
        self._series = _series(history, rows)
        self._horizon = adapter.horizon
        self._periods = _period_labels(uncertain, adapter.entries)
        self.times = _times(history, rows)
        self.is_dated = rows.times is not None
        for name in {VARIABLE, QUANTITY} & {*self.times, *self._series}:
            raise InputError(f"The long layout has a column {name!r} of its own. Rename that of the table.")

    def of(self, layout: Layout) -> tuple[pd.DataFrame, Integers]:
        """A row of keys for each entry, with its block's name as `variable`, and each entry's period."""
        pieces: dict[Hashable, list[pd.Series]] = {name: [] for name in self._series}
        period = np.zeros(layout.size, np.int64)
        for block, span in layout.spans():
            index = pd.RangeIndex(span.start, span.stop)
            positions = np.indices(block.shape).reshape(len(block.shape), block.size)
            for (table, is_period), along in zip(self._axes(block), positions, strict=True):
                if is_period:
                    period[span] = along
                for name, values in table.items():
                    pieces.setdefault(name, []).append(values.iloc[along].set_axis(index))
        keys = pd.DataFrame(index=pd.RangeIndex(layout.size))
        for name, parts in pieces.items():
            if parts:
                keys[name] = _joined(parts, keys.index)
        sizes = [block.size for block in layout.blocks]
        keys[VARIABLE] = pd.Index([block.name for block in layout.blocks]).repeat(sizes)
        return keys, period

    def _axes(self, block: Block) -> Iterator[tuple[pd.DataFrame, bool]]:
        """For each axis, its columns with a row for each position, and whether it is the periods."""
        taken: list[Hashable] = []
        has_periods = self._horizon == 1
        for length, labels in zip(block.shape, shown_labels(block, self._uncertain), strict=True):
            is_period = not has_periods and length == self._horizon and labels in (None, *self._periods)
            has_periods |= is_period
            reserved = [*self.times, *self._series, *taken, VARIABLE, QUANTITY]
            if is_period:
                table = pd.DataFrame() if labels is None else _own_columns(labels, PERIOD, reserved)
            elif (table := self._along_keys(block, length, labels, taken)) is None:
                table = _own_columns(labels or tuple(range(length)), LABEL, reserved)
            taken += list(table.columns)
            yield table, is_period

    def _along_keys(
        self, block: Block, length: int, labels: Labels | None, taken: Collection[Hashable]
    ) -> pd.DataFrame | None:
        """The user's own keys, if the axis runs along some."""
        free = [name for name in self._series if name not in taken]
        if labels is None:
            choices = [free] * (len(free) > 1) + [[name] for name in free]
            axes = [(names, sorted_labels(self._series, names)) for names in choices]
            axes = [(names, own) for names, own in axes if len(own) == length]
            if len(axes) > 1 and block.size < len(self._series):  # it could be either key
                axes = [(names, own) for names, own in axes if len(names) > 1]
        elif own_names := list(getattr(labels, "names", ())):
            axes = [(own_names, labels)] if set(own_names) <= set(free) else []
        else:
            axes = [(list(names), labels) for names in combinations(free, key_count(labels))]
        matches = []
        for names, own in axes:
            table = self._series[names]
            at = places(table[names[0]] if len(names) == 1 else list(table.itertuples(False, None)), own)
            found, first = np.unique(at, return_index=True)
            if (found >= 0).sum() == length:
                matches.append(((found < 0).any(), table.iloc[first[found >= 0]]))
        # A key that has no other values fits better than one of which these are a part.
        return min(matches, key=lambda match: match[0])[1] if matches else None


def _series(history: History, rows: History) -> pd.DataFrame:
    """The keys of each series, as the user wrote them. Those of a wide table are its columns' levels."""
    if history.is_long:
        table = (rows if rows.is_long and len(rows.X) else history).X.iloc[: history.width]
        return pd.DataFrame({name: column(table, name, "keys").array for name in history.key_names})
    columns = getattr(history.Y, "columns", None)
    return pd.DataFrame() if columns is None or None in columns.names else columns.to_frame(index=False)


def _times(history: History, rows: History) -> pd.DataFrame:
    """The date, or the row's label, or both where rows share a date."""
    table = pd.DataFrame(index=pd.RangeIndex(len(rows)))
    if rows.times is not None:
        default = "date" if rows.labels.dtype.kind not in "iuf" else "row"
        table[history.time or rows.labels.name or default] = rows.labels
        if rows.labels.is_unique:
            return table
    index = rows.index
    if not index.is_unique:
        index = table.index
    for level, name in enumerate(index.names):
        if name not in table:
            table[_unused("row", table.columns) if name is None else name] = index.get_level_values(level)
    return table


def _period_labels(uncertain: Layout, entries: Integers) -> list[Labels]:
    """Those of the uncertain parameters' axes of periods."""
    period = np.zeros(uncertain.size, np.int64)
    period[entries] = np.arange(len(entries))[:, None]
    return [
        labels
        for block, span in uncertain.spans()
        for axis, labels in enumerate(block.labels or () if block.shape else ())
        if np.diff(period[span].reshape(block.shape), axis=axis).any()
    ]


def _own_columns(labels: Labels, default: str, reserved: Collection[Hashable]) -> pd.DataFrame:
    """A column for each part of the labels, named as their index was."""
    parts: list[Labels] = [labels] if key_count(labels) == 1 else list(zip(*labels, strict=True))
    table = pd.DataFrame()
    for name, part in zip(getattr(labels, "names", [default] * len(parts)), parts, strict=True):
        table[_unused(name, [*reserved, *table.columns])] = pd.Series(list(part))
    return table


def _unused(name: Hashable, taken: Collection[Hashable]) -> Hashable:
    numbered = (f"{name}_{number}" for number in count(2))
    return next(own for own in numbered if own not in taken) if name in taken else name


def _joined(parts: list[pd.Series], index: pd.Index) -> pd.Series:
    """One column for all entries. Whole numbers stay whole beside empty cells, and mixed labels are text."""
    values = pd.concat(parts)
    if values.dtype == object and len({part.dtype.kind for part in parts}) > 1:
        values = values.astype(str)
    if len(values) < len(index) and values.dtype.kind in "iub":
        values = values.convert_dtypes()
    return values.reindex(index)
