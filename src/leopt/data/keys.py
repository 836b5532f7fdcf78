"""The series of a long table: which uncertain entry each combination of keys is."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, Hint, InputError, Integers, Layout, Option, listing
from leopt.core.long_layout import key_count
from leopt.data.columns import column, numbers_of
from leopt.data.containers import plain
from leopt.data.features import first_cell, label_text

Labels = Sequence[Hashable]
_DROP_SERIES = "If the model no longer has that series, drop its rows from the table."


class Keys:
    """The series that the key columns `names` tell apart, numbered as a parameter's entries are.

    Each key runs along one axis of the `uncertain` parameters. An axis whose labels are tuples, as from a
    MultiIndex, takes a key for each of their parts. Axes without labels take those of `table`, sorted.
    """

    def __init__(self, names: Sequence[Hashable], uncertain: Layout, table: pd.DataFrame) -> None:
        self.names = list(names)
        self.uncertain = uncertain
        block = self._shared_block()
        self._parameter = block.name
        self._shape = block.shape
        self.size = block.size
        self._keys_of_axis = self._divided(block)
        axes = block.labels or [self._sorted(table, axis) for axis in range(len(block.shape))]
        parts: list[Any] = [
            labels if len(keys) > 1 else [(label,) for label in labels]
            for labels, keys in zip(axes, self._keys_of_axis, strict=True)
        ]
        series = [sum(one, ()) for one in product(*parts)]
        factorized = [pd.factorize(_index(labels)) for labels in zip(*series, strict=True)]
        self._codes = [codes for codes, _ in factorized]
        """For each key, each series' position among that key's `_levels`."""
        self._levels = [levels.tolist() for _, levels in factorized]
        self._lookups = [_index(levels) for levels in self._levels]
        self._numbers = pd.Index(self._combined(self._codes))

    def _shared_block(self) -> Block:
        blocks = self.uncertain.blocks
        labels = {block.labels for block in blocks} - {None}
        if len({block.shape for block in blocks}) != 1 or len(labels) > 1:
            raise self._mismatch()
        return blocks[0]._replace(labels=labels.pop() if labels else None)

    def _divided(self, block: Block) -> list[tuple[int, ...]]:
        """The keys of each axis."""
        widths = [1] * len(block.shape)
        if len(widths) != len(self.names) and block.labels and block.shape:
            widths = [key_count(labels) for labels in block.labels]
        elif len(widths) == 1:
            widths = [len(self.names)]
        if sum(widths) != len(self.names):
            raise self._mismatch()
        ends = np.cumsum(widths).tolist()
        return [tuple(range(end - width, end)) for end, width in zip(ends, widths, strict=True)]

    def _mismatch(self) -> InputError:
        shapes = listing(f"{block.name} has shape {block.shape}" for block in self.uncertain.blocks)
        return InputError(
            f"keys gives {listing(map(repr, self.names))}. It takes one key for each axis of the uncertain "
            f"parameters, which must agree in shape and labels, but {shapes or 'there is none'}.",
            hint=Hint(
                "For several keys on one axis, label it with a MultiIndex. If an axis is the coming "
                "periods, give their number as ",
                Option("horizon"),
                ".",
            ),
        )

    def _sorted(self, table: pd.DataFrame, axis: int) -> Labels:
        names = [self.names[key] for key in self._keys_of_axis[axis]]
        labels = sorted_labels(table, names)
        if len(labels) != self._shape[axis]:
            raise InputError(
                f"The key {listing(map(repr, names))} has {len(labels):,} values, but its axis of "
                f"{self._parameter} has {self._shape[axis]:,}. The keys follow the order of the axes, "
                f"{self._shape}."
            )
        return labels

    def _combined(self, codes: Sequence[Integers]) -> Integers:
        return np.asarray(np.ravel_multi_index(codes, [len(levels) for levels in self._levels]))

    def describe(self, series: int) -> str:
        keys = zip(self.names, self._levels, self._codes, strict=True)
        return listing(f"{name} {levels[codes[series]]}" for name, levels, codes in keys)

    def of_rows(self, table: pd.DataFrame) -> Integers:
        """The series of each row."""
        codes = [self._key_codes(table, key) for key in range(len(self.names))]
        series = self._numbers.get_indexer(self._combined(codes))
        if (series < 0).any():
            row = int(series.argmin())
            keys = listing(f"{name} {column(table, name, 'keys').iloc[row]}" for name in self.names)
            raise InputError(
                f"X has {keys} in row {label_text(table.index[row])}, but that combination is not among "
                f"the labels of {self._parameter}.",
                hint=_DROP_SERIES,
            )
        return series

    def _key_codes(self, table: pd.DataFrame, key: int) -> Integers:
        values = column(table, self.names[key], "keys")
        lookup = self._lookups[key]
        codes = lookup.get_indexer(values) if values.dtype == lookup.dtype else np.array([-1])
        if (codes < 0).any():
            codes = places(values, self._levels[key])
        if (codes < 0).any():
            if key_count(self._levels[key]) > 1:  # the axis is for several keys, so another is for none
                raise self._mismatch()
            cell = first_cell(values, codes < 0)
            is_swapped = any(places([cell.value], levels)[0] >= 0 for levels in self._levels)
            raise InputError(
                f"The key {cell.value!r} ({cell}) is not among the labels of {self._parameter} on that "
                f"axis: {listing(self._levels[key])}.",
                hint="The keys must follow the order of the axes." if is_swapped else _DROP_SERIES,
            )
        return codes

    def grid(self, table: pd.DataFrame, times: pd.Index) -> tuple[pd.Index, Integers]:
        """The dates in order, and the position of each date's row for each series, or -1: `(dates, size)`."""
        date, dates = pd.factorize(times, sort=True)
        cell = date * self.size + self.of_rows(table)
        rows = np.full(len(dates) * self.size, -1)
        rows[cell] = np.arange(len(cell))
        if (overwritten := rows[cell] != np.arange(len(cell))).any():
            twice = cell[overwritten].min()
            raise InputError(
                f"X has more than one row for {self.describe_cell(dates, twice)}: rows "
                f"{listing(table.index[cell == twice])}. Sum them, or add the key that tells them apart."
            )
        return dates.rename(times.name), rows.reshape(len(dates), self.size)

    def require_every_row(self, dates: pd.Index, rows: Integers) -> None:
        """Refuse a `grid` with an absent row."""
        if count := np.count_nonzero(rows < 0):
            others = f", nor for {count - 1:,} more" if count > 1 else ""
            raise InputError(
                f"X has no row for {self.describe_cell(dates, int(rows.argmin()))}{others}. A date's "
                "decision covers every series, so it needs a row for each."
            )

    def describe_cell(self, dates: pd.Index, cell: int) -> str:
        date, series = divmod(int(cell), self.size)
        return f"{label_text(dates[date])}, {self.describe(series)}"

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with every series of each date in order, with the model's labels in its key columns."""
        table = table.copy(deep=False)
        for name, lookup, codes in zip(self.names, self._lookups, self._codes, strict=True):
            table[name] = lookup.array.take(np.resize(codes, len(table)))
        return table

    def as_categories(self, table: pd.DataFrame) -> pd.DataFrame:
        """The same with keys as features. scikit-learn would read "17" as a quantity, so it is "store 17"."""
        table = table.copy(deep=False)
        for name, levels, codes in zip(self.names, self._levels, self._codes, strict=True):
            texts = pd.Series([str(label) for label in levels])
            if pd.to_numeric(texts, errors="coerce").notna().all():
                texts = f"{name} " + texts
            table[name] = pd.Categorical.from_codes(np.resize(codes, len(table)), texts)
        return table

    def per_date(self, values: pd.Series, dates: pd.Index, block: Block, what: str) -> Floats:
        """A known parameter on each date, `(dates, *shape)`, from its value in each row of a full grid."""
        numbers = numbers_of(values, what).reshape(len(dates), self.size)
        entry = self._entries(block, what)
        first = np.unique(entry, return_index=True)[1]
        if (differs := numbers != numbers[:, first[entry]]).any():
            date, series = np.argwhere(differs)[0]
            other = first[entry[series]]
            raise InputError(
                f"{what} is {numbers[date, series]:g} for {self.describe_cell(dates, int(differs.argmax()))} "
                f"but {numbers[date, other]:g} for {self.describe(other)}. "
                f"Both rows set {Layout([block]).names[entry[series]]}, so they must agree."
            )
        return numbers[:, first].reshape(len(dates), *block.shape)

    def _entries(self, block: Block, what: str) -> Integers:
        """For each series, its entry of a known parameter that runs along some of the keys."""
        taken = set[int]()
        entry = np.zeros(self.size, np.int64)
        for axis, length in enumerate(block.shape):
            if length == 1:
                continue
            matches = {
                keys: position
                for keys, position in self._along(block.labels[axis] if block.labels else None)
                if taken.isdisjoint(keys) and np.array_equal(np.unique(position), np.arange(length))
            }
            if not matches or (len(matches) > 1 and block.shape != self._shape):
                raise InputError(
                    f"{what} is a column, but the axes of {block.name} {block.shape} cannot be matched to "
                    f"the keys {listing(map(repr, self.names))}. Give it the labels of those keys."
                )
            keys, position = next(iter(matches.items()))
            taken.update(keys)
            entry = entry * length + position
        if len(np.unique(entry)) < block.size:
            raise InputError(f"{what} is a column, but some entries of {block.name} belong to no series.")
        return entry

    def _along(self, labels: Labels | None) -> Iterator[tuple[tuple[int, ...], Integers]]:
        """The keys that an axis with these labels might follow, and each series' position along it."""
        if labels is None:
            yield from zip(self._keys_of_axis, np.indices(self._shape).reshape(-1, self.size), strict=True)
            return
        for keys in combinations(range(len(self.names)), key_count(labels)):
            parts = [_index(self._levels[key])[self._codes[key]] for key in keys]
            yield keys, places(parts[0] if len(keys) == 1 else list(zip(*parts, strict=True)), labels)


def sorted_labels(table: pd.DataFrame, names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """The distinct values of one key in order, or the distinct tuples of several.

    Only an ordered categorical has an order of its own. Any other may list its categories as they first came.
    """
    keys = [pd.Index(column(table, name, "keys"), tupleize_cols=False) for name in names]
    keys = [key if getattr(key.dtype, "ordered", False) else plain(key) for key in keys]
    if len(keys) == 1:
        return tuple(pd.factorize(keys[0], sort=True)[1].tolist())
    return tuple(pd.MultiIndex.from_arrays(keys).dropna().unique().sort_values())


def places(values: Any, labels: Labels) -> Integers:
    """Each value's position among the labels, or -1. They meet as a table's columns meet labels."""
    codes, distinct = pd.factorize(_index(values) if isinstance(values, list) else values)
    axis = Layout([Block("", (len(labels),), (tuple(labels),))])
    exact = {label: i for i, label in enumerate(labels)}  # 2.0 is 2
    found = (exact[value] if value in exact else axis.find(value) for value in distinct)
    return np.array([*(-1 if place is None else place for place in found), -1], np.int64)[codes]


def _index(labels: Labels) -> pd.Index:
    return pd.Index(list(labels), tupleize_cols=False)
