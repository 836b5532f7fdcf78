"""`value_of_information`: what it is worth to plan for uncertainty, and what it would be worth to end it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.assess.foresight import foresight_values
from leopt.assess.text import aligned, digits, span
from leopt.assess.verify.simulation import whole
from leopt.core import (
    Decision,
    Distribution,
    Evaluation,
    Exportable,
    Floats,
    InfeasibleError,
    InputError,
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
from leopt.core.distributions.base import MAX_VALUES, generator
from leopt.core.distributions.sampling import Stream
from leopt.core.evaluation import ErrorModel
from leopt.runtime.threads import thread_count
from leopt.solvers import arguments
from leopt.solvers.evaluate import evaluate, objective_of
from leopt.solvers.instance import Settings
from leopt.solvers.method import Method
from leopt.solvers.rare_outcomes import Rare, affordable_rows, rare_outcomes
from leopt.solvers.solve import solve

if TYPE_CHECKING:
    import pandas as pd

MEANINGS = {
    "mean_value": "Plan for the average: its promise",
    "mean_value_result": "Plan for the average: its result",
    "stochastic": "Plan for the uncertainty",
    "wait_and_see": "Know the outcome, then plan",
    "vss": "Gain from planning for it (VSS)",
    "evpi": "Further gain from knowing it (EVPI)",
}

# Round figures, which trade time against sampling error. Every scenario takes a solve of its own.
_MAX_LISTED = 100_000
_SAMPLES = 2_000
_FOLDS = 5
_DRAWS_FOR_MEAN = 100_000  # these are only averaged


@dataclass(frozen=True, eq=False, repr=False)
class ValueOfInformation(Exportable):
    """What `value_of_information` returns: four objectives in the model's own sense, and two gains.

    The gains, `vss` and `evpi`, are never negative. A note explains any value that is not finite.

    Attributes:
        mean_value: The optimum if the mean scenario were certain (EV).
        mean_value_result: The expected objective of that plan (EEV). NaN if the mean scenario is infeasible
            or unbounded. If it has several optimal plans, this is of the one that the solver returns.
        stochastic: The best expected objective (RP).
        wait_and_see: The expected optimum with each outcome known in advance (WS).
        vss: The value of the stochastic solution: how much better `stochastic` is than `mean_value_result`.
            Infinite if the plan for the mean is infeasible in some scenario.
        evpi: The expected value of perfect information: how much better `wait_and_see` is than `stochastic`.
            Infinite if a scenario is unbounded once it is known.
        decision: The plan behind `stochastic`.
        mean_value_decision: The plan behind `mean_value`, or None.
        scenarios: How many were solved.
        exact: Whether those are the whole distribution.
        maximize: Whether the model maximizes.
        confidence: Of the intervals.
        held_out: For a sample: the values by name, from five-fold cross-validation, which costs five more
            solves.
        intervals: For a sample: a confidence interval for each true value, by name. It spans those of both
            estimates, and assumes independent rows.
        known: The known data, by name.
        notes: Sentences about whatever weakens the result.
    """

    mean_value: float
    mean_value_result: float
    stochastic: float
    wait_and_see: float
    vss: float
    evpi: float
    decision: Decision
    mean_value_decision: Decision | None
    scenarios: int
    exact: bool
    maximize: bool
    confidence: float
    held_out: Mapping[str, float] = field(default_factory=dict)
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    known: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """A row per value, under its attribute's name."""
        import pandas as pd

        frame = pd.DataFrame({"meaning": MEANINGS, "value": {name: getattr(self, name) for name in MEANINGS}})
        if self.intervals:
            limits = pd.DataFrame(dict(self.intervals), index=["low", "high"]).T
            frame = frame.assign(held_out=pd.Series(self.held_out)).join(limits)
        return frame

    def rows(self) -> list[list[str]]:
        """The table as text, with its header."""
        lines = [[f"Expected objective ({'maximized' if self.maximize else 'minimized'})", "Value"]]
        if self.intervals:
            lines[0] += ["Held out", f"{100 * self.confidence:g}% interval"]
        gain = self.stochastic, self.stochastic + self.evpi  # it should show in the objectives' digits
        for name, meaning in MEANINGS.items():
            form = f".{6 if name in ('vss', 'evpi') else digits(gain)}g"
            line = [meaning, format(getattr(self, name), form).replace("nan", "none")]
            if name in self.intervals:
                line += [format(self.held_out[name], form).replace("nan", "none"), span(self.intervals[name])]
            lines.append(line + [""] * (len(lines[0]) - len(line)))
        return lines

    def __repr__(self) -> str:
        return aligned(self.rows(), self.notes)


