"""What each decision can be expected to bring, given that the forecast was itself estimated."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from leopt.assess.statistics.intervals import shortest_interval
from leopt.core import (
    Evaluation,
    Floats,
    LeoptError,
    Problem,
    Progress,
    Reporter,
    Scenarios,
    located,
)
from leopt.core.arguments import check_seed, checked_confidence, whole_number
from leopt.prescribe.adapter import Bootstrap
from leopt.prescribe.controls.choices import Case
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers

Decide = Callable[[Plan], Floats]
Evaluate = Callable[[Problem, Floats, Scenarios], Evaluation]

# Round figures. With 50 refits, a standard error is known to about a tenth; each costs a fit and its solves.
RESAMPLES = 50
MIN_RESAMPLES = 10
MAX_RESAMPLES = 10_000
POOLED_OUTCOMES = 5000  # for each decision, over all the refits: enough for the tails of a 99% interval


def outlook(
    bootstrap: Bootstrap,
    decide: Decide,
    evaluate: Evaluate,
    confidence: float,
    resamples: int,
    seed: int,
    workers: Workers,
    progress: Reporter | None,
) -> pd.DataFrame:
    """A bootstrap of deciding and then predicting, in which the real fit plays the truth.

    A refit's decision does worse on the real fit than the refit promised, and the real decision does worse
    on the truth by about as much. That is the optimizer's curse, which the estimate is corrected for.
    """
    confidence = checked_confidence(confidence, only_describes=True)
    resamples = whole_number("resamples", resamples, MIN_RESAMPLES, MAX_RESAMPLES)
    check_seed(seed)
    plan, judged = bootstrap.real
    programs = plan.programs
    decisions = decide(plan)[programs.first_row]
    plan.warn_if_unproved()
    replicates = []
    failures = []
    job = partial(_refit, bootstrap, decide, evaluate, decisions, resamples)
    tasks = enumerate(np.random.default_rng(seed).spawn(resamples))
    report = progress or (lambda _: None)
    report(Progress("Refitting", 0, resamples))
    for done, replicate in enumerate(workers.map(job, tasks, resamples), 1):
        if isinstance(replicate, _Replicate):
            replicates.append(replicate)
        else:
            failures.append(replicate)
        if len(failures) > resamples // 2:
            with located("No outlook: most refits to a resampled history fail"):
                raise replicate
        report(Progress("Refitting", done, resamples))

    reach = float(stdtrit(max(min(len(replicates), bootstrap.independent - 1), 1), (1 + confidence) / 2))
    figures = [
        _figures(program, case, decisions[program], replicates, evaluate, reach)
        | _outcomes(
            np.concatenate([replicate.outcomes[program] for replicate in replicates]),
            bootstrap.independent,
            confidence,
        )
        for program, case in enumerate(judged.cases())
    ]
    decided = plan.to_frame()
    columns = ["expected", "lower", "upper", "outcome_lower", "outcome_upper", "infeasible"]
    columns += [name for name in figures[0] if name.startswith("violation ")] if figures else []
    frame = pd.DataFrame(figures, columns=columns, dtype=float).iloc[programs.of_row].set_axis(decided.index)
    frame.insert(0, "predicted", np.array(decided.attrs["objective"], float))
    notes = [*decided.attrs["notes"], *bootstrap.notes, *_warnings(frame, failures, resamples)]
    frame.attrs = {"confidence": confidence, "resamples": len(replicates), "seed": int(seed), "notes": notes}
    return frame


def _refit(
    bootstrap: Bootstrap,
    decide: Decide,
    evaluate: Evaluate,
    decisions: Floats,
    resamples: int,
    task: tuple[int, np.random.Generator],
    _: RunContext,
) -> Iterator["_Replicate | LeoptError"]:
    # Each refit takes other quantiles, so that together they reach into the tails.
    turn, rng = task
    count = -(-POOLED_OUTCOMES // resamples)
    levels = (np.arange(count) + (turn + 0.5) / resamples) / count
    try:
        refit = bootstrap.draw(rng)
        own = decide(refit.plan)[bootstrap.real.plan.programs.first_row]
        yield _Replicate(own, decisions, refit.judged, evaluate, levels)
    except LeoptError as error:
        yield error


class _Replicate:
    """What one refit says about each program. A figure is the objective, then the rates of failure."""

    def __init__(
        self, own: Floats, real: Floats, judged: Programs, evaluate: Evaluate, levels: Floats
    ) -> None:
        self.decisions = own
        self.promised: list[Floats] = []
        self.of_real: list[Floats] = []
        self.outcomes: list[Floats] = []
        for program, case in enumerate(judged.cases()):
            self.promised.append(_figure(evaluate(*case(own[program]))))
            found = evaluate(*case(real[program]))
            self.of_real.append(_figure(found))
            kept = np.isfinite(found.values) & (found.weights > 0)
            values = found.values[kept]
            weights = found.weights[kept]
            self.outcomes.append(
                np.quantile(values, levels, weights=weights, method="inverted_cdf") if kept.any() else values
            )


def _figure(found: Evaluation) -> Floats:
    weights = np.where(np.isfinite(found.values), found.weights, 0.0)
    objective = replace(found, weights=weights / weights.sum()).objective if weights.any() else math.nan
    return np.array([objective, found.infeasible_share, *(one.rate for one in found.violations)])


def _figures(
    program: int,
    case: Callable[[Floats], Case],
    decision: Floats,
    replicates: list[_Replicate],
    evaluate: Evaluate,
    reach: float,
) -> dict[str, float]:
    problem, first_stage, scenarios = case(decision)
    real = _figure(evaluate(problem, first_stage, scenarios))
    delivered = [_figure(evaluate(*case(replicate.decisions[program]))) for replicate in replicates]
    surprises = pd.DataFrame(np.array(delivered) - [replicate.promised[program] for replicate in replicates])
    moves = pd.Series([replicate.of_real[program][0] - real[0] for replicate in replicates])
    surprise, *failures = surprises.mean()
    names = ["infeasible", *(f"violation {group.name}" for group in problem.chance)]
    # Only the part that comes from choosing is a curse. The rest is the real fit's own noise.
    expected = real[0] + np.median([0.0, surprise, surprise + moves.mean()])
    # The refits may retreat to a safe decision that never surprises, so the real one's moves count too.
    # Mean squares are about zero, since the correction is itself uncertain.
    error = reach * math.sqrt(max((surprises[0] ** 2).mean(), (moves**2).mean()))
    return {
        "expected": expected,
        "lower": expected - error,
        "upper": expected + error,
        **dict(zip(names, np.minimum(real[1:] + np.maximum(failures, 0.0), 1.0), strict=True)),
    }


def _outcomes(pooled: Floats, independent: int, confidence: float) -> dict[str, float]:
    """The refits repeat one history, so the pool is thinned to as many values as that has."""
    if not len(pooled):
        return {}
    count = min(max(independent, math.ceil(4 / (1 - confidence))), len(pooled))
    low, high = shortest_interval(np.quantile(pooled, np.arange(1, count + 1) / (count + 1)), confidence)
    return {"outcome_lower": low, "outcome_upper": high}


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
