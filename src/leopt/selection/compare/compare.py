"""`compare`: validate each candidate's decisions on held-out rows, and select among them."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics.selection import Evidence
from leopt.core import Floats, InputError, Integers, Problem, Reporter, Risk, counted, listing
from leopt.core.arguments import check_choice, check_seed, checked_confidence, number, whole_number
from leopt.core.multistage.multistage import Multistage
from leopt.core.risk.base import checked_risk
from leopt.data.history import History
from leopt.data.known import Known
from leopt.data.screening import refuse_stray_words
from leopt.forecast.default_pipeline import ColumnTypes, default_pipeline
from leopt.forecast.empirical import Empirical
from leopt.forecast.residuals import Residuals
from leopt.prescribe.deciding import check_planner, error_context
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.stand_ins import stand_in_notes
from leopt.runtime.workers import Workers
from leopt.selection.compare import candidates as entrants
from leopt.selection.compare.checkpoint import CompareCheckpoint, has_folds
from leopt.selection.compare.cross_validation import Contest, Validation
from leopt.selection.compare.current import Current
from leopt.selection.compare.final_test import final_score, final_split
from leopt.selection.compare.optimality import statistical_optimality
from leopt.selection.compare.policies import Terms, compare_policies
from leopt.selection.compare.resampled import resampled_costs
from leopt.selection.compare.scoring import Judge, fitted
from leopt.selection.compare.splits import Split, check_gap, for_folds, without_group_column
from leopt.selection.compare.standings import Ranking, Standings
from leopt.selection.compare.study import Study
from leopt.selection.recorded import read_current
from leopt.selection.scope import Scope

MAX_RESAMPLES = 10_000  # only a guard against a slip, since each is a refit
_OF_THE_TABLE = ("time", "keys", "observed", "censored", "missing", "known")


def compare(
    problem: Problem | Multistage,
    candidates: Any = None,
    X: Any = None,
    Y: Any = None,
    *,
    current: Any = None,
    units: str | None = None,
    source: str | Path | None = None,
    cv: Any = 5,
    time: Hashable = None,
    gap: int = 0,
    origin: Any = None,
    groups: Any = None,
    test: Any = None,
    keys: Any = None,
    controls: Mapping[Any, str] | None = None,
    reference: Any = None,
    observed: Any = None,
    censored: Any = None,
    missing: str | None = None,
    horizon: int | None = None,
    sample_weight: Any = None,
    known: Known = None,
    infeasible_cost: float | None = None,
    risk: Risk | None = None,
    selection: str = "paired",
    confidence: float = 0.95,
    margin: float = 0.0,
    resamples: int = 40,
    seed: int = 0,
    client: Any = None,
    checkpoint: str | Path | None = None,
    progress: Reporter | None = None,
    **options: Any,
) -> Study:
    """Find which candidate's decisions do best on rows that it has not seen, and what they save.

    Args:
        problem: The model that scores every decision. With a `Multistage`, each candidate plays through the
            held-out periods with a state of its own, as in `backtest`, and may be any baseline of that.
        candidates: Maps names to forecasters, to `Prescriber`s, or to any objects with `fit(X, Y)` and
            `decide(X)`. A list names them by their classes. None tries a default set, of which one that
            cannot be fitted is left out with a note.
        X: Features `(n, p)`, None, or a `History`.
        Y: Outcomes `(n, k)`, unless `X` is a `History`.
        current: What you do today, in any form that `backtest` takes. It is scored on the held-out rows, and
            is no candidate. A function sees all the earlier rows where a fold runs forward, and otherwise
            that fold's training rows.
        units: Those of the objective, such as `"EUR"`, for the verdict and the report.
        source: What the report calls the data. A `Path` gives its file's name.
        cv: A number of folds, a share of the last rows to hold out, a scikit-learn splitter, or a list of
            (train, test) positions in `X`. Folds are runs of neighbouring rows. With `time` or a
            DatetimeIndex, each learns from earlier dates only. A splitter sees the rows in time order, and
            one row for each date of a long table.
        time: As in `Prescriber`, and so are `keys`, `controls`, `reference`, `observed`, `censored`,
            `missing`, `horizon`, `known` and `infeasible_cost`. They hold for all candidates. One that is
            not given comes from the `Prescriber`s among them.
        sample_weight: A weight for each row, which the fits use. Held-out rows count alike.
        gap: The dates left out between training and validation. A forecaster that follows outcomes is shown
            each held-out one that much later.
        origin: As in `backtest`.
        groups: A column, which is then no feature, or a label for each row. A number as `cv` keeps each
            group whole, even with `time`.
        test: A share of the last rows, or a pair `(X_test, Y_test)`, that has no part in the selection. The
            winner alone is scored on it. A pair that repeats rows of `X` and `Y` is refused.
        risk: What candidates optimize and are compared on, in place of the mean. By default it is one that
            all the candidates share, as `Prescriber`s.
        selection: With `"paired"`, a candidate is ruled out if a paired test, corrected for all the pairs,
            shows that another is better. `"resampling"` is den Boer and Sierag's selection.
        confidence: The level of the tests and intervals.
        margin: By how much another must be better to rule a candidate out.
        resamples: The refits of `reference` for `"resampling"`.
        seed: Fixes the folds, the default candidates and all draws, and stands in for a `random_state` that
            a splitter leaves unset.
        client: A Dask client. Each candidate in each fold is a task for it, or for `n_jobs` cores.
        checkpoint: A file that keeps the finished tasks. The same call resumes from it.
        progress: Receives a `Progress` before each task.
        **options: Other arguments of `Prescriber`, such as `hull`, `pooling`, `max_scenarios` and `n_jobs`.
            A candidate that is a `Prescriber` keeps its own, and its own `risk`.

    Returns:
        The ranking, the saving and the winner, fitted and ready to decide.

    Raises:
        InputError: An argument or table cannot be used, a candidate that you gave cannot be fitted, or
            `current` lacks a decision for a held-out row.
        InfeasibleError: A candidate that you gave finds no decision for some held-out row.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(100)
        >>> candidates = {"history": leopt.Empirical(), "regression": leopt.Residuals()}
        >>> leopt.compare(bakery.problem, candidates, X, Y, cv=0.4).best
        'regression'
    """
    confidence = checked_confidence(confidence)
    margin = number("margin", margin, 0)
    report = progress or (lambda _: None)
    _check(selection, resamples, seed, options)
    names = Scope().naming(units, source)
    given = {} if candidates is None else entrants.named(candidates, isinstance(problem, Multistage))
    settings = {
        "time": time,
        "keys": keys,
        "controls": controls,
        "reference": reference,
        "observed": observed,
        "censored": censored,
        "missing": missing,
        "horizon": horizon,
        "known": known,
        "infeasible_cost": infeasible_cost,
        "risk": checked_risk(risk),
        **options,
    }
    settings = entrants.with_inherited(settings, given)
    if isinstance(problem, Multistage):
        unfit = {"groups": groups, "checkpoint": checkpoint, "controls": controls, "reference": reference}
        _refuse_for_policies(unfit | {"selection='resampling'": selection == "resampling" or None})
        history, settings = _read(X, Y, settings, sample_weight, given)
        current, history = read_current(current, history, ())
        plain = Prescriber(problem, Empirical(), **settings).set_params(horizon=None, client=client)
        terms = Terms(cv=cv, gap=gap, test=test, horizon=horizon, origin=origin, seed=seed)
        study = compare_policies(plain, given, current, history, terms, confidence, margin, report)
        return _named(study, names)
    if origin is not None:
        raise InputError("origin dates period 0 of a Multistage, but this model has two stages.")
    plain = Prescriber(problem, Empirical(), **settings)
    check_planner(plain)
    history, settings = _read(X, Y, settings, sample_weight, given)
    current, history = read_current(current, history, settings["controls"] or ())
    horizon = settings["horizon"]
    has_paths = any(map(entrants.forecasts_paths, given.values()))
    data = for_folds(history, problem, groups, has_paths, horizon)
    is_narrow = data.values.shape[1] < problem.uncertain.size and not data.is_long
    paths = is_narrow and not horizon and (has_paths or (data.is_ordered and not given))
    span = problem.uncertain.size // data.values.shape[1] if paths else None
    spans_periods = paths or (horizon or 1) > 1
    _check_selection(problem, selection, spans_periods)
    given = given or _defaults(data, settings, paths, seed)
    planners = {name: entrants.planner(one, problem, settings, span) for name, one in given.items()}

    check_gap(data, cv, gap)
    reshape = partial(entrants.reshaped, candidates=given)
    selected, final_test = final_split(problem, data, test, gap, groups, spans_periods, reshape)
    split = Split(data, selected, cv, gap, seed, spans_periods)
    if checkpoint is not None:
        with suppress(InputError):  # leopt 0.1 began its folds earlier, and its checkpoints keep them
            former = Split(data, selected, cv, gap, seed, spans_periods, start=0)
            split = former if has_folds(checkpoint, data, former.folds) else split
    judge_of = partial(Judge, problem, settings, paths=paths, gap=gap)
    contest = Contest(planners, data, split.folds, judge_of, seed)
    saved = None
    if checkpoint is not None:
        as_given = without_group_column(history, groups)
        saved = CompareCheckpoint(checkpoint, problem, as_given, contest, settings, client)
    today = None
    if current is not None:
        policy = entrants.planner(current, problem, settings, span) if hasattr(current, "fit") else current
        today = Current(policy, data, problem.uncertain, gap)
    with Workers(plain.n_jobs, client, checkpoint=saved) as workers:
        found = Validation(contest, candidates is None, today, workers, report)

    standings = Standings(problem, found, data, plain, confidence, margin)
    evidence = standings.evidence
    if selection == "resampling":
        scores = _resampled(
            problem, contest, standings.ranking.names, settings, selected, evidence, resamples, report
        )
        standings.ranking = _by_resampling(standings.ranking, scores, 1 - confidence)
    notes = [*split.notes, *standings.notes()]
    if candidates is None and entrants.AUTO in found.attempts:
        notes.append(_about_auto(data, gap))
    optimality = None
    if settings["controls"]:
        optimality, more = statistical_optimality(found, data, confidence, seed, report)
        notes += more

    winner = _winner(contest, standings.best, selected)
    final = None
    if final_test is not None:
        with error_context("The final test"):
            judge = contest.judge_of(data.take(selected), final_test.data.take(final_test.units))
            final = final_score(problem, judge, winner, final_test, evidence, confidence)
        notes += [f"The final test: {note}" for note in stand_in_notes(judge.part)]

    study = standings.study(
        optimality,
        current,
        {},
        final=final,
        planner=winner,
        selection=selection,
        split=split.described(gap),
        unit="horizon" if spans_periods else data.unit,
        notes=tuple(notes),
        seed=int(seed),
    )
    return _named(study, names)


def _named(study: Study, names: Scope) -> Study:
    return replace(study, scope=study.scope.naming(names.units, names.source))


def _check(selection: str, resamples: int, seed: int, options: dict[str, Any]) -> None:
    check_choice("selection", selection, ("paired", "resampling"))
    check_seed(seed)
    whole_number("resamples", resamples, 1, MAX_RESAMPLES)
    if unknown := sorted(
        set(options) - set(signature(Prescriber).parameters) | {"forecaster"} & set(options)
    ):
        raise InputError(f"Neither compare nor Prescriber takes {listing(map(repr, unknown))}.")


def _refuse_for_policies(arguments: dict[str, Any]) -> None:
    if given := [name for name, value in arguments.items() if value is not None]:
        raise InputError(f"With a Multistage, compare takes no {listing(given)}.")


def _read(
    X: Any, Y: Any, settings: dict[str, Any], weights: Any, candidates: dict[Any, Any]
) -> tuple[History, dict[str, Any]]:
    """The history, and the settings with what a ready one says."""
    if weights is None and not isinstance(X, History):
        weights = entrants.inherited_weights(candidates)
    roles = {name: settings[name] for name in _OF_THE_TABLE}
    history = History.of(X, Y, **roles, weights=weights, what_weights="sample_weight")
    if isinstance(X, History):
        settings = settings | history.roles | {"known": history.known or None}
    return entrants.reshaped(history, candidates), settings


def _check_selection(problem: Problem, selection: str, spans_periods: bool) -> None:
    if selection == "resampling":
        problem.refuse_limits("selection='resampling'", "it selects by the objective alone.")
        problem.refuse_chance("selection='resampling'", "it selects by the objective alone.")
        if spans_periods:
            raise InputError("Decisions that span several periods do not allow selection='resampling'.")


def _defaults(data: History, settings: dict[str, Any], paths: bool, seed: int) -> dict[str, Any]:
    # A default that fails is only left out, which would hide the slip.
    refuse_stray_words(data.X, [data.time, *data.key_names, *data.unused])
    has_calendar = ColumnTypes().choose(pd.DataFrame(index=data.labels)).calendar_
    has_features = bool(data.features.shape[1] or has_calendar)
    return entrants.defaults(bool(settings["controls"]), has_features, paths, seed, dated=data.is_ordered)


def _resampled(
    problem: Problem,
    contest: Contest,
    names: list[Any],
    settings: dict[str, Any],
    units: Integers,
    evidence: Evidence,
    resamples: int,
    progress: Reporter,
) -> Floats:
    regressor = default_pipeline() if settings["reference"] is None else settings["reference"]
    general = entrants.planner(Residuals(regressor, seed=contest.seed), problem, settings)
    return resampled_costs(contest, names, general, units, evidence.objective, resamples, progress)


def _by_resampling(ranking: Ranking, scores: Floats, level: float) -> Ranking:
    """The first resample selects, as the method has it. The others show how often each would have won."""
    order = ranking.order
    winners = np.array(order)[scores[:, order].argmin(axis=1)]  # a draw goes to the better on held-out rows
    wins = np.bincount(winners, minlength=len(order)) / len(winners)
    order = sorted(order, key=lambda position: (position != winners[0], -wins[position]))
    out = {position for position in order if wins[position] < level}
    return ranking._replace(order=order, out=out, columns={"wins": wins[order]})


def _winner(contest: Contest, name: Any, units: Integers) -> Any:
    with error_context(f"The candidate {name!r}"):
        winner = fitted(contest.candidates[name], contest.data, units)
    if "known" in entrants.shared_by(winner):
        winner.known = winner.known or contest.data.standing_known or None
    return winner


def _about_auto(data: History, gap: int) -> str:
    note = f"{entrants.AUTO!r} is AutoForecast, the default forecaster of a Prescriber."
    if data.times is None:
        return note
    delay = f"{counted(gap, 'period')} after" if gap else "once"
    return f"{note} As in daily use, it was shown each later outcome {delay} its period was over."
