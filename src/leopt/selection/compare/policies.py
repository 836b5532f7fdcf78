"""`compare` for a `Multistage`: each candidate plays through the held-out periods, with its own state."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Layout, LeoptError, Progress, Reporter, Scenarios
from leopt.core.decision import Values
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
from leopt.selection.backtest.lineup import Lineup, shared_prices
from leopt.selection.backtest.player import Player, Run
from leopt.selection.backtest.policy import Policy
from leopt.selection.backtest.replay import Replay
from leopt.selection.backtest.result import Period, decisions_of, remarks
from leopt.selection.backtest.state import own_rules
from leopt.selection.backtest.timeline import Step
from leopt.selection.compare.candidates import AUTO
from leopt.selection.compare.cross_validation import Scores
from leopt.selection.compare.final_test import FinalTest, scored
from leopt.selection.compare.scoring import Attempt, fitted
from leopt.selection.compare.splits import Fold, Split, check_gap, hold_out
from leopt.selection.compare.standings import Standings
from leopt.selection.compare.study import Study
from leopt.solvers.solve import solve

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
            policies[name] = lineup.own if _is_plain(candidate) else lineup.add(candidate)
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
    match = _Match(agenda, steps, {step for step in steps if step.decision in starts}, plain.infeasible_cost)
    with Workers(plain.n_jobs, plain.client) as workers:
        found = _Plays(match, candidates, policies, lineup.own, split.folds, not given, workers, progress)
    standings = Standings(agenda.problem, found, data, plain, confidence, margin)
    notes = [*split.notes, *agenda.timeline.notes(), *agenda.notes(), *standings.notes()]
    leftover = found.leftover()
    if leftover is not None:
        standings.allow_for(leftover["leftover"].to_numpy())
        notes.append(LEFTOVER_NOTE)

    best = standings.best
    final = None
    if final_steps:
        last = _Match(agenda, final_steps, {final_steps[0]}, plain.infeasible_cost)
        with error_context("The final test"):
            periods = last.play(policies[best], found.plays[best][-1].closing, RunContext())
        own = last.attempt(periods)
        test = FinalTest(data, last.units)
        final = scored(
            agenda.problem, test, own.costs, own.feasible, own.violated, standings.evidence, confidence
        )
    return standings.study(
        leftover,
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


def _is_plain(candidate: Any) -> bool:
    """Whether it is the baseline without features, which is then played only once."""
    return repr(candidate) == repr(Empirical())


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


@dataclass
class _Match:
    """The periods that every policy plays, and those before which it is fitted."""

    agenda: Agenda
    steps: list[Step]
    fits: set[Step]
    infeasible_cost: float | None

    def __post_init__(self) -> None:
        timeline = self.agenda.timeline
        self.replay = Replay(timeline.history, self.steps[0].decision, self.steps[-1].decision + 1)
        self.observed = [step for step in self.steps if self.replay.outcome(step.decision) is not None]
        self.units = np.array([step.decision for step in self.observed])
        self.outcomes = np.array([self.replay.outcome(step.decision) for step in self.observed])

    def play(self, policy: Policy, start: Floats | None, context: RunContext) -> list[Period]:
        problem = self.agenda.problem
        state = {} if start is None else dict(Values(problem.state, start))
        player = Player(
            self.agenda,
            [Run(policy, self.fits, state=state)],
            self.replay,
            self.steps,
            state=own_rules(problem),
            score=None,
            fallback="hold",
            infeasible_cost=self.infeasible_cost,
        )
        return [period for (period,) in player.played(self.steps, context)]

    def run(self, task: tuple[str, Policy], context: RunContext) -> Iterator[list[Period] | LeoptError]:
        place, policy = task
        try:
            with error_context(place):
                periods = self.play(policy, None, context)
            yield periods
        except LeoptError as error:
            yield error

    def attempt(self, periods: list[Period]) -> Attempt:
        """A policy says nothing of what one period alone will cost."""
        index = self.agenda.timeline.labels[[step.period for step in self.steps]]
        notes = list(remarks(periods, index))
        periods = [period for period in periods if period.status != "unobserved"]
        unsaid = np.full(self.outcomes.shape, np.nan)
        return Attempt(
            decisions=decisions_of(periods, pd.RangeIndex(len(periods))).to_numpy(),
            costs=self.agenda.problem.sign * np.array([period.value for period in periods]),
            feasible=np.array([period.status == "feasible" for period in periods]),
            violated=np.zeros((len(periods), 0), bool),
            predicted=unsaid[:, 0],
            simulated=unsaid[:, 0],
            forecasts=unsaid,
            drawn=unsaid,
            notes=notes,
        )

    def with_foresight(self, start: Mapping[str, Floats]) -> Floats:
        """Each period's cost in the best plan for all of them, had their outcomes been known."""
        model = self.agenda.whole(self.observed, dict(start))
        policy = solve(model, [Scenarios(row[None], exact=True) for row in self.outcomes])
        if policy.status != "optimal":
            raise LeoptError("Its plan was not proved to be the best.")
        return self.agenda.problem.sign * policy.simulate(1, seed=0).costs[0]


