"""A decision's objective under each distribution that the outcome could truly have."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from leopt.assess.statistics.intervals import shortest_interval
from leopt.core import Evaluation, Floats, LeoptError, Progress, Reporter, Scenarios, located
from leopt.core.arguments import check_seed, checked_confidence, whole_number
from leopt.data.history import History
from leopt.prescribe.adapter import Adapter
from leopt.prescribe.outlook.overlooked import Coming, overlooked
from leopt.prescribe.outlook.record import Record, Timing
from leopt.prescribe.outlook.refits import (
    Case,
    Decide,
    Evaluate,
    Refit,
    Refitting,
    Variation,
    cases,
    curse,
    figure,
)
from leopt.prescribe.outlook.truths import Corrections, Moments, Truths
from leopt.runtime.workers import Workers

# Round figures. With 50 refits, a standard error is known to about a tenth; each costs a fit and its solves.
RESAMPLES = 50
MIN_RESAMPLES = 10
MAX_RESAMPLES = 10_000
TRUTHS = 159  # so that a 95% interval leaves out about 8
MAX_TRUTHS = 1999
CELLS_AT_ONCE = 1_000_000  # of scenarios that are evaluated together, which bounds the memory
COLUMNS = ("expected", "lower", "upper", "outcome_lower", "outcome_upper", "infeasible")


def outlook(
    adapter: Adapter,
    rows: History,
    *,
    decide: Decide,
    evaluate: Evaluate,
    confidence: float,
    resamples: int,
    seed: int,
    workers: Workers,
    progress: Reporter | None,
) -> pd.DataFrame:
    """The table of `Prescriber.outlook`, for rows that the adapter has read."""
    confidence = checked_confidence(confidence, only_describes=True)
    resamples = whole_number("resamples", resamples, MIN_RESAMPLES, MAX_RESAMPLES)
    check_seed(seed)
    bootstrap = adapter.bootstrap(rows)
    plan, judged = bootstrap.real
    decisions = decide(plan)
    plan.warn_if_unproved()
    decided = plan.to_frame()
    frame = pd.DataFrame(columns=COLUMNS, dtype=float)
    refits: list[Refit] = []
    failures: list[LeoptError] = []
    if len(decisions):
        forecast = Moments.stacked([Moments.of(case.scenarios) for case in cases(judged, decisions)])
        job = Refitting(bootstrap, decide, evaluate, decisions, forecast)
        refits, failures = _refits(job, resamples, seed, workers, progress or (lambda _: None))
        frame = pd.DataFrame(_figures(adapter, rows, job, refits, confidence, seed), dtype=float)
    frame = frame.set_axis(decided.index)
    frame.insert(0, "predicted", np.array(decided.attrs["objective"], float))
    notes = [*decided.attrs["notes"], *bootstrap.notes, *_warnings(frame, failures, resamples)]
    frame.attrs = {"confidence": confidence, "resamples": len(refits), "seed": int(seed), "notes": notes}
    return frame


def _refits(
    job: Refitting, resamples: int, seed: int, workers: Workers, report: Reporter
) -> tuple[list[Refit], list[LeoptError]]:
    refits = []
    failures = []
    report(Progress("Refitting", 0, resamples))
    for done, refit in enumerate(
        workers.map(job, np.random.default_rng(seed).spawn(resamples), resamples), 1
    ):
        if isinstance(refit, LeoptError):
            failures.append(refit)
        else:
            refits.append(refit)
        if len(failures) > resamples // 2:
            with located("No outlook: most refits to a resampled history fail"):
                raise failures[-1]
        report(Progress("Refitting", done, resamples))
    return refits, failures


def _figures(
    adapter: Adapter, rows: History, job: Refitting, refits: list[Refit], confidence: float, seed: int
) -> list[dict[str, float]]:
    """For each row. All have the same random numbers, so that one's figures do not depend on the others."""
    programs = job.bootstrap.real.judged
    count = int(np.clip(math.ceil(4 / (1 - confidence)), TRUTHS, MAX_TRUTHS))
    record = Record(adapter)
    timing = record.timing(rows)
    corrections = _corrections(adapter, record, rows, timing, job, count, seed)
    # Rows that share a program differ only if their times do.
    keys = list(zip(programs.of_row.tolist(), timing.clock[:: adapter.horizon].tolist(), strict=True))
    again = Moments.stacked([refit.forecast for refit in refits])
    periods = len(adapter.history)
    figures = {}
    for program, case in enumerate(cases(programs, job.decisions)):
        real = Moments(*(part[program] for part in job.forecast))
        own = Moments(*(part[:, program] for part in again))
        variation = Variation(real, own, are_halves=not record.tags.is_path)
        again_found = np.array([refit.figures[program] for refit in refits])
        loss = variation.shrinkage.mean() * curse(figure(job.evaluate(*case)), again_found, case.problem.sign)
        truths = Truths(case.problem, case.scenarios, periods if variation.learns_spread else None)
        for row in np.flatnonzero(programs.of_row == program):
            if keys[row] not in figures:
                rng = np.random.default_rng([seed, 2])
                departures = variation.departures(count, job.bootstrap.independent, rng)
                drawn = truths.drawn(departures, Corrections(*(part[:, row] for part in corrections)), rng)
                found = list(_evaluations(case, drawn, job.evaluate))
                figures[keys[row]] = _summary(case, found, loss, periods, confidence)
    return [figures[key] for key in keys]


