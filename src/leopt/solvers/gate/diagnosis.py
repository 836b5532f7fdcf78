"""Explain an infeasible or unbounded problem in the user's own names."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from leopt.backends.highs import Highs
from leopt.backends.solve_program import solve_program
from leopt.core import (
    Affine,
    Floats,
    InfeasibleError,
    Integers,
    Layout,
    Problem,
    Stage,
    UnboundedError,
    listing,
)
from leopt.core.program import Program, extensive_form, recourse_form
from leopt.solvers.instance import Instance

# The search for a smallest conflict only shortens a message, so it is cut off early.
_SEARCH_SECONDS = 10.0
_MAX_TRIALS = 200
_AT_REST = 1e-6  # of a ray's largest entry, below which a variable is not named as moving
_SHORTFALL = (
    " A constraint must hold in every scenario: to let one fail at a price, add a shortfall variable."
)

RAY_TOLERANCE = 1e-7
"""By which the least cost of `rays` must be negative, to be more than rounding."""


def _is_infeasible(program: Program) -> bool:
    return solve_program(program.without_cost()).finished().status == "infeasible"


def _conflict(program: Program) -> tuple[Integers, Integers]:
    """Rows and bounded columns that cannot hold together."""
    nothing = np.zeros(0, np.int64)
    if not len(program.cost):
        return np.flatnonzero(program.broken(program.cost)[0])[:1], nothing
    relaxed = replace(program.without_cost().relaxed(), cones=())
    in_cone = program.conic_rows
    relaxed = without_rows(relaxed, in_cone)
    if _is_infeasible(relaxed):
        return Highs(relaxed).conflict(_SEARCH_SECONDS)
    # HiGHS explains linear programs only. Here, drop each share of the rows that is not needed.
    needed = np.ones(len(program.row_lower), bool)
    linear = np.setdiff1d(np.arange(len(needed)), in_cone)
    deadline = time.monotonic() + _SEARCH_SECONDS
    for rows in np.array_split(linear, max(min(len(linear), _MAX_TRIALS), 1)):
        needed[rows] = False
        fewer = without_rows(program, np.flatnonzero(~needed)).without_cost()
        needed[rows] = solve_program(fewer, deadline=deadline).status != "infeasible"
    return np.flatnonzero(needed), nothing


def without_rows(program: Program, rows: Integers) -> Program:
    lower = program.row_lower.copy()
    upper = program.row_upper.copy()
    lower[rows] = -np.inf
    upper[rows] = np.inf
    return replace(program, row_lower=lower, row_upper=upper)


def _name(first: Sequence[str], second: Sequence[str], position: int) -> str:
    """Of a row or column of an extensive form."""
    return first[position] if position < len(first) else second[(position - len(first)) % len(second)]


def _row_names(problem: Problem, rows: Integers) -> list[str]:
    return list(
        dict.fromkeys(
            _name(problem.first.constraints.names, problem.second.constraints.names, r) for r in rows
        )
    )


def first_stage_conflict(problem: Problem, program: Program) -> list[str]:
    return _row_names(problem, _conflict(program)[0]) or ["the first-stage constraints"]


def conflict(problem: Problem, program: Program, given: Integers) -> tuple[list[str], str]:
    """Of an infeasible extensive form whose `given` columns are data: the constraints, and a sentence."""
    rows, columns = _conflict(program)
    return _worded(problem, program, rows, np.setdiff1d(columns, given))


def _worded(problem: Problem, program: Program, rows: Integers, columns: Integers) -> tuple[list[str], str]:
    variables = problem.first.variables.names, problem.second.variables.names
    names = _row_names(problem, rows)
    parts = [listing(names, 12)] if names else []
    if len(columns):
        parts.append(f"the bounds of {listing(dict.fromkeys(_name(*variables, j) for j in columns))}")
    if not _is_infeasible(program.relaxed()):
        parts.append("the need for whole numbers")
    return names, f" These conflict: {'; '.join(parts)}." if parts else ""


def _scenario(instance: Instance, s: int, entries: Integers | None = None) -> str:
    shown = None if entries is None or not len(entries) else np.unique(entries)
    values = instance.problem.uncertain.describe(instance.outcomes[s], shown)
    return f"scenario {instance.name(s)}" + (f" ({values})" if values else "")


def _entries_behind(problem: Problem, rows: Integers, columns: Integers) -> Integers:
    """The entries of ξ that reach these second-stage rows and bounds."""
    second = problem.second
    technology = problem.technology
    reaching = [(v, v.slot, rows) for v in (second.row_lower, second.row_upper)]
    reaching += [(v, v.slot, columns) for v in (second.lower, second.upper)]
    reaching += [(m.values, m.row[m.values.slot], rows) for m in (second.matrix, technology)]
    return np.concatenate([vector.entry[np.isin(place, wanted)] for vector, place, wanted in reaching])


def infeasibility(
    instance: Instance,
    costs: Callable[[Instance, Floats], Floats],
    opening: str = "",
    advice: str = _SHORTFALL,
) -> InfeasibleError | None:
    """None if some decision is feasible. `costs` evaluates one, with infinity for an infeasible scenario.

    Scenarios join a small program one by one, each because it rules out the last decision.
    """
    problem = instance.problem
    free = replace(
        instance,
        problem=replace(problem, second=replace(problem.second, cost=Affine(0 * problem.second.cost.base))),
    )

    def program(chosen: list[int]) -> Program:
        return extensive_form(problem, instance.outcomes[chosen], np.ones(len(chosen))).without_cost()

    chosen: list[int] = []
    while True:
        z = solve_program(program(chosen)).finished().z
        if z is None:
            break
        failing = np.flatnonzero(costs(free, z[None, : len(problem.first.cost)]) == np.inf)
        failing = np.setdiff1d(failing, chosen)
        if not len(failing):
            return None
        chosen.append(int(failing[np.random.default_rng(len(chosen)).integers(len(failing))]))
    for s in list(chosen):
        fewer = [other for other in chosen if other != s]
        chosen = fewer if _is_infeasible(program(fewer)) else chosen
    chosen.sort()

    rows, columns = _conflict(program(chosen))
    (m, n) = problem.first.matrix.shape
    (m2, n2) = problem.second.matrix.shape
    names, conflicting = _worded(problem, program(chosen), rows, columns)
    entries = (_entries_behind(problem, rows - m - k * m2, columns - n - k * n2) for k in range(len(chosen)))
    scenarios = listing((_scenario(instance, s, own) for s, own in zip(chosen, entries, strict=True)), 4)
    cause = (
        "The first-stage constraints admit no decision."
        if not chosen
        else f"No decision is feasible in {scenarios}."
        if len(chosen) == 1
        else f"No one decision is feasible in all of {scenarios}."
    )
    return InfeasibleError(
        f"The model is infeasible. {opening}{cause}{conflicting}{advice if chosen else ''}", names
    )


def directions(problem: Problem) -> Problem:
    """The problem whose feasible points are the ways to move without limit, each cut off at length one."""

    def homogeneous(limit: Affine, far: float) -> Affine:
        return Affine(np.where(np.isfinite(limit.base), 0.0, far))

    def recession(stage: Stage, other_rows: Integers) -> Stage:
        row_lower = homogeneous(stage.row_lower, -np.inf)
        row_upper = homogeneous(stage.row_upper, np.inf)
        is_constant = ~np.isin(np.arange(len(row_lower)), np.append(stage.matrix.row, other_rows))
        # A constant is zero here, which leaves only a face of its cone. Rows say that exactly.
        cones = []
        for cone in stage.cones:
            if cone.kind == "exponential" and is_constant[cone.rows[1]]:
                row_lower.base[cone.rows[0]] = -np.inf
                row_upper.base[cone.rows[0]] = 0.0
            elif cone.kind in ("rotated", "power") and is_constant[cone.rows[:2]].any():
                row_upper.base[cone.rows[2:]] = 0.0
            elif cone.kind == "second_order" and is_constant[cone.rows[0]]:
                row_upper.base[cone.rows] = 0.0
            else:
                cones.append(cone)
        return replace(
            stage,
            lower=homogeneous(stage.lower, -1.0),
            upper=homogeneous(stage.upper, 1.0),
            row_lower=row_lower,
            row_upper=row_upper,
            integer=np.zeros_like(stage.integer),
            cones=tuple(cones),
        )

    return replace(
        problem,
        first=recession(problem.first, problem.technology.row[:0]),
        second=recession(problem.second, problem.technology.row),
        offset=Affine.constant(0.0),
    )


def rays(instance: Instance) -> Instance:
    """The instance of those directions. Far out along one, any target is as good as zero."""
    risk = instance.risk and instance.risk.in_units(np.inf)
    return replace(instance, problem=directions(instance.problem), risk=risk, constant=0.0)


def movements(variables: Layout, direction: Floats) -> str:
    moving = np.flatnonzero(abs(direction) > _AT_REST * abs(direction).max()).tolist()
    shown = [j for j in moving if not variables.block_at(j).auxiliary] or moving
    return listing(f"{variables.names[j]} {'grows' if direction[j] > 0 else 'falls'}" for j in shown)


UNBOUNDED_ADVICE = "A bound or a constraint is missing, or a cost has the wrong sign."


def unbounded_decision(problem: Problem, direction: Floats) -> UnboundedError:
    moves = movements(problem.first.variables, direction)
    return UnboundedError(
        f"The model is unbounded: the objective improves without limit as {moves}. {UNBOUNDED_ADVICE}"
    )


def unbounded_along_curve(problem: Problem, direction: Floats) -> UnboundedError:
    """`direction` is of the extensive form."""
    x, y = np.split(direction, [len(problem.first.cost)])
    steepest = (
        y.reshape(-1, len(problem.second.cost))[abs(y).argmax() // len(problem.second.cost)] if y.any() else y
    )
    moves = (
        movements(problem.first.variables, x) if x.any() else movements(problem.second.variables, steepest)
    )
    return UnboundedError(
        "The model is unbounded: the objective improves without limit along a curve, "
        f"as {moves}. {UNBOUNDED_ADVICE}"
    )


def unbounded_recourse(instance: Instance, s: int) -> UnboundedError:
    problem = instance.problem
    at_rest = np.zeros((1, len(problem.first.cost)))
    z = solve_program(recourse_form(directions(problem), instance.outcomes[s : s + 1], at_rest)).finished().z
    moves = f" as {movements(problem.second.variables, z)}" if z is not None and z.any() else ""
    return UnboundedError(
        f"The model is unbounded: in {_scenario(instance, s)}, the objective improves without "
        f"limit{moves}. {UNBOUNDED_ADVICE}"
    )
