"""`Wasserstein`, and the distances between scenarios that it needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from leopt.core.arrays import Floats, Integers, finite_numbers
from leopt.core.errors import InputError
from leopt.core.risk.base import Dual
from leopt.core.risk.costs import Costs, Reweighting, worst_transport
from leopt.core.risk.measures import AmbiguitySet

MAX_SCENARIOS = 5_000  # their distances take 200 MB


@dataclass(frozen=True, eq=False, repr=False)
class Wasserstein(AmbiguitySet):
    """Distributionally robust: the worst mean after moving probability among the given scenarios.

    It never invents a scenario, or moves probability to one of weight zero. It takes up to 5,000, since time
    and memory grow with their square. With a `Prescriber`'s controls, a scenario holds the forecast's random
    coefficients, and the distances are between those. Under a matrix of distances, or on more than 5,000
    rows, `Prescriber.evaluate` gives the held-out mean, with a note.

    Args:
        radius: The budget for moves, in the units of `metric`. Moving `m` from one scenario to another spends
            `m` times their distance.
        metric: A name that `scipy.spatial.distance.pdist` knows, of which `"seuclidean"` suits entries in
            different units. Or a symmetric function of two scenarios, as vectors in the model's order, which
            is called for every pair. Or an `(n, n)` matrix with a zero diagonal, whose entry `[i, j]` leads
            from row `i` of the scenario table to row `j`.

    Raises:
        InputError: The radius is negative, or the metric is none of those.
    """

    metric: Any = "euclidean"
    reads_outcomes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "metric", _checked_metric(self.metric))

    def _key(self) -> tuple[float, Any]:
        return self.radius, self.metric.tobytes() if isinstance(self.metric, np.ndarray) else self.metric

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Wasserstein) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __deepcopy__(self, memo: object) -> Wasserstein:
        return self

    def __repr__(self) -> str:
        is_matrix = isinstance(self.metric, np.ndarray)
        metric = f"<matrix of {len(self.metric)}>" if is_matrix else repr(self.metric)
        return f"Wasserstein(radius={self.radius!r}, metric={metric})"

    @property
    def is_neutral(self) -> bool:
        """Other metrics may put different scenarios at distance zero, and moves between those are free."""
        return self.radius == 0 and isinstance(self.metric, str) and self.metric == "euclidean"

    @property
    def most_held_out(self) -> float:
        """A matrix of distances says nothing of other rows."""
        return 0 if isinstance(self.metric, np.ndarray) else MAX_SCENARIOS

    def blended(self, share: float) -> Wasserstein:
        """Nearly that."""
        return replace(self, radius=self.radius * share)

    def distances(self, outcomes: Floats | None, rows: Integers, count: int) -> Floats:
        return _distances(self.metric, outcomes, rows, count)

    def duals(self, distances: Floats | None) -> list[Dual]:
        """The price of distance. A budget beyond the longest move buys nothing."""
        if distances is None:
            return [Dual(self.radius, 0.0)]
        return [Dual(min(self.radius, 2 * distances.max()), 0.0, 1 / (distances.mean() or 1.0))]

    def reweight(self, costs: Costs, duals: Floats) -> Reweighting:
        _, target, length = costs.moves.take(costs.moves.best(costs.values, duals[0]))
        return Reweighting(target, np.ones(len(target)), -length[:, None], np.zeros(len(target)))

    def extremes(self, count: int) -> list[Reweighting]:
        return [Reweighting.in_place(np.ones(count), np.zeros(count))]

    def best_duals(self, costs: Costs) -> Floats:
        return np.array([worst_transport(costs, self.radius)[0]])

    def _worst_weights(self, costs: Costs, pieces: Reweighting) -> Floats:
        return worst_transport(costs, self.radius)[1]


def _checked_metric(metric: Any) -> Any:
    """A SciPy distance's name or a function as it is, or a read-only copy of a matrix."""
    if isinstance(metric, str) and metric != "euclidean":
        _pairwise(np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]), metric)
    if isinstance(metric, str) or callable(metric):
        return metric
    matrix = finite_numbers(metric, "A metric that is no name or function")
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(f"A matrix of distances must be square, but metric has shape {matrix.shape}.")
    if matrix.diagonal().any() or (matrix < 0).any():
        raise InputError("A matrix of distances must have zeros on its diagonal, and no negative entry.")
    return matrix


def _distances(metric: Any, outcomes: Floats | None, rows: Any, count: int) -> Floats:
    """Between these `rows` of a table of `count` scenarios. `outcomes` holds those rows alone."""
    if len(rows) > MAX_SCENARIOS:
        raise InputError(
            f"Wasserstein needs the distance between every two scenarios, and takes at most "
            f"{MAX_SCENARIOS:,} of them, not {len(rows):,}. Use fewer, or ChiSquare."
        )
    if isinstance(metric, np.ndarray):
        if len(metric) != count:
            raise InputError(
                f"The metric is a matrix for {len(metric):,} scenarios, but there are {count:,}."
            )
        return metric[np.ix_(rows, rows)]
    if outcomes is None:
        raise InputError("Wasserstein measures the distances between scenarios, so it needs their outcomes.")
    if metric in ("seuclidean", "mahalanobis"):  # they divide by each entry's variance
        outcomes = outcomes[:, np.ptp(outcomes, axis=0) > 0]
    matrix = _pairwise(outcomes, metric) if outcomes.size else np.zeros((len(rows), len(rows)))
    if not (matrix.min() >= 0 and matrix.max() < np.inf):
        i, j = np.argwhere(~((matrix >= 0) & (matrix < np.inf)))[0]
        raise InputError(
            f"A distance must be finite and not negative, but the metric {metric!r} gives {matrix[i, j]:g} "
            f"between scenarios {rows[i]} and {rows[j]}."
        )
    return matrix


def _pairwise(points: Floats, metric: Any) -> Floats:
    from scipy.spatial.distance import cdist, pdist, squareform

    if metric in ("euclidean", "cityblock", "chebyshev"):  # cheaper to compute twice than to mirror
        return cdist(points, points, metric)
    try:
        return squareform(pdist(points, metric))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The metric {metric!r} failed: {error}. Give a name that scipy.spatial.distance.pdist knows, "
            "a function from two scenarios to a number, or a matrix."
        ) from error
