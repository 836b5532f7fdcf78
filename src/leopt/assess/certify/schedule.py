"""How large each round of `certify` is, what share of the error it may spend, and when to give up.

The confidence rests only on the shares of the error, which sum to one. The other constants are round figures
that trade one round's work against the chance of needing another.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from leopt.assess.gap_bound.result import GapBound
from leopt.assess.tolerance import Tolerance
from leopt.core import Problem
from leopt.core.distributions.strata import DEPTH
from leopt.core.program import recourse_size

BATCHES = 10  # in a round. With fewer, Student's quantile grows quickly.
FUTILITY_BATCHES = 4  # after which a hopeless round ends
_FIRST_SHARE = 0.4  # of the error that is left, for each round in turn
_FUTILITY_SHARE = 0.1  # of a round's error, for its futility check, whose bound is seldom the one reported

# Batch sizes
_FIRST_WORK = 400_000  # rows, columns and coefficients in a first batch
_FIRST_SIZES = 256, 8_192  # its least and most scenarios
_NONLINEAR_FIRST_SIZES = 16, 1_024
_NONLINEAR_WORK = 16  # how much more a scenario takes with integers or cones
_MIN_GROWTH = 2  # from round to round
MAX_GROWTH = 8  # since one round's bound says only roughly what size would do
_MAX_VALUES = 2**25  # in one batch, which is 256 MB
_MAX_SIZE = 2**20
_LISTED = 32  # scenarios, for each one in a batch, that cost no more to solve than a round or two
_FEASIBILITY_BATCHES = 500  # of the first size, at most, in a feasibility sample

# A gap's estimate, as a share of the tolerance
_HOPELESS = 0.8  # too little is left for a margin
_CLOSE = 0.3  # a better candidate would gain little
_FULL_BOUND = 1.5  # times a futility check's estimate, which is about what its whole round would prove
_FURTHER_FALL = 2.5  # times the last fall. One that halves each round adds up to once, so this errs long.

# The solver's relative tolerance
_SOLVER_RATIO = 20  # the certificate's tolerance over it
USUAL_TOLERANCE = 1e-6
_FINEST = 1e-9
_COARSEST = 1e-3
_ROUNDING = 1e-15  # of the objective
TOO_FINE = "The tolerance is finer than the solver can prove, beside the size of the objective."
OPTIMUM_OF_ZERO = "The optimum may be zero, so there is no relative gap. Give absolute_tolerance."
AT_MOST_SIZE = "Batches have reached their limit of {:,} scenarios."
SETTLED = "Larger batches no longer lower the bound enough to meet the tolerance."
INFEASIBLE = (
    "The decision is infeasible for some outcomes, and a sample cannot find the worst one. "
    "Give the model a costly way out, such as a shortfall variable."
)
_OUT_OF_REACH = 0.1  # of the tolerance. Every margin is at least five times what the tails leave unknown.


def power_of_two(size: float) -> int:
    return int(2 ** round(math.log2(size)))


class Schedule:
    """`scenarios` is the size of the distribution, or infinite if it is not to be listed."""

    def __init__(self, problem: Problem, target: Tolerance, confidence: float, scenarios: float) -> None:
        self.target = target
        self.confidence = confidence
        self._scenarios = scenarios
        # Small problems get large batches at no cost, and with them their rare outcomes.
        affordable = _FIRST_WORK / recourse_size(problem)
        is_linear = problem.first.is_linear and problem.second.is_linear
        if is_linear:
            self.first_size = power_of_two(np.clip(affordable, *_FIRST_SIZES))
        else:
            self.first_size = power_of_two(np.clip(affordable / _NONLINEAR_WORK, *_NONLINEAR_FIRST_SIZES))
        self.most_size = max(
            power_of_two(min(_MAX_VALUES / (1 + problem.uncertain.size), _MAX_SIZE)), self.first_size
        )
        self.decisive_size = min(max(MAX_GROWTH * self.first_size, _FIRST_SIZES[1]), self.most_size)
        """An unbounded batch of this size counts as an unbounded model."""
        self.max_feasibility_sample = _FEASIBILITY_BATCHES * self.first_size

    def can_list(self, size: int) -> bool:
        return self._scenarios <= min(_LISTED * size, 2 * self.most_size)

    def error_of(self, number: int) -> float:
        """The chance with which this round may err. Those of all rounds sum to that allowed."""
        return (1 - self.confidence) * _FIRST_SHARE * (1 - _FIRST_SHARE) ** (number - 1)

    def confidence_of(self, number: int, batches: int) -> float:
        """Of an interim analysis's gap, and again of its interval."""
        share = _FUTILITY_SHARE if batches < BATCHES else 1 - _FUTILITY_SHARE
        return 1 - self.error_of(number) * share / 2

    def solver_tolerance(self, objective: float | None) -> float:
        """A batch's bound may fall short of its optimum by a small part of the tolerance."""
        relative = max(self.target.relative, self.target.absolute / abs(objective) if objective else 0.0)
        return float(np.clip(relative / _SOLVER_RATIO or USUAL_TOLERANCE, _FINEST, _COARSEST))

    def allowed_gap(self, objective: float) -> float:
        return max(self.target.amount(objective), 1e-300)

    def has_evidence(self, bound: GapBound) -> bool:
        """Draws that all cost the same, in batches that all agree, show nothing of those that were missed."""
        costs_differ = bound.one_draw > _ROUNDING * abs(bound.objective)
        return bound.exact or bound.stratified or costs_differ or not bound.zero_variance

    def is_met(self, bound: GapBound) -> bool:
        return self.target.allows(bound.gap, bound.absolute) and self.has_evidence(bound)

    def is_futile(self, bound: GapBound) -> bool:
        return bound.infeasible > 0 or bound.estimate > _HOPELESS * self.allowed_gap(bound.objective)

    def is_close(self, bound: GapBound) -> bool:
        """Whether it is the margin that needs work, and not the candidate."""
        return bound.estimate < _CLOSE * self.allowed_gap(bound.objective)

    def next_size(self, bound: GapBound, size: int) -> int:
        """Gaps tend to fall as one over the batch size."""
        reached = bound.absolute if len(bound.batch_values) == BATCHES else _FULL_BOUND * bound.estimate
        factor = reached / self.allowed_gap(bound.objective) if self.has_evidence(bound) else math.inf
        return min(size * 2 ** math.ceil(math.log2(np.clip(factor, _MIN_GROWTH, MAX_GROWTH))), self.most_size)

    def has_settled(self, bounds: Sequence[GapBound]) -> bool:
        """Whether one decision's gap would stay above the tolerance, if it went on falling as it has."""
        if len(bounds) < 2:
            return False
        before, last = bounds[-2:]
        return last.estimate - _FURTHER_FALL * abs(before.estimate - last.estimate) > self.allowed_gap(
            last.objective
        )

    def may_be_zero(self, gaps: Sequence[float]) -> bool:
        """Whether several rounds' intervals all spanned zero, so that no relative tolerance can be met."""
        return len(gaps) >= 3 and not self.target.absolute and all(gap == math.inf for gap in gaps)

    def reason_to_give_up(self, bounds: Sequence[GapBound], size: int, beyond_reach: float) -> str | None:
        """Why more rounds would be in vain."""
        if len(bounds) >= 2 and not any(map(self.has_evidence, bounds[-2:])):
            return "Every draw had the same objective, so nothing shows how costly a rare outcome might be."
        if self.may_be_zero([bound.gap for bound in bounds]):
            return OPTIMUM_OF_ZERO
        last = bounds[-1]
        if beyond_reach > _OUT_OF_REACH * self.allowed_gap(last.objective):
            return (
                f"The distribution's tail is too heavy for this tolerance: outcomes rarer than 1 in "
                f"10^{DEPTH} still add about {beyond_reach:.2g} to the objective."
            )
        unproved = abs(last.batch_objectives - last.batch_bounds).mean()
        if len(bounds) >= 2 and self.allowed_gap(last.objective) < min(
            unproved, _FINEST * abs(last.objective)
        ):
            return TOO_FINE
        if size >= self.most_size:
            return AT_MOST_SIZE.format(size)
        return None
