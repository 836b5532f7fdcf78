"""`Forecaster`: what every forecaster offers, and the tags by which it says what it supports."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from leopt.core import Floats, InputError, Integers, Scenarios
from leopt.data.columns import take
from leopt.data.features import as_table
from leopt.data.history import History
from leopt.forecast.describing import own_words
from leopt.forecast.joining import as_scenarios, joined_paths

if TYPE_CHECKING:
    from leopt.forecast.processes.base import Entries, ProcessModel


class _NotFitted(InputError, NotFittedError):
    pass


def require_fit(estimator: BaseEstimator, attribute: str = "features_") -> None:
    if not hasattr(estimator, attribute):
        raise _NotFitted(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


@dataclass(frozen=True, kw_only=True)
class Tags:
    """What a forecaster supports, as its attribute `tags` declares.

    leopt reads only the tags and the methods of `Forecaster`, and never tests a forecaster's class. So a
    wrapper that forwards them behaves as the forecaster inside it, in every workflow.

    Args:
        takes_history: `fit` gets a `History` as `X`, with its masks, and None as `Y`. Otherwise it gets the
            observed rows as plain tables.
        is_path: A row is a period, and a scenario is a path over the rows of `x`, as for `TimeSeries`. The
            forecaster must write `append`.
        follows_outcomes: Its forecast depends on the latest outcomes, so scoring shows it each one once its
            period is over. The forecaster must write `append`.
        uses_features: If false, all rows have one distribution, which is solved once.
        reads_every_column: If false, new rows may lack columns that the history had.
        reads_forecasts: `X` holds forecasts, so a column that equals `Y` is kept, and is no leak.
        pools: It follows the history's `pooling`, which is otherwise refused.
        uses_weights: It follows the history's `weights`, which are otherwise refused.
        uses_censoring: It follows the history's `at_least`. Any other forecaster gets estimates of the true
            outcomes in those cells.
        forecasts_new_series: It can forecast an entry that the history never observed.
        why_no_controls: The reason why `controls=` must try a list of values, one by one. A forecaster of
            paths refuses controls with this reason.
        why_not_affine: The reason why its scenarios are curved in the controls, which a test could miss.
            Their values are then tried one by one too.
        samples: The size of the sample that stands for its continuous distribution. Under controls, `compare`
            then certifies its decisions. `with_samples` changes it.
    """

    takes_history: bool = False
    is_path: bool = False
    follows_outcomes: bool = False
    uses_features: bool = True
    reads_every_column: bool = True
    reads_forecasts: bool = False
    pools: bool = False
    uses_weights: bool = False
    uses_censoring: bool = False
    forecasts_new_series: bool = False
    why_no_controls: str | None = None
    why_not_affine: str | None = None
    samples: int | None = None

    def are_past_rows(self, forecast: Any) -> bool:
        """Whether a forecast's scenarios may be in time order, as even points and sorted values are not."""
        if self.samples is not None:
            return False
        if isinstance(forecast, Scenarios) or hasattr(forecast, "__len__"):
            steps = np.diff(as_scenarios(forecast).values[:, 0])
            return self.takes_history or bool((steps > 0).any() and (steps < 0).any())
        return False


