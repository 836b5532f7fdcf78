"""The error of a mean of independent draws, plain or stratified."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from leopt.core import Estimate, Floats
from leopt.core.distributions.strata import Strata

_NOTABLE_SKEW = 0.2  # of a plain mean, below which Student's interval needs no help (Cochran's rule)


class SamplingError(NamedTuple):
    """An `ErrorModel`. In a stratified sample, only the spread within each stratum is chance."""

    strata: Strata | None = None
    beyond_reach: float = 0.0
    """What the tails add to the mean beyond their last strata."""

    def estimate(self, value: float, influence: Floats, like: Floats | None = None) -> Estimate:
        strata = self.strata
        terms = (strata.within(influence) if strata else influence) / len(influence)
        labels = strata.labels if strata else np.zeros(len(terms), int)
        counts = np.bincount(labels)
        variances = np.bincount(labels, terms**2) * counts / (counts - 1)
        variance = float(variances.sum())
        if not variance:
            return Estimate(value, self.beyond_reach, 1)
        skew = float(np.sum((terms / math.sqrt(variance)) ** 3))
        return Estimate(
            value=value,
            error=math.sqrt(variance) + self.beyond_reach,
            freedom=float(1 / np.sum((variances / variance) ** 2 / (counts - 1))),  # Satterthwaite's
            skew=skew if strata or abs(skew) > _NOTABLE_SKEW else 0.0,
        )

    def effective_count(self, values: Floats, weights: Floats) -> float:
        """Between strata, no rate varies more than it would if all rows were as heavy as the heaviest."""
        return float(1 / (weights.max() if self.strata else weights @ weights))
