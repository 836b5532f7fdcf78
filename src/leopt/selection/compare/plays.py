"""Play every candidate through the held-out periods, and gather what each period cost."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, Layout, LeoptError, Progress, Reporter, Scenarios
from leopt.core.decision import Values
from leopt.prescribe.deciding import error_context
from leopt.prescribe.scoring import Realized
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.selection.backtest.agenda import Agenda
from leopt.selection.backtest.lineup import shared_prices
from leopt.selection.backtest.player import Player, Run
from leopt.selection.backtest.policy import Policy
from leopt.selection.backtest.replay import Replay
from leopt.selection.backtest.result import Period, decisions_of, remarks
from leopt.selection.backtest.state import own_rules
from leopt.selection.backtest.timeline import Step
from leopt.selection.compare.cross_validation import Scores
from leopt.selection.compare.scoring import Attempt
from leopt.selection.compare.splits import Fold
from leopt.selection.savings import CURRENT, HISTORY
from leopt.solvers.solve import solve


@dataclass
class Match:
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
        scores = Realized(
            self.agenda.problem.sign * np.array([period.value for period in periods]),
            np.array([period.status == "feasible" for period in periods]),
            np.zeros((len(periods), 0), bool),
            np.zeros((len(periods), 2, 0)),
        )
        decisions = decisions_of(periods, pd.RangeIndex(len(periods))).to_numpy()
        return Attempt.of_decisions(decisions, scores, self.outcomes.shape[1], notes)

    def with_foresight(self, start: Mapping[str, Floats]) -> Floats:
        """Each period's cost in the best plan for all of them, had their outcomes been known."""
        model = self.agenda.whole(self.observed, dict(start))
        policy = solve(model, [Scenarios(row[None], exact=True) for row in self.outcomes])
        if policy.status != "optimal":
            raise LeoptError("Its plan was not proved to be the best.")
        return self.agenda.problem.sign * policy.simulate(1, seed=0).costs[0]


class Plays(Scores):
    """`plain` is the baseline without features. A candidate that fails is an error, unless `optional`."""

    notes_last_fold = False

    def __init__(
        self,
        match: Match,
        candidates: dict[Any, Any],
        policies: dict[Any, Policy],
        plain: Policy,
        current: Policy | None,
        folds: list[Fold],
        optional: bool,
        workers: Workers,
        progress: Reporter,
    ) -> None:
        self.candidates = candidates
        self.notes = []
        places = {current: "The current policy"} if current else {}
        places[plain] = "The baseline without features"
        places |= {policy: f"The candidate {name!r}" for name, policy in policies.items()}
        tasks = [(place, policy) for policy, place in places.items()]
        results = workers.map(match.run, tasks, len(tasks))
        played = {}
        for number, policy in enumerate(places):
            progress(Progress("Validating", number, len(tasks)))
            played[policy] = next(results)
            if policy is current:
                self.current = match.attempt(_raised(played[policy]))
        failed = {name: own for name in policies if isinstance(own := played[policies[name]], LeoptError)}
        if failed and (not optional or len(failed) == len(policies)):
            raise next(iter(failed.values()))
        self.notes += [f"{error} It was left out." for error in failed.values()]
        self.plays = {name: played[policy] for name, policy in policies.items() if name not in failed}
        self.attempts = {name: match.attempt(periods) for name, periods in self.plays.items()}
        rivals = {HISTORY: played[plain], CURRENT: played[current] if current else None}
        self._rivals = {name: own for name, own in rivals.items() if isinstance(own, list)}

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
        if shared_prices(self.plays.values()) is None:
            return None
        names = pd.Index(list(self.plays), object, tupleize_cols=False)
        return pd.DataFrame({"leftover": list(map(self._worth, self.plays.values()))}, names)

    def settlements(self, best: Any) -> dict[str, float]:
        """What the final states would add to the saving of `best` against each rival."""
        return {name: self._worth(self.plays[best]) - self._worth(own) for name, own in self._rivals.items()}

    def _worth(self, periods: list[Period]) -> float:
        prices = shared_prices(self.plays.values())
        closing = periods[-1].closing
        if prices is None or closing is None:
            return math.nan
        return float(prices @ (closing - periods[0].state)) / len(self.units) + 0.0


def _raised(played: list[Period] | LeoptError) -> list[Period]:
    if isinstance(played, LeoptError):
        raise played
    return played


def _known_values(name: str, known: list[Mapping[str, Floats]]) -> Any:
    """One value, or one for each period."""
    values = [np.asarray(own[name]).tolist() for own in known if name in own]
    return values[0] if all(value == values[0] for value in values) else values
