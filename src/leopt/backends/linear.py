"""Linear programs on HiGHS, with every verdict proved from the program itself.

HiGHS's tolerances are absolute, so a penalty or a small unit can hide an error within them. An answer that
fails the checks goes through iterative refinement (Gleixner, Steffy and Wolter): HiGHS solves for the
correction, with the remaining errors magnified until it can see them.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from leopt.backends.highs import TIGHT, USUAL_CAUSE, Highs
from leopt.backends.optimality import PrimalDual, is_improving_ray, proves_infeasible
from leopt.core import Floats, SolverError, maxima
from leopt.core.program import FEASIBILITY, Answer, Program, leeway

_MAX_CORRECTIONS = 8  # each gains about nine digits, and a failed one is tried at another magnification
_STEEPEST = 1e8  # a magnified cost past this only keeps its variable at a bound, and would upset HiGHS
_CANCELLED = 1e-13  # what is left of a value after its correction, where the true one is zero
_AUXILIARY_GAP = 1e-9  # of the programs that look for a ray or a nearest point, whose optima are near zero
_BARELY = 1e-13  # an infeasibility that is still well above rounding


def solve_linear(
    program: Program, tolerance: float, deadline: float, feasibility: float = FEASIBILITY, **options: Any
) -> Answer:
    """Ignores the need for whole numbers. "unbounded" leaves open whether any point is feasible.

    A program that is infeasible by less than `feasibility` is solved with its rows widened by that much.
    """
    program = program.relaxed()
    if not len(program.cost):  # HiGHS calls this "empty", whatever its rows ask
        empty = PrimalDual(program, np.zeros(0), np.zeros(len(program.row_lower)))
        return empty.answer(0) if program.admits(empty.z, feasibility) else Answer("infeasible")
    return solve_loaded(Highs(program, **options), program, tolerance, deadline, feasibility)


def solve_loaded(
    highs: Highs, program: Program, tolerance: float, deadline: float, feasibility: float = FEASIBILITY
) -> Answer:
    """The same for a `program` that `highs` holds already, from its present basis."""
    claim = highs.attempt(deadline)
    if claim and claim.status in ("limit", "interrupted"):
        is_feasible = claim.z is not None and program.admits(claim.z)
        return claim if is_feasible else Answer(claim.status, iterations=claim.iterations)
    verifier = _Verifier(tolerance, deadline, feasibility, claim.iterations if claim else 0)
    try:
        return verifier.verdict(highs, program, claim)
    except TimeoutError:
        return Answer("limit")


class _Verifier:
    def __init__(self, tolerance: float, deadline: float, feasibility: float, iterations: int) -> None:
        self._tolerance = tolerance
        self._deadline = deadline
        self._feasibility = feasibility
        self._iterations = iterations

    def verdict(self, highs: Highs, program: Program, claim: Answer | None) -> Answer:
        """Try to prove what HiGHS claims, and then each other verdict."""
        if claim and claim.status == "optimal":
            if found := self._optimum(program, highs, claim):
                return found.answer(self._iterations)
        elif claim and claim.status == "infeasible":
            ray = highs.dual_ray()
            if ray is not None and proves_infeasible(program, ray, self._feasibility):
                return Answer("infeasible")
        elif claim and claim.status == "unbounded":
            ray = self._improving_ray(program)
            if ray is not None:
                return Answer("unbounded", ray=ray)
        feasible = self._widened(program)
        if feasible is None:
            return Answer("infeasible")
        if found := self._solved(feasible, self._tolerance):
            return found.answer(self._iterations)
        if (ray := self._improving_ray(program)) is not None:
            return Answer("unbounded", ray=ray)
        raise SolverError(f"HiGHS found no answer that passed leopt's checks. {USUAL_CAUSE}")

    def _widened(self, program: Program) -> Program | None:
        """The program with the limits that a nearest point needs. None if that is clearly infeasible."""
        crossed = program.lower > program.upper
        crossed_rows = program.row_lower > program.row_upper
        for lower, upper in (
            (program.lower[crossed], program.upper[crossed]),
            (program.row_lower[crossed_rows], program.row_upper[crossed_rows]),
        ):
            if not (lower - upper <= self._feasibility * leeway(np.minimum(abs(lower), abs(upper)))).all():
                return None
        program = replace(
            program,
            upper=np.maximum(program.lower, program.upper),
            row_upper=np.maximum(program.row_lower, program.row_upper),
        )
        nearest = self._solved(program.elastic(), _AUXILIARY_GAP)
        if nearest is None:
            return program
        if proves_infeasible(program, nearest.duals, self._feasibility):
            return None
        # Huge limits that cancel make that test lenient, as far bounds do this one.
        z = nearest.z[: len(program.cost)]
        if proves_infeasible(program, nearest.duals, _BARELY) and not program.admits(z, self._feasibility):
            return None
        activities = program.activities(z)
        return replace(
            program,
            row_lower=np.minimum(program.row_lower, activities),
            row_upper=np.maximum(program.row_upper, activities),
        )

    def _improving_ray(self, program: Program) -> Floats | None:
        steepest = self._solved(program.recession(), _AUXILIARY_GAP)
        return steepest.z if steepest and is_improving_ray(program, steepest.z) else None

    def _solved(self, program: Program, tolerance: float) -> PrimalDual | None:
        """An optimum, from a cold start. A second try measures each variable by its largest coefficient."""
        origin = PrimalDual.of(program, np.zeros(len(program.cost)), np.zeros(len(program.row_lower)))
        largest = maxima(program.column, abs(program.value), len(program.cost), 1.0)
        found = self._refined(origin, None, tolerance)
        return found or self._refined(origin, None, tolerance, 2.0 ** -np.floor(np.log2(largest)))

    def _optimum(self, program: Program, highs: Highs, claim: Answer) -> PrimalDual | None:
        assert claim.z is not None
        assert claim.duals is not None
        return self._refined(PrimalDual.of(program, claim.z, claim.duals), highs, self._tolerance)

    def _refined(
        self, iterate: PrimalDual, start: Highs | None, tolerance: float, units: Floats | None = None
    ) -> PrimalDual | None:
        """None unless the corrections end at an optimum. HiGHS sees the variables in these `units`."""
        if iterate.is_exact(tolerance):
            return iterate
        program = _as_equations(iterate.program)
        units = np.append(np.ones(len(iterate.z)) if units is None else units, np.ones(len(iterate.duals)))
        highs = Highs(replace(program, value=program.value * units[program.column]), presolve="off", **TIGHT)
        if start:
            highs.start_from_rows_of(start)
        iterates = [iterate]
        for round_ in range(_MAX_CORRECTIONS):
            magnify = start is not None or round_ > 0
            corrected = self._corrected(highs, units, iterates[-1], tolerance, magnify)
            if corrected is None:
                break
            if corrected.is_exact(tolerance):
                return corrected
            iterates.append(corrected)
        return next((one for one in iterates[::-1] if one.is_acceptable(tolerance, self._feasibility)), None)

    def _corrected(
        self, highs: Highs, units: Floats, iterate: PrimalDual, tolerance: float, magnify: bool
    ) -> PrimalDual | None:
        program = iterate.program
        down, up = iterate.row_room
        down = np.append(program.lower - iterate.z, down) / units
        up = np.append(program.upper - iterate.z, up) / units
        prices = np.append(iterate.reduced_costs(), iterate.duals) * units
        slackness = np.concatenate(iterate.slackness())
        is_mispriced = slackness > iterate.allowed_gap(tolerance) / len(slackness)
        primal = _magnification(iterate.violations)
        dual = _magnification(abs(prices[is_mispriced]))
        # Both errors at once is the quickest. But a long move is beyond a magnified primal.
        choices = [(primal, dual), (1.0, dual), (primal, 1.0)] if magnify else []
        for primal, dual in dict.fromkeys([*choices, (1.0, 1.0), (1.0, _magnification(abs(prices)) * 1e3)]):
            highs.set_bounds(primal * down, primal * up)
            highs.set_cost(_within_reach(dual * prices, down, up))
            with suppress(SolverError):
                step = highs.run(self._deadline).finished()
                self._iterations += step.iterations
                if step.z is not None and step.duals is not None:
                    z = _moved(iterate.z, (step.z * units)[: len(iterate.z)] / primal)
                    return PrimalDual.of(program, z, _moved(iterate.duals, step.duals / dual))
        return None


def _within_reach(prices: Floats, down: Floats, up: Floats) -> Floats:
    """Steep prices are cut down where their variable is at the bound that they push it to."""
    rests = np.where(prices > 0, down, up) == 0
    return np.where(rests, np.clip(prices, -_STEEPEST, _STEEPEST), prices)


def _magnification(errors: Floats) -> float:
    """The power of two that brings the largest error to about one."""
    largest = errors.max(initial=0.0)
    return float(2.0 ** -np.ceil(np.log2(largest))) if 0 < largest < np.inf else 1.0


def _moved(values: Floats, steps: Floats) -> Floats:
    moved = values + steps
    return np.where(abs(moved) <= _CANCELLED * abs(values), 0.0, moved)


def _as_equations(program: Program) -> Program:
    """Each row as an equation with a column for its activity, so that a row can have a cost."""
    zeros = np.zeros(len(program.row_lower))
    widened = program.without_cost().with_columns(zeros).with_slacks(np.arange(len(zeros)), len(program.cost))
    return replace(widened, row_lower=zeros, row_upper=zeros)
