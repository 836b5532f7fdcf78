"""The series of a history, with what is known of each, and tables that have a row for each."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import InputError, Integers, Layout, listing
from leopt.data.keys import places
from leopt.formats.tables import Table
from leopt.formats.tables.read_table import typed_column
from leopt.formats.tables.typed import from_frame
from leopt.formats.tables.wide import require_distinct
from leopt.formats.text import Spelling


class LooseFrame(pd.DataFrame):
    """Finds a column whatever its letter case, so that `items.get("pack", 1)` does not miss `Pack`."""

    def _own(self, key: Any) -> Any:
        position = Layout.scalars(map(str, self.columns)).find(key) if isinstance(key, str) else None
        return key if position is None else self.columns[position]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._own(key))

    def __contains__(self, key: Any) -> bool:
        return bool(super().__contains__(self._own(key)))


@dataclass(frozen=True)
class Items:
    frame: pd.DataFrame
    """A row for each series in natural order, indexed by its keys. A model's function is handed this."""
    attributes: tuple[str, ...]
    """The columns of `frame` that the history's own rows lack."""

    def of_rows(self, table: Table) -> Integers:
        """The series of each row, or -1."""
        return positions(table, list(self.frame.index.names), self.frame.index)

    def as_table(self) -> Table:
        return from_frame(self.frame[list(self.attributes)], "The table of attributes", Spelling())

    def feature(self, name: str, is_code: bool) -> pd.Series:
        """Whole numbers in a master file are mostly the codes of groups, so they are categories."""
        values = self.frame[name]
        if values.dtype.kind == "f" and not is_code and (values.dropna() % 1).any():
            return values
        if values.dtype.kind in "if":  # scikit-learn would read "17" as a quantity
            values = values.map(lambda code: f"{name} {code:.15g}", na_action="ignore")
        return values.astype(object).fillna("").astype(str).astype("category")


def read_items(table: Table, keys: Sequence[str], beside: Sequence[Table], own: Collection[str]) -> Items:
    """The series of a long table. Each table `beside` it has a row for each, and so has the same keys.

    Of its `own` columns, those are kept that never change within a series.
    """
    index = _series(table, keys)
    columns: dict[str, pd.Series] = {}
    if own:
        series = positions(table, keys, index)
        first = np.unique(series, return_index=True)[1]
        for name in own:
            codes = pd.factorize(table.cells[name])[0]
            if (codes == codes[first][series]).all():
                columns[name] = _typed(table.take(first), name)
    attributes = []
    for other in beside:
        rows = other.take(row_of_each(other, keys, index))
        for name in other.names:
            if not (table.find(name) or name in columns or other.is_row_number(name)):
                columns[name] = _typed(rows, name)
                attributes.append(name)
    frame = pd.DataFrame({name: values.array for name, values in columns.items()}, index)
    return Items(frame, tuple(attributes))


def _typed(table: Table, name: str) -> pd.Series:
    """A column of numbers with a stray word is refused. One of dates may stay as text."""
    try:
        return typed_column(table, name)
    except InputError as error:
        if table.kind(name) == "date":
            return table.cells[name]
        raise InputError(error.cause, place=error.place, hint=f"Correct it, or --drop {name}.") from None


def _key_values(table: Table, name: str) -> tuple[Integers, list[Hashable]]:
    """The distinct values of a key, as whole numbers if all are, and each row's position among them."""
    codes, distinct = table.distinct(name)
    texts = distinct.cells[name].tolist()
    if "" in texts:
        raise table.error(name, "", "the key is missing.", "Fill it in, or remove the row.")
    if distinct.kind(name) == "number" and all(re.fullmatch(r"-?\d+(\.0+)?", text) for text in texts):
        return codes, [int(text.partition(".")[0]) for text in texts]
    return codes, texts


def _series(table: Table, keys: Sequence[str]) -> pd.Index:
    levels = []
    codes = []
    for name in keys:
        own, values = _key_values(table, name)
        spellings = {" ".join(str(value).casefold().split()): value for value in reversed(values)}
        levels.append(sorted(spellings.values(), key=_naturally))
        codes.append(places(values, levels[-1])[own])
    shape = [len(level) for level in levels]
    distinct = np.unravel_index(np.unique(np.ravel_multi_index(codes, shape)), shape)
    index = pd.MultiIndex(levels, list(distinct), names=list(keys))
    return index if len(keys) > 1 else index.get_level_values(0)


def _naturally(label: Hashable) -> list[int | str]:
    """Sorts store 2 before store 10."""
    if isinstance(label, int):
        return [label]
    parts = re.split(r"(\d+)", str(label).casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def positions(table: Table, keys: Sequence[str], labels: pd.Index) -> Integers:
    """Each row's position among the labels, which have a level for each of these columns, or -1."""
    ours = []
    theirs = []
    for level, key in enumerate(keys):
        codes, distinct = pd.factorize(labels.get_level_values(level))
        own, values = _key_values(table, table.require(key, "the keys"))
        found = places(values, distinct.tolist())
        ours.append(codes)
        theirs.append(found[own])
    return np.asarray(pd.MultiIndex.from_arrays(ours).get_indexer(pd.MultiIndex.from_arrays(theirs)))


def row_of_each(table: Table, keys: Sequence[str], labels: pd.Index) -> Integers:
    """The one row of the table that has each of the labels. It may have others too."""
    found = positions(table, keys, labels)
    names = [table.require(key, "the keys") for key in keys]
    require_distinct(table, names, pd.Index(found).duplicated() & (found >= 0))
    rows = np.full(len(labels), -1)
    rows[found[found >= 0]] = np.flatnonzero(found >= 0)
    if absent := np.count_nonzero(rows < 0):
        others = f", nor for {absent - 1:,} more" if absent > 1 else ""
        raise InputError(f"{table.path} has no row for {describe(keys, labels[rows.argmin()])}{others}.")
    return rows


def describe(keys: Sequence[Hashable], label: Hashable) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return listing(f"{name} {value}" for name, value in zip(keys, parts, strict=True))
