"""How a method that searches a tree ends: with a proof, a stop, a stall, or no decision at all."""

from __future__ import annotations

from collections.abc import Callable

from leopt.backends.highs import USUAL_CAUSE
from leopt.backends.search_tree import Tree
from leopt.core import SolverError, Status
from leopt.core.program import stop_status
from leopt.solvers.instance import NoOptimumError
from leopt.solvers.method import Result, StalledError


def run_search(
    tree: Tree, search: Callable[[], None], result: Callable[[Status], Result], tolerance: float, name: str
) -> Result:
    """`search` works on the `tree`, and `result` reads off what that has found. `name` opens a sentence."""
    try:
        search()
    except (TimeoutError, KeyboardInterrupt) as stop:
        return result(stop_status(stop))
    except SolverError as error:
        raise StalledError(result("limit"), error) from None
    if tree.best is None:
        raise NoOptimumError
    if tree.gap > tolerance:
        raise StalledError(
            result("limit"), SolverError(f"{name} could not prove its tolerance. {USUAL_CAUSE}")
        )
    return result("optimal")
