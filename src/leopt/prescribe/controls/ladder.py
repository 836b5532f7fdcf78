"""Choosing controls by trial: fix them at a rung, forecast there, solve, and keep the best.

The rungs are the listed values, or those that the model allows an integer, or a grid that is refined near
the best. Several controls start from a coarser grid, or from past values if there are more than four, and
then move one at a time and together. Rungs with no feasible decision are passed over.
"""

import math
from collections.abc import Callable, Generator, Iterable
from itertools import product

import numpy as np

from leopt.core import Floats, InfeasibleError, InputError, LeoptError, listing
from leopt.prescribe.controls.columns import Controls
from leopt.prescribe.controls.region import Region
from leopt.prescribe.controls.response import ROUNDING, UNMOVED
from leopt.prescribe.search import Outcome, Search, Solved, Trial, concluded

# Round figures, which trade solves for reach.
MAX_CONTROLS = 50  # a row takes some 60 solves for each
MAX_RUNGS = 1000  # a finite set up to this size is tried in full
RESOLUTION = 1024  # steps across the range of a continuous control
FIRST_RUNGS = 128  # in the opening grid
FIRST_STEPS = 32  # of that grid, along one control at most
SWEEP_STEPS = 8  # along each of several controls, with the others at their best
LEADERS = 3  # rungs around which the grid is first refined, since a forecast by trees has many peaks
PASSES = 4  # at one step size, while they improve
FIRMNESS = 1e3  # how much rather the other controls give way than the one that is being moved

SEARCHED = (
    "came from a search over a ladder, refined near the best rung, and the rest of the decision was solved "
    "for it. A better value between the rungs is not ruled out, so the status is 'converged', with no gap."
)

Rungs = Callable[[Floats], list[Trial]]
"""The program at each of `(n, m)` values of the controls."""
_Steps = Generator[list[Trial], list[Outcome], None]


