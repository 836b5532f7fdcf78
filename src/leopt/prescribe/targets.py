"""How the columns of Y, and of a forecaster's scenarios, meet the uncertain entries."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from leopt.core import Floats, InputError, Layout, Scenarios, listing
from leopt.data.features import as_given
from leopt.forecast.base import Forecaster


class Targets:
    """The training targets' own column names, in the order of the uncertain entries."""

    def __init__(self, uncertain: Layout, observed: Scenarios) -> None:
        self._uncertain = uncertain
        self.names = observed.columns
        if observed.columns is not None:
            self.names = tuple(observed.columns[i] for i in uncertain.match(observed.columns, "Y"))

    def values(self, table: Scenarios, what: str = "Y") -> Floats:
        """The table as `(n, k)` in the order of ξ. Where entries have no labels, training names serve."""
        if self.names is not None and table.columns is not None:
            if table.columns == self.names:
                return table.values
            position = {name: i for i, name in enumerate(table.columns)}
            if len(position) == len(table.columns) == len(self.names) and position.keys() == set(self.names):
                return table.values[:, [position[name] for name in self.names]]
            if not self._uncertain.is_labelled and position.keys() & set(self.names):
                raise InputError(
                    f"{what} has the columns {listing(map(repr, table.columns))}, which match only some of "
                    f"those in the history: {listing(map(repr, self.names))}."
                )
        return table.arranged(self._uncertain, what)

    def for_fitting(self, values: Floats, index: pd.Index) -> Any:
        return (
            values
            if self.names is None
            else pd.DataFrame(values, index, pd.Index(self.names, tupleize_cols=False))
        )

    def forecasts(self, forecaster: Any, table: pd.DataFrame) -> Iterator[Scenarios]:
        """Each row's scenarios in the order of ξ, from any object with `distribution(x)`."""
        if isinstance(forecaster, Forecaster):
            return forecaster.distributions(table)
        found = (
            forecaster.distribution(as_given(table.iloc[[row]])).enumerate() for row in range(len(table))
        )
        what = f"The scenarios of {type(forecaster).__name__}"
        return (Scenarios(self.values(one, what), one.weights, exact=one.exact) for one in found)
