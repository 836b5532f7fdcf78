"""Columns of the user's table, and values that run along its rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, finite_numbers, listing


def has_column(table: pd.DataFrame, name: Hashable) -> bool:
    return name is not None and (name in table.columns or name in table.index.names)


def column(table: pd.DataFrame, name: Hashable, purpose: str) -> pd.Series:
    """The column or index level that the argument `purpose` names."""
    if not isinstance(name, Hashable):
        raise InputError(f"{purpose} must name a column of X, but it is a {type(name).__name__}.")
    if not has_column(table, name):
        present = listing(map(repr, table.columns), 20) or "no columns"
        raise InputError(f"{purpose} names the column {name!r}, but X has {present}.")
    return table[name] if name in table.columns else table.index.get_level_values(name).to_series(table.index)


def named_columns(argument: Any) -> list[Hashable]:
    """The columns that an argument such as `observed` names. Empty if it holds values instead."""
    names = [argument] if isinstance(argument, str) else argument
    return (
        list(names) if isinstance(names, list | tuple) and all(isinstance(one, str) for one in names) else []
    )


def numbers_of(table: pd.Series | pd.DataFrame, what: str, *, or_infinite: bool = False) -> Floats:
    def place(position: tuple[int, ...]) -> str:
        return f"row {table.index[position[0]]}" + "".join(
            f", column {table.columns[j]!r}" for j in position[1:]
        )

    return finite_numbers(table, what, place, or_infinite=or_infinite)


def covers(value: pd.Series | pd.DataFrame, index: pd.Index) -> bool:
    """It may have more rows than `index`, as it does in a fold of a search."""
    return bool(value.index.equals(index) or (value.index.is_unique and index.isin(value.index).all()))


def looked_up(value: Any, index: pd.Index, what: str) -> Any:
    if not covers(value, index):
        raise InputError(
            f"The index of {what} does not name each row of X once. "
            "Give it X's index, or pass an array to go by position."
        )
    return value if value.index.equals(index) else value.reindex(index)


def take(values: Any, rows: Integers) -> Any:
    return values.iloc[rows] if hasattr(values, "iloc") else np.asarray(values)[rows]


def positions_by(group: Integers) -> list[tuple[int, Integers]]:
    """Each number in `group` in rising order, with the positions that hold it."""
    return sorted(pd.Series(group).groupby(group).indices.items())
