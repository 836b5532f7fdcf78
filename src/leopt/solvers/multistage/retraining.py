"""Cuts are accurate only where training has been. From any other state, a copy of them is trained briefly."""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from leopt.core import InfeasibleError
from leopt.core.program import relative_gap
from leopt.solvers.multistage.arguments import Situation
from leopt.solvers.multistage.backward import Backward
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.nested_benders import TreePass, tree_size
from leopt.solvers.multistage.risks import Risks
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.training import PROOF, Training

# In microseconds of work. Round figures, for a call that a person waits for or a loop repeats.
_QUICK_PASS = 2e4
_FOR_A_PROOF = 1e6
_OTHERWISE = 1e5


def prepared(graph: Graph, risk: Risks, situation: Situation, is_optimal: bool) -> Graph:
    """The graph to decide by. A proved policy is proved again from this state, if that is quick."""
    period = graph.folded(situation.period)
    if graph.plan or graph.has_integers:  # with integers, more cuts can make a policy worse
        return graph
    if situation.node < 0 or (period == 0 and np.array_equal(situation.state, graph.start)):
        return graph
    origin = graph.arrivals[period][situation.node]
    is_provable = is_optimal and tree_size(graph, origin, _QUICK_PASS)[1] <= _QUICK_PASS
    if is_provable:
        backward = Backward(Runner(), risk)
        plane = backward.plane(origin, situation.state)
        tree = TreePass(backward, origin, situation.state)
        if plane is not None and relative_gap(tree.value, plane[0], tree.gross) <= PROOF:
            return graph
    elif origin.cuts.has_been_around(situation.state):
        return graph
    graph = _copy(graph)
    origin = graph.arrivals[period][situation.node]
    rng = np.random.default_rng(0)
    training = Training(graph, Backward(Runner(), risk), origin, situation.state, None, rng)
    with suppress(InfeasibleError):  # a later period may fail whatever is done, but this one needs a decision
        training.run(lambda: None, _FOR_A_PROOF if is_optimal else _OTHERWISE)
    return graph


def _copy(graph: Graph) -> Graph:
    """With all that training leaves alone in common."""
    shared: list[Any] = [graph.process]
    for position in graph.positions:
        shared += [position.model, position.step, position.programs]
        shared += [part for node in position.nodes for part in (node.distribution, node.outcomes, node.basis)]
    memo = {id(part): part for part in shared}
    memo |= {id(future.cuts): future.cuts.copy() for future in graph.futures}
    return copy.deepcopy(graph, memo)
