"""The values of the variables that stand for atoms, once the user's own variables are fixed.

They fall into groups that share no row, about one for each entry of an atom. Each group gets its own
units, so that a penalty or a big-M in one costs no accuracy in another.
"""

from __future__ import annotations

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Booleans, Floats, Integers, SolverError, maxima, sums
from leopt.core.arrays import connected
from leopt.core.program import Answer, Program

_MAX_SECONDS = 2.0  # for one solve. One that stalls is not worth waiting for.
_GAP = 1e-7
# Ten and a hundred times what the answers of HiGHS and of Clarabel are held to.
_LINEAR_ACCURACY = 1e-6
_CONIC_ACCURACY = 1e-5
_UNEVEN = _CONIC_ACCURACY / _GAP  # a group this much larger than the others has a gap beyond their accuracy
_DRIFT_MARGIN = 10  # two rough solves may lie closer to each other than to the truth


class Estimate(NamedTuple):
    """Numbers, each with how far it may be off. NaN stands for one that could not be computed."""

    value: Floats
    error: Floats


class _Groups(NamedTuple):
    """The independent parts of a program."""

    total: int
    of_row: Integers
    of_column: Integers

    def largest(self, group: Integers, values: Floats) -> Floats:
        """In each group, the largest finite size among these values, or zero."""
        return maxima(group, finite_size(values), self.total)

    def spread(self, group: Integers, values: Floats) -> Floats:
        """In each group, the ratio of the largest to the least among 1 and the sizes that are not zero."""
        return np.maximum(self.largest(group, values), 1) * np.maximum(self.largest(group, 1 / values), 1)


def finite_size(values: Floats) -> Floats:
    return np.where(np.isfinite(values), abs(values), 0.0)


def attempt(program: Program, deadline: float, near: Floats | None = None) -> Answer:
    """A solve that may fail, and then has the status "limit"."""
    try:
        answer = solve_program(program, _GAP, min(deadline, time.monotonic() + _MAX_SECONDS), near)
    except (SolverError, ArithmeticError, ValueError):
        return Answer("limit")
    return answer.finished() if answer.status == "interrupted" else answer


def atom_values(program: Program, z: Floats, columns: Booleans, rows: Booleans, deadline: float) -> Estimate:
    """The best values of `columns`, with the others fixed at `z`. `rows` are those that define the atoms."""
    atoms = _restricted(program, z, columns, rows)
    groups = _groups(atoms)
    atoms = replace(atoms, cost=_pressure(program, columns, rows, groups.of_column))
    # A row with no variable left is the domain of some cone's atom, such as `x >= 0` for a cube.
    has_cone = np.bincount(groups.of_column, minlength=groups.total) == 0
    has_cone[[groups.of_row[cone.rows[0]] for cone in atoms.cones]] = True
    if has_cone.all() or not atoms.cones:
        return _solved(atoms, groups, deadline)
    # Apart, the linear groups get exact values, even where a cone's argument is outside its domain.
    found = Estimate(value=np.zeros(len(atoms.cost)), error=np.zeros(len(atoms.cost)))
    for kept in (has_cone, ~has_cone):
        own = kept[groups.of_column]
        part = _restricted(atoms, np.zeros(len(own)), own, kept[groups.of_row])
        found.value[own], found.error[own] = _solved(part, _groups(part), deadline)
    return found


def _solved(atoms: Program, groups: _Groups, deadline: float) -> Estimate:
    group = groups.of_column
    limits = np.concatenate([atoms.row_lower, atoms.row_upper, atoms.lower, atoms.upper])
    unit = groups.largest(np.concatenate([groups.of_row, groups.of_row, group, group]), limits)
    unit[(unit == 0) | (sums(group, atoms.integer, groups.total) > 0)] = 1.0
    scaled = replace(
        atoms,
        lower=atoms.lower / unit[group],
        upper=atoms.upper / unit[group],
        row_lower=atoms.row_lower / unit[groups.of_row],
        row_upper=atoms.row_upper / unit[groups.of_row],
    )
    answer = attempt(scaled, deadline)
    if answer.status == "unbounded" and not scaled.cones:
        # Some atom is pushed the wrong way. Any far limit lets the caller see which.
        far = 1 / _LINEAR_ACCURACY
        boxed = replace(scaled, lower=np.maximum(scaled.lower, -far), upper=np.minimum(scaled.upper, far))
        answer = attempt(boxed, deadline)
    if scaled.cones and answer.z is None:
        # At the tip of a cone, the search for a scale can shrink without end. These units are known to suit.
        answer = attempt(scaled, deadline, near=np.ones(len(group)))
    weight = np.ones(groups.total)
    rough = answer.z
    if scaled.cones and answer.z is not None and abs(answer.z).max(initial=0) > _UNEVEN:
        # A square of large numbers would take all of the solver's attention from the other groups.
        weight = 1 / np.maximum(groups.largest(group, answer.z), 1)
        scaled = replace(scaled, cost=scaled.cost * weight[group])
        answer = attempt(scaled, deadline, near=answer.z)
    if answer.status != "optimal" or answer.z is None or rough is None:
        return Estimate(value=np.full(len(group), np.nan), error=np.full(len(group), np.nan))

    size = np.maximum(groups.largest(group, answer.z), 1)
    accuracy = _conic_accuracy(scaled, groups, size) if scaled.cones else _LINEAR_ACCURACY
    # All of the solver's gap may lie in one group.
    gap = abs(answer.objective - answer.bound) + _GAP * abs(scaled.cost) @ abs(answer.z)
    # Unequal coefficients within a group, as where one atom is inside another, magnify its error.
    gain = groups.spread(group[atoms.column], atoms.value) * groups.spread(group, atoms.cost)
    # At such scales the solver can stop short and still report no gap, which two solves that differ reveal.
    drift = _DRIFT_MARGIN * groups.largest(group, answer.z - rough)
    error = unit * gain * (accuracy * size + gap / weight + drift)
    return Estimate(value=answer.z * unit[group], error=error[group])


