"""A long table's rows as a grid of dates by series."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, InputError, Integers, Layout, listing
from leopt.data.columns import column, numbers_of
from leopt.data.features import first_cell


class Keys:
    """The key columns, each of which runs along one axis of the uncertain parameters.

    A series is one combination of keys. Series are numbered as the parameter's entries are.
    """

    def __init__(self, names: Sequence[Hashable], uncertain: Layout, table: pd.DataFrame) -> None:
        self.names = list(names)
        if len(set(self.names)) < len(self.names):
            raise InputError(f"keys names a column twice: {listing(map(repr, self.names))}.")
        columns = [column(table, name, "keys") for name in self.names]
        blocks = uncertain.blocks
        labels = {block.labels for block in blocks} - {None}
        if (
            len({block.shape for block in blocks}) != 1
            or len(labels) > 1
            or len(blocks[0].shape) != len(names)
        ):
            shapes = listing(f"{block.name} has shape {block.shape}" for block in blocks) or "there is none"
            raise InputError(
                f"keys gives {listing(map(repr, self.names))}. It takes one key for each axis of the "
                f"uncertain parameters, which must agree in shape and labels, but {shapes}."
            )
        self.parameter = blocks[0].name
        self.shape = blocks[0].shape
        self.labels = labels.pop() or () if labels else tuple(map(self._sorted, columns, self.shape))
        self.size = blocks[0].size

    def _sorted(self, values: pd.Series, length: int) -> tuple[Hashable, ...]:
        levels = tuple(pd.factorize(values, sort=True)[1].tolist())
        if len(levels) != length:
            raise InputError(
                f"The key {values.name!r} has {len(levels):,} values, but its axis of {self.parameter} has "
                f"{length:,}. The keys follow the order of the axes, {self.shape}."
            )
        return levels

    def describe(self, series: int) -> str:
        position = np.unravel_index(series, self.shape)
        return listing(
            f"{name} {own[i]}" for name, own, i in zip(self.names, self.labels, position, strict=True)
        )

    def positions(self, table: pd.DataFrame) -> list[Integers]:
        """For each key, each row's position along its axis."""
        found = []
        for axis, name in enumerate(self.names):
            values = column(table, name, "keys")
            codes, levels = pd.factorize(values)
            found.append(np.append(_places(levels, self.labels[axis]), -1)[codes])
            if (unknown := found[-1] < 0).any():
                cell = first_cell(values, unknown)
                swapped = any(_places([cell.value], labels)[0] >= 0 for labels in self.labels)
                raise InputError(
                    f"The key {cell.value!r} ({cell}) is not among the labels of {self.parameter} on that "
                    f"axis: {listing(self.labels[axis])}."
                    + " The keys must follow the order of the axes."
                    * swapped
                )
        return found

    def categories(self, axis: int, positions: Integers) -> pd.Categorical:
        """A key as a feature. scikit-learn would read the text "17" as a quantity, so it is "store 17"."""
        texts = pd.Series([str(label) for label in self.labels[axis]])
        if pd.to_numeric(texts, errors="coerce").notna().all():
            texts = f"{self.names[axis]} " + texts
        return pd.Categorical.from_codes(positions, texts)

    def entries(self, block: Block, what: str) -> Integers:
        """For each series, its entry of a known parameter that runs along some of the keys."""
        position = np.indices(self.shape).reshape(len(self.shape), -1)
        free = list(range(len(self.shape)))
        entry = np.zeros(self.size, np.int64)
        for axis, length in enumerate(block.shape if block.size > 1 else ()):
            places = {
                key: _places(self.labels[key], block.labels[axis]) if block.labels else np.arange(length)
                for key in free
                if self.shape[key] == length
            }
            keys = [key for key, own in places.items() if own.min() >= 0]
            if not keys or (len(keys) > 1 and block.shape != self.shape):
                raise InputError(
                    f"{what} is a column, but the axes of {block.name} {block.shape} cannot be matched to "
                    f"the keys {listing(map(repr, self.names))}. Give it the labels of those keys."
                )
            free.remove(keys[0])
            entry = entry * length + places[keys[0]][position[keys[0]]]
        return entry


def _places(values: Any, labels: Sequence[Hashable]) -> Integers:
    """Each value's position among the labels, or -1."""
    axis = Layout([Block("", (len(labels),), (tuple(labels),))])
    exact = {label: i for i, label in enumerate(labels)}  # 2.0 is 2
    found = (exact.get(value, axis.find(value)) for value in values)
    return np.array([-1 if place is None else place for place in found], np.int64)


class Grid:
    """`rows[d, s]` is the position in `table` of the row for `dates[d]` and the series `s`."""

    def __init__(self, keys: Keys, table: pd.DataFrame, times: pd.Index) -> None:
        self.keys = keys
        self.table = table
        self.positions = keys.positions(table)
        date, dates = pd.factorize(times, sort=True)
        self.dates = dates.rename(times.name)
        cell = date * keys.size + np.ravel_multi_index(self.positions, keys.shape)
        order = np.argsort(cell, kind="stable")
        cell = cell[order]
        if (twice := np.flatnonzero(np.diff(cell) == 0)).size:
            rows = table.index[order[cell == cell[twice[0]]]]
            raise InputError(
                f"X has more than one row for {self.describe(cell[twice[0]])}: rows {listing(rows)}. "
                "Sum them, or add the key that tells them apart."
            )
        if missing := len(dates) * keys.size - len(cell):
            first = int(np.argmax(np.append(cell, -1) != np.arange(len(cell) + 1)))
            raise InputError(
                f"X has no row for {self.describe(first)}"
                + f", nor for {missing - 1:,} more" * (missing > 1)
                + ". Each date needs a row for every series. Where the outcome is unknown, add the row and "
                "mark it with observed=. To split by date in a search, use DateSplit."
            )
        self.rows: Integers = order.reshape(len(dates), keys.size)

    def describe(self, cell: int) -> str:
        date, series = divmod(int(cell), self.keys.size)
        return f"{self.dates.astype(str)[date]}, {self.keys.describe(series)}"

    def known(self, known: Mapping[str, Any], parameters: Layout) -> dict[str, Any]:
        """`known`, with each column, and each Series over the table's rows, as a value per date."""
        by_date = dict(known)
        for (name, value), block in product(known.items(), parameters.blocks):
            what = f"known[{name!r}]"
            if block.name != name:
                continue
            if isinstance(value, str):
                by_date[name] = self._per_date(column(self.table, value, what), block, what)
            elif isinstance(value, pd.Series) and value.index.equals(self.table.index):
                by_date[name] = self._per_date(value, block, what)
        return by_date

    def _per_date(self, values: pd.Series, block: Block, what: str) -> Floats:
        numbers = numbers_of(values, what)[self.rows]
        entry = self.keys.entries(block, what)
        first = np.unique(entry, return_index=True)[1]
        if (differs := numbers != numbers[:, first[entry]]).any():
            date, series = np.argwhere(differs)[0]
            other = first[entry[series]]
            raise InputError(
                f"{what} is {numbers[date, series]:g} for {self.describe(int(differs.argmax()))} but "
                f"{numbers[date, other]:g} for {self.keys.describe(other)}. "
                f"Both rows set {Layout([block]).names[entry[series]]}, so they must agree."
            )
        return numbers[:, first].reshape(len(numbers), *block.shape)
