"""The integer program: how often each recipe is eaten, and who cooks on each day.

Recipes are not tied to days, which would multiply the variables. A cook's meals fit their days exactly if,
for each of their free times, they have no more meals that take longer than days with more time. This is
Hall's condition.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Integers, sums
from leopt.core.program import GAP_SHARE, Program, magnitude, relative_gap
from leopt.meals.requirements import Requirement

# Round figures: a small core solves quickly, but is likelier to need another round.
_FIRST_CORE = 20  # recipes a day
_CORE_GROWTH = 4  # while the core holds no plan
_RELAXATION_GAP = 1e-7


class Schedule(NamedTuple):
    """What a search found. Without a plan, `recipes` and `cooks` are empty; with one, they are by day."""

    status: str
    recipes: Integers = np.zeros(0, np.int64)
    cooks: Integers = np.zeros(0, np.int64)
    objective: float = math.inf
    bound: float = -math.inf


@dataclass(frozen=True)
class Kitchen:
    """What holds whatever the requirements are. Arrays are by recipe."""

    cost: Floats
    minutes: Floats
    """Infinite where unknown."""
    dish: Integers
    """Recipes of one name are one dish, as far as repeats go."""
    days: int
    cooks: int


class _Model:
    """Its columns: meals by recipe, meals by cook and duration, and whether a cook takes a day."""

    def __init__(self, kitchen: Kitchen, wanted: Sequence[Requirement], recipes: Integers) -> None:
        days = kitchen.days
        cooks = kitchen.cooks
        count = len(recipes)
        self.recipes = recipes
        self.free = np.full((cooks, days), np.inf)
        for day, minutes in (item for one in wanted for item in one.free_minutes.items()):
            self.free[:, day] = minutes
        self.durations, self.duration_of = np.unique(kitchen.minutes[recipes], return_inverse=True)
        self.loads = count + np.arange(cooks * len(self.durations)).reshape(cooks, -1)
        self.turns = count + self.loads.size + np.arange(cooks * days).reshape(cooks, days)
        self._size = count + self.loads.size + self.turns.size
        self._rows: list[tuple[Any, Any, float, float]] = []
        repeats = min([days, *(one.repeats for one in wanted)])
        self._add_schedule()
        for one in wanted:
            self._add_requirement(one, days, cooks)
        for same in _groups(kitchen.dish[recipes], least=2):
            self._add(same, 1.0, 0, repeats)
        upper = np.concatenate(
            [np.full(count, repeats), np.full(self.loads.size, days), self.free.ravel() > 0]
        )
        cost = np.append(kitchen.cost[recipes], np.zeros(self._size - count))
        self.program = self._program(cost, upper.astype(float))

    def _add(self, columns: Any, values: Any, least: float, most: float) -> None:
        self._rows.append((columns.ravel(), np.broadcast_to(values, columns.shape).ravel(), least, most))

    def _add_difference(self, plus: Any, minus: Any, least: float) -> None:
        self._add(np.append(plus, minus), np.repeat([1.0, -1.0], [len(plus), len(minus)]), least, 0)

    def _add_schedule(self) -> None:
        for turns in self.turns.T:
            self._add(turns, 1.0, 1, 1)
        for same, loads in zip(_groups(self.duration_of), self.loads.T, strict=True):
            self._add_difference(same, loads, 0)
        for loads, turns, free in zip(self.loads, self.turns, self.free, strict=True):
            self._add_difference(loads, turns, 0)
            for minutes in np.unique(free):
                self._add_difference(loads[self.durations > minutes], turns[free > minutes], -np.inf)

    def _add_requirement(self, one: Requirement, days: int, cooks: int) -> None:
        for values, least, most in one.totals:
            self._add(np.arange(len(self.recipes)), values[self.recipes], least, most)
        for cook, is_own in enumerate(np.eye(cooks)[:, :, None]):
            if one.takes_turns:
                self._add(self.turns[cook], 1.0, days // cooks, math.ceil(days / cooks))
            if one.fair_share is not None:
                if one.fair_share < 1:  # implied, but a search could not prove it with more cooks than days
                    self._add(self.turns[cook], 1.0, 1, np.inf)
                self._add(self.loads, (cooks * is_own - 1 - one.fair_share) * self.durations, -np.inf, 0)
                self._add(self.loads, (cooks * is_own - 1 + one.fair_share) * self.durations, 0, np.inf)

    def _program(self, cost: Floats, upper: Floats) -> Program:
        columns, values, least, most = zip(*self._rows, strict=True)
        row = np.repeat(np.arange(len(columns)), list(map(len, columns)))
        column = np.concatenate(columns)
        value = np.concatenate(values)
        kept = value != 0
        return Program(
            cost=cost,
            lower=np.zeros(self._size),
            upper=upper,
            integer=np.ones(self._size, bool),
            row=row[kept],
            column=column[kept],
            value=value[kept],
            row_lower=np.array(least, float),
            row_upper=np.array(most, float),
        )

    def schedule(self, z: Floats) -> tuple[Integers, Integers]:
        """The recipe and the cook of each day. A cook's longest meal goes on their freest day, and so on."""
        counts = z.round().astype(np.int64)
        meals = np.repeat(np.arange(len(self.recipes)), counts[: len(self.recipes)])
        meals = meals[np.argsort(self.duration_of[meals], kind="stable")]
        cooks = len(self.loads)
        cook_of_meal = np.repeat(np.tile(np.arange(cooks), len(self.durations)), counts[self.loads].T.ravel())
        cook_of_day = counts[self.turns].argmax(axis=0)
        by_day = np.empty_like(meals)
        for cook, free in enumerate(self.free):
            days = np.flatnonzero(cook_of_day == cook)
            by_day[days[np.argsort(free[days], kind="stable")]] = meals[cook_of_meal == cook]
        return self.recipes[by_day], cook_of_day


