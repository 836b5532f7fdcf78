"""Checks that a `Problem` says what the user's own model says.

At one point, the objective and the slack of every constraint and bound are computed twice: by the modeling
library, from the problem's snapshot, and from the problem's arrays. The two must be equal, so a translation
that is too tight shows as well as one that is too loose. The point need not be feasible or optimal. That
keeps the solvers' tolerances, chance constraints and risk measures out of the comparison.
"""

from __future__ import annotations

import math
import time

import numpy as np

from leopt.core import Booleans, Floats, Integers, Layout, ModelError, Problem, Snapshot, located, sums
from leopt.core.multistage.multistage import Multistage
from leopt.core.problem import without_limits
from leopt.core.program import Program, extensive_form, recourse_form, recourse_size
from leopt.solvers.gate.atom_values import Estimate, atom_values, attempt, finite_size

_MIN_SECONDS = 0.05  # ten times what a small model's check takes
# With a larger second stage and fewer scenarios, solving one of them again is a large share of the solve.
_LARGE_RECOURSE = 2_000
_FEW_SCENARIOS = 30

_ROUNDING = 1e-12  # of a sum, relative to its terms
# A few draws of noise can all fall short of the true error, which the margin makes up for.
_NOISE_DRAWS = 6
_NOISE_MARGIN = 30

_PROBE = 0.1  # far enough to leave kinks and zeros, and near enough to stay inside most functions' domains
_NUDGES = 1e-3, 1e-2  # two, since the solver may fail at one


class TranslationError(ModelError):
    """leopt's form of a model differs from the model that the user wrote."""


def check_translation(
    problem: Problem,
    decision_vector: Floats,
    outcomes: Floats,
    weights: Floats,
    deadline: float = math.inf,
) -> None:
    """Raise `TranslationError` if the problem differs from the user's model at or near this decision.

    All is in the user's units. `outcomes` has shape `(n, k)`, and `deadline` is on the clock of
    `time.monotonic`. Nothing is checked if the problem has no snapshot, or if time is short.
    """
    if problem.snapshot is None or _is_late(deadline):
        return
    comparison = _Comparison(problem, problem.snapshot, deadline)
    comparison.check_integers()
    likeliest = outcomes[np.argmax(weights)]
    decision = np.asarray(decision_vector, np.float64)[: problem.decisions.size]
    point = np.zeros(len(problem.snapshot.integer))
    point[: len(decision)] = decision
    with np.errstate(all="ignore"):  # NaN marks a value that cannot be compared
        if recourse_size(problem) <= _LARGE_RECOURSE or np.count_nonzero(weights) >= _FEW_SCENARIOS:
            point[len(decision) :] = _response(problem, decision, likeliest, deadline)
            comparison.check(point, likeliest, step=0.0)
        # An optimum is full of zeros, which hide the coefficients that they multiply.
        comparison.check(point, outcomes[np.flatnonzero(weights)[-1]], step=_PROBE)


def check_periods(model: Multistage, deadline: float = math.inf) -> None:
    """Likewise for each distinct period and its next state, at a trial point of the declared ranges."""
    for t, problem in model.as_written().items():
        assert problem.snapshot is not None
        outcome = np.random.default_rng(0).uniform(1, 2, problem.uncertain.size)
        if problem.support is not None:
            outcome = np.clip(outcome, *problem.support)
        with located(f"Period {t}"), np.errstate(all="ignore"):
            comparison = _Comparison(problem, problem.snapshot, deadline)
            comparison.check_integers()
            comparison.check(np.ones(len(problem.snapshot.integer)), outcome, step=_PROBE)


def _is_late(deadline: float) -> bool:
    return deadline - time.monotonic() < _MIN_SECONDS


def _response(problem: Problem, decision: Floats, outcome: Floats, deadline: float) -> Floats:
    """The best values of the user's second-stage variables, as fractions, or zeros if none are found."""
    is_own = ~_is_auxiliary(problem.second.variables)
    program = recourse_form(without_limits(problem), outcome[None], decision[None]).relaxed()
    found = attempt(program, deadline).z if is_own.any() else None
    return np.zeros(is_own.sum()) if found is None else found[is_own]


def _is_auxiliary(*layouts: Layout) -> Booleans:
    blocks = [block for layout in layouts for block in layout.blocks]
    return np.repeat(np.array([block.auxiliary for block in blocks], bool), [block.size for block in blocks])


