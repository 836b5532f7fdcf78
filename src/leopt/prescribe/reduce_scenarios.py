"""Fewer scenarios that stand for many, and decisions made on them but checked on all."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from leopt.core import Floats, InputError, Integers, Problem, Scenarios, Solution, UnboundedError
from leopt.solvers.arguments import listed_scenarios
from leopt.solvers.evaluate import evaluate

StochasticProgram = tuple[Problem, Scenarios]
Solve = Callable[[Iterable[StochasticProgram], int], Iterator[Solution]]

LEVELS = np.array([0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98])  # the deciles and both tails
MIN_CANDIDATES = 2000  # a round figure: more scenarios to pick from match better, and take longer
COMPONENTS = 3  # the principal ones, whose quantiles are matched to keep the correlations
MOMENTS = 3.0  # the weight of a mean or a variance, against one quantile
MAX_PAIRED = 12  # entries, up to which each covariance is matched too
TIE = 1e-9  # in standard deviations


def reduce_scenarios(scenarios: Any, count: int) -> Scenarios:
    """At most `count` of the scenarios, with weights under which they resemble the whole table.

    No scenario is averaged or made up. Up to a quarter are the entries' extremes, at their own weights.
    The others are picked one at a time (herding) to match the moments and the quantiles, tails
    foremost, of each entry and of the directions in which entries move together.

    Args:
        scenarios: A `Scenarios`, a table or array with a row for each, or any finite distribution.
        count: The most to keep.

    Returns:
        The weighted scenarios. A decision that is solved on them should be evaluated on the whole table.

    Raises:
        InputError: `count` is not a whole number of at least 1, or the distribution is not finite.

    Examples:
        >>> few = leopt.reduce_scenarios(list(range(101)), 10)
        >>> len(few), round(few.mean.item(), -1)
        (10, 50.0)
    """
    return Reduction(count, "count").reduced(listed_scenarios(scenarios))[0]


class Reduction:
    """Reduces one table after another. The choice is reused while tables only shift and stretch."""

    def __init__(self, count: Any, name: str = "max_scenarios") -> None:
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")
        self.count = int(count)
        self._last: tuple[Floats, Floats, Floats] | None = None

    def reduced(self, scenarios: Scenarios) -> tuple[Scenarios, Floats | None]:
        """The smaller table, and its weights on the rows of the whole one. None if nothing is dropped."""
        weights = scenarios.weights
        if np.count_nonzero(weights) <= self.count:
            return scenarios, None
        centred = scenarios.values - scenarios.mean
        spread = np.sqrt(weights @ centred**2)
        varies = spread > 1e-12 * np.abs(scenarios.mean)
        scores = centred[:, varies] / spread[varies]
        last = self._last
        if not (
            last
            and last[0].shape == scores.shape
            and np.array_equal(last[1], weights)
            and np.abs(last[0] - scores).max(initial=0) < TIE
        ):
            last = self._last = scores, weights, _weights(scores, weights, self.count)
        return subset(scenarios, last[2]), last[2]


def subset(scenarios: Scenarios, weights: Floats) -> Scenarios:
    kept = np.flatnonzero(weights)
    values = scenarios.values[kept].reshape(len(kept), *scenarios.entry_shape)
    return Scenarios(values, weights[kept], exact=False, columns=scenarios.columns)


def solve_reduced(
    programs: Iterable[StochasticProgram], count: int, most: int, solve: Solve, optima: Floats
) -> Iterator[Solution]:
    """Solve on at most `most` scenarios each, and give each solution its objective on all of them.

    `optima` receives the reduced optimum of each program that dropped any.
    """
    reduction = Reduction(most)
    waiting: deque[tuple[Problem, Scenarios, Floats | None]] = deque()

    def reduced() -> Iterator[StochasticProgram]:
        for problem, whole in programs:
            kept, weights = reduction.reduced(whole)
            waiting.append((problem, whole, weights))
            yield problem, kept

    try:
        for program, solution in enumerate(solve(reduced(), count)):
            problem, whole, weights = waiting.popleft()
            if weights is not None:
                solution, optima[program] = _checked(solution, problem, whole, weights, solve)
            yield solution
    except UnboundedError as error:
        raise UnboundedError(f"{error} A dropped scenario may bound it: raise max_scenarios.") from None


def _checked(
    solution: Solution, problem: Problem, whole: Scenarios, weights: Floats, solve: Solve
) -> tuple[Solution, float]:
    """A solution on the scenarios that `weights` keeps, with its objective on all, and its own optimum.

    Dropped scenarios in which the decision is infeasible are put back, until there is none.
    """
    while solution.decision is not None:
        result = evaluate(problem, solution.decision, whole, risk=solution.risk)
        broken = np.flatnonzero(~result.feasible & (whole.weights > 0) & (weights == 0))
        if not broken.size:
            return replace(solution, objective=result.objective), solution.objective
        broken = broken[: np.count_nonzero(weights)]
        weights = weights * (1 - whole.weights[broken].sum())
        weights[broken] = whole.weights[broken]
        solution = next(solve([(problem, subset(whole, weights))], 1))
        note = "Dropped scenarios in which the decision was infeasible were put back, beyond max_scenarios."
        solution = replace(solution, notes=(*solution.notes, note))
    return solution, solution.objective


def _weights(scores: Floats, weights: Floats, count: int) -> Floats:
    """New weights for `(n, k)` standardized scenarios, of which at most `count` are positive."""
    rows = np.flatnonzero(weights)
    chosen = np.zeros(len(weights))
    entries = scores.shape[1]
    scores = _with_joint_directions(scores, weights)
    ends = np.concatenate([scores[rows].argmax(axis=0), scores[rows].argmin(axis=0)])
    reach = np.concatenate([scores[rows].max(axis=0), -scores[rows].min(axis=0)])
    ends = ends[np.argsort(-reach.round(6), kind="stable")]
    extremes = rows[list(dict.fromkeys(ends.tolist()))[: count // 4]]
    chosen[extremes] = weights[extremes]
    rest = np.setdiff1d(rows, extremes)
    picks = count - len(extremes)
    share = weights[rest].sum()
    np.add.at(chosen, rest[_herded(scores[rest], weights[rest] / share, picks, entries)], share / picks)
    return chosen


def _with_joint_directions(scores: Floats, weights: Floats) -> Floats:
    """The entries, their total and their leading principal components, each of variance one."""
    if scores.shape[1] < 2:
        return scores if scores.shape[1] else np.zeros((len(scores), 1))
    sample = _thinned(weights, MIN_CANDIDATES)[:: 1 + scores.shape[1] // 200]
    axes = np.linalg.svd(scores[sample], full_matrices=False)[2][:COMPONENTS]
    joint = scores @ np.vstack([np.ones(scores.shape[1]), axes]).T
    spread = np.sqrt(weights @ joint**2)
    return np.hstack([scores, joint[:, spread > 1e-6] / spread[spread > 1e-6]])


def _thinned(weights: Floats, count: int) -> Integers:
    """Every row of positive weight, or a sample of about `count` that is the same each time."""
    if np.count_nonzero(weights) <= count:
        return np.flatnonzero(weights)
    return np.unique(np.random.default_rng(0).choice(len(weights), count, p=weights))


def _herded(scores: Floats, weights: Floats, picks: int, entries: int) -> Integers:
    """Rows, with repeats, each of which brings the mean of their features closest to that of all rows."""
    candidates = _thinned(weights, max(MIN_CANDIDATES, 4 * picks))

    def standardized(features: Floats, emphasis: float = 1) -> np.ndarray:
        features = features - weights @ features
        return (emphasis * features[candidates] / np.sqrt(weights @ features**2 + TIE)).astype(np.float32)

    columns = []
    for entry, score in enumerate(scores.T):
        order = np.argsort(score)
        cuts = score[order[np.searchsorted(np.cumsum(weights[order]), LEVELS)]]
        # Standardizing an indicator weighs the tails more, as the Anderson-Darling statistic does.
        columns.append(standardized(score[:, None] <= cuts + TIE))
        columns.append(standardized(np.column_stack([score, score**2]), MOMENTS))
        if entry < entries <= MAX_PAIRED:
            columns.append(standardized(score[:, None] * scores[:, :entry], MOMENTS / 2))
    features = np.hstack(columns)
    distance = np.vecdot(features, features)
    rows = np.empty(picks, np.int64)
    for pick in range(picks):
        rows[pick] = distance.argmin()
        distance += 2 * (features @ features[rows[pick]])
    # Greedy picks shy away from the tails, so each is made again with all the others in view.
    for pick in range(picks):
        distance -= 2 * (features @ features[rows[pick]])
        rows[pick] = distance.argmin()
        distance += 2 * (features @ features[rows[pick]])
    return candidates[rows]
