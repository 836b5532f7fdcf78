"""The certificates behind InfeasibleError and UnboundedError. A method's word for either is only a hint."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, LeoptError, UnboundedError, sums
from leopt.core.program import Program, extensive_form, recourse_form
from leopt.solvers.auto import Auto
from leopt.solvers.chance import notes as chance_wording
from leopt.solvers.evaluate import scenario_costs
from leopt.solvers.extensive.method import Extensive
from leopt.solvers.gate import diagnosis
from leopt.solvers.gate.gate import Gate
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.limits import reach
from leopt.solvers.method import MAX_SIZE

_SLOPE = 1e-9  # of its terms, by which the cost must fall along a ray
_CONIC_SLOPE = 1e-5  # the same where the ray meets cones only within a tolerance
_MAX_SUSPECTS = 8  # scenarios whose own ray is looked for, at one program each
_TOLERANCE = 1e-7  # of a search for a ray, with cones or over all scenarios
_LINEAR_TOLERANCE = 1e-9
_MIN_TERMS = 1e-3  # so that a ray of almost no terms must still fall by more than rounding
_ROUNDING = 1e-12


def proof_of_no_optimum(instance: Instance, settings: Settings) -> LeoptError | None:
    """None if the model is neither infeasible nor unbounded, as far as can be proved."""
    unlimited = replace(instance, limits=None)
    if instance.problem.chance:
        infeasible = chance_wording.infeasibility(unlimited, settings)
    else:
        infeasible = diagnosis.infeasibility(unlimited, partial(scenario_costs, settings=settings))
    if infeasible:
        return infeasible
    if instance.limits:
        return reach.infeasibility(instance, settings) or _ray_of_whole(instance, "limits", settings)
    # Some decision is feasible in every scenario, so any ray that lowers the cost proves the rest.
    rays = diagnosis.rays(instance.rescaled(instance.scaling))
    has_cones = rays.problem.first.cones or rays.problem.second.cones
    slope = _CONIC_SLOPE if has_cones else _SLOPE
    return (
        _ray_of_recourse(instance, rays, slope, settings)
        or _ray_of_decision(rays, slope, settings)
        or _curve(instance)
        or (_ray_of_whole(instance, "chance constraints", settings) if instance.problem.chance else None)
    )


def _falls(program: Program, slope: float) -> Floats | None:
    """The optimum of a program of directions, if its cost is clearly negative."""
    z = solve_program(program, _TOLERANCE if program.cones else _LINEAR_TOLERANCE).finished().z
    return z if z is not None and program.objective(z) < -slope * max(program.gross(z), _MIN_TERMS) else None


def _ray_of_recourse(
    instance: Instance, rays: Instance, slope: float, settings: Settings
) -> LeoptError | None:
    at_rest = np.zeros((1, len(rays.problem.first.cost)))
    suspects = np.flatnonzero(scenario_costs(rays, at_rest, settings) < -_ROUNDING)
    for s in suspects[:_MAX_SUSPECTS].tolist():
        if _falls(recourse_form(rays.problem, rays.outcomes[s : s + 1], at_rest), slope) is not None:
            return diagnosis.unbounded_recourse(instance, s)
    return None


def _ray_of_decision(rays: Instance, slope: float, settings: Settings) -> LeoptError | None:
    hard = replace(rays, problem=replace(rays.problem, chance=()))
    hard = replace(hard, original=hard.problem, scaling=hard.scaling.neutral())
    try:
        steepest = Auto().run(hard, replace(settings, tolerance=_TOLERANCE))
    except NoOptimumError:
        return None
    if steepest.x is None or not steepest.objective < 0:
        return None
    x, score = Gate(hard, _TOLERANCE).scored(steepest.x, settings, steepest.responses, steepest.objective)
    if score.objective < -slope * max(score.gross, _MIN_TERMS):
        return diagnosis.unbounded_decision(rays.problem, x)
    return None


def _curve(instance: Instance) -> LeoptError | None:
    """As for `log(x)`: one ray widens a cone at no cost, and without that cone another ray gains."""
    problem = instance.problem
    if instance.risk or not (problem.first.cones or problem.second.cones) or instance.size > MAX_SIZE:
        return None
    whole = extensive_form(problem, instance.outcomes, instance.weights)
    directions = extensive_form(diagnosis.directions(problem), instance.outcomes, instance.weights)
    is_constant = np.bincount(whole.row, minlength=len(whole.row_lower)) == 0
    open_cones = []
    for cone in whole.cones:
        factors = cone.rows[[1, 2]] if cone.kind == "exponential" else cone.rows[:2]
        for fixed, growing in (factors, factors[::-1]):
            is_gauge = cone.kind != "second_order" and (cone.kind != "exponential" or fixed == cone.rows[1])
            if is_gauge and is_constant[fixed] and whole.row_lower[fixed] < 0:
                open_cones.append((cone, growing))
    if not open_cones:
        return None
    spent = np.flatnonzero(directions.cost)
    for_free = directions.with_rows(spent[None], -directions.cost[spent][None], np.zeros(1))
    counted = np.isin(whole.row, [row for _, row in open_cones])
    growth = sums(whole.column[counted], whole.value[counted], len(whole.cost))
    widening = _falls(replace(for_free, cost=-growth), _CONIC_SLOPE)
    if widening is None:
        return None
    gains = whole.activities(widening)
    freed = np.concatenate(
        [cone.rows for cone, row in open_cones if gains[row] > _CONIC_SLOPE] or [spent[:0]]
    )
    if _falls(diagnosis.without_rows(directions, freed), _CONIC_SLOPE) is None:
        return None
    return diagnosis.unbounded_along_curve(problem, widening)


def _ray_of_whole(instance: Instance, ties: str, settings: Settings) -> LeoptError | None:
    """The extensive form's own ray. The others take chance constraints as hard, and know of no limits."""
    if instance.size > MAX_SIZE:
        return None
    try:
        Extensive().run(instance, settings)
    except NoOptimumError as error:
        if error.is_unbounded:
            return UnboundedError(f"The model is unbounded: its {ties} do not limit the objective.")
    return None