class Forecaster(BaseEstimator, ABC):
    """Learns the distribution of the uncertain parameters, given the features.

    A subclass writes `fit` and `distribution`. The other methods and the `tags` have defaults. If its
    constructor stores each argument under its own name, as in scikit-learn, a search can tune them.

    An object with those two methods serves without this base class too. On a long table that has every row,
    and whose series share all their features, such an object gets a row for each date, and a column of `Y`
    for each entry.

    A subclass may fit a built-in forecaster inside its own `fit`. If it hands on `X` and `Y` unchanged, that
    one sees the time, keys and masks too, and decides as it would alone. Changed tables and arrays are just
    rows to it.
    """

    if TYPE_CHECKING:  # a subclass may make it an attribute or a property

        @property
        def tags(self) -> Tags:
            """What it supports."""

    else:
        tags = Tags()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As in scikit-learn, or none if the constructor keeps them under other names."""
        try:
            return super().get_params(deep)
        except (AttributeError, RuntimeError):
            return {}

    def __sklearn_clone__(self) -> Self:
        try:
            super().get_params(deep=False)
            return super().__sklearn_clone__()
        except (AttributeError, RuntimeError):  # the constructor does more than store its arguments
            return deepcopy(self)

    @abstractmethod
    def fit(self, X: Any, Y: Any) -> Self:
        """Learn from the observed rows of history, in time order.

        Args:
            X: Features `(n, p)`, with the time as their index. It has the rows that are observed in full. A
                long table has each observed row, with its key columns.
            Y: Targets `(n, k)`, with a column for each entry, in the model's order. A long table has a column
                for each uncertain parameter.

        Returns:
            The forecaster itself.
        """

    @abstractmethod
    def distribution(self, x: Any) -> Any:
        """The forecast for one decision.

        Args:
            x: One row of features. Of a long table it is one date's rows, in the order of the entries.

        Returns:
            Any `Distribution`, or samples of shape `(samples, k)`. A continuous distribution stands for 1,024
                evenly spread draws, which are the same for every row.
        """

    def distributions(self, X: Any) -> Iterator[Any]:
        """The forecasts for many decisions. An override can make them all from one prediction.

        Args:
            X: Rows of features. An override is given all the dates of a long table.

        Returns:
            What `distribution` gives, for each decision in turn.
        """
        table = X if hasattr(X, "iloc") else as_table(X).to_numpy()
        return (self.distribution(take(table, np.array([row]))) for row in range(len(table)))

    def paths(self, X: Any) -> Scenarios:
        """One joint forecast over several dates, for a `Prescriber` with a `horizon`.

        By default each date keeps its own forecast, and consecutive dates get consecutive scenarios.

        Args:
            X: The rows of those dates.

        Returns:
            Scenarios that hold the entries of the first date, then those of the second, and so on.
        """
        forecasts = list(self.distributions(X))
        return joined_paths([as_scenarios(one) for one in forecasts], self.tags.are_past_rows(forecasts[0]))

    def check(self, X: pd.DataFrame) -> list[str]:
        """Look at the coming rows before they are decided.

        Args:
            X: Their features.

        Returns:
            Sentences that a user should read, which become notes of the plan.

        Raises:
            InputError: If it refuses the rows.
        """
        return []

    def reshaped(self, rows: History) -> History:
        """The user's rows as one for each date and series, if its input has several, as samples do."""
        return rows

    def describe(self) -> str:
        """How it forecasts, in a sentence for a report. By default it is the start of its docstring."""
        return own_words(self, "forecaster")

    def notes(self) -> list[str]:
        """What a user should know about the fit. A `Prescriber` repeats it with each plan."""
        return []

    def time_effects(self, X: Any) -> dict[str, Floats]:
        """For `Prescriber.explain`: what the date and the recent outcomes add to the forecast's mean.

        The features' effects need no code, since they are found by forecasting again.

        Args:
            X: The rows of one decision, with each feature at its usual value.

        Returns:
            By the name of each cause, such as `"weekday"`, an array `(periods, k)`. By default there is none.
        """
        return {}

    def prepare(self, periods: int, as_path: bool) -> None:
        """Do now any fitting that it puts off until it is asked, so that a saved planner answers at once.

        Args:
            periods: How many of the coming periods it will be asked for.
            as_path: Whether it will be asked for their `paths`, and not for each alone.
        """

    def past_errors(self) -> Floats | None:
        """Its errors on the history in time order, `(n, k)`, if it keeps them. An outlook uses them."""
        return None

    def out_of_sample(self) -> "Forecaster | None":
        """For an outlook: an unfitted stand-in, if its own scenarios make a decision look too safe."""
        return None

    def for_subsets(self) -> "Forecaster":
        """An unfitted copy for refits, which can do without some rows and categories of the history."""
        return clone(self)

    def with_samples(self, samples: int) -> "Forecaster":
        """An unfitted copy that draws this many scenarios, where `tags.samples` is set."""
        return clone(self).set_params(samples=samples)

    def append(self, X: Any, Y: Any) -> Self:
        """A copy that has also seen these later rows, without being fitted again.

        By default it is unchanged, which is right where the forecast does not depend on the latest outcomes.

        Args:
            X: Their features, in the form that `fit` got.
            Y: Their targets, likewise.

        Returns:
            The copy. The forecaster itself must not change.

        Raises:
            InputError: If the tags say that it follows outcomes or gives paths, and it has no `append` of its
                own.
        """
        if self.tags.is_path or self.tags.follows_outcomes:
            raise InputError(f"{type(self).__name__} cannot append. Fit again instead.")
        return copy(self)

    def rolling(self, X: Any, Y: Any, step: int, gap: int = 0) -> Iterator[Any]:
        """Forecast later rows in time order, each from the outcomes before it. By default it uses `append`.

        It scores a forecaster that follows outcomes or gives paths.

        Args:
            X: The later rows as a `History`. A path forecaster gets their features instead.
            Y: None, or for a path forecaster their outcomes.
            step: The periods of one forecast, which is their `paths` if there are several.
            gap: The latest periods before each forecast whose outcomes it must not see.

        Returns:
            Each forecast in turn.
        """
        current = self
        if not isinstance(X, History):
            for past, coming in origins(np.arange(len(X)), step, gap):
                if len(past):
                    current = current.append(take(X, past), take(Y, past))
                yield current.distribution(take(X, coming))
            return
        later = X.in_time_order()
        for past, coming in origins(later.moment, step, gap):
            if len(past):
                current = current.append(later.take(past), None)
            table = later.take(coming).features
            if step > 1:  # through the class, since a constructor's argument may be named paths too
                yield type(current).paths(current, table)
            elif later.is_long:
                yield current.distribution(table)
            else:
                yield from current.distributions(table)

    def process_model(self, history: History, entries: "Entries") -> "ProcessModel | None":
        """For a `Multistage`: how it takes outcomes to follow each other, fitted to this history.

        With None, each period gets its forecast for that period's features, and periods are independent.
        """
        return None

    def resampled(self, rng: np.random.Generator) -> Self:
        """Of a path forecaster: a copy fitted to a history that this one generates, for an outlook."""
        raise InputError(f"{type(self).__name__} cannot generate histories, which an outlook of paths needs.")


def origins(moment: Integers, step: int, gap: int) -> Iterator[tuple[Integers, Integers]]:
    """For each forecast in turn, the decisions whose outcomes have newly arrived, and those that it covers.

    `moment` is the rising period of each decision. A forecast covers `step` periods.
    """
    seen = 0
    for first in range(0, int(moment.max(initial=-1)) + 2 - step, step):
        arrived, start, stop = np.searchsorted(moment, [first - gap, first, first + step])
        yield np.arange(seen, arrived), np.arange(start, stop)
        seen = arrived
