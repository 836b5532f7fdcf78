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
    """By how much the decision for each row's predicted costs misses the optimum at its true costs.

    Of the decisions that tie for a prediction, the worst counts, so predicting zero is not rewarded. Ties are
    settled by a second program over the optimal face, to a relative 1e-9. With cones, the prediction is
    instead moved away from the truth by a millionth. A certain penalty of over 10,000 times the uncertain
    costs is held at its optimum separately, so that it blurs no tie. Costs that differ by less than about
    1e-12 of the largest one count as equal.

    Args:
        problem: A model whose uncertain entries are first-stage costs, as for `SPORegressor`.
        predicted: The predicted costs, `(n, k)`: a row for each decision and a column for each uncertain
            entry. Named columns meet entries by name. An array has the columns of `costs`.
        costs: The true costs, `(n, k)`.
        known: Known data, for all rows or by row.

    Returns:
        The losses, `(n,)`, in the objective's unit. None is negative, even if the problem maximizes.

    Raises:
        InputError: If the tables do not match each other or the problem.
        ModelError: If uncertainty reaches anything but first-stage costs.
        InfeasibleError: If a row's known data leave no decision.
        UnboundedError: If the objective has no limit at some row's costs.

    Examples:
        >>> import cvxpy as cp
        >>> buy, price = cp.Variable(2, boolean=True), cp.Parameter(2)  # one of two suppliers
        >>> model = cp.Problem(cp.Minimize(price @ buy), [cp.sum(buy) == 1])
        >>> problem = leopt.from_cvxpy(model, first_stage=[buy], uncertain=[price])
        >>> leopt.spo_loss(problem, predicted=[[1, 9], [5, 4]], costs=[[4, 5], [4, 5]])
        array([0., 1.])
    """
    return _losses(*_inputs(problem, predicted, costs, known))[0]


def spo_plus_loss(problem: Problem, predicted: Any, costs: Any, *, known: Known = None) -> Floats:
    """Each row's SPO+ loss, which is convex in the prediction and never below its `spo_loss`.

    Where several decisions are optimal at the true costs, it takes any one of them.

    Args:
        problem: A model whose uncertain entries are first-stage costs, as for `SPORegressor`.
        predicted: The predicted costs, `(n, k)`, as for `spo_loss`.
        costs: The true costs, `(n, k)`.
        known: Known data, for all rows or by row.

    Returns:
        The losses, `(n,)`, in the objective's unit.

    Raises:
        LeoptError: As for `spo_loss`.

    Examples:
        >>> import cvxpy as cp
        >>> buy, price = cp.Variable(2, boolean=True), cp.Parameter(2)  # one of two suppliers
        >>> model = cp.Problem(cp.Minimize(price @ buy), [cp.sum(buy) == 1])
        >>> problem = leopt.from_cvxpy(model, first_stage=[buy], uncertain=[price])
        >>> leopt.spo_plus_loss(problem, predicted=[[1, 9], [5, 4]], costs=[[4, 5], [4, 5]])
        array([0., 3.])
    """
    oracle, guess, outcomes = _inputs(problem, predicted, costs, known)
    return Surrogate(oracle, outcomes).at(oracle.every_row, guess)[0]


def regret(problem: Problem, predicted: Any, costs: Any, *, known: Known = None) -> float:
    """What deciding by the predictions loses, as a share of what the best decisions are worth.

    Args:
        problem: A model whose uncertain entries are first-stage costs, as for `SPORegressor`.
        predicted: The predicted costs, `(n, k)`, as for `spo_loss`.
        costs: The true costs, `(n, k)`.
        known: Known data, for all rows or by row.

    Returns:
        The sum of the rows' `spo_loss`, divided by the sum of the absolute values of their true optima.

    Raises:
        LeoptError: As for `spo_loss`.

    Examples:
        >>> import cvxpy as cp
        >>> buy, price = cp.Variable(2, boolean=True), cp.Parameter(2)  # one of two suppliers
        >>> model = cp.Problem(cp.Minimize(price @ buy), [cp.sum(buy) == 1])
        >>> problem = leopt.from_cvxpy(model, first_stage=[buy], uncertain=[price])
        >>> leopt.regret(problem, predicted=[[1, 9], [5, 4]], costs=[[4, 5], [4, 5]])
        0.125
    """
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
    """Score any scikit-learn regressor by the decisions that its predictions lead to.

    Args:
        problem: A model whose uncertain entries are first-stage costs, as for `SPORegressor`.
        known: Known data. Those that differ by row must name columns of `X`, so that they follow the rows
            into each fold.

    Returns:
        A value for scikit-learn's `scoring=`. It gives the `regret`, negated so that higher is better.

    Raises:
        InputError: If `problem` is not a `Problem`.

    Examples:
        >>> from sklearn.dummy import DummyRegressor
        >>> import cvxpy as cp
        >>> buy, price = cp.Variable(2, boolean=True), cp.Parameter(2)  # one of two suppliers
        >>> model = cp.Problem(cp.Minimize(price @ buy), [cp.sum(buy) == 1])
        >>> problem = leopt.from_cvxpy(model, first_stage=[buy], uncertain=[price])
        >>> X, prices = [[0], [1]], [[4, 8], [5, 4]]
        >>> leopt.regret_scorer(problem)(DummyRegressor().fit(X, prices), X, prices)
        -0.125
    """
    return _RegretScorer(checked_problem(problem), known)
