"""`compare`: validate each candidate's decisions on held-out rows, and select among them."""

import platform
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.assess.statistics.selection import Evidence, Pair
from leopt.core import Floats, InputError, Integers, Problem, Reporter, Risk, counted, listing
from leopt.core.arguments import check_choice, check_seed, checked_confidence, number, whole_number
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
from leopt.selection.compare.chance import Compliance
from leopt.selection.compare.checkpoint import CompareCheckpoint, has_folds
from leopt.selection.compare.cross_validation import Contest, Validation
from leopt.selection.compare.final_test import final_score, final_split
from leopt.selection.compare.optimality import statistical_optimality
from leopt.selection.compare.resampled import resampled_costs
from leopt.selection.compare.scoring import Judge, fitted
from leopt.selection.compare.splits import Split, check_gap, dependence, for_folds, without_group_column
from leopt.selection.compare.study import Study
from leopt.selection.compare.tables import Figures

MAX_RESAMPLES = 10_000  # only a guard against a slip, since each is a refit
THIN_TAIL = 10  # a round figure: the mean of fewer values is hardly known
_OF_THE_TABLE = ("time", "keys", "observed", "censored", "missing", "known")
_PACKAGES = ("leopt", "numpy", "scipy", "pandas", "scikit-learn", "highspy", "cvxpy")


