"""Which of a distribution's rare outcomes matter to a decision, found by trying them.

A sample's spread says nothing of the outcomes that it misses. Those matter if they would add much to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leopt.core import Distribution, Floats, Problem
from leopt.core.distributions.strata import Events, Strata, affordable_strata, rare_rows, tails
from leopt.solvers.sampling_error import SamplingError

_NEGLIGIBLE = 0.5  # of the variance. With less, small plain samples of normal demand would be stratified too.
_ORDINARY = 3  # standard deviations, within which a change in the objective is no surprise
_PILOT = 32, 256  # the least and the most plain draws that show the usual objective
_WORK = 8  # a sample's size over the scenarios that are spent on trying its rare outcomes
_TAIL_TRIES = 4  # of each stretch of a tail, each with other values of the other entries
_ROW_TRIES = 64  # of a rare row, whose cost may well hinge on those
_MAX_VALUES = 2**22  # tried at once
_NO_DECAY = 0.95  # of a tail's share of the mean, from one tenth to the next. At 1, there is no mean.

Objective = Callable[[Floats], Floats]
"""A fixed decision's values for `(n, k)` outcomes. They are infinite where it is infeasible."""


class Rare(NamedTuple):
    events: Events = ()
    """Those that need strata of their own."""
    beyond_reach: float = 0.0
    """What the tails add to the mean beyond where they can be followed. Infinite if there is no mean."""

    def strata(self, size: int) -> Strata | None:
        return Strata(self.events, size) if self.events else None

    def error_model(self, size: int) -> SamplingError:
        return SamplingError(self.strata(size), self.beyond_reach)

    def joined(self, other: Rare) -> Rare:
        """For batches that two decisions share."""
        return Rare(tuple(sorted({*self.events, *other.events})), max(self.beyond_reach, other.beyond_reach))


def affordable_rows(distribution: Distribution, size: int) -> Events:
    """The rare rows of its tables, unless there are more than a sample of `size` can give a stratum each."""
    rows = rare_rows(distribution, size)
    return rows if len(rows) < affordable_strata(size) else ()


def rare_outcomes(
    problem: Problem,
    distribution: Distribution,
    objective: Objective,
    size: int,
    rng: np.random.Generator,
    *,
    draws: int | None = None,
    optimizing: bool = False,
) -> Rare:
    """For samples of `size` scenarios, with that many `draws` among them if there are several.

    When `optimizing`, a rare row that leaves this decision cold may matter to another. So all are kept, if
    the sample affords that.
    """
    rows = rare_rows(distribution, size)
    ends = tails(distribution, size)
    is_affordable = len(rows) < affordable_strata(size)
    kept = rows if optimizing and is_affordable else ()
    if not ends and len(kept) == len(rows):
        return Rare(kept)
    trial = _Trial(problem, distribution, objective, draws or size, rng)
    if not trial.has_pilot:
        return Rare(kept)
    suspects = trial.of_tails(ends)
    if not is_affordable:
        suspects += trial.of_each_row(rows)
    elif rows and not kept:
        suspects.append(trial.of_rows_together(rows, size))
    suspects.sort(key=lambda one: one.variance)
    totals = np.cumsum([one.variance for one in suspects])
    found = [one for one, total in zip(suspects, totals, strict=True) if total > trial.negligible]
    events = (event for one in found for event in one.events)
    return Rare((*kept, *events), sum(one.beyond_reach for one in found))


class _Suspect(NamedTuple):
    events: Events
    variance: float
    """What they add to that of a plain sample, as far as it would miss them."""
    beyond_reach: float = 0.0


