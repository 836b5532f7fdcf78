"""`AutoForecast`: the default forecaster, which needs no setting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, InputError, Scenarios
from leopt.core.arguments import whole_number
from leopt.data.history import History
from leopt.forecast.auto.band import Settings
from leopt.forecast.auto.censored import says_nothing
from leopt.forecast.auto.model import Model, with_estimates
from leopt.forecast.auto.reader import Reader
from leopt.forecast.auto.rows import Rows
from leopt.forecast.auto.summary import estimates, summary
from leopt.forecast.auto.time_effects import time_effects
from leopt.forecast.auto.trees import can_boost
from leopt.forecast.base import Tags, origins, require_fit
from leopt.forecast.processes.base import Entries, ProcessModel
from leopt.forecast.processes.learned import Learned
from leopt.forecast.tabular import TabularForecaster

SAMPLES = 200  # a round figure: enough for a 99% service level, and a solve's time grows with it


class AutoForecast(TabularForecaster):
    """The default forecaster: it follows the recent level, the seasons and the features, with no setting.

    It blends regressions and boosted trees by their errors on later dates, and learns from those errors how
    wide its scenarios must be. They are joint across series and periods, and stay in the range that the
    outcomes have kept. With a `Multistage`, it learns a seasonal autoregression instead, and a Markov chain
    for prices.

    `append` brings its levels up to date. `sample_weight` weighs its levels, its fits and its errors. A
    single coming row without a date is the next period, but each of several needs its own date.

    A coming feature that is unlike the history's is treated as follows.

    - If it is missing, the scenarios cover the series' past values of it, and a note says so. If it was
      missing in 5% of the history or more, being missing is itself a feature.
    - If it lies outside its past range by half that range's width, a note names it. Beyond a whole width, the
      forecast stops following it. Beyond 20 widths, as a price in cents does, it is refused.
    - A new category counts as none of the known ones, and a note says so.

    Args:
        samples: The number of scenarios. Raise it for a service level above 99%.
        seed: Fixes the trees' samples, and how ties among the scenarios are broken.

    Attributes:
        summary_: What it chose, in plain words.
        shares_: Each model's weight in the forecast of the next period, by name.

    Raises:
        InputError: In `fit`, if `samples` is below 2. In a forecast, for a feature far outside its range.
    """

    _reuses_rows = False

    def __init__(self, samples: int = SAMPLES, seed: int = 0) -> None:
        self.samples = samples
        self.seed = seed

    def describe(self) -> str:
        return (
            "Forecasts from recent outcomes, seasons and features, by the models that have done best so far, "
            "and plans for errors like its past ones."
        )

    @property
    def tags(self) -> Tags:
        return Tags(
            takes_history=True,
            follows_outcomes=True,
            uses_weights=True,
            uses_censoring=True,
            forecasts_new_series=True,
            why_not_affine="it is curved in them",
            samples=self.samples,
        )

    def process_model(self, history: History, entries: Entries) -> ProcessModel:
        return Learned(history, entries)

    def _uses_single_cells(self) -> bool:
        return True

    def _encoded(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        settings = Settings(
            samples=whole_number("samples", self.samples, 2),
            seed=whole_number("seed", self.seed, 0),
            with_trees=True,
        )
        self._reader = reader = Reader(history, table)
        rows, at_least = self._read_rows(history, table)
        rows = with_estimates(rows, at_least, reader.layout, settings.seed)
        self._model = Model(rows, reader.layout, settings)
        self.shares_ = self._model.first.blend.shares
        self.summary_ = summary(self._model, history, at_least)
        self._notes += [*estimates(self._model, history, at_least), *reader.layout.encoding.notes()]
        if not can_boost():
            self._notes.append(
                "The forecast lacks its boosted trees, since LightGBM cannot load the OpenMP library. "
                "Install it with `brew install libomp` or `apt install libgomp1`."
            )

    def _read_rows(self, history: History, table: pd.DataFrame) -> tuple[Rows, Booleans]:
        rows, at_least = self._reader.rows(history, table)
        is_empty = says_nothing(rows.outcomes, at_least)
        return rows.without(is_empty), at_least & ~is_empty

    def _append(self, table: pd.DataFrame, history: History) -> None:
        self._model = self._model.appended(*self._read_rows(history, table))[0]

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        rows = self._reader.coming(table, self._model.next_times)
        return map(self._named, self._model.scenarios(rows))

    def _named(self, values: Floats) -> Scenarios:
        return Scenarios(values, exact=False, columns=self.target_names_)

    def paths(self, X: Any) -> Scenarios:
        rows = self._reader.coming(self._rows(X), self._model.next_times, are_consecutive=True)
        return Scenarios(self._model.paths(rows), exact=False)

    def rolling(self, X: Any, Y: Any, step: int, gap: int = 0) -> Iterator[Scenarios]:
        """As in `Forecaster`, but the table is read once."""
        require_fit(self)
        later = self._later(X, Y, None)
        if later.times is None:
            raise InputError("Rolling forecasts need rows with a time.")
        rows, at_least = self._read_rows(later, self._selected(later.features))
        model = self._model
        for past, coming in origins(later.moment, step, gap):
            model = model.appended(rows.take(past), at_least[past])[0]
            if step > 1:
                yield Scenarios(model.paths(rows.take(coming)), exact=False)
            else:
                yield from map(self._named, model.scenarios(rows.take(coming)))

    def check(self, X: pd.DataFrame) -> list[str]:
        require_fit(self)
        return self._reader.layout.encoding.check(self._selected(X))

    def time_effects(self, X: Any) -> dict[str, Floats]:
        rows = self._reader.coming(self._rows(X), self._model.next_times, are_consecutive=True)
        return time_effects(self._model, rows)

    def prepare(self, periods: int, as_path: bool) -> None:
        self._model.prepare(periods, as_path)

    def past_errors(self) -> Floats:
        return np.nan_to_num(self._model.rows.outcomes - self._model.held_out()[0])
