"""A table as arrays, with a row for each decision."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.forecast.auto.covariates import Covariates
from leopt.forecast.auto.timeline import Times


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the axes of `Rows` stand for."""

    encoding: Covariates
    keys: Integers
    """For each entry, the number of its level of each key: `(k, keys)`."""
    is_dated: bool
    """Whether the times are dates, and not numbers."""


@dataclass(frozen=True, kw_only=True)
class Rows:
    """`n` decisions with `k` entries each. Those of a table without dates all have the time zero."""

    times: Times
    covariates: np.ndarray
    """Standardized, with NaN where missing. Shape `(n, k, p)`, or `(n, 1, p)` if the entries share them."""
    outcomes: Floats
    """Shape `(n, k)`, with NaN where unobserved or still to come."""
    weights: Floats
    """Shape `(n, k)`."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Integers | slice) -> Self:
        return replace(
            self,
            times=self.times.take(rows),
            covariates=self.covariates[rows],
            outcomes=self.outcomes[rows],
            weights=self.weights[rows],
        )

    def without(self, cells: Booleans) -> Self:
        return replace(self, outcomes=np.where(cells, np.nan, self.outcomes))

    @cached_property
    def seen_weights(self) -> Floats:
        """The weights, with zeros where unobserved."""
        return np.where(np.isnan(self.outcomes), 0.0, self.weights)

    @cached_property
    def starts(self) -> Integers:
        """The first row of each period, if they are in time order."""
        return np.flatnonzero(np.r_[True, np.diff(self.times.elapsed) != 0])

    @property
    def period(self) -> Integers:
        return np.searchsorted(self.starts, np.arange(len(self)), "right") - 1

    @property
    def period_weights(self) -> Floats:
        return np.add.reduceat(self.seen_weights, self.starts)

    def by_period(self, values: np.ndarray, weights: Floats | None = None) -> np.ndarray:
        """The mean of each period's rows, without the NaNs. `weights` are by default those of the cells."""
        if len(self.starts) == len(self):
            return values
        weight = np.where(np.isnan(values), 0.0, self.weights if weights is None else weights)
        totals = np.add.reduceat(np.where(weight > 0, values, 0) * weight, self.starts)
        weight = np.add.reduceat(weight, self.starts)
        return np.asarray(totals / np.where(weight > 0, weight, np.nan))
