"""`compare`: validate each candidate's decisions on held-out rows, and select among them."""

import platform
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics.selection import Evidence
from leopt.core import Floats, InputError, Problem, Reporter, Risk, listing
from leopt.core.arguments import check_choice, check_seed, number, whole_number
from leopt.core.risk.base import checked_risk
from leopt.data.columns import named_columns
from leopt.data.known import Known
from leopt.data.screening import refuse_stray_words, row_labels
from leopt.forecast.default_pipeline import ColumnTypes, default_pipeline
from leopt.forecast.empirical import Empirical
from leopt.forecast.residuals import Residuals
from leopt.prescribe.deciding import blamed, check_planner
from leopt.prescribe.prescriber import Prescriber
from leopt.runtime.workers import Workers
from leopt.selection.compare import candidates as entrants
from leopt.selection.compare.chance import Compliance
from leopt.selection.compare.checkpoint import CompareCheckpoint
from leopt.selection.compare.cross_validation import Contest, Validation
from leopt.selection.compare.dataset import Dataset
from leopt.selection.compare.final_test import final_score, final_split
from leopt.selection.compare.optimality import statistical_optimality
from leopt.selection.compare.resampled import resampled_costs
from leopt.selection.compare.scoring import Judge, fitted
from leopt.selection.compare.splits import Split, check_gap, dependence
from leopt.selection.compare.study import Study
from leopt.selection.compare.tables import Figures

