"""`backtest`: a policy played through history, one period at a time."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from leopt.core import InputError, Progress, Reporter
from leopt.core.arguments import check_choice, checked_confidence
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.known import Known
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.deciding import check_planner, error_context
from leopt.prescribe.prescriber import Prescriber
from leopt.runtime.workers import Workers
from leopt.selection.backtest.lineup import Lineup, shared_prices
from leopt.selection.backtest.player import Player, Run
from leopt.selection.backtest.replay import Replay, as_recorded
from leopt.selection.backtest.result import Backtest, Period, remarks
from leopt.selection.backtest.schedule import default_start, first_period, fit_steps
from leopt.selection.backtest.state import own_rules
from leopt.selection.backtest.timeline import Step
from leopt.selection.user_tables import fitted_weights


def backtest(
    planner: Prescriber,
    X: Any,
    Y: Any = None,
    *,
    baseline: Any = None,
    start: Any = None,
    state: Mapping[Any, Any] | None = None,
    score: Any = None,
    horizon: int | None = None,
    refit: int | str | None = "auto",
    window: int | None = None,
    gap: int = 0,
    origin: Any = None,
    known: Known = None,
    on_infeasible: str | Mapping[Any, Any] = "hold",
    time: Hashable = None,
    keys: Any = None,
    observed: Any = None,
    censored: Any = None,
    missing: str | None = None,
    sample_weight: Any = None,
    replay: str = "estimated",
    confidence: float = 0.95,
    progress: Reporter | None = None,
) -> Backtest:
    """From `start` on, decide each period from the earlier ones alone, and score it against its row of `Y`.

    Args:
        planner: A `Prescriber`, of which a copy is fitted. Without a state, each fit and its periods are one
            task for its `n_jobs` or `client`.
        X: Features `(n, p)`, or a `History`.
        Y: Targets `(n, k)`, unless `X` is a `History`.
        baseline: Another policy to play on the same periods: a function `policy(X, Y, X_next, known)` from
            the past, the coming rows and the known data with the state to a decision. Or an object with
            `fit(X, Y)` and `decide(X_next)`, a forecaster, or a `Prescriber`. A rule that also takes an
            `outcome` is asked again once that is seen, and may set second-stage variables.
        start: A time or a number of periods. By default it is half of them, or later if a series of a long
            table begins later.
        state: Maps a known parameter to its value in the next period: the name of a variable, a CVXPY
            expression, or a function of a mapping with the period's realized variables and parameters.
            By default it is the problem's own `state=`.
        score: With a `horizon`, the first period's share of the objective, given as a state is.
        horizon: The periods that the uncertain parameters span, by default the planner's. Only the
            first is carried out. For a `Multistage`, the periods that each plan looks ahead.
        refit: Fit every so many periods, in each new calendar unit such as `"M"`, or once if None. By
            default it is every period, but a forecaster that follows outcomes is shown each one, and is
            fitted again whenever its history has grown by a fifth. So is any for a `Multistage`.
        window: Learn from at most this many periods.
        gap: Leave out this many of the latest.
        origin: A date on which period 0 of a `Multistage` falls. It is needed where those periods differ,
            unless the history and `start` keep to whole rounds of them.
        known: Overrides the planner's, as do `time`, `keys`, `observed`, `censored` and `missing`.
        sample_weight: A weight for each row, which the fits use. By default the column of the planner's fit.
        replay: With `"estimated"`, draws stand in for the unobserved and censored cells of a period. With
            `"recorded"`, the masks only tell the fits, and periods are played on `Y` as it stands.
        on_infeasible: For an infeasible period, `"hold"` (the state), `"raise"`, or a mapping like `state`.
        confidence: The level of the result's intervals.
        progress: Receives a `Progress` after each period.
    """
    if not isinstance(planner, Prescriber):
        raise InputError(f"backtest takes a Prescriber(problem, forecaster), not a {type(planner).__name__}.")
    check_planner(planner)
    check_choice("replay", replay, ("estimated", "recorded"))
    confidence = checked_confidence(confidence, only_describes=True)
    roles = {"time": time, "keys": keys, "observed": observed, "censored": censored, "missing": missing}
    history = _history(planner, X, Y, known, sample_weight, roles)
    lineup = Lineup(planner, history, horizon, gap, window)
    referee = lineup.referee
    timeline = referee.timeline
    if lineup.is_multistage and state is not None:
        raise InputError("A Multistage has its own state, so backtest takes no state=.")
    policies = {"": lineup.own}
    if baseline is not None:
        with error_context("The baseline"):
            policies[" of the baseline"] = lineup.add(baseline)
    steps = _steps(lineup, start, origin)
    runs = [
        Run(policy=policy, fits=fit_steps(refit, timeline, steps, policy.follows_outcomes), place=place)
        for place, policy in policies.items()
    ]
    shown = referee.arranged(as_recorded(history, X, Y)) if replay == "recorded" else timeline.history
    outcomes = Replay(shown, steps[0].decision, steps[-1].decision + 1)
    state = own_rules(referee.problem) if state is None else state
    player = Player(
        referee,
        runs,
        outcomes,
        steps,
        state=state,
        score=score,
        fallback=on_infeasible,
        infeasible_cost=planner.infeasible_cost,
    )

    played: list[list[Period]] = []
    tasks = [steps] if state else _stretches(steps, runs)  # a state ties each period to the one before
    try:
        with Workers(planner.n_jobs, None if state else planner.client) as workers:
            for periods in workers.map(player.played, tasks, len(tasks)):
                played.append(periods)
                if progress:
                    progress(Progress("Backtesting", len(played), len(steps)))
    except KeyboardInterrupt:
        if not played:
            raise

    shared = [*referee.notes(), *outcomes.notes(len(played))]
    if len(played) < len(steps):
        shared.append(f"Interrupted after {len(played):,} of {len(steps):,} periods.")
    index = timeline.labels[[step.period for step in steps[: len(played)]]]
    plays = list(zip(*played, strict=True))
    prices = shared_prices(plays)
    results = []
    for periods in plays:
        notes = (*timeline.notes(), *remarks(periods, index), *shared)
        names = player.state_names
        results.append(
            Backtest.of(referee, planner.judged_risk, index, periods, names, prices, confidence, notes)
        )
    return results[0] if baseline is None else replace(results[0], baseline=results[1])


def _history(
    planner: Prescriber, X: Any, Y: Any, known: Known, weights: Any, given: dict[str, Any]
) -> History:
    """The table, read by the `given` roles, or else those of the planner's last fit or its constructor."""
    own = {name: getattr(planner, name) for name in given}
    if not isinstance(X, History):
        own = getattr(planner, "roles_", own)
        weights = fitted_weights(planner) if weights is None else weights
    roles = {name: own[name] if role is None else role for name, role in given.items()}
    history = History.of(X, Y, **roles, weights=weights, what_weights="sample_weight")
    return as_forecaster(planner.forecaster).reshaped(history.knowing(planner.known, history.known, known))


def _steps(lineup: Lineup, start: Any, origin: Any) -> list[Step]:
    timeline = lineup.referee.timeline
    labels = timeline.labels
    gap = timeline.gap
    if start is None:
        first = default_start(timeline.history, gap)
    else:
        first = first_period(start, labels, are_times=timeline.history.times is not None)
    steps = lineup.steps(first, origin, start is not None) if gap + 2 <= first < len(labels) else []
    if not steps:
        raise InputError(
            f"start={start!r} leaves {max(first - gap, 0):,} periods to learn from and "
            f"{max(timeline.stop - first, 0):,} to decide. The history runs from {label_text(labels[0])} to "
            f"{label_text(labels[-1])}."
        )
    return steps


def _stretches(steps: list[Step], runs: list[Run]) -> list[list[Step]]:
    """The steps, cut wherever every policy is fitted anew."""
    starts = [number for number, step in enumerate(steps) if all(step in run.fits for run in runs)]
    return [steps[start:stop] for start, stop in pairwise([*starts, len(steps)])]
