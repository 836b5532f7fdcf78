"""Scoring a planner's decisions against the outcomes of held-out rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leopt.assess.statistics.dependence import Dependence
from leopt.core import Booleans, Evaluation, Floats, InfeasibleError, InputError, Reporter
from leopt.core.arguments import number
from leopt.core.limit import Steering
from leopt.data.columns import positions_by
from leopt.data.copies import occasions
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.adapter import Adapter, HeldOut
from leopt.prescribe.deciding import solve_rows
from leopt.prescribe.look_ahead import refuse_look_ahead
from leopt.prescribe.stand_ins import hidden_cells, is_scored, stand_in_notes, with_stand_ins
from leopt.solvers.evaluate import blank_readings, evaluate_each

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber


def evaluate_rows(
    planner: Prescriber, rows: History, confidence: float, progress: Reporter | None
) -> Evaluation:
    """Decide for rows that were read with their outcomes, and score each decision."""
    held_out = held_out_rows(planner.adapter_, rows)
    plan = held_out.plan
    decisions = solve_rows(planner, plan, progress)
    outcomes = planner.adapter_.outcomes(held_out, decisions)
    plan.warn_if_unproved()
    notes = [*plan.notes(), *held_out.notes]
    known, decisions = plan.programs.settled(decisions)
    result = _scored(planner, decisions, outcomes, known, confidence, notes, plan.steerings)
    if planner.adapter_.horizon > 1:  # a decision for each whole horizon, in time order
        return replace(result, dependence=Dependence.in_order(len(decisions)))
    return replace(result, dependence=Dependence(occasions(rows)[is_scored(rows)], ordered=True))


def held_out_rows(adapter: Adapter, rows: History) -> HeldOut:
    """The decisions to score among `rows`, with stand-ins in their outcomes. No forecaster sees those."""
    check_look_ahead(adapter, rows, 0)
    held_out = adapter.held_out(rows)
    scored = is_scored(rows)
    if not hidden_cells(rows)[scored].any():
        return held_out
    filled = rows.with_outcomes(with_stand_ins(adapter.history, rows))
    seen = np.broadcast_to(scored.repeat(rows.width)[:, None], rows.seen.shape)
    outcomes = adapter.held_out(replace(filled, seen=seen, at_least=None)).outcomes
    notes = [*held_out.notes, *stand_in_notes(rows)]
    return held_out._replace(outcomes=outcomes, notes=notes)


def check_look_ahead(adapter: Adapter, rows: History, gap: int) -> None:
    """Refuse to show held-out outcomes to a forecaster that follows them, if they reveal later ones."""
    history = adapter.history
    if as_forecaster(adapter.forecaster).tags.follows_outcomes and history.is_ordered and not history.horizon:
        refuse_look_ahead(history, gap)
        refuse_look_ahead(rows, gap)


def scorable(history: History, rows: History, known: KnownData) -> tuple[History, KnownData, list[str]]:
    """The decisions among `rows` of which anything is observed, their known data, and notes."""
    scored = is_scored(rows)
    every = f"{len(rows):,} {rows.unit}s"
    if not scored.any():
        raise InputError(f"None of the {every} is observed, so none can be scored.")
    notes = []
    if not scored.all():
        notes.append(f"{np.sum(~scored):,} of {every} were not observed, nor scored.")
        rows = rows.take(np.flatnonzero(scored))
        known = known.take(scored)
    if history.observed is not None and rows.observed is None:
        notes.append(
            f"The fit had observed=, but its mask does not reach these {rows.unit}s: all were scored."
        )
    return rows, known, notes


class Realized(NamedTuple):
    """What decisions brought, with a row for each outcome. The last two are as in an `Evaluation`."""

    costs: Floats
    feasible: Booleans
    violated: Booleans
    readings: Floats


def realized_costs(
    known: KnownData,
    decisions: Floats,
    outcomes: Floats,
    price: float | None,
    n_jobs: int | None = 1,
    steerings: Sequence[Steering | None] | None = None,
) -> Realized:
    """Each row's decision in its `(n, draws, k)` outcomes. `price` is the cost of an infeasible one.

    A row serves the limits by its own of `steerings`, which was set before its outcome was known.
    """
    problem = known.problem(known.group[0])
    _, draws, size = outcomes.shape
    price = None if price is None else number("infeasible_cost", price, -math.inf)
    costs = np.full(outcomes.shape[:2], math.inf if price is None else price, float)
    feasible = np.zeros(costs.shape, bool)
    violated = np.ones((*costs.shape, len(problem.chance)), bool)
    readings = blank_readings(problem, costs.size)
    readings = readings.reshape(*costs.shape, *readings.shape[1:])
    steerings = steerings or [None] * len(decisions)
    waiting = positions_by(known.group)
    while waiting:
        group, rows = waiting.pop()
        steering = steerings[rows[0]]
        if not (is_alike := np.array([steerings[row] is steering for row in rows])).all():
            waiting.append((group, rows[~is_alike]))
            rows = rows[is_alike]
        pairs = decisions[rows].repeat(draws, axis=0), outcomes[rows].reshape(len(rows) * draws, size)
        try:
            found = evaluate_each(
                known.problem(group), *pairs, infeasible_cost=price, n_jobs=n_jobs, steering=steering
            )
        except InfeasibleError:  # a decision breaks the first stage: find which
            waiting += [(group, half) for half in np.array_split(rows, 2) if len(rows) > 1]
        else:
            costs[rows] = problem.sign * found.values.reshape(-1, draws)
            feasible[rows] = found.feasible.reshape(-1, draws)
            violated[rows] = np.asarray(found.violated).reshape(violated[rows].shape)
            readings[rows] = np.asarray(found.readings).reshape(readings[rows].shape)
    return Realized(costs.ravel(), feasible.ravel(), np.concatenate(violated), np.concatenate(readings))


def _scored(
    planner: Prescriber,
    decisions: Floats,
    outcomes: Floats,
    known: KnownData,
    confidence: float,
    notes: list[str],
    steerings: Sequence[Steering | None],
) -> Evaluation:
    count = len(decisions)
    price = planner.infeasible_cost
    costs, feasible, violated, readings = realized_costs(
        known, decisions, outcomes[:, None], price, planner.n_jobs, steerings
    )
    weights = np.full(count, 1 / count)
    risk = planner.risk
    if risk and count > risk.most_held_out:
        notes.append("These rows are judged by their mean: their distances are not at hand.")
        risk = None
    result = Evaluation(
        values=planner.problem.sign * costs + 0.0,
        weights=weights,
        feasible=feasible,
        exact=False,
        confidence=confidence,
        known=known.used(),
        notes=tuple(notes),
        chance=planner.problem.chance,
        violated=violated,
        limited=planner.problem.limits,
        readings=readings,
    )
    return result.under(risk, planner.problem.maximize, outcomes)
