"""The SPO loss, its convex surrogate, and regret as a score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leopt.core import Floats, Problem
from leopt.data.known import Known
from leopt.solvers.arguments import checked_problem
from leopt.spo.oracle import LinearOracle
from leopt.spo.surrogate import Surrogate
from leopt.spo.tables import oracle_for, paired

_ROUNDING = 1e-12  # of the size of an objective's terms


def _inputs(
    problem: Problem, predicted: Any, costs: Any, known: Known
) -> tuple[LinearOracle, Floats, Floats]:
    guess, outcomes, rows = paired(checked_problem(problem), predicted, costs)
    return oracle_for(rows.knowing(known).known_data(problem)), guess, outcomes


def _losses(oracle: LinearOracle, predicted: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """Each row's SPO loss and true optimum."""
    rows = oracle.every_row
    costs = oracle.costs(rows, outcomes)
    best = oracle.minimize(rows, costs)
    terms = costs * best
    losses = oracle.worst_costs(oracle.costs(rows, predicted), costs) - terms.sum(axis=1)
    is_loss = losses > _ROUNDING * abs(terms).sum(axis=1)
    return np.where(is_loss, losses, 0.0), oracle.objectives(outcomes, best)


def normalized_regret(oracle: LinearOracle, predicted: Floats, outcomes: Floats) -> float:
    losses, optima = _losses(oracle, predicted, outcomes)
    with np.errstate(divide="ignore"):
        return float(losses.sum() / abs(optima).sum()) if losses.any() else 0.0


def spo_loss(problem: Problem, predicted: Any, costs: Any, *, known: Known = None) -> Floats:
    """By how much each row's decision for `predicted` misses the optimum at the true `costs`: shape `(n,)`.

    Both tables are `(n, k)`, with a column per uncertain entry. Where several decisions are optimal for a
    prediction, the worst counts. The loss is never negative, whether the problem minimizes or maximizes.
    """
    return _losses(*_inputs(problem, predicted, costs, known))[0]


def spo_plus_loss(problem: Problem, predicted: Any, costs: Any, *, known: Known = None) -> Floats:
    """Each row's SPO+ loss, which is convex in `predicted` and at least its `spo_loss`: shape `(n,)`."""
    oracle, guess, outcomes = _inputs(problem, predicted, costs, known)
    return Surrogate(oracle, outcomes).at(oracle.every_row, guess)[0]


def regret(problem: Problem, predicted: Any, costs: Any, *, known: Known = None) -> float:
    """The sum of the rows' `spo_loss`, as a share of the sum of their true optima's sizes."""
    return normalized_regret(*_inputs(problem, predicted, costs, known))


@dataclass(frozen=True)
class _RegretScorer:
    problem: Problem
    known: Known

    def __call__(self, estimator: Any, X: Any, costs: Any) -> float:
        if getattr(estimator, "keys", None) is not None:  # only it can read its long table
            return float(estimator.score(X, costs, self.known))
        predicted = estimator.predict(X)
        if hasattr(predicted, "iloc") and hasattr(costs, "iloc") and len(predicted) == len(costs):
            predicted = predicted.set_axis(costs.index)  # a pipeline's steps drop the index
        guess, outcomes, rows = paired(self.problem, predicted, costs, X)
        oracle = oracle_for(rows.knowing(self.known).known_data(self.problem))
        return -normalized_regret(oracle, guess, outcomes)


def regret_scorer(problem: Problem, *, known: Known = None) -> Any:
    """For scikit-learn's `scoring=`: any regressor's `regret`, negated so that higher is better.

    Known data that differ by row must name columns of `X`, so that they follow the rows into each fold.
    """
    return _RegretScorer(checked_problem(problem), known)
