"""How far a forecast and its decision move when they are made again from another history."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Evaluation, Floats, LeoptError, Problem, Scenarios
from leopt.prescribe.adapter import Bootstrap
from leopt.prescribe.outlook.truths import Departures, Moments, Truths
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs
from leopt.prescribe.projection import projected
from leopt.prescribe.solving import CACHED_PROBLEMS
from leopt.runtime.context import RunContext

LARGEST_DOUBT = 0.5  # the share of its variance that is its own error, if a forecast rests on a single row

Decide = Callable[[Plan], Floats]
Evaluate = Callable[[Problem, Floats, Scenarios], Evaluation]


class Case(NamedTuple):
    """A decision, with the forecast that it meets."""

    problem: Problem
    first_stage: Floats
    scenarios: Scenarios


def cases(programs: Programs, decisions: Floats) -> Iterator[Case]:
    """For each program, given the decision of every row. Under controls, the forecast follows from that."""
    known, first_stages = programs.settled(decisions)
    problem_for = lru_cache(CACHED_PROBLEMS)(known.problem)
    controls = decisions[:, programs.controls.variables] if programs.controls else None
    for rows, scenarios in programs.forecasts(controls):
        row = int(np.min(rows))
        if programs.first_row[programs.of_row[row]] == row:
            problem = problem_for(int(known.group[row]))
            yield Case(problem, first_stages[row], projected(scenarios, problem)[0])


def figure(found: Evaluation) -> Floats:
    """The objective over the feasible outcomes, and then the rates of failure."""
    weights = np.where(np.isfinite(found.values), found.weights, 0.0)
    objective = replace(found, weights=weights / weights.sum()).objective if weights.any() else nan
    return np.array([objective, found.infeasible_share, *(one.rate for one in found.violations)])


class Refit(NamedTuple):
    """What one refit says about each program."""

    forecast: Moments
    """For the real decisions, of shape `(programs, k)`."""
    figures: list[Floats]
    """Three of `figure`: the real decision and its own on its forecast, and its own on the real one."""


@dataclass(frozen=True)
class Refitting:
    """The job of one refit. `decisions` are the real ones, and `forecast` is what they meet."""

    bootstrap: Bootstrap
    decide: Decide
    evaluate: Evaluate
    decisions: Floats
    forecast: Moments

    def __call__(self, rng: np.random.Generator, _: RunContext) -> Iterator[Refit | LeoptError]:
        try:
            yield self._refit(rng)
        except LeoptError as error:
            yield error

    def _refit(self, rng: np.random.Generator) -> Refit:
        plan, judged = self.bootstrap.draw(rng)
        own = self.decide(plan)
        of_real = list(cases(judged, self.decisions))
        of_own = cases(judged, own) if judged.controls else _with_decisions(of_real, judged, own)
        delivered = cases(self.bootstrap.real.judged, own)
        forecast = Moments.stacked([Moments.of(case.scenarios) for case in of_real])
        figures = []
        for program, (real, promised, met) in enumerate(zip(of_real, of_own, delivered, strict=True)):
            # Less history makes a forecast wider, which is no part of the curse.
            stretch = _mean_ratio(self.forecast.spread[program], forecast.spread[program])
            seen = [figure(self.evaluate(*_stretched(case, stretch, rng))) for case in (real, promised)]
            figures.append(np.array([*seen, figure(self.evaluate(*met))]))
        return Refit(forecast, figures)


def _with_decisions(found: list[Case], programs: Programs, decisions: Floats) -> Iterator[Case]:
    return (
        case._replace(first_stage=own) for case, own in zip(found, decisions[programs.first_row], strict=True)
    )


def _mean_ratio(spread: Floats, other: Floats) -> float:
    both = (spread > 0) & (other > 0)
    return float(np.exp(np.log(spread[both] / other[both]).mean())) if both.any() else 1.0


def _stretched(case: Case, factor: float, rng: np.random.Generator) -> Case:
    weights = case.scenarios.weights
    centre = weights @ case.scenarios.values
    values = centre + factor * (case.scenarios.values - centre)
    return case._replace(
        scenarios=Scenarios(Truths(case.problem, case.scenarios).possible(values, weights, rng), weights)
    )


def curse(real: Floats, refits: Floats, sign: float) -> Floats:
    """The optimizer's curse on each `figure`, as a loss, from the real one and those of the `refits`.

    A refit's decision does worse on the real forecast than it promised, as the real one does on the truth.
    Any error of the forecast raises a convex cost, chosen or not. The truths hold that part, so it comes off.
    """
    bad = np.r_[sign, np.ones(len(real) - 1)]
    of_real, promised, delivered = (
        pd.DataFrame(bad * part).mean().to_numpy() for part in refits.swapaxes(0, 1)
    )
    return np.asarray(np.nan_to_num(delivered - promised - np.abs(of_real - bad * real)).clip(0))


class Variation:
    """The error of estimation in the `real` forecast for one decision, from its `refits`, `(refits, k)`.

    With many features, half a history has far more than twice the whole's variance. A regression's precision
    is linear in one over its rows, which gives the whole's error from how much wider the halves are.
    """

    def __init__(self, real: Moments, refits: Moments, *, are_halves: bool) -> None:
        self._moves = refits.centre - real.centre
        unit = np.where(real.spread > 0, real.spread, np.inf)
        ratios = np.where(real.spread > 0, np.maximum(refits.spread / unit, 0.1), 1.0)
        self._logs = np.log(ratios) - np.log(ratios).mean(axis=0)
        self.learns_spread = bool(np.abs(self._logs).max() > 1e-9)
        """If not, the shape of the scenarios is no estimate either."""
        # Variances are shares of the forecast's, which is π / 2 squared spreads if it is normal.
        moved = np.mean((self._moves / unit) ** 2, axis=0) * 2 / np.pi
        growth = np.clip(np.mean(ratios**2, axis=0) - 1, 0, 2 * moved) if are_halves else 0 * moved
        self.shrinkage = 1 / (1 + 2 * growth)
        """The variance of the whole's error, as a share of that of the moves."""
        self._doubt = np.minimum(self.shrinkage * moved, LARGEST_DOUBT)

    def departures(self, count: int, independent: int, rng: np.random.Generator) -> Departures:
        """Student's draws with the covariance of the refits, which are too few to show the tails."""
        refits = len(self._moves)
        freedom = max(min(refits, independent - 1), 3)
        mixes = rng.standard_normal((count, refits)) / np.sqrt(
            refits * rng.chisquare(freedom, (count, 1)) / freedom
        )
        size = np.sqrt(self.shrinkage)
        return Departures(
            shift=size * (mixes @ self._moves),
            factor=np.exp(size * (mixes @ self._logs)),
            doubt=self._doubt,
        )
