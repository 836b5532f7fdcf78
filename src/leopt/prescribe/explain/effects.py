"""What moved a forecast: each feature's effect against its usual value, for any forecaster.

The features are switched from their usual values to the coming ones, one after another, and each is credited
with the change in the forecast's mean. That is done in both orders, and averaged. So the effects add up
exactly, and two features that interact share their joint effect evenly, as Shapley values do.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, Integers, Problem
from leopt.data.history import History
from leopt.data.period_axis import arranged
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.projection import projected
from leopt.prescribe.tabular import Tabular


class Effect(NamedTuple):
    """On each uncertain entry, in the order of ξ."""

    cause: Hashable
    sizes: Floats
    values: pd.Series | None = None
    """Of a feature: its coming value in each entry's row."""
    usual: pd.Series | None = None


def effects_on(forecast: Floats, adapter: Tabular, table: pd.DataFrame, problem: Problem) -> list[Effect]:
    """The effects on the mean `forecast`, whose features are `table`."""
    tags = as_forecaster(adapter.forecaster).tags
    history = adapter.history
    usual = table.copy()
    if tags.uses_features and not tags.reads_forecasts:
        for name in history.features.columns.intersection(table.columns).difference(history.key_names, False):
            rows = np.resize(_usual_rows(history.features[name], history.width), len(table))
            usual[name] = history.features[name].array.take(rows)
    changed = [name for name in table if not table[name].astype(object).equals(usual[name].astype(object))]

    def switched(names: list[Hashable]) -> pd.DataFrame:
        own = usual.copy()
        own[names] = table[names]
        return own

    count = len(changed)
    steps = [changed[:stop] for stop in range(count)] + [changed[start:] for start in range(1, count)]
    means = [projected(one, problem)[0].mean for one in adapter.forecasts(list(map(switched, steps)))]
    forward = np.array([*means[:count], forecast])
    backward = np.array([forecast, *means[count:], forward[0]])[: count + 1]
    sizes = (np.diff(forward, axis=0) - np.diff(backward, axis=0)) / 2

    of_time = adapter.time_effects(usual)
    found = [
        Effect(f"{name} (calendar)" if name in table else name, arranged(own[None], adapter.entries)[0])
        for name, own in of_time.items()
    ]
    if not of_time and (tags.reads_forecasts or tags.follows_outcomes or tags.is_path):
        means_so_far = arranged(np.tile(_means(history), (1, adapter.horizon, 1)), adapter.entries)[0]
        cause = "given forecast" if tags.reads_forecasts else "recent outcomes"
        found.append(Effect(cause, np.nan_to_num(forward[0] - means_so_far)))
    row = _row_of_entries(adapter)
    return found + [
        Effect(name, own, table[name].iloc[row], usual[name].iloc[row])
        for name, own in zip(changed, sizes, strict=True)
    ]


def _usual_rows(values: pd.Series, width: int) -> Integers:
    """For each series, a row with its median, or with the commonest of its categories."""
    is_ordered = values.dtype.kind in "biufmM"
    try:
        codes = pd.factorize(values, sort=is_ordered)[0].reshape(-1, width)
    except TypeError:  # cells such as lists cannot be compared, so the latest stand for the usual
        return np.arange(len(values) - width, len(values))
    if is_ordered:
        missing = (codes < 0).sum(axis=0)
        middle = np.minimum(missing + (len(codes) - missing - 1) // 2, len(codes) - 1)
        dates = codes.argsort(axis=0, kind="stable")[middle, np.arange(width)]
    else:
        dates = np.array([(own == np.bincount(own + 1).argmax() - 1).argmax() for own in codes.T])
    return np.asarray(dates * width + np.arange(width))


def _means(history: History) -> Floats:
    count = history.seen_outcomes.sum(axis=0)
    return np.asarray(history.outcomes.sum(axis=0) / np.where(count, count, np.nan))


def _row_of_entries(adapter: Tabular) -> Integers:
    """The row of the coming table that each uncertain entry belongs to."""
    width = adapter.history.width
    rows = np.arange(adapter.horizon)[:, None] * width + np.arange(adapter.entries.shape[1]) % width
    return np.asarray(arranged(rows[None], adapter.entries)[0])
