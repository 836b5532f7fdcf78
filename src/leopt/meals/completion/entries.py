"""The observed entries of a matrix with NaN, a sparse matrix or a long table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from leopt.core import Floats, InputError, listing

_LARGEST = 1e50  # the fit takes powers of the entries, which must not overflow
_MAX_LINES = 50_000_000  # rows or columns: even an empty one takes memory for its factors


class Entries(NamedTuple):
    matrix: Any
    """A `coo_array` without repeated coordinates, whose stored zeros are observations."""
    users: pd.Index
    items: pd.Index


def read_entries(X: Any, long: Sequence[Any] | None, duplicates: str) -> Entries:
    if long is not None:
        rows, columns, values, users, items = _from_table(X, long)
    else:
        rows, columns, values, shape = _from_sparse(X) if sparse.issparse(X) else _from_dense(X)
        users, items = X.axes if isinstance(X, pd.DataFrame) else map(pd.RangeIndex, shape)
    if (is_missing := np.isnan(values)).any():
        rows = rows[~is_missing]
        columns = columns[~is_missing]
        values = values[~is_missing]
    matrix = sparse.coo_array(
        (values, (rows.astype(np.int32), columns.astype(np.int32))), (len(users), len(items))
    )
    entries = Entries(matrix, users, items)
    if (is_huge := abs(values) > _LARGEST).any():
        first = int(is_huge.argmax())
        raise InputError(
            f"Entries must be NaN or within ±{_LARGEST:g}, but {_place(entries, first)} has {values[first]}."
        )
    return entries if long is None and not sparse.issparse(X) else _without_repeats(entries, duplicates)


def _place(entries: Entries, position: int) -> str:
    matrix, users, items = entries
    return f"user {users[matrix.row[position]]}, item {items[matrix.col[position]]}"


def _numbers(data: Any, what: str, hint: str | None = None) -> Floats:
    try:
        is_pandas = isinstance(data, pd.DataFrame | pd.Series)
        data = data if is_pandas else np.ma.asarray(data)
        if any(one.kind in "cmM" for one in (data.dtypes if data.ndim == 2 and is_pandas else [data.dtype])):
            raise TypeError("it holds dates or complex numbers")
        return data.astype(float).to_numpy() if is_pandas else data.astype(float, copy=False).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{what} must hold real numbers or NaN: {str(error).rstrip('.')}.", hint=hint
        ) from None


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(
            f"X must be a matrix with at least one row and one column, but its shape is {shape}."
        )
    if max(shape) > _MAX_LINES:
        raise InputError(
            f"X has shape {shape}, past the limit of {_MAX_LINES:,} rows or columns. "
            "If most are empty, give a long table."
        )


def _from_dense(X: Any) -> tuple[Any, ...]:
    hint = "For a table with a row per rating, name its columns: long=('user', 'item', 'rating')."
    values = _numbers(X, "X", hint)
    _check_shape(values.shape)
    rows, columns = np.nonzero(~np.isnan(values))
    return rows, columns, values[rows, columns], values.shape


def _from_sparse(X: Any) -> tuple[Any, ...]:
    _check_shape(X.shape)
    if X.format == "bsr":
        raise InputError(
            "A sparse BSR matrix pads with zeros, which would count as observed. Use COO or CSR."
        )
    stored = X.tocoo()
    return stored.row, stored.col, _numbers(stored.data, "X"), X.shape


def _from_table(X: Any, long: Sequence[Any]) -> tuple[Any, ...]:
    if not (isinstance(long, list | tuple) and len(set(long)) == len(long) == 3):
        raise InputError(f"long must name three columns, of the user, the item and the rating, not {long!r}.")
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"With long=, X must be a DataFrame, not a {type(X).__name__}.")
    if absent := [name for name in long if list(X.columns).count(name) != 1]:
        raise InputError(f"X must have one column {absent[0]!r}. It has: {listing(X.columns, 20)}.")
    if X.empty:
        raise InputError("X has no rows.")
    rows, users = X[long[0]].factorize()
    columns, items = X[long[1]].factorize()
    for name, codes in zip(long, (rows, columns), strict=False):
        if codes.min() < 0:
            raise InputError(f"Column {name!r} is missing a value in row {X.index[codes.argmin()]}.")
    values = _numbers(X[long[2]], f"Column {long[2]!r}")
    return rows, columns, values, users.rename(long[0]), items.rename(long[1])


def _without_repeats(entries: Entries, duplicates: str) -> Entries:
    """Also in row-major order, which keeps later passes within the cache."""
    matrix = entries.matrix
    cells = matrix.row.astype(np.int64) * matrix.shape[1] + matrix.col
    order = np.argsort(cells, kind="stable")
    is_last = np.diff(cells[order], append=-1) != 0
    kept = order[is_last]
    values = matrix.data[kept]
    if len(kept) < len(order) and duplicates == "error":
        raise InputError(
            f"There is more than one rating for {_place(entries, order[is_last.argmin()])} "
            f"({len(order) - len(kept):,} too many in all). Pass duplicates='mean' or duplicates='last'."
        )
    if len(kept) < len(order) and duplicates == "mean":
        cell = np.cumsum(is_last) - is_last
        values = np.bincount(cell, matrix.data[order]) / np.bincount(cell)
    return entries._replace(
        matrix=sparse.coo_array((values, (matrix.row[kept], matrix.col[kept])), matrix.shape)
    )
