"""Gives any forecaster the history as its tags ask, and takes its forecasts as scenarios."""

from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Floats, Hint, InputError, Option, Scenarios, located
from leopt.data.columns import take
from leopt.data.features import as_given, was_array
from leopt.data.history import History
from leopt.data.targets import Targets, named_table
from leopt.forecast.auto.forecaster import AutoForecast
from leopt.forecast.base import Forecaster, Tags, origins
from leopt.forecast.censoring import LostOutcomes
from leopt.forecast.delegation import Handover
from leopt.forecast.joining import as_scenarios, joined_paths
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

    def append(self, X: Any, Y: Any) -> Self:
        """The object's own `append` may change it in place, so it is called on a copy."""
        if not hasattr(self.given, "append"):
            return self
        twin = _deep_copy(self.given)
        later = twin.append(X, Y)
        return type(self)(twin if later is None else later)


def fresh_copy(given: Any) -> Any:
    """A clone of an estimator, or else a deep copy. Its class decides, since a wrapper may delegate."""
    kind = type(given)
    if hasattr(kind, "get_params") or hasattr(kind, "__sklearn_clone__"):
        return clone(given, safe=False)
    return _deep_copy(given)


def _deep_copy(given: Any) -> Any:
    kind = type(given)
    if hasattr(kind, "__getattr__") and not hasattr(kind, "__deepcopy__") and not hasattr(kind, "__slots__"):
        twin = object.__new__(
            kind
        )  # deepcopy would ask the empty twin for a method, which it cannot delegate
        vars(twin).update(deepcopy(vars(given)))
        return twin
    return deepcopy(given)


def or_default(given: Any) -> Any:
    """The forecaster in use, where None stands for `AutoForecast()`."""
    return AutoForecast() if given is None else given


