"""A chance constraint of any form, tightened by what an exact solve gains from knowing its scenarios.

A decision that meets all `n` scenarios, and rests on `s` of them, fails on fresh data with a chance of about
`s / (n + 1)`, since each of those would fail if it were left out (Campi and Garatti's wait-and-judge). Each
waived scenario adds one more, and the free choice of which to waive adds some too. Where even none may be
waived, the decision must also meet the scenarios moved further from their mean.
"""

from dataclasses import replace

import numpy as np

from leopt.core import Chance, Floats, Integers, Problem, Scenarios
from leopt.prescribe.calibration.tails import allowed_on_model, effective_size
from leopt.solvers.evaluate import evaluate_each

# Choosing r scenarios to waive adds about this times (s - 1)^(2/3) r^(1/3) failures. The powers are those of
# cube-root asymptotics, and the factor comes from exact solves for 5 and 20 products.
CHOICE = 0.8
CVAR_WAIVES = 0.5  # at most about this share of its tail, in the same solves
WIDENINGS = 1 + np.geomspace(0.02, 2, 12)
_NUDGE = 1e-3  # of a scenario's distance from the mean: more than a solver's tolerance
_NO_WEIGHT = 1e-6  # of all widened scenarios together, which must be met but are not priced


def strictest(problem: Problem, groups: list[Chance]) -> Problem:
    """These groups always hold in it. Its decisions need not be whole, which would hide what binds."""
    first = replace(problem.first, integer=np.zeros_like(problem.first.integer))
    always = {group: replace(group, probability=1.0, approximation=None) for group in groups}
    return replace(problem, first=first, chance=tuple(always.get(group, group) for group in problem.chance))


class Counting:
    """What a `decision` for `problem` shows about the groups that are left in it.

    `degrees` are those of `Evidence.degrees`.
    """

    def __init__(self, problem: Problem, scenarios: Scenarios, decision: Floats, degrees: float) -> None:
        self._support = problem.support
        self._problem = replace(problem, support=None)
        self._scenarios = scenarios
        self._decision = decision
        self._size = effective_size(scenarios.weights)
        self._degrees = degrees
        resting = self._failures(1 + _NUDGE) - self._failures(1.0)
        # Ties, as among counts, make more scenarios bind than the decision needs.
        self._resting = resting.clip(1, problem.decisions.size)

    def _widened(self, factor: float) -> Floats:
        mean = self._scenarios.weights @ self._scenarios.values
        return np.asarray(mean + factor * (self._scenarios.values - mean))

    def _failures(self, factor: float) -> Integers:
        """For each group, in how many of the scenarios so widened."""
        found = evaluate_each(self._problem, self._decision[None], self._widened(factor))
        return np.asarray(np.asarray(found.violated).sum(axis=0))

    def tightened(self, groups: list[Chance]) -> tuple[dict[str, Chance], float]:
        """Each of these groups as it must be asked of the scenarios, by name, and the widening they need."""
        names = [group.name for group in self._problem.chance]
        found = {}
        widening = 1.0
        for group in groups:
            place = names.index(group.name)
            allowed = allowed_on_model(group.allowed, self._resting[place], self._degrees) * (self._size + 1)
            found[group.name] = self._waiving(group, self._resting[place], allowed)
            if self._resting[place] > allowed:
                widening = max(widening, self._widening(place, allowed))
        return found, widening

    def _waiving(self, group: Chance, resting: int, allowed: float) -> Chance:
        """The group that waives as many scenarios as leave at most `allowed` failures to expect."""
        waived = np.arange(int(allowed) + 1)
        failures = waived + resting + CHOICE * np.cbrt((resting - 1) ** 2 * waived)
        most = waived[failures <= allowed * (1 + 1e-9)].max(initial=0)
        if not most:
            return replace(group, probability=1.0, approximation=None)
        share = most / self._size / (CVAR_WAIVES if group.approximation else 1)
        return replace(group, probability=1 - min(share, group.allowed))

    def _widening(self, place: int, allowed: float) -> float:
        """In an exponential tail, how fast widening adds failures says how fast cover removes them."""
        resting = self._resting[place]
        wanted = resting / allowed
        # Too few failures would give a rough rate, and too many are no tail.
        enough = min(max(wanted * resting, resting + 10), len(self._scenarios) / 2)
        for factor in WIDENINGS:
            if (failures := self._failures(factor)[place]) >= enough:
                break
        if failures <= resting:
            return 1.0
        rate = np.log(failures / resting) / (1 - 1 / factor)
        return float(1 + np.log(wanted) / rate)

    def with_widened(self, factor: float) -> Scenarios:
        """The scenarios, and those so widened at almost no weight."""
        scenarios = self._scenarios
        if factor == 1:
            return scenarios
        widened = self._widened(factor)
        values = np.vstack([scenarios.values, widened.clip(*self._support) if self._support else widened])
        weights = np.append((1 - _NO_WEIGHT) * scenarios.weights, _NO_WEIGHT * scenarios.weights)
        return Scenarios(values, weights, exact=False, columns=scenarios.columns)
