"""A forecast of one number, to which past errors give a spread."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Scenarios, listing
from leopt.data.decision_rows import by_decision
from leopt.data.history import History
from leopt.forecast.given.base import Form
from leopt.forecast.given.columns import Matcher, cell_name, forecast_numbers
from leopt.forecast.joining import joined_paths
from leopt.forecast.panel import Borrowing


class Points(Form):
    """Scenario `i` is the new forecast with the errors of past decision `i`."""

    errors: Floats

    def __init__(self, columns: Any, is_relative: bool, history: History, borrowing: Borrowing) -> None:
        super().__init__(history)
        self.columns = Matcher(history, "columns").matched(columns, history.features)
        self._is_relative = is_relative
        seen = history.seen[:, history.column_order]
        targets = history.values[:, history.column_order]
        given = history.features[self.columns]
        forecasts = forecast_numbers(given, seen)
        self._notes = borrowing.notes
        if np.array_equal(forecasts, targets) and np.ptp(borrowing.filled(history.outcomes), axis=0).any():
            raise InputError(
                f"The forecast column {listing(map(repr, self.columns))} equals Y in every row, so it holds "
                "the actuals. Name the columns of forecasts with columns=."
            )
        errors = _ratios(given, forecasts, targets * seen) if is_relative else targets - forecasts
        self.errors = borrowing.filled(by_decision(errors, self._width))
        self._weights = borrowing.weights

    def distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        combine = np.multiply if self._is_relative else np.add
        forecasts = by_decision(forecast_numbers(table[self.columns]), self._width)
        return (
            Scenarios(combine(row, self.errors), self._weights, exact=False, columns=self._names)
            for row in forecasts
        )

    def paths(self, table: pd.DataFrame) -> Scenarios:
        return joined_paths(list(self.distributions(table)), are_past_rows=True)

    def notes(self) -> list[str]:
        return self._notes


def _ratios(given: pd.DataFrame, forecasts: Floats, targets: Floats) -> Floats:
    if len(bad := np.argwhere((forecasts < 0) | ((forecasts == 0) & (targets != 0)))):
        raise InputError(
            f"Relative errors need positive forecasts, but {cell_name(given, bad[0])} is "
            f"{forecasts[tuple(bad[0])]:g}. Use errors='additive'."
        )
    return np.divide(targets, forecasts, out=np.ones_like(targets), where=forecasts > 0)