class _Trial:
    def __init__(
        self,
        problem: Problem,
        distribution: Distribution,
        objective: Objective,
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        self._problem = problem
        self._distribution = distribution
        self._objective = objective
        self._draws = draws
        self._rng = rng
        count = int(np.clip(draws // _WORK, *_PILOT))
        uniform = rng.random((count, distribution.draws))
        values = self._values(uniform)
        is_finite = np.isfinite(values)
        self._pilot = uniform[is_finite]
        self._usual = values[is_finite]
        self.has_pilot = len(self._usual) > count // 2
        if self.has_pilot:
            # A rare outcome that did turn up must not hide itself in the spread.
            trimmed = self._usual.clip(*np.sort(self._usual)[[1, -2]])
            self._deviation = max(trimmed.std(), 1e-9 * abs(trimmed.mean()))
            self.negligible = _NEGLIGIBLE * self._deviation**2

    def _values(self, uniform: Floats) -> Floats:
        """NaN for a scenario that the model's declared range rules out, as it may a normal's far tail."""
        distribution = self._distribution
        with np.errstate(all="ignore"):
            drawn = distribution.steered(uniform, self._rng)
        is_valid = np.isfinite(drawn).all(axis=1)
        outcomes = distribution.as_sample(np.nan_to_num(drawn)).arranged(self._problem.uncertain)
        if self._problem.support is not None:
            lower, upper = self._problem.support
            is_valid &= ((lower <= outcomes) & (outcomes <= upper)).all(axis=1)
        values = np.full(len(uniform), np.nan)
        if is_valid.any():
            values[is_valid] = self._objective(outcomes[is_valid])
        return values

    def _surprises(self, cases: Sequence[Events], most_tries: int, unknown: float = 0.0) -> Floats:
        """Shape `(cases, tries)`: how far each case's events move the objective of the pilot's draws."""
        width = self._distribution.draws
        tries = int(np.clip(self._draws // _WORK // max(len(cases), 1), 1, most_tries))
        others = self._pilot[:tries]
        tries = len(others)
        step = max(_MAX_VALUES // (tries * max(width, self._distribution.dimension)), 1)
        values = np.empty((len(cases), tries))
        for start in range(0, len(cases), step):
            part = cases[start : start + step]
            uniform = np.tile(others, (len(part), 1, 1))
            for own, events in zip(uniform, part, strict=True):
                for event in events:
                    own[:, event.draw] = (event.low + event.high) / 2
            values[start : start + step] = self._values(uniform.reshape(-1, width)).reshape(-1, tries)
        distances = abs(values - self._usual[:tries])
        distances[np.isnan(distances)] = unknown
        return np.where(distances > _ORDINARY * self._deviation, distances, 0.0)

    def _variances(self, probabilities: Sequence[float], surprises: Floats) -> Floats:
        return np.asarray(np.minimum(probabilities, 1 / self._draws) * (surprises**2).mean(axis=1))

    def of_each_row(self, rows: Events) -> list[_Suspect]:
        surprises = self._surprises([(row,) for row in rows], _ROW_TRIES)
        variances = self._variances([row.probability for row in rows], surprises)
        return [_Suspect((row,), variance) for row, variance in zip(rows, variances, strict=True)]

    def of_rows_together(self, rows: Events, size: int) -> _Suspect:
        strata = [stratum for stratum in Strata(rows, size).strata if stratum.events]
        surprises = self._surprises([stratum.events for stratum in strata], _ROW_TRIES)
        return _Suspect(rows, self._variances([stratum.probability for stratum in strata], surprises).sum())

    def of_tails(self, ends: Sequence[Events]) -> list[_Suspect]:
        """Most tails are cleared at their far end. One that is infeasible or ruled out there is not."""
        far = self._surprises([tail[-1:] for tail in ends], _TAIL_TRIES, unknown=math.inf)
        worst = (far**2).mean(axis=1) / self._draws
        ends = [tail for tail, own in zip(ends, worst, strict=True) if own > self.negligible / len(ends)]
        if not ends:
            return []
        surprises = self._surprises([(event,) for tail in ends for event in tail], _TAIL_TRIES)
        surprises[np.isinf(surprises)] = 0.0
        suspects = []
        for tail, own in zip(ends, np.split(surprises, len(ends)), strict=True):
            probabilities = np.array([event.probability for event in tail])
            variance = self._variances(list(probabilities), own).sum()
            suspects.append(_Suspect(tail, variance, _remainder((probabilities * own.mean(axis=1))[:-1])))
        return suspects


def _remainder(shares: Floats) -> float:
    """What would follow these shares of the mean, if they went on falling as fast as they lately have."""
    last = shares[-4:]
    decay = (last[1:] / last[:-1]).min() if last.all() else 0.5
    return float(last[-1] * decay / (1 - decay)) if decay < _NO_DECAY else math.inf
