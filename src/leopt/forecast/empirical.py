"""History alone."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
import pandas as pd

from leopt.core import Scenarios
from leopt.data.history import History
from leopt.forecast.base import Tags
from leopt.forecast.misfit import PastErrors
from leopt.forecast.processes.base import Entries, ProcessModel
from leopt.forecast.processes.independent import SeasonRows
from leopt.forecast.tabular import TabularForecaster


class Empirical(TabularForecaster):
    """Each row of history is a scenario, whatever the features say: the sample average approximation.

    `X` may be None. On a long table, each date is a scenario. A row's weight is that of its scenario, so
    whole weights equal repeated rows. `append` adds the later rows as scenarios. With a `Multistage`, periods
    are independent, and each draws the rows of its own season.

    Attributes:
        scenarios_: The `Scenarios` of every decision.
    """

    def describe(self) -> str:
        return "Plans as if any past outcome could come again, and ignores the features."

    @property
    def tags(self) -> Tags:
        return Tags(takes_history=True, uses_features=False, reads_every_column=False, uses_weights=True)

    def process_model(self, history: History, entries: Entries) -> ProcessModel:
        return SeasonRows(history, entries)

    def _uses_single_cells(self) -> bool:
        return True

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        self.scenarios_ = self._scenarios(history.outcomes)
        self._mean = self.scenarios_.weights @ self.scenarios_.values
        self._watch(PastErrors.of(history, history.outcomes - self._mean))

    def _append(self, table: pd.DataFrame, history: History) -> None:
        self.scenarios_ = self._scenarios(np.vstack([self.scenarios_.values, history.outcomes]))
        self._watch(PastErrors.of(history, history.outcomes - self._mean))

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return repeat(self.scenarios_, len(table))
