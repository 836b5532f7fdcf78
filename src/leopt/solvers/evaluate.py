"""What a given decision achieves in each scenario."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import (
    Booleans,
    Decision,
    Evaluation,
    Floats,
    InfeasibleError,
    Problem,
    Progress,
    Reporter,
    Risk,
    Scenarios,
    Seed,
    listing,
)
from leopt.core.arguments import checked_confidence, number
from leopt.core.limit import Steering
from leopt.core.program import Program, first_stage
from leopt.core.risk.base import checked_risk
from leopt.runtime.context import RunContext
from leopt.runtime.threads import thread_count
from leopt.runtime.workers import Workers
from leopt.solvers import arguments
from leopt.solvers.chance.sides import Sides, without
from leopt.solvers.chance.waiving import waived_costs, waiving
from leopt.solvers.gate import diagnosis
from leopt.solvers.heavy_tails import NO_MEAN, NO_VARIANCE, SURE, extremes, has_heavy_tail
from leopt.solvers.instance import Instance, Settings, WarmStart
from leopt.solvers.limits.steering import Played, steered
from leopt.solvers.rare_outcomes import Objective
from leopt.solvers.recourse import Engine, Recourse, kernel_pays
from leopt.solvers.scaling.units import Scaling
from leopt.solvers.scenario_blocks import Blocks, Draw

# The default tolerances of Gurobi and CPLEX, which are absolute and in the user's units.
_HAIR = 1e-6
_NEARLY_WHOLE = 1e-5
_MAX_HAIR = 1e-3  # in scaled units, where quantities are mostly 16 or more

STRATIFIED = "Rare outcomes matter here, so they were drawn on purpose. The scenarios differ in weight."


def evaluate(
    problem: Problem,
    decision: Any,
    distribution: Any,
    *,
    samples: int | None = None,
    seed: Seed = None,
    risk: Risk | None = None,
    known: Mapping[str, Any] | None = None,
    confidence: float = 0.95,
    infeasible_cost: float | None = None,
    n_jobs: int | None = 1,
    client: Any = None,
    progress: Reporter | None = None,
) -> Evaluation:
    """Fix the first stage at `decision`, and solve the second stage of every scenario.

    A scenario with no feasible second stage is counted, and never dropped. A chance constraint is met
    wherever it can be, and the result's `violations` count the other scenarios.

    Under a `Limit`, the second stages are chosen together, to meet it on these scenarios at the least cost.
    If none can, they come as near as they can, and the result's `limits` show that it is not met.

    Scenarios are drawn, listed and solved a block at a time, so memory beyond the result stays constant. Only
    `ChiSquare` and `Wasserstein` hold all scenarios at once.

    Args:
        problem: A two-stage model.
        decision: A `Decision`, a mapping by variable or by entry, a Series, a one-row DataFrame or an array.
            A `Solution` or plan brings its known data, unless `known` replaces them, but no `risk`. Another
            solver's rounding is accepted: 1e-6 beyond a limit, unless the model's quantities are themselves
            that small, and 1e-5 from a whole number.
        distribution: Scenarios, or a finite distribution. With `samples`, any distribution.
        samples: Draw this many scenarios in place of listing them. Rare outcomes that matter get further
            draws, the result's `weights` then differ, and a note says so.
        seed: For those draws.
        risk: The measure that the result's `objective` takes of the values. By default their mean.
        known: Values of the problem's known parameters, by name.
        confidence: Of the result's intervals.
        infeasible_cost: The loss in an infeasible scenario. By default it is infinite.
        n_jobs: Cores, or -1 for all.
        client: A Dask client, to run the blocks on.
        progress: Called with a `Progress` after each block.

    Returns:
        The objective in each scenario, of shape `(n,)`, with its mean and interval.

    Raises:
        InputError: The decision or the scenarios do not fit the model.
        InfeasibleError: The decision breaks a first-stage constraint.
        UnboundedError: A scenario's second stage improves without limit.

    Examples:
        >>> from leopt.examples import bakery
        >>> days = [[90, 50, 40], [120, 60, 50]]
        >>> leopt.evaluate(bakery.problem, {"bake": [100, 60, 40]}, days).values.round().tolist()
        [431.0, 486.0]
    """
    problem = arguments.bound_problem(problem, known, decision)
    risk = checked_risk(risk)
    x = Decision.parse(problem.decisions, decision, problem.uncertain).vector
    blocks = Blocks(problem, distribution, samples, seed, objective_of(problem, x, infeasible_cost))
    count = blocks.count
    job = partial(_in_block, problem, x, blocks.source, confidence, infeasible_cost)
    values = np.empty(count)
    feasible = np.empty(count, bool)
    done = 0
    violated = np.empty((count, len(problem.chance)), bool)
    readings = blank_readings(problem, count)

    def report(within: int) -> None:
        if progress:
            progress(Progress("Evaluating", done + within, count))

    with Workers(n_jobs, client) as workers:
        for part in workers.map(job, blocks, len(blocks), lambda step: report(step.done)):
            rows = slice(done, done + len(part.values))
            done = rows.stop
            values[rows] = part.values
            feasible[rows] = part.feasible
            violated[rows] = part.violated
            readings[rows] = part.readings
            report(0)
    result = replace(part, values=values, weights=blocks.weights, feasible=feasible, violated=violated)
    result = replace(result, readings=readings)
    if feasible.any() and not all(replace(result, exact=True).limits.met().values()):
        from leopt.solvers.limits.joint import jointly  # its methods use this module

        result = jointly(result, problem, x, blocks.listed(), risk, Settings(n_jobs=thread_count(n_jobs)))
    if not result.exact:
        result = replace(
            result, dependence=blocks.error_model, notes=(*result.notes, *_notes(values, blocks))
        )
    outcomes = problem.outcomes(blocks.listed()) if risk and risk.is_ambiguity else None
    return result.under(risk, problem.maximize, outcomes)


def _notes(values: Floats, blocks: Blocks) -> Iterator[str]:
    strata, beyond_reach = blocks.error_model
    were_tails_tried = blocks.source is not None and blocks.source.has_known_tails
    count = len(values)
    if strata:
        yield STRATIFIED
    if beyond_reach == math.inf:
        yield NO_MEAN
    elif not were_tails_tried and count >= SURE and has_heavy_tail([extremes(values, strata)], count):
        yield NO_VARIANCE


def _in_block(
    problem: Problem,
    x: Floats,
    source: Any,
    confidence: float,
    infeasible_cost: float | None,
    block: Scenarios | Draw,
    context: RunContext,
) -> Iterator[Evaluation]:
    table = block.of(source) if isinstance(block, Draw) else block
    yield evaluate_each(
        problem,
        x[None],
        problem.outcomes(table),
        table=table,
        confidence=confidence,
        infeasible_cost=infeasible_cost,
        n_jobs=context.n_jobs,
        progress=context.progress,
    )


def evaluate_each(
    problem: Problem,
    decisions: Floats,
    outcomes: Floats,
    *,
    table: Scenarios | None = None,
    risk: Risk | None = None,
    confidence: float = 0.95,
    infeasible_cost: float | None = None,
    n_jobs: int | None = 1,
    progress: Reporter | None = None,
    warm_start: WarmStart | None = None,
    deadline: float = math.inf,
    steering: Steering | None = None,
) -> Evaluation:
    """Score row `i` of `decisions`, or its only row, against row `i` of the `(n, k)` array `outcomes`.

    `table` gives the rows' names and weights. Without it they are a sample. `warm_start` lets a solve of the
    same outcomes start from the first decision and its bases. Past the `deadline` it raises TimeoutError.
    Each row serves the problem's limits on its own, by `steering`.
    """
    risk = checked_risk(risk)
    confidence = checked_confidence(confidence, only_describes=True)
    loss = math.inf if infeasible_cost is None else number("infeasible_cost", infeasible_cost, -math.inf)
    instance = Instance.prepare(problem, outcomes, np.broadcast_to(1 / len(outcomes), len(outcomes)), table)
    settings = Settings(
        n_jobs=thread_count(n_jobs), progress=progress, warm_start=warm_start, deadline=deadline
    )
    x = completed(instance, decisions)
    readings = blank_readings(problem, len(outcomes))
    if instance.limits:
        played = steered(without(instance, problem.chance), x, steering, settings)
        costs = total_costs(instance, x, played)
        readings = instance.limits.readings(outcomes, x, played.points)
        broken = [Sides.of(instance.problem, group).violated(outcomes, x) for group in problem.chance]
        violated = np.array(broken, bool).reshape(-1, len(outcomes)).T
    else:
        costs, violated = decision_costs(instance, x, settings)
    if warm_start:
        warm_start.start = x[0] * instance.scaling.columns[: x.shape[1]]
    weights = table.weights if table else instance.weights
    unbounded = np.flatnonzero((costs == -math.inf) & (weights > 0))
    if unbounded.size:
        raise diagnosis.unbounded_recourse(waiving(instance, violated[unbounded[0]]), int(unbounded[0]))
    feasible = costs < math.inf
    values = problem.sign * np.where(feasible, instance.scaling.cost * costs, loss) + 0.0
    result = Evaluation(
        values=values,
        weights=weights,
        feasible=feasible,
        exact=bool(table and table.exact),
        confidence=confidence,
        known=arguments.plain_known(problem),
        notes=problem.notes,
        chance=problem.chance,
        violated=violated,
        limited=problem.limits,
        readings=readings,
    )
    return result.under(risk, problem.maximize, outcomes)


def blank_readings(problem: Problem, count: int) -> Floats:
    return np.full((count, 2, sum(limit.block.size for limit in problem.limits)), math.nan)


def objective_of(
    problem: Problem, x: Floats, infeasible_cost: float | None = None, deadline: float = math.inf
) -> Objective:
    """The values of one decision, as a function of the outcomes. Where one has no optimum, it is infinite."""
    loss = math.inf if infeasible_cost is None else number("infeasible_cost", infeasible_cost, -math.inf)

    def values(outcomes: Floats) -> Floats:
        instance = Instance.prepare(problem, outcomes, np.full(len(outcomes), 1 / len(outcomes)), None)
        costs, _ = decision_costs(instance, completed(instance, x[None]), Settings(deadline=deadline))
        return problem.sign * np.where(costs < math.inf, instance.scaling.cost * costs, loss)

    return values


def first_costs(problem: Problem, outcomes: Floats, x: Floats) -> Floats:
    """Each outcome's cost without its second stage. `x` has a row for each, or one for all."""
    cost = problem.first.cost
    uncertain = (outcomes[:, cost.entry] * x[:, cost.slot]) @ cost.coefficient
    return x @ cost.base + uncertain + problem.offset.at(outcomes)[:, 0]


