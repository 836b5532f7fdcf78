"""Tables of features, and how new rows meet the columns that a fit saw."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, listing
from leopt.core.arrays import dense
from leopt.data.containers import as_pandas, plain

# An array travels as a DataFrame too, so that a subset of its rows keeps their numbers for messages.
# This name on the column axis marks it.
_POSITION = "column of an array"


class Cell(NamedTuple):
    column: Hashable
    row: Hashable
    value: Any

    def __str__(self) -> str:
        return f"column {self.column!r}, row {label_text(self.row)}"


def label_text(label: Any) -> str:
    """A row's label for a message: a date goes without its midnight."""
    return str(label).removesuffix(" 00:00:00")


def first_cell(column: pd.Series, where: Any) -> Cell:
    """The first cell of the column that the mask `where` selects."""
    position = int(np.argmax(where))
    return Cell(column.name, column.index[position], column.iloc[[position]].tolist()[0])


def as_table(X: Any) -> pd.DataFrame:
    """`X` with a row per observation. One dimension means one feature."""
    X = as_pandas(X)
    if isinstance(X, pd.Series) and X.name is not None:
        return X.to_frame()
    if isinstance(X, pd.DataFrame):
        if not X.columns.is_unique:
            repeated = X.columns[X.columns.duplicated()].unique()
            raise InputError(f"X has more than one column named {listing(map(repr, repeated))}.")
        return X
    try:
        if isinstance(X, Mapping):
            return pd.DataFrame(X)
        array = dense(X)
    except ValueError as error:
        raise InputError(f"X must be a rectangular table: {error}") from None
    if array.ndim not in (1, 2):
        raise InputError(f"X must have a row per observation, but its shape is {array.shape}.")
    if array.dtype.kind in "US":  # NumPy has turned any numbers beside the text into text too
        array = np.asarray(X, dtype=object)
    table = pd.DataFrame(array, index=X.index if isinstance(X, pd.Series) else None)
    return table.rename_axis(columns=_POSITION).infer_objects()


def was_array(table: pd.DataFrame) -> bool:
    return bool(table.columns.name == _POSITION)


def as_given(table: pd.DataFrame) -> Any:
    """The table as the user's own code expects it: an array if it was one."""
    return table.to_numpy() if was_array(table) else table


def as_y(targets: Floats) -> Floats:
    """A copy of `(n, k)` targets as scikit-learn takes them: a single one is flat."""
    return np.array(targets[:, 0] if targets.shape[1] == 1 else targets)


def is_numeric(dtype: Any) -> bool:
    return bool(pd.api.types.is_numeric_dtype(dtype))


def holds_numbers(column: pd.Series) -> bool:
    """Also as Python objects, which a database or a stray None leaves behind."""
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return is_numeric(column.dtype) or pd.api.types.infer_dtype(column) in kinds


def padded_codes(column: pd.Series) -> list[str]:
    """The texts of a column that look like numbers, but whose leading zero shows a code, such as "001"."""
    texts = pd.Series(column.dropna().astype(str).unique(), dtype="string")
    return list(texts[texts.str.fullmatch(r"0\d+(?:\.\d+)?")])


def holds_dates(values: pd.Series | pd.Index) -> bool:
    """Datetimes, dates or periods in any type, but not as text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.dtype.categories
    elif isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "O":  # such as a dictionary
        values = plain(pd.Index(values))
    return values.dtype.kind == "M" or pd.api.types.infer_dtype(values) in ("date", "datetime", "period")


class Features:
    """The columns of a training table."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.columns = table.columns
        self.are_unnamed = was_array(table)
        self.dtypes = {name: dtype for name, dtype in table.dtypes.items() if not is_numeric(dtype)}
        self.categories: dict[Hashable, pd.Index] = {}
        """The values of each column that holds neither numbers nor what look like identifiers or dates."""
        for name, dtype in self.dtypes.items():
            try:
                values = pd.Index(table[name].dropna().unique().tolist())
            except TypeError:  # cells such as lists
                continue
            is_category = not (dtype.kind == "m" or holds_numbers(table[name]) or holds_dates(table[name]))
            if is_category and len(values) <= len(table) / 2:
                self.categories[name] = values

    def rows(self, X: Any) -> pd.DataFrame:
        """New rows as a table, with all the columns they came with.

        A mapping of single values is one row, and so is a Series or a flat array, unless it can only be
        a column of the one feature. None is one row without features.
        """
        if X is None:
            return pd.DataFrame(index=pd.RangeIndex(1))
        X = as_pandas(X)
        if isinstance(X, Mapping) and all(np.ndim(value) == 0 for value in X.values()):
            return pd.DataFrame([dict(X)], index=pd.RangeIndex(1))
        single = len(self.columns) == 1
        if isinstance(X, pd.Series):
            if single and (X.name == self.columns[0] or self.columns[0] not in X.index or self.are_unnamed):
                return as_table(X)
            return as_table(X.to_frame().T.infer_objects())
        if np.isscalar(X):
            return as_table([X])
        flat = isinstance(X, list | tuple | np.ndarray) and len(X) > 0 and np.ndim(X[0]) == 0
        return as_table([X] if flat and not single else X)

    def select(self, table: pd.DataFrame, without: Collection[Hashable] = ()) -> pd.DataFrame:
        """The training columns but `without`, in their order: by name, or by position if a side has none."""
        wanted = self.columns.drop(list(without)) if without else self.columns
        if len(wanted) and (self.are_unnamed or was_array(table)):
            if table.shape[1] not in (len(wanted), len(self.columns)):
                raise InputError(
                    f"X has {table.shape[1]} columns, but the forecaster was fitted on {len(wanted)}"
                    + ("." if self.are_unnamed else f": {listing(map(repr, wanted))}.")
                )
            table = table.set_axis(wanted if table.shape[1] == len(wanted) else self.columns, axis=1)
        if not table.columns.equals(wanted):
            if missing := [name for name in wanted if name not in table.columns]:
                raise InputError(
                    f"X has no column {listing(map(repr, missing))}, which the forecaster was fitted on."
                )
            table = table[wanted]
        return self._with_training_types(table)

    def _with_training_types(self, table: pd.DataFrame) -> pd.DataFrame:
        """A few rows on their own lose types: a category's other levels, or text that is all missing."""
        types: dict[Hashable, Any] = {}
        for name, dtype in self.dtypes.items():
            if name not in table.columns:
                continue
            column = table[name]
            if isinstance(dtype, pd.CategoricalDtype):
                new = [value for value in column.dropna().unique() if value not in dtype.categories]
                levels = dtype.categories.append(pd.Index(new)) if new else dtype.categories
                types[name] = pd.Categorical(column.astype(object), levels, dtype.ordered)
            elif is_numeric(column.dtype) and column.isna().all():
                types[name] = column.astype(object).astype(dtype).array
        if types:
            table = table.copy()
            for name, values in types.items():
                table[name] = values
        return table

    def unseen(self, table: pd.DataFrame, without: Collection[Hashable] = ()) -> Iterator[str]:
        """For each categorical column, a note on the first cell with a value that training never had."""
        for name, values in self.categories.items():
            if name in without or name not in table.columns:
                continue
            if (new := ~table[name].isin(values) & table[name].notna()).any():
                cell = first_cell(table[name], new)
                yield f"The history never had the category {cell.value!r} ({cell})."