def compare(
    problem: Problem,
    candidates: Any = None,
    X: Any = None,
    Y: Any = None,
    *,
    cv: Any = 5,
    time: Hashable = None,
    gap: int = 0,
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
    """Find which candidate's decisions do best on rows that it has not seen.

    Args:
        problem: The model that scores every decision.
        candidates: Maps names to forecasters, to `Prescriber`s, or to any objects with `fit(X, Y)` and
            `decide(X)`. None tries a default set.
        X: Features `(n, p)`, or a `History`.
        Y: Targets `(n, k)`, unless `X` is a `History`.
        cv: A number of folds, a share of the last rows to hold out, a scikit-learn splitter, or a list of
            (train, test) positions. With `time` or a DatetimeIndex, folds run forward by date.
        time: As in `Prescriber`, and so are `keys`, `controls`, `reference`, `observed`, `censored`,
            `missing`, `horizon`, `known` and `infeasible_cost`. They hold for all candidates.
        sample_weight: A weight for each row, which the fits use. Held-out rows count alike.
        gap: The dates left out between training and validation. A forecaster that follows outcomes is shown
            each held-out one that much later.
        groups: A column's name or a label per row. Folds keep each group whole.
        test: A share of the last rows, or a pair `(X_test, Y_test)`, to score the winner on afterwards.
        risk: What candidates optimize and are compared on, in place of the mean.
        selection: With `"paired"`, a candidate is ruled out if a paired test, corrected for all the pairs,
            shows that another is better. `"resampling"` is den Boer and Sierag's selection.
        confidence: The level of the tests and intervals.
        margin: By how much another must be better to rule a candidate out.
        resamples: The refits of `reference` for `"resampling"`.
        seed: Fixes the folds, the default candidates and all draws.
        client: A Dask client. Each candidate in each fold is a task for it, or for `n_jobs` cores.
        checkpoint: A file that keeps the finished tasks. The same call resumes from it.
        progress: Receives a `Progress` before each task.
        **options: Other arguments of `Prescriber`, such as `hull` and `n_jobs`.
    """
    confidence = checked_confidence(confidence)
    margin = number("margin", margin, 0)
    report = progress or (lambda _: None)
    _check(selection, resamples, seed, options)
    given = {} if candidates is None else entrants.named(candidates)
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
    plain = Prescriber(problem, Empirical(), **settings)
    check_planner(plain)
    history, settings = _read(X, Y, settings, sample_weight, given)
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
    units, final_test = final_split(problem, data, test, gap, groups, spans_periods, reshape)
    split = Split(data, units, cv, gap, seed, spans_periods)
    if checkpoint is not None:
        with suppress(InputError):  # leopt 0.1 began its folds earlier, and its checkpoints keep them
            former = Split(data, units, cv, gap, seed, spans_periods, start=0)
            split = former if has_folds(checkpoint, data, former.folds) else split
    judge_of = partial(Judge, problem, settings, paths=paths, gap=gap)
    contest = Contest(planners, data, split.folds, judge_of, seed)
    saved = None
    if checkpoint is not None:
        as_given = without_group_column(history, groups)
        saved = CompareCheckpoint(checkpoint, problem, as_given, contest, settings, client)
    with Workers(plain.n_jobs, client, checkpoint=saved) as workers:
        found = Validation(contest, candidates is None, workers, report)

    risk = plain.judged_risk
    evidence = Evidence(dependence(data, found.folds), risk and risk.in_units(problem.sign))
    once = np.unique(found.units if data.is_ordered else evidence.dependence.unit, return_index=True)[1]
    compliance = Compliance(problem.chance, found.attempts, evidence.dependence, confidence)
    ranking = _paired_ranking(found, compliance, evidence, margin)
    if selection == "resampling":
        scores = _resampled(problem, contest, ranking.names, settings, units, evidence, resamples, report)
        ranking = _by_resampling(ranking, scores, 1 - confidence)
    attempts = {name: found.attempts[name] for name in ranking.best_first}
    best = ranking.best_first[0]

    figures = Figures(problem, evidence, once, confidence)
    baseline, foresight = map(evidence.objective, found.baselines.values())
    tests = figures.tests(attempts, found.outcomes)
    table = figures.table(attempts, ranking.ruled_out, tests, baseline, foresight).assign(**ranking.columns)
    notes = [*split.notes, *found.notes, *_notes(found, settings, risk, evidence.tail(len(once)))]
    if candidates is None and entrants.AUTO in attempts:
        notes.append(_about_auto(data, gap))
    if settings["controls"]:
        optimality, more = statistical_optimality(found, data, confidence, seed, report)
        table = table.join(optimality)
        notes += more

    winner = _winner(contest, best, units)
    final = None
    if final_test is not None:
        with error_context("The final test"):
            judge = contest.judge_of(data.take(units), final_test.data.take(final_test.units))
            final = final_score(problem, judge, winner, final_test, evidence, confidence)
        notes += [f"The final test: {note}" for note in stand_in_notes(judge.part)]

    return Study(
        best=best,
        tied=list(table.index[table["status"] == "tied"]),
        table=table,
        tests=tests,
        violations=compliance.table(list(attempts)),
        pairs=figures.pairs(ranking.pairs, ranking.names, ranking.costs),
        trials={
            name: figures.trial(own, found.outcomes, found.index, found.judge.layout)
            for name, own in attempts.items()
        },
        baselines=problem.sign * pd.DataFrame(found.baselines, found.index) + 0.0,
        no_features=problem.sign * baseline + 0.0,
        perfect_foresight=problem.sign * foresight + 0.0,
        final=final,
        planner=winner,
        maximize=problem.maximize,
        risk=risk,
        selection=selection,
        confidence=confidence,
        margin=margin,
        split=f"{split.description}, with a gap of {gap:,}" if gap else split.description,
        unit="horizon" if spans_periods else data.unit,
        reference=found.judge.reference,
        known=found.known,
        notes=tuple(notes),
        seed=int(seed),
        versions={"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
    )


def _check(selection: str, resamples: int, seed: int, options: dict[str, Any]) -> None:
    check_choice("selection", selection, ("paired", "resampling"))
    check_seed(seed)
    whole_number("resamples", resamples, 1, MAX_RESAMPLES)
    if unknown := sorted(
        set(options) - set(signature(Prescriber).parameters) | {"forecaster"} & set(options)
    ):
        raise InputError(f"Neither compare nor Prescriber takes {listing(map(repr, unknown))}.")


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
        problem.refuse_chance("selection='resampling'", "it selects by the objective alone.")
        if spans_periods:
            raise InputError("Decisions that span several periods do not allow selection='resampling'.")


def _defaults(data: History, settings: dict[str, Any], paths: bool, seed: int) -> dict[str, Any]:
    # A default that fails is only left out, which would hide the slip.
    refuse_stray_words(data.X, [data.time, *data.key_names, *data.unused])
    has_calendar = ColumnTypes().choose(pd.DataFrame(index=data.labels)).calendar_
    has_features = bool(data.features.shape[1] or has_calendar)
    return entrants.defaults(bool(settings["controls"]), has_features, paths, seed, dated=data.is_ordered)


class _Ranking(NamedTuple):
    """`costs` has a row for each of `names`. `order`, `out` and `pairs` hold positions among them."""

    names: list[Any]
    costs: Floats
    order: list[int]
    out: set[int]
    pairs: list[Pair]
    columns: dict[str, Floats]
    """What the selection adds to the study's table."""

    @property
    def best_first(self) -> list[Any]:
        return [self.names[position] for position in self.order]

    @property
    def ruled_out(self) -> list[Any]:
        return [self.names[position] for position in self.out]


def _paired_ranking(found: Validation, compliance: Compliance, evidence: Evidence, margin: float) -> _Ranking:
    costs = np.array([own.costs for own in found.attempts.values()])
    order, pairs = compliance.select(costs, evidence, margin)
    out = {pair.second for pair in pairs if pair.separated}
    return _Ranking(names=list(found.attempts), costs=costs, order=order, out=out, pairs=pairs, columns={})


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


def _by_resampling(ranking: _Ranking, scores: Floats, level: float) -> _Ranking:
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


def _notes(found: Validation, settings: dict[str, Any], risk: Risk | None, tail: float) -> Iterator[str]:
    if tail < THIN_TAIL:
        yield (
            f"The tail that CVaR measures holds only {tail:.3g} of the held-out values, so it is poorly "
            "known. Hold out more, or lower its level."
        )
    if settings["risk"] is not None and settings["risk"].is_ambiguity:
        yield f"{settings['risk']!r} guards the mean against wrong weights, so held-out rows judge the mean."
    for name in found.attempts:
        if isinstance(fit := found.candidates[name], Prescriber) and fit.judged_risk != risk:
            yield f"{name!r} optimizes {fit.risk or 'the mean'}, but is judged by {risk or 'the mean'}."
    if np.isinf(found.baselines["no_features"]).any():
        yield "The gap closed is unknown: without features, some decisions are infeasible."
    by_note: dict[str, list[Any]] = {}
    for name, own in found.attempts.items():
        for note in own.notes:
            by_note.setdefault(note, []).append(name)
    fold = ", last fold" if len(found.folds) > 1 else ""
    for note, names in by_note.items():
        yield f"{listing(map(repr, names))}{fold}: {note}"