def value_of_information(
    problem: Problem,
    distribution: Any,
    samples: int | None = None,
    *,
    confidence: float = 0.95,
    seed: Seed = 0,
    known: Mapping[str, Any] | None = None,
    method: str | Method = "auto",
    tolerance: float = 1e-6,
    n_jobs: int | None = 1,
    progress: Reporter | None = None,
) -> ValueOfInformation:
    """Compare planning for the mean scenario, planning for all, and knowing the outcome in advance.

    The last is solved in batches of scenarios. With integers or cones, each distinct scenario takes a solve
    of its own.

    Args:
        problem: A two-stage model, without chance constraints.
        distribution: Anything that `as_distribution` takes. A table without weights is a sample, and is used
            whole. If a sampling function has no `mean`, that is estimated from up to 100,000 further draws.
        samples: A distribution of at most so many scenarios (by default 100,000) is listed. From any other,
            so many are drawn (by default 2,000).
        confidence: Of a sample's intervals, from 0.5 to below 1.
        seed: For the draws and the folds.
        known: As in `solve`.
        method: As in `solve`, but it must prove its optimum.
        tolerance: As in `solve`.
        n_jobs: As in `solve`.
        progress: As in `solve`.

    Returns:
        The four objectives, the value of the stochastic solution and that of perfect information.

    Raises:
        InputError: The distribution has no mean, or the method proved no optimum.
        ModelError: The model has a chance constraint.
        InfeasibleError: No decision meets every scenario.

    Examples:
        >>> from leopt.examples import bakery
        >>> days = leopt.Scenarios([[90, 50, 40], [120, 60, 50]], weights=[0.5, 0.5])
        >>> value = leopt.value_of_information(bakery.problem, days)
        >>> round(value.vss, 1), round(value.evpi, 1)
        (24.5, 13.0)
    """
    problem = arguments.bound_problem(problem, known)
    distribution = as_distribution(distribution)
    problem.refuse_chance("value_of_information", "it solves scenarios alone, which leaves none to waive.")
    problem.refuse_limits("value_of_information", "it solves scenarios alone, and a limit spans them all.")
    confidence = checked_confidence(confidence)
    rng = generator(seed)
    samples = None if samples is None else whole_number("samples", samples, 2)
    listed = whole(distribution, samples or _MAX_LISTED)
    table = listed or distribution.sample(samples or _SAMPLES, rng)
    is_whole = listed is not None
    options = {"method": method, "tolerance": tolerance}
    plans = _Plans(problem, table, options, n_jobs, progress)

    mean = plans.weights @ plans.outcomes if is_whole else _mean(problem, distribution, rng)
    mean_plan, promise = plans.mean_value_optimum(mean)
    rare = Rare() if is_whole else _rare(problem, distribution, mean_plan, len(table))
    error_model = rare.error_model(len(table))
    if error_model.strata:
        table = Stream(distribution, "independent", rng).take(len(table), error_model.strata)
        plans = _Plans(problem, table, options, n_jobs, progress)
    decision, _ = plans.optimum(table, "Planning for the uncertainty")
    settings = Settings(n_jobs=thread_count(n_jobs), progress=progress)
    foresight = foresight_values(problem, plans.outcomes, settings)
    fitted = _series(problem, plans.score(mean_plan), plans.score(decision), foresight)
    values = {name: plans.mean(name, series) for name, series in fitted.items()}

    held_out = {}
    intervals = {}
    if not table.exact and len(plans.weights) > 1:
        scored = _series(
            problem, *plans.held_out(None if is_whole else fitted["mean_value_result"], rng), foresight
        )
        for name in fitted if mean_plan is not None else ("stochastic", "wait_and_see", "evpi"):
            held_out[name] = plans.mean(None, scored[name])
            intervals[name] = plans.interval(name, [fitted[name], scored[name]], confidence, error_model)
    estimated = [] if is_whole or distribution.has_mean else ["The mean scenario was estimated from draws."]
    return ValueOfInformation(
        mean_value=promise,
        **values,
        decision=decision,
        mean_value_decision=mean_plan,
        scenarios=len(table),
        exact=table.exact,
        maximize=problem.maximize,
        confidence=confidence,
        held_out=held_out,
        intervals=intervals,
        known=arguments.plain_known(problem),
        notes=(*problem.notes, *plans.notes(promise, fitted, held_out, is_whole), *estimated),
    )


