"""Whether a branch-and-cut search is getting anywhere. It counts work: a clock would vary the result."""

from __future__ import annotations

import math

# The latter for each unit of the extensive form's size.
_MIN_PATIENCE = 1_000.0
_PATIENCE = 0.1
_SUBPROBLEM = 3.0
_EVALUATIONS = 16
MIN_PROGRESS = 0.75  # the share of the gap that may be left once the work has doubled


class Pace:
    """Its unit of work takes about a millisecond."""

    def __init__(self, size: int, subproblems: int = 0) -> None:
        """`subproblems` is how many integer programs it takes to evaluate one decision."""
        self._size = size
        self._work = 0.0
        self._last_gap = math.nan
        self._next_check = max(_MIN_PATIENCE, _PATIENCE * size, _EVALUATIONS * _SUBPROBLEM * subproblems) / 2

    def count_node(self, coefficients: int) -> None:
        self._work += 1.0 + coefficients / 5_000

    def count_pass(self) -> None:
        self._work += 1.0 + self._size / 100_000

    def count_subproblem(self, pivots: int) -> None:
        self._work += _SUBPROBLEM + pivots / 10

    def count_integer_master(self, pivots: int) -> None:
        self._work += 100.0 + pivots / 3

    def has_stalled(self, gap: float) -> bool:
        if self._work < self._next_check:
            return False
        last = self._last_gap
        self._last_gap = gap
        self._next_check = 2 * self._work
        return gap >= MIN_PROGRESS * last
