"""What every forecaster offers, and the handling of tables that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from leopt.core import Floats, InputError, Scenarios
from leopt.data.features import Features
from leopt.data.history import training_rows
from leopt.data.screening import refuse_stray_words, row_labels


class _NotFitted(InputError, NotFittedError):
    pass


def require_fit(estimator: BaseEstimator, attribute: str = "features_") -> None:
    if not hasattr(estimator, attribute):
        raise _NotFitted(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


class Forecaster(BaseEstimator, ABC):
    """Learns the distribution of the targets given the features. Subclasses see checked tables only."""

    uses_features: ClassVar[bool] = True
    reads_every_column: ClassVar[bool] = True

    @abstractmethod
    def _fit(self, table: pd.DataFrame, targets: Floats) -> None:
        """Learn from `n` rows of features and `(n, k)` targets."""

    @abstractmethod
    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        """The scenarios of each row, with the columns `target_names_`."""

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn from features `(n, p)` and targets `(n,)`, `(n, k)` or `(n, *shape)`."""
        self.__dict__.pop("features_", None)  # a fit that fails leaves nothing half fitted in use
        table, targets = training_rows(X, Y)
        if labels := row_labels(table):
            table = table.drop(columns=labels)
        if self.reads_every_column:
            refuse_stray_words(table)
        if self.uses_features and table.shape[1] == 0:
            raise InputError(f"{type(self).__name__} needs features, but X has none. Empirical needs none.")
        self.target_names_ = targets.columns
        self._fit(table, targets.values)
        self.features_ = Features(table)
        return self

    def distribution(self, x: Any = None) -> Scenarios:
        """The scenarios for one row of features, with a column per target."""
        return next(self._distributions(self._one_row(x)))

    def distributions(self, X: Any) -> Iterator[Scenarios]:
        """The scenarios for each row of `X` in turn. All the rows share one prediction."""
        table = self._rows(X)
        return self._distributions(table) if len(table) else iter(())

    def notes(self) -> list[str]:
        """What a user should know about the fit. A `Prescriber` repeats it with each plan."""
        return []

    def _one_row(self, x: Any) -> pd.DataFrame:
        table = self._rows(x)
        if len(table) != 1:
            raise InputError(f"x must be one row, but it has {len(table):,}. For many, use distributions(X).")
        return table

    def _rows(self, X: Any) -> pd.DataFrame:
        require_fit(self)
        table = self.features_.rows(X)
        return self.features_.select(table) if self.uses_features else table
