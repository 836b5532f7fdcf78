"""Gives any forecaster the history as its tags ask, and takes its forecasts as scenarios."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Distribution, Hint, InputError, Option, Scenarios, located
from leopt.core.distributions.as_distribution import as_distribution
from leopt.core.distributions.base import fits_in_memory
from leopt.core.distributions.sampling import Stream
from leopt.data.columns import take
from leopt.data.features import as_given, was_array
from leopt.data.history import History
from leopt.data.targets import named_table
from leopt.forecast.base import Forecaster, Tags
from leopt.forecast.delegation import Handover
from leopt.forecast.normal_sample import SAMPLES
from leopt.forecast.panel import differing_columns, shared_features, whole_decisions


class _Plain(Forecaster):
    """Any object with `fit` and `distribution`."""

    def __init__(self, given: Any) -> None:
        self.given = given

    def fit(self, X: Any, Y: Any) -> Self:
        self.given.fit(X, Y)
        return self

    def distribution(self, x: Any) -> Any:
        return self.given.distribution(x)

    def for_subsets(self) -> Any:
        return fresh_copy(self.given)


def fresh_copy(given: Any) -> Any:
    """A clone of an estimator, or else a deep copy. Its class decides, since a wrapper may delegate."""
    kind = type(given)
    if hasattr(kind, "get_params") or hasattr(kind, "__sklearn_clone__"):
        return clone(given, safe=False)
    if hasattr(kind, "__getattr__") and not hasattr(kind, "__deepcopy__") and not hasattr(kind, "__slots__"):
        twin = object.__new__(
            kind
        )  # deepcopy would ask the empty twin for a method, which it cannot delegate
        vars(twin).update(deepcopy(vars(given)))
        return twin
    return deepcopy(given)


def as_forecaster(given: Any) -> Forecaster:
    """`given` itself if it declares its tags, and otherwise with the defaults of `Forecaster` around it."""
    return given if isinstance(getattr(given, "tags", None), Tags) else _Plain(given)


def _overrides_fit_alone(forecaster: Forecaster) -> bool:
    """Whether its `fit` is newer than the tags that it inherits, and so was written for plain tables."""
    for owner in (forecaster, *type(forecaster).__mro__):
        members = getattr(owner, "__dict__", {})
        if "tags" in members:
            return False
        if "fit" in members:
            return hasattr(type(forecaster), "tags")
    return False


def as_scenarios(forecast: Any) -> Scenarios:
    """What a forecaster returned. Every continuous one is sampled at the same even points."""
    distribution: Distribution = as_distribution(forecast)
    if fits_in_memory(distribution.size, distribution.dimension):
        return distribution.enumerate()
    return Stream(distribution, "auto", seed=0).take(SAMPLES)


class Fitted:
    """Fits `given`, a forecaster or a plain object like one, to a history that has met its model."""

    def __init__(self, given: Any, history: History) -> None:
        self.given = given
        self.forecaster = as_forecaster(given)
        self.tags = self.forecaster.tags
        self.name = type(given).__name__
        self._series = history.series
        self._targets = history.targets
        self._names = history.outcome_names
        self._refuse_unsupported(history)
        # A plain object does not know of long tables, so it gets a row a date wherever that loses nothing.
        self._is_pivoted = self.forecaster is not given and _can_pivot(history)
        self._notes: list[str] = []
        if self.tags.takes_history and not _overrides_fit_alone(self.forecaster):
            self.forecaster.fit(history, None)
        elif self._series and not self._is_pivoted:
            self._fit_long(history)
        else:
            self._fit_wide(history)

    def _refuse_unsupported(self, history: History) -> None:
        if history.pooling != "pooled" and not (history.is_long and self.tags.pools):
            hint = Hint(Option("pooling", history.pooling), " needs keys, and Residuals or PointForecast.")
            raise InputError("There are no regressions to pool.", hint=hint)
        if self.tags.uses_features:
            history.require_values(history.features.columns)
        if history.weights is not None and not self.tags.uses_weights:
            raise InputError(f"The history has weights, which {self.name} cannot use.")

    def _fit_long(self, history: History) -> None:
        assert history.series
        rows = history.seen.all(axis=1)
        table = history.features[rows]
        names = [block.name for block in history.series.uncertain.blocks]
        targets = named_table(history.values[rows][:, history.column_order], table.index, names)
        with Handover(history, table, targets) as tables:
            self.forecaster.fit(tables.X, tables.Y)

    def _fit_wide(self, history: History) -> None:
        whole, self._notes = whole_decisions(history, self.name)
        table = self._rows(whole.features)
        targets = named_table(whole.outcomes, table.index, whole.outcome_names)
        if self.forecaster is not self.given or was_array(table):
            self.forecaster.fit(as_given(table), targets)
            return
        with Handover(history, table, targets) as tables:
            self.forecaster.fit(tables.X, tables.Y)
        if tables.is_taken:  # then no row was left out
            self._notes = []

    def _rows(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._series and self._is_pivoted:
            return shared_features(table, self._series, self.name)
        return table

    def notes(self) -> list[str]:
        return [*self._notes, *self.forecaster.notes()]

    def scenarios(self, table: pd.DataFrame, count: int) -> Iterator[Scenarios]:
        """The scenarios in the order of ξ for each of `count` decisions, whose features are `table`."""
        table = self._rows(table)
        given = table if self.tags.takes_history else as_given(table)
        width = len(table) // count
        kind = type(self.forecaster)
        is_default = getattr(self.forecaster.distributions, "__func__", None) is Forecaster.distributions
        # What a wrapper delegates would pass over a `distribution` of its own.
        is_wrapped = hasattr(kind, "distribution") and not hasattr(kind, "distributions")
        if is_wrapped or (width > 1 and is_default):
            dates = (take(given, rows) for rows in np.arange(len(table)).reshape(count, width))
            return map(self._arranged, map(self.forecaster.distribution, dates))
        return map(self._arranged, self.forecaster.distributions(given))

    def _arranged(self, forecast: Any) -> Scenarios:
        assert self._targets
        what = f"The scenarios of {self.name}"
        with located(what):
            scenarios = as_scenarios(forecast)
        if self._names is not None and scenarios.columns == self._names:
            return scenarios
        values = self._targets.values(scenarios, what)
        return Scenarios(values, scenarios.weights, exact=scenarios.exact)


def _can_pivot(history: History) -> bool:
    """Whether a long table loses no row and no feature as a table with a row a date."""
    has_absent_rows = (history.positions < 0).any() and not history.seen.all()
    if history.series is None or has_absent_rows:
        return False
    return not differing_columns(history.features, history.series)