def as_forecaster(given: Any) -> Forecaster:
    """The one in use if it declares its tags, and otherwise with the defaults of `Forecaster` around it."""
    given = or_default(given)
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
        self._history = history
        # A plain object does not know of long tables, so it gets a row a date wherever that loses nothing.
        self._is_pivoted = self.forecaster is not given and _can_pivot(history)
        self._lost = None
        if not self.tags.uses_censoring:
            reads_features = self.tags.uses_features and self.tags.reads_every_column
            self._lost = LostOutcomes(history, with_features=reads_features)
            history = self._lost.history
        history = self._as_taken(history)
        self._notes: list[str] = []
        self._takes_history = self.tags.takes_history and not _overrides_fit_alone(self.forecaster)
        if self._takes_history:
            self.forecaster.fit(history, None)
        elif history.series and not self._is_pivoted:
            with Handover(history, *_observed_rows(history, history.features)) as tables:
                self.forecaster.fit(tables.X, tables.Y)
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

    def _as_taken(self, rows: History) -> History:
        """A path forecaster takes a long table as one with a row a date and a column a series."""
        if not (self.tags.is_path and rows.series):
            return rows
        table = self._rows(rows.features)
        wide = History.of(
            table, named_table(rows.outcomes, table.index, self._names), censored=rows.at_least_outcomes
        )
        targets = Targets.of_columns(self._names, wide.values.shape[1])
        return replace(wide, times=table.index, is_ordered=True, horizon=rows.horizon, targets=targets)

    def _fit_wide(self, history: History) -> None:
        whole, self._notes = whole_decisions(history, self.name)
        table = self._rows(whole.features) if whole.series else whole.features
        targets = named_table(whole.outcomes, table.index, whole.outcome_names)
        if self.forecaster is not self.given or was_array(table):
            self.forecaster.fit(as_given(table), targets)
            return
        with Handover(history, table, targets) as tables:
            self.forecaster.fit(tables.X, tables.Y)
        if tables.is_taken:  # then no row was left out
            self._notes = []

    def _rows(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._series and (self._is_pivoted or self.tags.is_path):
            return shared_features(table, self._series, self.name)
        return table

    def notes(self) -> list[str]:
        return [*self._notes, *(self._lost.notes if self._lost else ()), *self.forecaster.notes()]

    def check(self, table: pd.DataFrame) -> list[str]:
        """The forecaster's notes on the coming rows."""
        method = _own_method(self.forecaster, "check")
        return list(method(table)) if method else []

    def time_effects(self, table: pd.DataFrame) -> dict[str, Floats]:
        """As `Forecaster.time_effects`, for one decision's features."""
        method = _own_method(self.forecaster, "time_effects")
        table = self._rows(table)
        return method(table if self.tags.takes_history else as_given(table)) if method else {}

    def appended(self, rows: History) -> Self:
        """A copy that has also seen these later rows, which are in time order."""
        later, rows = self._with_estimates(rows)
        if self.tags.is_path:
            forecaster = _appended(self.forecaster, *self._whole_rows(rows))
        elif self._takes_history:
            forecaster = _appended(self.forecaster, rows, None)
        else:
            table, targets = self._later_tables(rows)
            if not len(table):
                return self
            with Handover(rows, table, targets) as tables:
                is_plain = self.forecaster is not self.given or was_array(table)
                forecaster = _appended(self.forecaster, as_given(table) if is_plain else tables.X, tables.Y)
        if forecaster is None:
            raise InputError(f"The append of {self.name} must return a copy that has seen the rows.")
        return later.holding(forecaster)

    def _with_estimates(self, rows: History) -> tuple[Self, History]:
        """A copy whose estimates have seen these later rows, and the rows as the forecaster takes them."""
        later = copy(self)
        if self._lost:
            later._lost, rows = self._lost.appended(rows)
        return later, rows

    def holding(self, forecaster: Any) -> Self:
        """A copy with another state of its forecaster."""
        later = copy(self)
        later.forecaster = forecaster
        later.given = forecaster if self.forecaster is self.given else forecaster.given
        return later

    def _later_tables(self, rows: History) -> tuple[pd.DataFrame, Any]:
        """The observed rows, in the form that `fit` got."""
        if self._series and not self._is_pivoted:
            return _observed_rows(rows, self._features(rows))
        return self._whole_rows(rows.take(np.flatnonzero(rows.is_whole)))

    def _whole_rows(self, rows: History) -> tuple[pd.DataFrame, Any]:
        table = self._rows(self._features(rows))
        return table, named_table(rows.outcomes, table.index, self._names)

    def _features(self, rows: History) -> pd.DataFrame:
        if self.tags.uses_features and self.tags.reads_every_column:
            return self._history.schema.select(rows.features)
        return rows.features

    def rolling(self, rows: History, step: int, gap: int) -> Iterator[Scenarios]:
        """As `Forecaster.rolling`, for later rows in time order."""
        rows = self._with_estimates(rows)[1]
        if self.tags.is_path and not gap:
            yield from (
                self._as_paths(one, step) for one in self.forecaster.rolling(*self._whole_rows(rows), step)
            )
            return
        if self._takes_history and not self.tags.is_path and hasattr(type(self.forecaster), "rolling"):
            forecasts = self.forecaster.rolling(rows, None, step, gap=gap)
            yield from (self._arranged(one) if step == 1 else self._as_paths(one, step) for one in forecasts)
            return
        current = self
        for past, coming in origins(rows.moment, step, gap):
            if len(past):
                current = current.appended(rows.take(past))
            table = self._features(rows.take(coming))
            if step > 1 or self.tags.is_path:
                yield current.paths(table, step)
            else:
                yield from current.scenarios(table, len(coming))

    def paths(self, table: pd.DataFrame, count: int) -> Scenarios:
        """The joint scenarios of `count` consecutive periods, period by period."""
        if self.tags.is_path:
            return self._as_paths(self.forecaster.distribution(self._rows(table)), count)
        if method := _own_method(self.forecaster, "paths"):
            return self._as_paths(method(table if self.tags.takes_history else as_given(table)), count)
        forecasts = list(self._forecasts(table, count))
        return joined_paths([self._arranged(one) for one in forecasts], self.tags.are_past_rows(forecasts[0]))

    def _as_paths(self, forecast: Any, count: int) -> Scenarios:
        assert self._targets
        with located(f"The paths of {self.name}"):
            paths = as_scenarios(forecast)
        if paths.dimension != count * self._targets.uncertain.size:
            raise InputError(
                f"A path must have shape {(count, self._targets.uncertain.size)}, by period and series, but "
                f"{self.name} gave {paths.entry_shape}."
            )
        return paths

    def scenarios(self, table: pd.DataFrame, count: int) -> Iterator[Scenarios]:
        """The scenarios in the order of ξ for each of `count` decisions, whose features are `table`."""
        return map(self._arranged, self._forecasts(table, count))

    def _forecasts(self, table: pd.DataFrame, count: int) -> Iterator[Any]:
        table = self._rows(table)
        given = table if self.tags.takes_history else as_given(table)
        width = len(table) // count
        kind = type(self.forecaster)
        is_default = getattr(self.forecaster.distributions, "__func__", None) is Forecaster.distributions
        # What a wrapper delegates would pass over a `distribution` of its own.
        is_wrapped = hasattr(kind, "distribution") and not hasattr(kind, "distributions")
        if is_wrapped or (width > 1 and is_default):
            dates = (take(given, rows) for rows in np.arange(len(table)).reshape(count, width))
            return map(self.forecaster.distribution, dates)
        return self.forecaster.distributions(given)

    def _arranged(self, forecast: Any) -> Scenarios:
        assert self._targets
        what = f"The scenarios of {self.name}"
        with located(what):
            scenarios = as_scenarios(forecast)
        if self._names is not None and scenarios.columns == self._names:
            return scenarios
        values = self._targets.values(scenarios, what)
        return Scenarios(values, scenarios.weights, exact=scenarios.exact)


def _own_method(forecaster: Forecaster, name: str) -> Callable[..., Any] | None:
    """The method, if its class overrides that of `Forecaster`. An argument may have the same name."""
    method = getattr(type(forecaster), name, None)
    if not callable(method) or method is getattr(Forecaster, name):
        return None
    return partial(method, forecaster)


def _appended(forecaster: Forecaster, X: Any, Y: Any) -> Any:
    """A wrapper that delegates `append` stays around the copy that this returns."""
    later = forecaster.append(X, Y)
    inner = getattr(forecaster.append, "__self__", forecaster)
    if inner is forecaster:
        return later
    wrapper: Any = object.__new__(type(forecaster))
    wrapper.__dict__.update({name: later if own is inner else own for name, own in vars(forecaster).items()})
    return wrapper


def _observed_rows(history: History, features: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
    """Of a long table: their features, and their targets with a column for each parameter."""
    assert history.series
    rows = history.seen.all(axis=1)
    table = features[rows]
    names = [block.name for block in history.series.uncertain.blocks]
    return table, named_table(history.values[rows][:, history.column_order], table.index, names)


def _can_pivot(history: History) -> bool:
    """Whether a long table loses no row and no feature as a table with a row a date."""
    has_absent_rows = (history.positions < 0).any() and not history.seen.all()
    if history.series is None or has_absent_rows:
        return False
    return not differing_columns(history.features, history.series)
