"""The rows and columns that stand for a chance constraint in a program.

The program's `width` first-stage columns lead it. If the sides have recourse, it is an extensive form.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Block, Booleans, Floats, Integers, Layout, Problem
from leopt.core.program import Program
from leopt.solvers.chance.bounds import quantile
from leopt.solvers.chance.sides import Sides


def with_fractions(program: Program, count: int, integer: bool | Booleans) -> Program:
    """More columns, from zero to one."""
    return replace(
        program.with_columns(np.zeros(count), np.zeros(count)),
        upper=np.append(program.upper, np.ones(count)),
        integer=np.append(program.integer, np.full(count, integer)),
    )


def _with_waivers(
    program: Program, missed: np.ndarray, weights: Floats, budget: float
) -> tuple[Program, Integers]:
    """A binary for each scenario with a side `missed`, `(n, k)`, and their budget. Gives the columns."""
    wanted = np.asarray(missed.any(axis=1))
    columns = len(program.cost) + wanted.cumsum() - 1
    own = weights[wanted]
    if not len(own):
        return program, columns
    # Whole numbers where weights are equal. Otherwise, far above the solver's tolerance.
    is_equal = np.ptp(own) == 0
    values, most = (own / own, np.floor(budget / own[0])) if is_equal else (1e3 * own / budget, 1e3)
    program = with_fractions(program, len(own), True)
    return program.with_rows(columns[wanted][None], -values[None], np.array([-most])), columns


def _with_sides(
    program: Program,
    entries: tuple[Integers, Integers, Floats],
    limit: Floats,
    *slacks: tuple[Integers, Floats],
) -> Program:
    """Each slack is a column for each scenario, and its coefficients in the `(n, k)` sides."""
    parts = [entries]
    for columns, values in slacks:
        spread = np.broadcast_to(values, limit.shape)
        places = np.flatnonzero(spread)
        parts.append((places, columns[places // limit.shape[1]], spread.ravel()[places]))
    row, column, value = map(np.concatenate, zip(*parts, strict=True))
    return program.with_entries(row, column, value, limit.ravel())


def with_big_m(
    program: Program, width: int, sides: Sides, outcomes: Floats, weights: Floats, most: Floats
) -> Program:
    program, waivers = _with_waivers(program, most, weights, sides.group.budget)
    return _with_sides(program, sides.entries(outcomes, width), sides.limit.at(outcomes), (waivers, most))


def with_quantiles(program: Program, sides: Sides, outcomes: Floats, weights: Floats) -> Program:
    """For uncertain limits alone: Luedtke, Ahmed and Nemhauser's extended formulation.

    A side is lowered from its highest limit toward its quantile in steps. Each step needs the one before it,
    and the waiver of its scenario.
    """
    limit = sides.limit.at(outcomes)
    budget = sides.group.budget
    floor = quantile(limit, weights, budget)
    (row, column, value) = sides.entries(outcomes[:1], 0)
    is_above = limit > floor
    if weights[is_above.any(axis=1)].sum() <= budget:  # as always for a single side
        return program.with_entries(row, column, value, floor)
    program, waivers = _with_waivers(program, is_above, weights, budget)
    s, side = np.nonzero(is_above)
    order = np.lexsort((-limit[s, side], side))
    s = s[order]
    side = side[order]
    steps = len(program.cost) + np.arange(len(s))
    has_next = np.append(side[1:] == side[:-1], False)
    drops = limit[s, side] - np.where(has_next, np.roll(limit[s, side], -1), floor[side])
    pairs = np.column_stack([np.append(waivers[s], steps[has_next]), np.append(steps, steps[has_next] + 1)])
    return (
        with_fractions(program, len(s), False)
        .with_entries(
            np.append(row, side), np.append(column, steps), np.append(value, drops), limit.max(axis=0)
        )
        .with_rows(pairs, np.tile([1.0, -1.0], (len(pairs), 1)), np.zeros(len(pairs)))
    )


def with_cvar(
    program: Program, width: int, sides: Sides, outcomes: Floats, weights: Floats, units: Floats
) -> Program:
    """The first new column is a margin. Each scenario's excess is what its worst side lacks of that margin.

    Their mean is at most the margin times the allowed rate. `units` `(k,)` make the sides comparable.
    """
    count = len(weights)
    margin = len(program.cost)
    excess = margin + 1 + np.arange(count)
    program = program.with_columns(np.zeros(count + 1), np.zeros(count + 1))
    mean = count * np.append(sides.group.allowed, -weights)
    program = program.with_rows(np.append(margin, excess)[None], mean[None], np.zeros(1))
    slacks = (excess, units), (np.full(count, margin), -units)
    return _with_sides(program, sides.entries(outcomes, width), sides.limit.at(outcomes), *slacks)


def with_first_stage(problem: Problem, program: Program, name: str) -> Problem:
    """The problem whose first stage has gained the further rows and columns of `program`, under this name."""
    first = problem.first
    m, n = first.matrix.shape
    shape = (len(program.row_lower), len(program.cost))
    kept = program.value != 0
    first = replace(
        first,
        variables=Layout([*first.variables.blocks, Block(name, (shape[1] - n,), auxiliary=True)]),
        cost=Affine.join([first.cost, Affine(np.zeros(shape[1] - n))]),
        lower=Affine(program.lower),
        upper=Affine(program.upper),
        integer=program.integer,
        constraints=Layout([*first.constraints.blocks, Block(name, (shape[0] - m,), auxiliary=True)]),
        matrix=AffineMatrix(shape, program.row[kept], program.column[kept], Affine(program.value[kept])),
        row_lower=Affine(program.row_lower),
        row_upper=Affine(program.row_upper),
    )
    technology = replace(problem.technology, shape=(problem.technology.shape[0], shape[1]))
    return replace(problem, first=first, technology=technology)
