"""Solve a mixed-integer program of many small blocks and a few shared rows on the blocks that are in doubt.

With the shared rows priced by the relaxation's duals, a point's excess over the relaxed optimum is at least
the sum of what its blocks lose. So in a better point than one that is known, no block loses more than their
gap, and that leaves most blocks a single choice. One linear program finds a bound for every block at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leopt.backends.highs import Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.solve_program import solve_program
from leopt.core import Booleans, Floats, Integers, sums
from leopt.core.arrays import connected, places
from leopt.core.program import GAP_SHARE, Answer, Program, magnitude, whole_bounds

_FEW_BLOCKS = 30  # that HiGHS's own search settles as fast
_MOST_INTEGERS = 4  # of a block that is narrowed. Each takes two linear programs.
_DEEPEST = 3  # branchings on variables of the shared rows alone. Each may double the work.
_TRIAL_SHARE = 0.25  # of the first gap, within which the optimum of a knapsack of many items usually lies
_MARGIN = 1e-7  # of a block's terms, for the error in the duals
_WHOLE = 1e-6  # a value that is so near a whole number is one, to a solver
_BOUND_ERROR = 1e-3  # that is allowed for in a bound
_LINEAR_GAP = 1e-9


def solve_by_blocks(
    program: Program,
    relaxed: Answer,
    shared: Booleans,
    tolerance: float,
    deadline: float,
    keep: Callable[[Answer], None],
    depth: int = 0,
) -> Answer:
    """As `solve_program` would answer. `keep` is shown what is known before each longer search.

    `relaxed` is the optimum of the relaxation, and `shared` marks the rows to be priced.
    """
    assert relaxed.z is not None
    narrowing = _Narrowing(program, relaxed, shared)
    if narrowing.blocks <= _FEW_BLOCKS:
        return solve_program(program, tolerance, deadline)
    # Half a truck leaves a gap that puts every block in doubt, so such variables are settled first.
    is_common = program.integer & ~np.isin(np.arange(len(program.cost)), program.column[~shared[program.row]])
    splits = abs(relaxed.z - relaxed.z.round()) * is_common
    if splits.max() <= _WHOLE or depth == _DEEPEST:
        return narrowing.solve(tolerance, deadline, keep)

    def keep_within_branch(answer: Answer) -> None:
        keep(replace(answer, bound=relaxed.bound))

    column = np.array([splits.argmax()])
    value = relaxed.z[column]
    sides = [(program.lower[column], np.floor(value)), (np.ceil(value), program.upper[column])]
    branches = [_bounded(program, column, *side) for side in sides]
    optima = [solve_program(branch.relaxed(), _LINEAR_GAP, deadline).finished() for branch in branches]
    best = Answer("optimal")
    bound = math.inf
    for branch, optimum in sorted(zip(branches, optima, strict=True), key=lambda pair: pair[1].objective):
        found = optimum
        if optimum.z is not None and optimum.bound < best.objective and best.status == "optimal":
            keep_within_branch(best)
            found = solve_by_blocks(
                branch, optimum, shared, tolerance, deadline, keep_within_branch, depth + 1
            )
            status = _empty_as_optimal(found).status
            best = replace(found if found.objective < best.objective else best, status=status)
        bound = min(bound, max(_empty_as_optimal(found).bound, relaxed.bound))
    return Answer("infeasible") if bound == math.inf else replace(best, bound=min(bound, best.objective))


class _Narrowing:
    def __init__(self, program: Program, relaxed: Answer, shared: Booleans) -> None:
        assert relaxed.z is not None
        assert relaxed.duals is not None
        self._program = program
        self._relaxed = relaxed
        self._z = relaxed.z
        n = len(program.cost)
        own = ~shared[program.row]
        label = connected(n + len(shared), program.column[own], n + program.row[own])[:n]
        blocks, self._block = np.unique(label, return_inverse=True)
        self._count = len(blocks)
        prices = np.where(own, 0.0, relaxed.duals[program.row])
        self._priced = program.cost - sums(program.column, prices * program.value, n)
        self._apart = replace(
            program.relaxed(),
            row=program.row[own],
            column=program.column[own],
            value=program.value[own],
            row_lower=np.where(shared, -np.inf, program.row_lower),
            row_upper=np.where(shared, np.inf, program.row_upper),
            offset=0.0,
        )
        is_small = sums(self._block, program.integer, self._count) <= _MOST_INTEGERS
        self._integers = np.flatnonzero(program.integer & is_small[self._block])
        self.blocks = len(np.unique(self._block[self._integers]))
        """How many can be narrowed."""

    def solve(self, tolerance: float, deadline: float, keep: Callable[[Answer], None]) -> Answer:
        program = self._program
        floor = self._relaxed.bound
        best = replace(_empty_as_optimal(solve_program(self._rounded(), tolerance, deadline)), bound=floor)
        for share in (1.0,) if best.z is None else (_TRIAL_SHARE, 1.0):
            allowed = 0.0 if best.z is None else tolerance * magnitude(best.objective, program.gross(best.z))
            if best.status != "optimal" or best.objective - best.bound <= allowed:
                break
            keep(best)
            loss = share * (best.objective - floor - GAP_SHARE * allowed)
            found = _empty_as_optimal(solve_program(self._within(loss, deadline), tolerance, deadline))
            bound = max(best.bound, min(found.bound, floor + loss))
            best = found if found.objective < best.objective else best
            best = replace(best, status=found.status, bound=min(bound, best.objective))
        return Answer("infeasible") if best.bound == math.inf else best

    def _rounded(self) -> Program:
        """Each block that is whole in the relaxation stays as it is."""
        z = self._z
        is_split = self._program.integer & (abs(z - z.round()) > _WHOLE)
        held = self._integers[~np.isin(self._block[self._integers], self._block[is_split])]
        return _bounded(self._program, held, z[held].round(), z[held].round())

    def _within(self, loss: float, deadline: float) -> Program:
        """It keeps every point at most `loss` above the relaxation's bound."""
        if loss == math.inf:
            return self._program
        terms = self._priced * self._z
        level = loss + sums(self._block, terms + _MARGIN * abs(terms), self._count)
        level += self._relaxed.objective - self._relaxed.bound
        paid = np.flatnonzero(self._priced)
        near = self._apart.with_entries(self._block[paid], paid, -self._priced[paid], -level)
        highs = Highs(near, presolve="off")
        integers = self._integers
        turn = places(self._block[integers])
        limits = np.array([near.lower, near.upper])
        for limit, sign in zip(limits, (1.0, -1.0), strict=True):
            for k in range(turn.max() + 1):
                asked = integers[turn == k]
                cost = sums(asked, np.full(len(asked), sign), len(terms))
                highs.set_cost(cost)
                answer = solve_loaded(highs, replace(near, cost=cost), _LINEAR_GAP, deadline).finished()
                if answer.z is not None:
                    limit[asked] = answer.z[asked] - sign * (answer.objective - answer.bound + _BOUND_ERROR)
        return _bounded(self._program, integers, *limits[:, integers])


def _bounded(program: Program, columns: Integers, lower: Floats, upper: Floats) -> Program:
    narrow = replace(program, lower=program.lower.copy(), upper=program.upper.copy())
    narrow.lower[columns], narrow.upper[columns] = whole_bounds(lower, upper, program.integer[columns])
    return narrow


def _empty_as_optimal(answer: Answer) -> Answer:
    """A search that rules out all of its points has finished, like any other."""
    return Answer("optimal", bound=math.inf) if answer.status == "infeasible" else answer
