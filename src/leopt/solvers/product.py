"""Products of an uncertain matrix with many points."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from leopt.core import AffineMatrix, Floats, sums

_DENSE = 10_000  # cells, up to which a dense product is the faster, and spares the loading of SciPy


class Product:
    """Multiplies a matrix with a point for each of many outcomes."""

    def __init__(self, matrix: AffineMatrix) -> None:
        self._matrix = matrix
        self._certain: Any = np.zeros(matrix.shape) if math.prod(matrix.shape) <= _DENSE else None
        if self._certain is None:
            from scipy import sparse

            self._certain = sparse.csr_array((matrix.values.base, (matrix.row, matrix.column)), matrix.shape)
        else:
            self._certain[matrix.row, matrix.column] = matrix.values.base

    def of(self, outcomes: Floats, points: Floats) -> Floats:
        """`points` has a column for each outcome, or one for all, and so has the result."""
        products: Floats = self._certain @ points
        values = self._matrix.values
        if not values.is_uncertain:
            return products
        terms = values.coefficient * outcomes[:, values.entry] * points[self._matrix.column[values.slot]].T
        return products + sums(self._matrix.row[values.slot], terms, len(products)).T

    def sizes(self, outcomes: Floats, points: Floats) -> Floats:
        """The total size of each row's terms."""
        matrix = self._matrix
        if not matrix.values.is_uncertain:
            return np.asarray(abs(self._certain) @ abs(points))
        terms = matrix.values.at(outcomes) * points[matrix.column].T
        return sums(matrix.row, abs(terms), matrix.shape[0]).T
