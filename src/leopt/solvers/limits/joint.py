"""A fixed decision's second stages, chosen together so that they meet the limits at the least cost."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, Booleans, Evaluation, Floats, Problem, Risk, Scenarios, SolverError
from leopt.core.limit import spans
from leopt.core.program import FEASIBILITY, leeway
from leopt.solvers.auto import Auto
from leopt.solvers.chance.sides import without
from leopt.solvers.evaluate import completed, total_costs
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.limits.priced import Priced, Request
from leopt.solvers.limits.reach import least_excess
from leopt.solvers.limits.rows import plus
from leopt.solvers.limits.steering import Played, engine_for, tie_break

_TAIL_SHARE = 1 - 1e-4  # the rest goes to the mean, so that scenarios outside the tail still mind their cost
_CHOSEN_TOGETHER = (
    "The cheapest second stages would miss a limit. So they were chosen together, with these scenarios in "
    "view, to meet it or to come as near as they can."
)


def jointly(
    cheapest: Evaluation,
    problem: Problem,
    decision: Floats,
    table: Scenarios,
    risk: Risk | None,
    settings: Settings,
) -> Evaluation:
    """In place of an evaluation whose second stages are each the `cheapest`, and miss a limit."""
    assert cheapest.readings is not None
    weights = cheapest.weights * cheapest.feasible
    instance = Instance.prepare(problem, problem.outcomes(table), weights / weights.sum(), table)
    instance = without(instance, problem.chance)
    rows = instance.limits
    assert rows is not None
    x = completed(instance, decision[None])
    is_missed = ~np.concatenate([np.ravel(one.met) for one in replace(cheapest, exact=True).limits])
    if not _can_improve(instance, x, cheapest.readings[instance.rows, 0] / rows.unit, is_missed, settings):
        return cheapest
    if risk and not (risk.is_ambiguity or risk.is_neutral or risk.mean_share):
        risk = risk.blended(_TAIL_SHARE)
    points, prices = _optimum(_held(instance.under(risk), x[0]), settings)
    played = Played(points, np.zeros(len(instance)))
    values = cheapest.values.copy()
    values[instance.rows] = problem.sign * instance.scaling.cost * total_costs(instance, x, played)
    readings = cheapest.readings.copy()
    readings[instance.rows] = rows.readings(instance.outcomes, x, played.points)
    # Another sample would take more or less to meet the limits, which the objective's interval must count.
    charges = np.zeros(len(values))
    for limit, span in spans(rows.limits):
        influence = limit.influence(readings[instance.rows, 0, span], instance.weights)
        charges[instance.rows] += problem.sign * limit.sign * influence @ prices[span]
    notes = *cheapest.notes, _CHOSEN_TOGETHER
    return replace(cheapest, values=values, readings=readings, charges=charges, notes=notes)


def _can_improve(instance: Instance, x: Floats, values: Floats, missed: Booleans, settings: Settings) -> bool:
    """Whether any second stage could lower the total of the `missed` entries below that in `values`."""
    priced = Priced(instance, engine_for(instance, settings))
    if not missed[priced.pair_entry].any():
        return False
    points, endless = priced.points(
        Request(x, np.zeros(priced.parts.count), missed[priced.pair_entry].astype(float)), settings
    )
    gain = (values - priced.rows.values(instance.outcomes, x, points)) @ missed
    return bool(endless.any() or (gain > FEASIBILITY * leeway(abs(values) @ missed)).any())


def _held(instance: Instance, x: Floats) -> Instance:
    """Without the first stage's rows, which the decision may meet less exactly than a solver asks."""
    problem = instance.problem
    free = np.full(len(problem.first.row_lower), np.inf)
    first = replace(
        problem.first,
        lower=Affine(x),
        upper=Affine(x),
        integer=np.zeros(len(x), bool),
        row_lower=Affine(-free),
        row_upper=Affine(free),
        cones=(),
    )
    cost = problem.second.cost
    second = replace(problem.second, cost=plus(cost, tie_break(instance, len(cost))))
    return replace(instance, problem=replace(problem, first=first, second=second))


def _optimum(instance: Instance, settings: Settings) -> tuple[Floats, Floats]:
    """The second stages, and the limits' prices. Levels that are out of reach are neared, and have none."""
    rows = instance.limits
    assert rows is not None
    try:
        result = Auto().run(instance, settings)
    except NoOptimumError:
        level = rows.level + least_excess(instance, settings) + FEASIBILITY
        result = replace(
            Auto().run(replace(instance, limits=replace(rows, level=level)), settings), prices=None
        )
    if result.status == "interrupted":
        raise KeyboardInterrupt
    if result.responses is None:
        raise SolverError("No method found second stages that serve the limits.")
    points = np.vstack([points for _, points in result.responses(settings)])
    return points, np.zeros(len(rows)) if result.prices is None else result.prices
