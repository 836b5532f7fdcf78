"""Limits on means as rows of the extensive form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leopt.core import Floats
from leopt.core.program import Program, boost
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.method import Result


def limited_form(instance: Instance) -> Program:
    """The extensive form, and then a row for each entry. Those are boosted, as weights shrink their terms."""
    rows = instance.limits
    assert rows is not None
    first, room = rows.at_mean(instance.mean)
    matrix = rows.matrix
    scenario = np.arange(len(instance))[:, None]
    columns = len(instance.problem.first.cost) + matrix.shape[1] * scenario + matrix.column
    values = np.append(first, instance.weights[:, None] * matrix.values.at(instance.outcomes))
    factor = -boost(len(instance))
    return instance.extensive_form().with_entries(
        row=np.append(rows.technology.row, np.tile(matrix.row, len(instance))),
        column=np.append(rows.technology.column, columns),
        value=factor * values,
        lower=factor * room,
    )


def prices_in(instance: Instance, duals: Floats) -> Floats:
    """From the duals of that form's rows."""
    assert instance.limits is not None
    return np.maximum(duals[-len(instance.limits) :], 0.0) * boost(len(instance))


def solve_limited(
    solve: Callable[[Instance, Settings, Program], Result], instance: Instance, settings: Settings
) -> Result:
    """`solve` gives the `duals` of a continuous program."""
    program = limited_form(instance)
    result = priced = solve(instance, settings, program)
    if result.x is not None and result.status == "optimal" and program.integer.any():
        # Second-stage integers are relaxed. Held, they would leave the limits nothing to steer.
        decided = instance.problem.first.integer
        is_held = np.append(decided, np.zeros(len(program.cost) - len(decided), bool))
        priced = solve(instance, settings, program.fixing(is_held, result.x[decided].round()).relaxed())
    return replace(result, prices=None if priced.duals is None else prices_in(instance, priced.duals))
