"""`compare` for a `Multistage`: each candidate plays through the held-out periods, with its own state."""

from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from leopt.core import InputError, Integers, Reporter
from leopt.data.columns import named_columns
from leopt.data.history import History
from leopt.forecast.auto.forecaster import AutoForecast
from leopt.forecast.empirical import Empirical
from leopt.forecast.fan import Fan
from leopt.forecast.point_forecast import PointForecast
from leopt.prescribe.deciding import check_planner, error_context
from leopt.prescribe.prescriber import Prescriber
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.selection.backtest.agenda import Agenda
from leopt.selection.backtest.lineup import Lineup, is_history_alone
from leopt.selection.backtest.policy import Policy
from leopt.selection.compare.candidates import AUTO
from leopt.selection.compare.final_test import FinalTest, scored
from leopt.selection.compare.plays import Match, Plays
from leopt.selection.compare.scoring import fitted
from leopt.selection.compare.splits import Split, check_gap, hold_out
from leopt.selection.compare.standings import Standings
from leopt.selection.compare.study import Study

LEFTOVER_NOTE = (
    "leftover is what a candidate's final state is worth above its first, for each period played. To rule "
    "another out, a lead must hold both with it and without."
)


class Terms(NamedTuple):
    """Arguments of `compare`."""

    cv: Any
    gap: int
    test: Any
    horizon: int | None
    origin: Any
    seed: int


def compare_policies(
    plain: Prescriber,
    given: dict[Any, Any],
    current: Any,
    history: History,
    terms: Terms,
    confidence: float,
    margin: float,
    progress: Reporter,
) -> Study:
    """`plain` has the model and the shared settings, and takes the periods as independent."""
    check_planner(plain)
    candidates = given or _defaults(terms.seed)
    lineup = Lineup(plain, history, terms.horizon, terms.gap, None)
    policies = {}
    for name, candidate in candidates.items():
        with error_context(f"The candidate {name!r}"):
            policies[name] = lineup.own if is_history_alone(candidate) else lineup.add(candidate, "It")
    with error_context("The current policy"):
        today = None if current is None else lineup.add(current, "current")
    agenda = lineup.referee
    assert isinstance(agenda, Agenda)
    data = replace(agenda.timeline.history, is_ordered=True)
    units, split = _split(data, terms)
    steps = lineup.steps(int(split.folds[0].held_out[0]), terms.origin, is_chosen=False)
    final_steps = [step for step in steps if step.decision >= _test_start(data, terms)]
    steps = [step for step in steps if step.decision <= split.folds[-1].held_out[-1]]
    if not steps or (terms.test is not None and not final_steps):
        raise InputError(
            "The table's known data end too soon for a plan from the held-out periods.",
            hint="Hold out more, or shorten the horizon.",
        )

    starts = {int(fold.held_out[0]) for fold in split.folds}
    match = Match(agenda, steps, {step for step in steps if step.decision in starts}, plain.infeasible_cost)
    with Workers(plain.n_jobs, plain.client) as workers:
        found = Plays(
            match, candidates, policies, lineup.own, today, split.folds, not given, workers, progress
        )
    standings = Standings(agenda.problem, found, data, plain, confidence, margin)
    notes = [*split.notes, *agenda.timeline.notes(), *agenda.notes(), *standings.notes()]
    leftover = found.leftover()
    if leftover is not None:
        standings.allow_for(leftover["leftover"].to_numpy())
        notes.append(LEFTOVER_NOTE)

    best = standings.best
    final = None
    if final_steps:
        last = Match(agenda, final_steps, {final_steps[0]}, plain.infeasible_cost)
        with error_context("The final test"):
            periods = last.play(policies[best], found.plays[best][-1].closing, RunContext())
        own = last.attempt(periods)
        test = FinalTest(data, last.units)
        final = scored(agenda.problem, test, own, standings.evidence, confidence)
    return standings.study(
        leftover,
        current,
        found.settlements(best),
        final=final,
        planner=_winner(candidates[best], policies[best], plain, history, data.take(units)),
        selection="paired",
        split=split.described(terms.gap),
        unit="period",
        notes=tuple(notes),
        seed=int(terms.seed),
    )


def _defaults(seed: int) -> dict[str, Any]:
    return {
        "history": Empirical(),
        "point": PointForecast(seed=seed),
        "two-stage": Fan(seed=seed),
        AUTO: AutoForecast(seed=seed),
    }


def _test_start(data: History, terms: Terms) -> int:
    if terms.test is None:
        return len(data)
    if not isinstance(terms.test, Real):
        raise InputError("With a Multistage, test must be a share of the periods, since the state runs on.")
    return int(hold_out(data, np.arange(len(data)), float(terms.test), 0, "test").held_out[0])


def _split(data: History, terms: Terms) -> tuple[Integers, Split]:
    """The periods for the selection, and their folds."""
    check_gap(data, terms.cv, terms.gap)
    units = np.arange(_test_start(data, terms))
    split = Split(data, units, terms.cv, terms.gap, terms.seed, spans_periods=True)
    held_out = np.concatenate([fold.held_out for fold in split.folds])
    learns_the_past = all(np.array_equal(train, units[: own[0] - terms.gap]) for train, own in split.folds)
    if (np.diff(held_out) != 1).any() or not learns_the_past:
        raise InputError(
            "A state runs from each period to the next, so the folds must follow each other, and each must "
            "learn from all the periods before it.",
            hint="Give cv as a number of folds, or as a share to hold out.",
        )
    return units, split


def _winner(candidate: Any, policy: Policy, plain: Prescriber, history: History, seen: History) -> Any:
    """Fitted to the periods of `seen`, and ready for the next."""
    if hasattr(candidate, "distribution"):
        candidate = copy(plain).set_params(forecaster=candidate)
    if not hasattr(candidate, "fit"):
        return candidate
    count = len(seen)
    if not isinstance(candidate, Prescriber):
        return fitted(candidate, seen, np.arange(count))
    past = replace(history.in_time_order(), known={}, varying=()).periods(0, count)
    names = candidate.problem.parameters.by_name
    known = {name: value for name, value in history.standing_known.items() if name in names}
    known = dict(candidate.known or {}) | known
    winner = copy(candidate)
    if model := policy.model_after(count - 1):  # which holds all the known data but the table's
        winner.problem = model
        known = {name: value for name, value in known.items() if named_columns(value)}
    return winner.set_params(known=known or None).fit(past)
