"""The solves that lead to one decision whose chance constraints hold on fresh data."""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import bdtrc

from leopt.core import Chance, InfeasibleError, LeoptError, Problem, Scenarios, Solution
from leopt.prescribe.calibration import wording
from leopt.prescribe.calibration.counting import Counting, strictest
from leopt.prescribe.calibration.covering import Covering
from leopt.prescribe.calibration.evidence import Evidence
from leopt.prescribe.projection import projected
from leopt.prescribe.search import Search, Solved, Trial
from leopt.solvers.chance.notes import ON_SAMPLE_ONLY
from leopt.solvers.evaluate import evaluate_each
from leopt.solvers.solve import certainty_note

# Round figures.
CORRECTIONS = 2  # solves after the first, where a decision clearly misses its level
LOOSENINGS = (1.1, 1.25, 1.5, 2, 3, 5)  # of the allowed rate, where the model's limits do not let it be met
CLEARLY = 1.2  # times the allowed rate, which held-out errors must exceed to overrule a forecast,
SIGNIFICANCE = 0.1  # at this level. A false alarm costs only a little cover.


def calibrate(problem: Problem, scenarios: Scenarios, evidence: Evidence, may_fall_short: bool) -> Search:
    """A search for the best decision that meets each chance constraint at its level on fresh data.

    Where only the scenarios can be met at that level, it finds the highest within reach if it
    `may_fall_short`, and is otherwise infeasible.
    """
    if len(scenarios) == 1:
        found = yield from _solved(problem, scenarios)
        return _noted(found, *map(wording.without_spread, problem.chance))
    search = _within_reach if may_fall_short else _at_level
    found = yield from search(problem, scenarios, evidence.degrees(scenarios))
    basis = evidence.basis(scenarios)
    if evidence.held_out and found.solution.decision is not None:
        tested = projected(evidence.held_out.around(scenarios), problem)[0]
        if refuted := _refuted(problem, tested, found):
            basis = len(tested), evidence.unit
            try:
                found = yield from search(problem, tested, math.inf)
                found = _noted(found, wording.overruled(refuted))
            except InfeasibleError:
                if not may_fall_short:
                    raise
                found = _noted(found, wording.not_overruled(refuted))
    if not any(map(wording.falls_short, found.solution.notes)):
        found = _noted(found, *(wording.supported(group, *basis) for group in problem.chance))
    # These may be true of the program that was solved, but not of the user's.
    untrue = {ON_SAMPLE_ONLY, *certainty_note(found.trial.problem)} - set(certainty_note(problem))
    notes = tuple(note for note in found.solution.notes if note not in untrue)
    return found._replace(solution=replace(found.solution, notes=notes))


def _solved(problem: Problem, scenarios: Scenarios) -> Search:
    trial = Trial(problem, scenarios)
    (outcome,) = yield [trial]
    if isinstance(outcome, LeoptError):
        raise outcome
    return outcome or Solved(trial=trial, solution=_out_of_time(problem), reduced=math.nan)


def _out_of_time(problem: Problem) -> Solution:
    worst = problem.sign * math.inf
    return Solution(
        status="limit",
        decision=None,
        objective=worst,
        bound=-worst,
        gap=math.inf,
        method="",
        scenarios=0,
        iterations=0,
        seconds=0.0,
    )


def _within_reach(problem: Problem, scenarios: Scenarios, degrees: float) -> Search:
    """At the stated levels, or else at the highest that the model's other constraints allow."""
    with suppress(InfeasibleError):
        return (yield from _at_level(problem, scenarios, degrees))
    # If this fails too, its error names the user's own constraints.
    on_sample = yield from _solved(problem, scenarios)
    for factor in LOOSENINGS:
        groups = tuple(_loosened(group, factor) for group in problem.chance)
        with suppress(InfeasibleError):
            found = yield from _at_level(replace(problem, chance=groups), scenarios, degrees)
            if found.solution.decision is not None:
                return _noted(found, wording.loosened(groups))
    return _noted(on_sample, wording.on_sample(problem.chance))


def _loosened(group: Chance, factor: float) -> Chance:
    return replace(group, probability=max(1 - factor * group.allowed, group.probability / 2))


def _at_level(problem: Problem, scenarios: Scenarios, degrees: float) -> Search:
    if scenarios.exact:
        return (yield from _solved(problem, scenarios))
    if not (is_kept := scenarios.weights > 0).all():
        scenarios = Scenarios(scenarios.values[is_kept], scenarios.weights[is_kept], exact=False)
    groups = [group for group in problem.chance if group.allowed]
    offers = [Covering.of(problem, group, scenarios.values, scenarios.weights, degrees) for group in groups]
    coverings = [covering for covering in offers if covering]
    if others := [group for group, covering in zip(groups, offers, strict=True) if not covering]:
        probe = yield from _probed(_covered(problem, coverings), others, scenarios)
        if probe.solution.decision is None:
            return probe
        counting = Counting(probe.trial.problem, scenarios, probe.solution.decision.vector, degrees)
        tightened, widening = counting.tightened(others)
        problem = replace(problem, chance=tuple(tightened.get(one.name, one) for one in problem.chance))
        scenarios = counting.with_widened(widening)
    return (yield from _corrected(problem, coverings, scenarios))


def _probed(problem: Problem, groups: list[Chance], scenarios: Scenarios) -> Search:
    """A decision that shows how many scenarios these groups rest on."""
    with suppress(InfeasibleError):
        return (yield from _solved(strictest(problem, groups), scenarios))
    return (yield from _solved(problem, scenarios))


def _covered(problem: Problem, coverings: list[Covering]) -> Problem:
    for covering in coverings:
        problem = covering.imposed_on(problem)
    return problem


def _corrected(problem: Problem, coverings: list[Covering], scenarios: Scenarios) -> Search:
    """The last of a few decisions that does not fall short, each asked for what the one before it missed."""
    tried = []
    enough = []
    for _ in range(1 + CORRECTIONS):
        found = yield from _solved(_covered(problem, coverings), scenarios)
        if found.solution.decision is None:
            break
        misses = [covering.miss(found.solution.decision.vector) for covering in coverings]
        tried.append(found)
        if max(misses, default=0) <= 0:
            enough.append(found)
        if not any(misses) or found.solution.status == "limit":
            break
        for covering, miss in zip(coverings, misses, strict=True):
            covering.correct(miss)
    return (enough or tried or [found])[-1]


def _refuted(problem: Problem, tested: Scenarios, found: Solved) -> list[Chance]:
    """The groups that the decision breaks clearly too often in the `tested` scenarios."""
    assert found.solution.decision is not None
    violated = evaluate_each(problem, found.solution.decision.vector[None], tested.values).violated
    allowed = [min(max(CLEARLY * group.allowed, 1 / len(tested)), 1) for group in problem.chance]
    chances = bdtrc(np.sum(np.asarray(violated), axis=0) - 1, len(tested), allowed)
    return list(compress(problem.chance, chances < SIGNIFICANCE))


def _noted(found: Solved, *notes: str) -> Solved:
    return found._replace(solution=replace(found.solution, notes=(*found.solution.notes, *notes)))
