"""Training rows with their folds, which follow the rows into a subset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, check_cv

from leopt.core import Floats, InputError, Integers

Fold = tuple[Integers, Integers]
"""The positions of the rows to train on, and of those to test."""
FOLDS = 5  # scikit-learn's default


def without_positions(cv: Any) -> Any:
    """`cv` for a part of the history. A list of folds holds positions in the whole, so it cannot serve."""
    return FOLDS if isinstance(cv, list | tuple) else cv


@dataclass(frozen=True)
class Sample:
    """Training rows: `n` of features, `(n, k)` targets, and their folds or a number of shuffled ones."""

    table: pd.DataFrame
    targets: Floats
    split: int | list[Fold] | Callable[[], list[Fold]]
    weights: Floats | None = None
    is_split_by_user: bool = False

    @classmethod
    def of(cls, table: pd.DataFrame, targets: Floats, cv: Any, weights: Floats | None = None) -> "Sample":
        """`cv` is a number of folds, a splitter, a list of (train, test) positions, or `folds_by_date`'s."""
        if isinstance(cv, partial):
            return cls(table, targets, cv, weights)
        if isinstance(cv, Integral) and int(cv) >= 2:
            return cls(table, targets, int(cv), weights)
        if not (hasattr(cv, "get_n_splits") or isinstance(cv, list | tuple)):
            raise InputError(f"cv must be a number of folds, at least 2, or a splitter, not {cv!r}.")
        rows = np.arange(len(table))
        try:
            folds = [(rows[train], rows[test]) for train, test in check_cv(cv).split(table, targets)]
        except (ValueError, IndexError, TypeError) as error:
            raise InputError(f"cv cannot split the history: {error}") from error
        if not folds or not all(len(train) and len(test) for train, test in folds):
            raise InputError("cv must give at least one fold, each with rows to train on and rows to test.")
        return cls(table, targets, folds, weights, is_split_by_user=True)

    @cached_property
    def cv(self) -> int | list[Fold]:
        return self.split() if callable(self.split) else self.split

    def weights_of(self, rows: Integers) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def folds(self, seed: int) -> list[Fold]:
        if isinstance(self.cv, list):
            return self.cv
        return list(KFold(min(self.cv, len(self.table)), shuffle=True, random_state=seed).split(self.table))

    def subset(self, rows: Integers) -> "Sample":
        """These distinct rows, each in the folds that it was in."""
        cv = self.cv
        if isinstance(cv, list):
            position = np.full(len(self.table), -1)
            position[rows] = np.arange(len(rows))
            moved = ((position[train], position[test]) for train, test in cv)
            left = ((train[train >= 0], test[test >= 0]) for train, test in moved)
            cv = [(train, test) for train, test in left if len(train) and len(test)] or FOLDS
        return replace(
            self,
            table=self.table.iloc[rows],
            targets=self.targets[rows],
            split=cv,
            weights=self.weights_of(rows),
        )

    def relabelled(self, rows: Integers, targets: Floats) -> "Sample":
        """Other targets for some rows, with folds that test each of those rows exactly once."""
        tested = rows if isinstance(self.cv, int) else np.sort(np.concatenate([test for _, test in self.cv]))
        if np.array_equal(rows, np.arange(len(self.table))) and np.array_equal(tested, rows):
            return replace(self, targets=targets, split=self.cv)
        # A row that several folds tested must not be on both sides of a split.
        fold = np.unique(rows, return_inverse=True)[1] % FOLDS
        folds = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in np.unique(fold)]
        return Sample(self.table.iloc[rows], targets, folds, self.weights_of(rows))
