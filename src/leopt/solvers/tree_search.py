"""How a method that searches a tree ends: with a proof, a stop, a stall, or no decision at all."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from leopt.backends.highs import USUAL_CAUSE
from leopt.backends.search_tree import Tree
from leopt.core import SolverError, Status
from leopt.core.program import stop_status
from leopt.solvers.instance import NoOptimumError, Responses
from leopt.solvers.method import Incumbent, Result, StalledError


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


def result_of(
    tree: Tree, status: Status, iterations: int, incumbents: Sequence[Incumbent], responses: Responses | None
) -> Result:
    """The last incumbent gets the final bound."""
    last = [incumbent._replace(bound=tree.bound) for incumbent in incumbents[-1:]]
    return Result(
        status=status,
        x=tree.best,
        objective=tree.objective,
        bound=tree.bound,
        gap=tree.gap,
        iterations=iterations,
        incumbents=(*incumbents[:-1], *last),
        responses=responses,
    )