def _groups(labels: Integers, least: int = 1) -> list[Integers]:
    """The positions of each label that occurs at least so often, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    counts = np.bincount(labels)
    ends = np.cumsum(counts)
    return [order[ends[label] - counts[label] : ends[label]] for label in np.flatnonzero(counts >= least)]


def search(kitchen: Kitchen, wanted: Sequence[Requirement], tolerance: float, deadline: float) -> Schedule:
    """The best plan. With an infinite `tolerance`, any plan.

    Only a core of recipes enters the integer program: those of least reduced cost in the relaxation. A plan
    with another recipe costs at least the relaxation plus that reduced cost, and the core grows until this
    proves the tolerance.
    """
    masks = [one.allowed for one in wanted if one.allowed is not None]
    recipes = np.flatnonzero(np.all([np.ones(len(kitchen.cost), bool), *masks], axis=0))
    if not len(recipes):
        return Schedule("infeasible")
    program = _Model(kitchen, wanted, recipes).program
    relaxation = solve_program(program.relaxed(), _RELAXATION_GAP, deadline, presolve="off")
    if relaxation.duals is None:
        return Schedule(relaxation.status)
    prices = sums(program.column, program.value * relaxation.duals[program.row], len(program.cost))
    reduced = (program.cost - prices)[: len(recipes)]
    order = np.argsort(reduced, kind="stable")
    best = Schedule("limit", bound=relaxation.bound)
    size = _FIRST_CORE * kitchen.days
    cutoff = math.inf  # only a plan below it is still of interest
    while True:
        model = _Model(kitchen, wanted, recipes[order[:size]])
        answer = solve_program(model.program, tolerance, deadline, objective_bound=cutoff)
        if answer.z is not None and answer.objective < best.objective:
            chosen, cooks = model.schedule(answer.z)
            best = best._replace(recipes=chosen, cooks=cooks, objective=answer.objective)
        inside = cutoff if answer.status == "infeasible" else min(answer.bound, cutoff)
        outside = relaxation.bound + reduced[order[size]] if size < len(order) else math.inf
        best = best._replace(bound=min(max(best.bound, min(inside, outside)), best.objective))
        if answer.status in ("limit", "interrupted"):
            return best._replace(status=answer.status)
        is_proved = len(best.recipes) and relative_gap(best.objective, best.bound, 0.0) <= tolerance
        if is_proved or size >= len(order):
            return best._replace(status="optimal" if len(best.recipes) else "infeasible")
        if len(best.recipes):
            cutoff = best.objective - GAP_SHARE * tolerance * magnitude(best.objective, 0.0)
            size = max(int((relaxation.bound + reduced[order] < cutoff).sum()), size + 1)
        else:
            size *= _CORE_GROWTH
