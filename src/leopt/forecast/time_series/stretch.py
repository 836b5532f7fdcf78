"""The periods after a time series' history, and the check of their covariates."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers
from leopt.data.features import first_cell, holds_dates, holds_numbers


class Stretch(NamedTuple):
    """Consecutive periods after the history, in time order."""

    rows: pd.DataFrame
    """Every column of `X`, with the periods as the index."""
    values: Floats
    """Shape `(n, series)`, or `(n, 0)` for periods that are still to come."""
    steps: Integers
    """How many periods lie between the history and each. Holidays count."""

    @property
    def skipped(self) -> int:
        """The unobserved periods between the history and these."""
        return int(self.steps[0])

    def part(self, start: int, stop: int, seen: int | None = None) -> "Stretch":
        """These periods, after the first `seen` have joined the history. By default, all before them have."""
        part = slice(start, stop)
        seen = start if seen is None else seen
        passed = self.steps[seen - 1] + 1 if seen else 0
        return Stretch(rows=self.rows.iloc[part], values=self.values[part], steps=self.steps[part] - passed)


def check_covariates(table: pd.DataFrame, targets: Floats, fill: bool) -> None:
    for name, column in table.items():
        if holds_dates(column):
            raise InputError(f"X has dates in column {name!r}. Make them the index of X and of Y.")
        if column.hasnans and not fill:
            raise InputError(
                f"X has a missing covariate in {first_cell(column, column.isna())}. Fill it in, or pass "
                "fill=True."
            )
        if not holds_numbers(column) or column.nunique() < 2:
            continue
        if (column.to_numpy(np.float64, na_value=np.nan)[:, None] == targets).all(axis=0).any():
            raise InputError(
                f"Column {name!r} of X is the series itself, which is not known ahead. X holds only "
                "covariates: without any, give None, or a table with no columns."
            )