def _conic_accuracy(program: Program, groups: _Groups, size: Floats) -> Floats:
    """Of each group, relative to its `size`.

    The solver may miss a cone's least coordinate by a share of its largest. That does no harm in a lone
    second-order cone, nor in a square, which it rescales. A square is told from a root by its large value.
    """
    of_cone = np.array([groups.of_row[cone.rows[0]] for cone in program.cones])
    is_plain = np.bincount(of_cone, minlength=groups.total) <= 1
    is_plain[of_cone[[cone.kind in ("exponential", "power") for cone in program.cones]]] = False
    spread = size * groups.spread(groups.of_row, program.row_lower)
    factors = np.array([cone.rows[:2] for cone in program.cones if cone.kind == "rotated"], np.int64).ravel()
    imbalance = groups.spread(groups.of_row[factors], program.row_lower[factors]) / size
    return _CONIC_ACCURACY + _GAP * np.where(is_plain, imbalance, spread)


def _restricted(program: Program, z: Floats, columns: Booleans, rows: Booleans) -> Program:
    """These rows and columns, with the other columns fixed at `z`."""
    is_fixed = ~columns[program.column]
    terms = program.value[is_fixed] * z[program.column[is_fixed]]
    fixed = sums(program.row[is_fixed], terms, len(rows))
    kept = rows[program.row] & ~is_fixed & (program.value != 0)
    new_row = rows.cumsum() - 1
    return Program(
        cost=program.cost[columns],
        lower=program.lower[columns],
        upper=program.upper[columns],
        integer=program.integer[columns],
        row=new_row[program.row[kept]],
        column=(columns.cumsum() - 1)[program.column[kept]],
        value=program.value[kept],
        row_lower=(program.row_lower - fixed)[rows],
        row_upper=(program.row_upper - fixed)[rows],
        cones=tuple(cone._replace(rows=new_row[cone.rows]) for cone in program.cones if rows[cone.rows[0]]),
    )


def _groups(program: Program) -> _Groups:
    height = len(program.row_lower)
    size = height + len(program.cost)
    tails = np.concatenate([program.row, *(cone.rows[:-1] for cone in program.cones)])
    heads = np.concatenate([height + program.column, *(cone.rows[1:] for cone in program.cones)])
    roots, group = np.unique(connected(size, tails, heads), return_inverse=True)
    return _Groups(total=len(roots), of_row=group[:height], of_column=group[height:])


def _pressure(program: Program, columns: Booleans, rows: Booleans, group: Integers) -> Floats:
    """Costs that push each added variable the way that the objective and the user's inequalities do.

    In a convex model they all push an atom toward its true value, so any positive weights will do.
    """
    direction = np.isfinite(program.row_upper).astype(np.float64) - np.isfinite(program.row_lower)
    direction[rows] = 0.0
    # The objective counts as a last row, and outweighs a constraint that wrongly pushes against it.
    user = np.append(program.row, np.full(len(columns), len(rows)))
    column = np.append(program.column, np.arange(len(columns)))
    push = np.append(program.value * direction[program.row], program.cost)
    kept = columns[column] & (push != 0)
    column = (columns.cumsum() - 1)[column[kept]]
    pairs, pair = np.unique(user[kept] * (group.max() + 1) + group[column], return_inverse=True)
    strongest = maxima(pair, abs(push[kept]), len(pairs))
    weight = np.where(user[kept] == len(rows), 2.0, 1.0)
    return sums(column, weight * push[kept] / strongest[pair], len(group))
