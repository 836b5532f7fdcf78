"""The master as seen from inside a trust region, where most cuts and rows cannot bind."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leopt.core import Floats, Integers, sums
from leopt.core.program import Program
from leopt.solvers.cuts.model import Cuts
from leopt.solvers.lshaped import interior_point as interior

_FEASIBILITY = 1e-10  # of the rows, in scaled units
_ROUNDING = 1e-13  # and the least that can be asked, in units of the radius


class Accuracy(NamedTuple):
    """A master is solved well enough within `absolute` of its minimum, or within `share` of its descent."""

    absolute: float
    share: float


def _leaders(owner: Integers, values: Floats, count: int) -> Integers:
    """Each θ's highest cut, or -1 if it has none."""
    highest = np.full(count + 1, -1)
    order = np.lexsort((values, owner))
    last = order[np.diff(owner[order], append=count) != 0]
    highest[owner[last]] = last
    return highest[:count]


def _columns(matrix: Any, kept: Integers) -> Any:
    if len(kept) == matrix.shape[1]:
        return matrix
    return matrix[:, kept] if sparse.issparse(matrix) else matrix.take(kept, axis=1)  # row by row in memory


def _polytope(
    first: Program, feasibility: Cuts, centre: Floats, moves: Integers, radius: float
) -> tuple[Floats, ...]:
    """The rows that can bind, at unit length: `above u >= floor` and `equal u = target`."""
    matrix = np.vstack([first.dense_matrix(), feasibility.slope.toarray()])
    lower = np.append(first.row_lower, np.full(len(feasibility), -np.inf))
    upper = np.append(first.row_upper, -feasibility.level)
    length = np.linalg.norm(matrix[:, moves], axis=1)
    matrix, lower, upper, length = (per_row[length > 0] for per_row in (matrix, lower, upper, length))
    lower, upper = ((side - matrix @ centre) / (radius * length) for side in (lower, upper))
    matrix = matrix[:, moves] / length[:, None]
    reach = abs(matrix).sum(axis=1)
    equal = lower == upper
    above = (lower > -reach) & ~equal
    below = (upper < reach) & ~equal
    floor = np.append(lower[above], -upper[below])
    return np.vstack([matrix[above], -matrix[below]]), floor, matrix[equal], lower[equal]


def minimize(
    first: Program,
    probabilities: Floats,
    cuts: Cuts,
    centre: Floats,
    lower: Floats,
    upper: Floats,
    accuracy: Accuracy,
    n_jobs: int,
) -> tuple[Floats, Floats] | None:
    """The minimum within the bounds, and the cuts' multipliers. None if the interior-point method fails."""
    moves = np.flatnonzero(upper > lower)
    centre = np.clip(centre, lower, upper)
    values = cuts.at(centre)
    leading = _leaders(cuts.owner, values, len(probabilities))
    if not len(moves) or (leading < 0).any():
        return None
    radius = max((upper - centre).max(), (centre - lower).max())

    # Measure each θ from its leading cut. A cut that stays below that one in the whole box drops out.
    owned = np.flatnonzero(cuts.is_optimality)
    owned = owned[np.argsort(cuts.owner[owned], kind="stable")]
    leader = leading[cuts.owner[owned]]
    is_sparse = len(moves) > 100 and np.diff(cuts.slope.indptr)[owned].max() < len(moves) / 10
    slopes = _columns(cuts.slope if is_sparse else cuts.slope.toarray(), moves)
    level = (values[owned] - values[leader]) / radius
    slope = slopes[owned] - slopes[leader]
    can_lead = level + abs(slope).sum(axis=1) > 0
    is_kinked = sums(cuts.owner[owned], can_lead, len(probabilities)) > 0
    kept = np.flatnonzero(can_lead | ((owned == leader) & is_kinked[cuts.owner[owned]]))
    owned = owned[kept]
    slope = slope[kept]
    kinked = np.flatnonzero(abs(slope).sum(axis=0))

    above, floor, equal, target = _polytope(first, cuts.feasibility_cuts(), centre, moves, radius)
    model = interior.Model(
        cost=first.cost[moves] + probabilities @ slopes[leading],
        probabilities=probabilities[is_kinked],
        owner=(np.cumsum(is_kinked) - 1)[cuts.owner[owned]],
        level=level[kept],
        slope=_columns(slope, kinked),
        kinked=kinked,
        above=above,
        floor=floor,
        equal=equal,
        target=target,
        lower=(lower - centre)[moves] / radius,
        upper=(upper - centre)[moves] / radius,
    )
    found = interior.minimize(
        model, accuracy.absolute / radius, accuracy.share, max(_FEASIBILITY / radius, _ROUNDING), n_jobs
    )
    if found is None:
        return None
    x = centre
    multipliers = np.zeros(len(cuts))
    x[moves] += radius * found[0]
    multipliers[leading] = probabilities
    multipliers[owned] = found[1]
    return (x, multipliers) if first.admits(x) else None
