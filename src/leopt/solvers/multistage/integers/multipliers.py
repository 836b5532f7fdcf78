"""The master of the cutting-plane method that seeks a Lagrangian cut's slope, for many cuts at once."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from leopt.core import Floats, Integers
from leopt.runtime.jit import entry, source_digest
from leopt.solvers.small_programs import tableau
from leopt.solvers.small_programs.presolve import Rows


def _build(digest: str) -> Any:
    def best_steps(heights: Floats, slopes: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """For each `i`, the step within its limits at which the least `heights[i] + slopes[i] @ step` is
        highest, and that height up to 1. It is 0 where the simplex method is stuck."""
        count, planes, size = slopes.shape
        width = size + 1
        start = np.zeros(planes + 1, np.int64)
        column: Integers = np.zeros(planes * width, np.int64)
        for k in range(len(column)):
            column[k] = k % width
            start[k // width + 1] = k + 1
        rows = Rows(
            start,
            column,
            np.empty(len(column)),
            np.zeros(width),
            np.full(width + planes, -np.inf),
            np.empty(width + planes),
            np.zeros(width, np.bool_),
        )
        rows.cost[size] = -1.0
        steps = np.zeros((count, size))
        rises = np.zeros(count)
        for i in range(count if digest else 0):  # this use puts the digest in the cache key
            for j in range(size):
                rows.lower[j] = lower[i, j]
                rows.upper[j] = upper[i, j]
            rows.upper[size] = 1.0
            for k in range(planes):
                for j in range(size):
                    rows.value[k * width + j] = -slopes[i, k, j]
                rows.value[k * width + size] = 1.0
                rows.upper[width + k] = heights[i, k]
            solved = tableau.new_tableau(rows, np.zeros(1, np.int64))
            if tableau.optimize(rows, solved) == tableau.OPTIMAL:
                rises[i] = solved.x[size]
                for j in range(size):
                    steps[i, j] = min(max(solved.x[j], lower[i, j]), upper[i, j])
        return steps, rises

    return entry(best_steps)


best_steps = _build(source_digest(Path(tableau.__file__).parent.glob("*.py")))