def total_costs(instance: Instance, x: Floats, played: Played) -> Floats:
    """Of each scenario, with these second stages. It may be infinite."""
    cost = instance.problem.second.cost
    later = played.points @ cost.base
    later += (instance.outcomes[:, cost.entry] * played.points[:, cost.slot]) @ cost.coefficient
    return np.where(
        played.endless == 0, first_costs(instance.problem, instance.outcomes, x) + later, played.endless
    )


def decision_costs(instance: Instance, x: Floats, settings: Settings) -> tuple[Floats, Booleans]:
    """As `scenario_costs`, with the chance constraints that each scenario breaks: shape `(n, groups)`."""
    if not instance.problem.chance:
        return scenario_costs(instance, x, settings), np.zeros((len(instance), 0), bool)
    settings = replace(settings, warm_start=None)
    return waived_costs(instance, x, lambda part, own: scenario_costs(part, own, settings))


def recourse_of(instance: Instance, settings: Settings) -> Recourse:
    """For one pass over the scenarios."""
    use_kernel = kernel_pays(2 * instance.size // 5)  # HiGHS takes less time to evaluate than to solve
    engine: Engine = "kernel" if use_kernel else "highs"
    return Recourse(
        instance.problem, instance.outcomes, engine, settings.warm_start, deadline=settings.deadline
    )


def scenario_costs(instance: Instance, x: Floats, settings: Settings) -> Floats:
    """Each scenario's total scaled cost, which may be infinite. `x` has a row for each, or one for all."""
    costs = np.empty(len(instance))
    for block, answers in recourse_of(instance, settings).sweep(x, settings):
        first = first_costs(instance.problem, instance.outcomes[block], x if len(x) == 1 else x[block])
        costs[block] = first + answers.costs()
        settings.report(Progress("Evaluating", block.stop, len(instance)))
    return costs


def completed(instance: Instance, decisions: Floats) -> Floats:
    """The scaled first stage of each decision, checked, with its auxiliary variables at their best."""
    problem = instance.problem
    given = decisions.shape[1]
    first = first_stage(problem, instance.outcomes[0])
    lenient = _with_a_hair(first, instance.scaling)
    names = problem.first.variables.names
    x = np.zeros((len(decisions), len(first.cost)))
    x[:, :given] = decisions / instance.scaling.columns[:given]
    _, distinct, copy_of = np.unique(x, axis=0, return_index=True, return_inverse=True)
    for i in distinct:
        whole = np.where(first.integer, x[i].round(), x[i])
        outside = lenient.broken(whole)[1][:given]
        broken = [f"the bounds of {names[j]}" for j in np.flatnonzero(outside)]
        broken += [
            f"the integrality of {names[j]}" for j in np.flatnonzero(abs(x[i] - whole) > _NEARLY_WHOLE)
        ]
        whole = whole if outside.any() else np.clip(whole, first.lower, first.upper)
        if given == len(first.cost):
            broken += [problem.first.constraints.names[r] for r in np.flatnonzero(lenient.broken(whole)[0])]
        elif not broken:
            programs = [one.fixing(slice(given), whole[:given]) for one in (first, lenient)]
            optima = (solve_program(program).finished().z for program in programs)
            best = next((z for z in optima if z is not None), None)
            broken = diagnosis.first_stage_conflict(problem, programs[0]) if best is None else []
            whole = whole if best is None else best
        if broken:
            decision = problem.decisions.describe(decisions[i])
            raise InfeasibleError(f"The decision ({decision}) breaks {listing(broken)}.", broken)
        x[i] = whole
    return x[distinct][copy_of.ravel()]


def _with_a_hair(first: Program, scaling: Scaling) -> Program:
    """Widened by what another solver's answer may miss, unless that is much beside the model's quantities."""
    rows = np.minimum(_HAIR * scaling.rows[: len(first.row_lower)], _MAX_HAIR)
    rows[first.conic_rows] = 0.0
    bounds = np.minimum(_HAIR / scaling.columns[: len(first.cost)], _MAX_HAIR)
    return replace(
        first,
        lower=first.lower - bounds,
        upper=first.upper + bounds,
        row_lower=first.row_lower - rows,
        row_upper=first.row_upper + rows,
    )
