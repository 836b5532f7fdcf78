"""What `evaluate` returns, in the user's own sense of the objective, and Student's interval."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from leopt.core.arrays import Booleans, Floats
from leopt.core.chance import Chance, Violations, violations
from leopt.core.export import Exportable
from leopt.core.limit import CompiledLimit, LimitValue, LimitValues, spans
from leopt.core.risk.base import Appraisal, Risk

if TYPE_CHECKING:
    import pandas as pd

SKEW_ALLOWANCE = 0.74  # the first term of Student's Cornish-Fisher expansion, (2z² + 1) / 6z, at 95%
_MET = 1e-6  # of a limit's level and values, by which rounding may miss the level
FEW_FAILURES = 15  # a round figure: fewer hardly show their dependence, so the objectives' counts too


class Estimate(NamedTuple):
    """A value with its standard error, and that error's degrees of freedom."""

    value: float
    error: float
    freedom: float
    skew: float = 0.0
    """Of the estimate. Values with a long tail mostly show too little of it, so that side reaches further."""

    def times(self, factor: float) -> Estimate:
        """The estimate of `factor` times the value."""
        return self._replace(
            value=factor * self.value + 0.0,
            error=abs(factor) * self.error,
            skew=math.copysign(1, factor) * self.skew,
        )

    def _stretch(self, side: float) -> float:
        return 1 + SKEW_ALLOWANCE * max(math.copysign(1, side) * self.skew, 0)

    def margin(self, level: float) -> float:
        """Student's one-sided margin, which the true value exceeds with probability `1 - level`."""
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, level) * self.error)

    def interval(self, confidence: float) -> tuple[float, float]:
        """Student's two-sided interval. For a value that is not finite, that value twice."""
        margin = self.margin((1 + confidence) / 2) if math.isfinite(self.value) else 0.0
        return self.value - margin * self._stretch(-1), self.value + margin * self._stretch(1)

    @property
    def p(self) -> float:
        """Student's two-sided test that the true value is zero."""
        from scipy.special import stdtr

        if not self.error:
            return float(self.value == 0)
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.error / self._stretch(-self.value)))


