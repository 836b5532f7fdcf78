"""Someone else's forecast, plus the errors that it has made."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, InputError, Layout, Scenarios, finite_numbers, listing
from leopt.core.arguments import check_choice
from leopt.data.features import was_array
from leopt.data.history import History, by_decision
from leopt.forecast.base import Tags
from leopt.forecast.tabular import TabularForecaster

ERRORS = ("additive", "relative")


class GivenForecast(TabularForecaster):
    """`X` holds forecasts and `Y` what happened. Scenario `i` is the new forecast with the errors of row `i`.

    Args:
        columns: Which column of `X` forecasts each target: None for the one of the same name, a pattern
            such as `"{}_forecast"`, a mapping from target to column, or a list in the order of `Y`'s columns.
        errors: `"additive"`, for `forecast + (y_i - forecast_i)`, or `"relative"`, for
            `forecast * y_i / forecast_i`.

    Attributes:
        columns_: The columns that are read. New rows need no others.
        errors_: Shape `(n, k)`.
    """

    def __init__(self, columns: Any = None, *, errors: str = "additive") -> None:
        self.columns = columns
        self.errors = errors

    @property
    def tags(self) -> Tags:
        return Tags(takes_history=True, reads_every_column=False, reads_forecasts=True)

    def _uses_single_cells(self) -> bool:
        return True

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        check_choice("errors", self.errors, ERRORS)
        order = history.column_order
        matched = self._matched(table, self._target_names(table, history))
        self.columns_ = [matched[column] for column in order]
        self._width = history.width
        seen = history.seen[:, order]
        targets = history.values[:, order]
        given = table[self.columns_]
        forecasts = self._numbers(given if seen.all() else given.astype(object).where(seen, 0))
        if np.array_equal(forecasts, targets) and np.ptp(self._per_decision(targets), axis=0).any():
            raise InputError(
                f"The forecast column {listing(map(repr, self.columns_))} equals Y in every row, so it holds "
                "the actuals. Name the columns of forecasts with columns=."
            )
        is_additive = self.errors == "additive"
        errors = targets - forecasts if is_additive else self._ratios(table, forecasts, targets)
        self.errors_ = self._per_decision(errors)

    def _per_decision(self, values: Floats) -> Floats:
        return self._borrowing.filled(by_decision(values, self._width))

    def past_errors(self) -> Floats:
        return self.errors_

    def _selected(self, table: pd.DataFrame) -> pd.DataFrame:
        keys = self._series.names if self._series else []
        unread = [name for name in self.features_.columns if name not in (*self.columns_, *keys)]
        return self.features_.select(table, unread)

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        combine = np.add if self.errors == "additive" else np.multiply
        forecasts = by_decision(self._numbers(table[self.columns_]), self._width)
        return (Scenarios(combine(row, self.errors_), columns=self.target_names_) for row in forecasts)

    def _numbers(self, forecasts: pd.DataFrame) -> Floats:
        return finite_numbers(forecasts, "The forecasts in X", lambda at: self._place(forecasts, at))

    def _target_names(self, table: pd.DataFrame, history: History) -> list[Hashable]:
        """What each column of `Y` is called. The model's names serve for a long table or an unnamed `Y`."""
        if history.series:
            return [history.series.uncertain.blocks[i].name for i in history.column_order.argsort()]
        if history.columns is not None:
            return list(history.columns)
        pattern = "{}" if self.columns is None else self.columns
        if history.targets and isinstance(pattern, str) and "{}" in pattern:
            headers = history.targets.uncertain.headers
            if all(pattern.replace("{}", name) in table.columns for name in headers):
                return list(headers)
        return list(range(history.values.shape[1]))

    def _place(self, table: pd.DataFrame, position: Sequence[int]) -> str:
        return f"row {table.index[position[0]]}, column {self.columns_[position[1]]!r}"

    def _ratios(self, table: pd.DataFrame, forecasts: Floats, targets: Floats) -> Floats:
        if len(bad := np.argwhere((forecasts < 0) | ((forecasts == 0) & (targets != 0)))):
            raise InputError(
                f"Relative errors need positive forecasts, but {self._place(table, bad[0])} is "
                f"{forecasts[tuple(bad[0])]:g}. Use errors='additive'."
            )
        return np.divide(targets, forecasts, out=np.ones_like(targets), where=forecasts > 0)

    def _matched(self, table: pd.DataFrame, targets: list[Hashable]) -> list[Hashable]:
        """The column of `table` for each target."""
        table = table.drop(columns=self._series.names) if self._series else table
        wanted = self._wanted(table, targets)
        present = Layout([Block("X", (table.shape[1],), (tuple(table.columns),))])
        found = [present.find(column) for column in wanted]
        if missing := [column for column, position in zip(wanted, found, strict=True) if position is None]:
            raise InputError(
                f"X has no forecast column {listing(map(repr, missing))}: it has "
                f"{listing(map(repr, table.columns))}. Say which column forecasts each target with columns=, "
                "as a mapping from target to column, a pattern such as '{}_forecast', or a list."
            )
        return list(table.columns[found])

    def _wanted(self, table: pd.DataFrame, targets: list[Hashable]) -> list[Hashable]:
        columns = self.columns
        if columns is None:
            if len(targets) == table.shape[1] == 1:
                return list(table.columns)
            if was_array(table) and table.shape[1] != len(targets):
                raise InputError(
                    f"X has {table.shape[1]} unnamed columns for {len(targets)} targets. Give the positions "
                    "of the forecasts as columns=."
                )
            return targets
        if isinstance(columns, str) and "{}" in columns:
            return [columns.replace("{}", str(target)) for target in targets]
        if not isinstance(columns, Mapping):
            listed = list(columns) if _is_list(columns) else [columns]
            if len(listed) != len(targets):
                raise InputError(f"columns names {len(listed)} forecasts, but Y has {len(targets)} targets.")
            columns = _paired(targets, listed)
        if set(columns) != set(targets):
            raise InputError(
                f"columns must map each target, {listing(map(repr, targets))}, to its forecast, "
                f"but it maps {listing(map(repr, columns))}."
            )
        return [columns[target] for target in targets]


def _is_list(columns: Any) -> bool:
    return isinstance(columns, list | tuple | range | np.ndarray | pd.Index)


def _paired(targets: Sequence[Hashable], columns: list[Hashable]) -> dict[Hashable, Hashable]:
    """By position, unless the list is the targets' own names."""
    return dict(zip(targets, targets if set(columns) == set(targets) else columns, strict=True))
