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
    """Scenarios from forecasts that you already have: `X` holds the forecasts, and `Y` what happened.

    With one number for each target, scenario `i` is the new forecast with the errors of row `i`, and has that
    row's weight.

    With `quantiles`, there are 400 scenarios, and the history supplies what the quantiles leave open:

    - Other levels and the tails follow how past outcomes fell between and beyond their own quantiles. A short
      history stays close to a normal curve, and a long one tells narrow forecasts from wide ones.
    - Each scenario ranks the series as one past date did, or over a horizon as a run of dates did.
    - Quantiles that plainly missed are corrected, for all series or just those that missed, with a note.
    - Forecasts that are mostly zero learn from those like them. Whole quantiles of whole outcomes give whole
      scenarios.

    Args:
        columns: Which column of `X` forecasts each target. Of a long table, one column holds every series.

            - None: the column of the same name, or the only column. Only two arrays meet by position. In a
              `Prescriber`, the problem's labels name the columns of an unnamed `Y`.
            - A pattern such as `"{}_forecast"`: the column with the target's name in place of `{}`.
            - A mapping from target to column.
            - A name or a list: in the order of the columns of `Y`, unless it lists the targets' own names.
        errors: `"additive"`, for `forecast + (y_i - forecast_i)`, or `"relative"`, for
            `forecast * y_i / forecast_i`. Relative errors need past forecasts that are positive, or zero
            where the outcome was. A forecast near zero gives a huge ratio.
        quantiles: Maps two or more levels to their columns, each named as in `columns`:
            `{0.1: "p10", 0.9: "p90"}`. Quantiles that cross are sorted. A past row without them is skipped.
            With no past forecasts at all, tails are normal and series are independent.
        paths: The column that numbers sample paths. Coming rows then have a row for each sample, with its
            values in `columns`. Each sample is a scenario, and must cover every series and date of its
            decision. The history needs no forecasts. `evaluate` and `backtest` take rows in the same form,
            and `Y` may then be a table with one row for each series and date.

    Attributes:
        columns_: The columns that are read. New rows need no others.
        errors_: The past errors, `(n, k)`. It is None for quantiles and paths.

    Raises:
        InputError: If a forecast's column is absent or equals `Y`, a coming row has no forecast, or
            `quantiles` is combined with `columns`, `errors` or `paths`.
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
        """A copy that also knows how the forecasts of these later rows turned out.

        Args:
            X: Their forecasts, or a `History`.
            Y: What happened, unless `X` is a `History`.
            sample_weight: A weight for each row. By default it is that of the latest rows so far, or one.

        Returns:
            The copy. The forecaster itself is unchanged.

        Raises:
            InputError: If the rows have dates that do not come after the history's.
        """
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
