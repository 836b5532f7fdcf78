"""The value of a trained policy: from its pass over the tree, or else from fresh simulations."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from leopt.core import Floats
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.simulation import Paths, Simulation, horizon, mean_interval
from leopt.solvers.multistage.training import Training

SCORING_SHARE = 0.15  # of the time limit, or of the training's work, for the simulations
_LEAST_SCORING = 1e5  # microseconds of work
_FIRST_PATHS = 32
_LEAST_PATHS = 2_000  # from which the interval holds its level on costs as skewed as a hydro system's
_MOST_PATHS = 100_000
_MOST_AT_ONCE = 2_400_000  # paths times periods


@dataclass(frozen=True)
class Score:
    """The policy's value in the graph's unit, from this many simulated `paths`, or exactly."""

    value: float
    ends: tuple[float, float]
    gross: float
    paths: int = 0
    infeasible: int = 0

    @staticmethod
    def exact(training: Training) -> Score | None:
        value = training.value
        return None if value is None else Score(value, (value, value), training.gross)

    @staticmethod
    def simulated(graph: Graph, runner: Runner, trained: float, seed: np.random.SeedSequence) -> Score:
        """The number of paths depends on the work that they take, and never on their values."""
        values: list[Floats] = [np.zeros(0)]
        gross = 0.0
        done = 0
        wanted = _FIRST_PATHS
        budget = max(SCORING_SHARE * trained, _LEAST_SCORING)
        with suppress(TimeoutError, KeyboardInterrupt):
            while done < wanted:
                count = min(
                    wanted - done, max(7 * done, _FIRST_PATHS), _MOST_AT_ONCE // horizon(graph, 0) + 1
                )
                paths = Paths(0, 0, graph.start, count, seed=seed.spawn(1)[0].generate_state(4).tolist())
                before = runner.work
                simulation = Simulation(graph, paths, runner)
                values.append(simulation.values / graph.unit)
                gross = float(np.nansum(abs(simulation.costs / graph.unit))) / count
                done += count
                affordable = int(count * budget / (runner.work - before))
                wanted = min(max(affordable, min(_LEAST_PATHS, 20 * affordable)), _MOST_PATHS)
        found = np.concatenate(values)
        if not done:
            return Score(math.nan, (-math.inf, math.inf), 0.0, paths=-1)
        gross = 0.0 if graph.is_endless else gross
        return Score(float(found.mean()), mean_interval(found), gross, done, int(np.isinf(found).sum()))
