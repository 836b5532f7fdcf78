"""A test of any forecaster: the errors on the later half of the history, of a fit to the earlier half.

A steady drift moves the halves as far apart as the next period lies from the whole history.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Scenarios
from leopt.data.history import History
from leopt.data.period_axis import arranged
from leopt.forecast.fitted import Fitted
from leopt.prescribe.calibration.grid import Grid

# Round figures.
LEAST_DECISIONS = 10  # in each half, below which they could show no fault
MOST_DECISIONS = 500  # of the latest, which bounds the time
COMPARED = 50  # decisions on which the two fits' spreads are compared
LIKELIER = 3.0  # the logarithm of a likelihood ratio that is clear
LEAST_SPREAD = 0.2  # of an entry's usual one, so that a sure forecast gives no endless error


@dataclass(frozen=True)
class HeldOutErrors:
    errors: Floats
    """Shape `(n, k)` in the order of ξ, in units of each forecast's own spread."""
    least_spread: Floats
    most_spread: Floats

    def around(self, forecast: Scenarios) -> Scenarios:
        """The outcomes that the same errors would give about this forecast."""
        mean, spread = _moments(forecast)
        values = mean + spread.clip(self.least_spread, self.most_spread) * self.errors
        return Scenarios(Grid.of(forecast.values).rounded(values, np.rint), exact=False)


def held_out_errors(fitted: Fitted, history: History, entries: Integers) -> HeldOutErrors | None:
    """None if half the history is too little. `entries` is as in `Adapter.entries`."""
    is_later = history.moment >= history.moment[len(history) // 2]
    earlier = np.flatnonzero(~is_later)
    tested = np.flatnonzero(is_later & history.seen_outcomes.any(axis=1))[-MOST_DECISIONS:]
    runs = np.arange(len(tested) - len(entries) + 1)[:, None] + np.arange(len(entries))
    if min(len(earlier), len(runs)) < LEAST_DECISIONS:
        return None
    first = history.take(earlier)
    later = history.take(tested)
    try:
        means, spreads = _forecasts(Fitted(fitted.forecaster.for_subsets(), first), later)
    except (InputError, ValueError, LookupError):  # the first half may lack a category or a season
        return None
    usual = spreads[:COMPARED].mean(axis=0)
    whole = _forecasts(fitted, history.take(tested[:COMPARED]))[1].mean(axis=0)
    # Where the whole history has already widened the forecast, the same errors must not count twice.
    spreads *= np.divide(whole, usual, out=np.ones_like(usual), where=(whole > usual) & (usual > 0))
    least = LEAST_SPREAD * np.maximum(usual, whole)
    least[least == 0] = 1.0
    errors = np.where(later.seen_outcomes & first.seen_outcomes.any(axis=0), later.outcomes - means, 0.0)
    spreads = np.maximum(spreads, least)
    most = np.full(len(least), np.inf)
    if _misleads(spreads, errors):
        spreads = most = least

    def in_order(values: Floats) -> Floats:
        return arranged(np.broadcast_to(values, errors.shape)[runs], entries)

    return HeldOutErrors(in_order(errors / spreads), in_order(least)[0], in_order(most)[0])


def _misleads(spreads: Floats, errors: Floats) -> bool:
    """Whether errors of one size are clearly likelier, by Laplace's distribution, than these spreads."""
    relative = spreads / np.exp(np.log(spreads).mean(axis=0))
    sizes = np.abs(errors)[:, errors.any(axis=0)]
    ratios = (sizes / relative[:, errors.any(axis=0)]).mean(axis=0) / sizes.mean(axis=0)
    return bool(len(errors) * np.log(ratios).sum() > LIKELIER)


def _forecasts(fitted: Fitted, rows: History) -> Floats:
    """Their means and their spreads, `(2, n, k)`."""
    table = rows.features if fitted.tags.uses_features else pd.DataFrame(index=rows.index)
    return np.stack([_moments(forecast) for forecast in fitted.scenarios(table, len(rows))], axis=1)


def _moments(forecast: Scenarios) -> Floats:
    mean = forecast.weights @ forecast.values
    return np.array([mean, np.sqrt(forecast.weights @ np.square(forecast.values - mean))])
