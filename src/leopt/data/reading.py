"""How the arguments of `History.of` become arrays on the rows of `X`."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, Hint, InputError, Option, listing
from leopt.core.arguments import check_choice
from leopt.data.absent_rows import MISSING, refuse_lost_zeros
from leopt.data.columns import column, has_column, looked_up, named_columns, numbers_of
from leopt.data.containers import as_pandas
from leopt.data.features import holds_dates
from leopt.data.join import Join, check_same_rows
from leopt.data.targets import TARGETS, as_targets, masked_cells
from leopt.data.times import times


class Roles(NamedTuple):
    """The arguments that say what a table's rows and columns mean, as they were given."""

    time: Hashable = None
    keys: Any = None
    observed: Any = None
    censored: Any = None
    missing: str | None = None

    @property
    def key_names(self) -> list[Hashable]:
        return key_names(self.keys)

    def check(self) -> None:
        keys = self.key_names
        if len(set(keys)) < len(keys):
            raise InputError(f"keys names a column twice: {listing(map(repr, keys))}.")
        if twice := [name for name in keys if name in (self.time, *named_columns(self.observed))]:
            raise InputError(f"The column {twice[0]!r} is a key, so it cannot be time= or observed= too.")
        others = (self.time, *keys, *named_columns(self.observed))
        if twice := [name for name in named_columns(self.censored) if name in others]:
            raise InputError(f"The column {twice[0]!r} is censored=, so it cannot have another role too.")
        if self.missing is not None:
            check_choice("missing", self.missing, MISSING)
            if not keys:
                raise InputError("missing says what an absent row of a long table means, so it needs keys.")


def key_names(keys: Any) -> list[Hashable]:
    if keys is None:
        return []
    return [keys] if np.isscalar(keys) else list(keys)


def as_rows(Y: Any) -> Any:
    """A copy of `Y` in pandas or NumPy."""
    Y = as_pandas(Y)
    if hasattr(Y, "iloc"):
        return Y.copy()
    try:
        array = np.array(Y)
    except ValueError:  # rows of unequal length, which are named when the numbers are read
        array = np.array(Y, object)
    if array.ndim == 0:
        raise InputError("Y must have a row per observation, but it is one value.")
    return np.array(Y, object) if array.dtype.kind in "US" else array


def features_for(
    table: pd.DataFrame | None, has_labels: bool, Y: Any, has_index: bool, roles: Roles
) -> pd.DataFrame:
    """The table, with what it lacks and `Y` has: an index, or if there is no table, the time and keys."""
    if table is None:
        if not isinstance(Y, pd.DataFrame):
            return pd.DataFrame(index=Y.index if has_index else pd.RangeIndex(len(Y)))
        own = [name for name in (roles.time, *roles.key_names) if name in Y.columns]
        return Y[own] if own else pd.DataFrame(index=Y.index)
    if has_labels or not has_index or len(table) != len(Y):
        return table
    dates = times(table, roles.time) if has_column(table, roles.time) else None
    return table if Join(table, dates, roles.time, roles.key_names).applies_to(Y) else table.set_axis(Y.index)


class ReadTargets(NamedTuple):
    """The fields of a `History` that come from `Y`."""

    Y: Any
    values: Floats
    seen: Booleans
    at_least: Booleans | None
    columns: Sequence[Hashable] | None


