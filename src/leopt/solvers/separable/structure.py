"""Recognize simple recourse: each second-stage variable serves at most one row.

Such a row sees the decision through one number, its tender, which its own variables and its slack must
supply. Rows whose tender is the same first-stage variable share one cost curve.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leopt.core import Booleans, Floats, Integers, Problem
from leopt.core.arrays import places

_MAX_VALUES = 20_000_000  # in each of the curves' arrays, which is 160 MB


@dataclass(frozen=True)
class Structure:
    bounds: Integers
    """The recourse coefficients that stand alone in a row with no decision, and so are mere bounds."""
    rows: Integers
    """The other rows."""
    suppliers: Integers
    """Shape `(most, curves, rows a curve)`. It indexes the recourse variables, then the slacks of `rows`,
    then two blanks: one that supplies any amount for nothing, and one that supplies none."""
    rates: Floats
    """How much of its tender one unit of each of those supplies."""
    variable: Integers
    """The first-stage variable that is each curve's tender, or -1."""
    tenders: tuple[Integers, Integers, Floats]
    """Every curve's tender as a sparse matrix: curve, variable and coefficient."""
    whole: Booleans
    """Which tenders are whole numbers."""

    @staticmethod
    def find(problem: Problem, scenarios: int) -> Structure | None:
        """None unless the recourse is simple, with certain matrices, and its curves fit in memory."""
        matrix = problem.second.matrix
        technology = problem.technology
        if matrix.values.is_uncertain or technology.values.is_uncertain or not problem.second.is_linear:
            return None
        m, n = matrix.shape
        n1 = technology.shape[1]
        present = np.flatnonzero(matrix.values.base)
        links = np.flatnonzero(technology.values.base)
        link_count = np.bincount(technology.row[links], minlength=m)
        is_bound = (np.bincount(matrix.row[present], minlength=m) == 1) & (link_count == 0)
        bounds = present[is_bound[matrix.row[present]]]
        serving = present[~is_bound[matrix.row[present]]]
        uses = np.bincount(matrix.column[serving], minlength=n)
        rows = np.flatnonzero(~is_bound)
        loose = np.flatnonzero(uses == 0)
        if uses.max(initial=0) > 1 or not len(rows):
            return None

        # A variable that serves no row gets its own, numbered from m, with the free blank as its slack.
        alone = link_count[technology.row[links]] == 1
        lone = links[alone]
        shared = links[~alone]
        key = n1 + np.arange(m + len(loose))
        scale = np.ones(m + len(loose))
        key[technology.row[lone]] = technology.column[lone]
        scale[technology.row[lone]] = -1 / technology.values.base[lone]
        served = np.append(rows, m + np.arange(len(loose)))
        keys = np.unique(key[served])
        curve = np.searchsorted(keys, key)
        seat = np.zeros_like(key)
        seat[served] = places(curve[served])
        row = np.append(np.zeros(n, np.int64), rows)
        rates = np.ones(n + len(rows) + 2)
        row[matrix.column[serving]] = matrix.row[serving]
        row[loose] = served[len(rows) :]
        rates[matrix.column[serving]] = matrix.values.base[serving]
        rates[:-2] *= scale[row]

        place = places(row)
        shape = max(int(place.max()) + 1, 2), len(keys), int(seat.max()) + 1
        if shape[0] * shape[1] * shape[2] * scenarios > _MAX_VALUES:
            return None
        suppliers = np.full(shape, len(rates) - 1)
        suppliers[0] = suppliers[1, curve[m:], 0] = len(rates) - 2
        suppliers[place, curve[row], seat[row]] = np.arange(len(row))
        own = np.flatnonzero(keys < n1)
        tenders = (
            np.append(own, curve[technology.row[shared]]),
            np.append(keys[own], technology.column[shared]),
            np.append(np.ones(len(own)), -technology.values.base[shared]),
        )
        variable = np.where(keys < n1, keys, -1)
        return Structure(
            bounds=bounds,
            rows=rows,
            suppliers=suppliers,
            rates=rates,
            variable=variable,
            tenders=tenders,
            whole=np.append(problem.first.integer, False)[variable],
        )
