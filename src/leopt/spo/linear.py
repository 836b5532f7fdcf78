"""The linear model that both trainers fit, in units that leave nothing to tune."""

from typing import NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.forecast.regression.least_squares import Decomposition
from leopt.spo.surrogate import Surrogate


class Model(NamedTuple):
    """Weights `(p, outputs)`, which all series share, and an intercept `(k,)` for each entry of ξ."""

    weights: Floats
    intercept: Floats

    def predict(self, features: Floats) -> Floats:
        """From `(n, series, p)` to `(n, k)`. Each output is a run of entries, one for each series."""
        count, series, width = features.shape
        outputs = features.reshape(count * series, width) @ self.weights
        return outputs.reshape(count, series, -1).transpose(0, 2, 1).reshape(count, -1) + self.intercept


def by_output(values: Floats, series: int) -> Floats:
    """From `(n, k)` to `(n * series, outputs)`, whose rows are those of the features."""
    return values.reshape(len(values), -1, series).transpose(0, 2, 1).reshape(len(values) * series, -1)


class Standardized:
    """A history whose `features` and costs are centred, and have unit spread.

    The objective is the mean SPO+ loss over `loss_unit`, plus a penalty on the weights in these units.
    """

    def __init__(self, features: Floats, surrogate: Surrogate) -> None:
        self.surrogate = surrogate
        (count, self.series, width) = features.shape
        self._centre, self._spread = _moments(features)
        self.features = (features - self._centre) / self._spread
        outcomes = surrogate.outcomes
        self.mean = outcomes.mean(axis=0)
        self._scale = _moments(by_output(outcomes, self.series).reshape(count, self.series, -1))[1]
        self.scale = self._scale.repeat(self.series)
        """Of each entry of ξ."""

        flat = self.features.reshape(-1, width)
        targets = by_output((outcomes - self.mean) / self.scale, self.series)
        parts = Decomposition(flat, intercept=False, cutoff=1e-9)
        self.whitening = parts.to_coefficients * np.sqrt(len(flat))
        """Shape `(p, rank)`: makes the features uncorrelated. `variances` are those that it takes away."""
        self.variances = parts.singular**2 / len(flat)
        shrinkage = parts.singular**2 / (parts.singular**2 + flat.any(axis=0).sum())
        self.start = shrinkage[:, None] * parts.project(flat, targets) / np.sqrt(len(flat))
        """The ridge regression on the whitened features."""
        self.errors = np.sqrt(np.mean((targets - flat @ (self.whitening @ self.start)) ** 2, axis=0))
        """Its typical error in each output."""

        movement = abs(surrogate.exposures - surrogate.exposures.mean(axis=0)).mean(axis=0)
        self.loss_unit = float(np.mean(movement * self.scale * self.errors.repeat(self.series))) or 1.0

    def in_user_units(self, model: Model) -> Model:
        weights = model.weights * self._scale / self._spread[:, None]
        shifted = Model(weights, self.mean + self.scale * model.intercept).predict(-self._centre[None])
        return Model(weights, shifted[0])


def _moments(values: Floats) -> tuple[Floats, Floats]:
    """Of `(n, series, p)`: each series' means, and each column's spread about them, or 1 if it has none."""
    centre = values[0] + (values - values[0]).mean(axis=0)  # exact for a constant
    spread = np.sqrt(np.mean((values - centre) ** 2, axis=(0, 1)))
    return centre, np.where(spread > 1e-13 * abs(centre).max(axis=0), spread, 1.0)
