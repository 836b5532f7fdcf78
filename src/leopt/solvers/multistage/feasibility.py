"""A ray proves a model unbounded only if the model has a feasible policy at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

import numpy as np

from leopt.core import Affine, UnboundedError
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.period import Period
from leopt.solvers.multistage.backward import Backward
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.training import Training

_MOST_WORK = 5e6  # microseconds. A tree that is too large for a proof is only sampled for so long.


@contextmanager
def unbounded_only_if_feasible(graph: Graph, runner: Runner) -> Iterator[None]:
    """On an UnboundedError it trains without costs, which raises InfeasibleError where that is due."""
    try:
        yield
    except UnboundedError:
        periods = list(map(cache(_without_costs), map(graph.problem.period, range(graph.length))))
        outcomes = {
            (node.position.period, node.number): node.outcomes
            for node in graph.nodes
            if node.position.sees_outcome
        }
        rng = np.random.default_rng(0)
        free = Graph(Multistage.of_periods(periods, graph.problem.start), graph.process, rng, outcomes)
        training = Training(free, Backward(runner, None), free.root, free.start, None, rng)
        with suppress(TimeoutError):
            training.run(lambda: None, runner.work + _MOST_WORK)
        raise


def _without_costs(period: Period) -> Period:
    problem = period.problem
    first, second = (
        replace(stage, cost=Affine(np.zeros(len(stage.cost)))) for stage in (problem.first, problem.second)
    )
    return replace(period, problem=replace(problem, first=first, second=second, offset=Affine.constant(0.0)))