MAX_RESAMPLES = 10_000
THIN_TAIL = 10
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
    """Find which candidate's decisions do best on rows of `X` `(n, p)` and `Y` `(n, k)` that it has not seen.

    `candidates` maps names to forecasters, to `Prescriber`s, or to any objects with `fit(X, Y)` and
    `decide(X)`. None tries a default set.

    `cv` is a number of folds, a share of the last rows to hold out, a scikit-learn splitter, or a list of
    (train, test) positions. Folds keep `groups` whole, a column's name or a label per row. Otherwise, with
    `time` or a DatetimeIndex, they run forward by date, with `gap` dates between training and validation.
    `test`, a share of the last rows or a pair `(X_test, Y_test)`, scores the winner after the selection.

    With `selection="paired"`, a candidate is ruled out if a paired test at `confidence`, corrected for all
    the pairs, shows that another is better, and by more than `margin`. `"resampling"` is den Boer and
    Sierag's selection, with `resamples` refits of `reference`. With `risk`, candidates optimize it and are
    compared on it. The other arguments and the `options`, such as `hull` and `n_jobs`, are `Prescriber`'s.
    Each candidate in each fold is a task for `n_jobs` cores or the Dask `client`. The file `checkpoint` keeps
    those that are finished, and the same call resumes from it.
    """
    confidence = number("confidence", confidence, 0.5, 1 - 1e-12)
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
    }
    settings |= {"known": known, "infeasible_cost": infeasible_cost, "risk": checked_risk(risk), **options}
    settings = entrants.with_inherited(settings, given)
    check_planner(plain := Prescriber(problem, Empirical(), **settings))
    if selection == "resampling":
        problem.refuse_chance("selection='resampling'", "it selects by the objective alone.")
    has_series = any(map(entrants.is_series, given.values()))
    roles = {name: settings[name] for name in ("time", "keys", "observed", "known")}
    roles |= {"groups": groups, "is_series": has_series}
    data = Dataset(problem, X, Y, **roles)
    paths = (
        data.width < problem.uncertain.size
        and not data.is_long
        and (has_series or (data.is_ordered and not given))
    )
    if paths and (selection != "paired" or settings["observed"] is not None):
        raise InputError(
            "Decisions that span several periods allow neither observed= nor selection='resampling'."
        )
    given = given or entrants.defaults(bool(settings["controls"]), _has_features(data, settings), paths, seed)
    planners = {name: entrants.planner(one, problem, settings) for name, one in given.items()}
    if candidates is None:  # a default that fails is only left out, which would hide the slip
        refuse_stray_words(
            data.table, [settings["time"], *np.ravel(settings["keys"]), *row_labels(data.table)]
        )

    check_gap(data, cv, gap)
    units, final_data, final_units = final_split(problem, data, test, gap, roles)
    split = Split(data, units, cv, gap, seed)
    judge_of = partial(Judge, problem, settings, paths=paths)
    contest = Contest(planners, data, split.folds, judge_of, seed)
    saved = None if checkpoint is None else CompareCheckpoint(checkpoint, problem, contest, settings, client)
    with Workers(plain.n_jobs, client, checkpoint=saved) as workers:
        found = Validation(contest, candidates is None, workers, report)

    risk = plain.judged_risk
    evidence = Evidence(dependence(data, found.folds), risk and risk.in_units(problem.sign))
    names = list(found.attempts)
    costs = np.array([own.costs for own in found.attempts.values()])
    once = np.unique(found.units, return_index=True)[1]
    compliance = Compliance(problem.chance, found.attempts, once, confidence)
    order, pairs = compliance.select(costs, evidence, margin)
    out = {pair.second for pair in pairs if pair.separated}
    extra = {}
    if selection == "resampling":
        general = entrants.planner(Residuals(_general(settings), seed=seed), problem, settings)
        remaining = {name: planners[name] for name in names}
        rng = np.random.default_rng(seed)
        scores = resampled_costs(
            remaining, general, data, units, judge_of, evidence.objective, resamples, rng, report
        )
        order, out, extra["wins"] = _by_resampling(scores, order, 1 - confidence)
    attempts = {names[position]: found.attempts[names[position]] for position in order}
    best = names[order[0]]

    figures = Figures(problem, evidence, once, confidence)
    baseline, foresight = map(evidence.objective, found.baselines.values())
    tests = figures.tests(attempts, found.outcomes)
    table = figures.table(attempts, [names[position] for position in out], tests, baseline, foresight).assign(
        **extra
    )
    notes = [*split.notes, *found.notes, *_notes(found, settings, risk, evidence.tail(len(once)))]
    if settings["controls"]:
        optimality, more = statistical_optimality(found, data, confidence, seed, report)
        table = table.join(optimality)
        notes = [*notes, *more]

    with blamed(f"The candidate {best!r}"):
        winner = fitted(planners[best], data, units)
    final = None
    if final_data is not None:
        with blamed("The final test"):
            judge = judge_of(data.take(units), final_data.take(final_units))
            final = final_score(problem, judge, winner, final_data, final_units, evidence, confidence)
    if "known" in entrants.shared_by(winner):
        winner.known = winner.known or data.standing_known or None

    return Study(
        best=best,
        tied=list(table.index[table["status"] == "tied"]),
        table=table,
        tests=tests,
        violations=compliance.table(list(attempts)),
        pairs=figures.pairs(pairs, names, costs),
        trials={name: figures.trial(own, found.outcomes, found.index) for name, own in attempts.items()},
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
        split=split.description + f", with a gap of {gap:,}" * bool(gap),
        unit="horizon" if paths else data.noun,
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


def _has_features(data: Dataset, settings: dict[str, Any]) -> bool:
    others = [settings["time"], *named_columns(settings["observed"]), *row_labels(data.table)]
    table = data.table.drop(columns=others, errors="ignore")
    has_calendar = ColumnTypes().choose(pd.DataFrame(index=data.index)).calendar_
    return bool(table.shape[1] or has_calendar)


def _general(settings: dict[str, Any]) -> Any:
    return default_pipeline() if settings["reference"] is None else settings["reference"]


def _by_resampling(scores: Floats, order: list[int], level: float) -> tuple[list[int], set[int], Floats]:
    """The first resample selects, as the method has it. The others show how often each would have won."""
    winners = np.array(order)[scores[:, order].argmin(axis=1)]  # a draw goes to the better on held-out rows
    wins = np.bincount(winners, minlength=len(order)) / len(winners)
    order = sorted(order, key=lambda position: (position != winners[0], -wins[position]))
    return order, {position for position in order if wins[position] < level}, wins[order]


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
    for note, names in by_note.items():
        yield f"{listing(map(repr, names))}{', last fold' * (len(found.folds) > 1)}: {note}"
