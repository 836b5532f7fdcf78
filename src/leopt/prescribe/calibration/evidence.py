"""What a history shows about the forecast that was learned from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from leopt.core import Floats, Integers, Scenarios
from leopt.data.period_axis import arranged
from leopt.forecast.base import Tags
from leopt.prescribe.calibration.grid import Grid
from leopt.prescribe.calibration.tails import effective_size

FREEDOM = 0.75  # a power of the rows, since a model gains parameters with them; tuned on simulated histories
LEAST_SPREAD = 0.2  # of an entry's usual one; a round figure, so that a sure forecast gives no endless error


@dataclass(frozen=True)
class HeldOutErrors:
    """How outcomes fell about the forecasts of a fit that had not seen them."""

    errors: Floats
    """Shape `(n, k)` in the order of ξ, in units of each forecast's own spread."""
    least_spread: Floats

    @classmethod
    def of(cls, forecasts: Iterable[Scenarios], outcomes: Floats) -> Self:
        """An outcome that is NaN counts as its forecast's mean."""
        means, spreads = np.stack([_moments(forecast) for forecast in forecasts], axis=1)
        usual = spreads.mean(axis=0)
        errors = np.nan_to_num(outcomes - means)
        least = np.where(usual > 0, LEAST_SPREAD * usual, 1.0)
        return cls(errors / np.maximum(spreads, least), least)

    def by_horizon(self, entries: Integers) -> Self:
        """Those of every run of consecutive periods. `entries` is as in `Adapter.entries`."""
        runs = np.arange(len(self.errors) - len(entries) + 1)[:, None] + np.arange(len(entries))
        least = np.tile(self.least_spread, (1, len(entries), 1))
        return type(self)(arranged(self.errors[runs], entries), arranged(least, entries)[0])

    def around(self, forecast: Scenarios) -> Scenarios:
        """The outcomes that the same errors would give about this forecast."""
        mean, spread = _moments(forecast)
        values = mean + np.maximum(spread, self.least_spread) * self.errors
        return Scenarios(Grid.of(forecast.values).rounded(values, np.rint), exact=False)


def _moments(forecast: Scenarios) -> Floats:
    mean = forecast.weights @ forecast.values
    return np.array([mean, np.sqrt(forecast.weights @ np.square(forecast.values - mean))])


@dataclass(frozen=True)
class Evidence:
    rows: int
    """The observed decisions that the forecaster has seen."""
    unit: str
    """What one is called."""
    tags: Tags
    held_out: HeldOutErrors | None
    """None where the history is too short, or the forecaster tests itself on the latest outcomes."""

    def degrees(self, scenarios: Scenarios) -> float:
        """The degrees of freedom of their spread, if a fitted model drew them. Otherwise, infinity."""
        is_drawn = self.tags.samples is not None or effective_size(scenarios.weights) > self.rows + 1
        return self.rows**FREEDOM if is_drawn and not self.tags.reads_forecasts else math.inf
