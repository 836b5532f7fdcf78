"""`gap_bound`: score fixed decisions against the optima of fresh batches."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from leopt.assess.gap_bound.result import GapBound
from leopt.core import (
    Decision,
    Floats,
    Hint,
    InputError,
    Option,
    Problem,
    Progress,
    Reporter,
    Scenarios,
    Seed,
    Stopped,
    UnboundedError,
    as_distribution,
)
from leopt.core.arguments import checked_confidence, whole_number
from leopt.core.chance import SAMPLES_BOUND_NOTHING
from leopt.core.distributions.base import fresh_entropy
from leopt.core.distributions.sampling import Stream, checked_sampling
from leopt.core.long_layout import is_long, split_decisions
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.solvers import arguments
from leopt.solvers.evaluate import evaluate_each, objective_of
from leopt.solvers.heavy_tails import SURE, extremes, has_heavy_tail
from leopt.solvers.instance import WarmStart
from leopt.solvers.method import Method
from leopt.solvers.rare_outcomes import Rare, rare_outcomes
from leopt.solvers.solve import Solver


def gap_bound(
    problem: Problem,
    decision: Any,
    distribution: Any,
    batches: int = 30,
    batch_size: int = 1000,
    **options: Any,
) -> GapBound:
    """A confidence bound on how much worse than optimal `decision` is.

    This is the multiple replications procedure of Mak, Morton and Wood. On each fresh batch, it takes the
    distance from the decision's objective to the proved bound on that batch's optimum. The result is the mean
    of those gaps plus `t(confidence, batches - 1)` standard errors.

    Args:
        problem: A two-stage model, without chance constraints.
        decision: Anything that `evaluate` takes.
        distribution: Anything that `as_distribution` takes.
        batches: How many samples to solve. More narrow the margin.
        batch_size: The scenarios in each. More also reduce the bias, which is upward.
        **options: The keywords of `gap_bounds`.

    Returns:
        The bound, with the figures of each batch.

    Raises:
        InfeasibleError: The decision breaks a first-stage constraint, or no decision can meet a batch.
        UnboundedError: A batch is unbounded. A larger one may not be.

    Examples:
        >>> from leopt.examples import bakery
        >>> demand = leopt.Uniform([90, 70, 50], 120)
        >>> leopt.gap_bound(bakery.problem, [115, 110, 108], demand, 5, 200, seed=0).gap < 0.01
        True
    """
    return gap_bounds(problem, [decision], distribution, batches, batch_size, **options)[0]


def gap_bounds(
    problem: Problem,
    decisions: Iterable[Any],
    distribution: Any,
    batches: int = 30,
    batch_size: int = 1000,
    *,
    confidence: float = 0.95,
    sampling: str = "auto",
    seed: Seed = None,
    known: Mapping[str, Any] | None = None,
    method: str | Method = "auto",
    tolerance: float = 1e-6,
    n_jobs: int | None = 1,
    client: Any = None,
    progress: Reporter | None = None,
) -> list[GapBound]:
    """`gap_bound` for several decisions, which share each batch and its optimum.

    Args:
        problem: A two-stage model, without chance constraints.
        decisions: A list, or a table with a row for each.
        distribution: Anything that `as_distribution` takes.
        batches: How many samples to solve.
        batch_size: The scenarios in each.
        confidence: From 0.5 to below 1. It holds for each bound alone.
        sampling: `"independent"`, `"latin_hypercube"`, or `"sobol"`, which is best with a power of two. The
            last two need a distribution with `from_uniform`. `"auto"` is independent, unless the whole
            distribution fits in one batch: then it is listed, and the gap is exact.
        seed: One seed gives one result for any `n_jobs` or `client`. The batches differ from any sample that
            the same seed draws elsewhere.
        known: Values of the known parameters. A `Solution` or plan brings its own, which these replace.
        method: As in `solve`.
        tolerance: Of each solve. A loose one widens the bound and keeps it valid.
        n_jobs: As in `solve`.
        client: A Dask client or its scheduler's address, whose workers then take the batches.
        progress: Called with a `Progress` after each batch.

    Returns:
        A bound for each decision, in their order.

    Raises:
        InputError: `decisions` is one decision or none, or holds solutions for different known data.
        InfeasibleError: A decision breaks a first-stage constraint, or no decision can meet a batch.
        UnboundedError: A batch is unbounded. A larger one may not be.

    Examples:
        >>> from leopt.examples import bakery
        >>> plans = [[120, 60, 50], [90, 50, 40]]
        >>> [round(bound.absolute, 1) for bound in leopt.gap_bounds(bakery.problem, plans, plans)]
        [0.0, 49.0]
    """
    decisions = _listed(arguments.checked_problem(problem), decisions)
    problem = _with_known(problem, known, decisions)
    problem.refuse_chance("gap_bound", SAMPLES_BOUND_NOTHING)
    problem.refuse_limits("gap_bound", SAMPLES_BOUND_NOTHING)
    confidence = checked_confidence(confidence)
    fixed = [Decision.parse(problem.decisions, decision, problem.uncertain) for decision in decisions]
    drawn = Batches(distribution, batches, batch_size, sampling, seed)
    drawn.stratify(problem, fixed)
    job = partial(_scored, problem, fixed, drawn, Solver(method, tolerance, None, n_jobs, len(drawn)))
    found = []
    try:
        with Workers(n_jobs, client) as workers:
            for figures in workers.map(job, range(len(drawn)), len(drawn)):
                found.append(figures)
                if progress:
                    progress(Progress("Bounding the gap", len(found), len(drawn)))
    except UnboundedError as error:
        if not drawn.exact:
            error.advise(f"This was on a batch of {batch_size:,}; a larger one may be bounded.")
        raise
    objectives, bounds, values, infeasible, ends = map(np.array, zip(*found, strict=True))
    return [
        GapBound(
            batch_values=own,
            batch_objectives=objectives,
            batch_bounds=bounds,
            maximize=problem.maximize,
            confidence=confidence,
            exact=drawn.exact,
            infeasible=int(count),
            known=arguments.plain_known(problem),
            model_notes=problem.notes,
            one_draw=drawn.beyond_reach(ends[:, place]),
            stratified=drawn.is_stratified,
        )
        for place, (own, count) in enumerate(zip(values.T, infeasible.sum(axis=0), strict=True))
    ]


class Batches:
    """`count` batches of `size` scenarios, each of which is drawn from its number alone."""

    def __init__(self, distribution: Any, count: int, size: int, sampling: str, seed: Seed) -> None:
        self._count = whole_number("batches", count, 2)
        self._size = whole_number("batch_size", size, 1)
        self._distribution = as_distribution(distribution)
        self._entropy = fresh_entropy(seed, b"batches")
        self._sampling = (
            "independent" if sampling == "auto" else checked_sampling(self._distribution, sampling)
        )
        # Sampling can miss a rare scenario, so a distribution that fits in one batch is listed.
        self.exact: bool = sampling == "auto" and self._distribution.size <= size
        self._rare = Rare()

    def stratify(self, problem: Problem, decisions: Sequence[Decision]) -> None:
        """By the rare outcomes that matter to any of these."""
        rng = np.random.default_rng([*self._entropy, self._count])
        draws = self._count * self._size
        for decision in () if self.exact else decisions:
            objective = objective_of(problem, decision.vector)
            found = rare_outcomes(
                problem, self._distribution, objective, self._size, rng, draws=draws, optimizing=True
            )
            self._rare = self._rare.joined(found)

    @property
    def is_stratified(self) -> bool:
        return bool(self._rare.events) and self._distribution.has_known_tails

    def beyond_reach(self, ends: Floats) -> float:
        """What the tails may add unseen, given the `extremes` of a decision's values on each batch."""
        draws = self._count * self._size
        is_untried = not self.exact and not self._distribution.has_known_tails
        return (
            math.inf
            if is_untried and draws >= SURE and has_heavy_tail(list(ends), draws)
            else self._rare.beyond_reach
        )

    def ends(self, values: Floats) -> Floats:
        return extremes(values, self._rare.strata(self._size))

    def __len__(self) -> int:
        return 1 if self.exact else self._count

    def __getitem__(self, number: int) -> Scenarios:
        rng = np.random.default_rng([*self._entropy, range(len(self))[number]])
        if self.exact:
            return self._distribution.enumerate()
        return Stream(self._distribution, self._sampling, rng).take(self._size, self._rare.strata(self._size))


