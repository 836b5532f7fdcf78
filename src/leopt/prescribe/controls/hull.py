"""The convex hull of the controls in history, outside which the regression has no evidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import ConvexHull, QhullError

from leopt.core import Affine, AffineMatrix, Block, Floats, Integers, Layout, Stage

NAME = "hull of the controls"
FLAT = 1e-6  # a direction this thin, relative to the widest, is no dimension of the data
EDGE = 1e-5  # how near the boundary, relative to the hull's width, counts as on it
MAX_DIMENSIONS = 5  # beyond it, facets are too many to list


class Rows(NamedTuple):
    """`lower <= matrix z <= upper`, where `z` is the controls and then any new, non-negative weights."""

    matrix: Floats
    lower: Floats
    upper: Floats

    def above(self, other: "Rows") -> "Rows":
        return Rows(*(np.concatenate(parts) for parts in zip(self, other, strict=True)))


class Span:
    """The smallest affine space that holds `(n, m)` points, with coordinates in which they are round."""

    def __init__(self, points: Floats) -> None:
        self.centre = points[0] + (points - points[0]).mean(axis=0)
        width = np.ptp(points, axis=0)
        width[width == 0] = 1
        scaled = (points - self.centre) / width
        _, singular, directions = np.linalg.svd(np.linalg.qr(scaled, mode="r"))
        self.rank = int(np.count_nonzero(singular > FLAT * singular[0]))
        reach = np.abs(scaled @ directions[: self.rank].T).max(axis=0)
        self.along = directions[: self.rank] / reach[:, None] / width
        """Shape `(rank, m)`: maps a displacement to coordinates."""
        self.across = directions[self.rank :] / width
        """Shape `(m - rank, m)`: the combinations that never varied."""

    @property
    def is_flat(self) -> bool:
        return len(self.across) > 0

    def coordinates(self, points: Floats) -> Floats:
        return (points - self.centre) @ self.along.T


class Hull:
    """The hull of `(n, m)` points as rows `lower <= normals u <= upper`, or as a mix of its vertices."""

    def __init__(self, points: Floats) -> None:
        self._span = Span(points)
        points = np.unique(points, axis=0)
        self._facets, vertices = _outline(self._span.coordinates(points))
        self._vertices = points[vertices]

    @staticmethod
    def spanning(points: Floats) -> Floats:
        """Points that span the hull of these."""
        return points

    def rows(self) -> Rows:
        if self._facets is not None and len(self._facets) <= 2 * len(self._vertices):
            return Rows(*self._facet_rows(self._facets))
        return Rows(*self._mixture_rows())

    def restrict(self, first: Stage, variables: Integers) -> Stage:
        """The stage with these variables kept inside the hull."""
        return with_rows(first, variables, self.rows(), NAME)

    def extent(self, slopes: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest `slopes @ u` over the hull, for slopes of shape `(scenarios, r, m)`."""
        shared = slopes[:1] if (slopes == slopes[:1]).all() else slopes
        least = np.full(shared.shape[:2], np.inf)
        most = -least
        for vertex in self._vertices:
            heights = shared @ vertex
            least = np.minimum(least, heights)
            most = np.maximum(most, heights)
        return least, most

    def touches(self, point: Floats) -> bool:
        """Whether a point of the hull lies on its boundary."""
        if self._span.is_flat:
            return True
        at = self._span.coordinates(point)
        if self._facets is not None:
            return bool((self._facets[:, :-1] @ at + self._facets[:, -1]).max() > -EDGE)
        # The centre is inside, so a point on the boundary needs the vertices' whole weight to be reached.
        vertices = self._span.coordinates(self._vertices)
        least = linprog(np.ones(len(vertices)), A_eq=vertices.T, b_eq=at)
        return bool(not least.success or least.fun > 1 - EDGE)

    def _facet_rows(self, facets: Floats) -> tuple[Floats, Floats, Floats]:
        normals = np.vstack([facets[:, :-1] @ self._span.along, self._span.across])
        normals /= np.abs(normals).max(axis=1, keepdims=True)
        width = np.ptp(self._vertices, axis=0)
        effect = np.abs(normals) * np.where(width > 0, width, 1)
        normals[effect < 1e-12 * effect.max(axis=1, keepdims=True)] = 0
        # Limits read off the vertices themselves leave none of them outside through rounding.
        heights = normals @ self._vertices.T
        lower = np.where(np.arange(len(normals)) < len(facets), -np.inf, heights.min(axis=1))
        return normals, lower, heights.max(axis=1)

    def _mixture_rows(self) -> tuple[Floats, Floats, Floats]:
        """`u - (vertices - centre)' weights = centre`, and the weights sum to 1."""
        centre = self._span.centre
        count = len(self._vertices)
        mix = np.hstack([np.eye(len(centre)), (centre - self._vertices).T])
        total = np.r_[np.zeros(len(centre)), np.ones(count)]
        return np.vstack([mix, total]), np.r_[centre, 1], np.r_[centre, 1]