def _corrections(
    adapter: Adapter, record: Record, rows: History, timing: Timing, job: Refitting, count: int, seed: int
) -> Corrections:
    """With an axis of decisions and one of ξ. They are found for the periods of each horizon."""
    programs = job.bootstrap.real.judged
    table = rows.features
    if programs.controls:
        table = programs.controls.set(programs.table, job.decisions[:, programs.controls.variables])
    entries = adapter.entries
    forecast = Moments(*(part[programs.of_row][:, entries].reshape(len(rows), -1) for part in job.forecast))
    coming = Coming(timing=timing, forecast=forecast, features=record.coordinates(table, len(rows)))
    found = overlooked(record, coming, count, np.random.default_rng([seed, 1]))
    order = entries.ravel().argsort()
    return Corrections(*(part.reshape(len(part), -1, len(order))[:, :, order] for part in found))


def _evaluations(case: Case, truths: Iterator[Scenarios], evaluate: Evaluate) -> Iterator[Evaluation]:
    """The decision's under each truth. Many go in one call, whose set-up they share."""
    while batch := list(islice(truths, max(CELLS_AT_ONCE // case.scenarios.values.size, 1))):
        found = evaluate(case.problem, case.first_stage, Scenarios(np.vstack([one.values for one in batch])))
        for truth, own in zip(batch, np.arange(len(found.values)).reshape(len(batch), -1), strict=True):
            yield replace(
                found,
                values=found.values[own],
                weights=truth.weights,
                feasible=found.feasible[own],
                violated=None if found.violated is None else found.violated[own],
                outcomes=None,
                limited=(),
            )


def _summary(
    case: Case, found: list[Evaluation], losses: Floats, rows: int, confidence: float
) -> dict[str, float]:
    """The figures of one decision.

    `losses` are the refits' `curse`. With one clear choice the real one may be nothing, and among equal
    choices it is √2 times theirs. The interval allows for both.
    """
    figures = np.array([figure(one) for one in found])
    names = ["infeasible", *(f"violation {group.name}" for group in case.problem.chance)]
    rates = dict(zip(names, np.minimum(figures[:, 1:].mean(axis=0) + losses[1:], 1), strict=True))
    sign = case.problem.sign
    costs = sign * figures[np.isfinite(figures[:, 0]), 0]
    if not len(costs):
        return dict.fromkeys(COLUMNS, math.nan) | rates
    loss = losses[0]
    best, worst = _short_interval(costs, confidence)
    outcomes = sign * np.concatenate([one.values for one in found])
    is_finite = np.isfinite(outcomes)
    outcomes = outcomes[is_finite]
    weights = np.concatenate([one.weights for one in found])[is_finite]
    # No correction goes beyond the worst outcome, so that each figure is a value that the objective can have.
    ends = np.minimum([costs.mean() + loss, best, worst + math.sqrt(2) * loss], outcomes.max())
    lowest, highest = _outcome_range(outcomes, weights, rows, confidence)
    highest = min(highest + loss, outcomes.max())
    values = [sign * ends[0], *sorted(sign * ends[1:]), *sorted([sign * lowest, sign * highest])]
    return dict(zip(COLUMNS, np.add(values, 0.0), strict=False)) | rates


def _short_interval(values: Floats, confidence: float) -> Floats:
    """The longer tail gets more of what is left out. That is near the shortest, without its noise."""
    left_out = 1 - confidence
    low, middle, high = np.quantile(values, [left_out, 0.5, confidence])
    share = np.clip((middle - low) / (high - low), 0.25, 0.75) if high > low else 0.5
    return np.quantile(values, [share * left_out, share * left_out + confidence], method="weibull")


def _outcome_range(outcomes: Floats, weights: Floats, rows: int, confidence: float) -> tuple[float, float]:
    """The truths repeat one history, so their outcomes are thinned to as many values as that has."""
    count = max(rows, math.ceil(4 / (1 - confidence)))
    levels = np.arange(1, count + 1) / (count + 1)
    return shortest_interval(
        np.quantile(outcomes, levels, weights=weights, method="inverted_cdf"), confidence
    )


def _warnings(frame: pd.DataFrame, failures: list[LeoptError], resamples: int) -> Iterable[str]:
    if failures:
        yield (
            f"{len(failures)} of {resamples} refits failed and were left out, so the intervals may be too "
            f"narrow. The first: {failures[0]}"
        )
    if (worst := frame["infeasible"].max()) > 0:
        yield (
            f"A decision meets an outcome with no feasible second stage with a chance of up to {worst:.2%}. "
            "Unless infeasible_cost= prices those outcomes, the other figures leave them out."
        )
