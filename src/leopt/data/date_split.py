"""Folds that never split a date."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, KFold, TimeSeriesSplit

from leopt.core import InputError, Integers
from leopt.core.arguments import whole_number
from leopt.data.features import as_table
from leopt.data.times import times


class DateSplit(BaseCrossValidator):
    """Cross-validation folds of whole dates, for rows in any order and any number of rows to a date.

    Each fold tests on a run of dates and trains on the earlier ones, or with `forward=False` on all the
    others. `gap` dates next to the test dates are left out. `time` names the column of dates; without it,
    the index holds them.
    """

    def __init__(
        self, n_splits: int = 5, *, time: Hashable = None, gap: int = 0, forward: bool = True
    ) -> None:
        self.n_splits = n_splits
        self.time = time
        self.gap = gap
        self.forward = forward

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Integers, Integers]]:
        whole_number("n_splits", self.n_splits, 2)
        whole_number("gap", self.gap, 0)
        table = as_table(X)
        found = times(table, self.time)
        if found is None and table.index.name is None:
            raise InputError("DateSplit needs time=, the column of dates, or a DatetimeIndex.")
        of_row, dates = pd.factorize(table.index if found is None else found, sort=True)
        splitter = TimeSeriesSplit if self.forward else KFold
        too_few = InputError(f"{len(dates):,} dates are too few for {self}.")
        if len(dates) < self.n_splits + self.forward:
            raise too_few
        for _, test in splitter(self.n_splits).split(dates):
            train = (of_row < test[0] - self.gap) | ((of_row > test[-1] + self.gap) & (not self.forward))
            if not train.any():
                raise too_few
            yield np.flatnonzero(train), np.flatnonzero((of_row >= test[0]) & (of_row <= test[-1]))