class _Comparison:
    """The problem's first stage and one second stage, beside the user's model."""

    def __init__(self, problem: Problem, snapshot: Snapshot, deadline: float) -> None:
        self._problem = problem
        self._snapshot = snapshot
        self._deadline = deadline
        self._random = np.random.default_rng(0)
        self._is_own = ~_is_auxiliary(problem.first.variables, problem.second.variables)
        self._place_of_row = self._places()

    def _places(self) -> Integers:
        """Each row's place among the snapshot's values, or -1 for a row that defines an atom."""
        places = [np.zeros(0, np.int64)]
        for block in (*self._problem.first.constraints.blocks, *self._problem.second.constraints.blocks):
            if block.auxiliary:
                places.append(np.full(block.size, -1))
            elif block.name in self._snapshot.rows:
                places.append(self._snapshot.rows[block.name] + np.arange(block.size))
            else:
                raise _error(f"it has the constraint `{block.name}`, and your model does not")
        return np.concatenate(places)

    def check_integers(self) -> None:
        first = self._problem.first
        second = self._problem.second
        differs = np.append(first.integer, second.integer)[self._is_own] != self._snapshot.integer
        if differs.any():
            column = np.flatnonzero(self._is_own)[differs.argmax()]
            name = (*first.variables.names, *second.variables.names)[column]
            raise _error(f"{name} is an integer in only one of the two")

    def check(self, near: Floats, outcome: Floats, step: float) -> None:
        """Compare the two at a point within the bounds, whose entries differ from `near` by this share."""
        if _is_late(self._deadline):
            return
        program = extensive_form(self._problem, outcome[None], np.ones(1))
        point = self._moved(program, near, step)
        differences = self._differences(program, point, outcome)
        if not differences:
            return
        # A fault is still there next to the point. A solver's slip at the tip of a cone is not.
        for nudge in _NUDGES:
            nearby = self._differences(program, self._moved(program, point, nudge), outcome)
            if confirmed := differences.keys() & nearby.keys():
                place = max(confirmed)  # a constraint says more than the objective, which is first
                raise _error(self._wording(place, *differences[place], point, outcome))

    def _moved(self, program: Program, point: Floats, step: float) -> Floats:
        lower = program.lower[self._is_own]
        upper = program.upper[self._is_own]
        integer = self._snapshot.integer
        point = np.clip(point, lower, upper)
        move = step * (abs(point) + 1) * self._random.uniform(0.2, 1, len(point))
        if step == _PROBE:
            move[integer] = self._random.integers(0, 3, integer.sum())
        up = np.minimum(move, (upper - point) * np.where(integer, 1.0, 0.5))
        down = np.minimum(move, (point - lower) * np.where(integer, 1.0, 0.5))
        goes_up = np.where(up == down, self._random.random(len(point)) < 0.5, up > down)
        point = point + np.where(goes_up, up, -down)
        # Atoms have their meaning only within the bounds, even where those hold no whole number.
        return np.clip(np.where(integer, point.round(), point), lower, upper)

    def _differences(
        self, program: Program, point: Floats, outcome: Floats
    ) -> dict[int, tuple[float, float]]:
        """The user's value and the problem's, at each place where they are further apart than errors go."""
        known = self._problem.known
        translated, error = self._translated(program, point)
        written = self._snapshot.evaluate(point, outcome, known)
        # An infinite slack means no limit. Any other value that is not finite is outside a domain.
        is_defined = written > -np.inf
        is_defined[0] = np.isfinite(written[0])
        distance = np.where(is_defined, abs(written - translated), np.nan)
        for _ in range(_NOISE_DRAWS):
            if not (distance > error).any():
                return {}
            noisy = self._snapshot.evaluate(point, outcome, known, self._random)
            distance[distance <= error + _NOISE_MARGIN * abs(noisy - written)] = 0.0
        places = np.flatnonzero(distance > error).tolist()
        return {place: (written[place], translated[place]) for place in places}

    def _translated(self, program: Program, point: Floats) -> Estimate:
        """What the problem's arrays give for each of the snapshot's values."""
        z = np.zeros(len(program.cost))
        z[self._is_own] = point
        z_error = _ROUNDING * abs(z)
        if not self._is_own.all():
            atoms = atom_values(program, z, ~self._is_own, self._place_of_row < 0, self._deadline)
            z[~self._is_own] = atoms.value
            z_error[~self._is_own] = atoms.error
        charged = program.cost != 0
        objective = self._problem.sign * (program.cost[charged] @ z[charged] + program.offset)
        objective_error = abs(program.cost[charged]) @ z_error[charged] + _ROUNDING * abs(program.offset)
        bounds = np.append(point - program.lower[self._is_own], program.upper[self._is_own] - point)
        bounds_error = _ROUNDING * (np.tile(abs(point), 2) + finite_size(bounds))

        values = np.full(self._snapshot.places.size, np.inf)
        errors = np.zeros(len(values))
        values[: 1 + len(bounds)] = np.append(objective, bounds)
        errors[: 1 + len(bounds)] = np.append(objective_error, bounds_error)
        slacks = _slacks(program, z, z_error)
        is_own = self._place_of_row >= 0
        np.minimum.at(values, self._place_of_row[is_own], slacks.value[is_own])
        np.maximum.at(errors, self._place_of_row[is_own], slacks.error[is_own])
        return Estimate(value=values, error=errors)

    def _wording(self, place: int, written: float, translated: float, point: Floats, outcome: Floats) -> str:
        problem = self._problem
        name = self._snapshot.places.names[place]
        given = filter(None, [problem.decisions.describe(point), problem.uncertain.describe(outcome)])
        return (
            f"{f'the slack of {name}' if place else name} is {written:.12g} as you wrote it, and "
            f"{translated:.12g} as leopt read it, at {'; '.join(given) or 'a trial point'}"
        )


def _error(difference: str) -> TranslationError:
    return TranslationError(
        f"leopt's form of the model differs from yours, so it gives no result: {difference}. "
        "Write that part with other functions, and please report this as a fault in leopt."
    )


def _slacks(program: Program, z: Floats, z_error: Floats) -> Estimate:
    """Of each row. For the rows of a cone, these are the coordinates of its point."""
    count = len(program.row_lower)
    activity = sums(program.row, program.value * z[program.column], count)
    slack = np.minimum(activity - program.row_lower, program.row_upper - activity)
    error = sums(program.row, abs(program.value) * z_error[program.column], count)
    error += _ROUNDING * (finite_size(program.row_lower) + finite_size(program.row_upper))
    # A user's rotated cone was written as a second-order one.
    rotated = np.array([cone.rows[:2] for cone in program.cones if cone.kind == "rotated"], np.int64)
    if len(rotated):
        slack[rotated] = slack[rotated] @ [[0.5, 0.5], [0.5, -0.5]]
        error[rotated] = error[rotated].sum(axis=1, keepdims=True)
    return Estimate(value=slack, error=error)