def _mean(problem: Problem, distribution: Distribution, rng: np.random.Generator) -> Floats:
    # Only a sampling function's mean is unknown. For any other, having none is an error.
    if distribution.has_mean or distribution.has_uniform_map:
        return distribution.as_sample(distribution.mean[None]).arranged(problem.uncertain)[0]
    count = min(_DRAWS_FOR_MEAN, MAX_VALUES // 10 // distribution.dimension)
    return problem.outcomes(distribution.sample(count, rng)).mean(axis=0)


def _rare(problem: Problem, distribution: Distribution, mean_plan: Decision | None, size: int) -> Rare:
    """The plan for the average is the most exposed to the tails."""
    if mean_plan is None:
        return Rare(affordable_rows(distribution, size))
    objective = objective_of(problem, mean_plan.vector)
    return rare_outcomes(problem, distribution, objective, size, np.random.default_rng(0), optimizing=True)


def _series(problem: Problem, average: Floats, stochastic: Floats, foresight: Floats) -> dict[str, Floats]:
    """Each value scenario by scenario. Differences within a scenario give narrower intervals."""
    with np.errstate(invalid="ignore"):
        return {
            "mean_value_result": average,
            "stochastic": stochastic,
            "wait_and_see": foresight,
            "vss": problem.sign * (average - stochastic),
            "evpi": problem.sign * (stochastic - foresight),
        }


class _Plans:
    """Plans for, and scores on, the scenarios of positive weight in `table`."""

    def __init__(
        self,
        problem: Problem,
        table: Scenarios,
        options: Mapping[str, Any],
        n_jobs: int | None,
        progress: Reporter | None,
    ) -> None:
        self._problem = problem
        self._options = options
        self._n_jobs = n_jobs
        self._progress = progress
        possible = table.weights > 0
        self.outcomes = problem.outcomes(table)[possible]
        self.weights = table.weights[possible]

    def optimum(self, table: Scenarios, task: str, **changes: Any) -> tuple[Decision, float]:
        if self._progress:
            self._progress(Progress(task, 0))
        solution = solve(self._problem, table, n_jobs=self._n_jobs, **{**self._options, **changes})
        if solution.status == "interrupted":
            raise Stopped
        if solution.status != "optimal" or solution.decision is None:
            raise InputError(f"These values need a proved optimum, which {solution.method!r} did not give.")
        return solution.decision, solution.objective

    def mean_value_optimum(self, mean: Floats) -> tuple[Decision | None, float]:
        # Rounding can carry the mean of values at a declared limit just past it.
        table = Scenarios([np.clip(mean, *(self._problem.support or (-math.inf, math.inf)))])
        try:
            return self.optimum(table, "Planning for the average", method="auto")
        except (InfeasibleError, UnboundedError) as error:
            return None, self._problem.sign * (math.inf if isinstance(error, InfeasibleError) else -math.inf)

    def score(self, decision: Decision | None, rows: Any = slice(None)) -> Floats:
        if decision is None:
            return np.full(len(self.weights[rows]), math.nan)
        return evaluate(self._problem, decision, Scenarios(self.outcomes[rows]), n_jobs=self._n_jobs).values

    def held_out(self, average: Floats | None, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Both plans' values by cross-validation. `average` is given if its plan never saw these rows."""
        count = len(self.weights)
        fold = rng.permutation(count) % _FOLDS
        refitted, stochastic = np.empty((2, count))
        for k in range(min(_FOLDS, count)):
            rest = Scenarios(self.outcomes[fold != k], self.weights[fold != k])
            rows = fold == k
            try:
                stochastic[rows] = self.score(self.optimum(rest, f"Cross-validating, fold {k + 1}")[0], rows)
            except UnboundedError:  # a part of the scenarios may fail to hold the decision back
                stochastic[rows] = self._problem.sign * math.inf
            if average is None:
                refitted[rows] = self.score(self.mean_value_optimum(rest.mean)[0], rows)
        return refitted if average is None else average, stochastic

    def mean(self, name: str | None, series: Floats) -> float:
        with np.errstate(invalid="ignore"):
            return _possible(name, float(self.weights @ series))

    def interval(
        self, name: str, estimates: list[Floats], confidence: float, error_model: ErrorModel
    ) -> tuple[float, float]:
        """Fitted rows flatter a plan, and held-out rows score one short of optimal. This spans both."""
        limits: list[float] = []
        for series in estimates:
            if math.isnan(self.mean(None, series)):
                limits += [-math.inf, math.inf]
            else:
                sample = Evaluation(
                    values=series,
                    weights=self.weights,
                    feasible=np.isfinite(series),
                    exact=False,
                    confidence=confidence,
                    dependence=error_model,
                )
                limits += sample.interval
        return _possible(name, min(limits)), _possible(name, max(limits))

    def notes(
        self, promise: float, fitted: Mapping[str, Floats], held_out: Mapping[str, float], is_whole: bool
    ) -> list[str]:
        notes = []
        if math.isinf(promise):
            fault = "infeasible" if self._problem.sign * promise > 0 else "unbounded"
            notes.append(f"The mean scenario is {fault}, so there is no plan for the average, and no VSS.")
        if share := self.weights @ np.isinf(fitted["mean_value_result"]):
            notes.append(
                f"The plan for the average has no feasible recourse with probability {share:.3g}, so VSS is "
                "infinite. For a finite one, let the model pay a price for the shortfall."
            )
        if share := self.weights @ np.isinf(fitted["wait_and_see"]):
            notes.append(
                f"With probability {share:.3g}, knowing the outcome makes the objective unbounded, so EVPI "
                "is infinite."
            )
        if held_out:
            advice = " If the rows are the whole distribution, give them weights." if is_whole else ""
            notes.append(
                f"These {len(self.weights):,} scenarios are a sample, and flatter the plan made for them: "
                "VSS tends high and EVPI low. Held out, plans are scored on rows they did not see." + advice
            )
            if math.isinf(held_out["stochastic"]):
                notes.append(
                    "A plan for the uncertainty failed on rows it did not see. This one may fail too."
                )
        return notes


def _possible(name: str | None, value: float) -> float:
    """A true gain is never negative. Rounding, or an interval's end, can be."""
    return 0.0 if name in ("vss", "evpi") and value <= 0 else value
