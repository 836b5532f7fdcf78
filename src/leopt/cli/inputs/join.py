"""Pairing the rows of HISTORY with those of `--targets`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError, Integers
from leopt.data.times import as_times
from leopt.formats.tables import Table
from leopt.formats.tables.table import counts_rows


def joined(
    table: Table, other: Table, keys: Sequence[str], targets: Collection[str], may_have_more: bool = False
) -> Table:
    """The rows of `other` in the order of their partners in `table`.

    Rows meet by the columns that both have: the stated `keys`, and then as many others as it takes to tell
    the rows apart. Only tables that share none are paired by position. Rows of `other` without a
    partner are refused, unless it `may_have_more`.
    """
    pairs: dict[str, str] = {}
    ours = pd.DataFrame(index=table.cells.index)
    theirs = pd.DataFrame(index=other.cells.index)
    for name, partner in _shared_columns(table, other, keys, targets):
        if (
            pairs
            and name not in keys
            and not (ours.duplicated().any() or (may_have_more and theirs.duplicated().any()))
        ):
            break
        pairs[name] = partner
        ours[name], theirs[name] = _codes(table, name, other, partner)
    if np.array_equal(ours, theirs):
        return other
    if not pairs:
        raise InputError(
            f"{table.path} has {len(table):,} rows but {other.path} has {len(other):,}. "
            "They must be the same rows, or share a column such as the date."
        )

    rows = pd.MultiIndex.from_frame(ours)
    partners = pd.MultiIndex.from_frame(theirs)
    _refuse_first(table, ~rows.isin(partners), pairs.keys(), f"{other.path} has no row with")
    if not may_have_more:
        _refuse_first(other, ~partners.isin(rows), pairs.values(), f"{table.path} has no row with")
    repeated = "the two tables' rows cannot be paired, since an earlier row also has"
    _refuse_first(table, rows.duplicated(), pairs.keys(), repeated)
    _refuse_first(other, partners.duplicated(), pairs.values(), repeated)
    return other.take(partners.get_indexer(rows))


def _shared_columns(
    table: Table, other: Table, keys: Sequence[str], targets: Collection[str]
) -> list[tuple[str, str]]:
    """Each column of `table` with its like in `other`. The likeliest to identify a row come first."""
    pairs = {name: other.find(name) for name in table.names} | dict(_renamed_dates(table, other))
    shared = [(name, partner) for name, partner in pairs.items() if partner and partner not in targets]

    def rank(name: str, partner: str) -> int | None:
        if name in keys:
            return 0
        if counts_rows(table.cells[name]) and counts_rows(other.cells[partner]):
            return None  # it says no more than the position
        kind = table.kind(name)
        if kind == "empty" or (kind == "number" and not _are_whole(table, name)):
            return None  # a measurement, which the two files may round differently
        if kind == "date":
            return 1
        return 3 if kind == "number" and not table.is_row_label(name) else 2

    ranks = {pair: rank(*pair) for pair in shared}
    return [pair for level in range(4) for pair in shared if ranks[pair] == level]


def _renamed_dates(table: Table, other: Table) -> Iterator[tuple[str, str]]:
    """Columns of different names that hold the same dates."""
    ours = [name for name in table.names if not other.find(name) and table.kind(name) == "date"]
    theirs = [name for name in other.names if not table.find(name) and other.kind(name) == "date"]
    for name, partner in product(ours, theirs):
        one, another = _codes(table, name, other, partner)
        if set(one) == set(another):
            yield name, partner


def _are_whole(table: Table, name: str) -> bool:
    with suppress(InputError):
        return bool((table.numbers([name])[name] % 1 == 0).all())
    return False


def _codes(table: Table, name: str, other: Table, partner: str) -> tuple[Integers, Integers]:
    """A number for each cell of two columns. Cells with the same meaning have the same, however written."""
    kinds = {table.kind(name), other.kind(partner)}
    our_rows, table = table.distinct(name)
    their_rows, other = other.distinct(partner)
    ours = pd.Index(table.categories(name).astype(str))
    theirs = pd.Index(other.categories(partner).astype(str))
    with suppress(InputError):  # what cannot be read must be written alike
        if "date" in kinds:
            times = as_times(table.times(name))
            theirs = as_times(other.times(partner), like=times)
            ours = times
        elif kinds == {"number"}:
            numbers = table.numbers([name])[name]
            theirs = pd.Index(other.numbers([partner])[partner])
            ours = pd.Index(numbers)
    codes = ours.append(theirs).factorize()[0]
    return codes[our_rows], codes[len(table) + their_rows]


def _refuse_first(table: Table, is_wrong: Booleans, columns: Iterable[str], cause: str) -> None:
    if is_wrong.any():
        row = table.cells.iloc[is_wrong.argmax()]
        identity = " and ".join(f"{name} {row[name]!r}" for name in columns)
        raise InputError(f"{cause} {identity}.", place=table.origin.at(row.name))
