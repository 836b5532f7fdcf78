"""The compromise decision of Sen and Liu: one decision from several replications."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.assess.certify.grand_mean import GrandMean
from leopt.assess.certify.runs import Run, Runner, Sampled, Task
from leopt.assess.text import aligned
from leopt.core import (
    Decision,
    Exportable,
    InfeasibleError,
    InputError,
    ModelError,
    Problem,
    Progress,
    Reporter,
    Seed,
    Solution,
    SolverError,
    as_distribution,
)
from leopt.core.arguments import number, whole_number
from leopt.core.chance import SAMPLES_BOUND_NOTHING
from leopt.core.distributions.base import fresh_entropy
from leopt.core.distributions.sampling import checked_sampling
from leopt.runtime.workers import Workers
from leopt.solvers import arguments
from leopt.solvers.method import Method
from leopt.solvers.registry import METHODS, named_method

_TOLERANCE = 1e-5  # of each replication: far below the error of its sample

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Compromise(Exportable):
    """What `replicate` returns: a decision that agrees with the cuts of all replications as far as one can.

    The theorems are those of Deng, Liu and Sen. Theorem 2 is read as a claim about the true objective. Its
    Lipschitz constant is estimated by the steepest cuts, and its diameter is that of the box around the first
    stage's feasible set. Its figures are worked out only on request, and are neither printed nor saved.

    Attributes:
        decision: The compromise.
        objective: What the replications' cuts predict for it. That is optimistic: `certify` gives a bound.
        mean_decision: The mean of the replications' decisions.
        distance: From `decision` to `mean_decision`, relative to the latter's length. Theorem 1 says to stop
            when it is zero.
        delta: The proximal weight times the squared distance, in the objective's units: Theorem 2's δ.
        solutions: Each replication's `Solution`.
    """

    decision: Decision
    objective: float
    mean_decision: Decision
    distance: float
    delta: float
    solutions: tuple[Solution, ...] = field(repr=False)
    _model: GrandMean = field(repr=False)

    @staticmethod
    def of(problem: Problem, runs: Sequence[Run]) -> Compromise | None:
        """None unless every run has a cut model, and the compromise problem can be solved."""
        cut_models = [run.cut_model for run in runs if run.cut_model]
        if len(cut_models) < len(runs):
            return None
        model = GrandMean(cut_models)
        x = model.compromise()
        if x is None:
            return None
        size = problem.decisions.size
        step = x - model.centre
        length = np.linalg.norm((model.centre * model.units)[:size])
        return Compromise(
            decision=Decision(problem.decisions, x * model.units),
            objective=problem.sign * model.unit * model.value(x),
            mean_decision=Decision(problem.decisions, model.centre * model.units),
            distance=float(np.linalg.norm((step * model.units)[:size]) / (length or 1.0)),
            delta=float(model.unit * model.weight * step @ step),
            solutions=tuple(run.solution for run in runs),
            _model=model,
        )

    @property
    def replications(self) -> int:
        return len(self.solutions)

    @property
    def sample_size(self) -> int:
        """Of the smallest replication."""
        return min(solution.scenarios for solution in self.solutions)

    @property
    def has_feasibility_cuts(self) -> bool:
        """Whether some replication met an infeasible scenario."""
        return len(self._model.feasibility_cuts) > 0

    @cached_property
    def _reach(self) -> float:
        """Theorem 2's Lipschitz constant times its diameter."""
        diameter = self._model.diameter()
        return diameter if diameter == math.inf else self._model.lipschitz() * diameter

    def _exponent(self, tolerance: float) -> tuple[float, float]:
        """Theorem 2's exponent is the second number less the first times the scenarios."""
        room = number("tolerance", tolerance, 0) * abs(self.objective) - self.delta
        if room <= 0 or self._reach == math.inf:
            return 0.0, 0.0
        share = min(room / max(self._reach, 1e-300), 1e100)
        return share**2 / 32, len(self._model.units) * max(math.log(8 / share), 0.0)

    def probability(self, tolerance: float = 0.01) -> float:
        """Theorem 2's lower bound on the chance that the decision is nearly optimal.

        Args:
            tolerance: How near, as a share of the objective.

        Returns:
            The probability. It is nearly always zero, and always where decisions are unbounded.
        """
        rate, covering = self._exponent(tolerance)
        return 0.0 - math.expm1(min(covering - rate * self.replications * self.sample_size, 0.0))

    def scenarios_needed(self, tolerance: float = 0.01, probability: float = 0.95) -> float:
        """How many scenarios Theorem 2 would need for a promise.

        Args:
            tolerance: How near to optimal, as a share of the objective.
            probability: With what chance.

        Returns:
            Their number over all replications. Infinite where decisions are unbounded.
        """
        rate, covering = self._exponent(tolerance)
        missing = math.log1p(-number("probability", probability, 0, 1 - 1e-12))
        return (covering - missing) / rate if rate else math.inf

    def to_frame(self) -> pd.DataFrame:
        """The decision as one row, with a column for each entry."""
        return self.decision.to_frame()

    def _exported(self) -> dict[str, Any]:
        return {"decision": self.decision, **self.figures()}

    def figures(self) -> dict[str, Any]:
        names = "objective", "mean_decision", "distance", "delta", "replications", "sample_size"
        return {name: getattr(self, name) for name in names}

    def rows(self) -> list[tuple[str, str]]:
        agreement = f"of {self.replications} replications, {100 * self.distance:.2g}% from their mean"
        return [("Compromise", agreement)]

    def __repr__(self) -> str:
        rows = [
            ("Decision", self.decision.layout.describe(self.decision.vector)),
            ("Predicted", f"{self.objective:.7g}, from samples of at least {self.sample_size:,}"),
        ]
        return aligned([*rows, *self.rows()], self.solutions[0].notes)


