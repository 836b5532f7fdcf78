"""Someone else's forecast, plus the errors that it has made."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, InputError, Layout, Scenarios, finite_numbers, listing
from leopt.core.arguments import check_choice
from leopt.data.features import was_array
from leopt.forecast.base import Forecaster

ERRORS = ("additive", "relative")


class GivenForecast(Forecaster):
    """`X` holds forecasts and `Y` what happened. Scenario `i` is the new forecast with the errors of row `i`.

    `columns` says which column of `X` forecasts each target: None for the one of the same name, a pattern
    such as `"{}_forecast"`, a mapping from target to column, or a list in the order of `Y`'s columns.
    `errors` is `"additive"`, for `forecast + (y_i - forecast_i)`, or `"relative"`, for
    `forecast * y_i / forecast_i`. Fitting sets `columns_`, and `errors_` of shape `(n, k)`.
    """

    reads_every_column = False

    def __init__(self, columns: Any = None, *, errors: str = "additive") -> None:
        self.columns = columns
        self.errors = errors

    def _fit(self, table: pd.DataFrame, targets: Floats) -> None:
        check_choice("errors", self.errors, ERRORS)
        self.columns_ = self._matched(table, targets.shape[1])
        forecasts = self._forecasts(table)
        if np.array_equal(forecasts, targets) and np.ptp(targets, axis=0).any():
            raise InputError(
                f"The forecast column {listing(map(repr, self.columns_))} equals Y in every row, so it holds "
                "the actuals. Name the columns of forecasts with columns=."
            )
        is_additive = self.errors == "additive"
        self.errors_ = targets - forecasts if is_additive else self._ratios(table, forecasts, targets)

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        combine = np.add if self.errors == "additive" else np.multiply
        forecasts = self._forecasts(table)
        return (Scenarios(combine(row, self.errors_), columns=self.target_names_) for row in forecasts)

    def keep_pairs(self, targets: Sequence[Hashable] | None) -> None:
        """Tie a list of `columns` to these columns of `Y`, for a caller that is about to reorder them."""
        if targets is not None and _is_list(self.columns) and len(self.columns) == len(targets):
            self.columns = _paired(targets, list(self.columns))

    def name_targets(self, names: Sequence[str], table: pd.DataFrame) -> None:
        """For a `Y` without column names: look in `table` for the forecasts of targets with these."""
        pattern = "{}" if self.columns is None else self.columns
        if isinstance(pattern, str) and "{}" in pattern:
            wanted = [pattern.replace("{}", name) for name in names]
            self.columns = wanted if set(wanted) <= set(table.columns) else self.columns

    def _forecasts(self, table: pd.DataFrame) -> Floats:
        return finite_numbers(table[self.columns_], "The forecasts in X", lambda at: self._place(table, at))

    def _place(self, table: pd.DataFrame, position: Sequence[int]) -> str:
        return f"row {table.index[position[0]]}, column {self.columns_[position[1]]!r}"

    def _ratios(self, table: pd.DataFrame, forecasts: Floats, targets: Floats) -> Floats:
        if len(bad := np.argwhere((forecasts < 0) | ((forecasts == 0) & (targets != 0)))):
            raise InputError(
                f"Relative errors need positive forecasts, but {self._place(table, bad[0])} is "
                f"{forecasts[tuple(bad[0])]:g}. Use errors='additive'."
            )
        return np.divide(targets, forecasts, out=np.ones_like(targets), where=forecasts > 0)

    def _matched(self, table: pd.DataFrame, count: int) -> list[Hashable]:
        """The column of `table` for each target."""
        targets = list(range(count) if self.target_names_ is None else self.target_names_)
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
