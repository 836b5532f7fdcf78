"""What `GivenForecast` needs from each form of forecast."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator

import pandas as pd

from leopt.core import Floats, Scenarios
from leopt.data.history import History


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