def replicate(
    problem: Problem,
    distribution: Any,
    replications: int = 10,
    method: str | Method = "sd",
    *,
    sample_size: int = 1024,
    sampling: str = "auto",
    seed: Seed = None,
    n_jobs: int | None = 1,
    client: Any = None,
    known: Mapping[str, Any] | None = None,
    progress: Reporter | None = None,
) -> Compromise:
    """Solve on independent samples, and reconcile the results in a compromise decision.

    That minimizes the mean of their cut models plus a proximal term around the mean of their decisions, as in
    equation 12 of Deng, Liu and Sen. The L-shaped method has no proximal weight, so it is given a tenth of
    the one that Stochastic Decomposition starts with.

    Args:
        problem: A linear two-stage model, without integers or chance constraints.
        distribution: Any kind.
        replications: How many samples are solved, from 2 to 1,000.
        method: `"sd"`, `"lshaped"`, or another `Method` that gives a cut model.
        sample_size: Of each replication, unless the method draws its own sample, as `"sd"` does.
        sampling: `"sobol"`, `"latin_hypercube"`, `"independent"`, or `"auto"` for the first of those that the
            distribution allows.
        seed: One seed gives one result for any `n_jobs`.
        n_jobs: Cores, or -1 for all.
        client: A Dask client, to run the replications on.
        known: Values of the problem's known parameters, by name.
        progress: Called with a `Progress` after each replication.

    Returns:
        The compromise decision, with each replication's solution. It has no bound: `certify` gives one.

    Raises:
        InputError: The method gives no cuts.
        ModelError: The model has integers, first-stage cones or chance constraints.
        InfeasibleError: No one decision is feasible for the scenarios of all replications.

    Examples:
        >>> from leopt.examples import bakery
        >>> demand = leopt.Uniform([90, 70, 50], 120)
        >>> compromise = leopt.replicate(bakery.problem, demand, 2, "lshaped", sample_size=32, seed=0)
        >>> len(compromise.solutions), compromise.distance < 0.05
        (2, True)
    """
    problem = arguments.bound_problem(problem, known)
    distribution = as_distribution(distribution)
    problem.refuse_chance("replicate", "a compromise between decisions that meet it may not meet it.")
    problem.refuse_limits("replicate", SAMPLES_BOUND_NOTHING)
    count = whole_number("replications", replications, 2, 1000)
    chosen = named_method(method)
    if not chosen.gives_cut_model:
        names = " or ".join(repr(name) for name, other in METHODS.items() if other.gives_cut_model)
        raise InputError(
            f"A compromise needs cuts, and the method {chosen.name!r} gives none.", hint=f"Use {names}."
        )
    if problem.has_integers or problem.first.cones:
        raise ModelError("A compromise averages decisions, so it needs a linear model without integers.")
    sampling = checked_sampling(distribution, sampling)
    size = whole_number("sample_size", sample_size, 1)
    workers = Workers(n_jobs, client)
    sampled = Sampled(
        problem=problem, distribution=distribution, sampling=sampling, risk=None, entropy=fresh_entropy(seed)
    )
    runner = Runner(sampled, workers)
    runner.list_rare_rows(size)
    task = Task(method=chosen, size=0 if chosen.draws_samples else size, tolerance=_TOLERANCE)

    def report(done: int, total: int) -> None:
        if progress:
            progress(Progress("Replicating", done, total, samples=runner.drawn))

    with workers:
        runs = list(runner.runs(task, count, report))
    if not all(run.cut_model for run in runs):
        raise SolverError(f"The method {chosen.name!r} left a replication without a cut model.")
    compromise = Compromise.of(problem, runs)
    if compromise is None:
        raise InfeasibleError("No one decision is feasible for the scenarios of all replications.", [])
    return compromise
