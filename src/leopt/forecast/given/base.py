"""What `GivenForecast` needs from each form of forecast."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from leopt.core import Floats, Scenarios
from leopt.data.history import History, by_decision


class Form(ABC):
    """One form of forecast, with what its history has shown. Tables have each decision's rows in order."""

    columns: list[Hashable]
    """Those that are read."""
    errors: Floats | None = None
    """Past errors in time order, `(n, k)`, if it keeps them."""

    def __init__(self, history: History) -> None:
        self._width = history.width
        self._names = history.outcome_names

    @abstractmethod
    def distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        """The scenarios of each decision."""

    @abstractmethod
    def paths(self, table: pd.DataFrame) -> Scenarios:
        """The joint scenarios of all the decisions, one after another."""

    def notes(self) -> list[str]:
        return []


def cell_weights(history: History) -> Floats:
    """The weight of each of the history's `outcomes`, which is 0 where unobserved."""
    weights = np.ones(len(history.X)) if history.weights is None else history.weights
    return by_decision(weights[:, None] * history.seen[:, history.column_order], history.width)


def decision_weights(cells: Floats) -> Floats:
    """The mean of each decision's positive `cell_weights`, or 0."""
    return np.asarray(cells.sum(axis=1) / np.maximum((cells > 0).sum(axis=1), 1))
