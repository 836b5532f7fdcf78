"""Plain branch and bound, with no cuts: each node is the program's own relaxation."""

import math
from collections.abc import Callable
from dataclasses import replace

from leopt.backends.search_tree import Tree
from leopt.core import Floats
from leopt.core.program import Answer, Program, stop_status


class _UnboundedError(Exception):
    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class _PlainTree(Tree):
    def __init__(
        self, program: Program, solve: Callable[[Program], Answer], tolerance: float, deadline: float
    ) -> None:
        super().__init__(program, tolerance, deadline)
        self._solve = solve

    def _solved(self, program: Program) -> Answer:
        answer = self._solve(program.relaxed().substituted()).finished()
        if answer.status == "unbounded":
            raise _UnboundedError(answer)
        return answer

    def _relax(self, lower: Floats, upper: Floats) -> Answer:
        return self._solved(replace(self._program, lower=lower, upper=upper))

    def offer(self, z: Floats) -> None:
        self._offer(z, self._program.objective(z), self._program.gross(z))

    def _tighten(self, z: Floats, whole: Floats | None) -> bool:
        program = self._program
        if whole is not None and (whole != z).any():  # under a big-M or a penalty, any rounding counts
            whole = self._solved(program.fixing(program.integer, whole[program.integer])).z
        if whole is not None:
            self.offer(whole)
        return False


def branch_and_bound(
    program: Program,
    solve: Callable[[Program], Answer],
    tolerance: float,
    deadline: float,
    start: Floats | None = None,
    max_nodes: float = math.inf,
) -> Answer:
    """`solve` takes a program without integers, and `start` is a feasible point.

    The status "unbounded" leaves open whether any point is feasible. Past `max_nodes` it is "limit".
    """
    tree = _PlainTree(program, solve, tolerance, deadline)
    if start is not None:
        tree.offer(start)
    try:
        while tree.step():
            if tree.nodes > max_nodes:
                raise TimeoutError
        answer = Answer("infeasible" if tree.best is None else "optimal")
    except _UnboundedError as error:
        return error.answer
    except (TimeoutError, KeyboardInterrupt) as stop:
        answer = Answer(stop_status(stop))
    return replace(answer, z=tree.best, objective=tree.objective, bound=tree.bound, iterations=tree.nodes)
