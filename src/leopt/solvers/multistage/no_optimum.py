"""Says in the user's names why a multistage model is infeasible or unbounded."""

from __future__ import annotations

from leopt.core import Floats, InfeasibleError, UnboundedError
from leopt.solvers.multistage.graph import Future, Graph, Node


def unbounded(node: Node, state: Floats, outcome: Floats) -> UnboundedError:
    return UnboundedError(f"The model is unbounded from period {node.position.period} on.")


def infeasible(future: Future, state: Floats) -> InfeasibleError:
    return InfeasibleError("The model is infeasible.")


def infeasible_period(
    graph: Graph, period: int, state: Floats, innovations: Floats | None
) -> InfeasibleError:
    return InfeasibleError(f"Period {period} is infeasible.")
