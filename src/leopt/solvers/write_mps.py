"""`write_mps`: the extensive form as a file for any solver."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from leopt.core import Distribution, InfeasibleError, Problem
from leopt.core.files import as_path
from leopt.core.program import extensive_form, recourse_size
from leopt.formats.output import check_output, write_texts
from leopt.formats.smps.mps_writer import Export, Names, check_linear, check_size, core_lines
from leopt.solvers import arguments

_COPY_MARK = re.compile("@")


def check_file_size(problem: Problem, count: int) -> None:
    """Of the extensive form of this many scenarios."""
    layouts = problem.second.variables, problem.second.constraints
    line = 20 + sum(sum(map(len, own.names)) / max(own.size, 1) for own in layouts)
    check_size(count * recourse_size(problem) * line, "The extensive form")


def write_mps(
    problem: Problem,
    distribution: Distribution,
    path: str | os.PathLike[str],
    *,
    known: Mapping[str, Any] | None = None,
) -> Export:
    """Write the extensive form as an MPS file: every scenario of positive weight in one model.

    Costs are weighted by probability. In scenario `s`, counted from 0, the variable `y` is called `y@s`.

    Args:
        problem: A linear or integer two-stage model, without chance constraints.
        distribution: Scenarios, or a finite distribution.
        path: The file, in free-form MPS. A name that ends in `.gz` is compressed.
        known: Values of the known parameters, by name. They are written as numbers.

    Returns:
        The `files` that were written, `renamed` from each changed name to the model's own, and `notes`.

    Raises:
        ModelError: The model has a quadratic or conic term, or a coefficient of magnitude 1e20 or more.
        InputError: The file would be too large, or would replace one that the problem was read from.

    Examples:
        >>> from leopt.examples import bakery
        >>> leopt.write_mps(bakery.problem, [[90, 50, 40], [120, 60, 50]], "whole.mps").files[0].name
        'whole.mps'
    """
    bound = arguments.bound_problem(problem, known)
    first = bound.first
    second = bound.second
    file = as_path(path, "write_mps")
    check_linear(bound)
    check_output(file, problem.sources)
    scenarios = arguments.listed_scenarios(distribution, partial(check_file_size, bound))
    kept = np.flatnonzero(scenarios.weights)
    names = Names()
    check_file_size(bound, len(kept))
    # No first-stage name may look like a scenario's copy.
    plain_columns = names.safe([*first.variables.names, *second.variables.names], _COPY_MARK)
    plain_rows = names.rows([*first.constraints.names, *second.constraints.names], _COPY_MARK)

    def copies(own: Sequence[str], count: int) -> list[str]:
        return [*own[:count], *(f"{name}@{s}" for s in kept.tolist() for name in own[count:])]

    columns = copies(plain_columns, len(first.cost))
    rows = copies(plain_rows[:-1], len(first.row_lower))
    program = extensive_form(bound, bound.outcomes(scenarios)[kept], scenarios.weights[kept])
    for row in np.flatnonzero(program.row_lower > program.row_upper)[:1]:
        raise InfeasibleError(
            f"The lower limit of {rows[row]} is above its upper one, which MPS cannot hold."
        )
    write_texts({file: core_lines(program, columns, [*rows, plain_rows[-1]], bound.maximize)})
    return names.export([file])
