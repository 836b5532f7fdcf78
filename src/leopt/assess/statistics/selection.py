"""Which candidates, all scored on the same rows, the evidence rules out (Deng, Liu and Sen, eq. 28)."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, owens_t

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.validation import ROUNDING
from leopt.core import Estimate, Floats, Risk

MIN_TAIL = 2  # rows, since one alone has no spread


class Evidence(NamedTuple):
    """Estimates from held-out costs `(n,)`. They leave out rows that are not finite, which count apart."""

    dependence: Dependence
    risk: Risk | None = None
    """What takes the place of the mean. A target in it is a cost too."""

    def level(self, costs: Floats) -> Estimate:
        return self.difference(costs, None)

    def difference(self, costs: Floats, others: Floats | None) -> Estimate:
        """The objective of `costs` less that of `others`, paired by row."""
        rows = np.isfinite(costs if others is None else np.abs(costs) + np.abs(others))
        if not rows.any():
            return Estimate(math.nan, math.inf, 1)
        value, influence = self._appraised(costs[rows])
        if others is not None:
            other, its_influence = self._appraised(others[rows])
            value = value - other if abs(value - other) > ROUNDING * np.abs(costs[rows]).mean() else 0.0
            influence = influence - its_influence
        dependence = self.dependence.take(rows)
        plain = costs[rows] if others is None else costs[rows] - others[rows]
        found = dependence.estimate(value, influence, plain if self.risk else None)
        tail = self.tail(len(np.unique(dependence.unit)))
        if tail < MIN_TAIL:
            return Estimate(value, math.inf, 1)
        return found._replace(
            error=found.error / math.sqrt(1 - 1 / tail), freedom=min(found.freedom, tail - 1)
        )

    def tail(self, rows: int) -> float:
        """How many of these rows a CVaR rests on. Its error is known no better than they can tell it."""
        return self.risk.rows_in_tail(rows) if self.risk else math.inf

    def objective(self, costs: Floats) -> float:
        """The objective over all the rows, so infinite or NaN if one of them is."""
        return self._appraised(costs)[0] if np.isfinite(costs).all() else float(costs.max())

    def _appraised(self, costs: Floats) -> tuple[float, Floats]:
        return self.risk.appraise(costs)[:2] if self.risk else (float(costs.mean()), costs)


class Pair(NamedTuple):
    """Two candidates by position, of which `first` ranks higher."""

    first: int
    second: int
    difference: Estimate
    """How much more the second costs."""
    p: float
    """The paired test's p-value after Holm's correction for all the pairs."""
    infeasible_p: float
    """The same for their shares of infeasible rows. NaN where both fail on the same rows."""
    separated: bool


def ranking(costs: Floats, evidence: Evidence) -> list[int]:
    """The positions of `costs`, `(candidates, n)`, from best to worst: by infeasible rows, then objective."""
    scores = [(np.isinf(own).sum(), evidence.level(own).value) for own in costs]
    return sorted(range(len(costs)), key=scores.__getitem__)


def paired_tests(
    costs: Floats, evidence: Evidence, level: float, margin: float, order: list[int] | None = None
) -> list[Pair]:
    """Every pair. Over all of them, equal candidates are separated with probability at most `level`."""
    pairs = list(combinations(order or ranking(costs, evidence), 2))
    failed = np.isinf(costs).astype(float)
    differences = [evidence.difference(costs[second], costs[first]) for first, second in pairs]
    p = np.full((len(pairs), 2), np.nan)
    for i, (first, second) in enumerate(pairs):
        p[i, 0] = differences[i].p
        if (failed[first] != failed[second]).any():
            p[i, 1] = Evidence(evidence.dependence).difference(failed[second], failed[first]).p
    p[~np.isnan(p)] = _holm(p[~np.isnan(p)])
    return [
        Pair(
            first=first,
            second=second,
            difference=difference,
            p=own,
            infeasible_p=other,
            separated=other < level or (own < level and difference.value > margin),
        )
        for (first, second), difference, (own, other) in zip(pairs, differences, p.tolist(), strict=True)
    ]


def lead_of_the_best(
    rival: Floats, best: Floats, others: Sequence[Floats], evidence: Evidence, confidence: float
) -> tuple[float, float, float]:
    """How much less `best` costs than `rival`, with an interval that allows for its being picked.

    The `others` might have been picked instead. Picking flatters, so only the lower end moves. It goes to
    where no candidate's lower end lies above its true lead, by Hunter and Worsley's bound for correlated
    estimates. That is Bonferroni's correction for unrelated candidates, and none for copies of one.
    """
    lead = evidence.difference(rival, best)
    upper = lead.interval(confidence)[1]
    correlations = []
    for other in others:
        error = evidence.difference(rival, other).error
        if 0 < error * lead.error < math.inf:
            apart = evidence.difference(other, best).error
            correlations.append((lead.error**2 + error**2 - apart**2) / (2 * lead.error * error))
    rho = np.clip(correlations, 0, 1)
    slopes = np.sqrt((1 - rho) / (1 + rho))
    tail = (1 - confidence) / 2
    z = brentq(lambda z: ndtr(-z) + 2 * owens_t(z, slopes).sum() - tail, 0, 40)
    return lead.value, lead.interval(1 - 2 * float(ndtr(-z)))[0], upper


def _holm(p: Floats) -> Floats:
    """statsmodels has this too, but runs the garbage collector in each call."""
    order = p.argsort()
    return np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)[order.argsort()]
