"""Linear or integer programs that differ only in their numbers, solved together by the recourse oracle.

An integer program whose relaxation is not whole goes on to `small_programs`, and from there to the backends.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Affine, AffineMatrix, Floats, Integers, Layout, Problem, Stage
from leopt.core.program import FEASIBILITY, Answer, Program
from leopt.solvers.recourse import INFEASIBLE, OPTIMAL, UNBOUNDED, Answers, Oracle
from leopt.solvers.small_programs.solver import SmallPrograms
from leopt.solvers.wait_and_see import EMPTY_STAGE

PARTS = ("cost", "lower", "upper", "row_lower", "row_upper", "value")
"""The fields of a `Program` that can differ between members."""

_WHOLE = 1e-9  # the distance from a whole number that is put down to rounding
_SEARCH_GAP = 1e-10  # so that a small loss is not taken for a tie
_BACKEND_GAP = 1e-7  # the least that they prove reliably
_STATUS = {"optimal": OPTIMAL, "infeasible": INFEASIBLE, "unbounded": UNBOUNDED}


class Family:
    """A member is a row of numbers: the program's `varying` places of each of the `PARTS`, end to end.

    Those include every cost.
    """

    def __init__(self, program: Program, varying: dict[str, Integers]) -> None:
        self._program = program
        self._varying = varying
        ends = np.cumsum([len(varying[part]) for part in PARTS])
        self._entries = dict(zip(PARTS, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self._relaxed = Oracle(_as_recourse(program.relaxed(), varying, self._entries), "kernel", FEASIBILITY)

    def opening(self, data: Floats) -> np.ndarray:
        """A basis to start from: that of the first member at the members' mean cost."""
        kernel = self._relaxed.kernel
        if kernel is None:
            return np.zeros(0, np.int8)
        costs = self._entries["cost"]
        mean = data[:1].copy()
        mean[0, costs] = data[:, costs].mean(axis=0)
        kernel.open_at(mean, np.zeros((1, 0)))
        return kernel.opening

    def solve(self, data: Floats, bases: np.ndarray) -> Answers:
        """Each member's status and optimal point. `bases` end as those of the relaxations."""
        found = _answers(self._relaxed, data, bases)
        integer = self._program.integer
        if not integer.any():
            return found
        levels = found.point[:, integer]
        is_solved = (found.status[:, 0] == OPTIMAL) & (abs(levels - levels.round()) <= _WHOLE).all(axis=1)
        found.point[:, integer] = levels.round()
        for member in np.flatnonzero(~is_solved):
            answer = self._in_whole_numbers(data[member])
            found.status[member] = _STATUS[answer.status]
            found.point[member] = 0.0 if answer.z is None else answer.z
        return found

    @cached_property
    def _small_programs(self) -> SmallPrograms:
        """Loaded only if some relaxation is not whole."""
        return SmallPrograms(math.inf, math.inf)

    def _in_whole_numbers(self, member: Floats) -> Answer:
        parts = {part: getattr(self._program, part).copy() for part in PARTS}
        for part, values in parts.items():
            values[self._varying[part]] = member[self._entries[part]]
        program = replace(self._program, **parts)
        answer = self._small_programs.searched(program, _SEARCH_GAP)
        return answer or solve_program(program, _BACKEND_GAP).finished()


def _answers(oracle: Oracle, data: Floats, bases: np.ndarray) -> Answers:
    parts = [
        oracle.solve(data[rows], np.zeros((1, 0)), bases[rows], math.inf, points=True)
        for rows in (slice(start, start + oracle.block) for start in range(0, len(data), oracle.block))
    ]
    return parts[0] if len(parts) == 1 else Answers(*map(np.concatenate, zip(*parts, strict=True)))


def _as_recourse(program: Program, varying: dict[str, Integers], entries: dict[str, Integers]) -> Problem:
    """The problem without a first stage whose scenarios are the members."""
    vectors = {}
    for part in PARTS:
        base = getattr(program, part).copy()
        base[varying[part]] = 0.0
        vectors[part] = Affine(base, varying[part], entries[part], np.ones(len(varying[part])))
    shape = len(program.row_lower), len(program.cost)
    matrix = AffineMatrix(shape, program.row, program.column, vectors.pop("value"))
    second = Stage(
        variables=Layout(),
        integer=program.integer,
        constraints=Layout(),
        matrix=matrix,
        cones=program.cones,
        **vectors,
    )
    return Problem(EMPTY_STAGE, second, AffineMatrix((shape[0], 0)), Layout())
