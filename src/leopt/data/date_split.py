"""Folds that never split a date."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from leopt.core import InputError, Integers
from leopt.core.arguments import number, whole_number
from leopt.data.features import as_table
from leopt.data.times import times

# A later start tests on too few dates to tell candidates apart, and an earlier one underrates them.
START = 0.25


class DateSplit(BaseCrossValidator):
    """Cross-validation folds of whole dates, for rows in any order and any number of rows to a date.

    Each fold tests on a run of dates, and trains on the earlier ones. It serves wherever scikit-learn takes a
    splitter, and a search over a long table needs it.

    Args:
        n_splits: The number of folds.
        time: The column of dates. Without it, the index holds them.
        gap: The dates next to a fold's test dates that it does not train on.
        forward: If false, each fold trains on the later dates too, and every date is tested.
        start: Forward folds test only after this share of the dates, and after as many as one fold tests on.

    Raises:
        InputError: In `split`, if `X` has no dates, or too few for the folds.
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        time: Hashable = None,
        gap: int = 0,
        forward: bool = True,
        start: float = START,
    ) -> None:
        self.n_splits = n_splits
        self.time = time
        self.gap = gap
        self.forward = forward
        self.start = start

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Integers, Integers]]:
        """Cut a table into folds.

        Args:
            X: The table with the dates.
            y: Not used, as in scikit-learn.
            groups: Not used.

        Yields:
            Each fold's positions of the rows to train on, and of those to test.

        Raises:
            InputError: If `X` has no dates, or too few for the folds.
        """
        whole_number("n_splits", self.n_splits, 2)
        whole_number("gap", self.gap, 0)
        if number("start", self.start, 0) >= 1:
            raise InputError(f"start is a share of the dates, so it must be below 1, not {self.start!r}.")
        table = as_table(X)
        found = times(table, self.time)
        if found is None and table.index.name is None:
            raise InputError("DateSplit needs time=, the column of dates, or a DatetimeIndex.")
        of_row, dates = pd.factorize(table.index if found is None else found, sort=True)
        too_few = InputError(f"{len(dates):,} dates are too few for {self}.")
        if len(dates) < self.n_splits + self.forward:
            raise too_few
        for test in np.array_split(np.arange(self._first_tested(len(dates)), len(dates)), self.n_splits):
            train = (of_row < test[0] - self.gap) | ((of_row > test[-1] + self.gap) & (not self.forward))
            if not train.any():
                raise too_few
            yield np.flatnonzero(train), np.flatnonzero((of_row >= test[0]) & (of_row <= test[-1]))

    def _first_tested(self, count: int) -> int:
        if not self.forward:
            return 0
        equal_runs = count - count // (self.n_splits + 1) * self.n_splits
        return min(max(equal_runs, math.ceil(round(self.start * count, 6))), count - self.n_splits)
