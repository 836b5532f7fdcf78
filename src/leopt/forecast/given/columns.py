"""Which column of a table forecasts which target."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Booleans, Floats, InputError, Layout, finite_numbers, listing
from leopt.data.features import label_text, was_array
from leopt.data.history import History


class Matcher:
    """Finds the forecasts of a history's targets. `argument` is the one that names their columns."""

    def __init__(self, history: History, argument: str) -> None:
        self._argument = argument
        self._keys = history.key_names
        self._order = history.column_order
        self._headers = history.targets.uncertain.headers if history.targets else ()
        self._count = history.values.shape[1]
        self._names: Sequence[Hashable] | None = history.columns
        if history.series:
            self._names = [history.series.uncertain.blocks[i].name for i in self._order.argsort()]

    def wanted(self, columns: Any, table: pd.DataFrame) -> list[Hashable]:
        """The column that `columns` names for each entry or, in a long table, for each parameter."""
        table = table.drop(columns=self._keys, errors="ignore")
        wanted = self._for_targets(columns, table, self._target_names(columns, table))
        return [wanted[column] for column in self._order]

    def matched(self, columns: Any, table: pd.DataFrame) -> list[Hashable]:
        """The same as `table` spells them. It must have them all."""
        wanted = self.wanted(columns, table)
        table = table.drop(columns=self._keys, errors="ignore")
        found = spelled(wanted, table)
        if missing := [column for column, own in zip(wanted, found, strict=True) if own is None]:
            raise InputError(
                f"X has no forecast column {listing(map(repr, missing))}: it has "
                f"{listing(map(repr, table.columns)) or 'none'}. Say which column forecasts each target with "
                f"{self._argument}=, as a mapping from target to column, a pattern such as '{{}}_forecast', "
                "or a list."
            )
        return found

    def _target_names(self, columns: Any, table: pd.DataFrame) -> list[Hashable]:
        """What each column of `Y` is called. The model's names serve for a long table or an unnamed `Y`."""
        if self._names is not None:
            return list(self._names)
        pattern = "{}" if columns is None else columns
        names = self._headers if isinstance(pattern, str) and "{}" in pattern else ()
        if names and all(pattern.replace("{}", name) in table.columns for name in names):
            return list(names)
        return list(range(self._count))

    def _for_targets(self, columns: Any, table: pd.DataFrame, targets: list[Hashable]) -> list[Hashable]:
        if columns is None:
            if len(targets) == table.shape[1] == 1:
                return list(table.columns)
            if was_array(table) and table.shape[1] != len(targets):
                raise InputError(
                    f"X has {table.shape[1]} unnamed columns for {len(targets)} targets. Give the positions "
                    f"of the forecasts as {self._argument}=."
                )
            return targets
        if isinstance(columns, str) and "{}" in columns:
            return [columns.replace("{}", str(target)) for target in targets]
        if not isinstance(columns, Mapping):
            listed = list(columns) if _is_list(columns) else [columns]
            if len(listed) != len(targets):
                raise InputError(
                    f"{self._argument} names {len(listed)} forecasts, but Y has {len(targets)} targets."
                )
            columns = _paired(targets, listed)
        if set(columns) != set(targets):
            raise InputError(
                f"{self._argument} must map each target, {listing(map(repr, targets))}, to its forecast, "
                f"but it maps {listing(map(repr, columns))}."
            )
        return [columns[target] for target in targets]


def spelled(columns: Sequence[Hashable], table: pd.DataFrame) -> list[Hashable]:
    """The table's own name for each column, or None."""
    present = Layout([Block("X", (table.shape[1],), (tuple(table.columns),))])
    return [None if place is None else table.columns[place] for place in map(present.find, columns)]


def forecast_numbers(forecasts: pd.DataFrame, needed: Booleans | None = None) -> Floats:
    """The cells as numbers. Those that are not `needed` may hold anything, and are 0."""

    def place(position: Sequence[int]) -> str:
        return cell_name(forecasts, position)

    if needed is not None and not needed.all():
        return finite_numbers(np.where(needed, forecasts.to_numpy(), 0), "The forecasts in X", place)
    return finite_numbers(forecasts, "The forecasts in X", place)


def cell_name(table: pd.DataFrame, position: Sequence[int]) -> str:
    return f"row {label_text(table.index[position[0]])}, column {table.columns[position[1]]!r}"


def _is_list(columns: Any) -> bool:
    return isinstance(columns, list | tuple | range | np.ndarray | pd.Index)


def _paired(targets: Sequence[Hashable], columns: list[Hashable]) -> dict[Hashable, Hashable]:
    """By position, unless the list is the targets' own names."""
    return dict(zip(targets, targets if set(columns) == set(targets) else columns, strict=True))
