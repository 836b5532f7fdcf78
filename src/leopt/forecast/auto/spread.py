"""How large the error of the centre will be, learned from its errors out of sample."""

from copy import copy
from typing import Self

import numpy as np

from leopt.core import Floats
from leopt.forecast.auto.blend import Centre
from leopt.forecast.auto.features import Targets, matrix
from leopt.forecast.auto.memory import Memory, at, same_phase
from leopt.forecast.auto.smoothing import Smoothed, pooled, zeroed
from leopt.forecast.auto.trees import Trees, can_boost

# Tuned.
GROWTH = 0.6  # the power of the forecast that errors first grow with, until the fit says otherwise
PENALTY = 30.0  # of the ridge in the gamma regression
POWER = 0.5  # of the errors as they are smoothed, so that one outlier does not widen many periods
OWN_ERRORS = 3.0  # an entry's own errors outweigh those of the rest from this many on
LARGEST = 0.99  # the quantile of the errors at which they are cut for the fit
MIN_CELLS = 300
MAX_LOGARITHM = 3.0  # of the factor on the first guess; a round figure, against wild extrapolation


def reference(targets: Targets, centre: Floats) -> Floats:
    """A first guess at the size of each error, up to one factor."""
    sizes = targets.memory.sizes
    return np.asarray(sizes.magnitude(centre) ** GROWTH * sizes.unit ** (1 - GROWTH))


class RecentErrors:
    """The sizes of the errors one period ahead, smoothed as shares of their `typical` size, less one."""

    def __init__(self, memory: Memory, typical: float) -> None:
        entries = len(memory.sizes.size)
        self.typical = typical
        self._cycles = memory.timeline.cycles[:1]
        self._own = Smoothed.empty((entries,), (5, 40), prior=OWN_ERRORS)
        self._shared = Smoothed.empty((1,), (4,), prior=0.5)
        self._by_phase = [
            Smoothed.empty((entries,), (26,), phases=cycle.phases, prior=OWN_ERRORS) for cycle in self._cycles
        ]

    def skipping(self, periods: int) -> Self:
        """A copy that has seen so many periods without errors."""
        later = copy(self)
        blank = np.full((periods, self._own.means.shape[1]), np.nan)
        later._own = self._own.extended(blank)
        later._shared = self._shared.extended(blank[:, :1])
        later._by_phase = [one.extended(blank) for one in self._by_phase]
        return later

    def extended(self, targets: Targets, centre: Floats) -> Self:
        """A copy that has seen the errors of these rows, which are all those of the next periods."""
        rows = targets.rows
        errors = np.abs(rows.outcomes - centre) / reference(targets, centre) / self.typical
        errors = np.where(targets.is_known, errors, np.nan)
        excess = rows.by_period(errors**POWER) - 1
        counts = np.add.reduceat(~np.isnan(errors), rows.starts, dtype=np.float64)
        later = copy(self)
        later._own = self._own.extended(excess, counts)
        later._shared = self._shared.extended(pooled(excess, targets.memory.sizes.size))
        later._by_phase = [
            one.extended(excess, counts, cycle.phase(rows.times.take(rows.starts)))
            for cycle, one in zip(self._cycles, self._by_phase, strict=True)
        ]
        return later

    def logarithms(self, targets: Targets) -> list[np.ndarray]:
        """The entry's own over the long run, and then what departs from that."""
        own = np.log1p(self._own.means[targets.origins]) / POWER
        usual = own[:, :, 1:]
        blocks = [usual, own[:, :, :1] - usual, np.log1p(self._shared.means[targets.origins])]
        for cycle, one in zip(self._cycles, self._by_phase, strict=True):
            period = same_phase(cycle, targets.memory.times, targets.rows.times, targets.origins)
            blocks.append(np.log1p(zeroed(at(one.means, period))) / POWER - usual)
        return blocks


