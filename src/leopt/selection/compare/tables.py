"""From the candidates' held-out costs to the tables of a study."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics import misfit, validation
from leopt.assess.statistics.intervals import shortest_interval
from leopt.assess.statistics.selection import Evidence, Pair
from leopt.core import Estimate, Floats, Integers, Layout, Problem
from leopt.selection.compare.scoring import Attempt
from leopt.selection.compare.study import HeldOutRows

PAIR_COLUMNS = [
    *("better", "worse", "difference", "lower", "upper", "paired_p", "adjusted_p", "infeasible_p"),
    *("separated", "wins", "kruskal_h", "kruskal_p"),
]
_TESTS = {
    "mean": (validation.same_mean, misfit.of_mean),
    "variance": (validation.same_variance, misfit.of_spread),
    "distribution": (validation.same_distribution, misfit.of_distribution),
    "errors": (validation.same_errors, misfit.of_distribution),
}


class Figures:
    """`once` has the position of each held-out row's first appearance, since splits may repeat it."""

    def __init__(self, problem: Problem, evidence: Evidence, once: Integers, confidence: float) -> None:
        self._problem = problem
        self._evidence = evidence
        self._once = once
        self._confidence = confidence

    def signed(self, estimate: Estimate) -> tuple[float, float, float]:
        """A cost and its interval, in the user's own sense."""
        estimate = estimate.times(self._problem.sign)
        return estimate.value, *estimate.interval(self._confidence)

    def validated(self, costs: Floats) -> tuple[float, float, float]:
        is_finite = np.isfinite(costs).all()
        return self.signed(self._evidence.level(costs) if is_finite else Estimate(math.inf, 0, 1))

    def table(
        self,
        attempts: dict[Any, Attempt],
        out: list[Any],
        tests: pd.DataFrame,
        baseline: float,
        foresight: float,
    ) -> pd.DataFrame:
        """A row for each of `attempts`, of which the first is the best and those in `out` are ruled out."""
        best = next(iter(attempts.values()))
        rows = []
        for name, own in attempts.items():
            failed = [test for candidate, test in tests.index[tests["failed"]] if candidate == name]
            status = "best" if own is best else "ruled out" if name in out else "tied"
            figures = self._row(own, best, baseline, foresight)
            rows.append(
                {"status": status, **figures, "flagged": bool(failed), "failed_tests": ", ".join(failed)}
            )
        return pd.DataFrame(rows, pd.Index(list(attempts), object, name="candidate", tupleize_cols=False))

    def _row(self, own: Attempt, best: Attempt, baseline: float, foresight: float) -> dict[str, float]:
        evidence = self._evidence
        sign = self._problem.sign
        # The risk of all rows together is not the mean of each one's, so their scenarios are pooled.
        predicted = own.predicted if evidence.risk is None else own.simulated
        behind = evidence.difference(own.costs, best.costs)
        if np.isinf(own.costs).sum() > np.isinf(best.costs).sum():
            behind = Estimate(math.inf, 0, 1)
        objective = evidence.objective(own.costs)
        gap = baseline - foresight
        has_gap = math.isfinite(objective + baseline) and gap > validation.ROUNDING * abs(baseline)
        groups: dict[str, Any] = {
            "predicted": [sign * evidence.objective(predicted)],
            "validated lower upper": self.validated(own.costs),
            "outcome_lower outcome_upper": self._shortest(own.costs, corrected=True),
            "shortest_lower shortest_upper": self._shortest(own.costs, corrected=False),
            "optimization_error optimization_lower optimization_upper": [
                behind.value,
                *behind.interval(self._confidence),
            ],
            "generalization_error generalization_lower generalization_upper": self.signed(
                evidence.difference(predicted, own.costs)
            ),
            "infeasible": [np.mean(~own.feasible)],
            "feasible_objective": [sign * evidence.level(np.where(own.feasible, own.costs, np.inf)).value],
            "gap_closed": [(baseline - objective) / gap if has_gap else math.nan],
        }
        return {
            name: float(value)
            for names, values in groups.items()
            for name, value in zip(names.split(), values, strict=True)
        }

    def _shortest(self, costs: Floats, corrected: bool) -> list[float]:
        ends = shortest_interval(costs[self._once], self._confidence, corrected=corrected)
        return sorted(self._problem.sign * end + 0.0 for end in ends)

    def tests(self, attempts: dict[Any, Attempt], outcomes: Floats) -> pd.DataFrame:
        """Whether what each candidate's scenarios say is what the held-out rows show."""
        rows = [(name, *row) for name, own in attempts.items() for row in self._tests(own, outcomes)]
        columns = ["candidate", "test", "statistic", "p", "rejected", "size", "checked_p", "failed"]
        return pd.DataFrame(rows, columns=columns).set_index(columns[:2])

    def _tests(self, own: Attempt, outcomes: Floats) -> Iterator[tuple[Any, ...]]:
        level = 1 - self._confidence
        costs = (own.simulated, own.costs)
        errors = [
            np.where(np.isclose(values, own.forecasts, validation.ROUNDING, 0), 0, values - own.forecasts)
            for values in (own.drawn, outcomes)
        ]
        for name, (test, check) in _TESTS.items():
            one, other = errors if name == "errors" else costs
            statistic, p = test(one[self._once], other[self._once])
            size, checked = check(one, other, self._evidence.dependence)
            checked = float(np.minimum(checked * len(_TESTS), 1))
            failed = p < level and checked < level and size > misfit.TOLERANCE
            yield name, statistic, p, p < level, size, checked, failed

    def pairs(self, pairs: list[Pair], names: list[Any], costs: Floats) -> pd.DataFrame:
        rows = [
            (
                names[first],
                names[second],
                difference.value,
                *difference.interval(self._confidence),
                difference.p,
                *selection,
                np.mean(
                    (costs[first] < costs[second])
                    & ~np.isclose(costs[first], costs[second], validation.ROUNDING, 0)
                ),
                *validation.same_ranks(costs[first, self._once], costs[second, self._once]),
            )
            for first, second, difference, *selection in pairs
        ]
        return pd.DataFrame(rows, columns=PAIR_COLUMNS).set_index(["better", "worse"])

    def trial(self, own: Attempt, outcomes: Floats, index: pd.Index, decisions: Layout) -> HeldOutRows:
        problem = self._problem
        objectives = {"validated": own.costs, "predicted": own.predicted, "simulated": own.simulated}
        rows = {name: problem.sign * costs + 0.0 for name, costs in objectives.items()}
        return HeldOutRows(
            pd.DataFrame({"fold": self._evidence.dependence.fold, **rows, "feasible": own.feasible}, index),
            pd.DataFrame(own.decisions, index, list(decisions.headers)),
            pd.DataFrame(own.forecasts, index, list(problem.uncertain.headers)),
            pd.DataFrame(outcomes - own.forecasts, index, list(problem.uncertain.headers)),
            tuple(own.notes),
        )
