"""A forecaster's errors on its latest history, and where coming rows lie beside those."""

from contextlib import suppress
from copy import copy
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers
from leopt.data.history import History
from leopt.forecast.fitted import as_forecaster
from leopt.forecast.local_weights.coordinates import Coordinates
from leopt.forecast.spacing import Spacing
from leopt.prescribe.adapter import Adapter
from leopt.prescribe.outlook.truths import Moments
from leopt.prescribe.tabular import Tabular

# Round figures, chosen by judgement.
LATEST = 730  # decisions, which bounds the time
FEW_DATES = 10  # show no course in time
WARM_UP = 0.25  # the first share of a history, in which a forecaster that follows outcomes has seen few
EXACT_LEADS = 4  # later ones share a regression with others within a factor of two


class Timing(NamedTuple):
    """Of decisions, or of the periods of a horizon."""

    clock: Floats
    """Periods since the first of the record."""
    origin: Integers
    """The rank of the latest period of the record before each, or -1."""
    lead: Integers


class Record:
    """Of the forecaster in `adapter`.

    Attributes:
        history: The latest decisions.
        errors: Shape `(n, k)`, with NaN where they are not known.
        forecast: Of the same shape. A spread is zero where the forecaster states none that could be held to.
        is_out_of_sample: Whether the errors are.
    """

    def __init__(self, adapter: Adapter) -> None:
        forecaster = as_forecaster(adapter.forecaster)
        self.tags = tags = forecaster.tags
        own = _own_errors(adapter)
        count = min(LATEST, len(adapter.history if own is None else own))
        self.history = history = adapter.history.take(np.arange(len(adapter.history))[-count:])
        if adapter.latest is not adapter.history and not (tags.follows_outcomes or tags.is_path):
            self.history = history = history.followed_by(adapter.latest)
        centre = np.zeros(history.outcomes.shape)
        spread = np.zeros_like(centre)
        errors = np.full_like(centre, np.nan)
        # One that follows outcomes may forecast any past date from the latest, unless it kept its errors.
        if not tags.is_path and (own is not None or not tags.follows_outcomes):
            shown = cast(Tabular, copy(adapter))
            shown.history = history
            centre, spread = Moments.stacked([Moments.of(one) for one in shown.history_forecasts()])
            errors = history.outcomes - centre
        if own is not None:
            errors[:count] = own[-count:]
            centre = centre if tags.is_path else history.outcomes - errors
        errors[~history.seen_outcomes | history.at_least_outcomes] = np.nan
        if tags.follows_outcomes:
            errors[: max(int(WARM_UP * len(adapter.history)) + count - len(adapter.history), 0)] = np.nan
        self.errors = errors
        self.forecast = Moments(centre, spread * (forecaster.out_of_sample() is None))
        self.is_out_of_sample = own is not None
        self.is_dated = history.times is not None and history.labels.nunique() >= FEW_DATES
        self.clock = np.zeros(len(history))
        if self.is_dated:
            dates = history.labels.unique()
            self.clock = np.r_[0.0, Spacing(dates).steps(dates).cumsum()][history.moment]

    def timing(self, rows: History) -> Timing:
        """Rows without a time are of the next period, and one inside the record follows that before it."""
        clock = np.unique(self.clock)
        last = len(clock) - 1
        origin = np.full(len(rows), last)
        lead = np.ones(len(rows), np.int64)
        dates = self.history.labels.unique()
        if self.is_dated and rows.times is not None and rows.labels.dtype.kind == dates.dtype.kind:
            origin = dates.searchsorted(rows.labels) - 1
            is_later = origin == last
            if is_later.any():
                later = rows.labels[is_later].unique().sort_values()
                leads = Spacing(dates).steps(dates[-1:].append(later)).cumsum()
                lead[is_later] = leads[later.get_indexer(rows.labels[is_later])]
        band = np.where(lead <= EXACT_LEADS, lead, 2 ** np.ceil(np.log2(lead)).astype(np.int64))
        return Timing(clock=np.r_[-1.0, clock][origin + 1] + lead, origin=origin, lead=band)

    def coordinates(self, table: pd.DataFrame, count: int) -> Floats:
        """The features of the record and then of `count` coming periods: `(rows, rows of a decision, p)`."""
        history = self.history
        past = history.features.drop(columns=history.key_names, errors="ignore")
        if history.schema.are_unnamed and table.shape[1] == past.shape[1]:
            table = table.set_axis(past.columns, axis=1)
        past = past.loc[:, past.columns.isin(table.columns)]
        points = np.empty((0, 0))
        if past.shape[1] and (self.tags.uses_features or self.tags.is_path):
            with suppress(InputError):  # a forecaster may read what no encoder can
                coordinates = Coordinates(None, past, history.values)
                points = np.vstack([coordinates.training, coordinates(table[past.columns])])
        return points.reshape(len(history) + count, history.width, points.shape[1])


def _own_errors(adapter: Adapter) -> Floats | None:
    """Those that the forecaster kept, around the mean of its scenarios, if they end with the history."""
    forecaster = as_forecaster(adapter.forecaster)
    history = adapter.history
    errors = forecaster.past_errors()
    if errors is None or forecaster.tags.is_path:  # whose differences may use up the first periods
        return None if errors is None else errors[-len(history) :]
    appended = len(errors) - len(history)
    if appended < 0 or (appended and adapter.latest is history):
        return None
    weights = history.decision_weights
    weights = None if weights is None else np.pad(weights, (0, appended), "edge")
    return np.asarray(errors - np.average(errors, axis=0, weights=weights))[: len(history)]
