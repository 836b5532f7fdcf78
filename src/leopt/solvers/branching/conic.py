"""Programs with both integers and cones: branch and bound, with each node on Clarabel."""

from __future__ import annotations

from dataclasses import replace

from leopt.core import Floats
from leopt.solvers.branching.tree import Tree
from leopt.solvers.conic import solve_conic
from leopt.solvers.program import Answer, Program, finer, stop_status


class _UnboundedError(Exception):
    pass


class _ConicTree(Tree):
    near: Floats | None = None

    def _solved(self, program: Program) -> Answer:
        answer = solve_conic(program, finer(self._tolerance), self._deadline, self.near).finished()
        if answer.status == "unbounded":
            raise _UnboundedError
        self.near = self.near if answer.z is None else answer.z
        return answer

    def _relax(self, lower: Floats, upper: Floats) -> Answer:
        return self._solved(replace(self._program.relaxed(), lower=lower, upper=upper))

    def _tighten(self, z: Floats, whole: Floats | None) -> bool:
        program = self._program
        if whole is not None and not program.admits(whole):
            whole = self._solved(program.fixing(program.integer, whole[program.integer])).z
        if whole is not None:
            terms = program.cost * whole
            self._offer(whole, float(terms.sum()) + program.offset, float(abs(terms).sum()))
        return False


def solve_mixed_conic(program: Program, tolerance: float, deadline: float, near: Floats | None) -> Answer:
    """The status "unbounded" leaves open whether any point is feasible."""
    tree = _ConicTree(program, tolerance, deadline)
    tree.near = near
    try:
        while tree.step():
            pass
        answer = Answer("infeasible" if tree.best is None else "optimal")
    except _UnboundedError:
        return Answer("unbounded")
    except (TimeoutError, KeyboardInterrupt) as stop:
        answer = Answer(stop_status(stop))
    return replace(answer, z=tree.best, objective=tree.objective, bound=tree.bound, iterations=tree.nodes)
