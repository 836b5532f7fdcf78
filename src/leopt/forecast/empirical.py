"""History alone."""

from collections.abc import Iterator
from itertools import repeat

import pandas as pd

from leopt.core import Floats, Scenarios
from leopt.forecast.base import Forecaster


class Empirical(Forecaster):
    """Each row of history is a scenario, whatever the features say: the sample average approximation."""

    uses_features = reads_every_column = False

    def _fit(self, table: pd.DataFrame, targets: Floats) -> None:
        self.scenarios_ = Scenarios(targets, columns=self.target_names_)

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return repeat(self.scenarios_, len(table))
