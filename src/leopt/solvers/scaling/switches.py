"""Cuts down a two-stage problem's big-M values, before any method sees them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.backends.big_m import LARGEST_ENTRY, Switches
from leopt.core import Affine, AffineMatrix, Stage, sums
from leopt.core.program import extensive_form
from leopt.solvers.instance import Instance

_MAX_SIZE = 5_000_000  # of an extensive form through which bounds are passed, in a second or two


def with_tight_switches(instance: Instance) -> Instance:
    """The instance with the big-M values of its first-stage integers cut down, for every method's benefit."""
    problem = instance.problem
    first = problem.first
    matrices = first.matrix, problem.technology
    largest = max(abs(one.values.base[first.integer[one.column]]).max(initial=0.0) for one in matrices)
    if largest <= LARGEST_ENTRY or instance.size > _MAX_SIZE or problem.chance or instance.limits:
        return instance
    whole = extensive_form(problem, instance.outcomes, instance.weights)
    is_switch = np.arange(len(whole.cost)) < len(first.cost)
    for matrix in matrices:
        is_switch[matrix.column[matrix.values.slot]] = False
    is_free = ~whole.integer
    is_free[first.cost.slot] &= instance.risk is None  # a measure may turn the sign of their mean
    switches = Switches(replace(whole, integer=whole.integer & is_switch), is_free)
    values, hardest = switches.smallest_values()

    def tightened(stage: Stage, matrix: AffineMatrix, start: int, copies: int) -> tuple[Stage, AffineMatrix]:
        own = slice(start, start + copies * len(matrix.row))
        base = matrix.values.base
        most = abs(values[own]).reshape(copies, -1).max(axis=0)
        smaller = np.where(is_switch[matrix.column], np.sign(base) * most, base)
        before, after = (
            sums(matrix.row, v * hardest[own][: len(base)], matrix.shape[0]) for v in (base, smaller)
        )
        row_lower = replace(stage.row_lower, base=stage.row_lower.base - before + after)
        row_upper = replace(stage.row_upper, base=stage.row_upper.base - before + after)
        changed = matrix.with_values(replace(matrix.values, base=smaller))
        return replace(stage, row_lower=row_lower, row_upper=row_upper), changed

    first, matrix = tightened(first, first.matrix, 0, 1)
    second, technology = tightened(problem.second, problem.technology, len(matrix.row), len(instance))
    lower = Affine(switches.program.lower[: len(first.cost)])
    upper = Affine(switches.program.upper[: len(first.cost)])
    first = replace(first, matrix=matrix, lower=lower, upper=upper)
    return replace(instance, problem=replace(problem, first=first, second=second, technology=technology))
