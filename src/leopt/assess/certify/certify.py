"""`certify`: check the input, and refuse what samples cannot bound."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from leopt.assess.certify.candidates import Candidate
from leopt.assess.certify.certificate import Certificate
from leopt.assess.certify.checkpoint import CertifyCheckpoint
from leopt.assess.certify.rounds import Certification
from leopt.assess.certify.runs import Runner, Sampled
from leopt.assess.certify.schedule import Schedule
from leopt.assess.tolerance import Tolerance
from leopt.core import (
    Decision,
    InputError,
    ModelError,
    Problem,
    Reporter,
    Risk,
    Scenarios,
    Seed,
    as_distribution,
)
from leopt.core.arguments import checked_confidence, number
from leopt.core.chance import SAMPLES_BOUND_NOTHING
from leopt.core.distributions.base import fresh_entropy
from leopt.core.distributions.sampling import checked_sampling
from leopt.core.errors import Hint, Option
from leopt.core.risk.base import checked_risk
from leopt.runtime.threads import thread_count
from leopt.runtime.workers import Workers
from leopt.solvers import arguments
from leopt.solvers.method import Method, check_support
from leopt.solvers.registry import named_method
from leopt.solvers.sd.source import Source
from leopt.solvers.solve import certainty_note


def certify(
    problem: Problem,
    distribution: Any,
    tolerance: float | None = None,
    confidence: float = 0.95,
    method: str | Method = "auto",
    *,
    decision: Any = None,
    absolute_tolerance: float | None = None,
    risk: Risk | None = None,
    time_limit: float | None = 600.0,
    sampling: str = "auto",
    seed: Seed = None,
    n_jobs: int | None = 1,
    client: Any = None,
    checkpoint: str | Path | None = None,
    known: Mapping[str, Any] | None = None,
    progress: Reporter | None = None,
) -> Certificate:
    """Find a decision that is within `tolerance` of optimal, with that `confidence`, or bound `decision`.

    Args:
        problem: A two-stage model. The decision meets its chance constraints with the same confidence, and
            the optimum is the best of all decisions that do.
        distribution: Any kind. The certificate is about this distribution.
        tolerance: The gap to reach, as a share of the optimum. By default 1%.
        confidence: That the whole certificate holds, from 0.5 to below 1.
        method: What finds the decision: a name, as in `solve`, or a `Method`. Any but `"sd"` also solves the
            batches that test it.
        decision: Bound this decision alone. A `Solution` or plan brings its known data, unless `known`
            replaces them.
        absolute_tolerance: The gap to reach in the objective's units, for an optimum near zero. Given both,
            either will do.
        risk: A measure to optimize in place of the mean. `ChiSquare` and `Wasserstein` need a distribution
            that can be listed.
        time_limit: Seconds, or None. After them, the decision with the tightest bound is returned.
        sampling: `"sobol"`, `"latin_hypercube"`, `"independent"`, or `"auto"` for the first of those that the
            distribution allows. `"auto"` solves it whole once that costs no more than a round or two.
        seed: One seed gives one result for any `n_jobs`, unless time runs out.
        n_jobs: Cores, or -1 for all.
        client: A Dask client or its scheduler's address, to run the batches on.
        checkpoint: A file that keeps the finished batches. The same call resumes from it, and may change only
            `time_limit`, `n_jobs` and `client`.
        known: Values of the problem's known parameters, by name.
        progress: Called with a `Progress`, which has the latest objective, bound, gap and samples.

    Returns:
        The decision, an interval for the optimum, a bound on the gap, and whether that meets the tolerance.

    Raises:
        InputError: The distribution does not fit the model, or the checkpoint is from other inputs.
        ModelError: The method does not support the model, or samples cannot bound its risk measure.
        InfeasibleError: No decision meets a batch, or the given one breaks a first-stage constraint.
        UnboundedError: Even a large batch is unbounded.

    Examples:
        >>> from leopt.examples import bakery
        >>> certificate = leopt.certify(bakery.problem, leopt.Uniform([90, 70, 50], 120), seed=0)
        >>> certificate.certified, certificate.gap < 0.01
        (True, True)
    """
    problem = arguments.bound_problem(problem, known, decision)
    problem.refuse_limits("certify", SAMPLES_BOUND_NOTHING)
    problem = _with_sure_groups_hard(problem)
    distribution = as_distribution(distribution)
    target = Tolerance.of(tolerance, absolute_tolerance)
    if not any(target):
        raise InputError("Either tolerance or absolute_tolerance must be above zero.")
    confidence = checked_confidence(confidence)
    seconds = math.inf if time_limit is None else number("time_limit", time_limit, 0)
    risk = checked_risk(risk)
    chosen = named_method(method)
    given = (
        None
        if decision is None
        else Candidate(Decision.parse(problem.decisions, decision, problem.uncertain), "given")
    )
    active = None if risk is None or risk.is_neutral else risk
    checked_sampling(distribution, sampling)
    if chosen.draws_samples:  # a small distribution would be solved whole, without ever asking it
        check_support(chosen, Source.of(chosen, problem, distribution, sampling, 0).pilot.under(risk))
    if active and active.is_ambiguity and any(group.approximation for group in problem.chance):
        problem.refuse_chance(
            "certify", "the optimum under a CVaR approximation is no bound on the true one."
        )
    if certainty_note(problem):  # one scenario stands for all
        distribution = Scenarios(problem.outcomes(distribution.sample(1, 0)), exact=True)
        sampling = "auto"
    sampled = Sampled(
        problem=problem,
        distribution=distribution,
        sampling=checked_sampling(distribution, sampling),
        risk=active,
        entropy=fresh_entropy(seed),
    )
    schedule = Schedule(problem, target, confidence, distribution.size if sampling == "auto" else math.inf)
    if active and active.is_ambiguity and not (sampling == "auto" and distribution.size < math.inf):
        raise ModelError(
            f"{type(active).__name__} is defined around a list of scenarios, so samples bound nothing.",
            hint=Hint("Give certify that list, with ", Option("sampling", "auto"), "."),
        )
    saved = None
    n_jobs = thread_count(n_jobs)
    if checkpoint is not None:
        options = {
            "tolerance": target.relative,
            "absolute_tolerance": target.absolute,
            "confidence": confidence,
            "sampling": sampling,
            "decision": given and given.decision.vector,
        }
        saved = CertifyCheckpoint(checkpoint, sampled, seed, chosen, options)
        sampled = saved.sampled
    with Workers(n_jobs, client, time.monotonic() + seconds, saved) as workers:
        certificate = Certification(Runner(sampled, workers), schedule, chosen, given, progress).run()
    return replace(certificate, risk=risk)


def _with_sure_groups_hard(problem: Problem) -> Problem:
    """No count of violations can confirm a probability of 1, so such a group is checked as hard rows are."""
    if all(group.allowed for group in problem.chance):
        return problem
    groups = tuple(group for group in problem.chance if group.allowed)
    return replace(problem, chance=groups).with_snapshot(problem.snapshot)