class Spread:
    """The mean absolute error of each cell: a gamma regression, and trees for what that leaves."""

    def __init__(
        self,
        targets: Targets,
        centre: Centre,
        recent: RecentErrors,
        weights: Floats,
        *,
        with_trees: bool,
        seed: int,
    ) -> None:
        guess, linear = self._first_guess(targets, centre, recent)
        cells = weights > 0
        errors = (np.abs(targets.rows.outcomes - centre.values) / guess)[cells]
        self._unit = np.average(errors, weights=weights[cells]) + 1e-12
        errors = np.minimum(errors, max(np.quantile(errors, LARGEST), 10 * self._unit)) / self._unit + 1e-3
        weights = (weights * np.sqrt(guess))[cells]
        weights /= weights.mean()
        X = linear[cells].astype(np.float64)
        self._means = X.mean(axis=0)
        self._range = X.min(axis=0), X.max(axis=0)
        self._effects, self._intercept = _gamma_regression(X - self._means, errors, weights)
        self._trees = None
        if with_trees and can_boost() and len(errors) >= MIN_CELLS:
            self._trees = Trees(
                self._for_trees(targets, linear)[cells],
                errors,
                weights,
                start=self._linear(X),
                objective="gamma",
                num_iterations=50,
                learning_rate=0.08,
                num_leaves=int(np.clip(np.sqrt(len(errors)) / 12, 3, 12)),
                min_data_in_leaf=max(60, cells.shape[1]),
                feature_fraction=0.4,
                lambda_l2=30,
                extra_trees=True,
                seed=seed,
            )

    def predict(self, targets: Targets, centre: Centre, recent: RecentErrors) -> Floats:
        guess, linear = self._first_guess(targets, centre, recent)
        logarithm = self._linear(np.clip(linear, self._range[0] - 1, self._range[1] + 1))
        if self._trees:
            logarithm += self._trees.predict(self._for_trees(targets, linear))
        return np.asarray(self._unit * guess * np.exp(np.minimum(logarithm, MAX_LOGARITHM)))

    def _linear(self, X: np.ndarray) -> Floats:
        return np.asarray((X - self._means) @ self._effects + self._intercept)

    @staticmethod
    def _first_guess(targets: Targets, centre: Centre, recent: RecentErrors) -> tuple[Floats, np.ndarray]:
        """A guess from the entry's own errors, and the columns by which the fit corrects it."""
        sizes = targets.memory.sizes
        blocks = recent.logarithms(targets)
        guess = reference(targets, centre.values) * recent.typical * np.exp(blocks[0][:, :, 0])
        # A level from n outcomes adds 1/n of their variance.
        guess /= np.sqrt(np.maximum(targets.memory.experience.means[targets.origins, :, 0], 0.5))
        own = [
            sizes.magnitude(centre.values) / sizes.unit,
            centre.disagreement / guess + 0.1,
            np.abs(centre.values - centre.base) / guess + 0.5,
        ]
        blocks += [np.log(np.stack(own, axis=2)), np.log(sizes.unit)[None, :, None]]
        blocks.append(targets.values[:, :, : len(targets.memory.encoding.rich)] / 2)
        if targets.is_later_lead:
            # Errors grow with the lead, as the root of it where the level wanders.
            blocks.append(2 * targets.log_lead)
        return guess, matrix(blocks, targets.shape)

    @staticmethod
    def _for_trees(targets: Targets, linear: np.ndarray) -> np.ndarray:
        seasons = [part[:, None, None] for name, part in targets.calendar.items() if name != "month"]
        zeros = targets.memory.zeros.means[targets.origins]
        return matrix([linear, *seasons, targets.changes[..., 1], zeros], targets.shape)


def _gamma_regression(X: Floats, y: Floats, weights: Floats) -> tuple[Floats, float]:
    """A ridge with a logarithmic link, by Fisher scoring: the centred columns' effects, and the intercept."""
    X = np.column_stack([X, np.ones(len(X))])
    weighted = X.T * weights
    penalty = np.r_[np.full(X.shape[1] - 1, PENALTY), 0]
    inverse = np.linalg.inv(weighted @ X + np.diag(penalty))
    effects = np.zeros(X.shape[1])
    for _ in range(12):
        step = inverse @ (weighted @ (y * np.exp(-X @ effects) - 1) - penalty * effects)
        effects += step / max(1, np.abs(X @ step).max())  # a whole step can overshoot where errors are rare
    return effects[:-1], float(effects[-1])
