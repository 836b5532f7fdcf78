"""Estimates of censored outcomes, for the forecasters that take every outcome as it is."""

from dataclasses import replace

import numpy as np

from leopt.data.history import History
from leopt.forecast.auto.model import with_estimates
from leopt.forecast.auto.reader import Reader


def with_lost_outcomes(history: History) -> History:
    """A copy with a draw of the true outcome in each censored cell, as `AutoForecast` makes them."""
    if history.at_least is None or not history.at_least.any():
        return history
    reader = Reader(history)
    rows = reader.rows(history)[0]
    # Those of zero too, since some forecasters take no unobserved cell.
    at_least = history.at_least_outcomes
    rows = replace(rows, outcomes=np.where(at_least, history.outcomes, rows.outcomes))
    estimates = with_estimates(rows, at_least, reader.layout, seed=0).outcomes
    return replace(history.with_outcomes(np.where(at_least, estimates, history.outcomes)), at_least=None)