def read_targets(
    table: pd.DataFrame, dates: pd.Index | None, Y: Any, has_index: bool, roles: Roles, what: str
) -> ReadTargets:
    """`Y` and its masks on the rows of `table`. In a long table, a row that `Y` lacks is an absent one."""
    if Y is None:
        nothing = np.empty((len(table), 0))
        return ReadTargets(Y=None, values=nothing, seen=nothing.astype(bool), at_least=None, columns=None)
    join = Join(table, dates, roles.time, roles.key_names)
    is_listed = np.ones(len(table), bool)
    if join.applies_to(Y):
        rows = join.rows(Y, "Y")
        join.refuse_unused(Y, rows, "Y")
        is_listed = (rows if roles.key_names else join.require(rows, "Y")) >= 0
        Y = join.taken(Y, rows)
        Y.iloc[~is_listed] = 0
    else:
        check_same_rows(table, Y, has_index)
        Y = Y.set_axis(table.index) if hasattr(Y, "iloc") else Y

    seen = np.ones(Y.shape, bool)
    if roles.observed is not None:
        seen = _cells(roles.observed, "observed", table, join, Y, seen)
    try:
        targets = as_targets(_blanked(Y, seen), what)
    except InputError as error:
        if roles.observed is None and what == TARGETS and pd.isna(np.asarray(Y)).any():
            error.hint = Hint(Option("observed"), " keeps such cells out.")
        raise
    values = targets.values
    seen = seen.reshape(values.shape)
    if roles.missing != "zero":
        seen[~is_listed] = False
    if roles.key_names and roles.missing is None:
        period = pd.factorize(dates, sort=True)[0]
        listed = slice(None) if is_listed.all() else is_listed
        refuse_lost_zeros(table.iloc[listed], roles.key_names, period[listed], values[listed], seen[listed])
    at_least = None
    if roles.censored is not None:
        at_least = _cells(roles.censored, "censored", table, join, Y, seen).reshape(values.shape)
    return ReadTargets(Y=Y, values=values, seen=seen, at_least=at_least, columns=targets.columns)


def _cells(mask: Any, what: str, table: pd.DataFrame, join: Join, Y: Any, among: Booleans) -> Booleans:
    join = join.narrowed_to(mask)
    if join.applies_to(mask):
        mask = join.taken(mask, join.require(join.rows(mask, what), what))
    return masked_cells(by_position(mask, table), what, table, Y, among)


def _blanked(Y: Any, seen: Booleans) -> Any:
    if seen.all():
        return Y
    return Y.astype(object).where(seen, 0) if hasattr(Y, "iloc") else np.where(seen, Y, 0)


def known_on_rows(value: Any, what: str, table: pd.DataFrame, join: Join, is_long: bool) -> Any:
    """A known value under the table's index, if it says the dates or keys of its rows."""
    join = join.narrowed_to(value)
    if not join.applies_to(value):
        return by_position(value, table)
    if is_long and not join.has_keys:  # a row is a date, and any columns are the parameter's entries
        if isinstance(value, pd.Series) or holds_dates(getattr(value, "index", pd.Index([]))):
            return value
        dated = join.by_date(value, what)
        if dated.shape[1] > 1:
            return dated
    rows = join.rows(value, what)
    if not is_long and (rows < 0).any():  # its dates may label the parameter's entries
        return value
    value = join.taken(value, join.require(rows, what))
    return value.squeeze(axis=1) if is_long and value.ndim > 1 else value


def by_position(value: Any, table: pd.DataFrame) -> Any:
    """A polars or Arrow value has no row labels, so it meets the table's rows in their order."""
    converted = as_pandas(value)
    if converted is value:
        return value
    if converted.ndim == 2 and len(converted) == len(table):
        return converted.set_axis(table.index)
    return converted.to_numpy()


def read_weights(weights: Any, table: pd.DataFrame, what: str = "weights") -> Floats | None:
    if weights is None:
        return None
    weights = by_position(weights, table)
    if isinstance(weights, str):
        weights = column(table, weights, what)
    elif isinstance(weights, pd.Series):
        weights = looked_up(weights, table.index, what)
    elif np.shape(weights) != (len(table),):
        raise InputError(f"{what} has shape {np.shape(weights)}, but X has {len(table):,} rows.")
    numbers = numbers_of(pd.Series(weights, table.index), what)
    if (numbers < 0).any():
        raise InputError(
            f"{what} must be at least 0, but row {table.index[numbers.argmin()]} has {numbers.min():g}."
        )
    return numbers