def _scored(
    problem: Problem,
    decisions: list[Decision],
    drawn: Batches,
    solver: Solver,
    number: int,
    context: RunContext,
) -> Iterator[tuple[float, float, list[float], list[int], list[Floats]]]:
    """One batch's optimum and bound, and each decision's value, infeasible draws and extremes on it."""
    batch = drawn[number]
    warm_start = WarmStart()
    options: Any = {"table": batch, "n_jobs": context.n_jobs, "progress": context.progress}
    outcomes = problem.outcomes(batch)
    scores = [  # the solve starts from the first decision and its bases
        evaluate_each(
            problem, one.vector[None], outcomes, warm_start=None if later else warm_start, **options
        )
        for later, one in enumerate(decisions)
    ]
    solution = solver.on_threads(context.n_jobs).solve(problem, batch, context.progress, warm_start)
    if solution.status == "interrupted":
        raise Stopped
    values = [one.objective for one in scores]
    infeasible = [one.infeasible for one in scores]
    yield solution.objective, solution.bound, values, infeasible, [drawn.ends(one.values) for one in scores]


def _listed(problem: Problem, decisions: Any) -> list[Any]:
    if is_long(decisions, problem.decisions):
        decisions = split_decisions(decisions, problem.decisions)
    elif hasattr(decisions, "iterrows"):
        decisions = [decisions.iloc[[row]] for row in range(len(decisions))]
    if hasattr(decisions, "keys") or not isinstance(decisions, Iterable):
        raise InputError("decisions must be a list, or a table with a row for each. For one, use gap_bound.")
    listed = list(decisions)
    if not listed:
        raise InputError("There is no decision to bound.")
    return listed


def _with_known(problem: Problem, known: Mapping[str, Any] | None, decisions: Sequence[Any]) -> Problem:
    """Solutions bring their known data. They must agree on those, since they share each batch's optimum."""
    solutions = [one for one in decisions if arguments.brings_known(one)]
    first, *others = (arguments.bound_problem(problem, known, one) for one in solutions or [None])
    for name, value in first.known.items():
        if not all(np.array_equal(value, other.known[name]) for other in others):
            raise InputError(
                f"The decisions were made for different values of {name}.",
                hint=Hint("Say which to judge them by, with ", Option("known", {name: ...}), "."),
            )
    return first
