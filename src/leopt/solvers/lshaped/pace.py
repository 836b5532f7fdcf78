"""Whether a search is getting anywhere. It counts work, since a clock would vary the result.

The figures are rough. Most decide only when "auto" hands over to the extensive form: too early wastes a
search that would have finished, and too late delays one that will.
"""

from __future__ import annotations

import math

from leopt.core import Stage

MANY_INTEGERS = 100
_INTEGERS_A_ROW = 4
_MAX_GAP_LEFT = 0.75  # the share of the gap that may be left once the work has doubled

# What each kind of step counts for, in units of about a millisecond.
_COEFFICIENTS_A_UNIT = 5_000  # of a node's program
_SIZE_A_UNIT = 100_000  # of a pass over the scenarios
_SUBPROBLEM = 3.0
_SUBPROBLEM_PIVOTS_A_UNIT = 10
_INTEGER_MASTER = 100.0
_MASTER_PIVOTS_A_UNIT = 3

# No search is given up before it has had all of these.
_MIN_WORK = 1_000.0
_MIN_WORK_A_SIZE = 0.1  # of the extensive form, since a larger one is a slower way out
_MIN_EVALUATIONS = 16  # of a decision with integer second stages

# A trial gets about the time of the extensive form's root, as measured on unit commitment and on depots,
# and more only while its gap falls fast.
_TRIAL_WORK = 500.0
_TRIAL_WORK_A_SIZE = 0.03
_TRIAL_GAP_LEFT = 0.3

# Far more null steps than a model of the objective needs around one point.
_IDLE_PASSES = 300
_IDLE_PASSES_A_VARIABLE = 30


def is_hard_in_itself(first: Stage) -> bool:
    """Whether a first stage has many integers under many rows of its own, as a schedule has."""
    integers = int(first.integer.sum())
    return integers >= MANY_INTEGERS and first.matrix.shape[0] * _INTEGERS_A_ROW >= integers


class StallTest:
    """Compares the gap each time the work has doubled, first at `work` and against `gap`."""

    def __init__(self, work: float, gap: float, max_gap_left: float = _MAX_GAP_LEFT) -> None:
        self._max_gap_left = max_gap_left
        self._next_check = work
        self._last_gap = gap

    def has_stalled(self, work: float, gap: float) -> bool:
        if work < self._next_check:
            return False
        last = self._last_gap
        self._last_gap = gap
        self._next_check = 2 * work
        return gap >= self._max_gap_left * last


class Standstill:
    """Ends a search that cycles on rounding errors, where no other method is there to take over."""

    def __init__(self, variables: int) -> None:
        self._patience = _IDLE_PASSES + _IDLE_PASSES_A_VARIABLE * variables
        self._figures = math.inf, -math.inf
        self._idle = 0

    def lasts(self, objective: float, bound: float) -> bool:
        """Whether neither has moved at all for too many passes."""
        self._idle = self._idle + 1 if (objective, bound) == self._figures else 0
        self._figures = objective, bound
        return self._idle > self._patience


class Pace:
    """The work of a branch-and-cut search."""

    def __init__(self, size: int, subproblems: int = 0) -> None:
        """`subproblems` is how many integer programs it takes to evaluate one decision."""
        self._size = size
        self._work = 0.0
        patience = max(_MIN_WORK, _MIN_WORK_A_SIZE * size, _MIN_EVALUATIONS * _SUBPROBLEM * subproblems)
        self._test = StallTest(patience / 2, math.nan)  # the first check only takes the gap

    def shorten_to_trial(self) -> None:
        patience = _TRIAL_WORK + _TRIAL_WORK_A_SIZE * self._size
        self._test = StallTest(patience / 2, math.nan, _TRIAL_GAP_LEFT)

    def count_node(self, coefficients: int) -> None:
        self._work += 1.0 + coefficients / _COEFFICIENTS_A_UNIT

    def count_pass(self) -> None:
        self._work += 1.0 + self._size / _SIZE_A_UNIT

    def count_subproblem(self, pivots: int) -> None:
        self._work += _SUBPROBLEM + pivots / _SUBPROBLEM_PIVOTS_A_UNIT

    def count_integer_master(self, pivots: int) -> None:
        self._work += _INTEGER_MASTER + pivots / _MASTER_PIVOTS_A_UNIT

    def has_stalled(self, gap: float) -> bool:
        return self._test.has_stalled(self._work, gap)
