"""How `Y`, a mask or known data meet the rows of `X`: by date and key where they have them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import InputError, Integers, listing, located
from leopt.data.columns import column, has_column
from leopt.data.containers import as_pandas
from leopt.data.features import label_text
from leopt.data.keys import places
from leopt.data.times import are_dates, span, times


def check_same_rows(table: pd.DataFrame, Y: Any, by_label: bool) -> None:
    """Refuse features and targets that differ in length or, if they meet `by_label`, in their index."""
    if len(table) != len(Y):
        raise InputError(f"X has {len(table):,} rows but Y has {len(Y):,}. They must be the same rows.")
    if by_label and not table.index.equals(Y.index):
        pairs = enumerate(zip(table.index, Y.index, strict=True))
        row = next((i for i, (ours, theirs) in pairs if ours != theirs), 0)
        raise InputError(
            f"X and Y have different indexes: at position {row}, X has {table.index[row]} and Y has "
            f"{Y.index[row]}. Align them with Y.loc[X.index], or pass Y.to_numpy() to pair the rows "
            "by position."
        )


class Join:
    """Looks up the rows of `table` in other tables, by their `dates` and `keys`.

    `time` is the name of the dates' column, or None if they are the index.
    """

    def __init__(
        self, table: pd.DataFrame, dates: pd.Index | None, time: Hashable, keys: Sequence[Hashable]
    ) -> None:
        self._table = table
        self._dates = dates
        self._time = time
        self._keys = keys
        self._is_by_date = True

    @property
    def has_keys(self) -> bool:
        return bool(self._keys)

    def applies_to(self, other: Any) -> bool:
        """Whether `other` says the date and keys of its rows, beyond sharing the index of the table."""
        if self._dates is None or not hasattr(as_pandas(other), "iloc"):
            return False
        other = _framed(other)
        if other.index.equals(self._table.index) and not self._own_columns(other):
            return False
        is_dated = self._is_dated(other) or not self._is_by_date
        return is_dated and all(has_column(other, key) for key in self._keys)

    def narrowed_to(self, other: Any) -> "Join":
        """The join on those of the date and keys that `other` has. It holds alike for all of the rest."""
        if not self._keys or not hasattr(as_pandas(other), "iloc"):
            return self
        other = _framed(other)
        keys = [key for key in self._keys if has_column(other, key)]
        is_keyed = any(key in other.columns for key in keys)
        join = Join(self._table, self._dates, self._time, keys)
        join._is_by_date = self._is_dated(other) or not is_keyed
        return join

    def _is_dated(self, other: pd.DataFrame) -> bool:
        return has_column(other, self._name) or are_dates(other.index)

    def by_date(self, other: Any, what: str) -> pd.DataFrame:
        """`other` with its dates as its index."""
        other = _framed(other)
        return other.drop(columns=self._own_columns(other)).set_axis(self._dates_of(other, what))

    def _dates_of(self, other: pd.DataFrame, what: str) -> pd.Index | None:
        assert self._dates is not None
        with located(what):
            return times(other, self._name if has_column(other, self._name) else None, span(self._dates))

    def rows(self, other: Any, what: str) -> Integers:
        """For each row of the table, the position in `other` of the one with its date and keys, or -1."""
        other = _framed(other)
        ours = []
        theirs = []
        if self._is_by_date:
            codes, levels = pd.factorize(self._dates)
            ours.append(codes)
            theirs.append(levels.get_indexer(self._dates_of(other, what)))
        for key in self._keys:
            codes, levels = pd.factorize(column(self._table, key, "keys"))
            ours.append(codes)
            theirs.append(places(column(other, key, "keys"), levels.tolist()))
        if np.array_equal(ours, theirs):
            return np.arange(len(other))
        shared = np.flatnonzero(np.min(theirs, axis=0) >= 0)
        labels = pd.MultiIndex.from_arrays([codes[shared] for codes in theirs])
        if not labels.is_unique:
            twice = other.index[shared[labels.duplicated(keep=False)]]
            raise InputError(
                f"{what} has more than one row for a {self._identity}, so it cannot be joined to X: "
                f"rows {listing(map(label_text, twice))}."
            )
        return np.append(shared, -1)[labels.get_indexer(pd.MultiIndex.from_arrays(ours))]

    def taken(self, other: Any, rows: Integers) -> pd.Series | pd.DataFrame:
        """These rows of `other` under the table's index, without the columns that they were found by."""
        other = as_pandas(other)
        if isinstance(other, pd.DataFrame):
            other = other.drop(columns=self._own_columns(other))
        return other.iloc[rows].set_axis(self._table.index)

    def require(self, rows: Integers, what: str) -> Integers:
        """The `rows`, unless one was not found."""
        if (rows < 0).any():
            row = int(rows.argmin())
            assert self._dates is not None
            keys = [f"{key} {column(self._table, key, 'keys').iloc[row]}" for key in self._keys]
            raise InputError(f"{what} has no row for {listing([label_text(self._dates[row]), *keys])}.")
        return rows

    def refuse_unused(self, other: Any, rows: Integers, what: str) -> None:
        if len(unused := np.setdiff1d(np.arange(len(other)), rows)):
            label = label_text(_framed(other).index[unused[0]])
            raise InputError(f"X has no row with the {self._identity} of row {label} of {what}.")

    @property
    def _name(self) -> Hashable:
        return self._table.index.name if self._time is None else self._time

    @property
    def _identity(self) -> str:
        if not self._is_by_date:
            return "key"
        return "date and keys" if self._keys else "date"

    def _own_columns(self, other: pd.DataFrame) -> list[Hashable]:
        return [name for name in (self._name, *self._keys) if name is not None and name in other.columns]


def _framed(other: Any) -> pd.DataFrame:
    other = as_pandas(other)
    return pd.DataFrame(index=other.index) if isinstance(other, pd.Series) else other
