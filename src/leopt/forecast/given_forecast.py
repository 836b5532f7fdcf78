"""Someone else's forecast, as one number, as quantiles or as sample paths."""

from collections.abc import Hashable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from leopt.core import Floats, InputError, Scenarios, listing
from leopt.core.arguments import check_choice
from leopt.data.features import was_array
from leopt.data.history import History
from leopt.forecast.base import Tags, require_fit
from leopt.forecast.given.base import Form
from leopt.forecast.given.points import Points
from leopt.forecast.given.quantiles import Quantiles
from leopt.forecast.given.samples import SamplePaths, gather, gathered
from leopt.forecast.tabular import TabularForecaster

ERRORS = ("additive", "relative")


class GivenForecast(TabularForecaster):
    """`X` holds forecasts and `Y` what happened.

    With one number for each target, scenario `i` is the new forecast with the errors of row `i`.

    Args:
        columns: Which column of `X` forecasts each target: None for the one of the same name, a pattern
            such as `"{}_forecast"`, a mapping from target to column, or a list in the order of `Y`'s columns.
        errors: `"additive"`, for `forecast + (y_i - forecast_i)`, or `"relative"`, for
            `forecast * y_i / forecast_i`.
        quantiles: Maps levels to their columns, each named as in `columns`: `{0.1: "p10", 0.9: "p90"}`. The
            history supplies the tails and the dependence, and corrects quantiles that plainly missed.
        paths: The column that numbers sample paths. Coming rows then have a row for each sample, with its
            values in `columns`, and each sample is a scenario. The history needs no forecasts.

    Attributes:
        columns_: The columns that are read. New rows need no others.
        errors_: Shape `(n, k)`. It is None for quantiles and paths.
    """

    def __init__(
        self,
        columns: Any = None,
        *,
        errors: str = "additive",
        quantiles: Mapping[float, Any] | None = None,
        paths: Hashable = None,
    ) -> None:
        self.columns = columns
        self.errors = errors
        self.quantiles = quantiles
        self.sample_column = paths  # `paths` is a method of every forecaster

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As in scikit-learn."""
        return super().get_params(deep) | {"paths": self.sample_column}

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn."""
        self.sample_column = params.pop("paths", self.sample_column)
        super().set_params(**params)
        return self

    def describe(self) -> str:
        if self._has_own_spread:
            return "Plans for the range of outcomes that your own forecasts give."
        return "Takes your own forecasts, and plans for errors like their past ones."

    @property
    def tags(self) -> Tags:
        return Tags(
            takes_history=True,
            reads_every_column=False,
            reads_forecasts=True,
            uses_weights=True,
            forecasts_new_series=self._has_own_spread,
        )

    @property
    def _has_own_spread(self) -> bool:
        return self.quantiles is not None or self.sample_column is not None

    def _uses_single_cells(self) -> bool:
        return True

    def reshaped(self, rows: History) -> History:
        """With `paths`, the rows that are samples of one forecast become one row."""
        return gathered(rows, self.sample_column)

    def _learnable(self, X: Any, Y: Any) -> History:
        if not (self._has_own_spread and isinstance(X, History)):
            return super()._learnable(X, Y)
        history = self._weighed(self.reshaped(History.of(X, Y)).for_model(None))
        return history.learnable(with_new_series=True)

    def _encoded(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table without columns would be refused, but a spread that is given needs no past forecasts."""
        return table.assign(blank=0) if self._has_own_spread and table.columns.empty else table

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        check_choice("errors", self.errors, ERRORS)
        if self.quantiles is not None and (self.columns is not None or self.sample_column is not None):
            raise InputError("quantiles names its own columns, so it goes with neither columns nor paths.")
        if self._has_own_spread and self.errors != "additive":
            raise InputError("Quantiles and paths bring their own spread, so errors= does not apply to them.")
        self._form: Form
        if self.quantiles is not None:
            self._form = Quantiles(self.quantiles, history, self._borrowing.weights)
        elif self.sample_column is not None:
            self._form = SamplePaths(self.sample_column, self.columns, history)
        else:
            self._form = Points(self.columns, self.errors == "relative", history, self._borrowing)
        self.columns_ = self._form.columns
        self._history = history

    @property
    def errors_(self) -> Floats | None:
        return self._form.errors

    def past_errors(self) -> Floats | None:
        return self.errors_

    def notes(self) -> list[str]:
        require_fit(self)
        return self._form.notes()

    def append(self, X: Any, Y: Any = None, sample_weight: Any = None) -> Self:
        """A copy that also knows how the forecasts of these later rows turned out."""
        require_fit(self)
        if self.sample_column is not None:
            return copy(self)
        history = self._history
        later = self._later(X, Y, sample_weight)
        if absent := [name for name in self.columns_ if name not in history.X.columns]:
            history = replace(history, X=history.X.reindex(columns=[*history.X.columns, *absent]))
        return TabularForecaster.fit(copy(self), history.followed_by(later))

    def paths(self, X: Any) -> Scenarios:
        return self._form.paths(self._rows(X))

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return self._form.distributions(table)

    def _rows(self, X: Any) -> pd.DataFrame:
        require_fit(self)
        if self.sample_column is not None:
            table = self.features_.rows(X)
            gathering = gather(table, self.sample_column, self._time, self._history.key_names)
            X = table if gathering is None else gathering.table
        return super()._rows(X)

    def _selected(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.sample_column is None and (self.features_.are_unnamed or was_array(table)):
            unread = [name for name in self.features_.columns if name not in self.columns_]
            table = self.features_.select(table, unread)  # by position
        if missing := [name for name in self.columns_ if name not in table.columns]:
            raise InputError(f"X has no column {listing(map(repr, missing))}, which holds the forecast.")
        return table