class ErrorModel(Protocol):
    """How the rows of an `Evaluation` may depend on each other."""

    def estimate(self, value: float, influence: Floats, like: Floats | None = None) -> Estimate:
        """`value` with its error, given each row's `influence` on it: for a mean, the row less the mean."""

    def effective_count(self, values: Floats, weights: Floats) -> float:
        """How many independent rows would tell the weighted mean of `values` as well."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Exportable):
    """The objective that a decision reaches in each scenario, as `evaluate` returns it.

    Attributes:
        values: Shape `(n,)`, in the user's own sense. Where the decision is infeasible, infinitely bad,
            unless `infeasible_cost` priced it.
        weights: The scenarios' probabilities, of shape `(n,)`.
        feasible: Whether each scenario has a feasible second stage.
        exact: Whether the scenarios were the whole distribution.
        confidence: That of every interval.
        known: The known data, by name.
        notes: Sentences about whatever weakens the result.
        risk: The measure that `objective` takes of the values, or None for their mean.
        violated: Shape `(n, groups)`: where each chance constraint fails.
        readings: Shape `(n, 2, entries)`: the expression of each entry of the limits, and its level.
            The expression is NaN where the scenario is infeasible.
    """

    values: Floats
    weights: Floats
    feasible: Booleans
    exact: bool
    confidence: float = 0.95
    known: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    risk: Risk | None = None
    maximize: bool = field(default=False, repr=False)
    outcomes: Floats | None = field(default=None, repr=False)
    """Shape `(n, k)`, for a `risk` that measures distances."""
    chance: tuple[Chance, ...] = field(default=(), repr=False)
    violated: Booleans | None = field(default=None, repr=False)
    dependence: ErrorModel | None = field(default=None, repr=False)
    """For rows of a history. Without it, they are independent draws."""
    limited: tuple[CompiledLimit, ...] = field(default=(), repr=False)
    readings: Floats | None = field(default=None, repr=False)
    charges: Floats | None = field(default=None, repr=False)
    """Where second stages were chosen together: each row's effect on the objective by way of the limits."""

    def under(self, risk: Risk | None, maximize: bool, outcomes: Floats | None = None) -> Evaluation:
        """The same values, judged by `risk`."""
        result = replace(self, risk=risk, maximize=maximize, outcomes=outcomes if risk else None)
        if risk:
            result.appraisal  # noqa: B018  (so that a metric which does not fit fails here)
        return result

    @cached_property
    def appraisal(self) -> Appraisal:
        """The objective, each row's influence on it, and the weights that it gives the rows."""
        if self.risk:
            return self.risk.appraise(self.values, self.weights, self.maximize, self.outcomes)
        with np.errstate(invalid="ignore"):
            return Appraisal(self.mean, np.where(self.weights > 0, self.values - self.mean, 0), self.weights)

    def _mean_over(self, rows: Booleans) -> float:
        rows = rows & (self.weights > 0)
        return float(np.average(self.values[rows], weights=self.weights[rows])) if rows.any() else math.nan

    @property
    def mean(self) -> float:
        """Of the `values`, by their `weights`."""
        return self._mean_over(np.ones_like(self.feasible))

    @property
    def objective(self) -> float:
        """The value that `solve` optimizes: the `risk` value, or without one the mean."""
        return self.appraisal.value

    @property
    def feasible_mean(self) -> float:
        """The mean over the feasible scenarios alone."""
        return self._mean_over(self.feasible)

    @property
    def infeasible(self) -> int:
        """How many scenarios of positive weight leave no feasible second stage."""
        return int(np.count_nonzero(self.weights[~self.feasible]))

    @property
    def infeasible_share(self) -> float:
        """Their total weight."""
        return float(self.weights[~self.feasible].sum())

    @property
    def violations(self) -> Violations:
        """How often each chance constraint fails, in the order in which they were given."""
        found = violations(self.chance, self.violated, self.weights, self.exact, self.confidence)
        if self.dependence is None or self.violated is None or not len(self.values):
            return found
        intervals = (self._rate_interval(self.dependence, failed) for failed in self.violated.T)
        return Violations(replace(one, interval=own) for one, own in zip(found, intervals, strict=True))

    @property
    def limits(self) -> LimitValues:
        """A `LimitValue` for each `Limit`, by position or by name, over the feasible scenarios."""
        return LimitValues(self._limit(limit, span) for limit, span in spans(self.limited))

    def broken(self) -> list[str]:
        """The chance constraints and limits that are clearly missed.

        Returns:
            Their names. Of many limits or entries some would seem missed by chance, so this widens their
            intervals by Bonferroni's rule.
        """
        entries = sum(limit.block.size for limit in self.limited)
        strict = replace(self, confidence=1 - (1 - self.confidence) / max(entries, 1))
        return [one.name for one in (*self.violations, *strict.limits) if np.any(one.broken)]

    def _limit(self, limit: CompiledLimit, span: slice) -> LimitValue:
        assert self.readings is not None
        kept = self.feasible & (self.weights > 0)
        if not kept.any():
            blank = np.full(limit.block.size, math.nan)
            return LimitValue.of(limit, value=blank, level=limit.level.base, met=np.zeros(len(blank), bool))
        weights = np.where(kept, self.weights, 0.0) / self.weights[kept].sum()
        values, levels = np.where(kept[:, None, None], self.readings[:, :, span], 0.0).swapaxes(0, 1)
        # Where known data move the level, each row is measured against its own.
        level = levels[kept.argmax()]
        moves = (levels[kept] != level).any(axis=0)
        if moves.any():
            level = np.where(moves, weights[kept] @ levels[kept], level)
            is_finite = moves & np.isfinite(level)
            values[:, is_finite] += level[is_finite] - levels[:, is_finite]
        rows = replace(self, weights=weights, risk=limit.risk, maximize=limit.at_least, charges=None)
        each = [replace(rows, values=column) for column in values.T]
        value = np.array([one.objective for one in each])
        low, high = np.array([one.interval for one in each]).T
        met = limit.sign * (value - level) <= _MET * (weights @ abs(values) + abs(level) + _MET)
        return LimitValue.of(limit, value=value, level=level, met=met, interval=(low, high))

    def _exported(self) -> dict[str, Any]:
        return {name: one for name, one in super()._exported().items() if name != "limits" or one}

    def _rate_interval(self, dependence: ErrorModel, failed: Booleans) -> tuple[float, float]:
        """Clopper and Pearson's, for as many independent rows as these are worth."""
        from scipy.special import betaincinv

        rows = dependence.effective_count(failed.astype(float), self.weights)
        if min(failed.sum(), np.sum(~failed)) < FEW_FAILURES:
            rows = min(rows, dependence.effective_count(self.values, self.weights))
        count = min(float(self.weights[failed].sum()), 1.0) * rows
        tail = (1 - self.confidence) / 2
        low = float(betaincinv(count, rows - count + 1, tail)) if count > 0 else 0.0
        high = float(betaincinv(count + 1, rows - count, 1 - tail)) if count < rows else 1.0
        return low, high

    @property
    def interval(self) -> tuple[float, float]:
        """For the true `objective`, allowing for the rows' `dependence`. If exact, that value twice."""
        value, influence, weights = self.appraisal
        if self.exact or not math.isfinite(value):
            return value, value
        if self.risk and self.risk.mean_share < 1:  # the error is known no better than its tail can tell
            weights = weights - self.risk.mean_share * self.weights
        effective = weights.sum() ** 2 / (weights @ weights)
        if effective <= 1 + 1e-9:
            return -math.inf, math.inf
        terms = self.weights * (influence if self.charges is None else influence + self.charges)
        if self.dependence is None:
            error = float(np.linalg.norm(terms)) * math.sqrt(effective / (effective - 1))
            return Estimate(value=value, error=error, freedom=effective - 1).interval(self.confidence)
        like = np.where(self.weights > 0, self.values, self.mean) if self.risk else None
        found = self.dependence.estimate(value, len(terms) * terms, like)
        error = found.error * math.sqrt((1 - 1 / len(terms)) / (1 - 1 / effective))
        freedom = min(found.freedom, effective - 1)
        return found._replace(error=error, freedom=freedom).interval(self.confidence)

    def to_frame(self) -> pd.DataFrame:
        """A row for each scenario: its `value`, its `weight`, and whether it is `feasible`."""
        import pandas as pd

        return pd.DataFrame({"value": self.values, "weight": self.weights, "feasible": self.feasible})

    def __repr__(self) -> str:
        low, high = self.interval
        spread = "exact" if self.exact else f"interval=({low:.6g}, {high:.6g})"
        notes = f", notes={self.notes}" if self.notes else ""
        infeasible = f"infeasible={self.infeasible} of {len(self.values)}"
        risk = f", risk={self.risk}, objective={self.objective:.6g}" if self.risk else ""
        rates = "".join(f", `{one.name}` fails in {one}" for one in self.violations)
        rates += "".join(f", `{one.name}`: {one}" for one in self.limits)
        return f"Evaluation(mean={self.mean:.6g}{risk}, {spread}, {infeasible}{rates}{notes})"