class _Plays(Scores):
    """`plain` is the baseline without features. A candidate that fails is an error, unless `optional`."""

    def __init__(
        self,
        match: _Match,
        candidates: dict[Any, Any],
        policies: dict[Any, Policy],
        plain: Policy,
        folds: list[Fold],
        optional: bool,
        workers: Workers,
        progress: Reporter,
    ) -> None:
        self.candidates = candidates
        self.notes = []
        places = {plain: "The baseline without features"}
        places |= {policy: f"The candidate {name!r}" for name, policy in policies.items()}
        tasks = [(place, policy) for policy, place in places.items()]
        results = workers.map(match.run, tasks, len(tasks))
        played = {}
        for number, policy in enumerate(places):
            progress(Progress("Validating", number, len(tasks)))
            played[policy] = next(results)
        failed = {name: own for name in policies if isinstance(own := played[policies[name]], LeoptError)}
        if failed and (not optional or len(failed) == len(policies)):
            raise next(iter(failed.values()))
        self.notes += [f"{error} It was left out." for error in failed.values()]
        self.plays = {name: played[policy] for name, policy in policies.items() if name not in failed}
        self.attempts = {name: match.attempt(periods) for name, periods in self.plays.items()}

        agenda = match.agenda
        self.units = match.units
        self.outcomes = match.outcomes
        self.index = agenda.timeline.labels[self.units].rename("period")
        self.folds = [Fold(train, np.intersect1d(own, self.units)) for train, own in folds]
        periods = [period for period in next(iter(self.plays.values())) if period.status != "unobserved"]
        self.layout = Layout.scalars(decisions_of(periods, self.index).columns)
        known = [agenda.setting(step, {}).problem.known for step in match.observed]
        self.known = {name: _known_values(name, known) for name in known[0]}
        self.baselines = {}
        self._add_baseline("no_features", lambda: match.attempt(_raised(played[plain])).costs)
        self._add_baseline("perfect_foresight", lambda: match.with_foresight(known[0]))

    def _add_baseline(self, name: str, costs: Callable[[], Floats]) -> None:
        try:
            self.baselines[name] = costs()
        except LeoptError as error:
            self.baselines[name] = np.full(len(self.units), np.nan)
            self.notes.append(f"The gap closed is unknown, since {name} has no value. {error}")

    def leftover(self) -> pd.DataFrame | None:
        """What each candidate's final state is worth above its first, for each period."""
        prices = shared_prices(self.plays.values())
        if prices is None:
            return None
        worth = [prices @ (periods[-1].closing - periods[0].state) for periods in self.plays.values()]
        names = pd.Index(list(self.plays), object, tupleize_cols=False)
        return pd.DataFrame({"leftover": np.array(worth) / len(self.units) + 0.0}, names)


def _raised(played: list[Period] | LeoptError) -> list[Period]:
    if isinstance(played, LeoptError):
        raise played
    return played


def _known_values(name: str, known: list[Mapping[str, Floats]]) -> Any:
    """One value, or one for each period."""
    values = [np.asarray(own[name]).tolist() for own in known if name in own]
    return values[0] if all(value == values[0] for value in values) else values