class Ranges(Hull):
    """Each control within its own range: for series that each have a control and evidence of their own."""

    def __init__(self, points: Floats) -> None:
        self._lower = points.min(axis=0)
        self._upper = points.max(axis=0)

    @staticmethod
    def spanning(points: Floats) -> Floats:
        return np.vstack([points, points.min(axis=0) + np.diag(np.ptp(points, axis=0)), points.min(axis=0)])

    def rows(self) -> Rows:
        return Rows(np.eye(len(self._lower)), self._lower, self._upper)

    def extent(self, slopes: Floats) -> tuple[Floats, Floats]:
        return extent(slopes, self._lower, self._upper)

    def touches(self, point: Floats) -> bool:
        room = np.minimum(point - self._lower, self._upper - point)
        return bool((room <= EDGE * (self._upper - self._lower)).any())


def extent(slopes: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest `slopes @ u` over a box, which may be endless."""
    rising = slopes > 0
    ends = np.where(slopes == 0, 0, [np.where(rising, lower, upper), np.where(rising, upper, lower)])
    least, most = (slopes * ends).sum(axis=-1)
    return least, most


def _outline(points: Floats) -> tuple[Floats | None, Integers]:
    """The facets `normal z + offset <= 0`, if they can be listed, and the points that may be vertices."""
    dimension = points.shape[1]
    if dimension == 0:
        return np.zeros((0, 1)), np.arange(len(points))
    if dimension == 1:
        facets = np.array([[1, -points.max()], [-1, points.min()]])
        return facets, np.array([points.argmin(), points.argmax()])
    if dimension > MAX_DIMENSIONS:
        return None, np.arange(len(points))
    try:
        hull = ConvexHull(points)
    except QhullError:
        return None, np.arange(len(points))
    # Qhull cuts a face with many corners into simplices, each of which repeats the face's equation.
    distinct = np.unique(hull.equations.round(12) + 0.0, axis=0, return_index=True)[1]
    return hull.equations[distinct], hull.vertices


def with_rows(first: Stage, variables: Integers, added: Rows, name: str) -> Stage:
    """The stage with these rows on `variables`."""
    rows, lower, upper = added
    old = first.matrix
    new = AffineMatrix.constant(rows)
    count = rows.shape[1] - len(variables)
    columns = np.r_[variables, old.shape[1] + np.arange(count)]
    weights = [Block("weight of a row of history", (count,), auxiliary=True)] if count else []
    return replace(
        first,
        variables=Layout([*first.variables.blocks, *weights]),
        cost=Affine.join([first.cost, Affine(np.zeros(count))]),
        lower=Affine.join([first.lower, Affine(np.zeros(count))]),
        upper=Affine.join([first.upper, Affine(np.ones(count))]),
        integer=np.r_[first.integer, np.zeros(count, bool)],
        constraints=Layout([*first.constraints.blocks, Block(name, (len(rows),))]),
        matrix=AffineMatrix(
            (old.shape[0] + len(rows), old.shape[1] + count),
            np.r_[old.row, old.shape[0] + new.row],
            np.r_[old.column, columns[new.column]],
            Affine.join([old.values, new.values]),
        ),
        row_lower=Affine.join([first.row_lower, Affine(lower)]),
        row_upper=Affine.join([first.row_upper, Affine(upper)]),
    )
