"""Linear or integer programs that differ only in their numbers, solved together by the recourse oracle.

Integer programs are searched by branch and bound, with the nodes of many members in each call of the kernel.
A member that needs more than 4,000 nodes, or fewer in a large model, goes to HiGHS.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Layout, Problem, Stage
from leopt.core.program import FEASIBILITY, Program
from leopt.solvers.recourse import OPTIMAL, Answers, Oracle
from leopt.solvers.wait_and_see import EMPTY_STAGE

PARTS = ("cost", "lower", "upper", "row_lower", "row_upper", "value")
"""The fields of a `Program` that can differ between members."""

_WHOLE = 1e-9  # the distance from a whole number that is put down to rounding
_MAX_NODES = 4_000  # for one member, after which HiGHS's cuts and heuristics pay for its overhead
_MAX_WORK = 2_000_000  # the same in nodes times coefficients, for large programs
_MAX_OPEN = 2**23  # numbers in the open nodes of one search


class Nodes(NamedTuple):
    """Relaxations that wait to be solved. `bound` is their parents' value."""

    member: Integers
    bound: Floats
    data: Floats
    bases: np.ndarray

    def take(self, which: Integers | Booleans) -> Nodes:
        return Nodes._make(field[which] for field in self)


class Family:
    """A member is a row of numbers: the program's `varying` places of each of the `PARTS`, end to end.

    Those include every cost, and the bounds of every integer variable, which must be whole.
    """

    def __init__(self, program: Program, varying: dict[str, Integers]) -> None:
        ends = np.cumsum([len(varying[part]) for part in PARTS])
        entries = dict(zip(PARTS, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self._integers = np.flatnonzero(program.integer)
        self._lower, self._upper = (
            entries[side][np.searchsorted(varying[side], self._integers)] for side in ("lower", "upper")
        )
        self._columns = len(program.cost)
        self._budget = min(_MAX_NODES, _MAX_WORK // (self._columns + len(program.value)))
        problem = _as_recourse(program, varying, entries)
        relaxed = replace(problem, second=replace(problem.second, integer=np.zeros(self._columns, bool)))
        self._relaxed = Oracle(relaxed, "kernel", FEASIBILITY)
        self._whole = Oracle(problem, "highs", FEASIBILITY)

    def opening(self, data: Floats) -> np.ndarray:
        """A basis to start from: that of the first member at the members' mean cost."""
        kernel = self._relaxed.kernel
        if kernel is None:
            return np.zeros(0, np.int8)
        mean = data[:1].copy()
        mean[0, : self._columns] = data[:, : self._columns].mean(axis=0)
        kernel.open_at(mean, np.zeros((1, 0)))
        return kernel.opening

    def solve(self, data: Floats, bases: np.ndarray, incumbents: Floats | None = None) -> Answers:
        """Each member's status and optimal point. `bases` end as those of the relaxations.

        `incumbents` are feasible points, or rows of NaN. Good ones shorten the search for whole numbers.
        """
        found = _answers(self._relaxed, data, bases)
        if not len(self._integers):
            return found
        is_hard = (found.status[:, 0] != OPTIMAL) | (self._relaxed.kernel is None)
        found.point[:] = np.nan if incumbents is None else incumbents
        members = np.flatnonzero(~is_hard)
        roots = Nodes(members, np.full(len(members), -math.inf), data[members], bases[members])
        is_hard |= self._search(roots, data[:, : self._columns], found.point)
        if (is_hard := is_hard | np.isnan(found.point).any(axis=1)).any():
            hard = _answers(self._whole, data[is_hard], bases[is_hard])
            found.status[is_hard] = hard.status
            found.point[is_hard] = hard.point
        return found

    def _search(self, nodes: Nodes, costs: Floats, best: Floats) -> Booleans:
        """Branch and bound on all members at once, improving `best`. Returns those that it gave up on."""
        count = len(best)
        ceiling = np.nan_to_num(_to_beat(costs, best), nan=math.inf)
        spent = np.zeros(count, np.int64)
        is_hard = np.zeros(count, bool)
        while len(nodes.member):
            # Solving the better half of each member's nodes keeps the rounds few and the waste small.
            live = np.flatnonzero((nodes.bound < ceiling[nodes.member]) & ~is_hard[nodes.member])
            if not len(live):
                break
            live = live[np.lexsort((nodes.bound[live], nodes.member[live]))]
            member = nodes.member[live]
            sizes = np.bincount(member, minlength=count)
            is_due = np.arange(len(live)) - (sizes.cumsum() - sizes)[member] < 4 + sizes[member] // 2
            due = nodes.take(live[is_due])
            waiting = nodes.take(live[~is_due])
            spent += np.bincount(due.member, minlength=count)
            is_hard |= spent > self._budget
            if nodes.data.size > _MAX_OPEN:
                is_hard |= sizes * np.count_nonzero(sizes) >= sizes.sum()

            status, value, _, point = _answers(self._relaxed, due.data, due.bases)
            value = np.where(status == OPTIMAL, value, math.inf)[:, 0]
            kept = np.flatnonzero(value < ceiling[due.member])
            due = due._replace(bound=value).take(kept)
            point = point[kept]
            levels = point[:, self._integers].clip(due.data[:, self._lower], due.data[:, self._upper])
            fractions = abs(levels - levels.round())
            is_whole = fractions.max(axis=1) <= _WHOLE

            leaves = np.flatnonzero(is_whole)
            leaves = leaves[due.bound[leaves].argsort(kind="stable")]
            improved, first = np.unique(due.member[leaves], return_index=True)
            best[improved] = point[leaves[first]]
            best[np.ix_(improved, self._integers)] = levels[leaves[first]].round()
            ceiling[improved] = _to_beat(costs[improved], best[improved])

            parents = np.flatnonzero(~is_whole)
            chosen = fractions[parents].argmax(axis=1)
            each = np.arange(len(parents))
            down = due.take(parents)
            up = due.take(parents)
            level = levels[parents, chosen]
            down.data[each, self._upper[chosen]] = np.floor(level)
            up.data[each, self._lower[chosen]] = np.ceil(level)
            leaders = parents[np.unique(due.member[parents], return_index=True)[1]]
            guesses = self._rounded(due.take(leaders), levels[leaders])
            nodes = Nodes(*map(np.concatenate, zip(waiting, up, down, *guesses, strict=True)))
        return is_hard

    def _rounded(self, nodes: Nodes, levels: Floats) -> Iterator[Nodes]:
        """Nodes that fix every integer, down and then up. One is often feasible, and prunes the search."""
        for whole in np.floor(levels + _WHOLE), np.ceil(levels - _WHOLE):
            data = nodes.data.copy()
            data[:, self._lower] = data[:, self._upper] = whole
            yield nodes._replace(data=data)


def _to_beat(costs: Floats, points: Floats) -> Floats:
    terms = costs * points
    return terms.sum(axis=1) - 1e-10 * abs(terms).sum(axis=1)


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
