"""Programs with both integers and cones.

A few nodes of plain branch and bound settle a small one. Past those, outer approximation (Duran and
Grossmann) brings in HiGHS's cuts and heuristics: it chooses the integers under tangent planes of the cones,
which gives a bound. Clarabel finds that choice's continuous values, and the next tangents touch there.
"""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leopt.backends.big_m import LARGEST_ENTRY, Switches
from leopt.backends.branch_and_bound import branch_and_bound
from leopt.backends.conic import solve_conic
from leopt.backends.mixed_integer import solve_mixed_integer
from leopt.backends.outer_approximation import Cones
from leopt.core import Floats, Integers, SolverError, sums
from leopt.core.program import FEASIBILITY, Answer, Program, finer, relative_gap, stop_status, whole_bounds

# Round figures. None of them bears on the proof.
_SMALL = 300  # coefficients
_MAX_NODES = 100
_MAX_ROUNDS = 100
_MASTER_SHARE = 0.9  # of the time that is left. The rest is for making a decision of its point.
_FIRST_ACCURACY = 0.01  # an early master gives only a point to touch at
_FAN = (-0.8, 0.0, 0.8)  # around the relaxation's optimum, in the logarithm of a point of contact
_STEEPEST = 18.0  # in that logarithm, which keeps a tangent's coefficients within what HiGHS is trusted with


def solve_mixed_conic(program: Program, tolerance: float, deadline: float, near: Floats | None) -> Answer:
    """The status "unbounded" leaves open whether any point is feasible."""
    if abs(program.value).max(initial=0.0) > LARGEST_ENTRY:
        program = Switches(program).tightened()
    search = _Search(program, tolerance, deadline, near)
    try:
        return search.run()
    except (TimeoutError, KeyboardInterrupt) as stop:
        return replace(search.best, status=stop_status(stop))


class _Search:
    def __init__(self, program: Program, tolerance: float, deadline: float, near: Floats | None) -> None:
        self._program = program
        self._tolerance = tolerance
        self._deadline = deadline
        self._near = near
        self.best = Answer("optimal")

    def run(self) -> Answer:
        if len(self._program.value) <= _SMALL and (verdict := self._by_tree(_MAX_NODES)):
            return verdict
        with suppress(SolverError):
            if verdict := self._by_tangents():
                return verdict
        return self._by_tree(math.inf) or replace(self.best, status="limit")

    def _continuous(self, program: Program) -> Answer:
        answer = solve_conic(program, finer(self._tolerance), self._deadline, self._near)
        self._near = self._near if answer.z is None else answer.z
        return answer

    def _completed(self, whole: Floats) -> Floats | None:
        """The best point with these integers, which is kept if it is the best so far."""
        z = self._continuous(self._program.fixing(self._program.integer, whole).substituted()).finished().z
        self._keep(z)
        return z

    def _keep(self, z: Floats | None, bound: float = -math.inf, iterations: int = 0) -> None:
        best = self.best
        if z is not None and self._program.objective(z) < best.objective:
            best = replace(best, z=z, objective=self._program.objective(z))
        bound = min(max(best.bound, bound), best.objective)
        self.best = replace(best, bound=bound, iterations=best.iterations + iterations)

    @property
    def _gap(self) -> float:
        best = self.best
        return (
            math.inf
            if best.z is None
            else relative_gap(best.objective, best.bound, self._program.gross(best.z))
        )

    def _by_tree(self, nodes: float) -> Answer | None:
        """None if it needs more nodes."""
        found = branch_and_bound(
            self._program, self._continuous, self._tolerance, self._deadline, self.best.z, nodes
        )
        if found.status in ("infeasible", "unbounded"):
            return found
        self._keep(found.z, found.bound, found.iterations)
        if found.status == "limit" and time.monotonic() < self._deadline:
            return None
        return replace(self.best, status=found.status)

    def _by_tangents(self) -> Answer | None:
        """None if they stop making progress."""
        program = self._program
        relaxed = self._continuous(program.relaxed()).finished()
        if relaxed.z is None:
            return relaxed
        self._keep(None, relaxed.bound)
        self._completed(_rounded(program, relaxed.z))
        if self._gap <= self._tolerance:
            return self.best
        cones = Cones(program)
        every = np.arange(len(cones.columns))
        master = cones.program
        for step in _FAN:
            master = _touching(master, cones, cones.lifted(relaxed.z), every, step)
        finest = self._tolerance / 2
        accuracy = _FIRST_ACCURACY
        tried: set[bytes] = set()
        for _ in range(_MAX_ROUNDS):
            accuracy = max(min(accuracy, self._gap / 4), finest)
            now = time.monotonic()
            deadline = now + _MASTER_SHARE * (self._deadline - now)
            answer = solve_mixed_integer(master, accuracy, deadline, FEASIBILITY, self.best.z)
            if answer.status in ("infeasible", "unbounded"):
                return answer if answer.status == "infeasible" and self.best.z is None else None
            self._keep(None, answer.bound, answer.iterations)
            point = answer.z if answer.status == "limit" and answer.z is not None else answer.finished().z
            assert point is not None
            whole = point[master.integer]
            missed = np.flatnonzero(cones.outside(point, finer(self._tolerance), FEASIBILITY))
            if whole.tobytes() not in tried and self._gap > self._tolerance:
                tried.add(whole.tobytes())
                z = self._completed(whole)
                master = master if z is None else _touching(master, cones, cones.lifted(z), every)
            elif not missed.size and accuracy <= finest:
                break
            else:
                accuracy /= 4
            if self._gap <= self._tolerance:
                break
            answer.finished()
            master = _touching(master, cones, point, missed)
        return self.best if self._gap <= self._tolerance else None


def _rounded(program: Program, z: Floats) -> Floats:
    """The integers of `z`, each on the side where its rows are missed least while the others stay."""
    row = program.row
    activities = program.activities(z)[row]
    sides = np.clip([np.floor(z), np.ceil(z)], *whole_bounds(program.lower, program.upper, program.integer))
    misses = []
    for side in sides:
        moved = activities + program.value * (side - z)[program.column]
        missed = np.maximum(program.row_lower[row] - moved, moved - program.row_upper[row]).clip(0.0)
        missed[np.isin(row, program.conic_rows)] = 0.0
        misses.append(sums(program.column, missed, len(z)) + FEASIBILITY * abs(side - z))
    return np.where(misses[0] <= misses[1], *sides)[program.integer]


def _touching(master: Program, cones: Cones, point: Floats, chosen: Integers, step: float = 0.0) -> Program:
    """With the tangents of the chosen cones at `point`, or this far beside it."""
    contact = np.clip(cones.contacts(point)[0][chosen] + step, -_STEEPEST, _STEEPEST)
    values = cones.tangents(chosen, contact, cones.signs(point)[chosen])
    return master.with_rows(cones.columns[chosen], values, np.zeros(len(chosen)))
