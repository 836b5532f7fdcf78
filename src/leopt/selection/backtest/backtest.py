"""`backtest`: a policy played through history, one period at a time."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from leopt.core import InputError, LeoptError, Progress, Reporter
from leopt.core.arguments import check_choice, checked_confidence
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.known import Known
from leopt.forecast.empirical import Empirical
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.deciding import check_planner, error_context
from leopt.prescribe.prescriber import Prescriber
from leopt.runtime.workers import Workers
from leopt.selection.backtest.lineup import Lineup, is_history_alone, shared_prices
from leopt.selection.backtest.player import Player, Run
from leopt.selection.backtest.policy import Policy
from leopt.selection.backtest.referee import Referee
from leopt.selection.backtest.replay import Replay, as_recorded, entries_of, with_outcomes_of
from leopt.selection.backtest.result import FAILED, PLANNER, Backtest, Period, remarks
from leopt.selection.backtest.schedule import default_start, first_period, fit_steps
from leopt.selection.backtest.state import own_rules
from leopt.selection.backtest.timeline import Step, Timeline
from leopt.selection.recorded import Recorded, read_current
from leopt.selection.savings import BASELINE, CURRENT, HISTORY
from leopt.selection.scope import Scope, descriptions, sizes
from leopt.selection.user_tables import fitted_weights

_PLACES = {BASELINE: "the baseline", CURRENT: "the current policy"}
_NO_HISTORY = "History alone could not be played, so no saving is given against it."


def backtest(
    planner: Prescriber,
    X: Any,
    Y: Any = None,
    *,
    current: Any = None,
    baseline: Any = None,
    history_alone: bool = True,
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
    replay: str | History = "estimated",
    confidence: float = 0.95,
    units: str | None = None,
    source: str | Path | None = None,
    progress: Reporter | None = None,
) -> Backtest:
    """Play a planner through history: decide each period from the earlier ones alone, and score it.

    Args:
        planner: A `Prescriber`, of which a copy is fitted. Its model scores every policy. Without a state,
            each fit and its periods are one task for its `n_jobs` or `client`.
        X: Features `(n, p)` with a row a period or a long table, None, or a `History`. Periods follow `time`
            or an index of dates, and otherwise the order of the rows.
        Y: Outcomes `(n, k)`, unless `X` is a `History`. With a horizon, a row still has one period's alone.
        current: What you do today, played on the same periods with a state of its own. Past decisions are a
            column of `X`, a list of columns, a dict from each variable or entry to its column, or a Series
            or table, wide or long, which is matched by date and key. Such columns are then no features. It
            may also be one decision for every period, or anything that `baseline` takes.
        baseline: Another policy to play: a function `policy(X, Y, X_next, known)` from the past, the coming
            rows and the known data with the state to a decision. Or an object with `fit(X, Y)` and
            `decide(X_next)`, which gets `known=` if it takes it, a forecaster, or a `Prescriber`. Those are
            fitted by `refit`. Without a horizon, a rule that also takes an `outcome` is asked again once
            that is seen, and may set second-stage variables.
        history_alone: Whether to play `Empirical` too, fitted when the planner is, to tell what the forecast
            saves. It is left out with controls, and where it is one of the policies already.
        start: The first period to decide: a date, or the number of periods before it. Where time is a
            number it is that time, and a negative number counts from the end. By default it is halfway, or
            after the second value of a series of a long table that begins later.
        state: Maps a known parameter to its value in the next period: the name of a variable, a parameter
            or an entry, a CVXPY expression, which need not be convex or part of the model, or a function of
            a mapping with the period's realized values. The first period takes it from `known` or the
            parameter's value. By default it is the problem's own `state=`.
        score: With a `horizon`, the first period's share of the objective, given as a state is.
        horizon: The periods that the uncertain parameters span, by default the planner's. Only the
            first is carried out. For a `Multistage`, the periods that each plan looks ahead.
        refit: Fit every so many periods, in each new `"D"`, `"W"`, `"M"`, `"Q"` or `"Y"` of the calendar, or
            once if None. Between fits, a `TimeSeries` or a forecaster that follows outcomes still takes in
            each period. `"auto"` fits the second kind, and any for a `Multistage`, whenever its history has
            grown by a fifth, and any other forecaster every period.
        window: Learn from at most this many of the latest periods.
        gap: How many periods late the outcomes reach the forecaster. The state is not delayed.
        origin: A date on which period 0 of a `Multistage` falls. It is needed where those periods differ,
            unless the model's known data have dates, the history is a whole number of rounds and any
            `start` begins one, or just the model's periods follow `start`.
        known: As in `Prescriber.decide`, over all the rows. It overrides that of the planner's constructor.
        on_infeasible: For an infeasible period, `"hold"` starts the next with the same state, and `"raise"`
            stops with the error. A mapping is read as `state` is, but has no second-stage values.
        time: As in `Prescriber`, and so are `keys`, `observed`, `censored` and `missing`. By default they
            are those of the planner's last fit or its constructor.
        sample_weight: A weight for each row, which the fits use. By default the column of the planner's fit.
            The periods count alike in the result.
        replay: With `"estimated"`, draws stand in for the unobserved and censored cells of a period. With
            `"recorded"`, the masks only tell the fits, and periods are played on `Y` as it stands. If `X`
            is a `History`, give in its place a `History` of the same rows without masks.
        confidence: The level of the result's intervals.
        units: Those of the objective, such as `"EUR"`, for the verdict and the report.
        source: What the report calls the data. A `Path` gives its file's name.
        progress: Receives a `Progress` after each period.

    Returns:
        The periods that were played. After Ctrl-C, those played so far.

    Raises:
        InputError: An argument or table cannot be used, `start` leaves nothing to learn from or to decide,
            or `current` lacks a decision for a period that is scored.
        InfeasibleError: A period is infeasible, and `on_infeasible` is `"raise"`.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(60)
        >>> planner = leopt.Prescriber(bakery.problem, leopt.Residuals())
        >>> result = leopt.backtest(planner, X, Y, start=-10, refit=None, current=Y.shift(7))
        >>> list(result.savings.index)
        ['current', 'history']
    """
    if not isinstance(planner, Prescriber):
        raise InputError(f"backtest takes a Prescriber(problem, forecaster), not a {type(planner).__name__}.")
    check_planner(planner)
    if not isinstance(replay, History):
        check_choice("replay", replay, ("estimated", "recorded"))
    confidence = checked_confidence(confidence, only_describes=True)
    roles = {"time": time, "keys": keys, "observed": observed, "censored": censored, "missing": missing}
    scope = Scope().naming(units, source)
    history = _history(planner, X, Y, known, sample_weight, roles)
    current, history = read_current(current, history, planner.controls or ())
    lineup = Lineup(planner, history, horizon, gap, window)
    referee = lineup.referee
    timeline = referee.timeline
    if lineup.is_multistage and state is not None:
        raise InputError("A Multistage has its own state, so backtest takes no state=.")
    given = {name: one for name, one in {BASELINE: baseline, CURRENT: current}.items() if one is not None}
    policies = {PLANNER: lineup.own}
    for name, one in given.items():
        with error_context(_PLACES[name].capitalize()):
            policies[name] = lineup.add(one, name)
    notes = []
    is_played = any(map(is_history_alone, [planner.forecaster, *given.values()]))
    if history_alone and not (is_played or planner.controls):  # it would deny that controls have an effect
        try:
            policies[HISTORY] = lineup.history_alone()
        except LeoptError as error:
            notes.append(f"{_NO_HISTORY} {error}")
    steps = _steps(lineup, start, origin)
    runs = [_run(name, policies, refit, timeline, steps) for name in policies]
    shown = timeline.history
    if isinstance(replay, History):
        shown = referee.arranged(with_outcomes_of(history, replay))
    elif replay == "recorded":
        shown = referee.arranged(as_recorded(history, X, Y))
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

    notes += [*referee.notes(), *outcomes.notes(len(played))]
    notes += current.notes if isinstance(current, Recorded) else []
    if len(played) < len(steps):
        notes.append(f"Interrupted after {len(played):,} of {len(steps):,} periods.")
    steps = steps[: len(played)]
    index = timeline.labels[[step.period for step in steps]]
    plays = dict(zip(policies, zip(*played, strict=True), strict=True))
    if failed := [period for period in plays.get(HISTORY, ()) if period.status == FAILED]:
        del plays[HISTORY]
        notes.append(f"{_NO_HISTORY} {failed[0].notes[0]}")
    prices = shared_prices(periods for name, periods in plays.items() if name != HISTORY)
    results = {}
    for name, periods in plays.items():
        own = (*timeline.notes(), *remarks(periods, index), *notes)
        results[name] = Backtest.of(
            referee, planner.judged_risk, index, periods, player.state_names, prices, confidence, own
        )
    described = {PLANNER: planner, **given, **({HISTORY: Empirical()} if HISTORY in plays else {})}
    fits = [step for step in steps if step in runs[0].fits]
    return replace(
        results[PLANNER],
        baseline=results.get(BASELINE),
        current=results.get(CURRENT),
        history_alone=results.get(HISTORY),
        outcomes=outcomes.to_frame([step.decision for step in steps], index),
        scope=_scope(referee, fits, planner, described).naming(scope.units, scope.source),
    )


def _run(name: str, policies: dict[str, Policy], refit: Any, timeline: Timeline, steps: list[Step]) -> Run:
    """History alone is fitted when the planner is, so that it learns from the same periods."""
    follows_outcomes = policies[PLANNER if name == HISTORY else name].follows_outcomes
    return Run(
        policy=policies[name],
        fits=fit_steps(refit, timeline, steps, follows_outcomes),
        place=f" of {_PLACES[name]}" if name in _PLACES else "",
        is_optional=name == HISTORY,
    )


def _scope(referee: Referee, fits: list[Step], planner: Prescriber, policies: dict[str, Any]) -> Scope:
    timeline = referee.timeline
    data = replace(timeline.history, is_ordered=True)
    return Scope.of(
        data,
        [timeline.learned(step.period) for step in fits[:1] + fits[1:][-1:]],
        planner.controls or (),
        outcomes=sizes(entries_of(data)),
        decisions=sizes(referee.problem.decisions),
        descriptions=descriptions(policies),
    )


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
