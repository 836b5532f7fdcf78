"""The distances between scenarios, for a Wasserstein ambiguity set."""

from __future__ import annotations

from typing import Any

import numpy as np

from leopt.core.arrays import Floats, finite_numbers
from leopt.core.errors import InputError

MAX_SCENARIOS = 5_000  # their distances take 200 MB


def checked_metric(metric: Any) -> Any:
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


def distances(metric: Any, outcomes: Floats | None, rows: Any, count: int) -> Floats:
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