class Ladder:
    """The values that each control may take in `region`: all of them, or a fine lattice over its range."""

    def __init__(self, region: Region, controls: Controls) -> None:
        self._region = region
        self._history = controls.history
        self.names = controls.names
        box = region.box()
        self.is_empty = box is None
        self._is_finite = True
        self.axes = [
            self._axis(control, controls, *ends) for control, ends in enumerate(zip(*box or (), strict=True))
        ]
        self.is_listed = self._is_finite and math.prod(map(len, self.axes)) <= MAX_RUNGS
        """Whether every rung is tried."""
        self._held = np.array([self.is_listed or ladder is not None for ladder in controls.ladders])
        self._weights = np.array([1 / (np.ptp(axis) or 1) if len(axis) else 1 for axis in self.axes])

    def _axis(self, control: int, controls: Controls, least: float, most: float) -> Floats:
        if (ladder := controls.ladders[control]) is not None:
            hair = 1e-9 * abs(ladder)
            return ladder[(least <= ladder + hair) & (ladder - hair <= most)]
        is_bounded = math.isfinite(most - least)
        if not is_bounded:  # an open end closes at the history's, or as far again beyond the other end
            past = self._history[:, control]
            if least == -math.inf:
                least = past.min() if past.min() < most else most - np.ptp(past)
            if most == math.inf:
                most = past.max() if past.max() > least else least + np.ptp(past)
        values = None
        if self._region.is_whole(control):
            if most - least <= RESOLUTION:
                values = np.arange(math.ceil(least), math.floor(most) + 1.0)
        elif is_bounded:
            values = self._region.values(control, least, most)
        self._is_finite &= is_bounded and values is not None
        return np.linspace(least, most, RESOLUTION + 1) if values is None else values

    def allowed(self, point: Floats, moved: int | None = None) -> Floats | None:
        """The nearest rung that the model and the hull allow, if there is one."""
        if len(point) == 1 and not self._region.has_integers:
            return point
        weights = self._weights * np.where(np.arange(len(point)) == moved, FIRMNESS, 1)
        return self._region.nearest(point, weights, self._held)

    def opening(self) -> tuple[list[Floats], int]:
        """The first rungs, and into how many steps they cut each control's range."""
        count = len(self.axes)
        steps = min(FIRST_STEPS, int(FIRST_RUNGS ** (1 / count)) - 1)
        points: Iterable[Floats]
        if self.is_listed or not all(map(len, self.axes)):
            points = map(np.array, product(*self.axes))
        elif steps >= 2:
            points = map(np.array, product(*(self.spread(control, steps) for control in range(count))))
        else:
            past = self._history[:: -max(2 * len(self._history) // FIRST_RUNGS, 1)]
            points = (np.array([self.beside(*entry, 0) for entry in enumerate(row)]) for row in past)
        rungs = [rung for point in points if (rung := self.allowed(point)) is not None]
        # From the middle outwards, so that a time limit leaves the likeliest tried.
        centre = np.mean(rungs, axis=0) if rungs else 0
        return sorted(rungs, key=lambda rung: abs(rung - centre) @ self._weights), max(steps, SWEEP_STEPS)

    def spread(self, control: int, steps: int) -> Floats:
        axis = self.axes[control]
        return axis[np.unique(np.linspace(0, len(axis) - 1, steps + 1).round().astype(int))]

    def beside(self, control: int, value: float, share: float) -> float:
        """The value that lies this share of the control's values away, and at least one, unless it is 0."""
        axis = self.axes[control]
        stride = np.sign(share) * math.ceil(abs(share) * (len(axis) - 1))
        return float(axis[int(np.clip(abs(axis - value).argmin() + stride, 0, len(axis) - 1))])


class Climb:
    """One row's search of a ladder."""

    def __init__(self, ladder: Ladder, rungs: Rungs) -> None:
        self._ladder = ladder
        self._rungs = rungs
        self._outcomes: dict[bytes, Outcome] = {}
        self._solved: list[Solved] = []
        """The best first."""

    def search(self) -> Search:
        ladder = self._ladder
        rungs, steps = ([], 0) if ladder.is_empty else ladder.opening()
        yield from self._try(rungs)
        if not self._solved:
            raise self._no_rung()
        if not ladder.is_listed:
            yield from self._refine(steps)
        names = listing(ladder.names)
        if ladder.is_listed:
            notes = [f"Every allowed value of {names} was tried, each with its own forecast."]
        else:
            notes = [f"The value of {names} {SEARCHED}"]
        first, *others = (one.trial.scenarios for one in self._solved)
        if others and all(np.allclose(one.mean, first.mean, rtol=ROUNDING, atol=0) for one in others):
            notes.append(UNMOVED)
        outcomes = self._outcomes.values()
        if any(isinstance(outcome, InfeasibleError) for outcome in outcomes):
            notes.append(f"Some values of {names} left no feasible decision, and were passed over.")
        if any(outcome is None for outcome in outcomes):
            return concluded(self._solved[0], self._solved, -math.inf, "limit", *notes[1:])
        if ladder.is_listed:
            return concluded(self._solved[0], self._solved, math.inf, "optimal", *notes)
        return concluded(self._solved[0], self._solved, -math.inf, "converged", *notes)

    def _refine(self, steps: int) -> _Steps:
        ladder = self._ladder
        controls = range(len(ladder.axes))
        if len(controls) > 1:
            yield from self._improve(lambda control, _: ladder.spread(control, SWEEP_STEPS))
        share = 1 / steps

        def neighbours(control: int, value: float) -> list[float]:
            return [ladder.beside(control, value, side * share) for side in (-1, 1)]

        while share * (max(map(len, ladder.axes)) - 1) > 1:
            share /= 2
            if len(controls) == 1 and share * steps >= 1 / 4:
                leaders = [_values(one)[0] for one in self._solved[:LEADERS]]
                yield from self._try(
                    ladder.allowed(np.array([value])) for one in leaders for value in neighbours(0, one)
                )
            yield from self._improve(neighbours)

    def _improve(self, values_of: Callable[[int, float], Iterable[float]]) -> _Steps:
        """Move each control alone from the best rung, and then those that gained together."""
        ladder = self._ladder
        for _ in range(PASSES):
            best = self._solved[0]
            start = _values(best)
            moves = []
            for control, current in enumerate(start):
                for value in values_of(control, current):
                    point = start.copy()
                    point[control] = value
                    moves.append((control, ladder.allowed(point, control)))
            yield from self._try(rung for _, rung in moves)
            joint = start.copy()
            gainers = set()
            together = []
            for control, rung in sorted(moves, key=lambda move: self._cost(move[1])):
                if rung is not None and control not in gainers and self._cost(rung) < best.cost:
                    gainers.add(control)
                    joint[control] = rung[control]
                    together.append(joint.copy())
            yield from self._try(map(ladder.allowed, together[1:]))
            if self._solved[0] is best:
                return

    def _cost(self, rung: Floats | None) -> float:
        outcome = None if rung is None else self._outcomes.get(rung.tobytes())
        return outcome.cost if isinstance(outcome, Solved) else math.inf

    def _try(self, rungs: Iterable[Floats | None]) -> _Steps:
        if any(outcome is None for outcome in self._outcomes.values()):  # out of time
            return
        distinct = {rung.tobytes(): rung for rung in rungs if rung is not None}
        new = {key: rung for key, rung in distinct.items() if key not in self._outcomes}
        if not new:
            return
        outcomes = yield self._rungs(np.array(list(new.values())))
        for key, outcome in zip(new, outcomes, strict=True):
            self._outcomes[key] = outcome
            if isinstance(outcome, Solved):
                self._solved.append(outcome)
            elif isinstance(outcome, LeoptError) and not isinstance(outcome, InfeasibleError):
                raise outcome
        self._solved.sort(key=lambda one: one.cost)

    def _no_rung(self) -> InfeasibleError:
        names = listing(self._ladder.names)
        errors = [outcome for outcome in self._outcomes.values() if isinstance(outcome, InfeasibleError)]
        if not errors:
            return InfeasibleError(f"No value of {names} meets the first stage's constraints and limits.")
        return InfeasibleError(
            f"None of the {len(errors):,} values of {names} that were tried leaves a feasible decision. "
            f"At the first: {errors[0].cause}",
            errors[0].constraints,
            hint=errors[0].hint,
        )


def _values(solved: Solved) -> Floats:
    assert solved.trial.values is not None
    return solved.trial.values


def refuse_too_many(controls: Controls, reason: str) -> None:
    if len(controls) > MAX_CONTROLS:
        raise InputError(
            f"There are {len(controls):,} controls, but a search over their values takes at most "
            f"{MAX_CONTROLS}. It is needed because {reason}.",
            hint="Split the problem into parts that share no constraint, and give each its own Prescriber.",
        )
